"""Indicators for the common levels of a column, which is how the Gaussians see it."""

from typing import Self

import numpy as np

from .._cached import cached
from .._kernels.rows import Rows, offsets
from .._record import Record, shaped
from .._types import Ints

# A level gets an indicator if it has so many rows and such a share of its column, up to a limit.
_LEAST_ROWS, _LEAST_SHARE, _MOST_INDICATORS = 3, 0.01, 24


class Indicators(Record, tag="indicators"):
    """Column j becomes `widths[j]` coordinates: its number, or indicators of its first levels.

    A gap is a gap in all of them, and so is a level that was not saved.
    """

    #: −1 for a column of numbers.
    level_counts: Ints = shaped("features", "i")
    widths: Ints = shaped("features", "i", "positive")

    @classmethod
    def of_common_levels(cls, rows: Rows, level_counts: Ints) -> Self:
        widths = np.ones(rows.width, np.intp)
        if level_counts.max() > 2:  # One indicator tells two levels apart.
            columns = rows.transpose()
            for j in np.flatnonzero(level_counts > 2).tolist():
                codes = columns.span(j, j + 1).values.astype(np.intp)
                counts = np.bincount(codes)[: level_counts[j]]
                common = np.count_nonzero(counts >= max(_LEAST_ROWS, _LEAST_SHARE * len(codes)))
                widths[j] = np.clip(common, 1, _MOST_INDICATORS)
        return cls(level_counts=level_counts, widths=widths)

    @cached
    def columns(self) -> Ints:
        """The column that each coordinate comes from."""
        return np.repeat(np.arange(len(self.widths)), self.widths)

    def expand(self, rows: Rows) -> Rows:
        if not self._has_levels:
            return rows
        counts = self.level_counts.take(rows.cols)
        copies = np.where((counts >= 0) & (rows.values >= counts), 0, self.widths.take(rows.cols))
        starts = offsets(copies)
        level = np.arange(starts[-1]) - np.repeat(starts[:-1], copies)
        values = np.repeat(rows.values, copies)
        values = np.where(np.repeat(counts >= 0, copies), values == level, values)
        cols = np.repeat(self.firsts.take(rows.cols), copies) + level
        return Rows(starts[rows.indptr], cols.astype(np.int32), values, len(self.columns))

    @cached
    def _has_levels(self) -> bool:
        return bool(self.level_counts.max() >= 0)

    @cached
    def firsts(self) -> Ints:
        """Where each column's coordinates start, and then their count."""
        return offsets(self.widths)

    def _check(self) -> None:
        if (self.widths > np.clip(self.level_counts, 1, None)).any():
            raise ValueError("a column has more indicators than levels")
