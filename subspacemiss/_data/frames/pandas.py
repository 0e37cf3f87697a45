"""pandas frames."""

from typing import Any

import numpy as np
import pandas as pd

from ..._types import Array, Floats
from ..column import BOOLEAN, NUMBER, Column, Numbers, from_cells, from_dictionary, from_times
from .base import TypedFrame

_KINDS = {"b": BOOLEAN, "i": NUMBER, "u": NUMBER, "f": NUMBER}


class PandasFrame(TypedFrame):
    def __init__(self, X: Any) -> None:
        names = tuple(map(str, X.columns.tolist()))
        super().__init__(X, names, X.dtypes.tolist(), lambda dtype: _KINDS.get(dtype.kind))
        self.index = X.index

    def column(self, place: int) -> Column:
        if kind := self.kinds[place]:
            return Numbers(self.numbers(slice(0, len(self.X)), [place])[:, 0].astype(float), kind)
        array, dtype = self.X.iloc[:, place].array, self._dtypes[place]
        if isinstance(dtype, pd.ArrowDtype):
            from .arrow import read_array

            return read_array(array.__arrow_array__(), self.name(place))
        if isinstance(dtype, pd.PeriodDtype):
            return from_times(np.asarray(array.to_timestamp()))
        if dtype.kind in "mM":
            zoned = isinstance(dtype, pd.DatetimeTZDtype)
            return from_times(np.asarray(array.tz_convert(None) if zoned else array))
        try:
            codes, values = array.factorize()
        except TypeError:  # A cell has no hash, and this names it.
            return from_cells(self.cells(place), self.name(place))
        categorical = isinstance(dtype, pd.CategoricalDtype)
        return from_dictionary(values.tolist(), codes, self.name(place), categorical)

    def cells(self, place: int) -> list[Any]:
        return self.X.iloc[:, place].tolist()

    def numbers(self, rows: slice, places: list[int] | None) -> Array:
        frame = self.X if rows.stop - rows.start == len(self.X) else self.X.iloc[rows]
        frame = frame if places is None else frame.take(places, axis=1)
        dtypes = self._distinct_dtypes(places)
        dtype = np.float32 if _all_float32(dtypes) else np.float64
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return frame.to_numpy(dtype)  # Often a view, which `na_value` would prevent.
        return frame.to_numpy(dtype, na_value=np.nan)

    def is_float32(self, places: list[int] | None) -> bool:
        return _all_float32(self._distinct_dtypes(places))

    def with_columns(self, filled: Floats, places: list[int]) -> Any:
        frame = pd.DataFrame(filled, self.index, copy=False)
        if len(places) < self.shape[1]:
            extra = np.setdiff1d(np.arange(self.shape[1]), places)
            frame = pd.concat([frame, self.X.take(extra, axis=1)], axis=1, ignore_index=True)
            frame = frame.take(np.argsort(np.r_[places, extra]), axis=1)
        frame.columns = self.X.columns
        return frame


def _all_float32(dtypes: set[Any]) -> bool:
    return all(str(dtype).lower() == "float32" for dtype in dtypes)
