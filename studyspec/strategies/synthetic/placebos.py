"""The placebo test of a synthetic estimate, and the interval of the effects that it does not reject.

Placebos' errors are rescaled to the treated units' own, as Ferman and Pinto (2019) do for few treated groups, and the
test is inverted, as Firpo and Possebom (2018) do. With the offset b and the scale s of `scales`, for the treated
(j = 0) and each placebo j,

    Rⱼ = max(|ATTⱼ| - |bⱼ|, 0) / sⱼ

The interval is ATT₀ ± (|b₀| + q s₀), where q is the quantile of the placebos' R, and the p-value is the place of R₀
among them. If the R are exchangeable, that holds its level whatever their distribution. q is at least that of a t
distribution with the same median: where the placebos all err alike, their ranks turn on rounding.

Placebos that share donors, or are too few to have that quantile, give q = t(ν) × the root mean square of ATTⱼ / sⱼ.
"""

from dataclasses import replace

import numpy as np
from scipy.special import stdtr, stdtrit

from studyspec.stats.variance.interval import Interval, adjusted, t_interval
from studyspec.strategies.synthetic.refits import Refits
from studyspec.strategies.synthetic.scales import (
    Yardstick,
    for_areas,
    for_excess_noise,
    forecast_squares,
    measure,
)

_AREA = (
    "Placebo areas overlap, so studyspec's own rule raised each scale to at least their median, and allowed for "
    "the noise in the treated area's own."
)
_EXCESS = (
    "The treated were noisier than the placebos before treatment, so studyspec's own rule took the persistence of "
    "the excess from their own history."
)


def placebo_intervals(
    gaps: np.ndarray,
    noise: np.ndarray,
    refits: Refits,
    level: float,
    in_levels: bool,
    histories: np.ndarray | None = None,
) -> list[Interval]:
    """For each event time from 0 on, and then the ATT. ``gaps`` has a row for the treated and one for each placebo.

    With the ``histories`` of `noise_histories`, noise beyond the placebos' is allowed for.
    """
    before, after = np.hsplit(gaps, [gaps.shape[1] // 2])
    plain = measure(before, noise, in_levels)
    shared = for_areas(plain, np.isfinite(before[0]).sum()) if refits.areas else plain
    yardsticks = [shared] * after.shape[1]
    if histories is not None:
        forecasts = np.sum([forecast_squares(each, np.isfinite(after[0, :-1])) for each in histories], axis=0)
        yardsticks = [for_excess_noise(shared, *pair) for pair in zip(after.T, forecasts, strict=True)]
    *by_time, last = (
        placebo_interval(*pair, refits, level) for pair in zip(after.T, yardsticks, strict=True)
    )
    first, second = (placebo_interval(after[:, -1], each, refits, level) for each in (plain, shared))
    return [*by_time, adjusted(adjusted(first, second, "area-scale", _AREA), last, "excess-noise", _EXCESS)]


def placebo_interval(effects: np.ndarray, yardstick: Yardstick, refits: Refits, level: float) -> Interval:
    """From (1 + placebos,) estimates. Its standard error is the one that gives the same t interval."""
    known = np.isfinite(effects)  # a placebo may lack the cells behind an estimate
    if not known[0] or known.sum() < 3:
        return t_interval(effects[0], np.nan, refits.df, level, refits.method)
    effects, offset, scale = effects[known], yardstick.offset[known], yardstick.scale[known]
    scores, count = (np.abs(effects) - offset).clip(min=0) / scale, len(effects)
    df = min(refits.df, count - 1)
    critical, fewer = stdtrit(df, (1 + level) / 2), df / (1 + df / yardstick.df)
    if refits.distinct and (1 - level) * count > 1 + 1e-9:
        ordered, places = np.sort(scores[1:]), np.arange(1, count) / count
        quantile, p_value = np.interp(level, places, ordered), np.interp(scores[0], ordered, places[::-1])
        spread = np.median(ordered) / stdtrit(df, 0.75)
    else:
        quantile, p_value, spread = 0.0, 0.0, np.sqrt(np.mean((effects[1:] / scale[1:]) ** 2))
    if spread:
        quantile = max(quantile, stdtrit(fewer, (1 + level) / 2) * spread)
        p_value = max(p_value, 2 * stdtr(fewer, -scores[0] / spread))
    found = t_interval(effects[0], (offset[0] + quantile * scale[0]) / critical, df, level, refits.method)
    return replace(found, p_value=float(p_value) if scores[0] else 1.0)
