"""Chi's guarantees, evaluated for one model and the rows to classify."""

from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np

from ..._kernels.launch import threads
from ..._kernels.rows import Rows
from ..._options import check_positive
from ..._types import Array, Bools, Floats, Ints
from ..base import check_model
from . import guarantees
from .model import RNSCModel

# The report asks for enough rows to bound the subspace's error by this sine.
_USEFUL_SINE = 0.5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis:
    """What `diagnose` returns; print it for a report. Arrays have one value for each class.

    Attributes
    ----------
    rate, required_rate
        The share of training entries observed, and the share that Theorem 1 needs.
    n_rows, required_rows
        Training rows, and how many would bound `subspace_error` by 1/2 at today's rate.
    biased
        Where section III does not cover the model's estimator, so that no number of rows bounds
        its error: `delta` is not the observed rate, or rows with gaps were normalised.
    eigengap
        Equation 25: the gap after the last eigenvalue used, for each row of unit length.
    subspace_error
        A bound on the sine of the subspace's error; 1 says nothing.
    coherence
        Of the class's subspace.
    entries, required_entries
        The median row's observed entries, and the number that Lemma 3 needs.
    beta, gamma
        Lemma 3's relative errors, for the median row.
    residual, lower, upper
        The median relative residual of the rows nearest to the class, and plug-in bounds on what
        complete data would have given.
    """

    classes: Array
    delta: float | None
    normalize: bool | None
    n_features: int
    eta: float
    epsilon: float
    rate: Floats
    required_rate: Floats
    n_rows: Ints
    required_rows: Floats
    biased: Bools
    eigengap: Floats
    subspace_error: Floats
    coherence: Floats
    entries: float
    required_entries: Floats
    residual_coherence: float
    beta: Floats
    gamma: float
    residual: Floats
    lower: Floats
    upper: Floats

    @property
    def needs_rows(self) -> Bools:
        """The classes whose subspace the training set cannot vouch for, and a larger one could."""
        return (self.subspace_error > _USEFUL_SINE) & ~self.biased

    @property
    def needs_entries(self) -> Bools:
        """The classes for which the rows to classify have too few entries."""
        return (self.entries < self.required_entries) | (self.beta >= 1)

    @property
    def vacuous(self) -> Bools:
        """The classes whose bounds say nothing."""
        return (self.lower == 0) & (self.upper == 1)

    def __repr__(self) -> str:
        return f"Diagnosis(n_classes={len(self.classes)}, vacuous={self.vacuous.sum()})"

    def __str__(self) -> str:
        paragraphs = [fill(text, 100) for text in (*self._advice(), self._assumptions())]
        return "\n\n".join([self._table(), *paragraphs])

    def _table(self) -> str:
        bounds = zip(self.lower, self.upper, self.vacuous, strict=True)
        columns = {
            "class": map(str, self.classes),
            "rate": map("{:.2f}".format, self.rate),
            "needs rate": map("{:.2f}".format, self.required_rate),
            "rows": map("{:,}".format, self.n_rows),
            "needs rows": map("{:.2g}".format, self.required_rows),
            "eigengap": map("{:.2g}".format, self.eigengap),
            "coherence": map("{:.1f}".format, self.coherence),
            "needs entries": map("{:,.0f}".format, self.required_entries),
            "residual": map("{:.2f}".format, self.residual),
            "bounds": ("vacuous" if none else f"{a:.2f} to {b:.2f}" for a, b, none in bounds),
        }
        cells = [[title, *values] for title, values in columns.items()]
        justified = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
        return "\n".join("  ".join(line) for line in zip(*justified, strict=True))

    def _advice(self) -> list[str]:
        advice, c = [], len(self.classes)
        if self.biased.any():
            cause, cure = (
                ("normalize=True scales a row by the entries that it happens to show", "normalize")
                if self.normalize
                else (f"delta={self.delta:g} is not the rate that was observed", "delta")
            )
            advice.append(
                f"The theory does not cover {self.biased.sum()} of {c} classes: {cause}, which "
                f"biases their subspaces however many rows there are. Fit again without {cure}."
            )
        if self.needs_rows.any():
            advice.append(
                f"Collect more rows: for {self.needs_rows.sum()} of {c} classes the training set "
                "is too small to bound the subspace's error. Twice the observation rate does as "
                "much as four times the rows, and a rank with a wider eigengap helps too."
            )
        if self.needs_entries.any():
            hopeless = bool(self.required_entries.max() > self.n_features)
            advice.append(
                f"Collect more entries: the median row to classify has {self.entries:.0f}, too few "
                f"for Lemma 3 in {self.needs_entries.sum()} of {c} classes."
                + hopeless
                * f" Even all {self.n_features} would not do; a lower rank needs fewer."
            )
        if self.vacuous.any():
            advice.append(
                f"The bounds are vacuous for {self.vacuous.sum()} of {c} classes. The conditions "
                "are sufficient, not necessary, so judge the model by its error on held-out rows."
            )
        return advice or ["There are enough rows and enough entries for the bounds to hold."]

    def _assumptions(self) -> str:
        estimator = ""
        if self.normalize is None:
            estimator = (
                " This model's file does not record how it was fitted. If that was with normalize, "
                "or with a delta other than the observed rate, none of this applies."
            )
        elif self.delta is None:
            estimator = (
                " The paper proves them for a known delta. This model counts the observed pairs "
                "instead, which estimates the same matrix and is taken to do as well."
            )
        return (
            "These are plug-in estimates, not guarantees. They assume that entries are missing "
            "independently at one rate, that the estimated eigenvalues and row lengths are right, "
            "and that a complete row's residual is spread like Gaussian noise (coherence "
            f"{self.residual_coherence:.1f}). Each class's bounds then hold with probability "
            f"{max(1 - self.eta - 4 * self.epsilon, 0):.2f}.{estimator}"
        )


def diagnose(
    model: RNSCModel,
    X: Any,
    *,
    eta: float = 0.05,
    epsilon: float = 0.01,
    workers: int | None = None,
) -> Diagnosis:
    """Say whether Chi's theory asks for more training rows, or for more entries in a row.

    Parameters
    ----------
    model : RNSCModel
    X : (rows, features) table
        The rows to classify.
    eta, epsilon : float
        The bounds may fail with probability `eta` over the training set's gaps, and 4 `epsilon`
        over those of a row to classify.
    workers : int, optional

    Examples
    --------
    >>> import subspacemiss as sm
    >>> X = [[1.0, 2.0, None], [2.0, 4.0, 6.0], [3.0, 0.1, -3.0], [None, 0.0, -1.0]]
    >>> sm.diagnose(sm.fit_rnsc(X, [0, 0, 1, 1], rank=1), X).needs_rows
    array([ True,  True])
    """
    check_model(model, RNSCModel, "diagnose")
    for name, value in {"eta": eta, "epsilon": epsilon}.items():
        check_positive(name, value, at_most=1)
    p, n_rows = model.n_features, np.maximum(model.class_counts, 1)
    with threads(workers):
        entries, residual = _typical_row(model, X)

    biased = (model.rates < 1) & bool(model.normalize)
    unit = np.maximum(model.largest_squares, 1e-300)
    if model.delta is not None:
        wrong_delta = ~guarantees.rate_agrees(model.delta, model.rates, n_rows, p)
        biased |= wrong_delta
        # The eigenvalues were divided by δ², and the pairs were seen at the rate's square.
        unit *= np.where(wrong_delta, model.rates / model.delta, 1) ** 2
    # No mean of x xᵀ over rows of at most unit length has an eigenvalue above one.
    norm = n_rows * np.clip([values[0] for values in model.eigenvalues] / unit, 1e-300, 1)
    eigengap = [-np.diff(values[-2:]).sum() for values in model.eigenvalues] / unit
    eigengap = np.clip(eigengap, 0, 1)
    required_rate = guarantees.required_rate(norm, p, eta)
    error = np.where(biased, np.inf, guarantees.covariance_error(norm, model.rates, p, eta))
    sine = guarantees.subspace_error(error, n_rows * eigengap)
    # The covariance's relative error falls as the square root of the rows.
    with np.errstate(divide="ignore", over="ignore"):
        margin = norm / (n_rows * eigengap) * (1 + 1 / _USEFUL_SINE)
        required_rows = np.ceil(n_rows * (required_rate / model.rates * margin) ** 2)

    ranks = np.array([max(basis.shape[1], 1) for basis in model.bases], float)
    coherence = np.array([guarantees.coherence(basis) for basis in model.bases])
    residual_coherence = float(min(2 * np.log(2 * p), p))  # The largest of p squared Gaussians
    beta, gamma = guarantees.sampling_errors(ranks, coherence, residual_coherence, entries, epsilon)
    required_entries = np.ceil(guarantees.required_entries(ranks, coherence, epsilon))
    lower, upper = guarantees.residual_bounds(residual, beta, gamma, sine)
    return Diagnosis(
        classes=model.classes,
        delta=model.delta,
        normalize=model.normalize,
        n_features=p,
        eta=eta,
        epsilon=epsilon,
        rate=model.rates,
        required_rate=required_rate,
        n_rows=model.class_counts,
        required_rows=np.where(biased, np.inf, required_rows),
        biased=biased,
        eigengap=eigengap,
        subspace_error=sine,
        coherence=coherence,
        entries=entries,
        required_entries=required_entries,
        residual_coherence=residual_coherence,
        beta=beta,
        gamma=float(gamma),
        residual=residual,
        lower=np.where(entries < required_entries, 0, lower),
        upper=upper,
    )


def _typical_row(model: RNSCModel, X: Any) -> tuple[float, Floats]:
    """The median number of entries, and each class's median relative residual."""

    def measure(block: Rows) -> Floats:
        lengths = np.sqrt(block.sums(block.values**2))[:, np.newaxis]
        return np.column_stack(
            [block.counts, model._residuals(block) / np.maximum(lengths, 1e-300)]
        )

    like = np.empty(1 + len(model.classes))
    measured = np.asarray(model.schema.read(X).map(measure, like, model._scratch))
    measured = measured[measured[:, 0] > 0]
    if not len(measured):
        raise ValueError("X has no observed entry; diagnose needs rows like those to classify")
    nearest = measured[:, 1:].argmin(axis=1)
    medians = [
        np.median(column[nearest == c] if (nearest == c).any() else column)
        for c, column in enumerate(measured[:, 1:].T)
    ]
    return float(np.median(measured[:, 0])), np.array(medians)
