"""Maps that give no unit's location away: they average over cells, and carry a scale but no coordinates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from markupsafe import Markup

from studyspec.data.places import Places
from studyspec.report import wording
from studyspec.report.blocks import Figure
from studyspec.report.figures import svg
from studyspec.report.figures.svg import MUTED, WIDTH
from studyspec.stats.sphere import EARTH_RADIUS
from studyspec.wording import rough_distance

FEWEST_PLACES = 3
"""A cell with fewer places shows no value."""
_MOST_CELLS_ACROSS = 48
_MOST_POLYGONS = 2000
_SMALLEST_POLYGON = 5000.0
"""Metres across. Districts are drawn as they are; anything that could be a farm or a village goes into cells."""
_HEIGHT = 320
_SEQUENTIAL = (
    "#f3f0b0",
    "#d2ebb0",
    "#a2dab6",
    "#6cc6be",
    "#3aadc3",
    "#1d88bc",
    "#225ea8",
    "#253494",
    "#081d58",
)
"""From light to dark, so that the order survives colour blindness and printing in grey."""
_DIVERGING = ("#b35806", "#f1a340", "#fee0b6", "#d1e5f0", "#67a9cf", "#2166ac")
_HIDDEN = "#eceef1"


@dataclass(frozen=True)
class _Areas:
    code: np.ndarray
    """(n,) each row's area."""
    outlines: list[list[np.ndarray]]
    """Each area's rings, as (points, 2) steps."""
    step: float
    """Metres. Whole steps are short to write."""
    shown: np.ndarray
    """Whether each area holds enough places to show its value."""
    note: str = ""


def area_map(
    places: Places | None,
    values: np.ndarray,
    caption: str,
    *,
    centre: float | None = None,
    classes: Mapping[str, str] | None = None,
) -> Figure | None:
    """The mean of (n,) values in each area. Rows without a value or a location are left out.

    With ``centre`` the colours diverge from it. With ``classes``, a colour for each label, the values are positions
    in it and each area shows its commonest. None if there is nothing to draw.
    """
    values = np.asarray(values, dtype=float)
    if places is None or not (known := np.isfinite(values) & np.isfinite(places.lonlat).all(axis=1)).any():
        return None
    places, values = places.take(known), values[known]
    areas = _polygons(places) or _cells(places.lonlat)
    if not areas.shown.any():
        return None
    averaged = {}
    if classes is None:
        averaged["mean"] = means = np.bincount(areas.code, values) / np.bincount(areas.code)
        shade, classes = shades(means, areas.shown, centre)
    else:
        votes = np.zeros((len(areas.outlines), len(classes)))
        np.add.at(votes, (areas.code, values.astype(int)), 1)
        shade = votes.argmax(axis=1)
    legend = [(svg.swatch(fill), label) for label, fill in classes.items()]
    if not areas.shown.all():
        legend.append((svg.swatch(_HIDDEN), "too few places to show"))
    fills = np.where(areas.shown, np.array(list(classes.values()))[shade], _HIDDEN)
    middles = np.array([rings[0].mean(axis=0) if rings else [np.nan] * 2 for rings in areas.outlines])
    east, north = ((middles - np.nanmin(middles, axis=0)) * areas.step / 1000).round(1).T
    data = {"km_east": east, "km_north": north, "class": np.array(list(classes))[shade], **averaged}
    data = {name: column[areas.shown].tolist() for name, column in data.items()}
    return Figure(_draw(areas, fills, caption), f"{caption} {areas.note}".strip(), legend, data=data)


def middle_longitude(lonlat: np.ndarray) -> float:
    """The circular mean in degrees, around which an area across 180° stays whole."""
    longitude = np.radians(lonlat[:, 0])
    return math.degrees(math.atan2(np.sin(longitude).sum(), np.cos(longitude).sum()))


def _metres(lonlat: np.ndarray, middle: float) -> np.ndarray:
    """A sinusoidal projection about the longitude ``middle``."""
    east, lat = np.radians([(lonlat[:, 0] - middle + 180) % 360 - 180, lonlat[:, 1]])
    return EARTH_RADIUS * np.column_stack([east * np.cos(lat), lat])


def _cells(lonlat: np.ndarray) -> _Areas:
    """The finest grid in which nineteen places of twenty share their cell with enough others."""
    place, distinct = pd.factorize(lonlat[:, 0] + 1j * lonlat[:, 1])
    lonlat = np.column_stack([distinct.real, distinct.imag])
    points = _metres(lonlat, middle_longitude(lonlat))
    points -= points.min(axis=0)
    extent = max(float(points.max()), 1.0) * 1.001
    for across in range(_MOST_CELLS_ACROSS, 0, -1):
        cells = (points * (across / extent)).astype(int) @ np.array([across, 1])
        held = np.bincount(cells, minlength=across**2)
        if held[held >= FEWEST_PLACES].sum() >= 0.95 * len(points):
            break
    used = held > 0
    side, square = extent / across, np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    outlines = [[square + divmod(cell, across)] for cell in np.flatnonzero(used)]
    note = f"Each cell is {rough_distance(float(f'{side:.2g}'))} across."
    return _Areas((np.cumsum(used) - 1)[cells][place], outlines, side, held[used] >= FEWEST_PLACES, note)


def _polygons(places: Places) -> _Areas | None:
    if places.polygons is None:
        return None
    _, first, code = np.unique(places.lonlat @ np.array([1, 1j]), return_index=True, return_inverse=True)
    if len(first) > _MOST_POLYGONS:
        return None
    import shapely
    from pyproj import Transformer

    to_degrees = Transformer.from_crs(places.crs, "EPSG:4326", always_xy=True).transform
    middle = middle_longitude(places.lonlat[first])
    shapes = shapely.transform(
        places.polygons[first], lambda xy: _metres(np.column_stack(to_degrees(*xy.T)), middle)
    )
    if not np.median(np.sqrt(shapely.area(shapes))) >= _SMALLEST_POLYGON:
        return None
    west, south, east, north = shapely.total_bounds(shapes)
    step = max(east - west, north - south) / 900
    shapes = shapely.simplify(shapes, 1.5 * step)
    outlines = [
        [
            (shapely.get_coordinates(ring)[:-1] / step).round().astype(int)
            for ring in shapely.get_rings(shapely.get_parts(shape))
        ]
        for shape in shapes
    ]
    return _Areas(code, outlines, step, np.ones(len(first), dtype=bool))


def shades(means: np.ndarray, shown: np.ndarray, centre: float | None) -> tuple[np.ndarray, dict[str, str]]:
    """Each area's class among round breaks, and the label and colour of each class."""
    low, high = np.quantile(means[shown], [0.02, 0.98])
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        low, high = means[shown].min(), means[shown].max()
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        return np.zeros(len(means), dtype=int), {wording.number(float(high)): _SEQUENTIAL[3]}
    if centre is None:
        step = svg.round_step((high - low) / 5)
        breaks = np.arange(np.floor(low / step) + 1, np.ceil(high / step)) * step
        fills = [_SEQUENTIAL[round(index)] for index in np.linspace(0, len(_SEQUENTIAL) - 1, len(breaks) + 1)]
    else:
        step = svg.round_step(max(high - centre, centre - low) / 3)
        breaks, fills = centre + step * np.arange(-2, 3), list(_DIVERGING)
    edges = [
        wording.fixed(edge, max(-math.floor(math.log10(step) + 1e-9), 0) + bool(centre)) for edge in breaks
    ]
    labels = [f"under {edges[0]}", *map("{} to {}".format, edges, edges[1:]), f"{edges[-1]} and over"]
    return np.searchsorted(breaks, means, side="right"), dict(zip(labels, fills, strict=True))


def _draw(areas: _Areas, fills: np.ndarray, description: str) -> Markup:
    corners = np.vstack([ring for rings in areas.outlines for ring in rings])
    low, size = corners.min(axis=0), np.ptp(corners, axis=0)
    zoom = float(min((WIDTH - 2) / size[0], _HEIGHT / size[1]))
    left, bottom = (WIDTH - zoom * size[0]) / 2, zoom * size[1] + 1
    paths: dict[str, list[str]] = {}
    for rings, fill in zip(areas.outlines, fills, strict=True):
        for ring in rings:
            moves = np.diff(ring, axis=0, prepend=[low]).ravel().tolist()
            paths.setdefault(str(fill), []).append(
                "M{} {}l".format(*moves) + " ".join(map(str, moves[2:])) + "z"
            )
    outline = {"fill_rule": "evenodd", "stroke": "#fff", "stroke_width": 0.4 / zoom}
    shapes = [svg.tag("path", d="".join(rings), fill=fill) for fill, rings in paths.items()]
    parts = [
        svg.tag(
            "g", *shapes, transform=f"matrix({zoom:.5g} 0 0 {-zoom:.5g} {left:.1f} {bottom:.1f})", **outline
        )
    ]
    zoom /= areas.step
    bar = svg.round_step(70 / zoom)
    parts += [
        svg.line(left, bottom + 12, left + bar * zoom, bottom + 12, MUTED, stroke_width=2),
        svg.text(left + bar * zoom + 6, bottom + 16, f"{rough_distance(bar)}, north up", fill=MUTED),
    ]
    return svg.canvas(parts, bottom + 22, description)
