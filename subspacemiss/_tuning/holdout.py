"""Held-out rows, weighted to stand for the whole table, and how a score does on them."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._data.labels import Labels
from .._types import Curve, Floats, Ints
from .likelihood import best_class, fit_inverse_temperature, log_loss, log_prior


class Verdict(NamedTuple):
    scores: Floats
    inverse_temperature: float
    losses: Floats  # Of each row, times its weight
    error: float

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


class Holdout(NamedTuple):
    codes: Ints
    #: The inverse of a row's chance of being held out, which is higher in a rare class; mean one.
    weights: Floats
    clusters: Ints
    #: The classes' sizes in the whole table, and the order in which they win a tie.
    class_counts: Ints
    precedence: Ints

    @classmethod
    def of(cls, codes: Ints, clusters: Ints, labels: Labels) -> Self:
        """Rows with these `codes`, which were drawn from a table with these `labels`."""
        weights = labels.counts[codes] / np.bincount(codes)[codes]
        return cls(codes, weights / weights.mean(), clusters, labels.counts, labels.precedence)

    @property
    def log_prior(self) -> Floats:
        return log_prior(self.class_counts)

    def take(self, rows: Ints) -> Self:
        """These rows, with a prior that has not seen the others."""
        unseen = np.bincount(np.delete(self.codes, rows), minlength=len(self.class_counts))
        codes, weights, clusters = self.codes[rows], self.weights[rows], self.clusters[rows]
        return type(self)(codes, weights, clusters, self.class_counts - unseen, self.precedence)

    def inverse_temperature(self, scores: Floats) -> float:
        return fit_inverse_temperature(scores, self.codes, self.weights, self.log_prior)

    def judge(self, scores: Floats) -> Verdict:
        """How the logits t * scores + log prior do, for the best t."""
        inverse_temperature = self.inverse_temperature(scores)
        logits = inverse_temperature * scores + self.log_prior
        return Verdict(scores, inverse_temperature, self.losses(logits), self.error(logits))

    def losses(self, logits: Floats) -> Floats:
        return self.weights * log_loss(logits, self.codes)

    def error(self, logits: Floats) -> float:
        return float(np.mean(self.weights * (best_class(logits, self.precedence) != self.codes)))


def curve(settings: list[dict[str, Any]], verdicts: list[Verdict]) -> Curve:
    """A column for each parameter, with NaN where a setting lacks it, and then the results."""
    names = dict.fromkeys(name for setting in settings for name in setting)
    columns = {name: [setting.get(name, np.nan) for setting in settings] for name in names}
    columns |= {"loss": [v.loss for v in verdicts], "error": [v.error for v in verdicts]}
    return {name: np.array(values) for name, values in columns.items()}
