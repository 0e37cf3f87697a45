"""A score for where a row's gaps are, which says much when values are censored.

Each class is a mixture of prototypes, under which columns are observed independently. Every class
also allows that a row's gaps fell at random, at any rate. So a row whose gaps are unlike the
training rows' gets no evidence from them.
"""


import numpy as np

from ..._cached import cached
from ..._columns.statistics import holes
from ..._data.table import RowsTable
from ..._kernels.rows import Rows
from ..._linalg.products import product
from ..._record import Record, shaped
from ..._types import Floats, Ints

# The share of rows whose gaps are taken to be random.
_RANDOM_SHARE = 0.02
# A class's rates lean toward the overall ones by this many rows' worth.
_RATE_RIDGE = 2.0


class Patterns(Record, tag="patterns"):
    #: The probability that a prototype observes a column.
    rates: Floats = shaped("prototypes features")
    #: The prototypes are in order of class, and each class has this many.
    sizes: Ints = shaped("classes", "i")

    def scores(self, block: Rows) -> Floats:
        out, starts = np.empty((len(block), len(self.sizes))), np.cumsum(self.sizes) - self.sizes
        log_odds, log_empty, log_random = self._logs
        for span, part in RowsTable(block).blocks(len(self.rates)):
            logs = product(part.pattern, log_odds) + log_empty
            random = log_random[part.counts, np.newaxis]
            top = np.maximum(logs.max(axis=1, keepdims=True), random)
            sums = np.add.reduceat(np.exp(np.maximum(logs - top, -600)), starts, axis=1)
            out[span] = np.log(sums / self.sizes + np.exp(np.maximum(random - top, -600)))
        return out

    @cached
    def _logs(self) -> tuple[Floats, Floats, Floats]:
        p = self.rates.shape[1]
        # With any rate as likely as any other, each count of entries has probability 1 / (p + 1).
        log_choices = np.append(0, np.log(np.arange(p, 0, -1) / np.arange(1, p + 1)).cumsum())
        log_gaps = np.log1p(-self.rates)
        log_odds = (np.log(self.rates) - log_gaps).T
        return log_odds, log_gaps.sum(axis=1), np.log(_RANDOM_SHARE / (p + 1)) - log_choices

    def _check(self) -> None:
        if self.sizes.min() < 1 or sum(self.sizes.tolist()) != len(self.rates):
            raise ValueError("the class sizes do not match the prototypes")


def fit_patterns(rows: Rows, codes: Ints, n_classes: int, blur: float) -> Patterns:
    """Each row is a prototype, moved this share toward its class's rates; 1 leaves only those."""
    sizes = np.bincount(codes, minlength=n_classes)
    counts = np.bincount(rows.by_class(codes, n_classes).cols, minlength=n_classes * rows.width)
    counts = counts.reshape(n_classes, -1)
    # That a class has never observed a column may be an accident of collection. Such a class is
    # given the rate of the others, which keep their own.
    unsafe = holes(counts, sizes)
    overall = (counts.sum(axis=0) + 0.5) / (sizes @ ~unsafe + 1)
    rates = (counts + _RATE_RIDGE * overall) / (sizes[:, np.newaxis] + _RATE_RIDGE)
    if blur == 1:
        sizes = np.zeros(n_classes, np.intp)
    else:
        order = np.argsort(codes, kind="stable")
        seen = rows.take(order).pattern.put(np.zeros((len(rows), rows.width)))
        own = blur * rates[codes[order]] + (1 - blur) * seen
        # Each class's rates stand after its rows, as one more prototype.
        rates = np.insert(own, np.cumsum(sizes), rates, axis=0)
    rates = np.where(np.repeat(unsafe, sizes + 1, axis=0), overall, rates)
    return Patterns(rates=rates, sizes=sizes + 1)
