"""A linear structural model over the whole DAG: a coefficient for each arrow that regression identifies.

An arrow is identified when some observed nodes separate its ends once it is removed (Pearl's single-door criterion).
"""

import networkx as nx
import pandas as pd

from studyspec.analysis.addition import Addition
from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.evidence import Data
from studyspec.analysis.fit import Fit, LastRegression
from studyspec.analysis.intervals import effect_interval
from studyspec.analysis.terms import term_matrix, term_values
from studyspec.data.values import codes, is_category
from studyspec.errors import StudyError, located
from studyspec.extensions.paths.results import PathCoefficient, PathCoefficients, UnestimatedArrow
from studyspec.graph.paths import descendants, digraph
from studyspec.results.record import keyed
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import Variable
from studyspec.stats.layout import as_columns
from studyspec.stats.linear.least_squares import least_squares


def coefficients(plan: Plan, data: Data, estimate: Estimate) -> Addition:
    design = estimate.design
    analysis, frame, graph = design.plan, design.rows.frame, digraph(design.plan.dag)
    exact = {
        name
        for name in analysis.dag.nodes
        if name in frame and (node := plan.nodes.get(name)) is not None
        if node.kind in ("column", "direct") and not node.labels
    } | {name for name in analysis.spec.mediators if name not in plan.nodes}  # columns that no `dag` names
    # The corrected outcome is right on average, which is enough for an effect but not for a cause.
    effects = set(exact)
    if analysis.corrected == (analysis.outcome,) and analysis.formula.outcome == Variable(analysis.outcome):
        frame = frame.assign(**{analysis.outcome: design.outcome})
        effects.add(analysis.outcome)
    grouping = {*analysis.formula.grouped_by, *(name for name in exact if is_category(frame[name]))}

    def arrow(cause: str, effect: str) -> PathCoefficient | UnestimatedArrow:
        if cause not in exact or effect not in effects:
            reason = f"`{cause if cause not in exact else effect}` has no observed value"
        elif grouping & {cause, effect}:
            reason = "a category has no single coefficient"
        elif (separator := _separator(graph, cause, effect, exact)) is None:
            reason = "no observed nodes block the other paths"
        else:
            return _coefficient(design, frame, cause, effect, separator, grouping)
        return UnestimatedArrow(cause=cause, effect=effect, why_not=reason)

    return Addition(keyed(PathCoefficients(tuple(arrow(*ends) for ends in analysis.dag.directed))))


def _separator(graph: nx.DiGraph, cause: str, effect: str, observed: set[str]) -> list[str] | None:
    """A d-separator of the arrow's ends once it is cut, with the effect's other parents where that is valid."""
    cut = graph.copy()
    cut.remove_edge(cause, effect)
    allowed = observed - descendants(graph, [effect]) - {cause}
    for included in (allowed & set(graph.predecessors(effect)), set()):
        found = nx.find_minimal_d_separator(cut, cause, effect, included=included, restricted=allowed)
        if found is not None:
            return sorted(found)
    return None


def _coefficient(
    design: AnalysisDesign,
    frame: pd.DataFrame,
    cause: str,
    effect: str,
    separator: list[str],
    grouping: set[str],
) -> PathCoefficient | UnestimatedArrow:
    complete = frame[[cause, effect, *separator]].notna().all(axis=1).to_numpy()
    if complete.sum() < len(separator) + 3:
        return UnestimatedArrow(cause=cause, effect=effect, why_not="too few rows have all of its nodes")
    frame, at = frame[complete], design.plan.at("paths")
    groups = as_columns([codes(frame[name]) for name in separator if name in grouping], len(frame))
    weights = design.row_weights[complete]
    try:
        outcome, regressor = (term_values(Variable(name), frame, at) for name in (effect, cause))
        controls = term_matrix(
            tuple(Variable(name) for name in separator if name not in grouping), frame, at
        )[0]
        with located(at):
            fitted = least_squares(outcome, {cause: regressor}, controls, groups, weights)
        part = design if complete.all() else design.take(complete)
        found = effect_interval(
            part, Fit(fitted.effects[0], regression=LastRegression(fitted.regressors, fixed_effects=groups))
        )
    except StudyError as error:
        return UnestimatedArrow(cause=cause, effect=effect, why_not=error.findings[0].message)
    return PathCoefficient(
        cause=cause, effect=effect, **dict(found.stated()), n=len(frame), adjusted_for=tuple(separator)
    )
