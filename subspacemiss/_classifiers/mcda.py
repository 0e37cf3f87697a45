"""Wu and Lange's matrix completion discriminant analysis."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from .._cached import cached
from .._columns.schema import read_numbers
from .._columns.statistics import column_statistics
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
from .._tuning.calibration import best_class, fit_sharpness, last_as_good, log_loss
from .._tuning.copies import find_originals
from .._tuning.folds import folds
from .._types import Array, Curve, Floats, Ints, Seed
from .._warnings import ConvergenceWarning
from .base import Classifier, common_fields

# Penalties to try, and the default, as shares of the least penalty that gives rank zero.
_PATH, _DEFAULT_SHARE = 0.2 / 3.0 ** np.arange(6), 0.05
_FOLDS, _HELD_OUT_ROWS = 4, 1000
_PATH_TOLERANCE, _TUNED_TOLERANCE, _EXACT_TOLERANCE, _MAX_ITER = 1e-2, 3e-4, 1e-6, 1000
# The path ends when a penalty lowers the loss by less than this share.
_WORTHWHILE = 0.03
_GAIN_FACTORS = np.array([4.0, 2.0, 1.0])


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
        Where the features of each row of the fit place it; its class is the nearest vertex.
    center, scale : (features,) arrays
        The matrix that was completed is (X − center) / scale.
    """

    penalty: float
    vertices: Floats = shaped("classes vertex")
    positions: Floats = shaped("rows vertex")
    #: A row's position is `origin` plus its ridge fit to `loadings` times `vertex_loadings`.
    origin: Floats = shaped("vertex")
    loadings: Floats = shaped("features rank")
    vertex_loadings: Floats = shaped("rank vertex")
    #: Hashes of the rows of the fit. Those rows stray less from the origin than new ones, so
    #: `sharpness` has an inverse temperature for each kind: first new, then fitted.
    digests: Array = shaped("digests", "u")
    sharpness: Floats = shaped("2")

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
        factors = self._space.coefficients(self._standardised(block))
        positions = self.origin + product(factors, self.vertex_loadings)
        digests = block.digests()
        fitted = self.digests.take(self.digests.searchsorted(digests), mode="clip") == digests
        sharpness = self.sharpness[fitted.astype(np.intp), np.newaxis]
        return sharpness * product(positions, self.vertices.T)

    @property
    def _scratch(self) -> int:
        return super()._scratch + self.rank

    def _summary(self) -> dict[str, object]:
        return {**super()._summary(), "rank": self.rank, "penalty": self.penalty}

    def _check(self) -> None:
        super()._check()
        if not len(self.digests):
            raise ValueError("there are no digests")


def fit_mcda(
    X: Any,
    y: Any,
    *,
    penalty: float | None = None,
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
        columns = column_statistics(RowsTable(raw), labels.groups, len(labels.classes) + 1)
        scaling = tempered_units(columns)
        rows = scaling.apply(raw)
        vertices = simplex(len(labels.classes))[np.argsort(labels.precedence)]
        filled = np.flatnonzero(raw.counts)
        used = rows if len(filled) == len(rows) else rows.take(filled)

        problem = _Problem(used, labels.take(filled), vertices, generator)
        largest = problem.solver.largest_penalty
        penalties = largest * _PATH if penalty is None else np.array([float(penalty)])
        tuning = _cross_validate(
            used, labels.take(filled), vertices, penalties, penalty is None, generator
        )
        if tuning is None:
            tuning = _Tuning(penalty or _DEFAULT_SHARE * largest, 1.0, np.full(2, 2.0), None)
        tol = _TUNED_TOLERANCE if penalty is None else _EXACT_TOLERANCE
        loadings, vertex_loadings, converged = problem.solve(tuning.penalty, tol)
        vertex_loadings = vertex_loadings * tuning.gain
        positions = problem.origin + product(ridge_coefficients(rows, loadings), vertex_loadings)

    if not converged:
        message = f"fit_mcda did not converge in {_MAX_ITER} steps; try a larger penalty"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return MCDAModel(
        **common_fields(schema, labels),
        validation=tuning.curve,
        penalty=float(tuning.penalty),
        vertices=vertices,
        positions=positions,
        **scaling._asdict(),
        origin=problem.origin,
        loadings=loadings,
        vertex_loadings=vertex_loadings,
        digests=np.unique(raw.digests()),
        sharpness=tuning.sharpness,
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
    sharpness: Floats
    curve: Curve | None


def _cross_validate(
    rows: Rows,
    labels: Labels,
    vertices: Floats,
    penalties: Floats,
    tune: bool,
    rng: np.random.Generator,
) -> _Tuning | None:
    """Each fold withholds some labels and, for half of those rows, the features too.

    It has a solver of its own, since a warm start from a fit that saw its labels would leak them.
    """
    held_out = folds(labels, find_originals(RowsTable(rows), labels), _FOLDS, _HELD_OUT_ROWS, rng)
    if not held_out:
        return None
    codes = labels.codes[np.concatenate(held_out)]
    fitted = rng.permutation(len(codes)) % 2
    problems, origins = [], []
    bounds = np.cumsum([len(held) for held in held_out[:-1]], dtype=int)
    for held, stays in zip(held_out, np.split(fitted, bounds), strict=True):
        kept = np.setdiff1d(np.arange(len(rows)), held[stays == 0], assume_unique=True)
        problems.append(_Problem(rows.take(kept), labels.without(held).take(kept), vertices, rng))
        origins += len(held) * [problems[-1].origin]
    blocks = [rows.take(held) for held in held_out]

    trials, losses, errors = [], [], []
    for penalty in penalties:
        solved = zip(blocks, (p.solve(penalty, _PATH_TOLERANCE) for p in problems), strict=True)
        moves = np.vstack([product(ridge_coefficients(block, B), C) for block, (B, C, _) in solved])
        slope = np.sum(moves * (vertices[codes] - origins)) / (np.sum(moves**2) or 1.0)
        # Least squares hides a rare class, so larger gains stand if they are clearly likelier.
        gains = np.clip(slope, 1, 2) * _GAIN_FACTORS if tune else np.ones(1)
        options = [
            _calibrate(product(origins + g * moves, vertices.T), codes, fitted) for g in gains
        ]
        pick = last_as_good([log_loss(logits, codes) for logits, _ in options], errors=2)
        logits, sharpness = options[pick]
        trials.append(_Tuning(penalty, gains[pick], sharpness, None))
        losses.append(log_loss(logits, codes))
        errors.append(np.mean(best_class(logits, labels.precedence) != codes))
        if len(losses) >= 3 and losses[-1].mean() > (1 - _WORTHWHILE) * losses[-2].mean():
            break

    # Too large a penalty does more harm than too small a one, so a near tie goes to the smaller.
    chosen = last_as_good(losses)
    curve = {
        "penalty": penalties[: len(trials)],
        "loss": np.mean(losses, axis=1),
        "error": np.array(errors),
    }
    return trials[chosen]._replace(curve=curve if tune else None)


def _calibrate(scores: Floats, codes: Ints, fitted: Ints) -> tuple[Floats, Floats]:
    """The logits, and the inverse temperature of each kind of row.

    Few labels cannot fix two temperatures, but the sizes of the kinds' scores give their ratio.
    """
    squares = np.mean(scores**2, axis=1)
    # One row's worth of the overall size steadies each kind's.
    totals = np.bincount(fitted, squares, 2) + squares.mean()
    sizes = np.sqrt(totals / (np.bincount(fitted, minlength=2) + 1))
    sizes[sizes == 0] = 1
    sharpness = fit_sharpness(scores / sizes[fitted, np.newaxis], codes) / sizes
    return scores * sharpness[fitted, np.newaxis], sharpness
