"""The places of a table's rows, from its coordinates or its geometry."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from studyspec.data.places import WGS84, Places, RepeatedPlaces, distinct_objects
from studyspec.data.values import column, name_rows, numbers
from studyspec.errors import invalid_data, invalid_study
from studyspec.findings import KeyPath
from studyspec.spec.chips import Chips
from studyspec.spec.data import Location
from studyspec.spec.plan import Plan


def geometry_column(table: pd.DataFrame) -> str | None:
    return next((str(name) for name, dtype in table.dtypes.items() if dtype.name == "geometry"), None)


def refuse_two_places(plan: Plan, table: pd.DataFrame) -> None:
    """`x` and `y` make each unit a point. Beside a shape, that may be meant or may only be its label."""
    location, name = plan.study.data.location, geometry_column(table)
    if not (location and location.x and name) or location.geometry:
        return
    import shapely

    shapes = np.asarray(table[name].array)
    dimensions = shapely.get_dimensions(shapes)
    areas = bool((dimensions == 2).any())
    if not areas and not (shapely.get_num_geometries(shapes[dimensions == 0]) > 1).any():
        return
    for node_name, node in plan.nodes.items():
        entry = plan.study.imagery[node.imagery] if node.imagery and node.reads_pixels else None
        on_pixels = entry and not entry.section(Chips) and not (areas and entry.patch)
        if on_pixels or (areas and node.vector and (node.vector.adds_up or node.vector.measure == "share")):
            kind = "polygons" if areas else "multipoints"
            raise invalid_study(
                f"the table has {kind}, but `location` names the points `{location.x}` and `{location.y}`, "
                f"so it is not clear where `{node_name}` is measured",
                f"For the {kind}, remove `x` and `y`.\nFor the points, add `geometry: ignored` beside them.",
                ("data", "location"),
            )


def find_places(table: pd.DataFrame, location: Location | None, at: KeyPath) -> Places | None:
    """``at`` is the place of ``location`` in the study file."""
    location = location or Location()
    if location.x and location.y:
        axes = {"x": location.x, "y": location.y}
        xy = np.column_stack(
            [numbers(column(table, name, (*at, axis)), (*at, axis)) for axis, name in axes.items()]
        )
        return _places(xy, location.crs or WGS84, None, at)
    if location.geometry:
        raise invalid_study("`geometry: ignored` needs `x` and `y`", at=at)
    if (name := geometry_column(table)) is None:
        if location.model_fields_set:
            raise invalid_data(
                "the table has no geometry", "Name its coordinates: `location: {x: lon, y: lat}`.", at
            )
        return None
    import shapely

    own_crs = table[name].array.crs
    if not (crs := location.crs or (own_crs and own_crs.to_string())):
        raise invalid_data(
            "the table's geometry has no coordinate system", "Add `location: {crs: EPSG:...}`.", at
        )
    shapes, of_row = distinct_objects(np.asarray(table[name].array))
    shapes[shapely.is_empty(shapes)] = None
    dimensions = shapely.get_dimensions(shapes)
    areas = bool((dimensions == 2).any())
    if (odd := (dimensions >= 0) & (dimensions != 2 * areas)).any():
        raise invalid_data(
            f"the geometry of {name_rows(table.index, odd[of_row])} is not a {'polygon' if areas else 'point'}",
            "Units are either all points or all polygons.",
            at,
        )
    for index in np.flatnonzero(shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION):
        # A stray line or point beside a polygon, as repairing and clipping leave, has no area.
        parts = shapes[index : index + 1]
        while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
            parts = shapely.get_parts(parts)
        parts = parts[(shapely.get_dimensions(parts) == 2 * areas) & ~shapely.is_empty(parts)]
        shapes[index] = shapely.multipolygons(parts) if areas else shapely.multipoints(parts)
    if areas:
        from studyspec.data.shapes import repaired, unwrap

        refuse_either_way_round(shapes, crs, table.index, of_row, "the table", at)
        shapes = repaired(unwrap(shapes, WGS84) if crs.upper() == WGS84 else shapes)
        shapes[shapely.is_empty(shapes)] = None
    centres = shapely.centroid(shapes) if areas else shapes.copy()
    if areas:
        outside = ~shapely.contains(shapes, centres)
        centres[outside] = shapely.point_on_surface(shapes[outside])
    else:
        several = shapely.get_type_id(shapes) > shapely.GeometryType.POINT
        centres[several] = shapely.point_on_surface(shapes[several])
    xy = np.column_stack([shapely.get_x(centres), shapely.get_y(centres)])
    places = _places(xy, crs, shapes if areas else None, at)
    if not areas and (shapely.get_num_geometries(shapes) > 1).any():
        places = replace(places, multipoints=shapes)
    return RepeatedPlaces(places, of_row) if len(places) < len(of_row) else places.take(of_row)


def refuse_either_way_round(
    shapes: np.ndarray, crs: str, rows: pd.Index, of_row: np.ndarray | slice, name: str, at: KeyPath
) -> None:
    from pyproj.exceptions import ProjError

    from studyspec.data.shapes import either_way_round

    with suppress(ProjError):  # an unknown system has an error of its own
        if (doubtful := either_way_round(shapes, crs)).any():
            raise invalid_data(
                f"the polygon in {name_rows(rows, doubtful[of_row])} of {name} has an edge of over 180° of "
                "longitude, which may go either way round the world",
                "If it goes the long way, add points along that edge, as GeoPandas's `segmentize(10)` does.\n"
                "If it crosses 180°, split it there, or let its longitudes run past it: 240 for -120.",
                at,
            )


def _places(xy: np.ndarray, crs: str, polygons: np.ndarray | None, at: KeyPath) -> Places:
    xy[np.isnan(xy[:, 0]) | np.isnan(xy[:, 1])] = np.nan
    if crs.upper() == WGS84:
        if polygons is not None:  # one that crosses 180° runs past it
            xy[xy[:, 0] > 180, 0] -= 360
        return Places(xy, xy, WGS84, polygons)
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    try:
        transformer = Transformer.from_crs(crs, WGS84, always_xy=True)
    except ProjError:
        raise invalid_study(
            f"`{crs}` is not a known coordinate system", "Write one such as `EPSG:32636`.", (*at, "crs")
        ) from None
    return Places(np.column_stack(transformer.transform(*xy.T)), xy, crs, polygons)
