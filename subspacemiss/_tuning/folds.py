"""Stratified samples and folds, drawn so that the classes' names play no part."""

from typing import NamedTuple

import numpy as np

from .._data.labels import Labels
from .._types import Ints

# A rare class gets at least this share of an equal part of a sample, or of a fold.
_RARE_SHARE = 0.1


class Split(NamedTuple):
    """The ascending rows that a fold leaves out of its fit, and those of them that judge it."""

    left_out: Ints
    held: Ints

    def kept(self, n_rows: int) -> Ints:
        return np.delete(np.arange(n_rows), self.left_out)


def by_class(labels: Labels, rows: Ints) -> Ints:
    """Labelled `rows`, class by class in order of precedence."""
    place = np.argsort(labels.precedence).astype(np.int32)
    return rows[np.argsort(place[labels.codes[rows]], kind="stable")]


def stratified_sample(labels: Labels, size: int, rng: np.random.Generator) -> Ints:
    """About `size` labelled rows, ascending, with a few of every class however rare."""
    counts, labelled = labels.counts[labels.precedence], np.flatnonzero(labels.codes >= 0)
    if counts.sum() <= size:
        return labelled
    least = max(int(_RARE_SHARE * size / len(counts)), 2)
    quotas = np.minimum(counts, np.maximum(counts * size // counts.sum(), least))
    classes = np.split(by_class(labels, rng.permutation(labelled)), np.cumsum(counts)[:-1])
    return np.sort(np.concatenate([rows[:n] for rows, n in zip(classes, quotas, strict=True)]))


def split(
    labels: Labels,
    clusters: Ints,
    n_folds: int,
    enough: int,
    rng: np.random.Generator,
    keep_shares: bool = False,
) -> list[Split]:
    """As few of `n_folds` disjoint folds as hold out `enough` clusters.

    A cluster, such as a subject's replicates or a row's copies, is named by its first row. It is
    held out whole, or the fit would have seen the rows that judge it; and never if it has all of a
    class. A rare class gives more than its share, unless each fit must `keep_shares`.
    """
    labelled = np.flatnonzero(labels.codes >= 0)
    heads, strata = _strata(labels, clusters, labelled)
    heads = by_class(strata, rng.permutation(heads))
    if not len(heads):
        return []
    stride = max(n_folds, len(heads) // enough)
    needed = min(n_folds, len(heads), -(-enough * stride // len(heads)))
    least = max(int(_RARE_SHARE * enough / len(labels.classes)), 1)
    strides = np.clip(strata.counts // least, n_folds, stride)[strata.codes[heads]]
    fold_of = np.full(len(clusters), -1, np.int32)
    fold_of[heads] = np.arange(len(heads)) % (strides.min() if keep_shares else strides)
    fold_of = fold_of[clusters]

    splits = []
    for fold in range(needed):
        left_out = np.flatnonzero(fold_of == fold)
        judges = stratified_sample(labels.take(left_out), 2 * enough // needed, rng)
        splits.append(Split(left_out, left_out[judges]))
    return [part for part in splits if len(part.held)]


def _strata(labels: Labels, clusters: Ints, labelled: Ints) -> tuple[Ints, Labels]:
    """The clusters that may be held out, and labels that give each of them its rarest class."""
    c, codes, owners = len(labels.classes), labels.codes[labelled], clusters[labelled]
    first, last = np.full(c, len(clusters)), np.full(c, -1)
    np.minimum.at(first, codes, owners)
    np.maximum.at(last, codes, owners)
    rarest = np.full(len(clusters), -1, np.int32)
    np.maximum.at(rarest, owners, np.argsort(labels.precedence).astype(np.int32)[codes])
    rarest[first[first == last]] = -1
    strata = np.append(labels.precedence, -1).astype(np.int32)[rarest]
    return np.flatnonzero(rarest >= 0), Labels(labels.classes, strata)
