"""Some units have too few usable pixels.

## Why it matters
A unit outside the scenes, or wholly under cloud, cannot be measured and leaves the sample. One that keeps only a
corner of its patch is measured from that corner. Under `composite: sum`, a row whose window the scenes do not cover
exactly once has no total. Nor has a `sum` or an `area` whose unit reaches beyond the scenes, and a row has no value
if a daily or monthly series covers less of its window than of other rows'. Where the series lacks a part of every
window, the rows are measured on the days that it has.

## What to do
Add scenes or widen the window. `min_usable` sets the share of pixels below which a unit is not measured. The check
speaks for units below half, or below `min_usable` if that is higher. It also counts the items of a catalogue that
were left out because they lack a needed band.

## Bad
```yaml
data: {location: {x: lon, y: lat}}
imagery:
  endline: {scenes: scenes/2015-06-01.tif, bands: [red, nir], patch: 4 px}
nodes:
  greenness: {direct: {imagery: endline, value: nir - red}}
```
```py
table.loc[:9, "lon"] += 1
```

## Good
```yaml
data: {location: {x: lon, y: lat}}
imagery:
  endline: {scenes: scenes/2015-06-01.tif, bands: [red, nir], patch: 4 px}
nodes:
  greenness: {direct: {imagery: endline, value: nir - red}}
```
"""

from collections.abc import Iterator

from studyspec.analysis.arms import wanted_rows
from studyspec.analysis.evidence import Data
from studyspec.analysis.roles import analyses_of, nodes_by_imagery
from studyspec.findings import Finding
from studyspec.spec.plan import Plan
from studyspec.wording import counted, listed

SEVERITY = "warning"
ENOUGH = 0.5
NO_TOTAL = (
    "A total covers each day of its window once, so these rows leave the sample.\n"
    "Add the scenes, fit the `window` or `season` to them, or write `composite: mean`."
)
IN_PART = (
    "A part would be taken for the whole, so these rows leave the sample.\n"
    "Add the scenes, or write as `min_usable` the share that is enough."
)


def on_data(plan: Plan, data: Data) -> Iterator[Finding]:
    import numpy as np

    from studyspec.data.values import name_rows
    from studyspec.imagery.readings import NO_WINDOW, PART_OF_WINDOW, PARTLY_OUTSIDE

    for key, nodes in nodes_by_imagery(plan).items():
        if (read := data.measured.readings.coverage.get(key)) is None:
            continue
        if read.left_out:
            yield Finding(
                "outside-imagery",
                "warning",
                f"`{key}` leaves out {counted(len(read.left_out), 'scene')} without a band that it needs "
                f"({listed(dict.fromkeys(read.left_out.values()))}): {listed(read.left_out)}",
                "The composite is made of the other scenes.",
                ("imagery", key, "scenes"),
                node=nodes[0],
                details={"left_out": dict(read.left_out)},
            )
        if read.partly:
            yield Finding(
                "outside-imagery",
                "warning",
                f"`{key}` covers no row's window whole: at best {read.partly}",
                "The rows are measured on the days that it has.\n"
                "Add the scenes, or fit the `window` or `season` to them.",
                ("imagery", key, "window"),
                node=nodes[0],
            )
        least = plan.study.imagery[key].min_usable
        enough, wanted = max(ENOUGH, least), wanted_rows(plan, data, analyses_of(plan, nodes))
        short = np.zeros_like(wanted) if read.incomplete is None else wanted & (read.incomplete != "")
        if read.incomplete is not None and short.any():
            reasons = sorted(set(read.incomplete[short]))
            if reasons == [NO_WINDOW]:
                what, hint = "value", "These rows leave the sample. Fill in their dates."
            elif any(reason.startswith((PART_OF_WINDOW, PARTLY_OUTSIDE)) for reason in reasons):
                what, hint = "total" if PARTLY_OUTSIDE in reasons else "value", IN_PART
            else:
                what, hint = "total", NO_TOTAL
            yield Finding(
                "outside-imagery",
                "warning",
                f"{short.sum():,} of {counted(int(wanted.sum()), 'row')} have no {what} of `{key}`, as "
                f"{'; '.join(reasons[:3])}{'; and so on' if reasons[3:] else ''}: "
                f"{name_rows(data.sample.table.index, short)}",
                hint,
                ("imagery", key),
                node=nodes[0],
                details={"rows": int(short.sum()), "unmeasured": int(short.sum())},
            )
        if read.chip is not None and (short := wanted & (read.chip < 0)).any():
            yield Finding(
                "outside-imagery",
                "warning",
                f"{short.sum():,} of {counted(int(wanted.sum()), 'row')} have no chip of `{key}`: "
                f"{name_rows(data.sample.table.index, short)}",
                "They leave the sample. Add their chips, or spell their identifiers as the chips' names do.",
                ("imagery", key, "scenes"),
                node=nodes[0],
                details={"rows": int(short.sum()), "unmeasured": int(short.sum())},
            )
        if not (few := wanted & ~short & ~(read.usable >= enough)).any():
            continue
        lost = int((few & ~((read.usable > 0) & (read.usable >= least))).sum())
        yield Finding(
            "outside-imagery",
            "warning",
            f"{few.sum():,} of {counted(int(wanted.sum()), 'row')} have under {enough:.0%} usable pixels in `{key}`, "
            f"and {lost:,} cannot be measured: {name_rows(data.sample.table.index, few)}",
            "Those that cannot be measured leave the sample, and the others rest on a part of their ground.\n"
            "Add scenes, widen the `window`, or set `min_usable`.",
            ("imagery", key),
            node=nodes[0],
            details={"rows": int(few.sum()), "unmeasured": lost, "threshold": enough},
        )
