"""Sums over the observed pairs of entries of each class.

A class's sums fill one square matrix: Σ z_j z_k on and above the diagonal, and the number of
rows that observe both j and k below it.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._types import Floats, Ints
from .blocks import add_strip, combine
from .build import helper
from .launch import Kernel, share, task_count
from .padding import aligned, pad
from .rows import CSR, Rows, entries_of, offsets
from .simd import LANES, PANEL, count_bits

# Rows that are spread out at once: few enough to stay in cache, and at most two words' 128 bits.
_GROUP = 80
# A vector step costs about as much as one scattered pair, and covers this many columns.
_COLUMNS_PER_PAIR = 24
# Tiles are several times faster for each product, but cannot skip the zeros.
_TILED_SHARE = 0.4


class _ByClass(NamedTuple):
    """A block whose labelled rows, in `order`, are cut into `groups` of one class each."""

    X: CSR
    order: Ints
    groups: Ints  # Class, start, stop and class size


class _Lists(NamedTuple):
    """For each column, the rows of a group that are not zero there, and their values."""

    members: Ints
    weights: Floats
    lengths: Ints
    places: Ints  # Of one row's non-zeros


def add_pair_sums(block: Rows, codes: Ints, counted: bool, out: Floats) -> None:
    """Add each class's pair sums to `out`, (classes, features, features)."""
    order = np.argsort(codes.astype(np.min_scalar_type(-len(out))), kind="stable")  # A radix sort
    rows, width = _ByClass(block.csr, order, _groups(codes)), block.width
    entries, cells = len(block.cols), len(block) * width
    tasks = task_count(entries * (1 + entries // len(block)))
    if entries * _COLUMNS_PER_PAIR < cells:
        _add_pairs(tasks, rows, counted, out)
        return
    if counted:
        _add_counts(tasks, rows, np.zeros((tasks, 2, width), np.intp), out)
    # An odd number of vectors to a row spreads a panel over all the cache's sets.
    dense, strips = aligned(tasks, _GROUP, pad(width) | LANES), aligned(tasks, LANES, width)
    if entries * np.mean(block.values[:: 1 + entries // 1000] != 0) > _TILED_SHARE * cells:
        _add_tiles(tasks, rows, np.arange(_GROUP, dtype=np.int32), dense, strips, out)
    else:
        shape, counters = (tasks, width, _GROUP + 1), np.empty((2, tasks, width), np.intp)
        lists = _Lists(np.empty(shape, np.int32), np.empty(shape), *counters)
        _add_lists(tasks, rows, lists, dense, strips, out)


def drawn_rows(n_rows: Floats, delta: float, width: int) -> Floats:
    """How many rows it takes, at the rate `delta`, for `n_rows` to have an entry."""
    return n_rows / (1 - (1 - delta) ** width or 1.0)


def finish_pair_sums(
    sums: Floats, counts: Floats, n_rows: Floats, delta: float | None, centred: bool
) -> None:
    """Turn pair sums into symmetric estimates, in place. `n_rows` leaves out the empty rows.

    With a `delta` the estimate is Chi's equation 5. Without, each sum is divided by its count;
    if `centred`, by the count less what estimating the two means has used up.
    """
    weights: Floats = np.ones(len(sums))
    if delta:
        weights /= delta**2 * np.maximum(drawn_rows(n_rows, delta, sums.shape[1]) - centred, 1)
    diagonals = np.einsum("cjj->cj", sums)
    diagonals *= weights[:, np.newaxis] * (delta or 1 / np.maximum(counts - centred, 1))
    inverse_counts = np.ascontiguousarray(centred / np.maximum(counts, 1))
    _mirror(task_count(sums.size), inverse_counts, delta is None, weights, sums)


def _groups(codes: Ints) -> Ints:
    bounds = offsets(np.bincount(codes + 1))[1:].tolist()
    runs = [
        (c, first, min(first + _GROUP, stop), stop - start)
        for c, (start, stop) in enumerate(pairwise(bounds))
        for first in range(start, stop, _GROUP)
    ]
    return np.array(runs, np.intp).reshape(-1, 4)


@helper
def _assign(group: Ints, order: Ints, task: int, tasks: int) -> tuple[Ints, int, int]:
    """The rows of a group that fall to a task, and which part of how many it has of the lines.

    Tasks share the lines of a large class, and take the small ones in turn.
    """
    c, start, stop, size = group
    if 2 * tasks * size > len(order):
        return order[start:stop], task, tasks
    return order[start : stop if c % tasks == task else start], 0, 1


@Kernel
def _add_pairs(task: int, tasks: int, block: _ByClass, counted: bool, out: Floats) -> None:
    """Very sparse rows: visit the observed pairs one by one."""
    for group in block.groups:
        rows, part, parts = _assign(group, block.order, task, tasks)
        # Whole stretches of lines, so that tasks do not wait for each other's page faults.
        top, bottom = share(out.shape[1], part, parts)
        for i in rows:
            cols, values = entries_of(block.X, i)
            for a in range(len(cols)):
                if top <= cols[a] < bottom:
                    sums = out[group[0], cols[a]]
                    for b in range(a if counted else 0):
                        sums[cols[b]] += 1
                    for b in range(a, len(cols)):
                        sums[cols[b]] += values[a] * values[b]


@Kernel
def _add_counts(task: int, tasks: int, block: _ByClass, bits: Ints, out: Floats) -> None:
    """Give each column a bit for each row that observes it, and count the bits that two share."""
    low, high = bits[task, 0], bits[task, 1]
    for group in block.groups:
        rows, part, parts = _assign(group, block.order, task, tasks)
        for r, i in enumerate(rows):
            words, bit = bits[task, r // 64], 1 << r % 64
            for col in entries_of(block.X, i)[0]:
                words[np.uintp(col)] |= bit
        if len(rows):
            for j in range(part, len(low), parts):
                counts, a, b = out[group[0], j], low[j], high[j]
                for k in range(j):
                    counts[k] += np.int32(count_bits(a & low[k]) + count_bits(b & high[k]))
            low[:] = high[:] = 0


@Kernel
def _add_tiles(
    task: int, tasks: int, block: _ByClass, every: Ints, spread: Floats, strips: Floats, out: Floats
) -> None:
    """Add Z.T @ Z to the upper triangle, by strips of tiles."""
    width, dense, strip = out.shape[1], spread[task], strips[task]
    for group in block.groups:
        rows, part, parts = _assign(group, block.order, task, tasks)
        for r, i in enumerate(rows):
            dense[r] = 0
            cols, values = entries_of(block.X, i)
            for t in range(len(cols)):
                dense[r, np.uintp(cols[t])] = values[t]
        for top in range(part * LANES, width if len(rows) else 0, parts * LANES):
            for r in range(LANES):
                strip[r, top:] = 0
            add_strip(dense, dense, every[: len(rows)], top, top, pad(width), 1.0, strip)
            for j in range(top, min(top + LANES, width)):
                _add_to(out[group[0], j, j:], strip[j - top, j:])


@Kernel
def _add_lists(
    task: int, tasks: int, block: _ByClass, all_: _Lists, spread: Floats, lines: Floats, out: Floats
) -> None:
    """The same sum, in which column j combines only the rows that are not zero there."""
    width, dense, line = out.shape[1], spread[task], lines[task, 0]
    lists = _Lists(all_.members[task], all_.weights[task], all_.lengths[task], all_.places[task])
    members, weights, lengths, _ = lists
    for group in block.groups:
        rows, part, parts = _assign(group, block.order, task, tasks)
        if len(rows):
            lengths[:] = non_zeros = 0
            for r, i in enumerate(rows):
                non_zeros += _list_non_zeros(entries_of(block.X, i), r, dense, lists)
            # Narrow bands keep `dense` in cache; with few non-zeros, `out` matters more.
            band = PANEL * max(_GROUP * width // (non_zeros + 1), 1)
            for left in range(0, width, band):
                right = min(left + band, width)
                for j in range(part, right, parts):
                    if lengths[j]:
                        start = max(j, left)
                        a, b = start // LANES * LANES, pad(right)
                        line[a:b] = 0
                        combine(dense, members[j, : lengths[j]], weights[j], a, b, line)
                        _add_to(out[group[0], j, start:right], line[start:])


@helper
def _list_non_zeros(row: tuple[Ints, Floats], r: int, dense: Floats, lists: _Lists) -> int:
    """Spread row r out, and join it to the lists of the columns where it is not zero."""
    (cols, values), (members, weights, lengths, places), n = row, lists, 0
    for t in range(len(cols)):
        places[np.uintp(n)] = t
        n += values[t] != 0
    dense[r] = 0
    for t in places[:n]:
        j, value = np.uintp(cols[np.uintp(t)]), values[np.uintp(t)]
        slot = np.uintp(lengths[j])
        dense[r, j], members[j, slot], weights[j, slot] = value, r, value
        lengths[j] += 1
    return n


@helper
def _add_to(sums: Floats, terms: Floats) -> None:
    for k in range(len(sums)):
        sums[k] += terms[k]


@Kernel
def _mirror(
    task: int, tasks: int, inverse_counts: Floats, counted: bool, weights: Floats, out: Floats
) -> None:
    """Finish the estimates off the diagonal, by squares that keep both triangles in cache."""
    n_classes, width = inverse_counts.shape
    bands = -(-width // PANEL)
    for job in range(task, n_classes * bands, tasks):
        c, top = job // bands, job % bands * PANEL
        sums, inverse, bottom = out[c], inverse_counts[c], min(top + PANEL, width)
        for left in range(0, bottom, PANEL):
            for j in range(top, bottom):
                for k in range(left, min(left + PANEL, j)):
                    pairs = sums[j, k]
                    if pairs or not counted:
                        estimate = sums[k, j] * weights[c]
                        if counted and estimate:
                            a, b = inverse[j], inverse[k]
                            estimate /= pairs * (1 - a - b + pairs * a * b)
                        sums[j, k] = sums[k, j] = estimate
