"""Weights for several scores and the prior, and an honest estimate of the blend's error."""

import numpy as np

from ..._tuning.calibration import fit_terms
from ..._tuning.holdout import Holdout, Verdict
from ..._tuning.likelihood import best_class, log_softmax
from ..._types import Floats, Ints

# A score with less than this share of the weight is not worth computing.
_LEAST_SHARE = 0.04
_ERROR_FOLDS = 5


def floor_for(holdout: Holdout) -> float:
    """No overconfident score may veto a class: n rows cannot show a chance far below 1 / n."""
    return float(-np.log(holdout.class_counts.sum()) - 2)


def evidence(scores: Floats, inverse_temperature: float, log_prior: Floats, floor: float) -> Floats:
    """What one score adds to the prior."""
    return np.maximum(log_softmax(inverse_temperature * scores + log_prior), floor) - log_prior


def fit_weights(terms: list[Floats], holdout: Holdout) -> Floats:
    """A weight for each term of evidence, and last for the log prior. They lean to equal."""
    weights, used = np.zeros(len(terms) + 1), np.ones(len(terms) + 1, bool)
    for _ in range(2):
        kept = [terms[m] for m in np.flatnonzero(used[:-1])]
        weights[~used] = 0
        weights[used] = fit_terms(
            kept, holdout, np.append(np.ones(len(kept)) / max(len(kept), 1), 1)
        )
        used[:-1] = weights[:-1] > _LEAST_SHARE * weights[:-1].sum()
        if not weights[~used].any():
            break
    return weights


def nested_predictions(
    families: list[list[Verdict]], holdout: Holdout, rng: np.random.Generator
) -> Ints:
    """Cross-validate the tuning: no row helps to pick the settings, weights or prior that judge it.

    The parts are not stratified, or each would know which class the sample happens to favour.
    """
    predicted = np.empty(len(holdout.codes), np.intp)
    clusters, which = np.unique(holdout.clusters, return_inverse=True)
    parts = rng.permutation(len(clusters))[which] % _ERROR_FOLDS
    for part in np.unique(parts):
        outer, inner = np.flatnonzero(parts == part), np.flatnonzero(parts != part)
        inner = inner if len(inner) else outer
        known, terms = holdout.take(inner), []
        for family in families:
            scores = min(family, key=lambda verdict: verdict.losses[inner].sum()).scores
            terms.append(
                evidence(
                    scores,
                    known.inverse_temperature(scores[inner]),
                    known.log_prior,
                    floor_for(holdout),
                )
            )
        *weights, prior_weight = fit_weights([term[inner] for term in terms], known)
        logits = np.zeros((len(outer), len(known.log_prior)))
        logits += sum(w * term[outer] for w, term in zip(weights, terms, strict=True))
        predicted[outer] = best_class(logits + prior_weight * known.log_prior, holdout.precedence)
    return predicted
