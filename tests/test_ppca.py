import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import subspacemiss as sm


@pytest.mark.parametrize("hole", [False, True])
def test_probabilities_follow_the_gaussian_density(hole):
    X, y, X_new, _ = naive.planted_classes(shift=0.3)
    X[hole & (y == 1), :2] = np.nan
    model = sm.fit_ppca(X, y, rank=3)
    g, rows = model.gaussians, (X_new[:20] - model.center) / model.scale
    assert (g.relative_noise != 1).any() == hole
    noises = g.noise * np.broadcast_to(g.relative_noise, g.means.shape)
    covariances = [W @ W.T + np.diag(d) for W, d in zip(g.loadings, noises, strict=True)]
    logs = [
        [naive.log_density(x, *part) for part in zip(g.means, covariances, strict=True)]
        for x in rows
    ]
    odds = np.exp(model.calibration.logits([np.array(logs)], np.isfinite(rows).sum(axis=1)))
    assert_allclose(
        sm.predict_proba(model, X_new[:20]), odds / odds.sum(axis=1, keepdims=True), atol=1e-6
    )


def test_recovers_planted_subspaces():
    y = np.arange(2000) % 2
    clean = np.where(
        y[:, None], naive.low_rank(2000, 30, 2, seed=1), naive.low_rank(2000, 30, 2, seed=2)
    )
    model = sm.fit_ppca(
        naive.hide(clean + 0.3 * np.random.default_rng(0).normal(size=clean.shape), 0.5), y
    )
    for c, W in enumerate(model.gaussians.loadings * model.scale[:, None]):
        rows = clean[y == c]
        assert (
            np.linalg.norm(naive.projector(W @ W.T, 2) - naive.projector(rows.T @ rows, 2), 2) < 0.1
        )


def test_a_small_class_borrows_the_pooled_directions():
    y = np.r_[np.zeros(300, int), np.ones(306, int)]
    X = naive.hide(naive.low_rank(606, 30, 4, 0.3) + y[:, None], 0.7)
    assert naive.accuracy(sm.fit_ppca(X[:306], y[:306]), X[306:], y[306:]) > 0.9
