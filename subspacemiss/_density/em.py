"""Fit probabilistic PCA by EM on the observed entries of rows in standard units.

Plain EM overfits when a class has seen each column only a few times. So the means and loadings get
ridges, their doubt widens each row's posterior and the noise, much as in variational Bayes, and the
classes share what they have learned about the directions that matter.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._columns.statistics import about_means, holes
from .._data.table import Table
from .._kernels.rows import Rows
from .._linalg.products import add_product, product, zeros
from .._linalg.subspaces import Subspaces, packed_size, solve_packed
from .._linalg.svd import sketch
from .._linalg.symmetric import gram_eigh
from .._types import Floats, Ints
from .gaussians import Gaussians

# Each of these weighs as much as so many rows: the ridge that pulls a class's means toward the
# overall mean, and the pull of its loadings toward the directions that the classes share.
_MEAN_RIDGE, _SHARING_RIDGE = 2.0, 400.0
# Twice the doubt that variational Bayes allows for, since no real class is Gaussian.
_DOUBT = 2.0
# The doubt in the parameters may make up at most this share of the noise.
_LARGEST_DOUBT = 0.7
# It keeps exactly low-rank data from making every system singular.
_LEAST_NOISE = 1e-6


class EM:
    """Steps over one training set, a pass each.

    `counts` and `sums` describe the labelled entries by class and column. `prepare` puts a block of
    the table in standard units.
    """

    def __init__(
        self,
        table: Table,
        codes: Ints,
        counts: Floats,
        sums: Floats,
        prepare: Callable[[Rows], Rows] = lambda block: block,
    ) -> None:
        self._table, self._codes, self._prepare = table, codes, prepare
        self._counts, self._sums = counts, sums
        self._sizes = np.maximum(np.bincount(codes + 1, minlength=len(counts) + 1)[1:], 1)

    def first_guess(self, rank: int, rng: np.random.Generator) -> Gaussians:
        """Shrunk class means, and shared loadings from the SVD of the zero-filled remainder."""
        rows = self._table.take(np.arange(self._table.n_rows))
        means = self._sums / (self._counts + _MEAN_RIDGE)
        centred, p = about_means(means, rows, self._codes), rows.width
        v: Floats = np.eye(p) if rank + 8 >= p else rng.standard_normal((p, rank + 8))
        for _ in range(3):
            found = sketch(centred, [], v)
            v = found.v
        entries = max(len(rows.cols), 1)
        rate, variance = entries / (len(rows) * p), float(np.square(centred.values).sum()) / entries
        # Zero filling multiplies covariances by rate², and variances by rate.
        values = found.s[:rank] ** 2 / (len(rows) * rate**2)
        values = np.maximum(values - variance * (1 / rate - 1), values / 10)
        loadings = np.zeros((1, p, rank))
        loadings[0, :, : len(values)] = v[:, :rank] * np.sqrt(values)
        noise = max(variance / 2, _LEAST_NOISE)
        return Gaussians(means=means, loadings=loadings, noise=noise, holes=self._holes(means))

    def run(self, model: Gaussians, steps: int, ridge: float, pooled: Floats | None) -> Gaussians:
        """Improve `model`. With `pooled` loadings to lean on, each class gets its own."""
        if pooled is not None and len(model.loadings) == 1:
            model = replace(model, loadings=np.repeat(pooled, len(model.means), axis=0))
        for _ in range(steps):
            model = self._step(model, ridge, pooled)
        return replace(model, holes=self._holes(model.means))

    def _step(self, model: Gaussians, ridge: float, pooled: Floats | None) -> Gaussians:
        counts, (groups, p, k) = self._counts, model.loadings.shape
        support = counts if pooled is not None else counts.sum(axis=0, keepdims=True)
        doubt = _DOUBT / (support + ridge)
        ridges = model.noise * (1 + (counts * doubt).sum(axis=1) / self._sizes)
        zz, yz, z_sums, squares = self._expectations(model, ridges)

        pull = yz.reshape(groups, p, k)
        squares = squares - np.sum(pull * model.loadings)
        if pooled is not None:  # A class with many rows does better to lean toward zero.
            pull = pull + (ridge / (1 + (support / ridge) ** 2))[..., np.newaxis] * pooled
        loadings = solve_packed(zz, ridge, pull.reshape(groups * p, k)).reshape(groups, p, k)
        explained = np.einsum("...k,...k->...", loadings, z_sums[:, :k].reshape(len(counts), p, k))
        means = (self._sums - explained) / (counts + _MEAN_RIDGE)
        if pooled is not None:
            means, loadings = _share_directions(means, loadings, counts)

        entries = max(counts.sum(), 1)
        parameters = k / 2 * (support * doubt).sum()
        parameters += _DOUBT * (counts / (counts + _MEAN_RIDGE)).sum()
        noise = squares[0] / entries + model.noise * min(parameters / entries, _LARGEST_DOUBT)
        return replace(model, means=means, loadings=loadings, noise=max(float(noise), _LEAST_NOISE))

    def _expectations(self, model: Gaussians, ridges: Floats) -> tuple[Floats, ...]:
        """Sums over each column's rows of z zᵀ, (y − mean) z and z; and the squared error."""
        (c, p), (groups, _, k), prepare = model.means.shape, model.loadings.shape, self._prepare
        spaces = Subspaces(model.loadings, model.means, ridges).in_float32()
        diagonal = np.cumsum(np.arange(1, k + 1)) - 1

        def zero() -> tuple[Floats, ...]:
            shapes = (groups * p, packed_size(k)), (groups * p, k), (c * p, k)
            return (*(zeros(*shape) for shape in shapes), np.zeros(1))

        def add(totals: tuple[Floats, ...], block: Rows, codes: Ints) -> None:
            zz, yz, z_sums, squares = totals
            if codes.min() < 0:
                block, codes = block.take(np.flatnonzero(codes >= 0)), codes[codes >= 0]
            block = prepare(block)
            z, moments = spaces.moments(block, codes, model.noise)
            centred = about_means(model.means, block, codes)
            trace = moments[:, diagonal].sum(axis=1, dtype=float)
            squares += model.noise * k * len(block) - ridges[codes] @ trace
            squares += np.square(centred.values).sum()
            by_class = centred.by_class(codes, c).transpose()
            by_group = by_class if groups == c else centred.transpose()
            add_product(by_group.pattern, moments, zz)
            add_product(by_group, z, yz)
            add_product(by_class.pattern, z, z_sums)

        return self._table.reduce(add, zero, self._codes, packed_size(k))

    def _holes(self, means: Floats) -> Floats:
        """Where a class's mean is unknown, it may be as far off as the other classes' are."""
        seen = self._counts > 0
        spread = (means**2 * seen).sum(axis=0) / np.maximum(seen.sum(axis=0) - 1, 1)
        return np.where(holes(self._counts, self._sizes), 2 * spread, 0)


def _share_directions(means: Floats, loadings: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Shrink the part of each class's vectors that lies outside the leading span of all of them."""
    c, p, k = loadings.shape
    n_shared = k + 10
    if n_shared >= min(p, c * (k + 1)):
        return means, loadings
    stacked = np.concatenate([loadings.transpose(1, 0, 2), means.T[..., np.newaxis]], axis=2)
    stacked = stacked.reshape(p, -1)
    tall = stacked if p >= stacked.shape[1] else stacked.T.copy()
    values, vectors = gram_eigh(tall)
    kept = values**2 / (values**2 + values[n_shared] ** 2 + 1e-300)
    shared = product(tall, product(vectors * kept, vectors.T))
    shared = (shared if tall is stacked else shared.T).reshape(p, c, k + 1)
    trust = (counts / (counts + _SHARING_RIDGE)).T[..., np.newaxis]
    both = (shared + trust * (stacked.reshape(p, c, k + 1) - shared)).transpose(1, 0, 2)
    return both[..., k].copy(), both[..., :k].copy()
