"""The units of a study cut into chunks, each of which is read, cached and sent to a worker as one; and their tiles."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from studyspec.imagery import cache
from studyspec.imagery.pixels.channels import Channel
from studyspec.imagery.pixels.coverage import Rings
from studyspec.imagery.pixels.footprints import PixelGrid, numbered
from studyspec.imagery.pixels.lattice import Lattice, touches
from studyspec.imagery.sources.interface import RasterHeader
from studyspec.imagery.sources.scenes import Pass, Scene, View

CHUNK_PIXELS = 2**25
"""About how many pixels of footprints a chunk has: 8,192 patches of 64 px."""
REGION = 8192
"""Pixels. Units are read region by region, so the tiles that are held at once span no more than this."""
MEMORY = 2**28
"""Bytes allowed for the dates of one tile, and again for the tiles that are held."""
SPARSE = 4
"""A tile with this many times its footprints' pixels is not composited whole."""
STRIP_PIXELS = 2**22
"""The most pixels of a tile that spans a file in strips."""


@dataclass(frozen=True)
class Cases:
    """The rows of a chunk, for the measures that use a row's own columns."""

    footprint: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Tiling:
    tile: tuple[int, int]
    """Height and width, in coarse pixels."""
    region: int
    origin: tuple[int, int]
    """The row and column at which the first region starts."""
    aligned: bool
    """The tiles follow the blocks of every file, so that no block is needed twice."""

    def regions(self, boxes: np.ndarray) -> np.ndarray:
        """The region of each box's top left corner, numbered from zero in reading order."""
        return numbered((boxes[:, :2] - self.origin) // self.region)


class Weights(NamedTuple):
    view: View
    channel: Channel
    lattice: Lattice | None = None
    """Their own, if they are overlaid; None if they are read on the pixels that are measured."""
    per: float | None = None
    """For a density, the square metres that it is given for."""


@dataclass(frozen=True)
class Chunk:
    grid: PixelGrid
    views: tuple[View, ...]
    """In the order of time. They differ only in their dates, and have equally many slices."""
    view_of: np.ndarray
    """The view of each footprint."""
    weights: Weights | None
    tiling: Tiling
    boxes: np.ndarray
    outlines: np.ndarray | None
    cases: Cases = field(default_factory=Cases)

    @property
    def scenes(self) -> list[Scene]:
        return scenes_of(self._all_views)

    @cached_property
    def rings(self) -> Rings:
        """The outlines, or else the boxes."""
        top, left, height, width = self.boxes.T
        outlines = (
            shapely.box(left, top, left + width, top + height) if self.outlines is None else self.outlines
        )
        return Rings.of(outlines)

    @property
    def _all_views(self) -> tuple[View, ...]:
        return self.views + (self.weights[:1] if self.weights else ())

    @property
    def overlaid(self) -> bool:
        return bool(self.weights and self.weights.lattice)

    @property
    def composite(self) -> str:
        return self.views[0].composite

    def key(self, identities: Mapping[str, str]) -> str:
        """A hash of the pixels and of all that is done to them, but not of any file's name."""
        number = {scene: index for index, scene in enumerate(self.scenes)}
        views = [
            (
                [[[number[scene] for scene in date] for date in part] for part in view.slices],
                replace(view, slices=(), hidden=()),
            )
            for view in self._all_views
        ]
        hidden = [self.views[0].hidden, self.weights.view.hidden if self.weights else ()]
        rings = () if self.outlines is None else vars(self.rings).values()
        return cache.digest(
            [_described(scene, identities) for scene in number],
            views,
            self.weights and self.weights[1:],
            self.grid,
            self.boxes,
            self.view_of,
            *(np.frombuffer(b"".join(shapely.to_wkb(np.array(own, object))), "B") for own in hidden),
            *rings,
        )


def scenes_of(views: Sequence[View]) -> list[Scene]:
    return list(dict.fromkeys(scene for view in views for scene in view.scenes))


def _described(scene: Scene, identities: Mapping[str, str]) -> list[object]:
    return [
        (name, identities[band.raster.location], band.raster.crs, band.raster.transform[:6], band)
        for name, band in [*scene.bands.items(), *([("", scene.alpha)] if scene.alpha else [])]
    ]


def cut_into_chunks(
    grid: PixelGrid,
    views: Sequence[View],
    view_of: np.ndarray,
    weights: Weights | None,
    boxes: np.ndarray,
    outlines: np.ndarray | None,
    margin: int = 0,
    held: bool = True,
) -> Iterator[tuple[np.ndarray, Chunk]]:
    """Each chunk, with the positions of its footprints. It keeps only the scenes within ``margin`` pixels of them.

    Tiles that are not ``held`` for later use may be as wide as the files, so that each strip is decoded once.
    """
    for together in _read_together(views, view_of, boxes):
        used, own_view = np.unique(view_of[together], return_inverse=True)
        own, own_views = boxes[together], [views[index] for index in used]
        tiling = _tiling(
            grid, _near(own_views, grid, bounding_boxes(own, numbered(own[:, :2] // REGION))), own, held
        )
        region, last_tile = tiling.regions(own), (own[:, :2] + own[:, 2:] - 1) // tiling.tile
        order = np.lexsort((own_view, *own.T[1::-1], *last_tile.T[::-1], region))
        cost = np.maximum(own[order, 2] * own[order, 3] * grid.factor**2, 128) * len(own_views[0].slices)
        # With several views, it is the footprints' own pixels that are held, however much they overlap.
        most = CHUNK_PIXELS if len(used) == 1 else min(CHUNK_PIXELS, MEMORY // _depth(own_views))
        number = (np.cumsum(cost) - cost) // most
        for members in np.split(together[order], np.flatnonzero(np.diff(number)) + 1):
            extents = bounding_boxes(boxes[members], tiling.regions(boxes[members]))
            extents += np.array([-1, -1, 2, 2]) * margin
            seen, view_among_seen = np.unique(view_of[members], return_inverse=True)
            chunk = Chunk(
                grid,
                _near([views[index] for index in seen], grid, extents),
                view_among_seen,
                weights and _weights_near(weights, grid, extents),
                tiling,
                boxes[members],
                None if outlines is None else outlines[members],
            )
            yield members, chunk


def _read_together(views: Sequence[View], view_of: np.ndarray, boxes: np.ndarray) -> Iterator[np.ndarray]:
    """Groups of footprints whose views share scenes, as windows relative to treatment do, so that each is read once.

    Where each view's footprints cover the ground several times over, compositing its tiles whole is quicker.
    """
    run, scenes = np.zeros(len(views), int), [set(view.scenes) for view in views]
    run[1:] = np.cumsum([earlier.isdisjoint(later) for earlier, later in pairwise(scenes)])
    for members in positions_by_group(run[view_of]):
        ground = (numbered(boxes[members, :2] // 256).max() + 1) * 256**2
        if boxes[members, 2:].prod(axis=1).sum() <= 2 * ground * len(np.unique(view_of[members])):
            yield members
        else:
            yield from (members[own] for own in positions_by_group(view_of[members]))


def positions_by_group(group: np.ndarray) -> list[np.ndarray]:
    """The positions of each distinct value, in the order of the values."""
    order = np.argsort(group, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(group[order])) + 1) if len(order) else []


def bounding_boxes(boxes: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The box around the boxes of each group. Groups are numbered from zero."""
    order = np.argsort(group, kind="stable")
    starts = np.flatnonzero(np.diff(group[order], prepend=-1))
    low = np.minimum.reduceat(boxes[order, :2], starts)
    return np.hstack([low, np.maximum.reduceat(boxes[order, :2] + boxes[order, 2:], starts) - low])


def _near(views: Sequence[View], grid: PixelGrid, extents: np.ndarray) -> tuple[View, ...]:
    fine, first = [grid.fine(box) for box in extents], views[0]
    near = {
        scene
        for scene in scenes_of(views)
        if any(touches(scene.rasters[0], grid.lattice, box) for box in fine)
    }
    hidden = first.hidden
    if hidden:
        frames = [shapely.box(left, top, left + width, top + height) for top, left, height, width in fine]
        hidden = tuple(hidden[index] for index in np.unique(shapely.STRtree(hidden).query(frames)[1]))

    def slices_of(view: View) -> list[tuple[Pass, ...]]:
        slices = [tuple(tuple(filter(near.__contains__, date)) for date in part) for part in view.slices]
        if view.composite != "sum" and not view.days:
            slices = [tuple(filter(None, part)) for part in slices]
        return list(filter(None, slices)) if view.composite == "least-cloudy" else slices

    each = [slices_of(view) for view in views]
    most = max(1, *map(len, each))
    return tuple(
        replace(view, slices=(*slices, *[()] * (most - len(slices))), hidden=hidden)
        for view, slices in zip(views, each, strict=True)
    )


def _weights_near(weights: Weights, grid: PixelGrid, extents: np.ndarray) -> Weights:
    (view,) = _near([weights.view], grid, extents)
    # The ground that overlaid weights leave out is in the pixels of their own lattice.
    return weights._replace(view=replace(view, hidden=weights.view.hidden) if weights.lattice else view)


def _tiling(grid: PixelGrid, views: Sequence[View], boxes: np.ndarray, held: bool) -> Tiling:
    """Tiles that follow the files' blocks, and that fit in memory."""
    scenes, view, (top, left) = scenes_of(views), views[0], boxes[:, :2].min(axis=0).tolist()
    if not scenes:
        return Tiling((512, 512), REGION, (top, left), True)
    rasters = [raster for scene in scenes for raster in scene.rasters]
    largest = max(rasters, key=lambda raster: raster.shape[0] * raster.shape[1] * raster.count)
    height, width = largest.block
    aligned = all(_follows(raster, grid.lattice) for raster in rasters)
    depth = _depth(views)
    if (
        max(largest.shape) <= 1024
        and max(len(date) for own in views for part in own.slices for date in part) > 16
    ):
        # Each file of a mosaic is read into an array of the tile's size.
        height = width = max(256, 1 << (max(largest.shape) - 1).bit_length())
    elif width >= largest.shape[1] and height < 256:
        across = min(int((boxes[:, 1] + boxes[:, 3]).max() - left) * grid.factor, 2**16)
        layers = depth * max(sum(map(len, view.slices)) for view in views)
        rows = 64 * round(min(STRIP_PIXELS, MEMORY // 4 // layers) / across / 64)
        if rows and aligned and not held:
            return Tiling(grid.shrunk((min(rows, 256), 2**16)), 2**16, (top, left), aligned)
        rows = max(height, 2**17 // width)  # a read of fewer pixels is mostly overhead
        height, width = 64 * -(-rows // 64) if aligned else 256, REGION
    else:
        # Larger tiles cost less for each pixel, but scattered footprints would use little of them, and
        # many bands would outgrow the processor's cache.
        extent = bounding_boxes(boxes, np.zeros(len(boxes), int))[0]
        dense = len(boxes) / len(views) * 256**2 > 2 * float(extent[2]) * float(extent[3]) and depth <= 64
        least = (512 if dense else 256) * (1 if aligned else 2)
        height, width = (min(side * -(-least // side), 2048) for side in (height, width))
    dates = max(sum(map(len, view.slices)) for view in views)
    reach = min(max(largest.shape), REGION)

    def fits(height: int, width: int) -> bool:
        if min(height, reach) * min(width, reach) * depth * dates <= MEMORY:
            return True
        tile = numbered(boxes[:, :2] * grid.factor // (height, width))
        used = np.bincount(tile, boxes[:, 2:].prod(axis=1)).max() * grid.factor**2
        return len(views) == 1 and SPARSE * used * depth * dates <= MEMORY

    while height > 16 and not fits(height, width):
        height, width = (height // 2, width) if height >= width or width == REGION else (height, width // 2)
    height, width = grid.shrunk((height, width))
    kept = (height + int(np.median(boxes[:, 2]))) * depth * len(view.slices)
    return Tiling((height, width), max(min(MEMORY // kept, REGION) // width, 1) * width, (top, left), aligned)


def _depth(views: Sequence[View]) -> int:
    """The bytes of one pixel on one date."""
    return len(scenes_of(views)[0].bands) * np.dtype(views[0].dtype).itemsize


def _follows(raster: RasterHeader, lattice: Lattice) -> bool:
    """Whether the edges of a file's blocks lie on multiples of their size in the lattice."""
    own = Lattice.of(raster)
    if own.crs != lattice.crs:
        return False
    height, width = raster.block
    steps = [(own.left - lattice.left) / own.width / width, (lattice.top - own.top) / own.height / height]
    return width >= raster.shape[1] or all(abs(step - round(step)) < 1e-6 for step in steps)


@dataclass(frozen=True)
class Tiles:
    """A footprint has one part in each tile that it touches. Parts are in the order of their footprints."""

    boxes: np.ndarray
    """(tiles, 4)."""
    unit: np.ndarray
    """(parts,) the footprint of each part."""
    tile: np.ndarray
    parts: np.ndarray
    """(parts, 4) boxes."""
    picked: np.ndarray
    """(tiles,) whether only the parts' own pixels are composited: where they are few, or differ in their dates."""

    @classmethod
    def one_for_each(cls, chunk: Chunk) -> "Tiles":
        units = np.arange(len(chunk.boxes))
        return cls(chunk.boxes, units, units, chunk.boxes, np.full(len(units), len(chunk.views) > 1))


def ragged_range(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end, the run of each item and its position in that run."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


def find_tiles(chunk: Chunk, held: bool = True) -> Tiles:
    """Where tiles are ``held`` for later use, regions share none, so that none waits for a far later region."""
    start, end, size = (
        chunk.boxes[:, :2],
        chunk.boxes[:, :2] + chunk.boxes[:, 2:],
        np.array(chunk.tiling.tile),
    )
    first = start // size
    span = (end - 1) // size - first + 1
    unit, step = ragged_range(span.prod(axis=1))
    position = first[unit] + np.column_stack(np.divmod(step, span[unit, 1]))
    low = np.maximum(start[unit], position * size)
    parts = np.hstack([low, np.minimum(end[unit], (position + 1) * size) - low])
    tile = numbered(position)
    if held:
        tile = numbered(np.column_stack([chunk.tiling.regions(chunk.boxes)[unit], tile]))
    boxes = bounding_boxes(parts, tile)
    few = SPARSE * np.bincount(tile, parts[:, 2:].prod(axis=1)) < boxes[:, 2:].prod(axis=1)
    return Tiles(boxes, unit, tile, parts, few | (len(chunk.views) > 1))
