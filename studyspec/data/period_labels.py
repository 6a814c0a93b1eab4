"""What the distinct values of a time column say about time: `2010`, `2010Q3`, `Mar 2010`, `FY96`, `wave 2`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd

from studyspec.data.dates import order_hint
from studyspec.spec.period_words import MONTHS, WAVES
from studyspec.spec.quantities import Period, Span

_LENGTHS = {"year": 12, "quarter": 3, "month": 1}
"""In months."""
_MARKS = {"q": 3, "qtr": 3, "quarter": 3, "m": 1, "month": 1, "h": 6}
_FISCAL = {"fy", "fiscal", "ay", "sy"}
_DAY = timedelta(days=1)
_OTHER_COLUMN = "Name a column of years, dates or numbers as `time`, or make one under `derive`."


@dataclass(frozen=True)
class Timeline:
    """Where each of some distinct labels lies in time."""

    counts: np.ndarray
    """Numbers that rise with time."""
    spans: Sequence[Span] | None = None
    """The days that each covers, where the labels tell."""
    unit: int | None = 1
    """How many ``counts`` make one period of the declared length. None where they give only the order."""
    in_days: bool = False
    """Whether ``counts`` may be days."""
    dates: np.ndarray | None = None
    """The labels as days, where they are dates and their periods' length is not declared."""


class UnclearPeriods(ValueError):
    """Its text is the remedy."""


def timeline(labels: pd.Index, length: str | None = None) -> Timeline:
    """``length`` is the key `data.period`."""
    if isinstance(labels, pd.PeriodIndex):
        ends = zip(labels.start_time.date, labels.end_time.date, strict=True)
        return Timeline(labels.asi8, [Span(*days) for days in ends], labels.freq.n)
    if labels.inferred_type in ("datetime64", "datetime", "date"):
        return _of_dates(pd.DatetimeIndex(labels).tz_localize(None), length)
    if labels.dtype.kind == "m":
        return Timeline(labels.total_seconds().to_numpy() / 86_400)
    if labels.dtype.kind in "biuf":
        return _of_numbers(labels.to_numpy(float), length)
    return _of_texts([str(label).strip().lower() for label in labels], length)


def _of_months(starts: np.ndarray, months: int, dated: bool = True) -> Timeline:
    """Periods of so many months, from their first months counted from the year zero."""
    days = [date(start // 12, start % 12 + 1, 1) for start in starts.tolist()] if dated else []
    return Timeline(starts, [Span(day, Period(months).shift(day) - _DAY) for day in days] or None, months)


def _of_dates(dates: pd.DatetimeIndex, length: str | None) -> Timeline:
    """Dates that all open, or all close, a month name that month, or the quarter, half or year that they step by."""
    months = (dates.year * 12 + dates.month - 1).to_numpy()
    if length in _LENGTHS:
        return _of_months(months - months % _LENGTHS[length], _LENGTHS[length])
    named = None if length == "day" else dates.to_numpy().astype("M8[D]")
    monthly = length != "day" and len(set(months)) == len(months) > 1
    if monthly and (dates.is_month_start.all() or dates.is_month_end.all()):
        edges, step = months + dates.is_month_end, np.diff(np.sort(months)).min()
        size = next(n for n in (12, 6, 3, 1) if not (edges % n).any() and (n in (1, 12) or n == step))
        return replace(_of_months(months - months % size, size), dates=named)
    days = ((dates - dates.min()) / pd.Timedelta(days=1)).to_numpy()
    counts = months if monthly and dates.day.nunique() == 1 else days
    return Timeline(counts, [Span(day, day) for day in dates.date], in_days=counts is days, dates=named)


def _are_years(numbers: np.ndarray) -> bool:
    return bool(((numbers >= 1000) & (numbers < 3000)).all())


def _of_numbers(numbers: np.ndarray, length: str | None) -> Timeline:
    if not np.isfinite(numbers).all():
        raise UnclearPeriods(_OTHER_COLUMN)
    whole = np.floor(numbers).astype(np.int64)
    if (whole != numbers).any():
        years = np.round((numbers - whole) * 10_000).astype(np.int64)
        if whole.min() >= 1 and whole.max() <= 12 and years.min() >= 1900 and years.max() <= 2100:
            return _of_parts(years, whole, 1)  # `09.2008`, stored as a number
        return _of_decimals(numbers, length) if _are_years(whole) else Timeline(numbers)
    if _are_years(whole) and length in (None, "year", "wave"):
        return _of_months(whole * 12, 12)
    for size, layout in ((10_000, "%Y%m%d"), (1000, "%Y%j")):
        if _are_years(whole // size):
            dates = pd.to_datetime(whole.astype(str), format=layout, errors="coerce")
            return Timeline(whole) if dates.hasnans else _of_dates(dates, length)
    years, parts = np.divmod(whole, 100)
    if _are_years(years):
        if _are_split_years(years, parts, length):
            return Timeline(years)
        # 200901 to 200904 and then 201001 may be quarters, or the months of a season.
        seasonal = parts.max() <= 4 and np.ptp(years) > 0
        months = _LENGTHS.get(length or "", None if seasonal or parts.max() > 12 else 1)
        return _of_parts(years, parts, months) if months else Timeline(whole, unit=None)
    years, parts = np.divmod(whole, 10)
    if _are_years(years) and np.ptp(years) and {*parts} <= {1, 2, 3, 4} and length != "day":
        return _of_parts(years, parts, 3 if length == "quarter" or parts.max() == 4 else None)
    if length == "year" and whole.min() >= 0 and whole.max() < 100:
        return Timeline(_with_century(whole))
    if length is None and _passes_a_century(whole):
        raise UnclearPeriods(
            "Under `data`, add `period: year` if these are years such as 99 and 00, or else `period: wave`."
        )
    return Timeline(whole, in_days=bool(whole.min() > 3000))  # as Excel, Stata and R store a date


def _of_decimals(numbers: np.ndarray, length: str | None) -> Timeline:
    """Years with a fraction, such as 2008.25; or with a month or a quarter after the point, such as 2008.09."""
    years = np.floor(numbers).astype(np.int64)
    twelfths, hundredths = (numbers - years) * 12, (numbers - years) * 100
    parts = np.round(hundredths).astype(np.int64)
    typed = np.allclose(parts, hundredths, rtol=0, atol=0.02) and parts.min() > 0
    if typed and parts.max() <= 12 and parts.min() < 10:
        return _of_parts(years, parts, 1)
    if typed and {*parts} <= {11, 12, *range(10, 100, 10)}:
        if 10 in parts and parts.max() > 40 and (length == "month" or {11, 12, 90} & {*parts}):
            raise UnclearPeriods(
                "As numbers, January (`2008.1`) and October (`2008.10`) are the same.\n"
                "Write them as `2008-01` and `2008-10`."
            )
        return _of_dotted(years, np.where(parts % 10, parts, parts // 10), length)
    if np.allclose(twelfths, np.round(twelfths), rtol=0, atol=0.07):
        months = years * 12 + np.round(twelfths).astype(np.int64)
        size = _LENGTHS.get(length or "", int(np.gcd.reduce(np.r_[months, 12])))
        return _of_months(months - months % size, size)
    return Timeline(numbers)


def _of_dotted(years: np.ndarray, parts: np.ndarray, length: str | None) -> Timeline:
    """After the point, 1 to 4 may be a month, a quarter or a season."""
    usual = 1 if parts.max() > 4 else 3 if parts.max() == 4 and np.ptp(years) else None
    return _of_parts(years, parts, _LENGTHS.get(length or "", usual))


def _of_parts(years: np.ndarray, parts: np.ndarray, months: int | None, dated: bool = True) -> Timeline:
    """The numbered parts of years. If their length is unknown, so is the size of any gap between them."""
    if months is None:
        counts = years * (np.ptp(parts) + 1) + parts
        return Timeline(counts, unit=1 if np.ptp(counts) < len(counts) else None)
    if parts.min() < 1 or parts.max() * months > 12:
        raise UnclearPeriods(f"A year has no part {parts.max()} of that length.\n{_OTHER_COLUMN}")
    return _of_months(years * 12 + (parts - 1) * months, months, dated)


def _are_split_years(years: np.ndarray, parts: np.ndarray, length: str | None) -> bool:
    """Such as the crop years 2009-10, 2010-11 and 2011-12."""
    return length in (None, "year", "wave") and len(years) > 1 and not ((years + 1 - parts) % 100).any()


def _with_century(years: np.ndarray) -> np.ndarray:
    """Two-digit years as the shortest run that holds them all, such as 96 to 103."""
    ordered = np.unique(years)
    first = ordered[np.diff(ordered, prepend=ordered[-1] - 100).argmax()]
    return np.where(years < first, years + 100, years)


def _passes_a_century(numbers: np.ndarray) -> bool:
    """Whether the step from the largest round to the smallest, as from 99 to 0, is like the other steps."""
    if len(numbers) < 3 or numbers.min() < 0 or numbers.max() > 99:
        return False
    gaps = np.sort(np.diff(np.sort(numbers)))
    return bool(gaps[-1] > 50 and 100 - np.ptp(numbers) <= 2 * gaps[-2])


def _of_texts(texts: list[str], length: str | None) -> Timeline:
    if set(texts) <= set(WAVES):
        return Timeline(np.unique([WAVES.index(text) for text in texts], return_inverse=True)[1])
    if not all(re.fullmatch(r"\d{4}\.\d\d?|\d\d?\.\d{4}", text) for text in texts):
        signed = [re.sub(r"^t(?=[-+\d])", "", text) for text in texts]
        numbers = pd.to_numeric(pd.Index(signed), errors="coerce")
        if not numbers.hasnans:
            padded_years = length is None and "00" in texts and all(len(text) == 2 for text in texts)
            return _of_numbers(numbers.to_numpy(float), "year" if padded_years else length)
    tokens = [re.findall(r"\d{1,18}|[^\W\d_]+", text) for text in texts]
    shapes = {tuple("0" if t.isdigit() else "may" if t in MONTHS else t for t in own) for own in tokens}
    if len(shapes) > 1 or not {"0", "may"} & set(shape := shapes.pop()):
        raise UnclearPeriods(_OTHER_COLUMN)
    digits = [[own[place] for own in tokens] for place, token in enumerate(shape) if token == "0"]
    if "may" in shape:
        return _of_named_months(np.array([MONTHS[own[shape.index("may")]] for own in tokens]), digits)
    if len(digits) == 1:
        numbers = np.array(digits[0], np.int64)
        short_years = _has_width(digits[0], 2) and (length == "year" or _FISCAL & set(shape))
        if short_years or (_has_width(digits[0], 2) and _passes_a_century(numbers)):
            return Timeline(_with_century(numbers))
        found = _of_numbers(numbers.astype(float), length)
        # A fiscal year starts in a month that its label does not give.
        return found if set(shape) <= {"0", "y", "yr", "year"} else Timeline(found.counts, unit=found.unit)
    if len(digits) == 2:
        return _of_pairs(texts, shape, digits, length)
    if _has_width(digits[0], 4):
        rows = np.array(digits, np.int64).T
        if shape == ("0", "0", "0"):
            dates = pd.to_datetime(["-".join(own) for own in tokens], format="%Y-%m-%d", errors="coerce")
            if not dates.hasnans:
                return _of_dates(dates, length)
        return Timeline(np.unique(rows, axis=0, return_inverse=True)[1].ravel(), unit=None)
    raise UnclearPeriods(order_hint(texts[0]) or _OTHER_COLUMN)


def _has_width(digits: list[str], width: int) -> bool:
    return all(len(text) == width for text in digits)


def _of_named_months(months: np.ndarray, digits: list[list[str]]) -> Timeline:
    if not digits:
        gaps = np.diff(np.sort(months), prepend=months.max() - 12)
        if gaps[0] < gaps.max():  # as from November to February
            raise UnclearPeriods(f"Without their years, any of them may come first.\n{_OTHER_COLUMN}")
        return Timeline(months)
    if len(digits) > 1 or not (_has_width(digits[0], 4) or _has_width(digits[0], 2)):
        raise UnclearPeriods(_OTHER_COLUMN)
    years = np.array(digits[0], np.int64)
    dated = _are_years(years)
    return _of_parts(years if dated else _with_century(years), months, 1, dated)


def _of_pairs(
    texts: list[str], shape: tuple[str, ...], digits: list[list[str]], length: str | None
) -> Timeline:
    """A year with a part of it, in either order, or with the year in which the period ends."""
    first, second = np.array(digits, np.int64)
    words = [token for token in shape if token != "0"]
    marks = [word for word in words if word in _MARKS]
    if not marks and _are_split_years(first, second, length):
        return Timeline(first if _are_years(first) else _with_century(first))
    if _are_years(first) and _are_years(second):
        return Timeline(first)
    if marks and not _are_years(first) and not _are_years(second):  # `96Q1`, `Q1 FY96`
        year_last = "0" not in shape[: shape.index(marks[0])]
        years, parts = (second, first) if year_last else (first, second)
        return _of_parts(_with_century(years), parts, _MARKS[marks[0]], dated=False)
    years, parts = (first, second) if _are_years(first) else (second, first)
    if not _are_years(years):
        raise UnclearPeriods(_OTHER_COLUMN)
    if words:
        return _of_parts(years, parts, _MARKS[marks[0]] if marks else None, dated=words == marks)
    if "." not in texts[0]:
        return _of_parts(years, parts, _LENGTHS.get(length or "", 1 if parts.max() <= 12 else None))
    if years is first and (parts.min() == 0 or parts.max() > 53):
        return _of_numbers(np.array(texts, float), length)
    if parts.max() > 12:
        if years is second or _has_width(digits[1], 2):
            return _of_parts(years, parts, None)
        raise UnclearPeriods(f"The digits after the point may be a fraction or a week.\n{_OTHER_COLUMN}")
    if any(_has_width(own, 2) for own in digits):
        return _of_parts(years, parts, _LENGTHS.get(length or "", 1))
    return _of_dotted(years, parts, length)
