"""Put each cell in one of its column's bins."""

from typing import Self

import numpy as np

from .._cached import cached
from .._columns.maps import ColumnMap
from .._columns.quantiles import SortedColumns
from .._data.table import RowsTable
from .._kernels.rows import Rows
from .._kernels.trees import GAP, UNKNOWN
from .._record import Record, shaped
from .._types import Array, Bools, Floats, Ints

# From fewer gaps than this, the trees cannot learn what a column's gaps mean.
_LEAST_GAPS = 5


class Bins(Record, tag="bins"):
    """For the table's `columns` that the trees use."""

    columns: Ints = shaped("binned", "i", "a feature")
    #: Where each bin starts; the last edge repeats. A level is a bin.
    edges: Floats = shaped("binned edges")
    #: The bins of a column; for one with levels, any further level is unknown.
    sizes: Ints = shaped("binned", "i", "positive")
    is_ordered: Bools = shaped("binned", "b")
    #: Otherwise a gap is unknown.
    had_gaps: Bools = shaped("binned", "b")

    @classmethod
    def of(cls, rows: Rows, columns: Ints, level_counts: Ints, size: int) -> Self:
        """Up to `size` bins: of about equal counts, unless a few values fill most of a column."""
        rows, levels = rows.select(columns), level_counts[columns]
        values, counts = SortedColumns.of(rows)
        steps = values[:, 1:] > values[:, :-1]
        # A step's share of the bins grows with the rows before it, but only up to one whole bin.
        places = np.arange(1, values.shape[1])
        runs = np.diff(np.maximum.accumulate(steps * places, axis=1), prepend=0)
        mass = np.minimum(runs, np.maximum(counts[:, np.newaxis] / size, 1)).cumsum(axis=1)
        bins = np.floor(mass / (mass[:, -1:] + 1) * size)
        cuts = np.diff(bins, prepend=0) > 0
        sizes = np.where(levels < 0, cuts.sum(axis=1) + 1, np.maximum(levels, 1))
        edges = np.full((len(columns), sizes.max() + 1), -np.inf)
        edges[:, 0] = np.nan_to_num(values[:, 0])
        j, at = np.nonzero(cuts & (levels < 0)[:, np.newaxis])
        edges[j, cuts.cumsum(axis=1)[j, at]] = (values[j, at] + values[j, at + 1]) / 2
        edges[levels >= 0] = np.arange(edges.shape[1])
        return cls(
            columns=columns,
            edges=np.maximum.accumulate(edges, axis=1),
            sizes=sizes,
            is_ordered=levels < 0,
            had_gaps=len(rows) - np.bincount(rows.cols, minlength=rows.width) >= _LEAST_GAPS,
        )

    def apply(self, rows: Rows) -> Array:
        """(columns, rows) bytes. A NaN entry is unknown."""
        blocks = RowsTable(rows).blocks(8 * len(rows.cols) // max(len(rows), 1))
        return np.hstack([self._apply(block.select(self.columns)) for _, block in blocks])

    def _apply(self, rows: Rows) -> Array:
        bins, sizes = self._map.apply(rows).values, self.sizes.take(rows.cols)
        is_known = ~np.isnan(rows.values) & (self.is_ordered.take(rows.cols) | (bins < sizes))
        bins = np.where(is_known, np.minimum(bins, sizes - 1), UNKNOWN).astype(np.uint8)
        out = np.repeat(np.where(self.had_gaps, GAP, UNKNOWN).astype(np.uint8), len(rows))
        out[
            rows.cols.astype(np.intp) * len(rows) + np.repeat(np.arange(len(rows)), rows.counts)
        ] = bins
        return out.reshape(rows.width, len(rows))

    @cached
    def _map(self) -> ColumnMap:
        scores = np.broadcast_to(np.arange(self.edges.shape[1], dtype=float), self.edges.shape)
        return ColumnMap.of(len(self.edges), knots=self.edges, scores=scores)

    def _check(self) -> None:
        if (np.diff(self.columns) <= 0).any() or not 0 < self.sizes.max(initial=0) < GAP:
            raise ValueError("the bins' columns do not ascend, or have too many bins")
        if self.edges.shape[1] <= self.sizes.max() or (np.diff(self.edges) < 0).any():
            raise ValueError("the bins' edges are too few, or do not ascend")
