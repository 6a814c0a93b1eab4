"""A scene's stored values under one box of a lattice, and which of its pixels are usable."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from studyspec.data.evaluate import evaluate
from studyspec.imagery.pixels import composite_kernels as kernels
from studyspec.imagery.pixels.decoding import fills
from studyspec.imagery.pixels.lattice import Lattice, Piece, pieces, touching
from studyspec.imagery.sources.interface import Box, OpenRasters, RasterHeader
from studyspec.imagery.sources.scenes import Scene, View
from studyspec.spec.syntax import Tree

Placed = dict[tuple[object, ...], list[Piece]]
"""Where one box lies on each raster grid, which most dates share."""


@dataclass(frozen=True)
class StoredPixels:
    """Arrays are flat."""

    scene: Scene
    values: dict[str, np.ndarray]
    unusable: np.ndarray
    """Where the pixel is masked, or outside the scene."""
    shares: dict[str, np.ndarray] = field(default_factory=dict)
    """For the bands that are counted, the share of a stored pixel that each pixel amounts to."""

    def take(self, pixels: np.ndarray) -> "StoredPixels":
        values = {name: band.take(pixels) for name, band in self.values.items()}
        shares = {name: band.take(pixels) for name, band in self.shares.items()}
        return StoredPixels(self.scene, values, self.unusable.take(pixels), shares)


def scenes_under(view: View, lattice: Lattice, box: Box) -> list[list[list[Scene]]]:
    """For each slice and date, the scenes under a box; first those that need no reprojection."""
    places = sorted(
        (crs != lattice.crs, *place)
        for crs, (positions, bounds) in view.extents.items()
        for place in positions[touching(bounds.T, crs, lattice, box)].tolist()
    )
    under: list[list[list[Scene]]] = [[[] for _ in passes] for passes in view.slices]
    for _, part, date, place in places:
        under[part][date].append(view.slices[part][date][place])
    return under


def read_stored(
    scene: Scene,
    view: View,
    names: Sequence[str],
    lattice: Lattice,
    box: Box,
    rasters: OpenRasters,
    placed: Placed,
) -> StoredPixels | None:
    """None if no pixel is usable. The mask's files are read first, since cloud often makes the others needless."""
    bands = {name: scene.bands[name] for name in (*names, *view.mask_bands.values())}
    bands |= {"": scene.alpha} if scene.alpha else {}
    values: dict[str, np.ndarray] = {}
    unusable = np.zeros(box[2] * box[3], bool)

    def read_files_of(wanted: Iterable[str]) -> None:
        for raster in (bands[name].raster for name in wanted if name not in values):
            if (key := (raster.crs, raster.transform, raster.shape)) not in placed:
                placed[key] = pieces(raster, lattice, box)
            own = {
                name: band.index for name, band in bands.items() if band.raster.location == raster.location
            }
            stored, outside = _gather(raster, list(own.values()), placed[key], box[2:], rasters)
            stored = stored.astype(np.float32) if stored.dtype == np.float16 else stored  # numba has none
            values.update(zip(own, stored.reshape(len(own), -1), strict=True))
            if outside is not None:
                np.logical_or(unusable, outside.ravel(), out=unusable)

    if view.mask is not None:
        read_files_of(view.mask_bands.values())
        _apply_mask(view.mask, {name: values[band] for name, band in view.mask_bands.items()}, unusable)
        for name in view.mask_bands.values():
            # A file's one fill value is often zero, which in a quality band means clear.
            kernels.mark_fills(values[name], fills(bands[name], codes=True, zero=False), unusable)
        if unusable.all():
            return None
    read_files_of(bands)
    if scene.alpha:
        unusable |= values[""] == 0
    return StoredPixels(scene, values, unusable)


def _apply_mask(mask: Tree, bands: Mapping[str, np.ndarray], unusable: np.ndarray) -> None:
    """Mark where the mask is true or unknown. For one band of 8 or 16 bits it is looked up in a table."""
    if len(bands) == 1 and (stored := next(iter(bands.values()))).dtype in (np.uint8, np.uint16):
        kernels.mark(_mask_table(mask), stored, unusable)
    else:
        unusable |= np.asarray(evaluate(mask, bands.__getitem__)) != 0


@lru_cache(maxsize=64)
def _mask_table(mask: Tree) -> np.ndarray:
    return np.asarray(evaluate(mask, lambda _: np.arange(2**16, dtype=np.uint16))) != 0


def _gather(
    raster: RasterHeader, indexes: list[int], parts: list[Piece], shape: tuple[int, ...], rasters: OpenRasters
) -> tuple[np.ndarray, np.ndarray | None]:
    """StoredPixels values (bands, height, width) on the lattice, and where the raster has none."""
    found = []
    for piece in parts:
        stored, hidden = rasters.read(raster, indexes, piece.source)
        if piece.take is not None:
            stored = stored.reshape(len(stored), -1).take(piece.take, axis=1)
            hidden = None if hidden is None else hidden.take(piece.take)
        if piece.outside is not None:
            hidden = piece.outside if hidden is None else hidden | piece.outside
        if len(parts) == 1 and stored.shape[1:] == shape:
            return stored, hidden
        found.append((piece.target, stored, hidden))
    values, outside = np.zeros((len(indexes), *shape), raster.dtype), np.ones(shape, bool)
    for target, stored, hidden in found:
        np.copyto(values[:, *target], stored, where=True if hidden is None else ~hidden)
        outside[target] &= False if hidden is None else hidden
    return values, outside
