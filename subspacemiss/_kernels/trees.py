"""Grow and apply oblivious trees, which put one question to all the nodes of a level.

A row's leaf is then the binary number of its answers, so every loop runs straight along the rows.
Bins are bytes, held column by column.
"""

from typing import NamedTuple

import numpy as np

from .._types import Array, Floats, Ints
from .build import helper
from .launch import Kernel, share
from .simd import fma, load, squares_over_weights, store, total, zeros

#: The bins of a gap, and of a cell that is unknown and so goes both ways. Values have lower ones.
GAP, UNKNOWN = 254, 255
#: Floats that the search for a split takes at once: (gradient, hessian) for each of eight nodes.
_NODES = 8
RUN = 2 * _NODES
# Rows whose leaves are found together.
CHUNK = 256


class Trees(NamedTuple):
    """A level's answer is yes for a bin in `low..high`, and for a gap if `gap` is set."""

    columns: Ints  # (trees, depth)
    tests: Array  # (trees, depth, 3): low, high, gap
    values: Floats  # (trees, leaves, outputs)
    covers: Floats  # (trees, leaves): the training rows


class Binned(NamedTuple):
    bins: Array  # (columns, rows)
    sizes: Ints  # The bins that a column's values have
    is_ordered: Array  # Otherwise a split picks out one bin
    targets: Floats  # (rows, outputs)


class Chance(NamedTuple):
    """Random numbers, drawn by NumPy."""

    candidates: Ints  # (trees, depth, n): the columns that a level may use
    starts: Ints  # (trees,): where a tree begins to read the noise
    noise: Floats  # Added to the gains


class Members(NamedTuple):
    """The state and the scratch of each of the models that are grown side by side."""

    fitted: Floats  # (members, rows): one for a row of its fit, or zero
    logits: Floats  # (members, rows, outputs)
    derivatives: Floats  # (members, rows * outputs * 2): gradient and hessian in turn
    leaves: Array  # (members, rows)
    histograms: Floats  # (members, 258 * the widest line)


@Kernel
def grow(
    task: int,
    tasks: int,
    data: Binned,
    chance: Chance,
    members: Members,
    rate: float,
    ridge: float,
    out: Trees,
) -> None:
    """Add trees to each member. `out` and `chance` have the members' trees one after another."""
    n_members, (n, d), depth = len(members.fitted), data.targets.shape, out.columns.shape[1]
    rounds = len(out.columns) // n_members
    for m in range(task, n_members, tasks):
        logits, leaves, room = members.logits[m], members.leaves[m], members.histograms[m]
        pairs, fitted = members.derivatives[m], members.fitted[m]
        for tree in range(m * rounds, (m + 1) * rounds):
            start = chance.starts[tree]
            _differentiate(logits, data.targets, fitted, pairs)
            leaves[:] = 0
            for level in range(depth):
                line, most = -(-(2 * d << level) // RUN) * RUN, -np.inf
                for j in chance.candidates[tree, level]:
                    size = data.sizes[j]
                    _histogram(data.bins[j], size, leaves, pairs, d, line, room)
                    start = (start + 521) % (len(chance.noise) - 512)
                    gain, low, high, gap = _best_split(
                        room,
                        size,
                        line,
                        data.is_ordered[j],
                        ridge,
                        chance.noise[start:],
                    )
                    if gain > most:
                        most, out.columns[tree, level], test = gain, j, out.tests[tree, level]
                        test[0], test[1], test[2] = low, high, gap
                _answer(data.bins[out.columns[tree, level]], out.tests[tree, level], level, leaves)

            values, sums = out.values[tree], room[: 2 * d << depth]
            sums[:] = 0
            for i in range(n):
                out.covers[tree, leaves[i]] += fitted[i]
                _add_pairs(pairs, 2 * d * i, sums, 2 * d * int(leaves[i]), d)
            for leaf in range(len(values)):
                for k in range(d):
                    at = 2 * (leaf * d + k)
                    values[leaf, k] = rate * sums[at] / (sums[at + 1] + ridge)
            for i in range(n):
                for k in range(d):
                    logits[i, k] += values[leaves[i], k]


@helper
def _differentiate(logits: Floats, targets: Floats, fitted: Floats, out: Floats) -> None:
    """Minus the log loss's gradient, and its hessian's diagonal. One output is a log odds."""
    d = logits.shape[1]
    for i in range(len(logits)):
        whole = np.float32(d == 1)
        for k in range(d):
            odds = np.exp(min(logits[i, k], np.float32(40)))
            out[np.uintp(2 * (i * d + k))], whole = odds, whole + odds
        for k in range(d):
            at = 2 * (i * d + k)
            p = out[np.uintp(at)] / whole
            out[np.uintp(at)] = fitted[i] * (targets[i, k] - p)
            out[np.uintp(at + 1)] = fitted[i] * (p - p * p)


@helper
def _add_pairs(source: Floats, start: int, sums: Floats, at: int, count: int) -> None:
    for k in range(0, 2 * count, 2):
        to, pair = np.uintp(at + k), load(source, (np.uintp(start + k),), 2)
        store(sums, (to,), fma(1.0, pair, load(sums, (to,), 2)))


@helper
def _histogram(
    bins: Array, size: int, leaves: Array, pairs: Floats, d: int, line: int, out: Floats
) -> None:
    """A line of the nodes' sums for each bin, then one for the gaps."""
    out[: (size + 1) * line] = 0
    if d == 1:  # The loop over the outputs would cost more than the sum.
        for i in range(len(bins)):
            _add_pairs(pairs, 2 * i, out, min(int(bins[i]), size) * line + 2 * int(leaves[i]), 1)
    else:
        for i in range(len(bins)):
            at = min(int(bins[i]), size) * line + 2 * d * int(leaves[i])
            _add_pairs(pairs, 2 * d * i, out, at, d)


@helper
def _best_split(
    sums: Floats, size: int, line: int, is_ordered: bool, ridge: float, noise: Floats
) -> tuple[float, int, int, bool]:
    """The greatest Σ G² / (H + ridge) over the new nodes, plus noise; and its test."""
    gaps, whole, ridges = size * line, (size + 1) * line, (size + 2) * line
    for at in range(RUN):
        sums[ridges + at] = ridge * (at % 2)
    prior, gap_total = load(sums, (ridges,), RUN), zeros(sums, RUN)
    for at in range(0, line, RUN):
        running = zeros(sums, RUN)
        for b in range(size):
            own = load(sums, (np.uintp(b * line + at),), RUN)
            running = fma(1.0, own, running)
            if is_ordered:
                store(sums, (np.uintp(b * line + at),), running)
        missing = load(sums, (gaps + at,), RUN)
        store(sums, (whole + at,), fma(1.0, missing, running))
        gap_total = fma(missing, missing, gap_total)

    most, high, gap = -np.inf, 0, False
    for side in range(2 if total(gap_total) > 0 else 1):
        for b in range(size):
            gains = zeros(sums, _NODES)
            for at in range(0, line, RUN):
                yes = load(sums, (np.uintp(b * line + at),), RUN)
                yes = fma(side, load(sums, (np.uintp(gaps + at),), RUN), yes)
                no = fma(-1.0, yes, load(sums, (np.uintp(whole + at),), RUN))
                gains = fma(1.0, squares_over_weights(fma(1.0, yes, prior)), gains)
                gains = fma(1.0, squares_over_weights(fma(1.0, no, prior)), gains)
            gain = total(gains) + noise[np.uintp(2 * b + side)]
            if gain > most:
                most, high, gap = gain, b, side == 1
    return most, 0 if is_ordered else high, high, gap


@helper
def _answer(bins: Array, test: Array, level: int, leaves: Array) -> None:
    low, high, gap, bit = test[0], test[1], test[2] > 0, np.uint8(1 << level)
    for i in range(len(bins)):
        yes = ((bins[i] >= low) & (bins[i] <= high)) | ((bins[i] == GAP) & gap)
        leaves[i] |= bit if yes else np.uint8(0)


@Kernel
def add_trees(task: int, tasks: int, bins: Array, trees: Trees, room: Array, out: Floats) -> None:
    """Where answers are unknown, a tree gives its mean over the training rows that fit the rest."""
    start, stop = share(len(out), task, tasks)
    unknown_test = room[task, 2]
    unknown_test[0], unknown_test[1], unknown_test[2] = UNKNOWN, UNKNOWN, 0
    for first in range(start, stop, CHUNK):
        last, leaves, unknown = min(first + CHUNK, stop), room[task, 0], room[task, 1]
        for tree in range(len(trees.columns)):
            leaves[:] = unknown[:] = 0
            for level in range(trees.columns.shape[1]):
                column = bins[trees.columns[tree, level]][first:last]
                _answer(column, trees.tests[tree, level], level, leaves)
                _answer(column, unknown_test, level, unknown)
            values, covers = trees.values[tree], trees.covers[tree]
            for k in range(out.shape[1]):
                mean = 0.0
                for i in range(last - first):
                    if not unknown[i]:
                        mean = values[leaves[i], k]
                    elif not i or unknown[i] != unknown[i - 1] or leaves[i] != leaves[i - 1]:
                        mean = _mean(values, covers, leaves[i], int(unknown[i]), k)
                    out[np.uintp(first + i), k] += mean


@helper
def _mean(values: Floats, covers: Floats, leaf: int, unknown: int, k: int) -> float:
    sums, rows, answers = 0.0, 1e-9, unknown
    while True:  # Over every subset of the unknown bits
        at = np.uintp(leaf | answers)
        sums, rows = sums + covers[at] * values[at, k], rows + covers[at]
        if not answers:
            return sums / rows
        answers = (answers - 1) & unknown
