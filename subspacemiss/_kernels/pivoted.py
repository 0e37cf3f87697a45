"""Least-squares residuals by pivoted QR, for rows that are too near singular for Cholesky."""

import numpy as np

from .._types import Floats, Ints
from .blocks import dot
from .build import helper
from .launch import Kernel
from .padding import pad
from .restricted import Bases
from .rows import CSR, entries_of

_EPSILON = np.finfo(float).eps


@Kernel
def pivoted_residuals(
    task: int, tasks: int, X: CSR, spaces: Bases, jobs: Ints, systems: Floats, out: Floats
) -> None:
    """Each job is a row, a subspace and a rank. The last line of a task's system holds norms."""
    system, norms = systems[task, :-1], systems[task, -1]
    for job in range(task, len(jobs), tasks):
        i, c, rank = jobs[job]
        cols, values = entries_of(X, i)
        for r in range(rank + 1):
            system[r, : pad(len(cols))] = 0
        n, unreached = 0, 0.0
        for t in range(len(cols)):
            if spaces.support[c, cols[t]]:
                for r in range(rank):
                    system[r, n] = spaces.doubles[c, cols[t], r]
                system[rank, n] = values[t]
                n += 1
            else:
                unreached += values[t] ** 2
        cutoff = _EPSILON * max(len(cols), rank)
        out[i, c] = unreached + _project_out(system[: rank + 1], n, cutoff, norms)


@helper
def _project_out(system: Floats, length: int, cutoff: float, norms: Floats) -> float:
    """The squared distance of the last row from the span of the others.

    Modified Gram-Schmidt, longest row first, which stops where `lstsq` would.
    """
    rank, width, floor = len(system) - 1, pad(length), 0.0
    for r in range(rank + 1):
        norms[r] = dot(system, r, system, r, width)
    for step in range(min(rank, length)):
        pivot = 0
        for r in range(rank):
            pivot = r if norms[r] > norms[pivot] else pivot
        square, norms[pivot] = norms[pivot], -1.0
        floor = floor if step else square * cutoff**2
        if square <= floor:
            break
        for r in range(rank + 1):
            if norms[r] >= 0:
                weight = dot(system, r, system, pivot, width) / square
                for j in range(width):
                    system[r, j] -= weight * system[pivot, j]
                norms[r] = dot(system, r, system, r, width)
    return norms[rank]
