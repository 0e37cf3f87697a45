"""Steps 1 and 2 of Chi's Algorithm 1: each class's second moment, and its leading eigenvectors."""

from typing import NamedTuple

import numpy as np

from ..._columns.maps import Range
from ..._data.labels import UNLABELLED, Labels
from ..._data.table import BYTES_PER_ENTRY, Table
from ..._kernels.columns import add_column_sums
from ..._kernels.pairs import add_pair_sums, drawn_rows, finish_pair_sums
from ..._kernels.rows import Rows
from ..._limits import require_memory
from ..._linalg.leading import Eigenpairs, leading_eigenpairs, leading_operator_eigenpairs
from ..._progress import tick
from ..._types import Floats, Ints

# The classes' matrices are formed for up to so many features: however few rows there are, and
# however few entries a table has that is as large as they are.
_ALWAYS_FORMED, _FORMED_IF_TALL = 1024, 4096
# One pass forms as many matrices as fit in this many numbers, or in a sixteenth of the data.
_PASS_CELLS = 2**23


class Estimator(NamedTuple):
    rank: int
    delta: float | None
    normalize: bool
    limits: Range | None = None

    def prepare(self, rows: Rows) -> Rows:
        rows = self.limits.clip(rows) if self.limits else rows
        return _unit_rows(rows) if self.normalize else rows


class ClassSubspace(NamedTuple):
    basis: Floats
    eigenvalues: Floats  # Of the mean of x xᵀ: one for each direction, and the next
    n_rows: int  # Those with an observed entry
    columns: Floats  # The count, sum and sum of squares of each column, (features, 3)
    largest_square: float  # Of a row's observed entries


def estimate_subspaces(
    table: Table, labels: Labels, estimator: Estimator, rng: np.random.Generator
) -> list[ClassSubspace]:
    c, p = len(labels.classes), table.n_features
    rank = min(estimator.rank, p, labels.counts.max())
    advice = "Select fewer columns, or a lower rank"
    require_memory(8 * c * p * (2 * rank + 8), f"{c:,} subspaces of {p:,} features", advice)
    noise = rng.standard_normal(2 * p + 1)
    if not _matrices_fit(table, c):
        rows = table.load(f"RNSC with {p:,} features", 3 * BYTES_PER_ENTRY, "Select fewer columns")
        classes = [rows.take(np.flatnonzero(labels.codes == code)) for code in range(c)]
        del rows  # Each class's entries are freed as its basis takes their place.
        return [_matrix_free(classes.pop(0), estimator, noise) for _ in range(c)]

    batch = max(max(_PASS_CELLS, table.cells // 16) // p**2, 1)
    require_memory(8 * min(batch, c) * p * p, f"covariances of {p:,} features", advice)
    found = []
    for first in range(0, c, batch):
        codes = labels.codes - np.int32(first)
        codes[(codes < 0) | (codes >= batch)] = UNLABELLED
        found += _from_matrices(table, codes, min(batch, c - first), estimator, noise)
    return found


def _matrices_fit(table: Table, c: int) -> bool:
    """The two paths estimate differently, so the choice must not depend on the container."""
    p = table.n_features
    if p <= _ALWAYS_FORMED or c * p > table.n_rows:
        return p <= _ALWAYS_FORMED
    return p <= _FORMED_IF_TALL or p * p <= int(table.entry_counts().sum())


def _from_matrices(
    table: Table, codes: Ints, c: int, estimator: Estimator, noise: Floats
) -> list[ClassSubspace]:
    rank, delta = estimator.rank, estimator.delta
    p = table.n_features

    def add(totals: tuple[Floats, Floats, Floats, Floats], block: Rows, codes: Ints) -> None:
        n_rows, columns, pairs, largest = totals
        block = estimator.prepare(block)
        n_rows += np.bincount(codes + 1, block.counts > 0, c + 1)[1:]
        np.maximum(largest, add_column_sums(block, codes, columns), out=largest)
        add_pair_sums(block, codes, delta is None, pairs)

    n_rows, columns, pairs, largest = table.reduce(
        add,
        lambda: (np.zeros(c), np.zeros((c, p, 3)), np.zeros((c, p, p)), np.zeros(c)),
        codes,
        merge=(np.add, np.add, np.add, np.maximum),
    )
    finish_pair_sums(pairs, columns[..., 0], n_rows, delta, False)
    ranks = np.minimum(min(rank, p), n_rows).astype(np.intp)
    return [
        ClassSubspace(*_split(spectrum, ranks[i]), int(n_rows[i]), columns[i], largest[i])
        for i, spectrum in enumerate(leading_eigenpairs(pairs, ranks + 1, noise))
    ]


def _matrix_free(rows: Rows, estimator: Estimator, noise: Floats) -> ClassSubspace:
    """Iterate on v -> Zᵀ(Z v) − (1 − δ) diag(ZᵀZ) v, with each column of Z over its own rate δ."""
    rank, delta = estimator.rank, estimator.delta
    rows = estimator.prepare(rows)
    n_rows = int(np.count_nonzero(rows.counts))
    columns = np.zeros((1, rows.width, 3))
    (largest,) = add_column_sums(rows, np.zeros(len(rows), np.int32), columns)
    counts, _, squares = columns[0].T

    n = max(drawn_rows(np.array(n_rows), delta or 1.0, rows.width).item(), 1)
    rates = np.maximum(counts, 1) / n if delta is None else np.full(rows.width, delta)
    weights = 1 / (rates * np.sqrt(n))
    Z = rows.with_values(rows.values * weights.take(rows.cols))
    # At most `n_rows` eigenvalues are positive, and the others crowd together below zero.
    count = min(rank + 1, n_rows)
    spectrum = leading_operator_eigenpairs(Z, (1 - rates) * squares * weights**2, count, noise)
    tick()
    return ClassSubspace(*_split(spectrum, rank), n_rows, columns[0], largest)


def _unit_rows(rows: Rows) -> Rows:
    lengths = np.sqrt(rows.sums(rows.values**2))
    return rows.with_values(rows.values / np.repeat(np.where(lengths > 0, lengths, 1), rows.counts))


def _split(spectrum: Eigenpairs, rank: int) -> tuple[Floats, Floats]:
    basis = np.ascontiguousarray(spectrum.vectors[:, :rank])
    return basis, np.append(spectrum.values, 0.0)[: basis.shape[1] + 1]
