"""Step 8: each estimate, its comparisons, and the diagnostics of its method."""

import math
from collections.abc import Iterator, Mapping

from studyspec.report import glossary, wording
from studyspec.report.blocks import Block, Context, Facts, Parts, Section, Step, Table
from studyspec.report.figures import charts
from studyspec.results.analysis import AnalysisResult, ReferenceValue
from studyspec.results.intervals import Stated
from studyspec.results.record import as_json
from studyspec.wording import counted, listed


def sections(context: Context, parts: Parts) -> Iterator[Section]:
    yield _estimate(context)
    for key, value in (*context.results.diagnostics.items(), *context.results.entries.items()):
        yield from parts[key].sections(value, context)


def _rows(entries: Mapping[str, Stated | ReferenceValue]) -> list[tuple[str, ...]]:
    like = wording.typical(entries.values())
    rows: list[tuple[str, ...]] = []
    for label, entry in entries.items():
        error, p_value = (entry.std_error, entry.p_value) if isinstance(entry, Stated) else (None, None)
        figures = wording.estimate(entry, like=like), wording.bounds(entry, like)
        rows.append((label, *figures, wording.rounded(error, like or entry), wording.p_value(p_value)))
    return rows


def _adjustments(entry: AnalysisResult) -> Table:
    rows = [(f"`{each.rule}`", each.description, *wording.sizes(each)) for each in entry.adjustments]
    return Table(
        ("Adjustment", "What it did", "Estimate", "Interval's width"),
        rows,
        "Rules that depend on the data, and how far each moved the estimate and the width of its interval.",
    )


def _estimate(context: Context) -> Section:
    entry, plan = context.results, context.plan
    header = ("", "Estimate", f"{wording.level(entry.level)} interval", "Std. error", "p")
    headline = "Corrected with the labels" if entry.correction else f"`{entry.treatment}`"
    entries: dict[str, Stated | ReferenceValue] = {headline: entry}
    entries |= {glossary.comparison(name): value for name, value in entry.comparisons.items()}
    if reference := entry.reference:
        entries[f"Reference: {reference.source}"] = reference
    ran = plan.strategy.estimator(entry.estimator) or plan.estimator
    estimator, variance = (ran.title, ran.citation), glossary.variance(entry.method)
    details = {
        key.replace("_", " "): value
        for key, value in as_json(entry.method).items()
        if key not in ("name", "clusters_by", "over", "refits")
    }
    facts = {
        "Estimand": plan.target.meaning,
        "Estimator": estimator[0] + ("" if plan.spec.family == "linear" else f", {plan.spec.family}"),
        "Rows": entry.n,
        "Interval": variance[0],
        "Its settings": details,
        "Degrees of freedom": round(entry.df) if math.isfinite(entry.df) else None,
    }
    blocks: list[Block] = [Table(header, _rows(entries)), Facts(facts)]
    if entry.adjustments:
        blocks.append(_adjustments(entry))
    if terms := {f"`{name}`": value for name, value in entry.terms.items()}:
        blocks.append(Table(("Further terms", *header[1:]), _rows(terms)))
        if len(terms) > 2:
            blocks.append(charts.intervals(terms, "The further terms.", x="Estimate"))
    adjusting = f", adjusting for {listed(plan.adjusted_for, 12)}" if plan.adjusted_for else ""
    effects = listed("^".join(effect) for effect in plan.formula.fixed_effects)
    methods = [
        f"The effect of `{entry.treatment}` on `{entry.outcome}` was estimated in "
        f"{counted(entry.n, 'row')} by {glossary.cited(*estimator)}{adjusting}"
        + (f", with fixed effects for {effects}." if effects else "."),
        f"The {wording.level(entry.level)} interval {glossary.cited(*variance)}.",
        *(each.description for each in entry.adjustments),
    ]
    return Section(
        Step.ESTIMATION,
        "The estimate",
        blocks,
        methods=" ".join(methods),
        citations=[citation for _, citation in (estimator, variance) if citation],
    )
