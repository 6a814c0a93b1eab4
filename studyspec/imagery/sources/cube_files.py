"""The adapter for xarray: opening NetCDF files and Zarr stores, and reading many time steps at once."""

import json
import threading
import warnings
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from studyspec.errors import invalid_data
from studyspec.extras import require
from studyspec.findings import KeyPath
from studyspec.imagery.cache import digest, file_hash
from studyspec.imagery.sources.cube_grids import CubeGrid
from studyspec.imagery.sources.interface import Asset, Box, RasterHeader, WindowPixels, WindowReader

BLOCK_BYTES = 2**22
KEPT_BYTES = 2**28
OPEN_FILES = 32
_ZARR_METADATA = (".zarray", "zarr.json")
_netcdf = threading.RLock()
"""The netCDF library is not safe in threads."""


def store_files(store: Path) -> list[Path]:
    return sorted(path for path in store.rglob("*") if path.is_file())


@dataclass(frozen=True, eq=False)
class Cube:
    name: str
    path: Path | None = None
    dataset: Any = None
    """Where it was given from Python."""
    sha256: str | None = None
    """Of a dataset, or of the files of a store."""

    @contextmanager
    def reading(self, at: KeyPath) -> Iterator[None]:
        try:
            with _netcdf:
                yield
        except (OSError, RuntimeError, ValueError) as error:
            reason = str(error).partition("\n")[0].replace(str(self.path), self.name)
            hint = "It may be damaged or cut short, or be a zip archive under this name."
            raise invalid_data(f"the cube `{self.name}` cannot be read: {reason}", hint, at) from None

    def open(self, at: KeyPath) -> Any:
        """With its values as they are stored."""
        if self.path is None:
            return self.dataset.copy()
        options: dict[str, Any] = {"engine": "zarr", "consolidated": False}
        if self.path.is_dir():
            require("zarr")
            self._refuse_pickles(self.path, at)
        else:
            options = {"engine": require("netCDF4").__name__.lower()}
        with warnings.catch_warnings(action="ignore"):
            return require("xarray").open_dataset(
                self.path, mask_and_scale=False, decode_times=False, cache=False, **options
            )

    def _refuse_pickles(self, store: Path, at: KeyPath) -> None:
        for path in (path for name in _ZARR_METADATA for path in store.glob(f"*/{name}")):
            told = json.loads(path.read_bytes())
            if "pickle" in json.dumps([told.get(key) for key in ("compressor", "filters", "codecs")]):
                message = f"`{path.parent.name}` in `{self.name}` is pickled, and a pickle can run code"
                raise invalid_data(message, "Write the store again without it.", at)

    def identity(self) -> str:
        assert self.sha256 or self.path
        return self.sha256 or file_hash(Path(self.path or ""))


@dataclass(frozen=True, eq=False)
class Layer:
    """One variable at one level. It is a raster whose bands are its time steps."""

    cube: Cube
    variable: str
    levels: Mapping[str, int]
    time: str | None
    """The dimension of its steps."""
    grid: CubeGrid
    other_fills: tuple[float, ...]
    valid: tuple[float, float] | None
    """The range of stored values that are data."""


@dataclass(frozen=True, eq=False)
class CubeReader:
    headers: dict[str, RasterHeader] = field(default_factory=dict, repr=False)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A worker is sent the headers that its chunk reads, and not those of every file."""
        return CubeReader, ()

    def read_header(self, asset: Asset, at: KeyPath) -> RasterHeader:
        return self.headers[asset.location]

    def identity(self, raster: RasterHeader) -> str:
        layer = raster.address
        return digest(layer.cube.identity(), layer.variable, layer.levels)

    @contextmanager
    def open(self, cache_megabytes: int) -> Iterator[WindowReader]:
        with closing(_OpenCubes()) as cubes:
            yield cubes


class _OpenCubes:
    """A window is read for many steps at once, since a call to the library costs as much as thousands of cells."""

    def __init__(self) -> None:
        self._datasets: OrderedDict[Cube, Any] = OrderedDict()
        self._blocks: OrderedDict[tuple[Layer, Box], tuple[int, np.ndarray]] = OrderedDict()
        self._bytes = 0

    def read(self, raster: RasterHeader, indexes: Sequence[int], box: Box) -> WindowPixels:
        steps = [self._step(raster, index, box) for index in indexes]
        return steps[0][None] if len(steps) == 1 else np.stack(steps), None

    def _step(self, raster: RasterHeader, index: int, box: Box) -> np.ndarray:
        key = (raster.address, box)
        first, block = self._blocks.get(key) or (0, np.empty(0))
        if not first <= index < first + len(block):
            with raster.address.cube.reading(raster.at):
                first, block = self._block(raster, index, box)
                self._bytes += block.nbytes - (self._blocks.pop(key)[1].nbytes if key in self._blocks else 0)
                self._blocks[key] = first, block
                while self._bytes > KEPT_BYTES:
                    self._bytes -= self._blocks.popitem(last=False)[1][1].nbytes
        return block[index - first]

    def _dataset(self, cube: Cube, at: KeyPath) -> Any:
        if cube not in self._datasets:
            if len(self._datasets) >= OPEN_FILES:
                self._datasets.popitem(last=False)[1].close()
            self._datasets[cube] = cube.open(at)
        return self._datasets[cube]

    def _block(self, raster: RasterHeader, index: int, box: Box) -> tuple[int, np.ndarray]:
        """The first step of the block that holds a step, and its (steps, height, width) stored values."""
        layer: Layer = raster.address
        variable, grid = self._dataset(layer.cube, raster.at).variables[layer.variable], layer.grid
        # Whole chunks of the file are decoded, however little of them the window takes.
        chunks = variable.encoding.get("preferred_chunks", {})
        cells = max(box[2], chunks.get(grid.dims[0], 1)) * max(box[3], chunks.get(grid.dims[1], 1))
        chunk = min(chunks.get(layer.time, 1), max(KEPT_BYTES // 8 // (box[2] * box[3] * 4), 1))
        steps = chunk * max(BLOCK_BYTES // (cells * variable.dtype.itemsize * chunk), 1)
        first = index // steps * steps
        cut: dict[str, Any] = {
            **layer.levels,
            **({layer.time: slice(first, first + steps)} if layer.time else {}),
        }
        for dim, length, back, start, size in zip(
            grid.dims, grid.shape, grid.reversed, box[:2], box[2:], strict=True
        ):
            cut[dim] = slice(length - start - size, length - start) if back else slice(start, start + size)
        values = variable.isel(cut).load().transpose(..., *grid.dims).values.reshape(-1, *box[2:])
        down, across = (slice(None, None, -1 if back else 1) for back in grid.reversed)
        values = values[:, down, across].astype(raster.dtype, order="C")
        if layer.other_fills or layer.valid:
            low, high = layer.valid or (-np.inf, np.inf)
            values[np.isin(values, layer.other_fills) | (values < low) | (values > high)] = raster.nodata[0]
        return first, values

    def close(self) -> None:
        with _netcdf:
            for dataset in self._datasets.values():
                dataset.close()
