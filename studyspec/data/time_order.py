"""Comparing dates with periods that are written as text, such as `"2011"`, `2010m3` or `wave 2`.

A period is all its days. One value is before another if it ends before the other starts, and equal to it if they
share a day. So `day <= "2011"` keeps the whole of 2011, and `month >= "2015-06-15"` keeps June.
"""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from studyspec.data.operands import Value, is_date, is_missing, is_text, unknown_where
from studyspec.data.period_labels import Timeline, timeline
from studyspec.data.value_labels import has_labels
from studyspec.spec.period_words import WAVES

_UNDATED = re.compile(rf"(?i)({'|'.join(WAVES)})$|(wave|round|period|year|fy)\W?\d|(19|20)\d\d\W")
"""Periods that have an order and no days. Other codes with a number in them go by the alphabet."""

Extent = tuple[np.ndarray, np.ndarray]
"""Where each value starts and ends, in days or in steps; NaN where it is missing."""


def compared_in_time(operator: str, a: Value, b: Value) -> Value | None:
    """None unless both sides are dates or periods, and one is text. Two texts are equal only as they are spelled."""
    written = [isinstance(side, str) or is_text(side) for side in (a, b)]
    if not any(written) or (all(written) and operator in ("==", "!=")):
        return None
    first, second = _days(a), _days(b)
    if not (first and second):
        if not all(written) or not (steps := _steps(a, b)):
            return None
        first, second = steps
    before, after = first[1] < second[0], first[0] > second[1]
    truths = {"<": before, ">": after, "<=": ~after, ">=": ~before, "!=": before | after}
    return unknown_where(truths.get(operator, ~(before | after)), is_missing(a) | is_missing(b))


def _labels(value: Value) -> tuple[np.ndarray, pd.Index]:
    """Each row's place among the distinct values, -1 where it is missing; and those."""
    if isinstance(value, str):
        return np.zeros((), int), pd.Index([value])
    codes, distinct = pd.factorize(value)
    return codes, distinct if isinstance(distinct, pd.PeriodIndex) else distinct.astype(str)


def _timeline(labels: pd.Index) -> Timeline | None:
    """A time of day makes a moment, which is no period."""
    with suppress(ValueError):
        if len(labels) and ":" not in str(labels[0]):
            return timeline(labels)
    return None


def _days(value: Value) -> Extent | None:
    if is_date(value):
        moments = np.asarray(value.dt.tz_localize(None) if isinstance(value, pd.Series) else value)
        days = moments.astype("datetime64[D]").astype(float)
        return days, days
    if not (isinstance(value, str) or is_text(value)) or has_labels(value):
        return None
    codes, labels = _labels(value)
    if not (line := _timeline(labels)) or not line.spans:
        return None
    ends = np.array([(span.first, span.last) for span in line.spans], "datetime64[D]").astype(float)
    first, last = (np.append(end, np.nan)[codes] for end in ends.T)
    return first, last


def _steps(a: Value, b: Value) -> tuple[Extent, Extent] | None:
    sides = [(codes, labels.astype(str)) for codes, labels in map(_labels, (a, b))]
    every = sides[0][1].union(sides[1][1])
    if not all(map(_UNDATED.match, every)) or not (line := _timeline(every)):
        return None
    first, second = (np.append(line.counts[every.get_indexer(own)], np.nan)[codes] for codes, own in sides)
    return (first, first), (second, second)
