"""The row-restricted solve: fit a row's observed entries y by the matching rows of a basis B.

    minimise ‖weights_Ω (y − mean_Ω) − B_Ω w‖² + ridge ‖w‖²

It gives RNSC's residual, a factor analyser's likelihood and posterior, and a completion's factors.
"""

from typing import NamedTuple

import numpy as np

from .._types import Bools, Floats, Ints
from .blocks import add_strip, combine
from .build import helper
from .cholesky import back_substitute, factor
from .launch import Kernel
from .padding import pad
from .posterior import second_moments
from .rows import CSR, entries_of
from .simd import LANES, fma, load, store

# Tasks take turns at this many rows; one basis stays in cache for a whole turn.
_TURN = 32
# So much of a basis stays in the first-level cache while each tile reads it.
_BATCH_BYTES = 20_480
# Rounding has swamped a pivot below this share of the Gram matrix's largest diagonal entry.
_PIVOT_FLOOR = 1e-14


class Bases(NamedTuple):
    """The subspaces. The first four arrays may have one basis that all the means share."""

    doubles: Floats  # (subspaces, features, padded rank)
    singles: Floats  # The same in float32, to sum B_Ωᵀ B_Ω at twice the speed; or with no rows
    grams: Floats  # BᵀB, from which a row that misses little subtracts its gaps
    support: Bools  # The rows of B that are not zero
    means: Floats  # (subspaces, features), or no columns
    weights: Floats  # The same
    ridges: Floats


class Jobs(NamedTuple):
    """Row i is fitted by `ranks[i, s]` directions of subspace `first_space[i] + s`, for each s."""

    first_space: Ints
    ranks: Ints


class Outputs(NamedTuple):
    """Each is indexed by [i, s], and is skipped if it is empty."""

    fits: Floats  # The minimum, log det(B_Ωᵀ B_Ω + ridge I), and a measure of accuracy
    vectors: Floats  # The minimiser w if `solved`, and otherwise R w, for the Cholesky factor R
    moments: Floats  # noise (RᵀR)⁻¹ + w wᵀ, packed
    solved: bool
    noise: float


class Scratch(NamedTuple):
    """All but `every` have a part for each task."""

    grams: Floats  # (padded rank, padded rank)
    vectors: Floats  # The right side, and twice the room for the pivots
    roots: Floats  # (rank + 2, padded rank)
    cols: Ints  # One more than the longest row
    values: Floats
    every: Ints  # 0, 1, ..., padded rank


@Kernel
def solve_rows(
    task: int, tasks: int, X: CSR, gaps: CSR, spaces: Bases, jobs: Jobs, room: Scratch, out: Outputs
) -> None:
    R, rhs, pivots = room.grams[task], room.vectors[task, 0], room.vectors[task, 1]
    kept, ys, n = room.cols[task], room.values[task], len(jobs.ranks)
    turn = max(min(_TURN, n // (4 * tasks)), 1)
    for first in range(task * turn, n, tasks * turn):
        for s in range(jobs.ranks.shape[1]):
            for i in range(first, min(first + turn, n)):
                c, rank = jobs.first_space[i] + s, jobs.ranks[i, s]
                cols, values = entries_of(X, i)
                square = _project(cols, values, spaces, c, kept, ys, rhs[: pad(rank)])
                scale = _gram(cols, entries_of(gaps, i)[0], spaces, c, rank, kept, R)
                factor(R, rank, room.every, _PIVOT_FLOOR * scale, rhs, pivots)
                if out.fits.size:
                    _summarise(square, scale, spaces.ridges[c], rhs[:rank], pivots, out.fits[i, s])
                if out.solved:
                    back_substitute(R, rank, rhs)
                for r in range(out.vectors.shape[2]):
                    out.vectors[i, s, r] = rhs[r] if r < rank else 0
                if out.moments.size:
                    root = room.roots[task]
                    second_moments(R, rhs[:rank], out.noise, room.every, root, out.moments[i, s])


@helper
def _project(
    cols: Ints, values: Floats, spaces: Bases, c: int, kept: Ints, ys: Floats, out: Floats
) -> float:
    """out = B_Ωᵀ y, where y is centred and weighted. Returns ‖y‖²."""
    mean, weight, n, square = spaces.means[c], spaces.weights[c], 0, 0.0
    for t in range(len(cols)):
        y = values[t] - mean[np.uintp(cols[t])] if len(mean) else values[t]
        if len(weight):
            y *= weight[np.uintp(cols[t])]
        kept[np.uintp(n)], ys[np.uintp(n)] = cols[t], y
        n += y != 0  # Zeros add nothing, and images and counts are full of them.
        square += y * y
    out[:] = 0
    b = c if len(spaces.doubles) > 1 else 0
    if spaces.singles.size:
        combine(spaces.singles[b], kept[:n], ys, 0, len(out), out)
    else:
        combine(spaces.doubles[b], kept[:n], ys, 0, len(out), out)
    return square


@helper
def _gram(cols: Ints, gaps: Ints, spaces: Bases, c: int, rank: int, kept: Ints, G: Floats) -> float:
    """G = B_Ωᵀ B_Ω + ridge I. Returns the size of the largest sum that went into it."""
    b, width, n = c if len(spaces.doubles) > 1 else 0, pad(rank), 0
    whole, support = spaces.grams[b], spaces.support[b]
    from_gaps = 2 * len(cols) > len(support)
    for j in gaps if from_gaps else cols:
        kept[np.uintp(n)] = j
        n += support[np.uintp(j)]
    for i in range(0, width, LANES):
        for j in range(i, width, LANES):
            for r in range(i, i + LANES):
                store(G, (r, j), fma(from_gaps, load(whole, (r, j), LANES), 0.0))
    if spaces.singles.size:
        _add_gram(spaces.singles[b], kept[:n], width, -1.0 if from_gaps else 1.0, G)
    else:
        _add_gram(spaces.doubles[b], kept[:n], width, -1.0 if from_gaps else 1.0, G)
    scale = 0.0
    for r in range(rank):
        scale = max(scale, whole[r, r] if from_gaps else G[r, r])
        G[r, r] += spaces.ridges[c]
    return scale


@helper
def _add_gram(B: Floats, rows: Ints, width: int, weight: float, out: Floats) -> None:
    """out += weight * B[rows].T @ B[rows], in the tiles on and above the diagonal."""
    step = _BATCH_BYTES // (B.itemsize * min(max(width, 1), 64))
    for first in range(0, len(rows), step):
        batch = rows[first : first + step]
        for i in range(0, width, LANES):
            add_strip(B, B, batch, i, i, width, weight, out[i:])


@helper
def _summarise(
    square: float, scale: float, ridge: float, whitened: Floats, pivots: Floats, out: Floats
) -> None:
    left, smallest, log_det, det = square, scale, 0.0, 1.0
    for r in range(len(whitened)):
        left -= whitened[r] ** 2
        smallest = min(smallest, pivots[r])
        if ridge:
            det *= max(pivots[r], ridge)
            if r % LANES == LANES - 1:  # Logarithms are slow, and a few factors cannot overflow.
                log_det, det = log_det + np.log(det), 1.0
    out[0], out[1] = max(left, 0.0), log_det + np.log(det) if ridge else 0.0
    out[2] = max(left, 0.0) / square * smallest / scale if square and scale else 1.0
