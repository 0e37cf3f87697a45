"""Wu and Lange's matrix completion discriminant analysis."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._cached import cached
from .._columns.running import running_columns
from .._columns.schema import read_numbers
from .._columns.statistics import column_statistics, limits_in_memory
from .._columns.units import tempered_units
from .._completion.path import Correction
from .._completion.solver import SOLVER_BYTES_PER_ENTRY, Solver
from .._data.labels import Labels, as_labels
from .._data.table import RowsTable
from .._kernels.launch import threads
from .._kernels.rows import Rows, gather
from .._linalg.products import product
from .._linalg.subspaces import Subspaces, ridge_coefficients
from .._linalg.symmetric import gram_eigh
from .._options import check_positive
from .._progress import progress_bar
from .._record import shaped
from .._result import Scaled
from .._tuning.calibration import Calibration, calibrate_score
from .._tuning.clusters import find_clusters
from .._tuning.folds import split
from .._tuning.holdout import Holdout, curve
from .._tuning.likelihood import discriminant_intercepts, fit_inverse_temperature, last_as_good
from .._tuning.training import Training, usable_groups
from .._types import Array, Curve, Floats, Seed
from .._warnings import ConvergenceWarning, warn
from .base import Classifier, common_fields

# Penalties to try, and the default, as shares of the least penalty that gives rank zero.
_PATH, _DEFAULT_SHARE = 0.2 / 3.0 ** np.arange(6), 0.05
_FOLDS, _HELD_OUT_ROWS = 4, 1000
_PATH_TOLERANCE, _TUNED_TOLERANCE, _EXACT_TOLERANCE, _MAX_ITER = 1e-2, 3e-4, 1e-6, 1000
# The path ends when a penalty lowers the loss by less than this share.
_WORTHWHILE = 0.03


class MCDAModel(Classifier, Scaled, tag="mcda"):
    """What `fit_mcda` returns.

    Attributes
    ----------
    penalty : float
    feature_weights : (classes, features) array
        How far one unit of `scale` in a feature moves a complete row toward each class.
    vertices : (classes, classes − 1) array
        The corners of the simplex.
    positions : (rows, classes − 1) array
        Where the features of each row of the fit place it. With a given penalty, its class is
        the nearest vertex.
    center, scale : (features,) arrays
        The matrix that was completed is (X − center) / scale.
    """

    penalty: float
    vertices: Floats = shaped("classes vertex")
    positions: Floats = shaped("rows vertex")
    #: A row moves by its ridge fit to `loadings` times `vertex_loadings`. It is scored from
    #: `origin`, which is zero if the calibration adds the prior.
    origin: Floats = shaped("vertex")
    loadings: Floats = shaped("features rank")
    vertex_loadings: Floats = shaped("rank vertex")
    #: Hashes of the rows of the fit. Those rows move less than new ones, so each kind has an
    #: inverse temperature: first new, then fitted.
    digests: Array = shaped("digests", "u")
    inverse_temperatures: Floats = shaped("2")
    class_scales: Floats = shaped("classes")
    calibration: Calibration

    @property
    def rank(self) -> int:
        return self.loadings.shape[1]

    @cached
    def feature_weights(self) -> Floats:
        with threads(1):
            values, vectors = gram_eigh(self.loadings)
        pull = (vectors / (values + 1)) @ (vectors.T @ (self.vertex_loadings @ self.vertices.T))
        return (self.loadings @ pull).T

    @cached
    def _space(self) -> Subspaces:
        return Subspaces([self.loadings], ridge=1.0)

    def _scores(self, block: Rows) -> Floats:
        block = block.without_nan()
        factors = self._space.coefficients(self.column_map.apply(block))
        positions = self.origin + product(factors, self.vertex_loadings)
        digests = block.digests()
        fitted = self.digests.take(self.digests.searchsorted(digests), mode="clip") == digests
        scores = product(positions, self.vertices.T) * self.class_scales
        scores = self.inverse_temperatures[fitted.astype(np.intp), np.newaxis] * scores
        return self.calibration.logits([scores], block.counts)

    @property
    def _scratch(self) -> int:
        return super()._scratch + self.rank

    def _summary(self) -> dict[str, object]:
        return {**super()._summary(), "rank": self.rank, "penalty": self.penalty}

    def _check(self) -> None:
        super()._check()
        if not len(self.digests) or self.calibration.n_terms != 1:
            raise ValueError("there are no digests, or the calibration is not of one score")


def fit_mcda(
    X: Any,
    y: Any,
    *,
    penalty: float | None = None,
    groups: Any = None,
    rng: Seed = 0,
    progress: bool = False,
    workers: int | None = None,
) -> MCDAModel:
    """Fit Wu and Lange's matrix completion discriminant analysis.

    Each label becomes a vertex of a regular simplex, in columns appended to X. Completing that
    matrix places the unlabelled rows, and each takes the nearest vertex.

    Parameters
    ----------
    X : (rows, features) table
        Its observed entries are held in memory.
    y : (rows,) labels
        Unlabelled rows take part in the fit.
    penalty : float, optional
        On the nuclear norm, in the units of the scaled matrix. The default is chosen on withheld
        labels. If no class has two labels, it is 0.05 of the least penalty that gives rank zero.
    groups : (rows,) labels, optional
        Rows of one group, such as a subject's replicates, are held out together.
    rng : seed or Generator
    progress : bool
    workers : int, optional

    Examples
    --------
    >>> import subspacemiss as sm
    >>> X = [[0, 0.2, None], [5, None, 4], [0.1, None, 0.3], [None, 6, 5], [4, 5, None]]
    >>> model = sm.fit_mcda(X, ["low", "high", None, None, None])
    >>> sm.predict(model, X).tolist()
    ['low', 'high', 'low', 'high', 'high']
    """
    check_positive("penalty", penalty)
    generator = np.random.default_rng(rng)
    with threads(workers), progress_bar(progress, "fit_mcda"):
        table, schema = read_numbers(X)
        labels = as_labels(y, table)
        raw = table.load("fit_mcda", _FOLDS * SOLVER_BYTES_PER_ENTRY, "Use fit, which streams")
        labels = labels.without_empty(raw.counts)
        groups = usable_groups(groups, table, labels)
        limits = limits_in_memory(raw, table.column, labels.codes) if penalty is None else None
        column_map = tempered_units(column_statistics(RowsTable(raw), limits))
        rows = column_map.apply(raw)
        vertices = simplex(len(labels.classes))[np.argsort(labels.precedence)]
        filled = np.flatnonzero(raw.counts)
        used = rows if len(filled) == len(rows) else rows.take(filled)
        training = Training(table, labels, raw.counts, groups).part(filled, RowsTable(used))

        problem = _Problem(used, training.labels, vertices, generator)
        folds, largest = _Folds(used, training, vertices, generator), problem.solver.largest_penalty
        if not folds.blocks:
            tuning = folds.untuned(penalty or _DEFAULT_SHARE * largest, np.full(2, 2.0))
        else:
            tuning = folds.calibrate(penalty) if penalty else folds.tune(largest * _PATH)
        tol = _TUNED_TOLERANCE if penalty is None else _EXACT_TOLERANCE
        loadings, vertex_loadings, converged = problem.solve(tuning.penalty, tol)
        vertex_loadings = vertex_loadings * tuning.gain
        positions = problem.origin + product(ridge_coefficients(rows, loadings), vertex_loadings)

    if not converged:
        warn("fit_mcda did not converge; try a larger penalty", ConvergenceWarning)
    return MCDAModel(
        **common_fields(schema, labels),
        validation=tuning.curve,
        penalty=float(tuning.penalty),
        vertices=vertices,
        positions=positions,
        column_map=column_map,
        limits=limits.range(running_columns(raw, labels.codes)) if limits else None,
        origin=problem.origin * (tuning.curve is None),
        loadings=loadings,
        vertex_loadings=vertex_loadings,
        digests=np.unique(raw.digests()),
        inverse_temperatures=tuning.inverse_temperatures,
        class_scales=tuning.class_scales,
        calibration=tuning.calibration,
    )


def simplex(c: int) -> Floats:
    """c points on the unit sphere in c − 1 dimensions, all equally far apart."""
    vertices = np.full((c, c - 1), -(1 + np.sqrt(c)) / (c - 1) ** 1.5)
    vertices[0] = 1 / np.sqrt(c - 1)
    vertices[1:] += np.sqrt(c / (c - 1)) * np.eye(c - 1)
    return vertices


class _Problem:
    """The features with the labels' centred vertices appended, and a solver to complete them."""

    def __init__(
        self, rows: Rows, labels: Labels, vertices: Floats, rng: np.random.Generator
    ) -> None:
        known = labels.codes >= 0
        targets = vertices[labels.codes]
        self.origin = targets[known].mean(axis=0)
        appended = gather(np.where(known[:, np.newaxis], targets - self.origin, np.nan))
        self._vertex_columns, self._n_features = appended.transpose(), rows.width
        self.solver = Solver(rows.beside(appended), rng)

    def solve(self, penalty: float, tol: float) -> tuple[Floats, Floats, bool]:
        """The features' loadings, those of the vertex columns, and whether the solver converged."""
        z, _, _, converged = self.solver.solve(penalty, tol, _MAX_ITER)
        loadings = Correction().loadings(z, penalty)[: self._n_features]
        # The vertex columns are so small a part of the objective that the solver may stop before
        # they settle. Given the rows' factors, their optimum is one more ridge fit.
        settled = ridge_coefficients(
            self._vertex_columns, Correction().loadings(z.transpose(), penalty)
        )
        return loadings, settled.T / penalty, converged


class _Tuning(NamedTuple):
    penalty: float
    gain: float  # Undoes some of the penalty's shrinkage toward the origin
    inverse_temperatures: Floats
    class_scales: Floats
    calibration: Calibration
    curve: Curve | None


class _Folds:
    """Each fold withholds some labels and, for half of those rows, the features too.

    It has a solver of its own, since a warm start from a fit that saw its labels would leak them.
    """

    def __init__(
        self, rows: Rows, training: Training, vertices: Floats, rng: np.random.Generator
    ) -> None:
        labels, clusters = training.labels, find_clusters(training)
        # A least-squares fit moves a row toward a class in proportion to that class's share.
        splits = split(labels, clusters, _FOLDS, _HELD_OUT_ROWS, rng, keep_shares=True)
        self.blocks, self._vertices, self._rng = [rows.take(s.held) for s in splits], vertices, rng
        # A small class draws a row only a little way. Undoing half of that did best on new rows.
        self._class_scales = np.sqrt(labels.counts.mean() / np.maximum(labels.counts, 1))
        self._is_tall = len(rows) > rows.width
        if not splits:
            return
        held = np.concatenate([part.held for part in splits])
        self._holdout = Holdout.of(labels.codes[held], clusters[held], labels)
        stays = (rng.permutation(len(rows)) % 2)[clusters]
        self._fitted, self._problems = stays[held], []
        for left_out, _ in splits:
            kept = np.delete(np.arange(len(rows)), left_out[stays[left_out] == 0])
            self._problems.append(
                _Problem(rows.take(kept), labels.without(left_out).take(kept), vertices, rng)
            )
        self._origins = np.repeat(
            [p.origin for p in self._problems], list(map(len, self.blocks)), axis=0
        )

    def untuned(self, penalty: float, inverse_temperatures: Floats) -> _Tuning:
        neutral = Calibration.constant(np.ones(1), np.zeros(len(self._vertices)))
        return _Tuning(
            penalty, 1.0, inverse_temperatures, np.ones(len(self._vertices)), neutral, None
        )

    def calibrate(self, penalty: float) -> _Tuning:
        """The paper's rule, the nearest vertex, with only a temperature added."""
        positions = self._origins + self._moves(self._solve(penalty), self.blocks)
        scores = product(positions, self._vertices.T)
        sizes, holdout = self._sizes(scores), self._holdout
        t = fit_inverse_temperature(
            scores / sizes[self._fitted, np.newaxis], holdout.codes, holdout.weights
        )
        return self.untuned(penalty, t / sizes)

    def tune(self, penalties: Floats) -> _Tuning:
        """Walk down the path. A row's move is evidence, to be added to the prior."""
        holdout, path, verdicts = self._holdout, [], []
        for penalty in penalties:
            solutions = self._solve(penalty)
            moves = self._moves(solutions, self.blocks)
            scores = product(moves, self._vertices.T) * self._class_scales
            sizes = self._sizes(scores)
            scores = scores / sizes[self._fitted, np.newaxis]
            intercepts = discriminant_intercepts(scores, holdout.codes, holdout.weights)
            path.append((solutions, moves, sizes, intercepts))
            verdicts.append(holdout.judge(scores + intercepts))
            if len(path) >= 3 and verdicts[-1].loss > (1 - _WORTHWHILE) * verdicts[-2].loss:
                break
        # On a wide table too large a penalty does more harm, so a near tie goes to the smaller. On
        # a tall one a small penalty fits noise, which shows only once rows come that are denser.
        order = np.arange(len(path))[:: -1 if self._is_tall else 1]
        chosen = order[last_as_good([verdicts[i].losses for i in order])]
        solutions, moves, sizes, intercepts = path[chosen]

        def score(blocks: list[Rows]) -> Floats:
            scores = product(self._moves(solutions, blocks), self._vertices.T) * self._class_scales
            return scores / sizes[self._fitted, np.newaxis] + intercepts

        found = calibrate_score(holdout, self.blocks, score, self._rng)
        wanted = self._vertices[holdout.codes] - self._origins
        gain = np.clip(np.sum(moves * wanted) / (np.sum(moves**2) or 1.0), 1, 2)
        return _Tuning(
            penalties[chosen],
            gain,
            1 / (gain * sizes),
            self._class_scales,
            replace(found, offsets=found.offsets + found.weights * intercepts),
            curve([{"penalty": penalty} for penalty in penalties[: len(path)]], verdicts),
        )

    def _solve(self, penalty: float) -> list[tuple[Floats, Floats, bool]]:
        return [problem.solve(penalty, _PATH_TOLERANCE) for problem in self._problems]

    def _moves(self, solutions: list[tuple[Floats, Floats, bool]], blocks: list[Rows]) -> Floats:
        folds = zip(blocks, solutions, strict=True)
        return np.vstack([product(ridge_coefficients(block, B), C) for block, (B, C, _) in folds])

    def _sizes(self, scores: Floats) -> Floats:
        """Few labels cannot fix two temperatures, but the scores' sizes give their ratio."""
        weights = self._holdout.weights
        squares = weights * np.mean(scores**2, axis=1)
        # One row's worth of the overall size steadies each kind's.
        totals = np.bincount(self._fitted, squares, 2) + squares.mean()
        sizes = np.sqrt(totals / (np.bincount(self._fitted, weights, 2) + 1))
        return np.where(sizes > 0, sizes, 1)
