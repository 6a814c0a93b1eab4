"""Where units lie in relation to the border of the area that a layer's polygons cover."""

import numpy as np
import shapely

from studyspec.data.distances import nearest_points, outlines
from studyspec.data.places import WGS84, Places
from studyspec.data.proximity import containing
from studyspec.data.shapes import DEGREE, project_shapes, with_turns, wrapped
from studyspec.errors import invalid_data

_SLIVER = 1 / DEGREE
"""Degrees. Rounding and reprojection open gaps of under a metre between polygons that adjoin."""


def signed_distances(places: Places, shapes: np.ndarray, across: np.ndarray | None = None) -> np.ndarray:
    """(n, 4) metres to the border, positive inside; the degrees of its nearest point; and the unit's share inside.

    ``shapes`` are polygons in degrees. A point on the border is inside. With the polygons ``across``, the border is the
    part that the two share, and a place in neither has no values.
    """
    parts = _dissolved(shapes)
    metres, nearest = nearest_points(
        places.lonlat, outlines(parts if across is None else _shared(parts, across))
    )
    nearest[:, 0] = wrapped(nearest[:, 0], 360)
    copies, inside = with_turns(parts, 360), np.zeros(len(places), bool)
    tree = shapely.STRtree(shapely.points(places.lonlat))
    inside[tree.query(copies, "intersects")[1]] = True
    share = inside.astype(float)
    if places.polygons is not None:
        units = project_shapes(places.polygons, places.crs, WGS84)
        tree = shapely.STRtree(units)
        cut = np.unique(tree.query(shapely.boundary(copies), "intersects")[1])
        copy, unit = shapely.STRtree(units[cut]).query(copies, "intersects")
        covered = shapely.area(shapely.intersection(units[cut][unit], copies[copy]))
        share[cut] = (np.bincount(unit, covered, len(cut)) / shapely.area(units[cut])).round(6).clip(max=1)
    found = np.column_stack([np.where(inside, metres, -metres), nearest, share])
    if across is not None:
        beyond = np.isin(np.arange(len(places)), containing(places.lonlat, across)[0])
        found[~inside & ~beyond] = np.nan
    return found


def _shared(parts: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The lines of the parts' border that lie in the polygons ``across``, or beside them. A corner is no line."""
    edges, others = shapely.boundary(parts), with_turns(across, 360)
    near = np.unique(shapely.STRtree(others).query(edges, "dwithin", _SLIVER)[1])
    reach = shapely.union_all(shapely.buffer(others[near], _SLIVER))
    pieces = shapely.get_parts(shapely.intersection(edges, reach))
    pieces = pieces[shapely.length(pieces) > 0]
    lines = shapely.get_parts(shapely.line_merge(shapely.MultiLineString(list(pieces))))
    if not len(lines := lines[shapely.length(lines) > 4 * _SLIVER]):
        raise invalid_data(
            "the shapes of `where` share no border with those of `across`",
            "They must touch, overlap or lie within a metre of each other. `buffer` closes a wider gap.",
        )
    return lines


def _dissolved(shapes: np.ndarray) -> np.ndarray:
    """Polygons that do not touch. The line between two shapes is no border, nor is a cut along 180°."""
    parts = shapely.get_parts(shapes)
    west, _, east, _ = shapely.total_bounds(parts)
    at_the_cut = east - west >= 360 - _SLIVER
    if at_the_cut:
        parts = with_turns(parts, 360)
    first, second = shapely.STRtree(parts).query(parts, "dwithin", _SLIVER)
    joined = np.isin(np.arange(len(parts)), first[first != second])
    corners = {"join_style": "mitre", "mitre_limit": 100}
    grown = shapely.union_all(shapely.buffer(parts[joined], _SLIVER / 2, **corners))
    closed = shapely.union_all([shapely.buffer(grown, -_SLIVER / 2, **corners), *parts[joined]])
    parts = np.concatenate([parts[~joined], shapely.get_parts(closed)])
    parts = parts[~shapely.is_empty(parts)]
    if at_the_cut:
        middle = shapely.bounds(parts)[:, ::2].mean(axis=1)
        parts = parts[(middle > -180 + _SLIVER) & (middle <= 180 + _SLIVER)]
    return parts
