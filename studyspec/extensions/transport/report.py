"""The effect in other places."""

from collections.abc import Iterator

from studyspec.extensions.effects.report import other_scale, scores_citations, scores_sentences
from studyspec.extensions.transport.results import TargetMap, TransportedEffect
from studyspec.report import wording
from studyspec.report.blocks import (
    Assumption,
    Block,
    Citation,
    Context,
    Facts,
    Line,
    Paragraph,
    Part,
    Section,
    Step,
    Table,
)
from studyspec.report.citations import APPLICABILITY
from studyspec.report.figures import charts, maps
from studyspec.wording import counted, listed

_DAHABREH = Citation(
    "Dahabreh et al.",
    2020,
    "Extending inferences from a randomized trial to a new target population",
    "Statistics in Medicine",
)


def section(value: TransportedEffect, context: Context) -> Section:
    by, drawn = listed(value.by), context.picture(TargetMap)
    assert drawn is not None
    blocks: list[Block | None] = [Paragraph(answer := _answer(value, context))]
    if value.is_estimated:
        blocks += _estimated(value, drawn, context)
    if value.outside:
        caption = "The share of places that are masked, because the study has none like them."
        blocks.append(maps.area_map(drawn.places, drawn.outside, caption))
    if value.excluded:
        blocks.append(Table(("Left out of the target", "Places"), list(value.excluded.items())))
    masked = f"{value.outside:,} of {value.places:,} places were masked."
    return Section(
        Step.ESTIMATION,
        "The effect elsewhere",
        blocks,
        assumptions=[
            Assumption(
                f"Places that are alike in {by} have the same effect in the target as in the study.",
                "untestable",
                "The interval does not allow for other differences, such as who delivers the treatment.",
            ),
            Assumption("The study has places like those of the target.", "tested", masked, "extrapolation"),
        ],
        methods=_methods(value, context),
        answer=answer,
        citations=[_DAHABREH, APPLICABILITY, *scores_citations(context.plan)] if value.is_estimated else [],
    )


def _methods(value: TransportedEffect, context: Context) -> str:
    if not value.is_estimated:
        return ""
    transported = (
        f"The effect was transported given {listed(value.by)} by studyspec's own variant of a doubly robust "
        f"estimator ({_DAHABREH}), to the places inside the study's area of applicability ({APPLICABILITY})."
    )
    rules = (adjustment.description for adjustment in value.adjustments)
    return " ".join([transported, scores_sentences(context.plan, value.unsupported), *rules])


def _answer(value: TransportedEffect, context: Context) -> str:
    places = f"{value.n:,} of the target's {value.places:,} places"
    if not value.is_estimated:
        return f"No effect is transported: only {places} are usable and like the study's."
    bounds = f"{wording.level(context.results.level)} interval {wording.bounds(value)}"
    scale = f", as a difference in `{context.results.outcome}`," if other_scale(context.plan) else ""
    return f"In {places}, the mean effect{scale} would be {wording.estimate(value)} ({bounds})."


def _estimated(value: TransportedEffect, drawn: TargetMap, context: Context) -> list[Block | None]:
    assert value.outcome_model is not None and value.effective_rows is not None
    entry = context.results
    compared: dict[str, wording.HasInterval] = {"In the study": entry, "In the target": value}
    facts = {
        "By the effect model alone": f"{wording.number(value.outcome_model.estimate)} (shrunk; no interval)",
        "The reweighted study is worth": counted(round(value.effective_rows), "row"),
        "Each place's effect is in": listed(value.files),
    }
    return [
        Facts(facts),
        Paragraph(note)
        if (note := other_scale(context.plan))
        else charts.intervals(compared, "The mean effect, here and there.", x=f"Effect on {entry.outcome}"),
        maps.area_map(drawn.places, drawn.effects, "The predicted effect in the target.", centre=0)
        if value.varies
        else Paragraph(
            "No map of effects is drawn: on held-out units of the study, they do not clearly vary."
        ),
    ]


def lines(value: TransportedEffect, context: Context) -> Iterator[Line]:
    yield "in the target", value


PARTS = (Part(TransportedEffect, section, "analysis", lines),)
