"""The days of periods that are each named by one date, as weeks, dekads and fiscal years are.

Every function takes distinct dates (datetime64[D]) in the order of time.
"""

from collections.abc import Iterator

import numpy as np

Days = tuple[np.ndarray, np.ndarray]
"""The first and the last day of each period."""

DAY = np.timedelta64(1, "D")
MID_MONTH = (14, 15, 16, 17)
_MONTH = np.timedelta64(1, "M")
_PARTS_OF_MONTHS = (15, 10, 5)
_PARTS_OF_YEARS = (7, 8, 16)
"""Stata's weeks and MODIS's composites, which start again each 1 January."""


def evident_days(days: np.ndarray, stata_weeks: bool = False) -> Days | None:
    """Where the calendar shows the periods: the middles of months, or the edges of the parts of months or years."""
    if stata_weeks and (weeks := _between(_parts(days, "Y", 7), days)):
        return weeks
    months = days.astype("M8[M]")
    if len(days) > 1 and np.diff(months).min() == _MONTH and np.isin(_day_of_month(days), MID_MONTH).all():
        return months.astype("M8[D]"), (months + _MONTH).astype("M8[D]") - DAY
    for closing in (False, True):
        for edges in _calendars(days + closing * DAY):
            if found := _between(edges, days, closing):
                return found
    return None


def dated_days(days: np.ndarray, closing: bool) -> Days | None:
    """Of periods that open, or else close, on these dates; None if the dates keep no step."""
    marks = days + closing * DAY
    for edges in _calendars(marks):
        if found := _between(edges, days, closing):
            return found
    if step := months_apart(marks):
        months = marks.astype("M8[M]")
        other = (months + (-step if closing else step) * _MONTH).astype("M8[D]") + (marks - months)
        return (other, days) if closing else (days, other - DAY)
    if not keeps_a_step(days):
        return None
    gaps = np.diff(days) // DAY
    step = int(np.quantile(gaps[gaps < 2 * gaps.min()], 0.5, method="lower"))
    lengths = np.where(gaps < 1.5 * step, gaps, step)  # a longer gap holds a period that no row has
    if closing:
        return days - (np.r_[step, lengths] - 1) * DAY, days
    return days, days + (np.r_[lengths, step] - 1) * DAY


def months_apart(days: np.ndarray) -> int:
    """The step in months of dates that fall on one day of the month; or else zero."""
    own = _day_of_month(days)
    if len(days) < 2 or np.ptp(own) or own[0] > 28:
        return 0
    gaps = np.diff(days.astype("M8[M]")) // _MONTH
    return 0 if (gaps % gaps.min()).any() else int(gaps.min())


def keeps_a_step(days: np.ndarray) -> bool:
    """Whether dates recur, as those of weeks and years do, and those of visits and storms do not."""
    gaps = np.diff(days) // DAY
    if not len(gaps) or not gaps.min():
        return False
    usual = np.quantile(gaps, 0.5, method="lower")
    # A quarter lets the first Mondays of months, four or five weeks apart, be one step.
    near = np.abs(gaps - usual) <= usual / 4
    return bool(near.mean() > 0.5 or not (gaps % 7).any() or months_apart(days) or months_apart(days + DAY))


def _day_of_month(days: np.ndarray) -> np.ndarray:
    return (days - days.astype("M8[M]")) // DAY + 1


def _calendars(marks: np.ndarray) -> Iterator[np.ndarray]:
    """The edges of each division of months or years of which some marks are neighbours.

    Within one month or year such marks are only evenly spaced, which says nothing of where a period starts.
    """
    for unit, lengths in (("M", _PARTS_OF_MONTHS), ("Y", _PARTS_OF_YEARS)):
        if len(marks) > 2 and np.ptp(marks.astype(f"M8[{unit}]").astype(int)):
            for edges in (_parts(marks, unit, length) for length in lengths):
                if np.diff(np.searchsorted(edges, marks)).min() == 1:
                    yield edges


def _parts(days: np.ndarray, unit: str, length: int) -> np.ndarray:
    """The first days of the parts of the months (`M`) or years (`Y`) around some dates. The last takes what is left."""
    first, last = days[[0, -1]].astype(f"M8[{unit}]").astype(int)
    starts = np.arange(first - 1, last + 2).astype(f"M8[{unit}]").astype("M8[D]")
    return (starts[:, None] + np.arange(0, 30 if unit == "M" else 364, length) * DAY).ravel()


def _between(edges: np.ndarray, days: np.ndarray, closing: bool = False) -> Days | None:
    """None unless each date is an edge, or if ``closing`` the day before one."""
    marks = days + closing * DAY
    if not np.isin(marks, edges).all():
        return None
    at = np.searchsorted(edges, marks) - closing
    return edges[at], edges[at + 1] - DAY
