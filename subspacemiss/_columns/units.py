"""The centring and scaling that a table's column statistics suggest."""

from typing import NamedTuple

import numpy as np

from .._kernels.columns import standardised
from .._kernels.rows import Rows
from .._types import Floats
from .statistics import Columns

# A column's log variance moves toward the others' by at most this many standard errors.
_LARGEST_SHRINK = 3.0
# Reaches for filling and for classifying, in roots of a column's sum of squares. No training value
# is further than one such root from the centre.
_FILLING_REACH, _CLASSIFYING_REACH = 100.0, 4.0
# The significance at which a column's class means differ.
_TELLING = 1e-3


class Scaling(NamedTuple):
    """Standard units are (value − center) / scale.

    A value further than `reach` from the centre counts as missing. Otherwise a column that barely
    varied in training would drown all the others as soon as it does vary.
    """

    center: Floats
    scale: Floats
    reach: Floats

    def apply(self, rows: Rows) -> Rows:
        return standardised(rows, *self)


def standard_units(columns: Columns, center: bool = True, scale: bool = True) -> Scaling:
    """Each column about its mean, and over its spread."""
    counts, means, squares = (statistic[0] for statistic in columns.pooled())
    if not center:
        means, squares = np.zeros(len(means)), squares + counts * means**2
    scales = column_scales(squares, counts - center) if scale else np.ones(len(means))
    return Scaling(means, scales, _FILLING_REACH * np.maximum(np.sqrt(squares), scales))


def tempered_units(columns: Columns) -> Scaling:
    """Standard units, except that columns which seem to share a unit keep their relative spreads.

    Among genes or pixels, those that vary more usually say more. Spreads that differ severalfold
    are taken for a difference of units: in one column, or all over the table.
    """
    center, scale, _ = standard_units(columns)
    excess = np.log(scale) - np.median(np.log(scale))
    one_unit = 1 / (1 + (np.median(np.abs(excess)) / 0.5) ** 4)
    scale = scale / np.exp(one_unit * excess * np.exp(-((excess / 1.5) ** 4)))
    return Scaling(center, scale, _classifying_reach(columns, scale))


def candidate_units(columns: Columns) -> dict[str, Scaling]:
    """One scale for all, as pixels want, and one for each column. Both drop constant columns."""
    center, scale, _ = standard_units(columns)
    counts, _, squares = (statistic[0] for statistic in columns.pooled())
    varies = squares > 0
    common = np.ones(len(scale))
    if varies.any():
        spreads = np.sqrt(squares / np.maximum(counts, 1))
        # A stray column in huge units is cut down to size, or it would be all that counts.
        usual = np.quantile(spreads[varies], 0.9, method="lower")
        common = np.where(spreads > 4 * usual, spreads / usual, 1)
        common *= np.sqrt((squares / common**2).sum() / counts[varies].sum())
    scales = {"common": common, "per-column": scale}
    return {
        name: Scaling(center, s, np.where(varies, _classifying_reach(columns, s), -1))
        for name, s in scales.items()
    }


def _classifying_reach(columns: Columns, scale: Floats) -> Floats:
    """A column that clearly parts the classes is believed at any value.

    The last of the classes in `columns` is the unlabelled rows.
    """
    from scipy.special import betainc

    labelled = Columns(*(statistic[:-1] for statistic in columns))
    (n,), _, (total,) = labelled.pooled()
    groups = np.count_nonzero(labelled.counts, axis=0)
    within = np.minimum(labelled.squares.sum(axis=0) / np.where(total > 0, total, 1), 1)
    tested = (total > 0) & (groups > 1) & (n > groups)
    chance = betainc(np.maximum(n - groups, 1) / 2, np.maximum(groups - 1, 1) / 2, within)  # ANOVA
    reach = _CLASSIFYING_REACH * np.maximum(np.sqrt(columns.pooled().squares[0]), scale)
    return np.where(tested & (chance < _TELLING), np.inf, reach)


def column_scales(squares: Floats, freedom: Floats) -> Floats:
    """Standard deviations that stay sound when a column has a handful of values.

    Each log variance is shrunk toward the mean of all, by the empirical Bayes weight that their
    spread implies (after Smyth, 2004). The move is capped, or a column in small units would vanish.
    """
    from scipy.special import digamma, zeta

    known = (squares > 0) & (freedom > 0)
    scales = np.ones(len(squares))
    if known.any():
        half = freedom[known] / 2
        halves, which = np.unique(half, return_inverse=True)
        noise = zeta(2, halves)[which]  # The variance of a log variance: the trigamma function
        logs = np.log(squares[known] / 2) - digamma(halves)[which]
        common = np.average(logs, weights=1 / noise)
        spread = max(np.average((logs - common) ** 2 - noise, weights=1 / noise), 0)
        limit = _LARGEST_SHRINK * np.sqrt(noise)
        shift = np.clip((common - logs) * noise / (noise + spread), -limit, limit)
        scales[:] = np.exp(common / 2)
        scales[known] = np.exp((logs + shift) / 2)
    return scales
