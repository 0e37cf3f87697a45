"""A bounded sample of the training rows, on whose held-out part settings are judged."""

from typing import NamedTuple

import numpy as np

from .._data.table import RowsTable
from .._kernels.rows import Rows
from .._types import Ints
from .clusters import find_clusters
from .folds import Split, split, stratified_sample
from .holdout import Holdout
from .training import Training

# The sample has at most so many rows and entries, unless that would leave too few rows to judge by.
_SAMPLE_ROWS, _SAMPLE_ENTRIES, _LEAST_SAMPLE_ROWS = 10_000, 4_000_000, 200
_FOLDS, _HELD_OUT_ROWS = 5, 2000
# A table of so many samples' worth gives one row in so many to validation, if that makes so many.
_PLENTIFUL, _VALIDATION_STRIDE, _LEAST_VALIDATION = 1.5, 15, 400


class Validation(NamedTuple):
    """Rows that no fit sees, which judge the final model itself."""

    rows: Rows
    holdout: Holdout


class Sample:
    """A stratified sample of the labelled rows, cut into folds.

    `all_labels` are the table's, and `fitted_labels` are those less the validation rows'.
    """

    def __init__(self, training: Training, rng: np.random.Generator) -> None:
        table, labels, entries, _ = training
        self.training, self.table, self.all_labels, self.rng = training, table, labels, rng
        row_entries, n = entries[labels.codes >= 0].mean(), labels.counts.sum()
        self.size = int(np.clip(_SAMPLE_ENTRIES / row_entries, _LEAST_SAMPLE_ROWS, _SAMPLE_ROWS))
        self.fitted_labels, aside = labels, None
        if n > _PLENTIFUL * self.size:
            clusters = find_clusters(training)
            if aside := self._set_aside(clusters):
                self.fitted_labels = labels.without(aside.left_out)
        picked = stratified_sample(self.fitted_labels, self.size, rng)
        self.is_everything, self.labels = len(picked) == n, labels.take(picked)

        self.validation = None
        if aside:
            both = np.union1d(picked, aside.held)
            rows = table.take(both)
            self.rows, held = (rows.take(both.searchsorted(part)) for part in (picked, aside.held))
            holdout = Holdout.of(labels.codes[aside.held], clusters[aside.held], labels)
            self.validation = Validation(held, holdout)
        else:
            self.rows = table.take(picked)

        clusters = find_clusters(training.part(picked, RowsTable(self.rows)))
        self.splits = split(self.labels, clusters, _FOLDS, _HELD_OUT_ROWS, rng)
        self.is_judged = bool(self.splits)
        # With one row in each class, nothing can be held out, and the rows judge their own fit.
        self.splits = self.splits or [Split(picked[:0], np.arange(len(picked)))]
        #: The rows of each fold's fit.
        self.kept = [part.kept(len(picked)) for part in self.splits]
        held_rows = np.concatenate([part.held for part in self.splits])
        self.holdout = Holdout.of(self.labels.codes[held_rows], clusters[held_rows], labels)

    def _set_aside(self, clusters: Ints) -> Split | None:
        labels = self.all_labels
        n_clusters = int(np.count_nonzero(np.bincount(clusters[labels.codes >= 0])))
        enough = min(n_clusters // _VALIDATION_STRIDE, _HELD_OUT_ROWS, self.size)
        if enough < min(_LEAST_VALIDATION, self.size):
            return None
        return next(iter(split(labels, clusters, _FOLDS, enough, self.rng)), None)
