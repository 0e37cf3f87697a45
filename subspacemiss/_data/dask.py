"""Dask arrays. A worker reads its chunk as any other array, so no algorithm is written twice."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask
import numpy as np

from .._kernels.launch import threads
from .._kernels.rows import Rows, offsets, plain, stack
from .._progress import tick
from .._types import Array, Floats, Ints
from .arrays import ArrayTable, check_part
from .table import Table, Totals

_FAN_IN = 4


class DaskTable(Table):
    def __init__(self, X: Any) -> None:
        super().__init__(X.shape)
        X = X.map_blocks(_checked, dtype=X.dtype, meta=X._meta)
        self._as_given = X
        # A task needs whole rows. Dask cannot size a chunk of objects.
        height = self._block_rows if X.dtype.kind == "O" else "auto"
        self._X = X if X.numblocks[1] == 1 else X.rechunk({0: height, 1: -1})
        bounds = offsets(np.array(self._X.chunks[0]))
        self._spans = list(map(slice, bounds[:-1], bounds[1:]))

    @property
    def _dtype(self) -> np.dtype[Any]:
        return self._X.dtype

    def reduce(
        self,
        add: Callable[[Totals, Rows, Ints], None],
        zero: Callable[[], Totals],
        codes: Ints | None = None,
        scratch: int = 1,
        merge: tuple[np.ufunc, ...] = (),
    ) -> Totals:
        def total(table: Table, codes: Ints | None) -> Totals:
            return table.reduce(
                add, zero, None if codes is None else codes.astype(np.int32), scratch
            )

        if codes is not None:  # They travel in the graph, so they travel small.
            codes = codes.astype(np.min_scalar_type(-int(codes.max()) - 2))
        job = _shared(total)
        parts = [
            dask.delayed(_on_chunk)(chunk, job, None if codes is None else codes[span])
            for chunk, span in self._chunks()
        ]
        while len(parts) > 1:
            groups = (parts[first : first + _FAN_IN] for first in range(0, len(parts), _FAN_IN))
            parts = [dask.delayed(_merge)(merge, *group) for group in groups]
        totals: Any = tuple(map(plain, parts[0].compute()))
        tick()
        return totals

    def map(self, function: Callable[[Rows], Array], like: Array, scratch: int = 1) -> Any:
        return self._lazily(partial(Table.map, function=function, like=like, scratch=scratch), like)

    def fill(self, function: Callable[[Rows], Floats], out: Any, scratch: int) -> Any:
        if out is not None:  # Only this process is sure to reach it.
            return super().fill(function, out, scratch)
        like = np.empty(self.n_features, self.fill_dtype)
        return self._lazily(partial(Table.fill, function=function, out=None, scratch=scratch), like)

    def take(self, rows: Ints) -> Rows:
        parts = []
        for chunk, span in self._chunks():
            first, last = np.searchsorted(rows, [span.start, span.stop])
            if first < last:
                parts.append(
                    dask.delayed(_on_chunk)(chunk, Table.take, rows[first:last] - span.start)
                )
        taken = stack(list(dask.compute(*parts)))
        indptr, cols, values = map(plain, (taken.indptr, taken.cols, taken.values))
        return Rows(indptr, cols, values, self.n_features)

    def _read(self, max_rows: int) -> Iterator[Rows]:
        # Each read is a graph of its own, so chunks that were recut would be computed in several.
        return ArrayTable(self._as_given)._read(max_rows)

    def _holds_floats(self, rows: Ints, column: int) -> bool:
        return ArrayTable(self._as_given)._holds_floats(rows, column)

    def _chunks(self) -> Iterator[tuple[Any, slice]]:
        return zip(self._X.to_delayed()[:, 0], self._spans, strict=True)

    def _lazily(self, job: Callable[[Table], Array], like: Array) -> Any:
        return self._X.map_blocks(
            _on_chunk,
            _shared(job),
            chunks=(self._X.chunks[0], *((length,) for length in like.shape)),
            drop_axis=[] if like.ndim else [1],
            meta=np.empty((0, *like.shape), like.dtype),
            dtype=like.dtype,
        )


class _Job:
    """A function that Dask sends to each worker once, and does not look inside."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *args: Any) -> Any:
        return self._function(*args)


def _shared(function: Callable[..., Any]) -> Any:
    return dask.delayed(_Job(function), traverse=False)


def _checked(chunk: Array, block_info: Any) -> Array:
    check_part(chunk, block_info[None]["chunk-shape"])
    return chunk


def _on_chunk(chunk: Array, job: Callable[..., Any], *args: Any) -> Any:
    with threads(1):  # Dask decides what runs side by side.
        return job(ArrayTable(chunk), *args)


def _merge(merge: tuple[np.ufunc, ...], *parts: tuple[Array, ...]) -> tuple[Array, ...]:
    """A task may be run again after a worker dies, so it leaves its inputs alone."""
    totals = tuple(total.copy() for total in parts[0])
    for part in parts[1:]:
        for join, total, other in zip(merge or [np.add] * len(part), totals, part, strict=True):
            join(total, other, out=total)
    return totals
