"""Keep a value far outside its training range from outvoting the rest of its row.

It may be a true extreme, or a stray code that says nothing. So its likelihood ratio, at the clipped
value, is mixed with a constant, as in a contaminated model.
"""

from collections.abc import Callable

import numpy as np

from .._columns.maps import Range
from .._kernels.rows import Rows
from .._types import Floats

# The constant grows from nothing to this, between so many ranges beyond the column's limits.
_CONTAMINATION, _NEAR, _FAR = 0.1, 0.5, 2.0


def bound_extremes(scores: Callable[[Rows], Floats], block: Rows, limits: Range) -> Floats:
    """`scores` of the block, which are log probabilities and take NaN for an unknown cell."""
    logits = scores(block)
    excess = np.abs(block.values - limits.clip(block).values)
    beyond = np.flatnonzero(excess > 0)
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

    values = block.values.copy()
    values[far] = np.nan
    rest = scores(block.with_values(values).take(rows))
    ratios = logits[rows] - rest
    ratios -= ratios.max(axis=1, keepdims=True)
    logits[rows] = rest + np.log(
        np.exp(np.maximum(ratios, -700)) + _CONTAMINATION * shares[:, np.newaxis]
    )
    return logits
