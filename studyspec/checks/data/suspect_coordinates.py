"""The coordinates are probably wrong: swapped axes, points at (0, 0), or metres given as degrees.

## Why it matters
Wrong coordinates still give finite numbers. They read the imagery of some other place, and they make false
neighbours for the folds and the interval.

## What to do
`x` is the longitude or easting, and `y` the latitude or northing. Give projected coordinates their `crs`. Surveys
write an unknown location as (0, 0): blank those cells, or leave the rows out with `where`.

A vector node's layer is suspect if it lies far from the units, and would be ten times nearer with its axes swapped.
If it truly lies there, waive the check `for` that node.

## Bad
```yaml
data: {location: {x: lon, y: lat}}
analyses:
  main: {formula: wealth ~ aid}
```
```py
table.loc[:2, ["lon", "lat"]] = 0
```

## Good
```yaml
data: {location: {x: lon, y: lat}, where: lon != 0}
analyses:
  main: {formula: wealth ~ aid}
```
```py
table.loc[:2, ["lon", "lat"]] = 0
```
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from studyspec.analysis.arms import wanted_rows
from studyspec.analysis.evidence import Data
from studyspec.errors import suspect_coordinates
from studyspec.findings import Finding
from studyspec.spec.plan import Plan

if TYPE_CHECKING:
    from studyspec.data.sample import Sample

SEVERITY = "error"
_LATITUDE = re.compile(r"(^|[^a-z])(lat(itude|num)?|northing)([^a-z]|$)", re.IGNORECASE)
_LONGITUDE = re.compile(r"(^|[^a-z])(long?(itude|num)?|lng|easting)([^a-z]|$)", re.IGNORECASE)
_SWAP = "`x` is the longitude and `y` the latitude.\nSwap them."


def on_sample(plan: Plan, sample: "Sample") -> Iterator[Finding]:
    """Faults of the whole column, before they can send the reader to the wrong pixels."""
    if sample.places is None:
        return
    from studyspec.data.values import name_rows

    once, location = sample.places.distinct, plan.study.data.location
    x, y = np.abs(once.xy).T
    if not np.array_equal(once.xy, once.lonlat, equal_nan=True):
        yield from _projected(sample)
    elif (beyond := sample.places.by_row((x > 360) | (y > 90))).any():
        rows, (first_x, first_y) = name_rows(sample.table.index, beyond), sample.places.xy[beyond][0]
        # Rounded, since findings are shared and locations may be restricted.
        seen = f"{rows} has coordinates such as ({first_x:.3g}, {first_y:.3g})"
        if np.nanmax(x) <= 90 and np.nanmax(y) <= 360:
            yield suspect_coordinates(f"{seen}, which fit only with the axes swapped", _SWAP)
        else:
            hint = "If they are metres, give their `crs`, such as `EPSG:32636`. If they mean no value, add `missing`."
            yield suspect_coordinates(f"{seen}, which are not degrees", hint)
    elif location:
        yield from _misnamed(location.x, location.y)
    yield from _layers(plan, sample)


def _misnamed(x: str | None, y: str | None) -> Iterator[Finding]:
    if _LATITUDE.search(x or "") and _LONGITUDE.search(y or ""):
        yield suspect_coordinates(f"the axes look swapped: `x` is `{x}`, and `y` is `{y}`", _SWAP)


def _layers(plan: Plan, sample: "Sample") -> Iterator[Finding]:
    for name, node in plan.nodes.items():
        location = node.vector and node.vector.location
        found = list(_misnamed(location.x, location.y)) if location else []
        if not found and name in sample.swapped_layers:
            message = f"the layer of `{name}` lies far from the units, but near them with x and y swapped"
            hint = (
                "In the layer and in the units, `x` is the longitude or easting, and comes first.\n"
                "Swap them under `location`, or in the file, as QGIS's `Swap X and Y coordinates` does."
            )
            found = [suspect_coordinates(message, hint)]
        yield from (replace(finding, at=plan.node_at(name, "vector"), node=name) for finding in found)


def _projected(sample: "Sample") -> Iterator[Finding]:
    from pyproj import CRS

    from studyspec.data.values import name_rows

    assert sample.places is not None
    once = sample.places.distinct
    xy, crs = once.xy, once.crs
    given = np.isfinite(xy).all(axis=1)
    if (lost := sample.places.by_row(given & ~(np.abs(once.lonlat) <= [360, 90]).all(axis=1))).any():
        yield suspect_coordinates(
            f"{name_rows(sample.table.index, lost)} is no place in {crs}", "Check `crs` and the axes."
        )
    elif given.any() and (np.abs(xy[given]) <= [180, 90]).all() and CRS(crs).is_projected:
        yield suspect_coordinates(
            f"{crs} is in metres, but the coordinates look like degrees", "Remove `crs`."
        )


def on_data(plan: Plan, data: Data) -> Iterator[Finding]:
    if (places := data.sample.places) is None:
        return
    from studyspec.data.values import name_rows

    small = abs(places.distinct.xy) < 1e-5
    at_zero = places.by_row(small[:, 0] & small[:, 1])
    if (null := at_zero & wanted_rows(plan, data, plan.analyses)).any():
        yield suspect_coordinates(
            f"{name_rows(data.sample.table.index, null)} lies at (0, 0)",
            "That is how surveys write an unknown location.\nBlank those cells, or leave the rows out with `where`.",
        )
