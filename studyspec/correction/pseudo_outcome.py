"""`ppi` for a predicted outcome: the estimator runs on the pseudo-outcome ``m + R / p × (y - m)``.

``m`` is the recalibrated prediction, ``R`` marks labelled rows and ``p`` is their labelling probability. An estimator
that is linear in the outcome is unbiased on it if either ``m`` or ``p`` is right (Robins, Rotnitzky and Zhao 1994;
Egami et al. 2023). The procedure as a whole is studyspec's own: prediction-powered inference (Angelopoulos et al. 2023)
takes the prediction itself for ``m``, a known ``p``, and independent rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.fit import Fit, LabelSample, Noise
from studyspec.analysis.intervals import effect_interval, measured_rules, with_intervals, with_label_blocks
from studyspec.analysis.terms import term_values
from studyspec.correction.comparisons import Attempt, labels_alone, with_comparisons
from studyspec.correction.labelling_probability import LabellingProbability, SamplingDesign, estimation_effect
from studyspec.correction.labels import (
    LabelModel,
    describe_labels,
    model_labels,
    require_labels,
    with_label_rules,
)
from studyspec.correction.missed_errors import LabelErrors, Steps, two_valued_room, with_missed_errors
from studyspec.correction.recalibration import GroupEffect, Recalibration, recalibrate
from studyspec.correction.results import Correction
from studyspec.errors import StudyError, invalid_data
from studyspec.seeds import stream
from studyspec.spec.syntax import show, variables
from studyspec.stats.effect import Effect, sides
from studyspec.stats.linear.least_squares import on_all_rows, partial_out
from studyspec.stats.variance.dependence import variance_groups
from studyspec.stats.variance.interval import Interval, adjusted, t_interval

_WORTH_POOLING = 0.95
"""The share of the variance that may be left, at most, for the labels' own estimate to be pooled in."""


@dataclass(frozen=True)
class PseudoOutcome:
    truth: np.ndarray
    """(labels,)"""
    sampling: SamplingDesign
    probability: LabellingProbability
    recalibration: Recalibration

    @cached_property
    def inverse_probability(self) -> np.ndarray:
        """(n,) ``R / p``."""
        return self.sampling.labelled / self.probability.values

    @cached_property
    def residual(self) -> np.ndarray:
        """(labels,) ``y - m``."""
        return self.truth - self.recalibration.values[self.sampling.rows]

    @property
    def values(self) -> np.ndarray:
        values, rows = self.recalibration.values.copy(), self.sampling.rows
        values[rows] += self.inverse_probability[rows] * self.residual
        return values


def complete_influence(
    pseudo: PseudoOutcome, influence: np.ndarray, contrast: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An estimator's (n,) influence values, given that ``m`` and ``p`` were themselves estimated.

    A label moves the estimate through its own row and, where the weighted labels do not balance the whole sample,
    through ``m`` on all the others (the g-weights of Särndal, Swensson and Wretman 1989). With them comes the
    contrast times each row's noise, from which the degrees of freedom are those of the labels.
    """
    rows, model, inverse_probability = pseudo.sampling.rows, pseudo.recalibration, pseudo.inverse_probability
    own, borrowed = contrast[rows], np.zeros(len(contrast))
    direct = own * inverse_probability[rows]
    weight = direct + model.response((contrast * (1 - inverse_probability)) @ model.columns)
    borrowed[rows] = direct * pseudo.residual
    completed = influence + estimation_effect(pseudo.probability, pseudo.sampling, borrowed)
    completed[rows] += (weight - own) * model.error + (own - direct) * pseudo.residual

    variances, unlabelled = contrast**2, ~pseudo.sampling.labelled
    squares = variances @ unlabelled
    variances *= influence**2 @ unlabelled / squares if squares else 0
    variances[rows] += weight**2 * model.error_variance
    # A label without an outcome weight, as beyond a bandwidth, still moves the estimate one way through ``m``.
    direction = contrast.copy()
    direction[rows] = np.where(sides(contrast)[rows], own, weight)
    return completed, np.copysign(np.sqrt(variances), direction) if variances.any() else contrast


def correct_outcome(given: AnalysisDesign, design: AnalysisDesign) -> Estimate:
    """``given`` holds all the predictions; in ``design`` only the outcome is still predicted."""
    labelled = require_labels(design.rows)
    naive = _naive(design)
    model = model_labels(design, labelled, naive, {})
    pseudo = pseudo_outcome(design, model, naive)
    corrected = replace(design, outcome=pseudo.values)
    fit = design.plan.estimator.fit(corrected)
    seen = label_errors(design, pseudo)
    found = _with_label_intervals(corrected, fit, pseudo, _noise(pseudo, seen))

    def redo(other: LabelModel) -> Interval:
        changed = pseudo_outcome(design, other, naive)
        brief = replace(design, outcome=changed.values, brief=True)
        return _with_label_intervals(brief, _refitted(brief, fit, corrected.outcome), changed).interval

    if not design.brief:
        listed = _with_few_labels(found.interval, corrected, fit, pseudo)
        found = replace(found, interval=with_label_rules(listed, model, redo))

    by_period = set(pseudo.probability.varies_with) == {"period"}
    poolable = (
        design.plan.estimator.parametric
        and design.fixed_effects.size
        and (by_period or (pseudo.recalibration.grouped and not pseudo.probability.varies_with))
    )
    if given.brief and not poolable:
        return _allowing(found, seen)
    alone = labels_alone(design, labelled)
    correction = Correction(
        **describe_labels(model).model_dump(),
        method="ppi",
        nodes=design.plan.corrected,
        rows=len(design),
        r2=1 - np.mean(pseudo.recalibration.held_out**2) / pseudo.truth.var(),
    )
    if poolable and isinstance(alone, Attempt) and (pooled := _pooled(found, alone, labelled, by_period)):
        found = replace(found, interval=pooled[0])
        correction = correction.model_copy(update={"labels_only_weight": pooled[1]})
    return with_comparisons(
        _allowing(found, seen, 1 - (correction.labels_only_weight or 0)),
        given,
        correction,
        labels_only=alone,
        naive=naive if design is given else None,
    )


def _refitted(design: AnalysisDesign, fit: Fit, earlier: np.ndarray) -> Fit:
    """The fit on the design's outcome, given ``fit`` on the (n,) ``earlier`` one.

    Learners are too slow to train again only to size a rule. Their fit is moved to first order, by its outcome weights.
    """
    effect = fit.effect
    if design.plan.estimator.parametric or effect.contrast is None or effect.influence is None:
        return design.plan.estimator.fit(design)
    change = effect.contrast * (design.outcome - earlier)
    moved = replace(
        effect, estimate=effect.estimate + change.sum(), influence=effect.influence + change - change.mean()
    )
    return replace(fit, effect=moved, terms={})


def _with_label_intervals(
    corrected: AnalysisDesign, fit: Fit, pseudo: PseudoOutcome, noise: Noise | None = None
) -> Estimate:
    """The estimator's ``fit`` on the pseudo-outcome, with intervals that allow for the labels."""
    completed = replace(
        fit,
        effect=_completed(pseudo, fit.effect),
        terms={name: _completed(pseudo, term) for name, term in fit.terms.items()},
        labels=LabelSample(pseudo.sampling.labelled, pseudo.sampling.blocks),
        adjustments=(),
    )
    found = with_intervals(corrected, completed, noise)
    if fit.adjustments and not corrected.brief:
        # The estimator's results without its rules know nothing of the labels, so the one with them must not either.
        found = replace(
            found, fit_adjustments=measured_rules(corrected, fit, effect_interval(corrected, fit))
        )
    return found


def _with_few_labels(found: Interval, corrected: AnalysisDesign, fit: Fit, pseudo: PseudoOutcome) -> Interval:
    """List the change from the midway residuals to the held-out ones, where it was made."""
    if not pseudo.recalibration.few:
        return found
    midway = replace(pseudo, recalibration=replace(pseudo.recalibration, few=False))
    without = _with_label_intervals(replace(corrected, brief=True), replace(fit, terms={}), midway).interval
    description = f"With only {len(pseudo.truth)} labels, each one's error was taken from a fit without it."
    listed = adjusted(replace(without, adjustments=()), found, "few-labels", description).adjustments
    return replace(found, adjustments=(*listed, *found.adjustments))


def _naive(design: AnalysisDesign) -> Fit | None:
    try:
        return design.plan.estimator.fit(replace(design, brief=True))
    except StudyError:  # a logit refuses a constant prediction, say; a fault of the design is raised later
        return None


def _true_outcome(design: AnalysisDesign, labelled: np.ndarray) -> np.ndarray:
    """(labels,). The outcome's term is taken of them, so that `log(wealth)` is corrected on the log scale."""
    rows, term, at = design.rows, design.plan.formula.outcome, design.plan.at("formula")
    frame = rows.frame[list(variables(term))]
    frame = frame.assign(**{name: own.values for name, own in rows.labels.items() if name in frame})
    truth = term_values(term, frame[labelled], at)
    if np.ptp(truth) == 0:
        raise invalid_data(
            f"`{show(term)}` is {truth[0]:g} in all {len(truth):,} labelled rows",
            "They show nothing of how it varies, or of how the predictions err. Add labels, or check `where`.",
            at,
        )
    return truth


def pseudo_outcome(design: AnalysisDesign, model: LabelModel, naive: Fit | None) -> PseudoOutcome:
    """``naive`` is the fit on the predictions, whose outcome weights show which groups the estimator absorbs."""
    covariates, sampling = model.covariates, model.sampling
    truth = _true_outcome(design, sampling.labelled)
    contrast = None if naive is None else naive.effect.contrast
    groupings = [GroupEffect(codes, _absorbed(codes, contrast)) for codes in covariates.groups]
    weights = (design.row_weights / model.probability.values)[sampling.rows]
    rng = stream(design.rows.seed, "recalibrate")
    recalibration = recalibrate(truth, covariates.basis, groupings, sampling, weights, rng)
    return PseudoOutcome(truth, sampling, model.probability, recalibration)


def _absorbed(codes: np.ndarray, contrast: np.ndarray | None) -> bool:
    return contrast is not None and np.abs(np.bincount(codes, contrast)).sum() < 1e-4 * np.abs(contrast).sum()


def _completed(pseudo: PseudoOutcome, effect: Effect) -> Effect:
    if effect.influence is None or effect.contrast is None:
        return effect
    influence, spread = complete_influence(pseudo, effect.influence, effect.contrast)
    return replace(effect, influence=influence, spread=spread)


def label_errors(design: AnalysisDesign, pseudo: PseudoOutcome) -> LabelErrors:
    """What the labels showed. The treatment's effect, the controls' and the fixed effects are no part of an error."""
    model, rows, plan = pseudo.recalibration, pseudo.sampling.rows, design.plan
    seen = LabelErrors(rows, pseudo.probability.values, model.held_out)
    if room := two_valued_room(pseudo.truth, model.values):
        return replace(seen, room=room)
    running = [design.columns[plan.strategy.running(plan)]] if plan.strategy.running else []
    regressors = [design.treatment, *running, design.controls]
    net = partial_out([model.values], regressors, design.fixed_effects, design.weights).residuals[:, 0]
    return replace(seen, apart=(net[rows] + pseudo.residual, net))


def _allowing(found: Estimate, seen: LabelErrors, share: float = 1.0) -> Estimate:
    """For missed errors. ``share`` is the pseudo-outcome's in the estimate."""
    fit = found.fit

    def steps(name: str | None) -> Steps:
        contrast = (fit.effect if name is None else fit.terms[name]).contrast
        return seen.steps(contrast if name or contrast is None else share * contrast)

    return with_missed_errors(found, steps)


def _noise(pseudo: PseudoOutcome, seen: LabelErrors) -> Noise:
    model = pseudo.recalibration
    variances = model.values.var() + pseudo.inverse_probability**2 * model.error_variance
    return Noise(np.sqrt(variances) if variances.all() else None, seen.allowance)


def _pooled(
    found: Estimate, alone: Attempt, labelled: np.ndarray, by_period: bool
) -> tuple[Interval, float] | None:
    """The minimum-variance mix with the labels-only estimate, and that one's weight, if it is clearly more precise.

    A label that is alone in its group carries the group's effect into the pseudo-outcome as noise. Where such
    labels are many and the effects large, the labels' own regression, which leaves them out, can be the better.
    So it can where some periods have few labels (``by_period``). There it weights the periods' effects otherwise, so
    the squared gap between the two estimates, beyond its variance, counts as its squared bias.

    Otherwise the weight is a slope fitted with ``ν`` degrees of freedom. That understates the variance by ``(ν - 1)/ν``
    and raises it by ``(ν - 1)/(ν - 2)``, so it is multiplied by ``ν/(ν - 2)``. If no gain is left, the weight is 1.
    """
    design, ours, theirs = found.design, found.interval, alone.interval
    if (fewest := min(ours.df, theirs.df)) <= 2 or not ours.std_error * theirs.std_error:
        return None
    assert found.fit.effect.influence is not None and alone.fit.effect.influence is not None
    layout, dependence = design.layout, design.plan.spec.dependence
    if dependence == "auto" and not layout.located.any() and found.fit.labels:
        layout = with_label_blocks(layout, found.fit.labels.blocks)
    groups = variance_groups(layout, dependence)
    codes = max(design.fixed_effects.T, key=np.max) if groups is None else groups[:, 0]
    first = np.bincount(codes, found.fit.effect.influence)
    second = np.bincount(codes, on_all_rows(labelled, alone.fit.effect.influence))
    covariance = (
        first @ second / np.sqrt((first @ first) * (second @ second)) * ours.std_error * theirs.std_error
    )
    gap_variance = ours.std_error**2 + theirs.std_error**2 - 2 * covariance
    if by_period:
        gap_variance = max(gap_variance, (theirs.estimate - ours.estimate) ** 2)
    weight = (
        float(np.clip((ours.std_error**2 - covariance) / gap_variance, 0, 1)) if gap_variance > 0 else 0.0
    )
    variance = ours.std_error**2 - 2 * weight * (ours.std_error**2 - covariance) + weight**2 * gap_variance
    if not by_period:
        variance *= fewest / (fewest - 2)
        if variance > theirs.std_error**2:
            weight, variance = 1.0, theirs.std_error**2
    if variance > _WORTH_POOLING * ours.std_error**2:
        return None
    estimate = ours.estimate + weight * (theirs.estimate - ours.estimate)
    df = 1 / ((1 - weight) / ours.df + weight / theirs.df)
    pooled = t_interval(estimate, np.sqrt(variance), df, design.plan.spec.level, ours.method)
    description = (
        f"The corrected estimate was pooled with the labels-only one, which got a weight of {weight:.2f}, since that "
        f"cut the variance by {1 - variance / ours.std_error**2:.0%}."
    )
    return adjusted(ours, pooled, "pooled-with-labels", description), weight
