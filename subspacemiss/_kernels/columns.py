"""Sum, shift and scale the observed entries, column by column."""

import numpy as np

from .._types import Floats, Ints
from .launch import Kernel, share, task_count
from .rows import CSR, Rows, plain
from .simd import LANES


def add_column_sums(block: Rows, codes: Ints, out: Floats) -> Floats:
    """Add each class's count, sum and sum of squares to `out`, (classes, features, 3).

    Rows whose code is negative are left out. Returns each class's largest squared row length.
    """
    # Every further task needs a copy of `out`.
    tasks = task_count(len(block.cols) if len(block.cols) > 4 * out.size else 0)
    flat = out.reshape(len(out), -1)
    copies = np.zeros((tasks - 1, *flat.shape))
    largest = np.zeros((tasks, len(out) + LANES))  # Padded, or tasks would share a cache line
    _add_column_sums(tasks, block.csr, codes, flat, copies, largest)
    for copy in copies:
        flat += copy
    return largest[:, : len(out)].max(axis=0)


def standardised(
    block: Rows, centers: Floats, scales: Floats, reaches: Floats, codes: Ints | None = None
) -> Rows:
    """Each entry less its column's centre, over its scale. One beyond its reach is dropped.

    With `codes`, `centers` has a row for each class.
    """
    codes = np.zeros(len(block), np.int32) if codes is None else codes
    centers = plain(centers, float).reshape(-1, block.width)
    out = CSR(*map(np.empty_like, block.csr))
    _standardise(1, block.csr, codes, centers, 1 / scales, plain(reaches), out)
    return Rows(out.indptr, out.cols[: out.indptr[-1]], out.values[: out.indptr[-1]], block.width)


@Kernel
def _add_column_sums(
    task: int, tasks: int, X: CSR, codes: Ints, out: Floats, copies: Floats, largest: Floats
) -> None:
    totals = copies[task - 1] if task else out
    for i in range(*share(len(codes), task, tasks)):
        if codes[i] >= 0:
            sums, square = totals[codes[i]], 0.0
            for at in range(np.uintp(X.indptr[i]), np.uintp(X.indptr[i + 1])):
                j, value = 3 * X.cols[at], X.values[at]
                sums[np.uintp(j)] += 1
                sums[np.uintp(j + 1)] += value
                sums[np.uintp(j + 2)] += value * value
                square += value * value
            largest[task, codes[i]] = max(largest[task, codes[i]], square)


@Kernel
def _standardise(
    _: int,
    __: int,
    X: CSR,
    codes: Ints,
    centers: Floats,
    weights: Floats,
    reaches: Floats,
    out: CSR,
) -> None:
    out.indptr[0] = kept = 0
    for i in range(len(codes)):
        center = centers[codes[i]]
        for at in range(np.uintp(X.indptr[i]), np.uintp(X.indptr[i + 1])):
            j = np.uintp(X.cols[at])
            offset = X.values[at] - center[j]
            out.cols[np.uintp(kept)], out.values[np.uintp(kept)] = j, offset * weights[j]
            kept += abs(offset) <= reaches[j]
        out.indptr[i + 1] = kept
