"""Arrays: in memory, mapped, masked, or in a chunked store."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._kernels.rows import Rows, gather
from .._types import Array, Floats, Ints
from .column import from_cells, not_numeric, numeric
from .stores import in_memory, slabs
from .table import EXACT_INTEGERS, Table, float_type


class ArrayTable(Table):
    def __init__(self, X: Any, names: tuple[str, ...] | None = None) -> None:
        super().__init__(X.shape, names)
        self._X = X
        self.in_memory = isinstance(X, np.ndarray) and not isinstance(X, np.memmap)

    @property
    def _dtype(self) -> np.dtype[Any]:
        return self._X.dtype

    def _slabs(self, step: int) -> Iterator[slice]:
        """The rows of each read. A slab may exceed a block, where a shorter one costs as much."""
        return slabs(self._X, step)

    def _slab(self, rows: slice) -> Array:
        return in_memory(self._X[rows])

    def _read(self, max_rows: int) -> Iterator[Rows]:
        step = min(self._block_rows, max_rows)
        for rows in self._slabs(step):
            slab = self._slab(rows)
            check_part(slab, (rows.stop - rows.start, self.n_features))
            for first in range(0, len(slab), step):
                yield self._observed(slab[first : first + step])
            del slab  # Or two would be held while the next is read.

    def _holds_floats(self, rows: Ints, column: int) -> bool:
        if self._dtype.kind == "O":
            return are_floats(in_memory(self._X[rows, column]))
        return super()._holds_floats(rows, column)

    def _check_out(self, out: Any) -> None:
        if isinstance(self._X, np.ndarray) and isinstance(out, np.ndarray):
            layouts = {(a.ctypes.data, a.strides, a.dtype) for a in (self._X, out)}
            if len(layouts) > 1 and np.shares_memory(self._X, out):
                raise ValueError("out overlaps X, and would overwrite rows before they are read")
        super()._check_out(out)

    def _observed(self, slab: Array) -> Rows:
        mask = np.ma.getmask(slab) if type(slab) is not np.ndarray else None
        hidden = mask if isinstance(mask, np.ndarray) else None
        data = np.asarray(slab)
        if data.dtype == object:
            data = self._from_objects(data if hidden is None else np.where(hidden, np.nan, data))
        elif data.dtype.kind not in "biuf":
            raise not_numeric(self.column(0), f"{data.dtype} values")
        return gather(data.astype(float_type(data.dtype), copy=False), hidden)

    def _from_objects(self, slab: Array) -> Floats:
        out = np.empty(slab.shape)
        for j, column in enumerate(slab.T):
            out[:, j] = numeric(from_cells(column.tolist(), self.column(j)), self.column(j))
        return out


def from_lists(X: list[Any] | tuple[Any, ...]) -> Array:
    try:
        array = stack_lists(X)
    except ValueError as error:
        raise ValueError("the rows of X differ in length; use NaN for a missing entry") from error
    # One string would turn every cell into text. One float would round the large integers, and
    # any number would turn the booleans into numbers.
    if array.dtype.kind in "iuf" and array.ndim == 2:
        rounded = (np.abs(np.asarray(array)) >= EXACT_INTEGERS).any()
        if not rounded and not any(isinstance(cell, bool) for cell in X[0]):
            return array
    return array if array.dtype.kind in "bO" else stack_lists(X, object)


def stack_lists(rows: Sequence[Any], dtype: type | None = None) -> Array:
    """`np.array`, but for keeping the masks of the rows."""
    masked = any(isinstance(row, np.ma.MaskedArray) and row.ndim for row in rows)
    return np.ma.array(rows, dtype) if masked else np.array(rows, dtype)


def are_floats(cells: Iterable[Any]) -> bool:
    return all(issubclass(kind, float | np.floating) for kind in set(map(type, cells)))


def check_part(part: Array, shape: tuple[int, int]) -> None:
    """The kernels trust X's shape, and a lazy array can be wrong about its own."""
    if part.shape != shape:
        raise ValueError(
            f"a part of X has shape {part.shape}, where X declares {shape}; "
            "if map_blocks changes the shape of a Dask array, pass it chunks="
        )
