"""Rows of a panel that count as treated, although their outcome's window ends before the treatment starts."""

import numpy as np

from studyspec.analysis.evidence import Data
from studyspec.analysis.roles import outcomes
from studyspec.checks.imagery._dates import row_dates, treatment_starts
from studyspec.checks.imagery._sources import measured, sources
from studyspec.findings import Finding, KeyPath
from studyspec.spec.imagery import Season
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.syntax import calls
from studyspec.wording import counted


def early_rows(plan: Plan, data: Data, analysis: AnalysisPlan) -> Finding | None:
    if calls((analysis.formula.treatment,), "lag"):
        return None
    own = _entries(plan, measured(plan, outcomes(analysis)))
    return _by_season(plan, data, analysis, own) or _by_start(plan, data, analysis, own)


def _entries(plan: Plan, nodes: list[str]) -> list[str]:
    return [entry for name in nodes if (entry := plan.nodes[name].imagery)]


def _last_season(
    plan: Plan, entries: list[str], layers: dict[str, Season | None]
) -> tuple[str, Season] | None:
    imagery = plan.study.imagery
    seasons = [
        (name, own) for name in entries if imagery[name].window == "period" and (own := imagery[name].season)
    ]
    seasons += [(name, season) for name, season in layers.items() if season]
    return max(seasons, key=lambda pair: pair[1].end, default=None)


def _by_season(plan: Plan, data: Data, analysis: AnalysisPlan, own: list[str]) -> Finding | None:
    """A dated layer is read again at the season's end, which serves every measure."""
    from studyspec.data.epochs import is_yearly

    nodes = {name: plan.nodes[name] for name in sources(plan, outcomes(analysis)) if name in plan.nodes}
    dated = {name: node.vector.season for name, node in nodes.items() if node.vector and node.vector.date}
    entries = own if own or dated else _entries(plan, measured(plan, analysis.names))
    found = _last_season(plan, entries, dated)
    if not found or not is_yearly(data.sample):
        return None
    (entry, season), rows = found, data.designs[analysis.name].rows.positions
    for name in sources(plan, [analysis.treatment]):
        spec = plan.nodes[name].vector if name in plan.nodes else None
        if not spec or not spec.date or spec.season:
            continue
        from studyspec.data.vectors import with_vector_nodes

        yearly, seasonal = (
            sample.table[name].iloc[rows].astype(object)
            for sample in (data.sample, with_vector_nodes(plan, data.sample, [name], season))
        )
        if count := int((yearly.ne(seasonal) & (yearly.notna() | seasonal.notna())).sum()):
            hint = f"Add `season: {{start: {season.start}, end: {season.end}}}` beside its `date`."
            if not (own or dated):
                hint += "\nIf the outcome is of the calendar year, add `season: {start: 01-01, end: 12-31}`."
            message = (
                f"in {counted(count, 'row')}, `{name}` counts shapes dated outside the season of `{entry}`, "
                f"which ends on {season.end}"
            )
            return _finding(analysis, message, hint, (*plan.node_at(name, "vector"), "date"), count)
    return None


def _by_start(plan: Plan, data: Data, analysis: AnalysisPlan, own: list[str]) -> Finding | None:
    """Only a unit that is seen to switch on is judged: one that is always 1 may just mark the treated group."""
    from studyspec.data.timing import first_treated

    imagery, name, design = plan.study.imagery, analysis.treatment, data.designs[analysis.name]
    varies = any(imagery[entry].window == "period" or imagery[entry].window_columns for entry in own)
    node, sample, rows = plan.nodes[name], data.sample, design.rows.positions
    if (
        not varies
        or sample.time is None
        or not (node.when or (node.vector and node.vector.start_column(name)))
    ):
        return None
    windows = [row_dates(plan, data, entry) for entry in own]
    if None in windows or (starts := treatment_starts(plan, data, analysis)) is None:
        return None
    ends = np.max([window.last[rows] for window in windows if window], axis=0)
    switched = first_treated(design.treatment == 0, sample.unit[rows], sample.time[rows]) < sample.time[rows]
    wrong = (design.treatment == 1) & switched & (ends < starts.first[rows])
    if not wrong.any():
        return None
    row, count = int(wrong.argmax()), int(wrong.sum())
    message = (
        f"`{name}` is 1 in {counted(count, 'row')} whose `{analysis.outcome}` is measured before it starts: "
        f"one up to {ends[row]}, with a start on {starts.first[rows][row]}"
    )
    hint = "Make it 0 in those rows under `derive`, as `after(period, date)` does, or leave them out with `where`."
    if node.vector:
        hint = "Give the layer a `season` that ends with the outcome's, or leave those rows out with `where`."
    return _finding(analysis, message, hint, plan.node_at(name, "vector" if node.vector else "when"), count)


def _finding(analysis: AnalysisPlan, message: str, hint: str, at: KeyPath, rows: int) -> Finding:
    return Finding(
        "outcome-before-treatment",
        "error",
        message,
        f"An outcome cannot show the effect of what came after it.\n{hint}",
        at,
        analysis=analysis.name,
        node=analysis.outcome,
        details={"rows": rows},
    )
