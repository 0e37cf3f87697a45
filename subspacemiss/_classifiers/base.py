"""What the classifiers share, and the functions that apply any of them."""

from typing import Any, ClassVar

import numpy as np

from .._columns.schema import Schema
from .._data.labels import Labels, as_labels
from .._data.table import Table
from .._kernels.launch import threads
from .._kernels.rows import Rows
from .._record import shaped
from .._result import Result
from .._tuning.calibration import best_class, softmax
from .._types import Array, Floats, Ints


class Classifier(Result):
    classes: Array = shaped("classes", "biufUSO")
    #: The training rows of each class that had an observed entry.
    class_counts: Ints = shaped("classes", "i")
    #: The order in which classes win a tie; it does not depend on their names.
    precedence: Ints = shaped("classes", "i")

    _has_probabilities: ClassVar[bool] = True

    def _scores(self, block: Rows) -> Floats:
        """Higher for a likelier class; log probabilities up to a constant, if the model has any."""
        raise NotImplementedError

    def _decide(self, block: Rows) -> Floats:
        scores = self._scores(block)
        scores[block.counts == 0] = np.log(np.maximum(self.class_counts, 1))
        scores[:, self.class_counts == 0] = -np.inf
        return scores

    def _labels(self, block: Rows) -> Array:
        return self.classes[best_class(self._decide(block), self.precedence)]

    def _probabilities(self, block: Rows) -> Floats:
        return softmax(self._decide(block))

    @property
    def _scratch(self) -> int:
        """The numbers that `_scores` holds for each row."""
        return 4 * len(self.classes)

    def _summary(self) -> dict[str, object]:
        return {"n_classes": len(self.classes), **super()._summary()}

    def _check(self) -> None:
        if sorted(self.precedence) != list(range(len(self.classes))):
            raise ValueError("precedence is not an order of the classes")


def predict(model: Classifier, X: Any, *, workers: int | None = None) -> Array:
    """Classify rows that may have gaps.

    Parameters
    ----------
    model : Model, RNSCModel, MCDAModel or PPCAModel
    X : (rows, features) table
        A frame's columns are matched by name. A row with nothing observed gets the largest class.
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
            model._labels, np.empty((), model.classes.dtype), model._scratch
        )


def predict_proba(model: Classifier, X: Any, *, workers: int | None = None) -> Floats:
    """Give each class's probability, in the order of `model.classes`.

    Parameters
    ----------
    model : Model, MCDAModel or PPCAModel
        RNSC has no probabilities; see `residuals`.
    X : (rows, features) table
        A row with nothing observed gets the classes' shares of the training rows.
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
        return model.schema.read(X).map(model._probabilities, like, model._scratch)


def check_model(model: object, kind: type, function: str) -> None:
    if not isinstance(model, kind):
        wanted = "a fitted classifier" if kind is Classifier else f"an {kind.__name__}"
        raise TypeError(f"{function} needs {wanted} first, got {type(model).__name__}")


def training_set(table: Table, y: Any) -> tuple[Labels, Ints]:
    """The labels, less those of empty rows, and the entries in each row."""
    labels = as_labels(y, table)
    entries = table.entry_counts()
    return labels.without_empty(entries), entries


def common_fields(schema: Schema, labels: Labels, counts: Ints | None = None) -> dict[str, Any]:
    return {
        "schema": schema,
        "classes": labels.classes,
        "class_counts": labels.counts if counts is None else counts,
        "precedence": labels.precedence,
    }
