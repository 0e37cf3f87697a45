"""Steps of EM over a table, a pass each."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.table import Table
from .._kernels.rows import Rows
from .._linalg.products import product
from .._linalg.subspaces import packed_size
from .._linalg.symmetric import gram_eigh
from .._types import Floats, Ints
from .em import EStep, Estimate, Prior, Statistics, hard_assignments, m_step

# The components share so many directions more than each has, with the weight of so many rows.
_MORE_SHARED, _SHARING_RIDGE = 24, 400.0

#: From an estimate, a block and its rows' codes: the rows to learn from, and responsibilities.
Assign = Callable[[Estimate, Rows, Ints], tuple[Rows, Rows]]


def by_code(estimate: Estimate, block: Rows, codes: Ints) -> tuple[Rows, Rows]:
    """A row's code is its component."""
    return block, hard_assignments(codes, len(estimate.sizes))


def run_em(
    table: Table, codes: Ints | None, assign: Assign, start: Estimate, prior: Prior, steps: int
) -> Estimate:
    """A few steps: stopping early is part of the regularisation."""
    estimate, model = start, start.gaussians
    if prior.loadings is not None and len(model.loadings) < len(model.means):
        own = np.repeat(model.loadings, len(model.means), axis=0)
        estimate = start._replace(gaussians=replace(model, loadings=own))
    for _ in range(steps):
        estimate = m_step(estimate.gaussians, _totals(table, codes, assign, estimate, prior), prior)
    return estimate if prior.loadings is None else share_directions(estimate)


def share_directions(estimate: Estimate) -> Estimate:
    """Shrink the part of each component's vectors that lies outside the leading span of all."""
    model = estimate.gaussians
    c, p, k = model.loadings.shape
    n_shared = k + _MORE_SHARED
    if n_shared >= min(p, c * (k + 1)):
        return estimate
    own = np.concatenate(
        [model.loadings.transpose(1, 0, 2), model.means.T[..., np.newaxis]], axis=2
    )
    is_tall = p >= c * (k + 1)
    tall = own.reshape(p, -1) if is_tall else own.reshape(p, -1).T.copy()
    values, vectors = gram_eigh(tall)
    kept = values**2 / (values**2 + values[n_shared] ** 2 + 1e-300)
    shared = product(tall, product(vectors * kept, vectors.T))
    shared = (shared if is_tall else shared.T).reshape(own.shape)
    trust = (estimate.counts / (estimate.counts + _SHARING_RIDGE)).T[..., np.newaxis]
    both = (shared + trust * (own - shared)).transpose(1, 0, 2)
    return estimate._replace(
        gaussians=replace(model, means=both[..., k].copy(), loadings=both[..., :k].copy())
    )


def _totals(
    table: Table, codes: Ints | None, assign: Assign, estimate: Estimate, prior: Prior
) -> Statistics:
    e_step, model = EStep(estimate, prior), estimate.gaussians

    def add(totals: tuple[Floats, ...], block: Rows, codes: Ints) -> None:
        e_step(*assign(estimate, block, codes), Statistics(*totals))

    scratch = packed_size(model.rank)
    return Statistics(*table.reduce(add, lambda: tuple(Statistics.zero(model)), codes, scratch))
