"""Whether a Sentinel-2 scene's stored values include the 1000 that processing baseline 04.00 added.

The date cannot say, as old scenes were reprocessed. Nor can the catalogue: some state an offset that they have
already removed, and their flag for that has been wrong. The pixels can: plants reflect under 10% of red light.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.imagery import cache
from studyspec.imagery.sources.interface import OpenRasters, open_rasters
from studyspec.imagery.sources.scenes import Scene, SceneBand
from studyspec.spec.sensors.sentinel2 import OFFSET_BEGAN

ADDED = 1000
VEGETATION = 4
SIDE, PLACES = 256, ((2, 2), (1, 1), (1, 3), (3, 1), (3, 3))
"""Of the squares of pixels that are looked at: their side, and where they lie in quarters of the scene."""
PIXELS, UNKNOWN = "its pixels", "nothing"
HARMONISED = "studyspec:harmonised"
"""Among a scene's properties: its collection is defined as having the offset removed."""
_AS_SHIPPED = re.compile(r"T[0-9]{2}[A-Z]{3}_[0-9]{8}T[0-9]{6}_[A-Z0-9]{3}_[126]0m\.")
"""ESA's own name for a band's file."""


def may_have_offset(band: SceneBand) -> bool:
    """Whether a band is stored as the product's reflectances are."""
    return bool(np.isclose(band.scale, 1e-4) and np.isclose(band.offset, [0, -ADDED * 1e-4]).any())


def has_offset(
    name: str,
    facts: Mapping[str, Any],
    stated: float | None,
    red: SceneBand | None,
    scl: SceneBand | None,
) -> tuple[bool, str]:
    """The answer, and what it rests on. ``stated`` is the offset that the file or its catalogue gives."""
    if facts.get(HARMONISED):
        return False, "its collection"
    in_name = re.search(r"_N([0-9]{2})([0-9]{2})_", name)
    baseline = facts.get("s2:processing_baseline") or facts.get("processing:version")
    if (version := baseline or (in_name and ".".join(in_name.groups()))) and str(version).zfill(5) < "04.00":
        return False, "its processing baseline"
    if red and (seen := _seen_in_pixels(red, scl)) is not None:
        return seen, PIXELS
    flags = [flag for key, flag in facts.items() if key.endswith(":boa_offset_applied") and flag is not None]
    if any(flags):
        return False, "its catalogue"
    if stated is not None or flags:
        return stated != 0, "its file or catalogue"
    # An export that stacks the bands keeps the product's name, whatever was done to its values.
    if baseline or (in_name and not (red and red.raster.count > 1)):
        return True, "its processing baseline"
    return False, UNKNOWN


def settle_offsets(scenes: list[Scene], at: KeyPath) -> list[Scene]:
    """A scene that cannot tell follows those of its era whose pixels can, if they agree. Failing that, its date."""

    def recent(scene: Scene) -> bool:
        return bool(scene.span and scene.span.first >= OFFSET_BEGAN)

    seen: dict[bool, set[float]] = {False: set(), True: set()}
    for scene in scenes:
        if scene.facts.get("offset_from") == PIXELS:
            seen[recent(scene)].add(scene.facts["offset"])

    def settled(scene: Scene) -> Scene:
        file = scene.rasters[0].name
        if recent(scene) and _AS_SHIPPED.search(file):
            offset, why = -ADDED * 1e-4, "its date"
        elif len(seen[recent(scene)]) == 1:
            (offset,), why = seen[recent(scene)], "the pixels of other scenes"
        elif not (recent(scene) or file.endswith(".jp2") or seen[False]):
            offset, why = 0.0, "its date"
        else:
            raise invalid_data(
                f"nothing tells whether `{scene.name}` holds the 1000 that Sentinel-2's baseline 04.00 adds",
                "Write `offset: 0` if it does not, as in Earth Engine's harmonized collection, "
                "or `offset: -0.1` if it does.",
                (*at[:-1], "offset"),
            )
        bands = {
            key: replace(b, offset=offset) if may_have_offset(b) else b for key, b in scene.bands.items()
        }
        return replace(scene, bands=bands, facts={**scene.facts, "offset": offset, "offset_from": why})

    return [settled(scene) if scene.facts.get("offset_from") == UNKNOWN else scene for scene in scenes]


def _seen_in_pixels(red: SceneBand, scl: SceneBand | None) -> bool | None:
    def look() -> cache.Arrays:
        return {"verdict": np.array({False: 0, True: 1, None: -1}[_verdict(red, scl)])}

    bands = [(band.raster.identity(), band.index) for band in (red, scl) if band]
    return {0: False, 1: True}.get(int(cache.remembered(cache.digest("offset", bands), look)["verdict"]))


def _verdict(red: SceneBand, scl: SceneBand | None) -> bool | None:
    """Each square is a download that no unit needs, so no more are read once the others could not change it."""
    squares: list[np.ndarray] = []
    with open_rasters(band.raster for band in (red, scl) if band) as rasters:
        for place in PLACES:
            squares.append(_square(red, red, place, rasters))
            values = np.concatenate(squares)
            present, unread = values > 0, (len(PLACES) - len(squares)) * squares[0].size
            if np.sum(values[present] < 0.8 * ADDED) > 0.05 * (present.sum() + unread):
                return False
        if not scl:
            return None
        kinds = np.concatenate([_square(scl, red, place, rasters) for place in PLACES])
    plants = values[present & (kinds == VEGETATION)]
    darkest = np.percentile(plants, 10) if len(plants) >= 25 else np.nan
    return False if darkest < 0.9 * ADDED else True if darkest > ADDED else None


def _square(band: SceneBand, like: SceneBand, place: tuple[int, int], rasters: OpenRasters) -> np.ndarray:
    """Stored values on the pixels of ``like``, moved to lie in one of its blocks where they fit."""
    shape, own, block = map(np.array, (like.raster.shape, band.raster.shape, like.raster.block))
    size = np.minimum(shape, SIDE)
    start = (shape - size) * place // 4
    start -= np.where(block >= size, np.maximum(start % block + size - block, 0), 0)
    rows, columns = ((start[i] + np.arange(size[i])) * own[i] // shape[i] for i in (0, 1))
    box = (rows[0], columns[0], rows[-1] - rows[0] + 1, columns[-1] - columns[0] + 1)
    values = rasters.read(band.raster, [band.index], box)[0][0]
    return values[np.ix_(rows - rows[0], columns - columns[0])].ravel()
