"""A fitted blend of scores."""

import numpy as np

from ..._cached import cached
from ..._columns.indicators import Indicators
from ..._columns.maps import ColumnMap
from ..._kernels.rows import Rows
from ..._record import Record, shaped
from ..._tuning.calibration import Calibration
from ..._tuning.likelihood import log_prior
from ..._types import Bools, Floats, Ints
from ..base import Classifier
from ..study import RAW, Scorer
from .absences import let_clear_values_win
from .weights import evidence


class Term(Record, tag="term"):
    """One score in a blend."""

    name: str
    units: str
    scorer: Scorer
    inverse_temperature: float
    weight: float = shaped("", values="positive")


class Model(Classifier, tag="blend"):
    """What `fit` returns. Some of its scores hold training rows.

    Attributes
    ----------
    error : float
        The share of new rows that it is expected to get wrong; NaN if no row could be held out.
    confusion : (classes, classes) array
        The held-out rows behind `error`, counted by true class and then by predicted class.
        None in a model that version 0.1 saved.
    units : str
        "common", "per-column" or "ranks": the units in which the Gaussians did best.
    weights : dict
        The weight of each score that is in the blend.
    """

    units: str
    indicators: Indicators
    maps: dict[str, ColumnMap]
    terms: tuple[Term, ...]
    #: The least log probability that one term may give a class.
    floor: float
    calibration: Calibration
    absences: Bools | None = shaped("classes features", "b")
    error: float = shaped("", values="any")
    confusion: Ints | None = shaped("classes classes", "i")

    @property
    def weights(self) -> dict[str, float]:
        return {term.name: term.weight for term in self.terms}

    def _scores(self, block: Rows) -> Floats:
        views = _Views(block, self.indicators, self.maps)
        prior = log_prior(self.class_counts)
        terms = [
            evidence(t.scorer.scores(views[t.units]), t.inverse_temperature, prior, self.floor)
            for t in self.terms
        ]
        logits = self.calibration.logits(terms, views.known.counts)
        weights = np.array([term.weight * (term.units != RAW) for term in self.terms])
        if self.absences is None or not weights.any():
            return logits
        by_values = prior + np.average(terms, axis=0, weights=weights)
        return let_clear_values_win(logits, by_values, views.known, self.absences)

    @property
    def _scratch(self) -> int:
        most = max((term.scorer.scratch for term in self.terms), default=0)
        return (8 + len(self.terms)) * len(self.classes) + most

    def _summary(self) -> dict[str, object]:
        return {
            **super()._summary(),
            "weights": {name: round(weight, 2) for name, weight in self.weights.items()},
            "error": round(self.error, 4),
            "baseline_error": round(
                float(1 - self.class_counts.max() / self.class_counts.sum()), 4
            ),
        }

    def _check(self) -> None:
        super()._check()
        if {term.units for term in self.terms} - {RAW, *self.maps}:
            raise ValueError("a term's units have no map")
        if (self.indicators.level_counts != self.schema.level_counts).any():
            raise ValueError("the indicators do not match the columns' levels")
        if any(len(m.center) != len(self.indicators.columns) for m in self.maps.values()):
            raise ValueError("the maps do not match the indicators")
        if self.calibration.n_terms != len(self.terms):
            raise ValueError("the calibration does not match the terms")


class _Views(dict[str, Rows]):
    """A block in each of the units that a term asks for."""

    def __init__(self, block: Rows, indicators: Indicators, maps: dict[str, ColumnMap]) -> None:
        super().__init__({RAW: block})
        self.known, self._indicators, self._maps = block.without_nan(), indicators, maps

    @cached
    def _coordinates(self) -> Rows:
        return self._indicators.expand(self.known)

    def __missing__(self, units: str) -> Rows:
        return self.setdefault(units, self._maps[units].apply(self._coordinates))
