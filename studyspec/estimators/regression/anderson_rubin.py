"""The strength of the first stage, and the confidence set that holds however weak it is (Anderson and Rubin 1949).

The set holds each effect b for which the instruments' coefficients in a regression of y - b d are jointly not
significant. Unlike the paper's F test, it is a Wald test under the dependence that the analysis declares, with
Hotelling's critical value for that variance's degrees of freedom. Where those coefficients have a bounded bias, as at a
discontinuity, each b is tested against the largest bias that it allows (Noack and Rothe 2024).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from studyspec.analysis.design import Design
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.smoothing import beyond
from studyspec.errors import StudyError
from studyspec.estimators.regression.first_stage import FirstStageFit, each_endogenous, first_stage_fit
from studyspec.estimators.regression.results import FirstStageStrength
from studyspec.results.record import find
from studyspec.stats.linear.least_squares import Regression
from studyspec.stats.variance.interval import Interval
from studyspec.stats.variance.joint import hotelling

_GRID = 400
_MOST_INSTRUMENTS = 20
"""Beyond this many, the covariance that the test inverts is too noisy to trust."""


def first_stage_strength(design: Design, found: Regression) -> FirstStageStrength:
    """Of two-stage least squares. With several endogenous columns, it is that of the weakest."""
    # The outcome is taken net of the estimated effect, so that the search for the set is centred on it.
    estimate = found.effects[0].estimate
    each = list(each_endogenous(design, found.parts))
    try:
        stages, testable = [first_stage_fit(design, parts, estimate) for parts in each], len(each) == 1
    except StudyError:  # the instruments fit every cluster exactly, as judges do in clusters by judge
        by_rows = design.changed(settings=design.settings.model_copy(update={"dependence": "independent"}))
        stages, testable = [first_stage_fit(by_rows, parts, estimate) for parts in each], False
    stage = min(stages, key=lambda own: own.f / own.critical_value)
    fields: dict[str, Any] = {}
    if stage.single:
        fields |= {"coefficient": stage.single[0], "std_error": stage.single[1]}
    if testable:
        fields |= anderson_rubin(design, stage, estimate)
    return FirstStageStrength(
        instruments=stage.instruments + len(stages) - 1,
        f=stage.f,
        critical_value=stage.critical_value,
        partial_r2=stage.partial_r2,
        **fields,
    )


def robust_interval(found: Estimate) -> Interval:
    """Its own, but for what a weak instrument puts in its place."""
    own, stage = found.interval, find(found.diagnostics, FirstStageStrength)
    figures: dict[str, Any] = stage.restated(own.estimate, own.p_value) if stage else {}
    return replace(own, **figures)


def anderson_rubin(
    design: Design, stage: FirstStageFit, estimate: float, bias: tuple[float, float] = (0.0, 0.0)
) -> dict[str, Any]:
    """Fields of `FirstStageStrength`, from a reduced form that is net of ``estimate``. None if it cannot be trusted.

    For one instrument, ``bias`` bounds that of its coefficient in the outcome's regression, and in the treatment's.
    """
    names = design.names
    # A correction for a predicted treatment or control combines several fits, of which this is one.
    if set(names.corrected) - {names.outcome_node} or stage.instruments > min(_MOST_INSTRUMENTS, stage.df):
        return {}
    p_values = partial(_p_values, stage, estimate, bias)
    shifts = _accepted(stage, lambda mix: p_values(mix) >= 1 - design.settings.level)
    pieces = tuple((_end(estimate + low), _end(estimate + high)) for low, high in shifts)
    return {"anderson_rubin": pieces, "anderson_rubin_p_value": float(p_values(np.array([[1, estimate]]))[0])}


def _p_values(
    stage: FirstStageFit, estimate: float, bias: tuple[float, float], mix: np.ndarray
) -> np.ndarray:
    """Of the tests that each of (g, 2) mixes of the reduced form and the first stage is zero."""
    count, df = stage.instruments, stage.df
    gaps = mix @ stage.slopes.T
    variances = np.einsum("ga,aibj,gb->gij", mix, stage.covariance.reshape(2, count, 2, count), mix)
    size = np.trace(variances, axis1=1, axis2=2) + (gaps**2).sum(axis=1)
    variances += np.eye(count) * (1e-12 * size + 1e-300)[:, None, None]
    wald = (gaps * np.linalg.solve(variances, gaps[..., None])[..., 0]).sum(axis=1).clip(min=0)
    if any(bias):
        largest = np.abs(mix @ [[1, -estimate], [0, 1]]) @ bias
        return beyond(np.sqrt(wald), largest / np.sqrt(variances[:, 0, 0]), df)
    return hotelling(wald, count, df)


def _end(value: float) -> float | None:
    return None if np.isinf(value) else float(value)


def _accepted(stage: FirstStageFit, test: Callable[[np.ndarray], np.ndarray]) -> list[tuple[float, float]]:
    """The intervals of shifts b at which the mix ``[1, -b]`` passes the test.

    A shift is the tangent of an angle, so that a finite search covers the whole line.
    """
    count, slopes, variances = stage.instruments, stage.slopes[:, 1], stage.covariance.diagonal()
    if not (scale := np.sqrt(variances[:count].sum() / (slopes @ slopes + variances[count:].sum()))):
        return [(0.0, 0.0)]

    def accepts(angles: np.ndarray) -> np.ndarray:
        return test(np.column_stack([np.cos(angles), -scale * np.sin(angles)]))

    angles = np.linspace(-np.pi / 2, np.pi / 2, _GRID + 1)
    inside = accepts(angles)
    ends = [-np.inf] if inside[0] else []
    for index in np.flatnonzero(inside[1:] != inside[:-1]):
        low, high = angles[index : index + 2]
        for _ in range(4):
            finer = np.linspace(low, high, 65)
            turn = max(int(np.argmax(accepts(finer) != inside[index])), 1)
            low, high = finer[turn - 1 : turn + 1]
        ends.append(float(scale * np.tan((low + high) / 2)))
    if inside[-1]:
        ends.append(np.inf)
    return list(zip(ends[::2], ends[1::2], strict=True))
