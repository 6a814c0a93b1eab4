"""What `studyspec run` prints of the results."""

import math
from collections.abc import Iterator

from studyspec.report import wording
from studyspec.report.blocks import Context, Line, Parts
from studyspec.report.content import Content
from studyspec.results.analysis import AnalysisResult
from studyspec.results.record import Entries, Entry


def figure(value: float | None, like: wording.HasInterval) -> str:
    """Four figures; more where the whole part, or a narrow interval far from zero, needs them."""
    if value is None or not math.isfinite(value):
        return "?"
    if value == 0:
        return "0"
    _, low, high = wording.numbers(like)
    width = (high or 0) - (low or 0)
    needed = max(abs(value) * 10, abs(value) / width * 1000 if width > 0 else 0)
    return f"{value:.{min(max(int(math.log10(needed)), 4), 12)}g}"


def ends(entry: wording.HasInterval) -> str:
    """`[0.3712, 0.6095]`."""
    return f"[{figure(entry.conf_low, entry)}, {figure(entry.conf_high, entry)}]"


def lines(content: Content, parts: Parts) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is a headline."""
    results = content.results
    for name, measured in results.measurements.items():
        if scores := [
            f"{r2:.3f} ({folds})" for folds, r2 in (measured.r2 or {}).items() if math.isfinite(r2)
        ]:
            yield f"{name}: held-out R² {', '.join(scores)}", False
    for name in results.analyses:
        yield from _analysis(Context(content, name), parts)
    for line in _added(results.entries, Context(content), parts):
        yield str(line), False
    for name, checks in results.withheld.items():
        yield f"\n{name}: withheld because of {', '.join(checks)}", False


def _added(entries: Entries, context: Context, parts: Parts) -> Iterator[Line]:
    for key, value in entries.items():
        if write := parts[key].lines:
            yield from write(value, context)


def _robust(result: AnalysisResult) -> Iterator[tuple[str, wording.HasInterval]]:
    """The interval that the report states, where that is not the estimate's own."""
    for entry in result.diagnostics.values():
        if isinstance(entry, Entry) and (figures := entry.restated(result.estimate, result.p_value)):
            yield "weak-instrument robust", result.model_copy(update=figures)


def _analysis(context: Context, parts: Parts) -> Iterator[tuple[str, bool]]:
    result = context.results
    left_out = sum(result.excluded.values())
    size = f"{result.n:,} rows, {left_out:,} left out" if left_out else f"{result.n:,} rows"
    yield f"\n{context.analysis}: {result.formula}", False
    yield f"  {result.estimand} by {result.estimator}, {size}", False
    added = list(_added({**result.diagnostics, **result.entries}, context, parts))
    rows: list[tuple[str, wording.HasInterval]] = [
        ("corrected" if result.correction else "estimate", result),
        *_robust(result),
        *result.comparisons.items(),
        *(line for line in added if not isinstance(line, str)),
    ]
    width = max(len(label) for label, _ in rows)
    for label, row in rows:
        interval = f"{wording.level(result.level)} interval {ends(row)}"
        yield (
            f"  {label.replace('_', ' '):{width}}  {figure(row.estimate, row):>9}  {interval}",
            row is result,
        )
    yield from ((f"  {line}", False) for line in added if isinstance(line, str))
