"""The units that a table's column statistics suggest."""

from dataclasses import replace

import numpy as np

from .._types import Bools, Floats
from .maps import ColumnMap
from .quantiles import SortedColumns
from .statistics import Columns

COMMON, PER_COLUMN, RANKS = "common", "per-column", "ranks"

# A column's log variance moves toward the others' by at most this many standard errors.
_LARGEST_SHRINK = 3.0
# Ranks interpolate so many quantiles, and need so many values in the median column.
_KNOTS, _LEAST_RANKED = 17, 8
# Ties narrow a column's scores. Undoing more of that than this would make outliers of the rest.
_LEAST_SPREAD = 0.7
# An indicator's scale. Its own spread would turn a rare level into an outlier.
_INDICATOR_SCALE = 0.5


def standard_units(columns: Columns, center: bool = True, scale: bool = True) -> ColumnMap:
    """Each column about its mean, and over its spread."""
    counts, means, squares, low, high = columns
    if not center:
        means, squares = np.zeros(len(means)), squares + counts * means**2
    scales = column_scales(squares, counts - center) if scale else np.ones(len(means))
    return ColumnMap.of(len(means), low=low, high=high, center=means, scale=scales)


def tempered_units(columns: Columns) -> ColumnMap:
    """Standard units, except that columns which seem to share a unit keep their relative spreads.

    Among genes or pixels, those that vary more usually say more. Spreads that differ severalfold
    are taken for a difference of units: in one column, or all over the table.
    """
    units = standard_units(columns)
    excess = np.log(units.scale) - np.median(np.log(units.scale))
    one_unit = 1 / (1 + (np.median(np.abs(excess)) / 0.5) ** 4)
    kept = np.exp(one_unit * excess * np.exp(-((excess / 1.5) ** 4)))
    return replace(units, scale=units.scale / kept)


def candidate_units(
    columns: Columns, sample: SortedColumns | None, is_indicator: Bools
) -> dict[str, ColumnMap]:
    """One scale for all, as pixels want; one for each column; and, given a `sample`, ranks.

    All drop the constant columns.
    """
    own = replace(standard_units(columns), used=columns.squares > 0)
    units = {
        COMMON: replace(own, scale=_common_scale(columns, own.used & ~is_indicator)),
        PER_COLUMN: own,
    }
    if sample and np.median(sample.counts) >= _LEAST_RANKED:
        units[RANKS] = normal_scores(sample, own, is_indicator)
    return {
        name: replace(map_, scale=np.where(is_indicator, _INDICATOR_SCALE, map_.scale))
        for name, map_ in units.items()
    }


def normal_scores(sample: SortedColumns, linear: ColumnMap, is_indicator: Bools) -> ColumnMap:
    """Map each column to the normal quantiles of its ranks, which removes skew and outliers."""
    from scipy.special import ndtr, ndtri

    counts = np.maximum(sample.counts, 1)[:, np.newaxis]
    shares = ndtr(np.linspace(1, -1, min(_KNOTS, counts.max() + 1)) * ndtri(0.5 / counts))
    places = np.minimum(shares * counts, counts - 1).astype(np.intp)
    sample = sample._replace(values=sample.values.T.clip(linear.low, linear.high).T)
    knots, is_value = sample.at(places), ~np.isnan(sample.values)
    every_score = ndtri(np.where(is_value, sample.mid_ranks(), 0.5))
    scores = np.take_along_axis(every_score, places, axis=1)
    center = every_score.sum(axis=1) / counts[:, 0]
    spread = np.sqrt(np.maximum((every_score**2).sum(axis=1) / counts[:, 0] - center**2, 0))
    knots[is_indicator] = scores[is_indicator] = np.linspace(0, 1, knots.shape[1])
    return replace(
        linear,
        used=linear.used & (is_indicator | (spread > 1e-6)),
        knots=knots,
        scores=scores,
        center=np.where(is_indicator, linear.center, center),
        scale=np.maximum(spread, _LEAST_SPREAD),
    )


def _common_scale(columns: Columns, counted: Bools) -> Floats:
    if not counted.any():
        return np.ones(len(counted))
    spreads = np.sqrt(columns.squares / np.maximum(columns.counts, 1))
    # A stray column in huge units is cut down to size, or it would be all that counts.
    usual = np.quantile(spreads[counted], 0.9, method="lower")
    cuts = np.where(spreads > 4 * usual, spreads / usual, 1)
    return cuts * np.sqrt(
        (columns.squares / cuts**2)[counted].sum() / columns.counts[counted].sum()
    )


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
