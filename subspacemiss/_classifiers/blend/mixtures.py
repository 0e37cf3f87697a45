"""Several Gaussians for each class, so that more rows keep helping."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._density.clustering import k_means
from ..._density.em import Estimate, Prior, soft_assignments
from ..._kernels.rows import Rows
from ..._linalg.products import product
from ..._types import Floats, Ints
from ..class_gaussians import Stage, fold_rows, log_shares
from ..study import Study, Trial, best
from .gaussians import per_class

_RANK, _RIDGE, _STEPS = 16, 20.0, 3
# A class is cut into so many components, while those keep so many rows on average.
_COUNTS, _LEAST_ROWS = (2, 4), 150
# They cannot catch up if one Gaussian for each class has this many times the least loss.
_HOPELESS = 1.1


def trials(study: Study) -> list[Trial]:
    singles, stage = per_class(study)
    if best(singles).loss > _HOPELESS * study.least_loss:
        return []
    folds, found = study.shared(fold_rows, stage.units), []
    for count in _COUNTS:
        if len(folds[0][0]) < _LEAST_ROWS * count * study.n_classes:
            break
        parts = zip(stage.estimates, folds, strict=True)
        starts, priors = zip(*(_split(e, *fold, count, study.rng) for e, fold in parts), strict=True)
        mixture = Stage(study, stage.units, starts, priors, partial(_within_class, count), _STEPS)
        found.append(mixture.judge(2.0, components=count))
    return found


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
    model = replace(model, means=moved, loadings=0.8 * loadings)
    counts, sizes = (np.repeat(total, count, axis=0) / count for total in estimate[1:])
    return Estimate(model, counts, sizes), Prior(
        _RIDGE,
        loadings,
        means,
        noise_by_column=False,
        shares_directions=True,
    )


def _within_class(count: int, estimate: Estimate, block: Rows, codes: Ints) -> tuple[Rows, Rows]:
    """Responsibilities among the components of each labelled row's class."""
    if codes.min() < 0:
        block, codes = block.take(np.flatnonzero(codes >= 0)), codes[codes >= 0]
    among, n_components = codes[:, np.newaxis] * count + np.arange(count), len(estimate.sizes)
    logs = estimate.gaussians.log_density(block, among)
    logs += log_shares(estimate, n_components // count)[codes]
    return block, soft_assignments(logs * 0.5, among, n_components)
