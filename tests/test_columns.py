"""The maps from a table's columns to the units that the models work in."""

from dataclasses import replace

import naive
import numpy as np
import pytest
from cells import dense
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm, rankdata

from subspacemiss._columns import indicators, quantiles, units
from subspacemiss._columns.indicators import Indicators
from subspacemiss._columns.maps import ColumnMap
from subspacemiss._columns.quantiles import SortedColumns
from subspacemiss._columns.statistics import Limits, column_statistics
from subspacemiss._data.table import RowsTable
from subspacemiss._kernels.rows import gather

quick = settings(derandomize=True, deadline=None, database=None, max_examples=60)
# Whole numbers make ties, and eighths fall between them.
values = st.integers(-4, 4).map(float) | st.integers(-(10**6), 10**6).map(lambda x: x / 8)
tables = arrays(
    float, st.tuples(st.integers(1, 40), st.integers(1, 3)), elements=values | st.just(np.nan)
)


def apply(column_map, X):
    return dense(column_map.apply(gather(X)))


def ranks(X, is_indicator=None):
    rows, p = gather(X), X.shape[1]
    is_indicator = np.zeros(p, bool) if is_indicator is None else is_indicator
    return units.normal_scores(SortedColumns.of(rows), ColumnMap.of(p), is_indicator)


def test_the_default_map_changes_nothing():
    X = naive.hide(1e50 * naive.low_rank(9, 4, 2), 0.6)
    assert_array_equal(apply(ColumnMap.of(4), X), X)
    with pytest.raises(ValueError, match="4 columns met a map of 3"):
        apply(ColumnMap.of(3), X)


@pytest.mark.parametrize("n_knots", [0, 1, 2, 3, 8, 17])
def test_a_map_clips_interpolates_centres_and_scales(n_knots):
    rng = np.random.default_rng(n_knots)
    X = naive.hide(rng.integers(-30, 30, (300, 4)) / 4, 0.8)
    knots = np.sort(rng.integers(-5, 5, (4, n_knots))).astype(
        float
    )  # With ties, and values on them
    found = ColumnMap(
        used=np.array([True, True, False, True]),
        low=np.array([-np.inf, -2.2, 0, 1]),
        high=np.array([np.inf, 3.1, 0, 1]),
        knots=knots,
        scores=np.sinh(knots),
        center=rng.normal(size=4),
        scale=rng.uniform(0.1, 9, 4),
    )
    expected = X.clip(found.low, found.high)
    if n_knots:
        expected = np.column_stack(list(map(np.interp, expected.T, knots, found.scores)))
    expected = np.where(found.used & ~np.isnan(X), (expected - found.center) / found.scale, np.nan)
    assert_allclose(apply(found, X), expected, atol=1e-12)


@quick
@given(tables, st.lists(values, max_size=10))
def test_every_choice_of_units_is_monotone_and_continuous(X, probes):
    rows, p = gather(X), X.shape[1]
    low, high = np.full(p, -1000.0), np.full(p, 1000.0)
    columns = column_statistics(RowsTable(rows), Limits(low, high, low, high))
    maps = units.candidate_units(columns, None, np.zeros(p, bool))
    ranked = units.normal_scores(SortedColumns.of(rows), maps["per-column"], np.zeros(p, bool))
    points = np.unique([*probes, *X[~np.isnan(X)], -1000, 1000])
    grid = (points[:, np.newaxis] + [-1e-9, 0, 1e-9]).reshape(-1, 1).repeat(p, axis=1)
    for column_map in (*maps.values(), ranked, units.tempered_units(columns)):
        found = apply(column_map, grid)[:, column_map.used]
        assert np.isfinite(found).all()
        assert (np.diff(found, axis=0) >= -1e-12).all()
        assert_allclose(found[::3], found[2::3], atol=1e-5)


@quick
@given(tables)
def test_sorted_columns_and_their_mid_ranks(X):
    sample = SortedColumns.of(gather(X))
    for j, column in enumerate(X.T):
        column = np.sort(column[~np.isnan(column)])
        n = len(column)
        assert_array_equal(sample.values[j, : sample.counts[j]], column)
        assert np.isnan(sample.values[j, n:]).all()
        assert_allclose(sample.mid_ranks()[j, :n] * n, rankdata(column) - 0.5)
        assert sample.medians[j] in (column[[(n - 1) // 2, n // 2]] if n else [0])


def test_a_long_table_is_sampled_evenly(monkeypatch):
    monkeypatch.setattr(quantiles, "_CELLS", 200)
    sample = SortedColumns.of(gather(np.arange(10_000.0).reshape(-1, 2)))
    assert sample.values.shape == (2, 100)
    assert_allclose(sample.values[0], np.arange(0, 10_000, 100), atol=100)


@pytest.mark.parametrize("bend", [np.exp, np.arctan, lambda z: 1e9 + z])
def test_normal_scores_undo_any_skew(bend, monkeypatch):
    monkeypatch.setattr(units, "_KNOTS", 33)
    z = np.random.default_rng(0).permutation(norm.ppf((np.arange(2000) + 0.5) / 2000))[:, None]
    column_map = ranks(bend(z))
    found = apply(replace(column_map, scale=np.ones(1)), bend(z))
    assert_allclose(found, z, atol=0.02)
    beyond = apply(column_map, np.array([[-1e99], [1e99], [bend(z).min()], [bend(z).max()]]))
    assert_allclose(beyond[:2], beyond[2:], atol=0.2)


def test_ties_share_a_score_and_an_indicator_keeps_its_values():
    flag = (np.arange(100) < 30).astype(float)
    X = np.column_stack([flag, flag, np.ones(100), np.full(100, np.nan)])
    column_map = ranks(X, np.array([False, True, False, False]))
    assert column_map.used.tolist() == [True, True, False, False]
    found = apply(column_map, X) * column_map.scale + column_map.center
    assert_allclose(found[:, 0], norm.ppf(np.where(flag, 0.85, 0.35)))
    assert_allclose(found[:, 1], flag, atol=1e-12)


def test_column_statistics_are_of_the_clipped_labelled_rows_at_any_offset():
    X, codes = naive.hide(naive.low_rank(50, 4, 3), 0.7), np.arange(50, dtype=np.int32) % 3 - 1
    low, high = np.full(4, 1e9 - 1), np.full(4, 1e9 + 2)
    found = column_statistics(RowsTable(gather(X + 1e9)), Limits(low, high, low, high), codes)
    kept = X[codes >= 0].clip(-1, 2)
    assert_array_equal(found.counts, (~np.isnan(kept)).sum(axis=0))
    assert_allclose(found.means - 1e9, np.nanmean(kept, axis=0), atol=1e-6)
    assert_allclose(found.squares / found.counts, np.nanvar(kept, axis=0), rtol=1e-6)


@quick
@given(st.data(), st.lists(st.integers(-1, 5), min_size=1, max_size=4))
def test_indicators(data, level_counts):
    widths = [data.draw(st.integers(1, max(count, 1))) for count in level_counts]
    cells = st.integers(0, 6).map(float) | st.just(np.nan)
    X = data.draw(arrays(float, (6, len(widths)), elements=cells))
    expected, sources = [], []
    for j, (x, count, width) in enumerate(zip(X.T, level_counts, widths, strict=True)):
        expected += [x if count < 0 else np.where(x < count, x == k, np.nan) for k in range(width)]
        sources += width * [j]
    found = Indicators(level_counts=np.array(level_counts), widths=np.array(widths))
    assert_array_equal(dense(found.expand(gather(X))), np.column_stack(expected))
    assert_array_equal(found.columns, sources)


def test_only_common_levels_get_an_indicator(monkeypatch):
    for name, value in {"_LEAST_ROWS": 3, "_LEAST_SHARE": 0.01, "_MOST_INDICATORS": 6}.items():
        monkeypatch.setattr(indicators, name, value)
    index, skewed = np.arange(100.0), np.repeat(np.arange(5.0), [60, 25, 3, 2, 10])
    X = np.column_stack([index, index % 2, skewed, index % 10, np.full(100, np.nan)])
    found = Indicators.of_common_levels(gather(X), np.array([-1, 2, 4, 10, 3]))
    assert found.widths.tolist() == [1, 1, 3, 6, 1]
