"""From a Study to its Plan: every node, default and `.` resolved, without opening any file."""

from dataclasses import replace

from studyspec.errors import StudyError, did_you_mean, invalid_study
from studyspec.findings import KeyPath
from studyspec.methods import METHODS, all_strategies
from studyspec.pipeline.dot import resolve_dot
from studyspec.spec.bands import check_entry_names
from studyspec.spec.class_nodes import with_class_nodes
from studyspec.spec.cross_references import require_known_names, require_usable_terms
from studyspec.spec.dag import Dag, combine, make_dag
from studyspec.spec.estimator_choice import require_keys, settle_method
from studyspec.spec.formula import Declaration, Formula, parse_formula, word
from studyspec.spec.nodes import Node
from studyspec.spec.plan import AnalysisPlan, Plan, Strategy
from studyspec.spec.study import BaseStudy
from studyspec.spec.syntax import Variable, show, variables
from studyspec.spec.validation import validate
from studyspec.strategies.randomized.encouragement import with_random_instrument
from studyspec.strategies.randomized.settings import Assignment

_COLUMN = Node()
_OF_THE_NODE = ("when", "scale", "sensitive", "units")


def make_plan(study: BaseStudy) -> Plan:
    """Raises StudyError for a study whose parts do not fit together."""
    formulas = {name: _formula(study, name) for name in study.analyses}
    nodes = dict(study.nodes)
    for name, formula in formulas.items():
        at = ("analyses", name, "formula")
        for declaration in formula.declarations:
            node = _declared_node(declaration, study, at)
            if nodes.setdefault(declaration.name, node) != node:
                raise invalid_study(
                    f"`{show(declaration.call)}` declares `{declaration.name}`, which already means something else",
                    "Give it its own name, with `name=`.",
                    at,
                )
    named = [name for formula in formulas.values() for name in formula.names]
    nodes = with_class_nodes(nodes, [*named, *(combine(study.dag, ()).nodes if study.dag else ())])
    dag = combine(study.dag, (name for name, node in nodes.items() if node.latent)) if study.dag else None
    for name in dag.latent if dag else ():
        if not nodes.setdefault(name, Node(latent=True)).latent:
            raise invalid_study(f"`{name}` is latent in the `dag`, but not under `nodes`", at=("nodes", name))
    for name in (
        *(dag.nodes if dag else ()),
        *(name for formula in formulas.values() for name in formula.names),
        *(name for analysis in study.analyses.values() for name in analysis.moderators),
    ):
        nodes.setdefault(name, _COLUMN)
    bare = Plan(study, dict(sorted(nodes.items())), dag, {})
    require_known_names(bare)
    for method in METHODS:
        if method.require:
            method.require(bare)
    if faults := check_entry_names(bare):
        raise StudyError(faults)
    return replace(bare, analyses={name: _plan_analysis(bare, name, formulas[name]) for name in formulas})


def _strategy(study: BaseStudy, name: str) -> Strategy:
    spec = study.analyses[name]
    formula = parse_formula(spec.formula)
    named = next((strategy for strategy in all_strategies() if strategy.name == spec.strategy), None)
    # With instruments, what was randomized is the instrument.
    drawn = bool(named and named.randomized and formula.instruments)
    implied = (each for each in all_strategies() if each.implied_by and each.implied_by(study.data, formula))
    strategy = named if named and not drawn else next(implied)
    if strategy.instrumented and (drawn or spec.section(Assignment)):
        return with_random_instrument(strategy)
    return strategy


def _formula(study: BaseStudy, name: str) -> Formula:
    formula, complete = parse_formula(study.analyses[name].formula), _strategy(study, name).formula
    return complete(study.data, formula, ("analyses", name, "strategy")) if complete else formula


def _declared_node(declaration: Declaration, study: BaseStudy, at: KeyPath) -> Node:
    call = declaration.call
    try:
        source = str(word(call.arguments[0]))
        keys = {key: word(value) for key, value in call.keywords if key != "name"}
    except ValueError as error:
        raise invalid_study(f"in `{show(call)}`: {error}", at=at) from None
    if len(call.arguments) > (2 if call.function == "g" else 1):
        raise invalid_study(
            f"`{show(call)}` has too many unnamed arguments", "Name them, as in `labels=survey`.", at
        )
    own = {key: keys.pop(key) for key in _OF_THE_NODE if key in keys}
    if call.function == "g":
        value = {"value": show(call.arguments[1])} if len(call.arguments) == 2 else {}
        return validate(Node, {"direct": {"imagery": source, **value, **keys}, **own}, at)
    if "probability" in keys:
        keys["labels"] = {"column": keys.get("labels"), "probability": keys.pop("probability")}
    form = "imagery" if source in study.imagery else "features" if "*" in source else "predictions"
    return validate(Node, {"indirect": {form: source, **keys}, **own}, at)


def _plan_analysis(plan: Plan, name: str, formula: Formula) -> AnalysisPlan:
    spec, strategy = plan.study.analyses[name], _strategy(plan.study, name)
    dag = plan.dag or make_dag([])
    analysis = AnalysisPlan(
        name,
        spec,
        formula,
        strategy,
        dag,
        plan.dag is None,
        plan.nodes,
        strategy.estimators[0],
        extension_supplements=tuple(method.supplement for method in METHODS if method.supplement),
    )
    if plan.dag is None:
        if formula.dot:
            raise invalid_study(
                "`.` stands for an adjustment set from the DAG, but the study has no `dag`",
                "Write the controls out, or add a `dag`.",
                analysis.at("formula"),
            )
        analysis = replace(analysis, dag=_implied_dag(analysis))
    else:
        _require_in_dag(analysis)
    if formula.dot:
        added = [
            Variable(node) for node in resolve_dot(plan, analysis) if node not in analysis.conditioned_on
        ]
        analysis = replace(analysis, formula=replace(formula, controls=(*formula.controls, *added)))
    # A term that only steered `.` has nothing left to remove.
    used = set(variables(*analysis.formula.controls))
    removed = tuple(term for term in formula.removed if used >= set(variables(term)))
    require_usable_terms(plan, analysis)
    settled = _settled(plan, analysis)
    return replace(settled, formula=replace(settled.formula, removed=removed))


def _settled(plan: Plan, analysis: AnalysisPlan) -> AnalysisPlan:
    """With its estimator, once that, its strategy and every other method have accepted it."""
    if analysis.strategy.from_dag:
        analysis = analysis.strategy.from_dag(analysis)
    analysis = settle_method(analysis, None)
    require_keys(analysis, all_strategies())
    for settle in filter(None, (analysis.strategy.settle, analysis.estimator.settle)):
        analysis = settle(plan.study.data, analysis)
    for method in METHODS:
        if method.require_analysis:
            method.require_analysis(plan, analysis)
    return analysis


def _implied_dag(analysis: AnalysisPlan) -> Dag:
    """Each control causes the treatment and the outcome; an instrument implies hidden confounding."""
    treatment, outcome = analysis.treatment, analysis.outcome
    controls = [node for node in analysis.conditioned_on if node not in (treatment, outcome)]
    arrows = [(treatment, outcome), *((node, outcome) for node in controls)]
    if not analysis.strategy.randomized:
        arrows += [(node, treatment) for node in controls]
    for mediator in analysis.spec.mediators:
        arrows += [(mediator, outcome), *((node, mediator) for node in (treatment, *controls))]
    instruments = [node for node in analysis.instruments if node != treatment]
    arrows += [(node, treatment) for node in instruments]
    for node in analysis.endogenous:
        arrows += [(node, outcome), *((cause, node) for cause in (*instruments, *controls))]
    confounded = [(node, outcome) for node in (treatment, *analysis.endogenous)]
    dag = make_dag(arrows, confounded if instruments else [])
    return analysis.strategy.implied_dag(analysis, dag) if analysis.strategy.implied_dag else dag


def _require_in_dag(analysis: AnalysisPlan) -> None:
    """A control that the DAG omits cannot be judged. Fixed effects, and the parts of a DiD's design, may be."""
    for name in (
        analysis.outcome,
        analysis.treatment,
        *analysis.endogenous,
        *analysis.instruments,
        *analysis.adjusted_for,
    ):
        if name not in analysis.dag.nodes and (
            name == analysis.treatment or name not in variables(analysis.formula.treatment)
        ):
            raise invalid_study(
                f"`{name}` is in the formula but not in the `dag`",
                did_you_mean(name, analysis.dag.nodes) or f"Say what `{name}` causes, and what causes it.",
                analysis.at("formula"),
                node=name,
            )
