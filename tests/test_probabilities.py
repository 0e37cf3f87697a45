"""Probabilities and error estimates that people act on."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import subspacemiss as sm

each_fit = pytest.mark.parametrize("fit", naive.PROBABILISTIC_FITS)


def overconfidence(model, X, y):
    P = sm.predict_proba(model, X)
    return P.max(axis=1).mean() - np.mean(P.argmax(axis=1) == y)


@each_fit
def test_a_rare_class_keeps_its_share_though_the_sample_favours_it(fit, small_sample):
    rng = np.random.default_rng(0)
    y = (rng.random(30_000) < 0.005).astype(int)
    X = naive.hide(rng.normal(size=(30_000, 6)) + 0.8 * y[:, None], 0.7)
    model = fit(X[:20_000], y[:20_000])
    P = sm.predict_proba(model, X[20_000:])[:, 1]
    assert P.mean() == pytest.approx(y[:20_000].mean(), rel=0.35)
    assert P[y[20_000:] == 1].mean() > 3 * P.mean()


@each_fit
def test_noise_gives_the_prior(fit):
    rng = np.random.default_rng(0)
    X, y = naive.hide(rng.normal(size=(2000, 10)), 0.6), rng.choice(3, 1000, p=[0.7, 0.25, 0.05])
    P = sm.predict_proba(fit(X[:1000], y), X[1000:])
    assert_allclose(P.mean(axis=0), np.bincount(y) / 1000, atol=0.02)
    assert P.std(axis=0).max() < 0.06


@each_fit
@pytest.mark.parametrize(("then", "now"), [(0.95, 0.2), (0.2, 1.0)], ids=["sparser", "denser"])
def test_rows_with_other_numbers_of_entries_are_calibrated(fit, then, now):
    X, y, X_new, y_new = naive.planted_classes(1200, 30, observed=1, shift=0.3, noise=1)
    assert abs(overconfidence(fit(naive.hide(X, then), y), naive.hide(X_new, now, 1), y_new)) < 0.07


def test_the_error_of_noise_is_chance_even_if_the_sample_favours_a_class():
    rng = np.random.default_rng(0)
    tables = [(rng.normal(size=(24, 8)), rng.integers(2, size=24)) for _ in range(40)]
    assert np.mean([sm.fit(X, y).error for X, y in tables]) == pytest.approx(0.5, abs=0.05)


def test_the_error_is_that_of_the_final_model_not_of_the_samples(small_sample):
    X, y, X_new, y_new = naive.planted_classes(8000, 400, 2, observed=0.03, shift=0.4, noise=1)
    model = sm.fit(X, y)
    truth = 1 - naive.accuracy(model, X_new, y_new)
    assert model.validation["error"].min() > truth + 0.08
    assert model.error == pytest.approx(truth, abs=0.045)


def test_the_confusion_and_the_repr_show_a_rare_class_that_is_never_found():
    X, y = np.random.default_rng(0).normal(size=(400, 5)), np.arange(400) < 20
    model = sm.fit(X, y)
    assert model.confusion.tolist() == [[380, 0], [20, 0]]
    assert "error=0.05, baseline_error=0.05" in repr(model)
