"""A north-up pixel grid of unlimited extent, its size on the ground, and nearest-neighbour resampling onto it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from studyspec.data.shapes import (
    WGS84,
    metres_per_degree,
    project_points,
    project_shapes,
    unit_metres,
    world_width,
    wrapped,
)
from studyspec.imagery.sources.interface import Box, RasterHeader

NUDGE = 1e-6
"""Pixels. A point on an edge belongs to the pixel after it, whatever rounding has done."""
KNOT = 16
"""Pixels between the points that are projected exactly. Those between are interpolated."""
ALIGNED = 2e-3
"""Pixels. Edges this near are one: headers give a size such as 30 arc-seconds to only eight or ten digits."""
EVEN_SCALE = 2000
"""Metres, within which a map's scale is taken not to change."""


@dataclass(frozen=True, order=True)
class Lattice:
    crs: str
    left: float
    top: float
    width: float
    """Of one pixel, in the units of ``crs``."""
    height: float

    @classmethod
    def of(cls, raster: RasterHeader) -> "Lattice":
        a, b, _, d, e, _ = raster.transform[:6]
        return cls(raster.crs, raster.bounds[0], raster.bounds[3], math.hypot(a, d), math.hypot(b, e))

    @property
    def nominal(self) -> float:
        """A pixel's height in metres, if the map were true to scale."""
        return self.height * unit_metres(self.crs)

    def scaled(self, times: float) -> "Lattice":
        return replace(self, width=self.width * times, height=self.height * times)

    def divides(self, other: "Lattice", box: Box) -> bool:
        """Whether, within a box, each pixel of another lattice is whole pixels of this one."""
        if other.crs != self.crs:
            return False
        top, left, height, width = box
        ratio = np.array([other.height / self.height, other.width / self.width])
        origin = np.array([(self.top - other.top) / self.height, (other.left - self.left) / self.width])
        ends = np.floor((np.array([[top, left], [top + height, left + width]]) - origin) / ratio)
        ends[1] += 1
        first, last = origin + ends * ratio
        off = [first - first.round(), last - first.round() - (ends[1] - ends[0]) * ratio.round()]
        return bool(np.abs(off).max() < ALIGNED)

    def pixels(self, xy: np.ndarray, crs: str) -> np.ndarray:
        """(..., 2) coordinates in any system, as columns and rows."""
        return (project_points(xy, crs, self.crs) - (self.left, self.top)) / (self.width, -self.height)

    def on_map(self, pixels: np.ndarray) -> np.ndarray:
        """(..., 2) columns and rows, as coordinates."""
        return pixels * (self.width, -self.height) + (self.left, self.top)

    def coordinates(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(rows, columns, 2)."""
        return np.stack(np.meshgrid(self.left + columns * self.width, self.top - rows * self.height), axis=-1)

    def outlines(self, shapes: np.ndarray, crs: str) -> np.ndarray:
        """Shapes in any system, in columns and rows."""
        return project_shapes(shapes, crs, self.crs, lambda xy: self.pixels(xy, self.crs))

    def ground(self, lonlat: np.ndarray, digits: int = 2) -> np.ndarray:
        """(n, 2, 2) metres east and north (first axis) for a step of one column and one row (second axis)."""
        near, place = np.unique(np.round(lonlat, digits) @ [1, 1j], return_inverse=True)
        centres = np.column_stack([near.real, near.imag.clip(-89.99, 89.99)])
        steps = 50 * np.eye(2) / metres_per_degree(centres[:, 1])[:, None]
        ends = project_points(centres[:, None] + np.stack([steps, -steps]), WGS84, self.crs)
        moved = ends[0] - ends[1]
        moved[..., 0] = wrapped(moved[..., 0], world_width(self.crs))
        per_metre = (moved / (self.width, -self.height) / 100).swapaxes(1, 2)
        (a, b), (c, d) = per_metre.transpose(1, 2, 0)
        with np.errstate(all="ignore"):
            return (np.array([[d, -b], [-c, a]]) / (a * d - b * c)).transpose(2, 0, 1)[place]

    def row_areas(self, top: int, height: int) -> np.ndarray | None:
        """The ground area of a pixel in each row, where rows differ as in degrees and Mercator; else None."""
        if not world_width(self.crs):
            return None
        edges = self.coordinates(np.zeros(1), top + np.arange(height + 1.0))[:, 0]
        latitude = np.nan_to_num(project_points(edges, self.crs, WGS84)[:, 1]).clip(-90, 90)
        return -np.diff(latitude) * metres_per_degree((latitude[1:] + latitude[:-1]) / 2).prod(axis=1)

    def areas(self, box: Box) -> np.ndarray:
        """Square metres on the WGS 84 ellipsoid of each pixel in a box: (height, 1) or (height, width)."""
        if (by_row := self.row_areas(box[0], box[2])) is not None:
            return by_row[:, None] * (360 * self.width / (world_width(self.crs) or 360))
        ground, rows, columns = self._ground_in_blocks(box)
        with np.errstate(invalid="ignore"):
            return np.abs(np.linalg.det(ground)).take(columns, axis=1)[rows]

    def ground_under(self, box: Box) -> np.ndarray:
        """(height, 1 or width, 2, 2) as `ground` gives it, for each pixel in a box."""
        ground, rows, columns = self._ground_in_blocks(box)
        return ground[:, columns][rows]

    def _ground_in_blocks(self, box: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At the centres of blocks that do not depend on the box; and the block of each row and column."""
        top, left, height, width = box
        step = 1 if world_width(self.crs) else max(int(EVEN_SCALE / self.nominal), 1)
        across = np.zeros(1, int) if world_width(self.crs) else left + np.arange(width)
        (rows, of_row), (columns, of_column) = (
            np.unique(pixels // step, return_inverse=True) for pixels in (top + np.arange(height), across)
        )
        centres = project_points(
            self.coordinates((columns + 0.5) * step, (rows + 0.5) * step), self.crs, WGS84
        )
        ground = self.ground(centres.reshape(-1, 2), 6)
        return ground.reshape(len(rows), len(columns), 2, 2), of_row, of_column


@dataclass(frozen=True)
class Piece:
    """The part of a raster under a box of a lattice: each pixel takes the one nearest its centre."""

    source: Box
    target: tuple[slice, slice]
    take: np.ndarray | None = None
    """For each pixel of ``target``, its position in the flattened ``source``; None if they are the same."""
    outside: np.ndarray | None = None
    """Where ``target`` is not on the raster."""


def _turns(crs: str) -> tuple[float, ...]:
    width = world_width(crs)
    return (0, -width, width) if width else (0,)


def projected(lattice: Lattice, columns: np.ndarray, rows: np.ndarray, crs: str) -> np.ndarray:
    """(rows, columns, 2) in another system, with no jump at 180°."""
    xy = project_points(lattice.coordinates(columns, rows), lattice.crs, crs)
    if crs != lattice.crs and (width := world_width(crs)) and np.isfinite(xy).all():
        xy[:, 0, 0] = np.unwrap(xy[:, 0, 0], period=width)
        xy[..., 0] = np.unwrap(xy[..., 0], period=width)
    return xy


def shares_of(raster: RasterHeader, lattice: Lattice, box: Box) -> np.ndarray:
    """(height, width) the share of a raster's pixel that each pixel of a box amounts to."""
    stored = abs(raster.transform[0] * raster.transform[4] - raster.transform[1] * raster.transform[3])
    if raster.crs == lattice.crs:
        return np.broadcast_to(lattice.width * lattice.height / stored, box[2:])
    step = max(int(EVEN_SCALE / lattice.nominal), 1)
    rows, columns = ((start + np.arange(size)) // step for start, size in (box[::2], box[1::2]))
    edges = (np.arange(blocks[0], blocks[-1] + 2) * step for blocks in (columns, rows))
    xy = projected(lattice, next(edges), next(edges), raster.crs)
    diagonals = np.stack([xy[1:, 1:] - xy[:-1, :-1], xy[1:, :-1] - xy[:-1, 1:]], axis=2)
    return (pixel_area(diagonals) / (2 * step**2 * stored))[np.ix_(rows - rows[0], columns - columns[0])]


def pixel_area(ground: np.ndarray) -> np.ndarray:
    """Of the parallelograms with (..., 2, 2) sides."""
    return np.abs(ground[..., 0, 0] * ground[..., 1, 1] - ground[..., 0, 1] * ground[..., 1, 0])


@lru_cache(maxsize=4096)
def _reach(lattice: Lattice, box: Box, crs: str) -> tuple[float, ...]:
    top, left, height, width = box
    steps = np.linspace(0, 1, 2 if crs == lattice.crs else 9)
    xy = projected(lattice, left + width * steps, top + height * steps, crs).reshape(-1, 2)
    low, high = np.fmin.reduce(xy), np.fmax.reduce(xy)
    slack = (high - low) * (0 if crs == lattice.crs else 0.02)
    return (*(low - slack).tolist(), *(high + slack).tolist())


def touches(raster: RasterHeader, lattice: Lattice, box: Box) -> bool:
    """False only if the raster has nothing under the box."""
    return bool(touching(raster.bounds, raster.crs, lattice, box))


def touching(bounds: Any, crs: str, lattice: Lattice, box: Box) -> Any:
    """`touches`, for the four sides of one raster or for four arrays of them."""
    west, south, east, north = _reach(lattice, box, crs)
    left, bottom, right, top = bounds
    across = False
    for turn in _turns(crs):
        across = across | (west + turn < right) & (east + turn > left)
    return (south < top) & (north > bottom) & across


def pieces(raster: RasterHeader, lattice: Lattice, box: Box) -> list[Piece]:
    """More than one only where the box crosses 180°. A pixel's source does not depend on the box."""
    upright = raster.crs == lattice.crs and not raster.rotated
    return list((_upright_pieces if upright else _warped_pieces)(raster, lattice, box))


def _upright_pieces(raster: RasterHeader, lattice: Lattice, box: Box) -> Iterator[Piece]:
    top, left, height, width = box
    a, _, c, _, e, f = raster.transform[:6]
    y = lattice.top - (top + np.arange(height) + 0.5) * lattice.height
    x = lattice.left + (left + np.arange(width) + 0.5) * lattice.width
    down, rows = _inside((y - f) / e, raster.shape[0])
    for turn in _turns(raster.crs):
        across, columns = _inside((x + turn - c) / a, raster.shape[1])
        if len(rows) and len(columns):
            source = _bounding(rows, columns)
            same = (np.diff(rows) == 1).all() and (np.diff(columns) == 1).all()
            take = None if same else (rows[:, None] - source[0]) * source[3] + (columns - source[1])
            yield Piece(source, (down, across), take)


def _inside(positions: np.ndarray, length: int) -> tuple[slice, np.ndarray]:
    indexes = np.floor(positions + NUDGE).astype(np.int64)
    kept = np.flatnonzero((indexes >= 0) & (indexes < length))
    run = slice(kept[0], kept[-1] + 1) if len(kept) else slice(0)
    return run, indexes[run]


def _bounding(rows: np.ndarray, columns: np.ndarray) -> Box:
    top, left = int(rows.min()), int(columns.min())
    return top, left, int(rows.max()) - top + 1, int(columns.max()) - left + 1


def _warped_pieces(raster: RasterHeader, lattice: Lattice, box: Box) -> Iterator[Piece]:
    top, left, height, width = box
    step = KNOT if lattice.nominal < 500 else 1
    knots = [
        np.arange(start // step, (start + size) // step + 2) * step for start, size in (box[1::2], box[::2])
    ]
    xy = projected(lattice, knots[0] + 0.5, knots[1] + 0.5, raster.crs)
    a, b, c, d, e, f = (~raster.transform)[:6]
    for turn in _turns(raster.crs):
        x, y = xy[..., 0] + turn, xy[..., 1]
        at_knots = np.nan_to_num([d * x + e * y + f, a * x + b * y + c], nan=-1e9).clip(-1e9, 1e9) + NUDGE
        limits = np.array(raster.shape)
        if (at_knots.max(axis=(1, 2)) < 0).any() or (at_knots.min(axis=(1, 2)) >= limits).any():
            continue
        rows, columns = (
            _between(values, step, top % step, left % step, height, width) for values in at_knots
        )
        outside = (rows < 0) | (rows >= limits[0]) | (columns < 0) | (columns >= limits[1])
        if outside.all():
            continue
        partly = bool(outside.any())
        source = _bounding(rows[~outside], columns[~outside]) if partly else _bounding(rows, columns)
        take = (rows - source[0]).astype(np.intp) * source[3] + (columns - source[1])
        take[outside] = 0
        yield Piece(source, (slice(0, height), slice(0, width)), take, outside if partly else None)


def _between(knots: np.ndarray, step: int, top: int, left: int, height: int, width: int) -> np.ndarray:
    """Bilinear interpolation, rounded down."""
    share = np.arange(step) / step
    across = knots[:, :-1, None] + np.diff(knots, axis=1)[..., None] * share
    across = across.reshape(len(knots), -1)[:, left : left + width]
    down = np.diff(across, axis=0)[:, None] * share[:, None]
    down += across[:-1, None]
    return np.floor(down, out=down).reshape(-1, width)[top : top + height].astype(np.int32)
