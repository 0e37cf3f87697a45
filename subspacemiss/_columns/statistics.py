"""Statistics of each class's observed entries, column by column."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.table import Table
from .._kernels.columns import add_column_sums, standardised
from .._kernels.rows import Rows
from .._types import Array, Bools, Floats, Ints

# A class that has never observed a column has a hole there if so many sightings were due.
_SIGHTINGS_DUE = 3.0
# Values whose variance is below this share of their square differ by rounding alone.
_ROUNDING = 1e-28


class Columns(NamedTuple):
    """Statistics of the observed entries, each of shape (classes, features)."""

    counts: Floats
    means: Floats  # Zero where nothing is observed
    squares: Floats  # About the mean

    def pooled(self) -> "Columns":
        """The statistics of all classes as one."""
        counts = self.counts.sum(axis=0, keepdims=True)
        # Offsets from one class's mean, so that a constant column has exactly no spread.
        origin = np.take_along_axis(self.means, self.counts.argmax(axis=0)[np.newaxis], axis=0)
        means = origin + ((self.means - origin) * self.counts).sum(axis=0) / np.maximum(counts, 1)
        squares = (self.squares + self.counts * (self.means - means) ** 2).sum(axis=0)
        return Columns(counts, means, np.where(squares > _ROUNDING * counts * means**2, squares, 0))


def column_sums(
    table: Table,
    codes: Ints | None,
    n_classes: int,
    transform: Callable[[Rows, Ints], Rows] | None = None,
) -> Floats:
    """Counts, sums and sums of squares, with shape (3, classes, features)."""

    def add(totals: tuple[Floats], block: Rows, codes: Ints) -> None:
        add_column_sums(transform(block, codes) if transform else block, codes, totals[0])

    (sums,) = table.reduce(add, lambda: (np.zeros((n_classes, table.n_features, 3)),), codes)
    return sums.transpose(2, 0, 1)


def column_statistics(table: Table, codes: Ints | None = None, n_classes: int = 1) -> Columns:
    """Two passes: the second, about the first's means, loses no digits to a large offset."""
    counts, sums, _ = column_sums(table, codes, n_classes)
    divisor = np.maximum(counts, 1)
    rough = sums / divisor
    _, sums, squares = column_sums(table, codes, n_classes, partial(about_means, rough))
    squares = squares - sums**2 / divisor
    squares[squares <= _ROUNDING * counts * rough**2] = 0
    return Columns(counts.copy(), rough + sums / divisor, squares)


def holes(counts: Array, sizes: Ints) -> Bools:
    """Where a class has never observed a column, though at the others' rate it would have."""
    seen, rows = counts > 0, sizes[:, np.newaxis]
    due = rows * counts.sum(axis=0) / np.maximum((rows * seen).sum(axis=0), 1)
    return ~seen & (due >= _SIGHTINGS_DUE)


def about_means(means: Floats, block: Rows, codes: Ints) -> Rows:
    """Each entry less the mean of its column in its row's class."""
    return standardised(block, means, np.ones(block.width), np.full(block.width, np.inf), codes)
