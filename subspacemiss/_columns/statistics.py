"""What a fit learns of each column before it chooses their units."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.table import RowsTable, Table
from .._kernels.columns import add_column_sums
from .._kernels.rows import Rows
from .._types import Bools, Floats, Ints
from .._warnings import OutlierWarning, warn
from .maps import ColumnMap, Range
from .outliers import marks_a_class, ordinary_range
from .quantiles import SortedColumns

Transform = Callable[[Rows], Rows]

# Values whose variance is below this share of their square differ by rounding alone.
_ROUNDING = 1e-28
# A new value may lie outside a column's range by this share of it, and is clipped from there on.
# The range of a few values says little, so the share grows by this over their count.
_MARGIN, _FEW_VALUES = 0.1, 4.0


class Columns(NamedTuple):
    """Statistics of the observed entries, after they are clipped to [low, high]."""

    counts: Floats
    means: Floats  # Zero where nothing is observed
    squares: Floats  # About the mean
    low: Floats
    high: Floats


class Limits(NamedTuple):
    """Where to clip each column, and the extremes that it held."""

    low: Floats
    high: Floats
    least: Floats
    most: Floats

    def range(self, running: Bools | None = None) -> Range:
        running = np.zeros(len(self.low), bool) if running is None else running
        low, high = np.where(running, [self.least, self.most], [self.low, self.high])
        least, most = np.minimum(low, self.least), np.maximum(high, self.most)
        return Range(low=low, high=high, least=least, most=most, running=running)

    def reviewed(self, rows: Rows, codes: Ints | None, name_of: Callable[[int], str]) -> "Limits":
        """Warn of the outliers, unless in these `rows` they mark a class.

        Those are no slips. They are clipped a range further out, where they still stand apart.
        """
        is_clipped = (self.least < self.low) | (self.most > self.high)
        if codes is None or not is_clipped.any():
            self._warn(np.flatnonzero(is_clipped), name_of)
            return self
        beyond = (rows.values < self.low.take(rows.cols)) | (
            rows.values > self.high.take(rows.cols)
        )
        is_mark = marks_a_class(rows.keep(beyond), codes)
        self._warn(np.flatnonzero(is_clipped & ~is_mark), name_of)
        room = is_mark * (self.high - self.low)
        low = np.minimum(self.low, np.maximum(self.low - room, self.least))
        return self._replace(
            low=low, high=np.maximum(self.high, np.minimum(self.high + room, self.most))
        )

    def _warn(self, clipped: Ints, name_of: Callable[[int], str]) -> None:
        if len(clipped):
            low, high, least, most = (array[clipped] for array in self)
            worst = int(np.argmax(np.maximum(low - least, most - high) / (high - low)))
            is_low = low[worst] - least[worst] > most[worst] - high[worst]
            value, limit = (least[worst], low[worst]) if is_low else (most[worst], high[worst])
            others = f", as are outliers in {len(clipped) - 1} more" if len(clipped) > 1 else ""
            warn(
                f"{name_of(clipped[worst])} of X holds {value:g}, far from its other values; it is "
                f"clipped to {limit:g}{others}. If it marks a gap, replace it with NaN",
                OutlierWarning,
            )


def unchanged(rows: Rows) -> Rows:
    return rows


def find_limits(
    table: Table, sample: SortedColumns, codes: Ints | None = None, prepare: Transform = unchanged
) -> Limits:
    """One pass. Rows whose code is negative are left out."""
    p = len(sample.counts)

    def add(totals: tuple[Floats, Floats], block: Rows, codes: Ints) -> None:
        block = prepare(block if codes.min() >= 0 else block.take(np.flatnonzero(codes >= 0)))
        cols = block.cols.astype(np.intp)
        np.minimum.at(totals[0], cols, block.values)
        np.maximum.at(totals[1], cols, block.values)

    least, most = table.reduce(
        add,
        lambda: (np.full(p, np.inf), np.full(p, -np.inf)),
        codes,
        merge=(np.minimum, np.maximum),
    )
    least, most = (np.where(least <= most, end, 0) for end in (least, most))
    low, high = map(np.nan_to_num, ordinary_range(sample, least, most))
    margin = (_MARGIN + _FEW_VALUES / np.maximum(sample.counts, 1)) * (high - low)
    # Training outliers get no margin: there may be many, and each would count as an extreme.
    return Limits(low - margin * (low == least), high + margin * (high == most), least, most)


def limits_in_memory(
    rows: Rows, name_of: Callable[[int], str], codes: Ints | None = None
) -> Limits:
    """The reviewed limits of rows that are all at hand."""
    return find_limits(RowsTable(rows), SortedColumns.of(rows)).reviewed(rows, codes, name_of)


def column_sums(
    table: Table, width: int, codes: Ints | None = None, prepare: Transform = unchanged
) -> Floats:
    """Counts, sums and sums of squares, (3, width), over the rows whose code is not negative."""

    def add(totals: tuple[Floats], block: Rows, codes: Ints) -> None:
        add_column_sums(prepare(block), np.minimum(codes, 0), totals[0])

    return table.reduce(add, lambda: (np.zeros((1, width, 3)),), codes)[0][0].T


def column_statistics(
    table: Table,
    limits: Limits | None = None,
    codes: Ints | None = None,
    prepare: Transform = unchanged,
) -> Columns:
    """The sums are taken about a point within each column, so a large offset costs no digits."""
    if limits is None:
        counts, sums, _ = column_sums(table, table.n_features, codes)
        shift = ColumnMap.of(table.n_features, center=sums / np.maximum(counts, 1))
    else:
        low, high = limits[:2]
        shift = ColumnMap.of(len(low), low=low, high=high, center=low + (high - low) / 2)
    origin = shift.center
    counts, sums, squares = column_sums(
        table, len(origin), codes, lambda block: shift.apply(prepare(block))
    )
    divisor = np.maximum(counts, 1)
    squares = squares - sums**2 / divisor
    squares[squares <= _ROUNDING * counts * origin**2] = 0
    return Columns(counts.copy(), origin + sums / divisor, squares, shift.low, shift.high)
