"""The monotone map from a column's values to the units that a model works in."""

from typing import Self

import numpy as np

from .._cached import cached
from .._kernels.columns import Maps, mapped
from .._kernels.rows import Rows, plain
from .._record import Record, shaped
from .._types import Bools, Floats


class ColumnMap(Record, tag="column-map"):
    """Clip to [low, high], interpolate from `knots` to `scores`, then centre and scale."""

    #: An entry in any other column is dropped.
    used: Bools = shaped("coordinates", "b")
    low: Floats = shaped("coordinates", values="a lower bound")
    high: Floats = shaped("coordinates", values="an upper bound")
    #: Both ascend, and have no columns if the map is linear. It is flat beyond the ends.
    knots: Floats = shaped("coordinates knots")
    scores: Floats = shaped("coordinates knots")
    center: Floats = shaped("coordinates")
    scale: Floats = shaped("coordinates", values="positive")

    @classmethod
    def of(cls, width: int, **fields: Floats | Bools) -> Self:
        """The identity, but for the given fields."""
        identity = {
            "used": np.ones(width, bool),
            "low": np.full(width, -np.inf),
            "high": np.full(width, np.inf),
            "knots": np.empty((width, 0)),
            "scores": np.empty((width, 0)),
            "center": np.zeros(width),
            "scale": np.ones(width),
        }
        return cls(**identity | fields)  # type: ignore[arg-type]

    def apply(self, rows: Rows) -> Rows:
        return mapped(rows if self._uses_all else rows.keep(self.used.take(rows.cols)), self._maps)

    @cached
    def _uses_all(self) -> bool:
        return bool(self.used.all())

    @cached
    def _maps(self) -> Maps:
        arrays = self.low, self.high, self.knots, self.scores, self.center, 1 / self.scale
        return Maps(*(plain(array, float) for array in arrays))

    def _check(self) -> None:
        if (self.low > self.high).any() or (np.diff([self.knots, self.scores]) < 0).any():
            raise ValueError("a column's limits, knots or scores do not ascend")


class Range(Record, tag="range"):
    """Limits on the table's own columns."""

    low: Floats = shaped("features", values="a lower bound")
    high: Floats = shaped("features", values="an upper bound")
    #: The same, widened to take in the outliers that training saw.
    least: Floats = shaped("features", values="a lower bound")
    most: Floats = shaped("features", values="an upper bound")
    #: Row numbers and time stamps. Every later row lies beyond their limits, which says nothing.
    running: Bools = shaped("features", "b")

    def clip(self, rows: Rows) -> Rows:
        return self._map.apply(rows)

    @cached
    def _map(self) -> ColumnMap:
        return ColumnMap.of(len(self.low), low=self.low, high=self.high)

    def _check(self) -> None:
        self._map._check()
        if (self.least > self.low).any() or (self.most < self.high).any():
            raise ValueError("the widened limits are narrower")
