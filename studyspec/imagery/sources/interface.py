"""What a source of scenes provides: it lists scenes, and their reader reads a header and a window.

Nothing here, and nothing that works on pixels, knows a file format. `listing.SOURCES` lists the sources.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from rasterio.transform import Affine

from studyspec.data.sample import InputFile, Sample
from studyspec.data.sites import Sites
from studyspec.findings import KeyPath
from studyspec.imagery.sources.remote import is_remote
from studyspec.spec.imagery import Imagery
from studyspec.spec.quantities import Span
from studyspec.threads import thread_pool

Box = tuple[int, int, int, int]
"""A window: top row, left column, height and width, in pixels."""

WindowPixels = tuple[np.ndarray, np.ndarray | None]
"""Stored values (bands, height, width); and (height, width) true where the raster's own mask band hides them."""


UNNAMED = ""
"""The key among a scene's assets of its only band, which goes by whatever the study calls it."""


def blocks_under(boxes: Iterable[Box], block: tuple[int, int]) -> list[tuple[int, int]]:
    """The row and column of each block of this height and width that some windows touch, in reading order."""
    tall, wide = block
    return sorted(
        {
            (row, column)
            for top, left, height, width in boxes
            for row in range(top // tall, (top + height - 1) // tall + 1)
            for column in range(left // wide, (left + width - 1) // wide + 1)
        }
    )


class Step(NamedTuple):
    """One of several time steps that show the same days, such as an hour."""

    moment: str
    """In ISO 8601."""
    among: int
    """How many steps make up those days."""


class Packing(NamedTuple):
    """What a band's plain tags say of its stored values."""

    scale: float = 1.0
    offset: float = 0.0
    fill: float | None = None
    valid: tuple[float, float] = (-np.inf, np.inf)
    hdf4: bool = False
    """They come from HDF4, whose convention is to subtract the offset first."""


class SceneSource(Protocol):
    """One way of naming scenes in the `scenes` of a study."""

    def claims(self, named: object) -> bool:
        """Whether this source lists what ``named`` stands for.

        It is first asked about each value of `scenes` as written. A path, glob, URL or pinned download that no
        source claims is resolved to files, and it is then asked about each `files.FoundFile`.
        """

    def list_scenes(self, claimed: Sequence[Any], query: "SceneQuery") -> "Listing":
        """The scenes of all that it claimed, without reading a pixel. Those outside the query are dropped later."""


class RasterReader(Protocol):
    """Reads assets of one format. It is pickled to Dask workers, so it holds nothing open.

    It is hashable, and assets whose readers are equal share one call of `open`.
    """

    def read_header(self, asset: "Asset", at: KeyPath) -> "RasterHeader":
        """The grid and bands of an asset. ``at`` is the place in the study to blame for a fault."""

    def open(self, cache_megabytes: int) -> AbstractContextManager["WindowReader"]:
        """What reads windows until the context ends, keeping at most this much of decoded blocks."""

    def identity(self, raster: "RasterHeader") -> str:
        """A text that changes whenever the pixels do. Results are cached under it."""


class WindowReader(Protocol):
    def read(self, raster: "RasterHeader", indexes: Sequence[int], box: Box) -> WindowPixels:
        """These bands, counted from zero, in a window that lies inside the raster. Several threads call it at once."""


@dataclass(frozen=True)
class SceneQuery:
    """What a study wants of one entry of `imagery`."""

    entry: Imagery
    folder: Path
    """The study's, from which relative paths start."""
    at: KeyPath
    days: tuple[date | None, date | None] = (None, None)
    """The first and last day of any row's window; None for an open end."""
    boxes: Callable[[], list[list[float]]] = list
    """Gives boxes of degrees (west, south, east, north) that hold the units' footprints."""
    bands: Sequence[str] = ()
    """The names that the study's expressions use."""
    table: pd.DataFrame | None = None
    """The rows, once they have been read."""
    on_ground: bool = False
    """Some node measures an area or a slope, and so needs the size of a pixel."""


@dataclass(frozen=True)
class Asset:
    """A raster, and what its catalogue says of one of its bands."""

    location: str
    """An absolute path or a URL. A part of a file, such as one date of a cube, adds a `#fragment`: assets with
    equal locations are one raster."""
    name: str
    """As the study knows it, for messages and the results."""
    reader: RasterReader
    index: int = 0
    scale: float | None = None
    offset: float | None = None
    nodata: float | None = None


@dataclass(frozen=True)
class ListedScene:
    """A scene before its headers are read: a STAC item, or a lone raster."""

    name: str
    span: Span | None
    file: Asset | None = None
    """The one raster that holds it, whose header names its bands unless ``assets`` does."""
    band: str | None = None
    """The band that a table of scenes says this file is."""
    assets: Mapping[str, Asset] = field(default_factory=dict)
    """By band, in lower case."""
    properties: Mapping[str, Any] = field(default_factory=dict)
    """As a STAC item's."""
    bbox: tuple[float, ...] | None = None
    """In degrees. A scene that is far from every unit is not opened."""
    step: Step | None = None

    @property
    def all_assets(self) -> list[Asset]:
        return [asset for asset in (self.file, *self.assets.values()) if asset]


@dataclass(frozen=True)
class ChipBoxes:
    boxes: np.ndarray
    """(sites, 4) the footprint of each chip, in the pixels of the raster on which they are laid."""
    pixel: float
    """The side of a pixel in metres; zero where it is not known."""


@dataclass(frozen=True)
class Listing:
    scenes: Sequence[ListedScene]
    inputs: Sequence[InputFile] = ()
    """The items and tables that listed them, for the provenance."""
    place_rows: Callable[[Sample], Sites] | None = None
    """Where each row lies on these scenes, if not at its location. Image chips are matched to units by identifier,
    so their source lays them side by side on a grid of its own, and places each row on its chip."""
    chips: ChipBoxes | None = None


@dataclass(frozen=True)
class RasterHeader:
    """The grid and bands of an asset. Tuples of per-band facts have one entry for each band."""

    location: str
    name: str
    reader: RasterReader
    at: KeyPath
    crs: str
    """`EPSG:code` where there is one, or else WKT."""
    transform: Affine
    shape: tuple[int, int]
    block: tuple[int, int]
    """The height and width of the blocks that are decoded as one. Windows are cut to follow them."""
    dtype: str
    nodata: tuple[float | None, ...]
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    descriptions: tuple[str | None, ...]
    masked: bool = False
    """It has a mask band, apart from its other bands."""
    alpha: bool = False
    local_file: str | None = None
    """The path of the file whose hash the results record, if this raster is read."""
    address: Any = None
    """Whatever else the reader needs to find the pixels again. It must pickle."""
    valid: tuple[tuple[float, float], ...] = ()
    """The least and greatest stored value that is data, where the reader leaves the others in."""
    tagged: tuple[Packing, ...] = ()
    units: tuple[str, ...] = ()
    """What `units.declared_unit` makes of each band's attributes."""
    packed: bool = False
    """Its values are scaled to fill their type, so that only ``nodata`` is a fill value, and -9999 is not."""
    widened: bool = False
    """Its values are bytes, though its reader gives them in a wider type."""

    @property
    def count(self) -> int:
        return len(self.scales)

    @property
    def whole_numbers(self) -> bool:
        return np.dtype(self.dtype).kind in "iu"

    @property
    def of_bytes(self) -> bool:
        return self.widened or np.dtype(self.dtype).itemsize == 1

    @property
    def rotated(self) -> bool:
        return bool(self.transform.b or self.transform.d)

    @property
    def remote(self) -> bool:
        return is_remote(self.location)

    @cached_property
    def bounds(self) -> tuple[float, float, float, float]:
        a, b, c, d, e, f = self.transform[:6]
        corners = [(column, row) for row in (0, self.shape[0]) for column in (0, self.shape[1])]
        x, y = [a * i + b * j + c for i, j in corners], [d * i + e * j + f for i, j in corners]
        return min(x), min(y), max(x), max(y)

    def identity(self) -> str:
        return self.reader.identity(self)


@dataclass(frozen=True)
class OpenRasters:
    """Reads a window of any raster, through that raster's own reader."""

    readers: Mapping[RasterReader, WindowReader]
    requests: Executor | None
    """Threads for work that waits on a server; None once all has been fetched."""

    def read(self, raster: RasterHeader, indexes: Sequence[int], box: Box) -> WindowPixels:
        return self.readers[raster.reader].read(raster, indexes, box)


@contextmanager
def open_rasters(
    rasters: Iterable[RasterHeader], cache_megabytes: int = 16, fetched: bool = False
) -> Iterator[OpenRasters]:
    """Opens each distinct reader once. They close last, when no thread can still be reading."""
    with ExitStack() as stack:
        distinct = dict.fromkeys(raster.reader for raster in rasters)
        readers = {reader: stack.enter_context(reader.open(cache_megabytes)) for reader in distinct}
        yield OpenRasters(readers, None if fetched else stack.enter_context(thread_pool(remote=True)))
