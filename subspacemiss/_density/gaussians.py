"""One low-rank Gaussian for each class, and the likelihood of a row's observed entries."""

from dataclasses import replace

import numpy as np

from .._cached import cached
from .._kernels.rows import Rows
from .._linalg.products import product
from .._linalg.subspaces import Subspaces
from .._linalg.symmetric import gram_eigh
from .._record import Record, shaped
from .._types import Floats


class Gaussians(Record, tag="gaussians"):
    """Class c is N(means[c], W Wᵀ + noise I), where W is loadings[c], or the only one for all."""

    means: Floats = shaped("classes features")
    loadings: Floats = shaped("* features *")
    noise: float
    #: Extra noise variance where a class has never seen a column, and so does not know its mean.
    holes: Floats = shaped("classes features")

    @property
    def rank(self) -> int:
        return self.loadings.shape[2]

    @cached
    def spaces(self) -> Subspaces:
        if not self.holes.any():
            return Subspaces(self.loadings, self.means, self.noise).in_float32()
        weights = 1 / np.sqrt(1 + self.holes / self.noise)
        loadings = self.loadings * weights[..., np.newaxis]
        return Subspaces(loadings, self.means, self.noise, weights).in_float32()

    @cached
    def _log_weights(self) -> Floats:
        return -np.log1p(self.holes.T / self.noise) / 2

    def scores(self, block: Rows) -> Floats:
        """Log likelihoods, up to a term that the classes share."""
        fits = self.spaces.fit(block)
        scores = -(fits.squares / self.noise + fits.log_dets) / 2
        if self.holes.any():
            scores += product(block.pattern, self._log_weights)
        return scores

    def truncated(self, rank: int, inflation: float) -> "Gaussians":
        """Keep the leading principal axes, let the others join the noise, and inflate that."""
        dropped = np.square(self._principal[..., rank:]).sum(axis=2).mean()
        loadings = self._principal[..., :rank].copy()
        return replace(self, loadings=loadings, noise=float(inflation * (self.noise + dropped)))

    @cached
    def _principal(self) -> Floats:
        return np.array([product(W, gram_eigh(W)[1]) for W in self.loadings])

    def _check(self) -> None:
        if len(self.loadings) not in (1, len(self.means)) or not self.noise > 0:
            raise ValueError("the loadings do not match the classes, or the noise is not positive")
