"""Reading one chip: from an image file, from a NumPy file, or from a file that holds every chip."""

import hashlib
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
from rasterio.enums import MaskFlags
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.imagery.sources.chip_sidecars import Stated, mask_beside, with_auxiliary
from studyspec.imagery.sources.gdal import DRIVERS, band_tags
from studyspec.imagery.sources.interface import Packing
from studyspec.imagery.sources.packing import packing
from studyspec.imagery.sources.valid_range import valid_range

ARRAYS = (".npy", ".npz")
_COLOURS = ("red", "green", "blue", "alpha")


class Bands(NamedTuple):
    """What all the chips of an entry must agree on."""

    dtype: str
    nodata: tuple[float | None, ...]
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    descriptions: tuple[str | None, ...]
    valid_range: tuple[tuple[float, float], ...] = ()
    tags: tuple[Packing, ...] = ()


class Chip(NamedTuple):
    values: np.ndarray
    """(bands, height, width), as stored."""
    bands: Bands
    hidden: np.ndarray | None = None


def without_sidecars() -> rasterio.Env:
    """GDAL's settings for the thread that reads chips. Looking beside each file would take longer than reading it."""
    return rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", GDAL_PAM_ENABLED="NO")


@contextmanager
def readable(name: str, path: str, at: KeyPath) -> Iterator[None]:
    try:
        yield
    except (RasterioError, OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        reason = str(error.__cause__ or error).partition("\n")[0].partition(". If")[0].replace(path, name)
        hint = "Chips are GeoTIFF, PNG, JPEG or JPEG 2000 images, or NumPy arrays of numbers. A pickle is never loaded."
        raise invalid_data(f"the chip `{name}` cannot be read: {reason}", hint, at) from None


def _open(path: str) -> DatasetReader:
    """A GeoTIFF's coordinate system is passed over, as finding it takes most of the time."""
    if path.lower().endswith((".tif", ".tiff")):
        return DatasetReader(path, driver=DRIVERS, sharing=False, GEOREF_SOURCES="NONE")
    return DatasetReader(path, driver=DRIVERS, sharing=False)


def read_chip(path: str) -> Chip:
    if path.lower().endswith(ARRAYS):
        (array, *others) = load_arrays(path).values()
        if others:
            raise ValueError("it holds several arrays")
        return from_array(array)
    file = _open(path)
    try:
        flags = file.mask_flag_enums[0]
        masked = not flags or (MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags)
        hidden = ~file.read_masks().all(axis=0) if masked else _hidden_by_sidecar(path, file.shape)
        own = map(Stated, file.nodatavals, file.scales, file.offsets, file.descriptions, band_tags(file))
        return Chip(file.read(), _bands(file.dtypes[0], with_auxiliary(path, list(own))), hidden)
    finally:
        file.close()


def _bands(dtype: str, stated: list[Stated]) -> Bands:
    fills, scales, offsets, descriptions, tags = zip(*stated, strict=True)
    nodata = tuple(None if fill is None or np.isnan(fill) else fill for fill in fills)
    valid = tuple(valid_range(band.tags, "int" in dtype, band.scale, band.offset) for band in stated)
    return Bands(dtype, nodata, scales, offsets, descriptions, valid, tuple(map(packing, tags)))


def _hidden_by_sidecar(path: str, shape: tuple[int, int]) -> np.ndarray | None:
    if not (mask := mask_beside(path)):
        return None
    with _open(mask) as file:
        if file.shape != shape:
            raise ValueError("the mask beside it is of another size")
        return ~file.read().all(axis=0)


def colours(path: str) -> list[str | None]:
    """Each band's colour, where the file is a picture."""
    if path.lower().endswith(ARRAYS):
        return []
    with _open(path) as file:
        return [own.name if own.name in _COLOURS else None for own in file.colorinterp]


def load_arrays(path: str) -> dict[str, np.ndarray]:
    """By name. A `.npy` is mapped, and not read."""
    loaded: Any = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {"": loaded}
    with loaded:
        return {name: np.asarray(array) for name, array in loaded.items()}


def from_array(array: np.ndarray) -> Chip:
    """Of three axes, the bands are on the end that differs from the middle one, or else on the shorter end."""
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
        raise ValueError(f"an array of {array.dtype} with the shape {array.shape} is no image")
    first, middle, last = (array := array[None] if array.ndim == 2 else array).shape
    if first > 1 and middle != last and (first == middle or last < first):
        array = np.moveaxis(array, 2, 0)
    dtype, count = "uint8" if array.dtype.kind == "b" else array.dtype.name, len(array)
    return Chip(array, Bands(dtype, (None,) * count, (1.0,) * count, (0.0,) * count, (None,) * count))


def hash_and_shape(path: str) -> tuple[str, tuple[int, ...]]:
    content = Path(path).read_bytes()
    return hashlib.sha256(content).hexdigest(), _stated_shape(content) or read_chip(path).values.shape[1:]


def _stated_shape(content: bytes) -> tuple[int, int] | None:
    """From the header of a PNG or a classic TIFF, in a twentieth of the time that opening it takes."""
    with suppress(struct.error, KeyError):
        if content.startswith(b"\x89PNG"):
            return struct.unpack_from(">II", content, 16)[::-1]
        order = {b"II*\0": "<", b"MM\0*": ">"}[content[:4]]
        start, sides = struct.unpack_from(f"{order}I", content, 4)[0] + 2, {}
        for entry in range(start, start + 4 * 12, 12):  # tags are in order, and only two come before these
            tag, kind = struct.unpack_from(f"{order}HH", content, entry)
            sides[tag] = struct.unpack_from(order + ("H" if kind == 3 else "I"), content, entry + 8)[0]
        return sides[257], sides[256]
    return None
