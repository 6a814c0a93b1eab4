"""`sample`: read a study whose labels are still to come, and choose the rows to label."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studyspec import progress
from studyspec.checks.review import Review
from studyspec.data.load import load_sample
from studyspec.data.values import codes, complete_column, name_rows, numbers
from studyspec.errors import StudyError, StudyspecError, invalid_data
from studyspec.extensions.sampling.choice import Frame, LabelChoice, choose
from studyspec.measurement.columns import finite
from studyspec.methods import all_checks
from studyspec.pipeline.blas import one_blas_thread
from studyspec.pipeline.exports import chosen_analysis
from studyspec.pipeline.review import review_study
from studyspec.pipeline.stages import prepare
from studyspec.spec.nodes import Node
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.study import BaseStudy
from studyspec.stats.layout import group_values


@one_blas_thread()
def sample_study(
    study: BaseStudy,
    given: pd.DataFrame | None,
    *,
    labels: int | None,
    budget: float | None,
    analysis: str | None,
    by: str | None,
    cost: str | None,
    floor: float,
) -> LabelChoice:
    """The arguments are those of `studyspec.sample`."""
    if (labels is None) == (budget is None) or (budget is not None and cost is None):
        raise StudyspecError("Give either a number of `labels`, or a `budget` with a `cost` column.")
    if not (labels or budget or 0) > 0 or not 0 < floor <= 1:
        raise StudyspecError(
            "`labels` and `budget` must be above zero, and `floor` above zero and at most 1."
        )
    review = Review(study, all_checks())
    plan = review_study(review)
    review.require_no_error()
    target = _target(plan, analysis)
    sources = {name: source for name in target.corrected if (source := plan.nodes[name].labels)}

    review = Review(study)
    plan = _before_labelling(plan, target)
    with progress.step("Reading the data"):
        sample = load_sample(plan, given)
    _require_pilot(plan, sample.table)
    data = prepare(plan, review, given, to_simulate=True, sample=sample)
    if target.name not in data.designs:
        raise StudyError(review.findings)
    table = data.sample.table
    truths = {
        name: finite(table, source.column, ("nodes", name))
        if source.column in table
        else np.full(len(table), np.nan)
        for name, source in sources.items()
    }
    group = np.arange(len(table)) if by is None else codes(complete_column(table, by, "group"))
    names = table[[name for name in (study.data.unit, study.data.time) if name]]
    if not study.data.unit:
        names = pd.DataFrame({"row": table.index + 1}, table.index)
    frame = Frame(names, group, _costs(table, cost, group) if cost else None, labels, budget, floor)
    return choose(data.designs[target.name], truths, frame)


def _target(plan: Plan, name: str | None) -> AnalysisPlan:
    labelled = [
        each for each in plan.analyses.values() if any(plan.nodes[node].labels for node in each.corrected)
    ]
    target = labelled[0] if labelled and name is None else chosen_analysis(plan, name)
    if target not in labelled:
        raise StudyspecError(
            f"No node of `{target.name}` has `labels`, so there is nothing to label. Name the column that will hold "
            "them, as in `labels: survey`. It need not exist yet."
        )
    return target


def _before_labelling(plan: Plan, target: AnalysisPlan) -> Plan:
    """Only the one analysis, with no table that does not exist yet and no labels but those that train a model."""
    study = plan.study
    joins = tuple(join for join in study.data.join if not join.is_awaited(study.folder))
    study = study.model_copy(update={"data": study.data.model_copy(update={"join": joins})})
    nodes = {name: _unlabelled(node) for name, node in plan.nodes.items()}
    return replace(plan, study=study, nodes=nodes, analyses={target.name: replace(target, nodes=nodes)})


def _require_pilot(plan: Plan, table: pd.DataFrame) -> None:
    trained = {name: node.labels.column for name, node in plan.nodes.items() if node.labels}
    for name, held_in in trained.items():
        if held_in not in table or table[held_in].isna().all():
            raise invalid_data(
                f"`{name}` is predicted by a model of `{held_in}`, which has no labels yet",
                "Label a pilot of rows drawn at random first, or supply `predictions` made elsewhere.",
                ("nodes", name),
            )


def _unlabelled(node: Node) -> Node:
    if not (node.labels and node.measure):
        return node
    trains = node.indirect and not (node.indirect.predictions or node.indirect.training)
    labels = node.labels.model_copy(update={"probability": None}) if trains else None
    measure = node.measure.model_copy(update={"labels": labels, "label_variance": None})
    return node.model_copy(update={"indirect" if node.indirect else "direct": measure})


def _costs(table: pd.DataFrame, name: str, group: np.ndarray) -> np.ndarray:
    """(draws,)"""
    values = numbers(complete_column(table, name, "cost"))
    if (unfit := ~(np.isfinite(values) & (values > 0))).any():
        raise invalid_data(f"the cost `{name}` is not above zero in {name_rows(table.index, unfit)}")
    if (costs := group_values(values, group)) is None:
        raise invalid_data(
            f"the cost `{name}` differs within a group",
            "With `by`, each row gives the cost of its whole group.",
        )
    return costs
