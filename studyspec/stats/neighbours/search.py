"""Who is near whom on the sphere. Locations are (n, 2) degrees without NaN; distances are great-circle metres."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from studyspec.stats.sphere import EARTH_RADIUS, on_sphere
from studyspec.threads import thread_count

if TYPE_CHECKING:
    from scipy.spatial import KDTree


@dataclass(frozen=True)
class Overlaps:
    """How each patch shares ground with the others. Every array is (n,)."""

    count: np.ndarray
    """The number of other patches that it overlaps."""
    across: np.ndarray
    """How many of those are in another arm."""
    share: np.ndarray
    """The largest share of its area that lies in one other patch."""

    @property
    def pairs(self) -> int:
        return int(self.count.sum()) // 2


def patch_overlaps(lonlat: np.ndarray, side: np.ndarray | float, arm: np.ndarray | None = None) -> Overlaps:
    """The overlap of north-aligned squares, with sides in metres, centred on the locations."""
    from studyspec.stats.neighbours.sweep import overlap_totals, plan_sweep

    sides = np.broadcast_to(np.nan_to_num(side), len(lonlat))
    # A sweep's window is a square already; the margin is for its sides not being quite parallel.
    sweep = plan_sweep(lonlat, 1.01 * float(sides.max(initial=0)))
    squares = _squares(sweep.lonlat, sides[sweep.order])
    arms = np.zeros(len(lonlat)) if arm is None else np.asarray(arm, dtype=float)[sweep.order]
    count, across, area = overlap_totals(sweep.runs, squares, arms)
    share = np.divide(area, squares[:, 3] ** 2, out=area, where=area > 0)
    return Overlaps(sweep.unsort(count), sweep.unsort(across), sweep.unsort(share))


def overlapped_folds(lonlat: np.ndarray, side: np.ndarray, fold: np.ndarray, folds: int) -> np.ndarray:
    """(folds, n): whether a patch from outside each fold shares ground with a patch in it."""
    from studyspec.stats.neighbours.boxes import make_boxes, of_nodes, overlapped_labels

    boxes = make_boxes(_squares(lonlat, side), 2)
    label = fold.astype(np.int64).take(boxes.rows, mode="wrap")
    holds = of_nodes(np.logical_or, label[..., None] == np.arange(folds))
    return boxes.unsort(overlapped_labels(boxes, holds, label.ravel()), len(lonlat)).T


def _squares(lonlat: np.ndarray, side: np.ndarray) -> np.ndarray:
    return np.column_stack([lonlat, np.cos(np.radians(lonlat[:, 1])), side])


def distinct_places(lonlat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (m, 2) distinct locations, and each row's. Work on pairs is quadratic in the rows that share one."""
    import pandas as pd

    codes, places = pd.factorize(np.ascontiguousarray(lonlat, float).view(complex)[:, 0])
    return places.view(float).reshape(-1, 2), codes


def sums_within(
    lonlat: np.ndarray,
    values: np.ndarray,
    radius: float,
    *,
    taper: bool = False,
    squared_last: bool = False,
    half: bool = False,
) -> np.ndarray:
    """(n, k) the sums of (n, k) values around each location. The options are those of ``boxes.kernel_sums``."""
    from studyspec.stats.neighbours.boxes import kernel_sums, make_boxes, of_nodes

    if not len(lonlat):
        return values
    boxes = make_boxes(on_sphere(lonlat), 3)
    values = values.take(boxes.rows, axis=0, mode="wrap")
    values[boxes.rows >= len(lonlat)] = 0
    values = kernel_sums(boxes, values, of_nodes(np.add, values), float(radius), taper, squared_last, half)
    return boxes.unsort(values, len(lonlat))


def count_within(lonlat: np.ndarray, radius: float) -> np.ndarray:
    """(n,) the number of other locations within the radius."""
    return sums_within(lonlat, np.ones((len(lonlat), 1)), radius)[:, 0].astype(np.int64) - 1


def nearest_rows(tree: "KDTree", rows: np.ndarray, count: int) -> np.ndarray:
    """(rows, count) the tree's points that are nearest to these of its own, themselves included.

    A query scans all the points that share its place, so each place is asked about once.
    """
    points = np.ascontiguousarray(tree.data[rows])
    _, first, place = np.unique(points.view("V24")[:, 0], return_index=True, return_inverse=True)
    return tree.query(points[first], range(1, count + 1))[1][place]


def nearest_distance(lonlat: np.ndarray, others: np.ndarray | None = None) -> np.ndarray:
    """(n,) the distance to the nearest of ``others``, or to the nearest other row. Infinite if there is none."""
    from scipy.spatial import KDTree

    places, codes = distinct_places(lonlat if others is None else others)
    tree = KDTree(on_sphere(places), balanced_tree=False)
    if others is None:
        chord = np.where(np.bincount(codes) > 1, 0, tree.query(tree.data, k=[2])[0][:, 0])[codes]
    else:
        chord = tree.query(on_sphere(lonlat), workers=thread_count() if len(lonlat) > 10_000 else 1)[0]
    return np.where(np.isfinite(chord), _arc(chord), np.inf)


def pairs_within(lonlat: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every pair ``i < j`` within the radius, and its distance. This one does store the pairs."""
    from scipy.spatial import KDTree

    points = on_sphere(lonlat)
    chord = 2 * EARTH_RADIUS * np.sin(min(radius / (2 * EARTH_RADIUS), np.pi / 2))
    first, second = KDTree(points).query_pairs(chord, output_type="ndarray").T
    return first, second, _arc(np.linalg.norm(points[first] - points[second], axis=1))


def _arc(chord: np.ndarray) -> np.ndarray:
    return 2 * EARTH_RADIUS * np.arcsin(np.minimum(chord / (2 * EARTH_RADIUS), 1))
