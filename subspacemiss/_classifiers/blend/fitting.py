"""Fit the default classifier: try each score, weigh the best of each, and calibrate."""

from typing import Any

import numpy as np

from ..._columns.schema import read_columns
from ..._kernels.launch import threads
from ..._kernels.rows import Rows
from ..._progress import progress_bar
from ..._tuning.calibration import calibrate
from ..._tuning.holdout import Holdout, Verdict
from ..._tuning.sample import Sample
from ..._tuning.training import Training
from ..._types import Floats, Ints, Seed
from ..base import common_fields
from ..gaussian_search import best_units
from ..study import RAW, Study, Trial, best
from .absences import find_absences
from .model import Model, Term
from .scores import SCORES
from .weights import evidence, fit_weights, floor_for, nested_predictions

# With few rows or groups, holding some out tilts the prior against them. That offsets the sample's
# luck on average, but no model is really much worse than chance.
_WORST_BEYOND_CHANCE = 0.2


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

    It blends boosted trees, low-rank Gaussians, kernel methods and a score for where the gaps are.
    Their settings and weights are chosen on held-out rows of a bounded sample. The Gaussians then
    learn from every labelled row, a block at a time, and the trees from as many as fit in memory.

    Parameters
    ----------
    X : (rows, features) table
        Of numbers, text, categories, booleans or dates. NaN or None marks a missing entry.
    y : (rows,) labels
        Unlabelled rows help to set the columns' units, and to complete the matrix.
    groups : (rows,) labels, optional
        Rows of one group, such as a subject's replicates, are held out together.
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
        study = Study(sample, schema.level_counts, use_unlabelled=True, ranks=True, clip=True)
        tried = {name: trials for name, score in SCORES.items() if (trials := study.shared(score))}
        chosen, weights = _weigh({name: best(t) for name, t in tried.items()}, sample.holdout)
        chosen = {name: study.finished(trial) for name, trial in chosen.items()}
        families = [[trial.verdict for trial in trials] for trials in tried.values()]
        (holdout, blocks), units = study.final_judges(), best_units(study)
        study.close()
        if sample.validation:  # More rows have changed what each score is worth.
            families = [[trial.verdict] for trial in chosen.values()]
            chosen, weights = _weigh(chosen, holdout)

        def evidence_on(blocks: list[Rows]) -> list[Floats]:
            return [
                _evidence(study.rescore(t, blocks), t.verdict, holdout) for t in chosen.values()
            ]

        calibration = calibrate(holdout, blocks, evidence_on, weights, generator)
        error, confusion = _assess(
            sample, holdout, nested_predictions(families, holdout, generator)
        )

    terms = tuple(
        Term(
            name=name,
            units=trial.units,
            scorer=trial.refit(),
            inverse_temperature=trial.verdict.inverse_temperature,
            weight=float(weight),
        )
        for (name, trial), weight in zip(chosen.items(), weights, strict=False)
    )
    every_trial = [
        t._replace(setting={"score": name} | t.setting) for name in tried for t in tried[name]
    ]
    return Model(
        **common_fields(schema, sample.all_labels),
        validation=study.curve(every_trial),
        units=units,
        limits=study.limits,
        indicators=study.indicators,
        maps={term.units: study.maps[term.units] for term in terms if term.units != RAW},
        terms=terms,
        floor=floor_for(holdout),
        calibration=calibration,
        absences=find_absences(study),
        error=error,
        confusion=confusion,
    )


def _weigh(trials: dict[str, Trial], holdout: Holdout) -> tuple[dict[str, Trial], Floats]:
    """The trials that earn a weight, and those weights followed by the prior's."""
    weights = fit_weights(
        [_evidence(t.verdict.scores, t.verdict, holdout) for t in trials.values()], holdout
    )
    kept = {name: trials[name] for name, weight in zip(trials, weights, strict=False) if weight}
    return kept, weights[np.append(weights[:-1] > 0, True)]


def _evidence(scores: Floats, verdict: Verdict, holdout: Holdout) -> Floats:
    return evidence(scores, verdict.inverse_temperature, holdout.log_prior, floor_for(holdout))


def _assess(sample: Sample, holdout: Holdout, predicted: Ints) -> tuple[float, Ints]:
    """The error to expect, and the confusion matrix of the held-out rows."""
    labels, c = sample.all_labels, len(holdout.class_counts)
    if not sample.is_judged:
        return np.nan, np.zeros((c, c), np.intp)
    judged = labels.counts[np.unique(holdout.codes)].sum()
    # A class of one row is never held out, and is taken to be missed.
    mistakes = judged * np.mean(holdout.weights * (predicted != holdout.codes))
    mistakes, empty = mistakes + labels.counts.sum() - judged, labels.empty_counts
    mistakes += empty.sum() - empty[labels.precedence[0]]  # They get the largest class.
    confusion = np.bincount(holdout.codes * c + predicted, minlength=c * c).reshape(c, c)
    error = mistakes / (labels.counts.sum() + empty.sum())
    return float(min(error, 1 - 1 / c + _WORST_BEYOND_CHANCE)), confusion
