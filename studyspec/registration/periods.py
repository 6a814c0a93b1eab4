"""The periods whose outcomes a study had when it was registered."""

from dataclasses import replace

from studyspec.registration.lock import Entry, sound_lock
from studyspec.spec.expression import parse_expression
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.syntax import variables


def with_registered_periods(plan: Plan) -> Plan:
    """Each analysis is dated by the first entry of the lock that has it. An amendment does not date it again."""
    lock, analyses = sound_lock(plan.study), dict(plan.analyses)
    if lock is None or plan.study.data.time is None:
        return plan
    for name, analysis in plan.analyses.items():
        if entry := next((each for each in lock.entries if name in each.plan.get("analyses", ())), None):
            analyses[name] = replace(analysis, registered_periods=_periods(plan, analysis, entry))
    return replace(plan, analyses=analyses)


def _periods(plan: Plan, analysis: AnalysisPlan, entry: Entry) -> frozenset[str] | None:
    """Those in which every column behind the outcome had values. None where the plan itself fixes the periods."""
    data = plan.study.data
    filled: dict[str, set[str]] = {}
    for recorded in entry.inputs.values():
        for column, periods in recorded.columns.items():
            filled.setdefault(column, set()).update(periods)
    names = set(variables(analysis.formula.outcome))
    for derived, text in reversed(data.derive.items()):
        if derived in names:
            names = names - {derived} | set(variables(parse_expression(text)))
    columns = {_column(plan, name) for name in names}
    if not columns & set(filled) and (data.grid or not isinstance(data.table, str | None)):
        return None
    dated = [filled.get(column, set()) for column in columns if filled.get(column) != {""}]  # "" is no period
    return frozenset(set.intersection(*dated)) if dated else None


def _column(plan: Plan, name: str) -> str:
    """For a measured node or an aggregate, the periods are those that the table had."""
    node = plan.nodes.get(name)
    column = node.column or name if node else name
    made = {join.prefix + own for join in plan.study.data.join for own in join.aggregate}
    return str(plan.study.data.time) if column in made or (node and (node.measure or node.vector)) else column
