"""The low-rank Gaussians and their EM, against dense formulas."""

from dataclasses import replace

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from subspacemiss._data.table import RowsTable
from subspacemiss._density import em
from subspacemiss._density.em import EStep, Estimate, Prior, Statistics, m_step
from subspacemiss._density.fitting import run_em
from subspacemiss._density.gaussians import Gaussians
from subspacemiss._kernels.rows import gather

C, P = 3, 13
MEAN_RIDGE, NOISE_RIDGE = 1.5, 7.0
each_sharing = pytest.mark.parametrize("sets", [1, C], ids=["shared", "own"])
each_noise = pytest.mark.parametrize("noises", [0, 1, C], ids=["even", "by column", "by both"])
# Above eight directions, the Gram matrices are summed in float32.
each_rank = pytest.mark.parametrize("rank", [0, 1, 3, 10])


@pytest.fixture(autouse=True)
def _settings(monkeypatch):
    monkeypatch.setattr(em, "_MEAN_RIDGE", MEAN_RIDGE)
    monkeypatch.setattr(em, "_NOISE_RIDGE", NOISE_RIDGE)
    monkeypatch.setattr(em, "_LARGEST_PARAMETER_SHARE", np.inf)


def planted(n, sets, noises, rank):
    """Gaussians, and rows that range from empty to complete."""
    rng = np.random.default_rng([n, sets, noises, rank])
    model = Gaussians(
        means=rng.normal(size=(C, P)),
        loadings=rng.normal(size=(sets, P, rank)),
        noise=0.7,
        relative_noise=rng.uniform(0.3, 3, (noises, P)) if noises else np.ones((1, P)),
    )
    X = model.means[np.arange(n) % C] + naive.low_rank(n, P, 2, noise=0.8)
    return model, naive.hide(X, np.linspace(0, 1, n)[:, np.newaxis]), rng


def dense_gaussian(model, component):
    mean, W, noises = naive.gaussian(model, component)
    return mean, W @ W.T + np.diag(noises)


def sparse(responsibilities):
    return gather(responsibilities, responsibilities == 0)


def step(X, responsibilities, estimate, prior):
    e_step, totals = EStep(estimate, prior), Statistics.zero(estimate.gaussians)
    for block in (slice(17), slice(0), slice(17, None)):
        e_step(gather(X[block]), sparse(responsibilities[block]), totals)
    return m_step(estimate.gaussians, totals, prior)


@each_sharing
@each_noise
@each_rank
def test_log_density(sets, noises, rank):
    model, X, rng = planted(12, sets, noises, rank)
    expected, among = naive.log_densities(model, X), rng.integers(2, size=(12, 1)) + np.arange(2)
    tolerance = 1e-3 if rank > 8 else 1e-9
    assert_allclose(model.log_density(gather(X)), expected, atol=tolerance)
    expected = np.take_along_axis(expected, among, axis=1)
    assert_allclose(model.log_density(gather(X), among), expected, atol=tolerance)


@each_sharing
@each_noise
@each_rank
def test_conditional(sets, noises, rank):
    model, X, _ = planted(12, sets, noises, rank)
    means, variances = model.conditional(gather(X), 2)
    seen, (mean, W, noise) = ~np.isnan(X), naive.gaussian(model, 2)
    assert_array_equal(means[seen], X[seen])
    for i, x in enumerate(X):
        expected, covariance = naive.conditional(x, *dense_gaussian(model, 2))
        assert_allclose(means[i], expected, atol=1e-3 if rank > 8 else 1e-9)
        # It leaves out the factors' correlations, so it is exact for a single factor.
        uncorrelated = W**2 @ naive.factor_posterior(x, mean, W, noise)[1].diagonal() + noise
        expected = covariance.diagonal() if rank < 2 else uncorrelated * ~seen[i]
        assert_allclose(variances[i], expected, rtol=1e-4, atol=1e-9)


@each_noise
@each_rank
@pytest.mark.parametrize("row", [0, 2])
def test_draws_have_the_conditional_moments(noises, rank, row):
    model, X, rng = planted(5, C, noises, rank)
    n, seen = 10_000, ~np.isnan(X[row])
    draws = model.draw(gather(np.tile(X[row], (n, 1))), 1, rng)
    assert (draws[:, seen] == X[row, seen]).all()
    mean, covariance = naive.conditional(X[row], *dense_gaussian(model, 1))
    white = np.linalg.solve(
        np.linalg.cholesky(covariance[~seen][:, ~seen]), (draws - mean).T[~seen]
    )
    assert_allclose(white.mean(axis=1), 0, atol=5 / np.sqrt(n))
    assert_allclose(np.cov(white), np.eye(len(white)), atol=5 * np.sqrt(2 / n))


@each_noise
@each_rank
def test_a_block_of_no_rows(noises, rank):
    model, X, rng = planted(2, C, noises, rank)
    block = gather(X[:0])
    assert model.log_density(block).shape == (0, C)
    assert model.log_density(block, np.zeros((0, 2), int)).shape == (0, 2)
    assert np.shape([*model.conditional(block, 0), model.draw(block, 0, rng)]) == (3, 0, P)


@pytest.mark.parametrize("rank", [0, 2, 5])
def test_truncation_keeps_the_leading_axes_and_the_total_variance(rank):
    model = planted(2, 1, 0, 5)[0]
    short, (W,) = model.truncated(rank), model.loadings
    u, s, _ = np.linalg.svd(W)
    kept = u[:, :rank] * s[:rank]
    assert_allclose(short.loadings[0] @ short.loadings[0].T, kept @ kept.T, atol=1e-9)
    assert dense_gaussian(short, 0)[1].trace() == pytest.approx(dense_gaussian(model, 0)[1].trace())


@each_sharing
@each_rank
@pytest.mark.parametrize("noise_by_column", [False, True])
@pytest.mark.parametrize("parameter_variance", [0.0, 1.3])
def test_one_em_step(sets, rank, noise_by_column, parameter_variance):
    model, X, rng = planted(40, sets, int(noise_by_column), rank)
    X[:, 4] = np.nan
    shares = rng.dirichlet(np.ones(C), 40) * (rng.random((40, C)) < 0.7)
    responsibilities = shares * rng.choice([0, 0.5, 1, 3], (40, 1))  # With the rows' weights
    start = Estimate(model, rng.uniform(1, 9, (C, P)), rng.uniform(9, 20, C))
    prior = Prior(
        ridge=4.0,
        loadings=rng.normal(size=(1, P, rank)) if sets == C else None,
        means=rng.normal(size=(C, P)),
        noise_by_column=noise_by_column,
        parameter_variance=parameter_variance,
    )
    found, counts, sizes = step(X, responsibilities, start, prior)
    means, loadings, noises = naive.em_step(
        X, responsibilities, start, prior, MEAN_RIDGE, NOISE_RIDGE
    )
    assert_allclose(found.means, means, atol=1e-4)
    assert_allclose(found.loadings, loadings, atol=1e-4)
    assert_allclose(found.noise * found.relative_noise[0], noises, rtol=1e-4)
    assert_allclose(counts, responsibilities.T @ ~np.isnan(X))
    assert_allclose(sizes, responsibilities.sum(axis=0))


def test_a_weight_counts_as_so_many_copies():
    model, X, rng = planted(30, 1, 1, 3)
    start, prior = Estimate(model, np.ones((C, P)), np.ones(C)), Prior(4.0, noise_by_column=True)
    shares, copies = rng.dirichlet(np.ones(C), 30), rng.integers(4, size=30)
    weighted = step(X, shares * copies[:, np.newaxis], start, prior).gaussians
    copied = step(X.repeat(copies, axis=0), shares.repeat(copies, axis=0), start, prior).gaussians
    assert_allclose(naive.log_densities(weighted, X), naive.log_densities(copied, X), rtol=1e-6)


@each_sharing
@pytest.mark.parametrize("noise_by_column", [False, True])
def test_plain_em_never_lowers_the_likelihood(sets, noise_by_column, monkeypatch):
    monkeypatch.setattr(em, "_MEAN_RIDGE", 1e-12)
    monkeypatch.setattr(em, "_NOISE_RIDGE", 0.0)
    model, X, rng = planted(150, sets, 0, 2)
    rows, weights = gather(X), rng.uniform(0.5, 2, 150)
    prior = Prior(
        1e-12,
        np.zeros((1, P, 2)) if sets == C else None,
        noise_by_column=noise_by_column,
        parameter_variance=0.0,
    )

    def assign(estimate, block, codes):
        shares = softmax(estimate.gaussians.log_density(block), axis=1)
        return block, sparse(shares * weights[:, np.newaxis])

    estimate = Estimate(replace(model, means=model.means / 3), np.ones((C, P)), np.ones(C))
    likelihoods = []
    for _ in range(25):
        likelihoods.append(weights @ logsumexp(estimate.gaussians.log_density(rows), axis=1))
        estimate = run_em(RowsTable(rows), None, assign, estimate, prior, 1)
    assert np.diff(likelihoods).min() > 0


def test_assignments(monkeypatch):
    monkeypatch.setattr(em, "_NEGLIGIBLE", 0.1)
    hard = em.hard_assignments(np.array([2, -1, 0]), 3)
    assert_array_equal(hard.put(np.zeros((3, 3))), [[0, 0, 1], [0, 0, 0], [1, 0, 0]])
    soft = em.soft_assignments(np.log([[3, 1], [1, 99]]) - 1e4, np.array([[1, 2], [0, 1]]), 3)
    assert_allclose(soft.put(np.zeros((2, 3))), [[0, 0.75, 0.25], [0, 1, 0]])
