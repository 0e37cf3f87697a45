"""Chi's robust nearest subspace classifier."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ..._cached import cached
from ..._columns.quantiles import SortedColumns
from ..._columns.schema import Schema, read_numbers
from ..._columns.statistics import find_limits
from ..._data.labels import Labels, as_labels, check_observed, read_groups
from ..._data.table import Table
from ..._kernels.launch import threads
from ..._kernels.rows import Rows
from ..._linalg.subspaces import Subspaces
from ..._options import check_count, check_positive
from ..._progress import progress_bar
from ..._record import shaped
from ..._tuning.clusters import find_clusters
from ..._tuning.folds import split
from ..._tuning.holdout import Holdout
from ..._tuning.training import Training
from ..._types import Bools, Floats, Ints, Seed
from ..base import Classifier, check_model, common_fields
from ..extremes import bound_extremes, scaled_to_fit
from .class_subspaces import Estimator, estimate_subspaces
from .directions import Fold, choose_directions
from .nearest import ResidualTest, coverage

_LARGEST_TUNED_RANK = 48
_FOLDS, _HELD_OUT_ROWS = 5, 1500
# A row with no more entries than the rank gets one direction for this many entries.
_ENTRIES_PER_DIRECTION = 8
# A first try in float32 pays for a block of so many entries, and so many more for each direction.
_FLOAT32_ENTRIES, _FLOAT32_SURPLUS = 20_000, 4


class RNSCModel(Classifier, tag="rnsc"):
    """What `fit_rnsc` returns.

    Attributes
    ----------
    bases : tuple of (features, rank) arrays
        An orthonormal basis for each class, leading direction first.
    eigenvalues : tuple of arrays
        Of each class's mean of x xᵀ: one for each direction, and then the next.
    rank : int
        The largest class's; a class has no more directions than rows.
    """

    bases: tuple[Floats, ...] = shaped("classes features *")
    eigenvalues: tuple[Floats, ...] = shaped("classes *")
    #: The share of each class's entries that were observed.
    rates: Floats = shaped("classes", values="positive")
    #: An estimate of the largest squared length of a complete row.
    largest_squares: Floats = shaped("classes")
    #: Where a class has not observed a column, its mean is that of the others.
    means: Floats = shaped("classes features")
    observed: Bools = shaped("classes features", "b")
    #: The residual variance to expect of each column, relative to the average.
    noise: Floats = shaped("features", values="positive")
    #: A row with `schedule[0]` entries uses `schedule[1]` directions, by linear interpolation.
    schedule: Ints = shaped("2 knots", "i")
    #: The options that were given. A version-1 file records neither: `normalize` is then None,
    #: and `rates` holds the `delta` if one was given.
    delta: float | None = None
    normalize: bool | None = None

    _has_probabilities: ClassVar[bool] = False

    @property
    def rank(self) -> int:
        return max(basis.shape[1] for basis in self.bases)

    @cached
    def _spaces(self) -> Subspaces:
        return Subspaces(self.bases)

    @cached
    def _float32_spaces(self) -> Subspaces:
        return self._spaces.in_float32()

    @cached
    def _coverage(self) -> Floats | None:
        return coverage(self.observed, self.noise)

    def _residual_test(self, block: Rows) -> ResidualTest:
        return ResidualTest(block, self._spaces.ranks, self.means, self._coverage)

    def _scores(self, block: Rows) -> Floats:
        if not (limits := self.limits):
            return self._compare(block)

        def halves(rows: Rows) -> Floats:
            return np.maximum(rows.counts, 1)[:, np.newaxis] / 2

        def log_likelihoods(rows: Rows) -> Floats:
            rows = limits.clip(rows.without_nan())
            return halves(rows) * self._compare(rows)

        return bound_extremes(
            log_likelihoods, scaled_to_fit(block, limits), limits, np.zeros(len(self.classes))
        ) / halves(block)

    def _compare(self, block: Rows, exact: bool = False) -> Floats:
        test = self._residual_test(block)
        wanted = np.interp(block.counts, *self.schedule).astype(np.intp)
        directions = test.directions(wanted)
        if exact or len(block.cols) < _FLOAT32_ENTRIES + _FLOAT32_SURPLUS * wanted.sum():
            return test.scores(self._spaces.squared_residuals(block, directions), directions)
        fits = self._float32_spaces.fit(block, directions)
        scores, close = test.float32_scores(fits, directions)
        if len(close):
            scores[close] = self._compare(block.take(close), exact=True)
        return scores

    def _residuals(self, block: Rows) -> Floats:
        return np.sqrt(self._spaces.squared_residuals(block))

    @property
    def _scratch(self) -> int:
        return 12 * len(self.classes)

    def _summary(self) -> dict[str, object]:
        return {**super()._summary(), "rank": self.rank}

    def _check(self) -> None:
        super()._check()
        if [len(values) - 1 for values in self.eigenvalues] != [b.shape[1] for b in self.bases]:
            raise ValueError("the eigenvalues do not match the bases")
        if not self.schedule.size or self.schedule.min() < 0:
            raise ValueError("the schedule of directions is empty or negative")


def fit_rnsc(
    X: Any,
    y: Any,
    *,
    rank: int | None = None,
    delta: float | None = None,
    normalize: bool = False,
    groups: Any = None,
    rng: Seed = 0,
    progress: bool = False,
    workers: int | None = None,
) -> RNSCModel:
    """Fit Chi's robust nearest subspace classifier.

    Each class gets the leading eigenvectors of an estimate of its uncentred second moment. A row
    goes to the class whose subspace best fits its observed entries.

    Parameters
    ----------
    X : (rows, features) table
    y : (rows,) labels
        Unlabelled rows are left out.
    rank : int, optional
        Directions for each class. The default chooses up to 48 on held-out rows, and how many of
        them to use for a row with few entries.
    delta : float, optional
        The probability that an entry is observed, for the paper's unbiased estimator; 1 gives its
        biased one. The default counts the observed pairs, which suits uneven gaps too.
    normalize : bool
        Scale each training row to unit length first.
    groups : (rows,) labels, optional
        Rows of one group, such as a subject's replicates, are held out together.
    rng : seed or Generator
    progress : bool
    workers : int, optional

    Examples
    --------
    >>> import subspacemiss as sm
    >>> X = [[1.0, 2.0, None], [2.0, 4.0, 6.0], [3.0, 0.1, -3.0], [None, 0.0, -1.0]]
    >>> sm.fit_rnsc(X, [0, 0, 1, 1], rank=1)
    RNSCModel(n_classes=2, n_features=3, rank=1)
    """
    rank = check_count("rank", rank)
    check_positive("delta", delta, at_most=1)
    generator = np.random.default_rng(rng)
    with threads(workers), progress_bar(progress, "fit_rnsc"):
        table, schema = read_numbers(X)
        if rank is None:
            estimator = Estimator(_LARGEST_TUNED_RANK, delta, normalize)
            return _fit_tuned(Training.read(table, y, groups), schema, estimator, generator)
        if groups is not None:  # Nothing is held out, but a mistake should not pass unseen.
            read_groups(groups, table)
        return _fit(
            table, schema, as_labels(y, table), Estimator(rank, delta, normalize), generator
        )


def residuals(model: RNSCModel, X: Any, *, workers: int | None = None) -> Floats:
    """Give Chi's equation 6: the distance of a row's observed entries from each subspace.

    Parameters
    ----------
    model : RNSCModel
    X : (rows, features) table
    workers : int, optional

    Returns
    -------
    (rows, classes) array
        What `lstsq` would leave, in the order of `model.classes`; lazy for a Dask array.

    Examples
    --------
    >>> import subspacemiss as sm
    >>> model = sm.fit_rnsc([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]], [0, 1], rank=1)
    >>> sm.residuals(model, [[3.0, 4.0, None]])
    array([[4., 3.]])
    """
    check_model(model, RNSCModel, "residuals")
    with threads(workers):
        return model.schema.read(X).map(
            model._residuals, np.empty(len(model.classes)), model._scratch
        )


def _fit(
    table: Table, schema: Schema, labels: Labels, estimator: Estimator, rng: np.random.Generator
) -> RNSCModel:
    found = estimate_subspaces(table, labels, estimator, rng)
    n_rows = np.array([part.n_rows for part in found])
    check_observed(n_rows)
    counts, sums, squares = np.array([part.columns for part in found]).transpose(2, 0, 1)
    observed, divisor = counts > 0, np.maximum(counts, 1)
    rates = np.maximum(counts.mean(axis=1), 1 / table.n_features) / np.maximum(n_rows, 1)

    captured = [np.einsum("jr,jr,r->j", p.basis, p.basis, p.eigenvalues[:-1]) for p in found]
    uncaptured = np.maximum(squares / divisor - captured, 0)
    noise = uncaptured.sum(axis=0) / np.maximum(observed.sum(axis=0), 1)
    # These estimates are rough, so half the weight goes to their average.
    noise = (1 + noise / noise.mean()) / 2 if noise.any() else np.ones(len(noise))

    rank = max(part.basis.shape[1] for part in found)
    entries = np.arange(rank + 2)
    directions = np.where(entries > rank, rank, -(-entries // _ENTRIES_PER_DIRECTION))
    overall_means = sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    return RNSCModel(
        **common_fields(schema, labels, n_rows),
        validation=None,
        bases=tuple(part.basis for part in found),
        eigenvalues=tuple(part.eigenvalues for part in found),
        rates=rates,
        largest_squares=np.array([part.largest_square for part in found]) / rates,
        means=np.where(observed, sums / divisor, overall_means),
        observed=observed,
        noise=noise,
        schedule=np.array([entries, directions]),
        delta=None if estimator.delta is None else float(estimator.delta),
        normalize=bool(estimator.normalize),
        limits=estimator.limits,
    )


def _fit_tuned(
    training: Training, schema: Schema, estimator: Estimator, rng: np.random.Generator
) -> RNSCModel:
    table, labels, _, _ = training
    clusters = find_clusters(training)
    splits = split(labels, clusters, _FOLDS, _HELD_OUT_ROWS, rng)
    if not splits:
        return _fit(table, schema, labels, estimator._replace(rank=1), rng)
    held = np.concatenate([part.held for part in splits])
    ascending = np.sort(held)
    rows = table.take(ascending)
    limits = find_limits(table, SortedColumns.of(rows), labels.codes)
    believed = limits.reviewed(rows, labels.codes[ascending], table.column).range()
    estimator, rows = estimator._replace(limits=believed), believed.clip(rows)

    folds = []
    for part in splits:
        model = _fit(table, schema, labels.without(part.left_out), estimator, rng)
        judges = rows.take(ascending.searchsorted(part.held))
        folds.append(Fold(model.bases, model._residual_test, judges, labels.codes[part.held]))
    weights = Holdout.of(labels.codes[held], clusters[held], labels).weights
    rank, schedule, curve = choose_directions(folds, weights, rng)
    model = _fit(table, schema, labels, estimator._replace(rank=rank), rng)
    return replace(model, validation=curve, schedule=schedule)
