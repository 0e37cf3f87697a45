"""Step 4 of Chi's Algorithm 1, the least residual, made fair to classes that differ in freedom.

A class is judged on the columns that it has observed, by an upper confidence limit on its squared
residual per degree of freedom. Classes of equal rank that have all observed a row's columns are
thereby ranked by their residuals alone.
"""

import numpy as np

from ..._kernels.rows import Rows
from ..._linalg.products import product
from ..._linalg.subspaces import Fits
from ..._types import Bools, Floats, Ints

# A squared residual below this share of the row's is rounding.
_ZERO = 1e-24
# The score of a class with no degree of freedom left.
_HOPELESS = -1e6
# A hundred times float32's rounding, since `Fits.accuracy` is only an estimate.
_FLOAT32_ERROR = 1e-5


def coverage(observed: Bools, noise: Floats) -> Floats | None:
    """What `ResidualTest` sums over a row's columns; None if all classes observed the same."""
    if (observed == observed[0]).all():
        return None
    return np.hstack([observed.T, observed.T * noise[:, np.newaxis]])


class ResidualTest:
    """Compares the classes' residuals on a block of rows. Arrays have shape (rows, classes)."""

    def __init__(self, block: Rows, ranks: Ints, means: Floats, cover: Floats | None) -> None:
        self._block, self._ranks, self._means = block, ranks, means
        c = len(ranks)
        self._entries = block.counts[:, np.newaxis]
        self._square = block.sums(block.values**2)[:, np.newaxis]
        self._shared: Ints = self._entries
        self._noise: Floats | float = 1.0
        self._foreign: Floats | float = 0.0
        if cover is not None:
            sums = product(block.pattern, cover)
            self._shared = sums[:, :c].astype(np.intp)
            total_noise = np.where(self._shared, sums[:, c:], 1)
            self._noise = total_noise / np.maximum(self._shared, 1)
            self._foreign = self._square - product(block.with_values(block.values**2), cover)[:, :c]

    def directions(self, wanted: Ints | int) -> Ints:
        """`wanted` for each row, capped by a class's rank and by the columns that it shares."""
        directions = np.minimum(np.reshape(wanted, (-1, 1)), self._ranks)
        fewer = np.maximum(directions * self._shared // np.maximum(self._entries, 1), 1)
        return np.where(directions < self._shared, directions, np.minimum(directions, fewer))

    def scores(self, squares: Floats, directions: Ints) -> Floats:
        """Minus the logarithm of the confidence limit, given the squared residuals."""
        freedom = self._shared - directions
        safe = np.maximum(freedom, 1)
        own = np.maximum(squares - self._foreign, _ZERO * self._square + 1e-300)
        # Close to the logarithm of f over the 5% point of χ² with f degrees of freedom.
        margin = 1.645 * np.sqrt(2 / safe) + 2 / safe
        scores = np.where(freedom > 0, -np.log(own / (safe * self._noise)) - margin, _HOPELESS)
        return self._break_ties(scores)

    def float32_scores(self, fits: Fits, directions: Ints) -> tuple[Floats, Ints]:
        """Scores from fits in float32, and the rows whose winner its rounding may have decided."""
        scores = self.scores(fits.squares, directions)
        rounding = _FLOAT32_ERROR / np.maximum(fits.accuracy, _FLOAT32_ERROR)
        leads = scores == scores.max(axis=1, keepdims=True)
        worst = self.scores(fits.squares * (1 + np.where(leads, rounding, -rounding)), directions)
        leader = np.where(leads, worst, np.inf).min(axis=1, keepdims=True)
        overtaken = (worst >= leader).sum(axis=1) > 1
        return scores, np.flatnonzero(overtaken | (rounding == 1).any(axis=1))

    def _break_ties(self, scores: Floats) -> Floats:
        """Subspaces cannot judge a row of one entry, or of zeros. The nearest mean can."""
        leading = scores == scores.max(axis=1, keepdims=True)
        tied = np.flatnonzero(leading.sum(axis=1) > 1)
        if len(tied):
            rows = self._block.take(tied)
            distances = np.column_stack(
                [rows.sums((rows.values - mean.take(rows.cols)) ** 2) for mean in self._means]
            )
            distances[~leading[tied]] = np.inf
            scores[tied] += distances == distances.min(axis=1, keepdims=True)
        return scores
