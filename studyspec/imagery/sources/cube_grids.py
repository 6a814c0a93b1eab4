"""Where a variable of a cube lies on the map, by the CF conventions (sections 4 and 5)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj
from rasterio.transform import Affine

from studyspec.data.places import WGS84
from studyspec.data.shapes import unit_metres, wrapped
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath

UNEVEN = 0.05
"""The share of a cell by which a coordinate may miss its even spacing. A Gaussian grid's latitudes are within it."""
_WORDS = {
    "x": {"x", "lon", "long", "longitude", "degrees_east", "easting", "projection_x_coordinate", "rlon"},
    "y": {"y", "lat", "latitude", "degrees_north", "northing", "projection_y_coordinate", "rlat"},
}
_REGRID = "Regrid it to even steps of longitude and latitude first, as `cdo remapcon` does."


@dataclass(frozen=True)
class CubeGrid:
    """North up and west first, whatever the order in the file."""

    crs: str
    transform: Affine
    shape: tuple[int, int]
    dims: tuple[str, str]
    """The dimensions of the rows and of the columns."""
    reversed: tuple[bool, bool]
    """Whether the file holds them from the south, and from the east."""


def _words(coordinate: Any) -> set[str]:
    told = (coordinate.attrs.get(key) for key in ("axis", "standard_name", "units"))
    return {str(word).casefold() for word in (coordinate.name, *told)}


def map_dims(dataset: Any, variable: Any) -> tuple[str, str] | None:
    """The dimensions of a variable's rows and columns; None unless it has both, with coordinates."""
    known = [dim for dim in variable.dims if dim in dataset.coords]
    y, x = (next((dim for dim in known if _words(dataset[dim]) & _WORDS[axis]), None) for axis in "yx")
    return (y, x) if y and x else None


def grid_of(dataset: Any, variable: Any, dims: tuple[str, str], name: str, at: KeyPath) -> CubeGrid:
    """Coordinates are the centres of cells, unless their bounds say otherwise."""
    # Through text, so that a tenth of a degree in single precision is a tenth.
    y, x = (dataset[dim].values.astype(str).astype(float) for dim in dims)
    crs = _crs(dataset, variable, dims, name, at)
    turn = 360 if pyproj.CRS(crs).is_geographic else None
    x = np.unwrap(x, period=turn) if turn else x
    y, tall = _by_bounds(dataset, dims[0], y, None, name, at)
    x, wide = _by_bounds(dataset, dims[1], x, turn, name, at)
    if turn:
        x -= 360 * (x.min() >= 180)
    elif dataset[dims[1]].attrs.get("units") in ("km", "kilometers", "kilometres"):
        y, x, tall, wide = (own * 1000 / unit_metres(crs) for own in (y, x, tall, wide))
    down, across = _step(y, dims[0], name, at) or float(tall), _step(x, dims[1], name, at) or float(wide)
    if not (down or across):
        raise invalid_data(f"`{name}` has one cell, whose size it does not give", "Cut out a wider area.", at)
    height, width = abs(down or across), abs(across or down)
    transform = Affine(width, 0, x.min() - width / 2, 0, -height, y.max() + height / 2)
    return CubeGrid(crs, transform, (len(y), len(x)), dims, (down > 0, across < 0))


def _by_bounds(
    dataset: Any, dim: str, values: np.ndarray, turn: float | None, name: str, at: KeyPath
) -> tuple[np.ndarray, Any]:
    """The cells' centres, and their size, which is zero without bounds. Most cells decide, as a pole's is cut short."""
    own = dataset[dim]
    keys = ((own.encoding | own.attrs).get("bounds"), f"{dim}_bnds", f"{dim}_bounds")
    key = next((key for key in keys if key in dataset.variables and dim in dataset[key].dims), None)
    pair = key and next((d for d in dataset[key].dims[::-1] if d != dim and dataset.sizes[d] == 2), None)
    if not pair:
        return values, 0.0
    edges = dataset[key].transpose(..., dim, pair).values.reshape(-1, len(values), 2)[0]
    around = wrapped(edges.astype(str).astype(float) - values[:, None], turn)
    if not len(around := around[np.isfinite(around).all(axis=1)]):
        return values, 0.0
    shift, size = float(np.median(around.mean(axis=1))), float(np.median(np.ptp(around, axis=1)))
    if abs(shift) > (0.5 + UNEVEN) * size:
        hint = f"Correct whichever is wrong, or drop `{key}` if `{dim}` holds the centres of the cells."
        raise invalid_data(f"`{dim}` lies outside its bounds `{key}` in `{name}`", hint, at)
    return values + (shift if abs(shift) > UNEVEN * size else 0), size


def _step(values: np.ndarray, dim: str, name: str, at: KeyPath) -> float:
    """Zero for a single value."""
    step = float(values[-1] - values[0]) / max(len(values) - 1, 1)
    if not np.abs(values - values[0] - step * np.arange(len(values))).max() <= UNEVEN * abs(step):
        raise invalid_data(f"`{dim}` is not evenly spaced in `{name}`", _REGRID, at)
    return float(f"{step:.12g}")


def _crs(dataset: Any, variable: Any, dims: tuple[str, str], name: str, at: KeyPath) -> str:
    words = _words(dataset[dims[1]])
    if words & {"rlon", "grid_longitude"}:
        raise invalid_data(f"`{name}` is on a grid with a rotated pole", _REGRID, at)
    if words & {"lon", "long", "longitude", "degrees_east"}:
        return WGS84
    mappings = (
        variable.attrs.get("grid_mapping"),
        variable.encoding.get("grid_mapping"),
        "spatial_ref",
        "crs",
    )
    mapping = next((dataset[key].attrs for key in mappings if key in dataset.variables), None)
    attrs = dataset.attrs | variable.attrs
    stated = next((attrs[key] for key in ("crs", "proj:code", "proj:wkt2") if key in attrs), None)
    try:
        crs = pyproj.CRS.from_cf(mapping) if mapping else pyproj.CRS(stated)
    except (pyproj.exceptions.CRSError, KeyError):
        hint = "Give it a CF `grid_mapping`, or name its coordinates `lon` and `lat` if they are degrees."
        raise invalid_data(f"`{name}` does not say what system `{dims[1]}` is in", hint, at) from None
    code = crs.to_epsg(min_confidence=90)
    return f"EPSG:{code}" if code else crs.to_wkt()
