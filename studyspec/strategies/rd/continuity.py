"""The evidence beside a discontinuity: its plot, the density, balance, placebo cutoffs, donuts and other bandwidths.

Every jump is estimated as the headline is, with its correction and its variance.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from studyspec.analysis.addition import Addition
from studyspec.analysis.build import AnalysisDesign, build_design
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.rows import Rows
from studyspec.correction.estimate import estimate
from studyspec.data.values import is_number, numbers
from studyspec.errors import StudyError
from studyspec.estimators.regression.anderson_rubin import robust_interval
from studyspec.results.record import find, keyed
from studyspec.spec.nodes import Node
from studyspec.spec.syntax import Variable
from studyspec.stats.layout import crossed, first_rows
from studyspec.stats.sphere import on_sphere
from studyspec.strategies.rd.bandwidth import Side
from studyspec.strategies.rd.border import STRETCH, border_points
from studyspec.strategies.rd.checks import failed_continuity, sorting_at_cutoff
from studyspec.strategies.rd.checks.sparse_cutoff import shortage
from studyspec.strategies.rd.density import density_test
from studyspec.strategies.rd.estimator import arrange, is_above, is_sharp
from studyspec.strategies.rd.local import Sides, starts
from studyspec.strategies.rd.results import Continuity, DensityTest, Jump, OtherJump, SidePlot
from studyspec.strategies.rd.settings import settings_of

_DONUTS = (0.05, 0.1, 0.2)
"""Shares of the bandwidth."""
_BANDWIDTHS = (0.5, 0.75, 1.5, 2.0)
_BINS = 20
_MOST_BALANCED, _MOST_STRETCHES = 30, 50
_SIDE, _COVARIATE = "(side of the cutoff)", "(covariate)"


def examine(given: AnalysisDesign, found: Estimate) -> Addition:
    """``given`` holds the predictions, and ``found`` the corrected outcome."""
    jump = find(found.diagnostics, Jump)
    assert jump is not None
    sides = arrange(given)[0]
    above = is_above(given, sides.rows)
    outcome = found.design.outcome[sides.rows]
    own = OtherJump(
        name="as estimated", at=jump.bandwidth, n=found.size, **dict(robust_interval(found).stated())
    )
    result = Continuity(
        below=_plot(sides, outcome, jump, False),
        above=_plot(sides, outcome, jump, True),
        density=_density(given, above),
        balance=tuple(_balance(given, above)),
        placebo_cutoffs=tuple(_placebos(given, sides, above)),
        donuts=tuple(_donuts(given, sides, jump)),
        bandwidths=tuple(sorted([own, *_bandwidths(given, jump)], key=lambda each: each.at or 0)),
        along=tuple(_along(given)),
    )
    findings = (*sorting_at_cutoff.judge(given.plan, result), *failed_continuity.judge(given.plan, result))
    return Addition(keyed(result), findings=findings)


def _refit(rows: Rows, name: str, keys: dict[str, Any], **place: float | None) -> OtherJump:
    """On these rows, with other values for some keys of `rd`."""
    plan = rows.plan.with_keys(rd=settings_of(rows.plan.spec).model_copy(update=keys))
    if not len(rows):
        return OtherJump(name=name, withheld="it has no rows", **place)
    try:
        design = build_design(replace(rows, plan=plan))
        found = estimate(replace(design, brief=is_sharp(design)))  # a fuzzy one needs its first stage
    except StudyError as error:
        return OtherJump(name=name, withheld=error.findings[0].message, **place)
    if short := shortage(found):
        return OtherJump(name=name, withheld=short, **place)
    return OtherJump(name=name, n=found.size, **dict(robust_interval(found).stated()), **place)


def _on_side(rows: Rows, above: np.ndarray, covariate: np.ndarray | None = None) -> Rows:
    """With the side of a cutoff for the treatment, and any covariate for the outcome. Arrays are (n,)."""
    formula, columns = replace(rows.plan.formula, treatment=Variable(_SIDE)), {_SIDE: above * 1.0}
    if covariate is not None:
        formula = replace(formula, outcome=Variable(_COVARIATE), controls=())
        columns[_COVARIATE] = covariate
    labels = {name: own for name, own in rows.labels.items() if name in formula.names}
    nodes = dict.fromkeys(columns, Node()) | dict(rows.plan.nodes)
    plan = replace(
        rows.plan, formula=formula, nodes=nodes, correction=rows.plan.correction if labels else None
    )
    if covariate is None and rows.plan.outcome in rows.plan.corrected:
        plan = replace(plan, correction=rows.plan.correction)
    return replace(rows, plan=plan, frame=rows.frame.assign(**columns), labels=labels)


def _balance(given: AnalysisDesign, above: np.ndarray) -> Iterator[OtherJump]:
    """Each covariate has its own bandwidth, unless one is given. The outcome's curvature is not the covariate's."""
    covariates = {}
    for name in settings_of(given.settings).balance:
        if is_number(values := given.rows.frame[name]):
            covariates[name] = numbers(values)
        else:
            for level in sorted(values.dropna().unique(), key=str)[:_MOST_BALANCED]:
                covariates[f"{name}[{level}]"] = np.where(values.isna(), np.nan, values.isin([level]))
    covariates |= dict(list(zip(given.control_names, given.controls.T, strict=True))[:_MOST_BALANCED])
    for name, covariate in covariates.items():
        rows = _on_side(given.rows, above, covariate).keep(np.isfinite(covariate), "missing")
        found = _refit(rows, name, {"curvature": None})
        if found.std_error is not None and found.std_error <= 1e-9 * np.nanmax(np.abs(covariate)):
            jumps = abs(found.estimate or 0) > 1e-9 * np.nanmax(np.abs(covariate))
            found = found if jumps else OtherJump(name=name, withheld="it does not vary near the cutoff")
        yield found


def _placebos(given: AnalysisDesign, sides: Sides, above: np.ndarray) -> Iterator[OtherJump]:
    """Each uses the rows of its own side alone, so that the real jump cannot reach it."""
    rd = settings_of(given.settings)
    running, usable = given.columns[rd.running], np.zeros(len(given), bool)
    usable[sides.rows] = True
    cutoffs = rd.placebo_cutoffs
    if cutoffs is None:
        cutoffs = tuple(float(np.median(running[usable & side])) for side in (~above, above))
    for cutoff in cutoffs:
        rows = _on_side(given.rows, running >= cutoff).keep(
            usable & (above == (cutoff > rd.cutoff)), "other side"
        )
        yield _refit(
            rows, f"{cutoff:.4g}", {"cutoff": cutoff, "at_cutoff": "above", "donut": None}, at=cutoff
        )


def _held(jump: Jump, factor: float = 1) -> dict[str, Any]:
    """The keys that fix the headline's choices, with its bandwidths times a factor."""
    return {
        "bandwidth": factor * jump.bandwidth,
        "bias_bandwidth": jump.bias_bandwidth and factor * jump.bias_bandwidth,
        "interval": jump.interval,
        "curvature": jump.curvature,
    }


def _donuts(given: AnalysisDesign, sides: Sides, jump: Jump) -> Iterator[OtherJump]:
    left_out = 0
    for share in _DONUTS:
        radius = float(f"{sides.distance[0] + share * (jump.bandwidth - sides.distance[0]):.2g}")
        if (count := int(np.searchsorted(sides.distance, radius))) > left_out:
            left_out = count
            yield _refit(given.rows, f"{radius:g}", _held(jump) | {"donut": radius}, at=radius)


def _bandwidths(given: AnalysisDesign, jump: Jump) -> Iterator[OtherJump]:
    for factor in _BANDWIDTHS:
        yield _refit(given.rows, f"{factor:g} times", _held(jump, factor), at=factor * jump.bandwidth)


def _along(given: AnalysisDesign) -> Iterator[OtherJump]:
    """Each stretch has its own bandwidth, unless one is given. Numbered ones run from west to east."""
    if (stretch := given.extras.get(STRETCH)) is None:
        return
    rd, frame = settings_of(given.settings), given.rows.frame
    points, places = border_points(given.plan, frame, given.layout.lonlat), []
    for code in np.unique(stretch):
        own = stretch == code
        lon, lat = (None, None) if points is None else _middle(points[own])
        places.append((str(frame[rd.along][own].iloc[0]) if isinstance(rd.along, str) else "", lon, lat, own))
    places.sort(key=lambda place: (place[0], place[1] or 0, place[2] or 0))
    for number, (name, lon, lat, own) in enumerate(places, 1):
        if number > _MOST_STRETCHES:
            yield OtherJump(
                name=name or str(number), withheld=f"only {_MOST_STRETCHES} stretches are estimated"
            )
        else:
            yield _refit(given.rows.keep(own, "other stretch"), name or str(number), {}, lon=lon, lat=lat)


def _middle(lonlat: np.ndarray) -> tuple[float | None, float | None]:
    """The one of (n, 2) degrees that is nearest to their mean."""
    lonlat = lonlat[np.isfinite(lonlat).all(axis=1)]
    if not len(lonlat):
        return None, None
    points = on_sphere(lonlat)
    lon, lat = lonlat[((points - points.mean(axis=0)) ** 2).sum(axis=1).argmin()]
    return float(lon), float(lat)


def _density(given: AnalysisDesign, above: np.ndarray) -> DensityTest | None:
    """Of units, each counted once at each of its values, with those in the donut."""
    rd = settings_of(given.settings)
    offset = given.columns[rd.running] - rd.cutoff
    first = first_rows(crossed(given.layout.unit, pd.factorize(offset)[0]))
    found = density_test(np.abs(offset[first]), above[first], given.row_weights[first])
    return found and found.model_copy(update={"centres": tuple(at + rd.cutoff for at in found.centres)})


def _plot(sides: Sides, outcome: np.ndarray, jump: Jump, above: bool) -> SidePlot:
    """Evenly spaced bins up to twice the bandwidth; or each value, where they are as few."""
    own, sign = sides.above == above, 1 if above else -1
    side = Side(sides.distance[own], outcome[own], sides.weights[own], None, jump.kernel)
    count = int(np.searchsorted(side.distance, 2 * jump.bandwidth, "right"))
    distance, weights = side.distance[:count], side.weights[:count]
    first = starts(distance)
    if len(first) > _BINS:
        first = starts(np.minimum(distance * _BINS // distance[-1], _BINS - 1))
    sizes, centres, means = (
        np.add.reduceat(weights * values, first) for values in (1, distance, side.values[:count])
    )
    level, slope = (side.coefficient(1, power, jump.bandwidth) for power in (0, 1))
    ends = np.array([0, min(jump.bandwidth, distance[-1])])
    return SidePlot(
        centres=jump.cutoff + sign * centres / sizes,
        means=means / sizes,
        line_x=jump.cutoff + sign * ends,
        line_y=(level + ends[:, None] * slope) @ side.values[: len(level)],
    )
