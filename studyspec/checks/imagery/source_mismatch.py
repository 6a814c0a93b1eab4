"""The study mixes imagery of several resolutions, phases or sources.

## Why it matters
Each mix adds noise that no interval shows: pixels that do not line up, a map of one year beside images of another,
and products with errors of their own. Reviews of this field count the three, so the report does too.

## What to do
Often nothing. Check that each mix is needed, and name it in the paper. A phase is a distinct window. A source is a
sensor; entries that name none are one source if their paths differ only in digits, or if they have the same `bands`
and size of pixel. A baseline and an endline from one source raise nothing, nor does an entry that is only `weights`.

## Bad
```yaml
imagery:
  daytime: {sensor: landsat-c2-l2, window: {start: 2014, end: 2014}}
  lights: {sensor: viirs-dnb, window: {start: 2015, end: 2015}}
```

## Good
```yaml
imagery:
  baseline: {sensor: landsat-c2-l2, window: {start: 2014, end: 2014}}
  endline: {sensor: landsat-c2-l2, window: {start: 2016, end: 2016}}
```
"""

import re
from collections.abc import Iterator
from typing import Any

from studyspec.analysis.evidence import Data
from studyspec.analysis.roles import pixel_side, scene_sources
from studyspec.errors import in_words
from studyspec.findings import Finding
from studyspec.spec.imagery import Imagery, Window
from studyspec.spec.plan import Plan
from studyspec.wording import counted, rough_distance

SEVERITY = "note"
SUPERSEDES = True


def on_study(plan: Plan) -> Iterator[Finding]:
    return on_data(plan, None)


def on_data(plan: Plan, data: Data | None) -> Iterator[Finding]:
    entries = _compared(plan)
    sides = sorted(side for name in entries if (side := pixel_side(plan, data, name)))
    mixed = {
        "resolution": list(dict.fromkeys(map(rough_distance, sides))),
        "phase": sorted({_phase(entry) for entry in entries.values()}),
        "source": sorted(_sources(plan, data)),
    }
    if len(mixed["resolution"]) > 1 or len(mixed["source"]) > 1 or len(mixed["phase"]) > 2:
        parts = [
            f"{counted(len(kinds), noun)} ({', '.join(kinds)})"
            for noun, kinds in mixed.items()
            if len(kinds) > 1
        ]
        yield Finding(
            "source-mismatch",
            "note",
            f"the imagery mixes {in_words(parts)}",
            "Each mix adds noise that the interval does not show.\nCheck that each is needed, and report them.",
            ("imagery",),
            details={f"{noun}s": kinds for noun, kinds in mixed.items()},
        )


def _compared(plan: Plan) -> dict[str, Imagery]:
    readers = [node.measure for node in plan.nodes.values() if node.measure]
    weights = {each.weights for each in readers} - {each.imagery for each in readers}
    return {name: entry for name, entry in plan.study.imagery.items() if name not in weights}


def _sources(plan: Plan, data: Data | None) -> Iterator[str]:
    seen: set[object] = set()
    for name, entry in _compared(plan).items():
        marks: set[Any] = {entry.sensor}
        if not entry.sensor and (entry.scenes or entry.bands):
            look = entry.bands and (entry.bands, rough_distance(pixel_side(plan, data, name) or 0))
            marks = {look, *(re.sub(r"\d+", "", source) for source in scene_sources(entry))} - {None}
        if seen.isdisjoint(marks):
            yield entry.sensor or f"the scenes of `{name}`"
        seen |= marks


def _phase(entry: Imagery) -> str:
    window = entry.window
    if not isinstance(window, Window):
        return "each period" if window else "all dates"
    if window.columns:
        return f"`{window.start}` to `{window.end}`"
    if window.anchor:
        return f"{window.length} {'before' if window.before else 'after'} `{window.anchor}`"
    return f"{entry.span[0] or 'the start'} to {entry.span[1] or 'the end'}"
