"""The scores that the default classifier blends: how each is tried, and how it is refitted."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._data.labels import UNLABELLED
from ..._density.gaussians import Gaussians
from ..._kernels.rows import stack
from ..._progress import tick
from ..._tuning.calibration import last_as_good, log_loss
from ..._tuning.folds import stratified_sample
from ..._tuning.sample import Sample, Trial
from ..._types import Ints
from ..gaussian_tuning import PER_CLASS, POOLED, GaussianTuner
from .neighbours import Neighbours, fill_neighbours
from .patterns import Patterns, fit_patterns
from .vertex import VertexRegression

VERTEX, NEIGHBOURS, PATTERNS = "vertex", "neighbours", "patterns"
SCORES = (VERTEX, POOLED, PER_CLASS, NEIGHBOURS, PATTERNS)

# Completing a matrix costs its entries times its shorter side, so that side has a limit. Unlabelled
# rows may take the matrix past it, and the rank is then capped.
_LONGEST_SHORT_SIDE, _CAPPED_RANK = 320, 160
_VERTEX_RIDGES = (0.03, 0.3, 3.0)
# Neighbours and prototypes are held densely, in at most this many cells.
_NEIGHBOUR_CELLS, _PROTOTYPE_CELLS = 4_000_000, 500_000
_BANDWIDTHS = (1.0, 0.25, 0.05, 0.01)
_BLURS = (0.6, 0.3)


def try_vertex(tuner: GaussianTuner, entries: Ints) -> list[Trial]:
    sample = tuner.sample
    n, p = len(sample.rows), sample.table.n_features
    if min(n, p) > _LONGEST_SHORT_SIDE:
        return []
    rows, codes = tuner.rows(np.arange(n)), sample.labels.codes
    unlabelled = np.flatnonzero((sample.all_labels.codes < 0) & (entries > 0))
    if len(unlabelled) and n < sample.size:
        extra = np.sort(sample.rng.permutation(unlabelled)[: sample.size - n])
        rows = stack([rows, tuner.units.apply(sample.table.take(extra))])
        codes = np.append(codes, np.full(len(extra), UNLABELLED))
    max_rank = _CAPPED_RANK if min(len(rows), p) > _LONGEST_SHORT_SIDE else _LONGEST_SHORT_SIDE
    regression = VertexRegression(rows, codes, len(sample.labels.classes), max_rank, sample.rng)
    copies = np.bincount(sample.originals)[sample.originals]
    fits = {ridge: regression.fit(ridge, copies) for ridge in _VERTEX_RIDGES}
    return [
        sample.judge(scores[sample.held_out], model, score=VERTEX, ridge=ridge)
        for ridge, (model, scores) in fits.items()
    ]


def try_neighbours(tuner: GaussianTuner) -> list[Trial]:
    """Narrow the kernel while that helps: first evenly, then most in the columns that matter."""
    sample = tuner.sample
    if not _has_room(sample, _NEIGHBOUR_CELLS):
        return []
    models = tuner.best(PER_CLASS).start.models
    fills = [
        _neighbours(tuner, kept, g) for (kept, _), g in zip(sample.splits, models, strict=True)
    ]
    trials: list[Trial] = []
    for focus in (0.0, 1.0):
        least = np.inf
        for bandwidth in _BANDWIDTHS:
            scores = [
                replace(fill, bandwidth=bandwidth, focus=focus).scores(rows)
                for fill, rows in zip(fills, tuner.held_out, strict=True)
            ]
            setting = {"score": NEIGHBOURS, "bandwidth": bandwidth, "focus": focus}
            trials.append(sample.judge(np.vstack(scores), None, **setting))
            tick()
            if trials[-1].loss > least:
                break
            least = trials[-1].loss
    return trials


def try_patterns(tuner: GaussianTuner) -> list[Trial]:
    """No trials unless the gaps clearly tell more than the prior, as random ones do not."""
    sample = tuner.sample

    def judge(blur: float) -> Trial:
        scores = [
            _patterns(tuner, kept, blur).scores(sample.rows.take(held))
            for kept, held in sample.splits
        ]
        return sample.judge(np.vstack(scores), None, score=PATTERNS, blur=blur)

    plain = judge(1.0)
    by_prior = log_loss(np.broadcast_to(sample.log_prior, plain.logits.shape), sample.codes)
    if not sample.is_judged or last_as_good([plain.losses, by_prior], errors=3):
        return []
    return [plain, *map(judge, _BLURS if _has_room(sample, _PROTOTYPE_CELLS) else ())]


def refit(tuner: GaussianTuner, chosen: dict[str, Trial]) -> dict[str, Any]:
    """The `chosen` settings, fitted to all the rows that each score can take."""
    parts: dict[str, Any] = dict.fromkeys(SCORES)
    everything = np.arange(len(tuner.sample.rows))
    if trial := chosen.get(VERTEX):
        parts[VERTEX] = trial.start
    if trial := chosen.get(POOLED):
        parts[POOLED] = tuner.refit(trial).truncated(tuner.rank, trial.setting["inflation"])
    if PER_CLASS in chosen or NEIGHBOURS in chosen:
        gaussians = tuner.refit(tuner.best(PER_CLASS))
    if trial := chosen.get(PER_CLASS):
        parts[PER_CLASS] = gaussians.truncated(tuner.rank, trial.setting["inflation"])
    if trial := chosen.get(NEIGHBOURS):
        kernel = {name: trial.setting[name] for name in ("bandwidth", "focus")}
        parts[NEIGHBOURS] = replace(_neighbours(tuner, everything, gaussians), **kernel)
    if trial := chosen.get(PATTERNS):
        parts[PATTERNS] = _patterns(tuner, everything, trial.setting["blur"])
    return parts


def _neighbours(tuner: GaussianTuner, rows: Ints, model: Gaussians) -> Neighbours:
    rows = _within(tuner.sample, rows, _NEIGHBOUR_CELLS)
    return fill_neighbours(tuner.rows(rows), tuner.sample.labels.codes[rows], model)


def _patterns(tuner: GaussianTuner, rows: Ints, blur: float) -> Patterns:
    labels = tuner.sample.labels
    rows = rows if blur == 1 else _within(tuner.sample, rows, _PROTOTYPE_CELLS)
    return fit_patterns(tuner.sample.rows.take(rows), labels.codes[rows], len(labels.classes), blur)


def _has_room(sample: Sample, cells: int) -> bool:
    return cells // sample.table.n_features >= 2 * len(sample.labels.classes)


def _within(sample: Sample, rows: Ints, cells: int) -> Ints:
    size = cells // sample.table.n_features
    return rows[stratified_sample(sample.labels.take(rows), size, sample.rng)]
