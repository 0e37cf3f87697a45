"""Boost several models side by side, each on its own rows, under the multinomial log loss."""

from typing import NamedTuple, Self

import numpy as np

from .._kernels import trees as kernels
from .._kernels.launch import task_count
from .._kernels.padding import aligned
from .._kernels.trees import Binned, Chance, Members, Trees
from .._record import Record, shaped
from .._types import Array, Floats, Ints
from .bins import Bins


class Settings(NamedTuple):
    depth: int
    rate: float
    ridge: float  # On the leaves' values
    candidates: int  # The columns that a level may choose from
    noise: float  # On the gains of the splits, which are about χ² where there is no signal


class Forest(Record, tag="forest"):
    """A sum of trees. The fields are those of the kernels' `Trees`."""

    columns: Ints = shaped("trees depth", "i", "non-negative")
    tests: Array = shaped("trees depth 3", "u")
    values: Floats = shaped("trees leaves outputs", "f4")
    covers: Floats = shaped("trees leaves", "f4", "non-negative")

    @classmethod
    def mean(cls, forests: list[Self]) -> Self:
        columns, tests, values, covers = map(
            np.concatenate, zip(*(f._trees for f in forests), strict=True)
        )
        return cls(columns=columns, tests=tests, values=values / len(forests), covers=covers)

    def outputs(self, bins: Array) -> Floats:
        out = np.zeros((bins.shape[1], self.values.shape[2]))
        tasks = task_count(out.size * len(self.columns))
        kernels.add_trees(
            tasks, bins, self._trees, np.empty((tasks, 3, kernels.CHUNK), np.uint8), out
        )
        return out

    @property
    def _trees(self) -> Trees:
        return Trees(self.columns, self.tests, self.values, self.covers)

    def _check(self) -> None:
        depth = self.columns.shape[1]
        if depth > 8 or self.covers.shape[1] != 2**depth or self.tests.dtype != np.uint8:
            raise ValueError("the leaves do not match the depth")


class Booster:
    """Member m learns from all rows but `left_out[m]`. `logits` has them all."""

    def __init__(
        self,
        bins: Bins,
        cells: Array,
        targets: Floats,
        start: Floats,
        left_out: list[Ints],
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        (n, d), count = targets.shape, len(left_out)
        self._data = Binned(cells, bins.sizes, bins.is_ordered, targets.astype(np.float32))
        self._settings, self._rng = settings, rng
        self._rounds: list[list[Array]] = []
        self.logits = np.tile(start.astype(np.float32), (count, n, 1))
        fitted = np.ones((count, n), np.float32)
        for member, rows in zip(fitted, left_out, strict=True):
            member[rows] = 0
        line = (d << settings.depth) + kernels.RUN
        self._members = Members(
            fitted,
            self.logits,
            np.empty((count, 2 * n * d), np.float32),
            np.empty((count, n), np.uint8),
            aligned(count, (bins.sizes.max() + 3) * line // 16 * 16 + 16, dtype=np.float32),
        )
        self._noise = (settings.noise * rng.gumbel(size=8192)).astype(np.float32)

    def grow(self, rounds: int) -> None:
        (p, n), count, d = self._data.bins.shape, len(self.logits), self.logits.shape[2]
        depth, rate, ridge, candidates, _ = self._settings
        shape = (count * rounds, depth)
        # A run of places in a shuffled order gives distinct columns, and is cheap to draw.
        places = self._rng.integers(p, size=(*shape, 1)) + np.arange(candidates)
        order = self._rng.permuted(np.tile(np.arange(p), (depth, 1)), axis=1)
        chosen = order[np.arange(depth)[:, np.newaxis], places % p]
        chance = Chance(chosen, self._rng.integers(4096, size=shape[0]), self._noise)
        trees = Trees(
            np.zeros(shape, np.intp),
            np.zeros((*shape, 3), np.uint8),
            np.empty((shape[0], 2**depth, d), np.float32),
            np.zeros((shape[0], 2**depth), np.float32),
        )
        tasks = min(task_count(chosen.size * n), count)
        kernels.grow(tasks, self._data, chance, self._members, rate, ridge, trees)
        self._rounds.append([array.reshape(count, rounds, *array.shape[1:]) for array in trees])

    def forests(self, stages: int) -> list[Forest]:
        """Each member, as it was after so many calls of `grow`."""
        arrays = [
            np.concatenate(parts, axis=1) for parts in zip(*self._rounds[:stages], strict=True)
        ]
        return [
            Forest(**dict(zip(Trees._fields, member, strict=True)))
            for member in zip(*arrays, strict=True)
        ]
