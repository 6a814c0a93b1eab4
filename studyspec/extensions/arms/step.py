"""Each pair of arms: the same model with another reference, so that any correction applies to it too."""

from dataclasses import replace

import numpy as np

from studyspec.analysis.addition import Addition
from studyspec.analysis.build import build_design
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.intervals import effect_interval, stated_covariance
from studyspec.analysis.several_arms import Arms
from studyspec.correction.estimate import estimate
from studyspec.extensions.arms.results import ArmComparisons, ArmContrast, JointTests
from studyspec.results.record import keyed
from studyspec.stats.effect import Effect
from studyspec.stats.variance.interval import Covariance
from studyspec.stats.variance.joint import covering_error, joint_test


def compare_arms(found: Estimate) -> Addition:
    design, rows = found.design, found.design.rows
    if (arms := rows.arms) is None:
        return Addition()
    labels, levels = arms.labels, arms.levels
    fits = [found, *(_against(found, arms, index) for index in range(1, len(levels) - 1))]
    contrasts = [
        ArmContrast(**dict(fit.terms[arms.names[arm]].stated()), arm=labels[arm], against=labels[against])
        for against, fit in enumerate(fits)
        for arm in range(against + 1, len(levels))
    ]
    joint = JointTests(no_effect=_all_zero(found, arms.names[1:]))
    if len(fits) > 1:
        joint = joint.model_copy(update={"equal_effects": _all_zero(fits[1], arms.names[2:])})
    counts = dict(zip(labels, np.bincount(design.arm_codes).tolist(), strict=True))
    return Addition(keyed(ArmComparisons(reference=labels[0], rows=counts, contrasts=contrasts, joint=joint)))


def _against(found: Estimate, arms: Arms, index: int) -> Estimate:
    """With the terms of the later arms against this one. An uncorrected linear model need not be fitted again."""
    design, levels = found.design, arms.levels
    if design.plan.corrected or design.features is not None or design.settings.family != "linear":
        moved = replace(arms, levels=(*levels[index:], *levels[:index]))
        return estimate(build_design(replace(design.rows, arms=moved)))
    reference, *later = (found.fit.terms[name] for name in arms.names[index:])
    effects = {name: _less(own, reference) for name, own in zip(arms.names[index + 1 :], later, strict=True)}
    terms = {name: effect_interval(design, found.fit, effect) for name, effect in effects.items()}
    return replace(found, fit=replace(found.fit, terms=effects), terms=terms)


def _less(effect: Effect, other: Effect) -> Effect:
    keys = ("estimate", "influence", "contrast", "modelled")
    own = {key: value for key in keys if (value := getattr(effect, key)) is not None}
    found = {key: value - getattr(other, key) for key, value in own.items()}
    # The variances take a weight of exactly zero to mean that the row was not fitted.
    cancelled = found["contrast"] == 0
    found["contrast"][cancelled] = np.finfo(float).eps * own["contrast"][cancelled]
    return replace(effect, **found)


def _all_zero(found: Estimate, names: tuple[str, ...]) -> float:
    if len(names) == 1:
        return found.terms[names[0]].p_value
    terms, stated = [found.terms[name] for name in names], stated_covariance(found, names)
    level = found.design.settings.level
    factors = np.array([covering_error(each, level) / (each.std_error or 1) for each in terms]).clip(max=1e6)
    widened = Covariance(stated.matrix * np.outer(factors, factors), stated.df)
    return joint_test(np.array([each.estimate for each in terms]), widened)
