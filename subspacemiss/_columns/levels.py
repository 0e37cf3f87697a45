"""The levels of a text or categorical column, and their codes."""

from collections import Counter

import numpy as np

from .._data.column import Text
from .._data.spelling import spellings, warn_of_twins
from .._types import Floats
from .parsing import is_gap_mark

#: With a code for any other level and one for a gap, they fit in a byte.
MOST_LEVELS = 250


def common_levels(counts: Counter[str], name: str) -> tuple[str, ...]:
    """The levels to keep, commonest first. One that is seen once may be a name, and is not kept."""
    repeated = [level for level, count in counts.items() if count > 1]
    levels = tuple(sorted(repeated, key=lambda level: (-counts[level], level))[:MOST_LEVELS])
    warn_of_twins(levels, f"{name} of X")
    return levels


class Codebook:
    """Codes 0 to L − 1 for the L levels, and L for any other."""

    def __init__(self, levels: tuple[str, ...]) -> None:
        self._exact = {level: code for code, level in enumerate(levels)}
        self._any_case = {
            folded: self._exact[group[0]]
            for folded, group in spellings(levels).items()
            if len(group) == 1
        }

    def encode(self, text: Text) -> Floats:
        return text.decode(list(map(self._code, text.values))).astype(np.float32)

    def _code(self, value: str) -> float:
        if value in self._exact:
            return self._exact[value]
        if is_gap_mark(value):
            return np.nan
        return self._any_case.get(value.casefold(), len(self._exact))
