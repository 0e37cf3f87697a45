"""A linear score for wide tables: complete the matrix, then regress the labels on its rows.

It is MCDA with two changes. The labels are fitted after the completion, so one solve serves every
fold. And the rows are compared by the inner products of their fills, not by those products' square
root, which puts new rows and fitted ones on one scale.
"""


import numpy as np

from ..._cached import cached
from ..._completion.path import Correction
from ..._completion.solver import Solver
from ..._kernels.rows import Rows
from ..._linalg.products import product, transposed_product
from ..._linalg.subspaces import Subspaces, ridge_coefficients
from ..._linalg.symmetric import gram_eigh
from ..._record import Record, shaped
from ..._types import Floats, Ints

_PENALTY_SHARE, _TOLERANCE, _MAX_ITER = 0.05, 1e-3, 100


class Vertex(Record, tag="vertex"):
    """A row scores `intercepts` plus its ridge fit to `loadings` times `weights`."""

    loadings: Floats = shaped("features latent")
    weights: Floats = shaped("latent classes")
    intercepts: Floats = shaped("classes")

    def scores(self, block: Rows) -> Floats:
        return product(self._space.coefficients(block), self.weights) + self.intercepts

    @cached
    def _space(self) -> Subspaces:
        return Subspaces([self.loadings], ridge=1.0)


class VertexRegression:
    """Ridge regressions of the class indicators, with their leave-one-out scores."""

    def __init__(
        self, rows: Rows, codes: Ints, n_classes: int, max_rank: int, rng: np.random.Generator
    ) -> None:
        solver = Solver(rows, rng, max_rank)
        penalty = _PENALTY_SHARE * solver.largest_penalty or 1.0
        z = solver.solve(penalty, _TOLERANCE, _MAX_ITER).z
        self._loadings = Correction().loadings(z, penalty)

        labelled = np.flatnonzero(codes >= 0)
        factors = ridge_coefficients(rows.take(labelled), self._loadings)
        self._mean = factors.mean(axis=0)
        fills = (factors - self._mean) * np.sqrt(z.s)
        values, axes = gram_eigh(fills)
        self._values, self._axes = np.maximum(values, 0), axes * np.sqrt(z.s)[:, np.newaxis]
        self._features = product(fills, axes)
        self._targets = (codes[labelled, np.newaxis] == np.arange(n_classes)).astype(float)

    def fit(self, ridge: float, copies: Ints) -> tuple[Vertex, Floats]:
        """`ridge` is a share of the rows' mean squared length. A row's `copies` leave with it."""
        n = len(self._targets)
        inverse = 1 / (self._values + ridge * (self._values.sum() / n or 1.0))
        weights = inverse[:, np.newaxis] * transposed_product(self._features, self._targets)
        prior = self._targets.mean(axis=0)
        errors = self._targets - prior - product(self._features, weights)
        leverages = 1 / n + (self._features**2 * inverse).sum(axis=1, keepdims=True)
        slopes = product(self._axes, weights).copy()
        model = Vertex(loadings=self._loadings, weights=slopes, intercepts=-self._mean @ slopes)
        return model, self._targets - prior - errors / (1 - copies[:, np.newaxis] * leverages)
