"""The images of an Earth Engine collection as scenes, through its REST API. The listing holds every band's grid."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from rasterio.transform import Affine

from studyspec.errors import StudyspecError, invalid_data
from studyspec.imagery.archives.earth_engine_pixels import AFFINE, HEADERS, EngineRaster
from studyspec.imagery.archives.logins import NO_PROJECT
from studyspec.imagery.archives.patterns import below
from studyspec.imagery.sources.date_formats import months
from studyspec.imagery.sources.interface import Asset, ListedScene, SceneQuery, Step
from studyspec.imagery.sources.remote import Access, get_json, with_parameters
from studyspec.imagery.sources.remote_files import kept_answer
from studyspec.imagery.sources.sentinel2_offset import HARMONISED
from studyspec.imagery.sources.stac_items import Json, days_between
from studyspec.spec.archives.choice import FromArchive
from studyspec.spec.archives.earth_engine import known_collection
from studyspec.spec.quantities import Span

CLOUD = ("CLOUDY_PIXEL_PERCENTAGE", "CLOUD_COVER", "CLOUD_COVERAGE")
"""Sentinel-2's, Landsat's and HLS's names for the percentage of cloud."""
PAGE = 500
DAY, SHORTEST_STEP = timedelta(days=1), timedelta(minutes=5)


def asset_name(identifier: str) -> str:
    if re.match(r"projects/[^/]+/assets/", identifier):
        return identifier
    legacy = identifier.startswith(("users/", "projects/"))
    return f"projects/{NO_PROJECT if legacy else 'earthengine-public'}/assets/{identifier}"


def _filters(query: SceneQuery) -> Iterator[str]:
    """One for each box. Earth Engine joins corners by great circles, so a box is widened by as much as they bow.

    A day more is listed at each end: a day may start on the evening before, and February tells January from a year.
    """
    (first, last), sensor, times = query.days, query.entry.preset, []
    if not sensor or sensor.dated:
        times += [f'startTime >= "{first - DAY}T00:00:00Z"'] if first and first > date.min else []
        times += [f'startTime < "{last + 2 * DAY}T00:00:00Z"'] if last and last < date.max - DAY else []
    for west, south, east, north in query.boxes():
        step = max((east - west) / 8, (north - south) / 8, 1)
        bow = step**2 / 900
        box = shapely.box(west, max(south - bow, -90), east, min(north + bow, 90)).segmentize(step)
        outline = {"type": "Polygon", "coordinates": [shapely.get_coordinates(box).round(4).tolist()]}
        region = json.dumps(outline, separators=(",", ":")).replace('"', "'")
        yield " AND ".join([*times, f'intersects("{region}")'])


def _images(spec: FromArchive, identifier: str, query: SceneQuery, access: Access) -> dict[str, Json]:
    """By identifier. Only what is used is kept, since an image may have a hundred properties."""
    path, filters = f"{spec.release.path}/{asset_name(identifier)}", list(_filters(query))

    def brief(image: Json) -> Json:
        stated = image.get("properties") or {}
        facts = {key: stated[key] for key in (*CLOUD, "PROCESSING_BASELINE") if key in stated}
        return {key: image.get(key) for key in ("startTime", "endTime", "updateTime", "bands")} | facts

    def ask(kept: bool) -> dict[str, Json]:
        asset = get_json(below(spec, path), None, HEADERS, access, kept)
        if asset["type"] == "IMAGE":
            return {identifier: brief(asset)}
        if asset["type"] != "IMAGE_COLLECTION":
            message = (
                f"`{identifier}` is a {asset['type'].lower()}, and not an image or a collection of images"
            )
            raise invalid_data(message, at=(*query.at, "collection"))
        images = {}
        for wanted in filters:
            asked: Json = {"filter": wanted, "view": "FULL", "pageSize": PAGE}
            while True:
                url = with_parameters(below(spec, f"{path}:listAssets"), asked)
                page = get_json(url, None, HEADERS, access, kept)
                for image in page.get("assets", ()):
                    images[f"{identifier}/{image['name'].rpartition('/')[2]}"] = brief(image)
                if not page.get("nextPageToken"):
                    break
                asked["pageToken"] = page["nextPageToken"]
        return images

    return dict(sorted(kept_answer(below(spec, path), filters, access, ask).items()))


def _stored_type(described: Json) -> tuple[str, bool]:
    """One with a number to spare for masked pixels, which a byte has not; and whether the values are bytes.

    JSON leaves out an end that is zero.
    """
    if described["precision"] in ("FLOAT", "DOUBLE"):
        return "float32" if described["precision"] == "FLOAT" else "float64", False
    ends = described.get("range", {"min": -np.inf})
    low, high = float(ends.get("min", 0)), float(ends.get("max", 0))
    kinds = ("uint16", "int16", "int32", "uint32")
    fitting = (own for own in kinds if np.iinfo(own).min <= low and high <= np.iinfo(own).max)
    return next(fitting, "int64"), high - low < 256


def _assets(spec: FromArchive, name: str, image: Json, query: SceneQuery, access: Access) -> dict[str, Asset]:
    """Bands that share a grid and a type are one raster, so that one request brings them all."""
    known, groups = known_collection(name), dict[tuple[Any, ...], list[str]]()
    for band in image["bands"] or ():
        grid = band.get("grid") or {}
        if "dimensions" in grid and not band["dataType"].get("dimensionsCount"):
            crs = "crsCode" if grid.get("crsCode") else "crsWkt"
            transform = Affine(*(grid["affineTransform"].get(key, 0) for key in AFFINE))
            shape = (grid["dimensions"]["height"], grid["dimensions"]["width"])
            key = (*_stored_type(band["dataType"]), (crs, grid[crs]), transform, shape)
            groups.setdefault(key, []).append(band["id"])
    if not groups:
        raise invalid_data(
            f"`{name}` has no band on a grid of its own, as is so of images that are computed on request",
            "Name the collection that it is made from, or export it to an asset.",
            (*query.at, "collection"),
        )
    url = below(spec, f"{spec.release.path}/projects/{NO_PROJECT}/image:computePixels")
    assets: dict[str, Asset] = {}
    for layout, bands in groups.items():
        raster = EngineRaster(
            url, access, name, image["updateTime"], known.masks_zeros, tuple(bands), *layout
        )
        physical = 1.0 if known.sensor and "float" in raster.dtype else None
        for index, band in enumerate(bands):
            asset = Asset(f"{url}#{name}/{bands[0]}", f"{spec.archive}/{name}", raster, index, physical)
            assets |= {own.casefold(): asset for own in (band, known.bands.get(band, band))}
    return assets


def _spans(starts: dict[str, datetime], images: dict[str, Json]) -> dict[str, Span]:
    """Images that have no end, and that all start as a year or a month does, show that year or month."""
    ends = {
        name: datetime.fromisoformat(images[name]["endTime"] or str(start)) for name, start in starts.items()
    }
    if ends == starts and all(f"{start:%d %H%M%S}" == "01 000000" for start in starts.values()):
        yearly = all(start.month == 1 for start in starts.values())
        return {
            name: months(own.year, own.month, 12 if yearly else own.month) for name, own in starts.items()
        }
    return {name: days_between(start, ends[name]) for name, start in starts.items()}


def _steps(
    identifier: str, starts: dict[str, datetime], assets: dict[str, dict[str, Asset]], query: SceneQuery
) -> dict[str, Step]:
    """Images of one day are mosaicked, which would keep one hour of an hourly series, or one model of many."""
    moments: dict[object, list[datetime]] = {}
    for name, start in starts.items():
        raster = next(iter(assets[name].values())).reader
        assert isinstance(raster, EngineRaster)
        moments.setdefault((raster.crs, raster.transform, raster.shape), []).append(start)
    gaps = Counter(later - earlier for own in moments.values() for earlier, later in pairwise(sorted(own)))
    if gaps.pop(timedelta(0), 0) >= max(len(starts) / 2, 1):
        raise invalid_data(
            f"`{identifier}` has several images of the same ground at the same time, such as models or scenarios",
            "Name the images of one of them by their own identifiers, in a list under `collection`.",
            (*query.at, "collection"),
        )
    step = min(gaps, key=lambda gap: (-gaps[gap], gap), default=DAY)
    if not SHORTEST_STEP <= step < DAY or DAY % step:
        return {}
    return {name: Step(start.isoformat(), DAY // step) for name, start in starts.items()}


def _scenes(spec: FromArchive, query: SceneQuery, access: Access) -> Iterator[ListedScene]:
    images = {
        name: own for each in spec.collection for name, own in _images(spec, each, query, access).items()
    }
    assets = {name: _assets(spec, name, image, query, access) for name, image in images.items()}
    starts = {
        name: datetime.fromisoformat(own["startTime"]) for name, own in images.items() if own["startTime"]
    }
    spans, steps = (
        _spans(starts, images),
        {} if query.entry.preset else _steps(spec.edition, starts, assets, query),
    )
    for name, image in images.items():
        cloud = next((float(image[key]) for key in CLOUD if key in image), None)
        if spec.max_cloud is not None and cloud is None:
            message = f"`{name}` does not say how cloudy it is"
            raise invalid_data(
                message, "Leave out `max_cloud`, and write a `mask`.", (*query.at, "max_cloud")
            )
        facts = {"eo:cloud_cover": cloud, HARMONISED: "_HARMONIZED/" in name}
        facts["processing:version"] = image.get("PROCESSING_BASELINE")
        if spec.max_cloud is None or (cloud or 0) <= spec.max_cloud:
            yield ListedScene(
                name, spans.get(name), assets=assets[name], properties=facts, step=steps.get(name)
            )


def scenes_of_earth_engine(spec: FromArchive, query: SceneQuery, access: Access) -> list[ListedScene]:
    try:
        return list(_scenes(spec, query, access))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise StudyspecError(
            f"The reply about {spec.edition} is not Earth Engine's ({type(error).__name__}: {error})"
        ) from None
