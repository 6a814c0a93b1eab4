"""The event study, and the effects by cohort."""

import numpy as np

from studyspec.errors import in_words
from studyspec.report import wording
from studyspec.report.blocks import (
    Assumption,
    Block,
    Citation,
    Context,
    Facts,
    Paragraph,
    Part,
    Section,
    Step,
    Table,
)
from studyspec.report.figures import charts
from studyspec.report.figures.charts import Rule, Series
from studyspec.strategies.did.results import CohortEffects, EventStudy, Hazards, TrendBounds, TrendSensitivity
from studyspec.strategies.did.settings import asks_for_learning

_DOUBLY_ROBUST = Citation(
    "Sant'Anna and Zhao",
    2020,
    "Doubly robust difference-in-differences estimators",
    "Journal of Econometrics 219(1)",
)
_CROSS_FITTED = Citation(
    "Chang",
    2020,
    "Double/debiased machine learning for difference-in-differences models",
    "The Econometrics Journal 23(2)",
)
_HONEST = Citation(
    "Rambachan and Roth",
    2023,
    "A more credible approach to parallel trends",
    "Review of Economic Studies 90(5)",
)
_CHANGES = {"within-units": "within units", "between-means": "between the means of cross-sections"}


def event_study(value: EventStudy, context: Context) -> Section:
    entry, p_value, effects = context.results, value.pre_trend_p_value, value.effects
    level = wording.level(entry.level)
    points = [(effect.time, effect.estimate, effect.band_low, effect.band_high) for effect in effects]
    references, counts = value.references or (value.reference,), _counted_in(value.step)
    bases = [(time, 0.0, np.nan, np.nan) for time in set(references) - {effect.time for effect in effects}]
    time, estimate, low, high = np.array(sorted([*points, *bases])).T
    base = in_words(map(wording.number, references), "or")
    series = [
        Series(time[part], estimate[part], label, "points", low[part], high[part])
        for label, part in (("Before", time < 0), ("After", time >= 0))
    ]
    measured = "from the last untreated period"
    if value.baseline == "all-periods":
        base += " before the start, and from its mean over all untreated periods after it"
        measured = f"from all untreated periods, and those before it {measured}"
    elif len(references) > 1:
        base += ", by cohort"
    scale = (
        " (log ratio)" if context.plan.spec.family == "poisson" and entry.estimand == "coefficient" else ""
    )
    change = (
        " Units whose treatment fell count with the opposite sign."
        if context.plan.estimator.switching
        else ""
    )
    figure = charts.plot(
        series,
        f"The gap between the treated and their controls, from its value at {base}.{change} "
        f"The whiskers are a {level} band for all periods at once.",
        x=f"{counts} since the start",
        y=f"Effect on {entry.outcome}{scale}",
        rules=[Rule(y=0), Rule(x=-0.5)],
    )
    rows = [
        (
            effect.time,
            effect.treated,
            wording.estimate(effect, like=entry),
            wording.bounds(effect, entry),
            wording.bounds(wording.BareInterval(None, effect.band_low, effect.band_high), entry),
        )
        for effect in effects
    ]
    mean = value.mean_after
    facts = {
        "Mean over the periods since the start": wording.with_bounds(mean),
        "Test of parallel trends before it": None if p_value is None else f"p {wording.p_equals(p_value)}",
    }
    evidence = (
        "The event study has no two periods before it to compare."
        if p_value is None
        else f"A joint test gives a p-value of {wording.p_value(p_value)}. It can miss a trend that matters."
    )
    statement = f"`{entry.outcome}` moved in parallel before treatment."
    return Section(
        Step.ESTIMATION,
        "Event study",
        [
            figure,
            Table((f"{counts} since", "Treated rows", "Estimate", f"{level} interval", "Band"), rows),
            Facts(facts),
        ],
        assumptions=[
            Assumption(statement, "not tested" if p_value is None else "tested", evidence, "pre-trend")
        ],
        methods=f"Effects by time since treatment were measured {measured}, with a joint band.",
    )


def _counted_in(step: str) -> str:
    """What event time counts, for a heading."""
    count, _, name = step.rpartition(" ")
    if step == "wave":
        return "Waves (unevenly spaced)"
    return f"{name.capitalize()}s" if count in ("", "1") else f"Periods of {step}"


def trend_sensitivity(value: TrendSensitivity, context: Context) -> Section:
    effect = "the mean effect" if value.time is None else f"the effect at event time {value.time}"
    level, relative, smooth = wording.level(context.results.level), value.relative_magnitude, value.smoothness

    def shown(bounds: TrendBounds, axis: str, meaning: str) -> list[Block | None]:
        bound, low, high = np.array(
            [(each.bound, each.conf_low, each.conf_high) for each in bounds.intervals]
        ).T
        caption = f"The {level} interval for {effect}, if {meaning}."
        series = Series(bound, (low + high) / 2, "", "points", low, high)
        rows = [
            (each.bound, wording.bounds(wording.BareInterval(None, each.conf_low, each.conf_high), value))
            for each in bounds.intervals
        ]
        return [
            charts.plot(
                [series], caption, x=axis, y=f"Effect on {context.results.outcome}", rules=[Rule(y=0)]
            ),
            Table((axis, f"{level} interval"), rows),
        ]

    if relative.breakdown == 0:
        by_steps = f"The interval for {effect} holds zero even under parallel trends."
    elif np.isfinite(relative.breakdown):
        by_steps = (
            f"The interval for {effect} holds zero once the gap between the arms may move "
            f"{wording.number(relative.breakdown, 2)} times as much in a period as it ever did before treatment."
        )
    else:
        by_steps = f"The gap did not move before treatment, so no multiple of its steps overturns {effect}."
    by_bends = (
        f"Allowing for a straight trend, it holds zero once the slope may change by "
        f"{wording.number(smooth.breakdown, 2)} a period."
        if smooth.breakdown
        else "It holds zero if the earlier trend is carried on in a straight line."
    )
    return Section(
        Step.ESTIMATION,
        "If trends were not parallel",
        [
            Paragraph(f"{by_steps} {by_bends}"),
            Facts({"Under parallel trends": wording.with_bounds(value)}),
            *shown(
                relative,
                "Relative magnitude",
                "no later step of the gap exceeds that multiple of the largest earlier one",
            ),
            *shown(
                smooth,
                "Smoothness",
                "the gap's slope changes by no more than that from one period to the next",
            ),
        ],
        methods=f"Departures from parallel trends were bounded by their relative magnitude and smoothness ({_HONEST}).",
        citations=[_HONEST],
        caveat=by_steps if relative.breakdown else "",
    )


def cohorts(value: CohortEffects, context: Context) -> Section:
    rows = [
        (
            str(cohort.cohort),
            cohort.units,
            cohort.periods,
            wording.estimate(cohort),
            wording.bounds(cohort),
        )
        for cohort in value.cohorts
    ]
    header = (
        "Start",
        "Units",
        "Periods after",
        "Mean effect",
        f"{wording.level(context.results.level)} interval",
    )
    mean, controls = value.mean_over_units, "the " + value.comparison.replace("-", " ")
    facts = {
        "Controls": controls,
        "Changes": _CHANGES[value.changes],
        "Mean over the treated units": wording.with_bounds(mean),
    }
    methods = f"Changes were taken {_CHANGES[value.changes]}, and compared with those of {controls}"
    plan, citations = context.plan, []
    if "learner" in plan.estimator.keys and context.has_covariates:
        methods += f", with a doubly robust adjustment ({_DOUBLY_ROBUST})"
        citations.append(_DOUBLY_ROBUST)
        if plan.proxies or asks_for_learning(plan.spec):
            methods += (
                f". Its two models were cross-fitted ({_CROSS_FITTED}) and, in a step of studyspec's own, their "
                "predictions entered its logit and regression as covariates"
            )
            citations.append(_CROSS_FITTED)
    return Section(
        Step.ESTIMATION,
        "Cohorts",
        [Table(header, rows), Facts(facts)],
        methods=f"{methods}.",
        citations=citations,
    )


def hazards(value: Hazards, context: Context) -> Section:
    rows = [
        (
            str(cell.cohort),
            str(cell.period),
            cell.at_risk,
            wording.percent(cell.share_lost, 2),
            wording.percent(cell.share_if_untreated, 2),
            cell.effect_on_loss,
        )
        for cell in value.cells
    ]
    header = "Start", "Period", "At risk", "Lost", "Lost if untreated", "Effect on the loss"
    read = "as 1 from the loss on" if value.outcome == "cumulative" else "as each period's own loss"
    methods = (
        f"Each cohort's untreated hazard was that of its controls, at the "
        f"{'gap' if value.assumed == 'parallel' else 'ratio'} that the two had before treatment, and gave what it "
        "would have had left in each period."
    )
    table = Table(header, rows, f"`{context.results.outcome}` was read {read}.")
    return Section(Step.ESTIMATION, "Hazards", [table], methods=methods)


PARTS = (
    Part(Hazards, hazards, "diagnostics"),
    Part(EventStudy, event_study, "diagnostics"),
    Part(TrendSensitivity, trend_sensitivity, "diagnostics"),
    Part(CohortEffects, cohorts, "diagnostics"),
)
