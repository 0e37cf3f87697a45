"""Products of sparse and thin dense matrices, and the solver's other passes over them."""

from .._types import Floats, Ints
from .blocks import add_strip, combine, dot
from .launch import Kernel, share
from .rows import CSR, entries_of
from .simd import LANES, fma, load, store

# Tasks take turns at this many rows, which evens out rows of unequal length.
_TURN = 32


@Kernel
def sparse_product(task: int, tasks: int, A: CSR, B: Floats, clear: bool, out: Floats) -> None:
    """out = A @ B, or out += A @ B."""
    for first in range(task * _TURN, len(out), tasks * _TURN):
        for i in range(first, min(first + _TURN, len(out))):
            if clear:
                out[i] = 0
            cols, values = entries_of(A, i)
            if len(cols):
                combine(B, cols, values, 0, B.shape[1], out[i])


@Kernel
def dense_product(
    task: int, tasks: int, A: Floats, B: Floats, every: Ints, turned: Floats, out: Floats
) -> None:
    """out += A[:, :len(B)] @ B. `out` has a whole number of strips of eight rows."""
    columns = turned[task]
    for strip in range(*share(len(out) // LANES, task, tasks)):
        top = strip * LANES
        for r in range(LANES):
            row = A[min(top + r, len(A) - 1)]
            for t in range(len(B)):
                columns[t, r] = row[t]
        add_strip(columns, B, every, 0, 0, B.shape[1], 1.0, out[top:])


@Kernel
def scatter_product(task: int, tasks: int, A: CSR, B: Floats, parts: Floats) -> None:
    """The tasks' `parts` sum to A.T @ B."""
    out = parts[task]
    for row in out:
        row[:] = 0
    for first in range(task * _TURN, len(B), tasks * _TURN):
        for i in range(first, min(first + _TURN, len(B))):
            for t in range(A.indptr[i], A.indptr[i + 1]):
                j, value = A.cols[t], A.values[t]
                for at in range(0, B.shape[1], LANES):
                    sums = fma(value, load(B, (i, at), LANES), load(out, (j, at), LANES))
                    store(out, (j, at), sums)


@Kernel
def cross_product(task: int, tasks: int, A: Floats, B: Floats, batch: Ints, parts: Floats) -> None:
    """The same for a dense A, by so many rows at a time as `batch` counts."""
    out = parts[task]
    for row in out:
        row[:] = 0
    start, stop = share(len(A), task, tasks)
    for first in range(start, stop, len(batch)):
        for i in range(0, len(out), LANES):
            add_strip(A[first:], B[first:], batch[: stop - first], i, 0, B.shape[1], 1.0, out[i:])


@Kernel
def subtract_product(
    task: int, tasks: int, X: CSR, A: Floats, B: Floats, out: Floats, squares: Floats
) -> None:
    """out = X − A @ B.T at the entries of X; `squares` gets each task's sum of squares."""
    square = 0.0
    for first in range(task * _TURN, len(A), tasks * _TURN):
        for i in range(first, min(first + _TURN, len(A))):
            for t in range(X.indptr[i], X.indptr[i + 1]):
                residual = X.values[t] - dot(A, i, B, X.cols[t], A.shape[1])
                out[t] = residual
                square += residual * residual
    squares[task] = square


@Kernel
def extrapolate(task: int, tasks: int, before: Floats, now: Floats, momentum: float) -> None:
    start, stop = share(len(now), task, tasks)
    before, now = before[start:stop], now[start:stop]
    for t in range(len(now)):
        before[t] = now[t] + momentum * (now[t] - before[t])
