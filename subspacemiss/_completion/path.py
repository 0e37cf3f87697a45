"""Choose the penalty, and a correction for its shrinkage, on held-out entries."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from .._kernels.rows import Rows
from .._linalg.products import residual_entries
from .._linalg.subspaces import ridge_coefficients
from .._linalg.svd import LowRank
from .._types import Bools, Curve, Floats, Ints
from .solver import Solver

# Each fold holds out a tenth of the entries of some rows. Folds are added until there are enough.
_PARTS, _MOST_FOLDS, _ENOUGH_ENTRIES = 10, 5, 5000
_JUDGED_ENTRIES = 200_000
_PATH_TOLERANCE, _PATH_STEPS = 3e-3, 100
_RATIO, _MOST_PENALTIES = 0.5, 24
# The path ends when a penalty lowers the held-out squared error by less than this share.
_WORTHWHILE = 0.015


class Correction(NamedTuple):
    """A row is filled by its fit to V diag(s / λ)^power, under this ridge.

    The defaults are the optimum's own rule.
    """

    power: float = 0.5
    ridge: float = 1.0

    def loadings(self, z: LowRank, penalty: float) -> Floats:
        """The basis, scaled so that its ridge is one."""
        return z.v * ((z.s / penalty) ** self.power / np.sqrt(self.ridge))


class Choice(NamedTuple):
    penalty: float
    correction: Correction
    start: LowRank | None
    curve: Curve | None


class _Fold:
    def __init__(
        self, X: Rows, held: Bools, judged: Ints, rng: np.random.Generator, max_rank: int
    ) -> None:
        kept = X.keep(~held)
        self.solver = Solver(kept, rng, max_rank)
        self._known, self._hidden = kept.take(judged), X.keep(held).take(judged)
        self.size = len(self._hidden.cols)

    def squared_error(self, z: LowRank, penalty: float, correction: Correction) -> float:
        loadings = correction.loadings(z, penalty)
        factors = ridge_coefficients(self._known, loadings)
        return residual_entries(self._hidden, factors, loadings, np.empty(self.size))


def choose_penalty(X: Rows, max_rank: int | None, rng: np.random.Generator) -> Choice:
    """Walk down from the largest useful penalty, each solve starting from the last."""
    # Past this rank the factors hold more numbers than the data can pin down, at great cost.
    affordable = max(int(1.5 * len(X.cols) / (len(X) + X.width)), 24)
    folds = _make_folds(X, min(max_rank or affordable + 1, affordable + 1), rng)
    penalty = max(fold.solver.largest_penalty for fold in folds)
    if not penalty or not any(fold.size for fold in folds):
        return Choice(penalty / 10 or 1.0, Correction(), None, None)

    full_rank = min(max_rank or X.width, len(X) - 1, X.width)
    points: list[tuple[float, float, float, float]] = []
    corrections = [Correction(0.5, 0.25), Correction(1.0, 0.25)]
    best, least, best_rank = Choice(penalty, Correction(), None, None), np.inf, -1
    ratio, gain = _RATIO, 0.0
    while len(points) < _MOST_PENALTIES and ratio < 0.9 and least > 0:
        trial = penalty * (ratio if points else 1.1)
        zs = [fold.solver.solve(trial, _PATH_TOLERANCE, _PATH_STEPS).z for fold in folds]
        rank = max(z.rank for z in zs)
        if rank > affordable:
            ratio = np.sqrt(ratio)
            continue
        penalty, loss = trial, cache(partial(_loss, folds, zs, trial))
        if rank:
            corrections = [_tune_ridge(loss, correction) for correction in corrections]
        correction = min(corrections, key=loss)
        points.append((penalty, *correction, loss(correction)))

        gain_before, gain = gain, 1 - loss(correction) / least
        # A flat stretch ends the path only if the rank grew in vain, or can grow no more.
        waiting = rank == best_rank < full_rank or (not best_rank and gain > 0)
        if gain > 0:
            best = Choice(penalty, correction, zs[0], None)
            least, best_rank = loss(correction), rank
        if gain < min(_WORTHWHILE, max(gain_before, 1e-9)) and not waiting:
            break
    names = ("penalty", "power", "ridge", "loss")
    return best._replace(curve=dict(zip(names, np.array(points).T.copy(), strict=True)))


def _loss(folds: list[_Fold], zs: list[LowRank], penalty: float, correction: Correction) -> float:
    errors = (fold.squared_error(z, penalty, correction) for fold, z in zip(folds, zs, strict=True))
    return sum(errors) / sum(fold.size for fold in folds)


def _make_folds(X: Rows, max_rank: int, rng: np.random.Generator) -> list[_Fold]:
    entries = len(X.cols)
    # Judging a row costs a solve, so a large matrix is judged on a sample of its rows.
    filled = np.flatnonzero(X.counts)
    n_judged = max(len(filled) * _JUDGED_ENTRIES // entries, 200)
    judged = np.sort(rng.permutation(filled)[:n_judged])
    is_judged = np.zeros(len(X), bool)
    is_judged[judged] = True
    parts = rng.integers(_PARTS, size=entries, dtype=np.int8)
    parts[np.repeat(~is_judged, X.counts)] = -1
    n_folds = min(-(-_ENOUGH_ENTRIES * _PARTS // entries), _MOST_FOLDS)
    return [_Fold(X, parts == part, judged, rng, max_rank) for part in range(n_folds)]


def _tune_ridge(loss: Callable[[Correction], float], correction: Correction) -> Correction:
    """Triple the ridge, or cut it to a third, while that helps."""
    for factor in (3, 1 / 3):
        start = correction
        while 1e-6 < (ridge := correction.ridge * factor) < 1e6:
            gain = loss(correction) - loss(correction._replace(ridge=ridge))
            if gain > 0:
                correction = correction._replace(ridge=ridge)
            if gain <= loss(correction) * _WORTHWHILE / 3:
                break
        if correction != start:
            break
    return correction
