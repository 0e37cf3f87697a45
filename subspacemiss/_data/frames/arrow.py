"""pyarrow's tables and record batches."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..._types import Array, Floats
from ..column import BOOLEAN, NUMBER, Column, Numbers, from_cells, from_dictionary, from_times
from .base import TypedFrame


class ArrowFrame(TypedFrame):
    def __init__(self, X: Any) -> None:
        super().__init__(X, tuple(X.schema.names), X.schema.types, _kind)

    def column(self, place: int) -> Column:
        return read_array(self.X.column(place), self.name(place))

    def cells(self, place: int) -> list[Any]:
        return self.X.column(place).to_pylist()

    def numbers(self, rows: slice, places: list[int] | None) -> Array:
        part = self.X[rows]
        columns = part.columns if places is None else map(part.column, places)
        return np.array(list(map(_floats, columns))).T

    def is_float32(self, places: list[int] | None) -> bool:
        return self._distinct_dtypes(places) == {pa.float32()}

    def with_columns(self, filled: Floats, places: list[int]) -> Any:
        columns = self.X.columns
        for place, values in zip(places, filled.T, strict=True):
            columns[place] = pa.array(values)
        return type(self.X).from_arrays(columns, names=self.X.schema.names)


def read_array(array: Any, name: str) -> Column:
    """Read an array or a chunked one."""
    if categorical := pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)  # Chunks may have dictionaries of their own.
    dtype = array.type
    if (kind := _kind(dtype)) and not categorical:
        return Numbers(_floats(array), kind)
    if pa.types.is_timestamp(dtype) or pa.types.is_date(dtype) or pa.types.is_duration(dtype):
        return from_times(array.to_numpy(zero_copy_only=False))
    if pa.types.is_nested(dtype) or isinstance(dtype, pa.BaseExtensionType):
        return from_cells(array.to_pylist(), name)
    encoded = array.dictionary_encode()
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    codes = encoded.indices.fill_null(-1).to_numpy()
    return from_dictionary(encoded.dictionary.to_pylist(), codes, name, categorical)


def _kind(dtype: Any) -> str | None:
    if pa.types.is_boolean(dtype):
        return BOOLEAN
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null
    return NUMBER if any(test(dtype) for test in tests) else None


def _floats(array: Any) -> Floats:
    if not pa.types.is_float64(array.type):
        array = array.cast(pa.float64(), safe=False)
    return array.to_numpy(zero_copy_only=False)
