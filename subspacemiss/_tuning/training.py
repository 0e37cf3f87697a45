"""A classifier's training rows, with what is known of each."""

from typing import Any, NamedTuple, Self

from .._data.labels import Labels, as_labels, read_groups
from .._data.table import Table
from .._types import Ints


class Training(NamedTuple):
    table: Table
    labels: Labels  # Less those of the empty rows
    entries: Ints  # The number observed in each row
    groups: Ints | None

    @classmethod
    def read(cls, table: Table, y: Any, groups: Any) -> Self:
        labels = as_labels(y, table)
        groups = None if groups is None else read_groups(groups, table)
        entries = table.entry_counts()
        return cls(table, labels.without_empty(entries), entries, groups)

    def part(self, rows: Ints, table: Table) -> Self:
        """The given rows, which `table` holds."""
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(table, self.labels.take(rows), self.entries[rows], groups)
