from functools import partial

import dask.array as da
import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_equal

import subspacemiss as sm
from subspacemiss._data.labels import read_groups
from subspacemiss._data.read import as_table
from subspacemiss._tuning.sample import Sample
from subspacemiss._tuning.training import Training

FITS = [sm.fit, sm.fit_ppca, sm.fit_mcda, sm.fit_rnsc]
UNTUNED = [
    partial(sm.fit_ppca, rank=1),
    partial(sm.fit_mcda, penalty=1),
    partial(sm.fit_rnsc, rank=1),
]
# Four replicates of each subject, whose class nothing but its identity reveals.
GROUPS = np.arange(240) // 4
noise = np.random.default_rng(0).normal
X, y = naive.hide(noise(size=(60, 60))[GROUPS] + 0.2 * noise(size=(240, 60)), 0.9, 1), GROUPS % 2


@pytest.mark.parametrize("fit", FITS)
def test_held_out_errors_speak_of_new_groups(fit):
    assert fit(X, y).validation["error"].min() < 0.15
    assert fit(X, y, groups=GROUPS).validation["error"].min() > 0.3


def test_the_error_and_the_probabilities_speak_of_new_groups():
    model = sm.fit(X[:200], y[:200], groups=GROUPS[:200])
    assert model.error > 0.3
    assert sm.predict_proba(model, X[200:]).max(axis=1).mean() < 0.7


@pytest.mark.parametrize("fit", FITS)
def test_the_names_of_the_groups_play_no_part(fit):
    names = [f"subject {99 - group}" for group in GROUPS]
    first, second = (fit(X[:, :5], y, groups=groups) for groups in (GROUPS, names))
    assert_equal(first.validation, second.validation)


@pytest.mark.parametrize("n", [200, 40_000])
def test_no_group_judges_a_fit_that_saw_it(n):
    rng = np.random.default_rng(0)
    groups, labels = rng.integers(n // 5, size=n), rng.choice([0, 1, 1, np.nan], n)
    table = as_table(np.c_[groups, rng.random(n)])
    sample = Sample(Training.read(table, labels, groups), rng)
    sampled = sample.rows.values[::2]
    for split, kept in zip(sample.splits, sample.kept, strict=True):
        assert not np.isin(sampled[split.held], sampled[kept]).any()
    assert (sample.validation is None) == (n == 200)
    if sample.validation:
        fitted = groups[sample.fitted_labels.codes >= 0]
        assert not np.isin(sample.validation.rows.values[::2], fitted).any()


def firsts(groups):
    """For each of six rows, the first row of its group."""
    codes = read_groups(groups, as_table(np.ones((6, 1)))).tolist()
    return [codes.index(code) for code in codes]


NUMBERS, WORDS = [7, 3, 7, -1, 3, -1], list("babcac")


@pytest.mark.parametrize(
    "groups",
    [
        NUMBERS,
        tuple(WORDS),
        [7, 3, 7.0, -1, np.float32(3), np.int8(-1)],
        [1, "1", 1, b"1", "1", b"1"],
        np.array(NUMBERS) / 10,
        np.array(NUMBERS) + 2**60,
        np.array(NUMBERS, "datetime64[D]"),
        np.array(WORDS),
        np.array(WORDS)[:, None],
        da.from_array(np.array(NUMBERS), 4),
        pd.Series(WORDS),
        pd.Series(pd.to_datetime(NUMBERS, utc=True)),
        pd.Categorical(WORDS),
        pd.Index(NUMBERS),
        pd.MultiIndex.from_arrays([WORDS, NUMBERS]).to_flat_index(),
        pd.DataFrame({"id": WORDS}),
        pl.Series(WORDS),
        pl.DataFrame({"id": NUMBERS}),
        pa.chunked_array([WORDS[:2], WORDS[2:]]),
    ],
)
def test_every_form_of_groups(groups):
    assert firsts(groups) == [0, 1, 0, 3, 1, 3]


@pytest.mark.parametrize(
    "groups",
    [
        ["a", None, "a", None, "b", "b"],
        ["nan", np.nan, "nan", np.nan, "b", "b"],
        ["a", pd.NA, "a", pd.NaT, "b", "b"],
        np.array([1, np.nan, 1, np.nan, 2, 2]),
        np.array([1, "NaT", 1, "NaT", 2, 2], "timedelta64[s]"),
        np.ma.masked_equal([1, 9, 1, 9, 2, 2], 9),
        pd.Series([1, None, 1, None, 2, 2], dtype="Int64"),
        pl.Series([1.0, None, 1.0, np.nan, 2.0, 2.0]),
        pa.array(["a", None, "a", None, "b", "b"]),
    ],
)
def test_a_row_with_no_group_stands_alone(groups):
    assert firsts(groups) == [0, 1, 0, 3, 4, 4]


@pytest.mark.parametrize("fit", FITS + UNTUNED)
@pytest.mark.parametrize(
    ("groups", "error", "message"),
    [
        (GROUPS[1:], ValueError, "X has 240 rows, but groups has 239"),
        (np.c_[GROUPS, GROUPS], ValueError, "groups must be 1-D"),
        (np.zeros(240), ValueError, "only one group"),
        (pd.Series(GROUPS)[::-1], ValueError, r"groups\.loc\[X.index\]"),
        ("subject", TypeError, "groups is a str"),
        (pd.Series([[1]] * 240), TypeError, "groups must hold labels.*list"),
    ],
)
def test_bad_groups_are_refused(fit, groups, error, message):
    with pytest.raises(error, match=message):
        fit(pd.DataFrame(X), y, groups=groups)


@pytest.mark.parametrize("fit", FITS)
def test_groups_that_are_the_classes_are_refused(fit):
    with pytest.raises(ValueError, match="no group can be held out"):
        fit(X + 3 * y[:, None], y, groups=y)


@pytest.mark.parametrize("fit", naive.PROBABILISTIC_FITS)
def test_classes_that_lie_within_one_group_keep_their_share(fit):
    """Two sites share the controls, and each has a disease of its own."""
    noise, site = np.random.default_rng(0).normal(size=(1200, 6)), np.arange(600) // 300
    labels = np.where(np.arange(600) % 3 == 0, 1 + site, 0)
    with pytest.warns(UserWarning, match="class 1 lies within one of the groups"):
        model = fit(noise[:600], labels, groups=site)
    P = sm.predict_proba(model, noise[600:])
    assert np.abs(P.mean(axis=0) - [2 / 3, 1 / 6, 1 / 6]).max() < 0.1
    assert P.max(axis=1).mean() < 0.75


def test_the_error_is_never_far_worse_than_chance_and_counts_a_lone_row():
    noise, groups = np.random.default_rng(0).normal(size=(200, 10)), np.arange(200) // 25
    assert 0.4 < sm.fit(noise, groups % 2, groups=groups).error <= 0.7
    assert sm.fit(noise[:12], np.arange(12) == 0).error >= 1 / 12
