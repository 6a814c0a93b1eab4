"""How far each row's prediction error would move an estimate: its influence times its uncertainty."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.terms import term_values
from studyspec.correction.labels import with_values
from studyspec.data.values import is_binary
from studyspec.errors import invalid_study
from studyspec.seeds import stream
from studyspec.spec.syntax import variables
from studyspec.stats.effect import Effect
from studyspec.stats.linear.glm import fit_glm
from studyspec.stats.ranks import mid_ranks

Source = Literal["pilot labels", "probabilities", "unknown"]

_PARTS, _SLIGHT = 5, 1e-6
"""A fifth of the rows at a time take another value, with so slight a weight that the fit ignores them."""
_FEWEST_PILOT = 10


@dataclass(frozen=True)
class Uncertainty:
    """The (n,) mean and standard deviation of the truth, given the prediction."""

    mean: np.ndarray
    sd: np.ndarray
    source: Source
    """Where it is `unknown`, all rows have one ``sd``, whose size means nothing."""
    binary: bool
    errors: np.ndarray
    """(n,) the pilot's standardised errors, and NaN in the other rows."""


def uncertainty(predicted: np.ndarray, truth: np.ndarray) -> Uncertainty:
    """``truth`` is NaN outside the pilot.

    A 0/1 truth is regressed on the prediction's log odds by a logit. For any other, the mean is a line in the
    prediction, and the log variance a quadratic in its rank. Each slope has a standard normal prior, centred on
    a calibrated prediction and on an even variance, so that a small pilot changes little.
    """
    pilot, probable = ~np.isnan(truth), bool(((predicted >= 0) & (predicted <= 1)).all())
    none = np.full(len(truth), np.nan)
    if pilot.sum() < _FEWEST_PILOT or np.ptp(truth[pilot]) == 0:
        if probable and not is_binary(predicted):
            return Uncertainty(predicted, np.sqrt(predicted * (1 - predicted)), "probabilities", True, none)
        return Uncertainty(predicted, np.full(len(truth), predicted.std() / 10), "unknown", probable, none)
    if binary := probable and is_binary(truth[pilot]):
        odds = logit(np.clip(predicted, 1 / len(truth), 1 - 1 / len(truth)))
        columns = np.column_stack([np.ones(len(odds)), odds])
        fit = fit_glm(columns[pilot], truth[pilot], offset=odds[pilot], penalty=np.ones(2))
        mean = expit(odds + columns @ fit.coefficients)
        sd = np.sqrt(mean * (1 - mean))
    else:
        line = np.column_stack([np.ones(len(truth)), (predicted - predicted.mean()) / (predicted.std() or 1)])
        mean = line @ np.linalg.lstsq(line[pilot], truth[pilot])[0]
        squares = (truth - mean)[pilot] ** 2
        columns = np.polynomial.legendre.legvander(2 * mid_ranks(predicted) - 1, 2)
        scale = squares.mean() or 1.0
        # A squared normal error has twice a Poisson's variance, hence the weights.
        halves, prior = np.full(len(squares), 0.5), np.array([1e-6, 1, 1])
        fit = fit_glm(columns[pilot], squares / scale, halves, family="poisson", penalty=prior)
        sd = np.sqrt(scale * np.exp(columns @ fit.coefficients))
    return Uncertainty(
        mean, sd, "pilot labels", binary, (truth - mean) / np.maximum(sd, np.finfo(float).tiny)
    )


def brief_effect(design: AnalysisDesign) -> Effect:
    effect = design.plan.estimator.fit(replace(design, brief=True)).effect
    if effect.influence is None or effect.contrast is None:
        raise invalid_study(
            f"`{design.names.estimator}` has no influence values, so no row's label can be valued",
            "Name another analysis, with `--analysis`.",
            design.at("formula"),
        )
    return effect


def outcome_uncertainty(design: AnalysisDesign, truths: Mapping[str, np.ndarray]) -> Uncertainty:
    """On the scale of the outcome's term, such as `log(wealth)`, where the correction works."""
    term, pilot = design.formula.outcome, ~np.isnan(list(truths.values())).any(axis=0)
    values = np.full(len(design), np.nan)
    if pilot.any():
        frame = design.rows.frame[list(variables(term))].assign(**truths)
        values[pilot] = term_values(term, frame[pilot], design.at("formula"))
    return uncertainty(design.outcome, values)


def regressor_spread(design: AnalysisDesign, node: str, known: Uncertainty) -> np.ndarray:
    """(n,) the signed standard deviation of a row's influence value, as its ``node`` takes two plausible values.

    They are 0 and 1, or the mean ± one standard deviation within the predictions' range.
    """
    given = design.rows.frame[node].to_numpy(float)
    if known.binary:
        ends, scale = (np.zeros(len(given)), np.ones(len(given))), known.sd
    else:
        low, high = (np.clip(known.mean + side * known.sd, given.min(), given.max()) for side in (-1, 1))
        ends, scale = (low, high), np.full(len(given), 0.5)
    part = stream(design.seed, "sample", "parts").permutation(len(given)) % _PARTS
    gap = np.zeros(len(given))
    for moved in (part == each for each in range(_PARTS)):
        weights = design.row_weights * np.where(moved, _SLIGHT, 1)
        for sign, values in zip((-1, 1), ends, strict=True):
            changed = with_values(design, {node: np.where(moved, values, given)})
            influence = brief_effect(replace(changed, weights=weights / weights.mean())).influence
            assert influence is not None
            gap[moved] += sign * influence[moved] / _SLIGHT * (1 - 1 / _PARTS)
    return scale * gap
