"""Stray codes and slips do no harm to a tuned fit, and ordinary long tails are left alone."""

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import subspacemiss as sm
from subspacemiss._columns.statistics import limits_in_memory
from subspacemiss._kernels.rows import gather

X, y, X_new, y_new = naive.planted_classes(300, 20, shift=0.6)
X, X_new = X + 22, X_new + 22
CHANCE = np.random.default_rng(0).random(X.shape)
SPOILED = {
    "one huge cell": np.where(CHANCE.min() == CHANCE, 1e6, X),
    "a row of nines": np.where(np.arange(300)[:, None] == 7, 99999, X),
    "codes for a gap": np.where(CHANCE < 0.005, -999, X),
    "zeros among logs": np.where(CHANCE < 0.02, 0, X),
}
each_spoiled = pytest.mark.parametrize("spoiled", SPOILED.values(), ids=SPOILED)


@each_spoiled
@pytest.mark.parametrize("fit", naive.FITS)
def test_a_classifier_does_as_well_and_warns_once(fit, spoiled):
    with pytest.warns(sm.OutlierWarning, match=r"column \d+ of X holds") as caught:
        model = fit(spoiled, y)
    assert (len(caught), caught[0].filename) == (1, __file__)
    assert naive.accuracy(model, X_new, y_new) > naive.accuracy(fit(X, y), X_new, y_new) - 0.05


@each_spoiled
def test_a_completion_fills_as_well(spoiled):
    truth = naive.low_rank(600, 20, 2, 0.3) + 22
    clean, gaps = naive.hide(truth, 0.7), np.isnan(naive.hide(truth, 0.7)[300:])
    with pytest.warns(sm.OutlierWarning):
        found = sm.complete(np.where((spoiled != X) & ~np.isnan(spoiled), spoiled, clean[:300]))
    errors = [
        np.std((sm.impute(completion, clean[300:]) - truth[300:])[gaps])
        for completion in (found, sm.complete(clean[:300]))
    ]
    assert errors[0] < 1.3 * errors[1]


def test_the_warning_names_the_column_and_the_value_even_beyond_the_sample(small_sample):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 3)), columns=list("abc"))
    frame.insert(0, "word", np.resize(list("uvw"), 5000))
    frame.loc[4321, "b"] = -999
    with pytest.warns(sm.OutlierWarning, match="column 'b' of X holds -999"):
        sm.fit(frame, np.arange(5000) % 2)


ORDINARY = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(0, 1.5, shape),
    "counts": lambda rng, shape: rng.negative_binomial(1, 0.2, shape),
    "rare counts": lambda rng, shape: rng.poisson(0.1, shape),
    "ratings": lambda rng, shape: rng.choice(5, shape, p=[0.03, 0.05, 0.12, 0.5, 0.3]),
    "mostly zero": lambda rng, shape: (rng.random(shape) < 0.05) * rng.lognormal(8, 1, shape),
    "border pixels": lambda rng, shape: (rng.random(shape) < 0.01) * rng.integers(1, 256, shape),
}


@pytest.mark.parametrize("n", [12, 200, 3000])
@pytest.mark.parametrize("draw", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_columns_are_not_clipped(draw, n):
    table = draw(np.random.default_rng(n), (n, 100)).astype(float)
    limits = limits_in_memory(gather(table), str)
    assert (limits.low <= table.min(axis=0)).all()
    assert (limits.high >= table.max(axis=0)).all()


@pytest.mark.parametrize("values", [[0, 1], [1, 2, 3, 4, 5], np.linspace(18, 90, 73)])
def test_a_code_is_found_among_few_values(values):
    column = np.append(np.resize(values, 200), 10 * [-999.0])
    with pytest.warns(sm.OutlierWarning):
        assert limits_in_memory(gather(column[:, None]), str).low == min(values)


@pytest.mark.parametrize("fit", naive.FITS)
def test_a_code_in_a_new_row_does_not_outvote_it(fit):
    stray = X_new.copy()
    stray[np.arange(300), np.arange(300) % 20] = -999
    model = fit(X, y)
    assert naive.accuracy(model, stray, y_new) > naive.accuracy(model, X_new, y_new) - 0.13


@pytest.mark.parametrize("fit", naive.PROBABILISTIC_FITS)
def test_a_far_value_counts_as_an_extreme_with_no_cliff(fit):
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    model = fit(rng.normal(size=(200, 3)) + np.outer(labels, [3, 0, 0]), labels)
    P = sm.predict_proba(model, [[x, 0, 0] for x in np.geomspace(5, 1e4, 400)])[:, 1]
    assert P.min() > 0.8
    assert np.abs(np.diff(P)).max() < 0.02


def test_tuned_rnsc_still_ignores_the_length_of_a_row():
    model = sm.fit_rnsc(X - 22, y)
    assert np.mean(sm.predict(model, 1000 * (X_new - 22)) == sm.predict(model, X_new - 22)) > 0.97


def test_a_given_rank_or_penalty_is_plain_least_squares():
    spoiled = SPOILED["one huge cell"]
    for result in (
        sm.complete(spoiled, penalty=5),
        sm.fit_ppca(spoiled, y, rank=2),
        sm.fit_mcda(spoiled, y, penalty=5),
    ):
        assert_allclose(result.center, np.nanmean(spoiled, axis=0))


def test_a_tuned_fill_is_not_negative_where_the_column_never_was():
    amounts = naive.hide(np.exp(naive.low_rank(200, 12, 2) / 2), 0.6)
    amounts[:, 0] -= 5
    found = sm.complete(amounts)
    for filled in (sm.impute(found, amounts), found.at(np.arange(200)[:, None], np.arange(12))):
        assert filled[:, 1:].min() >= 0 > filled[:, 0].max() - 50
        assert np.median(filled[:, 0]) < -3


@pytest.mark.parametrize("shift", [30, 1000])
@pytest.mark.parametrize("fit", naive.PROBABILISTIC_FITS)
def test_far_values_that_mark_a_rare_class_find_it_with_no_warning(fit, shift):
    labels = (np.arange(3000) % 100 == 0).astype(int)
    table = np.random.default_rng(0).normal(size=(3000, 3)) + np.outer(labels, [shift, 0, 0])
    model = fit(table, labels)
    assert naive.accuracy(model, table, labels) > 0.998
    # MCDA takes a row without the marker for clearly ordinary, which no far value may outvote.
    assert sm.predict(model, [[(2 if fit is sm.fit_mcda else 50) * shift, 0, 0]]) == 1


def test_a_column_seen_only_in_unlabelled_rows_keeps_its_whole_range():
    table = np.c_[X[:40], np.where(np.arange(40) < 20, np.nan, np.arange(40) % 4)]
    limits = sm.fit(table, [*y[:20], *20 * [None]]).limits
    assert limits.low[-1] <= 0 < 3 <= limits.high[-1]


def test_a_border_pixel_with_a_few_faint_values_keeps_its_bright_ones():
    column = np.append(np.zeros(600), [1, 1, 2, 255, 255, 255])
    assert limits_in_memory(gather(column[:, None]), str).high >= 255
