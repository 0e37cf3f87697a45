"""Choose the reader for whatever the caller passed as X."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import ArrayTable, from_lists
from .column import numeric
from .frames.base import Frame, FrameTable
from .frames.objects import ArrayFrame, Records, is_records
from .libraries import is_a
from .sparse import SparseTable
from .table import Table

_MOST_FEATURES = np.iinfo(np.int32).max


@dataclass(frozen=True)
class ByPosition:
    """An X whose rows and columns are matched as scikit-learn does, whatever their labels.

    A fill of it is an array. Dicts have no positions, and are still matched by name.
    """

    X: Any


def as_table(X: Any) -> Table:
    """Read an X that must be all real numbers."""
    source = open_input(X)
    if isinstance(source, Table):
        return source
    decoded = {j: numeric(source.column(j), source.name(j)) for j in source.untyped()}
    return FrameTable(source, None, decoded)


def open_input(X: Any, fitted: tuple[str, ...] = (), by_column: bool = False) -> Table | Frame:
    """A table where X can only hold numbers, and a frame where each column has its own type.

    `fitted` names the columns that dicts may leave out. `by_column` makes a frame of any array
    that is in memory.
    """
    if isinstance(X, ByPosition):
        source = open_input(X.X, fitted, by_column)
        if isinstance(source, Frame):
            source.labelled = False
        return source
    if is_records(X):
        records = Records(X, fitted)
        _check_shape(records.shape)
        return records
    if isinstance(X, list | tuple):
        X = from_lists(X)
    if not hasattr(X, "shape"):
        raise _unsupported(X)
    _check_shape(tuple(X.shape))

    # Each of these modules imports its library, which the caller has done already.
    if is_a(X, "pandas", "DataFrame"):
        from .frames.pandas import PandasFrame

        return PandasFrame(X)
    if is_a(X, "polars", "DataFrame"):
        from .frames.polars import PolarsFrame

        return PolarsFrame(X)
    if is_a(X, "pyarrow", "Table", "RecordBatch"):
        from .frames.arrow import ArrowFrame

        return ArrowFrame(X)
    if is_a(X, "dask.array", "Array"):
        from .dask import DaskTable

        return DaskTable(X)
    if is_a(X, "scipy.sparse", "sparray", "spmatrix"):
        return SparseTable(X)
    if isinstance(X, np.ndarray) and (by_column or X.dtype.kind in "OUSTmM"):
        return ArrayFrame(X)
    if isinstance(getattr(X, "dtype", None), np.dtype) and hasattr(X, "__getitem__"):
        return ArrayTable(X)
    raise _unsupported(X)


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
        f"X is a {type(X).__name__}; pass an array, a list of rows or of dicts, a pandas, polars "
        "or pyarrow frame, a SciPy sparse array, or an HDF5, Zarr, netCDF4, xarray or Dask array"
    )
