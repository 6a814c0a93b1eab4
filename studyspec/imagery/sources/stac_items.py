"""A STAC item, of version 1.0 or 1.1, as a scene: its days, its rasters, and what it says of their bands."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from studyspec.addresses import public
from studyspec.imagery.sources.gdal import GdalReader
from studyspec.imagery.sources.interface import Asset, ListedScene
from studyspec.imagery.sources.remote import ANONYMOUS, Access, follow, in_bucket, is_remote, note_region
from studyspec.spec.quantities import Span

Json = dict[str, Any]

ITEM_ASSETS = "item_assets"
"""What a collection says of its items' assets. It is copied into each item, under this key."""
_PICTURES = {"thumbnail", "overview", "visual", "metadata"}
_RASTERS = (".tif", ".tiff", ".jp2")
_TEXTS = (".xml", ".json", ".txt", ".html")
_NAMES = ("name", "common_name", "eo:common_name")
_FACTS = ("scale", "offset", "nodata")


@dataclass(frozen=True)
class Document:
    """An item, a page of items or a catalogue, and where it lies."""

    content: Json
    location: str
    name: str
    given: str
    """The address in the study that led to it."""
    access: Access = ANONYMOUS

    def links(self, relation: str) -> list[Json]:
        return [link for link in self.content.get("links") or () if link.get("rel") == relation]

    def follow(self, href: str) -> str:
        return follow(self.location, href, self.given)

    def resolve(self, href: str) -> tuple[str, str]:
        """The location and the name of what it links to. What a server sends never leads to a local file."""
        if is_remote(self.location) or "://" in href:
            where = self.follow(href) if is_remote(self.location) else href
            return where, public(where)
        where = str(Path(self.location).parent / href)
        return where, posixpath.normpath(posixpath.join(posixpath.dirname(self.name), href))


def with_item_assets(document: Document, defined: Json | None) -> Document:
    """With what a collection above it defines, unless it has its own."""
    if not defined:
        return document
    return replace(document, content={ITEM_ASSETS: defined} | document.content)


def days_between(first: datetime, last: datetime) -> Span:
    """Up to 24 hours are one day, though they start at another hour than midnight: the day that has most of them."""
    if last - first < timedelta(hours=12):
        last = first
    elif last - first <= timedelta(hours=24):
        first = last = first + (last - first - timedelta(seconds=1)) / 2
    last = max(first, last - timedelta(microseconds=1))  # a year is often said to end as the next begins
    return Span(first.date(), last.date())


def as_scene(document: Document) -> ListedScene:
    item = document.content
    properties = item["properties"]
    first, last = (
        datetime.fromisoformat(properties.get(key) or properties["datetime"])
        for key in ("start_datetime", "end_datetime")
    )
    assets: dict[str, Asset] = {}
    for _, band, asset in sorted(_named_bands(document), key=lambda named: named[0]):
        assets.setdefault(band.casefold(), asset)
    files = {asset.location: asset for asset in reversed(assets.values())}
    only = next(iter(files.values())) if len(files) == 1 else None
    bbox = tuple(map(float, item.get("bbox") or ()))
    facts = {**properties, "collection": item.get("collection")}
    return ListedScene(str(item["id"]), days_between(first, last), only, None, assets, facts, bbox)


def _rasters(assets: dict[str, Json]) -> dict[str, Json]:
    """The assets that hold data. A true-colour picture counts only where there is nothing else."""
    rasters = {key: asset for key, asset in assets.items() if _is_raster(asset)}
    roles = {key: {key, *(asset.get("roles") or ())} for key, asset in rasters.items()}
    data = [key for key in rasters if not _PICTURES & ({key} if "data" in roles[key] else roles[key])]
    return {key: rasters[key] for key in data or [key for key in rasters if "visual" in roles[key]]}


def _is_raster(asset: Json) -> bool:
    kind, path = asset.get("type") or "", urlsplit(asset["href"]).path.lower()
    return kind.startswith("image/") or path.endswith(_RASTERS) or not (kind or path.endswith(_TEXTS))


def _href(asset: Json, access: Access) -> str:
    """An address in a bucket gives way to an alternate one on HTTP, unless there are keys for that bucket."""
    if access.has_keys_for(own := asset["href"]):
        return own
    others = (other["href"] for other in (asset.get("alternate") or {}).values())
    on_http = (href for href in (own, *others) if is_remote(href) and not in_bucket(href))
    return next(on_http, own) if "://" in own else own


def _own_bands(holder: Json, keys: tuple[str, ...]) -> list[Json]:
    """Version 1.1's `bands` and version 1.0's two lists, merged by position. A list of one is said of every band."""
    lists = [holder[key] for key in keys if holder.get(key)]
    merged: list[Json] = [{} for _ in range(max(map(len, lists), default=0))]
    for bands in lists:
        for index, band in enumerate(merged):
            if index < len(bands):
                band |= bands[index]
            elif len(bands) == 1:
                band |= _facts(bands[0])
    return merged


def _bands(key: str, asset: Json, properties: Json, alone: bool) -> list[Json]:
    """An asset's bands, or those that it inherits. An item's `eo:bands` only sums up those of its assets."""
    shared = _own_bands(properties, ("raster:bands", "bands"))
    named = {band["name"]: band for band in shared if "name" in band}
    if own := _own_bands(asset, ("raster:bands", "eo:bands", "bands")):
        return [_facts(named.get(band.get("name"), {})) | _facts(asset) | band | _facts(band) for band in own]
    inherited = [named[key]] if key in named else shared if alone or not named else []
    return [band | _facts(band) | _facts(asset) for band in inherited or [{}]]


def _facts(holder: Json) -> dict[str, float]:
    """`nodata` may be the text `nan`, `inf` or `-inf`."""
    stated = {fact: holder.get(f"raster:{fact}", holder.get(fact)) for fact in _FACTS}
    return {fact: float(value) for fact, value in stated.items() if value is not None}


def _named_bands(document: Document) -> Iterator[tuple[int, str, Asset]]:
    """Each spelling of each band, with its rank: an asset's key comes before the names in its metadata.

    A band's own scale, offset and nodata value come first, then its asset's, then its item's, then its
    collection's. The last gives a scale and an offset only together, and not to Sentinel-2, whose offset varies.
    """
    properties, rasters = document.content["properties"], _rasters(document.content["assets"])
    of_item = _facts({key: properties.get(key) for key in ("raster:scale", "raster:offset", "nodata")})
    for key, asset in rasters.items():
        where, shown = document.resolve(_href(asset, document.access))
        if where.startswith("s3://"):
            note_region(where, str(asset.get("storage:region") or properties.get("storage:region")))
        bands = _bands(key, asset, properties, len(rasters) == 1)
        defined = _bands(key, (document.content.get(ITEM_ASSETS) or {}).get(key) or {}, {}, False)
        if len(bands) == 1 < len(defined) and bands[0].keys() <= set(_FACTS):
            bands = [
                band | bands[0] for band in ({name: each.get(name) for name in _NAMES} for each in defined)
            ]
        for index, band in enumerate(bands):
            facts = of_item | {fact: band[fact] for fact in _FACTS if band.get(fact) is not None}
            shared = _facts(
                defined[index] if len(defined) == len(bands) else defined[0] if len(defined) == 1 else {}
            )
            if facts.keys() & {"scale", "offset"} or "s2:processing_baseline" in properties:
                shared = _facts({"nodata": shared.get("nodata")})
            facts = shared | facts
            found = Asset(where, shown, GdalReader(document.access), index, *map(facts.get, _FACTS))
            names = list(filter(None, map(band.get, _NAMES)))
            if len(bands) == 1:
                yield 0, key, found
            elif not names:
                names = [f"{key}_{index + 1}"]
            for spelling in names:
                yield 1 + (len(bands) > 1), spelling, found
