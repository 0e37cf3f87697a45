import tracemalloc
from dataclasses import replace
from functools import cache
from itertools import permutations

import dask.array as da
import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cells import cells
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit, logsumexp

import subspacemiss as sm
from subspacemiss._classifiers import explanation
from subspacemiss._kernels.rows import Rows

X, y, X_new, _ = naive.planted_classes(p=14, shift=0.5, observed=0.8)


@cache
def numeric(fit=sm.fit_ppca):
    return fit(X, y)


@cache
def clinic(width=6):
    """Three classes, told by a text column, by a product of two columns, and by gaps."""
    rng = np.random.default_rng(0)
    labels, Z = rng.choice(3, 500, p=[0.5, 0.3, 0.2]), rng.normal(size=(500, width - 1))
    Z[:, 0] += labels
    Z[:, 1] = np.where(labels == 1, np.copysign(Z[:, 1], Z[:, 2]), Z[:, 1])
    Z[rng.random(500) < 0.1 + 0.35 * labels, 3] = np.nan
    ward = np.array(["North", "South", "East"])[(labels + (rng.random(500) < 0.4)) % 3]
    frame = pd.DataFrame(naive.hide(Z, 0.9, 1)).add_prefix("x").assign(ward=ward)
    return sm.fit(frame, np.array(["a", "b", "c"])[labels]), frame


def shapley(model, row, code):
    """The mean gain of each cell, over every order in which the cells could become known."""

    @cache
    def log_odds(known):
        cols = [j for j, value in enumerate(row) if j not in known or not np.isnan(value)]
        values = np.array([row[j] if j in known else np.nan for j in cols], float)
        block = Rows(np.array([0, len(cols)]), np.array(cols, np.int32), values, len(row))
        logits = model._decide(block)[0]
        return logits[code] - logsumexp(np.delete(logits, code))

    gains = [
        np.diff([log_odds(frozenset(order[:k])) for k in range(len(row) + 1)])[np.argsort(order)]
        for order in permutations(range(len(row)))
    ]
    return np.mean(gains, axis=0)


def test_six_columns_get_their_exact_shapley_values():
    model, frame = clinic()
    rows = pd.concat([frame[frame.x3.isna()][:3], frame.dropna()[:2]])
    rows.iloc[0, 5], rows.iloc[1, 5] = "a new ward", None
    found = sm.explain(model, rows, label="c")
    assert_allclose(
        found, [shapley(model, row, 2) for row in cells(model.schema.read(rows))], atol=1e-9
    )
    assert (found.x3[:3] > 0.1).all()  # The gap speaks for the class that has most of them.


def test_ppca_gets_the_exact_values_of_its_probabilities():
    model, row = sm.fit_ppca(X[:, :4], y), np.array([0.5, -1, np.nan, 2])
    expected = np.zeros(4)
    for order in permutations(range(4)):
        known = np.argsort(order) < np.arange(5)[:, None]
        P = sm.predict_proba(model, np.where(known, row, np.nan))
        expected[list(order)] += np.diff(logit(P[:, 1])) / 24
    assert_allclose(sm.explain(model, [row], label=1)[0], expected, atol=1e-9)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("settings", "bound"), [({}, 0.15), ({"_MOST_GAINS": 0, "_COALITIONS": 0, "_LEADERS": 6}, 0.3)]
)
def test_sampled_shares_are_near_the_exact_ones(monkeypatch, settings, bound):
    model, frame = clinic(11)
    with monkeypatch.context() as patch:
        patch.setattr(explanation, "_COALITIONS", 2**11)
        exact = sm.explain(model, frame[:10])
    for name, value in settings.items():
        monkeypatch.setattr(explanation, name, value)
    found = sm.explain(model, frame[:10])
    assert 0 < relative_error(found, exact) < bound
    assert_allclose(found.sum(axis=1), exact.sum(axis=1))


@pytest.mark.parametrize("fit", [sm.fit, sm.fit_ppca])
@pytest.mark.parametrize("label", [None, 0, 2])
def test_shares_sum_to_the_log_odds_less_the_priors(fit, label):
    model, rows = numeric(fit), X_new[:8]
    codes = sm.predict(model, rows) if label is None else np.full(8, label)
    P, is_label = sm.predict_proba(model, rows), codes[:, None] == np.arange(3)
    expected = np.log(P[is_label] / P.sum(axis=1, where=~is_label))
    expected -= logit(np.bincount(y)[codes] / len(y))
    assert_allclose(sm.explain(model, rows, label=label).sum(axis=1), expected, atol=1e-7)


def test_a_certain_row_has_finite_shares():
    model = sm.fit_ppca(X, y % 2, rank=1)
    rows = 1e4 * X_new[:2]
    assert sm.predict_proba(model, rows).min(axis=1).max() == 0
    totals = sm.explain(model, rows).sum(axis=1)
    assert np.isfinite(totals).all()
    assert totals.min() > 745


def test_two_classes_get_opposite_shares():
    model = sm.fit_ppca(X, y == 0, rank=1)
    yes, no = (sm.explain(model, X_new[:3], label=label) for label in (True, False))
    assert_allclose(yes, -no, atol=1e-12)


def test_gaps_that_are_no_evidence_get_zero():
    rows = np.r_[X_new[:10], np.full((1, 14), np.nan)]
    assert_array_equal(sm.explain(numeric(), rows) == 0, np.isnan(rows))
    model, frame = clinic()
    assert not sm.explain(model, [dict.fromkeys(frame)])[0]["x3"]  # An empty row has the prior.


def test_a_model_with_no_terms_gives_zeros():
    model = numeric(sm.fit)
    calibration = model.calibration.constant(np.empty(0), np.log(np.bincount(y) / len(y)))
    shares = sm.explain(replace(model, terms=(), calibration=calibration), X_new[:3])
    assert_allclose(shares, 0, atol=1e-12)


def test_a_row_gets_the_same_shares_alone_and_again():
    model, frame = clinic(11)
    batch = sm.explain(model, frame[:4])
    assert_array_equal(sm.explain(model, frame[2:3], workers=1), batch[2:3])
    assert_array_equal(sm.explain(model, frame[3::-1], rng=np.random.default_rng(0))[::-1], batch)
    assert not np.allclose(sm.explain(model, frame[:4], rng=1), batch)


def test_a_wide_row_finds_its_columns_in_little_memory():
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    wide = rng.normal(size=(60, 2000))
    wide[:, :10] += 6 * labels[:, None]
    model = sm.fit_ppca(wide, labels, rank=1)
    sm.explain(model, wide[:1])
    tracemalloc.start()
    shares = sm.explain(model, wide[1:2])[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(np.argsort(-shares)[:10]) == set(range(10))
    assert peak < 20e6


@pytest.mark.parametrize(
    ("hold", "release"),
    [
        (lambda frame: frame, lambda frame: frame),
        (pl.from_pandas, pl.DataFrame.to_pandas),
        (lambda frame: pa.Table.from_pandas(frame, preserve_index=False), pa.Table.to_pandas),
        (lambda frame: frame.to_dict("records"), pd.DataFrame),
    ],
)
def test_a_frame_comes_back_with_its_own_columns(hold, release):
    model, frame = clinic()
    expected = pd.DataFrame(sm.explain(model, frame[:3].to_numpy()), columns=frame.columns)
    order = ["ward", "name", "x4", "x0", "x2", "x1", "x3"]
    given = hold(frame[:3].assign(name="Ann")[order])
    found = sm.explain(model, given)
    assert type(found) is type(given)
    pd.testing.assert_frame_equal(release(found), expected.assign(name=0.0)[order])


def test_a_frame_keeps_its_index_and_a_dict_gains_its_gaps():
    model, frame = clinic()
    row = frame[frame.x3.isna()][1:2]
    found = sm.explain(model, row)
    assert found.index.equals(row.index)
    assert sm.explain(model, row.dropna(axis=1).to_dict("records")) == found.to_dict("records")


@pytest.mark.parametrize(
    "hold",
    [
        naive.to_sparse,
        np.asfortranarray,
        lambda X: np.ma.array(np.nan_to_num(X, nan=9), mask=np.isnan(X)),
        lambda X: np.where(np.isnan(X), None, X).tolist(),
        lambda X: X.astype(np.float32),
    ],
)
def test_other_tables_give_an_array(hold):
    rows = X_new[:3].astype(np.float32).astype(float)
    assert_array_equal(sm.explain(numeric(), hold(rows)), sm.explain(numeric(), rows), strict=True)


def test_a_dask_array_stays_lazy():
    def fail(chunk):
        raise AssertionError

    lazy = da.from_array(X_new[:5], (2, 9))
    assert sm.explain(numeric(), lazy.map_blocks(fail, meta=X[:0])).shape == (5, 14)
    assert_array_equal(sm.explain(numeric(), lazy).compute(), sm.explain(numeric(), X_new[:5]))


@pytest.mark.parametrize("label", [3, "0", [0], np.array([0, 1]), pd.NA])
def test_an_unknown_label_is_refused(label):
    with pytest.raises(ValueError, match=r"one of the model's classes, \[0, 1, 2\]"):
        sm.explain(numeric(), X_new, label=label)


def test_a_class_that_had_no_entry_is_refused_and_spoils_no_other():
    model = sm.fit_ppca(np.where(y[:, None] == 0, np.nan, X), y, rank=1)
    with pytest.raises(ValueError, match="class 0 had an entry"):
        sm.explain(model, X_new, label=0)
    assert np.isfinite(sm.explain(model, X_new[:3])).all()


def test_other_models_are_refused():
    for model in (sm.fit_rnsc(X, y, rank=1), sm.fit_mcda(X, y, penalty=9), X):
        with pytest.raises(TypeError, match="from fit or fit_ppca"):
            sm.explain(model, X_new)
