"""The scale of each error in the placebo test, from the periods before treatment. All of it is ours.

For the treated (j = 0) and each placebo j, from the T periods before treatment,

    bⱼ  = the mean gap, if the estimator matches levels, and else 0
    vⱼ  = the squared mean gap + the gaps' long-run variance + the mean square of the errors of `_held_out`
    sⱼ² = ((T - 1) vⱼ + median(v) / 4) / T

The misfit alone would be too small a scale, since the weights are fitted to it, and the median keeps a flat history
from having none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from studyspec.strategies.synthetic.panel import Panel, by_event_time

_ROUNDING = 1e-12
_POOLED = 0.25
"""The weight of the placebos' median variance in each unit's own, in periods."""
_CORRELATIONS = (np.arange(20) + 0.5) / 20
"""The grid over which the posterior is summed."""


@dataclass(frozen=True)
class Yardstick:
    """What the periods before treatment say of each error. Every array is (1 + placebos,), the treated first."""

    offset: np.ndarray
    """|b|"""
    scale: np.ndarray
    """s"""
    df: float = np.inf
    """Of the scale, where the placebos cannot show its noise."""


def own_noise(panels: Sequence[Panel]) -> np.ndarray:
    """(panels,) the mean square of the errors of `_held_out`."""
    donors, stand_ins = panels[1].outcomes, np.any([panel.treated for panel in panels[1:]], axis=0)
    others = [stand_ins, *(stand_ins & ~panel.treated for panel in panels[1:])]
    errors = np.array(
        [
            by_event_time(panel, _held_out(panel, donors[own]))
            for panel, own in zip(panels, others, strict=True)
        ]
    )
    return np.nanmean(errors**2, axis=1)


def measure(gaps: np.ndarray, noise: np.ndarray, in_levels: bool) -> Yardstick:
    """``gaps`` is (panels, periods) by event time, up to the last period before treatment."""
    means, count = np.nanmean(gaps, axis=1), np.isfinite(gaps).sum(axis=1)
    centred, periods = np.nan_to_num(gaps - means[:, None]), np.arange(gaps.shape[1])
    bartlett = (1 - np.abs(periods - periods[:, None]) / np.ceil(np.cbrt(count[0]))).clip(min=0)
    variance = means**2 + (centred @ bartlett * centred).sum(axis=1) / count + noise
    usual = np.median(variance[variance > 0]) if variance.any() else 1.0
    return Yardstick(np.abs(means) * in_levels, np.sqrt(((count - 1) * variance + _POOLED * usual) / count))


def for_areas(yardstick: Yardstick, periods: int) -> Yardstick:
    """No scale is below the median, and the scale has 2 (T - 1) degrees of freedom.

    Placebo areas share their donors and their shocks, so their scales err together, and their R do not show how far
    the treated area's own may fall short. The floor treats all alike, so R that were exchangeable remain so. It
    leaves a scale its own T - 1 degrees of freedom half of the time.
    """
    return replace(
        yardstick, scale=yardstick.scale.clip(min=np.median(yardstick.scale)), df=2 * (periods - 1)
    )


def for_excess_noise(yardstick: Yardstick, effects: np.ndarray, forecast: float) -> Yardstick:
    """Placebos speak for as much noise as they have, and the treated's own ``forecast`` for the rest, if it is larger.

    With π = min(the upper quartile of sⱼ² / s₀², 1), s₀² becomes

        π s₀² + (1 - π) max(s₀², forecast / mean(ATTⱼ² / sⱼ²)).
    """
    own, others = yardstick.scale[0] ** 2, yardstick.scale[1:] ** 2
    ratios = (effects[1:] ** 2 / others)[np.isfinite(effects[1:])]
    usual = np.quantile(others, 0.75)
    if own <= usual or not ratios.any():
        return yardstick
    excess = (1 - usual / own) * max(forecast / ratios.mean() - own, 0)
    return replace(yardstick, scale=np.sqrt(np.r_[own + excess, others]))


def noise_histories(panel: Panel, untreated: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(1 + k, periods) earlier gaps by event time, whose `forecast_squares` add up to that of the treated's mean gap g.

    They are g / √k and, for each of the k independent ``groups``, its share of the treated cells times its own gap
    less g. The weights were fitted to g, which hides some of its lasting noise, but cancel out of the other rows.
    """
    gaps, cells = panel.outcomes[panel.treated] - untreated, panel.after[panel.treated].sum(axis=1)
    mean, members = by_event_time(panel, gaps), groups == np.unique(groups)[:, None]
    departures = [
        cells[own].sum() / cells.sum() * (by_event_time(panel, np.where(own[:, None], gaps, np.nan)) - mean)
        for own in members
    ]
    return np.array([mean / np.sqrt(len(members)), *departures])[:, : len(mean) // 2]


def forecast_squares(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The expected square of the untreated gap at each event time from 0 on, and then of their mean.

    ``before`` holds the earlier gaps, and ``after`` marks the later times that are seen. The gaps follow a stationary
    autoregression, with flat priors on its mean, on the log of its variance, and on its correlation from 0 to 1.
    """
    seen, later = np.flatnonzero(np.isfinite(before)), len(before) + np.arange(len(after))
    gaps, count, wanted = before[seen], len(seen), np.vstack([np.eye(len(after)), after / after.sum()])

    def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return _CORRELATIONS[:, None, None] ** np.abs(first[:, None] - second)

    precision, cross = np.linalg.inv(correlation(seen, seen)), wanted @ correlation(later, seen)
    information = precision.sum(axis=(1, 2))
    on_mean = precision.sum(axis=1) / information[:, None]
    centred = gaps - (on_mean @ gaps)[:, None]
    squares = np.einsum("ri,rij,rj->r", centred, precision, centred).clip(min=np.finfo(float).tiny)
    likelihood = np.linalg.slogdet(precision)[1] - np.log(information) - (count - 1) * np.log(squares)
    on_gaps = cross @ precision
    rest = 1 - on_gaps.sum(axis=2)
    variance = (wanted @ correlation(later, later) * wanted).sum(axis=2) - (on_gaps * cross).sum(axis=2)
    variance += rest**2 / information[:, None]
    expected = on_gaps @ gaps + rest * (on_mean @ gaps)[:, None]
    return softmax(likelihood / 2) @ (expected**2 + variance * squares[:, None] / max(count - 3, 1))


def _held_out(panel: Panel, others: np.ndarray) -> np.ndarray:
    """(treated, periods) the error in predicting each period before treatment from the unit's other earlier periods.

    With μ and Σ the mean and covariance of the (units, periods) ``others``, and P = (Σ + λI)⁻¹, it is
    [P(y - μ)]ₜ / Pₜₜ. That is the leave-one-period-out error of a ridge regression on them, and so is free of the
    shocks that they share. λ is the median of Σ's eigenvalues, which those shocks do not move.
    """
    own, starts = panel.outcomes[panel.treated], panel.start[panel.treated]
    errors = np.full(own.shape, np.nan)
    for start in np.unique(starts):
        mean = _mean(others[:, :start], axis=0)
        centred, departures = _filled(others[:, :start] - mean), own[starts == start, :start] - mean
        values, vectors = np.linalg.eigh(centred.T @ centred)
        spanned = values[values > _ROUNDING * values[-1]]
        ridge = np.quantile(spanned, 0.5, method="lower") if len(spanned) else 1.0
        precision = vectors / (values + ridge) @ vectors.T
        found = _filled(departures) @ precision / precision.diagonal()
        errors[starts == start, :start] = np.where(np.isnan(departures), np.nan, found)
    return errors


def _mean(values: np.ndarray, axis: int) -> np.ndarray:
    """Of the values that are known, or zero."""
    return np.nansum(values, axis, keepdims=True) / np.isfinite(values).sum(axis, keepdims=True).clip(min=1)


def _filled(values: np.ndarray) -> np.ndarray:
    """With each row's mean in its gaps."""
    return np.where(np.isnan(values), _mean(values, axis=1), values)
