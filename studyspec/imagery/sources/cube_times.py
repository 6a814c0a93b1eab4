"""The days that each step of a cube's time axis shows, in any CF calendar (sections 4.4 and 7.1)."""

import calendar
import re
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from studyspec.data.period_days import MID_MONTH
from studyspec.errors import invalid_data
from studyspec.extras import require
from studyspec.findings import KeyPath
from studyspec.imagery.sources.date_formats import months
from studyspec.imagery.sources.dates import whole_periods
from studyspec.imagery.sources.interface import SceneQuery, Step
from studyspec.imagery.sources.long_steps import adds_over_days
from studyspec.spec.quantities import Span

DAY, SECOND = timedelta(days=1), timedelta(seconds=1)
_NAMES = ("valid_time", "time", "date", "day", "year", "t")
_COUNTED = re.compile(r"(month|year)s? since +([0-9]{1,4})(?:-([0-9]{1,2}))?")


class Time(NamedTuple):
    """One step. Its moments are datetimes, or cftime's in another calendar."""

    moment: Any
    span: Span | None = None
    """Its days, where the file gives more than one."""


def time_coordinate(dataset: Any, variable: Any) -> str | None:
    """The coordinate that dates a variable: along one of its dimensions, or else a single value."""

    def dates(key: str) -> bool:
        own = dataset[key]
        decoded = own.dtype.kind == "M" or (own.dtype == object and hasattr(own.values.flat[0], "calendar"))
        named = key.casefold() in ("time", "date", "year") or own.attrs.get("axis") == "T"
        return decoded or named or " since " in str(own.attrs.get("units"))

    found = [key for key, own in variable.coords.items() if own.ndim <= 1 and own.size and dates(key)]
    ranks = {key: (-dataset[key].ndim, (*_NAMES, key).index(key)) for key in found}
    return min(found, key=ranks.__getitem__, default=None)


def read_times(dataset: Any, key: str, name: str, at: KeyPath) -> list[Time]:
    """A step with bounds is at their middle, since files stamp a period at its start, its middle or its end."""
    own = dataset[key]
    attrs = own.encoding | own.attrs
    try:
        if periods := _counted_periods(np.atleast_1d(own.values), str(attrs.get("units", ""))):
            return [Time(datetime.fromordinal(span.first.toordinal()), span) for span in periods]
        if attrs.get("bounds") not in dataset.variables:
            return [*map(Time, _moments(np.atleast_1d(own.values), attrs))]
        starts, ends = (_moments(side, attrs) for side in dataset[attrs["bounds"]].values.reshape(-1, 2).T)
    except (ValueError, TypeError, KeyError, OverflowError, AttributeError):
        hint = "Give every step a value, and the axis CF `units` such as `days since 2000-01-01`."
        raise invalid_data(f"`{key}` in `{name}` cannot be read as dates", hint, at) from None
    # Some files end a month at the start of its last day.
    closed = all(_real_days(end).last.day > 27 and not (end.hour or end.minute) for end in ends)
    closed &= all(start.day == 1 for start in starts)
    return [
        Time(
            start + (end - start) / 2,
            Span(_real_days(start).first, _real_days(end if closed else end - SECOND).last)
            if end - start > DAY
            else None,
        )
        for start, end in zip(starts, ends, strict=True)
    ]


def _counted_periods(values: np.ndarray, units: str) -> list[Span]:
    """Months or years since a date, or plain years."""
    if values.dtype.kind not in "iuf":
        return []
    if not (counted := _COUNTED.match(units)):
        years = " since " not in units and ((values % 1 == 0) & (values >= 1700) & (values <= 2300)).all()
        return [months(int(year), 1, 12) for year in values] if years else []
    if counted[1] == "year":
        return [months(int(counted[2]) + int(passed // 1), 1, 12) for passed in values]
    first = 12 * int(counted[2]) + int(counted[3] or 1) - 1
    found = (divmod(first + int(passed // 1), 12) for passed in values)
    return [months(year, month + 1, month + 1) for year, month in found]


def _moments(values: np.ndarray, attrs: Mapping[str, Any]) -> list[Any]:
    """To the second, as fractions of a day are not exact."""
    if values.dtype.kind in "iuf":
        kind = str(attrs.get("calendar", "standard")).lower()
        values = require("cftime").num2date(values, attrs["units"], kind, only_use_cftime_datetimes=False)
    elif not hasattr(values[0], "calendar"):
        values = values.astype("M8[us]")
    moments = [(moment + SECOND / 2).replace(microsecond=0) for moment in values.tolist()]
    if getattr(moments[0], "calendar", "") in ("standard", "proleptic_gregorian"):
        return [datetime(*moment.timetuple()[:6]) for moment in moments]
    return moments


def _month_lengths(moment: Any) -> tuple[int, int]:
    """In the real calendar, and in the moment's own."""
    real = calendar.monthrange(moment.year, moment.month)[1]
    return real, getattr(moment, "daysinmonth", real)


def _real_days(moment: Any) -> Span:
    """A month's last day also stands for the real days that its calendar lacks. Days too many fall on the last."""
    if moment.day < 28:
        return Span(day := date(moment.year, moment.month, moment.day), day)
    real, own = _month_lengths(moment)
    first = date(moment.year, moment.month, min(moment.day, real))
    return Span(first, first.replace(day=real) if moment.day == own else first)


def days_shown(times: Collection[Time], query: SceneQuery) -> dict[Time, tuple[Span, Step | None]]:
    """For the steps of one series, from all its files. A sensor's snapshots are passes, and never periods."""
    snapshots = query.entry.preset and query.entry.preset.snapshots
    stamped = sorted(time.moment for time in times if not time.span)
    shown: dict[Time, tuple[Span, Step | None]] = {time: (time.span, None) for time in times if time.span}
    gaps = Counter(later - moment for moment, later in pairwise(stamped))
    if gaps and min(gaps) > DAY and not snapshots:
        if query.entry.dates == "{year}" and min(gaps) >= 360 * DAY:
            return shown | {Time(moment): (months(moment.year, 1, 12), None) for moment in stamped}
        spans = _periods(stamped, min(gaps), adds_over_days(query)) or whole_periods(
            [*map(_real_days, stamped)]
        )
        return shown | {
            Time(moment): (span, None) for moment, span in zip(stamped, spans, strict=True) if span
        }
    each_day = max(round(DAY / min(gaps, key=lambda gap: (-gaps[gap], gap))), 1) if gaps else 1
    days = [*map(_real_days, stamped)]
    sharing = Counter(days)
    for moment, span in zip(stamped, days, strict=True):
        real, own = _month_lengths(moment) if moment.day >= 28 else (31, 31)
        steps = each_day * (own - real + 1 if moment.day >= real and own > real else 1)
        shown[Time(moment)] = span, Step(moment.isoformat(), steps) if max(steps, sharing[span]) > 1 else None
    return shown


def _periods(stamped: list[Any], least: timedelta, added: bool) -> list[Span]:
    """Months or years that are all stamped at their start, at their middle or at their end.

    Midnight of every 1 July or 30 June is also how years from July to June are stamped, so it does not do where the
    steps are ``added`` over their days.
    """
    if 27 * DAY <= least <= 31 * DAY:
        spans = [months(moment.year, moment.month, moment.month) for moment in stamped]
        places = [{moment.day for moment in stamped} <= own for own in ({1}, {*MID_MONTH}, {28, 29, 30, 31})]
    elif least >= 360 * DAY:
        spans, days = [months(m.year, 1, 12) for m in stamped], {(m.month, m.day) for m in stamped}
        places = [days <= own for own in ({(1, 1)}, {(6, 30), (7, 1), (7, 2)}, {(12, 30), (12, 31)})]
        if added and days in ({(6, 30)}, {(7, 1)}) and all(map(_is_no_middle, stamped)):
            return []
        places = places if least <= 366 * DAY else places[:1]
    else:
        return []
    return spans if any(places) and len(set(spans)) == len(spans) else []


def _is_no_middle(moment: Any) -> bool:
    return not moment.hour and getattr(moment, "calendar", "") != "360_day"
