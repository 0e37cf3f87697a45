"""Choose the units, the rank, the ridge and the noise of a Gaussian for each class."""

from typing import NamedTuple

import numpy as np

from .._columns.units import COMMON
from .._data.table import RowsTable
from .._density.em import Prior, first_guess
from .._density.fitting import by_code, run_em
from .._limits import require_memory
from .._linalg.subspaces import packed_size
from .._tuning.folds import by_class, stratified_sample
from .._tuning.likelihood import last_as_good
from .._types import Floats
from .class_gaussians import INFLATION, Stage, fold_rows, with_unseen_columns
from .study import Study, Trial, best

# The rank is a fifth of a row's entries, within these bounds, or as much as keeps an EM step's sums
# within so many numbers.
_RANK_BOUNDS, _SUM_CELLS = (12, 32), 2**22
# The ridge on the loadings, stage by stage of one warm-started run.
_RIDGES = (20.0, 20.0, 5.0)
_OTHER_INFLATIONS = (1.0, 4.0)
# The units race at this rank, fitted on at most so many rows and judged on at least so many.
_RACE_RANK, _RACE_ROWS, _RACE_JUDGES = 8, 3000, 400
# Units within this ratio of the least loss are close.
_CLOSE = 1.1


class Search(NamedTuple):
    trials: list[Trial]
    stage: Stage  # The best


def best_units(study: Study) -> str:
    return study.shared(race_units)[0]


def second_units(study: Study) -> str:
    """The runner-up if it is close, since a blend gains by variety; otherwise the best."""
    return study.shared(race_units)[:2][-1]


def race_units(study: Study) -> list[str]:
    """The units that do best on a small model, and then any that are close."""
    sample, c = study.sample, study.n_classes
    judged = np.cumsum([len(part.held) for part in sample.splits])
    n_folds = min(int(judged.searchsorted(_RACE_JUDGES)) + 1, len(judged))
    size, rank = max(_RACE_ROWS, 20 * c), min(_RACE_RANK, affordable_rank(study))
    _require_memory(study, rank)
    folds = [
        by_class(sample.labels, kept[stratified_sample(sample.labels.take(kept), size, study.rng)])
        for kept in sample.kept[:n_folds]
    ]
    holdout = sample.holdout.take(np.arange(judged[n_folds - 1]))

    def row_losses(units: str) -> Floats:
        everything = study.maps[units].apply(study.coordinates)
        pooled: list[Floats] = []
        per_class: list[Floats] = []
        for kept, (_, held) in zip(folds, sample.splits, strict=False):
            rows, judges = everything.take(kept), everything.take(held)
            codes = sample.labels.codes[kept]
            estimate, prior = first_guess(rows, codes, c, rank, study.rng), Prior(_RIDGES[0])
            for scores in (pooled, per_class):
                estimate = run_em(RowsTable(rows), codes, by_code, estimate, prior, steps=1)
                scores.append(with_unseen_columns(estimate).inflated(INFLATION).log_density(judges))
                prior = prior._replace(loadings=estimate.gaussians.loadings)
        verdicts = [holdout.judge(np.vstack(scores)) for scores in (pooled, per_class)]
        return min(verdicts, key=lambda verdict: verdict.loss).losses

    losses = {units: row_losses(units) for units in study.maps}
    ranked = sorted(losses, key=lambda units: losses[units].mean())
    # The columns of a wide table, such as genes, usually share a unit. That settles a tie.
    if study.is_wide and last_as_good([losses[ranked[0]], losses[COMMON]]):
        ranked.sort(key=lambda units: units != COMMON)
    return [u for u in ranked if losses[u].mean() <= _CLOSE * losses[ranked[0]].mean()]


def affordable_rank(study: Study) -> int:
    rows, c, p = study.coordinates, study.n_classes, study.width
    wanted = np.clip(len(rows.cols) / len(rows) / 5, *_RANK_BOUNDS)
    rank = round(min(wanted, np.sqrt(2 * _SUM_CELLS / (c * p)))) + 1
    rank = int(min(rank, p - 1, len(rows) / 4))
    return max(rank // 8 * 8 if rank > 16 else rank, 1)  # The kernels work in eights.


def pooled_stage(study: Study, units: str, rank: int) -> Stage:
    """A mean for each class, and loadings that all share."""
    _require_memory(study, rank)
    folds, c = study.shared(fold_rows, units), study.n_classes
    guesses = [first_guess(*fold, c, rank, study.rng) for fold in folds]
    return Stage(study, units, guesses, len(guesses) * [Prior(_RIDGES[0])])


def search_pooled(study: Study, units: str, rank: int) -> Search:
    stage = study.shared(pooled_stage, units, rank)
    return Search(_with_other_inflations([stage.judge()], stage), stage)


def search_per_class(study: Study, rank: int) -> Search:
    """Each class's own loadings lean on the pooled ones. Stages go on while they help."""
    pooled = stage = study.shared(pooled_stage, best_units(study), rank)
    trials: list[Trial] = []
    for ridge in _RIDGES:
        priors = [Prior(ridge, estimate.gaussians.loadings) for estimate in pooled.estimates]
        following = Stage(study, stage.units, stage.estimates, priors)
        trials.append(following.judge())
        if best(trials) is not trials[-1]:
            break
        stage = following
    return Search(_with_other_inflations(trials, stage), stage)


def _with_other_inflations(trials: list[Trial], stage: Stage) -> list[Trial]:
    """The loss has one minimum, so if less noise helps, more will not."""
    for inflation in _OTHER_INFLATIONS if stage.study.is_promising(best(trials)) else ():
        trials = [*trials, stage.judge(inflation)]
        if best(trials) is trials[-1]:
            break
    return trials


def _require_memory(study: Study, rank: int) -> None:
    c, p = study.n_classes, study.width
    what = f"EM for {c:,} classes of rank {rank} in {p:,} features"
    require_memory(8 * c * p * (packed_size(rank) + 24 * rank), what, "Lower the rank")
