"""Choose the reader for whatever the caller passed as X."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import ArrayTable, from_lists
from .frames import PandasTable, PolarsTable
from .libraries import is_a
from .sparse import SparseTable
from .table import Table

_MOST_FEATURES = np.iinfo(np.int32).max


@dataclass(frozen=True)
class ByPosition:
    """An X whose rows and columns are matched as scikit-learn does, whatever their labels."""

    X: Any


def as_table(X: Any, n_features: int | None = None, names: tuple[str, ...] | None = None) -> Table:
    """Read X. After a fit, pass the features that it must have."""
    if isinstance(X, ByPosition):
        X, names = X.X, None
    if isinstance(X, list | tuple):
        X = from_lists(X)
    if not hasattr(X, "shape"):
        raise _unsupported(X)
    _check_shape(tuple(X.shape))

    table: Table
    if is_a(X, "pandas", "DataFrame"):
        table = PandasTable(X, names)
    elif is_a(X, "polars", "DataFrame"):
        table = PolarsTable(X, names)
    elif is_a(X, "scipy.sparse", "sparray", "spmatrix"):
        table = SparseTable(X)
    elif is_a(X, "dask.array", "Array"):
        from .dask import DaskTable

        table = DaskTable(X)
    elif isinstance(getattr(X, "dtype", None), np.dtype) and hasattr(X, "__getitem__"):
        table = ArrayTable(X)
    else:
        raise _unsupported(X)
    if n_features is not None and table.n_features != n_features:
        raise ValueError(f"X has {table.n_features} features, but {n_features} were fitted")
    return table


def _check_shape(shape: tuple[Any, ...]) -> None:
    if len(shape) != 2:
        hint = "; for a single row, pass [row]" if len(shape) == 1 else ""
        raise ValueError(f"X must be 2-D, with a sample in each row, but has shape {shape}{hint}")
    if not all(isinstance(length, int | np.integer) for length in shape):
        raise ValueError(
            "X has an unknown shape; pass a Dask array, after its compute_chunk_sizes()"
        )
    if min(shape) == 0:
        raise ValueError(f"X has shape {shape}, and needs at least one row and one column")
    if shape[1] > _MOST_FEATURES:
        raise ValueError(f"X has {shape[1]:,} columns, and the limit is {_MOST_FEATURES:,}")


def _unsupported(X: object) -> TypeError:
    return TypeError(
        f"X is a {type(X).__name__}; pass an array, a nested list, a pandas or polars frame, "
        "a SciPy sparse array, or an HDF5, Zarr or Dask array"
    )
