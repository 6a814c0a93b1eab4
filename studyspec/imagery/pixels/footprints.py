"""The pixels that belong to each place: on which lattice, and in which box or outline.

Scenes are read on their own pixels wherever those will do. Otherwise, as for square patches from a raster in
degrees or Mercator, they are resampled to the place's UTM zone.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from studyspec.data.places import Places
from studyspec.data.shapes import project_points, unit_metres, utm_codes, world_width, wrapped
from studyspec.errors import invalid_study
from studyspec.findings import KeyPath
from studyspec.imagery.pixels.lattice import NUDGE, Lattice, pixel_area
from studyspec.imagery.sources.interface import Box, RasterHeader
from studyspec.spec.quantities import MAX_PATCH_PIXELS, SNAPPED_SIDE, Side, format_distance

TOLERANCE = 0.02
"""Pixels within this share of a size and of a square are taken to be so."""
MAX_DIRECT_PIXELS = 16_384
"""The side of a direct measure's patch. A larger one is a slip, such as km for m, and would take days."""


@dataclass(frozen=True)
class PixelGrid:
    """Pixels that are read on ``lattice``, then averaged in squares of ``factor``."""

    lattice: Lattice
    factor: int = 1

    @property
    def coarse(self) -> Lattice:
        return self.lattice.scaled(self.factor)

    def shrunk(self, shape: tuple[int, int]) -> tuple[int, int]:
        """Coarse pixels that span about this many fine ones. Halving keeps one shape a multiple of another."""
        height, width = (max(side >> (self.factor.bit_length() - 1), 1) for side in shape)
        return height, width

    def fine(self, box: Box) -> Box:
        """A box of coarse pixels in those of ``lattice``."""
        top, left, height, width = (int(side) * self.factor for side in box)
        return top, left, height, width


@dataclass(frozen=True)
class NativeGrids:
    """The scenes' own pixels at each place."""

    lattices: list[Lattice]
    choice: np.ndarray
    ground: np.ndarray
    """(n, 2, 2) as Lattice.ground gives it."""
    covered: np.ndarray
    """Whether the place is within the bounds of a scene."""
    rotated: dict[Lattice, RasterHeader]
    """The files whose pixels a north-up lattice cannot follow."""

    @property
    def resolution(self) -> float:
        """The usual height of a pixel on the ground; the nominal one where the map is true to scale."""
        sizes = _sizes(self.ground)[:, 1]
        known = np.isfinite(sizes) & (self.covered | ~self.covered.any())
        nominal = self.lattices[np.bincount(self.choice).argmax()].nominal
        usual = float(np.median(sizes[known])) if known.any() else nominal
        return nominal if abs(usual / nominal - 1) < TOLERANCE else float(f"{usual:.4g}")


@dataclass(frozen=True)
class Footprints:
    grids: list[PixelGrid]
    choice: np.ndarray
    """The grid of each place; -1 where it has no position on any."""
    boxes: np.ndarray
    """(n, 4) top, left, height and width, in the coarse pixels of its grid."""
    outlines: np.ndarray | None
    """Polygons in columns and rows, where the footprints are not whole boxes."""
    pixel_area: np.ndarray
    """Square metres."""

    @property
    def side(self) -> np.ndarray:
        pixels = self.boxes[:, 2] * self.boxes[:, 3] if self.outlines is None else shapely.area(self.outlines)
        return np.where(self.choice >= 0, np.sqrt(pixels * self.pixel_area), np.nan)

    @property
    def single_pixels(self) -> np.ndarray:
        """A code for the pixel of each footprint that lies within one; -1 for the others."""
        single = (self.choice >= 0) & (self.boxes[:, 2:] == 1).all(axis=1)
        return np.where(single, numbered(self.boxes[:, :2]) * len(self.grids) + self.choice, -1)

    @property
    def shapes(self) -> np.ndarray:
        """The outlines, or else the boxes."""
        return self.shapes_of(np.s_[:])

    def shapes_of(self, places: np.ndarray | slice) -> np.ndarray:
        if self.outlines is not None:
            return self.outlines[places]
        top, left, height, width = self.boxes[places].T
        return shapely.box(left, top, left + width, top + height)

    def divided(self, cuts: np.ndarray) -> "Footprints":
        """The same ground, counted in pixels of which ``cuts`` span one of its own. The grids are left as they are."""
        scale = cuts.repeat(shapely.get_num_coordinates(shapes := self.shapes))[:, None]
        outlines = shapely.transform(shapes, lambda xy: xy * scale)
        return replace(
            self, boxes=self.boxes * cuts[:, None], outlines=outlines, pixel_area=self.pixel_area / cuts**2
        )

    def before_averaging(self) -> "Footprints":
        """The same ground in the fine pixels. A total of averages would count what is missing as average."""
        factors = np.array([grid.factor for grid in self.grids])[self.choice]
        return replace(self.divided(factors), grids=[PixelGrid(grid.lattice) for grid in self.grids])

    def same_boxes(self, other: "Footprints") -> bool:
        whole = self.outlines is None and other.outlines is None and self.grids == other.grids
        return whole and np.array_equal(self.choice, other.choice) and np.array_equal(self.boxes, other.boxes)


def numbered(positions: np.ndarray) -> np.ndarray:
    """(n, 2) rows and columns to codes from zero, in reading order."""
    return np.unique(positions @ [2**31, 1], return_inverse=True)[1]


def _sizes(ground: np.ndarray) -> np.ndarray:
    return np.hypot(ground[:, 0], ground[:, 1])


def _right_angled(ground: np.ndarray) -> np.ndarray:
    return np.abs(ground.prod(axis=2).sum(axis=1)) < TOLERANCE * pixel_area(ground)


def family(raster: RasterHeader) -> tuple[object, ...]:
    """What the rasters of one lattice have in common."""
    own = Lattice.of(raster)
    phase = (round(own.left / own.width, 3) % 1, round(own.top / own.height, 3) % 1)
    key = (own.crs, f"{own.width:.8g}", f"{own.height:.8g}", *(round(part, 3) for part in phase))
    return (*key, raster.rotated and raster.transform)


def alike_in_size(rasters: Iterable[RasterHeader]) -> bool:
    """Whether at any one place their pixels cover the same ground, as those of neighbouring UTM zones do."""
    lattices = set(map(Lattice.of, rasters))
    systems = {own.crs for own in lattices}
    if len(systems) > 1 and any(map(world_width, systems)):
        return False
    areas = [own.nominal**2 * own.width / own.height for own in lattices]
    return not areas or max(areas) < min(areas) * (1 + 1e-3)


def find_native(rasters: Sequence[RasterHeader], places: Places) -> NativeGrids:
    """Each place takes the lattice of the nearest scenes; of those, the finest, then the commonest."""
    families: dict[tuple[object, ...], list[RasterHeader]] = {}
    for raster in rasters:
        families.setdefault(family(raster), []).append(raster)
    lattices, ranks, rotated = [], [], {}
    for members in families.values():
        left, top = min(raster.bounds[0] for raster in members), max(raster.bounds[3] for raster in members)
        lattices.append(lattice := replace(Lattice.of(members[0]), left=left, top=top))
        if members[0].rotated:
            rotated[lattice] = members[0]
        x, y = project_points(places.xy, places.crs, lattice.crs).T
        distance, count = np.full(len(places), np.inf), np.zeros(len(places))
        for (west, south, east, north), scenes in Counter(raster.bounds for raster in members).items():
            beside = np.abs(wrapped(x - (west + east) / 2, world_width(lattice.crs))) - (east - west) / 2
            away = np.maximum(np.maximum(beside, 0), np.abs(y - (south + north) / 2) - (north - south) / 2)
            distance, count = np.fmin(distance, away * unit_metres(lattice.crs)), count + scenes * (away == 0)
        ranks.append([-count, np.full(len(places), round(np.log2(lattice.nominal) * 2)), distance])
    keys = np.array(ranks).transpose(1, 2, 0)
    choice = np.lexsort(keys)[:, 0] if len(lattices) > 1 else np.zeros(len(places), int)
    grids = [PixelGrid(lattice) for lattice in lattices]
    return NativeGrids(lattices, choice, _ground(grids, choice, places), keys[2].min(axis=1) == 0, rotated)


def _ground(grids: list[PixelGrid], choice: np.ndarray, places: Places) -> np.ndarray:
    ground = np.full((len(places), 2, 2), np.nan)
    for index, grid in enumerate(grids):
        if (rows := choice == index).any():
            ground[rows] = grid.lattice.ground(places.lonlat[rows]) * grid.factor
    return ground


def _square_grids(
    native: NativeGrids, places: Places, resolution: float
) -> tuple[list[PixelGrid], np.ndarray]:
    """Grids whose pixels are squares of this side on the ground."""
    sizes = np.nan_to_num(_sizes(native.ground), nan=resolution)
    ratio = resolution / sizes
    whole = np.round(ratio[:, 1:]).clip(1)
    nominal = np.array([[own.width / own.height * own.nominal, own.nominal] for own in native.lattices])
    upright = _right_angled(native.ground)
    fits = upright & (np.abs(ratio / whole - 1) < TOLERANCE).all(axis=1)
    to_scale = upright & (np.abs(sizes / nominal[native.choice] - 1) < TOLERANCE).all(axis=1)
    factor = np.where(fits, whole[:, 0], np.ceil(np.sqrt(ratio.prod(axis=1)) - 0.25).clip(1)).astype(int)
    kind = np.where(fits, 0, np.where(to_scale, 1, 2))
    base = np.where(kind == 2, utm_codes(places.lonlat), native.choice)
    _, first, choice = np.unique((factor * 100_000 + base) * 3 + kind, return_index=True, return_inverse=True)
    grids = []
    for row in first:
        lattice = Lattice(f"EPSG:{base[row]}", 0, 0, 1, 1) if kind[row] == 2 else native.lattices[base[row]]
        side = resolution / int(factor[row]) / unit_metres(lattice.crs)
        grids.append(
            PixelGrid(replace(lattice, width=side, height=side) if kind[row] else lattice, int(factor[row]))
        )
    return grids, choice


def lay_out(
    patch: Side | None,
    native: NativeGrids,
    places: Places,
    resolution: float,
    coarser: bool,
    encoded: bool,
    at: KeyPath,
) -> Footprints:
    """An encoder gets whole, square pixels. A direct measure gets the exact ground, on the scenes' own pixels
    unless the study asks for ``coarser`` ones.
    """
    side = patch.metres(resolution) if patch else None
    count = (side or resolution) / resolution
    grids, choice, ground = [PixelGrid(lattice) for lattice in native.lattices], native.choice, native.ground
    square = coarser or (encoded and (side is not None or places.polygons is not None))
    if square or side:
        squared = _square_grids(native, places, resolution)
        if square := square or all(grid in grids for grid in squared[0]):
            grids, choice = squared
            ground = _ground(grids, choice, places)
    in_pixels = not (patch and patch.unit == "m") and abs(count - round(count)) < 1e-3
    whole = square and count <= MAX_PATCH_PIXELS and (count >= SNAPPED_SIDE or in_pixels)
    centres = np.full((len(places), 2), np.nan)
    outlines = np.full(len(places), None) if side is None and places.polygons is not None else None
    for index, grid in enumerate(grids):
        if (rows := choice == index).any():
            centres[rows] = grid.coarse.pixels(places.xy[rows], places.crs)
            if side is None and outlines is None and not square and grid.lattice in native.rotated:
                grids[index], centres[rows] = _own_pixels(
                    native.rotated[grid.lattice], places.xy[rows], places.crs
                )
            if outlines is not None and places.polygons is not None:
                outlines[rows] = grid.coarse.outlines(places.polygons[rows], places.crs)
    placed = np.isfinite(centres).all(axis=1) & (pixel_area(ground) > 0)
    if places.multipoints is not None and not encoded:
        outlines = np.full(len(places), None)
        for index in np.unique(choice[placed]):
            rows = np.flatnonzero(placed & (choice == index))
            xy, owner = shapely.get_coordinates(places.multipoints[rows], return_index=True)
            points = grids[index].coarse.pixels(xy, places.crs)
            points, owner = points[known := np.isfinite(points).all(axis=1)], rows[owner[known]]
            if side and not whole:
                squares = _squares(points, ground[owner], side)
            else:
                top, left, height, width = _boxes(points, max(round(count), 1)).T
                squares = shapely.box(left, top, left + width, top + height)
            owners, starts = np.unique(owner, return_index=True)
            outlines[owners] = [shapely.union_all(own) for own in np.split(squares, starts[1:])]
    elif side and not whole and not encoded:
        outlines = np.full(len(places), None)
        outlines[placed] = _squares(centres[placed], ground[placed], side)
    boxes = _boxes(centres, max(round(count), 1)) if outlines is None else _bounds(outlines)
    placed &= np.isfinite(boxes).all(axis=1)
    boxes = np.where(placed[:, None], boxes, 0).astype(np.int64)
    most = MAX_PATCH_PIXELS if encoded else MAX_DIRECT_PIXELS
    if (longest := boxes[:, 2:].max() if encoded else round(count)) > most:
        raise invalid_study(
            f"a patch would be {longest:,} pixels of {format_distance(resolution)} across; "
            f"{'an encoder' if encoded else 'a direct measure'} takes at most {most:,}",
            "Give a smaller `patch` or a coarser `resolution`.",
            at,
        )
    return Footprints(grids, np.where(placed, choice, -1), boxes, outlines, pixel_area(ground))


def on_chips(boxes: np.ndarray, native: NativeGrids) -> Footprints:
    """Footprints of one grid are measured in batches, so chips of each size have a grid of their own."""
    choice = numbered(boxes[:, 2:])
    grids = [PixelGrid(native.lattices[0])] * (choice.max() + 1)
    return Footprints(grids, choice, boxes, None, pixel_area(native.ground))


def _own_pixels(raster: RasterHeader, xy: np.ndarray, crs: str) -> tuple[PixelGrid, np.ndarray]:
    """The centre of each point's pixel in a rotated raster, on a grid so fine that its cell lies in that pixel."""
    own = Lattice.of(raster)
    fine = replace(own, width=(side := min(own.width, own.height) / 4), height=side)
    matrix = np.reshape(raster.transform, (3, 3))
    steps, corner = matrix[:2, :2].T, matrix[:2, 2]
    pixels = np.floor((project_points(xy, crs, own.crs) - corner) @ np.linalg.inv(steps) + NUDGE)
    return PixelGrid(fine), fine.pixels((pixels + 0.5) @ steps + corner, own.crs)


def _boxes(centres: np.ndarray, side: int) -> np.ndarray:
    """An even side is centred on the nearest pixel corner; from a pixel's centre, on its top left."""
    corner = np.floor(centres + (NUDGE if side % 2 else 0.49)) - side // 2
    return np.column_stack([corner[:, ::-1], np.full((len(centres), 2), side)])


def _bounds(outlines: np.ndarray) -> np.ndarray:
    bounds = shapely.bounds(outlines)
    low, high = np.floor(bounds[:, 1::-1]), np.ceil(bounds[:, :1:-1])
    return np.column_stack([low, np.maximum(high - low, 1)])


def _squares(centres: np.ndarray, ground: np.ndarray, side: float) -> np.ndarray:
    """Squares on the ground. They follow the pixels' edges, unless those are slanted as on MODIS's grid."""
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * side / 2
    upright = corners / _sizes(ground)[:, None]
    slanted = corners @ np.linalg.inv(ground).swapaxes(1, 2)
    return shapely.polygons(
        centres[:, None] + np.where(_right_angled(ground)[:, None, None], upright, slanted)
    )
