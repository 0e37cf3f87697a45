"""A kernel density for each class, which finds the modes that one subspace misses."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._cached import cached
from ..._data.table import RowsTable
from ..._density.em import Estimate
from ..._kernels.densities import log_density_sums, reference_panels
from ..._kernels.rows import Rows
from ..._linalg.subspaces import packed_size
from ..._record import shaped
from ..._types import Floats, Ints
from ..class_gaussians import Stage, with_unseen_columns
from ..study import Scorer, Study, Trial, best
from .gaussians import per_class

# The neighbours are held densely, in at most this many cells.
_CELLS = 2_000_000
_BANDWIDTHS = (1.0, 0.25, 0.05, 0.01)


class Neighbours(Scorer, tag="neighbours"):
    """A class's likelihood is the mean over its rows i of Π_j N(x_j; means_ij, h_j + variances_ij).

    The kernel's width in column j is h_j = bandwidth * relative_widths_j ** adaptation.
    """

    means: Floats = shaped("neighbours coordinates", "f4")
    variances: Floats = shaped("neighbours coordinates", "f4", "non-negative")
    #: The rows are in order of class, and each class has this many.
    sizes: Ints = shaped("classes", "i")
    #: Large where a column varies much within the classes and little between them.
    relative_widths: Floats = shaped("coordinates", values="positive")
    bandwidth: float = shaped("", values="positive")
    adaptation: float

    def scores(self, rows: Rows) -> Floats:
        rows = rows.with_values(np.clip(rows.values, -1e6, 1e6))  # Squares must fit float32.
        sums = log_density_sums(rows, self._panels, self._codes, len(self.sizes))
        sums = np.where(self.sizes > 0, sums, sums[:, self.sizes > 0].min(axis=1, keepdims=True))
        return sums - np.log(np.maximum(self.sizes, 1))

    @cached
    def _codes(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    @cached
    def _panels(self) -> Floats:
        widths = self.bandwidth * self.relative_widths**self.adaptation
        return reference_panels(self.means, self.variances, widths)

    def _check(self) -> None:
        if self.sizes.min() < 0 or not 0 < sum(self.sizes.tolist()) == len(self.means):
            raise ValueError("the class sizes do not match the neighbours")
        if abs(np.log(self.bandwidth) + self.adaptation * np.log(self.relative_widths)).max() > 80:
            raise ValueError("the kernel's widths do not fit in float32")


def trials(study: Study) -> list[Trial]:
    """Narrow the kernel while that helps: first evenly, then most in the columns that matter."""
    if study.is_wide or _CELLS // study.width < 2 * study.n_classes:
        return []
    stage = per_class(study).stage
    fills = [_fill(stage, *fold) for fold in zip(study.sample.kept, stage.estimates, strict=True)]
    found: list[Trial] = []
    for adaptation in (0.0, 1.0):
        least = np.inf
        for bandwidth in _BANDWIDTHS:
            kernel: dict[str, Any] = {"bandwidth": bandwidth, "adaptation": adaptation}
            scorers = [replace(fill, **kernel) for fill in fills]
            # Copies do the scoring, as their cached panels are three times the neighbours' size.
            held_out = zip(scorers, study.held_out(stage.units), strict=True)
            scores = [replace(scorer).scores(rows) for scorer, rows in held_out]
            refit = partial(_refit, stage, kernel)
            found.append(study.judge(stage.units, scorers, refit, scores, **kernel))
            if found[-1].loss > least and not study.is_promising(best(found)):
                return found
            if found[-1].loss > least:
                break
            least = found[-1].loss
    return found


def _refit(stage: Stage, kernel: dict[str, Any]) -> Neighbours:
    everything = np.arange(len(stage.study.sample.rows))
    # A single fold means many rows, and then its Gaussians fill as well as the final ones.
    estimate = stage.final if len(stage.estimates) > 1 else stage.estimates[0]
    return replace(_fill(stage, everything, estimate), **kernel)


def _fill(stage: Stage, which: Ints, estimate: Estimate) -> Neighbours:
    """Fill rows of the sample with their conditional moments under their own class's Gaussian."""
    study, model = stage.study, with_unseen_columns(estimate).truncated(estimate.gaussians.rank)
    which = study.within(which, _CELLS, study.width)
    codes = study.sample.labels.codes[which]
    rows = study.rows(stage.units).take(which[np.argsort(codes, kind="stable")])
    sizes = np.bincount(codes, minlength=study.n_classes)
    means, variances = np.empty((2, *rows.shape), np.float32)
    for code, (start, stop) in enumerate(zip(sizes.cumsum() - sizes, sizes.cumsum(), strict=True)):
        members = RowsTable(rows.span(start, stop))
        for span, block in members.blocks(packed_size(model.rank) + 4 * rows.width):
            means[start:][span], variances[start:][span] = model.conditional(block, code)

    shares = sizes[:, np.newaxis] / len(rows)
    within = (shares * (model.loadings**2).sum(axis=2)).sum(axis=0) + model.noise
    relevance = (shares * model.means**2).sum(axis=0) / within
    # No column is written off: one that parts no means may still part modes.
    relative_widths = within / within.mean() * 1.2 / (relevance / (relevance.mean() or 1.0) + 0.2)
    return Neighbours(
        means=means,
        variances=variances,
        sizes=sizes,
        relative_widths=relative_widths,
        bandwidth=1.0,
        adaptation=0.0,
    )
