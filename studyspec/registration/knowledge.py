"""Whether a study's results can have been seen: only if an outcome's data exist."""

from collections.abc import Mapping
from datetime import UTC, datetime

from studyspec.analysis.roles import outcomes
from studyspec.registration.inputs import arrived, is_awaited
from studyspec.registration.lock import Input
from studyspec.spec.data import Pinned
from studyspec.spec.expression import parse_expression
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import variables


def outcomes_awaited(plan: Plan, inputs: Mapping[str, Input]) -> bool:
    """Whether every analysis certainly lacks its outcome. Anything that cannot be looked into may hold one."""
    data = plan.study.data
    tables = [each.table for each in (data, *data.join) if each.table is not None]
    unread = not isinstance(data.grid.area, tuple) if data.grid else data.table is None
    closed = unread or any(
        isinstance(table, Pinned) or ((found := arrived(plan, inputs, table)) and not found.columns)
        for table in tables
    )
    # A prefix names only the columns of its own table.
    joined = [
        (join.prefix, arrived(plan, inputs, join.table)) for join in data.join if isinstance(join.table, str)
    ]
    own = arrived(plan, inputs, data.table) if isinstance(data.table, str) else None
    others = [
        ("", file) for file in inputs.values() if file is own or not any(file is each for _, each in joined)
    ]
    filled = {
        (prefix + column).casefold()
        for prefix, file in (*joined, *others)
        for column, periods in (file.columns if file else {}).items()
        if periods
    }
    filled |= {
        (join.prefix + name).casefold()
        for join in data.join
        if isinstance(join.table, str) and arrived(plan, inputs, join.table)
        for name in join.aggregate
    }

    def column_awaited(name: str, derived: frozenset[str] = frozenset()) -> bool:
        if name in data.derive and name not in derived:
            parts = variables(parse_expression(data.derive[name]))
            return any(awaited(part, derived | {name}) for part in parts)
        return not closed and name.casefold() not in filled

    def awaited(name: str, derived: frozenset[str] = frozenset()) -> bool:
        node = plan.nodes.get(name)
        if node is None or not (node.measure or node.vector):
            return column_awaited(node.column or name if node else name, derived)
        made = node.indirect
        columns = (
            [each for each in (made.labels and made.labels.column, made.predictions) if each] if made else []
        )
        if node.vector or not all(map(column_awaited, columns)):
            return False
        if made and columns and (made.predictions or not made.training):  # there is nothing to learn from yet
            return True
        if node.imagery is None:
            return False
        entry = plan.study.imagery[node.imagery]
        start = entry.span[0]
        return bool(start and start > datetime.now(UTC).date()) or is_awaited(plan, entry.named_scenes)

    return bool(plan.analyses) and all(
        awaited(name) for analysis in plan.analyses.values() for name in outcomes(analysis)
    )
