"""The columns that a result was fitted on."""

from typing import Any

import numpy as np

from .._data.read import as_table
from .._data.table import Table
from .._record import Record
from .._types import Ints


class Schema(Record, tag="schema"):
    n_features: int
    names: tuple[str, ...] | None

    @property
    def level_counts(self) -> Ints:
        """How many levels each column has, or −1 for a column of numbers."""
        return np.full(self.n_features, -1)

    def read(self, X: Any) -> Table:
        """Read later rows."""
        return as_table(X, self.n_features, self.names)

    def _check(self) -> None:
        if self.names is not None and len(self.names) != self.n_features:
            raise ValueError("the names do not match the features")


def read_numbers(X: Any) -> tuple[Table, Schema]:
    """Read training rows for a method that takes only numbers."""
    table = as_table(X)
    return table, Schema(n_features=table.n_features, names=table.names)


def read_columns(X: Any) -> tuple[Table, Schema]:
    """Read training rows with columns of any kind."""
    return read_numbers(X)
