"""The eigenpairs of symmetric matrices that have the largest signed eigenvalues."""

from inspect import signature
from typing import NamedTuple

import numpy as np

from .._kernels.lanczos import Krylov, lanczos_steps
from .._kernels.padding import aligned
from .._kernels.rows import Rows
from .._types import Floats, Ints
from .._warnings import ConvergenceWarning, warn
from .products import transposed_product
from .symmetric import eigh

# A Ritz pair has converged when its residual is this share of its eigenvalue.
_TOLERANCE = 1e-8
_ROUNDING = 1e-14
# Steps from a fresh start, which find any copy of a repeated eigenvalue that Lanczos has missed.
_PROBE_STEPS = 16
_RESTARTS = 300


class Eigenpairs(NamedTuple):
    values: Floats  # Descending
    vectors: Floats  # In columns


def leading_eigenpairs(matrices: Floats, counts: Ints, noise: Floats) -> list[Eigenpairs]:
    """Up to `counts[c]` pairs of each matrix, outside its rows whose diagonal is zero.

    `noise` holds twice as many random numbers as a matrix has rows.
    """
    p = matrices.shape[1]
    supports = [np.flatnonzero(matrix.diagonal()) for matrix in matrices]
    found = _by_lanczos(matrices, supports, counts, noise)
    return [
        _embed(pairs or _directly(matrix[np.ix_(support, support)], count), support, p)
        for matrix, support, count, pairs in zip(matrices, supports, counts, found, strict=True)
    ]


def leading_operator_eigenpairs(Z: Rows, diagonal: Floats, count: int, noise: Floats) -> Eigenpairs:
    """Up to `count` pairs of ZᵀZ − diag(`diagonal`), outside the columns where Z is zero."""
    from scipy.sparse import csr_array, linalg

    support = np.flatnonzero(np.bincount(Z.cols, Z.values != 0, Z.width))
    A = csr_array((Z.values, Z.cols, Z.indptr), (len(Z), Z.width))[:, support]
    diagonal, size = diagonal[support], len(support)
    if size <= 4 * count + 64:
        pairs = _directly((A.T @ A).toarray() - np.diag(diagonal), count)
        return _embed(pairs, support, Z.width)

    # ARPACK's tolerance is relative to each eigenvalue, so none may be near zero.
    scale, transposed = Z.values.dot(Z.values) / len(Z), A.T
    shifted = 1 - diagonal / scale
    operator = linalg.LinearOperator(
        (size, size), lambda v: transposed @ (A @ v / scale) + shifted * v, dtype=float
    )
    # From SciPy 1.17 on, a restart draws from the system's entropy unless it is given a seed.
    seed = {"rng": 0} if "rng" in signature(linalg.eigsh).parameters else {}
    try:
        values, vectors = linalg.eigsh(
            operator, count, which="LA", v0=noise[:size], tol=1e-12, maxiter=_RESTARTS, **seed
        )
    except linalg.ArpackNoConvergence as partial:
        values, vectors = partial.eigenvalues, partial.eigenvectors
        message = f"only {len(values)} of {count} eigenvectors converged; the others are left out"
        warn(message, ConvergenceWarning)
    order = np.argsort(-values)
    return _embed(Eigenpairs(scale * (values[order] - 1), vectors[:, order]), support, Z.width)


def _embed(pairs: Eigenpairs, support: Ints, size: int) -> Eigenpairs:
    vectors = np.zeros((size, len(pairs.values)))
    vectors[support] = pairs.vectors
    return Eigenpairs(pairs.values, vectors)


def _directly(matrix: Floats, count: int) -> Eigenpairs:
    values, vectors = eigh(matrix)
    return Eigenpairs(values[:count], vectors[:, :count])


def _by_lanczos(
    matrices: Floats, supports: list[Ints], counts: Ints, noise: Floats
) -> list[Eigenpairs | None]:
    """None for a matrix that is small, is stubborn or repeats an eigenvalue."""
    from scipy.linalg import eigh_tridiagonal

    n = len(matrices)
    sizes = np.array([len(support) for support in supports])
    limits = np.minimum(sizes - _PROBE_STEPS - 1, 8 * counts + 300)
    spans = np.zeros((n, 2), np.intp)
    spans[:, 1] = np.where((3 * counts + 24 <= limits) & (counts > 0), 3 * counts + 24, 0)
    results: list[Eigenpairs | None] = [None] * n
    if not spans.any():
        return results

    room = limits.max() + _PROBE_STEPS + 1
    vectors = aligned(n, room, sizes.max())
    diagonals, couplings = np.zeros((2, n, room))
    table = np.array([np.resize(support, matrices.shape[1]) for support in supports])

    def ritz(c: int, start: int, stop: int, first: int, last: int) -> Eigenpairs:
        """The pairs from the `first` largest to the `last`, of steps `start:stop`."""
        scale = np.abs(diagonals[c, start:stop]).max() or 1.0
        values, rotation = eigh_tridiagonal(
            diagonals[c, start:stop] / scale,
            couplings[c, start + 1 : stop] / scale,
            select="i",
            select_range=(stop - start - 1 - last, stop - start - 1 - first),
            check_finite=False,
            lapack_driver="stemr",
        )
        return Eigenpairs(scale * values[::-1], rotation[:, ::-1])

    def slack(c: int, values: Floats) -> Floats:
        return _TOLERANCE * np.abs(values) + _ROUNDING * np.abs(diagonals[c]).max()

    def converged(c: int, pairs: Eigenpairs) -> bool:
        residuals = couplings[c, len(pairs.vectors)] * np.abs(pairs.vectors[-1])
        return bool((residuals <= slack(c, pairs.values)).all())

    waiting: dict[int, Eigenpairs] = {}
    while (active := np.flatnonzero(spans[:, 0] < spans[:, 1])).size:
        lanczos_steps(Krylov(matrices, table, sizes, vectors, diagonals, couplings), spans, noise)
        for c in active.tolist():
            (start, stop), last = spans[c], counts[c] - 1
            spans[c] = stop
            if c in waiting:
                pairs, probed = waiting.pop(c), ritz(c, start, stop, 0, 0).values[0]
                if probed <= (pairs.values + slack(c, pairs.values))[-1]:
                    found = transposed_product(vectors[c, :start], pairs.vectors)
                    results[c] = Eigenpairs(pairs.values, found[: sizes[c]])
            # The last pair converges last, so it is the cheap one to watch.
            elif converged(c, ritz(c, 0, stop, last, last)) and converged(
                c, pairs := ritz(c, 0, stop, 0, last)
            ):
                waiting[c], couplings[c, stop], spans[c, 1] = pairs, 0, stop + _PROBE_STEPS
            else:
                spans[c, 1] = min(stop + max(stop // 5, 16), limits[c])
    return results
