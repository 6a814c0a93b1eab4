"""A randomized analysis's balance, attrition and randomization test."""

from collections.abc import Iterator
from dataclasses import replace

from studyspec.estimators.adjusted.report import balance_section
from studyspec.report import wording
from studyspec.report.blocks import (
    Assumption,
    Block,
    Citation,
    Context,
    Line,
    Paragraph,
    Part,
    Section,
    Step,
    Table,
)
from studyspec.report.findings import findings_about
from studyspec.strategies.randomized.results import Comparison, Experiment, LeeBounds
from studyspec.strategies.randomized.settings import Assignment
from studyspec.wording import counted

_CHECK = "differential-attrition"
_LEE = Citation(
    "Lee",
    2009,
    "Training, wages, and sample selection: estimating sharp bounds on treatment effects",
    "Review of Economic Studies 76(3)",
)
_IMBENS_MANSKI = Citation(
    "Imbens and Manski",
    2004,
    "Confidence intervals for partially identified parameters",
    "Econometrica 72(6)",
)


def sections(experiment: Experiment, context: Context) -> list[Section]:
    found = []
    if effect := experiment.intention_to_treat:
        text = (
            f"The effect of being assigned `{experiment.assigned}`, whether or not it was taken up, was "
            f"{wording.with_bounds(effect, effect)}."
        )
        found.append(Section(Step.ESTIMATION, "Intention to treat", [Paragraph(text)], answer=text))
    for name, compared in (experiment.arms or {"": experiment}).items():
        suffix = f": {name}" if name else ""
        found.append(_section(compared, name or experiment.assigned or "", suffix, context))
        if compared.balance and (balance := balance_section(compared.balance, context)):
            found.append(replace(balance, title=balance.title + suffix))
    return found


def _bounded(bounds: LeeBounds, context: Context) -> str:
    lower, upper, low, high = map(
        wording.number, (bounds.lower, bounds.upper, bounds.conf_low, bounds.conf_high)
    )
    return f"{lower} to {upper} ({wording.level(context.results.level)} interval {low} to {high})"


def _is_unequal(context: Context) -> bool:
    return any(item.check == _CHECK for item in findings_about(context.content, context.plan.name))


def _section(compared: Comparison, name: str, suffix: str, context: Context) -> Section:
    attrition, of = compared.attrition, f" of `{name}`" if name else ""
    rows = [
        (label, arm.assigned, arm.lost, wording.percent(arm.lost / arm.assigned, 1))
        for label, arm in (("treated", attrition.treated), ("untreated", attrition.untreated))
    ]
    caption = "Rows are lost for want of an outcome, or of another value that the analysis needs."
    blocks: list[Block] = [Table(("Arm", "Assigned", "Lost", "Share lost"), rows, caption)]
    assumptions, methods, citations, caveat = [], [], [], ""
    if gap := attrition.gap:
        evidence = (
            f"The losses{of} differ by {100 * gap.estimate:.1f} points (p {wording.p_equals(gap.p_value)})."
        )
        statement = "The rows that were lost are like those that stayed, in each arm."
        assumptions.append(Assumption(statement, "untestable", evidence, _CHECK))
        blocks.append(Paragraph(evidence, caution=_is_unequal(context)))
        if _is_unequal(context):
            caveat = "The arms lost different shares of their rows, which can undo the randomization."
    if bounds := attrition.lee_bounds:
        text = (
            f"Among the rows that would be seen in either arm, the mean effect{of} lies within "
            f"{_bounded(bounds, context)}, if assignment moved every row's chance of being seen the same way."
        )
        blocks.append(Paragraph(text))
        caveat = caveat and f"{caveat} {text}"
        methods.append(
            f"The effect{of} was bounded by trimming {wording.percent(bounds.trimmed_share, 1)} of the "
            f"{bounds.trimmed_arm} rows from either end ({_LEE}), with the interval of {_IMBENS_MANSKI.authors} "
            f"({_IMBENS_MANSKI.year})."
        )
        citations += [_LEE, _IMBENS_MANSKI]
    if test := compared.randomization:
        methods.append(
            f"A randomization test that no unit was affected{of.replace(' of', ' by', 1)}, on {test.draws:,} new "
            f"assignments of {counted(test.units, 'unit')}, gave p {wording.p_equals(test.p_value)}."
        )
        blocks.append(Paragraph(methods[-1]))
    elif context.plan.spec.section(Assignment) and context.plan.corrected:
        blocks.append(
            Paragraph("There is no randomization test, since a corrected value depends on its row's arm.")
        )
    title = f"The experiment{suffix}"
    return Section(Step.ESTIMATION, title, blocks, assumptions, " ".join(methods), citations, caveat)


def lines(experiment: Experiment, context: Context) -> Iterator[Line]:
    if experiment.intention_to_treat:
        yield "intention to treat", experiment.intention_to_treat
    for name, compared in (experiment.arms or {"": experiment}).items() if _is_unequal(context) else ():
        if bounds := compared.attrition.lee_bounds:
            yield f"Lee bounds {name}".strip() + f": {_bounded(bounds, context)}"


PARTS = (Part(Experiment, sections, "analysis", lines),)
