"""Checks of keyword options."""

from numbers import Integral, Real
from typing import TypeVar

Count = TypeVar("Count", int, int | None)


def check_count(name: str, value: Count) -> Count:
    """A positive integer, or None. NumPy's become Python's, which cannot overflow."""
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1
    ):
        raise ValueError(f"{name} must be a positive integer, got {value!r}")
    return value and int(value)


def check_positive(name: str, value: object, at_most: float = 1e300) -> None:
    """A positive, finite number, or None."""
    if value is not None and (not isinstance(value, Real) or not 0 < float(value) <= at_most):
        bound = f" of at most {at_most:g}" if at_most < 1e300 else ""
        raise ValueError(f"{name} must be a positive number{bound}, got {value!r}")
