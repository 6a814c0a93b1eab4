"""The parts of a border that have units on one side only: a coast, the limit of the sample, a neighbour with no data.

No jump can be seen there, and the units beside them would be compared with units far along the border. The rule is
studyspec's own, and reads places alone. A point of the border is one-sided if the disc around it of radius

    R = max(r₂₀, 5q)

holds places of one side only. q is the lower quartile of the radius that reaches both sides, over the border points of
one side's places, on the side where that is smaller. r₂₀ reaches the 20th nearest place, counting one in each cell of
side q, or of the first of 2q, 4q, ... that is an eighth of r₂₀.

Where places are scattered evenly on both sides, the 20 nearest share a side with probability 2⁻¹⁹. A half-disc of
radius r is empty with probability 2^(-r²/q²), so one of the two at 5q with probability 2⁻²⁴. The first bound serves
where places thin out along the border, and the second where one side is sampled more densely.
"""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from studyspec.data.distances import in_space

_PLACES, _SPACINGS, _CELLS, _ENOUGH = 20, 5, 8, 2000


def one_sided(lonlat: np.ndarray, border: np.ndarray, distance: np.ndarray, cutoff: float) -> np.ndarray:
    """(n,) whether a row's point of the border is in the disc of a one-sided point.

    From the rows' (n, 2) degrees, those of their nearest points of the border, and their (n,) signed distances. The
    ends of a one-sided part are too near the other side to be found themselves, and the discs take them in.
    """
    _, first, of_row = np.unique(lonlat @ [1, 1j], return_index=True, return_inverse=True)
    places, points, distance = in_space(lonlat[first]), in_space(border[first]), distance[first]
    points += (places - points) * (cutoff / np.where(distance == 0, np.inf, distance))[:, None]
    sides = [distance < cutoff, distance >= cutoff]
    if not all(side.any() for side in sides):
        return np.ones(len(lonlat), bool)
    trees = [KDTree(places[side], balanced_tree=False) for side in sides]

    def to_both_sides(centres: np.ndarray, limit: float = np.inf) -> np.ndarray:
        """The radius that reaches them; infinite beyond the limit, which saves most of the search."""
        return np.maximum(*(tree.query(centres, distance_upper_bound=limit)[0] for tree in trees))

    spacing = min(np.quantile(to_both_sides(_spread(points[side])), 0.25) for side in sides)
    least = _SPACINGS * spacing
    centres = _thinned(points[to_both_sides(points, least) > least], spacing)
    radius = np.maximum(_to_enough_places(places, centres, spacing), least)
    found = to_both_sides(centres) > radius
    if found.sum() < _SPACINGS:  # less border than one radius, as at the tip of a spike
        return np.zeros(len(lonlat), bool)
    tree, alone = KDTree(points, balanced_tree=False), np.zeros(len(points), bool)
    for centre, reach in zip(centres[found], radius[found], strict=True):
        alone[tree.query_ball_point(centre, reach)] = True
    return alone[of_row]


def _to_enough_places(places: np.ndarray, centres: np.ndarray, side: float) -> np.ndarray:
    """r₂₀. Where it is long the cells are doubled, so that a clump there still counts about once."""
    radius, pending = np.zeros(len(centres)), np.ones(len(centres), bool)
    while pending.any():
        places = _thinned(places, side)
        radius[pending] = KDTree(places).query(centres[pending], [_PLACES])[0][:, 0]
        pending &= np.isfinite(radius) & (radius > _CELLS * side)
        side *= 2
    return radius


def _spread(points: np.ndarray) -> np.ndarray:
    """Enough of the distinct points for a quartile. A corner is the nearest point of many places, and counts once."""
    distinct = np.unique(points.round(), axis=0)
    return distinct[:: len(distinct) // _ENOUGH + 1]


def _thinned(points: np.ndarray, side: float) -> np.ndarray:
    """One of the points in each cube, so that a clump counts once."""
    return points[~pd.DataFrame(np.floor(points / side)).duplicated()]
