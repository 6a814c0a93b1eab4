"""`ppi` for a predicted treatment, control or instrument: predict-then-debias (Kluger et al. 2025).

``θ̂ = θ̂_labels + ω (γ̂_all - γ̂_labelled)``, where ``γ̂`` is the estimator on the predictions, in all rows and in the
labelled ones. That difference is zero in expectation however poor the predictions are, and ``ω`` minimises the
variance. The paper bootstraps, with known labelling probabilities. The interval here is studyspec's own: it is from
influence values, which allow for estimated probabilities and for dependence between rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.fit import Fit, LabelSample
from studyspec.analysis.intervals import shortfall, with_intervals
from studyspec.correction.comparisons import (
    Attempt,
    labels_alone,
    on_predictions,
    steps_alone,
    with_comparisons,
)
from studyspec.correction.label_noise import fit_labels
from studyspec.correction.labelling_probability import estimation_effect
from studyspec.correction.labels import (
    LabelModel,
    describe_labels,
    model_labels,
    on_labelled,
    require_labels,
    with_label_rules,
)
from studyspec.correction.missed_errors import (
    LabelErrors,
    Steps,
    has_two_values,
    residuals,
    two_valued_room,
    with_missed_errors,
    wrong_arm_steps,
)
from studyspec.correction.results import Correction
from studyspec.data.values import numbers
from studyspec.errors import StudyError
from studyspec.stats.effect import Effect
from studyspec.stats.linear.least_squares import on_all_rows
from studyspec.stats.variance.interval import Interval


@dataclass(frozen=True)
class _ThreeFits:
    """The two on predictions are None where those have no variation of their own, and so nothing to add."""

    on_labels: Estimate
    everywhere: Fit | None
    """On the predictions of all rows."""
    sampled: Fit | None
    """On the predictions of the labelled rows."""


def predict_then_debias(given: AnalysisDesign, design: AnalysisDesign) -> Estimate:
    """``given`` holds all the predictions; in ``design`` those of fully labelled nodes are replaced."""
    labelled, predicted = require_labels(design.rows), on_predictions(design)
    # From `design`, since a predicted treatment may just have been rounded.
    others = {
        name: numbers(design.rows.frame[name]) for name in design.rows.labels if name != design.plan.outcome
    }
    model = model_labels(predicted, labelled, None, others)
    fits = _three_fits(predicted, model, brief=design.brief)
    found, weight = _combined(replace(predicted, brief=design.brief), model, fits)

    def redo(other: LabelModel) -> Interval:
        ratio = (model.probability.values / other.probability.values)[labelled]
        if predicted.plan.estimator.parametric and (ratio != 1).any():
            return _combined(predicted, other, _three_fits(predicted, other, brief=True))[0].interval
        return _combined(predicted, other, _reweighted(fits, ratio))[0].interval

    if not given.brief:
        found = replace(found, interval=with_label_rules(found.interval, model, redo))
    found = with_missed_errors(found, lambda name: _steps(predicted, model, fits, weight, name))
    if given.brief:
        return found
    base = fits.on_labels
    even = model.probability.known or not model.probability.varies_with
    correction = Correction(
        **describe_labels(model).model_dump(),
        method="predict-then-debias",
        nodes=design.plan.corrected,
        rows=len(design),
        prediction_weight=weight,
    )
    return with_comparisons(
        found,
        given,
        correction,
        labels_only=Attempt(base.design, base.fit, base.interval)
        if even and model.sampling.blocks is None
        else labels_alone(design, labelled),
        naive=fits.everywhere if design is given else None,
    )


def _three_fits(predicted: AnalysisDesign, model: LabelModel, brief: bool) -> _ThreeFits:
    run, labelled, probability = (
        predicted.plan.estimator.fit,
        model.sampling.labelled,
        model.probability.values,
    )
    true = replace(on_labelled(predicted, labelled, probability), brief=brief)
    on_labels = with_intervals(true, fit_labels(true))
    try:
        return _ThreeFits(
            on_labels,
            run(predicted),
            run(on_labelled(predicted, labelled, probability, true=False)),
        )
    except StudyError:
        return _ThreeFits(on_labels, None, None)


def _reweighted(fits: _ThreeFits, ratio: np.ndarray) -> _ThreeFits:
    """To first order, the fits with each label's weight multiplied by its (labels,) ``ratio``."""

    def moved(fit: Fit) -> Fit:
        effect = fit.effect
        assert effect.influence is not None
        influence = effect.influence * ratio
        contrast = None if effect.contrast is None else effect.contrast * ratio
        estimate = effect.estimate + (influence - effect.influence).sum()
        return replace(fit, effect=replace(effect, estimate=estimate, influence=influence, contrast=contrast))

    on_labels = replace(fits.on_labels, fit=moved(fits.on_labels.fit))
    return _ThreeFits(on_labels, fits.everywhere, fits.sampled and moved(fits.sampled))


def _combined(predicted: AnalysisDesign, model: LabelModel, fits: _ThreeFits) -> tuple[Estimate, float]:
    """The debiased estimate, and the weight ``ω`` of the predictions in it."""
    base, everywhere = fits.on_labels, fits.everywhere

    def debiased(name: str | None) -> tuple[Effect, float]:
        others = [fit for fit in (everywhere, fits.sampled) if fit and (name is None or name in fit.terms)]
        own, *parts = (fit.effect if name is None else fit.terms[name] for fit in (base.fit, *others))
        return _debiased(model, shortfall(base.design, base.fit, own), own, *parts)

    effect, weight = debiased(None)
    if smoothing := base.fit.effect.smoothing:
        # Each of the three fits has its own bandwidth, so their biases need not cancel.
        rest = [fit.effect.smoothing for fit in (everywhere, fits.sampled) if fit]
        largest = smoothing.largest + abs(weight) * sum(each.largest for each in rest if each)
        effect = replace(effect, smoothing=replace(smoothing, largest=largest))
    terms = {} if predicted.brief else {name: debiased(name)[0] for name in base.terms}
    fit = Fit(
        effect,
        terms,
        base.diagnostics,
        labels=LabelSample(model.sampling.labelled, model.sampling.blocks),
        estimator=base.fit.estimator,
    )
    if everywhere:
        fit = replace(
            fit, nuisances=everywhere.nuisances, regression=everywhere.regression, weights=everywhere.weights
        )
    rules = tuple(
        rule.model_copy(
            update={"description": f"{rule.description} That was in the fit on the labels alone."}
        )
        for rule in base.fit_adjustments
    )
    return replace(with_intervals(predicted, fit), fit_adjustments=rules), weight


def _debiased(
    model: LabelModel,
    scale: float,
    true: Effect,
    everywhere: Effect | None = None,
    sampled: Effect | None = None,
) -> tuple[Effect, float]:
    """The combined effect, and the weight of the predictions in it. ``scale`` applies to the labels' influence."""
    sampling, labelled = model.sampling, model.sampling.labelled

    def among_all(effect: Effect) -> np.ndarray:
        assert effect.influence is not None
        influence = on_all_rows(labelled, scale * effect.influence)
        return influence + estimation_effect(model.probability, sampling, influence)

    base = among_all(true)
    contrast = on_all_rows(labelled, np.ones(labelled.sum()) if true.contrast is None else true.contrast)
    if everywhere is None or sampled is None or everywhere.influence is None:
        return Effect(true.estimate, base, contrast), 0.0
    difference = everywhere.influence - among_all(sampled)
    weight, held_out = _tuned_weight(base, difference, sampling.blocks)
    influence = base + held_out * difference
    spread = contrast if everywhere.contrast is None else np.where(labelled, contrast, everywhere.contrast)
    for part in (labelled, ~labelled):
        spread[part] *= np.linalg.norm(influence[part]) / (np.linalg.norm(spread[part]) or 1)
    estimate = true.estimate + weight * (everywhere.estimate - sampled.estimate)
    return Effect(estimate, influence, everywhere.contrast, spread=spread), weight


def _steps(
    predicted: AnalysisDesign, model: LabelModel, fits: _ThreeFits, weight: float, name: str | None
) -> Steps:
    """How far a missed error would move the effect, or the term of that name.

    A label's error is its residual on the labels, less ``ω`` times that on the predictions.
    """
    labelled, probability, true = model.sampling.labelled, model.probability.values, fits.on_labels.design
    own, everywhere, sampled = (
        None if fit is None else fit.effect if name is None else fit.terms.get(name)
        for fit in (fits.on_labels.fit, fits.everywhere, fits.sampled)
    )
    if own is None or own.contrast is None:
        return Steps()
    arms = Steps()
    if name is None and true.plan.treatment in true.rows.labels and has_two_values(true.treatment):
        arms = wrong_arm_steps(own, true.treatment, true.row_weights, probability[labelled])
        if len(true.rows.labels) == 1:  # a row in the wrong arm is then the only kind of error
            return arms
    if everywhere is None or everywhere.contrast is None or sampled is None:
        steps = steps_alone(true, own, probability[labelled])
    else:
        room = (
            two_valued_room(true.outcome, predicted.outcome)
            if true.plan.outcome in true.rows.labels
            else None
        )
        errors = residuals(own) - weight * residuals(sampled)
        apart = residuals(own), weight * residuals(everywhere)
        steps = LabelErrors(model.sampling.rows, probability, errors, room, apart).steps(everywhere.contrast)
    return replace(steps, down=max(steps.down, arms.down), up=max(steps.up, arms.up))


def _tuned_weight(
    base: np.ndarray, difference: np.ndarray, blocks: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """The weight that minimises the variance of ``base + weight * difference``, from (n,) influence values.

    With it come (n,) weights that each leave out the row's own block. Influence values made with those do not
    understate the variance for having been tuned.
    """
    codes = np.arange(len(base)) if blocks is None else blocks
    base, difference = np.bincount(codes, base), np.bincount(codes, difference)
    products, squares = base * difference, difference**2
    # Where the difference is only rounding error, as with a constant prediction, the weight is zero.
    total = squares.sum() + 1e-12 * (base @ base) + 1e-300
    without = (products - products.sum()) / np.maximum(total - squares, 1e-12 * total)
    return float(-products.sum() / total), without[codes]
