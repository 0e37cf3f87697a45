"""The registry of the scores that `fit` blends. docs/contributing.md shows how to add one."""

from typing import Protocol

from ..study import Study, Trial
from . import gaussians, kernel, mixtures, neighbours, patterns, trees, vertex


class Score(Protocol):
    def __call__(self, study: Study, /) -> list[Trial]:
        """Try some settings on the study's folds; none, if the score does not suit the table."""


#: They are tried in this order, so a later one can give up once it is far behind.
SCORES: dict[str, Score] = {
    "per-class": gaussians.per_class_trials,
    "pooled": gaussians.pooled_trials,
    "vertex": vertex.trials,
    "patterns": patterns.trials,
    "trees": trees.trials,
    "mixtures": mixtures.trials,
    "neighbours": neighbours.trials,
    "kernel": kernel.trials,
}
