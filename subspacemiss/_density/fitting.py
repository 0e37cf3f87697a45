"""Steps of EM over a table, a pass each."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.table import Table
from .._kernels.rows import Rows
from .._linalg.subspaces import packed_size
from .._types import Floats, Ints
from .em import EStep, Estimate, Prior, Statistics, hard_assignments, m_step

#: Given an estimate, a block and its rows' codes: the block in standard units, and responsibilities.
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
    return estimate


def _totals(
    table: Table, codes: Ints | None, assign: Assign, estimate: Estimate, prior: Prior
) -> Statistics:
    e_step, model = EStep(estimate, prior), estimate.gaussians

    def add(totals: tuple[Floats, ...], block: Rows, codes: Ints) -> None:
        e_step(*assign(estimate, block, codes), Statistics(*totals))

    scratch = packed_size(model.rank)
    return Statistics(*table.reduce(add, lambda: tuple(Statistics.zero(model)), codes, scratch))
