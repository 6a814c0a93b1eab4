"""What time imagery shows, and how that stands to the start of a treatment.

A function that takes ``data`` judges each row when it is given them, and from the study alone when it is None.
"""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING

import numpy as np

from studyspec.analysis.arms import final_rows, treated_rows
from studyspec.analysis.evidence import Data
from studyspec.findings import KeyPath
from studyspec.spec.imagery import Window
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.quantities import Period, Span
from studyspec.wording import counted

if TYPE_CHECKING:
    from studyspec.data.timing import Dates

Bounds = tuple[date | None, date | None]
"""A first and a last day; None where it is not known."""

NEEDS_DATA = "needs the data"
_DAY = timedelta(days=1)


def declared_bounds(plan: Plan, entry: str) -> Bounds:
    """The days of an entry's window, where the study alone fixes them."""
    window = plan.study.imagery[entry].window
    if not isinstance(window, Window) or not window.anchor:
        return plan.study.imagery[entry].span
    if not isinstance(when := plan.nodes[window.anchor].when, Span):
        return None, None
    gap, length = window.gap or Period(), window.length or Period()
    if window.before:
        return length.shift(edge := gap.shift(when.first, -1), -1), edge - _DAY
    return (edge := gap.shift(when.last + _DAY)), length.shift(edge) - _DAY


def row_dates(plan: Plan, data: Data, entry: str) -> "Dates | None":
    """Each row's window, with the dates of its scenes where that leaves an end open."""
    from studyspec.data.timing import Dates
    from studyspec.imagery.windows import row_windows

    window, read = row_windows(plan, data.sample, entry), data.measured.readings.coverage.get(entry)
    if window is None or read is None:
        return window or (Dates(read.first, read.last) if read else None)
    ends = ((window.first, read.first), (window.last, read.last))
    return Dates(*(np.where(np.isnat(declared), seen, declared) for declared, seen in ends))


def outer_bounds(plan: Plan, data: Data | None, entry: str) -> Bounds:
    """The first and last day that an entry shows of any row."""
    if data is None or (dates := row_dates(plan, data, entry)) is None:
        return declared_bounds(plan, entry)
    return _outer(dates)


def period_bounds(data: Data) -> Bounds:
    """The first and last day of a panel."""
    from studyspec.data.timing import period_dates

    periods = period_dates(data.sample)
    return _outer(periods) if periods else (None, None)


def _outer(dates: "Dates") -> Bounds:
    return np.fmin.reduce(dates.first).item(), np.fmax.reduce(dates.last).item()


def dates_may_follow(plan: Plan, entry: str) -> bool:
    """Whether the data can tell more of an entry's dates than the study does."""
    imagery = plan.study.imagery[entry]
    varies = imagery.window == "period" or bool(
        getattr(imagery.window, "anchor", None) or imagery.window_columns
    )
    return not all(declared_bounds(plan, entry)) and (varies or imagery.scenes is not None)


def window_at(plan: Plan, node: str) -> KeyPath:
    entry = plan.nodes[node].imagery
    return ("imagery", entry, "window") if entry else plan.node_at(node, "when")


def treatment_starts(plan: Plan, data: Data, analysis: AnalysisPlan) -> "Dates | None":
    """For each row of the sample; NaT for the untreated, and for rows that the analysis leaves out."""
    from studyspec.data.timing import NEVER, Dates, node_dates

    starts = node_dates(data.sample, analysis.treatment, plan.nodes[analysis.treatment])
    if starts is None:
        return None
    judged = final_rows(plan, data, [analysis.name])
    if (treated := treated_rows(analysis, data)) is not None:
        judged &= treated == 1
    return Dates(np.where(judged, starts.first, NEVER), np.where(judged, starts.last, NEVER))


def undated_treatment(plan: Plan, data: Data | None, analysis: AnalysisPlan) -> str:
    """Why the start of the treatment is not known."""
    node = plan.nodes[analysis.treatment]
    in_table = node.when or plan.study.data.time or (node.vector and node.vector.date)
    return NEEDS_DATA if in_table and data is None else f"`{analysis.treatment}` has no `when`"


@dataclass(frozen=True)
class Clash:
    """Imagery that ends on the wrong side of a treatment's start, with the dates of the worst unit."""

    last: date | None = None
    """None for a window that is relative to the treatment."""
    start: date | None = None
    units: int | None = None
    """How many treated units it holds for, and of how many, where their dates differ."""
    of: int | None = None

    @property
    def extent(self) -> str:
        return f", for {self.units:,} of {counted(self.of, 'treated unit')}" if self.of else ""

    def to_dict(self) -> dict[str, object]:
        return {
            key: value if isinstance(value, int) else str(value) for key, value in vars(self).items() if value
        }


def clash(
    plan: Plan, data: Data | None, analysis: AnalysisPlan, node: str, *, late: bool, entry: str | None = None
) -> Clash | str | None:
    """Whether a node's imagery ends on or after the treatment's first day (``late``), or else before it.

    Text says why that cannot be judged. ``entry`` is judged in place of the node's own.
    """
    entry, own = entry or plan.nodes[node].imagery, plan.nodes[node].when
    window = plan.study.imagery[entry].window if entry else None
    if isinstance(window, Window) and window.anchor == analysis.treatment:
        return Clash() if bool(window.after) == late else None
    last = declared_bounds(plan, entry)[1] if entry else own.last if isinstance(own, Span) else None
    when = plan.nodes[analysis.treatment].when
    if last and isinstance(when, Span):
        return Clash(last, when.first) if (last >= when.first) == late else None
    undated = f"the imagery `{entry}` has no `window`" if entry else f"`{node}` names no `imagery`"
    if not last and not (entry and dates_may_follow(plan, entry)):
        return undated
    if data is None:
        return NEEDS_DATA if isinstance(when, Span) else undated_treatment(plan, data, analysis)
    if (starts := treatment_starts(plan, data, analysis)) is None:
        return undated_treatment(plan, data, analysis)
    return _row_clash(data, row_dates(plan, data, entry) if entry else None, last, starts, late, undated)


def _row_clash(
    data: Data, shown: "Dates | None", last: date | None, starts: "Dates", late: bool, undated: str
) -> Clash | str | None:
    ends = shown.last if shown else np.full(len(data.sample), last, "datetime64[D]")
    if np.isnat(ends).all():
        return undated
    days = (ends - starts.first) / np.timedelta64(1, "D")
    wrong = days >= 0 if late else days < 0
    if not wrong.any():
        return None
    worst = np.argmax(np.where(wrong, np.abs(days), -1))
    units = [
        int(np.count_nonzero(np.bincount(data.sample.unit[rows])))
        for rows in (wrong, ~np.isnat(starts.first))
    ]
    return Clash(ends[worst].item(), starts.first[worst].item(), *units)
