"""The default classifier: a blend of scores, tuned on held-out rows."""

from typing import Any

import numpy as np

from ..._columns.schema import read_columns
from ..._density.gaussians import Gaussians
from ..._kernels.launch import threads
from ..._kernels.rows import Rows
from ..._progress import progress_bar
from ..._record import shaped
from ..._result import Scaled
from ..._tuning.sample import Sample, best, log_prior
from ..._types import Floats, Seed
from ..base import Classifier, common_fields, training_set
from ..gaussian_tuning import PER_CLASS, POOLED, choose_units
from .neighbours import Neighbours
from .patterns import Patterns
from .scores import SCORES, refit, try_neighbours, try_patterns, try_vertex
from .vertex import Vertex
from .weights import estimate_error, evidence, fit_blend

_TUNED = ("ridge", "inflation", "bandwidth", "focus", "blur")


class Model(Classifier, Scaled, tag="blend"):
    """What `fit` returns. If the neighbours earned a weight, it holds a sample of training rows.

    Attributes
    ----------
    error : float
        An estimate of the share of new rows that it will get wrong; NaN if no class had two rows.
    units : str
        "common" or "per-column": how the columns were scaled.
    weights : dict
        The weight of each score that is in the blend.
    """

    units: str
    #: A score that earned no weight is None.
    vertex: Vertex | None
    pooled: Gaussians | None
    per_class: Gaussians | None
    neighbours: Neighbours | None
    patterns: Patterns | None
    #: For the five scores in that order: inverse temperatures, and weights followed by the prior's.
    sharpness: Floats = shaped("5")
    blend: Floats = shaped("6")
    error: float = shaped("", values="any")

    @property
    def weights(self) -> dict[str, float]:
        return {name: float(w) for name, w in zip(SCORES, self.blend[:-1], strict=True) if w}

    def _scores(self, block: Rows) -> Floats:
        scaled, prior = self._standardised(block), log_prior(self.class_counts)
        logits = np.tile(self.blend[-1] * prior, (len(block), 1))
        parts = (self.vertex, self.pooled, self.per_class, self.neighbours, self.patterns)
        for part, weight, sharpness in zip(parts, self.blend[:-1], self.sharpness, strict=True):
            if part:
                scores = part.scores(block if part is self.patterns else scaled)
                logits += weight * evidence(sharpness * scores + prior, prior)
        return logits

    @property
    def _scratch(self) -> int:
        return 8 * len(self.classes) + (len(self.vertex.weights) if self.vertex else 0)

    def _summary(self) -> dict[str, object]:
        weights = {name: round(weight, 2) for name, weight in self.weights.items()}
        return {
            **super()._summary(),
            "units": self.units,
            "weights": weights,
            "error": round(self.error, 4),
        }


def fit(
    X: Any, y: Any, *, rng: Seed = 0, progress: bool = False, workers: int | None = None
) -> Model:
    """Fit the default classifier to rows with gaps. There is nothing to tune.

    It blends up to five scores: a linear one on the completed matrix, a pooled and a per-class
    probabilistic PCA, a density around the training rows, and one for where the gaps are. Their
    settings and weights are chosen on held-out rows of a bounded sample. The two PCAs then learn
    from every labelled row, a block at a time.

    Parameters
    ----------
    X : (rows, features) table
        NaN marks a missing entry.
    y : (rows,) labels
        Unlabelled rows help to set the columns' units, and to complete the matrix.
    rng : seed or Generator
    progress : bool
    workers : int, optional

    Examples
    --------
    >>> import numpy as np, subspacemiss as sm
    >>> rng = np.random.default_rng(0)
    >>> y = np.repeat(["cat", "dog"], 50)
    >>> X = rng.normal(size=(100, 20)) + 2 * (y == "dog")[:, None]
    >>> X[rng.random(X.shape) < 0.5] = np.nan
    >>> model = sm.fit(X, y)
    >>> sm.predict(model, [[2.0, 2.5, 1.5] + 17 * [None]]).tolist()
    ['dog']
    """
    generator = np.random.default_rng(rng)
    with threads(workers), progress_bar(progress, "fit"):
        table, schema = read_columns(X)
        labels, entries = training_set(table, y)
        sample = Sample(table, labels, entries, generator)
        tuner, others = choose_units(sample, None, use_unlabelled=True)
        tuner.finish((POOLED, PER_CLASS))
        trials = tuner.trials + try_vertex(tuner, entries)
        trials += try_neighbours(tuner) + try_patterns(tuner)

        families = {name: [t for t in trials if t.setting["score"] == name] for name in SCORES}
        families = {name: family for name, family in families.items() if family}
        chosen = {name: best(family) for name, family in families.items()}
        *weights, prior_weight = fit_blend(list(chosen.values()), sample)
        weight = {name: w for name, w in zip(chosen, weights, strict=True) if w}
        error = estimate_error(list(families.values()), sample)
        parts = refit(tuner, {name: chosen[name] for name in weight})

    blanks = {"score": "", "units": tuner.name} | dict.fromkeys(_TUNED, np.nan)
    return Model(
        **common_fields(schema, labels),
        validation=sample.curve(others + trials, blanks),
        units=tuner.name,
        **tuner.units._asdict(),
        **{name.replace("-", "_"): part for name, part in parts.items()},
        sharpness=np.array([chosen[name].sharpness if name in weight else 0.0 for name in SCORES]),
        blend=np.array([*(weight.get(name, 0.0) for name in SCORES), prior_weight]),
        error=error,
    )
