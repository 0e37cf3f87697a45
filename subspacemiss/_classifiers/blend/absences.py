"""Columns that a class has never shown in training.

That is strong evidence against the class for a row that shows one. But it may have been an accident
of collection, which no held-out row can reveal, so clear values must still be able to win.
"""

import numpy as np

from ..._kernels.rows import Rows
from ..._linalg.products import product
from ..._tuning.likelihood import log_softmax
from ..._types import Bools, Floats
from ..class_gaussians import never_observed
from ..study import Study

# So many sightings must have been due, or a wide table would have many absences by chance.
_SIGHTINGS_DUE = 12.0
# At these odds the values draw level with the absence.
_CLEAR_ODDS = 20.0


def find_absences(study: Study) -> Bools | None:
    rows, labels = study.sample.rows, study.sample.labels
    counts = rows.counts_by_class(labels.codes, study.n_classes)
    absences = never_observed(counts, labels.counts, _SIGHTINGS_DUE)
    return absences if absences.any() else None


def let_clear_values_win(logits: Floats, by_values: Floats, rows: Rows, absences: Bools) -> Floats:
    """Give a class a second chance where a row shows what it never did.

    The chance goes as the square of its odds `by_values`, so that unclear values change nothing.
    """
    logs = log_softmax(by_values)
    log_odds = logs - np.log(np.maximum(-np.expm1(logs), 1e-12))
    is_shown = product(rows.pattern, absences.T.astype(float)) > 0
    chances = np.where(is_shown, 2 * (log_odds - np.log(_CLEAR_ODDS)), -np.inf)
    return np.logaddexp(log_softmax(logits), chances)
