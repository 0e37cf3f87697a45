"""Save and load results, as a versioned `.npz` without pickle. docs/storage.md has the format."""

import json
import os
import shutil
import zipfile
from contextlib import suppress
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np

from .._classifiers.blend.model import Model
from .._classifiers.mcda import MCDAModel
from .._classifiers.ppca import PPCAModel
from .._classifiers.rnsc.model import RNSCModel
from .._completion.completion import Completion
from .._result import Record, Result
from .._types import Array

_FORMAT, _VERSION = "subspacemiss", 1
_HEADER = "subspacemiss_header"
_KINDS = {kind.__name__: kind for kind in (Model, RNSCModel, MCDAModel, PPCAModel, Completion)}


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
    if type(model) not in _KINDS.values():
        raise TypeError(
            f"save needs a path, then a model or a Completion; got {type(model).__name__}"
        )
    arrays: dict[str, Any] = {}
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "kind": type(model).__name__,
        "fields": _flatten(model, "", arrays),
    }
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)

    target = Path(path).resolve()
    draft = target.parent.resolve(strict=True) / (f".{target.name[:100]}.{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. No code in the file is ever run.

    Returns
    -------
    Model, RNSCModel, MCDAModel, PPCAModel or Completion

    Raises
    ------
    ValueError
        If the file is damaged, is not ours, or comes from a newer version; the message says which.
    """
    with open(os.fspath(path), "rb") as file:
        is_zip = b"PK\x03\x04".startswith(file.read(4))
        try:
            arrays = _read_archive(file) if is_zip else {}
            header: Any = json.loads(arrays[_HEADER].tobytes()) if arrays else {"format": None}
            if header["format"] == _FORMAT and 1 <= header["version"] <= _VERSION:
                sizes = {"features": header["fields"]["n_features"]}
                return _build(_KINDS[header["kind"]], header["fields"], "", arrays, sizes)
        except MemoryError:
            raise
        except Exception as error:  # Damage surfaces as almost any error of zipfile, NumPy or json.
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is damaged: {cause}") from error
    if header["format"] == _FORMAT and header["version"] > _VERSION:
        raise ValueError(
            f"{path} has format version {header['version']}, newer than this package's "
            f"{_VERSION}; upgrade subspacemiss"
        )
    raise ValueError(f"{path} is a foreign file, not one that subspacemiss saved")


def _read_archive(file: Any) -> dict[str, Array]:
    """Every array, or none if the archive is not ours."""
    with zipfile.ZipFile(file) as archive:
        if f"{_HEADER}.npy" not in archive.namelist():
            return {}
        # Check the sums first: a damaged shape could ask for any amount of memory.
        if name := archive.testzip():
            raise ValueError(f"{name} fails its checksum")
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(
                archive.open(name), allow_pickle=False
            )
            for name in archive.namelist()
        }


def _flatten(record: Record, prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    """Move the arrays into `arrays`, and return the rest in a form that JSON takes."""
    rest: dict[str, Any] = {}
    for field in fields(record):
        name, value = field.name, getattr(record, field.name)
        if isinstance(value, Record):
            rest[name] = _flatten(value, f"{prefix}{name}.", arrays)
        elif isinstance(value, dict):
            arrays |= {f"{prefix}{name}.{key}": column for key, column in value.items()}
            rest[name] = list(value)
        elif not field.metadata:
            rest[name] = value
        elif isinstance(value, tuple):
            arrays |= {f"{prefix}{name}.{i}": item for i, item in enumerate(value)}
            rest[name] = len(value)
        elif value.dtype == object:  # Strings, which NumPy would pickle.
            rest[name] = value.tolist()
        else:
            arrays[prefix + name] = value
    return rest


def _build(
    kind: type[Record],
    rest: dict[str, Any],
    prefix: str,
    arrays: dict[str, Array],
    sizes: dict[str, int],
) -> Record:
    """The reverse of `_flatten`. `sizes` gathers the length of each named axis."""
    values: dict[str, Any] = {}
    for field in fields(kind):
        name, path = field.name, prefix + field.name
        if field.metadata:
            values[name] = _build_arrays(field, rest, path, arrays, sizes)
            continue
        expected, *optional = get_args(field.type) or (field.type,)
        expected, value = get_origin(expected) or expected, rest[name]
        if value is None and optional:
            values[name] = None
        elif issubclass(expected, Record):
            values[name] = _build(expected, value, f"{path}.", arrays, sizes)
        elif expected is dict:
            values[name] = {key: arrays[f"{path}.{key}"] for key in value}
        elif expected is tuple and len(value) == sizes["features"]:
            values[name] = tuple(map(str, value))
        elif type(value) is expected:
            values[name] = value
        else:
            raise ValueError(f"{path} has the wrong type or length")
    record = kind(**values)
    record._check()
    return record


def _build_arrays(
    field: Field[Any],
    rest: dict[str, Any],
    path: str,
    arrays: dict[str, Array],
    sizes: dict[str, int],
) -> Array | tuple[Array, ...]:
    axes, kinds = field.metadata["shape"], field.metadata["kinds"]
    if get_origin(field.type) is tuple:
        _bind(path, (rest[field.name],), axes[:1], sizes)
        names = (f"{path}.{i}" for i in range(rest[field.name]))
        return tuple(_checked(name, arrays[name], axes[1:], kinds, sizes) for name in names)
    array = np.array(rest[field.name], object) if field.name in rest else arrays[path]
    return _checked(path, array, axes, kinds, sizes)


def _checked(path: str, array: Array, axes: list[str], kinds: str, sizes: dict[str, int]) -> Array:
    """No kernel checks an index, so every shape is checked here."""
    _bind(path, array.shape, axes, sizes)
    size = {"f": 8, "f4": 4}.get(kinds)
    if array.dtype.kind not in kinds or (size and array.itemsize != size):
        raise ValueError(f"{path} has the wrong dtype, {array.dtype}")
    if size and np.isnan(array).any():
        raise ValueError(f"{path} holds NaN")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _bind(path: str, shape: tuple[int, ...], axes: list[str], sizes: dict[str, int]) -> None:
    if len(shape) != len(axes) or any(
        axis != "*" and length != (int(axis) if axis.isdigit() else sizes.setdefault(axis, length))
        for axis, length in zip(axes, shape, strict=False)
    ):
        raise ValueError(f"the shape {shape} of {path} disagrees with the other arrays")
