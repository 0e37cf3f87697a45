"""One column, in a form that does not depend on the library or the dtype that held it."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Complex, Real
from typing import Any, NamedTuple

import numpy as np

from .._types import Array, Floats, Ints
from .spelling import tidy

NUMBER, BOOLEAN, DATE, DURATION, TEXT = "number", "boolean", "date", "duration", "text"
_GAP = "gap"
_MISSING_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}
# In this order, since a bool is a Real, and so is NumPy's timedelta.
_KINDS: dict[str, Any] = {
    TEXT: str | bytes,
    BOOLEAN: bool | np.bool_,
    DATE: date | np.datetime64,
    DURATION: timedelta | time | np.timedelta64,
    NUMBER: Real | Decimal,
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Numbers(NamedTuple):
    """Booleans are 0 and 1, durations seconds, and dates seconds since 1970 in UTC."""

    values: Floats  # NaN for a gap
    kind: str = NUMBER

    @property
    def empty(self) -> bool:
        return bool(np.isnan(self.values).all())

    def as_text(self) -> "Text":
        values, codes = np.unique(self.values, return_inverse=True)
        return Text([_text(value) for value in values.tolist()], codes)


class Text(NamedTuple):
    """A dictionary encoding: row i holds `values[codes[i]]`, or a gap if that code is −1."""

    values: list[str]  # Without stray spaces, so they may repeat; "" is a gap
    codes: Ints
    categorical: bool = False

    @property
    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def decode(self, numbers: Any) -> Floats:
        """Each row's number, given one for each of `values`."""
        return _decode(numbers, self.codes)


Column = Numbers | Text


def from_cells(cells: list[Any], name: str) -> Column:
    """Read a Python object for each row."""
    types = set(map(type, cells))
    if TEXT not in {_kind(held, name) for held in types}:
        return from_dictionary(cells, np.arange(len(cells)), name)
    if type(np.ma.masked) in types:  # It has no hash.
        cells = [None if cell is np.ma.masked else cell for cell in cells]
    code = {value: index for index, value in enumerate(dict.fromkeys(cells))}
    return from_dictionary(list(code), np.fromiter(map(code.__getitem__, cells), np.intp), name)


def from_dictionary(values: list[Any], codes: Ints, name: str, categorical: bool = False) -> Column:
    """Read `values[codes]`, with −1 for a gap. Only `values` is looped over."""
    types = set(map(type, values))
    if types <= {int, float, type(None)} and not categorical:
        return Numbers(_decode(values, codes))
    if types == {str} and any(texts := list(map(tidy, values))):
        return Text(texts, codes, categorical)
    kind_of = {held: _kind(held, name, categorical) for held in types}
    kinds = [_GAP if _is_gap(value) else kind_of[type(value)] for value in values]
    values = [None if kind == _GAP else value for kind, value in zip(kinds, values, strict=True)]
    present = set(kinds) - {_GAP}
    if present in ({DATE}, {DURATION}):
        return Numbers(_decode(list(map(seconds_of, values)), codes), present.pop())
    if present == {BOOLEAN}:
        return Numbers(_decode(values, codes), BOOLEAN)
    if not present or (present <= {NUMBER, BOOLEAN} and not categorical):
        return Numbers(_decode(values, codes))
    # Strings go first, so that an error about text among numbers shows one of them.
    order = np.argsort(np.array(kinds) != TEXT, kind="stable")
    codes = np.append(np.argsort(order), -1)[codes]
    return Text([_text(values[i]) for i in order.tolist()], codes, categorical)


def from_times(times: Array) -> Numbers:
    """Read datetime64 or timedelta64.

    Whole seconds and their fraction are converted apart, so every resolution rounds alike.
    """
    whole = times.astype(f"{times.dtype.kind}8[s]")
    seconds = whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")
    return Numbers(seconds, DATE if times.dtype.kind == "M" else DURATION)


def seconds_of(value: Any) -> float:
    """What `from_times` gives, for one object. A date with no time zone is taken for UTC."""
    if value is None:
        return np.nan
    if hasattr(value, "to_numpy"):  # pandas' own hold nanoseconds.
        value = value.to_numpy()
    if isinstance(value, np.generic):
        return float(from_times(np.array([value])).values[0])
    if isinstance(value, time):
        value = datetime.combine(_EPOCH, value, UTC) - _EPOCH
    elif isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        value = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return float(86_400 * value.days + value.seconds + value.microseconds / 1e6)


def numeric(column: Column, name: str) -> Floats:
    """The values of a column that must hold real numbers."""
    if isinstance(column, Numbers):
        if column.kind in (NUMBER, BOOLEAN):
            return column.values
        raise not_numeric(name, f"{column.kind}s")
    held = "categories" if column.categorical else "text"
    raise not_numeric(name, f"{held}, such as {example(column.values)!r}")


def example(texts: list[str]) -> str:
    """The value to show in an error: if there is one, a value that does not parse as a number."""
    for text in filter(None, texts):
        try:
            float(text)
        except ValueError:
            return text
    return next(filter(None, texts))


def not_numeric(name: str, held: str) -> ValueError:
    return ValueError(
        f"{name} of X holds {held}, where real numbers are needed; drop or convert the column. "
        "Only fit and fit_imputer learn from text, categories and dates, in a frame or a list"
    )


def is_missing_type(held: type) -> bool:
    return held.__name__ in _MISSING_TYPES


def is_interval_type(held: type) -> bool:
    """What `pandas.cut` gives."""
    return held.__name__ == "Interval"


def _kind(held: type, name: str, categorical: bool = False) -> str:
    if is_missing_type(held):
        return _GAP
    for kind, types in _KINDS.items():
        if issubclass(held, types):
            return kind
    if categorical or is_interval_type(held):
        return TEXT
    if issubclass(held, Complex):
        raise ValueError(f"{name} of X holds complex numbers; take their real parts or sizes")
    raise TypeError(
        f"{name} of X holds {held.__name__} objects; a cell of this argument must be one "
        "string, date, boolean or number"
    )


def _decode(numbers: Any, codes: Ints) -> Floats:
    return np.append(np.array(numbers, float), np.nan)[codes]  # NumPy reads None as NaN.


def _is_gap(value: Any) -> bool:
    if isinstance(value, str | bytes):
        return not value.strip()
    return is_missing_type(type(value)) or bool(value != value)


def _text(value: Any) -> str:
    """One spelling for each value, so that 2, 2.0 and "2" are one level."""
    if _is_gap(value):
        return ""
    if isinstance(value, bytes):
        return tidy(value.decode(errors="backslashreplace"))
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return tidy(value if isinstance(value, str) else str(value))
