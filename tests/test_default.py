import naive
import numpy as np
import pytest

import subspacemiss as sm
from subspacemiss._tuning.likelihood import fit_coefficients, log_softmax


def test_neighbours_find_classes_with_several_modes():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (2000, 2))
    y = np.floor(1.2 * X @ [[1, -1], [1, 1]]).sum(axis=1).astype(int) % 2  # A tilted chessboard
    model = sm.fit(X[:1500], y[:1500])
    assert model.weights["neighbours"] > 0.2
    assert naive.accuracy(model, X[1500:], y[1500:]) > 0.8
    assert "neighbours" in repr(model)


def test_a_score_without_weight_is_not_kept():
    X = np.random.default_rng(0).normal(size=(1500, 8))
    model = sm.fit(X, (X[:, 0] > 0.5) ^ (X[:, 1] > 0))
    assert "trees" in model.weights
    assert min(model.weights.values()) > 0
    assert [term.name for term in model.terms] == list(model.weights)
    assert set(model.weights) < set(model.validation["score"])


def test_chooses_the_units():
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    X = naive.hide(rng.normal(size=(300, 60)) + 0.7 * np.outer(y, np.arange(60) < 8), 0.7)
    assert sm.fit(X * np.where(np.arange(60) < 8, 1e-3, 1), y).units != "common"
    # Most columns vary rarely, like the pixels at an image's edge.
    X[:, 8:] *= rng.random((300, 52)) < 0.02
    assert sm.fit(X, y).units == "common"


def test_the_error_estimate_is_not_flattered():
    estimates = []
    for seed in range(12):
        X = naive.hide(np.random.default_rng(seed).normal(size=(40, 30)), 0.6, seed)
        estimates.append(sm.fit(X, np.arange(40) % 2).error)
    assert np.mean(estimates) > 0.45


def test_the_error_estimate_tracks_the_error():
    X, y, X_new, y_new = naive.planted_classes(1500, 12, observed=0.4, shift=0.5, noise=1)
    model = sm.fit(X, y)
    assert model.error == pytest.approx(1 - naive.accuracy(model, X_new, y_new), abs=0.04)
    assert np.isnan(sm.fit(X[:2], [0, 1]).error)


def test_unlabelled_rows_are_learned_from():
    X, y, X_new, y_new = naive.planted_classes(300, 200, observed=0.15, shift=0.6, noise=1)
    model = sm.fit(X, np.ma.array(y, mask=np.arange(300) >= 18))
    assert naive.accuracy(model, X_new, y_new) > naive.accuracy(
        sm.fit(X[:18], y[:18]), X_new, y_new
    )


@pytest.mark.parametrize("fit", [sm.fit, sm.fit_ppca])
def test_rows_beyond_the_sample_are_learned_from(fit, small_sample):
    X, y, X_new, y_new = naive.planted_classes(4000, 60, observed=0.15, shift=0.3, noise=1)
    assert (
        naive.accuracy(fit(X, y), X_new, y_new)
        > naive.accuracy(fit(X[:small_sample], y[:small_sample]), X_new, y_new) + 0.04
    )


def test_blend_weights_recover_planted_ones():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3, 20_000, 3))
    probabilities = np.exp(log_softmax(1.5 * scores[0] + 0.5 * scores[1] - scores[2] / 10))
    codes = (rng.random((20_000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    found = fit_coefficients(scores, codes, np.ones(20_000), np.zeros(3), 0.0)
    assert found == pytest.approx([1.5, 0.5, 0], abs=0.05)


@pytest.mark.parametrize("censored", [False, True])
def test_the_gaps_count_only_when_they_tell_the_class(censored):
    rng, y = np.random.default_rng(0), np.arange(1200) % 2
    X = rng.normal(size=(1200, 10)) + 0.8 * y[:, None]
    X = np.where(X > 1.2, X, np.nan) if censored else naive.hide(X, 0.25)
    model = sm.fit(X[:800], y[:800])
    assert ("patterns" in model.weights) == censored
    new = 800 + np.flatnonzero(~np.isnan(X[800:]).all(axis=1))
    assert naive.accuracy(model, X[new], y[new]) > (0.76 if censored else 0.68)


def test_a_hole_in_one_class_leaves_the_others_their_gaps():
    rng, y = np.random.default_rng(0), np.append(np.arange(600) % 2, 10 * [2])
    X = rng.normal(size=(610, 5))
    X[rng.random(610) > np.array([0.03, 0.97, 0])[y], 0] = np.nan
    assert naive.accuracy(sm.fit(X[300:], y[300:]), X[:300], y[:300]) > 0.9


def test_the_error_estimate_counts_empty_rows():
    X, y, _, _ = naive.planted_classes(300, c=2, shift=3)
    X[np.flatnonzero(y)[:60]] = np.nan
    assert sm.fit(X, y).error == pytest.approx(0.2, abs=0.01)
