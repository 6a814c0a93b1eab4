"""The effects on the controls in rings around the treated."""

from collections.abc import Iterator

from studyspec.extensions.spillover.results import EstimatedRing, SpilloverEffects, WithheldRing
from studyspec.report import wording
from studyspec.report.answer import effect_axis
from studyspec.report.blocks import (
    Assumption,
    Block,
    Citation,
    Context,
    Line,
    Paragraph,
    Part,
    Section,
    Step,
    Table,
)
from studyspec.report.figures import charts
from studyspec.spec.quantities import format_distance
from studyspec.wording import counted

_BORUSYAK_HULL = Citation(
    "Borusyak and Hull", 2023, "Nonrandom exposure to exogenous shocks", "Econometrica 91(6)"
)


def _row(name: str, ring: EstimatedRing | WithheldRing) -> tuple[str, int, str, str]:
    if isinstance(ring, WithheldRing):
        return name, ring.units, wording.DASH, ring.withheld
    return name, ring.units, wording.estimate(ring), wording.bounds(ring)


def section(spillover: SpilloverEffects, context: Context) -> Section:
    reach = format_distance(spillover.reach_m)
    text = (
        f"The comparison leaves out {counted(spillover.near_units, 'unit')} within {reach} of a treated unit, and "
        f"rests on the {spillover.far_units:,} untreated beyond."
    )
    blocks: list[Block | None] = [Paragraph(text)]
    rings = {wording.span(ring.from_m, ring.to_m): ring for ring in spillover.rings}
    if rings:
        estimated = {name: ring for name, ring in rings.items() if isinstance(ring, EstimatedRing)}
        caption = "The effect by distance from the nearest treated unit."
        header = ("Ring", "Units", "Estimate", f"{wording.level(context.results.level)} interval")
        blocks += [
            charts.intervals({"Treated": context.results, **estimated}, caption, x=effect_axis(context)),
            Table(header, [_row(name, ring) for name, ring in rings.items()]),
        ]
    methods = f"Controls within {reach} of a treated unit were left out" + (
        ", and each ring of them was compared in the same way with those beyond." if rings else "."
    )
    citations = []
    design = context.content.fits.data.designs[context.plan.name]
    if design.rows.supplement.controls.keys() & design.control_names:
        methods += (
            f" Isolated units are less often exposed ({_BORUSYAK_HULL}), so by a rule of studyspec's own the controls "
            "included the number of other places within each such distance, and the logarithm of one more than it."
        )
        citations.append(_BORUSYAK_HULL)
    return Section(
        Step.ESTIMATION,
        "Spillovers",
        blocks,
        [
            Assumption(
                f"The treatment has no effect beyond {reach}.", "untestable", "The controls lie beyond it."
            )
        ],
        methods,
        citations,
    )


def lines(spillover: SpilloverEffects, context: Context) -> Iterator[Line]:
    for ring in spillover.rings:
        name = f"controls at {wording.span(ring.from_m, ring.to_m)}"
        yield (name, ring) if isinstance(ring, EstimatedRing) else f"{name}: {ring.withheld}"


PARTS = (Part(SpilloverEffects, section, "analysis", lines),)
