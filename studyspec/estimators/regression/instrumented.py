"""Two-stage least squares, and the jackknife that replaces it where many instruments would bias it.

The first stage of K instruments fits a part of each row's own error. That moves the median of two-stage least squares
by up to ``(K - 1) / √(K F)`` standard errors, for an effective F, however far F is above the usual thresholds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from studyspec.analysis.design import Design
from studyspec.analysis.fit import Fit, LastRegression, Rule
from studyspec.errors import invalid_data, located
from studyspec.estimators.regression.anderson_rubin import anderson_rubin, first_stage_strength
from studyspec.estimators.regression.first_stage import FirstStageFit, each_endogenous, instrument_basis
from studyspec.estimators.regression.results import JackknifeStage
from studyspec.results.record import Entries, keyed
from studyspec.stats.effect import Effect
from studyspec.stats.layout import group_sums
from studyspec.stats.linear.jackknife import leave_out
from studyspec.stats.linear.least_squares import Partialled, Regression, least_squares
from studyspec.stats.neighbours.blocks import spatial_blocks
from studyspec.stats.variance.dependence import is_conley, is_spatial, variance_groups
from studyspec.stats.variance.interval import covariance

FirstStage = Literal["auto", "2sls", "jive"]
Grouping = Literal["spatial block", "cluster", "row"]

_TOLERATED_BIAS = 0.25
"""In standard errors. With this much, a 95% interval covers 94.3%."""
_BLOCKS = 20


@dataclass(frozen=True)
class _Jackknife:
    regression: Regression
    left_out: Grouping
    predicted: np.ndarray
    """(n, 1 + m) the leave-out fits of the outcome and of the endogenous columns."""
    errors: np.ndarray
    """(n, m) the first stage's residuals."""


def fit_instrumented(
    design: Design,
    wanted: dict[str, np.ndarray],
    controls: np.ndarray | Sequence[np.ndarray],
    first_stage: FirstStage = "auto",
    after: Partialled | None = None,
) -> tuple[Fit, Regression]:
    """The coefficients of the (n,) ``wanted`` columns, which are all endogenous; and the regression behind them."""

    def using(instruments: np.ndarray) -> Regression:
        with located(design.at("formula")):
            arrays = design.outcome, wanted, controls, design.fixed_effects, design.weights
            return least_squares(*arrays, instruments=instruments, after=after)

    def as_fit(found: Regression, effects: tuple[Effect, ...] = ()) -> Fit:
        effect, *terms = effects or found.effects
        last = LastRegression(found.regressors, after.basis if after else None, residual=found.residual)
        return Fit(effect, dict(zip(list(wanted)[1:], terms, strict=True)), regression=last)

    plain = using(design.instruments)
    bias = worst_bias(design, plain.parts) if first_stage == "auto" else 0.0
    if first_stage != "jive" and bias <= _TOLERATED_BIAS:
        return replace(as_fit(plain), describe=lambda _: keyed(first_stage_strength(design, plain))), plain

    left_out, predicted, errors = _leave_out_fits(design, plain.parts, len(wanted))
    found = _Jackknife(using(predicted[:, 1:]), left_out, predicted, errors)
    description = (
        f"With so many instruments for their strength, two-stage least squares could be biased by {bias:.2g} "
        f"standard errors. So each {left_out} was left out of its own first stage (Kolesár 2013)."
    )
    fit = replace(
        as_fit(found.regression, _with_first_stage_noise(design, found)),
        describe=lambda _: _diagnostics(design, plain, found),
        adjustments=(Rule("jackknife-first-stage", description, as_fit(plain)),) if bias else (),
        estimator="jive",
    )
    return fit, found.regression


def worst_bias(design: Design, parts: Partialled) -> float:
    """The median bias of two-stage least squares in standard errors, were the two stages' errors fully correlated.

    F is the least of those for each grouping of the rows. No outcome is read.
    """
    weights, worst = design.row_weights, 0.0
    for own in each_endogenous(design, parts):
        basis, treatment = instrument_basis(design, own), own.residuals[:, 1]
        if (count := basis.shape[1]) > 1:
            slopes = basis.T @ (weights * treatment)
            scores = basis * (weights * (treatment - basis @ slopes))[:, None]
            noise = max(
                (group_sums(codes, scores) ** 2).sum() for _, ways in _groupings(design) for codes in ways.T
            )
            worst = max(worst, (count - 1) / count * float(np.sqrt(count * noise / (slopes @ slopes))))
    return worst


def _groupings(design: Design) -> Iterator[tuple[Grouping, np.ndarray]]:
    """(n, 1) or (n, 2) codes of the rows whose errors may be related, from the coarsest to single rows."""
    layout, dependence = design.layout, design.settings.dependence
    if layout.located.any() and (is_spatial(layout, dependence) or is_conley(dependence)):
        yield "spatial block", spatial_blocks(layout, _BLOCKS)[:, None]
        dependence = "auto"
    if (groups := variance_groups(layout, dependence)) is not None:
        yield "spatial block" if hasattr(dependence, "blocks") and layout.located.any() else "cluster", groups
    if groups is not None and layout.together.max() + 1 < len(layout):
        yield "cluster", layout.unit[:, None]
    yield "row", np.arange(len(layout))[:, None]


def _leave_out_fits(design: Design, parts: Partialled, count: int) -> tuple[Grouping, np.ndarray, np.ndarray]:
    """Leaves out the coarsest groups without which most of the first stage can still be estimated."""
    weights, targets = design.row_weights, parts.residuals[:, : 1 + count]
    basis, controls = instrument_basis(design, parts, count), np.hstack([parts.earlier, parts.basis])
    errors = targets[:, 1:] - basis @ ((basis.T * weights) @ targets[:, 1:])
    for name, groups in _groupings(design):
        found = leave_out(targets, basis, controls, design.fixed_effects, weights, groups)
        if found.lost < 0.5:
            return "row" if groups.max() + 1 == len(design) else name, found.fitted, errors
    raise invalid_data(
        f"most of the {basis.shape[1]:,} instruments each single out one of the {len(design):,} rows",
        "Their first stage only copies the treatment. Use fewer instruments, or coarser categories.",
        design.at("formula"),
    )


def _with_first_stage_noise(design: Design, found: _Jackknife) -> tuple[Effect, ...]:
    """A row moves the estimate by its own outcome, and by its treatment through the instruments of the others.

    For instruments z = Gd, residuals e and first-stage residuals v, its influence is ``(z'd)⁻¹ (zᵢ eᵢ + vᵢ (Ge)ᵢ)``.
    The second term holds the variance that many instruments add, and that of effects which differ between them.
    """
    effects, weights, count = found.regression.effects, design.row_weights, found.errors.shape[1]
    through = found.predicted @ np.array([1, *(-effect.estimate for effect in effects)])
    products = (found.predicted[:, 1:].T * weights) @ found.regression.parts.residuals[:, 1 : 1 + count]
    added = np.linalg.solve(products, found.errors.T * weights * through)
    return tuple(
        replace(effect, influence=effect.influence + own) for effect, own in zip(effects, added, strict=True)
    )


def _diagnostics(design: Design, plain: Regression, found: _Jackknife) -> Entries:
    """The usual first stage, and the strength of the jackknife's instrument with the confidence set from it."""
    strength, parts, weights = first_stage_strength(design, plain), found.regression.parts, design.row_weights
    estimates = np.array([effect.estimate for effect in found.regression.effects])
    count = len(estimates)
    sides = np.column_stack([found.regression.residual, parts.residuals[:, 1 : 1 + count]])
    fits = np.column_stack([found.predicted @ np.append(1, -estimates), found.predicted[:, 1:]])
    # Row j of this mix turns the instruments into one that moves only endogenous column j, and by one.
    mixes = np.linalg.inv((found.predicted[:, 1:].T * weights) @ sides[:, 1:])
    stages = []
    for index, mix in enumerate(mixes):
        instrument, own = parts.residuals[:, 1 + count :] @ mix, [0, 1 + index]
        contrast = weights * instrument
        slopes = contrast @ sides[:, own]
        residuals = sides[:, own] - np.outer(instrument, slopes / (contrast @ instrument))
        influence = contrast[:, None] * residuals + (weights * (found.errors @ mix))[:, None] * fits[:, own]
        joint = covariance(
            influence,
            design.layout,
            design.settings.dependence,
            contrast=np.column_stack([contrast, contrast]),
            leverage=found.regression.effects[0].leverage,
            seed=design.seed,
        )
        stages.append(FirstStageFit(slopes[None], joint.matrix, joint.df, np.nan, None))
    update: dict[str, object] = {
        "jackknife": JackknifeStage(
            left_out=found.left_out,
            f=min(stage.f for stage in stages),
            critical_value=stages[0].critical_value,
        )
    }
    if count == 1 and strength.anderson_rubin is None:
        update |= anderson_rubin(design, stages[0], estimates[0])
    return keyed(strength.model_copy(update=update))
