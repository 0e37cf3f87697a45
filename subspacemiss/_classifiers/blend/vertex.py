"""A linear score for wide tables: complete the matrix, then regress the labels on its rows.

It is MCDA with two changes. The labels are fitted after the completion, so one solve serves every
fold. And the rows are compared by the inner products of their fills, not by those products' square
root, which puts new rows and fitted ones on one scale.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._cached import cached
from ..._completion.path import Correction
from ..._completion.solver import Solver
from ..._kernels.rows import Rows, stack
from ..._linalg.products import product, transposed_product
from ..._linalg.subspaces import Subspaces, ridge_coefficients
from ..._linalg.symmetric import gram_eigh
from ..._record import shaped
from ..._tuning.likelihood import discriminant_intercepts
from ..._types import Floats, Ints
from ..gaussian_search import best_units
from ..study import Scorer, Study, Trial

# A rough completion serves as well as an exact one, so it need not converge.
_PENALTY_SHARE, _TOLERANCE, _MAX_ITER = 0.05, 1e-3, 100
# With more rows than this the score adds nothing. A row's solve costs the square of the rank.
_MOST_ROWS, _MAX_RANK = 320, 128
# As shares of the rows' mean squared length.
_RIDGES = (0.03, 0.3, 3.0)


class Vertex(Scorer, tag="vertex"):
    """A row scores `intercepts` plus its ridge fit to `loadings` times `weights`."""

    loadings: Floats = shaped("coordinates latent")
    weights: Floats = shaped("latent classes")
    intercepts: Floats = shaped("classes")

    def scores(self, rows: Rows) -> Floats:
        return product(self._space.coefficients(rows), self.weights) + self.intercepts

    @property
    def scratch(self) -> int:
        return len(self.weights)

    @cached
    def _space(self) -> Subspaces:
        return Subspaces([self.loadings], ridge=1.0)


def trials(study: Study) -> list[Trial]:
    if len(study.sample.rows) > _MOST_ROWS:
        return []
    sample, units = study.sample, best_units(study)
    loadings, spreads = _complete(study, units)
    factors, codes = ridge_coefficients(study.rows(units), loadings), sample.labels.codes
    fit = partial(_regress, loadings, spreads, study.n_classes)
    folds = [fit(factors[kept], codes[kept]) for kept in sample.kept]

    def shifted(model: Vertex, shift: Floats) -> Vertex:
        return replace(model, intercepts=model.intercepts + shift)

    def refit(i: int, shift: Floats) -> Vertex:
        return shifted(fit(factors, codes)[i], shift)

    found = []
    for i, ridge in enumerate(_RIDGES):
        scores = [
            product(factors[part.held], fold[i].weights) + fold[i].intercepts
            for part, fold in zip(sample.splits, folds, strict=True)
        ]
        shift = discriminant_intercepts(np.vstack(scores), sample.holdout.codes)
        scorers, scores = [shifted(fold[i], shift) for fold in folds], [s + shift for s in scores]
        found.append(study.judge(units, scorers, partial(refit, i, shift), scores, ridge=ridge))
    return found


def _complete(study: Study, units: str) -> tuple[Floats, Floats]:
    """The loadings of the sample and some unlabelled rows, and the roots of the singular values."""
    sample, rows = study.sample, study.rows(units)
    unlabelled = np.flatnonzero((sample.all_labels.codes < 0) & (sample.training.entries > 0))
    if len(unlabelled) and len(rows) < sample.size:
        extra = np.sort(study.rng.permutation(unlabelled)[: sample.size - len(rows)])
        rows = stack([rows, study.converter(units)(sample.table.take(extra))])
    solver = Solver(rows, study.rng, _MAX_RANK)
    penalty = _PENALTY_SHARE * solver.largest_penalty or 1.0
    z = solver.solve(penalty, _TOLERANCE, _MAX_ITER).z
    return Correction().loadings(z, penalty), np.sqrt(z.s)


def _regress(
    loadings: Floats, spreads: Floats, n_classes: int, factors: Floats, codes: Ints
) -> list[Vertex]:
    """A ridge regression of the class indicators on the rows' fills, for each of the ridges."""
    mean = factors.mean(axis=0)
    fills = (factors - mean) * spreads
    values, axes = gram_eigh(fills)
    values = np.maximum(values, 0)
    pulls = transposed_product(axes, transposed_product(fills, np.eye(n_classes)[codes]))
    models = []
    for ridge in _RIDGES:
        shrunk = pulls / (values + ridge * (values.sum() / len(fills) or 1.0))[:, np.newaxis]
        slopes = product(axes, shrunk) * spreads[:, np.newaxis]
        models.append(Vertex(loadings=loadings, weights=slopes, intercepts=-mean @ slopes))
    return models
