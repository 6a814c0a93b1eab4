"""Coordinate systems, and shapes moved between them. Coordinates are always x then y."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import shapely
from pyproj import CRS, Transformer

from studyspec.data.places import WGS84

DEGREE = 111_320.0
"""Metres in a degree at the equator."""
LONGEST_EDGE = 2000.0
"""Metres. A longer straight edge is cut up before it is projected, as it would bend."""
REGION = 30
"""Degrees. A box of up to this size is taken to cross 180°, and not to be a thin band round the rest of the world."""
POLAR = 60
"""Degrees of latitude, beyond which a ring that goes round the world is taken to hold the pole."""


@lru_cache(maxsize=1024)
def _transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def project_points(xy: np.ndarray, source: str, target: str) -> np.ndarray:
    """(..., 2) coordinates in another system; NaN where they have none there."""
    if source == target:
        return xy
    flat = xy.reshape(-1, 2)
    # pyproj takes an array of one point for a scalar, with a warning from NumPy.
    x, y = _transformer(source, target).transform(*(flat[0].tolist() if len(flat) == 1 else flat.T))
    moved = np.column_stack([x, y]).reshape(xy.shape)
    return np.where(np.isfinite(moved), moved, np.nan)


@lru_cache(maxsize=1024)
def unit_metres(crs: str) -> float:
    """The nominal length of one unit of a system. On the ground it may be far less."""
    system = CRS(crs)
    return DEGREE if system.is_geographic else system.axis_info[0].unit_conversion_factor


@lru_cache(maxsize=1024)
def world_width(crs: str) -> float | None:
    """The distance in x after which a cylindrical system, such as degrees or Mercator, repeats."""
    if CRS(crs).is_geographic:
        return 360.0
    x = project_points(np.array([[0.0, 0], [10, 0], [20, 0], [20, 50]]), WGS84, crs)[:, 0]
    cylindrical = np.isclose(x[2], x[3], rtol=1e-9) and np.isclose(x[1] - x[0], x[2] - x[1], rtol=1e-9)
    return float(36 * (x[1] - x[0])) if cylindrical else None


def wrapped(difference: np.ndarray, width: float | None) -> np.ndarray:
    """A difference in x, taken the short way round the world."""
    return difference - width * np.round(difference / width) if width else difference


def unwrap(shapes: np.ndarray, crs: str, projected: bool = False) -> np.ndarray:
    """Make whole the shapes that cross 180°, by letting x run past it.

    One wider than half the world is kept, unless it is plainly torn there, as any is that was just ``projected``.
    """
    width = world_width(crs)
    bounds = shapely.bounds(shapes)
    if not width or not (torn := bounds[:, 2] - bounds[:, 0] > width / 2).any():
        return shapes
    xy, owner = shapely.get_coordinates(shapes[torn], return_index=True)
    east = bounds[torn, 2][owner]
    xy[:, 0] = east + wrapped(xy[:, 0] - east, width)
    whole = shapely.set_coordinates(shapely.force_2d(shapes[torn]), xy)
    span = np.ptp(shapely.bounds(whole)[:, ::2], axis=1)
    shapes = shapes.copy()
    narrow = (span > 0) & (span < width / 2)
    shapes[torn] = np.where(narrow, whole, shapes[torn])
    wide = np.flatnonzero(torn)[~narrow]
    leaps = _leaps(shapes[wide], width)
    for index, leap in zip(wide[leaps > 0], leaps[leaps > 0], strict=True):
        polar = width == 360 and (bounds[index, 1] >= POLAR or bounds[index, 3] <= -POLAR)
        if projected or polar or (leap <= REGION / 360 * width and not shapely.is_valid(shapes[index])):
            shapes[index] = _rejoined(shapes[index], crs, width)
    return shapes


def _leaps(shapes: np.ndarray, width: float) -> np.ndarray:
    """Of a polygon's edges that span over half the world, the longest when taken the short way; zero without any."""
    parts, shape = shapely.get_parts(shapes, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    steps, longest = np.abs(np.diff(xy[:, 0])), np.zeros(len(shapes))
    leaping = (steps > width / 2) & (ring[1:] == ring[:-1])
    np.maximum.at(longest, shape[part[ring[1:][leaping]]], np.abs(wrapped(steps[leaping], width)))
    return np.where(longest > 1e-9 * width, longest, 0)


def _rejoined(shape: shapely.Geometry, crs: str, width: float) -> shapely.Geometry:
    """A polygon with every edge taken the short way, cut at 180°. A ring that goes round the world holds a pole."""

    def within(ring: shapely.LinearRing) -> shapely.Geometry:
        xy = shapely.get_coordinates(ring)
        xy[:, 0] = np.unwrap(xy[:, 0], period=width)
        if abs(xy[-1, 0] - xy[0, 0]) > width / 2:
            side = np.sign(project_points(xy, crs, WGS84)[:, 1].mean())
            poles = project_points(side * np.array([[0, 90], [0, 89.999]]), WGS84, crs)[:, 1]
            pole = poles[np.isfinite(poles)][0]
            xy = np.vstack([xy, [xy[-1, 0], pole], [xy[0, 0], pole]])
        world = shapely.box(-width / 2, xy[:, 1].min(), width / 2, xy[:, 1].max())
        turns = repaired(with_turns(np.array([shapely.Polygon(xy)]), width))
        pieces = shapely.get_parts(shapely.intersection(turns, world))
        return shapely.union_all(pieces[shapely.area(pieces) > 0])

    rings = ([*map(within, shapely.get_rings(part))] for part in shapely.get_parts(shape))
    return shapely.union_all(
        [own[0].difference(shapely.union_all(own[1:])) if own[1:] else own[0] for own in rings if own]
    )


def either_way_round(shapes: np.ndarray, crs: str) -> np.ndarray:
    """Which polygons may as well cross 180° as span the rest of the world.

    Such a one is a sound polygon as it is drawn, and across 180° it would be larger than a region, or a sliver.
    """
    width, bounds = world_width(crs), shapely.bounds(shapes)
    if not width or not (doubtful := bounds[:, 2] - bounds[:, 0] > width / 2).any():
        return np.zeros(len(shapes), bool)
    own = shapes[doubtful]
    whole, leaps = unwrap(own, crs), _leaps(own, width) * 360 / width
    across, tall = np.diff(shapely.bounds(whole).reshape(-1, 2, 2), axis=1)[:, 0].T * 360 / width
    regional = (np.maximum(across, tall) <= REGION) & (tall <= np.maximum(10 * across, 1))
    torn = ~shapely.is_valid(own) & (shapely.is_valid(whole) | (leaps <= REGION))
    doubtful[doubtful] = (leaps > 0) & (across < 180) & ~regional & ~torn
    return doubtful


def repaired(shapes: np.ndarray) -> np.ndarray:
    """Valid shapes. A polygon stays a polygon, and is empty if it had no area."""
    broken, shapes = ~shapely.is_valid(shapes), shapes.copy()
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return shapes


def project_shapes(
    shapes: np.ndarray, source: str, target: str, then: Callable[[np.ndarray], np.ndarray] | None = None
) -> np.ndarray:
    """Shapes in another system, each in one piece; None where one has no place there. ``then`` moves them again."""
    shapes = unwrap(shapes, source)
    if source == target:
        return shapely.transform(shapes, then) if then else shapes
    longest, bounds = LONGEST_EDGE / unit_metres(source), shapely.bounds(shapes)
    shapes, large = np.array(shapes, object), np.hypot(*(bounds[:, 2:] - bounds[:, :2]).T) > longest
    shapes[large] = shapely.segmentize(shapes[large], longest)
    raised = shapely.has_z(shapes)
    shapes[raised] = shapely.force_2d(shapes[raised])
    xy, owner = shapely.get_coordinates(shapes, return_index=True)
    moved, width = project_points(xy, source, target), world_width(target)
    lost, moved = owner[np.isnan(moved[:, 0] + moved[:, 1])], np.nan_to_num(moved)
    # Making shapes is what takes the time, so unless one may be torn at 180° they are made once.
    torn = bool(width and len(moved) and np.ptp(moved[:, 0]) > width / 2)
    shapes = shapely.set_coordinates(shapes, then(moved) if then and not torn else moved)
    shapes[lost] = None
    if not torn:
        return shapes
    shapes = unwrap(shapes, target, projected=True)
    return shapely.transform(shapes, then) if then else shapes


def utm_codes(lonlat: np.ndarray) -> np.ndarray:
    """The EPSG code of each point's UTM zone, or of the polar system beyond them."""
    lon, lat = lonlat.T
    zone = np.where((lat > 84) | (lat < -80), 61, (lon + 180) % 360 // 6 + 1)
    return (np.where(lat < 0, 32700, 32600) + zone).astype(int)


def metres_per_degree(latitude: np.ndarray) -> np.ndarray:
    """(n, 2) eastward and northward, on the WGS 84 ellipsoid."""
    flattening = 1 - 0.00669437999014 * np.sin(np.radians(latitude)) ** 2
    east = 6_378_137 * np.cos(np.radians(latitude)) / np.sqrt(flattening)
    north = 6_378_137 * (1 - 0.00669437999014) / flattening**1.5
    return np.radians(np.column_stack([east, north]))


def ground_areas(shapes: np.ndarray, crs: str) -> np.ndarray:
    """Square metres on the WGS 84 ellipsoid, by an equal-area projection of it; NaN for no shape."""
    short = shapely.segmentize(unwrap(shapes, crs), LONGEST_EDGE / 10 / unit_metres(crs))
    return shapely.area(project_shapes(short, crs, "EPSG:6933"))


def ground_lengths(shapes: np.ndarray) -> np.ndarray:
    """Metres on the WGS 84 ellipsoid of the lines in each shape, which is in degrees."""
    parts, whole = shapely.get_parts(shapes, return_index=True)
    xy, part = shapely.get_coordinates(shapely.segmentize(parts, LONGEST_EDGE / DEGREE), return_index=True)
    steps = np.diff(xy, axis=0) * metres_per_degree((xy[1:, 1] + xy[:-1, 1]) / 2)
    return np.bincount(whole[part[1:]], np.hypot(*steps.T) * (part[1:] == part[:-1]), len(shapes)) * 1.0


def buffer_on_ground(shapes: np.ndarray, metres: float) -> np.ndarray:
    """Shapes in degrees, grown by a distance on the ground."""
    # Growing the parts one by one and joining them is many times quicker than growing them together.
    parts, whole = shapely.get_parts(shapes, return_index=True)
    parts, whole = (own[~shapely.is_empty(parts)] for own in (parts, whole))
    codes = utm_codes(shapely.get_coordinates(shapely.centroid(parts)))
    for code in np.unique(codes):
        local = project_shapes(parts[codes == code], WGS84, f"EPSG:{code}")
        parts[codes == code] = project_shapes(
            shapely.buffer(local, metres, quad_segs=16), f"EPSG:{code}", WGS84
        )
    grown = shapes.copy()
    for own in np.split(np.arange(len(parts)), np.flatnonzero(np.diff(whole)) + 1):
        grown[whole[own[0]]] = shapely.union_all(repaired(parts[own])) if len(own) > 1 else parts[own[0]]
    return grown


def with_turns(shapes: np.ndarray, width: float) -> np.ndarray:
    """The shapes, then the same a turn of the world to the west, and to the east."""
    turned = (shapely.transform(shapes, lambda xy, x=x: xy + np.array([x, 0])) for x in (-width, width))
    return np.concatenate([shapes, *turned])
