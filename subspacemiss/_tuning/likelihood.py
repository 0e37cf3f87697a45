"""Weights that turn held-out scores into probabilities, by multinomial likelihood."""

import numpy as np

from .._types import Floats, Ints

# A temperature stays positive, so that the likeliest class is the one with the best score.
_LEAST_INVERSE_TEMPERATURE = 1e-3


def log_sum_exp(scores: Floats) -> Floats:
    """Along the last axis. SciPy's takes several times as long on the small arrays of tuning."""
    scores = np.ascontiguousarray(np.moveaxis(scores, -1, 0))  # NumPy is slow along a short axis.
    top = scores.max(axis=0)
    return top + np.log(np.exp(np.maximum(scores - top, -700)).sum(axis=0))


def log_softmax(scores: Floats) -> Floats:
    return scores - log_sum_exp(scores)[..., np.newaxis]


def softmax(scores: Floats) -> Floats:
    with np.errstate(under="ignore"):
        return np.exp(log_softmax(scores))


def log_prior(class_counts: Ints) -> Floats:
    return np.log(np.maximum(class_counts, 0.5) / max(class_counts.sum(), 1))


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


def discriminant_intercepts(scores: Floats, codes: Ints, weights: Floats | None = None) -> Floats:
    """What turns held-out least-squares fits of the centred class indicators into log likelihoods.

    Class c's scores average γ (e_c − π), for the classes' shares π. Linear discriminant analysis
    then adds γ π, which puts the boundary midway between two classes of unequal size.
    """
    indicators = np.eye(scores.shape[1])[codes]
    shares = np.average(indicators, axis=0, weights=weights)
    cross, square = (
        np.average(np.sum(x * (indicators - shares), axis=1), weights=weights)
        for x in (scores, indicators - shares)
    )
    # A class that was never held out is not handicapped on no evidence.
    return np.where(shares > 0, shares, shares[shares > 0].mean()) * max(cross / (square or 1.0), 0)


def fit_inverse_temperature(
    scores: Floats, codes: Ints, weights: Floats, offset: Floats | float = 0.0
) -> float:
    """The t that makes the logits t * scores + offset likeliest."""
    scores = scores - scores.max(axis=1, keepdims=True)
    # Differences this small are rounding, and must not be blown up into evidence.
    spread = max(-scores.mean(), 1e-6)
    (t,) = fit_coefficients(scores[np.newaxis] / spread, codes, weights, np.zeros(1), 0.0, offset)
    return float(max(t, _LEAST_INVERSE_TEMPERATURE) / spread)


def fit_coefficients(
    scores: Floats,
    codes: Ints,
    weights: Floats,
    centre: Floats,
    ridge: float,
    offset: Floats | float = 0.0,
) -> Floats:
    """Non-negative w for the logits Σ w[m] scores[m] + offset, with a ridge toward `centre`.

    `scores` has shape (models, rows, classes). Projected Newton steps find the minimum. As in
    Platt's scaling, the labels are smoothed by half a row's worth, so that scores which make no
    held-out mistake still get finite coefficients.
    """
    m, n, c = scores.shape
    scores = np.ascontiguousarray(scores.transpose(0, 2, 1))  # NumPy is slow along a short axis.
    offset, smoothing = np.reshape(offset, (-1, 1)), 0.5 / (n + 1)
    targets = (1 - smoothing) * scores[:, codes, np.arange(n)] + smoothing * scores.mean(axis=1)
    targets = (targets * weights).sum(axis=1)

    def evaluate(w: Floats) -> tuple[float, Floats]:
        logits = np.einsum("m,mcn->cn", w, scores) + offset
        top = logits.max(axis=0)
        odds = np.exp(np.maximum(logits - top, -60))
        totals = odds.sum(axis=0)
        loss = ((top + np.log(totals)) * weights).sum() - w @ targets
        return loss + ridge / 2 * np.square(w - centre).sum(), odds / totals

    w = centre.copy()
    loss, probabilities = evaluate(w)
    for _ in range(50):
        expected = np.einsum("mcn,cn->mn", scores, probabilities)
        gradient = (expected * weights).sum(axis=1) - targets + ridge * (w - centre)
        spread = (scores - expected[:, np.newaxis]) * np.sqrt(probabilities * weights)
        hessian = np.einsum("at,bt->ab", *2 * [spread.reshape(m, c * n)])
        free = np.flatnonzero((w > 0) | (gradient < 0))
        step = np.zeros(m)
        damping = (ridge + 1e-9 * n) * np.eye(len(free))
        step[free] = np.linalg.solve(hessian[free][:, free] + damping, -gradient[free])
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
