"""Compare rows with reference rows, in single precision: kernel densities, and distances."""

import numpy as np

from .._types import Floats, Ints
from .build import helper
from .launch import Kernel, share, task_count
from .padding import aligned
from .rows import CSR, Rows, plain
from .simd import PANEL, fma, load, store, zeros

# A reference row this far below its class's best, in log density, adds nothing that matters.
_NEGLIGIBLE = 12.0


def reference_panels(means: Floats, variances: Floats, widths: Floats) -> Floats:
    """The reference rows' means, precisions and log variances, as one pass over a row reads them.

    `widths` adds to each column's variances. The shape is (panels, features, 3, `PANEL`).
    """
    n, p = means.shape
    panels = aligned(-(-n // PANEL), p, 3, PANEL, dtype=np.float32)
    panels[-1] = 0
    for panel, start in zip(panels, range(0, n, PANEL), strict=True):
        part = slice(start, start + PANEL)
        total = variances[part] + widths.astype(np.float32)
        for slot, values in enumerate((means[part], 1 / total, np.log(total))):
            panel[:, slot, : len(values)] = values.T
    return panels


def log_density_sums(X: Rows, panels: Floats, codes: Ints, n_classes: int) -> Floats:
    """log Σ exp(−½ Σ_j ((x_j − m_j)² / v_j + log v_j)) over each class's reference rows."""
    if X.width != panels.shape[1]:
        raise ValueError(f"rows of {X.width} columns met neighbours of {panels.shape[1]}")
    tops, sums = np.full((len(X), n_classes), -1e30), np.zeros((len(X), n_classes))
    tasks = task_count((len(X.cols) + 16 * len(X)) * len(panels) * 8)
    costs = aligned(tasks, PANEL, dtype=np.float32)
    _add_densities(tasks, X.csr, panels, codes, costs, tops, sums)
    return tops + np.log(np.maximum(sums, 1))


def manhattan_distances(A: Floats, B: Floats) -> Floats:
    """Between each row of A and each row of B."""
    if A.shape[1] != B.shape[1]:
        raise ValueError(f"rows of {A.shape[1]} columns met rows of {B.shape[1]}")
    out = np.empty((len(A), len(B)), np.float32)
    _manhattan(
        task_count(out.size * A.shape[1] / 8), plain(A, np.float32), plain(B.T, np.float32), out
    )
    return out


@Kernel
def _manhattan(task: int, tasks: int, A: Floats, columns: Floats, out: Floats) -> None:
    for i in range(*share(len(A), task, tasks)):
        sums = out[i]
        sums[:] = 0
        for j in range(len(columns)):
            a, column = A[i, j], columns[j]
            for r in range(len(sums)):
                sums[r] += abs(a - column[r])


@Kernel
def _add_densities(
    task: int,
    tasks: int,
    X: CSR,
    panels: Floats,
    codes: Ints,
    costs: Floats,
    tops: Floats,
    sums: Floats,
) -> None:
    for index in range(len(panels)):
        panel, classes = panels[index], codes[index * PANEL : (index + 1) * PANEL]
        for i in range(*share(len(tops), task, tasks)):
            squares = logs = zeros(costs, PANEL)
            for t in range(X.indptr[i], X.indptr[i + 1]):
                j = X.cols[t]
                gap = fma(1.0, load(panel, (j, 0, 0), PANEL), -X.values[t])
                squares = fma(gap, fma(gap, load(panel, (j, 1, 0), PANEL), -0.0), squares)
                logs = fma(1.0, load(panel, (j, 2, 0), PANEL), logs)
            store(costs, (task, 0), fma(1.0, squares, logs))
            _log_sum_exp(costs[task], classes, tops[i], sums[i])


@helper
def _log_sum_exp(costs: Floats, classes: Ints, tops: Floats, sums: Floats) -> None:
    """Add exp(−cost / 2) to each class's running total, which is exp(top) * sum."""
    for r in range(len(classes)):
        c, value = classes[r], -0.5 * costs[r]
        if value > tops[np.uintp(c)] - _NEGLIGIBLE:
            if value > tops[c]:
                sums[c], tops[c] = sums[c] * np.exp(tops[c] - value) + 1, value
            else:
                sums[c] += np.exp(value - tops[c])
