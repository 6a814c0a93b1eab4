"""studyspec's own variant of double machine learning, for the partially linear model ``Y = θ D + g(X) + ε``.

Chernozhukov et al. (2018) regress ``Y - E[Y | X]`` on ``D - E[D | X]``, with both expectations predicted out of fold.
Here that last regression also holds, unpenalised and on the whole sample, the controls, the predictions themselves,
the sieve and the forward-selected terms. With instruments it is two-stage least squares on the same regressors. For
the `ate` of a dose, the slope may vary with the controls, and is averaged over the rows. The `ate` or `att` of a 0/1
treatment is left to `aipw`.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from studyspec.analysis.cache import cached
from studyspec.analysis.design import Design, NuisanceInputs, Regressors
from studyspec.analysis.fit import Fit, Nuisances, Rule
from studyspec.data.values import is_binary
from studyspec.errors import located
from studyspec.estimators.adjusted.augmented import Baseline, OutcomeModel, augmented, baseline
from studyspec.estimators.adjusted.forward_selection import Selection, selected_terms, selection_rules
from studyspec.estimators.adjusted.nuisance import at_learner, cross_fitting, out_of_fold, predict
from studyspec.estimators.adjusted.propensity import propensity, propensity_rules
from studyspec.estimators.adjusted.sieve import (
    build_sieve,
    decomposed_components,
    fold_noise_rule,
    without_fold_noise,
)
from studyspec.estimators.regression.instrumented import fit_instrumented
from studyspec.results.record import keyed
from studyspec.stats.linear.fixed_effects import absorb, lone_rows
from studyspec.stats.linear.least_squares import partial_out, require_variation

_ROWS_FOR_A_SLOPE = 40


def fit(design: Design) -> Fit:
    weights, groups = design.row_weights, design.fixed_effects
    learned = predicted_treatment(design)
    # The learner sees the outcome less a first guess at the effect, so that a large effect does not drown the rest.
    first = partial_out([design.outcome, design.treatment], [design.controls, learned], groups, weights)
    with located(design.at("formula")):
        require_variation(first.scaled[:, 1:], weights, [design.names.treatment])
    outcome, treatment = first.residuals.T
    guess = (weights * treatment) @ outcome / ((weights * treatment) @ treatment)
    prediction = predict(design, _within(design, design.outcome - guess * design.treatment), "outcome")
    selection = selected_terms(design)

    if design.instruments.shape[1]:
        final = partial(_two_stage, design, prediction)
    else:
        fixed = [design.controls, build_sieve(design).curves]
        base = baseline(design, np.ones(len(design), bool), groups, fixed, decomposed_components(design))
        final = partial(_partially_linear, design, base, prediction)
    targets = np.column_stack([design.treatment, design.instruments])
    expected = without_fold_noise(design, learned, targets)
    found = final(expected, selection)

    def with_scores(scores: np.ndarray) -> Fit:
        return final(without_fold_noise(design, scores[:, None], targets), selection)

    rules = propensity_rules(design, with_scores) if _has_propensity(design) else []
    if not np.array_equal(expected, learned):
        rules.append(fold_noise_rule(partial(final, learned, selection)))
    rules += selection_rules(design, selection, partial(final, expected, Selection(selection.columns[:, :0])))
    scores = learned[:, 0] if _has_propensity(design) else None
    return replace(
        found,
        diagnostics={} if design.brief else keyed(cross_fitting(design)),
        excluded=lone_rows(groups),
        nuisances=Nuisances(scores, treatment=learned[:, 0], outcome=prediction + guess * learned[:, 0]),
        adjustments=(*rules, *found.adjustments),
    )


def _partially_linear(
    design: Design, base: Baseline, prediction: np.ndarray, expected: np.ndarray, selected: Selection
) -> Fit:
    """From the outcome's (n,) prediction, the treatment's (n, 1), and the selected terms."""
    common, moderators = [expected, selected.columns], []
    if design.estimand == "ate":
        columns = [expected[:, 0], *design.controls.T, *build_sieve(design).leading.T[:3], *selected.rules]
        moderators = columns if len(columns) <= len(design) // _ROWS_FOR_A_SLOPE else columns[:1]
        common.append(expected * np.column_stack(moderators))
    dose = _within(design, design.treatment) - expected[:, 0]
    model = OutcomeModel(design.row_weights, np.zeros(len(design)), common, moderators, [prediction], dose)
    return augmented(design, base, model)


def _two_stage(design: Design, prediction: np.ndarray, expected: np.ndarray, selected: Selection) -> Fit:
    """The same, with (n, 1 + m) predictions of the treatment and the instruments."""
    weights, groups, components = design.row_weights, design.fixed_effects, decomposed_components(design)
    common = [design.controls, expected, build_sieve(design).curves, selected.columns]

    def given(controls: list[np.ndarray]) -> Fit:
        wanted = {design.names.treatment: design.treatment}
        return replace(fit_instrumented(design, wanted, controls, after=components)[0], estimator=None)

    # Whether the prediction helps is judged as in the other models, on the outcome net of the treatment.
    net = partial_out(
        [design.outcome, prediction], [*common, design.treatment], groups, weights, after=components
    )
    if (weights * net.residuals[:, 0]) @ net.residuals[:, 1] > 0:
        return given([*common, prediction])
    description = (
        "The final regression left out the outcome's out-of-fold prediction, for want of a positive slope."
    )
    rule = Rule("dropped-predictions", description, partial(given, [*common, prediction]))
    found = given(common)
    return replace(found, adjustments=(rule, *found.adjustments))


def predicted_treatment(design: Design) -> np.ndarray:
    """(n, 1 + m) out-of-fold predictions of the treatment and the instruments, net of any fixed effects."""
    if _has_propensity(design):
        return propensity(design)[:, None]
    with at_learner(design):
        return _predicted_treatment(design.nuisance_inputs)


@cached
def _predicted_treatment(inputs: NuisanceInputs) -> np.ndarray:
    columns = [inputs.treatment, *inputs.instruments.T]
    binary = [is_binary(column) and not inputs.fixed_effects.shape[1] for column in columns]
    targets = np.column_stack([_within(inputs, column) for column in columns])
    return out_of_fold(inputs, targets, "treatment", binary=binary)


def _has_propensity(design: Design) -> bool:
    plain = not design.instruments.shape[1] and not design.fixed_effects.shape[1]
    return plain and is_binary(design.treatment)


def _within(design: Regressors, column: np.ndarray) -> np.ndarray:
    """(n,) less its fixed effects."""
    if not design.fixed_effects.shape[1]:
        return column
    scale = column.std() or 1.0
    return absorb(column[:, None] / scale, design.fixed_effects, design.row_weights)[:, 0] * scale
