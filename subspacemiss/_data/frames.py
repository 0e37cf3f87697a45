"""pandas and polars frames. Neither library is imported unless the caller has done so."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._types import Array, Floats, Ints
from .arrays import ArrayTable, are_floats, not_numeric

# Each read pays a price for each column, so it takes this many rows if it can.
_SLAB_ROWS = 1024


class FrameTable(ArrayTable):
    """A frame, with its columns put in the order of `expected`."""

    def __init__(self, X: Any, given: tuple[str, ...], expected: tuple[str, ...] | None) -> None:
        super().__init__(X, expected or given)
        self._order = None if self.names == given else _match(given, expected or given)

    def _slabs(self, step: int) -> Iterator[slice]:
        stride = min(max(step, _SLAB_ROWS), 16 * self._block_rows)
        return (slice(at, min(at + stride, self.n_rows)) for at in range(0, self.n_rows, stride))

    def _holds_floats(self, rows: Ints, column: int) -> bool:
        place = column if self._order is None else self._order[column]
        return are_floats(getattr(self._X, "iloc", self._X)[rows, place].to_list())

    def _in_given_order(self, block: Floats) -> Floats:
        return block if self._order is None else block[:, np.argsort(self._order)]


class PandasTable(FrameTable):
    def __init__(self, X: Any, expected: tuple[str, ...] | None) -> None:
        dtypes = X.dtypes.tolist()
        self._dtypes = set(dtypes)
        if any(
            not isinstance(dtype, np.dtype) or dtype.kind not in "biuf" for dtype in self._dtypes
        ):
            _check_pandas_columns(X, dtypes)
        super().__init__(X, tuple(map(str, X.columns.tolist())), expected)

    @property
    def fill_dtype(self) -> np.dtype[Any]:
        narrow = all(str(dtype).lower() == "float32" for dtype in self._dtypes)
        return np.dtype(np.float32 if narrow else np.float64)

    def _slab(self, rows: slice) -> Array:
        frame = self._X if rows.stop - rows.start == self.n_rows else self._X.iloc[rows]
        if self._order is not None:
            frame = frame.iloc[:, self._order]
        if any(dtype.kind == "O" for dtype in self._dtypes):
            return frame.to_numpy(object)
        if all(isinstance(dtype, np.dtype) for dtype in self._dtypes):
            return frame.to_numpy(self.fill_dtype)  # Often a view, which `na_value` would prevent.
        return frame.to_numpy(self.fill_dtype, na_value=np.nan)

    def _wrap(self, filled: Floats) -> Any:
        import pandas as pd

        return pd.DataFrame(filled, self._X.index, self._X.columns, copy=False)


class PolarsTable(FrameTable):
    def __init__(self, X: Any, expected: tuple[str, ...] | None) -> None:
        import polars as pl

        dtypes = X.dtypes
        distinct = set(dtypes)
        bad = {t for t in distinct if not t.is_numeric() and t not in (pl.Boolean, pl.Null)}
        for name, dtype in zip(X.columns, dtypes, strict=True) if bad else ():
            # A column that is empty in a CSV file is read as text.
            if dtype in bad and X[name].null_count() < len(X):
                raise not_numeric(f"column {name!r}", dtype)
        self._narrow = distinct == {pl.Float32}
        self._floats = self._narrow or distinct == {pl.Float64}
        super().__init__(X, tuple(X.columns), expected)

    @property
    def fill_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self._narrow else np.float64)

    def _slab(self, rows: slice) -> Array:
        import polars as pl

        frame = self._X if rows.stop - rows.start == self.n_rows else self._X[rows]
        if self._order is not None:
            frame = frame[:, self._order]
        frame = frame if self._floats else frame.cast(pl.Float64)
        # `fill_null` is faster for each cell than `to_numpy`, and slower for each column.
        return (frame.fill_null(np.nan) if len(frame) > 2 * _SLAB_ROWS else frame).to_numpy()

    def _wrap(self, filled: Floats) -> Any:
        import polars as pl

        return pl.DataFrame(filled, schema=self._X.columns, orient="row")


def _check_pandas_columns(X: Any, dtypes: list[Any]) -> None:
    from pandas.api.types import infer_dtype

    numbers = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}
    for j, dtype in enumerate(dtypes):
        if dtype.kind not in "biuf":
            present = X.iloc[:, j].dropna()
            held = infer_dtype(present)
            # NaT would pass for a number, so dates are refused even where there are none.
            if held not in numbers and (len(present) or dtype.kind in "mM"):
                raise not_numeric(f"column {str(X.columns[j])!r}", held)


def _match(given: tuple[str, ...], expected: tuple[str, ...]) -> list[int]:
    """Where each expected column stands in the frame."""
    place, wanted = {name: j for j, name in enumerate(given)}, set(expected)
    for problem, names in [
        ("lacks", [name for name in expected if name not in place]),
        ("has the unknown", [name for name in given if name not in wanted]),
        (
            "cannot be matched by name, as it repeats",
            [n for j, n in enumerate(given) if place[n] != j],
        ),
    ]:
        if names:
            raise ValueError(
                f"X {problem} column {names[0]!r}; it has {len(given)} columns, "
                f"and needs the {len(expected)} that were fitted"
            )
    if len(given) != len(expected):
        raise ValueError(f"X has {len(given)} columns, and {len(expected)} were fitted")
    return [place[name] for name in expected]
