"""Stratified samples and folds, drawn so that the classes' names play no part."""

import numpy as np

from .._data.labels import Labels
from .._types import Ints


def stratified_order(labels: Labels, rng: np.random.Generator) -> Ints:
    """The labelled rows, class by class in order of precedence, shuffled within each."""
    rows = rng.permutation(np.flatnonzero(labels.codes >= 0))
    place = np.argsort(labels.precedence).astype(np.int32)
    return rows[np.argsort(place[labels.codes[rows]], kind="stable")]


def stratified_sample(labels: Labels, size: int, rng: np.random.Generator) -> Ints:
    """About `size` labelled rows, ascending, with a few of every class however rare."""
    counts = labels.counts[labels.precedence]
    if counts.sum() <= size:
        return np.flatnonzero(labels.codes >= 0)
    least = max(size // (10 * len(counts)), 2)
    quotas = np.minimum(counts, np.maximum(counts * size // counts.sum(), least))
    classes = np.split(stratified_order(labels, rng), np.cumsum(counts)[:-1])
    return np.sort(np.concatenate([rows[:n] for rows, n in zip(classes, quotas, strict=True)]))


def folds(
    labels: Labels, originals: Ints, n_folds: int, enough: int, rng: np.random.Generator
) -> list[Ints]:
    """Disjoint sets of rows to hold out: as few of `n_folds` as give `enough` rows.

    A class's only row is never held out, and a class of two keeps one in every fit. Copies go with
    their original, or the fit would have seen the rows that judge it.
    """
    labels = labels.without(originals != np.arange(len(originals)))
    rows = stratified_order(labels, rng)
    rows = rows[labels.counts[labels.codes[rows]] > 1]
    stride = max(n_folds, len(rows) // enough)
    needed = min(n_folds, len(rows), -(-enough * stride // max(len(rows), 1)))
    return [np.flatnonzero(np.isin(originals, rows[fold::stride])) for fold in range(needed)]
