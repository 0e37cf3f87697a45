"""`fit` on columns as they really come."""

import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import subspacemiss as sm


def shop(n=500):
    rng = np.random.default_rng(0)
    region = rng.choice(["coast", "hills", "plain", "city"], n)
    member, spend = rng.random(n) < 0.4, rng.lognormal(3, 1, n)
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=n), "D")
    risk = 2.0 * np.isin(region, ["hills", "city"]) + 2 * member + (joined.year > 2020) * 2.0
    frame = pd.DataFrame({"region": region, "member": member, "spend": spend, "joined": joined})
    frame["region"] = frame.region.mask(rng.random(n) < 0.05)
    return frame, (risk + 0.3 * rng.normal(size=n) > 3).astype(int)


FRAME, LABELS = shop()


def test_text_booleans_and_dates_are_all_used():
    assert naive.accuracy(sm.fit(FRAME[:300], LABELS[:300]), FRAME[300:], LABELS[300:]) > 0.95


@pytest.mark.parametrize(
    "hold",
    [
        lambda f: f.astype({"region": object}),
        lambda f: f.astype({"region": "category", "member": "boolean"}),
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda f: f.to_dict("records"),
    ],
)
def test_every_container_gives_the_same_probabilities(hold):
    expected = sm.predict_proba(sm.fit(FRAME, LABELS), FRAME)
    assert_allclose(sm.predict_proba(sm.fit(hold(FRAME), LABELS), hold(FRAME)), expected, atol=1e-9)


@pytest.mark.parametrize("levels", [["a", "b"], ["a", "b", "c", "d"]])
def test_a_level_never_seen_says_little(levels):
    rng = np.random.default_rng(0)
    codes = rng.integers(len(levels), size=400)
    frame = pd.DataFrame({"kind": np.array(levels)[codes], "size": rng.normal(size=400)})
    model = sm.fit(frame, (codes % 2) ^ (rng.random(400) < 0.05))
    P = sm.predict_proba(model, [{"kind": kind, "size": 0.0} for kind in ("a", "b", "new")])
    assert P[0, 0] > 0.85 < P[1, 1]
    assert P[2].max() < 0.7


def test_names_row_numbers_and_time_stamps_do_no_harm():
    X, y, X_new, y_new = naive.planted_classes(300, 12, 2, shift=0.4, noise=1)
    frame = pd.DataFrame(np.vstack([X, X_new])).add_prefix("x")
    frame["name"], frame["row"] = [f"person {i}" for i in range(600)], np.arange(600)
    frame["seen"] = pd.date_range("2024-01-01", periods=600, freq="h")
    plain = naive.accuracy(sm.fit(X, y), X_new, y_new)
    assert naive.accuracy(sm.fit(frame[:300], y), frame[300:], y_new) > plain - 0.03


def test_skewed_amounts_do_as_well_as_their_logarithms():
    X, y, X_new, y_new = naive.planted_classes(400, 20, shift=0.4)
    model = sm.fit(np.exp(1.2 * X), y)
    assert model.units == "ranks"
    plain = naive.accuracy(sm.fit(X, y), X_new, y_new)
    assert naive.accuracy(model, np.exp(1.2 * X_new), y_new) > plain - 0.02


def test_a_column_that_one_class_never_shows_is_evidence():
    X, y = naive.hide(np.random.default_rng(0).normal(size=(500, 20)), 0.8), np.arange(500) % 2
    X[y == 1, :3] = np.nan
    assert naive.accuracy(sm.fit(X[:200], y[:200]), X[200:], y[200:]) > 0.97


@pytest.mark.parametrize("hidden", [1, 3, 8])
def test_clear_values_win_if_that_class_shows_the_column_later(hidden):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(size=(400, 20)) + 1.5 * np.outer(y, np.arange(20) >= 8)
    X[:200][y[:200] == 1, :hidden] = np.nan
    assert naive.accuracy(sm.fit(X[:200], y[:200]), X[200:], y[200:]) > 0.93


def test_more_rows_keep_helping_classes_with_several_modes(small_sample):
    rng = np.random.default_rng(0)
    modes = rng.integers(12, size=9000)
    X = naive.hide(0.6 * rng.normal(size=(12, 30))[modes] + rng.normal(size=(9000, 30)), 0.6)
    few, many = (sm.fit(X[:n], modes[:n] % 2) for n in (small_sample, 7000))
    accuracies = [naive.accuracy(model, X[7000:], modes[7000:] % 2) for model in (few, many)]
    assert accuracies[1] > accuracies[0] + 0.04


def test_mixtures_earn_a_weight_where_classes_have_several_shapes():
    modes = np.arange(4000) % 8
    X = np.choose(modes[:, None], [naive.low_rank(4000, 60, 8, 1.5, seed) for seed in range(8)])
    model = sm.fit(naive.hide(X, 0.5), modes % 2)
    assert model.weights["mixtures"] > 0.2
    losses = pd.DataFrame(model.validation).groupby("score").loss.min()
    assert losses["mixtures"] < losses["per-class"]
