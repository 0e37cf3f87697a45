"""Labels of any type, as class codes."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from .._cached import cached
from .._types import Array, Bools, Ints
from .arrays import stack_lists
from .column import is_interval_type, is_missing_type
from .libraries import is_a
from .spelling import warn_of_twins
from .stores import in_memory
from .table import BLOCK_CELLS, Table

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Labels:
    classes: Array  # Sorted, and of the type that the caller used
    codes: Ints  # int32: an index into `classes`, or UNLABELLED
    empty_codes: Ints | None = None  # Like `codes`, for rows that lost their label for being empty

    @cached
    def counts(self) -> Ints:
        return self._count(self.codes)

    @property
    def empty_counts(self) -> Ints:
        """The rows of each class that lost their label for having no entry."""
        return self._count(self.codes[:0] if self.empty_codes is None else self.empty_codes)

    def _count(self, codes: Ints) -> Ints:
        return np.bincount(codes + 1, minlength=len(self.classes) + 1)[1:]

    @cached
    def precedence(self) -> Ints:
        """The classes in an order that renaming them cannot change: largest, then earliest."""
        first = np.full(len(self.classes) + 1, len(self.codes))
        np.minimum.at(first, self.codes, np.arange(len(self.codes)))
        return np.lexsort((first[:-1], -self.counts))

    def without(self, rows: Ints | Bools) -> "Labels":
        """The same labels, with those of `rows` withheld."""
        codes = self.codes.copy()
        codes[rows] = UNLABELLED
        return replace(self, codes=codes)

    def without_empty(self, entries: Ints) -> "Labels":
        """The same labels, less those of rows that have no observed entry."""
        labels = self.without(entries == 0)
        check_observed(labels.counts)
        if entries.all():
            return labels
        return replace(labels, empty_codes=self.without(entries > 0).codes)

    def take(self, rows: Ints) -> "Labels":
        empty_codes = None if self.empty_codes is None else self.empty_codes[rows]
        return replace(self, codes=self.codes[rows], empty_codes=empty_codes)


def as_labels(y: Any, table: Table) -> Labels:
    """The labels to fit `table` to."""
    labels = read_labels(y, table.n_rows)
    check_index(table, y, "y")
    if len(classes := labels.classes.tolist()) < 2:
        held = f"only one class, {classes[0]!r}" if classes else "no labelled row"
        raise ValueError(f"y has {held}; at least two classes are needed")
    if isinstance(classes[0], str):
        warn_of_twins(classes, "y")
    return labels


def read_labels(y: Any, n_rows: int) -> Labels:
    known, values = _split_off_missing(y)
    if len(known) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(known)} labels")
    classes, found = _encode_objects(values) if values.dtype.kind in "OT" else _encode(values)
    if isinstance(y, list | tuple) and classes.dtype == object:
        classes = np.array(classes.tolist())
    codes = np.full(len(known), UNLABELLED, np.int32)
    codes[known] = found
    return Labels(classes, codes)


def read_groups(groups: Any, table: Table) -> Ints:
    """A code for each row's group. A row whose group is missing is a group of its own."""
    known, values = _split_off_missing(groups, "groups")
    if len(known) != table.n_rows:
        raise ValueError(f"X has {table.n_rows} rows, but groups has {len(known)} labels")
    check_index(table, groups, "groups")
    codes = -1 - np.arange(table.n_rows)
    if values.dtype.kind in "OT":
        found = _number_groups(values.tolist())
    else:
        found = np.where(values == values, np.unique(values, return_inverse=True)[1], -1)
    codes[known] = np.where(found < 0, codes[known], found)
    if codes.min() == codes.max():
        raise ValueError("groups has only one group; at least two are needed to hold one out")
    return codes


def _number_groups(cells: list[Any]) -> Ints:
    """Equal objects get one code, as in a dict, and missing ones get −1."""
    try:
        distinct = dict.fromkeys(cells)
    except TypeError as error:
        raise TypeError(f"groups must hold labels such as numbers or strings: {error}") from error
    code = {
        cell: -1 if is_missing_type(type(cell)) or cell != cell else index
        for index, cell in enumerate(distinct)
    }
    return np.fromiter(map(code.__getitem__, cells), np.intp, len(cells))


def check_index(table: Table, values: Any, name: str) -> None:
    """Refuse a value for each row whose pandas index is that of X in another order."""
    if table.index is None or not is_a(values, "pandas", "Series", "DataFrame"):
        return
    ours, theirs = table.index, values.index
    if ours.equals(theirs) or ours.nlevels != theirs.nlevels:
        return
    if ours.isin(theirs).all() and theirs.isin(ours).all():
        raise ValueError(
            f"X and {name} have the same index in different orders; pass {name}.loc[X.index] to "
            f"match rows by index, or {name}.to_numpy() to match them by position"
        )


def check_observed(class_counts: Ints) -> None:
    """`class_counts` counts the labelled rows that have an observed entry."""
    if (present := np.count_nonzero(class_counts)) < 2:
        raise ValueError(
            f"the labelled rows of X have observed entries in {present} of the classes; "
            "at least two classes are needed"
        )


def classes_to_text(classes: Array) -> list[Any]:
    """Classes of object dtype, for JSON: a string is itself, and an interval a list of three."""
    return [
        label if isinstance(label, str) else [str(label.left), str(label.right), label.closed]
        for label in classes
    ]


def classes_from_text(labels: list[Any]) -> Array:
    if all(isinstance(label, str) for label in labels):
        return np.array(labels, object)
    from pandas import Interval

    def number(text: str) -> float:
        return int(text) if text.lstrip("-").isdigit() else float(text)

    return np.array([Interval(number(a), number(b), closed) for a, b, closed in labels], object)


def _split_off_missing(y: Any, name: str = "y") -> tuple[Bools, Array]:
    """Which rows have a label, and those labels, in a dtype that the gaps have not widened."""
    if is_a(y, "pandas", "DataFrame") and y.shape[1] == 1:
        y = y.iloc[:, 0]
    elif is_a(y, "polars", "DataFrame") and y.shape[1] == 1:
        y = y.to_series()
    elif is_a(y, "pyarrow", "Table", "RecordBatch") and y.shape[1] == 1:
        y = y.column(0)
    if is_a(y, "polars", "Series"):
        known, values = y.is_not_null().to_numpy(), y.drop_nulls().to_numpy()
    elif is_a(y, "pyarrow", "Array", "ChunkedArray"):
        known, values = np.asarray(y.is_valid()), np.asarray(y.drop_null())
    elif type(y).__module__.startswith("pandas") and y.ndim == 1:
        known, values = ~np.asarray(y.isna()), y.dropna().to_numpy()
    else:
        if isinstance(y, list | tuple | range):
            y = stack_lists(y, object)  # Otherwise a NaN among strings would become "nan".
        elif not hasattr(y, "shape"):
            raise TypeError(f"{name} is a {type(y).__name__}; pass an array, a list or a series")
        y = in_memory(y)
        y = y[:, 0] if y.shape[1:] == (1,) else y
        if y.ndim != 1:
            raise ValueError(
                f"{name} must be 1-D, with a label for each row, but has shape {y.shape}"
            )
        known = ~np.ma.getmaskarray(y) if type(y) is not np.ndarray else np.ones(len(y), bool)
        values = np.asarray(y) if known.all() else np.asarray(y)[known]
    return known, values


def _encode(values: Array) -> tuple[Array, Ints]:
    if values.dtype.kind not in "biufUS":
        raise _bad_type(str(values.dtype))
    # A block at a time, since labels may be the only thing of the table's length in memory.
    parts = np.array_split(values, 1 + len(values) // BLOCK_CELLS)
    classes = np.unique(np.concatenate([np.unique(part) for part in parts]))
    if classes.dtype.kind == "f":
        classes = classes[~np.isnan(classes)]
        fractions = classes[np.isinf(classes) | (classes != np.round(classes))]
        if len(fractions):
            raise ValueError(
                f"y holds {fractions[0]}, which is not a whole number; labels name classes, "
                "and a continuous target calls for regression"
            )
    codes = np.concatenate([classes.searchsorted(part).astype(np.int32) for part in parts])
    codes[codes == len(classes)] = UNLABELLED  # NaN sorts last.
    return classes, codes


def _encode_objects(values: Array) -> tuple[Array, Ints]:
    cells = values.tolist()
    kinds = {kind for kind in set(map(type, cells)) if not is_missing_type(kind)}
    for kind in kinds:
        if not issubclass(kind, str | bytes | Real | np.bool_) and not is_interval_type(kind):
            raise _bad_type(kind.__name__)
    cells = [None if type(cell) not in kinds or cell != cell else cell for cell in cells]
    distinct = [cell for cell in dict.fromkeys(cells) if cell is not None]
    family = {_family(cell) for cell in distinct}
    if len(family) > 1:
        raise _bad_type(" and ".join(sorted({type(cell).__name__ for cell in distinct})))
    if family == {str}:
        classes = np.array(sorted(map(str.__str__, distinct)), object)
    elif family <= {bytes, Real}:
        classes = _encode(np.array(distinct))[0]
    else:
        classes = _intervals(distinct)
    code = {label: index for index, label in enumerate(classes.tolist())} | {None: UNLABELLED}
    return classes, np.fromiter(map(code.__getitem__, cells), np.int32, len(cells))


def _family(label: object) -> type:
    if isinstance(label, np.bool_):
        return Real
    return next((family for family in (str, bytes, Real) if isinstance(label, family)), type(label))


def _intervals(labels: list[Any]) -> Array:
    if not all(isinstance(label.left, Real) for label in labels):
        raise ValueError("y holds intervals of dates or durations; name them, with y.astype(str)")
    return np.array(sorted(labels), object)


def _bad_type(held: str) -> ValueError:
    return ValueError(
        f"y holds {held} values; labels must be all whole numbers, strings, booleans or intervals"
    )
