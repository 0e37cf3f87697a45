"""A table that is read a block of rows at a time, and the passes that one can make over it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from .._kernels.rows import Rows, stack
from .._limits import require_memory
from .._progress import tick
from .._types import Array, Floats, Ints
from .stores import write_rows

Totals = TypeVar("Totals", bound=tuple[Array, ...])

#: A block holds about this many numbers, whatever the table's size.
BLOCK_CELLS = 2**20
#: Sums of squares of larger values could overflow.
LARGEST_VALUE = 1e100
BYTES_PER_ENTRY = 12
#: Floats hold every integer below this.
EXACT_INTEGERS = 2**53


class Table(ABC):
    """A fit is a `reduce` and a small solve, and a prediction is a `map`."""

    #: The labels of the rows, if X is a pandas frame.
    index: Any = None
    #: Whether a pass touches no disk and no cluster.
    in_memory = False

    def __init__(self, shape: tuple[int, int], names: tuple[str, ...] | None = None) -> None:
        self.n_rows, self.n_features = shape
        self.names = names

    @abstractmethod
    def _read(self, max_rows: int) -> Iterator[Rows]:
        """Consecutive blocks."""

    @property
    def cells(self) -> int:
        """How many numbers the input stores."""
        return self.n_rows * self.n_features

    def blocks(self, scratch: int = 1) -> Iterator[tuple[slice, Rows]]:
        """Each block with its place. The caller needs `scratch` numbers for each row."""
        for rows, block in self._unchecked_blocks(scratch):
            self._check_values(rows, block)
            yield rows, block

    def _unchecked_blocks(self, scratch: int) -> Iterator[tuple[slice, Rows]]:
        start = 0
        for block in self._read(max(BLOCK_CELLS // max(scratch, 8), 1)):
            yield slice(start, start + len(block)), block
            start += len(block)

    @property
    def _block_rows(self) -> int:
        return max(BLOCK_CELLS // self.n_features, 1)

    def reduce(
        self,
        add: Callable[[Totals, Rows, Ints], None],
        zero: Callable[[], Totals],
        codes: Ints | None = None,
        scratch: int = 1,
        merge: tuple[np.ufunc, ...] = (),
    ) -> Totals:
        """Let `add` add each block's statistics, given its rows' class codes, to `zero()`.

        Where parts of the table are totalled apart, `merge` joins them; the default is to sum.
        """
        totals = zero()
        for rows, block in self.blocks(scratch):
            add(totals, block, np.zeros(len(block), np.int32) if codes is None else codes[rows])
            tick()
        return totals

    def map(self, function: Callable[[Rows], Array], like: Array, scratch: int = 1) -> Any:
        """Stack what `function` gives for each block: rows of `like`'s shape and dtype."""
        require_memory(self.n_rows * like.nbytes, "the result", "Pass the rows in batches")
        out = np.empty((self.n_rows, *like.shape), like.dtype)
        for rows, block in self.blocks(scratch):
            out[rows] = function(block)
        return out

    def entry_counts(self) -> Ints:
        """The number of observed entries in each row."""
        return np.asarray(self.map(lambda block: block.counts, np.empty((), np.int32)))

    def empty_columns(self) -> Ints:
        """The columns with no entry. The first few rows usually show that there are none."""
        empty = np.ones(self.n_features, bool)
        for _, block in self.blocks(scratch=BLOCK_CELLS // 256):
            empty[block.cols] = False
            if not empty.any():
                break
        return np.flatnonzero(empty)

    def take(self, rows: Ints) -> Rows:
        """The given rows, which ascend, in memory."""
        parts = []
        for span, block in self.blocks():
            first, last = np.searchsorted(rows, [span.start, span.stop])
            everything = last - first == len(block)
            parts.append(block if everything else block.take(rows[first:last] - span.start))
        return stack(parts)

    def load(self, job: str, bytes_per_entry: float, advice: str) -> Rows:
        """Every row, in memory, for a `job` that will need so many bytes for each entry."""
        parts, entries = [], 0
        for span, block in self.blocks():
            # The blocks so far foretell the total, so a hopeless job is refused at the first.
            entries += len(block.cols)
            expected = entries * self.n_rows / span.stop
            what = f"{job} holds the observed entries in memory, and about {expected:,.0f} of them"
            require_memory(expected * bytes_per_entry - entries * BYTES_PER_ENTRY, what, advice)
            parts.append(block)
        return stack(parts)

    def fill(self, function: Callable[[Rows], Floats], out: Any, scratch: int) -> Any:
        """Like `map`, for results of the table's own shape; they come in its kind of container."""
        scratch += self.n_features
        if out is None:
            return self._wrap(self._filled(function, scratch))
        self._check_out(out)
        for rows, block in self._unchecked_blocks(1):  # Bad input must show before any writing.
            self._check_values(rows, block, exact=True)
        blocks = self._unchecked_blocks(scratch)
        if isinstance(out, np.ndarray):
            for rows, block in blocks:
                out[rows] = self._in_given_order(function(block))
        else:
            fills = (self._in_given_order(function(block)) for _, block in blocks)
            write_rows(out, fills, self._block_rows)
        return out

    def _filled(self, function: Callable[[Rows], Floats], scratch: int) -> Floats:
        require_memory(
            self.n_rows * self.n_features * self.fill_dtype.itemsize,
            f"a filled {self.n_rows:,} x {self.n_features:,} matrix",
            "Pass a memory map as out=, or get single entries from Completion.at",
        )
        filled = np.empty((self.n_rows, self.n_features), self.fill_dtype)
        for rows, block in self._unchecked_blocks(scratch):
            self._check_values(rows, block, exact=True)
            filled[rows] = self._in_given_order(function(block))
        return filled

    @property
    def _dtype(self) -> np.dtype[Any]:
        return np.dtype(float)

    @property
    def is_boolean(self) -> bool:
        return self._dtype.kind == "b"

    @property
    def fill_dtype(self) -> np.dtype[Any]:
        return float_type(self._dtype)

    def column(self, index: int) -> str:
        """How an error message refers to a column."""
        return column_name(self.names, index)

    def _check_out(self, out: Any) -> None:
        shape, dtype = getattr(out, "shape", None), getattr(out, "dtype", None)
        if not isinstance(dtype, np.dtype):
            raise TypeError(f"out is a {type(out).__name__}; pass an array, in memory or on disk")
        if shape != (self.n_rows, self.n_features) or dtype.kind != "f":
            raise ValueError(
                f"out must hold floats in the shape {self.n_rows, self.n_features}, "
                f"but holds {dtype} in shape {shape}"
            )
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise ValueError("out is read-only")
        if getattr(out, "hardmask", False) and out.mask.any():
            raise ValueError("out has a hard mask, which would keep its gaps; call soften_mask()")

    def _holds_floats(self, rows: Ints, column: int) -> bool:
        """Whether these cells of the input are floats already."""
        return self._dtype.kind == "f"

    def _in_given_order(self, block: Floats) -> Floats:
        return block

    def _wrap(self, filled: Floats) -> Any:
        return filled

    def _check_values(self, rows: slice, block: Rows, exact: bool = False) -> None:
        """A fill is of floats, and must be `exact`: it gives observed entries back unchanged."""
        largest = max(block.values.max(initial=0), -block.values.min(initial=0))
        if largest > LARGEST_VALUE:
            bad = np.flatnonzero(np.abs(block.values) > LARGEST_VALUE)
            first = bad[block.cols[bad].argmin()]
            value = block.values[first]
            what = "infinity" if np.isinf(value) else f"{value:g}, which is too large to square"
            raise ValueError(
                f"{self.column(block.cols[first])} of X holds {what}; values must be finite and "
                f"at most {LARGEST_VALUE:g} in size, with NaN for a missing entry"
            )
        if exact and largest >= EXACT_INTEGERS:
            large = block.keep(np.abs(block.values) >= EXACT_INTEGERS).transpose()
            for j in np.flatnonzero(large.counts).tolist():
                if not self._holds_floats(rows.start + large.span(j, j + 1).cols, j):
                    raise ValueError(
                        f"{self.column(j)} of X holds integers of 2**53 or more, which a filled "
                        "table would round; drop the column, or convert it to floats yourself"
                    )


class RowsTable(Table):
    """Rows that are already in memory and checked."""

    def __init__(self, rows: Rows) -> None:
        super().__init__((len(rows), rows.width))
        self._rows = rows

    @property
    def cells(self) -> int:
        return len(self._rows.cols)

    def _read(self, max_rows: int) -> Iterator[Rows]:
        return (self._rows.span(*span) for span in entry_spans(self._rows.indptr, max_rows))

    def _check_values(self, rows: slice, block: Rows, exact: bool = False) -> None:
        pass


def column_name(names: tuple[str, ...] | None, index: int) -> str:
    return f"column {names[index]!r}" if names else f"column {index}"


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def entry_spans(indptr: Ints, max_rows: int, max_entries: int = 0) -> Iterator[tuple[int, int]]:
    """Cut compressed rows into blocks, of the usual size unless `max_entries` is given."""
    max_entries = max_entries or BLOCK_CELLS
    start, n_rows = 0, len(indptr) - 1
    while start < n_rows:
        last_entry = indptr.dtype.type(min(int(indptr[start]) + max_entries, int(indptr[-1])))
        fitting = int(indptr.searchsorted(last_entry, "right")) - 1
        stop = min(max(fitting, start + 1), start + max_rows)
        yield start, stop
        start = stop
