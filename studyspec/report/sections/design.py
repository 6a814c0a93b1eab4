"""Steps 1 to 4: the question, the graph, what identifies the effect, and how each node is measured."""

from collections.abc import Iterator
from dataclasses import replace

from studyspec.data.files import describe
from studyspec.errors import in_words
from studyspec.report import citations, wording
from studyspec.report.blocks import Code, Context, Facts, Figure, Paragraph, Section, Step, Table
from studyspec.report.content import Content
from studyspec.report.figures.graph import draw_dag
from studyspec.spec.nodes import Node
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.quantities import format_area
from studyspec.spec.syntax import show
from studyspec.wording import listed, rough_distance


def sections(content: Content) -> Iterator[Section]:
    plans = [Context(content, name).plan for name in content.plan.analyses]
    yield _question(content, plans)
    yield from _graphs(content.plan)
    alike: dict[str, list[AnalysisPlan]] = {}
    for plan in plans:
        alike.setdefault(repr(_identification(plan, "")), []).append(plan)
    for same in alike.values():
        yield _identification(same[0], listed(plan.name for plan in same) if len(plans) > 1 else "")
    yield _measures(content.plan)


def _question(content: Content, plans: list[AnalysisPlan]) -> Section:
    study = content.plan.study
    rows = [
        (
            f"`{plan.name}` ({plan.spec.role})",
            f"`{show(plan.formula.treatment)}`",
            f"`{show(plan.formula.outcome)}`",
            wording.sentence(plan.target.meaning).rstrip("."),
        )
        for plan in plans
    ]
    blocks = [
        Paragraph(study.question) if study.question else None,
        Table(("Analysis", "Treatment", "Outcome", "Wanted"), rows)
        if rows
        else Paragraph("The study has no analysis: it measures its nodes and stops."),
    ]
    methods = (
        "The study was declared and run with studyspec, following the protocol for causal inference with Earth "
        f"observation ({citations.PROTOCOL})."
    )
    return Section(Step.QUESTION, "", blocks, methods=methods, citations=[citations.PROTOCOL])


def graph_figures(plan: Plan) -> list[Figure]:
    """The declared graph, or else each different one that a formula implies."""
    graphs: dict[object, list[AnalysisPlan]] = {plan.dag: []} if plan.dag else {}
    for analysis in plan.analyses.values():
        graphs.setdefault(plan.dag or analysis.dag, []).append(analysis)
    figures = []
    for analyses in graphs.values():
        roles = {name: "instrument" for analysis in analyses for name in analysis.instruments}
        roles |= {analysis.outcome: "outcome" for analysis in analyses}
        roles |= {analysis.treatment: "treatment" for analysis in analyses}
        implied = f"The graph implied by the formula of {listed(item.name for item in analyses)}."
        caption = (
            "The declared graph. A missing arrow claims that there is no effect." if plan.dag else implied
        )
        figures.append(draw_dag(plan.dag or analyses[0].dag, caption, nodes=plan.nodes, roles=roles))
    return figures


def _graphs(plan: Plan) -> Iterator[Section]:
    if not (figures := graph_figures(plan)):
        return
    implied = Paragraph(
        "The study declares no graph, so each control is taken to cause both treatment and outcome. The checks "
        "of the graph can find little wrong with one that was made from the formula.",
        caution=True,
    )
    yield Section(Step.GRAPH, "", figures if plan.dag else [implied, *figures])


def _identification(plan: AnalysisPlan, title: str) -> Section:
    adjusted = listed(plan.adjusted_for, 30) or "none"
    effects = listed("^".join(effect) for effect in plan.formula.fixed_effects)
    facts = {
        "Identified by": plan.strategy.title,
        "Controls": adjusted + (", chosen from the graph" if plan.formula.dot else ""),
        "Fixed effects": effects,
        "Instruments": listed(plan.instruments),
        "Rows": plan.spec.where and f"`{plan.spec.where}`",
        "Weights": plan.spec.weights and f"`{plan.spec.weights}`",
    }
    chosen = plan.formula.dot and not plan.dag_implied
    return Section(
        Step.IDENTIFICATION,
        title,
        [Code(str(replace(plan.formula, dot=False))), Facts(facts)],
        methods=f"The controls were chosen from the causal graph ({citations.PEARL})." if chosen else "",
        citations=[citations.PEARL] if chosen else [],
    )


def _how(node: Node) -> str:
    if layer := node.vector:
        what = {
            "inside": "Whether it is inside",
            "distance": "Metres to the nearest of",
            "signed-distance": "Metres, positive inside, to the border of",
            "share": "Its share under",
            "length": "The metres of line that it holds, of",
            "count": "The number that reach it, among",
            "sum": f"The sum of `{layer.column}` over those that reach it, among",
            "attribute": f"The `{layer.column}` that it takes from",
        }
        grown = f", grown by {rough_distance(layer.buffer)}" if layer.buffer else ""
        grown += f", where they adjoin those with `{layer.across}`" if layer.across else ""
        grown += ", averaged over where the displaced unit may truly be" if layer.true_places else ""
        grown += ", dated in the row's own period" if layer.counting == "in-period" else ""
        grown += f", for the season {layer.season.start} to {layer.season.end}" if layer.season else ""
        return f"{what[layer.measure]} the shapes of `{describe(layer.table)}`{grown}"
    if direct := node.direct:
        weighted = f", weighted by `{direct.weights}`" if direct.weights else ""
        value = f"`{direct.value}`" if direct.value else "the band"
        if direct.onnx and direct.onnx.gives == "detections":
            return f"The number of objects that `{describe(direct.onnx.model)}` finds in `{direct.imagery}`"
        if direct.onnx:
            value = f"the class that `{describe(direct.onnx.model)}` maps"
        for codes in direct.classes.values():
            value += f" being {' or '.join(f'{code:g}' for code in codes)}"
        if patch := direct.min_patch:
            of = f" of `{patch.of}`" if patch.of else ""
            within = " within the unit" if patch.within_unit else ""
            value += f", in patches{of} of at least {format_area(patch.area)}{within},"
        if direct.reduce == "area":
            return f"Hectares with {value} in `{direct.imagery}`"
        return f"The {direct.reduce} of {value} over the pixels of `{direct.imagery}`{weighted}"
    indirect = node.indirect
    assert indirect is not None
    if indirect.predictions:
        return f"Predicted elsewhere, in the column `{indirect.predictions}`"
    encoder = indirect.encoder.name if indirect.encoder else "mosaiks"
    source = f"`{encoder}` features of `{indirect.imagery}`"
    source = f"the columns {listed(indirect.features)}" if indirect.features else source
    source += f", with {in_words(indirect.extra_features)}" if indirect.extra_features else ""
    source += f", with the trace of {listed(indirect.erase)} erased" if indirect.erase else ""
    return f"Predicted from {source}" if node.kind == "predicted" else f"Stood in for by {source}"


def _measures(plan: Plan) -> Section:
    measured = {name: node for name, node in plan.nodes.items() if node.measure or node.vector}
    rows = [
        (
            f"`{name}`" + (f" ({node.units})" if node.units else ""),
            "indirect" if node.indirect else "direct",
            _how(node),
            f"`{node.labels.column}`" if node.labels else "none",
        )
        for name, node in measured.items()
    ]
    columns = [name for name, node in plan.nodes.items() if node.kind == "column"]
    latent = [name for name, node in plan.nodes.items() if node.latent]
    blocks = [
        Table(("Node", "Kind", "How", "Labels"), rows)
        if rows
        else Paragraph("Nothing is measured from imagery."),
        Facts({"From the table": listed(columns, 30), "Unobserved": listed(latent, 30)}),
    ]
    encoded = [
        name
        for name, node in measured.items()
        if node.indirect
        and node.indirect.encodes
        and (not node.indirect.encoder or node.indirect.encoder.mosaiks)
    ]
    if not encoded:
        return Section(Step.MEASUREMENT, "", blocks)
    methods = (
        f"Image patches for {listed(encoded)} were encoded as random convolutional features "
        f"({citations.MOSAIKS})."
    )
    return Section(Step.MEASUREMENT, "", blocks, methods=methods, citations=[citations.MOSAIKS])
