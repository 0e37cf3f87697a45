"""What each library's frame must answer, and the table that reads any of them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..._cached import cached
from ..._types import Array, Floats, Ints
from ..arrays import ArrayTable, are_floats
from ..column import Column
from ..table import column_name

#: Each read pays a price for each column, so it takes this many rows if it can.
SLAB_ROWS = 1024


class Frame(ABC):
    """A column's place is its position in the caller's X."""

    #: False if the caller ignores the labels of rows and columns, and wants arrays back.
    labelled = True
    index: Any = None

    def __init__(self, X: Any, names: tuple[str, ...] | None, kinds: list[str | None]) -> None:
        self.X, self.names, self.shape = X, names, (len(X), len(kinds))
        #: NUMBER or BOOLEAN where the dtype says so, and None where only `column` can tell.
        self.kinds = kinds

    @abstractmethod
    def column(self, place: int) -> Column:
        """Any one column, whole."""

    @abstractmethod
    def cells(self, place: int) -> list[Any]:
        """One column, as Python objects."""

    def numbers(self, rows: slice, places: list[int] | None) -> Array:
        """Part of the columns that have a kind, as a matrix. None stands for every column."""
        raise NotImplementedError

    def is_float32(self, places: list[int] | None) -> bool:
        return False

    def with_columns(self, filled: Floats, places: list[int]) -> Any:
        """A copy of X, with the columns of `filled` in `places`, which ascend."""
        return filled

    def untyped(self, places: list[int] | None = None) -> list[int]:
        """Which of `places` have no kind."""
        kinds = self.kinds if places is None else [self.kinds[place] for place in places]
        return [] if all(kinds) else [j for j, kind in enumerate(kinds) if kind is None]

    def name(self, place: int) -> str:
        return column_name(self.names, place)

    def find(self, names: tuple[str, ...] | None) -> list[int] | None:
        """The place of each fitted column, or None if they go by position."""
        return self._find(names) if self.labelled and names else None

    def _find(self, names: tuple[str, ...]) -> list[int] | None:
        if self.names is None or self.names == names:
            return None
        given, wanted = Counter(self.names), Counter(names)
        for name in names:
            if not given[name]:
                raise ValueError(f"X lacks column {name!r}, one of the {len(names)} fitted")
            if given[name] > 1 or wanted[name] > 1:
                raise ValueError(f"X cannot be matched by name, as column {name!r} is repeated")
        place = {name: j for j, name in enumerate(self.names)}
        return [place[name] for name in names]


class TypedFrame(Frame):
    """A library's frame. It may have thousands of columns, and has few distinct dtypes."""

    def __init__(
        self, X: Any, names: tuple[str, ...], dtypes: list[Any], kind: Callable[[Any], str | None]
    ) -> None:
        self._dtypes, self._distinct = dtypes, set(dtypes)
        kind_of = {dtype: kind(dtype) for dtype in self._distinct}
        kinds = list(set(kind_of.values()))
        kinds = kinds * len(dtypes) if len(kinds) == 1 else [kind_of[dtype] for dtype in dtypes]
        super().__init__(X, names, kinds)

    def _distinct_dtypes(self, places: list[int] | None) -> set[Any]:
        return self._distinct if places is None else {self._dtypes[place] for place in places}


class FrameTable(ArrayTable):
    """The columns of `frame` that stand in `places`, or all of them.

    Those in `decoded`, by their position here, are already numbers. The rest are converted a slab
    at a time.
    """

    def __init__(self, frame: Frame, places: list[int] | None, decoded: dict[int, Floats]) -> None:
        self._frame, self._places, self._decoded = frame, places, decoded
        names = frame.names
        if names and places:
            names = tuple(names[place] for place in places)
        super().__init__(frame, names)
        self.n_features = len(places) if places else self.n_features
        self.index = frame.index if frame.labelled else None
        self.in_memory = True

    @property
    def _dtype(self) -> np.dtype[Any]:
        narrow = not self._decoded and self._frame.is_float32(self._places)
        return np.dtype(np.float32 if narrow else np.float64)

    def _slabs(self, step: int) -> Iterator[slice]:
        stride = min(max(self._block_rows, SLAB_ROWS), 16 * self._block_rows)
        return (slice(at, min(at + stride, self.n_rows)) for at in range(0, self.n_rows, stride))

    def _slab(self, rows: slice) -> Array:
        return self._whole if self.n_rows <= self._block_rows else self._convert(rows)

    @cached
    def _whole(self) -> Array:
        """A fit makes several passes, and a table of one block is converted for the first only."""
        return self._convert(slice(0, self.n_rows))

    def _convert(self, rows: slice) -> Array:
        if not self._decoded:
            return self._frame.numbers(rows, self._places)
        slab = np.empty((rows.stop - rows.start, self.n_features), order="F")
        for j, values in self._decoded.items():
            slab[:, j] = values[rows]
        if rest := [j for j in range(self.n_features) if j not in self._decoded]:
            slab[:, rest] = self._frame.numbers(rows, list(map(self._place, rest)))
        return slab

    def _place(self, column: int) -> int:
        return self._places[column] if self._places else column

    def _holds_floats(self, rows: Ints, column: int) -> bool:
        cells = self._frame.cells(self._place(column))
        return are_floats([cells[i] for i in rows.tolist()])

    def _in_given_order(self, block: Floats) -> Floats:
        if self._places and self._frame.labelled:
            return block[:, np.argsort(self._places)]
        return block

    def _wrap(self, filled: Floats) -> Any:
        if not self._frame.labelled:
            return filled
        return self._frame.with_columns(filled, sorted(self._places or range(self.n_features)))
