"""Composites of each pixel's curve through a season: straight lines between its usable dates, level beyond them."""

import numpy as np
from numba import njit

FURTHEST = 0.25
"""The share of the window by which a day may be from the nearest usable date, or the pixel has no curve."""
RISE = 0.5
"""The share of its amplitude at which the season starts."""
_KINDS = ("integral", "peak-day", "start-of-season")


def summarise(kind: str, stack: np.ndarray, days: np.ndarray, length: float, out: np.ndarray) -> None:
    """``stack`` is (dates, pixels). ``days`` is (dates, 2): the middle of each, counted from the start of a window of
    ``length`` days, and how long it lasts.

    Under `integral` a date is level through its own days, so that mean rates give their exact total.
    """
    order = np.argsort(days[:, 0], kind="stable")
    reach = days[order, 1] / 2 if kind == "integral" else np.zeros(len(days))
    series = np.ascontiguousarray(stack[order].T, np.float64)
    out[:] = _summarise(_KINDS.index(kind), series, days[order, 0], reach, length)


@njit(nogil=True, cache=True)
def _summarise(
    kind: int, series: np.ndarray, days: np.ndarray, reach: np.ndarray, length: float
) -> np.ndarray:
    r = np.empty(len(days))
    out, t, v = np.full(len(series), np.nan), np.empty(len(days)), np.empty(len(days))
    for pixel in range(len(series)):
        count, peak, area, furthest = 0, 0, 0.0, 0.0
        for date in range(len(days)):
            if np.isnan(series[pixel, date]):
                continue
            t[count], v[count], r[count] = days[date], series[pixel, date], reach[date]
            if count:
                half = (t[count] - t[count - 1]) / 2
                gap = half - (r[count] + r[count - 1]) / 2
                area, furthest = area + half * (v[count] + v[count - 1]), max(furthest, gap)
                if gap > -1e-9:  # dates that overlap stay at their middles
                    area += (r[count] - r[count - 1]) * (v[count] - v[count - 1]) / 2
            peak = count if v[count] > v[peak] else peak
            count += 1
        if not count or max(furthest, t[0] - r[0], length - t[count - 1] - r[count - 1]) > FURTHEST * length:
            continue
        if kind == 0:
            out[pixel] = area + t[0] * v[0] + (length - t[count - 1]) * v[count - 1]
        elif kind == 1:
            out[pixel] = t[peak] - 0.5
        elif peak:
            lowest = 0
            for date in range(peak):
                lowest = date if v[date] <= v[lowest] else lowest
            level, before = v[lowest] + RISE * (v[peak] - v[lowest]), lowest
            while v[before + 1] < level:
                before += 1
            rise = (level - v[before]) / (v[before + 1] - v[before])
            out[pixel] = t[before] + rise * (t[before + 1] - t[before]) - 0.5
    return out
