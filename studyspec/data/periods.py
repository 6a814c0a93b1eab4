"""The periods of a time column: their order, their spacing and the days that they cover."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from studyspec.data.period_days import dated_days
from studyspec.data.period_labels import Timeline, UnclearPeriods, timeline
from studyspec.data.values import factorized
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.quantities import Span

_SPARSEST = 15
"""Steps for each period that is seen, above which they are separate waves. A month's days in each year make 13."""
_MOST_STEPS = 100_000


@dataclass(frozen=True)
class Periods:
    """One entry for each step from the first period to the last, with None for a period that no row has."""

    labels: pd.Index
    spans: tuple[Span | None, ...] | None
    """None if the labels give no dates."""
    spaced: bool
    """Whether a step is a known length of time. If not, the periods are only in order."""
    dates: np.ndarray | None = field(default=None, compare=False)
    """The date that names each period which some row has, unless the study says what days such a date stands for."""


def rank_periods(
    values: pd.Series, at: KeyPath, length: str | None = None, dated_by: str | None = None
) -> tuple[np.ndarray, Periods]:
    """Each row's step from the first period. Text is never ordered by the alphabet.

    ``length`` is `data.period`, and ``dated_by`` is `data.dated_by`.
    """
    ordered = isinstance(values.dtype, pd.CategoricalDtype) and bool(values.cat.ordered)
    codes, distinct = factorized(values, ordered or values.dtype.kind == "i")
    labels = pd.Index(distinct.tolist()) if distinct.dtype.kind == "O" else distinct
    try:
        line = timeline(labels, length)
    except UnclearPeriods as error:
        if not ordered:
            listed = ", ".join(sorted(map(str, labels))[:4])
            message = f"the order of the periods in `{values.name}` is not clear: {listed}"
            raise invalid_data(message, str(error), at) from None
        line = None
    if line is None or (ordered and (np.diff(line.counts) <= 0).any()):
        line = Timeline(np.asarray(distinct.codes))
    order = np.argsort(line.counts)
    if (same := np.flatnonzero(np.diff(line.counts[order]) == 0)).size:
        first, second = sorted(map(str, labels[order[same[0] : same[0] + 2]]))
        raise invalid_data(
            f"`{first}` and `{second}` in `{values.name}` are the same {length or 'period'}",
            "Give each period one label. For the years of dates, write `year(column)` under `derive`.",
            at,
        )
    if dated_by:
        line = _dated_by(line, order, dated_by, str(values.name))
    gaps = None if length == "wave" else _steps(np.diff(line.counts[order]), line, length is not None)
    steps = np.empty(len(order), np.int64)
    steps[order] = np.arange(len(order)) if gaps is None else np.r_[0, np.cumsum(gaps)]
    of_step = np.full(steps.max() + 1, -1)
    of_step[steps] = np.arange(len(steps))
    if of_step.min() < 0:
        labels = pd.Index([*labels, None], dtype=object)
    spans = None if line.spans is None else tuple(line.spans[i] if i >= 0 else None for i in of_step)
    ranks = codes if np.array_equal(steps, np.arange(len(steps))) else steps[codes]
    dates = None if line.dates is None else line.dates[order]
    return ranks, Periods(labels[of_step], spans, gaps is not None or length == "wave", dates)


def _dated_by(line: Timeline, order: np.ndarray, dated_by: str, name: str) -> Timeline:
    days = None if line.dates is None else dated_days(line.dates[order], dated_by == "last-day")
    if days is None:
        raise invalid_data(
            f"`dated_by` needs dates that keep a step, such as a week or a year, and `{name}` has none",
            "Remove it. For imagery, name each period's first and last day: `window: {start: column, end: column}`.",
            ("data", "dated_by"),
        )
    first, last = (own[np.argsort(order)].tolist() for own in days)
    return replace(line, spans=[*map(Span, first, last)], dates=None)


def _steps(gaps: np.ndarray, line: Timeline, declared: bool) -> np.ndarray | None:
    """The gaps between periods as whole steps; None if they have no common step.

    A step is the declared length, or else the shortest gap. Counts of days are seldom exact, as months, dekads and
    16-day composites show, so gaps of a week or more may also be near multiples of the usual one.
    """
    if not len(gaps):
        return gaps.astype(np.int64)
    if line.unit is None:
        return None
    usual = np.quantile(gaps, 0.5, method="lower")
    tries = [(line.unit, 1e-3)] if declared else [(gaps.min(), 1e-3)]
    if not declared and line.in_days and usual >= 7:
        tries.insert(0, (usual, 0.4 if usual < 28 else 0.12))
    for step, slack in tries:
        steps = np.round(gaps / step)
        most = _MOST_STEPS if declared else _SPARSEST * (len(gaps) + 1)
        if steps.min() >= 1 and steps.sum() <= most and np.abs(gaps / step - steps).max() <= slack:
            return steps.astype(np.int64)
    return None
