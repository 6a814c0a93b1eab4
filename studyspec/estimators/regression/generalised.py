"""Logit and Poisson regression with fixed effects, by quasi-maximum likelihood."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from studyspec.analysis.design import Design
from studyspec.analysis.fit import Fit, LastRegression, Rule
from studyspec.errors import StudyError, invalid_data, located
from studyspec.estimators.regression.coefficients import INTERCEPT, intercept
from studyspec.estimators.regression.results import IncidentalBias
from studyspec.results.record import keyed
from studyspec.spec.syntax import Variable
from studyspec.stats.effect import Effect
from studyspec.stats.layout import as_columns, compact, group_sums
from studyspec.stats.linear.fixed_effects import rows_kept, uninformative
from studyspec.stats.linear.glm import Absorbed, fit_glm
from studyspec.stats.linear.least_squares import on_all_rows

_NEGLIGIBLE_BIAS = 0.2
"""In standard errors. With more bias than this, groups too small for a first-order correction are refused."""
_SMALLEST_GROUPS = 6


@dataclass(frozen=True)
class _Model:
    """The informative rows of a design."""

    outcome: np.ndarray
    wanted: dict[str, np.ndarray]
    controls: np.ndarray
    groups: np.ndarray
    weights: np.ndarray
    offset: np.ndarray


def fit_generalised(
    design: Design, wanted: dict[str, np.ndarray], controls: np.ndarray, offset: np.ndarray
) -> Fit:
    """The coefficients of the (n,) ``wanted`` columns, given (n, k) controls, the fixed effects and an (n,) offset."""
    is_logit = design.settings.family == "logit"
    require_range(design, is_logit)
    lost = uninformative(design.fixed_effects, _without_information(design.outcome, is_logit))
    kept = ~lost
    if not kept.any():
        raise _no_solution(design)
    rows, groups = kept if lost.any() else slice(None), design.fixed_effects
    model = _Model(
        design.outcome[rows],
        {name: column[rows] for name, column in wanted.items()},
        controls[rows],
        as_columns([compact(codes[kept]) for codes in groups.T], kept.sum()) if lost.any() else groups,
        design.row_weights[rows],
        offset[rows],
    )
    slopes, contrasts, mean, regressors = _solve(design, model, is_logit)
    residual, bias = model.outcome - mean, np.zeros(len(slopes))
    if is_logit and model.groups.shape[1]:
        bias = _incidental_bias(design, model, contrasts, mean)
    effect, *terms = (
        Effect(float(slope), on_all_rows(kept, contrast * residual), on_all_rows(kept, contrast))
        for slope, contrast in zip(slopes - bias, contrasts, strict=True)
    )
    named = dict(zip(list(wanted)[1:], terms, strict=True))
    if design.settings.coefficients and not model.groups.shape[1]:
        bounded = mean.clip(1e-300, 1 - 1e-16 if is_logit else None)
        index, curvature = (logit(bounded), mean * (1 - mean)) if is_logit else (np.log(bounded), mean)
        columns = list(wanted.values())
        named[INTERCEPT] = intercept(
            index - offset, residual, model.weights, curvature, columns, [effect, *terms]
        )
    fit = Fit(
        effect,
        named,
        excluded={"in a fixed effect's group that says nothing of the effect": lost} if lost.any() else {},
        regression=LastRegression(on_all_rows(kept, regressors)),
    )
    if not bias.any():
        return fit
    description = (
        f"The incidental-parameter bias from fitting {int((model.groups.max(axis=0) + 1).sum()):,} fixed effects to "
        f"{len(mean):,} rows was subtracted from the logit's coefficient (Fernández-Val and Weidner 2016)."
    )
    rule = Rule("incidental-parameter-bias", description, replace(effect, estimate=float(slopes[0])))
    return replace(fit, diagnostics=keyed(IncidentalBias(removed=float(bias[0]))), adjustments=(rule,))


def _solve(
    design: Design, model: _Model, is_logit: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The (m,) coefficients, their (m, n) contrasts, the fitted means and the absorbed regressors."""
    with located(design.at("formula")):
        fit = fit_glm(
            np.column_stack(list(model.wanted.values())),
            model.outcome,
            model.weights,
            family="logit" if is_logit else "poisson",
            offset=model.offset,
            absorbed=Absorbed(model.controls, model.groups, list(model.wanted)),
        )
    if fit.contrasts is None or fit.regressors is None:
        raise _no_solution(design)
    return fit.coefficients, fit.contrasts, fit.mean, fit.regressors


def _incidental_bias(design: Design, model: _Model, contrasts: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The (m,) first-order bias from estimating an effect for each group (Fernández-Val and Weidner 2016).

    With fitted probabilities p, weights w and contrasts c, each group g of each fixed effect adds
    -½ Var(α̂_g) Σ c p (1 - p)(1 - 2p), where Var(α̂_g) = Σ w² p (1 - p) / (Σ w p (1 - p))² over the group's rows.
    """
    curvature, bias = mean * (1 - mean), np.zeros(len(contrasts))
    for codes in model.groups.T:
        information = np.bincount(codes, model.weights * curvature)
        variance = np.bincount(codes, model.weights**2 * curvature) / information.clip(min=1e-12) ** 2
        bias -= variance @ group_sums(codes, (contrasts * curvature * (1 - 2 * mean)).T) / 2
    matters = abs(bias[0]) >= _NEGLIGIBLE_BIAS * np.sqrt(contrasts[0] ** 2 @ curvature)
    if matters and (size := len(mean) / (model.groups.max() + 1)) < _SMALLEST_GROUPS:
        raise invalid_data(
            f"a logit cannot have a fixed effect for groups of about {size:.1f} rows",
            "Each group's effect is so noisy that it inflates the coefficient, to double with two rows a group.\n"
            "Remove `family`, or use `poisson`: neither has this bias.",
            design.at("family"),
        )
    return bias


def _without_information(
    outcome: np.ndarray, is_logit: bool
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Marks the groups of one row, and those whose outcomes are all zero or, for a logit, all one."""
    not_zero, not_one = outcome != 0, outcome != 1

    def is_lost(codes: np.ndarray, kept: np.ndarray) -> np.ndarray:
        lost = (rows_kept(codes, kept) == 1) | (rows_kept(codes, kept & not_zero) == 0)
        return lost | (rows_kept(codes, kept & not_one) == 0) if is_logit else lost

    return is_lost


def require_range(design: Design, is_logit: bool) -> None:
    """Of a corrected outcome it is the labels that must be in range: a pseudo-outcome may lie anywhere."""
    names, values = design.names, design.outcome
    if names.outcome_node in design.labels:
        if design.formula.outcome != Variable(names.outcome_node):
            return
        values = design.labels[names.outcome_node]
    if (unfit := (values < 0) | ((values > 1) & is_logit)).any():
        raise invalid_data(
            f"`{names.outcome}` is {'outside 0 to 1' if is_logit else 'negative'} in {design.name_rows(unfit)}",
            "A `logit` regression is for shares and 0/1 outcomes, and `poisson` for counts and amounts.",
            design.at("family"),
        )


def _no_solution(design: Design) -> StudyError:
    cause = (
        "The corrected outcome is out of range on average in some group, as happens with few labels."
        if design.names.outcome_node in design.labels
        else "The outcome never varies in one arm, or the terms predict it perfectly."
    )
    return invalid_data(
        f"the `{design.settings.family}` coefficient of `{design.names.treatment}` has no finite estimate",
        f"{cause}\nRemove `family` to estimate a difference in means, which always exists.",
        design.at("family"),
    )
