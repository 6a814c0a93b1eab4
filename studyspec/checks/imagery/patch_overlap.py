"""Units share pixels, because their patches or polygons overlap, or they lie in one coarse pixel.

## Why it matters
Units that share pixels are not independent observations. Across arms it is worse: a control's patch shows its
treated neighbour, which pulls the two arms together. Folds and the default interval allow for the dependence, but not
for that bias.

A direct measure that is only a control, a moderator or a filter is not reported. Neighbours do share their rain, and
holding it fixed needs no independence. Features that stand in for a confounder are reported, since a model is fitted
to them.

## What to do
The finding gives the share of units that overlap at smaller sizes, and the largest patch at which none do. Shrink the
patch, thin the units, or group them. Overlaps of under 1% of a patch are ignored, and so are a unit's own periods.
Beyond some 50 million pairs, their number is estimated from a sample of the units.

Where units lie in one pixel, no patch is small enough. Use finer imagery, or make the pixel the unit.

## Bad
```yaml
data: {location: {x: lon, y: lat}}
imagery:
  endline: {scenes: scenes/2015-06-01.tif, bands: [red, nir], patch: 2 km}
nodes:
  greenness: {direct: {imagery: endline, value: nir - red}}
analyses:
  main: {formula: greenness ~ aid}
```

## Good
```yaml
data: {location: {x: lon, y: lat}}
imagery:
  endline: {scenes: scenes/2015-06-01.tif, bands: [red, nir], patch: 1 km}
nodes:
  greenness: {direct: {imagery: endline, value: nir - red}}
analyses:
  main: {formula: greenness ~ aid}
```
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from studyspec.analysis.arms import final_rows, located_units, treated_rows
from studyspec.analysis.evidence import Data, analyses_using
from studyspec.analysis.roles import filters, held_fixed, nodes_by_imagery, patch_side
from studyspec.findings import Finding, NotEvaluated
from studyspec.seeds import stream
from studyspec.spec.derived import definitions, ingredients
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.syntax import variables
from studyspec.wording import counted, listed, rough_distance

SEVERITY = "warning"


def on_data(plan: Plan, data: Data) -> Iterator[Finding | NotEvaluated]:
    places = data.sample.places
    known: dict[tuple[object, ...], dict[str, Any] | None] = {}
    users = {key: uses for key, nodes in nodes_by_imagery(plan).items() if (uses := _uses(plan, nodes))}
    in_one_pixel = {key: _in_one_pixel(plan, data, key, own) for key, (_, own) in users.items()}
    for key, (node, analyses) in users.items():
        patch, side = plan.study.imagery[key].patch, patch_side(plan, data, key)
        if shared := in_one_pixel[key]:
            on_one_grid = [other for other in users if in_one_pixel[other] == shared]
            if key == on_one_grid[0]:
                yield _pixel_finding(on_one_grid, node, shared)
            if patch:  # it is within a pixel, so a smaller one would not help
                continue
        if patch and not (places and side):
            why = (
                f"the size of the pixels of `{key}` is not known" if places else "the study has no `location`"
            )
            yield NotEvaluated("patch-overlap", why)
        elif places and (side or places.are_polygons):
            if (case := (side, *analyses)) not in known:
                known[case] = _figures(plan, data, analyses, side)
            if figures := known[case]:
                yield _finding(key, node, figures)


def _uses(plan: Plan, nodes: list[str]) -> tuple[str, list[str]] | None:
    """The first of these nodes whose shared pixels matter, and the analyses to which those of any do."""
    defined = definitions(plan)

    def among(node: str, names: Iterable[str]) -> bool:
        return any(node in ingredients(name, defined) for name in names)

    found: dict[str, list[str]] = {}
    for node in nodes:
        plain = plan.nodes[node].direct and not plan.nodes[node].labels
        using = [plan.analyses[name] for name in analyses_using(plan, node)]
        if concerned := [each.name for each in using if not plain or among(node, _not_held(each))]:
            found[node] = concerned
        elif not using and not (
            plain and any(among(node, filters(plan, each)) for each in plan.analyses.values())
        ):
            found[node] = []  # its part is not known yet
    analyses = list(dict.fromkeys(name for names in found.values() for name in names))
    return (next(iter(found)), analyses) if found else None


def _not_held(analysis: AnalysisPlan) -> set[str]:
    ends = variables(analysis.formula.outcome, analysis.formula.treatment)
    return {*ends, *(set(analysis.names) - held_fixed(analysis).keys())}


def _units_and_arms(plan: Plan, data: Data, analyses: list[str]) -> tuple[np.ndarray, np.ndarray | None]:
    """One row for each unit in these analyses, and its arm in the first of them that has arms."""
    units = located_units(data, final_rows(plan, data, analyses))
    arms = (treated_rows(plan.analyses[name], data) for name in analyses)
    return units, next((values[units] for values in arms if values is not None), None)


def _in_one_pixel(plan: Plan, data: Data, key: str, analyses: list[str]) -> dict[str, Any] | None:
    read = data.measured.readings.coverage.get(key)
    if read is None or read.pixel is None or not (read.pixel >= 0).any():
        return None
    units, arm = _units_and_arms(plan, data, analyses)
    inside = (read.pixel[units] >= 0) & (read.usable[units] > 0)
    _, pixel, sizes = np.unique(read.pixel[units[inside]], return_inverse=True, return_counts=True)
    if not (sharing := int(sizes[sizes > 1].sum())):
        return None
    pairs, across = int(sizes @ (sizes - 1)) // 2, None
    if arm is not None:
        across = int(np.bincount(pixel, arm[inside] == 1) @ np.bincount(pixel, arm[inside] == 0))
    counts = {"units": len(units), "overlapping": sharing, "pairs": pairs, "pairs_across_arms": across}
    return {**counts, "most_in_a_pixel": int(sizes.max()), "resolution": read.resolution}


def _pixel_finding(keys: list[str], node: str, figures: dict[str, Any]) -> Finding:
    message = (
        f"{_counts(keys, figures)}; up to {figures['most_in_a_pixel']:,} lie in one pixel of "
        f"{rough_distance(figures['resolution'])}"
    )
    advice = "No patch avoids it. Use finer imagery, or group the units of each pixel."
    hint = f"{_harm(figures['pairs_across_arms'])}\n{advice}"
    return Finding(
        "patch-overlap", "warning", message, hint, ("imagery", keys[0]), node=node, details=figures
    )


def _figures(plan: Plan, data: Data, analyses: list[str], side: float | None) -> dict[str, Any] | None:
    from studyspec.checks.imagery._shared_ground import describe_patches, describe_polygons

    assert data.sample.places is not None
    units, arm = _units_and_arms(plan, data, analyses)
    places = data.sample.places.take(units)
    if len(units) < 2:
        return None
    if side:
        return describe_patches(places.lonlat, side, arm, stream(plan.study.seed, "patch-overlap"))
    assert places.polygons is not None
    return describe_polygons(places.polygons, arm)


def _counts(keys: list[str], figures: dict[str, Any]) -> str:
    pairs, across = figures["pairs"], figures["pairs_across_arms"]
    arms = "" if across is None else f" ({pairs - across:,} within an arm, {across:,} across arms)"
    units = f"{figures['overlapping']:,} of {figures['units']:,} units"
    about = "about " * ("pairs_estimated" in figures)
    return f"{units} share pixels of {listed(keys)}, in {about}{counted(pairs, 'pair')}{arms}"


def _harm(across: int | None) -> str:
    return "Across arms, a control's pixels show a treated place." if across else "They are not independent."


def _finding(key: str, node: str, figures: dict[str, Any]) -> Finding:
    message = (
        f"{_counts([key], figures)}; they share {figures['mean_share']:.0%} of their ground on average"
        f", and up to {figures['largest_share']:.0%}"
    )
    hints = [_harm(figures["pairs_across_arms"])]
    if curve := figures.get("by_side"):
        shares = ", ".join(f"{point['share']:.0%} at {rough_distance(point['side'])}" for point in curve)
        hints.append(f"Units that overlap, by the side of the patch: {shares}.")
        clear = figures["side_without_overlap"]
        hints.append(
            f"A patch of {rough_distance(clear)} avoids it."
            if clear >= 1
            else "Some units share a location, so no size avoids it. If they are one place, group them."
        )
    else:
        hints.append("Clip the polygons so that each place belongs to one unit.")
    at = ("imagery", key, "patch")
    return Finding("patch-overlap", "warning", message, "\n".join(hints), at, node=node, details=figures)
