"""The columns of `derive`, each as soon as all that it uses is there: columns, vector layers, or pixels."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import pandas as pd

from studyspec.data.evaluate import on_rows
from studyspec.data.onsets import holds_dates
from studyspec.errors import StudyError, invalid_study
from studyspec.spec.data import Data
from studyspec.spec.expression import ONSETS, onset_hint, parse_expression
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import Tree, calls, variables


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
            tree = pending.pop(name)
            if name in hidden or hidden & set(variables(tree)):
                hidden.add(name)
            elif late := [used for used in variables(tree) if used in (*awaited, *waiting)]:
                _refuse_uncorrectable(plan, name, late)
                waiting.append(name)
            else:
                table[name] = _values(name, tree, table, plan.study.data)
    return table.drop(columns=list(hidden), errors="ignore") if hidden else table, tuple(waiting)


def _values(name: str, tree: Tree, table: pd.DataFrame, data: Data) -> pd.Series:
    """Where periods and dates will not mix, the error says how they do."""
    try:
        return on_rows(tree, table, ("data", "derive", name), data)
    except StudyError as error:
        used, finding = variables(tree), error.findings[0]
        starts = [own for own in used if own != data.time and own in table and holds_dates(table[own])]
        mixed = "different kinds of value" in finding.message or finding.message.startswith(
            tuple(f"`{own}` should hold numbers" for own in (data.time, *starts[:1]))
        )
        if data.time in used and len(starts) == 1 and mixed and not calls([tree], *ONSETS):
            raise StudyError([replace(finding, hint=onset_hint(data.time, starts[0], name))]) from None
        raise


def _refuse_uncorrectable(plan: Plan, name: str, used: list[str]) -> None:
    for other in used:
        if (node := plan.nodes.get(other)) and (node.labels or node.indirect or node.states_line):
            raise invalid_study(
                f"`{name}` is derived from `{other}`, whose prediction error could then not be corrected",
                f"Write the expression in the formula, as in `I({plan.study.data.derive[name]})`.",
                ("data", "derive", name),
            )
