"""Least-squares fits of rows, on their observed entries, to subspaces.

minimise ‖weights_Ω (y − mean_Ω) − B_Ω w‖² + ridge ‖w‖²
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from .._kernels import posterior
from .._kernels.launch import task_count
from .._kernels.padding import aligned, pad, padded, zero_padded
from .._kernels.pivoted import pivoted_residuals
from .._kernels.restricted import Bases, Jobs, Outputs, Scratch, solve_rows
from .._kernels.rows import Rows, plain
from .._kernels.simd import LANES
from .._types import Floats, Ints
from .products import check_shapes, transposed_product

# One launch does about this many multiplications, a fraction of a second, so Ctrl-C gets through.
_WORK_PER_LAUNCH = 4e9
# As a share of the Gram matrix's largest entry, this is a thousand times float32's rounding.
_LEAST_FLOAT32_RIDGE = 1e-4
# Cholesky's answer stands while rounding is at most about 1e-7 of it.
_LEAST_ACCURACY = 1e-9


class Fits(NamedTuple):
    """What the solve found, with shape (rows, subspaces)."""

    squares: Floats  # The minimum, ridge term included
    log_dets: Floats  # Of B_Ωᵀ B_Ω + ridge I; only with a ridge
    accuracy: Floats  # Rounding's share in `squares` is about the machine epsilon over this


class Subspaces:
    """One (features, rank) basis for each subspace, or one basis that all the `means` share."""

    def __init__(
        self,
        bases: Sequence[Floats] | Floats,
        means: Floats | None = None,
        ridge: Floats | float = 0.0,
        weights: Floats | None = None,
    ) -> None:
        count, self.n_features = len(bases if means is None else means), len(bases[0])
        self.ranks = np.resize([basis.shape[1] for basis in bases], count)
        self.rank = rank = int(self.ranks.max())
        if len(bases) == 1:
            doubles = padded(bases[0])[np.newaxis]
        else:
            doubles = aligned(len(bases), self.n_features, rank)
            for slot, basis in zip(doubles, bases, strict=True):
                slot[:, : basis.shape[1]], slot[:, basis.shape[1] :] = basis, 0
        grams = aligned(len(bases), pad(rank), rank)
        grams[:] = 0
        for gram, basis in zip(grams, doubles[..., :rank], strict=True):
            gram[:rank, :rank] = transposed_product(basis, basis)

        def per_column(values: Floats | None) -> Floats:
            if values is None:
                return np.empty((count, 0))
            check_shapes(
                values.shape[1] == self.n_features and len(bases) in (1, count), values, grams
            )
            return plain(np.broadcast_to(values, (count, self.n_features)), float)

        self._bases = Bases(
            doubles,
            np.empty((len(bases), 0, 0), np.float32),
            grams,
            np.einsum("cjr,cjr->cj", doubles[..., :rank], doubles[..., :rank]) > 0,
            per_column(means),
            per_column(weights),
            np.full(count, ridge, float),
        )

    def in_float32(self) -> Self:
        """The same, with B_Ωᵀ B_Ω summed in float32 if a ridge is large enough to hide that.

        Without any ridge the caller must watch `Fits.accuracy`.
        """
        scale, ridge = self._bases.grams.max(initial=0), self._bases.ridges.min()
        is_safe = 1e-10 < scale < 1e10 and not 0 < ridge < _LEAST_FLOAT32_RIDGE * scale
        if not is_safe or self.rank <= LANES:  # A single vector gains nothing.
            return self
        singles = aligned(*self._bases.doubles.shape, dtype=np.float32)
        for single, basis in zip(singles, self._bases.doubles, strict=True):
            single[:, : self.rank], single[:, self.rank :] = basis[:, : self.rank], 0
            single[np.abs(single) < 1e-16] = 0  # Subnormals are very slow.
        twin = copy(self)
        twin._bases = self._bases._replace(singles=singles)
        return twin

    def fit(self, X: Rows, directions: Ints | None = None, among: Ints | None = None) -> Fits:
        """Fit each row to each subspace, or to its leading `directions[row, subspace]`.

        `among`, (rows, n), restricts each row to a run of n consecutive subspaces.
        """
        jobs = self._every_pair(X, directions) if among is None else self._runs(among)
        out = np.empty((*jobs.ranks.shape, 3))
        self._solve(X, jobs, fits=out)
        return Fits(*out.transpose(2, 0, 1))

    def squared_residuals(self, X: Rows, directions: Ints | None = None) -> Floats:
        """min ‖y − B_Ω w‖² for each row and subspace, whatever the rank of B_Ω."""
        if self._bases.means.size or self._bases.weights.size or self._bases.ridges.any():
            raise ValueError("plain residuals take no means, weights or ridge")
        fits = self.fit(X, directions)
        out = np.ascontiguousarray(fits.squares)
        doubtful = np.nonzero(fits.accuracy < _LEAST_ACCURACY)
        if len(doubtful[0]):
            jobs = np.column_stack([*doubtful, self._every_pair(X, directions).ranks[doubtful]])
            work = len(X.cols) / len(X) * self.rank**2
            for part in np.array_split(jobs, 1 + int(work * len(jobs) / 1e9)):
                tasks = task_count(work * len(part))
                systems = aligned(tasks, self.rank + 2, max(X.counts.max(), self.rank + 1))
                pivoted_residuals(tasks, X.csr, self._bases, part, systems, out)
        return out

    def coefficients(self, X: Rows, spaces: Ints | None = None) -> Floats:
        """The minimiser w of each row, in its own one of the `spaces` or else in the first."""
        out = aligned(len(X), 1, self.rank)
        spaces = np.zeros(len(X), np.intp) if spaces is None else spaces
        self._solve(X, self._runs(spaces[:, np.newaxis]), vectors=out, solved=True)
        return out[:, 0, : self.rank]

    def explained(self, X: Rows) -> Floats:
        """The sum of squares that each direction explains beyond those before it."""
        out = np.empty((len(X), len(self.ranks), self.rank))
        self._solve(X, self._every_pair(X, None), vectors=out)
        return np.square(out, out=out)

    def moments(self, X: Rows, spaces: Ints, noise: float) -> tuple[Floats, Floats]:
        """w, and noise (B_Ωᵀ B_Ω + ridge I)⁻¹ + w wᵀ, for each row in its own one of the `spaces`.

        The second is a packed lower triangle, in float32: summing those is bound by memory.
        """
        size = packed_size(self.rank)
        first, second = aligned(len(X), 1, self.rank), aligned(len(X), 1, size, dtype=np.float32)
        jobs = self._runs(spaces[:, np.newaxis])
        self._solve(X, jobs, vectors=first, moments=second, solved=True, noise=noise)
        return first[:, 0, : self.rank], second[:, 0, :size]

    def _runs(self, among: Ints) -> Jobs:
        first = among[:, 0].astype(np.intp)
        if len(first) and not 0 <= first.min() <= first.max() <= len(self.ranks) - among.shape[1]:
            raise ValueError(f"a row asks for a subspace outside the {len(self.ranks)} there are")
        return Jobs(first, plain(self.ranks[among]))

    def _every_pair(self, X: Rows, directions: Ints | None) -> Jobs:
        ranks = np.empty((len(X), len(self.ranks)), np.intp)
        ranks[:] = self.ranks if directions is None else np.clip(directions, 0, self.ranks)
        return Jobs(np.zeros(len(X), np.intp), ranks)

    def _solve(
        self, X: Rows, jobs: Jobs, solved: bool = False, noise: float = 0.0, **wanted: Floats
    ) -> None:
        check_shapes(X.width == self.n_features, X, self._bases.doubles[0])
        check_shapes(len(X) == len(jobs.ranks), X, jobs.ranks)
        width, longest = pad(self.rank), X.counts.max(initial=0) + 4 * LANES
        work = jobs.ranks.shape[1] * (len(X.cols) + len(X) * width) * width**2 / 2
        tasks = task_count(work // LANES)
        room = Scratch(
            aligned(tasks, width, width),
            aligned(tasks, 2, 2 * width),
            aligned(tasks, self.rank + 2, width),
            np.empty((tasks, longest), np.int32),
            np.empty((tasks, longest)),
            np.arange(width + 1, dtype=np.int32),
        )
        fits, vectors, moments = (
            wanted.get(name, np.empty((len(X), 0, 0), dtype))
            for name, dtype in [("fits", float), ("vectors", float), ("moments", np.float32)]
        )
        step = max(int(len(X) * _WORK_PER_LAUNCH / (work + 1)), 2)
        for start in range(0, len(X), step):
            span = slice(start, start + step)
            part = Jobs(jobs.first_space[span], jobs.ranks[span])
            out = Outputs(fits[span], vectors[span], moments[span], solved, float(noise))
            rows, gaps = (A._replace(indptr=A.indptr[start:]) for A in (X.csr, X.gaps))
            solve_rows(tasks, rows, gaps, self._bases, part, room, out)


def ridge_coefficients(X: Rows, basis: Floats) -> Floats:
    """Each row's fit to `basis` under a ridge of one."""
    return Subspaces([basis], ridge=1.0).coefficients(X)


def solve_packed(matrices: Floats, ridge: float, rhs: Floats) -> Floats:
    """Solve (matrices[i] + ridge I) x = rhs[i] for every i, given packed lower triangles."""
    n, rank = rhs.shape
    check_shapes(matrices.shape == (n, packed_size(rank)), matrices, rhs)
    out, tasks = zero_padded(rhs), task_count(n * (50 + rank**3 // 32))
    every, work = np.arange(rank, dtype=np.int32), aligned(tasks, pad(rank) + 2, rank)
    posterior.solve_packed(tasks, padded(matrices), float(ridge), every, work, out)
    return out[:, :rank]


def packed_diagonal(rank: int) -> Ints:
    """Where a packed triangle has its diagonal."""
    return np.cumsum(np.arange(1, rank + 1)) - 1


def packed_size(rank: int) -> int:
    return rank * (rank + 1) // 2
