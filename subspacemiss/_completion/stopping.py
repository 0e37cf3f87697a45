"""When to stop: an estimate of the objective's distance from its minimum."""

import numpy as np

_ROUNDING = 1e-14
# The estimate must come in under this share of the tolerance, and under less after a long run,
# which tends to hide slower modes.
_SAFETY, _SHORT_RUN = 0.3, 10


def has_converged(
    objectives: list[float], head_start: int, squared_norm: float, tol: float
) -> bool:
    """Whether the last of the falling `objectives` is within a share `tol` of the minimum.

    Progress over the last two fifths of the run is extrapolated as a geometric series. A crawl can
    hide behind a fast start, so an MM step must also be short: a step that gains g bounds the
    distance by √(2 g) ‖Z − Z*‖. `squared_norm` is ‖Z‖², or zero for steps that cannot
    crawl. `head_start` counts the steps that led up to this run.
    """
    window, last = max(len(objectives) // 5, 2), objectives[-1]
    if len(objectives) > 2 and objectives[-3] - last <= _ROUNDING * last:
        return True
    if len(objectives) <= 2 * window + 1:
        return False
    earlier, later = -np.diff(objectives[-1 - 2 * window :: window])
    remaining = later * max(later / (earlier - later), 1) if later < earlier else np.inf
    gain = objectives[-2] - last
    safety = _SAFETY * min(_SHORT_RUN / (head_start + len(objectives)), 1)
    return bool(remaining <= safety * tol * last and 2 * gain / last * squared_norm <= tol * last)
