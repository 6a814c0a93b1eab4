"""When things happen to each row: its period, and the start of a node."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from studyspec.data.dates import order_hint
from studyspec.data.doubts import Doubt
from studyspec.data.period_days import DAY, evident_days, keeps_a_step
from studyspec.data.period_labels import UnclearPeriods, timeline
from studyspec.data.periods import rank_periods
from studyspec.data.sample import Sample
from studyspec.data.values import column, is_binary, is_category, is_number, name_rows, numbers
from studyspec.errors import StudyError, invalid_data, invalid_study
from studyspec.findings import KeyPath
from studyspec.spec.data import Data
from studyspec.spec.nodes import Node
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.quantities import Span, parse_span
from studyspec.spec.syntax import Variable, split
from studyspec.wording import counted

NEVER = np.datetime64("NaT", "D")
_RAGGED_DAYS = 3
"""By how much months, dekads and 16-day composites differ from their usual length."""
_NEVER_CODES = (0, np.inf)
"""What a column of dates usually holds for a unit that is never treated, if not a blank."""


@dataclass(frozen=True)
class Dates:
    """The first and last day (datetime64[D]) that each row's date may mean; NaT where it has none."""

    first: np.ndarray
    last: np.ndarray

    def take(self, rows: np.ndarray) -> "Dates":
        return Dates(self.first[rows], self.last[rows])


def from_spans(spans: list[Span | None], codes: np.ndarray) -> Dates:
    """A code of -1 gives NaT."""
    first = np.array([span.first if span else None for span in (*spans, None)], "datetime64[D]")
    last = np.array([span.last if span else None for span in (*spans, None)], "datetime64[D]")
    return Dates(first[codes], last[codes])


def _span(value: object) -> Span | None:
    if isinstance(value, float | int | np.number):
        number = float(value)
        if number in _NEVER_CODES:
            return None
        value = int(number) if number.is_integer() else number
    try:
        return parse_span(value)
    except ValueError:
        with suppress(UnclearPeriods):
            if spans := timeline(pd.Index([value])).spans:  # such as `2011Q3` or 201103
                return spans[0]
        raise


def dates_in(values: pd.Series, at: KeyPath, hint: str = "") -> Dates:
    """A column of dates or years. ``hint`` is the remedy for a table that has no `dates` or `derive`."""
    codes, distinct = pd.factorize(values.dt.normalize() if values.dtype.kind == "M" else values)
    if isinstance(distinct, pd.PeriodIndex) or (
        distinct.dtype.kind == "f" and (distinct.to_numpy() % 1 > 0).any()
    ):
        # One such value does not say what it is: 2008.1 may be October, January or the first quarter.
        dated = values.where(~values.isin(_NEVER_CODES)) if is_number(values) else values
        steps, periods = rank_periods(dated.dropna(), at) if dated.notna().any() else (None, None)
        if periods and periods.spans:
            codes[dated.notna()], codes[dated.isna()] = steps, -1
            return from_spans(list(periods.spans), codes)
    spans = []
    for code, value in enumerate(distinct):
        try:
            spans.append(_span(value))
        except ValueError as error:
            rows = name_rows(values.index, codes == code)
            raise invalid_data(f"`{values.name}`, {rows}: {error}", hint or order_hint(value), at) from None
    return from_spans(spans, codes)


def period_dates(sample: Sample) -> Dates | None:
    """The days of each row's period; None without a time column of years, months or dates."""
    if sample.calendar is None or sample.calendar.spans is None or sample.time is None:
        return None
    return from_spans(list(sample.calendar.spans), sample.time)


def seen_periods(sample: Sample) -> tuple[Dates, np.ndarray] | None:
    """The days of each period that some row has, and each row's place among them; None as for `period_dates`."""
    if sample.calendar is None or sample.calendar.spans is None or sample.time is None:
        return None
    seen = np.array([span is not None for span in sample.calendar.spans])
    places = (seen.cumsum() - 1).astype(np.min_scalar_type(len(seen)))
    return from_spans(list(sample.calendar.spans), np.flatnonzero(seen)), places[sample.time]


@dataclass(frozen=True)
class WholePeriods:
    """The days of each period that some row has, for what is gathered over a period: its scenes, or its events."""

    days: Dates
    of_row: np.ndarray
    dates: np.ndarray | None
    """The dates that name the periods, if days lie between every two that may belong to either, or to neither."""

    @property
    def recurring(self) -> bool:
        """Whether those dates keep a step, and so are likely to name longer periods."""
        return self.dates is not None and keeps_a_step(self.dates)

    def unclear(self, data: Data, what: str, own_days: str, at: KeyPath) -> StudyError:
        """``own_days`` is what to write if the dates stand for no more than they are read as."""
        assert self.dates is not None
        longer = (
            "Under `data`, add `dated_by: first-day` if each date opens its period, or `dated_by: last-day` if it "
            "closes it.\nFor the calendar's own, add their length instead, such as `period: month` or `period: year`."
            if self.recurring
            else "Give their length under `data`, such as `period: month`."
        )
        one = "day" if self.days.first[0] == self.days.last[0] else "month"
        return invalid_study(
            f"the periods of `{data.time}` are single dates with days between them, such as {self.dates[0]} and "
            f"{self.dates[1]}, so it is not clear which {what} are theirs",
            f"{longer}\nIf each means that one {one}, write {own_days or f'`period: {one}`'}.",
            at,
        )


def whole_periods_of(data: Data, sample: Sample) -> WholePeriods | None:
    """None without a time column of years, months or dates."""
    if sample.calendar is None or (seen := seen_periods(sample)) is None:
        return None
    (days, of_row), dates = seen, sample.calendar.dates
    weeks = sample.doubts.get(str(data.time), Doubt()).stata_weeks
    if dates is None or (days.first[1:] <= days.last[:-1] + DAY).any():
        dates = None
    elif (days.first == days.last).all():
        if evident := evident_days(dates, weeks):
            days, dates = Dates(*evident), None
        elif len(dates) == 1:
            dates = None
    elif (days.last - days.first).max() > 31 * DAY or not keeps_a_step(dates):
        dates = None  # whole years some years apart, or the months of a survey's waves
    return WholePeriods(days, of_row, dates)


def period_length(sample: Sample) -> str:
    """One step, such as `1 year` or `16 days`; `wave` if the steps are uneven, and `period` if they have no dates."""
    calendar = sample.calendar
    if calendar is None or not calendar.spaced:
        return "wave"
    dated = [(step, span.first.toordinal()) for step, span in enumerate(calendar.spans or ()) if span]
    if len(dated) < 2:
        return "period"
    steps, days = np.diff(dated, axis=0).T
    lengths = days / steps
    for name, length in (("year", 365.25), ("month", 365.25 / 12), ("day", 1)):
        count = round(np.median(lengths) / length)
        if count and np.abs(lengths - count * length).max() <= min(_RAGGED_DAYS, count * length / 3):
            return counted(count, name)
    return "wave"


def require_spacing(sample: Sample, what: str, at: KeyPath) -> None:
    """For ``what`` counts periods back, which needs a step of a known length."""
    if sample.calendar and not sample.calendar.spaced:
        listed = ", ".join(str(label).removesuffix(" 00:00:00") for label in sample.calendar.labels[:6])
        raise invalid_data(
            f"{what} counts periods, but these show no even step: {listed}",
            "Under `data`, add `period: wave` to count the table's own periods, "
            "or their length, such as `period: year` or `period: month`.",
            at,
        )


def first_treated(treated: np.ndarray, unit: np.ndarray, time: np.ndarray) -> np.ndarray:
    """For each row, the rank of the first period in which its unit is treated; infinity if there is none."""
    first = np.full(unit.max() + 1, np.inf)
    np.minimum.at(first, unit[treated], time[treated].astype(float))  # mixed types are ten times slower
    return first.take(unit)


def _require_dated(name: str, when: pd.Series, treated: np.ndarray) -> None:
    if (undated := treated & (when.isna() | when.isin(_NEVER_CODES)).to_numpy()).any():
        raise invalid_data(
            f"`{name}` is 1 in {name_rows(when.index, undated)}, but `{when.name}` has no date there",
            "An unknown date is not the same as never treated.\nFill in the dates, or remove those units.",
            ("nodes", name, "when"),
        )


def require_start(
    plan: Plan,
    analysis: AnalysisPlan,
    sample: Sample,
    frame: pd.DataFrame,
    rows: np.ndarray,
    treatment: np.ndarray,
) -> None:
    """A treatment's `when` must agree with its 0/1 values. ``frame`` and ``treatment`` are of the sample's ``rows``.

    Only a unit that is seen to switch on can disagree: one that is always 1 may just mark the treated group.
    """
    name = analysis.treatment
    when, at = plan.nodes[name].when if name in plan.nodes else None, ("nodes", name, "when")
    if isinstance(when, str):
        _require_dated(name, column(frame, when, at), treatment == 1)
    if when is None or sample.time is None or (periods := period_dates(sample)) is None:
        return
    unit, time, periods = sample.unit[rows], sample.time[rows], periods.take(rows)
    start = first_treated(treatment == 1, unit, time)
    switches = np.isfinite(start) & (first_treated(treatment == 0, unit, time) < start)
    if isinstance(when, str):  # the untreated may hold any code, such as 9999
        stated = dates_in(frame[when].where(switches), at)
    else:
        stated = from_spans([when], np.zeros(len(rows), int))
    wrong = switches & (time == start) & (_ends(periods) < stated.first)
    why = "Imagery up to that date would pass as untouched by the treatment."
    # A `when` that is too early is only cautious, unless a window counts on from it.
    # A lag or a threshold of the node may well start after it.
    anchors = any(getattr(entry.window, "after", None) == name for entry in plan.study.imagery.values())
    if not wrong.any() and anchors and Variable(name) in split(analysis.formula.treatment, ":"):
        wrong = switches & (time < start) & (periods.first > stated.last)
        why = "A window after that date would begin before the treatment does."
    if wrong.any():
        row = int(np.flatnonzero(wrong)[frame.index[wrong].argmin()])
        raise invalid_data(
            f"`{name}` is {treatment[row]:g} in {Span(periods.first[row].item(), periods.last[row].item())}, in "
            f"{name_rows(frame.index, wrong)}, but its `when` says that it starts in "
            f"{Span(stated.first[row].item(), stated.last[row].item())}",
            f"{why}\nCorrect one of the two, or remove `when`: a panel's 0/1 column gives each unit's start.",
            at,
        )


def _ends(periods: Dates) -> np.ndarray:
    """A period that is named by one day, such as 2011-01-01 for that year, may last until the next."""
    if (periods.first != periods.last).any():
        return periods.last
    days, codes = np.unique(periods.first, return_inverse=True)
    return np.append(days[1:] - np.timedelta64(1, "D"), NEVER)[codes]


def node_dates(sample: Sample, name: str, node: Node) -> Dates | None:
    """When a node starts for each row, with NaT where it never does; None if the study does not say.

    A single date holds for every row. A panel's 0/1 column needs no `when`.
    """
    at = ("nodes", name, "when")
    if isinstance(node.when, Span):
        return from_spans([node.when], np.zeros(len(sample), int))
    own = sample.table.get(node.column or name)
    values = numbers(own) if own is not None and (is_number(own) or not is_category(own)) else None
    treated = values == 1 if values is not None and is_binary(values) else None
    if when := node.when or (node.vector and node.vector.start_column(name)):
        dates = dates_in(column(sample.table, when, at), at)
        if treated is not None:
            _require_dated(name, sample.table[when], treated)
        return dates
    periods = period_dates(sample)
    if treated is None or periods is None or sample.time is None:
        return None
    start = first_treated(treated, sample.unit, sample.time)
    row_of_period = np.zeros(sample.time.max() + 1, int)
    row_of_period[sample.time] = np.arange(len(sample))
    dates = periods.take(row_of_period[np.where(np.isfinite(start), start, 0).astype(int)])
    return Dates(*(np.where(np.isfinite(start), days, NEVER) for days in (dates.first, dates.last)))
