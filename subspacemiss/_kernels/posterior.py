"""The steps of EM for a factor analyser, y = mean + W z + noise, that follow the row's solve.

Symmetric matrices are packed: the rows of the lower triangle, one after another.
"""

import numpy as np

from .._types import Floats, Ints
from .blocks import add_tile, combine
from .build import helper
from .cholesky import back_substitute, factor
from .launch import Kernel, share
from .padding import pad
from .simd import LANES


@helper
def second_moments(
    R: Floats, z: Floats, noise: float, every: Ints, root: Floats, out: Floats
) -> None:
    """out = noise (RᵀR)⁻¹ + z zᵀ, packed. This spends R, and `root`'s two more rows than z's."""
    rank, width, weights = len(z), pad(len(z)), root[len(z) + 1]
    # The rows of `root` are those of √noise R⁻ᵀ and then z, so that rootᵀ root is the answer.
    for r in range(rank):
        inverse = 1 / R[r, r] if R[r, r] else 0.0
        for t in range(r):
            weights[t] = -R[t, r] * inverse
        root[r] = 0
        combine(root, every[:r], weights, 0, pad(r), root[r])
        root[r, r] = np.sqrt(noise) * inverse
    for r in range(width):
        root[rank, r] = z[r] if r < rank else 0
        R[r] = 0
    for i in range(0, width, LANES):
        for j in range(0, i + 1, LANES):
            add_tile(root, root, every[i : rank + 1], i, j, 1.0, R[i:])
    at = 0
    for r in range(rank):
        for t in range(r + 1):
            out[np.uintp(at + t)] = R[r, t]
        at += r + 1
    out[at:] = 0


@Kernel
def solve_packed(
    task: int, tasks: int, matrices: Floats, ridge: float, every: Ints, work: Floats, out: Floats
) -> None:
    """Overwrite out[i] with (matrices[i] + ridge I)⁻¹ out[i]. `every` counts to the rank."""
    rank, G, pivots = len(every), work[task, 2:], work[task, :2].reshape(-1)
    for i in range(*share(len(out), task, tasks)):
        for row in G:
            row[:] = 0
        at = 0
        for r in range(rank):
            for t in range(r + 1):
                G[t, r] = matrices[i, np.uintp(at + t)]
            G[r, r] += ridge
            at += r + 1
        factor(G, rank, every, 0.0, out[i], pivots)
        back_substitute(G, rank, out[i])
