"""Rows of observed entries: the one form of data that the kernels read."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._cached import cached
from .._types import Array, Bools, Floats, Ints
from .build import helper
from .launch import Kernel, share, task_count


class CSR(NamedTuple):
    """`Rows` as a kernel takes them."""

    indptr: Ints
    cols: Ints
    values: Floats


@helper
def entries_of(X: CSR, i: int) -> tuple[Ints, Floats]:
    """The columns and the values of row i."""
    return X.cols[X.indptr[i] : X.indptr[i + 1]], X.values[X.indptr[i] : X.indptr[i + 1]]


@dataclass(frozen=True, eq=False)
class Rows:
    """Row i observes `values[indptr[i]:indptr[i + 1]]`, in the ascending columns `cols[...]`."""

    indptr: Ints  # intp
    cols: Ints  # int32
    values: Floats  # float64
    width: int

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def csr(self) -> CSR:
        return CSR(self.indptr, self.cols, self.values)

    @property
    def counts(self) -> Ints:
        """The number of entries in each row."""
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def pattern(self) -> Self:
        """The same entries, each with the value one."""
        return self.with_values(np.ones(len(self.cols)))

    @cached
    def gaps(self) -> CSR:
        """The missing columns, with no values, of the rows that have fewer of them than entries."""
        counts = self.counts
        indptr = offsets(np.where(2 * counts > self.width, self.width - counts, 0))
        out = CSR(indptr, np.empty(indptr[-1], np.int32), np.empty(0))
        if indptr[-1]:
            tasks = task_count(len(self.cols))
            _list_gaps(tasks, self.csr, np.full((tasks, self.width), -1), out)
        return out

    def sums(self, values: Array) -> Array:
        """Total `values`, one for each entry, by row."""
        filled = np.flatnonzero(self.counts)
        out = np.zeros(len(self), values.dtype)
        out[filled] = np.add.reduceat(values, self.indptr[filled])
        return out

    def put(self, dense: Floats) -> Floats:
        """Write the entries over their cells of `dense`, and return it."""
        _put(task_count(len(self.cols)), self.csr, dense)
        return dense

    def digests(self) -> Array:
        """A 64-bit hash of each row, the same in float32 and in float64."""
        out = np.zeros(len(self), np.uint64)
        _digests(task_count(len(self.cols)), self.csr, out)
        return out

    def with_values(self, values: Floats) -> Self:
        return replace(self, values=values)

    def span(self, start: int, stop: int) -> "Rows":
        """Rows `start:stop`, without a copy of the entries."""
        if start == 0 and stop >= len(self):
            return self
        indptr = self.indptr[start : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return Rows(indptr - indptr[0], self.cols[entries], self.values[entries], self.width)

    def take(self, rows: Ints) -> "Rows":
        starts = self.indptr[:-1][rows]
        out = _empty(offsets(self.indptr[1:][rows] - starts), self.width)
        _take(task_count(len(out.cols) // 2), self.csr, starts, out.csr)
        return out

    def keep(self, kept: Bools) -> "Rows":
        """The same rows, with only the entries that `kept` marks."""
        entries = np.flatnonzero(kept)
        indptr = np.searchsorted(entries, self.indptr)
        return Rows(indptr, self.cols[entries], self.values[entries], self.width)

    def without_nan(self) -> "Rows":
        is_nan = np.isnan(self.values)
        return self.keep(~is_nan) if is_nan.any() else self

    def select(self, columns: Ints) -> "Rows":
        """The same rows, with only the ascending `columns`."""
        if len(columns) == self.width:
            return self
        places = np.full(self.width, -1, np.int32)
        places[columns] = np.arange(len(columns))
        cols = places.take(self.cols)
        return Rows(self.indptr, cols, self.values, len(columns)).keep(cols >= 0)

    def beside(self, other: "Rows") -> "Rows":
        """The same rows, with the columns of `other` appended."""
        ends = np.repeat(self.indptr[1:], other.counts)
        return Rows(
            self.indptr + other.indptr,
            np.insert(self.cols, ends, other.cols + self.width),
            np.insert(self.values, ends, other.values),
            self.width + other.width,
        )

    def by_class(self, codes: Ints, n_classes: int) -> "Rows":
        """The same rows, in separate columns for each class; unlabelled rows join the first."""
        if n_classes == 1:
            return self
        shifts = np.repeat(np.maximum(codes, 0) * np.int32(self.width), self.counts)
        return Rows(self.indptr, self.cols + shifts, self.values, n_classes * self.width)

    def counts_by_class(self, codes: Ints, n_classes: int) -> Ints:
        """The entries of each class in each column."""
        cells = self.by_class(codes, n_classes)
        return np.bincount(cells.cols, minlength=cells.width).reshape(n_classes, -1)

    def transpose(self) -> "Rows":
        """A counting sort, in which each task places its own share of the rows."""
        tasks = task_count(len(self.cols))
        counts = np.zeros((tasks, self.width), np.intp)
        _count_columns(tasks, self.csr, counts)
        out = _empty(offsets(counts.sum(axis=0)), len(self))
        _place(tasks, self.csr, counts.cumsum(axis=0) - counts + out.indptr[:-1], out.csr)
        return out


def plain(array: Array, dtype: type | None = None) -> Array:
    """`array` in the one layout that the kernels are compiled for."""
    return np.require(array, dtype, ["C", "A", "W", "E"])


def offsets(counts: Ints | Bools) -> Ints:
    indptr = np.zeros(len(counts) + 1, np.intp)
    counts.cumsum(out=indptr[1:])
    return indptr


def stack(blocks: list[Rows]) -> Rows:
    if len(blocks) == 1:
        return blocks[0]
    return Rows(
        offsets(np.concatenate([block.counts for block in blocks])),
        np.concatenate([block.cols for block in blocks]),
        np.concatenate([block.values for block in blocks]),
        blocks[0].width,
    )


def gather(dense: Floats, hidden: Bools | None = None) -> Rows:
    """The entries of a float32 or float64 matrix that are neither NaN nor `hidden`."""
    cells, mask = _strided(dense), _NOTHING_HIDDEN if hidden is None else _strided(hidden)
    tasks, counts = task_count(dense.size), np.empty(len(dense), np.intp)
    _count_observed(tasks, cells, mask, counts)
    out = _empty(offsets(counts), dense.shape[1])
    _copy_observed(tasks, cells, mask, out.csr, counts)
    if counts.any():
        raise ValueError("X changed while it was being read")
    return out


def _empty(indptr: Ints, width: int) -> Rows:
    return Rows(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1]), width)


class _Strided(NamedTuple):
    """The memory under a matrix and its two steps, so that every layout shares one build."""

    memory: Array
    down: int
    across: int
    width: int


def _strided(matrix: Array) -> _Strided:
    if min(matrix.strides) < 0 or not matrix.flags.aligned:
        matrix = matrix.copy()
    down, across = (stride // matrix.itemsize for stride in matrix.strides)
    last = (matrix.shape[0] - 1) * down + (matrix.shape[1] - 1) * across
    size = last + 1 if matrix.size else 0
    memory = as_strided(matrix, (size,), (matrix.itemsize,), writeable=False)
    return _Strided(memory, down, across, matrix.shape[1])


_NOTHING_HIDDEN = _strided(np.zeros((0, 0), np.bool_))


@helper
def _cell(cells: _Strided, mask: _Strided, i: int, j: int) -> tuple[float, bool]:
    """A cell's value, and whether it is observed."""
    value = cells.memory[np.uintp(i * cells.down + j * cells.across)]
    seen = value == value
    if mask.width:
        seen &= not mask.memory[np.uintp(i * mask.down + j * mask.across)]
    return value, seen


@Kernel
def _count_observed(task: int, tasks: int, cells: _Strided, mask: _Strided, out: Ints) -> None:
    for i in range(*share(len(out), task, tasks)):
        count = 0
        for j in range(cells.width):
            count += _cell(cells, mask, i, j)[1]
        out[i] = count


@Kernel
def _copy_observed(
    task: int, tasks: int, cells: _Strided, mask: _Strided, out: CSR, lost: Ints
) -> None:
    """`lost` gets the entries that each row has lost since they were counted."""
    for i in range(*share(len(lost), task, tasks)):
        at, stop, j = out.indptr[i], out.indptr[i + 1], 0
        while at < stop and j < cells.width:
            # Write every cell, and advance past the observed: a branch on random gaps is slow.
            value, seen = _cell(cells, mask, i, j)
            out.cols[np.uintp(at)], out.values[np.uintp(at)] = j, value
            at += seen
            j += 1
        lost[i] = stop - at


@Kernel
def _digests(task: int, tasks: int, X: CSR, out: Array) -> None:
    for i in range(*share(len(out), task, tasks)):
        for at in range(X.indptr[i], X.indptr[i + 1]):
            bits = np.float32(X.values[at] + 0.0).view(np.uint32)  # The sum turns −0 into 0.
            mixed = (np.uint64(X.cols[at]) << np.uint64(32) | bits) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
            out[i] += mixed ^ mixed >> np.uint64(29)


@Kernel
def _take(task: int, tasks: int, X: CSR, starts: Ints, out: CSR) -> None:
    for i in range(*share(len(starts), task, tasks)):
        cols, values = entries_of(out, i)
        for t in range(len(cols)):
            at = np.uintp(starts[i] + t)
            cols[t], values[t] = X.cols[at], X.values[at]


@Kernel
def _put(task: int, tasks: int, X: CSR, out: Floats) -> None:
    for i in range(*share(len(X.indptr) - 1, task, tasks)):
        for at in range(np.uintp(X.indptr[i]), np.uintp(X.indptr[i + 1])):
            out[i, np.uintp(X.cols[at])] = X.values[at]


@Kernel
def _list_gaps(task: int, tasks: int, X: CSR, scratch: Ints, out: CSR) -> None:
    last_seen_in = scratch[task]
    for i in range(*share(len(X.indptr) - 1, task, tasks)):
        at, stop, j = out.indptr[i], out.indptr[i + 1], 0
        if at < stop:
            for col in entries_of(X, i)[0]:
                last_seen_in[np.uintp(col)] = i
        while at < stop:
            out.cols[np.uintp(at)] = j
            at += last_seen_in[j] != i
            j += 1


@Kernel
def _count_columns(task: int, tasks: int, X: CSR, counts: Ints) -> None:
    start, stop = share(len(X.indptr) - 1, task, tasks)
    for col in X.cols[X.indptr[start] : X.indptr[stop]]:
        counts[task, np.uintp(col)] += 1


@Kernel
def _place(task: int, tasks: int, X: CSR, cursors: Ints, out: CSR) -> None:
    for i in range(*share(len(X.indptr) - 1, task, tasks)):
        for at in range(np.uintp(X.indptr[i]), np.uintp(X.indptr[i + 1])):
            to = np.uintp(cursors[task, np.uintp(X.cols[at])])
            out.cols[to], out.values[to] = i, X.values[at]
            cursors[task, np.uintp(X.cols[at])] += 1
