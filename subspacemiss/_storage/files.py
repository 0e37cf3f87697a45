"""`save` and `load`."""

import os
from typing import Any

from .._result import Result
from .archive import read_archive, write_archive
from .migrations import VERSION, migrate
from .records import build, flatten

_WRAPPED = ("model_", "completion_")  # Where a scikit-learn estimator keeps its result


def save(path: str | os.PathLike[str], model: Result) -> None:
    """Write a model or a completion to exactly `path`. A failed save leaves the old file whole.

    Examples
    --------
    >>> import pathlib, tempfile, subspacemiss as sm
    >>> model = sm.fit_rnsc([[1.0, 0.0, None], [0.0, 1.0, 0.0]], ["a", "b"], rank=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sm.save(pathlib.Path(folder, "model.npz"), model)
    ...     sm.load(pathlib.Path(folder, "model.npz"))
    RNSCModel(n_classes=2, n_features=3, rank=1)
    """
    if not isinstance(model, Result):
        raise TypeError(
            f"save needs a path, then a model or a Completion; got {type(model).__name__}"
            + "".join(f"; pass its .{name}" for name in _WRAPPED if hasattr(model, name))
        )
    write_archive(path, {"version": VERSION, "result": flatten(model)})


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, in this release or an earlier one. No code in the file is ever run.

    Returns
    -------
    Model, RNSCModel, MCDAModel, PPCAModel or Completion

    Raises
    ------
    ValueError
        If the file is damaged, is not ours, or comes from a newer version; the message says which.
    ImportError
        If its classes are pandas intervals, and pandas is not installed.
    """
    with open(os.fspath(path), "rb") as file:
        try:
            header, arrays = read_archive(file)
            if header and header["version"] <= VERSION:
                return build(migrate(header, arrays), Result)
        except (MemoryError, ImportError):
            raise
        except Exception as error:  # Damage surfaces as almost any error of zipfile, NumPy or json.
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is damaged: {cause}") from error
    if header:
        raise ValueError(
            f"{path} has format version {header['version']}, newer than this package's "
            f"{VERSION}; upgrade subspacemiss"
        )
    raise ValueError(f"{path} is a foreign file, not one that subspacemiss saved")
