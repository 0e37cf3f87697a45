"""The classes' shares among new rows, as the caller gives them."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from .._types import Array, Bools, Floats

Shares: TypeAlias = Literal["uniform"] | Mapping[Any, float] | Sequence[float] | Array


def read_prior(prior: Any, classes: Array, is_fitted: Bools) -> Floats:
    """The logarithm of each class's share, up to a constant."""
    names = classes.tolist()
    if isinstance(prior, str):
        if prior != "uniform":
            raise ValueError(f'prior must be "uniform", a mapping or a sequence, got {prior!r}')
        return np.zeros(len(names))
    if hasattr(prior, "keys"):  # A pandas series too, such as that of value_counts
        prior, known = dict(prior.items()), set(names)
        for problem, odd in [
            ("lacks the", [n for n in names if n not in prior]),
            ("has the unknown", [n for n in prior if n not in known]),
        ]:
            if odd:
                raise ValueError(f"prior {problem} class {odd[0]!r}; the model's are {names}")
        prior = [prior[name] for name in names]
    cells: Array = np.ma.asarray(prior, object)
    if cells.shape != classes.shape or not all(map(_is_number, cells)):
        raise ValueError(
            f"prior must have a number for each of {len(names)} classes, got {prior!r}"
        )
    shares = np.array(cells, float)
    if not (np.isfinite(shares) & (shares >= 0)).all() or not shares.any():
        raise ValueError(f"prior must be finite, not negative and not all zero, got {prior!r}")
    if not shares[is_fitted].any():
        raise ValueError(f"prior allows only classes that had no entry in training, got {prior!r}")
    with np.errstate(divide="ignore"):
        return np.log(shares)


def _is_number(cell: object) -> bool:
    return isinstance(cell, Real) and not isinstance(cell, bool)
