"""Black Marble's composites: listed by NASA's LAADS archive, and read from its HDF5 tiles of 10°."""

import re
import threading
from calendar import monthrange
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from rasterio.transform import Affine

from studyspec.errors import StudyspecError, invalid_study
from studyspec.extras import require
from studyspec.findings import KeyPath
from studyspec.imagery.archives.patterns import below, file_name
from studyspec.imagery.cache import digest
from studyspec.imagery.sources.interface import (
    Asset,
    Box,
    ListedScene,
    RasterHeader,
    SceneQuery,
    WindowPixels,
)
from studyspec.imagery.sources.remote import Access, get_json, with_parameters
from studyspec.imagery.sources.remote_files import RemoteFile, RemoteStream, kept_answer, open_remote
from studyspec.spec.archives.choice import FromArchive
from studyspec.spec.archives.records import Laads
from studyspec.spec.quantities import Span

GRIDS = ("VIIRS_Grid_DNB_2d", "VNP_Grid_DNB")
_NAME = re.compile(r"VNP46A[34]\.A([0-9]{4})([0-9]{3})\.h([0-9]{2})v([0-9]{2})\.[0-9]{3}\.[0-9]+\.h5")


def _links(
    url: str, wanted: dict[str, str], boxes: list[list[float]], access: Access, kept: bool
) -> list[str]:
    """The paths of the files, from every page of every box's search."""
    links = set()
    for west, south, east, north in boxes:
        page, pages = 0, 1
        while (page := page + 1) <= pages:
            asked = wanted | {"regions": f"[BBOX]W{west} N{north} E{east} S{south}", "page": str(page)}
            reply = get_json(with_parameters(url, asked), access=access, kept=kept)
            try:
                links |= {urlsplit(each["downloadsLink"].strip()).path for each in reply["content"]}
                pages = int(reply.get("n_pages", 1))
            except (KeyError, TypeError, ValueError, AttributeError):
                raise StudyspecError(f"The reply of {url} is not a list of files") from None
    return sorted(links)


def scenes_of_laads(spec: FromArchive, layout: Laads, query: SceneQuery, access: Access) -> list[ListedScene]:
    """Only files whose names have the version. Of a tile that was processed twice, the later."""
    sensor, (first, last), boxes = query.entry.preset, query.days, query.boxes()
    assert sensor is not None
    if last is None:
        message = f"`{spec.archive}` is still being added to, so `{query.at[1]}` needs a `window` with an end"
        raise invalid_study(message, at=(*query.at[:-1], "window"))
    url, days = below(spec, "api/v2/content/details"), f"{first or sensor.start}..{last}"
    wanted = {"products": layout.product, "temporalRanges": days}
    wanted |= dict.fromkeys(("archiveSet", "archiveSets"), spec.release.path)  # its clients use either
    links = kept_answer(url, (wanted, boxes), access, lambda kept: _links(url, wanted, boxes, access, kept))
    scenes = {}
    for link in sorted(links, key=lambda link: link.rpartition("/")[2]):
        named = _NAME.fullmatch(name := link.rpartition("/")[2])
        if named and name.startswith(layout.product) and f".{spec.release.name:0>3}." in name:
            start = date(int(named[1]), 1, 1) + timedelta(int(named[2]) - 1)
            month = start.month if layout.monthly else 12
            span = Span(start, date(start.year, month, monthrange(start.year, month)[1]))
            address, reader = below(spec, link.lstrip("/")), TileReader(access, int(named[3]), int(named[4]))
            assets = {
                band.name: Asset(f"{address}#{band.aliases[0]}", file_name(spec, name), reader)
                for band in sensor.bands
            }
            scenes[named.groups()] = ListedScene(name, span, assets=assets)
    return list(scenes.values())


class _OpenTiles:
    """HDF5 serves one thread at a time."""

    def __init__(self, closing: ExitStack) -> None:
        self._closing, self._lock = closing, threading.Lock()
        self._files: dict[RemoteFile, Any] = {}

    @contextmanager
    def layer(self, file: RemoteFile, location: str) -> Iterator[Any]:
        h5py, name = require("h5py"), location.rpartition("#")[2]
        with self._lock:
            try:
                if file not in self._files:
                    self._files[file] = self._closing.enter_context(h5py.File(RemoteStream(file)))
                paths = (f"HDFEOS/GRIDS/{grid}/Data Fields/{name}" for grid in GRIDS)
                layer = next((self._files[file][path] for path in paths if path in self._files[file]), None)
                if layer is None or layer.external or layer.is_virtual:  # those would read other files
                    raise StudyspecError(f"{file.name} does not hold the layer `{name}`")
                yield layer
            except OSError as error:
                raise StudyspecError(f"Cannot read {file.name}: {error}") from None

    def read(self, raster: RasterHeader, indexes: Sequence[int], box: Box) -> WindowPixels:
        top, left, height, width = box
        with self.layer(raster.address, raster.location) as layer:
            return np.stack([layer[top : top + height, left : left + width]] * len(indexes)), None


@dataclass(frozen=True)
class TileReader:
    """The `RasterReader` of one tile's layers. Tiles are counted from 180° west and 90° north."""

    access: Access
    column: int
    row: int

    def read_header(self, asset: Asset, at: KeyPath) -> RasterHeader:
        file = open_remote(asset.location.rpartition("#")[0], self.access)
        with self.open(0) as tiles, tiles.layer(file, asset.location) as layer:
            # A single-precision 0.1 is the decimal, and not its nearest double.
            stated = {
                key: np.ravel(layer.attrs[key])[0] for key in ("scale_factor", "offset") if key in layer.attrs
            }
            scale, offset = float(str(stated.get("scale_factor", 1))), float(str(stated.get("offset", 0)))
            fill = float(np.ravel(layer.attrs["_FillValue"])[0]) if "_FillValue" in layer.attrs else None
            (height, width), west, north = layer.shape, 10 * self.column - 180, 90 - 10 * self.row
            return RasterHeader(
                asset.location,
                asset.name,
                self,
                at,
                "EPSG:4326",
                Affine(10 / width, 0, west, 0, -10 / height, north),
                layer.shape,
                layer.chunks or (1, width),
                layer.dtype.name,
                (fill,),
                (scale,),
                (offset,),
                (None,),
                address=file,
            )

    @contextmanager
    def open(self, cache_megabytes: int) -> Iterator[_OpenTiles]:
        with ExitStack() as closing:
            yield _OpenTiles(closing)

    def identity(self, raster: RasterHeader) -> str:
        return digest(raster.name, raster.location.rpartition("#")[2], raster.address.version)
