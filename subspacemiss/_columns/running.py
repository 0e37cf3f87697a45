"""Find row numbers and time stamps: columns that run with the order of the rows."""

import numpy as np

from .._kernels.rows import Rows
from .._types import Bools, Ints

# A column runs if it has so many values, and this share of its steps go one way.
_LEAST_VALUES, _ONE_WAY = 20, 0.9
_MOST_ROWS = 400
# The classes are compared over so many stretches of rows, at this significance.
_STRETCHES, _SIGNIFICANCE = 8, 1e-3


def running_columns(rows: Rows, codes: Ints) -> Bools:
    """No column, if the classes change with the rows' order: such a one then tells the class."""
    from scipy.special import chdtrc

    columns = rows.take(np.arange(0, len(rows), 1 + len(rows) // _MOST_ROWS)).transpose()
    rises = np.sign(np.diff(columns.values, prepend=0))
    rises[columns.indptr[:-1][columns.counts > 0]] = 0
    runs = np.abs(columns.sums(rises)) >= _ONE_WAY * np.maximum(columns.counts - 1, _LEAST_VALUES)
    if runs.any():
        known = np.unique(codes[codes >= 0], return_inverse=True)[1]
        table = np.zeros((_STRETCHES, known.max() + 1))
        np.add.at(table, (np.arange(len(known)) * _STRETCHES // len(known), known), 1)
        expected = np.maximum(np.outer(table.sum(axis=1), table.sum(axis=0)) / len(known), 1e-9)
        statistic = np.sum((table - expected) ** 2 / expected)
        runs &= chdtrc(np.prod(np.subtract(table.shape, 1)), statistic) > _SIGNIFICANCE
    return runs
