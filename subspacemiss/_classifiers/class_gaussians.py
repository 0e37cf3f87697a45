"""Low-rank Gaussians for the classes: fitted on each fold, judged, and refitted on every row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._cached import cached
from .._data.table import RowsTable
from .._density.em import Estimate, Prior
from .._density.fitting import Assign, by_code, run_em
from .._density.gaussians import Gaussians
from .._kernels.rows import Rows
from .._record import shaped
from .._tuning.folds import by_class
from .._tuning.likelihood import log_sum_exp
from .._types import Array, Bools, Floats, Ints
from .study import Scorer, Study, Trial

#: The likeliest noise is too small for classifying, so it is multiplied by this unless tuned.
INFLATION = 2.0
# A class that has never observed a column is taken to lack it if so many sightings were due.
_SIGHTINGS_DUE = 3.0


class ClassGaussians(Scorer, tag="class-gaussians"):
    """Each class is a mixture of consecutive components, with these `log_shares`."""

    gaussians: Gaussians
    log_shares: Floats = shaped("classes *")

    def scores(self, rows: Rows) -> Floats:
        logs = self.gaussians.log_density(rows).reshape(len(rows), *self.log_shares.shape)
        return log_sum_exp(logs + self.log_shares) if logs.shape[2] > 1 else logs[..., 0]

    @property
    def scratch(self) -> int:
        return 6 * self.log_shares.size

    def _check(self) -> None:
        if self.log_shares.size != len(self.gaussians.means):
            raise ValueError("the components do not match the classes")


class Stage:
    """A few steps of EM on each fold, from its own start and under its own prior."""

    def __init__(
        self,
        study: Study,
        units: str,
        starts: Sequence[Estimate],
        priors: Sequence[Prior],
        assign: Assign = by_code,
    ) -> None:
        self.study, self.units, self._priors, self._assign = study, units, priors, assign
        folds = zip(study.shared(fold_rows, units), starts, priors, strict=True)
        self.estimates = [
            run_em(RowsTable(rows), codes, assign, start, prior, study.em_steps)
            for (rows, codes), start, prior in folds
        ]

    @cached
    def final(self) -> Estimate:
        """The first fold's estimate, carried on to every training row."""
        study, assign, sample = self.study, self._assign, self.study.sample
        start, prior = self.estimates[0], self._priors[0]
        if sample.is_everything:
            rows, codes = in_class_order(study, self.units, np.arange(len(sample.rows)))
            return run_em(RowsTable(rows), codes, assign, start, prior, study.em_steps)
        convert = study.converter(self.units)
        return run_em(
            sample.table,
            sample.fitted_labels.codes,
            lambda estimate, block, codes: assign(estimate, convert(block), codes),
            start,
            prior,
            study.em_steps,
        )

    def judge(self, inflation: float = INFLATION, rank: int | None = None, **more: Any) -> Trial:
        """With the noise inflated, and perhaps only the leading axes."""
        return self.study.judge(
            self.units,
            [self._scorer(estimate, inflation, rank) for estimate in self.estimates],
            partial(self.final_scorer, inflation, rank),
            rank=rank or self.estimates[0].gaussians.rank,
            ridge=self._priors[0].ridge,
            inflation=inflation,
            **more,
        )

    def final_scorer(self, inflation: float, rank: int | None = None) -> ClassGaussians:
        return self._scorer(self.final, inflation, rank)

    def _scorer(self, estimate: Estimate, inflation: float, rank: int | None) -> ClassGaussians:
        model = with_unseen_columns(estimate)
        model = model.truncated(rank, inflation) if rank else model.inflated(inflation)
        return ClassGaussians(
            gaussians=model, log_shares=log_shares(estimate, self.study.n_classes)
        )


def log_shares(estimate: Estimate, n_classes: int) -> Floats:
    sizes = estimate.sizes.reshape(n_classes, -1) + 1
    return np.log(sizes / sizes.sum(axis=1, keepdims=True))


def never_observed(counts: Array, sizes: Array, least_due: float) -> Bools:
    """Where a class has never observed a column, though at the others' rate it would have."""
    seen, rows = counts > 0, sizes[:, np.newaxis]
    due = rows * counts.sum(axis=0) / np.maximum((rows * seen).sum(axis=0), 1)
    return ~seen & (due >= least_due)


def with_unseen_columns(estimate: Estimate) -> Gaussians:
    """Where a component's mean is unknown, it may be as far off as the others' are."""
    model, counts, sizes = estimate
    if counts.all() or not (unseen := never_observed(counts, sizes, _SIGHTINGS_DUE)).any():
        return model
    seen = counts > 0
    spread = (model.means**2 * seen).sum(axis=0) / np.maximum(seen.sum(axis=0) - 1, 1)
    return replace(model, relative_noise=model.relative_noise + unseen * spread / model.noise)


def fold_rows(study: Study, units: str) -> list[tuple[Rows, Ints]]:
    """The rows that each fold is fitted on, and their classes."""
    return [in_class_order(study, units, kept) for kept in study.sample.kept]


def in_class_order(study: Study, units: str, which: Ints) -> tuple[Rows, Ints]:
    """So that a block's sums touch few classes, and stay in cache."""
    which = by_class(study.sample.labels, which)
    return study.rows(units).take(which), study.sample.labels.codes[which]
