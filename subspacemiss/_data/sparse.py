"""SciPy sparse input, in which an entry that is not stored is missing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._kernels.rows import Rows, plain
from .._limits import require_memory
from .column import not_numeric
from .table import Table, entry_spans


class SparseTable(Table):
    def __init__(self, X: Any) -> None:
        super().__init__(X.shape)
        if X.format not in ("coo", "csr", "csc"):
            raise TypeError(
                f"X is in sparse {X.format.upper()} format, which drops or invents zeros; "
                "build it as COO, CSR or CSC, with one stored entry for each observation"
            )
        if X.dtype.kind not in "biuf":
            raise not_numeric("column 0", f"{X.dtype} values")
        require_memory(
            8 * max(X.shape), f"an index of X's {max(X.shape):,} lines", "Drop empty ones"
        )
        self._X = _canonical(X)

    @property
    def cells(self) -> int:
        return self._X.nnz

    @property
    def _dtype(self) -> np.dtype[Any]:
        return self._X.dtype

    def load(self, job: str, bytes_per_entry: float, advice: str) -> Rows:
        require_memory(self.cells * bytes_per_entry, f"{job} on {self.cells:,} entries", advice)
        rows = self._span(0, self.n_rows)
        self._check_values(slice(0, self.n_rows), rows)
        return rows

    def _read(self, max_rows: int) -> Iterator[Rows]:
        return (self._span(*span) for span in entry_spans(self._X.indptr, max_rows))

    def _span(self, start: int, stop: int) -> Rows:
        indptr = self._X.indptr[start : stop + 1].astype(np.intp)
        entries = slice(indptr[0], indptr[-1])
        rows = Rows(
            indptr - indptr[0],
            plain(self._X.indices[entries], np.int32),
            plain(self._X.data[entries], np.float64),
            self.n_features,
        )
        return rows.without_nan()


def _canonical(X: Any) -> Any:
    """X as CSR with ascending columns, checked, since no kernel checks an index."""
    from scipy import sparse

    try:
        # A new object over the same arrays carries no stale flags, and leaves the caller's alone.
        if X.format == "coo":
            twin = sparse.coo_array((X.data, (X.row, X.col)), X.shape)
        else:
            kind = sparse.csr_array if X.format == "csr" else sparse.csc_array
            twin = kind((X.data, X.indices, X.indptr), X.shape)
            twin.check_format()
            if (twin.indptr[1:] < twin.indptr[:-1]).any():
                raise ValueError("indptr must not decrease")
    except ValueError as error:
        raise ValueError(f"X is a damaged sparse matrix: {error}") from error
    rows = twin.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    if rows.nnz < twin.nnz:
        entries = twin.tocoo()
        cells = np.sort(entries.row.astype(np.int64) * X.shape[1] + entries.col)
        i, j = divmod(int(cells[1:][cells[1:] == cells[:-1]][0]), X.shape[1])
        raise ValueError(
            f"X stores duplicate entries, first at row {i}, column {j}; keep one of each"
        )
    return rows
