"""Boosted trees, for what no Gaussian has: thresholds, interactions, and what a gap means."""

from functools import partial

import numpy as np

from ..._data.table import RowsTable
from ..._kernels.rows import Rows
from ..._progress import tick
from ..._trees.bins import Bins
from ..._trees.boosting import Booster, Forest, Settings
from ..._tuning.clusters import find_clusters
from ..._tuning.folds import split, stratified_sample
from ..._tuning.likelihood import log_loss, log_prior
from ..._types import Array, Floats, Ints
from ..study import RAW, Scorer, Study, Trial

# The trees hold their rows densely, in at most so many cells, and take only so many classes.
_CELLS, _MOST_CLASSES, _LEAST_OBSERVED = 8_000_000, 30, 0.02
# A larger table gives so many cells to so many forests, each stopped by one row in so many.
_REFIT_CELLS, _MEMBERS, _STRIDE = 3_000_000, 4, 20
# The held-out loss is checked after each stage, and may fail to fall for so many.
_ROUNDS_PER_STAGE, _MOST_STAGES, _PATIENCE = 21, 60, 2
# A leaf has about so many rows, within these depths. A level chooses among the first share of the
# columns, which guards against overfitting, or among the second if there are so many rows.
_LEAF_ROWS, _DEPTHS, _COLUMN_SHARES, _MANY_ROWS = 20, (3, 6), (0.35, 0.6), 5000
_RATE, _RIDGE, _NOISE = 0.1, 1.0, 0.5
# Rounds of so many additions take longer steps, so that it soon shows whether trees can win.
_COSTLY_ROUND = 5e6
# They are dropped if so many stages at the latest pace would leave so many times the least loss.
_HORIZON, _HOPELESS = 4, 1.3


class BoostedTrees(Scorer, tag="boosted-trees"):
    bins: Bins
    forest: Forest

    def scores(self, rows: Rows) -> Floats:
        return _per_class(self.forest.outputs(self.bins.apply(rows)))

    @property
    def scratch(self) -> int:
        return len(self.bins.columns)

    def _check(self) -> None:
        if self.forest.columns.max(initial=0) >= len(self.bins.columns):
            raise ValueError("a tree asks for a column that has no bins")


def trials(study: Study) -> list[Trial]:
    sample, c = study.sample, study.n_classes
    rows, codes = sample.rows, sample.labels.codes
    n, p = rows.shape
    if (
        n * p > _CELLS
        or c > _MOST_CLASSES
        or len(rows.cols) < _LEAST_OBSERVED * n * p
        or not sample.is_judged
    ):
        return []
    columns = np.flatnonzero(np.bincount(rows.cols))
    bins = Bins.of(rows, columns, study.indicators.level_counts, _bin_count(n))
    folds = [part.left_out for part in sample.splits]
    forests = _boost(study, bins, bins.apply(rows), codes, folds, _HOPELESS * study.least_loss)
    if not forests:
        return []
    scorers = [BoostedTrees(bins=bins, forest=forest) for forest in forests]
    refit = partial(_refit, study, bins, forests)
    return [study.judge(RAW, scorers, refit, rounds=len(forests[0].columns))]


def _refit(study: Study, bins: Bins, forests: list[Forest]) -> BoostedTrees:
    """The folds' mean, unless there are rows that they have not seen."""
    sample = study.sample
    if not sample.is_everything:
        size = max(_REFIT_CELLS // sample.table.n_features, sample.size)
        picked = stratified_sample(sample.fitted_labels, size, study.rng)
        rows = sample.table.take(picked)
        training = sample.training.part(picked, RowsTable(rows))
        clusters = find_clusters(training)
        enough = max(len(np.unique(clusters)) * _MEMBERS // _STRIDE, 1)
        folds = split(training.labels, clusters, _STRIDE, enough, study.rng)[:_MEMBERS]
        bins = Bins.of(rows, bins.columns, study.indicators.level_counts, _bin_count(len(rows)))
        left_out = [part.left_out for part in folds]
        forests = _boost(study, bins, bins.apply(rows), training.labels.codes, left_out, np.inf)
    return BoostedTrees(bins=bins, forest=Forest.mean(forests))


def _boost(
    study: Study,
    bins: Bins,
    cells: Array,
    codes: Ints,
    folds: list[Ints],
    limit: float,
) -> list[Forest]:
    """A forest for each fold, stopped at the least held-out loss; none if that is above `limit`."""
    c, (p, n) = study.n_classes, cells.shape
    targets, start = np.eye(c)[codes], log_prior(np.bincount(codes, minlength=c))
    if c == 2:
        targets, start = targets[:, 1:], start[1:] - start[0]
    depth = int(np.clip(np.log2(n / _LEAF_ROWS), *_DEPTHS))
    candidates = int(np.ceil(min(_COLUMN_SHARES[n > _MANY_ROWS] * p, 3 * np.sqrt(p))))
    haste = 3 if len(folds) * targets.size * depth * candidates > _COSTLY_ROUND else 1
    settings = Settings(depth, haste * _RATE, _RIDGE, candidates, _NOISE)
    booster = Booster(bins, cells, targets, start, folds, settings, study.rng)
    truth = codes[np.concatenate(folds)]
    losses = [log_loss(_per_class(np.tile(start, (len(truth), 1))), truth).mean()]
    while len(losses) <= min(_MOST_STAGES, int(np.argmin(losses)) + _PATIENCE):
        booster.grow(_ROUNDS_PER_STAGE // haste)
        logits = np.vstack(
            [member[held] for member, held in zip(booster.logits, folds, strict=True)]
        )
        losses.append(log_loss(_per_class(logits), truth).mean())
        tick()
        if (
            losses[-1] * (losses[-1] / losses[-2]) ** _HORIZON > limit + 0.02
            and min(losses) > limit
        ):
            return []
    return booster.forests(int(np.argmin(losses[1:])) + 1)


def _bin_count(n_rows: int) -> int:
    return int(np.clip(np.sqrt(n_rows), 8, 250))


def _per_class(outputs: Floats) -> Floats:
    """Two classes have one output, their log odds."""
    return np.hstack([-outputs, outputs]) / 2 if outputs.shape[1] == 1 else outputs
