"""One chip for each unit. The chips are laid on a sheet with gaps between, which is read as one raster.

Each row's footprint is its own chip's box, so no unit sees another's pixels, wherever the chips lie on the ground.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
from rasterio.transform import Affine

from studyspec.data.files import describe, locate, record
from studyspec.data.places import WGS84, Places
from studyspec.data.sample import InputFile
from studyspec.data.shapes import project_points
from studyspec.data.sites import Sites
from studyspec.data.values import column
from studyspec.errors import StudyError, invalid_data, invalid_study
from studyspec.findings import KeyPath
from studyspec.imagery.cache import digest, file_hash
from studyspec.imagery.pixels.footprints import TOLERANCE, pixel_area
from studyspec.imagery.pixels.lattice import Lattice
from studyspec.imagery.sources import chip_files
from studyspec.imagery.sources.chip_files import Bands, Chip, readable
from studyspec.imagery.sources.chip_sidecars import telling_suffixes
from studyspec.imagery.sources.gdal import GDAL
from studyspec.imagery.sources.interface import (
    Asset,
    Box,
    ChipBoxes,
    ListedScene,
    Listing,
    RasterHeader,
    SceneQuery,
    WindowPixels,
    WindowReader,
)
from studyspec.spec.chips import FIELD, Chips
from studyspec.spec.quantities import format_distance

EQUAL_AREA = "+proj=laea +lat_0=0 +lon_0=0 +datum=WGS84 +units=m"
WIDEST = 8e6
"""Metres. The sheet must lie on the Earth."""


@dataclass(frozen=True)
class _Arrays:
    """The chips of one file. A Dask worker opens that itself, and is not sent them all with every chunk."""

    source: tuple[Path, InputFile, str, tuple[str, ...], KeyPath]
    """The arguments of `_by_key`."""
    held: dict[str, np.ndarray] | None = None

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return _Arrays, (self.source,)

    @cached_property
    def _in_order(self) -> list[np.ndarray]:
        return list((self.held or _kept_by_worker(*self.source)).values())

    def __getitem__(self, number: int) -> np.ndarray:
        return self._in_order[number]


@dataclass(frozen=True)
class _Found:
    """The chips that exist, in the order of their names."""

    names: list[str]
    chips: "list[str] | _Arrays"
    """Paths, or the arrays themselves."""
    shapes: np.ndarray
    inputs: list[InputFile]

    def read(self, number: int, at: KeyPath) -> Chip:
        chip = self.chips[number]
        with readable(self.names[number], chip if isinstance(chip, str) else self.names[number], at):
            return chip_files.read_chip(chip) if isinstance(chip, str) else chip_files.from_array(chip)


@dataclass(frozen=True, eq=False)
class _Sheet:
    """The `RasterReader` of the chips. Each lies in the middle of a cell, and the cells are in reading order."""

    found: _Found = field(repr=False)
    bands: Bands
    colours: list[str | None]
    cell: tuple[int, int]
    across: int
    pixel: float

    def corners(self, numbers: np.ndarray) -> np.ndarray:
        """(n, 2) the top row and left column of these chips."""
        cells = np.column_stack(np.divmod(numbers, self.across)) * self.cell
        return cells + (self.cell - self.found.shapes[numbers]) // 2

    def read_header(self, asset: Asset, at: KeyPath) -> RasterHeader:
        height, width = -(-len(self.found.names) // self.across) * self.cell[0], self.across * self.cell[1]
        names = self.bands.descriptions if any(self.bands.descriptions) or not self.colours else self.colours
        return RasterHeader(
            asset.location,
            asset.name,
            self,
            at,
            pyproj.CRS(EQUAL_AREA).to_wkt(),
            Affine(self.pixel, 0, -(width // 2) * self.pixel, 0, -self.pixel, height // 2 * self.pixel),
            (height, width),
            self.cell,
            *self.bands[:4],
            tuple(None if name == "alpha" else name for name in names),
            alpha=self.colours[-1:] == ["alpha"],
            valid=self.bands.valid_range,
            tagged=self.bands.tags,
        )

    def identity(self, raster: RasterHeader) -> str:
        hashes = [file.sha256 for file in self.found.inputs]
        return digest(hashes, self.found.names if len(hashes) == 1 else (), self.cell)

    @contextmanager
    def open(self, cache_megabytes: int) -> Iterator[WindowReader]:
        with warnings.catch_warnings(action="ignore"):  # rasterio warns of each file that is on no map
            yield self

    def read(self, raster: RasterHeader, indexes: Sequence[int], box: Box) -> WindowPixels:
        values, hidden = np.zeros((len(indexes), *box[2:]), raster.dtype), np.ones(box[2:], bool)
        rows, columns = (
            range(start // side, (start + size - 1) // side + 1)
            for start, size, side in zip(box[:2], box[2:], self.cell, strict=True)
        )
        numbers = np.array([row * self.across + column for row, column in product(rows, columns)])
        numbers = numbers[numbers < len(self.found.names)]
        corners = self.corners(numbers) - box[:2]
        low, high = corners.clip(0, box[2:]), (corners + self.found.shapes[numbers]).clip(0, box[2:])
        parts = np.column_stack([numbers, low, high, low - corners, high - corners])[(low < high).all(axis=1)]
        chosen = slice(None) if list(indexes) == list(range(raster.count)) else list(indexes)
        with chip_files.without_sidecars():
            for number, top, left, bottom, right, first, start, last, end in parts.tolist():
                chip = self.found.read(number, raster.at)
                if chip.bands != self.bands:
                    self._refuse_other_bands(number, chip.bands, raster.at)
                values[:, top:bottom, left:right] = chip.values[chosen, first:last, start:end]
                hidden[top:bottom, left:right] = (
                    chip.hidden is not None and chip.hidden[first:last, start:end]
                )
        return values, hidden

    def _refuse_other_bands(self, number: int, bands: Bands, at: KeyPath) -> None:
        told = [
            {"number of bands": len(own.scales), "type": own.dtype, "nodata value": own.nodata[0]}
            | own._asdict()
            for own in (self.bands, bands)
        ]
        key = next(key for key in told[0] if told[0][key] != told[1][key])
        raise invalid_data(
            f"the chips differ in their {key}: {told[0][key]} in `{self.found.names[0]}`, "
            f"and {told[1][key]} in `{self.found.names[number]}`",
            "Save all the chips of an entry alike.",
            at,
        )


class ChipsByColumn:
    def claims(self, named: object) -> bool:
        return isinstance(named, Chips)

    def list_scenes(self, claimed: Sequence[Chips], query: SceneQuery) -> Listing:
        (spec,), entry, at = claimed, query.entry, query.at
        if entry.season or entry.slices > 1 or entry.dates not in (None, "none"):
            hint = 'For a chip in each period, name that column too: `"chips/{village}_{year}.tif"`.'
            raise invalid_study(
                "chips have no dates, so they take no `season`, `slices` or `dates`", hint, at
            )
        assert query.table is not None
        wanted = _wanted(spec, query.table, at)
        with warnings.catch_warnings(action="ignore"), chip_files.without_sidecars():
            found = (_in_one_file if spec.by else _in_files)(spec, sorted(set(wanted.dropna())), query)
            if not found.names:
                example = next((f", such as `{name}`" for name in wanted.dropna()), "")
                hint = (
                    "Paths are relative to the study file. `{id:04}` pads a number with zeros to four digits."
                )
                raise invalid_data(f"there is no chip for any row{example}", hint, at)
            bands, first = found.read(0, at).bands, found.chips[0]
            colours = chip_files.colours(first) if isinstance(first, str) else []
        pixel = _pixel_side(found, query)
        side = entry.patch and max(round((entry.patch.metres(pixel or 1) or 0) / (pixel or 1)), 1)
        cell = np.maximum(found.shapes.max(axis=0), side or 0) + 2
        across = max(math.isqrt(len(found.names) * int(cell[0]) // int(cell[1])), 1)
        if max(across * cell[1], len(found.names) / across * cell[0]) * pixel > WIDEST:
            hint = "Give scenes of this size as rasters on a map."
            raise invalid_data("the chips together cover a tenth of the Earth or more", hint, at)
        sheet = _Sheet(found, bands, colours, (int(cell[0]), int(cell[1])), across, pixel or 1)
        boxes = np.hstack([sheet.corners(np.arange(len(found.names))), found.shapes])
        if side:
            boxes = np.hstack([boxes[:, :2] + (found.shapes - side) // 2, np.full_like(found.shapes, side)])
        asset = Asset(f"chips of {at[1]}", describe(spec.chips), sheet)
        sites = _sites(sheet.read_header(asset, at), boxes, pd.Index(found.names).get_indexer(wanted))
        return Listing(
            [ListedScene(asset.name, None, asset)], found.inputs, lambda _: sites, ChipBoxes(boxes, pixel)
        )


def _as_text(values: pd.Series) -> pd.Series:
    """Whole numbers become floats where a row is blank."""
    text = values.astype(str).where(values.notna())
    return text.str.removesuffix(".0") if values.dtype.kind == "f" else text


def _wanted(spec: Chips, table: pd.DataFrame, at: KeyPath) -> pd.Series:
    """Each row's path, or its key in the one file; missing where the row has no identifier."""
    if spec.by:
        return _as_text(column(table, spec.by, at))
    parts = FIELD.split(str(spec.chips))
    paths = pd.Series(parts[0], table.index, dtype=str)
    for name, width, after in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        paths = paths + _as_text(column(table, name, at)).str.zfill(int(width or 0)) + after
    return paths


def _in_files(spec: Chips, names: list[str], query: SceneQuery) -> _Found:
    found, beside, folder = [], list[InputFile](), query.folder.absolute()
    for name in names:
        path = str(folder / Path(name).expanduser())
        with readable(name, path, query.at), suppress(FileNotFoundError):
            found.append((name, path, *chip_files.hash_and_shape(path)))
            beside += (InputFile(name + end, file_hash(Path(path + end))) for end in telling_suffixes(path))
    return _Found(
        [name for name, *_ in found],
        [path for _, path, *_ in found],
        np.array([shape for *_, shape in found], np.int64),
        [InputFile(name, sha256) for name, _, sha256, _ in found] + beside,
    )


def _by_key(
    path: Path, file: InputFile, by: str, keys: tuple[str, ...], at: KeyPath
) -> dict[str, np.ndarray]:
    """A stack of chips with a vector of their keys, a stack whose keys are its positions, or an array for each key."""
    name = file.name
    arrays = chip_files.load_arrays(str(path))
    if arrays.keys().isdisjoint(keys):
        stacks = [array for array in arrays.values() if array.ndim > 2]
        vectors = {key: array for key, array in arrays.items() if array.ndim == 1}
        if len(stacks) != 1 or (vectors and by not in vectors):
            hint = f"It needs one stack of chips, and their keys in `{by}`. It has: {', '.join(arrays)}."
            raise invalid_data(f"`{name}` does not say which chip is which", hint, at)
        own = _as_text(pd.Series(vectors.get(by, np.arange(len(stacks[0])))))
        if len(own) != len(stacks[0]) or own.duplicated().any():
            raise invalid_data(f"`{by}` in `{name}` does not give each chip a key of its own", at=at)
        if not vectors and str(len(own)) in keys and "0" not in keys:
            hint = f"Subtract 1 from `{by}` under `derive`."
            raise invalid_data(f"the chips of `{name}` are counted from 0, but `{by}` from 1", hint, at)
        arrays = dict(zip(own, stacks[0], strict=True))
    return {key: arrays[key] for key in keys if key in arrays}


_kept_by_worker = lru_cache(maxsize=1)(_by_key)


def _in_one_file(spec: Chips, keys: list[str], query: SceneQuery) -> _Found:
    path = locate(spec.chips, query.folder, query.at).absolute()
    source = (path, file := record(spec.chips, path), str(spec.by), tuple(keys), query.at)
    with readable(file.name, str(path), query.at):
        arrays = _by_key(*source)
        shapes = [chip_files.from_array(array).values.shape[1:] for array in arrays.values()]
    return _Found(list(arrays), _Arrays(source, arrays), np.array(shapes, np.int64), [file])


def _sites(sheet: RasterHeader, boxes: np.ndarray, of_row: np.ndarray) -> Sites:
    rows, columns = (boxes[:, :2] + boxes[:, 2:] / 2).T
    xy = np.column_stack(
        [sheet.transform.c + columns * sheet.transform.a, sheet.transform.f + rows * sheet.transform.e]
    )
    return Sites(Places(project_points(xy, sheet.crs, WGS84), xy, sheet.crs), of_row)


def _pixel_side(found: _Found, query: SceneQuery) -> float:
    """In metres; zero if nothing says. Where a result depends on it, every chip must bear it out."""
    entry, at, first = query.entry, query.at, found.chips[0]
    needed = query.on_ground or (entry.patch is not None and entry.patch.unit == "m")

    def header(number: int) -> RasterHeader:
        return GDAL.read_header(Asset(str(found.chips[number]), found.names[number], GDAL), at)

    def ground(raster: RasterHeader) -> np.ndarray:
        """(2, 2) as `Lattice.ground` gives it."""
        return Lattice.of(raster).ground(project_points(np.array([raster.bounds[:2]]), raster.crs, WGS84))[0]

    stated = None
    with warnings.catch_warnings(action="ignore"):
        with suppress(StudyError):
            stated = header(0) if isinstance(first, str) else None
        if stated is None:
            if needed and not entry.effective_resolution:
                message = (
                    f"`{at[1]}` is measured on the ground, but its chips do not say how large a pixel is"
                )
                raise invalid_study(message, "Say so, as in `resolution: 30 m`.", (*at[:-1], "resolution"))
            return entry.effective_resolution or 0
        grounds = np.array([ground(header(number)) for number in range(len(found.names) if needed else 1)])
    sides = np.hypot(grounds[:, 0], grounds[:, 1])
    usual, nominal = math.sqrt(np.median(pixel_area(grounds))), Lattice.of(stated).nominal
    side = entry.resolution or (nominal if abs(usual / nominal - 1) < TOLERANCE else usual)
    off = np.abs((sides if needed else sides[:, 1:]) / side - 1).max(axis=1)
    if (needed or entry.resolution) and off.max() > TOLERANCE:
        width, height = map(format_distance, sides[off.argmax()].round(2).tolist())
        raise invalid_data(
            f"the pixels of `{found.names[off.argmax()]}` are {width} by {height}, not squares of "
            f"{format_distance(round(side, 2))}",
            "Chips are never resampled. Export them on a grid of metres, or measure shares, with `patch` in pixels.",
            at,
        )
    return side
