"""A bounded sample of the training rows, on whose held-out part settings are judged."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._data.labels import Labels
from .._data.table import RowsTable, Table
from .._limits import require_memory
from .._types import Curve, Floats, Ints
from .calibration import best_class, fit_sharpness, log_loss
from .copies import find_originals
from .folds import folds, stratified_sample

# The sample has at most so many rows and entries, unless that would leave too few rows to judge by.
_SAMPLE_ROWS, _SAMPLE_ENTRIES, _LEAST_SAMPLE_ROWS = 10_000, 4_000_000, 200
_FOLDS, _HELD_OUT_ROWS = 5, 2000


class Trial(NamedTuple):
    """One setting of one score, as it did on the held-out rows."""

    setting: dict[str, Any]
    logits: Floats  # Times `sharpness`, plus the log prior
    sharpness: float
    losses: Floats  # Of each row
    error: float
    start: Any  # What the refit starts from

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


def best(trials: Iterable[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.loss)


class Sample:
    """A stratified sample of the labelled rows, cut into folds."""

    def __init__(
        self, table: Table, labels: Labels, entries: Ints, rng: np.random.Generator
    ) -> None:
        self.table, self.all_labels, self.rng = table, labels, rng
        c, p = len(labels.classes), table.n_features
        require_memory(400 * c * p, f"{c:,} Gaussians in {p:,} features", "Select fewer columns")
        self.row_entries = float(entries[labels.codes >= 0].mean())
        self.size = int(
            np.clip(_SAMPLE_ENTRIES / self.row_entries, _LEAST_SAMPLE_ROWS, _SAMPLE_ROWS)
        )
        picked = stratified_sample(labels, self.size, rng)
        self.rows, self.labels = table.take(picked), labels.take(picked)
        self.originals = find_originals(RowsTable(self.rows), self.labels)
        self.is_everything = len(picked) == labels.counts.sum()
        self.log_prior = log_prior(labels.counts)

        held_out = folds(self.labels, self.originals, _FOLDS, _HELD_OUT_ROWS, rng)
        self.is_judged = bool(held_out)
        everything = np.arange(len(picked))
        # With one row in each class, nothing can be held out, and the rows judge their own fit.
        self.splits = [(np.setdiff1d(everything, held), held) for held in held_out]
        self.splits = self.splits or [(everything, everything)]
        self.held_out = np.concatenate([held for _, held in self.splits])
        self.codes = self.labels.codes[self.held_out]

    def judge(self, scores: Floats, start: Any, **setting: Any) -> Trial:
        sharpness = fit_sharpness(scores, self.codes, self.log_prior)
        logits = sharpness * scores + self.log_prior
        error = np.mean(best_class(logits, self.labels.precedence) != self.codes)
        return Trial(setting, logits, sharpness, log_loss(logits, self.codes), float(error), start)

    def curve(self, trials: list[Trial], parameters: dict[str, Any]) -> Curve | None:
        """A column for each of the `parameters`; a trial that lacks one gets its value there."""
        if not self.is_judged:
            return None
        columns = {
            name: [t.setting.get(name, blank) for t in trials] for name, blank in parameters.items()
        }
        columns |= {"loss": [t.loss for t in trials], "error": [t.error for t in trials]}
        return {name: np.array(values) for name, values in columns.items()}


def log_prior(class_counts: Ints) -> Floats:
    return np.log(np.maximum(class_counts, 0.5) / class_counts.sum())
