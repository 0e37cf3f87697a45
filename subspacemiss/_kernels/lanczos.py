"""Lanczos steps with full reorthogonalisation, one symmetric matrix to a task."""

from typing import NamedTuple

import numpy as np

from .._types import Floats, Ints
from .blocks import combine, dot
from .build import helper
from .launch import Kernel, task_count
from .padding import aligned, pad
from .simd import LANES, fma, load, store, total, zeros

# A step that leaves less than this share of the matrix's scale has found an invariant subspace.
_BREAKDOWN = 1e-14


class Krylov(NamedTuple):
    """For each matrix c, a basis and its tridiagonal matrix.

    Only the rows and columns `supports[c, :sizes[c]]` of the matrix are read.
    """

    matrices: Floats
    supports: Ints
    sizes: Ints
    vectors: Floats
    diagonals: Floats
    couplings: Floats


def lanczos_steps(krylov: Krylov, spans: Ints, noise: Floats) -> None:
    """Extend each basis c over the steps `spans[c]`.

    A step that follows a coupling of zero starts afresh from `noise`.
    """
    steps, (_, room, width) = spans[:, 1] - spans[:, 0], krylov.vectors.shape
    active = np.flatnonzero(steps > 0)
    tasks = min(task_count(int(steps @ krylov.sizes**2) // 8), len(active))
    scratch = aligned(tasks, width * (width + LANES) // 2), aligned(tasks, room)
    _steps(tasks, krylov, active, spans, noise, np.arange(room, dtype=np.int32), scratch)


@Kernel
def _steps(
    task: int,
    tasks: int,
    krylov: Krylov,
    active: Ints,
    spans: Ints,
    noise: Floats,
    every: Ints,
    scratch: tuple[Floats, Floats],
) -> None:
    triangle, overlaps = scratch[0][task], scratch[1][task]
    for c in active[task::tasks]:
        Q, alpha, beta = krylov.vectors[c], krylov.diagonals[c], krylov.couplings[c]
        size, width = krylov.sizes[c], pad(krylov.sizes[c])
        scale = _pack(krylov.matrices[c], krylov.supports[c, :size], triangle)
        for step in range(spans[c, 0], spans[c, 1]):
            if beta[step] == 0:
                for j in range(Q.shape[1]):
                    Q[step, j] = noise[step + j] if j < size else 0
                _orthonormalise(Q, step, width, every, overlaps)
            _multiply(triangle, width, Q[step], Q[step + 1])
            alpha[step] = dot(Q, step, Q, step + 1, width)
            for j in range(width):
                Q[step + 1, j] -= alpha[step] * Q[step, j] + beta[step] * Q[max(step - 1, 0), j]
            norm = _orthonormalise(Q, step + 1, width, every, overlaps)
            beta[step + 1] = norm if norm > _BREAKDOWN * scale else 0


@helper
def _pack(matrix: Floats, support: Ints, out: Floats) -> float:
    """Lay the upper triangle out as `_multiply` reads it, and return the largest diagonal entry.

    The diagonal is halved, as the product counts it twice.
    """
    size, at, scale = len(support), 0, 0.0
    for top in range(0, pad(size), 4):
        first = top // LANES * LANES
        stop = at + 4 * (pad(size) - first)
        out[at:stop] = 0
        for i in range(top, min(top + 4, size)):
            row, origin = matrix[support[i]], at + (i - top) * (pad(size) - first) - first
            for j in range(i, size):
                out[np.uintp(origin + j)] = row[np.uintp(support[j])]
            scale = max(scale, abs(out[origin + i]))
            out[origin + i] /= 2
        at = stop
    return scale


@helper
def _multiply(triangle: Floats, width: int, x: Floats, out: Floats) -> None:
    """out = (T + T.T) @ x, reading T once, four rows at a time."""
    out[:] = 0
    at = 0
    for i in range(0, width, 4):
        first = i // LANES * LANES
        length = width - first
        x0, x1, x2, x3 = x[i], x[i + 1], x[i + 2], x[i + 3]
        s0 = s1 = s2 = s3 = zeros(x, LANES)
        for j in range(first, width, LANES):
            t0, t1 = load(triangle, (at,), LANES), load(triangle, (at + length,), LANES)
            t2 = load(triangle, (at + 2 * length,), LANES)
            t3 = load(triangle, (at + 3 * length,), LANES)
            run = load(x, (j,), LANES)
            s0, s1, s2, s3 = fma(t0, run, s0), fma(t1, run, s1), fma(t2, run, s2), fma(t3, run, s3)
            sums = fma(x0, t0, fma(x1, t1, load(out, (j,), LANES)))
            store(out, (j,), fma(x2, t2, fma(x3, t3, sums)))
            at += LANES
        at += 3 * length
        out[i] += total(s0)
        out[i + 1] += total(s1)
        out[i + 2] += total(s2)
        out[i + 3] += total(s3)


@helper
def _orthonormalise(Q: Floats, row: int, width: int, every: Ints, overlaps: Floats) -> float:
    """Make Q[row] a unit vector orthogonal to the rows before it; return what length was left."""
    square = dot(Q, row, Q, row, width)
    for _ in range(3):
        for i in range(row):
            overlaps[i] = -dot(Q, i, Q, row, width)
        combine(Q, every[:row], overlaps, 0, width, Q[row])
        before, square = square, dot(Q, row, Q, row, width)
        if square > before / 2:  # Little cancelled, so rounding has left little behind.
            break
    norm = np.sqrt(square)
    for j in range(width if norm else 0):
        Q[row, j] /= norm
    return norm
