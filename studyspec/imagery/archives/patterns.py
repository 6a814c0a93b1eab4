"""The scenes of an archive whose files' names follow a pattern of tiles, periods and layers."""

import math
from calendar import monthrange
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from itertools import product
from typing import Any

from studyspec.errors import invalid_data, invalid_study
from studyspec.imagery.sources.gdal import GdalReader
from studyspec.imagery.sources.interface import Asset, ListedScene, SceneQuery
from studyspec.imagery.sources.remote import Access
from studyspec.imagery.sources.remote_files import Absent, open_remote
from studyspec.spec.archives.choice import FromArchive
from studyspec.spec.archives.records import Files, Tiles
from studyspec.spec.quantities import Span
from studyspec.threads import in_threads

PUBLISHED_WITHIN = timedelta(days=100)
"""A period that ended longer ago has a file."""


def below(spec: FromArchive, path: str) -> str:
    """The address of a file of the archive or its mirror. A token in the mirror's address is kept."""
    base, _, token = (spec.endpoint or spec.declared.address).partition("?")
    url = f"{base.rstrip('/')}/{path}"
    return f"{url}{'&' if '?' in path else '?'}{token}" if token else url


def file_name(spec: FromArchive, path: str) -> str:
    """As the results know a file: the same on any mirror."""
    return f"{spec.archive}/{path.replace('?', '/').replace('&', '/')}"


def tile_names(tiles: Tiles, boxes: list[list[float]]) -> list[str]:
    """Of the tiles under some boxes of degrees."""
    side, corners = tiles.degrees, set[tuple[int, int]]()
    for west, south, east, north in boxes:
        rows, columns = (
            range(math.floor(low / side) * side, math.ceil(high / side) * side, side)
            for low, high in ((south, north), (west, east))
        )
        corners.update(
            (lat + side * (tiles.corner == "north-west"), lon) for lat, lon in product(rows, columns)
        )
    return [
        tiles.name.format(lat=abs(lat), lon=abs(lon), ns="S" if lat < 0 else "N", ew="W" if lon < 0 else "E")
        for lat, lon in sorted(corners)
    ]


def _periods(spec: FromArchive, query: SceneQuery) -> list[Span | None]:
    """The years or months of the files that the study's days touch."""
    version, (first, last) = spec.release, query.days
    if "{year}" not in version.path or not version.years:
        return [None]
    start, end = version.years
    if not (until := end or (last and last.year)):
        raise invalid_study(
            f"`{spec.archive}` is still being added to, so `{query.at[1]}` needs a `window` with an end",
            "Otherwise the results would depend on the day of the run.",
            (*query.at[:-1], "window"),
        )
    months = [(month, month) for month in range(1, 13)] if "{month" in version.path else [(1, 12)]
    spans = [
        Span(date(year, opens, 1), date(year, closes, monthrange(year, closes)[1]))
        for year, (opens, closes) in product(range(start, until + 1), months)
    ]
    if not (
        kept := [
            span for span in spans if (first or date.min) <= span.last and span.first <= (last or date.max)
        ]
    ):
        years = f"{start}" if start == end else f"{start} to {end or 'the present'}"
        raise invalid_data(
            f"version `{version.name}` of `{spec.archive}` shows {years}, which is outside the window",
            "`studyspec archives` lists its versions.",
            (*query.at[:-1], "window"),
        )
    return list(kept)


def _scenes(
    spec: FromArchive, files: Files, query: SceneQuery, access: Access
) -> Iterator[tuple[str, ListedScene]]:
    """Each with the name of its tile."""
    tiles = tile_names(files.tiles, query.boxes()) if files.tiles else [""]
    for span, tile, country in product(_periods(spec, query), tiles, spec.countries or [""]):
        parts: dict[str, Any] = {"tile": tile, "country": country.lower(), "COUNTRY": country}
        parts |= {"year": span.first.year, "month": span.first.month} if span else {}
        paths = {band: spec.release.path.format(layer=layer, **parts) for band, layer in files.layers.items()}
        assets = {
            band: Asset(below(spec, path), file_name(spec, path), GdalReader(access))
            for band, path in paths.items()
        }
        period = span.first.strftime("%Y-%m" if "{month" in spec.release.path else "%Y") if span else ""
        name = " ".join(filter(None, (spec.archive, period, tile.replace("&", " "), country)))
        yield tile, ListedScene(name, span, assets=assets)


def _is_there(scene: ListedScene, access: Access) -> bool:
    for asset in scene.assets.values():
        try:
            open_remote(asset.location, access)
        except Absent:
            continue
        return True
    return False


def scenes_by_pattern(
    spec: FromArchive, files: Files, query: SceneQuery, access: Access
) -> list[ListedScene]:
    """A tile is rightly absent, as over open sea, if the server answers 404 for every layer and period of it.

    So is a period too recent to have been published. Any other file that cannot be had stops the run when it is opened.
    """
    scenes = list(_scenes(spec, files, query, access))
    recent = datetime.now(UTC).date() - PUBLISHED_WITHIN
    by_tile: dict[str, list[ListedScene]] = {}
    for tile, scene in scenes:
        if (
            "{month" not in spec.release.path
            or (scene.span and scene.span.last < recent)
            or _is_there(scene, access)
        ):
            by_tile.setdefault(tile, []).append(scene)
    groups = list(by_tile.values())
    if files.tiles:
        there = in_threads(
            lambda group: any(_is_there(scene, access) for scene in group), groups, remote=True
        )
        groups = [group for group, found in zip(groups, there, strict=True) if found]
    if not groups:
        raise invalid_data(
            f"`{spec.archive}` has no file for any unit: {scenes[0][1].all_assets[0].location} is not there",
            "Check the units' coordinates and `crs`" + (", and the `endpoint`." if spec.endpoint else "."),
            query.at,
        )
    return [scene for group in groups for scene in group]
