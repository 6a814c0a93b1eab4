"""How each band of a scene becomes physical: its scale, offset and nodata value."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from studyspec.errors import did_you_mean, invalid_data
from studyspec.findings import KeyPath
from studyspec.imagery import cache
from studyspec.imagery.sources import sentinel2_offset
from studyspec.imagery.sources.band_files import ReadHeader, spellings
from studyspec.imagery.sources.interface import Asset, ListedScene, Packing, RasterHeader, open_rasters
from studyspec.imagery.sources.packing import tagged_scaling
from studyspec.imagery.sources.scenes import Scene, SceneBand
from studyspec.spec.imagery import Imagery
from studyspec.spec.sensors import records
from studyspec.spec.sensors.sentinel2 import SENTINEL_2

DARKEST = 6500
"""As Landsat's stored number this is a reflectance of -0.02, or 171 K: no ground is typically below it."""
SQUARE = 256
ALPHA = ("alpha", "a", "mask", "opacity", "transparency")


def open_scene(
    entry: Imagery,
    scene: ListedScene,
    wanted: list[str],
    flags: set[str],
    header: ReadHeader,
    at: KeyPath,
    used: Sequence[str],
) -> Scene:
    """``flags`` are the bands of the mask that nodes read as codes, and that the study's `scale` is not meant for."""
    if missing := [band for band in wanted if band not in scene.assets]:
        hint = did_you_mean(missing[0], scene.assets) or f"It has: {', '.join(scene.assets)}."
        raise invalid_data(f"the scene `{scene.name}` has no band `{missing[0]}`", hint, at)
    bands = {name: _band(entry, name, scene.assets[name], header, name in flags) for name in wanted}
    facts: dict[str, Any] = {}
    if (cloud := scene.properties.get("eo:cloud_cover")) is not None:
        facts["cloud_cover"] = cloud
    sentinel = entry.sensor == SENTINEL_2.name or any(key.startswith("s2:") for key in scene.properties)
    stored = {name: band for name, band in bands.items() if band.raster.whole_numbers or entry.scale is None}
    shifted = [name for name, band in stored.items() if sentinel2_offset.may_have_offset(band)]
    if sentinel and shifted and entry.offset is None:
        first = bands[shifted[0]]
        in_file = first.raster.scales[first.index] != 1
        stated = first.offset if in_file else scene.assets[shifted[0]].offset
        probes = [_probe(scene, name, header) for name in ("red", "scl")]
        added, why = sentinel2_offset.has_offset(scene.name, scene.properties, stated, *probes)
        facts |= {"offset": -0.1 if added else 0.0, "offset_from": why}
        bands |= {name: replace(bands[name], offset=facts["offset"]) for name in shifted}
    return Scene(scene.name, scene.span, bands, _alpha(scene, bands, used, header), facts, scene.step)


def _alpha(
    scene: ListedScene, bands: dict[str, SceneBand], used: Sequence[str], header: ReadHeader
) -> SceneBand | None:
    """GDAL calls any fourth of four bands of bytes alpha. One that the study measures, or names otherwise, is data."""
    if (asset := scene.assets.get("alpha")) and "alpha" not in used:
        return SceneBand(header(asset), asset.index, 0)
    for raster in (band.raster for band in bands.values() if band.raster.alpha):
        last = (raster.location, raster.count - 1)
        names = {name for name, own in scene.assets.items() if (own.location, own.index) == last}
        if names.isdisjoint(used) and {*map(str.casefold, names)} <= {*ALPHA, f"b{raster.count}"}:
            return SceneBand(raster, raster.count - 1, 0)
    return None


def _probe(scene: ListedScene, band: str, header: ReadHeader) -> SceneBand | None:
    names = spellings(Imagery(sensor=SENTINEL_2.name), band, scene.name)
    asset = next((asset for name, asset in scene.assets.items() if name.casefold() in names), None)
    return SceneBand(header(asset), asset.index, 0) if asset else None


def _band(entry: Imagery, name: str, asset: Asset, header: ReadHeader, is_flag: bool) -> SceneBand:
    """The study's word comes first, then the file's, the catalogue's, the sensor's and the file's plain tags."""
    raster, index = header(asset), asset.index
    if index >= raster.count:
        raise invalid_data(f"`{asset.name}` has fewer bands than its item lists", at=raster.at)
    preset = entry.preset.band(name) if entry.preset else None
    if preset and _restates_others(entry, preset):
        entry = entry.model_copy(update={"scale": None, "offset": None})
    scale, shift = raster.scales[index], raster.offsets[index]
    if (scale, shift) == (1, 0) and (asset.scale, asset.offset) != (None, None):
        scale, shift = asset.scale or 1.0, asset.offset or 0.0
    elif (scale, shift) == (1, 0) and preset:
        if raster.whole_numbers or (entry.scale is None and _still_unscaled(raster, index, preset)):
            scale, shift = preset.scale, preset.offset
    elif _is_divisor(scale, asset, preset):
        scale = 1 / scale
    tags = raster.tagged[index] if raster.tagged else Packing()
    settled = asset.scale or (preset and ((preset.scale, preset.offset) != (1, 0) or preset.squared))
    physical = preset and not raster.whole_numbers
    if (scale, shift) == (1, 0) and not (settled or physical or is_flag or entry.declares_classes(name)):
        divides = _is_divisor(tags.scale, asset, preset)
        scale, shift = tagged_scaling(entry, raster, tags, divides, lambda: _typical(raster, index))
    fills = (raster.nodata[index], asset.nodata, preset.nodata if preset else None, tags.fill)
    unstated = (None, 0) if preset and preset.zero_is_data else (None,)
    nodata = next((fill for fill in fills if fill not in unstated), None)
    if not (entry.declares_classes(name) or (is_flag and scale == 1)):
        scale, shift = entry.scale or scale, shift if entry.offset is None else entry.offset
    if entry.nodata is not None:
        nodata = None if entry.nodata == "none" else entry.nodata
    squared = bool(preset and preset.squared and raster.whole_numbers)
    literal = entry.nodata == "none" or raster.packed
    undeclared = nodata is None and not (literal or preset or raster.masked or raster.alpha)
    unit = (raster.units[index] if raster.units else "") or (preset.unit if preset else "")
    band = SceneBand(raster, index, nodata, scale, shift, squared, literal, undeclared, unit=unit)
    if raster.valid and not literal:
        band = replace(
            band, valid=raster.valid[index], undeclared=undeclared and raster.valid[index][1] == np.inf
        )
    return band


def _restates_others(entry: Imagery, band: records.Band) -> bool:
    """Whether the study's `scale` is the sensor's own for its usual bands, and this band has another."""
    sensor = entry.preset
    usual = sensor.band(sensor.default_bands[0]) if sensor and sensor.default_bands else None
    return usual is not None and entry.scale == usual.scale and usual.scale not in (1, band.scale)


def _is_divisor(scale: float, asset: Asset, preset: records.Band | None) -> bool:
    """MODIS's vegetation indices, and files converted from them, state as their scale what to divide by."""
    known = [factor for factor in (asset.scale, preset and preset.scale) if factor]
    return scale > 1 and bool(np.isclose(known, 1 / scale).any() or re.search("M[OY]D13", asset.name))


def _still_unscaled(raster: RasterHeader, index: int, preset: records.Band) -> bool:
    """Whether a floating-point band holds the product's stored numbers, as a composite from Earth Engine does.

    It does if its values are beyond what the largest 16-bit number scales to.
    """
    if preset.scale == 1 or preset.squared:
        return False
    typical = _typical(raster, index)
    if typical <= 2**16 * preset.scale + preset.offset:
        return False
    if preset.offset and typical < DARKEST:
        raise invalid_data(
            f"`{preset.name}` in `{raster.name}` has values near {typical:.4g}, "
            "which are neither physical nor the product's stored numbers",
            "Say how to scale them: `scale: 0.0001` if they are reflectance times 10,000.",
            raster.at,
        )
    return True


def _typical(raster: RasterHeader, index: int) -> float:
    key = cache.digest("typical", raster.identity(), index)
    return float(cache.remembered(key, lambda: {"value": np.array(_median(raster, index))})["value"])


def _median(raster: RasterHeader, index: int) -> float:
    """The median of the distinct positive values nearest the centre. A fill value is at most one of them."""
    height, width = raster.shape
    corners = [(top, left) for top in range(0, height, SQUARE) for left in range(0, width, SQUARE)]
    corners.sort(key=lambda corner: abs(corner[0] - height // 2) + abs(corner[1] - width // 2))
    seen = np.empty(0)
    with open_rasters([raster]) as rasters:
        for top, left in corners:
            box = (top, left, min(SQUARE, height - top), min(SQUARE, width - left))
            values = rasters.read(raster, [index], box)[0]
            seen = np.union1d(seen, values[(values > 0) & (values != raster.nodata[index])])
            if len(seen) >= 100:
                break
    return float(seen[(len(seen) - 1) // 2]) if len(seen) else 0.0
