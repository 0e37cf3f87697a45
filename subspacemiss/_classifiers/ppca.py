"""Probabilistic PCA for each class, scored by likelihood."""

from typing import Any

import numpy as np

from .._columns.schema import read_numbers
from .._density.gaussians import Gaussians
from .._kernels.launch import threads
from .._kernels.rows import Rows
from .._options import check_count
from .._progress import progress_bar
from .._result import Scaled
from .._tuning.calibration import last_as_good
from .._tuning.sample import Sample, log_prior
from .._types import Floats, Seed
from .base import Classifier, common_fields, training_set
from .gaussian_tuning import PER_CLASS, choose_units


class PPCAModel(Classifier, Scaled, tag="ppca"):
    """What `fit_ppca` returns.

    Attributes
    ----------
    rank : int
    gaussians
        Has `means` (classes, features), `loadings` (classes, features, rank) and the `noise`
        variance, in the units (X − center) / scale.
    center, scale : (features,) arrays
    sharpness : float
        The inverse temperature that calibrates the log likelihoods.
    """

    gaussians: Gaussians
    sharpness: float

    @property
    def rank(self) -> int:
        return self.gaussians.rank

    def _scores(self, block: Rows) -> Floats:
        likelihoods = self.gaussians.scores(self._standardised(block))
        return self.sharpness * likelihoods + log_prior(self.class_counts)

    def _summary(self) -> dict[str, object]:
        return {**super()._summary(), "rank": self.rank}


def fit_ppca(
    X: Any,
    y: Any,
    *,
    rank: int | None = None,
    rng: Seed = 0,
    progress: bool = False,
    workers: int | None = None,
) -> PPCAModel:
    """Fit a probabilistic PCA to each class, by EM on the observed entries.

    The columns' units, the regularisation and the probabilities' calibration are chosen on
    held-out rows. A small class leans on a fit that is pooled over all classes.

    Parameters
    ----------
    X : (rows, features) table
    y : (rows,) labels
        Unlabelled rows are left out.
    rank : int, optional
        Directions for each class, at most one less than the features or the rows. The default is
        chosen on held-out rows, up to 32.
    rng : seed or Generator
    progress : bool
    workers : int, optional

    Examples
    --------
    >>> import subspacemiss as sm
    >>> X = [[0.0, 1.0], [0.2, None], [0.1, 0.9], [5.0, 7.0], [None, 6.5], [5.5, 7.2]]
    >>> sm.predict(sm.fit_ppca(X, [0, 0, 0, 1, 1, 1]), [[None, 6.8]])
    array([1])
    """
    check_count("rank", rank)
    generator = np.random.default_rng(rng)
    with threads(workers), progress_bar(progress, "fit_ppca"):
        table, schema = read_numbers(X)
        labels, entries = training_set(table, y)
        sample = Sample(table, labels, entries, generator)
        tuner, trials = choose_units(sample, rank, use_unlabelled=False)
        tuner.finish((PER_CLASS,))
        chosen = tuner.best(PER_CLASS)
        if rank is None:
            ranks = np.unique(np.ceil(tuner.rank * 0.7 ** np.arange(1, 11)).astype(int))
            inflation = chosen.setting["inflation"]
            smaller = [
                tuner.judge(chosen.start, int(k), inflation) for k in ranks[ranks < tuner.rank]
            ]
            tuner.trials += smaller
            # The ridge has tamed the weak directions, so a near tie goes to the larger rank.
            chosen = [*smaller, chosen][last_as_good([t.losses for t in (*smaller, chosen)])]
        setting = chosen.setting
        gaussians = tuner.refit(chosen).truncated(setting["rank"], setting["inflation"])

    trials = [trial for trial in trials + tuner.trials if trial.setting["score"] == PER_CLASS]
    return PPCAModel(
        **common_fields(schema, labels),
        validation=sample.curve(trials, dict.fromkeys(["units", "rank", "ridge", "inflation"])),
        **tuner.units._asdict(),
        gaussians=gaussians,
        sharpness=chosen.sharpness,
    )
