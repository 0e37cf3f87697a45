"""A bounded sample of each column's values, in order."""

from typing import NamedTuple, Self

import numpy as np

from .._kernels.rows import Rows
from .._types import Floats, Ints

# The sample has about so many cells, unless that leaves a column fewer than so many.
_CELLS, _LEAST_VALUES = 2**19, 16


class SortedColumns(NamedTuple):
    values: Floats  # (columns, room): each ascends, and ends in NaN
    counts: Ints

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Evenly spaced entries of each column."""
        step = len(rows.cols) // (4 * max(_CELLS, _LEAST_VALUES * rows.width))
        columns = (rows.take(np.arange(0, len(rows), step)) if step > 1 else rows).transpose()
        available = columns.counts[:, np.newaxis]
        room = max(min(available.max(), max(_CELLS // rows.width, _LEAST_VALUES)), 1)
        counts, places = np.minimum(available, room), np.arange(room)
        picks = columns.indptr[:-1, np.newaxis] + places * available // np.maximum(counts, 1)
        values = np.append(columns.values, np.nan).take(np.where(places < counts, picks, -1))
        return cls(np.sort(values), counts[:, 0])

    def places(self, shares: Floats) -> Ints:
        """Where the quantiles at these `shares` stand, in each column."""
        return np.rint(shares * np.maximum(self.counts - 1, 0)[:, np.newaxis]).astype(np.intp)

    def at(self, places: Ints) -> Floats:
        """Zero in an empty column."""
        return np.nan_to_num(np.take_along_axis(self.values, places, axis=1))

    @property
    def medians(self) -> Floats:
        return self.at(self.places(np.array([0.5])))[:, 0]

    def mid_ranks(self) -> Floats:
        """The share of its column that lies below each value, with ties counted by half."""
        places = np.arange(self.values.shape[1])
        steps = self.values[:, 1:] != self.values[:, :-1]
        starts, ends = (
            np.pad(steps, [(0, 0), side], constant_values=True) for side in [(1, 0), (0, 1)]
        )
        first = np.maximum.accumulate(np.where(starts, places, 0), axis=1)
        last = np.minimum.accumulate(np.where(ends, places, len(places))[:, ::-1], axis=1)[:, ::-1]
        return (first + last + 1) / (2 * np.maximum(self.counts, 1)[:, np.newaxis])
