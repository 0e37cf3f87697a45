"""Kernel ridge regression for small tables, with a Laplace kernel on the filled rows.

It is smooth where trees are stepped, and lets columns interact where a Gaussian does not.
"""

from functools import partial

import numpy as np

from ..._columns.indicators import Indicators
from ..._columns.maps import ColumnMap
from ..._data.table import RowsTable
from ..._density.em import Prior, first_guess
from ..._density.fitting import by_code, run_em
from ..._density.gaussians import Gaussians
from ..._kernels.densities import manhattan_distances
from ..._kernels.rows import Rows
from ..._linalg.products import product
from ..._record import Record, shaped
from ..._tuning.likelihood import discriminant_intercepts
from ..._types import Floats
from ..gaussian_search import affordable_rank, second_units
from ..study import RAW, Scorer, Study, Trial, best
from . import patterns

# The solve costs the cube of the rows, and the model holds them all, in at most so many cells.
_MOST_ROWS, _CELLS = 1000, 4_000_000
# As a share of the mean distance between two rows.
_BANDWIDTH = 0.5
_RIDGES = (0.1, 1.0)
# The fill's prior and its steps of EM.
_FILL_PRIOR, _FILL_STEPS = Prior(5.0, noise_by_column=True), 4


class Embedding(Record, tag="embedding"):
    """A row's conditional mean in some units, and then `gap_length` for each of its gaps."""

    indicators: Indicators
    column_map: ColumnMap
    gaussians: Gaussians
    #: Each column's share of gaps, which is what an unknown cell gets.
    gap_rates: Floats = shaped("features")
    gap_length: float

    def _check(self) -> None:
        if len(self.gaussians.means) != 1:
            raise ValueError("an embedding has one Gaussian")

    def apply(self, rows: Rows) -> Floats:
        known = self.column_map.apply(self.indicators.expand(rows.without_nan()))
        filled = self.gaussians.fill(known, 0)
        if not self.gap_length:
            return filled.astype(np.float32)
        gaps = rows.with_values(np.isnan(rows.values) * self.gap_rates.take(rows.cols))
        return np.hstack(
            [filled, self.gap_length * gaps.put(np.ones(rows.shape))], dtype=np.float32
        )

    @property
    def width(self) -> int:
        return len(self.indicators.columns) + bool(self.gap_length) * len(self.gap_rates)


class KernelRidge(Scorer, tag="kernel-ridge"):
    """A row x scores Σ_i weights[i] exp(−‖x − points[i]‖₁ / bandwidth), plus `intercepts`."""

    embedding: Embedding
    points: Floats = shaped("points *", "f4")
    weights: Floats = shaped("points classes")
    intercepts: Floats = shaped("classes")
    bandwidth: float = shaped("", values="positive")

    def scores(self, rows: Rows) -> Floats:
        distances = manhattan_distances(self.embedding.apply(rows), self.points)
        return product(np.exp(distances / -self.bandwidth), self.weights) + self.intercepts

    @property
    def scratch(self) -> int:
        return 2 * sum(self.points.shape)

    def _check(self) -> None:
        if self.points.shape[1] != self.embedding.width:
            raise ValueError("the points do not match their embedding")


def trials(study: Study) -> list[Trial]:
    sample = study.sample
    n = len(sample.rows)
    if (
        n > _MOST_ROWS
        or n * study.width > _CELLS
        or not (sample.is_everything and sample.is_judged)
    ):
        return []
    embedding = _embedding(study)
    points = embedding.apply(sample.rows)
    distances = manhattan_distances(points, points)
    bandwidth = _BANDWIDTH * float(distances.mean()) or 1.0
    kernel = np.exp(distances / -bandwidth, dtype=float)
    targets = np.eye(study.n_classes)[sample.labels.codes]
    targets -= targets.mean(axis=0)

    def scorer(weights: Floats, intercepts: Floats) -> KernelRidge:
        return KernelRidge(
            embedding=embedding,
            points=points,
            weights=weights,
            intercepts=intercepts,
            bandwidth=bandwidth,
        )

    found = []
    for ridge in _RIDGES:
        inverse = np.linalg.inv(kernel + ridge * np.eye(n))
        weights = product(inverse, targets).copy()
        # Leaving rows out is a low-rank change of the inverse, which turns their weights to zero.
        folds = [
            weights
            - product(inverse[:, out], np.linalg.solve(inverse[np.ix_(out, out)], weights[out]))
            for out, _ in sample.splits
        ]
        scores = [
            product(kernel[held], w) for (_, held), w in zip(sample.splits, folds, strict=True)
        ]
        shift = discriminant_intercepts(np.vstack(scores), sample.holdout.codes)
        scorers, scores = [scorer(w, shift) for w in folds], [s + shift for s in scores]
        found.append(
            study.judge(RAW, scorers, partial(scorer, weights, shift), scores, ridge=ridge)
        )
    # Too few rows could not take its weight away again.
    return [] if study.is_wide and not study.is_promising(best(found)) else found


def _embedding(study: Study) -> Embedding:
    """It sees no label, so one serves every fold."""
    units, raw = second_units(study), study.sample.rows
    rows, codes = study.rows(units), np.zeros(len(raw), np.int32)
    # With more columns than rows, a fitted row would be filled better than a new one. Means do not.
    rank = affordable_rank(study) if study.width <= len(raw) else 0
    start = first_guess(rows, codes, 1, rank, study.rng)
    return Embedding(
        indicators=study.indicators,
        column_map=study.maps[units],
        gaussians=run_em(RowsTable(rows), None, by_code, start, _FILL_PRIOR, _FILL_STEPS).gaussians,
        gap_rates=1 - np.bincount(raw.cols, minlength=raw.width) / len(raw),
        gap_length=float(bool(study.shared(patterns.trials))),
    )
