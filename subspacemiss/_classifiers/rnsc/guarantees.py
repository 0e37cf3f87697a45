"""The bounds of Chi's section III, for rows of at most unit length.

p is the number of features, k the rank, δ the observation rate, m the entries of the row to
classify, and Σ the sum of x xᵀ over a class's complete rows.
"""

import numpy as np

from ..._types import Bools, Floats, Ints

# An observed rate that is further than this many standard errors from δ refutes it.
_STANDARD_ERRORS = 4


def rate_agrees(delta: float, rate: Floats, n_rows: Ints, p: int) -> Bools:
    """Whether δ could have given the `rate` seen in the `n_rows` that have an entry.

    At a true rate ρ, equation 5 has the mean ρ² Σ + ρ (δ − ρ) diag Σ. Theorem 1 needs δ = ρ, since
    the second term turns the eigenvectors however many rows there are.
    """
    expected = delta / (1 - (1 - delta) ** p or 1.0)
    allowance = _STANDARD_ERRORS * np.sqrt(expected * (1 - delta) / (n_rows * p))
    return np.abs(rate - expected) <= allowance


def required_rate(norm: Floats, p: int, eta: float) -> Floats:
    """Equation 10: the δ above which Theorem 1 holds, for ‖Σ‖ = `norm`."""
    return np.sqrt(8 * np.log(2 * p / eta) / (3 * norm))


def covariance_error(norm: Floats, rate: Floats, p: int, eta: float) -> Floats:
    """Equation 11 over δ²: with probability 1 − η, the estimate is this close to Σ."""
    return np.where(
        rate > required_rate(norm, p, eta), norm * required_rate(norm, p, eta) / rate, np.inf
    )


def subspace_error(error: Floats, gap: Floats) -> Floats:
    """A bound on the sine of the largest angle between the estimated subspace and the true one.

    It also bounds the change in a unit row's residual. Davis and Kahan's theorem needs the gap
    between an eigenvalue of one matrix and the next of the other, which is at least gap − error.
    """
    bounded = 2 * error < gap
    return np.where(bounded, error, 1) / np.where(bounded, gap - error, 1)


def coherence(basis: Floats) -> float:
    """Definition 1: 1 for a subspace spread evenly over the features, and at most p / k."""
    p, k = basis.shape
    return float(p / k * (basis**2).sum(axis=1).max()) if k else 1.0


def required_entries(k: Floats, mu: Floats, epsilon: float) -> Floats:
    """The m that Lemma 3 needs, for a subspace of coherence `mu`."""
    return 8 * k / 3 * mu * np.log(2 * k / epsilon)


def sampling_errors(
    k: Floats, mu: Floats, residual_mu: float, m: float, epsilon: float
) -> tuple[Floats, float]:
    """Lemma 3's β and γ: with probability 1 − 4ε, (1 − β) r² ≤ (p / m) r_Ω² ≤ (1 + γ) r²."""
    beta = np.sqrt(8 / (3 * m) * (k * mu + residual_mu) * np.log(2 * (k + 1) / epsilon))
    return beta, residual_mu * np.sqrt(2 / m * np.log(1 / epsilon))


def residual_bounds(
    scaled: Floats, beta: Floats, gamma: float, sine: Floats
) -> tuple[Floats, Floats]:
    """Theorem 3 solved for the residual r that complete data would give; `scaled` is √(p/m) r_Ω."""
    lower = scaled / np.sqrt(1 + gamma) - sine
    upper = np.where(beta < 1, scaled / np.sqrt(np.maximum(1 - beta, 1e-300)) + sine, 1)
    return np.clip(lower, 0, 1), np.clip(upper, 0, 1)
