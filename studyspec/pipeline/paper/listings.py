"""The tables that have a row for each variable, period, variant or placebo, and a panel for each analysis."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import pandas as pd

from studyspec.errors import NotInResults, did_you_mean
from studyspec.estimators.adjusted.results import Balance
from studyspec.extensions.arms.results import ArmComparisons
from studyspec.extensions.paper.results import DescribedSample, Descriptives
from studyspec.extensions.paper.settings import TableLook
from studyspec.extensions.placebos.results import EstimatedPlacebo, Placebos
from studyspec.pipeline.paper import cells, p_values
from studyspec.pipeline.paper.cells import Inference, Labels, Source
from studyspec.pipeline.paper.layout import Cell, PaperTable, Row
from studyspec.report import wording
from studyspec.results.analysis import AnalysisResult
from studyspec.results.intervals import Stated
from studyspec.results.record import find
from studyspec.results.study import VariantEstimate
from studyspec.strategies.did.results import AggregateEstimate, EventStudy
from studyspec.strategies.randomized.results import ArmAttrition, Experiment
from studyspec.strategies.rd.results import Continuity
from studyspec.wording import listed

_HEADINGS = {
    "mean": "Mean",
    "std_dev": "Std. dev.",
    "minimum": "Min.",
    "maximum": "Max.",
    "untreated": "Control mean",
    "treated": "Treated mean",
    "before": "Standardised difference",
    "after": "After weighting",
    "assigned": "Assigned",
    "lost": "Lost",
    "share_lost": "Share lost",
    "gap": "Difference",
    "estimate": "Estimate",
    "std_error": "Std. error",
    "conf_low": "Lower bound",
    "conf_high": "Upper bound",
    "band_low": "Band, lower",
    "band_high": "Band, upper",
    "p_value": "p",
    "lee_lower": "Lee bounds, lower",
    "lee_upper": "Lee bounds, upper",
    "lee_conf_low": "Their interval, lower",
    "lee_conf_high": "Their interval, upper",
    "n_treated": "Treated obs.",
    "n": "Obs.",
    "rank": "Rank",
}
"""Every column, in order. A table has those that one of its rows fills."""


@dataclass(frozen=True)
class _Line:
    label: str
    values: Mapping[str, float | None]
    spread: float = math.nan
    """What to round it by."""
    stars: str = ""
    term: str = ""
    """The name by which `terms` picks it."""
    note: str = ""
    group: str = ""
    """Its part of the analysis's panel, such as an arm."""


def _estimated(label: str, found: Inference, **further: float | None) -> _Line:
    values = {key: getattr(found, key) for key in Stated.model_fields}
    note = f"Bounds are those of a {wording.level(found.level)} confidence interval."
    return _Line(label, values | further, found.spread, found.stars, note=note)


def _described(source: Source) -> DescribedSample | None:
    described = find(source.study.entries, Descriptives)
    return described.root.get(source.name) if described else None


def _summary(source: Source, result: AnalysisResult, labels: Labels) -> Iterator[_Line]:
    sample = _described(source)
    for each in sample.variables if sample else ():
        label = labels(each.name) + (f": {labels(each.part)}" if each.part else "")
        note = "Of the observations that the estimate rests on."
        note += (
            " Means and standard deviations are under the survey weights."
            if sample and sample.weighted
            else ""
        )
        yield _Line(label, each.model_dump(exclude={"name", "part"}), each.std_dev, term=each.name, note=note)


def _balance(source: Source, result: AnalysisResult, labels: Labels) -> Iterator[_Line]:
    if continuity := find(result.diagnostics, Continuity):
        for jump in (jump for jump in continuity.balance if not jump.withheld):
            stated = Stated(**jump.model_dump(include=set(Stated.model_fields)))
            line = _estimated(labels(jump.name), cells.inference(stated, result.level, None), n=jump.n)
            yield replace(line, term=jump.name, note=f"Each estimate is a jump at the cutoff. {line.note}")
        return
    experiment, sample = find(result.entries, Experiment), _described(source)
    whole = (
        find(result.diagnostics, Balance)
        or (experiment and experiment.balance)
        or (sample and sample.balance)
    )
    arms = {arm: own.balance for arm, own in ((experiment and experiment.arms) or {}).items() if own.balance}
    arms = {labels(arm): own for arm, own in (arms or (sample and sample.arms) or {}).items()}
    note = (
        "A standardised difference is the treated mean less the control mean, in pooled standard deviations."
    )
    if arms:
        note += " Each arm is compared with the reference arm."
    if experiment and experiment.assigned:
        note += f" The arms are those of `{experiment.assigned}`."
    for arm, balance in list(arms.items()) or [("", whole or Balance(()))]:
        for each in balance.root:
            spread = abs((each.treated - each.untreated) / each.before) if each.before else abs(each.treated)
            values = each.model_dump(exclude={"name"})
            yield _Line(labels(each.name), values, spread, term=each.name, note=note, group=arm)


def _arms(source: Source, result: AnalysisResult, labels: Labels) -> Iterator[_Line]:
    if (arms := find(result.entries, ArmComparisons)) is None:
        return
    for each in arms.contrasts:
        label = f"{labels(each.arm)} − {labels(each.against)}"
        yield _estimated(label, cells.inference(each, result.level, None))
    note = "Intervals and p-values are not adjusted for their number."
    for words, p_value in p_values.joint_tests(arms).items():
        yield _Line(words.capitalize(), {"p_value": p_value}, note=note)


def _attrition(source: Source, result: AnalysisResult, labels: Labels) -> Iterator[_Line]:
    if (experiment := find(result.entries, Experiment)) is None:
        return

    def counts(arm: ArmAttrition) -> dict[str, float | None]:
        return {"assigned": arm.assigned, "lost": arm.lost, "share_lost": arm.lost / arm.assigned}

    arms = find(result.entries, ArmComparisons)
    note = "A row is lost if it lacks the outcome or a control."
    if experiment.assigned:
        note += f" The arms are those of `{experiment.assigned}`, and any bounds are on its effect."
    elif not arms:
        note += f" The untreated are all rows where `{result.treatment}` is zero."
    yield _Line(
        labels(arms.reference) if arms else "Untreated", counts(experiment.attrition.untreated), note=note
    )
    for arm, compared in (experiment.arms or {"Treated": experiment}).items():
        values, spread, note = counts(compared.attrition.treated), math.nan, ""
        if gap := compared.attrition.gap:
            values |= {"gap": gap.estimate, "p_value": cells.inference(gap, result.level, gap.df).p_value}
            note = (
                "The difference from the first arm's share is weighted as the arms were sampled and assigned."
            )
        if bounds := compared.attrition.lee_bounds:
            values |= {
                f"lee_{key}": getattr(bounds, key) for key in ("lower", "upper", "conf_low", "conf_high")
            }
            spread = min(bounds.std_errors)
            note += (
                " Lee's (2009) bounds are on the mean effect among the rows that would be seen in either arm, "
                f"without controls, and have Imbens and Manski's (2004) {wording.level(result.level)} interval."
            )
        yield _Line(labels(arm), values, spread, note=note)


def _event_study(source: Source, result: AnalysisResult, labels: Labels) -> Iterator[_Line]:
    if (study := find(result.diagnostics, EventStudy)) is None:
        return
    regular = not math.isnan(cells.headline(result).std_error)

    def line(label: str, effect: AggregateEstimate, **further: float) -> _Line:
        """An effect's degrees of freedom are not stored, so its interval is held to be centred and unadjusted."""
        below, above = effect.estimate - effect.conf_low, effect.conf_high - effect.estimate
        plain = regular and not effect.adjustments and math.isclose(below, above, rel_tol=1e-6)
        error = effect.std_error if plain else math.nan
        found = Inference(effect.estimate, error, effect.conf_low, effect.conf_high, math.nan, result.level)
        return replace(_estimated(label, found, **further), stars="")

    lines = {
        time: _Line(f"{wording.number(time)} (base)", {}) for time in (study.reference, *study.references)
    }
    for each in study.effects:
        further = {"band_low": each.band_low, "band_high": each.band_high, "n_treated": each.treated}
        lines[each.time] = line(wording.number(each.time), each, **further)
    yield from (lines[time] for time in sorted(lines))
    yield replace(
        line("Mean from 0 on", study.mean_after),
        note=f"Rows count the time since treatment starts ({study.step} each). The band covers all of them at once.",
    )
    if study.pre_trend_p_value is not None:
        yield _Line("No effect before, jointly", {"p_value": study.pre_trend_p_value})


def _variants(source: Source, result: AnalysisResult, labels: Labels) -> Iterator[_Line]:
    own = [variant for variant in source.study.variants if variant.analysis == source.name]
    curve = sorted(
        [result, *(each for each in own if isinstance(each, VariantEstimate))], key=attrgetter("estimate")
    )
    ranks = {id(each): rank for rank, each in enumerate(curve, 1)}  # as in the specification curve
    if own:
        yield _estimated(
            "As written", cells.headline(result), n=result.n, std_error=None, rank=ranks[id(result)]
        )
    for variant in own:
        label = labels(variant.variant)
        if not isinstance(variant, VariantEstimate):
            yield _Line(f"{label} (withheld)", {}, note=f"{label} fails {listed(variant.withheld)}.")
            continue
        stated = Stated(**variant.model_dump(include=set(Stated.model_fields)))
        level: Any = variant.changes.get(f"analyses.{source.name}.level") or result.level
        if level != result.level:
            label += f", at {wording.level(level)}"
        counts = {"n": variant.n, "rank": ranks[id(variant)]}
        line = _estimated(label, cells.inference(stated, level, None), **counts)
        yield line if level == result.level else replace(line, note="")


def _placebos(source: Source, result: AnalysisResult, labels: Labels) -> Iterator[_Line]:
    placebos = find(result.entries, Placebos)
    for each in placebos.root if placebos else ():
        label = f"Outcome: {labels(each.outcome)}" if each.outcome else f"Start in {each.date}"
        if isinstance(each, EstimatedPlacebo):
            yield _estimated(label, cells.inference(each, result.level, each.df), n=each.n)
        else:
            yield _Line(f"{label} (withheld)", {}, note=f"{label}: {wording.sentence(each.withheld)}")


@dataclass(frozen=True)
class _Kind:
    title: str
    lines: Callable[[Source, AnalysisResult, Labels], Iterator[_Line]]
    needs: str
    one_scale: bool = False
    """An analysis's rows are in the same units, and are rounded alike."""


KINDS = {
    "summary": _Kind("Summary statistics", _summary, "Stored results have them if the study has `paper`."),
    "balance": _Kind("Balance", _balance, "It takes controls, and a treatment that is 0 or 1 or has arms."),
    "arms": _Kind("Differences between arms", _arms, "It takes a treatment with arms.", one_scale=True),
    "attrition": _Kind("Attrition", _attrition, "It takes `strategy: randomized`.", one_scale=True),
    "event-study": _Kind("Event study", _event_study, "It takes `strategy: did`.", one_scale=True),
    "variants": _Kind("Variants of the specification", _variants, "It takes `variants`.", one_scale=True),
    "placebos": _Kind(
        "Placebos", _placebos, "It takes `placebo_outcomes` or `placebo_dates` under `robustness`."
    ),
}


def listing(sources: Sequence[Source], look: TableLook, labels: Labels) -> PaperTable:
    """Raises NotInResults if no analysis has such a table, or one that is named lacks it."""
    kind = KINDS[look.kind]
    panels: dict[tuple[str, str], list[_Line]] = {}
    said = []
    for index, source in enumerate(sources, 1):
        name = labels(source.heading) or f"({index})"
        if source.result is None:
            said.append(f"{name} was withheld.")
            continue
        lines = list(kind.lines(source, source.result, labels))
        if look.analyses and not lines:
            raise NotInResults(
                f"`{source.name}` has nothing for a table of the kind `{look.kind}`. {kind.needs}"
            )
        for line in lines:
            panels.setdefault((name, line.group), []).append(line)
    if not panels:
        raise NotInResults(f"The results have nothing for a table of the kind `{look.kind}`. {kind.needs}")
    panels = _chosen(panels, look)
    lines = [line for own in panels.values() for line in own]
    keys = [key for key in _HEADINGS if any(not pd.isna(line.values.get(key)) for line in lines)]
    rows: list[list[Row]] = []
    records = []
    for heading, own in panels.items():
        title = ", ".join(filter(None, heading))
        shared = [line.spread for line in own]
        shown = f"Panel {_letters(len(rows))}: {title}" if len(panels) > 1 else title
        rows.append([[shown, *[""] * len(keys)]] if len(sources) > 1 or heading[1] else [])
        for line in own:
            places = cells.decimals(look, shared if kind.one_scale else [line.spread])
            rows[-1].append([line.label, *(_cell(line, key, places, look) for key in keys)])
            records.append([title, line.label, *(line.values.get(key) for key in keys)])
    said = [*(line.note for line in lines), *said]
    if "std_error" in keys and any(
        "estimate" in line.values and pd.isna(line.values["std_error"]) for line in lines
    ):
        said.append("A standard error is left out where the interval does not follow from it.")
    if look.stars and any(line.stars for line in lines):
        said.append(cells.STARS_NOTE)
    frame = pd.DataFrame(records, columns=["analysis", "row", *keys])
    header = [["", *(_HEADINGS[key] for key in keys)]]
    return PaperTable(look.title or kind.title, cells.notes(look, labels, said), header, rows, frame)


def _letters(index: int) -> str:
    return chr(ord("A") + index % 26) * (index // 26 + 1)


def _chosen(
    panels: dict[tuple[str, str], list[_Line]], look: TableLook
) -> dict[tuple[str, str], list[_Line]]:
    known = list(dict.fromkeys(line.term for own in panels.values() for line in own if line.term))
    for term in (term for term in look.terms if term not in known):
        hint = did_you_mean(term, known) or (f"It has {listed(known)}." if known else "It takes no `terms`.")
        raise NotInResults(f"The table has no variable `{term}`. {hint}")
    if not look.terms:
        return panels
    chosen = {
        key: [line for term in look.terms for line in own if line.term == term] for key, own in panels.items()
    }
    return {key: own for key, own in chosen.items() if own}


def _cell(line: _Line, key: str, places: int, look: TableLook) -> Cell:
    if (value := line.values.get(key)) is None:
        return ""
    if key == "p_value":
        return "" if math.isnan(value) else cells.p_cell(value)
    if key in ("n", "n_treated", "rank", "assigned", "lost"):
        return f"{value:,}"
    places = cells.decimals(look, []) if key in ("before", "after", "share_lost", "gap") else places
    return cells.number(value, places, line.stars if look.stars and key == "estimate" else "")
