"""Several Gaussians for each class, so that more rows keep helping."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._density.clustering import k_means
from ..._density.em import Estimate, Prior, soft_assignments
from ..._kernels.rows import Rows
from ..._linalg.products import product
from ..._linalg.subspaces import packed_size
from ..._types import Ints
from ..class_gaussians import Stage, fold_rows, log_shares
from ..study import Study, Trial, best
from .gaussians import per_class

# A component has fewer directions than its class, and leans on the class's by this ridge.
_RANK, _RIDGE = 16, 20.0
# A row's own fit flatters the component that holds it, so the responsibilities are tempered.
_INVERSE_TEMPERATURE = 0.5
# A class is cut into as many components as keep so many rows on average, up to a limit.
_LEAST_ROWS, _MOST_COMPONENTS = 180, 10
# An EM step's sums may have so many numbers.
_SUM_CELLS = 12_000_000


def trials(study: Study) -> list[Trial]:
    singles, stage = per_class(study)
    if not study.is_promising(best(singles)):
        return []
    count = _count(study, len(study.sample.kept[0]))
    if count < 2:
        return []
    trial = _mixture(stage, count).judge(1.0, components=count)
    # Validation will calibrate the final model afresh, so that may have as many as all rows allow.
    if study.sample.validation and (most := _count(study, study.sample.table.n_rows)) > count:
        return [trial._replace(refit=lambda: _mixture(stage, most).final_scorer(1.0))]
    return [trial]


def _count(study: Study, n_rows: int) -> int:
    room = _SUM_CELLS // (study.n_classes * study.width * packed_size(_RANK))
    return min(n_rows // (_LEAST_ROWS * study.n_classes), _MOST_COMPONENTS, room)


def _mixture(stage: Stage, count: int) -> Stage:
    study = stage.study
    folds = zip(stage.estimates, study.shared(fold_rows, stage.units), strict=True)
    starts, priors = zip(*(_split(e, *fold, count, study.rng) for e, fold in folds), strict=True)
    return Stage(study, stage.units, starts, priors, partial(_within_class, count))


def _split(
    estimate: Estimate, rows: Rows, codes: Ints, count: int, rng: np.random.Generator
) -> tuple[Estimate, Prior]:
    """Cluster each class's factors. The components start there, and lean on their class."""
    model = estimate.gaussians.truncated(min(_RANK, estimate.gaussians.rank))
    factors, means = model.factors(rows, codes), np.repeat(model.means, count, axis=0)
    loadings = np.repeat(model.loadings, count, axis=0)
    moved = means.copy()
    for code in np.unique(codes):
        W = model.loadings[code]
        lengths = np.linalg.norm(W, axis=0) + 1e-9
        centres = k_means(factors[codes == code] * lengths, count, rng) / lengths
        moved[code * count : (code + 1) * count] += product(centres, W.T)
    model = replace(model, means=moved, loadings=loadings)
    counts, sizes = (np.repeat(total, count, axis=0) / count for total in estimate[1:])
    return Estimate(model, counts, sizes), Prior(_RIDGE, loadings, means)


def _within_class(count: int, estimate: Estimate, block: Rows, codes: Ints) -> tuple[Rows, Rows]:
    """Responsibilities among the components of each labelled row's class."""
    if codes.min() < 0:
        block, codes = block.take(np.flatnonzero(codes >= 0)), codes[codes >= 0]
    among, n_components = codes[:, np.newaxis] * count + np.arange(count), len(estimate.sizes)
    logs = estimate.gaussians.log_density(block, among)
    logs += log_shares(estimate, n_components // count)[codes]
    return block, soft_assignments(logs * _INVERSE_TEMPERATURE, among, n_components)
