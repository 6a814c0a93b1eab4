"""Published locations are displaced so far that the true one may lie outside the patch.

## Why it matters
Surveys move their coordinates to protect respondents: DHS by up to 2 km in towns and 5 km in the country, where 1%
move by up to 10 km. A patch that misses the village shows some other place, which blurs the outcome or leaves a
confounder unadjusted.

## What to do
Make the side of the patch twice the displacement. The probability that is given assumes a direction and a distance
that are both uniform, as DHS draws them, and for `dhs` a rural cluster. Below 0.5% nothing is raised.

## Bad
```yaml
data: {location: {x: lon, y: lat, displacement: dhs}}
imagery:
  baseline: {sensor: landsat-c2-l2, patch: 224 px, window: {start: 2009, end: 2010}}
nodes:
  settlement: {indirect: {features: ["A*"], imagery: baseline}}
```

## Good
```yaml
data: {location: {x: lon, y: lat, displacement: dhs}}
imagery:
  baseline: {sensor: landsat-c2-l2, patch: 10 km, window: {start: 2009, end: 2010}}
nodes:
  settlement: {indirect: {features: ["A*"], imagery: baseline}}
```
"""

import math
from collections.abc import Iterator

from studyspec.analysis.evidence import Data
from studyspec.analysis.roles import nodes_by_imagery, patch_side, pixel_side
from studyspec.checks.imagery._dates import NEEDS_DATA
from studyspec.findings import Finding, NotEvaluated
from studyspec.spec.data import DHS_URBAN, displacement_radii
from studyspec.spec.plan import Plan
from studyspec.wording import rough_distance

SEVERITY = "warning"
SUPERSEDES = True
TOLERATED = 0.005


def chance_outside(side: float, radius: float) -> float:
    """That a move in a uniform direction, by a uniform distance up to ``radius``, leaves a centred square."""
    reach = side / 2 / radius
    if reach >= 1:
        return 0.0
    # Up to this angle from an axis the edge is within reach; the integral of the secant is asinh(tan).
    angle = min(math.acos(reach), math.pi / 4)
    return (angle - reach * math.asinh(math.tan(angle))) / (math.pi / 4)


def on_study(plan: Plan) -> Iterator[Finding | NotEvaluated]:
    return on_data(plan, None)


def on_data(plan: Plan, data: Data | None) -> Iterator[Finding | NotEvaluated]:
    location = plan.study.data.location
    if location is None or (displacement := location.displacement) is None:
        return
    radii = displacement_radii(displacement, urban=False)
    for key, nodes in nodes_by_imagery(plan).items():
        entry = plan.study.imagery[key]
        side = patch_side(plan, data, key) or (
            None if entry.patch or not entry.scenes else pixel_side(plan, data, key)
        )
        if side is None:
            why = (
                NEEDS_DATA
                if entry.scenes and data is None
                else f"the size of the patch of `{key}` is not known"
            )
            yield NotEvaluated("displacement-exceeds-patch", why)
            continue
        chance = sum(share * chance_outside(side, radius) for radius, share in radii.items())
        if chance >= TOLERATED:
            urban = f" for a rural cluster, and {chance_outside(side, DHS_URBAN):.0%} for an urban one"
            yield Finding(
                "displacement-exceeds-patch",
                "warning",
                f"the true location lies outside the {rough_distance(side)} {'patch' if entry.patch else 'pixel'} "
                f"of `{key}` with probability {chance:.0%}" + urban * (displacement == "dhs"),
                f"Those patches show some other place.\nWrite `patch: {rough_distance(2 * min(radii))}`.",
                ("imagery", key, "patch"),
                node=nodes[0],
                details={"probability": chance, "side": side},
            )
