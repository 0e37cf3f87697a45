"""What a column of text really holds: levels, or booleans, dates or numbers that were misread."""

import re
from collections import Counter
from datetime import datetime

import numpy as np

from .._data.column import BOOLEAN, DATE, Column, Numbers, Text, example, seconds_of

_GAP_MARKS = {"", "?", ".", "-", "--", "–", "—", "NA", "na", "N.A.", "n.a.", "NULL", "null"}
_GAP_MARKS |= {"N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT"}
# A mark is a level beside a level like this: a test that is + or -, a region that is EU or NA.
_SIBLINGS = {"-": r"\++", "--": r"\++", "NA": r"[A-Z]{2}"}
_TRUTH = {"false": 0.0, "true": 1.0}

_DIGITS = r"(?:\d+(?:[.,'’ ]\d+)*[.,]?|[.,]\d+)(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(rf"['(]?[-+−]?[$€£¥]? ?[-−]?{_DIGITS} ?[%$€£¥]?[-)]?")
_BOUND = re.compile(rf"[<>≤≥]=? ?[-−]?{_DIGITS}")
_MEASURE = re.compile(rf"[-−]?{_DIGITS} ?(?P<unit>[^\W\d][\w/]*|°[CF]?)")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].+)?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[T, ].*)?",
    re.IGNORECASE,
)
# Numbers may have this many stray words among them, and a tenth as many more as they have values.
_STRAY_WORDS = 3
# Numbers in a smaller share of the rows are occasional levels.
_LEAST_SHARE = 0.05
# More values than this with one unit are measurements, and fewer are levels: "5 mg", "10 mg".
_MOST_DOSES = 20


def is_gap_mark(text: str) -> bool:
    return text in _GAP_MARKS


def looks_like_a_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def count_values(text: Text) -> Counter[str]:
    """The rows that hold each value, leaving out the marks for a gap."""
    counts: Counter[str] = Counter()
    for value, count in zip(text.values, text.counts.tolist(), strict=True):
        counts[value] += count
    marks = {mark: counts.pop(mark) for mark in _GAP_MARKS & counts.keys()}
    for mark in marks.keys() & _SIBLINGS.keys():
        if any(re.fullmatch(_SIBLINGS[mark], value) for value in counts):
            counts[mark] = marks[mark]
    return counts


def recognise(text: Text, counts: Counter[str], name: str) -> Column:
    """Read booleans and ISO dates, refuse numbers and other dates, and leave levels as text."""
    if not counts:
        return Numbers(np.full(len(text.codes), np.nan))
    if all(value.casefold() in _TRUTH for value in counts):
        return parse_booleans(text, name)
    if text.categorical:
        return text
    if _prevail(set(filter(_DATE.fullmatch, counts)), set(), counts):
        return parse_dates(text, name)
    numbers = set(filter(_NUMBER.fullmatch, counts)) | _measurements(counts)
    bounds = set(filter(_BOUND.fullmatch, counts)) if numbers else set()
    if _prevail(numbers, bounds, counts):
        raise ValueError(
            f"{name} of X holds numbers as text, such as {example(text.values)!r}; convert it to "
            "numbers with NaN for the gaps (read_csv takes na_values, decimal and thousands), or "
            "give it a categorical dtype if its values are codes"
        )
    return text


def parse_booleans(text: Text, name: str) -> Numbers:
    values = [None if is_gap_mark(value) else value.casefold() for value in text.values]
    for value, folded in zip(text.values, values, strict=True):
        if folded and folded not in _TRUTH:
            raise ValueError(f"{name} of X holds {value!r}, but was fitted as true or false")
    return Numbers(text.decode([value and _TRUTH[value] for value in values]), BOOLEAN)


def parse_dates(text: Text, name: str) -> Numbers:
    """Only ISO 8601 is read, since 01/02/2024 has two meanings."""
    seconds = []
    for value in text.values:
        try:
            seconds.append(np.nan if is_gap_mark(value) else seconds_of(_iso_date(value)))
        except ValueError:
            raise ValueError(
                f"{name} of X is a column of dates, and holds the text {value!r}, which is not a "
                "date like '2024-01-31'; convert the column to dates, as pandas.to_datetime "
                "does, or give it a categorical dtype if its values are codes"
            ) from None
    return Numbers(text.decode(seconds), DATE)


def _iso_date(text: str) -> datetime:
    if not _ISO_DATE.fullmatch(text):
        raise ValueError(text)
    return datetime.fromisoformat(text)


def _measurements(counts: Counter[str]) -> set[str]:
    """The numbers that carry the column's commonest unit, if there are many."""
    matches = list(filter(None, map(_MEASURE.fullmatch, counts)))
    for unit, count in Counter(match["unit"] for match in matches).most_common(1):
        if count > _MOST_DOSES:
            return {match.string for match in matches if match["unit"] == unit}
    return set()


def _prevail(found: set[str], bounds: set[str], counts: Counter[str]) -> bool:
    """Whether the column is one of `found`, with a few stray words such as "n.d.".

    A bound such as "<0.5" counts for neither side, since "<30", "30-50" and ">50" are levels.
    """
    words = len(counts) - len(found) - len(bounds)
    rows = sum(counts[value] for value in found | bounds)
    return (
        words < len(found)
        and words <= _STRAY_WORDS + len(found) / 10
        and rows >= _LEAST_SHARE * counts.total()
    )
