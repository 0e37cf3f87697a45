"""The default classifier: a blend of scores, tuned on held-out rows."""

from functools import cache
from typing import Any

import numpy as np

from ..._columns.indicators import Indicators
from ..._columns.maps import ColumnMap
from ..._columns.schema import read_columns
from ..._kernels.launch import threads
from ..._kernels.rows import Rows
from ..._progress import progress_bar
from ..._record import Record, shaped
from ..._tuning.calibration import Calibration, calibrate
from ..._tuning.holdout import Holdout, curve
from ..._tuning.likelihood import log_prior
from ..._tuning.sample import Sample
from ..._tuning.training import Training
from ..._types import Floats, Ints, Seed
from ..base import Classifier, common_fields
from ..gaussian_search import best_units
from ..study import RAW, Scorer, Study, Trial, best
from .scores import SCORES
from .weights import evidence, fit_weights, floor_for, nested_predictions


class Term(Record, tag="term"):
    """One score in a blend."""

    name: str
    units: str
    scorer: Scorer
    inverse_temperature: float
    weight: float


class Model(Classifier, tag="blend"):
    """What `fit` returns. If the neighbours earned a weight, it holds a sample of training rows.

    Attributes
    ----------
    error : float
        An estimate of the share of new rows that it will get wrong; NaN if no class had two rows.
    confusion : (classes, classes) array
        The held-out rows behind `error`, counted by true class and then by predicted class.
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
    error: float = shaped("", values="any")
    confusion: Ints | None = shaped("classes classes", "i")

    @property
    def weights(self) -> dict[str, float]:
        totals: dict[str, float] = {}
        for term in self.terms:
            totals[term.name] = totals.get(term.name, 0) + term.weight
        return totals

    def _scores(self, block: Rows) -> Floats:
        views = _Views(block, self.indicators, self.maps)
        prior = log_prior(self.class_counts)
        terms = [
            evidence(t.scorer.scores(views[t.units]), t.inverse_temperature, prior, self.floor)
            for t in self.terms
        ]
        return self.calibration.logits(terms, views.known.counts)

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
        self.known, self._maps = block.without_nan(), maps
        self._coordinates = cache(lambda: indicators.expand(self.known))

    def __missing__(self, units: str) -> Rows:
        return self.setdefault(units, self._maps[units].apply(self._coordinates()))


def fit(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    rng: Seed = 0,
    progress: bool = False,
    workers: int | None = None,
) -> Model:
    """Fit the default classifier to rows with gaps. There is nothing to tune.

    It blends up to five scores: a linear one on the completed matrix, a pooled and a per-class
    probabilistic PCA, a density around the training rows, and one for where the gaps are. Their
    settings and weights are chosen on held-out rows of a bounded sample. The two PCAs then learn
    from every labelled row, a block at a time.

    Parameters
    ----------
    X : (rows, features) table
        NaN marks a missing entry.
    y : (rows,) labels
        Unlabelled rows help to set the columns' units, and to complete the matrix.
    rng : seed or Generator
    progress : bool
    workers : int, optional

    Examples
    --------
    >>> import numpy as np, subspacemiss as sm
    >>> rng = np.random.default_rng(0)
    >>> y = np.repeat(["cat", "dog"], 50)
    >>> X = rng.normal(size=(100, 20)) + 2 * (y == "dog")[:, None]
    >>> X[rng.random(X.shape) < 0.5] = np.nan
    >>> model = sm.fit(X, y)
    >>> sm.predict(model, [[2.0, 2.5, 1.5] + 17 * [None]]).tolist()
    ['dog']
    """
    generator = np.random.default_rng(rng)
    with threads(workers), progress_bar(progress, "fit"):
        table, schema = read_columns(X)
        sample = Sample(Training.read(table, y, groups), generator)
        study = Study(sample, schema.level_counts, use_unlabelled=True)
        trials = [(name, trial) for name, score in SCORES.items() for trial in study.shared(score)]
        families: dict[tuple[Any, ...], list[Trial]] = {}
        for name, trial in trials:
            families.setdefault((name, trial.setting.get("components")), []).append(trial)
        terms, calibration, holdout, predicted = _blend(study, families)

    c = study.n_classes
    settings = [{"score": name, "units": trial.units} | trial.setting for name, trial in trials]
    return Model(
        **common_fields(schema, sample.all_labels),
        validation=curve(settings, [trial.verdict for _, trial in trials])
        if sample.is_judged
        else None,
        units=best_units(study),
        limits=study.limits,
        indicators=study.indicators,
        maps={term.units: study.maps[term.units] for term in terms if term.units != RAW},
        terms=tuple(terms),
        floor=floor_for(holdout),
        calibration=calibration,
        error=_error(sample, holdout, predicted) if sample.is_judged else np.nan,
        confusion=np.bincount(holdout.codes * c + predicted, minlength=c * c).reshape(c, c)
        * sample.is_judged,
    )


def _blend(
    study: Study, families: dict[tuple[Any, ...], list[Trial]]
) -> tuple[list[Term], Calibration, Holdout, Ints]:
    """Weigh the best of each family, and refit those that earn a weight."""
    sample, holdout = study.sample, study.sample.holdout
    names, chosen = [key[0] for key in families], list(map(best, families.values()))
    verdicts = [[trial.verdict for trial in family] for family in families.values()]

    def weigh(found: list[Any]) -> Floats:
        return fit_weights(
            [
                evidence(v.scores, v.inverse_temperature, holdout.log_prior, floor_for(holdout))
                for v in found
            ],
            holdout,
        )

    found = [trial.verdict for trial in chosen]
    weights = weigh(found)
    finals = {m: chosen[m].refit() for m in np.flatnonzero(weights[:-1])}
    blocks, scorers = study.held_out(RAW), [trial.scorers for trial in chosen]
    if sample.validation and finals:
        rows, holdout = sample.validation
        views = _Views(rows, study.indicators, study.maps)
        names, chosen = [names[m] for m in finals], [chosen[m] for m in finals]
        finals = dict(enumerate(finals.values()))
        found = [
            holdout.judge(final.scores(views[t.units]))
            for t, final in zip(chosen, finals.values(), strict=True)
        ]
        weights, verdicts = weigh(found), [[verdict] for verdict in found]
        blocks, scorers = [rows], [[final] for final in finals.values()]
    used = np.flatnonzero(weights[:-1])

    def evidence_on(blocks: list[Rows]) -> list[Floats]:
        views = [_Views(block, study.indicators, study.maps) for block in blocks]
        return [
            evidence(
                np.vstack(
                    [s.scores(v[chosen[m].units]) for s, v in zip(scorers[m], views, strict=True)]
                ),
                found[m].inverse_temperature,
                holdout.log_prior,
                floor_for(holdout),
            )
            for m in used
        ]

    calibration = calibrate(holdout, blocks, evidence_on, weights[[*used, -1]], study.rng)
    terms = [
        Term(
            name=names[m],
            units=chosen[m].units,
            scorer=finals[m],
            inverse_temperature=found[m].inverse_temperature,
            weight=float(weights[m]),
        )
        for m in used
    ]
    return terms, calibration, holdout, nested_predictions(verdicts, holdout, study.rng)


def _error(sample: Sample, holdout: Holdout, predicted: Ints) -> float:
    labels = sample.all_labels
    judged, empty = labels.counts.sum(), labels.empty_counts
    mistakes = judged * np.mean(holdout.weights * (predicted != holdout.codes))
    mistakes += empty.sum() - empty[labels.precedence[0]]  # They get the largest class.
    return float(mistakes / (judged + empty.sum()))
