"""Controls lie close to treated units.

## Why it matters
If the treatment reaches its neighbours, those controls are partly treated. Benefits that spread make the effect look
smaller; harm that is displaced, as logging is from a protected area, makes it look larger.

## What to do
Leave near controls out with `spillover: {buffer: 2 km}` in the analysis, or estimate the effect on them with `rings`.
If the treatment cannot travel, waive the check and say why.

Close means within the treatment's `scale`. Without one it means within 1 km, or the side of the outcome's patch if
that is larger. The check speaks when at least 5% of the controls are that close. Polygons are measured from edge to
edge. Without a `scale` a control is measured from a point inside it, as a district is little exposed by its rim.

## Bad
```yaml
data: {location: {x: lon, y: lat}}
nodes:
  aid: {scale: 2 km}
analyses:
  main: {formula: wealth ~ aid}
```
```py
table["aid"] = (table["lon"] < table["lon"].median()).astype(int)
```

## Good
```yaml
data: {location: {x: lon, y: lat}}
nodes:
  aid: {scale: 2 km}
analyses:
  main: {formula: wealth ~ aid, spillover: {buffer: 2 km}}
```
```py
table["aid"] = (table["lon"] < table["lon"].median()).astype(int)
```
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from studyspec.analysis.arms import final_rows, located_units, treated_rows
from studyspec.analysis.evidence import Data
from studyspec.analysis.roles import patch_side
from studyspec.extensions.spillover.settings import Spillover
from studyspec.findings import Finding, NotEvaluated
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.threads import for_each
from studyspec.wording import counted, rough_distance

SEVERITY = "warning"
DEFAULT_REACH = 1000.0
TOLERATED = 0.05
MOST_TO_LEAVE_OUT = 0.9


def on_data(plan: Plan, data: Data) -> Iterator[Finding | NotEvaluated]:
    for name in data.designs:
        analysis = plan.analyses[name]
        if data.sample.places is None:
            yield NotEvaluated("spillover", "the study has no `location`")
        elif analysis.strategy.running:
            yield NotEvaluated("spillover", f"`{name}` needs the units at its cutoff; see its donuts")
        elif not (analysis.estimator.interference or analysis.spec.allows_spillover):
            yield from _judge(plan, data, analysis)


def _reach(plan: Plan, data: Data, analysis: AnalysisPlan) -> float:
    """An analysis with a buffer or rings has said how far the treatment reaches."""
    spillover = analysis.spec.section(Spillover)
    declared = spillover.reach if spillover else None
    entry = plan.nodes[analysis.outcome].imagery
    patch = patch_side(plan, data, entry) if entry else None
    return plan.nodes[analysis.treatment].scale or declared or max(DEFAULT_REACH, patch or 0)


def _judge(plan: Plan, data: Data, analysis: AnalysisPlan) -> Iterator[Finding]:
    from studyspec.data.gaps import nearest_gap

    # Under a 0/1 instrument it is the offer that a buffer keeps its distance from.
    offered = treated_rows(analysis, data, assigned=True)
    if (
        arm := treated_rows(analysis, data) if offered is None else offered
    ) is None or data.sample.places is None:
        return
    # A treated unit reaches its neighbours even if the analysis leaves it out.
    sides = arm == 1, (arm == 0) & final_rows(plan, data, [analysis.name])
    treated, controls = for_each(partial(located_units, data), sides, len(arm))
    if not len(treated) or not len(controls):
        return
    places, reach = data.sample.places, _reach(plan, data, analysis)
    exposed = places if plan.nodes[analysis.treatment].scale else places.as_points()
    distance = nearest_gap(exposed.take(controls), places.take(treated), reach)
    if (near := int((distance <= reach).sum())) >= TOLERATED * len(controls):
        remedy = (
            f"Add `spillover: {{buffer: {rough_distance(reach)}}}` to leave them out"
            if near <= MOST_TO_LEAVE_OUT * len(controls)
            else f"A buffer would leave too few. Give `{analysis.treatment}` a `scale` that says how far it reaches"
        )
        yield Finding(
            "spillover",
            "warning",
            f"{near:,} of {counted(len(controls), 'control')} ({near / len(controls):.0%}) lie within "
            f"{rough_distance(reach)} of a treated unit; the nearest is {rough_distance(distance.min())} away",
            f"If `{analysis.treatment}` reaches that far, they are partly treated.\n"
            f"{remedy}, or waive this with the reason.",
            analysis.at("formula"),
            analysis=analysis.name,
            details={
                "near": near,
                "controls": len(controls),
                "reach": reach,
                "median": float(np.median(distance)),
            },
        )
