"""Probabilistic PCA for each class, scored by likelihood."""

from functools import partial
from typing import Any, cast

import numpy as np

from .._columns.schema import read_numbers
from .._density.gaussians import Gaussians
from .._kernels.launch import threads
from .._kernels.rows import Rows
from .._options import check_count
from .._progress import progress_bar
from .._result import Scaled
from .._tuning.calibration import Calibration, calibrate_score
from .._tuning.likelihood import last_as_good
from .._tuning.sample import Sample
from .._tuning.training import Training
from .._types import Floats, Seed
from .base import Classifier, common_fields
from .class_gaussians import ClassGaussians
from .gaussian_search import affordable_rank, search_per_class
from .study import Study, best

# Smaller ranks are tried by this ratio.
_RANK_RATIO = 0.7


class PPCAModel(Classifier, Scaled, tag="ppca"):
    """What `fit_ppca` returns.

    Attributes
    ----------
    rank : int
    gaussians
        Has `means` (classes, features), `loadings` (classes, features, rank) and the `noise`
        variance, in the units (X − center) / scale.
    center, scale : (features,) arrays
    """

    gaussians: Gaussians
    calibration: Calibration

    @property
    def rank(self) -> int:
        return self.gaussians.rank

    def _scores(self, block: Rows) -> Floats:
        block = block.without_nan()
        likelihoods = self.gaussians.log_density(self.column_map.apply(block))
        return self.calibration.logits([likelihoods], block.counts)

    def _summary(self) -> dict[str, object]:
        return {**super()._summary(), "rank": self.rank}

    def _check(self) -> None:
        super()._check()
        if len(self.gaussians.means) != len(self.classes) or self.calibration.n_terms != 1:
            raise ValueError("the Gaussians or their calibration do not match the classes")


def fit_ppca(
    X: Any,
    y: Any,
    *,
    rank: int | None = None,
    groups: Any = None,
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
    groups : (rows,) labels, optional
        Rows of one group, such as a subject's replicates, are held out together.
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
    rank = check_count("rank", rank)
    generator = np.random.default_rng(rng)
    with threads(workers), progress_bar(progress, "fit_ppca"):
        table, schema = read_numbers(X)
        sample = Sample(Training.read(table, y, groups), generator)
        study = Study(
            sample,
            schema.level_counts,
            use_unlabelled=False,
            ranks=False,
            clip=not rank,
            em_steps=4,
        )
        most = max(min(study.width, len(sample.rows)) - 1, 1)
        size = min(rank, most) if rank else affordable_rank(study)
        trials, stage = search_per_class(study, size)
        inflation = best(trials).setting["inflation"]
        ranks = np.unique(np.ceil(size * _RANK_RATIO ** np.arange(1 if rank else 11)).astype(int))
        by_rank = [stage.judge(inflation, int(k)) for k in ranks]
        # The ridge has tamed the weak directions, so a near tie goes to the larger rank.
        chosen = by_rank[last_as_good([trial.verdict.losses for trial in by_rank])]
        chosen = study.finished(chosen)
        calibration = calibrate_score(
            *study.final_judges(), partial(study.rescore, chosen), generator
        )

    study.close()
    return PPCAModel(
        **common_fields(schema, sample.all_labels),
        validation=study.curve(trials + by_rank[:-1]),
        column_map=study.maps[stage.units],
        limits=study.limits,
        gaussians=cast(ClassGaussians, chosen.refit()).gaussians,
        calibration=calibration,
    )
