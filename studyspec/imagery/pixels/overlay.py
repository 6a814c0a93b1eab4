"""The exact overlay of units, pixels and a layer of weights that lies on another grid.

A piece is what a unit has of one pixel. It is carried to the weights' own lattice as a polygon, and takes of each pixel
there the share that it covers. So no weight is lost or counted twice, in any projection and at any size of pixel.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba import njit

from studyspec.imagery.pixels.chunks import Chunk, Tiles, positions_by_group
from studyspec.imagery.pixels.composite import compose_weights
from studyspec.imagery.pixels.coverage import ONE, SLIVER, Spans, add_edge
from studyspec.imagery.pixels.footprints import PixelGrid
from studyspec.imagery.pixels.lattice import KNOT, Lattice, projected
from studyspec.imagery.pixels.stored import scenes_under
from studyspec.imagery.sources.interface import Box, OpenRasters

STRAIGHT = 8000
"""Metres, within which a straight line on one map is taken to be straight on another. It bends by about a metre."""
TORN = 1e6
"""Metres. A cell of the mesh that is wider than this on the weights' map lies across that map's edge."""
BLOCK = 256
"""The weights are read in squares of this side, and up to `RUN` of them side by side."""
RUN = 32
BATCH_PIECES = 2**18


@dataclass(frozen=True)
class Mesh:
    """Where a box of one lattice lies on another. Between its nodes, which no box decides, it is bilinear."""

    nodes: np.ndarray
    """(rows + 1, columns + 1, 2) the other lattice's columns and rows."""
    whole: np.ndarray
    """(rows, columns) whether each cell has a place there."""
    first: tuple[int, int]
    """The row and column of the first cell, counted from the lattice's origin."""
    step: int
    cuts: int
    """A cell's side is ``step / cuts`` pixels. One of the two is 1."""

    @classmethod
    def of(cls, lattice: Lattice, box: Box, other: Lattice) -> "Mesh":
        affine = lattice.crs == other.crs
        step = KNOT if KNOT * lattice.nominal <= STRAIGHT else 1
        cuts = 1 if affine else math.ceil(lattice.nominal / STRAIGHT)
        rows, columns = (
            np.arange(start * cuts // step, ((start + size) * cuts - 1) // step + 2)
            for start, size in (box[::2], box[1::2])
        )
        xy = projected(lattice, columns * step / cuts, rows * step / cuts, other.crs)
        nodes = other.pixels(xy, other.crs)
        with np.errstate(invalid="ignore"):
            extent = np.ptp([nodes[1:, 1:], nodes[1:, :-1], nodes[:-1, 1:], nodes[:-1, :-1]], axis=0)
        whole = extent.max(axis=2) * other.nominal < (np.inf if affine else TORN)
        return cls(nodes, whole, (int(rows[0]), int(columns[0])), step, cuts)

    def under(self, box: Box) -> np.ndarray:
        """(n, 4) boxes of the other lattice that hold a part of the mesh's own box."""
        top, left, height, width = box
        rows, columns = (
            slice(
                start * self.cuts // self.step - first,
                ((start + size) * self.cuts - 1) // self.step + 2 - first,
            )
            for start, size, first in ((top, height, self.first[0]), (left, width, self.first[1]))
        )
        whole = self.whole[rows.start : rows.stop - 1, columns.start : columns.stop - 1]
        nodes = self.nodes[rows, columns]
        corners = np.array([nodes[1:, 1:], nodes[1:, :-1], nodes[:-1, 1:], nodes[:-1, :-1]])[:, whole, ::-1]
        low = np.floor(corners.min(axis=0))
        return np.hstack([low, np.floor(corners.max(axis=0)) + 1 - low]).astype(np.int64)


def overlay(chunk: Chunk, box: Box, spans: Spans, rasters: OpenRasters) -> np.ndarray:
    """The weight that each unit has in each pixel of its spans, laid end to end."""
    weights, rings = chunk.weights, chunk.rings
    assert weights and weights.lattice
    mesh, placed = Mesh.of(chunk.grid.coarse, box, weights.lattice), spans.placed
    edges, found = np.append(spans.starts, len(placed)), np.zeros(spans.length.sum())
    rows, columns = np.divmod(spans.pixel, box[3])
    lines = np.column_stack([rows + box[0], columns + box[1], spans.length, placed, spans.share >= 1])
    for parts in positions_by_group(placed[spans.starts] * mesh.cuts**2 // BATCH_PIECES):
        xy, starts, entry, boxes = _pieces(
            (rings.xy, rings.starts, rings.signed_area, rings.first),
            spans.parts[parts, 0],
            edges[parts[0] : parts[-1] + 2],
            lines,
            (mesh.nodes, mesh.whole, mesh.first, mesh.step, mesh.cuts),
        )
        for window in _windows(boxes, trimmed=True):
            if any(any(part) for part in scenes_under(weights.view, weights.lattice, window)):
                grid = PixelGrid(weights.lattice)
                image = compose_weights(weights, grid, window, rasters)[0, 0].astype(np.float64)
                if weights.per:
                    image *= np.nan_to_num(weights.lattice.areas(window)) / weights.per
                _add_weights(xy, starts, entry, boxes, image, window[0], window[1], found)
    return found


def windows_read(chunk: Chunk, tiles: Tiles) -> list[Box]:
    """Boxes of the weights' lattice that hold all that `overlay` reads."""
    assert chunk.weights and chunk.weights.lattice
    found: dict[Box, None] = {}
    for box, parts in zip(tiles.boxes.tolist(), positions_by_group(tiles.tile), strict=True):
        mesh = Mesh.of(chunk.grid.coarse, tuple(box), chunk.weights.lattice)
        boxes = np.vstack([mesh.under(part) for part in np.unique(tiles.parts[parts], axis=0).tolist()])
        found |= dict.fromkeys(_windows(boxes, trimmed=False))
    return list(found)


def _windows(boxes: np.ndarray, trimmed: bool) -> Iterator[Box]:
    """Runs of the blocks that some boxes touch, ``trimmed`` to the box around them all."""
    if not len(boxes):
        return
    blocks, (north, west, south, east) = _blocks(boxes)
    blocks = np.unique(blocks, axis=0)
    apart = (np.diff(blocks, axis=0) != (0, 1)).any(axis=1) | (blocks[1:, 1] % RUN == 0)
    for run in np.split(blocks, np.flatnonzero(apart) + 1):
        (top, left), (bottom, right) = (run[0] * BLOCK).tolist(), ((run[-1] + 1) * BLOCK).tolist()
        if trimmed:
            top, left, bottom, right = max(top, north), max(left, west), min(bottom, south), min(right, east)
        yield top, left, bottom - top, right - left


@njit(nogil=True, cache=True)
def _blocks(boxes: np.ndarray) -> tuple[np.ndarray, tuple[int, int, int, int]]:
    """The row and column of each block that the boxes touch, some more than once; and the sides of them all."""
    found = [(boxes[0, 0] // BLOCK, boxes[0, 1] // BLOCK)]
    north, west, south, east = boxes[0, 0], boxes[0, 1], boxes[0, 0], boxes[0, 1]
    for at in range(len(boxes)):
        top, left = boxes[at, 0], boxes[at, 1]
        bottom, right = top + boxes[at, 2], left + boxes[at, 3]
        north, west, south, east = min(north, top), min(west, left), max(south, bottom), max(east, right)
        for row in range(top // BLOCK, (bottom - 1) // BLOCK + 1):
            for column in range(left // BLOCK, (right - 1) // BLOCK + 1):
                if (row, column) != found[-1]:
                    found.append((row, column))
    return np.array(found), (north, west, south, east)


@njit(nogil=True, cache=True, error_model="numpy")
def _clip(path: np.ndarray, axis: int, low: float, high: float) -> np.ndarray:
    """A closed path (n, 2) cut to a strip, as by Sutherland and Hodgman. Stretches along a side enclose nothing."""
    kept, count = np.empty((2 * len(path), 2)), 0
    for at in range(len(path)):
        start, end = path[at - 1, axis], path[at, axis]
        for side in (low, high) if start < end else (high, low):
            if min(start, end) < side < max(start, end):
                before, after = path[at - 1, 1 - axis], path[at, 1 - axis]
                kept[count, axis] = side
                kept[count, 1 - axis] = before + (after - before) * (side - start) / (end - start)
                count += 1
        if low <= end <= high:
            kept[count, 0], kept[count, 1] = path[at, 0], path[at, 1]
            count += 1
    return kept[:count]


@njit(nogil=True, cache=True)
def _with_room(xy: np.ndarray, used: int, more: int) -> np.ndarray:
    if used + more <= len(xy):
        return xy
    larger = np.empty((2 * (used + more), 2))
    for at in range(used):
        larger[at, 0], larger[at, 1] = xy[at, 0], xy[at, 1]
    return larger


@njit(nogil=True, cache=True)
def _outline(rings: tuple[np.ndarray, ...], unit: int, lines: np.ndarray) -> np.ndarray:
    """What a unit has in the box around some spans, as one path: its rings are joined by lines there and back."""
    xy, starts, signed_area, first = rings
    top, bottom, left, right = lines[0, 0], lines[-1, 0] + 1, lines[0, 1], lines[0, 1]
    for at in range(len(lines)):
        left, right = min(left, lines[at, 1]), max(right, lines[at, 1] + lines[at, 2])
    path, count = np.empty((0, 2)), 0
    for ring in range(first[unit], first[unit + 1]):
        own = _clip(xy[starts[ring] : starts[ring + 1] - 1], 1, float(top), float(bottom))
        own = _clip(own, 0, float(left), float(right))
        if len(own):
            path = _with_room(path, count, len(own) + 2)
            for step in range(len(own) + 1):
                at = (step if signed_area[ring] > 0 else -step) % len(own)
                path[count + step, 0], path[count + step, 1] = own[at, 0], own[at, 1]
            count += len(own) + 2
            path[count - 1, 0], path[count - 1, 1] = path[0, 0], path[0, 1]
    return path[:count]


@njit(nogil=True, cache=True, inline="always")
def _area(xy: np.ndarray, start: int, end: int) -> float:
    area, before = 0.0, end - 1
    for at in range(start, end):
        area += ((xy[before, 0] + xy[at, 0]) / 2 - xy[start, 0]) * (xy[at, 1] - xy[before, 1])
        before = at
    return area


@njit(nogil=True, cache=True, error_model="numpy")
def _pieces(
    rings: tuple[np.ndarray, ...],
    units: np.ndarray,
    edges: np.ndarray,
    lines: np.ndarray,
    mesh: tuple[np.ndarray, np.ndarray, tuple[int, int], int, int],
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The pieces' corners on the other lattice, where each starts among those, its pixel's entry, and its box.

    ``edges`` is the first span of each part, and the end. ``lines`` (spans, 5) is each span's row, column, length and
    first entry, and whether it is wholly inside. A pixel that spans several cells has a piece in each.
    """
    nodes, whole, (first_row, first_column), step, cuts = mesh
    most = (lines[edges[-1] - 1, 3] + lines[edges[-1] - 1, 2] - lines[edges[0], 3]) * cuts**2
    starts, entry, boxes = (
        np.zeros(most + 1, np.int64),
        np.empty(most, np.int64),
        np.empty((most, 4), np.int64),
    )
    xy, square, count, used = np.empty((5 * most, 2)), np.empty((4, 2)), 0, 0
    for part in range(len(units)):
        outline = strip = np.empty((0, 2))
        strip_row = lines[edges[part], 0] - 1
        for span in range(edges[part], edges[part + 1]):
            row, left, inside = lines[span, 0], lines[span, 1], lines[span, 4]
            if not inside and row != strip_row:
                if not len(outline):
                    outline = _outline(rings, units[part], lines[edges[part] : edges[part + 1]])
                strip, strip_row = _clip(outline, 1, float(row), row + 1.0), row
            for down in range(row * cuts, (row + 1) * cuts):
                north, south, i = down / cuts, (down + 1) / cuts, down // step - first_row
                band = strip if inside or cuts == 1 else _clip(strip, 1, north, south)
                for across in range(left * cuts, (left + lines[span, 2]) * cuts):
                    west, east, j = across / cuts, (across + 1) / cuts, across // step - first_column
                    square[0, 0] = square[3, 0] = west
                    square[1, 0] = square[2, 0] = east
                    square[0, 1] = square[1, 1] = north
                    square[2, 1] = square[3, 1] = south
                    piece = square if inside else _clip(band, 0, west, east)
                    if not whole[i, j] or _area(piece, 0, len(piece)) < SLIVER**2:
                        continue
                    if used + len(piece) > len(xy):
                        xy = _with_room(xy, used, len(piece))
                    for axis in range(2):
                        a, b = nodes[i, j, axis], nodes[i, j + 1, axis]
                        c, d = nodes[i + 1, j, axis], nodes[i + 1, j + 1, axis]
                        least, greatest = np.inf, -np.inf
                        for at in range(len(piece)):
                            u = piece[at, 0] * (cuts / step) - (j + first_column)
                            v = piece[at, 1] * (cuts / step) - (i + first_row)
                            xy[used + at, axis] = to = a + u * (b - a) + v * (c - a) + u * v * (a - b - c + d)
                            least, greatest = min(least, to), max(greatest, to)
                        boxes[count, 1 - axis] = np.floor(least)
                        boxes[count, 3 - axis] = np.floor(greatest) - np.floor(least) + 1
                    used += len(piece)
                    entry[count], starts[count + 1] = lines[span, 3] + across // cuts - left, used
                    count += 1
    return xy[:used], starts[: count + 1], entry[:count], boxes[:count]


@njit(nogil=True, cache=True, error_model="numpy")
def _add_weights(
    xy: np.ndarray,
    starts: np.ndarray,
    entry: np.ndarray,
    boxes: np.ndarray,
    image: np.ndarray,
    image_top: int,
    image_left: int,
    found: np.ndarray,
) -> None:
    """Adds to each piece's entry in ``found`` what it covers of a window of the weights."""
    steps = np.zeros(image.size, np.int64)
    for piece in range(len(entry)):
        top, left = max(boxes[piece, 0], image_top), max(boxes[piece, 1], image_left)
        height = min(boxes[piece, 0] + boxes[piece, 2], image_top + image.shape[0]) - top
        width = min(boxes[piece, 1] + boxes[piece, 3], image_left + image.shape[1]) - left
        if height <= 0 or width <= 0:
            continue
        area = _area(xy, starts[piece], starts[piece + 1])
        if boxes[piece, 2] == boxes[piece, 3] == 1:
            found[entry[piece]] += abs(area) * image[top - image_top, left - image_left]
            continue
        before, sign = starts[piece + 1] - 1, -1 if area > 0 else 1
        for at in range(starts[piece], starts[piece + 1]):
            if xy[before, 1] != xy[at, 1]:
                x0, y0, x1, y1 = xy[before, 0], xy[before, 1], xy[at, 0], xy[at, 1]
                add_edge(steps, x0, y0, x1, y1, sign, (top, left, height, width))
            before = at
        # Each edge may round a share by one part in ONE.
        total, least = 0.0, max(SLIVER * min(abs(area), 1) * ONE, starts[piece + 1] - starts[piece])
        for row in range(height):
            covered = 0
            for column in range(width):
                covered += steps[row * width + column]
                steps[row * width + column] = 0
                if covered > least:
                    total += covered * image[top - image_top + row, left - image_left + column]
        found[entry[piece]] += total / ONE
