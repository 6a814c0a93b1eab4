"""The days that each row's imagery may come from."""

from collections.abc import Iterable
from datetime import date, timedelta
from itertools import pairwise

import numpy as np

from studyspec.data.dates import SERIAL_HINT, as_dates
from studyspec.data.sample import Sample
from studyspec.data.seasons import as_seasons, in_year, season_ending_in
from studyspec.data.timing import NEVER, Dates, dates_in, node_dates, whole_periods_of
from studyspec.data.values import column, name_rows
from studyspec.errors import invalid_data, invalid_study
from studyspec.findings import KeyPath
from studyspec.seeds import stream
from studyspec.spec.imagery import CURVES, Season, Window
from studyspec.spec.nodes import Node
from studyspec.spec.plan import Plan
from studyspec.spec.quantities import Period, Span

DAY = timedelta(days=1)


def row_windows(plan: Plan, sample: Sample, name: str) -> Dates | None:
    """The first and last day of each row's window, with NaT for an open end; None without a window."""
    entry, at = plan.study.imagery[name], ("imagery", name, "window")
    if entry.window is None:
        return None
    if entry.window == "period":
        whole = whole_periods_of(plan.study.data, sample)
        if whole is None:
            raise invalid_study(
                "`window: period` needs `data.time` to be a column of years, months or dates",
                "A wave or a fiscal year does not say which days it covers: name a column of dates as `time`.\n"
                + SERIAL_HINT,
                at,
            )
        return (as_seasons(whole.days, entry.season) if entry.season else whole.days).take(whole.of_row)
    if entry.window.anchor:
        return _relative(entry.window, _anchor_dates(plan, sample, entry.window.anchor, at))
    fixed = Dates(*(np.full(len(sample), day, "datetime64[D]") for day in entry.span))
    return _from_columns(plan, sample, entry.window, fixed, at) if entry.window.columns else fixed


def refuse_unclear_periods(plan: Plan, sample: Sample, name: str, scenes: Iterable[Span | None]) -> None:
    """A week that is named by one date is not that day. ``scenes`` are the days of the entry's scenes.

    It makes no difference where the panel's dates are those of all the scenes, as of a satellite's passes, unless
    the composite is over the period's length.
    """
    entry, data = plan.study.imagery[name], plan.study.data
    whole = whole_periods_of(data, sample) if entry.window == "period" else None
    if whole is None or not whole.recurring:
        return
    first, last = np.array([(span.first, span.last) for span in scenes if span], "M8[D]").reshape(-1, 2).T
    days = whole.days
    # A period that no row has is no gap in the panel, so only the shortest steps are looked into.
    gaps = np.diff(days.first)
    adjacent = np.flatnonzero(gaps < 2 * gaps.min())
    between = any(((first < days.first[i + 1]) & (last > days.last[i])).any() for i in adjacent)
    is_day = days.first[0] == days.last[0]
    if between or (is_day and len(first) and entry.composite in ("sum", *CURVES)):
        own = (
            f"`window: {{start: {data.time}, end: {data.time}}}`"
            if is_day
            else "the periods as months, like `2010-07`"
        )
        raise whole.unclear(data, f"scenes of `{name}`", own, ("imagery", name, "window"))


def _from_columns(plan: Plan, sample: Sample, window: Window, fixed: Dates, at: KeyPath) -> Dates:
    """A row that lacks either date has no window, and NaT at both ends."""

    def side(key: str, name: object) -> Dates:
        if not isinstance(name, str):
            return fixed
        return dates_in(as_dates(column(sample.table, name, (*at, key)), plan.study.data.dates), (*at, key))

    first, last = side("start", window.start).first, side("end", window.end).last
    if (backwards := last < first).any():
        raise invalid_data(
            f"`{window.end}` is before `{window.start}` in {name_rows(sample.table.index, backwards)}",
            "Check the year of a season that crosses New Year, and the order of day and month (`data.dates`).",
            at,
        )
    if (lacking := np.isnat(first) | np.isnat(last)).all():
        raise invalid_data(f"no row has both `{window.start}` and `{window.end}`", at=at)
    return Dates(np.where(lacking, NEVER, first), np.where(lacking, NEVER, last))


def _anchor_dates(plan: Plan, sample: Sample, name: str, at: KeyPath) -> Dates:
    """When a node starts. Untreated units draw a treated unit's date, so an image's era reveals no arm."""
    dates = node_dates(sample, name, plan.nodes.get(name, Node()))
    if dates is None:
        raise invalid_study(
            f"the window is relative to `{name}`, which has no date",
            f"Write `{name}: {{when: ...}}` under `nodes`, with a date or a column of dates.",
            at,
        )
    dated = ~np.isnat(dates.first)
    if not dated.any():
        raise invalid_data(f"the window is relative to `{name}`, but no row has a date for it", at=at)
    treated, first_row = np.unique(sample.unit[dated], return_index=True)
    donors = np.flatnonzero(dated)[first_row]
    donor_of_unit = stream(plan.study.seed, "window").choice(donors, sample.unit.max() + 1)
    donor_of_unit[treated] = donors
    return dates.take(np.where(dated, np.arange(len(sample)), donor_of_unit[sample.unit]))


def _relative(window: Window, anchor: Dates) -> Dates:
    gap, length = window.gap or Period(), window.length or Period()
    days, codes = np.unique(anchor.first if window.before else anchor.last, return_inverse=True)
    if window.before:
        edges = [gap.shift(day, -1) for day in days.tolist()]
        spans = [(length.shift(edge, -1), edge - DAY) for edge in edges]
    else:
        edges = [gap.shift(day + DAY) for day in days.tolist()]
        spans = [(edge, length.shift(edge) - DAY) for edge in edges]
    return Dates(*np.array(spans, "datetime64[D]")[codes].T)


def in_season(first: date, last: date, season: Season) -> bool:
    """Whether a scene's days all lie in one year's season."""
    year = np.array(str(first.year - (f"{first:%m-%d}" < season.start)), "datetime64[Y]")
    end = in_year(year + np.timedelta64(int(season.start > season.end), "Y"), season.end, last=True)
    return bool(np.datetime64(last) <= end)


def season_spans(
    first: np.datetime64, last: np.datetime64, season: Season
) -> list[tuple[np.datetime64, np.datetime64]]:
    """The first and last day of each whole season that has a day between these two."""
    one = np.timedelta64(1, "Y")
    years = np.arange(first.astype("datetime64[Y]"), last.astype("datetime64[Y]") + 2 * one, one)
    starts, ends = season_ending_in(years, season)
    return [(start, end) for start, end in zip(starts, ends, strict=True) if start <= last and end >= first]


def days_into(
    first: np.ndarray,
    last: np.ndarray,
    start: np.datetime64,
    end: np.datetime64,
    season: Season | None,
    at: KeyPath,
) -> tuple[tuple[tuple[float, float], ...], float]:
    """Each date's middle, in days from the start of a window's one season, and its length; and that season's length.

    Dates with the same days, as a day's hours are, are spread evenly over them.
    """
    spans = season_spans(start, end, season) if season else [(start, end)]
    if len(spans) > 1:
        hint = "Narrow the window to one season, or write `window: period` in a yearly panel."
        raise invalid_study(f"a curve is of one season, but {start} to {end} holds {len(spans)}", hint, at)
    start, end = (max(start, spans[0][0]), min(end, spans[0][1])) if spans else (start, end)
    opens, lengths = (first - start).astype(float), (last - first).astype(float) + 1
    _, head, same, count = np.unique(
        opens + 1j * lengths, return_index=True, return_inverse=True, return_counts=True
    )
    middles = opens + lengths * (np.arange(len(first)) - head[same] + 0.5) / count[same]
    days = zip(middles.tolist(), (lengths / count[same]).tolist(), strict=True)
    return tuple(days), float((end - start).astype(int) + 1)


def cut(first: date, last: date, parts: int) -> list[tuple[date, date]]:
    """Equal parts of a window: in calendar months where it divides into them, and otherwise in days."""
    end = last + DAY
    months = (end.year - first.year) * 12 + end.month - first.month
    if end.day == first.day and months % parts == 0:
        edges = [Period(months=months // parts * part).shift(first) for part in range(parts + 1)]
    else:
        edges = [first + DAY * ((end - first).days * part // parts) for part in range(parts + 1)]
    return [(start, following - DAY) for start, following in pairwise(edges)]
