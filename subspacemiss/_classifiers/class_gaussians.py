"""A low-rank Gaussian for each class: fitted on each fold, tuned, and refitted on every row."""

from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from .._columns.statistics import Transform, unchanged
from .._data.table import RowsTable
from .._density.em import Estimate, Prior, first_guess, hard_assignments
from .._density.fitting import Assign, run_em
from .._density.gaussians import Gaussians
from .._kernels.rows import Rows
from .._limits import require_memory
from .._linalg.subspaces import packed_size
from .._record import shaped
from .._tuning.folds import by_class
from .._tuning.likelihood import log_sum_exp
from .._types import Array, Bools, Floats, Ints
from .study import Scorer, Study, Trial

# The rank is a fifth of a row's entries, within these bounds, or as much as keeps an EM step's sums
# within so many numbers.
_RANK_BOUNDS, _SUM_CELLS = (12, 32), 2**22
# The ridge on the loadings, stage by stage of one warm-started run, and the steps in a stage.
_RIDGES, _STEPS = (20.0, 20.0, 5.0), 3
# The likeliest noise is too small for classifying; these multiples of it are tried.
_FIRST_INFLATION, _OTHER_INFLATIONS = 2.0, (1.0, 4.0)
# A class that has never observed a column is taken to lack it if so many sightings were due.
_SIGHTINGS_DUE = 3.0


class ClassGaussians(Scorer, tag="class-gaussians"):
    """Each class is a mixture of consecutive components, with these `log_shares`."""

    gaussians: Gaussians
    log_shares: Floats = shaped("classes *")

    def scores(self, rows: Rows) -> Floats:
        logs = self.gaussians.log_density(rows).reshape(len(rows), *self.log_shares.shape)
        return log_sum_exp(logs + self.log_shares)

    @property
    def scratch(self) -> int:
        return 6 * self.log_shares.size

    def _check(self) -> None:
        if self.log_shares.size != len(self.gaussians.means):
            raise ValueError("the components do not match the classes")


class Stage(NamedTuple):
    """An estimate for each fold, and the prior that each was fitted under."""

    estimates: list[Estimate]
    priors: list[Prior]


class GaussianFits:
    """The Gaussians of one rank in one choice of units. `Study.shared` makes them once."""

    def __init__(self, study: Study, units: str, rank: int) -> None:
        self.study, self.units, self.rank = study, units, rank
        c, p = study.n_classes, study.width
        what = f"EM for {c:,} classes of rank {rank} in {p:,} features"
        require_memory(8 * c * p * (packed_size(rank) + 24 * rank), what, "Lower the rank")
        self.folds = study.shared(_folds, units)
        guesses = [first_guess(rows, codes, c, rank, study.rng) for rows, codes in self.folds]
        self.pooled = self.advance(
            guesses, len(guesses) * [Prior(_RIDGES[0], noise_by_column=False)]
        )
        self._stages = [self._next_stage(self.pooled, _RIDGES[0])]
        #: The first trial of a Gaussian for each class, and of one with pooled loadings.
        self.first_trials = self.judge(self._stages[0]), self.judge(self.pooled)
        self.refit = cache(self._refit)

    def advance(
        self,
        estimates: list[Estimate],
        priors: list[Prior],
        assign: Assign | None = None,
        steps: int = _STEPS,
    ) -> Stage:
        folds = zip(self.folds, estimates, priors, strict=True)
        assign = assign or partial(_by_label, unchanged)
        return Stage(
            [
                run_em(RowsTable(rows), codes, assign, e, prior, steps)
                for (rows, codes), e, prior in folds
            ],
            priors,
        )

    def judge(
        self, stage: Stage, inflation: float = _FIRST_INFLATION, rank: int | None = None
    ) -> Trial:
        def scorer(estimate: Estimate) -> ClassGaussians:
            gaussians = with_unseen_columns(estimate)
            gaussians = (
                gaussians.truncated(rank, inflation) if rank else gaussians.inflated(inflation)
            )
            return ClassGaussians(
                gaussians=gaussians, log_shares=np.zeros((len(estimate.sizes), 1))
            )

        return self.study.judge(
            self.units,
            list(map(scorer, stage.estimates)),
            lambda: scorer(self.refit(self._index(stage))),
            rank=rank or self.rank,
            ridge=stage.priors[0].ridge,
            inflation=inflation,
        )

    def _index(self, stage: Stage) -> int:
        return next(i for i, s in enumerate([self.pooled, *self._stages]) if s is stage)

    def tune_pooled(self) -> list[Trial]:
        return [
            self.first_trials[1],
            *(self.judge(self.pooled, factor) for factor in _OTHER_INFLATIONS),
        ]

    def tune_per_class(self) -> list[Trial]:
        """Run the remaining stages, then try other inflations on the best, `self.chosen`."""
        trials = [self.first_trials[0]]
        for ridge in _RIDGES[1:]:
            self._stages.append(self._next_stage(self._stages[-1], ridge))
            trials.append(self.judge(self._stages[-1]))
        self.chosen = self._stages[int(np.argmin([trial.loss for trial in trials]))]
        return trials + [self.judge(self.chosen, factor) for factor in _OTHER_INFLATIONS]

    def _next_stage(self, stage: Stage, ridge: float) -> Stage:
        priors = [
            Prior(ridge, pooled.gaussians.loadings, noise_by_column=False)
            for pooled in self.pooled.estimates
        ]
        return self.advance(stage.estimates, priors)

    def _refit(self, index: int) -> Estimate:
        stage = [self.pooled, *self._stages][index]
        return on_every_row(self.study, self.units, _by_label, stage.estimates[0], stage.priors[0])


def on_every_row(study: Study, units: str, assign, start: Estimate, prior: Prior) -> Estimate:
    """Go on from one fold's estimate, on every training row."""
    sample = study.sample
    if sample.is_everything:
        rows, codes = _in_class_order(study, units, np.arange(len(sample.rows)))
        return run_em(RowsTable(rows), codes, partial(assign, unchanged), start, prior, _STEPS)
    # A table larger than the sample is costly to read, and its sample's model is already close.
    assign = partial(assign, study.converter(units))
    return run_em(sample.table, sample.fitted_labels.codes, assign, start, prior, _STEPS - 1)


def affordable_rank(study: Study) -> int:
    rows, c, p = study.rows(next(iter(study.maps))), study.n_classes, study.width
    rank = min(
        np.clip(len(rows.cols) / len(rows) / 5, *_RANK_BOUNDS), np.sqrt(2 * _SUM_CELLS / (c * p))
    )
    rank = int(min(round(rank) + 1, p - 1, len(rows) / 4))
    return max(rank // 8 * 8 if rank > 16 else rank, 1)  # The kernels work in eights.


def never_observed(counts: Array, sizes: Array) -> Bools:
    """Where a class has never observed a column, though at the others' rate it would have."""
    seen, rows = counts > 0, sizes[:, np.newaxis]
    due = rows * counts.sum(axis=0) / np.maximum((rows * seen).sum(axis=0), 1)
    return ~seen & (due >= _SIGHTINGS_DUE)


def with_unseen_columns(estimate: Estimate) -> Gaussians:
    """Where a component's mean is unknown, it may be as far off as the others' are."""
    model, counts, sizes = estimate
    if not (unseen := never_observed(counts, sizes)).any():
        return model
    seen = counts > 0
    spread = (model.means**2 * seen).sum(axis=0) / np.maximum(seen.sum(axis=0) - 1, 1)
    return replace(model, relative_noise=model.relative_noise + unseen * spread / model.noise)


def _by_label(
    convert: Transform, estimate: Estimate, block: Rows, codes: Ints
) -> tuple[Rows, Rows]:
    return convert(block), hard_assignments(codes, len(estimate.sizes))


def _folds(study: Study, units: str) -> list[tuple[Rows, Ints]]:
    return [_in_class_order(study, units, kept) for kept in study.sample.kept]


def _in_class_order(study: Study, units: str, which: Ints) -> tuple[Rows, Ints]:
    """So that a block's sums touch few classes, and stay in cache."""
    which = by_class(study.sample.labels, which)
    return study.rows(units).take(which), study.sample.labels.codes[which]
