"""Matrix products in which a left operand may be `Rows`, whose missing entries count as zero.

The dense ones stand in for BLAS inside loops that also launch kernels: two thread pools that take
turns keep each other off the cores.
"""

import numpy as np

from .._kernels import products as kernels
from .._kernels.launch import task_count
from .._kernels.padding import aligned, pad, padded, zero_padded
from .._kernels.rows import Rows, plain
from .._kernels.simd import LANES
from .._types import Array, Floats

# Few enough rows of a dense pair to stay in cache.
_BATCH = np.arange(64, dtype=np.int32)


def zeros(height: int, width: int) -> Floats:
    """A matrix for `add_product` to add to."""
    out = aligned(height, width)
    out[:] = 0
    return out[:, :width]


def add_product(A: Rows, B: Floats, out: Floats) -> None:
    """out += A @ B, where B may be in float32 and `out` is from `zeros`."""
    check_shapes(A.width == len(B) and (len(A), B.shape[1]) == out.shape, A, B)
    total = padded(out)
    if out.size and total.ctypes.data != out.ctypes.data:
        raise ValueError("out was not made by zeros")
    tasks = task_count(len(A.cols) * total.shape[1] // 4)
    kernels.sparse_product(tasks, A.csr, padded(B, (float, np.float32)), False, total)


def product(A: Rows | Floats, B: Floats, *more: tuple[Floats, Floats]) -> Floats:
    """A @ B, plus the product of each further dense pair."""
    (n, inner), width = A.shape, B.shape[1]
    check_shapes(inner == len(B), A, B)
    out = aligned(pad(n), width)
    if isinstance(A, Rows):
        tasks = task_count(len(A.cols) * pad(width) // 4)
        kernels.sparse_product(tasks, A.csr, padded(B), True, out[:n])
        out[n:] = 0
    else:
        out[:], more = 0, ((A, B), *more)
    for left, right in more:
        check_shapes(left.shape == (n, len(right)) and right.shape[1] == width, left, right)
        tasks = task_count(n * len(right) * pad(width) // 8)
        left = plain(left, float) if left.flags.c_contiguous else padded(left)
        every, turned = np.arange(len(right), dtype=np.int32), aligned(tasks, len(right), LANES)
        kernels.dense_product(tasks, left, padded(right), every, turned, out)
    return out[:n, :width]


def transposed_product(A: Rows | Floats, B: Floats) -> Floats:
    """A.T @ B."""
    (n, height), width = A.shape, B.shape[1]
    check_shapes(n == len(B), A, B)
    if isinstance(A, Rows):
        parts = aligned(task_count(len(A.cols) * pad(width) // 4), height, width)
        kernels.scatter_product(len(parts), A.csr, padded(B), parts)
    else:
        parts = aligned(task_count(n * pad(height) * pad(width) // 8), pad(height), width)
        left = padded(A)
        kernels.cross_product(len(parts), left, left if B is A else padded(B), _BATCH, parts)
    total, *others = parts[:, :height, :width]
    for part in others:
        total += part
    return total


def residual_entries(X: Rows, A: Floats, B: Floats, out: Floats) -> float:
    """Write X − A @ B.T at the entries of X into `out`, and return its sum of squares."""
    check_shapes(X.shape == (len(A), len(B)) and A.shape[1] == B.shape[1], A, B)
    check_shapes(out.shape == X.values.shape, out, X.values)
    squares = np.empty(task_count(len(X.cols) * (2 + A.shape[1] // 4)))
    right = zero_padded(B)
    kernels.subtract_product(len(squares), X.csr, padded(A), right, out, squares)
    if np.isnan(squares).any():  # Zeros cancel A's padding only if it is finite.
        kernels.subtract_product(len(squares), X.csr, zero_padded(A), right, out, squares)
    return float(squares.sum())


def extrapolate(before: Floats, now: Floats, momentum: float) -> Floats:
    """Overwrite `before` with now + momentum (now − before), in one pass."""
    check_shapes(before.shape == now.shape, before, now)
    kernels.extrapolate(task_count(len(now) // 4), before, now, momentum)
    return before


def whole_vectors(rank: int) -> int:
    """The largest rank that costs no more than `rank`."""
    return pad(rank)


def check_shapes(agree: bool, A: Rows | Array, B: Rows | Array) -> None:
    """No kernel checks an index."""
    if not agree:
        raise ValueError(f"operands of shapes {A.shape} and {B.shape} do not fit together")
