"""What the scores of `fit` and `fit_ppca` are tuned on: a sample, its folds, and the columns' units."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._columns.indicators import Indicators
from .._columns.maps import ColumnMap, Range
from .._columns.quantiles import SortedColumns
from .._columns.statistics import column_statistics, find_limits
from .._columns.units import candidate_units
from .._data.table import RowsTable
from .._kernels.rows import Rows
from .._limits import require_memory
from .._progress import tick
from .._record import Record
from .._tuning.folds import stratified_sample
from .._tuning.holdout import Verdict
from .._tuning.sample import Sample
from .._types import Floats, Ints

T = TypeVar("T")

#: The units of the table's own cells: numbers, and the codes of levels.
RAW = "raw"
_PROMISING = 1.15


class Scorer(Record):
    """A fitted score."""

    def scores(self, rows: Rows) -> Floats:
        """(rows, classes), like log likelihoods: higher for a likelier class, and with no prior.

        In `RAW` units a NaN entry is a cell that is unknown, which is not the same as a gap.
        """
        raise NotImplementedError

    @property
    def scratch(self) -> int:
        """The numbers that `scores` holds for each row, beyond a few for each class."""
        return 0


class Trial(NamedTuple):
    """One setting of one score, as it did on the held-out rows."""

    setting: dict[str, Any]
    units: str
    scorers: list[Any]  # One for each fold
    refit: Callable[[], Scorer]  # On every training row that it can take
    verdict: Verdict

    @property
    def loss(self) -> float:
        return self.verdict.loss


def best(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.loss)


class Study:
    def __init__(
        self, sample: Sample, level_counts: Ints, use_unlabelled: bool, clip: bool = True
    ) -> None:
        self.sample, self.rng, self.n_classes = sample, sample.rng, len(sample.labels.classes)
        self.indicators = Indicators.of_common_levels(sample.rows, level_counts)
        self.width = len(self.indicators.columns)
        what = f"{self.n_classes:,} Gaussians in {self.width:,} features"
        require_memory(400 * self.n_classes * self.width, what, "Select fewer columns")
        #: The sample, with indicators in place of levels.
        self.coordinates = self.indicators.expand(sample.rows)
        #: Of the table's own columns.
        self.limits: Range | None = None
        self.maps = self._candidate_units(use_unlabelled, clip)
        #: The least held-out loss so far.
        self.least_loss = np.inf
        self._shared: dict[Hashable, Any] = {}

    def shared(self, function: Callable[..., T], *args: Hashable) -> T:
        """`function(self, *args)`, computed once however many scores need it."""
        if (function, args) not in self._shared:
            self._shared[function, args] = function(self, *args)
        return self._shared[function, args]

    def converter(self, units: str) -> Callable[[Rows], Rows]:
        """It puts rows of the table in `units`, and is small enough to send to a worker."""
        expand, apply = self.indicators.expand, self.maps[units].apply
        return lambda rows: apply(expand(rows))

    def rows(self, units: str) -> Rows:
        """The sample."""
        return self.shared(Study._rows, units)

    def held_out(self, units: str) -> list[Rows]:
        """The rows that judge each fold."""
        return self.shared(Study._held_out, units)

    def is_promising(self, trial: Trial) -> bool:
        """Whether it is near enough to the best so far for further tuning to matter."""
        return trial.loss <= _PROMISING * self.least_loss

    def within(self, rows: Ints, cells: int, width: int) -> Ints:
        """As many of the sample's `rows` as fit in so many `cells`, from every class."""
        return rows[stratified_sample(self.sample.labels.take(rows), cells // width, self.rng)]

    def judge(
        self,
        units: str,
        scorers: list[Any],
        refit: Callable[[], Scorer],
        scores: list[Floats] | None = None,
        **setting: Any,
    ) -> Trial:
        """Score each fold's held-out rows by its own one of the `scorers`, unless the caller has."""
        folds = zip(scorers, self.held_out(units), strict=True)
        verdict = self.sample.holdout.judge(
            np.vstack(scores or [s.scores(rows) for s, rows in folds])
        )
        self.least_loss = min(self.least_loss, verdict.loss)
        tick()
        return Trial(setting, units, scorers, refit, verdict)

    def _rows(self, units: str) -> Rows:
        return self.sample.rows if units == RAW else self.maps[units].apply(self.coordinates)

    def _held_out(self, units: str) -> list[Rows]:
        return [self.rows(units).take(split.held) for split in self.sample.splits]

    def _candidate_units(self, use_unlabelled: bool, clip: bool) -> dict[str, ColumnMap]:
        sample, expand = self.sample, self.indicators.expand
        table, codes = sample.table, None if use_unlabelled else sample.all_labels.codes
        if sample.is_everything and (len(sample.rows) == table.n_rows or not use_unlabelled):
            table, codes = RowsTable(sample.rows), None
        ordered, limits = SortedColumns.of(self.coordinates), None
        if clip:
            limits = find_limits(table, ordered, codes, expand)
            limits.warn_of_outliers(lambda j: sample.table.column(self.indicators.columns[j]))
            is_number, firsts = self.indicators.level_counts < 0, self.indicators.firsts[:-1]
            low, high = np.where(
                is_number, [limits.low[firsts], limits.high[firsts]], [[-np.inf], [np.inf]]
            )
            self.limits = Range(low=low, high=high)
        is_indicator = self.indicators.level_counts[self.indicators.columns] >= 0
        columns = column_statistics(table, limits, codes, expand)
        return candidate_units(columns, ordered if use_unlabelled else None, is_indicator)
