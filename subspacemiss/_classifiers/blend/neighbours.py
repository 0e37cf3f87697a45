"""A kernel density for each class, which finds the modes that one subspace misses."""


import numpy as np

from ..._cached import cached
from ..._data.table import RowsTable
from ..._density.gaussians import Gaussians
from ..._kernels.densities import log_density_sums, reference_panels
from ..._kernels.rows import Rows
from ..._linalg.products import product
from ..._linalg.subspaces import packed_size
from ..._record import Record, shaped
from ..._types import Floats, Ints


class Neighbours(Record, tag="neighbours"):
    """A class's likelihood is the mean over its rows i of Π_j N(x_j; means_ij, h_j + variances_ij).

    The kernel's width in column j is h_j = bandwidth * vagueness_j ** focus.
    """

    means: Floats = shaped("neighbours features", "f4")
    variances: Floats = shaped("neighbours features", "f4")
    #: The rows are in order of class, and each class has this many.
    sizes: Ints = shaped("classes", "i")
    #: Large where a column varies much within the classes and little between them.
    vagueness: Floats = shaped("features")
    bandwidth: float
    focus: float

    def scores(self, block: Rows) -> Floats:
        block = block.with_values(np.clip(block.values, -1e6, 1e6))  # Squares must fit float32.
        sums = log_density_sums(block, self._panels, self._codes, len(self.sizes))
        sums = np.where(self.sizes > 0, sums, sums[:, self.sizes > 0].min(axis=1, keepdims=True))
        return sums - np.log(np.maximum(self.sizes, 1))

    @cached
    def _codes(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    @cached
    def _panels(self) -> Floats:
        widths = self.bandwidth * self.vagueness**self.focus
        return reference_panels(self.means, self.variances, widths)

    def _check(self) -> None:
        if self.sizes.min() < 0 or not 0 < sum(self.sizes.tolist()) == len(self.means):
            raise ValueError("the class sizes do not match the neighbours")


def fill_neighbours(rows: Rows, codes: Ints, model: Gaussians) -> Neighbours:
    """Fill each row with its posterior means and variances under its own class's Gaussian."""
    # Along the principal axes, a posterior is close to uncorrelated.
    model = model.truncated(model.rank, 1.0)
    c, k = len(model.means), model.rank
    diagonal = np.cumsum(np.arange(1, k + 1)) - 1
    sizes = np.bincount(codes, minlength=c)
    means, variances = np.empty((2, len(rows), rows.width), np.float32)
    start = 0
    for code in np.flatnonzero(sizes):
        members, W = rows.take(np.flatnonzero(codes == code)), model.loadings[code].T
        for _, block in RowsTable(members).blocks(packed_size(k) + 4 * rows.width):
            own = np.full(len(block), code, np.int32)
            z, moments = model.spaces.moments(block, own, model.noise)
            spread = np.maximum(moments[:, diagonal] - z**2, 0)
            f, v = means[start : start + len(block)], variances[start : start + len(block)]
            f[:] = product(z, W) + model.means[code]
            v[:] = product(spread, W**2) + model.noise + model.holes[code]
            block.put(f)
            block.with_values(np.zeros(len(block.cols))).put(v)
            start += len(block)

    shares = sizes[:, np.newaxis] / len(rows)
    within = (shares * (model.loadings**2).sum(axis=2)).sum(axis=0) + model.noise
    relevance = (shares * model.means**2).sum(axis=0) / within
    # No column is written off: one that parts no means may still part modes.
    vagueness = within / within.mean() * 1.2 / (relevance / (relevance.mean() or 1.0) + 0.2)
    return Neighbours(
        means=means, variances=variances, sizes=sizes, vagueness=vagueness, bandwidth=1.0, focus=0.0
    )
