"""The two Gaussian scores: with loadings that the classes share, and with each class's own."""

from ..class_gaussians import GaussianFits, affordable_rank
from ..study import Study, Trial, best


def pooled_trials(study: Study) -> list[Trial]:
    return [trial for fits in study.shared(contenders) for trial in fits.tune_pooled()]


def per_class_trials(study: Study) -> list[Trial]:
    return [trial for fits in study.shared(contenders) for trial in fits.tune_per_class()]


def contenders(study: Study) -> list[GaussianFits]:
    """The fits in the best units, and in the ranks or the better linear units if they are close."""
    rank = affordable_rank(study)
    fits = sorted(
        (GaussianFits(study, units, rank) for units in study.maps),
        key=lambda fit: best(list(fit.first_trials)).loss,
    )
    losses = [best(list(fit.first_trials)).loss for fit in fits]
    others = [
        fit
        for fit, loss in zip(fits[1:], losses[1:], strict=True)
        if loss < 1.1 * losses[0] and "ranks" in (fit.units, fits[0].units)
    ]
    return [fits[0], *others[:1]]
