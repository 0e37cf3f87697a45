"""scikit-learn estimators over the package's functions. They need scikit-learn 1.6 or later.

Each takes its function's options, with `random_state` for `rng`, and keeps that function's result
in `model_` or `completion_`. That is what `explain` and `save` take.

The classifiers with probabilities also take `class_weight`: "balanced", or a dict of weights, in
which an absent class has the weight one. It multiplies the classes' shares in the prior, so a
change needs no refit.
"""

import warnings
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

import subspacemiss as sm

from ._classifiers.priors import Shares
from ._data.arrays import from_lists
from ._data.frames.objects import Records, is_records
from ._data.labels import UNLABELLED, read_labels
from ._data.libraries import is_a
from ._data.read import ByPosition
from ._kernels.launch import threads
from ._kernels.rows import Rows
from ._tuning.likelihood import best_class
from ._types import Array, Floats

__all__ = [
    "CompletionImputer",
    "MCDAClassifier",
    "PPCAClassifier",
    "RNSCClassifier",
    "SubspaceClassifier",
]

_RandomState = int | np.random.RandomState | None
_ClassWeight = str | Mapping[Any, float] | None
# For a class that had no entry in training, since scikit-learn's metrics refuse infinity.
_LEAST_SCORE = -1e9


class _Estimator(BaseEstimator):
    workers: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _options(self) -> dict[str, Any]:
        options = self.get_params()
        options.pop("class_weight", None)  # It plays no part in the fit.
        seed = options.pop("random_state")
        return options | {
            "rng": seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed
        }

    def _validate(self, X: Any, reset: bool) -> Any:
        if issparse(X):
            raise TypeError(
                "sparse input is not supported here: scikit-learn reads an absent entry as zero, "
                "and subspacemiss reads it as missing. Pass a dense array with NaN for the gaps, "
                "or call the package's functions"
            )
        if not reset:
            check_is_fitted(self)
        if is_records(X):  # scikit-learn finds no features in dicts.
            if reset:
                self.feature_names_in_ = np.array(Records(X).names, object)
                self.n_features_in_ = len(self.feature_names_in_)
            return ByPosition(X)
        X = from_lists(X) if isinstance(X, list | tuple) else _with_shape(X)
        if isinstance(X, np.ndarray):
            # Only for its refusals: what it returns has lost its mask.
            check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        return ByPosition(validate_data(self, X, reset=reset, skip_check_array=True))


class _Classifier(ClassifierMixin, _Estimator):
    _fit: ClassVar[Callable[..., Any]]
    # Groups that an outer search must keep together must be kept together in the tuning too.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit to rows with gaps. None or NaN in `y` marks an unlabelled row.

        Rows with the same label in `groups` are held out together. Under scikit-learn's metadata
        routing they are requested by default, as by `GroupKFold`.
        """
        X = self._validate(X, reset=True)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y = _with_shape(y)
        if np.ndim(y[:1] if isinstance(y, list | tuple) else y) == 2:
            message = "A column-vector y was passed when a 1d array was expected"
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        self.model_ = type(self)._fit(X, y, groups=_with_shape(groups), **self._options())
        self.classes_ = self.model_.classes
        self._prior()  # For its refusals
        return self

    def predict(self, X: Any) -> Array:
        """See `subspacemiss.predict`."""
        X = self._validate(X, reset=False)
        return np.asarray(sm.predict(self.model_, X, prior=self._prior(), workers=self.workers))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label."""
        predicted = self.predict(X)
        labels = read_labels(_with_shape(y), len(predicted))
        known = labels.codes != UNLABELLED
        if not known.any():
            raise ValueError("y has no labelled row to score")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        pair = labels.classes[labels.codes[known]], predicted[known]
        # Objects are strings or intervals, and scikit-learn takes only the strings.
        comparable = [side.astype(str) if side.dtype.kind == "O" else side for side in pair]
        return float(accuracy_score(*comparable, sample_weight=weights))

    def _prior(self) -> Shares | None:
        return None


class _ProbabilisticClassifier(_Classifier):
    class_weight: _ClassWeight

    def predict_proba(self, X: Any) -> Floats:
        """See `subspacemiss.predict_proba`."""
        X = self._validate(X, reset=False)
        prior = self._prior()
        return np.asarray(sm.predict_proba(self.model_, X, prior=prior, workers=self.workers))

    def _prior(self) -> Shares | None:
        given, names = self.class_weight, self.classes_.tolist()
        if given is None:
            return None
        if not isinstance(given, Mapping):
            if isinstance(given, str) and given == "balanced":
                return "uniform"
            raise ValueError(f'class_weight must be None, "balanced" or a dict, got {given!r}')
        # As in scikit-learn, a fold may lack a class. A stray key beside an absent one is a slip.
        if (stray := given.keys() - names) and set(names) - given.keys():
            raise ValueError(f"class_weight has the unknown class {stray.pop()!r}; y has {names}")
        weights = [given.get(name, 1) for name in names]
        are_valid = all(isinstance(w, Real) and 0 <= float(w) < np.inf for w in weights)
        if not are_valid or not any(weights):
            raise ValueError(
                f"class_weight must be finite, not negative and not all zero, got {given!r}"
            )
        return self.model_.class_counts * np.array(weights, float)


class SubspaceClassifier(_ProbabilisticClassifier):
    """The default classifier, `subspacemiss.fit`."""

    _fit = sm.fit

    def __init__(
        self,
        *,
        class_weight: _ClassWeight = None,
        random_state: _RandomState = 0,
        workers: int | None = None,
    ) -> None:
        self.class_weight, self.random_state, self.workers = class_weight, random_state, workers


class RNSCClassifier(_Classifier):
    """Chi's robust nearest subspace classifier, `subspacemiss.fit_rnsc`."""

    _fit = sm.fit_rnsc

    def __init__(
        self,
        *,
        rank: int | None = None,
        delta: float | None = None,
        normalize: bool = False,
        random_state: _RandomState = 0,
        workers: int | None = None,
    ) -> None:
        self.rank, self.delta, self.normalize = rank, delta, normalize
        self.random_state, self.workers = random_state, workers

    def decision_function(self, X: Any) -> Floats:
        """Give each class about minus the log of its squared residual per degree of freedom.

        The largest is the class that `predict` gives. For two classes there is one value for
        each row: the second class's less the first's.
        """
        X = self._validate(X, reset=False)
        model = self.model_

        def decide(block: Rows) -> Floats:
            scores = np.maximum(model._decide(block), _LEAST_SCORE)
            # `argmax` would give a tie to the first class, which `predict` does not.
            winners = np.arange(len(block)), best_class(scores, model.precedence)
            scores[winners] = np.nextafter(scores[winners], np.inf)
            return scores

        with threads(self.workers):
            like = np.empty(len(self.classes_))
            scores = np.asarray(model.schema.read(X).map(decide, like, model._scratch))
        return scores[:, 1] - scores[:, 0] if len(like) == 2 else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Lines through the origin cannot part blobs in a plane.
        tags.classifier_tags.poor_score = True
        return tags


class MCDAClassifier(_ProbabilisticClassifier):
    """Wu and Lange's matrix completion discriminant analysis, `subspacemiss.fit_mcda`."""

    _fit = sm.fit_mcda

    def __init__(
        self,
        *,
        penalty: float | None = None,
        class_weight: _ClassWeight = None,
        random_state: _RandomState = 0,
        workers: int | None = None,
    ) -> None:
        self.penalty, self.class_weight = penalty, class_weight
        self.random_state, self.workers = random_state, workers


class PPCAClassifier(_ProbabilisticClassifier):
    """A probabilistic PCA for each class, `subspacemiss.fit_ppca`."""

    _fit = sm.fit_ppca

    def __init__(
        self,
        *,
        rank: int | None = None,
        class_weight: _ClassWeight = None,
        random_state: _RandomState = 0,
        workers: int | None = None,
    ) -> None:
        self.rank, self.class_weight = rank, class_weight
        self.random_state, self.workers = random_state, workers


class CompletionImputer(OneToOneFeatureMixin, TransformerMixin, _Estimator):
    """`subspacemiss.complete` and `impute`. A column that was empty in `fit` is filled with 0."""

    def __init__(
        self,
        *,
        penalty: float | None = None,
        max_rank: int | None = None,
        center: bool = True,
        scale: bool = True,
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: _RandomState = 0,
        workers: int | None = None,
    ) -> None:
        self.penalty, self.max_rank, self.center, self.scale = penalty, max_rank, center, scale
        self.tol, self.max_iter = tol, max_iter
        self.random_state, self.workers = random_state, workers

    def fit(self, X: Any, y: Any = None) -> Self:
        """Complete X; `y` is ignored."""
        self.completion_ = sm.complete(self._validate(X, reset=True), **self._options())
        self.n_iter_ = self.completion_.n_iter
        return self

    def transform(self, X: Any) -> Floats:
        """Fill the gaps of X."""
        X = self._validate(X, reset=False)
        filled = np.asarray(sm.impute(self.completion_, X, workers=self.workers))
        return filled if self.completion_.observed.all() else np.nan_to_num(filled)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _with_shape(data: Any) -> Any:
    """scikit-learn takes whatever has `__array__`."""
    bare = hasattr(data, "__array__") and not hasattr(data, "shape")
    ours = is_a(data, "pyarrow", "Array", "ChunkedArray")
    return np.asarray(data) if bare and not ours else data
