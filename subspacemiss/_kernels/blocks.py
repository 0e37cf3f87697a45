"""The inner loops that the kernels share. They read padded matrices."""

from collections.abc import Callable

from .._types import Floats, Ints
from .build import helper
from .simd import LANES, PANEL, add_outer, blank_tile, fma, load, store, total, widen, zeros


def _combiner(width: int) -> Callable[[Floats, Ints, Floats, int, int, Floats], int]:
    @helper
    def combine_runs(
        B: Floats, rows: Ints, weights: Floats, at: int, stop: int, out: Floats
    ) -> int:
        while at + width <= stop:
            sums = load(out, (at,), width)
            for t in range(len(rows)):
                sums = fma(weights[t], widen(load(B, (rows[t], at), width)), sums)
            store(out, (at,), sums)
            at += width
        return at

    return combine_runs


_by_64, _by_32, _by_16, _by_8 = map(_combiner, (64, 32, 16, 8))


@helper
def combine(B: Floats, rows: Ints, weights: Floats, start: int, stop: int, out: Floats) -> None:
    """out += weights @ B[rows], in columns `start:stop`, a whole number of vectors."""
    if PANEL >= 64 and stop - start >= 64:
        start = _by_64(B, rows, weights, start, stop, out)
    if stop - start >= 32:
        start = _by_32(B, rows, weights, start, stop, out)
    if stop - start >= 16:
        start = _by_16(B, rows, weights, start, stop, out)
    if stop > start:
        _by_8(B, rows, weights, start, stop, out)


def _tiler(width: int) -> Callable[[Floats, Floats, Ints, int, int, float, Floats], None]:
    @helper
    def add(A: Floats, B: Floats, rows: Ints, i: int, j: int, weight: float, strip: Floats) -> None:
        """strip[:8, j : j + width] += weight * A[rows, i : i + 8].T @ B[rows, j : j + width]."""
        for top in range(0, LANES, len(blank_tile(B, width))):
            tile = blank_tile(B, width)
            for t in range(len(rows)):
                tile = add_outer(A, (rows[t], i + top), load(B, (rows[t], j), width), tile)
            for r in range(len(tile)):
                sums = fma(weight, widen(tile[r]), load(strip, (top + r, j), width))
                store(strip, (top + r, j), sums)

    return add


add_tile, _add_wide_tile = _tiler(LANES), _tiler(2 * LANES)


@helper
def add_strip(
    A: Floats, B: Floats, rows: Ints, i: int, start: int, stop: int, weight: float, strip: Floats
) -> None:
    """`add_tile` along columns `start:stop`, a whole number of vectors."""
    odd = (stop - start) % (2 * LANES)
    if odd:
        add_tile(A, B, rows, i, start, weight, strip)
    for j in range(start + odd, stop, 2 * LANES):
        _add_wide_tile(A, B, rows, i, j, weight, strip)


@helper
def dot(A: Floats, i: int, B: Floats, j: int, width: int) -> float:
    """A[i, :width] @ B[j, :width], for a whole number of vectors."""
    even = odd = zeros(A, LANES)  # Two sums, so that one need not wait for the other.
    for at in range(0, width, LANES):
        even, odd = odd, fma(load(A, (i, at), LANES), load(B, (j, at), LANES), even)
    return total(fma(1.0, even, odd))
