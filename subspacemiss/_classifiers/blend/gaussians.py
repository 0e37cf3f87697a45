"""The two Gaussian scores: with loadings that the classes share, and with each class's own."""

from ..gaussian_search import Search, affordable_rank, search_per_class, search_pooled, second_units
from ..study import Study, Trial


def pooled_trials(study: Study) -> list[Trial]:
    return search_pooled(study, second_units(study), affordable_rank(study)).trials


def per_class_trials(study: Study) -> list[Trial]:
    return per_class(study).trials


def per_class(study: Study) -> Search:
    """Other scores build on this."""
    return study.shared(search_per_class, affordable_rank(study))
