"""`studyspec simulate`."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from studyspec.api import studies
from studyspec.cli.arguments import Format, FormatOption, StudyPath, finish
from studyspec.cli.bars import showing_progress
from studyspec.cli.messages import print_findings
from studyspec.errors import StudyError

if TYPE_CHECKING:
    from studyspec.extensions.simulation.results import NoiseShare, Performance, SimulatedAnalysis


def simulate(
    study: StudyPath,
    analysis: Annotated[str | None, typer.Option(help="Only this analysis.")] = None,
    effect: Annotated[float | None, typer.Option(help="The effect to plant.")] = None,
    runs: Annotated[int | None, typer.Option(help="The number of simulated studies.")] = None,
    labels: Annotated[
        list[int] | None, typer.Option(help="A number of labels to try; repeat for a curve.")
    ] = None,
    r2: Annotated[
        list[float] | None, typer.Option(help="A prediction quality to try; repeat for a curve.")
    ] = None,
    patch: Annotated[
        list[str] | None, typer.Option(help="A patch side to try, such as '2 km'; repeat.")
    ] = None,
    blind: Annotated[
        bool, typer.Option("--blind", help="Do not read the outcome, even for its noise.")
    ] = False,
    style: FormatOption = Format.text,
) -> None:
    """Plant a known effect, and find the design's bias, coverage, power and smallest detectable effect."""
    from studyspec.extensions.simulation.results import Simulated

    curves = {key: values for key, values in (("labels", labels), ("r2", r2), ("patch", patch)) if values}
    given = {"effect": effect, "runs": runs, "curves": curves or None}
    try:
        with showing_progress():
            settings = {key: value for key, value in given.items() if value is not None}
            simulated = studies.simulate(study, analysis=analysis, blind=blind, **settings)
    except StudyError as error:
        simulated = Simulated(analyses={}, not_simulated={}, findings=error.findings)
    findings = simulated.findings
    if style == Format.json:
        print(json.dumps(simulated.to_dict(), indent=2))
        finish(findings)
    print_findings(findings, study)
    if simulated.unread:
        print(f"No outcome was read, since {simulated.unread}.")
    for name, found in simulated.analyses.items():
        _print_analysis(name, found)
    for name, reason in simulated.not_simulated.items():
        print(f"\n{name}: not simulated: {reason}")
    if simulated.analyses:
        print(
            "\nThe detectable effect is the smallest found with 80% power; ± is one Monte Carlo standard error."
        )
        print(
            "The outcomes were simulated with the study's assumptions true, so this cannot reveal confounding."
        )
    finish(findings)


def _print_analysis(name: str, found: "SimulatedAnalysis") -> None:
    assumed, sources = found.assumptions, found.assumptions.sources
    print(f"\n{name}: {found.estimand} by {found.estimator}, {found.n:,} rows, {found.runs:,} runs")
    values = {
        "effect": f"{found.effect:.3g}",
        "treatment": "anew in each run, as the design says",
        "sd": f"{assumed.sd:.3g}",
        "mean": f"{assumed.mean or 0:.3g}",
        "dependence": "; ".join(map(_part, assumed.dependence)) if _dependent(assumed.dependence) else "none",
        "variance_ratio": f"{assumed.variance_ratio or 0:.2g} in the units that weigh most",
        "first_stage_f": f"{assumed.first_stage_f or 0:.3g}",
        "endogeneity": f"{assumed.endogeneity or 0:.2f}",
        "labels": f"{assumed.labels or 0:,}",
        "r2": ", ".join(f"{r2:.2f} for {node}" for node, r2 in (assumed.r2 or {}).items()),
    }
    for key in (key for key in values if key in sources):
        print(f"  {key:<14} {values[key]} ({sources[key]})")
    points: list[tuple[str, Performance]] = [("as planned", found)]
    points += [(f"{key} {point.value}", point) for key, curve in found.curves.items() for point in curve]
    table = [
        ["", "bias", "coverage", "power", "detectable effect"],
        *([label, *_figures(point)] for label, point in points),
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print()
    for row in table:
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        typer.secho("  " + "   ".join(cells), bold=row is table[1])
    for label, point in (pair for pair in points if pair[1].refused):
        print(
            f"  {label}: {point.refused:,} of {point.runs:,} runs were refused; most often, {point.refusal}"
        )
    if "labels" in found.curves:
        needed = found.labels_needed
        advice = f"about {needed:,} labels give" if needed else "no number of labels on these rows gives"
        print(f"\n  For an effect of {found.effect:.3g}, {advice} 80% power.")


def _dependent(parts: Sequence["NoiseShare"]) -> bool:
    return any(part.level != "unit" or part.persistence for part in parts)


def _part(part: "NoiseShare") -> str:
    where = f"by {part.level}" if part.range_km is None else f"over {part.range_km:g} km"
    lasting = "" if part.persistence is None else f", persistence {part.persistence:g}"
    return f"{part.share:.0%} {where}{', a random walk' if part.random_walk else lasting}"


def _figures(point: "Performance") -> list[str]:
    error = point.monte_carlo_error
    if error is None:
        return ["none"] * 4
    return [
        _amount(point.bias, error.bias),
        f"{point.coverage:.1%} ± {100 * error.coverage:.1f}",
        f"{point.power:.1%} ± {100 * error.power:.1f}",
        _amount(point.mde, error.mde),
    ]


def _amount(value: float | None, error: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:.3g}" if error is None else f"{value:.3g} ± {error:.2g}"
