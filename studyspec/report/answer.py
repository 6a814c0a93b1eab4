"""The opening of the report: each answer in a plain sentence, and how far to trust it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from studyspec.data.values import is_binary
from studyspec.errors import in_words
from studyspec.report import glossary, wording
from studyspec.report.blocks import Context, Figure, HeadlineInterval, Section
from studyspec.report.content import Content
from studyspec.report.figures import charts
from studyspec.report.figures.charts import Rule
from studyspec.report.findings import findings_about
from studyspec.spec.expression import function_name
from studyspec.spec.syntax import Call, Tree, Variable, show, variables
from studyspec.wording import counted, listed

_MOST_IN_FULL = 3


@dataclass(frozen=True)
class Answer:
    sentence: str
    label: str = ""
    trust: Sequence[str] = ()
    figure: Figure | None = None
    further: Sequence[str] = ()
    """Other results that the study asked for."""
    brief: bool = False
    """It is not what the study is mainly about."""
    stopped: bool = False
    """There is no estimate, because of an error."""


def answers(content: Content, sections: Mapping[str | None, Sequence[Section]]) -> list[Answer]:
    """In the order of ``sections``. Without any estimate, what the run did instead."""
    results, several = content.results, len(content.plan.analyses) > 1
    found: list[Answer] = []
    for name in filter(None, sections):
        context, role = Context(content, name), results.analyses[name].role
        label = f"{name} · {role}" if several or role != "primary" else ""
        own = sections[name]
        sentence, further = _sentence(context, own), [section.answer for section in own if section.answer]
        if lead := next((section.lead for section in own if section.lead), ""):
            sentence, further = lead, [*further, f"For each row: {sentence[0].lower()}{sentence[1:]}"]
        if found and (role != "primary" or len(found) >= _MOST_IN_FULL):
            found.append(Answer(sentence, label, _cautions(context, own), further=further, brief=True))
        else:
            found.append(Answer(sentence, label, _trust(context, own), comparison(context, own), further))
    for name, checks in results.withheld.items():
        sentence = f"No estimate is given for `{name}`: the study fails {listed(checks)}."
        reasons = [
            wording.sentence(item.message) for item in findings_about(content, name) if item.check in checks
        ]
        found.append(Answer(sentence, "withheld", reasons[:2], brief=True, stopped=True))
    if results.blind:
        trust = [
            "The design, the sample and the imagery were checked. Checks that need an estimate were not."
        ]
        return [
            Answer("This run was blind: no outcome was read, and nothing was estimated.", "", trust),
            *found,
        ]
    first, *rest = found or [_measured(content)]
    further = [*first.further, *(section.answer for section in sections[None] if section.answer)]
    return [replace(first, further=further), *rest]


def _measured(content: Content) -> Answer:
    measured = [name for name, node in content.plan.nodes.items() if node.measure]
    rows = counted(content.results.sample.rows, "row")
    did = f"measures {listed(measured)} in {rows}" if measured else f"describes {rows}"
    trust = []
    for name, summary in content.results.measurements.items():
        if summary.accuracy is not None:
            measure = "an accuracy"
            shown = {key: wording.percent(value) for key, value in summary.accuracy.items()}
        else:
            measure = "an R²"
            shown = {key: wording.fixed(value, 2) for key, value in (summary.r2 or {}).items()}
        if scores := [
            f"{text} {glossary.HELD_OUT[key]}" for key, text in shown.items() if text != wording.DASH
        ]:
            trust.append(f"`{name}` has {measure} of {in_words(scores)}.")
    return Answer(f"This study {did}. It estimates no effect.", trust=trust)


def _logged(term: Tree) -> Tree | None:
    return term.arguments[0] if isinstance(term, Call) and function_name(term) == "log" else None


def _units_of(context: Context, term: Tree) -> str:
    node = context.plan.nodes.get(term.name) if isinstance(term, Variable) else None
    return (node and node.measured_in) or ""


def _binary(context: Context, term: Tree, role: str) -> bool:
    """Whether the `treatment` or `outcome` is truly 0 or 1, although its predictions may be probabilities."""
    data = context.content.fits.data
    labels = data.measured.labels.get(term.name) if isinstance(term, Variable) else None
    return is_binary(getattr(data.designs[context.plan.name], role) if labels is None else labels.values)


def _subject(context: Context) -> str:
    term = context.plan.formula.treatment
    if arms := context.content.fits.data.designs[context.plan.name].rows.arms:
        return f"`{arms.names[1]}`, against `{arms.labels[0]}`,"
    if _binary(context, term, "treatment"):
        return f"`{show(term)}`"
    units = _units_of(context, term)
    return f"each further {f'unit ({units})' if units else 'unit'} of `{show(term)}`"


def _effect_scale(context: Context) -> tuple[str, str]:
    """What the treatment changes, and the units of the change."""
    term, family = context.plan.formula.outcome, context.plan.spec.family
    if family == "logit":
        return f"the log-odds of `{show(term)}`", ""
    if context.plan.estimand != "coefficient":  # an average effect is in the outcome's units under any model
        family = "linear"
    if family == "poisson" or _logged(term):
        return f"`{show(term if family == 'poisson' else _logged(term) or term)}`", "log points"
    what = f"the probability of `{show(term)}`" if _binary(context, term, "outcome") else f"`{show(term)}`"
    return what, _units_of(context, term)


def effect_axis(context: Context) -> str:
    """The title of an axis on the headline's scale."""
    outcome, units = _effect_scale(context)
    return f"Effect on {outcome}" + (f" ({units})" if units else "")


def _replacement(sections: Sequence[Section]) -> HeadlineInterval | None:
    return next((section.interval for section in sections if section.interval), None)


def _stated(context: Context, sections: Sequence[Section]) -> tuple[wording.HasInterval, str]:
    """The estimate with the interval to rely on, and that interval's name."""
    result = context.results
    level = wording.level(result.level)
    if other := _replacement(sections):
        return wording.BareInterval(result.estimate, other.low, other.high), f"{level} {other.name}"
    return result, f"{level} interval"


def _sentence(context: Context, sections: Sequence[Section]) -> str:
    (entry, named), (outcome, units) = _stated(context, sections), _effect_scale(context)
    estimate, (_, low, high) = context.results.estimate, wording.numbers(entry)
    unsure = low is None or high is None or low <= 0 <= high
    tail, scale = f" {units}" if units else "", ""
    if units == "log points" and abs(estimate) < 5:
        change = math.expm1(estimate)
        tail += f", or {wording.percent(change if unsure else abs(change), 1)}"
        scale = f" {units}"  # or the interval would pass for the percentage's
    if unsure:
        bounds = f"{named} {wording.bounds(entry)}{scale}"
        interval = "the data do not bound it" if None in (low, high) else bounds
        return (
            f"The data do not show whether {_subject(context)} raised or lowered {outcome}. "
            f"The estimated effect is {wording.estimate(entry)}{tail} ({interval})."
        )
    whom = f" {context.plan.target.whom}".rstrip()
    size = entry if estimate > 0 else wording.BareInterval(-estimate, high and -high, low and -low)
    return (
        f"If the assumptions hold, {_subject(context)} {'raised' if estimate > 0 else 'lowered'} {outcome} by "
        f"{wording.estimate(size)}{tail}{whom} ({named} {wording.bounds(size)}{scale})."
    )


def _trust(context: Context, sections: Sequence[Section]) -> list[str]:
    entry, plan = context.results, context.plan
    statement = plan.strategy.assumptions(plan)[0].statement
    trust = [f"It rests on what the data cannot confirm: {statement[0].lower()}{statement[1:]}"]
    if naive := entry.comparisons.get("naive"):
        trust.append(
            f"It is corrected for error in {listed(plan.corrected)}. Taking the predictions as true "
            f"would give {wording.with_bounds(naive, entry)}."
        )
    trust += _cautions(context, sections) or ["The checks raised no warning."]
    if skipped := {item.check for item in context.content.results.not_evaluated}:
        trust[-1] += f" {counted(len(skipped), 'check')} could not be evaluated."
    return trust


def _cautions(context: Context, sections: Sequence[Section]) -> list[str]:
    plan, trust = context.plan, []
    if isinstance(plan.formula.treatment, Variable) and plan.treatment in variables(*plan.formula.controls):
        trust.append(
            f"The formula has further terms in `{plan.treatment}`, so this one is not its whole effect."
        )
    if raw := [
        name
        for name in plan.formula.names
        if plan.nodes[name].kind == "predicted" and name not in plan.corrected
    ]:
        trust.append(f"The interval does not allow for the error in predicting {listed(raw)}.")
    trust += [section.caveat for section in sections if section.caveat]
    findings = findings_about(context.content, plan.name)
    warned = dict.fromkeys(item.check for item in findings if item.severity == "warning" and not item.waived)
    waived = dict.fromkeys(item.check for item in findings if item.waived)
    said = []
    if warned:
        said.append(f"warned of {listed(warned)}")
    if waived:
        said.append(f"found {listed(waived)}, which the authors waived")
    if said:
        trust.append(f"The checks {'; they '.join(said)}.")
    return trust


def comparison(context: Context, sections: Sequence[Section]) -> Figure:
    """The headline beside its comparisons, and against the known or published value if the study states one."""
    entry = context.results
    headline = "Corrected with the labels" if entry.correction else "Estimate"
    entries: dict[str, wording.HasInterval] = {headline: entry}
    entries |= {glossary.comparison(name): value for name, value in entry.comparisons.items()}
    if other := _replacement(sections):
        headline = other.label
        entries = {headline: _stated(context, sections)[0], **entries}
    rules, caption = [Rule(x=0)], f"Each line is a {wording.level(entry.level)} interval."
    if reference := entry.reference:
        source = reference.source
        if reference.conf_low is None:
            rules.append(
                Rule(x=reference.estimate, label=f"reference, {reference.estimate:,g}".replace("-", "−"))
            )
        else:
            entries["Reference"] = reference
        caption += f" Reference: {source.rstrip('.')}."
    return charts.intervals(entries, caption, x=effect_axis(context), rules=rules, emphasis=headline)
