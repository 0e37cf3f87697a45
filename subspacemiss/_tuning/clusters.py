"""Rows that must be held out together: the caller's groups, and copies of a row."""

import numpy as np

from .._data.table import BLOCK_CELLS
from .._kernels.rows import Rows
from .._types import Ints
from .training import Training

# Equal rows are copies if chance would give a row fewer twins than this.
_BY_CHANCE = 0.02


def find_clusters(training: Training) -> Ints:
    """For each row, the first row of its group; without groups, the first of its copies.

    Copies come from a join, or from oversampling a class. Rows of a few discrete values are often
    equal by chance, and those are draws in their own right.
    """
    table, labels, entries, groups = training
    if groups is not None:
        _, firsts, which = np.unique(groups, return_index=True, return_inverse=True)
        return firsts[which]
    itself = np.arange(table.n_rows)
    keys = np.asarray(table.map(Rows.digests, np.empty((), np.uint64)))
    keys = keys + labels.codes.astype(np.uint64)
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return itself
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    step = 1 + int(entries[firsts].sum()) // BLOCK_CELLS
    twins = len(firsts) * _agreement(table.take(np.sort(firsts[::step]))) ** entries
    return np.where(twins < _BY_CHANCE, firsts[which], itself)


def _agreement(rows: Rows) -> float:
    """The probability that two entries from one column are equal."""
    each_alone = Rows(np.arange(len(rows.cols) + 1), rows.cols, rows.values, rows.width)
    alike = np.unique(each_alone.digests(), return_counts=True)[1]
    return float(np.square(alike).sum() / max(np.square(np.bincount(rows.cols)).sum(), 1))
