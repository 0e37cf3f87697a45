"""All eigenpairs of a small symmetric matrix, without waking BLAS's threads.

LAPACK is no slower by itself. But its threads keep spinning after it returns, and the kernels that
run next then take up to five times as long.
"""

import numpy as np

from .._types import Floats, Ints
from .blocks import combine, dot
from .build import helper
from .launch import Kernel
from .simd import LANES, fma, load, store

_EPSILON = np.finfo(float).eps


@Kernel
def diagonalise(
    _: int, __: int, A: Floats, rows: Floats, every: Ints, work: Floats, bands: Floats
) -> None:
    """Leave the eigenvalues in `bands[0]`, and turn the identity `rows` into the eigenvectors.

    `bands[1]` starts as zeros, and ends as what is left off the diagonal.
    """
    _tridiagonalise(A, rows, every, work, bands)
    _diagonalise(bands[0], bands[1], rows)


@helper
def _tridiagonalise(A: Floats, rows: Floats, every: Ints, work: Floats, bands: Floats) -> None:
    """Reflect A into tridiagonal form, and apply each reflection I − v vᵀ to `rows`."""
    size, width = A.shape
    v, w, mixed, diagonal, coupling = work[0], work[1], work[2], bands[0], bands[1]
    for k in range(size):
        diagonal[k], below, start = A[k, k], every[k + 1 :], (k + 1) // LANES * LANES
        v[:] = w[:] = mixed[:] = 0
        for j in below:
            v[j] = A[k, j]
        length = np.sqrt(dot(work, 0, work, 0, width))
        if length < _EPSILON**2:
            continue
        coupling[k] = -np.copysign(length, v[k + 1])
        v[k + 1] -= coupling[k]
        factor = 1 / np.sqrt(length * abs(v[k + 1]))
        for j in below:
            v[j] *= factor
        combine(A, below, v[k + 1 :], start, width, w)
        combine(rows, below, v[k + 1 :], 0, width, mixed)
        half = dot(work, 0, work, 1, width) / 2
        for j in below:
            w[j] -= half * v[j]
        for i in below:
            vi, wi = -v[i], -w[i]
            for j in range(start, width, LANES):
                run = fma(vi, load(w, (j,), LANES), load(A, (i, j), LANES))
                store(A, (i, j), fma(wi, load(v, (j,), LANES), run))
            for j in range(0, width, LANES):
                store(rows, (i, j), fma(vi, load(mixed, (j,), LANES), load(rows, (i, j), LANES)))


@helper
def _diagonalise(d: Floats, e: Floats, rows: Floats) -> None:
    """Implicit QR steps with Wilkinson's shift on diagonal `d`, coupling `e`, rotating `rows`."""
    last = len(d) - 1
    for _ in range(30 * len(d)):
        first = last
        while first:
            if abs(e[first - 1]) <= _EPSILON * (abs(d[first - 1]) + abs(d[first]) + _EPSILON):
                break
            first -= 1
        if first == last:
            last -= 1
            if last <= 0:
                return
            continue
        half = (d[last - 1] - d[last]) / 2
        shift = d[last] - e[last - 1] ** 2 / (half + np.copysign(np.hypot(half, e[last - 1]), half))
        x, bulge = d[first] - shift, e[first]
        for k in range(first, last):
            length = np.sqrt(x * x + bulge * bulge)
            c, s = (x / length, bulge / length) if length > 1e-150 else (1.0, 0.0)
            if k > first:
                e[k - 1] = length
            mix = (d[k + 1] - d[k]) * s + 2 * c * e[k]
            d[k] += s * mix
            d[k + 1] -= s * mix
            x = e[k] = c * mix - e[k]
            bulge = s * e[k + 1]
            e[k + 1] *= c
            for j in range(0, rows.shape[1], LANES):
                upper, lower = load(rows, (k, j), LANES), load(rows, (k + 1, j), LANES)
                store(rows, (k, j), fma(c, upper, fma(s, lower, 0.0)))
                store(rows, (k + 1, j), fma(c, lower, fma(-s, upper, 0.0)))
