"""A score for where a row's gaps are, which says much when values are censored.

Each class is a mixture of prototypes, under which columns are observed independently. Every class
also allows that a row's gaps fell at random, at any rate. So a row whose gaps are unlike the
training rows' gets no evidence from them.
"""

from functools import partial

import numpy as np

from ..._cached import cached
from ..._data.table import RowsTable
from ..._kernels.rows import Rows
from ..._linalg.products import product
from ..._record import shaped
from ..._tuning.likelihood import last_as_good
from ..._types import Floats, Ints
from ..study import RAW, Scorer, Study, Trial

# The prototypes are held densely, in at most this many cells.
_CELLS = 500_000
# Each prototype is a row's pattern, moved by this share toward its class's rates.
_SHRINKAGES = (0.6, 0.3)
# The share of rows whose gaps are taken to be random.
_RANDOM_SHARE = 0.02
# A class's rates lean toward the overall ones by this many rows' worth.
_RATE_RIDGE = 2.0


class Patterns(Scorer, tag="patterns"):
    #: The probability that a prototype observes a column.
    rates: Floats = shaped("prototypes features", values="positive")
    #: The prototypes are in order of class, and each class has this many.
    sizes: Ints = shaped("classes", "i")

    def scores(self, rows: Rows) -> Floats:
        from scipy.special import betaln

        out, starts = np.empty((len(rows), len(self.sizes))), np.cumsum(self.sizes) - self.sizes
        log_odds, log_gaps = self._logs
        for span, block in RowsTable(rows).blocks(len(self.rates)):
            seen, gaps = block.without_nan(), block.width - block.counts
            logs = product(seen.pattern, log_odds) + log_gaps.sum(axis=0)
            if seen is not block:
                logs -= product(block.keep(np.isnan(block.values)).pattern, log_gaps)
            # Any rate is as likely as any other.
            random = np.log(_RANDOM_SHARE) + betaln(seen.counts + 1, gaps + 1)[:, np.newaxis]
            top = np.maximum(logs.max(axis=1, keepdims=True), random)
            sums = np.add.reduceat(np.exp(np.maximum(logs - top, -600)), starts, axis=1)
            out[span] = np.log(sums / self.sizes + np.exp(np.maximum(random - top, -600)))
        return out

    @cached
    def _logs(self) -> tuple[Floats, Floats]:
        log_gaps = np.log1p(-self.rates.T)
        return np.log(self.rates.T) - log_gaps, log_gaps

    def _check(self) -> None:
        if self.sizes.min() < 1 or sum(self.sizes.tolist()) != len(self.rates):
            raise ValueError("the class sizes do not match the prototypes")
        if self.rates.max() >= 1:
            raise ValueError("a rate is not below one")


def trials(study: Study) -> list[Trial]:
    """None unless the gaps clearly tell more than the prior, as random ones do not."""
    sample, holdout = study.sample, study.sample.holdout
    if not sample.is_judged or len(sample.rows.cols) == np.prod(sample.rows.shape):
        return []

    def judge(shrinkage: float) -> Trial:
        scorers = [_fit(study, kept, shrinkage) for kept in sample.kept]
        refit = partial(_fit, study, np.arange(len(sample.rows)), shrinkage)
        return study.judge(RAW, scorers, refit, shrinkage=shrinkage)

    plain = judge(1.0)
    by_prior = holdout.losses(np.broadcast_to(holdout.log_prior, plain.verdict.scores.shape))
    if last_as_good([plain.verdict.losses, by_prior], errors=3):
        return []
    has_room = _CELLS // sample.rows.width >= 2 * study.n_classes
    return [plain, *map(judge, _SHRINKAGES if has_room else ())]


def _fit(study: Study, which: Ints, shrinkage: float) -> Patterns:
    sample = study.sample
    which = which if shrinkage == 1 else study.within(which, _CELLS, sample.rows.width)
    return fit_patterns(
        sample.rows.take(which), sample.labels.codes[which], study.n_classes, shrinkage
    )


def fit_patterns(rows: Rows, codes: Ints, n_classes: int, shrinkage: float) -> Patterns:
    """A `shrinkage` of one leaves only the classes' rates."""
    sizes, counts = np.bincount(codes, minlength=n_classes), rows.counts_by_class(codes, n_classes)
    overall = (counts.sum(axis=0) + 0.5) / (len(rows) + 1)
    rates = (counts + _RATE_RIDGE * overall) / (sizes[:, np.newaxis] + _RATE_RIDGE)
    if shrinkage == 1:
        return Patterns(rates=rates, sizes=np.ones(n_classes, np.intp))
    order = np.argsort(codes, kind="stable")
    seen = rows.take(order).pattern.put(np.zeros(rows.shape))
    own = shrinkage * rates[codes[order]] + (1 - shrinkage) * seen
    # Each class's rates stand after its rows, as one more prototype.
    return Patterns(rates=np.insert(own, np.cumsum(sizes), rates, axis=0), sizes=sizes + 1)
