"""The columns of `derive`, each as soon as all that it uses is there: columns, vector layers, or pixels."""

from collections.abc import Collection, Iterable

import pandas as pd

from studyspec.data.evaluate import on_rows
from studyspec.errors import invalid_study
from studyspec.spec.expression import parse_expression
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import variables


def derive(
    table: pd.DataFrame,
    plan: Plan,
    names: Iterable[str],
    awaited: Collection[str],
    hidden: Collection[str] = (),
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The table with these derived columns; and those of them that still wait for one of the ``awaited`` nodes.

    Each follows the other derived columns that it uses, wherever they are written. The ``hidden`` columns, and those
    derived from them, are left out.
    """
    pending = {name: parse_expression(plan.study.data.derive[name]) for name in names}
    hidden, waiting = set(hidden), list[str]()
    while pending:
        ready = [name for name, tree in pending.items() if not (set(variables(tree)) - {name}) & set(pending)]
        if not ready:
            listed = " and ".join(f"`{name}`" for name in pending)
            raise invalid_study(f"the derived columns {listed} depend on each other", at=("data", "derive"))
        for name in sorted(ready):
            tree, at = pending.pop(name), ("data", "derive", name)
            if name in hidden or hidden & set(variables(tree)):
                hidden.add(name)
            elif late := [used for used in variables(tree) if used in (*awaited, *waiting)]:
                _refuse_uncorrectable(plan, name, late)
                waiting.append(name)
            else:
                table[name] = on_rows(tree, table, at)
    return table.drop(columns=list(hidden), errors="ignore") if hidden else table, tuple(waiting)


def _refuse_uncorrectable(plan: Plan, name: str, used: list[str]) -> None:
    for other in used:
        if (node := plan.nodes.get(other)) and (node.labels or node.indirect or node.states_line):
            raise invalid_study(
                f"`{name}` is derived from `{other}`, whose prediction error could then not be corrected",
                f"Write the expression in the formula, as in `I({plan.study.data.derive[name]})`.",
                ("data", "derive", name),
            )
