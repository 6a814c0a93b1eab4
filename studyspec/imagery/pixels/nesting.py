"""Footprints where rasters of different grids meet. A grid nests in another if each of its pixels lies in one there."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import shapely

from studyspec.data.shapes import world_width, wrapped
from studyspec.imagery.pixels.chunks import bounding_boxes
from studyspec.imagery.pixels.footprints import TOLERANCE, Footprints, NativeGrids, PixelGrid
from studyspec.imagery.pixels.lattice import Lattice, touches
from studyspec.imagery.sources.interface import Box, RasterHeader
from studyspec.imagery.sources.scenes import Scene

ACROSS = 128
"""Where grids do not nest, pixels are halved until a footprint is this many across, or are cut in `MOST_CUTS`."""
MOST_CUTS = 32
SAMPLES = 8


def _extent(grid: PixelGrid, boxes: np.ndarray) -> Box:
    return grid.fine(bounding_boxes(boxes, np.zeros(len(boxes), int))[0])


def nested(footprints: Footprints, native: NativeGrids) -> bool:
    """Whether the pixels that are read nest in a layer's own."""
    count = len(native.lattices)
    pairs = footprints.choice * count + native.choice
    for pair in np.unique(pairs[footprints.choice >= 0]):
        grid, own = footprints.grids[pair // count], native.lattices[pair % count]
        if not grid.lattice.divides(own, _extent(grid, footprints.boxes[pairs == pair])):
            return False
    return True


def in_common(footprints: Footprints, other: Footprints) -> Footprints:
    """The ground that each footprint shares with its like on another grid."""
    own, theirs = footprints.shapes, other.shapes.copy()
    pairs = np.column_stack([footprints.choice, other.choice])
    for pair in np.unique(pairs[(pairs >= 0).all(axis=1)], axis=0):
        rows = (pairs == pair).all(axis=1)
        lattice, source = footprints.grids[pair[0]].coarse, other.grids[pair[1]].coarse
        xy, owner = shapely.get_coordinates(theirs[rows], return_index=True)
        xy = lattice.pixels(source.on_map(xy), source.crs)
        left = footprints.boxes[rows, 1][owner]
        xy[:, 0] = left + wrapped((xy[:, 0] - left) * lattice.width, world_width(lattice.crs)) / lattice.width
        theirs[rows] = shapely.set_coordinates(theirs[rows], xy)
    common = shapely.buffer(shapely.intersection(own, theirs), 0)
    return replace(footprints, outlines=np.where(shapely.area(common) > 0, common, own))


def finer_by(lattice: Lattice, other: Lattice) -> int:
    """Into how many parts a pixel's side is cut to be no longer than another lattice's."""
    return math.ceil(lattice.nominal / other.nominal - TOLERANCE) or 1


def within_all(lattice: Lattice, rasters: Collection[RasterHeader]) -> Lattice:
    """A lattice cut until it nests in every raster's; or, if it does not, until it is `SAMPLES` times the finest."""
    others = list(map(Lattice.of, rasters))
    cut = lattice.scaled(1 / max(finer_by(lattice, other) for other in others))
    return (
        cut if all(cut.divides(other, (0, 0, 2**16, 2**16)) for other in others) else cut.scaled(1 / SAMPLES)
    )


def _astride(footprints: Footprints, scenes: Sequence[Scene], counts: bool) -> np.ndarray:
    """Where the pixels of a footprint lie across the edges of some file's, `finer_by` of the finest; elsewhere zero.

    Scenes that are wholly in another projection, as those of the next UTM zone are, matter only if they are ``counts``.
    """
    found = np.zeros(len(footprints.choice), int)
    for index, grid in enumerate(footprints.grids):
        rows, lattice = np.flatnonzero(footprints.choice == index), grid.lattice
        if grid.factor > 1 or not len(rows):
            continue
        files = {
            (raster.crs, raster.transform, raster.shape): raster
            for scene in scenes
            if counts or any(raster.crs == lattice.crs for raster in scene.rasters)
            for raster in scene.rasters
        }
        extent, (top, left, height, width) = _extent(grid, footprints.boxes[rows]), footprints.boxes[rows].T
        for raster in files.values() if len(files) > 1 else ():
            if not touches(raster, lattice, extent) or lattice.divides(Lattice.of(raster), extent):
                continue
            cuts = finer_by(lattice, Lattice.of(raster)) if counts else 1
            if raster.crs != lattice.crs:
                found[rows] = found[rows].clip(cuts)
                continue
            (west, south), (east, north) = lattice.pixels(np.reshape(raster.bounds, (2, 2)), raster.crs)
            beside = wrapped((left + width / 2 - (west + east) / 2) * lattice.width, world_width(lattice.crs))
            across = np.abs(beside / lattice.width) < (width + east - west) / 2
            found[rows] = np.maximum(found[rows], cuts * (across & (top < south) & (top + height > north)))
    return found


def refined(footprints: Footprints, scenes: Sequence[Scene], counts: bool) -> Footprints:
    """The same ground in smaller pixels, where the nearest pixel of some file would be a shifted one.

    Of ``counts``, no stored pixel is passed over.
    """
    if not (astride := _astride(footprints, scenes, counts)).any():
        return footprints
    # Far-flung islands count as larger than their ground, since all the tiles between them are visited.
    side = np.fmax(np.sqrt(shapely.area(footprints.shapes)), footprints.boxes[:, 2:].max(axis=1) / 16)
    halvings = np.ceil(np.log2(ACROSS / (side * astride).clip(1)))
    cuts = np.where(astride, astride * 2 ** halvings.clip(0, np.log2(MOST_CUTS)), 1).astype(int)
    placed, choice = footprints.choice >= 0, footprints.choice.copy()
    pairs, choice[placed] = np.unique(np.column_stack([choice, cuts])[placed], axis=0, return_inverse=True)
    grids = [
        replace(footprints.grids[index], lattice=footprints.grids[index].lattice.scaled(1 / cut))
        for index, cut in pairs.tolist()
    ]
    return replace(footprints.divided(cuts), grids=grids, choice=choice)
