"""Keep a value far outside its training range from outvoting the rest of its row.

It may be a true extreme, or a stray code that says nothing. So its likelihood ratio, at the clipped
value, is mixed with a constant, as in a contaminated model.
"""

from collections.abc import Callable

import numpy as np

from .._columns.maps import Range
from .._kernels.rows import Rows
from .._types import Floats, Ints

# The constant grows from nothing to this, between so many ranges beyond the column's limits.
_CONTAMINATION, _NEAR, _FAR = 0.1, 1.0, 3.0


def bound_extremes(
    scores: Callable[[Rows], Floats], block: Rows, limits: Range, log_prior: Floats
) -> Floats:
    """`scores` of the block, which are log probabilities and take NaN for an unknown cell."""
    beyond = np.flatnonzero(block.values != limits.clip(block).values)
    cols, values = block.cols[beyond], block.values[beyond]
    excess = np.maximum(limits.least[cols] - values, values - limits.most[cols])
    is_running = limits.running[cols] & (excess > 0)
    if is_running.any():
        block = _unknown_at(block, beyond[is_running])
    logits, spans = scores(block), limits.most[cols] - limits.least[cols]
    is_far = ~is_running & (spans > 0) & (excess > _NEAR * spans)
    far, excess, spans = beyond[is_far], excess[is_far], spans[is_far]
    if not len(far):
        return logits
    rows, which = np.unique(block.indptr.searchsorted(far, "right") - 1, return_inverse=True)
    shares = np.zeros(len(rows))
    np.maximum.at(
        shares, which, (np.minimum(excess, _FAR * spans) / spans - _NEAR) / (_FAR - _NEAR)
    )

    rest = scores(_unknown_at(block, far).take(rows))
    ratios = logits[rows] - rest
    ratios -= ratios.max(axis=1, keepdims=True)
    # It may outvote the prior, or no marker could ever point to a rare class.
    rarity = np.exp(np.minimum(log_prior[ratios.argmax(axis=1), np.newaxis] - log_prior, 0))
    floors = _CONTAMINATION * shares[:, np.newaxis] * rarity
    logits[rows] = rest + np.log(np.exp(np.maximum(ratios, -700)) + floors)
    return logits


def scaled_to_fit(block: Rows, limits: Range) -> Rows:
    """Rescale each row that lies mostly beyond the limits, for a model that ignores its length."""
    clipped, factors = limits.clip(block), np.ones(len(block))
    beyond, non_zero = (
        block.sums(x.astype(np.intp)) for x in (clipped.values != block.values, block.values != 0)
    )
    for i in np.flatnonzero(beyond > np.maximum(non_zero / 2, 1)).tolist():
        given, cut = (rows.span(i, i + 1).values for rows in (block, clipped))
        ratios = cut[cut * given > 0] / given[cut * given > 0]
        if len(ratios):  # A few cells may still be stray.
            factors[i] = np.quantile(ratios, 0.1 if np.median(ratios) < 1 else 0.5)
    return block.with_values(block.values * np.repeat(factors, block.counts))


def _unknown_at(block: Rows, entries: Ints) -> Rows:
    values = block.values.copy()
    values[entries] = np.nan
    return block.with_values(values)
