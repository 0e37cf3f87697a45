"""Choose the Gaussians' units, ridge and noise on held-out rows, and refit them on every row."""

from typing import NamedTuple

import numpy as np

from .._cached import cached
from .._columns.statistics import Columns, column_statistics, column_sums
from .._columns.units import Scaling, candidate_units
from .._data.table import RowsTable
from .._density.em import EM
from .._density.gaussians import Gaussians
from .._kernels.rows import Rows
from .._limits import require_memory
from .._linalg.subspaces import packed_size
from .._tuning.sample import Sample, Trial, best
from .._types import Ints

POOLED, PER_CLASS = "pooled", "per-class"
# The rank is a fifth of a row's entries, within these bounds, or as much as keeps an EM step's sums
# within so many numbers.
_RANK_BOUNDS, _SUM_CELLS = (12, 32), 2**22
# The ridge on the loadings, stage by stage of one warm-started run, and the steps in a stage.
_RIDGES, _STEPS = (20.0, 20.0, 5.0), 3
# The likeliest noise is too small for classifying; these multiples of it are tried.
_FIRST_INFLATION, _OTHER_INFLATIONS = 2.0, (1.0, 4.0)


class Stage(NamedTuple):
    score: str
    ridge: float
    models: list[Gaussians]  # One for each fold


class GaussianTuner:
    """The sample in one choice of units, with a pooled and a per-class Gaussian for each fold."""

    def __init__(
        self, sample: Sample, columns: Columns, name: str, units: Scaling, rank: int
    ) -> None:
        self.sample, self.name, self.units, self.rank = sample, name, units, rank
        self._columns = columns
        self._ems = [self._em(kept) for kept, _ in sample.splits]
        self.held_out = [self.rows(held) for _, held in sample.splits]
        models = [
            em.run(em.first_guess(rank, sample.rng), _STEPS, _RIDGES[0], None) for em in self._ems
        ]
        self._pooled = Stage(POOLED, _RIDGES[0], models)
        stages = (self._pooled, self._advance(self._pooled, _RIDGES[0]))
        self.trials = [self.judge(stage, rank, _FIRST_INFLATION) for stage in stages]

    def rows(self, which: Ints) -> Rows:
        """Rows of the sample, in these units."""
        return self.units.apply(self.sample.rows.take(which))

    def finish(self, scores: tuple[str, ...]) -> None:
        """Run the remaining stages, then try other inflations on the best of each score."""
        for ridge in _RIDGES[1:]:
            stage = self._advance(self.trials[-1].start, ridge)
            self.trials.append(self.judge(stage, self.rank, _FIRST_INFLATION))
        self._ems.clear()
        for score in scores:
            stage = self.best(score).start
            self.trials += [self.judge(stage, self.rank, factor) for factor in _OTHER_INFLATIONS]

    def best(self, score: str) -> Trial:
        return best(trial for trial in self.trials if trial.setting["score"] == score)

    def judge(self, stage: Stage, rank: int, inflation: float) -> Trial:
        folds = zip(stage.models, self.held_out, strict=True)
        scores = np.vstack([model.truncated(rank, inflation).scores(rows) for model, rows in folds])
        return self.sample.judge(
            scores,
            stage,
            score=stage.score,
            units=self.name,
            rank=rank,
            ridge=stage.ridge,
            inflation=inflation,
        )

    def refit(self, trial: Trial) -> Gaussians:
        """Go on from the first fold's model, on every labelled row."""
        score, ridge, models = trial.start
        pooled = None if score == POOLED else self._pooled.models[0].loadings
        # A table larger than the sample is costly to read, and its sample's model is already close.
        steps = _STEPS if self.sample.is_everything else _STEPS - 1
        return self._full_em.run(models[0], steps, ridge, pooled)

    def _advance(self, stage: Stage, ridge: float) -> Stage:
        folds = zip(self._ems, stage.models, self._pooled.models, strict=True)
        models = [em.run(model, _STEPS, ridge, pooled.loadings) for em, model, pooled in folds]
        return Stage(PER_CLASS, ridge, models)

    def _em(self, which: Ints) -> EM:
        # In order of class, a block's sums touch few classes and stay in cache.
        place = np.argsort(self.sample.labels.precedence)
        which = which[np.argsort(place[self.sample.labels.codes[which]], kind="stable")]
        table, codes = RowsTable(self.rows(which)), self.sample.labels.codes[which]
        counts, sums, _ = column_sums(table, codes, len(self.sample.labels.classes))
        return EM(table, codes, counts, sums)

    @cached
    def _full_em(self) -> EM:
        if self.sample.is_everything:
            return self._em(np.arange(len(self.sample.rows)))
        center, scale, reach = self.units
        counts = self._columns.counts[:-1] * (reach >= 0)
        sums = counts * (self._columns.means[:-1] - center) / scale
        return EM(self.sample.table, self.sample.all_labels.codes, counts, sums, self.units.apply)


def choose_units(
    sample: Sample, rank: int | None, use_unlabelled: bool
) -> tuple[GaussianTuner, list[Trial]]:
    """Race one common scale against a scale for each column. Returns the loser's trials too."""
    c, p = len(sample.labels.classes), sample.table.n_features
    rank = max(min(rank, p - 1, len(sample.rows) - 1), 1) if rank else _affordable_rank(sample)
    what = f"EM for {c:,} classes of rank {rank} in {p:,} features"
    require_memory(8 * c * p * (packed_size(rank) + 24 * rank), what, "Lower the rank")
    codes = sample.all_labels.groups if use_unlabelled else sample.all_labels.codes
    columns = column_statistics(sample.table, codes, c + 1)
    tuners = [
        GaussianTuner(sample, columns, name, units, rank)
        for name, units in candidate_units(columns).items()
    ]
    winner, loser = sorted(tuners, key=lambda tuner: best(tuner.trials).loss)
    return winner, [trial._replace(start=None) for trial in loser.trials]


def _affordable_rank(sample: Sample) -> int:
    c, p = len(sample.labels.classes), sample.table.n_features
    rank = min(np.clip(sample.row_entries / 5, *_RANK_BOUNDS), np.sqrt(2 * _SUM_CELLS / (c * p)))
    rank = int(min(round(rank) + 1, p - 1, len(sample.rows) / 4))
    return max(rank // 8 * 8 if rank > 16 else rank, 1)  # The kernels work in eights.
