"""Weights that turn held-out scores into probabilities, by multinomial likelihood."""

import numpy as np

from .._types import Floats, Ints

# A temperature stays positive, so that the likeliest class is the one with the best score.
_LEAST_SHARPNESS = 1e-3


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(np.maximum(shifted, -700)).sum(axis=-1, keepdims=True))


def softmax(scores: Floats) -> Floats:
    with np.errstate(under="ignore"):
        return np.exp(log_softmax(scores))


def best_class(scores: Floats, precedence: Ints) -> Ints:
    return precedence[scores[:, precedence].argmax(axis=1)]


def log_loss(logits: Floats, codes: Ints) -> Floats:
    """Minus the log probability of each row's true class."""
    return -log_softmax(logits)[np.arange(len(codes)), codes]


def last_as_good(losses: list[Floats], errors: float = 1) -> int:
    """The last setting whose mean loss is within so many standard `errors` of the least."""
    excess = np.array(losses) - min(losses, key=np.mean)
    standard_error = excess.std(axis=1) / np.sqrt(excess.shape[1])
    return int(np.flatnonzero(excess.mean(axis=1) <= errors * standard_error)[-1])


def fit_sharpness(scores: Floats, codes: Ints, offset: Floats | float = 0.0) -> float:
    """The inverse temperature t for the logits t * scores + offset."""
    scores = scores - scores.max(axis=1, keepdims=True)
    # Differences this small are rounding, and must not be blown up into evidence.
    spread = max(-scores.mean(), 1e-6)
    weight = fit_weights(scores[np.newaxis] / spread, codes, np.zeros(1), 0.0, offset)[0]
    return float(max(weight, _LEAST_SHARPNESS) / spread)


def fit_weights(
    scores: Floats, codes: Ints, centre: Floats, ridge: float, offset: Floats | float = 0.0
) -> Floats:
    """Non-negative w for the logits Σ w[m] scores[m] + offset, with a ridge toward `centre`.

    `scores` has shape (models, rows, classes). Projected Newton steps find the minimum. As in
    Platt's scaling, the labels are softened by one row's worth of doubt, so that scores which
    make no held-out mistake still get finite weights.
    """
    _, n, c = scores.shape
    doubt = 0.5 / (n + 1)
    targets = (1 - doubt) * scores[:, np.arange(n), codes].sum(axis=1)
    targets += doubt / c * scores.sum(axis=(1, 2))

    def evaluate(w: Floats) -> tuple[float, Floats]:
        logits = np.einsum("m,mnc->nc", w, scores) + offset
        top = logits.max(axis=1, keepdims=True)
        odds = np.exp(np.maximum(logits - top, -60))
        totals = odds.sum(axis=1, keepdims=True)
        penalty = ridge / 2 * np.square(w - centre).sum()
        return (top + np.log(totals)).sum() - w @ targets + penalty, odds / totals

    w = centre.copy()
    loss, probabilities = evaluate(w)
    for _ in range(50):
        weighted = scores * probabilities
        expected = weighted.sum(axis=2)
        gradient = expected.sum(axis=1) - targets + ridge * (w - centre)
        hessian = np.einsum("anc,bnc->ab", weighted, scores)
        hessian -= np.einsum("an,bn->ab", expected, expected)
        free = np.flatnonzero((w > 0) | (gradient < 0))
        step = np.zeros(len(w))
        damping = (ridge + 1e-9 * n) * np.eye(len(free))
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)] + damping, -gradient[free])
        if -gradient @ step < 1e-7 * n:
            break
        for length in 0.5 ** np.arange(20):
            trial = np.maximum(w + length * step, 0)
            trial_loss, probabilities = evaluate(trial)
            if trial_loss < loss:
                break
        else:
            break
        w, loss = trial, trial_loss
    return w
