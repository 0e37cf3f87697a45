"""Slow, obvious versions of the algorithms, and planted data."""

import math

import numpy as np
import scipy.sparse
import scipy.stats

import subspacemiss as sm

FITS = [sm.fit, sm.fit_rnsc, sm.fit_mcda, sm.fit_ppca]
PROBABILISTIC_FITS = [sm.fit, sm.fit_mcda, sm.fit_ppca]


def hide(X, observed, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < observed, X, np.nan)


def low_rank(n, p, rank, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, rank)) @ rng.normal(size=(rank, p)) + noise * rng.normal(size=(n, p))


def planted_classes(n=150, p=24, c=3, observed=0.6, shift=1.0, noise=0.5, seed=0):
    """Training and test halves. Each class has a mean and a plane of its own."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(2 * n) % c)
    means, planes = shift * rng.normal(size=(c, p)), 0.6 * rng.normal(size=(c, 2, p))
    X = means[y] + np.einsum("nk,nkp->np", rng.normal(size=(2 * n, 2)), planes[y])
    X = hide(X + noise * rng.normal(size=X.shape), observed, seed + 1)
    return X[:n], y[:n], X[n:], y[n:]


def accuracy(model, X, y):
    return np.mean(sm.predict(model, X) == y)


def outputs(model, X):
    """The finest-grained thing that a result says about rows."""
    if isinstance(model, sm.Completion):
        return np.asarray(sm.impute(model, X))
    return (sm.residuals if isinstance(model, sm.RNSCModel) else sm.predict_proba)(model, X)


def to_sparse(X):
    rows, cols = np.nonzero(~np.isnan(X))
    return scipy.sparse.coo_array((X[rows, cols], (rows, cols)), X.shape)


def second_moment(X, delta=None):
    Z, seen = np.nan_to_num(X), (~np.isnan(X)).astype(float)
    sums = Z.T @ Z
    if delta is None:
        return sums / np.maximum(seen.T @ seen, 1)
    n_rows = seen.any(axis=1).sum() / (1 - (1 - delta) ** X.shape[1])
    return (sums + (delta - 1) * np.diag(np.diag(sums))) / (delta**2 * n_rows)


def projector(matrix, rank):
    basis = np.linalg.eigh(matrix)[1][:, -rank:]
    return basis @ basis.T


def residuals(bases, X):
    out = np.empty((len(X), len(bases)))
    for i, x in enumerate(X):
        seen = ~np.isnan(x)
        for c, basis in enumerate(bases):
            weights = np.linalg.lstsq(basis[seen], x[seen], rcond=None)[0]
            out[i, c] = np.linalg.norm(x[seen] - basis[seen] @ weights)
    return out


def objective(X, Z, penalty):
    return np.nansum((X - Z) ** 2) / 2 + penalty * np.linalg.svd(Z, compute_uv=False).sum()


def mm_complete(X, penalty, steps):
    Z = np.zeros(X.shape)
    for _ in range(steps):
        u, s, vt = np.linalg.svd(np.where(np.isnan(X), Z, X), full_matrices=False)
        Z = (u * np.maximum(s - penalty, 0)) @ vt
    return Z


def log_density(x, mean, covariance):
    seen = ~np.isnan(x)
    return scipy.stats.multivariate_normal.logpdf(
        x[seen], mean[seen], covariance[np.ix_(seen, seen)]
    )


def calibration_error(probabilities, y):
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    bins = np.minimum(confidence * 10, 9).astype(int)
    return np.abs(np.bincount(bins, right - confidence)).sum() / len(y)


def gaussian(model, component):
    """The mean, the loadings and each column's noise of one of the `Gaussians`."""
    W, ratios = (part[component % len(part)] for part in (model.loadings, model.relative_noise))
    return model.means[component], W, model.noise * ratios


def log_densities(model, X):
    out = np.zeros((len(X), len(model.means)))
    for c in range(len(model.means)):
        mean, W, noises = gaussian(model, c)
        for i in np.flatnonzero(~np.isnan(X).all(axis=1)):
            out[i, c] = log_density(X[i], mean, W @ W.T + np.diag(noises))
    return out


def factor_posterior(x, mean, W, noises, precision=1.0):
    """The mean and covariance of z, where x = mean + W z + noise and z ~ N(0, I / precision)."""
    seen = ~np.isnan(x)
    weighted = W[seen].T / noises[seen]
    covariance = np.linalg.inv(weighted @ W[seen] + precision * np.eye(W.shape[1]))
    return covariance @ weighted @ (x - mean)[seen], covariance


def conditional(x, mean, covariance):
    """The mean and covariance of a whole row, given its observed entries."""
    seen = ~np.isnan(x)
    gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
    return mean + gain @ (x - mean)[seen], covariance - gain @ covariance[seen]


def em_step(X, responsibilities, estimate, prior, mean_ridge, noise_ridge):
    """The means, loadings and columns' noise after one step, entry by entry."""
    model, old_counts, old_sizes = estimate
    (c, p), (sets, _, k) = model.means.shape, model.loadings.shape
    counts = responsibilities.T @ ~np.isnan(X)

    def loading_variances(counts):
        rows = counts if prior.loadings is not None else np.tile(counts.sum(axis=0), (c, 1))
        return prior.parameter_variance / (rows + prior.ridge)

    precisions = 1 + (old_counts * loading_variances(old_counts)).sum(axis=1) / old_sizes
    entries = []
    for i, m in zip(*np.nonzero(responsibilities), strict=True):
        z, spread = factor_posterior(X[i], *gaussian(model, m), precisions[m])
        for j in np.flatnonzero(~np.isnan(X[i])):
            entries.append((m, j, responsibilities[i, m], X[i, j], z, spread))

    zz, yz = np.tile(prior.ridge * np.eye(k), (sets, p, 1, 1)), np.zeros((sets, p, k))
    if prior.loadings is not None:
        yz += (prior.ridge / (1 + (counts / prior.ridge) ** 2))[..., None] * prior.loadings
    for m, j, r, y, z, spread in entries:
        zz[m % sets, j] += r * (spread + np.outer(z, z))
        yz[m % sets, j] += r * (y - model.means[m, j]) * z
    loadings = np.linalg.solve(zz, yz[..., None])[..., 0]

    sums, errors = np.zeros((c, p)) + mean_ridge * prior.means, np.zeros(p)
    for m, j, r, y, z, spread in entries:
        w = loadings[m % sets, j]
        sums[m, j] += r * (y - w @ z)
        errors[j] += r * ((y - model.means[m, j] - w @ z) ** 2 + w @ spread @ w)

    of_means = prior.parameter_variance / (counts + mean_ridge)
    share = (counts * (k / 2 * loading_variances(counts) + of_means)).sum() / counts.sum()
    noises = np.full(p, errors.sum() / counts.sum() + share * model.noise)
    if prior.noise_by_column:
        seen = counts.sum(axis=0)
        errors += share * seen * gaussian(model, 0)[2]
        noises = (errors + noise_ridge * noises) / (seen + noise_ridge)
    return sums / (counts + mean_ridge), loadings, noises


def pattern_likelihoods(is_seen, rates, sizes, random_share):
    """For each class, of one whole pattern: its prototypes' mean, plus that of a random rate."""
    each = np.where(is_seen, rates, 1 - rates).prod(axis=1)
    at_random = 1 / ((len(is_seen) + 1) * math.comb(len(is_seen), sum(is_seen)))
    classes = np.split(each, np.cumsum(sizes)[:-1])
    return np.array([part.mean() for part in classes]) + random_share * at_random


def neighbour_likelihoods(x, means, variances, sizes):
    seen = ~np.isnan(x)
    each = scipy.stats.norm.pdf(x[seen], means[:, seen], np.sqrt(variances[:, seen])).prod(axis=1)
    return np.array([part.mean() for part in np.split(each, np.cumsum(sizes)[:-1])])


def ridge_scores(features, targets, new, share):
    """Centred ridge regression, whose ridge is a `share` of the rows' mean squared length."""
    features, new = features - features.mean(axis=0), new - features.mean(axis=0)
    inner = features @ features.T
    ridge = share * inner.diagonal().mean()
    return new @ features.T @ np.linalg.solve(inner + ridge * np.eye(len(inner)), targets)
