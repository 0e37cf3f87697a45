"""What `fit` and `fit_ppca` tune their scores on: a sample, its folds, and the columns' units."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._columns.indicators import Indicators
from .._columns.maps import ColumnMap, Range
from .._columns.quantiles import SortedColumns
from .._columns.running import running_columns
from .._columns.statistics import Limits, Transform, column_statistics, find_limits, unchanged
from .._columns.units import candidate_units
from .._data.table import RowsTable
from .._kernels.rows import Rows
from .._limits import require_memory
from .._progress import tick
from .._record import Record
from .._tuning.folds import stratified_sample
from .._tuning.holdout import Holdout, Verdict, curve
from .._tuning.sample import Sample
from .._types import Curve, Floats, Ints

T = TypeVar("T")

#: The units of the table's own cells: numbers, and the codes of levels.
RAW = "raw"
# A score with more than this many times the least loss gets little weight, however it is tuned.
_PROMISING = 1.15
# With so many columns for each row, held-out rows can barely tell one model from another.
_WIDE = 10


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
    """The options say whether the units learn from unlabelled rows, may be ranks, and clip."""

    def __init__(
        self,
        sample: Sample,
        level_counts: Ints,
        *,
        use_unlabelled: bool,
        ranks: bool,
        clip: bool,
        em_steps: int = 2,
    ) -> None:
        #: In one stage. A blend gains nothing from more than two, and a lone Gaussian does.
        self.em_steps = em_steps
        self.sample, self.rng, self.n_classes = sample, sample.rng, len(sample.labels.classes)
        self.indicators = Indicators.of_common_levels(sample.rows, level_counts)
        self.width = len(self.indicators.columns)
        what = f"{self.n_classes:,} Gaussians in {self.width:,} features"
        require_memory(400 * self.n_classes * self.width, what, "Select fewer columns")
        #: The sample, with indicators in place of levels.
        self.coordinates = self.indicators.expand(sample.rows)
        #: Of the table's own columns.
        self.limits: Range | None = None
        self.maps = self._candidate_units(use_unlabelled, ranks, clip)
        #: The least held-out loss so far.
        self.least_loss = np.inf
        self._shared: dict[Hashable, Any] = {}

    def close(self) -> None:
        """What is shared refers back to the study, and would wait for the garbage collector."""
        self._shared.clear()

    def shared(self, function: Callable[..., T], *args: Hashable) -> T:
        """`function(self, *args)`, computed once however many scores need it."""
        if (function, args) not in self._shared:
            self._shared[function, args] = function(self, *args)
        return self._shared[function, args]

    def converter(self, units: str) -> Transform:
        """It puts rows of the table in `units`, and is small enough to send to a worker."""
        if units == RAW:
            return unchanged
        expand, apply = self.indicators.expand, self.maps[units].apply
        return lambda rows: apply(expand(rows))

    def rows(self, units: str) -> Rows:
        """The sample."""
        return self.shared(Study._rows, units)

    def held_out(self, units: str) -> list[Rows]:
        """The rows that judge each fold."""
        return self.shared(Study._held_out, units)

    @property
    def is_wide(self) -> bool:
        return self.width > _WIDE * len(self.sample.rows)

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
        scores: Sequence[Floats] | None = None,
        **setting: Any,
    ) -> Trial:
        """Score each fold's held-out rows by its own scorer, unless `scores` has that already."""
        folds = zip(scorers, self.held_out(units), strict=True)
        verdict = self.sample.holdout.judge(
            np.vstack(scores or [s.scores(rows) for s, rows in folds])
        )
        self.least_loss = min(self.least_loss, verdict.loss)
        tick()
        return Trial(setting, units, scorers, refit, verdict)

    def final_judges(self) -> tuple[Holdout, list[Rows]]:
        """The rows that calibrate the final model: those of validation, or else the folds'."""
        if validation := self.sample.validation:
            return validation.holdout, [validation.rows]
        return self.sample.holdout, self.held_out(RAW)

    def finished(self, trial: Trial) -> Trial:
        """The trial, refitted, and as it does before the `final_judges`."""
        final = trial.refit()
        trial = trial._replace(refit=lambda: final)
        if validation := self.sample.validation:
            trial = trial._replace(scorers=[final])
            return trial._replace(
                verdict=validation.holdout.judge(self.rescore(trial, [validation.rows]))
            )
        return trial

    def rescore(self, trial: Trial, blocks: list[Rows]) -> Floats:
        """The scores of other rows of the table, in a block for each of the trial's scorers."""
        convert, folds = self.converter(trial.units), zip(trial.scorers, blocks, strict=True)
        return np.vstack([scorer.scores(convert(block)) for scorer, block in folds])

    def curve(self, trials: list[Trial]) -> Curve | None:
        settings = [{"units": trial.units} | trial.setting for trial in trials]
        return curve(settings, [t.verdict for t in trials]) if self.sample.is_judged else None

    def _rows(self, units: str) -> Rows:
        return self.sample.rows if units == RAW else self.maps[units].apply(self.coordinates)

    def _held_out(self, units: str) -> list[Rows]:
        return [self.rows(units).take(split.held) for split in self.sample.splits]

    def _candidate_units(
        self, use_unlabelled: bool, ranks: bool, clip: bool
    ) -> dict[str, ColumnMap]:
        sample, expand = self.sample, self.indicators.expand
        table, codes = sample.table, None if use_unlabelled else sample.all_labels.codes
        if sample.is_everything and (len(sample.rows) == table.n_rows or not use_unlabelled):
            table, codes = RowsTable(sample.rows), None
        ordered, limits = SortedColumns.of(self.coordinates), None
        if clip:
            limits = find_limits(table, ordered, codes, expand).reviewed(
                self.coordinates,
                sample.labels.codes,
                lambda j: sample.table.column(self.indicators.columns[j]),
            )
            # A level's code is no quantity, so it has no limits.
            is_number, firsts = self.indicators.level_counts < 0, self.indicators.firsts[:-1]
            ends = (
                np.where(is_number, end[firsts], sign * np.inf)
                for end, sign in zip(limits, 2 * [-1, 1], strict=True)
            )
            self.limits = Limits(*ends).range(running_columns(sample.rows, sample.labels.codes))
        is_indicator = self.indicators.level_counts[self.indicators.columns] >= 0
        columns = column_statistics(table, limits, codes, expand)
        return candidate_units(columns, ordered if ranks else None, is_indicator)
