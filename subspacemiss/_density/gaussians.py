"""Low-rank Gaussians, and what each says of a row's observed entries and of its gaps."""

from dataclasses import replace
from typing import Self

import numpy as np

from .._cached import cached
from .._kernels.rows import Rows
from .._linalg.products import product
from .._linalg.subspaces import Subspaces, packed_diagonal
from .._linalg.symmetric import gram_eigh
from .._record import Record, shaped
from .._types import Floats, Ints


class Gaussians(Record, tag="gaussians"):
    """Component c is N(means[c], W Wᵀ + noise diag(r)), for W = loadings[c], r = relative_noise[c].

    Either of those two may have a single entry, which all components share.
    """

    means: Floats = shaped("components coordinates")
    loadings: Floats = shaped("* coordinates *")
    noise: float = shaped("", values="positive")
    relative_noise: Floats = shaped("* coordinates", values="positive")

    @property
    def rank(self) -> int:
        return self.loadings.shape[2]

    def subspaces(self, ridges: Floats | float) -> Subspaces:
        """The loadings, weighted so that every column has the same noise."""
        if self._is_isotropic:
            return Subspaces(self.loadings, self.means, ridges).in_float32()
        weights = self.relative_noise**-0.5
        loadings = self.loadings * weights[..., np.newaxis]
        return Subspaces(loadings, self.means, ridges, weights).in_float32()

    def log_density(self, block: Rows, among: Ints | None = None) -> Floats:
        """Of each row's observed entries, under each component.

        `among`, (rows, n), restricts each row to a run of n consecutive components.
        """
        fits, entries = self._spaces.fit(block, among=among), block.counts[:, np.newaxis]
        log_dets = fits.log_dets + (entries - self.rank) * np.log(self.noise)
        if not self._is_isotropic:
            scales = product(block.pattern, self._log_relative_noise)
            if among is not None and len(self.relative_noise) > 1:
                scales = np.take_along_axis(scales, among, axis=1)
            log_dets += scales
        return -(fits.squares / self.noise + log_dets + entries * np.log(2 * np.pi)) / 2

    def fill(self, block: Rows, component: int) -> Floats:
        """The rows, with the conditional mean in each gap."""
        z = self.factors(block, np.full(len(block), component))
        return block.put(product(z, self._parts(component)[0].T) + self.means[component])

    def conditional(self, block: Rows, component: int) -> tuple[Floats, Floats]:
        """The mean and variance of every cell, given its row's observed entries.

        The variance leaves out the factors' correlations, which are small along principal axes.
        """
        W, noises = self._parts(component)
        z, moments = self._spaces.moments(block, np.full(len(block), component), self.noise)
        spread = np.maximum(moments[:, packed_diagonal(self.rank)] - z**2, 0)
        means, variances = product(z, W.T) + self.means[component], product(spread, W.T**2) + noises
        return block.put(means), block.with_values(np.zeros(len(block.cols))).put(variances)

    def draw(self, block: Rows, component: int, rng: np.random.Generator) -> Floats:
        """The rows, with their gaps drawn from the conditional distribution.

        By Matheron's rule: draw whole rows, then correct them by what they get wrong.
        """
        W, noises = self._parts(component)
        z = rng.standard_normal((len(block), self.rank))
        noise = np.sqrt(noises) * rng.standard_normal(block.shape)
        cells = np.repeat(np.arange(len(block)), block.counts), block.cols
        errors = block.with_values(block.values - (product(z, W.T) + noise)[cells])
        z += self.factors(errors, np.full(len(block), component))
        return block.put(product(z, W.T) + self.means[component] + noise)

    def factors(self, block: Rows, components: Ints) -> Floats:
        """The posterior mean of each row's factors, under its own one of the `components`."""
        return self._spaces.coefficients(block, components)

    def truncated(self, rank: int, inflation: float = 1.0) -> Self:
        """Keep the leading principal axes, let the others join the noise, and inflate that."""
        dropped = np.square(self._principal[..., rank:]).sum(axis=2).mean()
        loadings = self._principal[..., :rank].copy()
        return replace(self, loadings=loadings, noise=float(inflation * (self.noise + dropped)))

    def inflated(self, inflation: float) -> Self:
        return replace(self, noise=float(inflation * self.noise))

    def _parts(self, component: int) -> tuple[Floats, Floats]:
        """One component's loadings, and the noise of each of its columns."""
        W, ratios = (part[component % len(part)] for part in (self.loadings, self.relative_noise))
        return W, self.noise * ratios

    @cached
    def _spaces(self) -> Subspaces:
        return self.subspaces(self.noise)

    @cached
    def _is_isotropic(self) -> bool:
        return bool((self.relative_noise == 1).all())

    @cached
    def _log_relative_noise(self) -> Floats:
        return np.log(self.relative_noise.T)

    @cached
    def _principal(self) -> Floats:
        return np.array([product(W, gram_eigh(W)[1]) for W in self.loadings])

    def _check(self) -> None:
        if {len(self.loadings), len(self.relative_noise)} - {1, len(self.means)}:
            raise ValueError("the loadings or the noise do not match the components")
