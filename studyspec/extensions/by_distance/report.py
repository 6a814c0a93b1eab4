"""The curve of the effect over distance."""

from collections.abc import Iterator

from studyspec.extensions.by_distance.results import EffectsByDistance, GroundEffect, GroundRing
from studyspec.report import wording
from studyspec.report.answer import effect_axis
from studyspec.report.blocks import Block, Citation, Context, Line, Part, Section, Step, Table
from studyspec.report.figures import charts
from studyspec.spec.quantities import format_distance

_PAPER = Citation(
    "Wang, Samii, Chang and Aronow",
    2025,
    "Design-based inference for spatial experiments under unknown interference",
    "Annals of Applied Statistics 19(1)",
)


def _span(ring: GroundRing) -> str:
    return wording.span(ring.from_m, ring.to_m)


def section(effects: EffectsByDistance, context: Context) -> Section:
    rings, entry = [ring for ring in effects.rings if isinstance(ring, GroundEffect)], context.results
    like, level = wording.typical(rings), wording.level(entry.level)
    rows = [
        (_span(ring), wording.estimate(ring, like=like), wording.bounds(ring, like), ring.n)
        if isinstance(ring, GroundEffect)
        else (_span(ring), None, ring.withheld, None)
        for ring in effects.rings
    ]
    curve = charts.Series(
        [0, *((ring.from_m + ring.to_m) / 2000 for ring in rings)],
        [each.estimate for each in (entry, *rings)],
        mark="points",
        low=[each.conf_low for each in (entry, *rings)],
        high=[each.conf_high for each in (entry, *rings)],
    )
    caption = (
        f"At zero is the headline. Each {level} interval holds for its own ring, not for the whole curve."
    )
    axes = {"x": "Distance from the site (km)", "y": effect_axis(context)}
    blocks: list[Block] = [
        charts.plot([curve], caption, rules=[charts.Rule(y=0)], **axes),
        Table(("Ring", "Estimate", f"{level} interval", "Rows"), rows),
    ]
    methods = (
        f"`{entry.outcome}` was also measured in rings out to {format_distance(effects.rings[-1].to_m)} around "
        f"every site, treated or not, and the analysis was repeated on each ({_PAPER})."
    )
    return Section(Step.ESTIMATION, "The effect by distance", blocks, methods=methods, citations=[_PAPER])


def lines(effects: EffectsByDistance, context: Context) -> Iterator[Line]:
    for ring in effects.rings:
        yield (_span(ring), ring) if isinstance(ring, GroundEffect) else f"{_span(ring)}: {ring.withheld}"


PARTS = (Part(EffectsByDistance, section, "analysis", lines),)
