"""A regression with fixed effects, and how much of the treatment they leave."""

from dataclasses import replace

import numpy as np

from studyspec.analysis.design import Design
from studyspec.analysis.fit import Fit
from studyspec.estimators.regression import linear
from studyspec.results.record import keyed
from studyspec.stats.layout import compact, first_rows, group_sums
from studyspec.stats.linear.basis import weighted
from studyspec.stats.linear.least_squares import partial_out
from studyspec.strategies.panel.results import WithinVariation


def fit(design: Design) -> Fit:
    """With instruments, it is the first stage that describes the variation which the estimate rests on."""
    found = linear.fit(design)
    if design.instruments.shape[1]:
        return found
    return replace(found, describe=lambda _: keyed(within_variation(design, found)))


def within_variation(design: Design, found: Fit) -> WithinVariation:
    """How much of the treatment the fixed effects leave, and how many units it comes from.

    See Mummolo and Peterson (2018). A unit's regression weight (Aronow and Samii 2016) is aᵢ = Σₜ wᵢₜ d̃ᵢₜ², where d̃
    is the treatment net of the controls and fixed effects. The effective number of units is (Σ aᵢ)² / Σ aᵢ².
    """
    weights, unit = design.row_weights, compact(design.layout.unit)
    total = weights.sum()
    centred = design.treatment - weights @ design.treatment / total
    moved = weighted(centred, weights)
    # A plain regression has these at hand: d̃, and then the controls net of the fixed effects, all orthonormal.
    if design.settings.family == "linear" and not (found.terms or design.slopes or design.formula.offsets):
        assert found.regression is not None
        own, basis = found.regression.regressors[:, 0], found.regression.regressors[:, 1:]
        residual = own * (moved @ own)
    else:
        parts = partial_out([design.treatment], design.controls, design.fixed_effects, weights)
        residual, basis = parts.residuals[:, 0], parts.basis
    unit_weights = group_sums(unit, weighted(residual, weights), residual)
    within = float(np.sqrt((unit_weights.sum() + ((moved @ basis) ** 2).sum()) / total))
    overall = float(np.sqrt(moved @ centred / total))
    changed = design.treatment != design.treatment[first_rows(unit)].take(unit)
    return WithinVariation(
        units=len(unit_weights),
        units_that_change=int(np.count_nonzero(group_sums(unit, changed))),
        effective_units=round(float(unit_weights.sum() ** 2 / (unit_weights @ unit_weights)), 1),
        overall_sd=overall,
        within_sd=within,
        share_within=(within / overall) ** 2,
    )
