"""Choose RNSC's rank on held-out rows, and how many directions a row with few entries gets."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._data.table import RowsTable
from ..._kernels.rows import Rows
from ..._linalg.subspaces import Subspaces
from ..._types import Curve, Floats, Ints
from .nearest import ResidualTest

# The smooth error counts a margin as a near miss within this share of the margins' spread.
_SMOOTHING = 0.15


class Fold(NamedTuple):
    """A model's bases and rules, with rows that it has not seen."""

    bases: Sequence[Floats]
    test: Callable[[Rows], ResidualTest]
    rows: Rows
    codes: Ints


def choose_directions(
    folds: list[Fold], weights: Floats, rng: np.random.Generator
) -> tuple[int, Ints, Curve]:
    """Tune on the rows, then on half their entries, and so on: the rank, schedule and curve."""
    knots: list[tuple[int, int]] = []
    limit = max(basis.shape[1] for fold in folds for basis in fold.bases)
    while not knots or limit > 1:
        typical = max(int(np.median(np.concatenate([fold.rows.counts for fold in folds]))), 1)
        limit = max(min(limit, typical - 1), 1)
        margins = np.hstack([_margins_by_rank(fold, limit) for fold in folds])
        loss = np.mean(weights * _smooth_errors(margins), axis=1)
        if not knots:
            curve = {
                "rank": np.arange(limit) + 1,
                "loss": loss,
                "error": np.mean(weights * (margins <= 0), axis=1),
            }
        limit = int(loss.argmin()) + 1
        knots.append((typical, limit))
        folds = [f._replace(rows=f.rows.keep(rng.random(len(f.rows.cols)) < 0.5)) for f in folds]

    most_entries, rank = knots[0]
    entries = np.arange(most_entries + 1)
    wanted = np.interp(entries, *np.array(knots[::-1]).T).round()
    directions = np.clip(wanted, 1, np.maximum(entries - 1, 1)).astype(np.intp)
    return rank, np.array([entries, directions]), curve


def _margins_by_rank(fold: Fold, limit: int) -> Floats:
    """By how much each row's class leads its closest rival, at each rank from one factorisation."""
    spaces = Subspaces([basis[:, :limit] for basis in fold.bases])
    out = np.empty((limit, len(fold.rows)))
    for span, block in RowsTable(fold.rows).blocks(3 * len(fold.bases) * limit):
        test, own = fold.test(block), (np.arange(len(block)), fold.codes[span])
        removed = np.pad(spaces.explained(block).cumsum(axis=2), [(0, 0), (0, 0), (1, 0)])
        left = block.sums(block.values**2)[:, np.newaxis, np.newaxis] - removed
        for rank in range(1, limit + 1):
            directions = test.directions(np.clip(block.counts - 1, 1, rank))
            squares = np.take_along_axis(left, directions[..., np.newaxis], axis=2)[..., 0]
            scores = test.scores(squares, directions)
            true, scores[own] = scores[own], -np.inf
            out[rank - 1, span] = true - scores.max(axis=1)
    return out


def _smooth_errors(margins: Floats) -> Floats:
    """Each row's error at each rank, with near misses counted in part, to steady the choice."""
    spread = np.median(np.abs(margins), axis=1, keepdims=True) + 1e-12
    return (1 - np.tanh(margins / (2 * _SMOOTHING * spread))) / 2
