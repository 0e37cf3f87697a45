"""Several Gaussians for each class, so that more rows keep helping."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._columns.statistics import Transform, unchanged
from ..._density.clustering import k_means
from ..._density.em import Estimate, Prior, soft_assignments
from ..._kernels.rows import Rows
from ..._linalg.products import product
from ..._types import Floats, Ints
from ..class_gaussians import ClassGaussians, GaussianFits, on_every_row, with_unseen_columns
from ..study import Study, Trial
from .gaussians import contenders

_RANK, _RIDGE, _STEPS = 16, 20.0, 3
_INFLATION = 2.0


def trials(study: Study) -> list[Trial]:
    fits = study.shared(contenders)[0]
    found = []
    for count in (2, 4):
        if len(fits.folds[0][0]) < 50 * count * study.n_classes:
            break
        found.append(_trial(fits, count))
    return found


def _trial(fits: GaussianFits, count: int) -> Trial:
    study = fits.study
    folds = zip(fits.chosen.estimates, fits.folds, strict=True)
    starts, priors = zip(*(_split(e, *fold, count, study.rng) for e, fold in folds), strict=True)
    assign = partial(_within_class, count)
    stage = fits.advance(list(starts), list(priors), partial(assign, unchanged), _STEPS)

    def scorer(estimate: Estimate) -> ClassGaussians:
        gaussians = with_unseen_columns(estimate).inflated(_INFLATION)
        return ClassGaussians(gaussians=gaussians, log_shares=_log_shares(estimate, count))

    def refit() -> ClassGaussians:
        return scorer(on_every_row(study, fits.units, assign, stage.estimates[0], priors[0]))

    return study.judge(fits.units, list(map(scorer, stage.estimates)), refit, components=count)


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


def _within_class(
    count: int, convert: Transform, estimate: Estimate, block: Rows, codes: Ints
) -> tuple[Rows, Rows]:
    labelled = np.flatnonzero(codes >= 0)
    block, codes = (
        convert(block if len(labelled) == len(block) else block.take(labelled)),
        codes[labelled],
    )
    among = codes[:, np.newaxis] * count + np.arange(count)
    logs = estimate.gaussians.log_density(block, among) + _log_shares(estimate, count)[codes]
    return block, soft_assignments(logs * 0.5, among, len(estimate.sizes))


def _log_shares(estimate: Estimate, count: int) -> Floats:
    sizes = estimate.sizes.reshape(-1, count) + 1
    return np.log(sizes / sizes.sum(axis=1, keepdims=True))
