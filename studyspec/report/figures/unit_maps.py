"""Maps of the units themselves, with degrees on their axes. They are only for units whose places are public."""

import math
from collections.abc import Mapping

import numpy as np
import shapely
from markupsafe import Markup

from studyspec.data.places import WGS84, Places
from studyspec.data.shapes import DEGREE, project_shapes, wrapped
from studyspec.data.sites import Sites
from studyspec.report.blocks import Figure
from studyspec.report.figures import svg
from studyspec.report.figures.maps import middle_longitude, shades
from studyspec.report.figures.patches import png
from studyspec.report.figures.svg import MUTED, WIDTH
from studyspec.wording import rough_distance

_PIXELS = 900
"""Along the longer side."""
_MOST_DRAWN = 20_000
"""More units than this are averaged within pixels."""
_HEIGHT, _LEFT = 340, 52
_NO_VALUE = "#d4d7dc"


class UnitMaps:
    """Which pixels each unit covers, in an equirectangular projection that is true to scale at its middle."""

    def __init__(self, sites: Sites) -> None:
        self.sites, places = sites, sites.places
        self.middle = middle_longitude(places.lonlat)
        lonlat, drawn = self._whole(places.lonlat), len(places) <= _MOST_DRAWN
        outlines = self._outlines(
            places if drawn else places.take(np.arange(0, len(places), len(places) // 100))
        )
        corners = np.vstack([lonlat, shapely.total_bounds(outlines).reshape(2, 2)])
        self.low, self.high = corners.min(axis=0), corners.max(axis=0)
        self.squeeze = math.cos(math.radians(self.low[1] + self.high[1]) / 2)
        self.size = (self.high - self.low) * (self.squeeze, 1)
        # A pixel that is smaller than the cells would fall between their points.
        least = 0 if drawn else 1.5 * np.sqrt(np.median(shapely.area(outlines)) * self.squeeze)
        self.width, self.height = (
            np.ceil(self.size / max(self.size.max() / _PIXELS, least)).astype(int).tolist()
        )
        scale = np.array([self.width, -self.height]) / (self.high - self.low)
        origin = np.array([self.low[0], self.high[1]])
        column, row = ((lonlat - origin) * scale).astype(int).clip(0, (self.width - 1, self.height - 1)).T
        self.site, self.pixel = np.arange(len(places)), row * self.width + column
        if drawn:
            from rasterio.features import rasterize
            from rasterio.transform import Affine

            order = np.argsort(-shapely.area(outlines), kind="stable")
            grid = Affine(1 / scale[0], 0, origin[0], 0, 1 / scale[1], origin[1])
            shapes = zip(outlines[order], order.tolist(), strict=True)
            burnt = rasterize(
                shapes, (self.height, self.width), fill=-1, transform=grid, dtype="int32"
            ).ravel()
            small = ~np.isin(self.site, burnt)
            self.site = np.r_[burnt[burnt >= 0], self.site[small]]
            self.pixel = np.r_[np.flatnonzero(burnt >= 0), self.pixel[small]]

    def _whole(self, lonlat: np.ndarray) -> np.ndarray:
        """An area that crosses 180° runs past it."""
        return np.column_stack([self.middle + wrapped(lonlat[:, 0] - self.middle, 360), lonlat[:, 1]])

    def _outlines(self, places: Places) -> np.ndarray:
        assert places.polygons is not None
        shapes = project_shapes(places.polygons, places.crs, WGS84)
        xy, owner = shapely.get_coordinates(shapes, return_index=True)
        centres = self._whole(places.lonlat)[owner, 0]
        xy[:, 0] = centres + wrapped(xy[:, 0] - centres, 360)
        return shapely.set_coordinates(shapely.force_2d(shapes), xy)

    def draw(self, values: np.ndarray, caption: str) -> Figure | None:
        """The mean of (n,) values in each unit."""
        if not (known := np.isfinite(values) & (self.sites.of_row >= 0)).any():
            return None
        of_site = _means(self.sites.of_row[known], values[known], len(self.sites.places))[self.site]
        valued = np.isfinite(of_site)
        if not valued.any():
            return None
        means = _means(self.pixel[valued], of_site[valued], self.width * self.height)
        shown = np.isfinite(means)
        shade, classes = shades(means, shown, None)
        if set(np.unique(means[shown])) == {0, 1}:
            shade, classes = (means == 1) * 1, {"0": "#a2dab6", "1": "#253494"}
        fills = np.full(len(means), len(classes) + 1)
        fills[self.pixel], fills[shown] = len(classes), shade[shown]
        colours = np.array(
            [list(bytes.fromhex(fill[1:])) for fill in (*classes.values(), _NO_VALUE, "#ffffff")]
        )
        image = png((colours[fills].reshape(self.height, self.width, 3) + 0.5) / 255)
        legend: Mapping[str, str] = classes | (
            {"no value": _NO_VALUE} if (fills == len(classes)).any() else {}
        )
        return Figure(
            self._framed(image, caption),
            caption,
            [(svg.swatch(fill), label) for label, fill in legend.items()],
        )

    def _framed(self, image: str, description: str) -> Markup:
        zoom = float(min((WIDTH - _LEFT - 24) / self.size[0], _HEIGHT / self.size[1]))
        (width, height), top = (self.size * zoom).tolist(), 6
        left, bottom = _LEFT + (WIDTH - _LEFT - 24 - width) / 2, top + height
        place = {"x": left, "y": top, "width": width, "height": height}
        parts = [
            svg.tag("image", href=image, preserveAspectRatio="none", class_="pixels", **place),
            svg.tag("rect", fill="none", stroke=MUTED, stroke_width=0.6, **place),
        ]
        for axis, (pixels, signs) in enumerate(((width, "EW"), (height, "NS"))):
            span = self.high[axis] - self.low[axis]
            step = svg.round_step(span * 70 / pixels)
            for degree in (
                np.arange(np.ceil(self.low[axis] / step), np.floor(self.high[axis] / step) + 1) * step
            ):
                along, own = float((degree - self.low[axis]) / span * pixels), wrapped(degree, 360)
                label = f"{abs(own):.7g}°{signs[int(own < 0)]}"
                if axis:
                    y = bottom - along
                    parts += [
                        svg.line(left - 3, y, left, y, MUTED),
                        svg.text(left - 5, y + 4, label, "end", font_size=11, fill=MUTED),
                    ]
                else:
                    x = left + along
                    parts += [
                        svg.line(x, bottom, x, bottom + 3, MUTED),
                        svg.text(x, bottom + 15, label, "middle", font_size=11, fill=MUTED),
                    ]
        bar = svg.round_step(70 / zoom * DEGREE)
        end = left + bar / DEGREE * zoom
        parts += [
            svg.line(left, bottom + 28, end, bottom + 28, MUTED, stroke_width=2),
            svg.text(end + 6, bottom + 32, rough_distance(bar), fill=MUTED),
        ]
        return svg.canvas(parts, bottom + 38, description)


def _means(group: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.bincount(group, values, count) / np.bincount(group, minlength=count)
