"""The regression table: analyses as columns, their terms as rows, and what each rests on at the foot."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from studyspec.correction.results import Correction
from studyspec.errors import NotInResults, did_you_mean, in_words
from studyspec.estimators.regression.results import FirstStageStrength
from studyspec.extensions.paper.settings import TableLook
from studyspec.extensions.total.results import TotalEffect
from studyspec.methods import all_strategies
from studyspec.pipeline.paper import cells, p_values
from studyspec.pipeline.paper.cells import Inference, Labels, Source
from studyspec.pipeline.paper.layout import Cell, Number, PaperTable, Row
from studyspec.report import glossary, wording
from studyspec.results.analysis import AnalysisResult
from studyspec.results.record import find
from studyspec.spec.formula import parse_formula
from studyspec.strategies.rd.results import Jump
from studyspec.wording import listed

_MEANS = {"controls": "Control mean", "treated-before": "Treated mean, before", "all": "Outcome mean"}
_STATISTICS = ("estimate", "std_error", "conf_low", "conf_high", "p_value")
_P_VALUES, _LEVELS, _DESIGN, _COUNTS = range(4)
"""The order of the rows at the foot."""


@dataclass(frozen=True)
class _Fact:
    """One cell of the foot."""

    rank: int
    label: str
    value: Any
    cell: Cell
    otherwise: str = ""
    """What its row shows in a column that lacks it."""


@dataclass(frozen=True)
class _Column:
    estimates: dict[str, Inference] = field(default_factory=dict)
    """By term. A comparison, or the total, is under the words for it."""
    places: dict[str, int] = field(default_factory=dict)
    facts: dict[str, _Fact] = field(default_factory=dict)
    tests: dict[tuple[str, str], float] = field(default_factory=dict)
    """Further p-values, by the term that they stand under and their own label."""


def regression_table(sources: Sequence[Source], look: TableLook, labels: Labels) -> PaperTable:
    columns = [_column(source, look, labels) for source in sources]
    known = list(dict.fromkeys(term for column in columns for term in column.estimates))
    if all(source.result for source in sources):
        for term in (term for term in look.terms if term not in known):
            hint = did_you_mean(term, known) or f"They have {listed(known)}."
            raise NotInResults(
                f"No analysis of the table has the term `{term}`. {hint} A control needs `coefficients: true`."
            )
    shown = [term for term in look.terms if term in known] if look.terms else known
    body: list[Row] = []
    records: list[list[Any]] = []
    for term in shown:
        body += _term_rows(term, columns, look, labels)
        for key in _STATISTICS:
            values = (getattr(column.estimates.get(term), key, None) for column in columns)
            records.append([labels(term), key, *values])
        for test in dict.fromkeys(test for column in columns for test in column.tests if test[0] == term):
            found = [column.tests.get(test) for column in columns]
            body.append([test[1], *("" if each is None else cells.p_cell(each) for each in found)])
            records.append([labels(term), test[1], *found])
    foot: list[Row] = []
    facts = {label: fact for column in columns for label, fact in column.facts.items()}
    for label, first in sorted(facts.items(), key=lambda item: item[1].rank):
        own = [
            column.facts.get(label) or replace(first, value=first.otherwise or None, cell=first.otherwise)
            if column.estimates
            else replace(first, value=None, cell="")
            for column in columns
        ]
        foot.append([label, *(fact.cell for fact in own)])
        records.append([label, "", *(fact.value for fact in own)])
    for label, texts in look.rows.items():
        if len(texts) != len(sources):
            raise NotInResults(f"The row `{label}` needs a text for each of the {len(sources)} columns.")
        foot.append([label, *texts])
        records.append([label, "", *texts])
    header = _header(sources, labels)
    names = [" ".join(filter(None, column)) for column in zip(*header, strict=True)]
    printed = [[column.estimates[term] for term in shown if term in column.estimates] for column in columns]
    return PaperTable(
        look.title or "Estimated effects",
        cells.notes(look, labels, _notes(sources, printed, look, shown)),
        header,
        [body, foot],
        pd.DataFrame(records, columns=["row", "statistic", *names[1:]], dtype=object),
    )


def _header(sources: Sequence[Source], labels: Labels) -> list[list[str]]:
    """The analyses' own names stand there too if they have labels, or if the outcomes do not tell them apart."""
    outcomes = [labels(source.result.outcome) if source.result else "withheld" for source in sources]
    names = [labels(source.heading) for source in sources]
    names = ["" if name == outcome else name for name, outcome in zip(names, outcomes, strict=True)]
    named = len(set(outcomes)) < len(outcomes) or any(
        source.heading in labels.given or source.heading != source.name or not source.result
        for source in sources
    )
    numbers = [f"({index})" for index in range(1, len(sources) + 1)]
    return [["", *row] for row in (numbers, outcomes, *([names] if named and any(names) else []))]


def _column(source: Source, look: TableLook, labels: Labels) -> _Column:
    if (result := source.result) is None:
        return _Column()
    first = cells.headline_term(result)
    estimates = {first: cells.headline(result)}
    others = {key: term for key, term in result.terms.items() if key != first}
    if look.comparisons:
        of = f" ({labels(first)})" if others else ""
        others |= {labels(glossary.comparison(key)) + of: other for key, other in result.comparisons.items()}
    estimates |= {key: cells.inference(other, result.level, other.df) for key, other in others.items()}
    places = {key: cells.decimals(look, _rounded_alike(key, estimates)) for key in estimates}
    facts = {fact.label: fact for fact in _facts(source, result, places[first], look, labels)}
    tests = {(term, label): value for term, label, value in p_values.of_terms(source, result, labels)}
    if total := find(result.entries, TotalEffect):
        key = "Total over the " + ("whole grid" if total.whole_grid else "treated")
        key += f" ({total.units}{' × periods' if total.cumulative else ''})" if total.units else ""
        estimates[key] = cells.inference(total.whole_grid or total, result.level, result.df)
        if cells.robust_ends(result):
            estimates[key] = replace(estimates[key], std_error=math.nan, p_value=math.nan)
        places[key] = cells.decimals(look, [estimates[key].spread])
    return _Column(estimates, places, facts, tests)


def _rounded_alike(term: str, estimates: dict[str, Inference]) -> list[float]:
    """Each term has units of its own, but for the levels of one category."""
    return [each.spread for key, each in estimates.items() if key.partition("[")[0] == term.partition("[")[0]]


def _term_rows(term: str, columns: Sequence[_Column], look: TableLook, labels: Labels) -> Iterator[Row]:
    for statistic in ("estimate", *dict.fromkeys(look.show)):
        row = [
            _cell(column.estimates[term], statistic, column.places[term], look)
            if term in column.estimates
            else ""
            for column in columns
        ]
        if any(row):
            yield [labels(term) if statistic == "estimate" else "", *row]


def _cell(found: Inference, statistic: str, places: int, look: TableLook) -> Cell:
    """Where the standard error or the p-value would mislead, the interval stands in for it, once."""
    if statistic == "estimate":
        return cells.number(found.estimate, places, found.stars if look.stars else "")
    if statistic == "std-error" and not math.isnan(found.std_error):
        return Number(f"({cells.digits(found.std_error, places)})")
    if statistic == "p-value" and not math.isnan(found.p_value):
        return f"p {wording.p_equals(found.p_value)}"
    if statistic != _interval_row(found, look):
        return ""
    return f"[{cells.digits(found.conf_low, places)}, {cells.digits(found.conf_high, places)}]"


def _interval_row(found: Inference, look: TableLook) -> str | None:
    lacking = {
        "interval": True,
        "std-error": math.isnan(found.std_error),
        "p-value": math.isnan(found.p_value),
    }
    return next((key for key, lacks in lacking.items() if lacks and key in look.show), None)


def _settings(source: Source) -> Any:
    """The analysis's keys, as the run resolved them."""
    plan: Any = source.study.provenance.plan
    return plan.get("analyses", {}).get(source.name, {})


def _facts(
    source: Source, result: AnalysisResult, places: int, look: TableLook, labels: Labels
) -> Iterator[_Fact]:
    def count(label: str, value: int) -> _Fact:
        return _Fact(_COUNTS, label, value, f"{value:,}")

    def present(label: str) -> _Fact:
        return _Fact(_DESIGN, label, "Yes", "Yes", "No")

    for label, p_value in p_values.between_arms(result, labels):
        yield _Fact(_P_VALUES, label, p_value, cells.p_cell(p_value))
    if level := result.outcome_mean:
        if look.decimals is None:  # the effect of a dose, or in log odds, is on another scale
            places = max(places, cells.decimals(look, [abs(level.mean)])) if places < 3 else places
        yield _Fact(_LEVELS, _MEANS[level.among], level.mean, cells.number(level.mean, places))
    if stage := find(result.diagnostics, FirstStageStrength):
        yield _Fact(_LEVELS, "First-stage effective F", stage.used.f, cells.number(stage.used.f, 1))
    if jump := find(result.diagnostics, Jump):
        yield _Fact(_LEVELS, "Bandwidth", jump.bandwidth, wording.number(jump.bandwidth))
        yield count("Within the bandwidth", jump.rows_below + jump.rows_above)
    formula = parse_formula(result.formula)
    if formula.controls:
        yield present("Controls")
    for effect in formula.fixed_effects:
        name = " × ".join(map(labels, effect))
        yield present(f"{name[:1].upper()}{name[1:]} fixed effects")
    for group, name in formula.slopes:
        yield present(f"Slopes in {labels(name)}, by {labels(group)}")
    if strata := (_settings(source).get("assignment") or {}).get("strata"):
        names = " × ".join(map(labels, [strata] if isinstance(strata, str) else strata))
        yield _Fact(_DESIGN, "Strata", names, names)
    yield count("Observations", result.n)
    if isinstance(clusters := result.method.clusters, int) and result.method.clusters_by:
        yield count("Clusters", clusters)
    elif isinstance(clusters, tuple):
        both = " and ".join(f"{each:,}" for each in clusters)
        yield _Fact(_COUNTS, "Clusters", both, both)
    if correction := find(result.diagnostics, Correction):
        yield count("Labels", correction.labels)


def _notes(
    sources: Sequence[Source], printed: Sequence[Sequence[Inference]], look: TableLook, shown: Sequence[str]
) -> Iterator[str]:
    results, everything = [source.result for source in sources], [each for own in printed for each in own]
    if "std-error" in look.show and any(not math.isnan(each.std_error) for each in everything):
        yield "Standard errors are in parentheses."
    yield from cells.by_column(
        [_brackets(result, own, look) if result else "" for result, own in zip(results, printed, strict=True)]
    )
    if look.stars:
        yield cells.STARS_NOTE
        if any(math.isnan(each.p_value) for each in everything):
            yield "Where no p-value agrees with the interval, the stars are those that the interval implies."
    headed = [result and cells.headline_term(result) in shown for result in results]
    yield from cells.by_column(
        [p_values.family_note(source) if own else "" for source, own in zip(sources, headed, strict=True)]
    )
    yield from cells.by_column([_estimator(source) for source in sources])
    for describe in (_variance, _correction, _mean, _adjustments):
        yield from cells.by_column([describe(result) if result else "" for result in results])


def _brackets(result: AnalysisResult, printed: Sequence[Inference], look: TableLook) -> str:
    level = wording.level(result.level)
    if cells.robust_ends(result):
        return (
            f"the instrument is weak, so `{result.treatment}` has its {level} Anderson-Rubin interval in brackets, "
            "and no standard error or p-value."
        )
    if "interval" in look.show:
        return f"{level} confidence intervals are in brackets."
    if any(_interval_row(each, look) for each in printed):
        return f"a {level} confidence interval is in brackets where it does not follow from a standard error."
    return ""


def _estimator(source: Source) -> str:
    if (result := source.result) is None:
        return f"withheld, because the study fails {listed(source.study.withheld.get(source.name, ()))}."
    strategy = next((each for each in all_strategies() if each.name == result.strategy), None)
    ran = strategy.estimator(result.estimator) if strategy else None
    method = glossary.cited(ran.title, ran.citation) if ran else result.estimator
    if result.estimand != "coefficient":
        return f"the {result.estimand.upper()}, by {method}."
    scale = {"logit": ", in log odds", "poisson": ", in log points"}.get(_settings(source).get("family"), "")
    return f"coefficients{scale}, by {method}."


def _variance(result: AnalysisResult) -> str:
    words = glossary.cited(*glossary.variance(result.method))
    return f"the interval {words}."


def _correction(result: AnalysisResult) -> str:
    correction = find(result.diagnostics, Correction)
    if correction is None or correction.method == "labels":
        return ""
    return f"corrected for error in predicting {listed(correction.nodes)}, by {correction.method}."


def _mean(result: AnalysisResult) -> str:
    if (level := result.outcome_mean) is None:
        return ""
    said = [] if level.of == "values" else [f"of the {level.of}"]
    if level.among == "controls" and level.zero[0].endswith("]"):
        said.append("in the reference arm")
    elif level.among == "controls" and level.zero != (result.treatment,):
        said.append(f"where {listed(level.zero, 99)} {'is' if len(level.zero) == 1 else 'are'} zero")
    return f"the mean is that {' '.join(said)}." if said else ""


def _adjustments(result: AnalysisResult) -> str:
    rules = in_words(dict.fromkeys(each.rule for each in result.adjustments))
    return rules and f"rules that depend on the data moved the estimate or its interval ({rules})."
