"""The covariance of data with gaps."""

from typing import Any

import numpy as np

from ._columns.maps import ColumnMap
from ._columns.schema import read_numbers
from ._columns.statistics import column_sums
from ._kernels.columns import add_column_sums
from ._kernels.launch import threads
from ._kernels.pairs import add_pair_sums, finish_pair_sums
from ._kernels.rows import Rows
from ._limits import require_memory
from ._options import check_positive
from ._types import Floats, Ints


def covariance(
    X: Any, *, delta: float | None = None, center: bool = True, workers: int | None = None
) -> Floats:
    """Estimate the covariance that the complete data would have.

    The estimate is unbiased when entries are missing completely at random, and need not be positive
    semidefinite. Where the data cannot tell, as for features never observed together, it is zero.

    Parameters
    ----------
    X : (rows, features) table
    delta : float, optional
        The probability that an entry is observed, for Chi's estimator. The default divides each
        sum by its own count of pairs, which suits uneven gaps too.
    center : bool
        False gives the mean of x xᵀ, with no mean taken out.
    workers : int, optional

    Returns
    -------
    (features, features) array
        `np.cov(X, rowvar=False)` when nothing is missing.

    Examples
    --------
    >>> import subspacemiss as sm
    >>> sm.covariance([[1.0, 2.0], [3.0, 6.0], [2.0, None]])
    array([[1., 4.],
           [4., 8.]])
    """
    check_positive("delta", delta, at_most=1)
    table, _ = read_numbers(X)
    p = table.n_features
    advice = "Select fewer columns, or get the leading directions from complete"
    require_memory(8 * p * p, f"the covariance of {p:,} features", advice)

    def add(totals: tuple[Floats, Floats, Floats], block: Rows, codes: Ints) -> None:
        pairs, columns, n_rows = totals
        if center:
            block = about_means.apply(block)
        else:
            add_column_sums(block, codes, columns)
        add_pair_sums(block, codes, delta is None, pairs)
        n_rows += np.count_nonzero(block.counts)

    with threads(workers):
        if center:
            counts, sums, _ = column_sums(table, p)
            about_means = ColumnMap.of(p, center=sums / np.maximum(counts, 1))
        pairs, columns, n_rows = table.reduce(
            add, lambda: (np.zeros((1, p, p)), np.zeros((1, p, 3)), np.zeros(1))
        )
        counts = counts[np.newaxis] if center else columns[..., 0]
        finish_pair_sums(pairs, counts, n_rows, delta, center)
    return pairs[0]
