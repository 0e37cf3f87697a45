"""Weights for a classifier's evidence that depend on how many entries a row has.

A score is seldom as trustworthy on rows much sparser or denser than those it was tuned on.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from .._kernels.rows import Rows
from .._record import Record, shaped
from .._types import Floats, Ints
from .holdout import Holdout
from .likelihood import fit_coefficients

# Held-out rows are thinned to these shares of their entries.
_THINNINGS = (0.5, 0.2)
# Toward the weights that are expected; it decides when there are few held-out rows.
_RIDGE = 3.0
# Rows between these quantiles of the held-out rows' entries are ordinary.
_ORDINARY = (0.01, 0.99)


class Calibration(Record, tag="calibration"):
    """The logits are Σ_m weights[m] evidence[m] + offsets, interpolated in log entries."""

    entries: Floats = shaped("knots", values="positive")
    weights: Floats = shaped("knots terms")
    offsets: Floats = shaped("knots classes")

    @classmethod
    def constant(cls, weights: Floats, offsets: Floats) -> Self:
        return cls(entries=np.ones(1), weights=weights[np.newaxis], offsets=offsets[np.newaxis])

    @property
    def n_terms(self) -> int:
        return self.weights.shape[1]

    def logits(self, evidence: list[Floats], entries: Ints) -> Floats:
        knots = np.log(self.entries)
        place = np.interp(np.log(np.maximum(entries, 1)), knots, np.arange(len(knots)))
        mix = np.maximum(1 - np.abs(place[:, np.newaxis] - np.arange(len(knots))), 0)
        logits = np.einsum("nk,kc->nc", mix, self.offsets)
        for term, weights in zip(evidence, self.weights.T, strict=True):
            logits += np.einsum("nk,k->n", mix, weights)[:, np.newaxis] * term
        return logits

    def _check(self) -> None:
        if not len(self.entries) or (np.diff(self.entries) <= 0).any():
            raise ValueError("the calibration's entries do not ascend")


def calibrate_score(
    holdout: Holdout,
    blocks: list[Rows],
    score: Callable[[list[Rows]], Floats],
    rng: np.random.Generator,
) -> Calibration:
    """The calibration of a classifier that has one score."""
    scores = score(blocks)
    t = holdout.inverse_temperature(scores)
    weights = fit_terms([t * scores], holdout, np.ones(2))
    found = calibrate(holdout, blocks, lambda blocks: [t * score(blocks)], weights, rng)
    return replace(found, weights=t * found.weights)


def fit_terms(evidence: list[Floats], holdout: Holdout, centre: Floats) -> Floats:
    """The likeliest weights near `centre`: one for each term, and last for the log prior."""
    prior = np.broadcast_to(holdout.log_prior, (len(holdout.codes), len(holdout.log_prior)))
    return fit_coefficients(
        np.array([*evidence, prior]), holdout.codes, holdout.weights, centre, _RIDGE
    )


def calibrate(
    holdout: Holdout,
    blocks: list[Rows],
    evidence: Callable[[list[Rows]], list[Floats]],
    weights: Floats,
    rng: np.random.Generator,
) -> Calibration:
    """Extend the `weights` that suit the held-out `blocks`; the last is that of the log prior.

    `evidence` gives each term on such blocks. Sparser rows are imitated by thinning them. Denser
    ones cannot be, so if the weights fall as the entries grow, they are taken to go on falling.
    """
    counts = np.concatenate([block.counts for block in blocks])
    low, high = np.quantile(counts, _ORDINARY)
    knots, log_prior = {low: weights, high: weights}, holdout.log_prior
    sizes, totals, thinner = [counts.mean()], [weights[:-1].sum()], weights
    for share in _THINNINGS if totals[0] else ():
        thinned = [block.keep(rng.random(len(block.cols)) < share) for block in blocks]
        left = np.concatenate([block.counts for block in thinned])
        if not left.any():
            break
        judged = holdout._replace(weights=holdout.weights * (left > 0))
        thinner = fit_terms(evidence(thinned), judged, thinner)
        sizes.append(left[left > 0].mean())
        totals.append(thinner[:-1].sum())
        if sizes[-1] < min(knots):
            knots[sizes[-1]] = thinner

    if len(sizes) > 1 and min(totals) > 0 and sizes[-1] < 0.9 * sizes[0]:
        slope = np.clip(np.polyfit(np.log(sizes), np.log(totals), 1)[0], -1, 0)
        for size in high * 2.0 ** np.arange(1, np.log2(2 * blocks[0].width / high)):
            knots[size] = np.append(weights[:-1] * (size / high) ** slope, weights[-1])
    entries = np.array(sorted(knots))
    table = np.array([knots[size] for size in entries])
    return Calibration(
        entries=entries, weights=table[:, :-1].copy(), offsets=table[:, -1:] * log_prior
    )
