"""A classifier's training rows, with what is known of each."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._data.labels import Labels, as_labels, read_groups
from .._data.table import Table
from .._types import Ints
from .._warnings import warn


class Training(NamedTuple):
    table: Table
    labels: Labels  # Less those of the empty rows
    entries: Ints  # The number observed in each row
    groups: Ints | None

    @classmethod
    def read(cls, table: Table, y: Any, groups: Any) -> Self:
        labels = as_labels(y, table)
        entries = table.entry_counts()
        labels = labels.without_empty(entries)
        return cls(table, labels, entries, usable_groups(groups, table, labels))

    def part(self, rows: Ints, table: Table) -> Self:
        """The given rows, which `table` holds."""
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(table, self.labels.take(rows), self.entries[rows], groups)


def usable_groups(groups: Any, table: Table, labels: Labels) -> Ints | None:
    """The groups' codes. A class that lies within one group is held out row by row instead."""
    if groups is None:
        return None
    codes, c, rows = (
        read_groups(groups, table),
        len(labels.classes),
        np.flatnonzero(labels.codes >= 0),
    )
    first, last = np.full(c, codes.max()), np.full(c, codes.min())
    np.minimum.at(first, labels.codes[rows], codes[rows])
    np.maximum.at(last, labels.codes[rows], codes[rows])
    is_confined = first == last
    if named := labels.classes[is_confined & (labels.counts > 1)].tolist():
        if (first >= last).all():
            raise ValueError(
                "each class lies within one of the groups, so no group can be held out, and "
                "nothing tells the classes from their groups; some class needs two groups"
            )
        warn(
            f"class {named[0]!r} lies within one of the groups, so its rows are held out singly, "
            "and the model may do worse on it than they suggest",
            UserWarning,
        )
    freed = rows[is_confined[labels.codes[rows]]]
    codes[freed] = codes.max() + 1 + np.arange(len(freed))
    return codes
