"""The columns that a result was fitted on, through which all later rows are read."""

from typing import Any

import numpy as np

from .._cached import cached
from .._data.column import (
    BOOLEAN,
    DATE,
    DURATION,
    NUMBER,
    Column,
    Numbers,
    Text,
    example,
    numeric,
)
from .._data.frames.base import Frame, FrameTable
from .._data.read import as_table, open_input
from .._data.table import Table, column_name
from .._record import Record
from .._types import Floats, Ints
from .levels import MOST_LEVELS, Codebook, common_levels
from .parsing import count_values, looks_like_a_number, parse_booleans, parse_dates, recognise

#: The kinds of a column with levels, and of one in which training saw nothing.
LEVELS, EMPTY = "levels", "empty"
_READ_AS_NUMBERS = (NUMBER, BOOLEAN, EMPTY)


class Schema(Record, tag="schema"):
    """Each column's name and kind, and what its numbers in a table stand for.

    "number"    The values themselves
    "boolean"   0 and 1
    "date"      Seconds since 1970 in UTC
    "duration"  Seconds
    "levels"    An index into the column's levels, or their count for any other level
    "empty"     Later numbers are themselves, and anything else is a gap
    """

    n_features: int
    names: tuple[str, ...] | None
    #: The columns of any kind but "number", ascending; there may be millions of the others.
    positions: tuple[int, ...] = ()
    #: For each of those, its kind and its levels, commonest first.
    kinds: tuple[str, ...] = ()
    levels: tuple[tuple[str, ...], ...] = ()

    @property
    def level_counts(self) -> Ints:
        """How many levels each column has, or −1 for a column of numbers."""
        counts = np.full(self.n_features, -1)
        for j, kind, levels in zip(self.positions, self.kinds, self.levels, strict=True):
            counts[j] = len(levels) if kind == LEVELS else -1
        return counts

    def kind(self, column: int) -> str:
        return self._kinds.get(column, NUMBER)

    def read(self, X: Any) -> Table:
        """Read later rows. Columns that have names are found by them, and the rest are ignored."""
        source = open_input(X, self.names or (), by_column=bool(self._coded))
        if isinstance(source, Table):
            self._check_width(source.n_features)
            for j in self._coded:
                raise ValueError(
                    f"{column_name(self.names, j)} was fitted as {self.kind(j)!r}, which a sparse, "
                    "lazy or stored array cannot hold; pass a frame or a list"
                )
            return source
        places = source.find(self.names)
        self._check_width(len(places or source.kinds))
        decoded = {}
        for j in sorted({*source.untyped(places), *self._coded}):
            place = places[j] if places else j
            decoded[j] = self._decode(j, source.column(place), source.name(place))
        return FrameTable(source, places, decoded)

    @cached
    def _kinds(self) -> dict[int, str]:
        return dict(zip(self.positions, self.kinds, strict=True))

    @cached
    def _coded(self) -> dict[int, Codebook]:
        """The columns in which a number is not itself."""
        columns = zip(self.positions, self.kinds, self.levels, strict=True)
        return {j: Codebook(levels) for j, kind, levels in columns if kind not in _READ_AS_NUMBERS}

    def _decode(self, j: int, column: Column, name: str) -> Floats:
        kind = self.kind(j)
        if kind == NUMBER:
            return numeric(column, name)
        if isinstance(column, Text):
            if kind == LEVELS:
                return self._coded[j].encode(column)
            if kind in (BOOLEAN, DATE):
                return (parse_booleans if kind == BOOLEAN else parse_dates)(column, name).values
        elif column.kind == kind or column.empty:
            return column.values
        elif column.kind in _READ_AS_NUMBERS:
            if kind in _READ_AS_NUMBERS:
                return column.values
            levels = self.levels[self.positions.index(j)]
            # Numbers where there were only words are somebody's own codes, which would say nothing.
            if kind == LEVELS and (not levels or any(map(looks_like_a_number, levels))):
                return self._coded[j].encode(column.as_text())
        if kind == EMPTY:
            return np.full(len(column.codes if isinstance(column, Text) else column.values), np.nan)
        held = f"{column.kind}s" if isinstance(column, Numbers) else repr(example(column.values))
        raise ValueError(f"{name} of X holds {held}, but was fitted as {kind!r}; convert it")

    def _check_width(self, width: int) -> None:
        if width != self.n_features:
            raise ValueError(f"X has {width} features, but {self.n_features} were fitted")

    def _check(self) -> None:
        if self.n_features < 1 or (self.names is not None and len(self.names) != self.n_features):
            raise ValueError("the names do not match the features")
        if not len(self.positions) == len(self.kinds) == len(self.levels):
            raise ValueError("the kinds and levels do not match their columns")
        if (np.diff([-1, *self.positions, self.n_features]) <= 0).any():
            raise ValueError("the columns that have a kind are out of order or out of range")
        for kind, levels in zip(self.kinds, self.levels, strict=True):
            if kind not in (BOOLEAN, DATE, DURATION, LEVELS, EMPTY):
                raise ValueError(f"{kind!r} is no kind of column")
            most = MOST_LEVELS if kind == LEVELS else 0
            if len(levels) > most or len(set(levels) - {""}) < len(levels):
                raise ValueError("a column's levels are too many, blank or repeated")


def read_numbers(X: Any) -> tuple[Table, Schema]:
    """Read training rows for a method that takes only numbers."""
    table = as_table(X)
    return table, Schema(n_features=table.n_features, names=table.names)


def read_columns(X: Any) -> tuple[Table, Schema]:
    """Read training rows with columns of any kind."""
    source = open_input(X)
    levels: dict[int, tuple[str, ...]] = {}
    if isinstance(source, Table):
        table = source
        kinds = dict.fromkeys(range(table.n_features), BOOLEAN) if table.is_boolean else {}
    else:
        table, kinds, levels = _read_frame(source)
    # Elsewhere this could cost a pass, and later rows will hardly hold text.
    if table.in_memory:
        kinds |= dict.fromkeys(table.empty_columns().tolist(), EMPTY)
    positions = tuple(sorted(j for j, kind in kinds.items() if kind != NUMBER))
    return table, Schema(
        n_features=table.n_features,
        names=table.names,
        positions=positions,
        kinds=tuple(kinds[j] for j in positions),
        levels=tuple(levels.get(j, ()) for j in positions),
    )


def _read_frame(frame: Frame) -> tuple[Table, dict[int, str], dict[int, tuple[str, ...]]]:
    kinds = {j: BOOLEAN for j, kind in enumerate(frame.kinds) if kind == BOOLEAN}
    levels, decoded = {}, {}
    for j in frame.untyped():
        column = frame.column(j)
        if isinstance(column, Text):
            counts = count_values(column)
            column = recognise(column, counts, frame.name(j))
        if isinstance(column, Text):
            kinds[j], levels[j] = LEVELS, common_levels(counts, frame.name(j))
            decoded[j] = Codebook(levels[j]).encode(column)
        else:
            decoded[j], kinds[j] = column
    return FrameTable(frame, None, decoded), kinds, levels
