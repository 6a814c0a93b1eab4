"""The blocks of remote files that a study's units touch: how many bytes the cache lacks, and fetching them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import as_completed
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import shapely

from studyspec import progress
from studyspec.errors import StudyspecError
from studyspec.imagery.archives.earth_engine_pixels import EngineRaster
from studyspec.imagery.pixels.chunks import Chunk, find_tiles, scenes_of
from studyspec.imagery.pixels.lattice import Lattice, pieces, touches
from studyspec.imagery.pixels.stored import Placed, read_stored
from studyspec.imagery.sources.gdal import GdalReader, stored_ranges
from studyspec.imagery.sources.interface import Box, RasterHeader, open_rasters
from studyspec.imagery.sources.remote import Unreachable
from studyspec.imagery.sources.remote_files import DISK_FULL, Range, RemoteFile, bytes_of
from studyspec.imagery.sources.scenes import Scene
from studyspec.imagery.sparing import SPARING, Unfetched
from studyspec.threads import REQUESTS, in_threads, thread_pool
from studyspec.wording import rough_size

Windows = tuple[RasterHeader, int, list[Box]]
"""A raster, one of its bands, and windows of it."""
Remote = RemoteFile | EngineRaster
"""The `address` of a raster whose blocks are downloaded."""


class Request(NamedTuple):
    source: Remote
    size: int
    send: Callable[[], object]


@dataclass(frozen=True)
class Download:
    """The requests that would bring what the cache lacks."""

    requests: list[Request]
    perhaps: list[Request]
    """All that is lacking of files that do not say where their blocks are, as JPEG 2000. Measuring reads a part."""

    @property
    def most(self) -> int:
        return self.size + sum(request.size for request in self.perhaps)

    @property
    def size(self) -> int:
        return sum(request.size for request in self.requests)

    def bring(self, advance: progress.Advance = lambda done: None) -> None:
        connections = max((request.source.access.connections for request in self.requests), default=1)
        with thread_pool(remote=True, requests=max(connections, REQUESTS)) as pool:
            sizes = {pool.submit(request.send): request.size for request in self.requests}
            for future in as_completed(sizes):
                future.result()
                advance(sizes[future])

    def fetch(self, name: str) -> None:
        """Brings it to stay."""
        if self.requests:
            with progress.step(f"Downloading {rough_size(self.size)} of {name}", self.size) as advance:
                self.bring(advance)
        files = {file for file, *_ in self.requests if isinstance(file, RemoteFile)}
        if not all(bytes_of(file).on_disk for file in files):
            raise StudyspecError(DISK_FULL)


def _remote(scenes: Iterable[Scene]) -> list[Scene]:
    return [scene for scene in scenes if isinstance(scene.rasters[0].address, Remote)]


def _remote_scenes(chunk: Chunk) -> list[Scene]:
    """Those that are read on the chunk's own lattice."""
    return _remote(scenes_of(chunk.views) if chunk.overlaid else chunk.scenes)


def _tiles(chunk: Chunk) -> list[Box]:
    """The boxes of the lattice that are read."""
    tiles = find_tiles(chunk, held=False).boxes
    if chunk.outlines is not None:
        top, left, height, width = tiles.T
        frames = shapely.STRtree(shapely.box(left, top, left + width, top + height))
        tiles = tiles[sorted(set(frames.query(chunk.outlines, "intersects")[1]))]
    return [chunk.grid.fine(box) for box in tiles]


def _windows(
    lattice: Lattice, tiles: Mapping[Scene, list[Box]], names: Collection[str] | None = None
) -> Iterator[Windows]:
    """Of the bands with these names, or of all."""
    placed: dict[tuple[object, ...], dict[Box, list[Box]]] = {}
    for scene, boxes in tiles.items():
        for name, band in [*scene.bands.items(), ("", scene.alpha)]:
            if band and (names is None or name in names) and isinstance(band.raster.address, Remote):
                raster, windows = band.raster, []
                known = placed.setdefault((raster.crs, raster.transform, raster.shape), {})
                for box in boxes:
                    if box not in known:
                        under = pieces(raster, lattice, box) if touches(raster, lattice, box) else ()
                        known[box] = [piece.source for piece in under]
                    windows += known[box]
                yield raster, band.index, windows


def _overlaid_windows(chunk: Chunk) -> Iterator[Windows]:
    """Of weights that are read on a lattice of their own."""
    weights = chunk.weights
    if weights and weights.lattice and (scenes := _remote(weights.view.scenes)):
        from studyspec.imagery.pixels.overlay import windows_read

        boxes = windows_read(chunk, find_tiles(chunk, held=False))
        yield from _windows(weights.lattice, dict.fromkeys(scenes, boxes))


def lacking(chunks: Iterable[Chunk]) -> Download:
    def windows() -> Iterator[Windows]:
        for chunk in chunks:
            if scenes := _remote_scenes(chunk):
                yield from _windows(chunk.grid.lattice, dict.fromkeys(scenes, _tiles(chunk)))
            yield from _overlaid_windows(chunk)

    return _lacking(windows())


def _lacking(bands: Iterable[Windows]) -> Download:
    wanted: dict[Remote, tuple[RasterHeader, set[int], set[Box]]] = {}
    for raster, index, boxes in bands:
        _, indexes, windows = wanted.setdefault(raster.address, (raster, set(), set()))
        indexes.add(index)
        windows.update(boxes)
    found = in_threads(lambda own: _of_raster(*own), [own for own in wanted.values() if own[2]], remote=True)
    return Download(
        [one for own in found for one in own.requests], [one for own in found for one in own.perhaps]
    )


def _of_raster(raster: RasterHeader, indexes: set[int], windows: set[Box]) -> Download:
    if isinstance(source := raster.address, EngineRaster):
        blocks = source.lacking(indexes, windows)
        return Download(
            [Request(source, source.size(*own), partial(source.bring, *own)) for own in blocks], []
        )
    stored, whole = bytes_of(source), [(0, source.size)]

    def requests(ranges: list[Range]) -> list[Request]:
        return [Request(source, end - start, partial(stored.fetch, [(start, end)])) for start, end in ranges]

    if not source.by_range:
        return Download(requests(stored.requests(whole)), [])
    ranges = stored_ranges(raster, indexes, windows) if isinstance(raster.reader, GdalReader) else None
    if ranges is None:
        return Download([], requests(stored.lacking(whole)))
    return Download(requests(stored.requests(ranges)), [])


def require_fetched(chunk: Chunk) -> None:
    if SPARING.get():
        download = lacking([chunk])
        if any(file.access.archive for file, *_ in (*download.requests, *download.perhaps)):
            raise Unfetched


def read_ahead(chunk: Chunk) -> bool:
    """Fetch a chunk's blocks over every connection at once, where measuring would wait for a few tiles at a time.

    The mask's files come first, so that no other band is fetched for a tile that is wholly cloudy.
    True if no block is left to wait for.
    """
    if len(chunk.views) > 1 or not (
        scenes := _remote_scenes(chunk)
    ):  # each view reads only some of the tiles
        return False
    view, lattice, boxes = chunk.views[0], chunk.grid.lattice, _tiles(chunk)
    tiles, masks = dict.fromkeys(scenes, boxes), set(view.mask_bands.values())
    masked = [
        scene
        for scene in set(view.scenes).intersection(scenes)
        if view.mask is not None
        and len({scene.bands[name].raster.location for name in masks}) < len(scene.rasters)
    ]
    placed: dict[Box, Placed] = {box: {} for box in boxes}
    with suppress(Unreachable):  # the cache may have all that is in fact read
        _lacking(_windows(lattice, dict.fromkeys(masked, boxes), masks)).bring()
        with open_rasters(raster for scene in masked for raster in scene.rasters) as rasters:

            def clear(scene: Scene) -> list[Box]:
                under = (box for box in boxes if touches(scene.rasters[0], lattice, box))
                return [
                    box for box in under if read_stored(scene, view, (), lattice, box, rasters, placed[box])
                ]

            tiles |= zip(masked, in_threads(clear, masked), strict=True)
        (download := _lacking([*_windows(lattice, tiles), *_overlaid_windows(chunk)])).bring()
        return not download.perhaps
    return False
