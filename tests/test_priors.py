from fractions import Fraction
from functools import cache

import dask.array as da
import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import subspacemiss as sm

X, codes, X_new, _ = naive.planted_classes(n=180, p=6, c=6, shift=0.6)
y = np.array(["ant", "bee", "bee", "cat", "cat", "cat"])[codes]
TRAINING, SHARES = np.unique(y, return_counts=True)[1] / len(y), [0.5, 0.125, 0.375]
BY_NAME = {"cat": 0.375, "ant": 0.5, "bee": 0.125}
every_fit = pytest.mark.parametrize("fit", [sm.fit, sm.fit_ppca, sm.fit_mcda])


@cache
def fitted(fit):
    return fit(np.where(np.isnan(X).all(axis=1, keepdims=True), 0, X), y)


@every_fit
@pytest.mark.parametrize(
    ("prior", "shares"), [(SHARES, SHARES), ("uniform", 1), (TRAINING,) * 2, ([1, 0, 1],) * 2]
)
def test_a_prior_follows_bayes_rule(fit, prior, shares):
    model = fitted(fit)
    expected = sm.predict_proba(model, X_new) * shares / TRAINING
    expected /= expected.sum(axis=1, keepdims=True)
    assert_allclose(sm.predict_proba(model, X_new, prior=prior), expected)
    rows = ~np.isnan(X_new).all(axis=1)  # The others may tie.
    found = sm.predict(model, X_new[rows], prior=prior)
    assert_array_equal(found, model.classes[expected[rows].argmax(axis=1)])


@every_fit
def test_an_empty_row_gets_the_prior(fit):
    model, row = fitted(fit), [[None] * 6]
    assert_allclose(sm.predict_proba(model, row, prior=SHARES), [SHARES])
    assert sm.predict(model, row, prior=SHARES).tolist() == ["ant"]
    assert sm.predict(model, row, prior="uniform").tolist() == ["cat"]  # The largest wins a tie.


@pytest.mark.parametrize(
    "prior",
    [
        BY_NAME,
        pd.Series(BY_NAME),
        pd.Series(["ant"] * 4 + ["bee"] + ["cat"] * 3, dtype="category").value_counts(),
        tuple(SHARES),
        [4, 1, 3],
        [Fraction(1, 2), Fraction(1, 8), Fraction(3, 8)],
        np.array([200, 50, 150], np.uint8),
        np.array(SHARES, np.float32),
        np.array(SHARES, object),
        np.array(SHARES) * 1e300,
        pl.Series(SHARES),
        pa.array(SHARES),
    ],
)
def test_every_form_of_a_prior(prior):
    model = fitted(sm.fit_ppca)
    expected = sm.predict_proba(model, X_new, prior=SHARES)
    assert_allclose(sm.predict_proba(model, X_new, prior=prior), expected)


@pytest.mark.parametrize("classes", [[False, True], [-1, 1], [0.0, 1.0], pd.interval_range(0, 2)])
def test_a_mapping_takes_any_type_of_class(classes):
    model = sm.fit_ppca(X, [classes[code % 2] for code in codes], rank=1)
    prior = {classes[1]: 0.9, classes[0]: 0.1}
    assert_allclose(sm.predict_proba(model, [[None] * 6], prior=prior), [[0.1, 0.9]])


def test_a_prior_applies_to_lazy_rows():
    model = fitted(sm.fit_ppca)
    found = sm.predict_proba(model, da.from_array(X_new, 50), prior=SHARES)
    assert_allclose(found.compute(), sm.predict_proba(model, X_new, prior=SHARES))


def test_no_prior_revives_a_class_that_had_no_entry():
    model = sm.fit_ppca(np.where((y == "ant")[:, None], np.nan, X), y, rank=1)
    assert_allclose(sm.predict_proba(model, [[None] * 6], prior="uniform"), [[0, 0.5, 0.5]])
    with pytest.raises(ValueError, match="only classes that had no entry"):
        sm.predict(model, X_new, prior=[1, 0, 0])


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("balanced", 'must be "uniform", a mapping or a sequence'),
        ({"ant": 1, "bee": 1}, "lacks the class 'cat'"),
        (pd.Series(SHARES), "lacks the class 'ant'"),
        (BY_NAME | {"dog": 0}, "unknown class 'dog'"),
        (BY_NAME | {pd.NA: 1}, "unknown class <NA>"),
        (BY_NAME | {"ant": None}, "a number for each of 3 classes"),
        (0.5, "a number for each"),
        ([0.5, 0.5], "a number for each"),
        ([SHARES], "a number for each"),
        ([0.5, [0.25], 0.25], "a number for each"),
        (set(SHARES), "a number for each"),
        (["1", "2", "3"], "a number for each"),
        ([True, False, True], "a number for each"),
        (np.ma.array(SHARES, mask=[0, 1, 0]), "a number for each"),
        ([1, -1, 1], "not negative"),
        ([1, np.nan, 1], "finite"),
        ([1, np.inf, 1], "finite"),
        ([0, 0, 0], "not all zero"),
    ],
)
@pytest.mark.parametrize("function", [sm.predict, sm.predict_proba])
def test_a_bad_prior_is_refused(function, prior, message):
    with pytest.raises(ValueError, match=f"prior .*{message}"):
        function(fitted(sm.fit_ppca), X_new, prior=prior)


def test_rnsc_takes_no_prior():
    with pytest.raises(ValueError, match="takes no prior"):
        sm.predict(sm.fit_rnsc(X, y, rank=1), X_new, prior="uniform")
