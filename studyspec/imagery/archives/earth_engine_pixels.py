"""The pixels of an Earth Engine image, asked for in blocks of its own grid, so that none is resampled.

remote/<hash of the image's address>/<fingerprint>/<band>-<row>-<column>   one block of one band, deflated
"""

import io
import re
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from rasterio.crs import CRS
from rasterio.transform import Affine

from studyspec.errors import StudyspecError, invalid_data
from studyspec.findings import KeyPath
from studyspec.imagery.cache import write_whole
from studyspec.imagery.sources.gdal import crs_name
from studyspec.imagery.sources.interface import Asset, Box, RasterHeader, WindowPixels, blocks_under
from studyspec.imagery.sources.remote import Access, BrokenReply, exchange
from studyspec.imagery.sources.remote_files import DISK_FULL, folder_of, label, short_hash

if TYPE_CHECKING:
    from requests import Response

Block = tuple[int, int]
"""Its row and column."""

SIDE, DEEP_SIDE, DEEP = 256, 64, 128
"""The side of a block; and that where a pixel has more than ``DEEP`` bytes, as an embedding's has."""
MOST_BANDS = 256
"""Of one request. With their masks, that is 512 of the 1,024 bands allowed, and at most 13 of the 48 MB."""
AFFINE = ("scaleX", "shearX", "translateX", "shearY", "scaleY", "translateY")
MODIS_SINUSOIDAL = CRS.from_proj4("+proj=sinu +R=6371007.181 +units=m +no_defs").to_wkt()
"""Earth Engine's `SR-ORG:6974`. Its WKT names WGS 84's ellipsoid, which would move the pixels by up to 21 km."""
HEADERS = {"User-Agent": "studyspec (gzip)"}
"""Google compresses a reply only for an agent that has this word."""
_turns = [threading.Lock() for _ in range(4096)]
"""So that threads which want one block do not each pay for it."""


def _call(function: str, **arguments: Any) -> dict[str, Any]:
    return {"functionInvocationValue": {"functionName": function, "arguments": arguments}}


def expression(image: str, bands: Sequence[str]) -> dict[str, Any]:
    """These bands, and then for each a band that is 1 where it is not masked: a masked pixel is sent as a number."""
    chosen = {"valueReference": "1"}
    zero = _call("Image.constant", value={"constantValue": 0})
    shown = _call("Image.gt", image1=_call("Image.mask", image=chosen), image2=zero)
    loaded = _call("Image.load", id={"constantValue": image})
    values = {
        "0": _call("Image.addBands", dstImg=chosen, srcImg=shown),
        "1": _call("Image.select", input=loaded, bandSelectors={"constantValue": list(bands)}),
    }
    return {"result": "0", "values": values}


@dataclass(frozen=True)
class EngineRaster:
    """The bands of an image that share a grid and a type. It is their `RasterReader`, and their header's address."""

    url: str = field(repr=False)
    """Of `computePixels`."""
    access: Access
    image: str
    updated: str | None
    masks_zeros: bool
    bands: tuple[str, ...]
    dtype: str
    widened: bool
    """Its values are bytes, in a wider type that has a number to spare for masked pixels."""
    crs: tuple[str, str]
    """`crsCode` or `crsWkt`, and its value."""
    transform: Affine
    shape: tuple[int, int]

    @cached_property
    def fingerprint(self) -> str:
        """It changes when the image is replaced, and is the same on any mirror."""
        grid = (self.crs, self.transform[:6], self.shape)
        return short_hash(self.image, self.updated, self.bands, self.dtype, grid)

    @property
    def side(self) -> int:
        return SIDE if len(self.bands) * np.dtype(self.dtype).itemsize <= DEEP else DEEP_SIDE

    @cached_property
    def _missing(self) -> tuple[float, tuple[float, float]]:
        """What a masked pixel is stored as, and the range of the other values."""
        if np.dtype(self.dtype).kind == "f":
            return np.nan, (-np.inf, np.inf)
        low, high = np.iinfo(self.dtype).min, np.iinfo(self.dtype).max
        return (low, (low + 1, high)) if low else (high, (low, high - 1))

    def _path(self, block: Block, index: int) -> Path:
        return folder_of(self.url, self.image) / self.fingerprint / f"{index}-{block[0]}-{block[1]}"

    def _box(self, block: Block) -> Box:
        top, left = block[0] * self.side, block[1] * self.side
        return top, left, min(self.side, self.shape[0] - top), min(self.side, self.shape[1] - left)

    def size(self, block: Block, indexes: Sequence[int]) -> int:
        """The bytes of a reply before it is compressed."""
        *_, height, width = self._box(block)
        return height * width * len(indexes) * (np.dtype(self.dtype).itemsize + 1)

    def lacking(self, indexes: Iterable[int], boxes: Iterable[Box]) -> Iterator[tuple[Block, list[int]]]:
        """The blocks under some windows, each with those of these bands that the cache does not have."""
        for block in blocks_under(boxes, (self.side, self.side)):
            if absent := [index for index in sorted(indexes) if not self._path(block, index).exists()]:
                yield block, absent

    def bring(self, block: Block, indexes: Sequence[int]) -> None:
        with _turns[hash((self.fingerprint, block)) % len(_turns)]:
            absent = sorted({index for index in indexes if not self._path(block, index).exists()})
            for first in range(0, len(absent), MOST_BANDS):
                some = absent[first : first + MOST_BANDS]
                for index, values in zip(some, self._download(block, some), strict=True):
                    if not write_whole(self._path(block, index), zlib.compress(values.tobytes(), 1)):
                        raise StudyspecError(DISK_FULL)

    def _download(self, block: Block, indexes: list[int]) -> list[np.ndarray]:
        top, left, height, width = self._box(block)
        a, b, c, d, e, f = self.transform[:6]
        moved = (a, b, a * left + b * top + c, d, e, d * left + e * top + f)
        grid = {"dimensions": {"width": width, "height": height}, self.crs[0]: self.crs[1]}
        body = {
            "expression": expression(self.image, [self.bands[index] for index in indexes]),
            "fileFormat": "NPY",
            "grid": grid | {"affineTransform": dict(zip(AFFINE, moved, strict=True))},
        }

        def read(reply: "Response") -> list[np.ndarray]:
            try:
                pixels = np.lib.format.read_array(io.BytesIO(reply.content), max_header_size=2**20)
            except ValueError:
                raise BrokenReply("the reply is cut off, or is a web page and not pixels") from None
            names, count = pixels.dtype.names or (), len(indexes)
            if pixels.shape != (height, width) or len(names) != 2 * count:
                raise BrokenReply("the reply is not the block that was asked for")
            bands = [pixels[name].astype(self.dtype) for name in names[:count]]
            for band, shown in zip(bands, names[count:], strict=True):
                band[pixels[shown] != 1] = 0 if self.masks_zeros else self._missing[0]
            return bands

        return exchange(self.url, read, self.access, HEADERS, body)

    def _stored(self, block: Block, index: int) -> np.ndarray:
        path = self._path(block, index)
        with suppress(OSError, zlib.error):
            return np.frombuffer(zlib.decompress(path.read_bytes()), self.dtype)
        path.unlink(missing_ok=True)  # damaged
        self.bring(block, [index])
        return np.frombuffer(zlib.decompress(path.read_bytes()), self.dtype)

    def read(self, raster: RasterHeader, indexes: Sequence[int], box: Box) -> WindowPixels:
        pixels = np.empty((len(indexes), *box[2:]), self.dtype)
        for block in blocks_under([box], raster.block):
            self.bring(block, indexes)
            top, left, height, width = self._box(block)
            rows, columns = top - box[0], left - box[1]
            target = pixels[:, max(rows, 0) : rows + height, max(columns, 0) : columns + width]
            for band, index in zip(target, indexes, strict=True):
                stored = self._stored(block, index).reshape(height, width)
                band[:] = stored[max(-rows, 0) :, max(-columns, 0) :][: band.shape[0], : band.shape[1]]
        return pixels, None

    def read_header(self, asset: Asset, at: KeyPath) -> RasterHeader:
        count, (form, text) = len(self.bands), self.crs
        if re.search(r'SR-ORG(:|", *")6974', text):
            crs = MODIS_SINUSOIDAL
        elif form == "crsWkt" or re.fullmatch("EPSG:[0-9]+", text):
            crs = crs_name(text) if form == "crsWkt" else text
        else:
            hint = "Export it to an asset with a `crs` that has an EPSG code."
            raise invalid_data(f"`{self.image}` is in `{text}`, which only Earth Engine knows", hint, at)
        label(folder_of(self.url, self.image), self.url, self.access)
        return RasterHeader(
            asset.location,
            asset.name,
            self,
            at,
            crs,
            self.transform,
            self.shape,
            (self.side, self.side),
            self.dtype,
            (None,) * count,
            (1.0,) * count,
            (0.0,) * count,
            self.bands,
            address=self,
            valid=(self._missing[1],) * count,
            widened=self.widened,
        )

    @contextmanager
    def open(self, cache_megabytes: int) -> Iterator[Self]:
        yield self

    def identity(self, raster: RasterHeader) -> str:
        return self.fingerprint
