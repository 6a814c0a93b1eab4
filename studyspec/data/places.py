"""Where the rows of a table are."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from studyspec.stats.layout import take_rows

WGS84 = "EPSG:4326"


@dataclass(frozen=True)
class Places:
    """One location for each row. Coordinates are NaN where a row has none."""

    lonlat: np.ndarray
    """(n, 2) degrees in WGS 84: the point, the most central of several, or a point inside the polygon."""
    xy: np.ndarray
    """(n, 2) the same points as the user gave them, in ``crs``."""
    crs: str
    polygons: np.ndarray | None = None
    """(n,) shapely polygons in ``crs``; None when the units are points."""
    multipoints: np.ndarray | None = None
    """(n,) shapely points and multipoints in ``crs``, where some unit is several points."""

    @property
    def are_polygons(self) -> bool:
        return self.polygons is not None

    @property
    def shapes(self) -> np.ndarray | None:
        """The geometry of units that are more than one point."""
        return self.polygons if self.are_polygons else self.multipoints

    def __len__(self) -> int:
        return len(self.lonlat)

    def take(self, rows: np.ndarray) -> "Places":
        shapes = (None if own is None else own[rows] for own in (self.polygons, self.multipoints))
        lonlat = take_rows(self.lonlat, rows)
        return Places(
            lonlat, lonlat if self.xy is self.lonlat else take_rows(self.xy, rows), self.crs, *shapes
        )

    @property
    def distinct(self) -> "Places":
        """These places, without such repeats as are known."""
        return self

    def by_row(self, of_distinct: np.ndarray) -> np.ndarray:
        """From a value for each of ``distinct``."""
        return of_distinct

    def as_points(self) -> "Places":
        """With each polygon's point in its place."""
        return Places(self.lonlat, self.xy, self.crs, None, self.multipoints)


class RepeatedPlaces(Places):
    """A panel's places, each held once. All but ``lonlat`` are laid out by row only while they are used."""

    def __init__(self, distinct: Places, of_row: np.ndarray) -> None:
        self._distinct, self._of_row = distinct, of_row.astype(np.min_scalar_type(-len(distinct)))
        vars(self)["crs"] = distinct.crs

    @cached_property
    def lonlat(self) -> np.ndarray:
        return self.by_row(self._distinct.lonlat)

    @property
    def xy(self) -> np.ndarray:
        once = self._distinct
        return self.lonlat if once.xy is once.lonlat else self.by_row(once.xy)

    @property
    def polygons(self) -> np.ndarray | None:
        return None if (shapes := self._distinct.polygons) is None else self.by_row(shapes)

    @property
    def multipoints(self) -> np.ndarray | None:
        return None if (shapes := self._distinct.multipoints) is None else self.by_row(shapes)

    @property
    def are_polygons(self) -> bool:
        return self._distinct.are_polygons

    def as_points(self) -> Places:
        return RepeatedPlaces(self._distinct.as_points(), self._of_row)

    @property
    def distinct(self) -> Places:
        return self._distinct

    def by_row(self, of_distinct: np.ndarray) -> np.ndarray:
        return of_distinct.take(self._of_row, axis=0)

    def __len__(self) -> int:
        return len(self._of_row)

    def take(self, rows: np.ndarray) -> Places:
        return self._distinct.take(self._of_row[rows])


def _addresses(shapes: np.ndarray) -> np.ndarray:
    return np.frombuffer(np.asarray(shapes, object).tobytes(), np.uintp)


def run_starts(shapes: np.ndarray) -> np.ndarray:
    """Where each run of rows that hold the very same object starts."""
    addresses = _addresses(shapes)
    return np.flatnonzero(np.r_[True, addresses[1:] != addresses[:-1]][: len(shapes)])


def distinct_objects(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each object once, and its number for every row. The rows of a panel's unit often share one shape."""
    heads = run_starts(shapes)
    _, first, codes = np.unique(_addresses(shapes[heads]), return_index=True, return_inverse=True)
    return shapes[heads[first]], codes.repeat(np.diff(heads, append=len(shapes)))
