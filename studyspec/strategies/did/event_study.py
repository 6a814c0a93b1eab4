"""The event study and the effects by cohort, with a simultaneous band and the test of pre-trends."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Literal

import numpy as np
from scipy.special import ndtr

from studyspec.analysis.fit import Fit, LastRegression, Noise
from studyspec.analysis.intervals import effect_interval
from studyspec.errors import StudyError
from studyspec.memory import is_large
from studyspec.results.record import Entries, keyed
from studyspec.seeds import stream
from studyspec.stats.effect import Effect
from studyspec.stats.layout import group_means
from studyspec.stats.variance.interval import Covariance, Interval, correlation, t_interval
from studyspec.stats.variance.joint import band_multiplier, joint_test
from studyspec.strategies.did.aggregation import Aggregate, Aggregation
from studyspec.strategies.did.group_time import DidSample, two_by_twos
from studyspec.strategies.did.lone_clusters import LoneClusters
from studyspec.strategies.did.results import (
    AggregateEstimate,
    CohortEffect,
    CohortEffects,
    EventStudy,
    EventTimeEffect,
    GroupTimeEffect,
)
from studyspec.strategies.did.settings import Did
from studyspec.threads import both, for_each

Estimated = Callable[[Aggregate, int | None], Callable[[float], Interval]]
"""From an aggregate and its event time, which is None for a mean over the treated periods, to its interval by level."""


def aggregations(aggregation: Aggregation, noise: Noise | None) -> Entries:
    """The `event_study` and `cohorts` diagnostics, from an aggregation of the ATT(g, t) with t ≥ g.

    The placebo effects with t < g are added to it here.
    """
    sample = aggregation.sample
    estimated = intervals_of(sample, noise)
    if min(aggregation.by_time) >= 0:
        for each in two_by_twos(sample, before=True):
            aggregation.add(each)
    sample.release_grids()
    means = zip(sorted(aggregation.by_time), aggregation.means(aggregation.by_time), strict=True)
    references = {sample.base(att.cohort) - att.cohort for att in aggregation.effects}
    study, cohorts = both(
        lambda: event_study(sample, means, estimated, references),
        lambda: _cohorts(aggregation, estimated),
        len(sample.design),
    )
    return {**study, **keyed(cohorts)}


def intervals_of(sample: DidSample, noise: Noise | None) -> Estimated:
    """What gives an aggregate its interval."""
    of_members = sample.design.changed(layout=sample.layout)
    scale = (
        None if noise is None or noise.scale is None else np.sqrt(group_means(sample.member, noise.scale**2))
    )
    lone = LoneClusters(sample)

    def plain(mean: Aggregate) -> Interval:
        if np.isnan(mean.estimate):  # a log ratio with a zero in it
            return t_interval(np.nan, np.nan, 1, sample.design.settings.level)
        spread = None if scale is None else mean.contrast * scale
        effect = Effect(mean.estimate, mean.influence, mean.contrast, spread=spread)
        # As in the headline, the treated and the rest each fit a level of their own.
        levels = np.vstack([mean.contrast * mean.treated, mean.contrast * ~mean.treated]).T
        sides = LastRegression(levels, fixed_effects=np.empty((len(levels), 0), int))
        try:
            return lone.widened(mean, effect_interval(of_members, Fit(effect, regression=sides)))
        except StudyError:  # a comparison of single units has an estimate, and no variance
            return t_interval(mean.estimate, np.nan, 1, sample.design.settings.level)

    def estimated(mean: Aggregate, time: int | None) -> Callable[[float], Interval]:
        found = plain(mean)
        widen = noise.allowance(_by_row(sample, mean, time)) if noise and found.std_error > 0 else None

        def at(level: float) -> Interval:
            own = found
            if level != sample.design.settings.level:
                own = t_interval(found.estimate, found.std_error, found.df, level)
            return widen(own, level) if widen else own

        return at

    return estimated


def _by_row(sample: DidSample, mean: Aggregate, time: int | None) -> np.ndarray:
    """(n,) outcome weights, from those of a panel's units.

    A treated unit's weight is spread over its rows at the event time, and taken off its base period. A control's is
    spread over the periods as the treated's are. That is exact for never-treated controls in a balanced panel.
    """
    if not sample.paired:
        return mean.contrast
    member, treated = sample.member, mean.treated[sample.member]
    since, contrast = sample.time - sample.cohort, mean.contrast[member]
    bases = np.append([sample.base(start) for start in sample.starts], -1)
    after = treated & (since >= 0 if time is None else since == time)
    base = treated & (sample.time == bases[np.searchsorted(sample.starts, sample.cohort)])
    shares = after / np.bincount(member, after).clip(min=1)[member] - base
    by_period = np.bincount(sample.time, shares * np.abs(contrast)) / (np.abs(contrast) @ base or 1)
    return contrast * np.where(treated, shares, by_period[sample.time])


def _cohorts(aggregation: Aggregation, estimated: Estimated) -> CohortEffects:
    sample, by_cohort = aggregation.sample, aggregation.by_cohort
    level = sample.design.settings.level
    ranks = {*sample.periods, *(att.cohort for att in aggregation.effects)}
    names = {rank: sample.design.period_name(rank) for rank in ranks}
    cells = [
        (att.cohort, *cell)
        for att in aggregation.effects
        for cell in zip(
            att.periods.tolist(), att.estimate.tolist(), (att.weights > 0).sum(axis=1).tolist(), strict=True
        )
    ]
    return CohortEffects(
        comparison=sample.cohorts.comparison,
        changes="within-units" if sample.paired else "between-means",
        cohorts=tuple(
            CohortEffect(
                cohort=names[cohort],
                units=_units(sample, cohort),
                periods=len(terms.effects),
                **_figures(estimated(mean, None)(level)),
            )
            for (cohort, terms), mean in zip(
                sorted(by_cohort.items()), aggregation.means(by_cohort), strict=True
            )
        ),
        mean_over_units=AggregateEstimate(**_figures(estimated(aggregation.over_units(), None)(level))),
        cells=tuple(
            GroupTimeEffect(cohort=names[cohort], period=names[period], estimate=estimate, treated=count)
            for cohort, period, estimate, count in sorted(cells)
        ),
    )


def _units(sample: DidSample, cohort: int) -> int:
    return len(np.unique(sample.layout.unit[sample.member_cohort == cohort]))


def _figures(found: Interval) -> dict[str, Any]:
    keys = (key for key in AggregateEstimate.model_fields if key != "adjustments" or found.adjustments)
    return {key: getattr(found, key) for key in keys}


def event_study(
    sample: DidSample,
    means: Iterable[tuple[int, Aggregate]],
    estimated: Estimated,
    references: set[int],
    baseline: Literal["base-period", "all-periods"] = "base-period",
) -> Entries:
    """From the aggregate of each event time, in order, and the event times of the cohorts' base periods.

    It has a sup-t band, whose critical value is drawn from the normal with the effects' correlation.

    That value is turned into a pointwise level, and each interval is widened to it at its own degrees of freedom,
    so that one thin period costs the rest nothing.
    """
    spec = sample.design.settings
    keys, by_level, intervals, counts, sizes, columns = [], [], [], [], [], []
    after, (weight, influence, contrast) = 0.0, np.zeros((3, len(sample.layout)))
    treated = np.zeros(len(sample.layout), bool)
    for key, mean, at_level in _with_intervals(sample, means, estimated):
        keys.append(key)
        by_level.append(at_level)
        intervals.append(at_level(spec.level))
        counts.append(mean.rows)
        sizes.append(mean.size)
        if key >= 0:
            after += mean.estimate
            influence += mean.influence
            contrast += mean.contrast
            treated |= mean.treated
        if intervals[-1].std_error > 0:
            columns.append(mean.influence.copy() if sample.paired else _sparse(mean.influence))
            weight += mean.contrast**2 / (mean.contrast @ mean.contrast)
    times, errors = np.array(keys), np.array([found.std_error for found in intervals])
    known, covariance, later = errors > 0, np.outer(errors, errors), int(np.sum(times >= 0))
    level, leads = spec.level, times < -sample.cohorts.anticipation
    p_values = [
        found.p_value for found, lead in zip(intervals, leads, strict=True) if lead and found.std_error == 0
    ]
    mean_after = Aggregate(after / later, 1, 0, influence / later, contrast / later, treated)

    def related() -> np.ndarray | None:
        if not known.any():
            return None
        return correlation(_stacked(columns).T, sample.layout, spec.dependence, weight)

    joint, mean_at = both(related, lambda: estimated(mean_after, None), len(sample.design))
    if joint is not None:
        covariance[np.ix_(known, known)] *= joint
        multiplier = band_multiplier(
            Covariance(joint, np.inf), level, stream(sample.design.seed, "event study")
        )
        level = max(level, 2 * float(ndtr(multiplier)) - 1)
        tested = [found for found, wanted in zip(intervals, leads & known, strict=True) if wanted]
        if tested:
            p_values.append(_all_zero(tested, joint[np.ix_(leads[known], leads[known])]))
    effects = []
    for key, count, found, at in zip(times, counts, intervals, by_level, strict=True):
        band = at(level)
        effects.append(
            EventTimeEffect(
                time=key,
                treated=count,
                band_low=band.conf_low,
                band_high=band.conf_high,
                **_figures(found),
            )
        )
    study = EventStudy(
        effects=tuple(effects),
        reference=max(references),
        references=tuple(sorted(references)),
        baseline=baseline,
        step=sample.cohorts.timing.step,
        covariance=tuple(covariance),
        pre_trend_p_value=min(p_values, default=None),
        mean_after=AggregateEstimate(**_figures(mean_at(spec.level))),
    )
    did = spec.section(Did)
    if not did or not did.sensitivity:
        return keyed(study)
    from studyspec.strategies.did.trend_sensitivity import trend_sensitivity

    df = [found.df for found in intervals]
    return keyed(study, trend_sensitivity(sample.design, did.sensitivity, study, sizes, df))


def _with_intervals(
    sample: DidSample, means: Iterable[tuple[int, Aggregate]], estimated: Estimated
) -> Iterable[tuple[int, Aggregate, Callable[[float], Interval]]]:
    """In two halves at once, if all can be held. Successive times often share their weights, and so most work."""

    def each(
        some: Iterable[tuple[int, Aggregate]],
    ) -> Iterator[tuple[int, Aggregate, Callable[[float], Interval]]]:
        return ((key, mean, estimated(mean, key)) for key, mean in some)

    if not sample.paired or is_large(len(sample.design)):
        return each(means)
    held = list(means)
    halves = each(held[: len(held) // 2]), each(held[len(held) // 2 :])
    return chain.from_iterable(for_each(list, halves, len(sample.design)))


def _sparse(values: np.ndarray) -> Any:
    """(1, n). A row of a cross-section has a part in few of the effects."""
    from scipy.sparse import csr_array

    filled = np.flatnonzero(values != 0).astype(np.int32)
    return csr_array((values[filled], filled, np.array([0, len(filled)], np.int32)), (1, len(values)))


def _stacked(rows: list[Any]) -> Any:
    if isinstance(rows[0], np.ndarray):
        return np.array(rows)
    from scipy.sparse import vstack

    return vstack(rows)


def _all_zero(intervals: list[Interval], related: np.ndarray) -> float:
    """A Wald test where the covariance is well estimated; otherwise Bonferroni's bound."""
    df = min(found.df for found in intervals)
    if df < 4 * len(intervals):
        return min(1.0, len(intervals) * min(found.p_value for found in intervals))
    scale = np.array([found.std_error for found in intervals])
    estimates = np.array([found.estimate for found in intervals])
    return joint_test(estimates, Covariance(related * np.outer(scale, scale), df))
