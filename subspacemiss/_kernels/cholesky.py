"""Factor and solve one small positive definite system, held in a padded matrix."""

import numpy as np

from .._types import Floats, Ints
from .blocks import add_tile
from .build import helper
from .padding import pad
from .simd import LANES, fma, load, store


@helper
def factor(G: Floats, size: int, every: Ints, floor: float, rhs: Floats, pivots: Floats) -> None:
    """Overwrite the upper triangle of G with R, where RᵀR = G, and `rhs` with R⁻ᵀ rhs.

    `pivots` gets R's squared diagonal. A direction whose pivot is at most `floor` depends on those
    before it: its row of R is left zero. `every` is 0, 1, 2, ...
    """
    width = pad(size)
    for top in range(0, size, LANES):
        for j in range(top, width if top else 0, LANES):
            add_tile(G, G, every[:top], top, j, -1.0, G[top:])
        bottom = min(top + LANES, size)
        for i in range(top, bottom):
            pivots[i] = G[i, i]
            inverse = 1 / G[i, i] if G[i, i] > floor else 0.0
            root, known = np.sqrt(inverse), rhs[i]
            # Right to left, so that the multipliers G[i, r] are the last to be scaled.
            for j in range(width - LANES, top - 1, -LANES):
                row = load(G, (i, j), LANES)
                for r in range(i + 1, bottom):
                    store(G, (r, j), fma(-G[i, r] * inverse, row, load(G, (r, j), LANES)))
                store(rhs, (j,), fma(-known * inverse, row, load(rhs, (j,), LANES)))
                store(G, (i, j), fma(root, row, 0.0))
            # Vector updates trample the finished entries of rhs, so they wait behind the pivots.
            pivots[width + i] = known * root
    for i in range(width):
        rhs[i] = pivots[width + i] if i < size else 0


@helper
def back_substitute(R: Floats, size: int, rhs: Floats) -> None:
    """Overwrite `rhs` with R⁻¹ rhs."""
    for i in range(size - 1, -1, -1):
        known, row, solved = rhs[i], R[i, i + 1 : size], rhs[i + 1 : size]
        for j in range(len(row)):
            known -= row[j] * solved[j]
        rhs[i] = known / R[i, i] if R[i, i] else 0
