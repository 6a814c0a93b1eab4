"""Polynomials on each side of a cutoff, by kernel-weighted least squares. Arrays in, arrays out."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from studyspec.errors import invalid_data
from studyspec.stats.layout import as_columns, compact
from studyspec.stats.linear.basis import orthonormal_basis
from studyspec.stats.linear.least_squares import partial_out, row_leverage
from studyspec.strategies.rd.settings import Kernel

_NEIGHBOURS = 3
_ROUNDING = 1 + 1e-9
"""Gaps that differ by rounding alone are equal, so that the units of the running variable do not matter."""


@dataclass(frozen=True)
class Sides:
    """The rows around a cutoff, nearest first."""

    rows: np.ndarray
    """(n,) their positions in the design."""
    distance: np.ndarray
    """(n,) ``|x - cutoff|``, ascending."""
    above: np.ndarray
    """(n,) a mask."""
    weights: np.ndarray
    controls: np.ndarray
    """(n, k)"""
    fixed_effects: np.ndarray
    """(n, q) codes."""

    def take(self, kept: np.ndarray | slice) -> "Sides":
        return Sides(*(values[kept] for values in (getattr(self, each.name) for each in fields(self))))

    def within(self, bandwidth: float, kernel: Kernel) -> "Sides":
        """The rows that have any weight, with the kernel's in their own."""
        near = self.take(slice(window(self.distance, bandwidth, kernel)))
        return replace(near, weights=near.weights * kernel_weights(near.distance / bandwidth, kernel))

    @cached_property
    def split(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions here of the rows below the cutoff, and of those above it."""
        return np.flatnonzero(~self.above), np.flatnonzero(self.above)

    def support(self) -> list[np.ndarray]:
        """The distinct distances below the cutoff, and above it."""
        return [own[starts(own)] for own in map(self.distance.take, self.split)]

    @property
    def adjusted(self) -> bool:
        return bool(self.controls.shape[1] or self.fixed_effects.shape[1])


def window(distance: np.ndarray, bandwidth: float, kernel: Kernel) -> int:
    """How many of the ascending distances have any weight."""
    return int(np.searchsorted(distance, bandwidth, "right" if kernel == "uniform" else "left"))


def kernel_weights(scaled: np.ndarray, kernel: Kernel) -> np.ndarray:
    """At distances between 0 and 1."""
    if kernel == "uniform":
        return np.ones(len(scaled))
    return 1 - scaled if kernel == "triangular" else 1 - scaled**2


def starts(ascending: np.ndarray) -> np.ndarray:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.append(len(ascending) > 0, ascending[1:] != ascending[:-1]))


@dataclass(frozen=True)
class LocalFit:
    """The terms are ``1(above)``, and then each power of the distance: below the cutoff, and above it."""

    terms: np.ndarray
    """(m, 2 order + 1) in the m rows of the window, with distances in units of ``scale``."""
    scale: float
    contrasts: np.ndarray
    """(2 order + 1, m) the outcome weights of their coefficients. The first is the jump's."""
    residuals: np.ndarray
    """(m, t)"""
    leverage: np.ndarray
    orthogonal: np.ndarray
    """(m, r) columns that the residuals are orthogonal to."""


def local_fit(near: Sides, targets: np.ndarray, order: int) -> LocalFit:
    """Of (m, t) ``targets``. The controls and fixed effects have one coefficient on both sides."""
    scale, weights = float(near.distance[-1]), near.weights
    columns = [near.above.astype(float)]
    for power in range(1, order + 1):
        columns += [(near.distance / scale) ** power * side for side in (~near.above, near.above)]
    effects = as_columns([compact(codes) for codes in near.fixed_effects.T], len(weights))
    parts = partial_out([*targets.T, *columns], near.controls, effects, weights)
    count = targets.shape[1]
    basis, kept = orthonormal_basis(parts.scaled[:, count:], weights, 1e-6)
    if not kept.all():
        raise invalid_data(
            "near the cutoff, the controls or the fixed effects determine the running variable or its side",
            "The jump cannot be told from their own effects. Remove the term that does so.\n"
            "The running variable is adjusted for already, and each fixed effect must span both sides.",
        )
    weighted = basis.T * weights
    contrasts = np.linalg.inv(weighted @ parts.residuals[:, count:]) @ weighted
    residuals = parts.residuals[:, :count] - basis @ (weighted @ parts.residuals[:, :count])
    orthogonal = np.vstack([weights, weighted, parts.basis.T * weights]).T
    leverage = row_leverage([basis, parts.basis], weights, effects)
    return LocalFit(np.array(columns).T, scale, contrasts, residuals, leverage, orthogonal)


def net_of_controls(sides: Sides, values: np.ndarray) -> np.ndarray:
    """(n,) less the part of the controls and fixed effects, in a fit with a cubic on each side over all rows."""
    if not sides.adjusted:
        return values
    fit = local_fit(sides, values[:, None], min(3, *(len(own) - 1 for own in sides.support())))
    return fit.residuals[:, 0] + fit.terms @ (fit.contrasts @ values)


def neighbour_residuals(distance: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(n,) on one side, ``√(J / (J + 1)) × (y - the mean of its J nearest neighbours)`` (Abadie and Imbens 2006).

    J is three, or more where neighbours are equally near. ``distance`` is ascending.
    """
    first = starts(distance)
    values = values - values.mean()
    if len(first) == len(distance):
        count, total = _among_distinct(distance, values)
    else:
        count, total = _among_ties(distance, values, first)
    return (count * values - total) / np.sqrt(count * np.maximum(count - 1, 1))


def _among_distinct(distance: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n,) the number and the sum of each row and its neighbours, by slices alone.

    The k-th row to one side is among the J nearest if it is no further than the (J + 1 - k)-th to the other.
    """
    size, far, none = len(distance), np.full(_NEIGHBOURS, np.inf), np.zeros(_NEIGHBOURS)
    at, padded = np.concatenate([-far, distance, far]), np.concatenate([none, values, none])
    steps = range(1, _NEIGHBOURS + 1)
    gaps = {k: np.abs(at[_NEIGHBOURS + k :][:size] - distance) for step in steps for k in (-step, step)}
    count, total = np.ones(size), values.copy()
    for k, gap in gaps.items():
        near = (gap <= gaps[k - np.sign(k) * (_NEIGHBOURS + 1)] * _ROUNDING) & (gap < np.inf)
        count += near
        total += near * padded[_NEIGHBOURS + k :][:size]
    return count, total


def _among_ties(distance: np.ndarray, values: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same, by growing each run of equal distances, which begin at ``first``, towards the nearer run."""
    at, before = distance[first], np.append(first, len(distance))
    sums = np.append(0, np.cumsum(np.add.reduceat(values, first)))
    padded = np.concatenate([[-np.inf], at, [np.inf]])
    low = np.arange(len(first))
    high = low + 1
    for _ in range(_NEIGHBOURS):
        short = before[high] - before[low] <= min(_NEIGHBOURS, len(distance) - 1)
        left, right = at - padded[low], padded[high + 1] - at
        low, high = low - (short & (left <= right * _ROUNDING)), high + (short & (right <= left * _ROUNDING))
    sizes = np.diff(before)
    return np.repeat(before[high] - before[low], sizes), np.repeat(sums[high] - sums[low], sizes)


def neighbour_error(near: Sides, values: np.ndarray, contrast: np.ndarray) -> float:
    """The standard error of ``contrast @ values`` for independent rows, from those residuals."""
    parts = (contrast[side] * neighbour_residuals(near.distance[side], values[side]) for side in near.split)
    return float(np.sqrt(sum(part @ part for part in parts)))
