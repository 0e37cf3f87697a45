"""Minimise ½ ‖P_Ω(X − Z)‖² + λ ‖Z‖_* by majorisation-minimisation (MM).

An MM step is Z ← SVT_λ(Z + P_Ω(X − Z)), taken from a point that momentum has carried ahead. It
finds the rank, but it crawls when few entries are observed or λ is tiny. Then each step is followed
by a sweep on the factors of the equivalent problem ½ ‖P_Ω(X − A Bᵀ)‖² + λ/2 (‖A‖² + ‖B‖²). A step
that would raise the objective is discarded, so the objective never rises.
"""

from typing import NamedTuple

import numpy as np

from .._cached import cached
from .._kernels.rows import Rows
from .._limits import require_memory
from .._linalg.products import (
    extrapolate,
    product,
    residual_entries,
    transposed_product,
    whole_vectors,
)
from .._linalg.subspaces import Subspaces
from .._linalg.svd import LowRank, Sketch, factored_svd, sketch
from .._progress import tick
from .._types import Floats
from .stopping import has_converged

#: The entries by rows and by columns, two residuals, and the copies that tuning makes.
SOLVER_BYTES_PER_ENTRY = 64
# A tiny penalty is reached by stages, or the first steps would just interpolate X. They begin and
# end at these shares of the largest penalty, and fall by this ratio.
_FIRST_STAGE, _LAST_STAGE, _STAGE_RATIO = 0.02, 1e-9, 0.2
_STAGE_TOLERANCE, _STAGE_STEPS = 3e-4, 100
# Overshooting a quadratic's minimum by less than a factor of two still descends, and saves sweeps.
_OVER_RELAXATION = 1.4
_SPARE_DIRECTIONS = 8
# After so many steps that rise, the solver has stalled.
_MOST_STALLS = 10
# Down to this tolerance, a sweep may sum its Gram matrices in float32.
_FLOAT32_TOLERANCE = 1e-5


class Solution(NamedTuple):
    z: LowRank
    objective: float
    n_iter: int
    converged: bool


class _Iterate(NamedTuple):
    z: LowRank
    residual: Floats  # X − Z, at the entries of X
    squares: float

    def objective(self, penalty: float) -> float:
        return self.squares / 2 + penalty * float(self.z.s.sum())


class Solver:
    """Solves for one X. Each call of `solve` starts from where the last one ended."""

    def __init__(
        self,
        X: Rows,
        rng: np.random.Generator,
        max_rank: int | None = None,
        start: LowRank | None = None,
    ) -> None:
        # The randomized SVD works on the short side, and is exact once its guess spans that side.
        self._given, self._flipped = X, X.width > len(X)
        self._rows = X.transpose() if self._flipped else X
        self._rng = rng
        self._max_rank = min(int(max_rank or X.width), X.width, len(X))
        self._now = self._evaluate(LowRank.zero(len(self._rows), self._rows.width), None)
        self._rounding = 1e-13 * self._now.squares
        self._spare: Floats = np.zeros((self._rows.width, 0))  # Directions just below the threshold
        self._crowded = False  # The last step kept every direction that it looked at
        self.largest_penalty = self._penalty = self._spectral_norm()
        if start:  # The caller knows a point near the optimum, so there is no need for stages.
            start = start.transpose() if self._flipped else start
            self._now = self._evaluate(start, self._now.residual)
            self._spare, self._penalty = self._spare[:, :0], 0.0

    def solve(self, penalty: float, tol: float, max_iter: int) -> Solution:
        n_iter = 0
        stage = min(self._penalty * _STAGE_RATIO, self.largest_penalty * _FIRST_STAGE)
        while stage > 1.5 * penalty and stage > _LAST_STAGE * self.largest_penalty:
            steps = min((max_iter - n_iter) // 2, _STAGE_STEPS)
            n_iter += self._descend(stage, max(tol, _STAGE_TOLERANCE), steps, 0)[0]
            stage *= _STAGE_RATIO
        steps, converged = self._descend(penalty, tol, max_iter - n_iter, n_iter)
        z = self._now.z.transpose() if self._flipped else self._now.z
        return Solution(z, self._now.objective(penalty), n_iter + steps, converged)

    def _descend(
        self, penalty: float, tol: float, max_iter: int, head_start: int
    ) -> tuple[int, bool]:
        self._penalty = penalty
        objectives = [self._now.objective(penalty)]
        before, streak, stalls, sweeping = None, 0, 0, False
        for n_iter in range(1, max_iter + 1):
            # Going back to plain steps would look like convergence, unless the rank is growing.
            sweeping = (sweeping and not self._crowded) or self._sweeps_pay(n_iter)
            momentum = streak / (streak + 3)
            found, rank = self._step(before if momentum else None, momentum)
            buffer, before = before.residual if before else None, None
            if sweeping and rank:
                B = found.v[:, :rank] * np.sqrt(found.s[:rank] - penalty)
                del found  # The tall arrays are what fills the memory.
                z = self._sweep(B, in_float32=tol >= _FLOAT32_TOLERANCE)
            else:
                z = found.shrunk(penalty, rank)
                del found
            new = self._evaluate(z, buffer)
            tick(penalty=penalty, rank=z.rank)
            if new.objective(penalty) <= objectives[-1]:
                before, self._now, streak = self._now, new, streak + 1
            elif momentum:
                streak = 0
                continue
            elif new.objective(penalty) > objectives[-1] * (1 + tol / 10) + self._rounding:
                # A plain step cannot rise by more than rounding, so this is no sign of an optimum.
                stalls += 1
                if stalls == _MOST_STALLS:
                    return n_iter, False
                continue
            objectives.append(self._now.objective(penalty))
            squared_norm = 0.0 if sweeping else float(np.square(z.s).sum())
            if not self._crowded and has_converged(objectives, head_start, squared_norm, tol):
                return n_iter, True
        return max_iter, False

    def _step(self, before: _Iterate | None, momentum: float) -> tuple[Sketch, int]:
        """The SVD of Y + P_Ω(X − Y), and the rank to keep. This spends `before.residual`."""
        z, residual, _ = self._now
        terms = [z]
        if before:
            terms = [z.scaled(1 + momentum), before.z.scaled(-momentum)]
            residual = extrapolate(before.residual, residual, momentum)
        found = sketch(self._rows.with_values(residual), terms, self._guess())
        rank = min(found.rank_above(self._penalty), self._max_rank)
        self._spare = found.v[:, rank:]
        self._crowded = found.size <= rank < self._max_rank
        return found, rank

    def _sweep(self, B: Floats, in_float32: bool) -> LowRank:
        """Solve for A given B, then for B given A."""

        def solve(rows: Rows, other: Floats) -> Floats:
            space = Subspaces([other], ridge=self._penalty)
            return (space.in_float32() if in_float32 else space).coefficients(rows)

        A = solve(self._rows, B)
        B += _OVER_RELAXATION * (solve(self._columns, A) - B)
        found = factored_svd(A, B)
        return found.shrunk(0, len(found.s))

    def _sweeps_pay(self, n_iter: int) -> bool:
        """Compare a sweep's cost with that of the steps that it replaces, in rough cycles."""
        z, entries = self._now.z, len(self._rows.cols)
        height, width, k = len(self._rows), self._rows.width, whole_vectors(z.rank + 1)
        step = entries * (12 + k) + (height + width) * k * k / 2 + 3 * k**3 + 2e5
        sweep = entries * (20 + k * k / 8) + (height + width) * (1500 + k**3 / 25) + 3 * k**3
        # A step goes the observed share of the way, and momentum takes the root of that slowdown.
        slowdown = np.sqrt(height * width / max(entries, 1))
        if z.rank:
            slowdown = max(slowdown, np.sqrt(z.s[0] / self._penalty) / 4)
        return bool(1.3 * max(slowdown, n_iter / 15) > 1 + sweep / step)

    def _evaluate(self, z: LowRank, buffer: Floats | None) -> _Iterate:
        residual = np.empty(len(self._rows.cols)) if buffer is None else buffer
        return _Iterate(z, residual, residual_entries(self._rows, z.u, z.v * z.s, residual))

    def _guess(self) -> Floats:
        """The current right singular vectors, then spare directions in which the rank may grow."""
        z, width = self._now.z, self._rows.width
        room = z.rank // 2 + 8 if self._crowded else _SPARE_DIRECTIONS
        size = whole_vectors(min(max(z.rank + room, 16), self._max_rank + 4))
        advice = "Raise the penalty, or set max_rank"
        require_memory(
            48 * size * (len(self._rows) + width), f"a completion of rank {z.rank}", advice
        )
        if 1.25 * size >= width:
            return np.eye(width)
        spare = self._spare[:, : size - z.rank]
        fresh = self._rng.standard_normal((width, size - z.rank - spare.shape[1]))
        spare = np.hstack([spare, fresh])
        return np.hstack([z.v, spare - product(z.v, transposed_product(z.v, spare))])

    def _spectral_norm(self) -> float:
        """‖P_Ω(X)‖, from a little below: the least penalty that gives Z = 0."""
        top, before = 0.0, -1.0
        while top > 1.003 * before:
            found = sketch(self._rows, [], self._guess())
            self._spare, before, top = found.v, top, float(found.s.max(initial=0))
        return top

    @cached
    def _columns(self) -> Rows:
        return self._given if self._flipped else self._rows.transpose()
