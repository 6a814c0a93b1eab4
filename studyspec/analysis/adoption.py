"""When each row's treatment starts, read from the whole sample."""

import numpy as np
import pandas as pd

from studyspec.analysis.cohorts import Timing
from studyspec.analysis.design import plain_period
from studyspec.analysis.terms import term_values
from studyspec.data.absent_periods import absent_starts
from studyspec.data.sample import Sample
from studyspec.data.timing import dates_in, first_treated, period_dates, period_length
from studyspec.data.values import codes, column, is_number, name_rows, numbers
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.adoption import Adoption
from studyspec.spec.dependence import cluster_columns
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.syntax import show
from studyspec.stats.layout import compact, crossed, first_rows, occurs
from studyspec.threads import both


def treatment_timing(analysis: AnalysisPlan, frame: pd.DataFrame, sample: Sample) -> Timing | None:
    """None for a strategy without cohorts. A filter, or a cloud that hides a period, must not move a cohort."""
    if not analysis.strategy.adoption or sample.time is None:
        return None
    treatment = term_values(analysis.formula.treatment, frame, analysis.at("formula"), missing=True)
    if analysis.estimator.switching:
        return _first_changes(treatment, sample)
    treatment = np.sign(np.abs(treatment))  # a dose is refused once the rows are chosen
    groups = _groups(analysis, frame, sample, treatment)
    cohort = first_treated(treatment == 1, groups, sample.time)
    untreated, time = treatment == 0, sample.time
    stops, last_untreated = both(
        lambda: first_treated(untreated & (time > cohort), groups, time),
        lambda: -first_treated(untreated & (time < cohort), groups, -time),
        len(time),
    )
    each = first_rows(groups := compact(groups))
    starts = _starts(cohort[each], last_untreated[each], np.flatnonzero(occurs(sample.time))).take(groups)
    if sample.periods is not None and sample.periods.hasnans:
        unseen = np.isfinite(cohort) & np.isfinite(last_untreated)
        when, at = analysis.nodes[analysis.treatment].when, ("nodes", analysis.treatment, "when")
        stated = absent_starts(sample, frame, when, unseen, at)
        stated = first_treated((last_untreated < stated) & (stated < cohort), sample.unit, stated)
        starts = np.where(np.isfinite(stated), stated, starts)
    return Timing(starts, sample.time >= stops, period_length(sample))


def _first_changes(dose: np.ndarray, sample: Sample) -> Timing:
    """Each unit's cohort is the period in which its (n,) dose is first seen to differ from its first."""
    unit, time = sample.unit, sample.time
    assert time is not None
    is_first = time == first_treated(~np.isnan(dose), unit, time)
    first_dose = np.bincount(unit[is_first], dose[is_first], unit.max() + 1)[unit]
    rises, falls = (first_treated(side, unit, time) for side in (dose > first_dose, dose < first_dose))
    direction = np.where(rises < falls, 1, -1) * (time < np.maximum(rises, falls))
    return Timing(
        np.minimum(rises, falls), np.zeros(len(dose), bool), period_length(sample), first_dose, direction
    )


def settle_timing(
    plan: Plan, analysis: AnalysisPlan, sample: Sample, timing: Timing | None, kept: np.ndarray
) -> AnalysisPlan:
    """The analysis as it runs on the ``kept`` rows, whose treatment may start at several times."""
    if timing is None or sample.time is None or not analysis.strategy.for_staggered:
        return analysis
    starts, time = timing.start[kept], sample.time[kept]
    cohorts = np.searchsorted(np.flatnonzero(occurs(time)), pd.unique(starts[time >= starts]))
    staggered = np.count_nonzero(np.bincount(cohorts)[1:]) > 1
    return analysis.strategy.for_staggered(plan.study.data, analysis) if staggered else analysis


def _starts(first: np.ndarray, last_untreated: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """The groups' cohorts, from the periods in which each is first seen treated and last seen untreated.

    A group whose start falls in a gap of its rows joins the last cohort that is seen to start in that gap, and so
    makes no cohort of its own. One that is treated when first seen started at some unknown time before.
    """
    previous = np.r_[-1, periods][np.searchsorted(periods, first)]
    starts, seen = first.copy(), np.isfinite(first) & (last_untreated == previous)
    hidden = np.flatnonzero(np.isfinite(first) & ~seen)
    if len(hidden):
        known = np.r_[-np.inf, np.unique(first[seen])]
        latest = known[np.searchsorted(known, first[hidden], "right") - 1]
        starts[hidden] = np.where(latest > last_untreated[hidden], latest, first[hidden])
        starts[hidden[np.isinf(last_untreated[hidden])]] = 0
    return starts


def _groups(analysis: AnalysisPlan, frame: pd.DataFrame, sample: Sample, treatment: np.ndarray) -> np.ndarray:
    """(n,) codes of the rows that start treatment together."""
    assert sample.time is not None
    did, name = analysis.spec.section(Adoption), show(analysis.formula.treatment)
    by_date, is_panel = _by_date(analysis, frame, sample), sample.is_panel
    if did and did.group:
        groups = codes(column(frame, did.group, analysis.at("did", "group"))) + 1
        if (mixed := _mixed(groups, sample.time, treatment) & (groups > 0)).any():
            raise invalid_data(
                f"`{name}` differs within one `{did.group}` and period, in {name_rows(frame.index, mixed)}",
                "A group's rows must start treatment together.\nName a finer group.",
                analysis.at("did", "group"),
            )
        return groups
    leaves = (
        is_panel and did is not None and did.changes == "between-means" and _some_leave(sample, treatment)
    )
    if (
        is_panel and analysis.estimator.hazards
    ):  # a park's pixel that is dropped once lost looks never treated
        lost = term_values(analysis.formula.outcome, frame, analysis.at("formula"), missing=True) > 0
        leaves = _some_leave(sample, treatment, lost)
    candidates = [by_date, *([] if is_panel and not leaves else _named(analysis, frame))]
    for groups in (groups for groups in candidates if groups is not None):
        spans_periods = crossed(groups, sample.time).max() >= 1.5 * compact(groups).max() + 1
        are_units = leaves and compact(groups).max() >= sample.unit.max()
        if spans_periods and not are_units and not _mixed(groups, sample.time, treatment).any():
            return groups
    if is_panel and not leaves:
        return sample.unit
    seen = "some units leave before treatment could start" if is_panel else "no unit is seen twice"
    raise invalid_data(
        f"{seen}, and nothing says which untreated rows belong to a group that gets `{name}` later",
        "Add `did: {group: column}`, or give the treatment a `when` column."
        + ("" if is_panel else "\nIf this is a panel, name `unit` under `data`."),
        analysis.at("strategy"),
    )


def _some_leave(sample: Sample, treatment: np.ndarray, lost: np.ndarray | None = None) -> bool:
    """Whether a unit that looks never treated is last seen before some other starts.

    With (n,) ``lost``, whether most of those units' losses until then are their last rows.
    """
    assert sample.time is not None
    start = first_treated(treatment == 1, sample.unit, sample.time)
    last_seen = -first_treated(~np.isnan(treatment), sample.unit, -sample.time)
    latest = start[np.isfinite(start)].max(initial=0)
    if lost is None:
        return bool((last_seen[np.isinf(start)] < latest).any())
    last = (sample.time == last_seen)[(early := lost & np.isinf(start) & (sample.time < latest))]
    return bool(2 * last.sum() > early.sum())


def _by_date(analysis: AnalysisPlan, frame: pd.DataFrame, sample: Sample) -> np.ndarray | None:
    """Codes of the period that the treatment's `when` column falls in, if it has one."""
    when, at = analysis.nodes[analysis.treatment].when, ("nodes", analysis.treatment, "when")
    if not isinstance(when, str) or sample.periods is None:
        return None
    values = column(frame, when, at)
    labels = sample.periods.dropna().infer_objects()
    if is_number(values) and is_number(labels.to_series()) and labels.is_monotonic_increasing:
        starts = numbers(values)
        return np.where(np.nan_to_num(starts) == 0, 0, np.searchsorted(labels, starts) + 1)
    periods = period_dates(sample)
    return np.searchsorted(np.unique(periods.last), dates_in(values, at).first) if periods else None


def _named(analysis: AnalysisPlan, frame: pd.DataFrame) -> list[np.ndarray]:
    """Codes of each column that the analysis names and that might be the group, fixed effects first."""
    formula = analysis.formula
    names = dict.fromkeys((*formula.grouped_by, *formula.names, *cluster_columns(analysis.spec.dependence)))
    own = (analysis.outcome, show(analysis.formula.treatment))
    return [codes(frame[name]) + 1 for name in names if name in frame and name not in own]


def _mixed(groups: np.ndarray, time: np.ndarray, treatment: np.ndarray) -> np.ndarray:
    """The rows whose group has both treated and untreated rows in their period."""
    cells = crossed(groups, time)
    return ((np.bincount(cells, treatment == 1) > 0) & (np.bincount(cells, treatment == 0) > 0))[cells]


def period_rank(sample: Sample, period: int | float | str, at: KeyPath) -> int:
    """The rank of a period as a study file writes it."""
    assert sample.periods is not None
    names = [None if value is None else str(plain_period(value)) for value in sample.periods]
    if str(plain_period(period)) not in names:
        raise invalid_data(
            f"there is no period `{period}`", f"They run from `{names[0]}` to `{names[-1]}`.", at
        )
    return names.index(str(plain_period(period)))
