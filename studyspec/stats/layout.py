"""The dependence structure of a sample's rows: all that folds and variances need to know about it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise
from threading import get_ident
from typing import Any, TypeVar

import numpy as np

from studyspec.stats.sphere import on_sphere
from studyspec.threads import for_each

Cached = TypeVar("Cached")
_PILOT = 8192
"""Of more rows than this, the first are looked at first, since they often settle a question."""
_RUNS = 4096


@dataclass(frozen=True)
class Layout:
    """Every array has one entry for each row. Codes are non-negative integers, and may have gaps."""

    unit: np.ndarray
    """Unit codes. A panel's rows share them."""
    time: np.ndarray | None = None
    """The rank of each row's period among the sample's periods."""
    lonlat: np.ndarray | None = None
    """(n, 2) degrees."""
    patch: np.ndarray | None = None
    """The side in metres of the largest square patch that measures the row."""
    clusters: np.ndarray | None = None
    """(n, 1) or (n, 2) codes of the declared clusters. Under `auto`, several columns are rival clusterings."""
    cluster_names: tuple[str, ...] = ()
    """The columns that ``clusters`` came from, for the results. No number depends on them."""
    unit_name: str | None = None
    """The same for ``unit``."""
    strata: np.ndarray | None = None
    """Codes of the survey strata within which the declared clusters were drawn."""
    assigned: np.ndarray | None = None
    """Codes of the groups that were treated whole, where `auto` found them in a column. Only its variance uses them."""
    assigned_name: str = ""
    assigned_at_random: bool = False
    """Then those groups are independent by design, wherever they lie."""
    common_shocks: bool = False
    """The treatment moves from period to period, so `auto` allows for shocks that are common to a period."""
    cache: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)
    """Where ``cached`` keeps costly work, such as the spatial variance's cells. Hand one in to share or clear it."""

    def __len__(self) -> int:
        return len(self.unit)

    def __getstate__(self) -> dict[str, Any]:
        """Nothing that can be derived again is pickled."""
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"cache": {}}

    def take(self, rows: np.ndarray) -> "Layout":
        """With a cache of its own, so that a subsample does not displace the whole sample's work."""
        taken: dict[str, Any] = {
            name: take_rows(own, rows) for name, own in self._arrays().items() if own is not None
        }
        return replace(self, **taken, cache={})

    def rivals(self) -> list["Layout"]:
        """The layouts that `auto` may use: one for each column of ``clusters``, or that of the assignment."""
        if self.clusters is None or self.clusters.shape[1] == 1:
            return [self.as_assigned or self]
        return [
            replace(self, clusters=codes[:, None], cluster_names=self.cluster_names[index : index + 1])
            for index, codes in enumerate(self.clusters.T)
        ]

    @cached_property
    def as_assigned(self) -> "Layout | None":
        """With the groups of ``assigned`` as its clusters; None unless it has those and no others."""
        if self.assigned is None or self.clusters is not None:
            return None
        layout = replace(self, clusters=self.assigned[:, None], cluster_names=(self.assigned_name,))
        return replace(
            layout, lonlat=None if self.assigned_at_random else self.lonlat, assigned=None, cache={}
        )

    def cached(self, name: str, inputs: Sequence[np.ndarray], compute: Callable[[], Cached]) -> Cached:
        """The last result of this name if this layout's arrays and ``inputs`` were the same then, or else a new one."""
        arrays = (*self._arrays().values(), *inputs)
        key = "layout", name, get_ident()  # threads would displace each other's
        earlier, found = self.cache.get(key, ((), None))
        if not same_arrays(earlier, arrays):
            found = compute()
            self.cache[key] = arrays, found
        return found

    def _arrays(self) -> dict[str, np.ndarray | None]:
        names = "unit", "time", "lonlat", "patch", "clusters", "strata", "assigned"
        return {name: getattr(self, name) for name in names}

    @cached_property
    def located(self) -> np.ndarray:
        """Whether each row has a location."""
        if self.lonlat is None:
            return np.zeros(len(self), dtype=bool)
        return has_location(self.lonlat)

    @cached_property
    def in_several_places(self) -> bool:
        return bool(self.located.any() and np.nanmax(np.abs(self.unit_points[0])) > 1)

    @cached_property
    def together(self) -> np.ndarray:
        """Codes without gaps of the rows that belong together: a unit's, and those of its first cluster."""
        return compact(self.unit) if self.clusters is None else linked(self.unit, self.clusters[:, 0])

    @cached_property
    def together_names(self) -> tuple[str, ...]:
        """The named columns whose groups make up ``together``; none where each row stands alone."""
        units = () if self.unit_name is None else (self.unit_name,)
        if self.clusters is None:
            return units if units and self.together.max() + 1 < len(self) else ()
        if self.cluster_names and not is_constant_within(self.clusters[:, 0], self.together):
            return (self.cluster_names[0], *units)  # units that change cluster join those clusters
        return self.cluster_names[:1]

    @property
    def points(self) -> np.ndarray:
        """(n, 3) metres east, north and up of the sample's centre. NaN where a row has no location."""
        points, of_row = self.unit_points
        return points[of_row]

    def axes(self) -> Iterator[np.ndarray]:
        """Each (n,) column of ``points`` in turn, with zero where a row has no location."""
        points, of_row = self.unit_points
        return (np.where(np.isnan(axis), 0.0, axis)[of_row] for axis in points.T)

    def centres(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the groups have a location, and the (m, 3) mean point of each of those."""
        points, groups, counts = self.by_point(groups, self.located)
        seen = group_sums(groups, counts)
        placed = seen > 0
        return placed, np.array(
            [group_sums(groups, axis, counts)[placed] / seen[placed] for axis in points]
        ).T

    def by_point(self, groups: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (3, m) ``axes``, with the group and the mass of each point: a unit's rows are one where they can be."""
        points, of_row = self.unit_points
        if isinstance(of_row, slice) or not is_constant_within(groups, of_row):
            return np.array(list(self.axes())), groups, mass
        return points.T, groups[first_rows(of_row)], group_sums(of_row, mass)

    @cached_property
    def together_centres(self) -> tuple[np.ndarray, np.ndarray]:
        return self.centres(self.together)

    @cached_property
    def unit_points(self) -> tuple[np.ndarray, np.ndarray | slice]:
        """The points, once for each unit of a panel whose units stay in place; and each row's index into them."""
        if self.lonlat is None or not self.located.any():
            return np.full((len(self), 3), np.nan), slice(None)
        places = self.lonlat
        own: Any = slice(None)
        if self.time is not None:
            units = compact(self.unit)
            if all(is_constant_within(axis, units) for axis in self.lonlat.T):
                places, own = self.lonlat[first_rows(units)], units
        points = on_sphere(places)
        if len(places) < len(self):
            centre = group_sizes(own) @ points / len(self)
        else:
            centre = points[has_location(places)].mean(axis=0)
        x, y, z = centre
        lon, lat = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))
        east = np.array([-np.sin(lon), np.cos(lon), 0.0])
        up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
        return (points - centre) @ np.column_stack([east, np.cross(up, east), up]), own


def take_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``values[rows]``, which NumPy is several times slower at for a few columns."""
    if values.ndim == 1 or not isinstance(rows, np.ndarray) or not values.flags.c_contiguous:
        return values[rows]
    return values.compress(rows, axis=0) if rows.dtype == bool else values.take(rows, axis=0)


def has_location(lonlat: np.ndarray) -> np.ndarray:
    """(n,) of (n, 2) coordinates. NumPy's own reduction along so short an axis is ten times slower."""
    return np.isfinite(lonlat[:, 0]) & np.isfinite(lonlat[:, 1])


def occurs(codes: np.ndarray) -> np.ndarray:
    """Whether each code, from zero to the largest, has a row."""
    if (starts := _run_starts(codes)) is not None or len(codes) <= _PILOT:
        return np.bincount(codes if starts is None else codes[starts]) > 0
    codes = codes.astype(np.int64, casting="same_kind", copy=False)
    found = np.zeros(
        int(codes.view(np.uint64).max()) + 1, bool
    )  # a negative code fails here, as it does above
    found[codes[:_PILOT]] = True
    if not found.all():
        found[codes] = True
    return found


def compact(codes: np.ndarray) -> np.ndarray:
    """The same groups, numbered from zero without gaps. It may be the very array that was given."""
    if len(codes) and codes.max() < 4 * len(codes):
        present = occurs(codes)
        return codes.astype(np.int64, copy=False) if present.all() else (np.cumsum(present) - 1)[codes]
    return np.unique(codes, return_inverse=True)[1]


def crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Codes without gaps of the rows that agree in both."""
    return compact(compact(first) * (int(second.max()) + 1) + second)


def linked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Codes without gaps of the rows that are connected through either."""
    first, second = compact(first), compact(second)
    if is_constant_within(second, first):
        return second
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), shape=(size, size))
    return compact(connected_components(links, directed=False)[1][first].astype(np.int64))


def _run_starts(codes: np.ndarray) -> np.ndarray | None:
    """Where each run of one code starts, if the first runs are long enough to gain from, as a sorted panel's are."""
    if len(codes) <= _PILOT or np.count_nonzero(codes[1:_PILOT] != codes[: _PILOT - 1]) > _PILOT / 6:
        return None
    return np.r_[0, np.flatnonzero(codes[1:] != codes[:-1]) + 1]


def group_sizes(codes: np.ndarray) -> np.ndarray:
    """The rows of each code."""
    if (starts := _run_starts(codes)) is None:
        return np.bincount(codes)
    return np.bincount(codes[starts], np.diff(starts, append=len(codes))).astype(np.int64)


def _run_sums(starts: np.ndarray, values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Some runs at a time, so that the products stay in the processor's cache."""
    sums, edges = np.empty(len(starts)), np.append(starts[::_RUNS], len(values)).tolist()
    for index, (first, last) in enumerate(pairwise(edges)):
        runs = slice(index * _RUNS, (index + 1) * _RUNS)
        own = values[first:last] if weights is None else values[first:last] * weights[first:last]
        np.add.reduceat(own.astype(float, copy=False), starts[runs] - first, out=sums[runs])
    return sums


def group_sums(codes: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Sum (n,) or (n, k) values by code, each times any (n,) weights."""
    starts = _run_starts(codes)
    codes = codes if starts is None else codes[starts]

    def summed(column: np.ndarray) -> np.ndarray:
        if starts is None:
            return np.bincount(codes, column if weights is None else column * weights)
        return np.bincount(codes, _run_sums(starts, column, weights))

    if values.ndim == 1:
        return summed(values)
    sums = np.empty((codes.max() + 1, values.shape[1]), order="F")
    for_each(
        lambda index: np.copyto(sums[:, index], summed(values[:, index])), range(values.shape[1]), len(values)
    )
    return sums


def group_means(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Average (n,) or (n, k) values by codes that have no gaps."""
    return (group_sums(codes, values).T / group_sizes(codes)).T


def as_columns(groupings: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """(rows, q) from q arrays of codes, of which there may be none. The rows of one array are not copied."""
    if not len(groupings):
        return np.empty((rows, 0), int)
    if len(groupings) == 1:
        return groupings[0][:, None]
    whole = groupings[0].base
    if (
        isinstance(whole, np.ndarray)
        and whole.shape == (len(groupings), rows)
        and same_arrays(list(whole), groupings)
    ):
        return whole.T
    return np.stack(groupings).T


def in_panel_order(unit: np.ndarray, time: np.ndarray | None) -> bool:
    """Whether the rows are sorted by unit and period, with no repeat, as a grid's are."""
    later = unit[1:] > unit[:-1]
    return bool((later if time is None else later | ((unit[1:] == unit[:-1]) & (time[1:] > time[:-1]))).all())


def first_rows(codes: np.ndarray) -> np.ndarray:
    """The first row of each of the codes, which have no gaps."""
    starts = _run_starts(codes)
    rows, own = (np.arange(len(codes)), codes) if starts is None else (starts, codes[starts])
    first = np.empty(own.max() + 1, int)
    first[own[::-1]] = rows[::-1]
    return first


def rows_of_each(codes: np.ndarray) -> list[np.ndarray]:
    """The positions of each code from zero to the largest, which for a gap are none."""
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])


def same_arrays(first: Sequence[np.ndarray | None], second: Sequence[np.ndarray | None]) -> bool:
    """Whether they are equal one by one. Most are the very same object, which costs nothing to see."""
    return len(first) == len(second) and all(
        own is other
        or (own is not None and other is not None and (_same_view(own, other) or np.array_equal(own, other)))
        for own, other in zip(first, second, strict=True)
    )


def _same_view(first: np.ndarray, second: np.ndarray) -> bool:
    return first.size > _PILOT and first.__array_interface__ == second.__array_interface__


def group_values(values: np.ndarray, groups: np.ndarray) -> np.ndarray | None:
    """Each group's value, if the (n,) values are constant within the codes."""
    if (starts := _run_starts(groups)) is not None:
        changes = values[1:] != values[:-1]
        if np.count_nonzero(changes) > np.count_nonzero(changes[starts[1:] - 1]):
            return None
        values, groups = values[starts], groups[starts]
    of_group = np.zeros(groups.max() + 1)
    of_group[groups] = values
    return of_group if np.array_equal(of_group[groups], values) else None


def is_constant_within(values: np.ndarray, groups: np.ndarray) -> bool:
    if len(groups) > 4 * _PILOT:
        if _same_view(values, groups):
            return True
        if group_values(values[:_PILOT], groups[:_PILOT]) is None:
            return False
    return group_values(values, groups) is not None


def same_groups(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two (n,) codes divide the rows alike."""
    return is_constant_within(first, second) and is_constant_within(second, first)
