"""Least squares on the simplex, by the Frank-Wolfe steps of Arkhangelsky et al.'s (2021) own software.

The steps stop short of the optimum, and published estimates depend on where. So they are followed exactly: 100 steps
from even weights, then the weights below a quarter of the largest are dropped, then up to 10,000 steps more.
"""

import numpy as np
from numba import njit

_FIRST_STEPS, _STEPS = 100, 10_000
_DECREASE = 1e-10
"""The fall in the mean squared misfit at which the steps stop."""


def simplex_weights(misfits: np.ndarray, penalty: float) -> np.ndarray:
    """The w ≥ 0 with Σw = 1 that minimises ‖Dw‖² + penalty ‖w‖². D is (rows, candidates), less the target."""
    misfits, count = np.ascontiguousarray(misfits, dtype=float), misfits.shape[1]
    enough = _DECREASE * len(misfits)
    weights = _descend(misfits, penalty, np.full(count, 1 / count), _FIRST_STEPS, enough)
    weights[weights <= weights.max() / 4] = 0
    return _descend(misfits, penalty, weights / weights.sum(), _STEPS, enough)


@njit(cache=True, nogil=True, error_model="numpy")
def _descend(
    misfits: np.ndarray, penalty: float, weights: np.ndarray, steps: int, enough: float
) -> np.ndarray:
    """With H = D'D + penalty I, each step moves w toward the candidate with the least Hw, as far as lowers w'Hw.

    Hw then moves toward that candidate's row of H, which is computed when it is first needed.
    """
    count = len(weights)
    slopes = _products(misfits, misfits @ weights) + penalty * weights
    loss, best = weights @ slopes, np.argmin(slopes)
    rows, place, stored = np.empty((min(count, steps), count)), np.full(count, -1), 0
    bits = slopes.view(np.int64)
    for step in range(steps):
        if place[best] < 0:
            place[best], stored = stored, stored + 1
            rows[place[best]] = _products(misfits, misfits[:, best])
            rows[place[best], best] += penalty
        row, gain = place[best], loss - slopes[best]
        curvature = gain + rows[row, best] - slopes[best]
        if gain <= 0 or curvature <= 0:
            break
        share = min(gain / curvature, 1.0)
        fall = share * (2 * gain - share * curvature)
        loss -= fall
        for each in range(count):
            weights[each] *= 1 - share
            slopes[each] += share * (rows[row, each] - slopes[each])
        weights[best] += share
        if step and fall < enough:
            break
        best = _least(bits)
    return weights


@njit(inline="always")
def _products(misfits: np.ndarray, path: np.ndarray) -> np.ndarray:
    """D'path. Unlike a matrix product, it rounds equal candidates alike, so they stay tied."""
    found = np.zeros(misfits.shape[1])
    for row in range(len(path)):
        value = path[row]
        for each in range(len(found)):
            found[each] += value * misfits[row, each]
    return found


@njit(inline="always")
def _least(bits: np.ndarray) -> int:
    """`np.argmin` of the floats with these bits, compared as integers in the same order.

    Unlike floats, those are compared many at once, which makes a whole fit on 2,000 donors about three times faster.
    """
    top = np.iinfo(np.int64).max
    least = top
    for each in range(len(bits)):
        least = min(least, bits[each] ^ (bits[each] >> 63 & top))
    least ^= least >> 63 & top
    first = len(bits)
    for each in range(len(bits)):
        first = min(first, each if bits[each] == least else len(bits))
    return first
