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
_CONTAMINATION, _NEAR, _FAR = 0.1, 0.5, 2.0


def bound_extremes(scores: Callable[[Rows], Floats], block: Rows, limits: Range) -> Floats:
    """`scores` of the block, which are log probabilities and take NaN for an unknown cell."""
    excess = np.abs(block.values - limits.clip(block).values)
    beyond = np.flatnonzero(excess > 0)
    is_running = limits.running[block.cols[beyond]]
    if is_running.any():
        block = _unknown_at(block, beyond[is_running])
    logits, beyond = scores(block), beyond[~is_running]
    spans = (limits.high - limits.low)[block.cols[beyond]]
    is_far = (spans > 0) & (excess[beyond] > _NEAR * spans)
    far, spans = beyond[is_far], spans[is_far]
    if not len(far):
        return logits
    rows, which = np.unique(block.indptr.searchsorted(far, "right") - 1, return_inverse=True)
    shares = np.zeros(len(rows))
    np.maximum.at(
        shares, which, (np.minimum(excess[far], _FAR * spans) / spans - _NEAR) / (_FAR - _NEAR)
    )

    rest = scores(_unknown_at(block, far).take(rows))
    ratios = logits[rows] - rest
    ratios -= ratios.max(axis=1, keepdims=True)
    logits[rows] = rest + np.log(
        np.exp(np.maximum(ratios, -700)) + _CONTAMINATION * shares[:, np.newaxis]
    )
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
