"""How strong a hidden confounder must be to overturn the result, and what the refuters found."""

from math import inf, isfinite

from studyspec.extensions.sensitivity.results import ConfounderBound, Refutations, Sensitivity
from studyspec.report import terminal, wording
from studyspec.report.blocks import Citation, Context, Paragraph, Part, Section, Step, Table
from studyspec.wording import counted, listed

_BOUND = Citation(
    "Chernozhukov et al.",
    2022,
    "Long story short: omitted variable bias in causal machine learning",
    "NBER 30302",
)
_BENCHMARKS = Citation(
    "Cinelli and Hazlett",
    2020,
    "Making sense of sensitivity: extending omitted variable bias",
    "Journal of the Royal Statistical Society B 82(1)",
)
_DOWHY = Citation(
    "Sharma and Kiciman", 2020, "DoWhy: an end-to-end library for causal inference", "arXiv:2011.04216"
)
_SHOWS = {
    "placebo-treatment": "a shuffled treatment has no effect",
    "dummy-outcome": "a shuffled outcome shows no effect",
    "random-common-cause": "a control of pure noise changes nothing",
    "data-subset": "no fifth of the units decides the result",
}


def sensitivity_section(sensitivity: Sensitivity, context: Context) -> Section:
    plan, bound = context.plan, sensitivity.bound
    assigned = "the instrument" if plan.strategy.instrumented else f"`{plan.treatment}`"
    strength = (
        f"To bring the estimate to zero, a hidden confounder must explain "
        f"{wording.percent(sensitivity.robustness_value, 1)} of the variation that is left in both {assigned} and "
        f"`{plan.outcome}`. "
    )
    if needed := sensitivity.robustness_value_of_interval:
        strength += f"To bring the interval to zero, it must explain {wording.percent(needed, 1)}."
    else:
        strength += "The interval holds zero already."
    if plan.outcome in plan.corrected:
        strength += " These shares count the correction's noise as variation, so they err on the low side."
    if sensitivity.on_predictions:
        strength += (
            " They are rough, since they were computed with predictions for the treatment or a control."
        )
    rows = [
        (
            f"{row.times:g} × `{row.benchmark}`",
            wording.percent(row.treatment_share, 1),
            wording.percent(row.outcome_share, 1),
            _widened(row),
            row.times_to_overturn if isfinite(row.times_to_overturn) else inf,
        )
        for row in (*([bound] if bound else []), *sensitivity.benchmarks)
    ]
    header = (
        "As strong as",
        "Share of treatment",
        "Share of outcome",
        "Interval",
        "Multiple that reaches zero",
    )
    caveat = ""
    if bound:
        caveat = (
            f"If the image features miss {wording.percent(bound.times)} as much of {listed(plan.proxies)} "
            f"as they capture, the effect could be {_widened(bound)}. The data cannot show how much they miss."
        )
    return Section(
        Step.ESTIMATION,
        "Hidden confounding",
        [
            Paragraph(strength),
            Table(header, rows, "The interval is widened by the most that such a confounder could bias it.")
            if rows
            else None,
        ],
        methods=f"Bias from hidden confounding was bounded ({_BOUND}) against observed benchmarks ({_BENCHMARKS}).",
        citations=[_BOUND, _BENCHMARKS],
        caveat=caveat,
    )


def _widened(row: ConfounderBound) -> str:
    return (
        wording.bounds(wording.BareInterval(None, row.conf_low, row.conf_high))
        if isfinite(row.conf_high - row.conf_low)
        else "any value"
    )


def sensitivity_lines(sensitivity: Sensitivity, context: Context) -> list[str]:
    if (bound := sensitivity.bound) is None:
        return []
    ends = terminal.ends(wording.BareInterval(None, bound.conf_low, bound.conf_high))
    return [f"if the image features miss {bound.times:g} times the confounding that they capture: {ends}"]


def refuters_section(refutations: Refutations, context: Context) -> Section:
    rows = [
        (
            f"`{name}`",
            _SHOWS[name],
            row.expected,
            row.mean,
            f"{row.missed} of {row.draws}",
            row.passed,
        )
        for name, row in refutations.root.items()
    ]
    failed = [name for name, row in refutations.root.items() if not row.passed]
    limit = "Refuters can expose an unstable estimator. They cannot detect confounding: a biased estimate passes too."
    return Section(
        Step.ESTIMATION,
        "Refuters",
        [
            Table(
                ("Refuter", "Asks whether", "Expected", "Mean found", "Intervals that miss", "Passed"), rows
            ),
            Paragraph(limit, caution=True),
        ],
        methods=f"The estimator's stability was probed with {counted(len(rows), 'refuter')} "
        f"of studyspec's own, modelled on DoWhy's ({_DOWHY}).",
        citations=[_DOWHY],
        caveat=f"The estimate failed {listed(failed)}, so it may be unstable." if failed else "",
    )


PARTS = (
    Part(Sensitivity, sensitivity_section, "analysis", sensitivity_lines),
    Part(Refutations, refuters_section, "analysis"),
)
