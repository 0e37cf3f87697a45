"""Sum and map the observed entries, column by column."""

from typing import NamedTuple

import numpy as np

from .._types import Floats, Ints
from .build import helper
from .launch import Kernel, share, task_count
from .rows import CSR, Rows
from .simd import LANES


class Maps(NamedTuple):
    """For each column: (interpolate(clip(x)) − center) * weight."""

    low: Floats
    high: Floats
    knots: Floats
    scores: Floats
    center: Floats
    weight: Floats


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


def mapped(block: Rows, maps: Maps) -> Rows:
    if block.width != len(maps.low):
        raise ValueError(f"rows of {block.width} columns met a map of {len(maps.low)}")
    values = np.empty_like(block.values)
    _map(task_count(len(values) * (4 if maps.knots.size else 1)), block.csr, maps, values)
    return block.with_values(values)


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
def _map(task: int, tasks: int, X: CSR, maps: Maps, out: Floats) -> None:
    start, stop = share(len(out), task, tasks)
    for at in range(np.uintp(start), np.uintp(stop)):
        j, x = np.uintp(X.cols[at]), X.values[at]
        x = maps.low[j] if x < maps.low[j] else x
        x = maps.high[j] if x > maps.high[j] else x
        if maps.knots.size:
            x = _interpolate(x, maps.knots[j], maps.scores[j])
        out[at] = (x - maps.center[j]) * maps.weight[j]


@helper
def _interpolate(x: float, knots: Floats, scores: Floats) -> float:
    below, size = 0, len(knots)
    while size > 1:  # A binary search without a branch to mispredict
        below += (knots[np.uintp(below + size // 2)] <= x) * (size // 2)
        size -= size // 2
    if below == len(knots) - 1 or x <= knots[below]:
        return scores[below]
    rise, run = scores[below + 1] - scores[below], knots[below + 1] - knots[below]
    return scores[below] + rise * ((x - knots[below]) / run)
