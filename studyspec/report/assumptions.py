"""What each estimate assumes, and whether that was tested, cannot be, or was waived."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from studyspec.analysis.arms import treated_rows
from studyspec.report import glossary, wording
from studyspec.report.blocks import Assumption, Context, Section
from studyspec.report.content import Content
from studyspec.report.findings import findings_about
from studyspec.wording import listed

_ORDER = ("doubtful", "waived", "untestable", "not tested", "tested")


def _standing(context: Context) -> list[Assumption]:
    """What every analysis of its kind assumes."""
    plan, entry = context.plan, context.results
    nodes = {name: plan.nodes[name] for name in plan.formula.names}
    made = list(plan.strategy.assumptions(plan))
    if not plan.spec.allows_spillover:
        statement = "One unit's treatment does not change another's outcome."
        made.append(Assumption(statement, "untestable", "", "spillover"))
    if not plan.dag_implied:
        evidence = "The data can contradict some of its missing arrows, but not confirm it."
        made.append(Assumption("The declared graph is right.", "untestable", evidence, "dag-contradicted"))
    if plan.adjusted_for:
        evidence = "No graph says so." if plan.dag_implied else "The graph agrees, but cannot prove it."
        made.append(
            Assumption("No control is caused by the treatment.", "untestable", evidence, "bad-control")
        )
    if any(nodes[name].imagery for name in plan.adjusted_for):
        statement = "The imagery of the controls was taken before treatment."
        made.append(Assumption(statement, "tested", "Its dates were compared.", "post-treatment-imagery"))
    if plan.proxies:
        statement = f"The image features capture all of {listed(plan.proxies)}."
        made.append(Assumption(statement, "untestable", "", "proxy-confounder"))
    for name, node in nodes.items():
        if node.direct and not (node.labels or node.states_line):
            made.append(
                Assumption(f"The pixels measure `{name}` without error.", "untestable", "It has no labels.")
            )
        if node.indirect and node.indirect.predictions and node.labels:
            statement = f"The model behind `{name}` never saw its labels."
            made.append(Assumption(statement, "untestable", "It is the authors' word.", "labels-in-training"))
        if (node.kind == "predicted" or node.states_line) and not node.labels:
            statement = f"The error in predicting `{name}` is unrelated to the rest of the analysis."
            made.append(Assumption(statement, "untestable", "It has no labels.", "uncorrected-prediction"))
    if any(node.reads_pixels for node in nodes.values()):
        cloud = Assumption(
            "Cloud and gaps in the imagery are unrelated to the treatment.",
            "tested",
            "Usable pixels were compared between the arms.",
            "differential-missingness",
        )
        compared = treated_rows(plan, context.content.fits.data) is not None
        made.append(
            cloud if compared else replace(cloud, status="not tested", evidence="It has no two arms.")
        )
    statement = "Errors depend on each other no more than the interval allows."
    evidence = f"The interval {glossary.variance(entry.method)[0]}."
    made.append(Assumption(statement, "untestable", evidence, "residual-autocorrelation"))
    return made


def _judged(assumption: Assumption, content: Content, analysis: str | None) -> Assumption:
    """With the status and the evidence that its check gives it."""
    said = [item for item in findings_about(content, analysis) if item.check == assumption.check]
    if raised := [item for item in said if item.severity != "note" and not item.waived]:
        return replace(assumption, status="doubtful", evidence=wording.sentence(raised[0].message))
    if waived := [item.waived for item in said if item.waived]:
        return replace(assumption, status="waived", evidence=waived[0])
    skipped = [item for item in content.results.not_evaluated if item.check == assumption.check]
    if skipped and assumption.status == "tested":
        return replace(assumption, status="not tested", evidence=wording.sentence(skipped[0].why))
    return assumption


def all_assumptions(
    content: Content, sections: Mapping[str | None, Sequence[Section]]
) -> list[tuple[Assumption, list[str]]]:
    """Each assumption once, the least secure first, with the analyses that make it unless all do."""
    makers: dict[Assumption, list[str]] = {}
    estimated = list(filter(None, sections))
    for name, own in sections.items():
        made = _standing(Context(content, name)) if name in estimated else []
        made += [assumption for section in own for assumption in section.assumptions]
        for assumption in dict.fromkeys(_judged(item, content, name) for item in made):
            makers.setdefault(assumption, []).extend([name] if name else [])
    ordered = sorted(makers, key=lambda assumption: _ORDER.index(assumption.status))
    return [
        (assumption, [] if makers[assumption] == estimated else makers[assumption]) for assumption in ordered
    ]
