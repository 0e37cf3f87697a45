"""The package's warnings."""

import inspect
import warnings


class ConvergenceWarning(UserWarning):
    """A solver ran out of iterations before it met its tolerance."""


class EmptyColumnWarning(UserWarning):
    """A column has no observed entry, so nothing can be filled in there."""


class OutlierWarning(UserWarning):
    """A training value lies far from the rest of its column, and was clipped."""


def warn(message: str, category: type[Warning]) -> None:
    """Point the warning at the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
