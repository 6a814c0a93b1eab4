"""Where a unit may truly be, given a published location that was moved at random.

A survey moves a place v by a uniform direction and a distance uniform up to R, so the published x has the density
K(x - v) = 1 / (2 pi R |x - v|) within R. With a prior weight w_v on each place, a node m is replaced by

    E[m | x] = sum_v w_v K(x - v) m(v) / sum_v w_v K(x - v).

What is left of m is unrelated to x, so a linear regression on E[m | x] is not attenuated (regression calibration).
"""

from dataclasses import dataclass

import numpy as np
import shapely

from studyspec.data.distances import geodesic
from studyspec.data.evaluate import truth_of
from studyspec.data.layers import read_layer
from studyspec.data.proximity import pairs_within
from studyspec.data.sample import InputFile, Sample
from studyspec.data.shapes import metres_per_degree
from studyspec.data.sites import Sites
from studyspec.data.values import column, name_rows, numbers
from studyspec.errors import invalid_data, invalid_study
from studyspec.findings import KeyPath
from studyspec.spec.data import displacement_radii
from studyspec.spec.plan import Plan
from studyspec.spec.vector import Settlements
from studyspec.wording import rough_distance

MOVES = 233
"""The points that stand for the disc around a published location."""
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_PRECISION = 50.0
"""Metres to which a settlement's point is taken to be known. It keeps K finite, and widens its rim."""
_CROWDED = 3.0
"""Standard errors, which evenly spread units exceed in about one test of 370."""
_AT = ("data", "location")


@dataclass(frozen=True)
class Candidates:
    """The points that the sites may truly be at, as pairs of a site and a point whose chances add to one by site."""

    lonlat: np.ndarray
    site: np.ndarray
    point: np.ndarray
    chance: np.ndarray
    file: InputFile | None = None

    def expected(self, of_point: np.ndarray) -> np.ndarray:
        return np.bincount(self.site, self.chance * of_point[self.point]).round(12)


def urban_rows(plan: Plan, sample: Sample) -> np.ndarray:
    """Without `urban`, none."""
    location = plan.study.data.location
    if location is None or location.urban is None:
        return np.zeros(len(sample), bool)
    return np.nan_to_num(truth_of(location.urban, sample.table, (*_AT, "urban"))) != 0


def moved(lonlat: np.ndarray, displacement: str | float, urban: np.ndarray, count: int) -> np.ndarray:
    """(n, count, 2) each place after equally likely moves: quantiles of the distance, on a golden spiral."""
    quantiles, angle, steps = (np.arange(count) + 0.5) / count, _GOLDEN_ANGLE * np.arange(count), []
    for own in (displacement_radii(displacement, False), displacement_radii(displacement, True)):
        knots = np.array([0, *sorted(own)])
        below = sum(share * np.minimum(knots / radius, 1) for radius, share in own.items())
        steps.append(
            np.interp(quantiles, below, knots)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
        )
    shift = np.array(steps)[urban.astype(int)] / metres_per_degree(lonlat[:, 1].clip(-89, 89))[:, None]
    return np.clip(lonlat[:, None] + shift, (-np.inf, -90), (np.inf, 90))


def candidates(
    plan: Plan, sample: Sample, sites: Sites, true_places: str | Settlements, at: KeyPath
) -> Candidates:
    location = plan.study.data.location
    if location is None or (displacement := location.displacement) is None:
        hint = "Add `displacement: dhs`, or a distance, under `location`."
        raise invalid_study("`true_places` needs to know how far the locations were moved", hint, at)
    if displacement == "dhs" and location.urban is None:
        raise invalid_study(
            "DHS moves urban clusters less far than rural ones, and the study does not say which are urban",
            'Under `location`, add a condition such as `urban: URBAN_RURA == "U"`, or `urban: false`.',
            _AT,
        )
    lonlat = sites.places.lonlat
    urban = np.isin(np.arange(len(lonlat)), sites.of_row[urban_rows(plan, sample)])
    if isinstance(true_places, str):
        point = np.arange(len(lonlat) * MOVES)
        around = moved(lonlat, displacement, urban, MOVES).reshape(-1, 2)
        return Candidates(around, point // MOVES, point, np.full(len(point), 1 / MOVES))
    layer = read_layer(true_places, plan.study.folder, at, [*filter(None, [true_places.weight])])
    points, prior = shapely.point_on_surface(layer.shapes), np.ones(len(layer.shapes))
    if name := true_places.weight:
        prior = numbers(column(layer.table, name, (*at, "weight")), (*at, "weight"))
        if (odd := ~(prior >= 0)).any():
            rows = name_rows(layer.table.index, odd)
            raise invalid_data(f"`{name}` is missing or negative in {rows} of the layer", at=(*at, "weight"))
    reach = max(displacement_radii(displacement, False))
    site, point, metres = pairs_within(lonlat, points, np.arange(len(points)), reach + _PRECISION)
    in_country, in_town = (
        sum(
            share / radius * (metres <= radius + _PRECISION)
            for radius, share in displacement_radii(displacement, own).items()
        )
        for own in (False, True)
    )
    weight = prior[point] * np.where(urban[site], in_town, in_country) / np.maximum(metres, _PRECISION)
    total = np.bincount(site, weight, len(lonlat))
    if (total == 0).any():
        rows = name_rows(sample.table.index, np.append(total == 0, False)[sites.of_row])
        raise invalid_data(
            f"no place of `true_places` is near enough to have been moved to {rows}",
            f"The layer must hold every place that could be sampled, treated or not, up to {rough_distance(reach)} "
            "from each location.\nComplete it, or correct those locations.",
            at,
        )
    used, point = np.unique(point[weight > 0], return_inverse=True)
    chance = (weight / np.maximum(total, 1e-300)[site])[weight > 0]
    return Candidates(shapely.get_coordinates(points[used]), site[weight > 0], point, chance, layer.file)


def refuse_crowding(
    published: np.ndarray, moved_again: np.ndarray, around: Candidates, what: str, at: KeyPath
) -> None:
    """Moving evenly spread places leaves them evenly spread, so any measure has the same mean before and after.

    The test of that is our own. Where few units are near a shape their own errors understate the variance, so it is
    at least that of the moves.
    """
    expected = around.expected(moved_again)
    excess = np.nan_to_num(published - expected)
    variance = max(excess @ excess, np.nansum(around.expected(moved_again**2) - expected**2), 1e-12)
    if (score := abs(excess.sum()) / np.sqrt(variance)) > _CROWDED:
        raise invalid_data(
            f"the locations are not spread evenly around these shapes: {what} is {np.nanmean(published):.3g} "
            f"as published and {np.nanmean(expected):.3g} once moved again, {score:.1f} standard errors apart",
            "That happens where projects are sited at villages, and `anywhere` then biases the effect.\n"
            "Name a layer of all the settlements that could be sampled: `true_places: {table: villages.gpkg}`.",
            at,
        )


def refuse_sited_shapes(lonlat: np.ndarray, shapes: np.ndarray, around: Candidates, at: KeyPath) -> None:
    """K peaks at the true place, so shapes at the units' own villages show most clearly close to them."""
    close = float(np.median(geodesic(lonlat, around.lonlat[MOVES // 6 :: MOVES])))
    published, moved_again = (
        np.bincount(pairs_within(own, shapes, np.zeros(len(shapes), int), close)[0], minlength=len(own)) * 1.0
        for own in (lonlat, around.lonlat)
    )
    refuse_crowding(published, moved_again, around, f"the share within {rough_distance(close)} of one", at)
