"""EM for a mixture of factor analysers, on the observed entries of rows in standard units.

Row i has a responsibility r_ic for component c, which includes any weight of the row. A step raises

    Σ_ic r_ic log N(y_i; μ_c, W_c W_cᵀ + Ψ)
        − Σ_cj (ridge ‖w_cj − w⁰_cj‖² + 2 (μ_cj − μ⁰_cj)²) / 2ψ_j

where the density is of the observed entries alone, and the `Prior` gives the ridge, W⁰ and μ⁰.

That overfits when a component has seen each column only a few times. So, as in variational Bayes,
the parameters' own variance widens each row's posterior and adds to the noise.
"""

from typing import NamedTuple

import numpy as np

from .._data.table import entry_spans
from .._kernels.rows import Rows, offsets
from .._linalg.products import add_product, zeros
from .._linalg.subspaces import Subspaces, packed_size, solve_packed
from .._linalg.svd import sketch
from .._types import Floats, Ints
from .gaussians import Gaussians

# Each weighs as much as so many rows: the pull of a component's means toward the prior's, and of a
# column's noise toward the average.
_MEAN_RIDGE, _NOISE_RIDGE = 2.0, 20.0
# The parameters' variance may make up at most this share of the noise.
_LARGEST_PARAMETER_SHARE = 0.7
# It keeps exactly low-rank data from making every system singular.
_LEAST_NOISE = 1e-6
# A responsibility counts if it is at least this share of its row's largest.
_NEGLIGIBLE = 0.1
_COPIED_ENTRIES = 2**19


class Prior(NamedTuple):
    ridge: float
    #: What each component's own loadings lean toward. With None, all share one set.
    loadings: Floats | None = None
    means: Floats | float = 0.0
    noise_by_column: bool = False
    #: Variational Bayes has 1, and plain EM 0. Real data is not Gaussian, and wants more.
    parameter_variance: float = 2.0


class Estimate(NamedTuple):
    gaussians: Gaussians
    counts: Floats  # The responsibilities' total over each component's entries in each column
    sizes: Floats  # Their total over the rows


class Statistics(NamedTuple):
    """Sums over the rows that observe a column, weighted by responsibility.

    Each has a line for every component and column, or for every column if the loadings are shared.
    """

    zz: Floats  # E z zᵀ, packed
    yz: Floats  # y E z
    z: Floats  # E z; always by component
    powers: Floats  # (3, components, columns): of 1, y and y²
    sizes: Floats

    @classmethod
    def zero(cls, model: Gaussians) -> "Statistics":
        (c, p), (sets, _, k) = model.means.shape, model.loadings.shape
        sums = zeros(sets * p, packed_size(k)), zeros(sets * p, k), zeros(c * p, k)
        return cls(*sums, np.zeros((3, c, p)), np.zeros(c))


def hard_assignments(components: Ints, n_components: int) -> Rows:
    """Responsibilities, with a column for each component. A negative one leaves its row out."""
    indptr = offsets(components >= 0)
    return Rows(
        indptr, components[components >= 0].astype(np.int32), np.ones(indptr[-1]), n_components
    )


def soft_assignments(logs: Floats, among: Ints, n_components: int) -> Rows:
    """Responsibilities in proportion to exp(`logs`), for the components `among`.

    Each costs a solve, so the negligible ones are dropped.
    """
    odds = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -50))
    kept = odds > _NEGLIGIBLE
    shares = odds / (odds * kept).sum(axis=1, keepdims=True)
    return Rows(offsets(kept.sum(axis=1)), among[kept].astype(np.int32), shares[kept], n_components)


def first_guess(
    rows: Rows, components: Ints, n_components: int, rank: int, rng: np.random.Generator
) -> Estimate:
    """Shrunk means, and shared loadings from the SVD of the zero-filled remainder."""
    n, p = rows.shape
    cells, shape = rows.by_class(components, n_components).cols, (n_components, p)
    counts, sums = (
        np.bincount(cells, w, n_components * p).reshape(shape) for w in (None, rows.values)
    )
    means = sums / (counts + _MEAN_RIDGE)
    centred = rows.with_values(rows.values - means.take(cells))
    v: Floats = np.eye(p) if rank + 8 >= p else rng.standard_normal((p, rank + 8))
    for _ in range(1 if v.shape[1] == p else 3):
        found = sketch(centred, [], v)
        v = found.v
    entries = max(len(cells), 1)
    rate, variance = entries / (n * p), float(np.square(centred.values).sum()) / entries
    # Zero filling multiplies covariances by rate², and variances by rate.
    values = found.s[:rank] ** 2 / (n * rate**2)
    values = np.maximum(values - variance * (1 / rate - 1), values / 10)
    loadings = np.zeros((1, p, rank))
    loadings[0, :, : len(values)] = v[:, :rank] * np.sqrt(values)
    noise = max(variance / 2, _LEAST_NOISE)
    model = Gaussians(means=means, loadings=loadings, noise=noise, relative_noise=np.ones((1, p)))
    return Estimate(
        model, counts.astype(float), np.bincount(components, minlength=n_components) * 1.0
    )


class EStep:
    """The posterior of the factors under one estimate. It adds up `Statistics`, block by block."""

    def __init__(self, estimate: Estimate, prior: Prior) -> None:
        self.model = model = estimate.gaussians
        variances = _loading_variances(estimate.counts, prior)
        per_row = (estimate.counts * variances).sum(axis=1) / np.maximum(estimate.sizes, 1)
        self._ridges = model.noise * (1 + per_row)
        self._spaces: Subspaces | None = None

    def __call__(self, block: Rows, responsibilities: Rows, totals: Statistics) -> None:
        # A row is copied for each of its components, so the block is taken in parts.
        copied = offsets(block.counts * responsibilities.counts)
        for span in (
            entry_spans(copied, len(block), _COPIED_ENTRIES)
            if copied[-1] > len(block.cols)
            else [(0, len(block))]
        ):
            self._add(block.span(*span), responsibilities.span(*span), totals)

    def _add(self, block: Rows, responsibilities: Rows, totals: Statistics) -> None:
        model, (c, p) = self.model, self.model.means.shape
        self._spaces = self._spaces or model.subspaces(self._ridges)
        if (responsibilities.counts != 1).any():
            block = block.take(np.repeat(np.arange(len(block)), responsibilities.counts))
        components, weights = responsibilities.cols, responsibilities.values
        z, moments = self._spaces.moments(block, components, model.noise)

        def by_column(rows: Rows) -> tuple[Rows, Rows]:
            """Each column's weights, and its weighted values."""
            columns = rows.transpose()
            if (weights == 1).all():
                return columns.pattern, columns
            shares = weights.take(columns.cols)
            return columns.with_values(shares), columns.with_values(shares * columns.values)

        shares, values = by_column(block.by_class(components, c))
        add_product(shares, z, totals.z)
        squares = values.values**2 / shares.values
        for total, terms in zip(
            totals.powers, (shares.values, values.values, squares), strict=True
        ):
            total += shares.sums(terms).reshape(c, p)
        if len(model.loadings) < c:
            shares, values = by_column(block)
        add_product(shares, moments, totals.zz)
        add_product(values, z, totals.yz)
        totals.sizes[:] += np.bincount(components, weights, c)


def m_step(model: Gaussians, totals: Statistics, prior: Prior) -> Estimate:
    """The loadings given the old means, then the means, then the noise."""
    (c, p), (sets, _, k) = model.means.shape, model.loadings.shape
    counts, sums, squares = totals.powers
    z_sums = totals.z.reshape(c, p, k)

    def by_set(terms: Floats) -> Floats:
        return terms if sets == c else terms.sum(axis=0, keepdims=True)

    cross = totals.yz.reshape(sets, p, k) - by_set(model.means[..., np.newaxis] * z_sums)
    pull = cross
    if prior.loadings is not None:  # A component with many rows does better to lean toward zero.
        lean = prior.ridge / (1 + (counts / prior.ridge) ** 2)
        pull = cross + lean[..., np.newaxis] * prior.loadings
    loadings = solve_packed(totals.zz, prior.ridge, pull.reshape(sets * p, k)).reshape(pull.shape)
    explained = np.einsum("...k,...k->...", loadings, z_sums)
    means = (sums - explained + _MEAN_RIDGE * prior.means) / (counts + _MEAN_RIDGE)

    # Σ r E (y − μ − w·z)² at the old means, where wᵀ (Σ r E z zᵀ) w = w · (pull − ridge w).
    errors = by_set(squares - model.means * (2 * sums - counts * model.means))
    errors += np.einsum("cjk,cjk->cj", loadings, pull - 2 * cross - prior.ridge * loadings)
    errors, seen = np.maximum(errors.sum(axis=0), 0), counts.sum(axis=0)
    parameters = k / 2 * (by_set(counts) * _loading_variances(counts, prior)).sum(axis=0)
    parameters += prior.parameter_variance * (counts / (counts + _MEAN_RIDGE)).sum(axis=0)
    entries = max(seen.sum(), 1)
    share = min(parameters.sum() / entries, _LARGEST_PARAMETER_SHARE)
    noise = max(float(errors.sum() / entries + share * model.noise), _LEAST_NOISE)
    ratios = np.ones((1, p))
    if prior.noise_by_column:
        errors += share * seen * model.noise * model.relative_noise[0]
        ratios[0] = (errors / noise + _NOISE_RIDGE) / (seen + _NOISE_RIDGE)

    loadings = np.ascontiguousarray(loadings)
    model = Gaussians(means=means, loadings=loadings, noise=noise, relative_noise=ratios)
    return Estimate(model, counts, totals.sizes)


def _loading_variances(counts: Floats, prior: Prior) -> Floats:
    """The variance of one loading, over the noise."""
    rows = counts.sum(axis=0, keepdims=True) if prior.loadings is None else counts
    return prior.parameter_variance / (rows + prior.ridge)
