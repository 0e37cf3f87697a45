"""Starting points for the components of a mixture."""

import numpy as np

from .._linalg.products import product, transposed_product
from .._types import Floats

_STEPS, _MOST_POINTS = 6, 2000


def k_means(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Centres, after a few of Lloyd's steps from random points."""
    points = points[rng.permutation(len(points))[:_MOST_POINTS]]
    centres = points[np.arange(count) % len(points)]
    for _ in range(_STEPS):
        nearest = (np.square(centres).sum(axis=1) - 2 * product(points, centres.T)).argmin(axis=1)
        members = np.eye(count)[nearest]
        sizes = members.sum(axis=0)[:, np.newaxis]
        centres = np.where(
            sizes, transposed_product(members, points) / np.maximum(sizes, 1), centres
        )
    return centres
