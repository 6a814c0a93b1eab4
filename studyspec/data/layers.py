"""A vector layer: shapes in degrees, and their attributes."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from studyspec.data.files import describe, locate, record
from studyspec.data.locations import find_places, geometry_column, refuse_either_way_round
from studyspec.data.sample import InputFile
from studyspec.data.shapes import WGS84, project_points, project_shapes, repaired, unwrap, wrapped
from studyspec.data.tables import read_table
from studyspec.data.values import name_rows
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.data import Location, Table
from studyspec.spec.vector import LayerTable

_PROBES = 101
"""How many of the units stand for them all."""
_NEARER = 10
"""The ground within a tenth of the distance is under 1% of all that is as near, so chance seldom puts a layer there."""


@dataclass(frozen=True)
class Layer:
    shapes: np.ndarray
    """Valid shapely shapes in WGS 84. One that crosses 180° runs past it."""
    table: pd.DataFrame
    file: InputFile
    crs: str
    """The system that the file gives its coordinates in."""


def read_layer(spec: Table, folder: Path, at: KeyPath, wanted: Collection[str] = ()) -> Layer:
    assert spec.table is not None
    location = spec.location if isinstance(spec, LayerTable) else None
    wanted = [*wanted, *((location.x, location.y) if location else ())]
    table, name = pd.DataFrame(read_table(spec, folder, at, wanted)), describe(spec.table)
    places = location and find_places(table, Location(**location.model_dump()), (*at, "location"))
    at, column = (*at, "table"), geometry_column(table)
    if places:
        placed = (np.abs(places.lonlat) <= (360, 90)).all(axis=1)
        shapes, crs = np.full(len(table), None), WGS84
        shapes[placed] = shapely.points(places.lonlat[placed])
    elif column is None:
        hint = "Give a GeoPackage, GeoJSON or Shapefile."
        if isinstance(spec, LayerTable):
            hint += "\nFor a table of points, add `location: {x: lon, y: lat}` beside `table`."
        raise invalid_data(f"{name} has no geometry", hint, at)
    elif (system := table[column].array.crs) is None:
        raise invalid_data(f"{name} has no coordinate system", "A Shapefile needs its `.prj` beside it.", at)
    else:
        crs = system.to_string()
        shapes = np.asarray(table[column].array)
        refuse_either_way_round(shapes, crs, table.index, slice(None), name, at)
        shapes = repaired(unwrap(shapes, crs))
    kept = ~shapely.is_empty(shapes)  # a polygon with no area reaches nothing
    table, shapes = table[kept], project_shapes(shapes[kept], crs, WGS84)
    if not kept.any():
        raise invalid_data(f"every shape of {name} is empty", at=at)
    if (lost := ~(np.abs(shapely.bounds(shapes)[:, 1::2]) <= 90).all(axis=1)).any():
        raise invalid_data(
            f"{name_rows(table.index, lost)} of {name} has no shape, or one that is not on the Earth",
            "Remove the row, or correct the layer's coordinate system. The longitude is `x`, and comes first.",
            at,
        )
    file = record(spec.table, locate(spec.table, folder, at))
    return Layer(
        repaired(shapes), table.drop(columns=column or []), file, str(location.crs if location else crs)
    )


def looks_swapped(layer: Layer, lonlat: np.ndarray) -> bool:
    """Whether most of the (n, 2) units are far outside the layer, and would be much nearer with the axes swapped.

    Distances are in plain degrees, which is enough for a ratio. Far is more than the layer's own radius: a wide
    layer would be near by chance.
    """
    own = lonlat[np.linspace(0, len(lonlat) - 1, _PROBES).astype(int)]
    west, south, east, north = shapely.total_bounds(layer.shapes)
    own[:, 0] = (west + east) / 2 + wrapped(own[:, 0] - (west + east) / 2, 360)
    gap = np.median(shapely.distance(shapely.points(own), shapely.box(west, south, east, north)))
    if gap <= np.hypot(east - west, north - south) / 2:
        return False
    own[:, 0] = wrapped(own[:, 0], 360)
    mirrored = project_points(project_points(own, WGS84, layer.crs)[:, ::-1], layer.crs, WGS84)
    points = shapely.points(mirrored[np.isfinite(mirrored).all(axis=1)])
    near = shapely.STRtree(layer.shapes).query_nearest(points, gap / _NEARER, all_matches=False)[0]
    return len(near) > _PROBES / 2
