"""A treatment that has only its start dates: it has no column, or is missing in the units whose date is blank."""

import numpy as np
import pandas as pd

from studyspec.data.onsets import holds_dates
from studyspec.data.sample import Sample
from studyspec.data.values import name_rows
from studyspec.errors import invalid_data
from studyspec.spec.derived import definitions, ingredients
from studyspec.spec.expression import onset_hint
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.syntax import COMPARISONS, Chain, Tree, Variable, show, variables, walk
from studyspec.wording import counted


def refuse_bare_when(plan: Plan, analysis: AnalysisPlan, frame: pd.DataFrame) -> None:
    """`when` dates a node, and gives it no values."""
    name, time = analysis.treatment, plan.study.data.time
    node = plan.nodes.get(name)
    if node and node.kind == "column" and name not in frame and isinstance(node.when, str) and time:
        raise invalid_data(
            f"the table has no column `{name}`, and `when` only says when it starts",
            onset_hint(time, node.when, name),
            plan.node_at(name, "when"),
        )


def refuse_blank_starts(
    plan: Plan, analysis: AnalysisPlan, sample: Sample, frame: pd.DataFrame, wanted: np.ndarray
) -> None:
    """``wanted`` marks the rows of ``frame`` that no `where` leaves out."""
    time, defined, term = plan.study.data.time, definitions(plan), analysis.formula.treatment
    made_from = {name: ingredients(name, defined) for name in variables(term)}
    names = {name for own in made_from.values() for name in own if name in frame}
    clocks = {name for name in names if time and name in ingredients(time, defined)}
    clocks |= names & {"year"} if plan.study.data.months else set()
    when = plan.nodes[analysis.treatment].when if analysis.treatment in plan.nodes else None
    trees = [term, *(defined[name] for name in names if name in defined)]
    for name in sorted(names - clocks, key=lambda name: (name in defined, name)):
        blank = frame[name].isna().to_numpy()
        lost = wanted & blank & (np.bincount(sample.unit, ~blank) == 0)[sample.unit]
        if not lost.any() or not (name == when or (clocks and _is_start(frame[name], trees, clocks))):
            continue
        for factor in (factor for factor, own in made_from.items() if name in own and factor in frame):
            if (gone := lost & frame[factor].isna().to_numpy()).any():
                derived = factor in plan.study.data.derive
                hint = onset_hint(time, name, factor if derived else "treated")
                if not time:
                    hint = "Put the expression in `coalesce(..., 0)`."
                raise invalid_data(
                    f"`{factor if derived else show(term)}` is missing wherever `{name}` is blank, so "
                    f"{counted(len(np.unique(sample.unit[gone])), 'whole unit')} would be left out: "
                    f"{name_rows(frame.index, gone)}",
                    f"If a blank means never treated, these are the controls.\n{hint}\n"
                    f'If their dates are unknown, leave them out with `where: "!missing({name})"`.',
                    ("data", "derive", factor) if derived else analysis.at("formula"),
                )


def _is_start(values: pd.Series, trees: list[Tree], clocks: set[str]) -> bool:
    """Whether a column holds dates or years, or is compared with the periods."""
    pairs = (
        set(part.operands)
        for tree in trees
        for part in walk(tree)
        if isinstance(part, Chain) and part.operators[0] in COMPARISONS
    )
    name, periods = Variable(str(values.name)), set(map(Variable, clocks))
    return holds_dates(values) or any(name in pair and pair & periods for pair in pairs)
