"""The intervals of an estimate that smooths over nearby rows, such as the jump at a cutoff."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtr, stdtrit

from studyspec.analysis.design import Design
from studyspec.results.intervals import VarianceMethod
from studyspec.stats.effect import Effect
from studyspec.stats.variance.dependence import is_spatial, variance_groups
from studyspec.stats.variance.interval import Interval, adjusted, t_interval
from studyspec.stats.variance.scores import MANY, MATERIAL

_BISECTIONS = 50


def by_neighbours(design: Design, effect: Effect) -> Interval | None:
    """The textbook interval, where rows are independent and many: the nearest-neighbour variance, and the normal."""
    layout, dependence, level = design.layout, design.settings.dependence, design.settings.level
    if (
        not effect.neighbour_error
        or dependence not in ("auto", "independent")
        or is_spatial(layout, dependence)
    ):
        return None
    assert effect.contrast is not None and effect.influence is not None and effect.leverage is not None
    squares = effect.contrast**2
    df = squares.sum() ** 2 / (squares @ squares)
    if df < MANY or variance_groups(layout, dependence) is not None:
        return None
    method = VarianceMethod(name="independent", correction="nearest neighbours")
    found = t_interval(effect.estimate, effect.neighbour_error, np.inf, level, method)
    usual = t_interval(
        effect.estimate, np.sqrt((effect.influence**2 / (1 - effect.leverage)).sum()), df, level
    )
    if abs(found.width - usual.width) < MATERIAL * usual.width:
        return found
    reason = "The nearest-neighbour variance and the normal replaced HC2 and its t, since the rows were many."
    return adjusted(usual, found, "nearest-neighbour-variance", reason)


def beyond(value: np.ndarray | float, bias: np.ndarray | float, df: float) -> np.ndarray:
    """The chance that ``|T + bias|`` exceeds the value, for Student's T."""
    return stdtr(df, bias - value) + stdtr(df, -bias - value)


def with_smoothing(own: Interval, effect: Effect, level: float) -> Interval:
    """With the smoother's own estimate, and wide enough for the largest bias B (Armstrong and Kolesár 2020).

    The critical value is the ``level`` quantile of ``|T + B / s|``, for the standard error s and its t distribution.
    """
    if (smoothing := effect.smoothing) is None:
        return own
    own = replace(own, estimate=own.estimate + smoothing.removed)
    if not smoothing.largest:
        return own
    if own.std_error <= 1e-9 * smoothing.largest:
        extra, p_value = smoothing.largest, float(abs(own.estimate) <= smoothing.largest)
    else:
        ratio, usual = smoothing.largest / own.std_error, float(stdtrit(own.df, (1 + level) / 2))
        low, high = usual, usual + ratio
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if beyond(middle, ratio, own.df) > 1 - level else (low, middle)
        extra = (high - usual) * own.std_error
        p_value = max(float(beyond(abs(own.estimate) / own.std_error, ratio, own.df)), own.p_value)
    found = replace(own, conf_low=own.conf_low - extra, conf_high=own.conf_high + extra, p_value=p_value)
    return adjusted(own, found, "coarse-running-variable", smoothing.reason) if smoothing.reason else found
