"""Python objects: an array of any dtype, and a list of dicts."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..._types import Array, Floats
from ..column import NUMBER, Column, from_cells, from_times
from .base import Frame

_PLAIN_NUMBERS = {int, float, np.float64, type(None)}


class ArrayFrame(Frame):
    def __init__(self, X: Array) -> None:
        # One look at all the cells spares a wide row of numbers a look at each column.
        plain = X.dtype.kind == "O" and set(map(type, np.asarray(X).flat)) <= _PLAIN_NUMBERS
        X = X if np.ma.isMaskedArray(X) else np.asarray(X)  # A matrix has no 1-D columns.
        super().__init__(X, None, [NUMBER if plain else None] * X.shape[1])

    def column(self, place: int) -> Column:
        if self.X.dtype.kind in "mM":
            return from_times(np.ma.filled(self.X[:, place], self.X.dtype.type("NaT")))
        return from_cells(self.cells(place), self.name(place))

    def cells(self, place: int) -> list[Any]:
        return self.X[:, place].tolist()  # A masked cell becomes None.

    def numbers(self, rows: slice, places: list[int] | None) -> Array:
        part = self.X[rows] if places is None else self.X[rows][:, places]
        return np.ma.filled(part.astype(float), np.nan)


class Records(Frame):
    """A dict for each row. A key that a dict lacks is a gap."""

    def __init__(self, X: Sequence[Any], fitted: tuple[str, ...] = ()) -> None:
        for i, record in enumerate(X):
            if not isinstance(record, Mapping):
                raise TypeError(f"row {i} of X is a {type(record).__name__}, and row 0 is a dict")
        keys = list(dict.fromkeys(chain.from_iterable(X)))
        given = set(map(str, keys))
        absent = [name for name in fitted if name not in given]
        # A key that is absent from every row would hide a misspelling as a column of gaps.
        unknown = {name.strip().casefold(): name for name in given.difference(fitted)}
        for name in absent:
            if twin := unknown.get(name.strip().casefold()):
                raise ValueError(f"X lacks column {name!r}, but has {twin!r}; rename that key")
        self._keys = keys + absent
        super().__init__(X, tuple(map(str, self._keys)), [None] * len(self._keys))

    def column(self, place: int) -> Column:
        return from_cells(self.cells(place), self.name(place))

    def cells(self, place: int) -> list[Any]:
        key = self._keys[place]
        return [record.get(key) for record in self.X]

    def with_columns(self, filled: Floats, places: list[int]) -> Any:
        keys = [self._keys[place] for place in places]
        return [
            {**record, **dict(zip(keys, row, strict=True))}
            for record, row in zip(self.X, filled.tolist(), strict=True)
        ]

    def find(self, names: tuple[str, ...] | None) -> list[int] | None:
        if names is None:
            raise ValueError("X is a list of dicts, but the fitted columns had no names to match")
        return self._find(names)


def is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)
