"""Weights for several scores and the prior, and an honest estimate of the blend's error."""

import numpy as np

from ..._tuning.calibration import best_class, fit_weights, log_softmax
from ..._tuning.sample import Sample, Trial
from ..._types import Floats, Ints

# One overconfident score must not be able to veto a class.
_FLOOR = -12.0
# Toward equal weights for the scores; it decides when there are few held-out rows.
_RIDGE = 5.0
# A score with less than this share of the weight is not worth computing.
_LEAST_SHARE = 0.04
_ERROR_FOLDS = 5


def evidence(logits: Floats, log_prior: Floats) -> Floats:
    """What one score adds to the prior."""
    return np.maximum(log_softmax(logits), _FLOOR) - log_prior


def fit_blend(trials: list[Trial], sample: Sample, rows: Ints | slice = slice(None)) -> Floats:
    """A weight for each trial, and last for the log prior, from the given held-out `rows`."""
    terms, codes = _terms(trials, sample, rows), sample.codes[rows]
    weights, used = np.zeros(len(terms)), np.ones(len(terms), bool)
    for _ in range(2):
        centre = np.append(np.full(used.sum() - 1, 1 / max(used.sum() - 1, 1)), 1.0)
        weights[~used], weights[used] = 0, fit_weights(terms[used], codes, centre, _RIDGE)
        used[:-1] = weights[:-1] > _LEAST_SHARE * weights[:-1].sum()
        if not weights[~used].any():
            break
    return weights


def estimate_error(families: list[list[Trial]], sample: Sample) -> float:
    """Cross-validate the tuning: no row helps to pick the settings or weights that judge it."""
    if not sample.is_judged:
        return np.nan
    codes, wrong = sample.codes, np.empty(len(sample.codes))
    parts = np.unique(sample.originals[sample.held_out], return_inverse=True)[1] % _ERROR_FOLDS
    for part in np.unique(parts):
        outer, inner = np.flatnonzero(parts == part), np.flatnonzero(parts != part)
        trials = [family[np.argmin([t.losses[inner].sum() for t in family])] for family in families]
        weights = fit_blend(trials, sample, inner)
        logits = np.einsum("m,mnc->nc", weights, _terms(trials, sample, outer))
        wrong[outer] = best_class(logits, sample.labels.precedence) != codes[outer]
    # The sample holds more than their share of the rare classes.
    counts, empty = sample.all_labels.counts, sample.all_labels.empty_counts
    mistakes = counts.sum() * np.average(wrong, weights=counts[codes] / np.bincount(codes)[codes])
    mistakes += empty.sum() - empty[sample.all_labels.precedence[0]]  # They get the largest class.
    return float(mistakes / (counts.sum() + empty.sum()))


def _terms(trials: list[Trial], sample: Sample, rows: Ints | slice) -> Floats:
    terms = [evidence(trial.logits[rows], sample.log_prior) for trial in trials]
    return np.array([*terms, np.broadcast_to(sample.log_prior, terms[0].shape)])
