"""The reader of raster files, through rasterio and GDAL: which it may open, and reading them from several threads."""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import rasterio
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, Interleaving, MaskFlags
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from studyspec.errors import StudyspecError, invalid_data
from studyspec.findings import KeyPath
from studyspec.imagery.cache import digest, file_hash
from studyspec.imagery.sources import vrt
from studyspec.imagery.sources.gdal_remote import RemoteDataset
from studyspec.imagery.sources.interface import (
    Asset,
    Box,
    Packing,
    RasterHeader,
    WindowPixels,
    WindowReader,
    blocks_under,
)
from studyspec.imagery.sources.packing import packing
from studyspec.imagery.sources.remote import ANONYMOUS, Access, Unreadable, is_remote
from studyspec.imagery.sources.remote_files import Range, open_remote
from studyspec.imagery.sources.units import declared_unit
from studyspec.imagery.sources.valid_range import valid_range
from studyspec.threads import thread_count

Answer = TypeVar("Answer")

DRIVERS = ["GTiff", "JP2OpenJPEG", "PNG", "JPEG", "AAIGrid"]
"""Formats that hold their own pixels. A VRT can read any file or address, so only a checked copy is opened."""
_KEPT = "Run again when it can be had. What has been read so far is kept."


def _mask_file(location: str) -> Path | None:
    """The mask that GDAL would find beside a local raster."""
    beside = () if is_remote(location) else (f"{location}.msk", f"{location}.MSK")
    return next(map(Path, filter(os.path.isfile, beside)), None)


_skipped: dict[int, str] = {}
"""For each thread, what GDAL went on without."""


class _Listener(logging.LoggerAdapter[logging.Logger]):
    """When a tag or the index of blocks cannot be read, GDAL only logs it, and goes on without the nodata value
    or with a blank block. This stands before rasterio's logger, as a handler is deaf once logging is disabled.
    """

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        if level > logging.DEBUG:
            text = "; ".join(map(str, (msg, *args)))
            if found := re.search(r"IO error during reading[^;]*|Cannot read offset/size", text):
                _skipped[threading.get_ident()] = found[0]
        super().log(level, msg, *args, **kwargs)


for _module in (rasterio._env, rasterio._err):
    _module.log = _Listener(_module.log)


def _raise_if_skipped() -> None:
    if message := _skipped.pop(threading.get_ident(), None):
        raise RasterioError(message)


@contextmanager
def _reading(location: str, name: str, at: KeyPath) -> Iterator[None]:
    """GDAL's settings, which hold for one thread, and its errors in the user's words."""
    options: dict[str, Any] = {"GDAL_VRT_ENABLE_PYTHON": "NO", "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"}
    if is_remote(location):
        options |= {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_NUM_THREADS": "1"}
    _skipped.pop(threading.get_ident(), None)
    try:
        with rasterio.Env(**options):
            yield
            _raise_if_skipped()
    except Unreadable as error:
        raise type(error)(f"{error}\n{_KEPT}", error.status) from None
    except RasterioError as error:
        reason = str(error.__cause__ or error).splitlines()[0].replace(location, name)
        if is_remote(location):
            reason = re.sub(r"(/vsi[^ :,]*/)?\b[0-9a-f]{32}\b", "the file", reason)  # its name for GDAL
            raise StudyspecError(f"Cannot read {name}: {reason}") from None
        hint = (
            "GeoTIFF, JPEG 2000, PNG, JPEG and ASCII grids are read. Convert others with `gdal_translate`."
            if "not recognized as" in reason
            else "It may be damaged or cut short: copy or download it again."
        )
        hint = vrt.HINT if isinstance(error, vrt.Refused) else hint
        raise invalid_data(f"the raster `{name}` cannot be read: {reason}", hint, at) from None


class _PixelsOnly(DatasetReader):
    """For a file whose header is known. Looking up its coordinate system takes most of the time of opening it."""

    def read_crs(self) -> None:
        return None


class _LocalDataset:
    def __init__(self, location: str, kind: type[DatasetReader] = _PixelsOnly) -> None:
        if vrt.is_vrt(location):
            text, sources = vrt.checked(location)
            for path in sources.values():
                with closing(_LocalDataset(str(path))) as source:
                    if (
                        source.use(lambda file: file.driver) == "AAIGrid"
                    ):  # text, which may also read as a VRT
                        raise vrt.Refused(f"its source `{path.name}` is text")
            self._file = kind(text, driver=["VRT"], sharing=False)
            return
        if mask := _mask_file(location):
            DatasetReader(str(mask), driver=DRIVERS, sharing=False).close()  # GDAL would take any format here
        self._file = kind(location, driver=DRIVERS, sharing=False)

    def use(self, work: Callable[[DatasetReader], Answer]) -> Answer:
        return work(self._file)

    def close(self) -> None:
        self._file.close()


def _open(
    location: str, address: Any, kind: type[DatasetReader] = _PixelsOnly
) -> _LocalDataset | RemoteDataset:
    if is_remote(location):
        return RemoteDataset(address, lambda path: kind(path, driver=DRIVERS, sharing=False))
    return _LocalDataset(location, kind)


def band_tags(file: DatasetReader) -> list[dict[str, str]]:
    shared = file.tags()
    return [shared | file.tags(band) for band in file.indexes]


def _packings(location: str, tags: list[dict[str, str]]) -> tuple[Packing, ...]:
    """`gdalbuildvrt` leaves the tags in the sources."""
    found = [*map(packing, tags)]
    if vrt.is_vrt(location) and not is_remote(location):
        for index, source in enumerate(vrt.copied_bands(location)):
            if source and found[index] == Packing():
                with closing(_LocalDataset(source[0])) as file:
                    found[index] = packing(dict(enumerate(file.use(band_tags), 1)).get(source[1], {}))
    return tuple(found)


def _units(file: DatasetReader) -> tuple[str, ...]:
    shared = file.tags()
    return tuple(
        declared_unit(shared | ({"units": unit} if unit else {}) | file.tags(band))
        for band, unit in zip(file.indexes, file.units, strict=True)
    )


def _block_ranges(file: DatasetReader, indexes: Iterable[int], boxes: Iterable[Box]) -> list[Range] | None:
    """Where a GeoTIFF stores the blocks under some windows; None for a format that does not say."""
    if file.driver != "GTiff":
        return None
    blocks, ranges = blocks_under(boxes, file.block_shapes[0]), []
    for index in indexes if file.interleaving == Interleaving.band else [0]:
        for row, column in blocks:
            start, size = (
                file.get_tag_item(f"BLOCK_{fact}_{column}_{row}", "TIFF", index + 1)
                for fact in ("OFFSET", "SIZE")
            )
            if start and size:  # a sparse file stores no empty block
                ranges.append((int(start), int(start) + int(size)))
    return ranges


def stored_ranges(raster: RasterHeader, indexes: Iterable[int], boxes: Iterable[Box]) -> list[Range] | None:
    """The bytes of a remote raster that hold some windows; None for a format that does not say."""
    with (
        _reading(raster.location, raster.name, raster.at),
        closing(_open(raster.location, raster.address)) as own,
    ):
        return own.use(lambda file: _block_ranges(file, indexes, boxes))


@lru_cache(maxsize=1024)
def crs_name(wkt: str) -> str:
    code = CRS.from_wkt(wkt).to_epsg(confidence_threshold=90)
    return f"EPSG:{code}" if code else wkt


def _most_open_files() -> int:
    """Opening a file costs more than decoding a block of it, but some systems allow a process only 256."""
    allowed = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 512
    return min(max((allowed - 64) // 2, 12 * thread_count()), 256 * thread_count())


class _OpenFiles:
    """Open files, each lent to one thread at a time: GDAL corrupts the heap when two read one at once."""

    def __init__(self) -> None:
        self._most, self._count, self._lock = _most_open_files(), 0, threading.Lock()
        self._idle: dict[str, list[_LocalDataset | RemoteDataset]] = {}

    def read(self, raster: RasterHeader, indexes: Sequence[int], box: Box) -> WindowPixels:
        top, left, height, width = box
        window = ((top, top + height), (left, left + width))
        bands = [index + 1 for index in indexes]

        def pixels(file: DatasetReader) -> WindowPixels:
            if isinstance(dataset, RemoteDataset):  # neighbouring blocks come in one request
                dataset.bytes.fetch(_block_ranges(file, indexes, [box]) or ())
            hidden = ~file.read_masks(bands, window=window).all(axis=0) if raster.masked else None
            return file.read(bands, window=window), hidden

        with _reading(raster.location, raster.name, raster.at):
            dataset = self._take(raster.location) or _open(raster.location, raster.address)
            try:
                return dataset.use(pixels)
            finally:
                self._give_back(raster.location, dataset)

    def _take(self, location: str) -> _LocalDataset | RemoteDataset | None:
        with self._lock:
            if not (files := self._idle.get(location)):
                return None
            if len(files) == 1:
                del self._idle[location]
            self._count -= 1
            return files.pop()

    def _give_back(self, location: str, dataset: _LocalDataset | RemoteDataset) -> None:
        """Dates are read in a cycle, so the file that is closed to make room is the last that was used."""
        with self._lock:
            if self._count >= self._most:
                for file in self._idle.popitem()[1]:
                    file.close()
                    self._count -= 1
            self._idle.setdefault(location, []).append(dataset)
            self._count += 1

    def close(self) -> None:
        for files in self._idle.values():
            for file in files:
                file.close()


@dataclass(frozen=True)
class GdalReader:
    """The `RasterReader` of the formats in `DRIVERS`, on disk or over HTTP."""

    access: Access = ANONYMOUS

    def read_header(self, asset: Asset, at: KeyPath) -> RasterHeader:
        location, name = asset.location, asset.name
        if not is_remote(location) and ("://" in location or not Path(location).is_file()):
            hint = "Scenes are read from local files, over HTTP or HTTPS, and from `s3://` and `gs://`."
            raise invalid_data(f"there is no file `{name}`", hint, at)

        def header(file: DatasetReader) -> RasterHeader:
            _raise_if_skipped()
            on_a_map = file.crs and (file.crs.is_geographic or file.crs.is_projected)
            if not on_a_map or file.transform.is_identity or file.transform.is_degenerate:
                raise invalid_data(
                    f"the raster `{name}` has no coordinate system and map grid",
                    "If they are in an `.aux.xml` or world file, keep that beside it. Otherwise use `gdalwarp`.",
                    at,
                )
            if file.dtypes[0].startswith("complex"):
                raise invalid_data(
                    f"the raster `{name}` holds complex numbers", "Take their amplitude first.", at
                )
            flags = file.mask_flag_enums[0]  # none at all where each band has a mask of its own
            tags = band_tags(file)
            return RasterHeader(
                location,
                name,
                self,
                at,
                crs_name(file.crs.to_wkt()),
                file.transform,
                file.shape,
                file.block_shapes[0],
                file.dtypes[0],
                file.nodatavals,
                file.scales,
                file.offsets,
                file.descriptions,
                masked=not flags or (MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags),
                valid=tuple(
                    valid_range(own, "int" in file.dtypes[0], scale, offset)
                    for own, scale, offset in zip(tags, file.scales, file.offsets, strict=True)
                ),
                tagged=_packings(location, tags),
                units=_units(file),
                alpha=file.count > 1 and file.colorinterp[-1] == ColorInterp.alpha,
                local_file=None if is_remote(location) else location,
                address=address,
            )

        with _reading(location, name, at):
            address = open_remote(location, self.access) if is_remote(location) else location
            with closing(_open(location, address, DatasetReader)) as dataset:
                return dataset.use(header)

    @contextmanager
    def open(self, cache_megabytes: int) -> Iterator[WindowReader]:
        """GDAL's block cache would otherwise grow to a twentieth of the machine's memory."""
        with rasterio.Env(GDAL_CACHEMAX=cache_megabytes * 2**20), closing(_OpenFiles()) as files:
            yield files

    def identity(self, raster: RasterHeader) -> str:
        """The hash of the file and its mask, or the validators that its server gives."""
        if raster.remote:
            return digest(raster.address.name, raster.address.version)
        sources = vrt.checked(raster.location)[1].values() if vrt.is_vrt(raster.location) else ()
        files = [Path(raster.location), *sources]
        own, *others = map(file_hash, [*files, *filter(None, (_mask_file(str(file)) for file in files))])
        return digest(own, *others) if others else own


GDAL = GdalReader()
