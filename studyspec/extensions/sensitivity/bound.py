"""How far a hidden confounder could move an estimate.

The bound is that of Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022): the bias is at most
``scale * sqrt(outcome_share * treatment_share / (1 - treatment_share))``, where the shares are what the confounder
would explain of the variation that is left. For a regression it is Cinelli and Hazlett's (2020), whose benchmarks
give those shares for a confounder that is some multiple as strong as an observed control.
"""

from dataclasses import dataclass

import numpy as np

from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.fit import Fit
from studyspec.estimators.adjusted.sieve import decomposed_components
from studyspec.estimators.regression.linear import columns_of
from studyspec.extensions.sensitivity.results import ConfounderBound, Sensitivity
from studyspec.spec.robustness import HiddenConfounder
from studyspec.stats.linear.least_squares import partial_out
from studyspec.stats.variance.interval import Interval

FEATURES = "image features"


@dataclass(frozen=True)
class Gain:
    """How much more variance would be left without some columns, as a multiple of what is left with them."""

    outcome: float
    treatment: float


def sensitivity(design: AnalysisDesign, fit: Fit, found: Interval, settings: HiddenConfounder) -> Sensitivity:
    """``fit`` is the estimator's own, on ``design``; ``found`` is the headline that the bounds surround."""
    weights, contrast = design.row_weights, fit.effect.contrast
    assert contrast is not None
    gains, residual = _gains(design, fit, settings.benchmarks or design.plan.adjusted_for)
    if fit.regression and fit.regression.residual is not None:
        residual = fit.regression.residual
    scale = float(np.sqrt((contrast**2 / weights).sum() * (weights * (contrast != 0)) @ residual**2))
    margin = max(found.conf_low, -found.conf_high, 0)

    def bound_for(name: str, times: float) -> ConfounderBound:
        shares = confounder_shares(gains[name], times)
        bias = scale * _bias_factor(*shares)
        return ConfounderBound(
            benchmark=name,
            times=times,
            outcome_share=shares[0],
            treatment_share=shares[1],
            bias=bias,
            conf_low=found.conf_low - bias,
            conf_high=found.conf_high + bias,
            times_to_overturn=_times_to_overturn(gains[name], margin / scale) if scale else np.inf,
        )

    result = Sensitivity(
        robustness_value=robustness_value(abs(found.estimate), scale),
        robustness_value_of_interval=robustness_value(margin, scale),
        benchmarks=tuple(bound_for(name, settings.times) for name in gains),
        on_predictions=not set(design.plan.corrected) <= {design.plan.outcome},
    )
    if FEATURES not in gains:
        return result
    return result.model_copy(update={"bound": bound_for(FEATURES, settings.beyond_features)})


def robustness_value(bias: float, scale: float) -> float:
    """The share of both the treatment and the outcome that a confounder must explain to cause this bias."""
    if not scale:
        return 1.0
    ratio = bias / scale
    return float((np.sqrt(ratio**4 + 4 * ratio**2) - ratio**2) / 2)


def confounder_shares(gain: Gain, times: float) -> tuple[float, float]:
    """The partial R² with the outcome and with the treatment of a confounder ``times`` as strong as a benchmark."""
    treatment = times * gain.treatment
    explained = gain.treatment / (1 + gain.treatment)
    # Given the treatment, the confounder and the benchmark are related even if they were not before.
    if treatment >= 1 or (related := treatment * explained / (1 - times * explained)) >= 1:
        return min(times * gain.outcome, 1.0), min(treatment, 1.0)
    return min((times**0.5 + related**0.5) ** 2 / (1 - related) * gain.outcome, 1.0), treatment


def _bias_factor(outcome_share: float, treatment_share: float) -> float:
    return (outcome_share * treatment_share / (1 - treatment_share)) ** 0.5 if treatment_share < 1 else np.inf


def _times_to_overturn(gain: Gain, factor: float) -> float:
    """The multiple of a benchmark whose bias factor is the one given, by bisection."""
    if not factor:
        return 0.0
    if not gain.treatment or not gain.outcome:
        return np.inf
    low, high = 0.0, 1 / gain.treatment
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if _bias_factor(*confounder_shares(gain, middle)) < factor else (low, middle)
        )
    return high


def _gains(design: AnalysisDesign, fit: Fit, nodes: tuple[str, ...]) -> tuple[dict[str, Gain], np.ndarray]:
    """For each benchmark, in a linear model; and that model's (n,) residuals."""
    weights, groups, controls = design.row_weights, design.fixed_effects, design.controls
    sides = [design.outcome - fit.effect.estimate * design.treatment, _assigned(design)]
    components = None if design.features is None else decomposed_components(design)
    learned = []
    if design.features is not None:
        learned = [values for values in vars(fit.nuisances).values() if values is not None]
    net = partial_out(
        [*sides, *controls.T, *learned], controls[:, :0], groups, weights, after=components
    ).scaled
    net[:, np.abs(net).max(axis=0) < 1e-7] = 0  # what the fixed effects absorb leaves only rounding error
    left = net[:, : 2 + controls.shape[1]]
    whole = partial_out(list(left.T[:2]), left[:, 2:], None, weights).residuals
    gains = {}
    if components:
        short = partial_out(sides, controls, groups, weights)
        long = partial_out(list(net.T[:2]), net[:, 2:], None, weights).residuals
        # So many columns would explain a good share by chance alone.
        free = len(design) - 2 - int(groups.max(axis=0).sum()) - int((~short.dropped).sum())
        df_factor = max(free, 1) / max(free - len(components.dropped) - len(learned), 1)
        gains[FEATURES] = _gain(short.scaled, long, weights, df_factor)
    for name in nodes:
        if (own := columns_of(design, name)).any():
            others = partial_out(list(left.T[:2]), left[:, 2:][:, ~own], None, weights).residuals
            gains[name] = _gain(others, whole, weights)
    return gains, whole[:, 0] * np.sqrt(np.cov(sides[0], aweights=weights, ddof=0))


def _assigned(design: AnalysisDesign) -> np.ndarray:
    """What a confounder would have to move: the treatment, or the instruments as the first stage weighs them."""
    if not design.instruments.shape[1]:
        return design.treatment
    columns = [design.treatment, *design.instruments.T]
    left = partial_out(columns, design.controls, design.fixed_effects, design.weights)
    return design.instruments @ left.slopes(design.row_weights)


def _gain(without: np.ndarray, including: np.ndarray, weights: np.ndarray, df_factor: float = 1.0) -> Gain:
    """From (n, 2) residuals of the outcome and the treatment. The outcome's gain is given the treatment."""

    def variances(residuals: np.ndarray) -> np.ndarray:
        (outcome, shared), (_, treatment) = (residuals.T * weights) @ residuals
        return np.array([outcome - shared**2 / treatment, treatment]).clip(min=1e-300)

    return Gain(*(variances(without) / variances(including) / df_factor - 1).clip(0, 1e12).tolist())
