"""Text that people meant to be the same, and typed in different ways."""

import unicodedata
from collections.abc import Iterable
from itertools import combinations

from .._warnings import warn

# Shorter spellings that differ in case are usually meant to, as the genotypes AA, Aa and aa are.
_SHORTEST_WORD = 3


def tidy(text: str) -> str:
    """Without stray spaces, and with one encoding for each accent."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def spellings(texts: Iterable[str]) -> dict[str, list[str]]:
    """The texts, grouped by what they are without regard to spaces and case."""
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(tidy(text).casefold(), []).append(text)
    return groups


def warn_of_twins(texts: Iterable[str], where: str) -> None:
    """Warn of the first two levels or classes that look like one."""
    for group in spellings(texts).values():
        for a, b in combinations(group, 2):
            if tidy(a) == tidy(b) or (_is_word(a) and _is_word(b)):
                message = (
                    f"{where} holds {a!r} and {b!r}, which differ only in letter case or spaces "
                    "and are kept apart; if they are one, use str.strip() and str.lower() on it"
                )
                return warn(message, UserWarning)


def _is_word(text: str) -> bool:
    cased = text.isupper() or text.islower() or text.istitle() or text == text.capitalize()
    return cased and len(text) >= _SHORTEST_WORD
