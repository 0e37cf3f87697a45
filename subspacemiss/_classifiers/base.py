"""What the classifiers share, and the functions that apply any of them."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from .._columns.maps import Range
from .._columns.schema import Schema
from .._data.labels import Labels
from .._kernels.launch import threads
from .._kernels.rows import Rows
from .._record import shaped
from .._result import Result
from .._tuning.likelihood import best_class, log_prior, softmax
from .._types import Array, Floats, Ints
from .extremes import bound_extremes
from .priors import Shares, read_prior


class Classifier(Result):
    classes: Array = shaped("classes", "biufUSO")
    #: The training rows of each class that had an observed entry.
    class_counts: Ints = shaped("classes", "i", "non-negative")
    #: The order in which classes win a tie; it does not depend on their names.
    precedence: Ints = shaped("classes", "i")
    #: The range of each column that a tuned model believes.
    limits: Range | None

    _has_probabilities: ClassVar[bool] = True

    def _scores(self, block: Rows) -> Floats:
        """Higher for a likelier class; log probabilities up to a constant, if the model has any.

        A model with probabilities takes a NaN entry for a cell that is unknown.
        """
        raise NotImplementedError

    def _scores_or_prior(self, block: Rows) -> Floats:
        scores = self._scores(block)
        scores[block.without_nan().counts == 0] = log_prior(self.class_counts)
        return scores

    def _decide(self, block: Rows, shift: Floats | float = 0.0) -> Floats:
        """`shift` takes the log prior of the training rows to another."""
        if self.limits and self._has_probabilities:
            scores = bound_extremes(
                self._scores_or_prior, block, self.limits, log_prior(self.class_counts)
            )
        else:
            scores = self._scores_or_prior(block)
        scores[:, self.class_counts == 0] = -np.inf
        return scores + shift

    def _labels(self, shift: Floats | float, block: Rows) -> Array:
        return self.classes[best_class(self._decide(block, shift), self.precedence)]

    def _probabilities(self, shift: Floats | float, block: Rows) -> Floats:
        return softmax(self._decide(block, shift))

    def _shift_to(self, prior: Shares | None) -> Floats | float:
        if prior is None:
            return 0.0
        if not self._has_probabilities:
            raise ValueError("an RNSC model has no probabilities, so it takes no prior")
        return read_prior(prior, self.classes, self.class_counts > 0) - log_prior(self.class_counts)

    @property
    def _scratch(self) -> int:
        """The numbers that `_scores` holds for each row."""
        return 4 * len(self.classes)

    def _summary(self) -> dict[str, object]:
        return {"n_classes": len(self.classes), **super()._summary()}

    def _check(self) -> None:
        super()._check()
        if sorted(self.precedence) != list(range(len(self.classes))):
            raise ValueError("precedence is not an order of the classes")
        if np.count_nonzero(self.class_counts) < 2:
            raise ValueError("fewer than two classes have rows")


def predict(
    model: Classifier, X: Any, *, prior: Shares | None = None, workers: int | None = None
) -> Array:
    """Classify rows that may have gaps.

    Parameters
    ----------
    model : Model, RNSCModel, MCDAModel or PPCAModel
    X : (rows, features) table
        A frame's columns are matched by name. A row with nothing observed gets the largest class.
    prior : "uniform", mapping or sequence, optional
        The classes' shares among these rows, by class or in the order of `model.classes`. The
        default is their shares of the training rows. Not for RNSC.
    workers : int, optional
        Threads to use; the default is Numba's count.

    Returns
    -------
    (rows,) array
        Labels of the type that `y` had; lazy for a Dask array.

    Examples
    --------
    >>> import subspacemiss as sm
    >>> X = [[1.0, 2.0, None], [2.0, 4.0, 6.0], [3.0, 0.1, -3.0], [None, 0.0, -1.0]]
    >>> model = sm.fit_rnsc(X, ["rising", "rising", "falling", "falling"], rank=1)
    >>> sm.predict(model, [[5.0, None, -4.0]]).tolist()
    ['falling']
    """
    check_model(model, Classifier, "predict")
    with threads(workers):
        return model.schema.read(X).map(
            partial(model._labels, model._shift_to(prior)),
            np.empty((), model.classes.dtype),
            model._scratch,
        )


def predict_proba(
    model: Classifier, X: Any, *, prior: Shares | None = None, workers: int | None = None
) -> Floats:
    """Give each class's probability, in the order of `model.classes`.

    Parameters
    ----------
    model : Model, MCDAModel or PPCAModel
        RNSC has no probabilities; see `residuals`.
    X : (rows, features) table
        A row with nothing observed gets the prior.
    prior : "uniform", mapping or sequence, optional
        As for `predict`.
    workers : int, optional

    Returns
    -------
    (rows, classes) array
        Calibrated on held-out rows; lazy for a Dask array.

    Examples
    --------
    >>> import subspacemiss as sm
    >>> model = sm.fit_ppca([[0.0, 1.0], [0.2, None], [0.1, 0.9], [5.0, 7.0]], [0, 0, 0, 1])
    >>> sm.predict_proba(model, [[None, None]])
    array([[0.75, 0.25]])
    """
    check_model(model, Classifier, "predict_proba")
    if not model._has_probabilities:
        raise ValueError(
            "an RNSC model has no probabilities; call residuals, or use fit or fit_ppca"
        )
    with threads(workers):
        like = np.empty(len(model.classes))
        return model.schema.read(X).map(
            partial(model._probabilities, model._shift_to(prior)), like, model._scratch
        )


def check_model(model: object, kind: type, function: str) -> None:
    if not isinstance(model, kind):
        wanted = "a fitted classifier" if kind is Classifier else f"an {kind.__name__}"
        raise TypeError(f"{function} needs {wanted} first, got {type(model).__name__}")


def common_fields(schema: Schema, labels: Labels, counts: Ints | None = None) -> dict[str, Any]:
    return {
        "schema": schema,
        "classes": labels.classes,
        "class_counts": labels.counts if counts is None else counts,
        "precedence": labels.precedence,
    }
