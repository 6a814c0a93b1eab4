"""Intervals that allow trends to depart from parallel (Rambachan and Roth 2023).

An event study estimates β = τ + δ, where the effects τ are zero up to the base period, and so is the difference in
trends δ in that period. The target is θ = l'τ. Write s for the slopes of δ between successive event times.

    smoothness:           |s(j + 1) - s(j)| ≤ M throughout
    relative magnitude:   |s(j)| ≤ M × the largest |s| before the base period, for each j after it
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import log_ndtr, ndtr, ndtri

_FIRST_STAGE = 0.1
"""The share of the test's size that its least favourable stage spends, as the paper advises."""
_ANGLES = np.linspace(0, 2 * np.pi, 720, endpoint=False)
_GRID = 400


@dataclass(frozen=True)
class Slopes:
    """An event study's k slopes, of which the first ``before`` lead up to the base period. θ̂ = weights @ values."""

    values: np.ndarray
    covariance: np.ndarray
    weights: np.ndarray
    before: int
    level: float
    df: float = np.inf
    """Of the covariance."""

    @cached_property
    def estimate(self) -> float:
        return float(self.weights @ self.values)

    @cached_property
    def std_error(self) -> float:
        return float(np.sqrt(self.weights @ self.covariance @ self.weights))


def slopes_of(
    times: np.ndarray,
    estimates: np.ndarray,
    covariance: np.ndarray,
    target: np.ndarray,
    base: int,
    level: float,
) -> Slopes:
    """From k effects at increasing event times, among which ``base`` is not, and their (k,) weights in the target."""
    before = int(np.sum(times < base))
    steps = np.diff(np.insert(times, before, base))
    to_slopes = np.diff(np.insert(np.eye(len(times)), before, 0, axis=0), axis=0) / steps[:, None]
    weights = np.r_[np.zeros(before), (np.cumsum(target[::-1])[::-1] * steps)[before:]]
    return Slopes(to_slopes @ estimates, to_slopes @ covariance @ to_slopes.T, weights, before, level)


def _folded_quantile(bias: float, level: float) -> float:
    """Of |N(bias, 1)|."""
    ends = ndtri(level) - 1e-3, ndtri((1 + level) / 2) + 1e-3
    return float(bias + brentq(lambda over: ndtr(over) - ndtr(-over - 2 * bias) - level, *ends))


def smoothness_interval(slopes: Slopes, bound: float) -> tuple[float, float]:
    """The shortest interval of fixed length around v @ slopes, where v equals the weights after the base period.

    A straight trend cancels if v sums to zero. With c the running sums of v, the worst bias is then M Σ |c|, and the
    half-length is σ times a quantile of |N(bias / σ, 1)|. That is convex in the free c, which are split by sign.

    Fitting q of them to a covariance on ν degrees of freedom understates the variance by (ν - q) / ν, and raises the
    true one by (ν - 1) / (ν - q - 1), as with q regressors. We allow for both, and fit none if that is shorter.
    """
    free, scale = slopes.before - 1, slopes.std_error
    fixed = slopes.weights.copy()
    fixed[free] = -fixed.sum()
    fixed_bias = np.abs(np.cumsum(fixed)[free:]).sum()
    moves = (np.eye(len(fixed), free) - np.eye(len(fixed), free, -1))[:, :free]
    moves, covariance, bound = np.hstack([moves, -moves]), slopes.covariance / scale**2, bound / scale

    def half_length(parts: np.ndarray, inflation: float = 1) -> tuple[float, np.ndarray]:
        weights = fixed + moves @ parts
        error = np.sqrt(inflation * max(weights @ covariance @ weights, 1e-18))
        ratio = bound * (fixed_bias + parts.sum()) / error
        quantile = _folded_quantile(ratio, slopes.level)
        by_bias = np.tanh(quantile * ratio)
        gradient = (quantile - ratio * by_bias) * (weights @ covariance @ moves) / error + by_bias * bound
        return error * quantile, gradient

    parts = np.zeros(2 * free)
    half = half_length(parts)[0]
    if free:
        options = {"ftol": 1e-13, "gtol": 1e-8}
        bounds = [(0, None)] * len(parts)
        best = minimize(half_length, parts, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
        fitted, df = np.count_nonzero(best[:free] + best[free:]), slopes.df
        if df > fitted + 1:
            tuned = half_length(best, (1 - 1 / df) / (1 - fitted / df) / (1 - (fitted + 1) / df))[0]
            parts, half = (best, tuned) if tuned < half else (parts, half)
    centre = (fixed + moves @ parts) @ slopes.values
    return float(centre - scale * half), float(centre + scale * half)


@dataclass(frozen=True)
class _Moments:
    """The hybrid test of Andrews, Roth and Pakes (2023), given which earlier slope is the largest, and its sign.

    With z that slope times its sign and M, the moments are ±(slope - effect's slope) - z ≤ 0 for each later slope. The
    test's linear programme has a dual whose vertices we list, and so never solve it: all upper moments in the
    target's weights, all lower ones, or both moments of one slope. Each is linear in (θ̂ - θ, z).
    """

    vertices: np.ndarray
    """(v, 2)"""
    observed: np.ndarray
    """(θ̂, z)"""
    covariance: np.ndarray
    size: float

    @cached_property
    def _least_favourable(self) -> float:
        """The first stage's critical value. A ray of a bivariate normal passes r with chance exp(-r²/2)."""
        values, vectors = np.linalg.eigh(self.covariance)
        rays = (vectors * np.sqrt(values.clip(min=0))) @ np.array([np.cos(_ANGLES), np.sin(_ANGLES)])
        reach = (self.vertices @ rays).max(axis=0).clip(min=1e-9)
        wanted = _FIRST_STAGE * self.size
        return float(brentq(lambda value: np.exp(-((value / reach) ** 2) / 2).mean() - wanted, 1e-6, 50))

    def accepts(self, effects: np.ndarray) -> np.ndarray:
        """For each θ. The largest vertex is a truncated normal, given which it is and all that is independent of it."""
        values = self.vertices @ self.observed - np.outer(effects, self.vertices[:, 0])
        best, statistic = values.argmax(axis=1), values.max(axis=1)
        products = (self.vertices @ self.covariance @ self.vertices.T)[best]
        variance = products[np.arange(len(best)), best].clip(min=1e-300)
        shares = products / variance[:, None]
        room = 1 - shares
        limits = (values - shares * statistic[:, None]) / np.where(np.abs(room) > 1e-9, room, np.nan)
        low = np.where(room > 1e-9, limits, -np.inf).max(axis=1)
        high = np.where(room < -1e-9, limits, np.inf).min(axis=1).clip(max=self._least_favourable)
        from_low, beyond, from_high = (log_ndtr(-each / np.sqrt(variance)) for each in (low, statistic, high))
        with np.errstate(all="ignore"):
            tail = np.exp(beyond - from_low) * np.expm1(from_high - beyond) / np.expm1(from_high - from_low)
        first = _FIRST_STAGE * self.size
        passes = (statistic <= self._least_favourable) & ~(tail < (self.size - first) / (1 - first))
        return np.asarray((statistic <= 0) | passes)

    def interval(self) -> tuple[float, float] | None:
        """The ends of the accepted θ, from a grid over all that pass the first stage, and a finer one at each end."""
        upper, lower = self.vertices[:2]
        ends = [(each @ self.observed - self._least_favourable) / each[0] for each in (upper, lower)]
        grid, step = np.linspace(ends[0], ends[1], _GRID, retstep=True)
        if step <= 0 or not len(kept := grid[self.accepts(grid)]):
            return None
        fine = np.r_[kept[0] - np.linspace(0, step, _GRID // 4), kept[-1] + np.linspace(0, step, _GRID // 4)]
        kept = fine[self.accepts(fine)]
        return float(kept.min()), float(kept.max())


def _moment_tests(slopes: Slopes, bound: float) -> list[_Moments]:
    later = np.arange(slopes.before, len(slopes.values))
    weights, covariance, tests = slopes.weights[later], slopes.covariance, []
    for index in range(slopes.before):
        for factor in (bound, -bound):
            pair = np.array([slopes.weights, factor * np.eye(len(slopes.values))[index]])
            variances = covariance[later, later] + factor**2 * covariance[index, index]
            upper, lower = (
                np.sqrt((variances - 2 * sign * factor * covariance[later, index]).clip(min=1e-300))
                for sign in (1, -1)
            )
            vertices = [
                np.array([sign, -weights.sum()]) / (weights @ errors)
                for sign, errors in ((1, upper), (-1, lower))
            ]
            # The rest differ only in scale, so the largest is always one of these two.
            vertices += [np.array([0, -2 / each]) for each in ((upper + lower).min(), (upper + lower).max())]
            listed = np.array(vertices if bound else vertices[:2])
            tests.append(_Moments(listed, pair @ slopes.values, pair @ covariance @ pair.T, 1 - slopes.level))
    return tests


def relative_interval(slopes: Slopes, bound: float) -> tuple[float, float]:
    """The span of the intervals for each choice of the largest earlier slope, whose estimate's noise is allowed for."""
    if not bound:
        half = float(ndtri((1 + slopes.level) / 2)) * slopes.std_error
        return slopes.estimate - half, slopes.estimate + half
    low, high = np.array([ends for test in _moment_tests(slopes, bound) if (ends := test.interval())]).T
    return float(low.min()), float(high.max())


def smoothness_breakdown(slopes: Slopes) -> float:
    def holds_zero(bound: float) -> bool:
        low, high = smoothness_interval(slopes, bound)
        return low <= 0 <= high

    return _smallest(holds_zero, slopes.std_error / slopes.weights.sum())


def relative_breakdown(slopes: Slopes) -> float:
    return _smallest(
        lambda bound: any(each.accepts(np.zeros(1))[0] for each in _moment_tests(slopes, bound)), 1
    )


def _smallest(holds_zero: Callable[[float], bool], high: float) -> float:
    """The least bound at which the interval holds zero, to four digits; infinite beyond a billion times ``high``."""
    if holds_zero(0):
        return 0.0
    low, limit = 0.0, 1e9 * high
    while not holds_zero(high):
        low, high = high, 2 * high
        if high > limit:
            return np.inf
    while high - low > max(1e-4 * high, 1e-18 * limit):
        middle = (low + high) / 2
        low, high = (low, middle) if holds_zero(middle) else (middle, high)
    return high
