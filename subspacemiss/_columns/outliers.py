"""Find stray codes and slips, such as −999: values that stand apart from their column's tail.

A long tail thins out by steps of about one ratio, so the test is on the logarithms of the distances
from the median. If a tail has index ξ, the step after its i-th value is ξ / i times a unit
exponential (Rényi), and the steps further in estimate ξ (Hill).
"""

import numpy as np

from .._kernels.rows import Rows
from .._types import Bools, Floats, Ints
from .quantiles import SortedColumns

# Outliers are at least so many times as far from the median as the rest.
_LEAST_RATIO, _HUGE_RATIO = 2.5, 500.0
# They are at most this share of a column, and take few values: so many, or such a share.
_LARGEST_SHARE, _FEW_VALUES, _FEW_SHARE = 0.25, 3, 0.01
# The exponential must exceed this; by more, the fewer distinct values there are to estimate ξ from.
_THRESHOLD, _SMALL_SAMPLE = 6.0, 24.0
# Hill's estimate leans toward that of a moderate tail, by so many values' worth.
_PRIOR_INDEX, _PRIOR_VALUES = 0.6, 2.0
# Repeats of one code are weaker evidence than as many separate values; they count up to this.
_MOST_REPEATS = 3
# At which outliers are taken to belong to a class.
_SIGNIFICANCE = 1e-3


def ordinary_range(sample: SortedColumns, least: Floats, most: Floats) -> tuple[Floats, Floats]:
    """Each column's least and greatest value but for outliers, given those of the whole table."""
    ends = sample.at(sample.places(np.array([0.0, 1.0])))
    extremes = np.column_stack([least, most])
    is_new = (extremes != ends) | (sample.counts[:, np.newaxis] == 0)
    values = np.hstack([sample.values, np.where(is_new, extremes, np.nan)])
    distances = np.abs(values - sample.medians[:, np.newaxis])
    radius = _radius(-np.sort(-np.nan_to_num(distances)), sample.counts)
    values[~(distances <= radius[:, np.newaxis])] = np.nan
    return np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)


def marks_a_class(outliers: Rows, codes: Ints) -> Bools:
    """The columns in which some class has far more than its share of the `outliers`."""
    from scipy.special import bdtrc

    labelled = np.flatnonzero(codes >= 0)
    sizes = np.bincount(codes[labelled])
    counts = outliers.take(labelled).counts_by_class(codes[labelled], len(sizes))
    chances = bdtrc(counts - 1, counts.sum(axis=0), sizes[:, np.newaxis] / len(labelled))
    return ((counts > 1) & (len(sizes) * chances < _SIGNIFICANCE)).any(axis=0)


def _radius(distances: Floats, counts: Ints) -> Floats:
    """The largest ordinary one of each column's descending `distances`."""
    radius = np.full(len(distances), np.inf)
    outer, inner = distances[:, :-1], distances[:, 1:]
    beyond = np.arange(1, distances.shape[1])
    steps: Bools = (outer > _LEAST_RATIO * inner) & (inner > 0)
    columns, cuts = np.nonzero(steps & (beyond <= _LARGEST_SHARE * counts[:, np.newaxis]))
    if not len(cuts):
        return radius
    suspects, which = np.unique(columns, return_inverse=True)
    distances, cuts = distances[suspects], cuts + 1
    # A column that is mostly one value is judged by its other values.
    positive = np.count_nonzero(distances, axis=1)[which]
    logs = np.log(np.where(distances > 0, distances, 1))
    log_sums = np.pad(logs.cumsum(axis=1), [(0, 0), (1, 0)])
    distinct = np.pad((distances[:, 1:] != distances[:, :-1]).cumsum(axis=1), [(0, 0), (1, 0)])

    tail = np.minimum(np.maximum((positive - cuts) // 4, 8), positive - cuts - 1)
    excess = log_sums[which, cuts + tail] - log_sums[which, cuts] - tail * logs[which, cuts + tail]
    index = (excess + _PRIOR_VALUES * _PRIOR_INDEX) / (tail + _PRIOR_VALUES)
    step = np.minimum(cuts, _MOST_REPEATS) * (logs[which, cuts - 1] - logs[which, cuts])
    variety = distinct[which, positive - 1] - distinct[which, cuts] + 1
    is_few = distinct[which, cuts] <= np.maximum(_FEW_VALUES, _FEW_SHARE * positive)
    threshold = np.maximum(index, _PRIOR_INDEX / np.sqrt(variety)) * (
        _THRESHOLD + _SMALL_SAMPLE / variety
    )
    # A border pixel's handful of values say nothing of its tail, short of a huge step.
    is_blind = (positive - cuts < 8) & (positive < _LARGEST_SHARE * counts[columns])
    is_huge = distances[which, cuts - 1] > _HUGE_RATIO * distances[which, cuts]
    found = is_few & (step > threshold) & (is_huge | ~is_blind)
    np.minimum.at(radius, columns[found], distances[which, cuts][found])
    return radius
