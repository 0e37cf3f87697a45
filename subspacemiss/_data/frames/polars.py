"""polars frames."""

from typing import Any

import numpy as np
import polars as pl

from ..._types import Array, Floats
from ..column import BOOLEAN, NUMBER, Column, Numbers, from_cells, from_dictionary, from_times
from .base import SLAB_ROWS, TypedFrame


class PolarsFrame(TypedFrame):
    def __init__(self, X: Any) -> None:
        super().__init__(X, tuple(X.columns), X.dtypes, _kind)

    def column(self, place: int) -> Column:
        series, dtype = self.X.to_series(place), self._dtypes[place]
        if kind := self.kinds[place]:
            return Numbers(series.cast(pl.Float64).to_numpy(), kind)
        if dtype.is_temporal():
            series = series.cast(pl.Duration("ns")) if dtype == pl.Time else series
            return from_times(series.to_numpy())
        if dtype not in (pl.String, pl.Categorical, pl.Enum):
            return from_cells(self.cells(place), self.name(place))
        series = series.cast(pl.String)
        values = series.unique(maintain_order=True).drop_nulls()
        codes = series.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(-1)
        return from_dictionary(
            values.to_list(), codes.to_numpy(), self.name(place), dtype != pl.String
        )

    def cells(self, place: int) -> list[Any]:
        return self.X.to_series(place).to_list()

    def numbers(self, rows: slice, places: list[int] | None) -> Array:
        frame = self.X if rows.stop - rows.start == len(self.X) else self.X[rows]
        frame = frame if places is None else frame[:, places]
        if self._distinct_dtypes(places) not in ({pl.Float32}, {pl.Float64}):
            frame = frame.cast(pl.Float64)
        # `fill_null` is faster for each cell than `to_numpy`, and slower for each column.
        return (frame.fill_null(np.nan) if len(frame) > 2 * SLAB_ROWS else frame).to_numpy()

    def is_float32(self, places: list[int] | None) -> bool:
        return self._distinct_dtypes(places) == {pl.Float32}

    def with_columns(self, filled: Floats, places: list[int]) -> Any:
        names = self.X.columns
        frame = pl.DataFrame(filled, schema=[names[place] for place in places], orient="row")
        return frame if len(places) == len(names) else self.X.with_columns(frame)


def _kind(dtype: Any) -> str | None:
    if dtype == pl.Boolean:
        return BOOLEAN
    return NUMBER if dtype.is_numeric() or dtype == pl.Null else None
