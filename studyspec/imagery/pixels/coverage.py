"""The exact share of each pixel that a polygon covers, as spans of neighbouring pixels with one share.

Each edge adds, to the pixels of the rows that it crosses, the signed area that lies to its right; the sums along a row
are the shares. They are kept as whole numbers, so that a pixel inside is exactly 1 and no share depends on the tile.
"""

from dataclasses import dataclass

import numpy as np
import shapely
from numba import njit

from studyspec.imagery.sources.interface import Box

ONE = 2**36
"""A whole pixel."""
SLIVER = 1e-6
"""Less of a pixel than this is rounding error, and would otherwise count in a minimum or a maximum."""


@dataclass(frozen=True)
class Rings:
    """Polygons as plain arrays, in columns and rows."""

    xy: np.ndarray
    starts: np.ndarray
    """(rings + 1,) where each ring starts in ``xy``."""
    signed_area: np.ndarray
    """(rings,) its sign is what makes a shell add to the shares, and a hole take from them."""
    first: np.ndarray
    """(polygons + 1,) each polygon's first ring."""
    area: np.ndarray
    """(polygons,) in pixels."""

    @classmethod
    def of(cls, shapes: np.ndarray) -> "Rings":
        owner, side = np.arange(len(shapes)), np.ones(len(shapes))
        simple = shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON
        if not simple.all() or shapely.get_num_interior_rings(shapes).any():
            parts, of_part = shapely.get_parts(shapes, return_index=True)
            rings, of_ring = shapely.get_rings(parts, return_index=True)
            shapes, owner, side = rings, of_part[of_ring], np.where(np.diff(of_ring, prepend=-1), 1.0, -1.0)
        xy, starts = shapely.get_coordinates(shapes), np.r_[0, shapely.get_num_coordinates(shapes).cumsum()]
        areas, first = _ring_areas(xy, starts), np.searchsorted(owner, np.arange(len(simple) + 1))
        return cls(xy, starts, areas * side, first, np.bincount(owner, np.abs(areas) * side, len(simple)))


@dataclass(frozen=True)
class Spans:
    """The pixels of a tile under some polygons. A part is what one polygon has in one block of the lattice."""

    parts: np.ndarray
    """(parts, 3) each one's polygon, and its block's row and column."""
    starts: np.ndarray
    """(parts,) its first span."""
    pixel: np.ndarray
    """(spans,) where each starts in the flattened tile."""
    length: np.ndarray
    share: np.ndarray

    @property
    def placed(self) -> np.ndarray:
        """Where each span starts, if they are laid end to end."""
        return np.cumsum(self.length) - self.length

    def pixels(self) -> np.ndarray:
        pixels = np.repeat(self.pixel - self.placed, self.length)
        pixels += np.arange(len(pixels))
        return pixels


def cover(rings: Rings, units: np.ndarray, boxes: np.ndarray, tile: Box, block: tuple[int, int]) -> Spans:
    """``boxes`` (units, 4) hold what the polygons ``units`` have in the tile."""
    arrays = rings.xy, rings.starts, rings.signed_area, rings.first, rings.area
    return Spans(*_spans(*arrays, units, np.ascontiguousarray(boxes), *tile[:2], tile[3], *block))


@njit(nogil=True, cache=True)
def _ring_areas(xy: np.ndarray, starts: np.ndarray) -> np.ndarray:
    areas = np.zeros(len(starts) - 1)
    for ring in range(len(areas)):
        for at in range(starts[ring], starts[ring + 1] - 1):
            middle = (xy[at, 0] + xy[at + 1, 0]) / 2 - xy[starts[ring], 0]
            areas[ring] += middle * (xy[at + 1, 1] - xy[at, 1])
    return areas


@njit(nogil=True, cache=True, inline="always", error_model="numpy")
def add_edge(
    steps: np.ndarray, x0: float, y0: float, x1: float, y1: float, sign: int, box: tuple[int, int, int, int]
) -> None:
    """``steps`` is the flattened box, and holds each pixel's share less that of the pixel to its left."""
    top, left, height, width = box
    if y0 > y1:
        x0, y0, x1, y1, sign = x1, y1, x0, y0, -sign
    slope = (x1 - x0) / (y1 - y0)
    for row in range(max(int(np.floor(y0)), top), min(int(np.ceil(y1)), top + height)):
        upper, lower = max(y0, row), min(y1, row + 1)
        drop = int((lower - row) * ONE) - int((upper - row) * ONE)
        a, b = x0 + (upper - y0) * slope, x0 + (lower - y0) * slope
        west, east = min(a, b), max(a, b)
        first, last = int(np.floor(west)), int(np.floor(east))
        line, before = (row - top) * width - left, 0
        for column in range(max(first, left), min(last + 1, left + width)):
            a, b = max(west, column), min(east, column + 1)
            right = column + 1 - (a + b) / 2
            if first < last:
                right = (a - west + (b - a) * right) / (east - west)
            covered = int(drop * right + 0.5)
            steps[line + column] += sign * (covered - before)
            before = covered
        if last + 1 < left + width:
            steps[line + max(last + 1, left)] += sign * (drop - before)


@njit(nogil=True, cache=True, error_model="numpy")
def _spans(
    xy: np.ndarray,
    ring_starts: np.ndarray,
    signed_area: np.ndarray,
    first_ring: np.ndarray,
    area: np.ndarray,
    units: np.ndarray,
    boxes: np.ndarray,
    tile_top: int,
    tile_left: int,
    tile_width: int,
    block_height: int,
    block_width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    sizes = boxes[:, 2] * boxes[:, 3]
    most = ((boxes[:, 2] // block_height + 2) * (boxes[:, 3] // block_width + 2)).sum()
    parts, starts = np.empty((most, 3), np.int64), np.empty(most, np.int64)
    # Room for a span at every pixel. The pages that are never written cost nothing.
    room = sizes.sum() + 1
    pixel, length, share = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    steps, carried = np.zeros(sizes.max(), np.int64), np.zeros(boxes[:, 2].max(), np.int64)
    part = span = 0
    for index, unit in enumerate(units):
        top, left, height, width = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        for ring in range(first_ring[unit], first_ring[unit + 1]):
            sign = -1 if signed_area[ring] > 0 else 1
            for at in range(ring_starts[ring], ring_starts[ring + 1] - 1):
                if xy[at, 1] != xy[at + 1, 1]:
                    x0, y0, x1, y1 = xy[at, 0], xy[at, 1], xy[at + 1, 0], xy[at + 1, 1]
                    add_edge(steps, x0, y0, x1, y1, sign, (top, left, height, width))
        least = int(SLIVER * min(area[unit], 1) * ONE)
        carried[:height] = 0
        for down in range(top // block_height, (top + height - 1) // block_height + 1):
            for across in range(left // block_width, (left + width - 1) // block_width + 1):
                starts[part] = span
                west, east = (
                    max(across * block_width - left, 0),
                    min((across + 1) * block_width - left, width),
                )
                for row in range(
                    max(down * block_height - top, 0), min((down + 1) * block_height - top, height)
                ):
                    line = steps[row * width + west : row * width + east]
                    corner = (top + row - tile_top) * tile_width + left + west - tile_left
                    covered, column = carried[row], 0
                    while column < len(line):
                        covered += line[np.uint64(column)]
                        line[np.uint64(column)], start = 0, column
                        column += 1
                        while column < len(line) and line[np.uint64(column)] == 0:
                            column += 1
                        to = np.uint64(span)
                        pixel[to], length[to], share[to] = corner + start, column - start, covered * (1 / ONE)
                        span += covered > least
                    carried[row] = covered
                parts[part, 0], parts[part, 1], parts[part, 2] = unit, down, across
                part += span > starts[part]
    return parts[:part], starts[:part], pixel[:span], length[:span], share[:span]
