"""studyspec's own variant of cross-fitted augmented inverse probability weighting (AIPW).

For an outcome Y, a 0/1 treatment D, controls and image features X, and survey weights w:

1. A learner predicts D from X out of fold, and a logit of D on that prediction's logit calibrates it. That is the
   propensity score e. It is clipped to ``[p / 50, 1 - (1 - p) / 50]``, where p is the treated share.
2. The learner predicts Y in each arm out of fold: m0 and m1.
3. The weights are ``w / e`` for the treated and ``w / (1 - e)`` for the rest, times e for the `att`. Scaled to sum to
   1 over the treated and to -1 over the rest, they are the shares s.
4. Least squares on the whole sample, under w, fits ``Y = μ(D, X) + ε``. The controls, ``logit(e)``, m0 and m1 have a
   slope in each arm. The sieve, the forward-selected terms and the fixed effects have one for both.
5. The estimate is ``Σ t (μ(1, X) - μ(0, X)) + Σ s ε``, where t is w, times D for the `att`, scaled to sum to 1.

Robins, Rotnitzky and Zhao (1994) put parametric models in step 5. DoubleML's interactive regression model (IRM;
Chernozhukov et al. 2018) puts m0 and m1 themselves there, with weights that are by default neither normalised nor
calibrated. Step 4 is ours: a penalised learner shrinks the confounder in e and m alike, and least squares removes
what that leaves. It is not cross-fitted, so their theorems do not cover it, and its coverage is known by simulation.

`ipw` and `matching` share steps 4 and 5, whose algebra is in `augmented.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logit

from studyspec.analysis.design import Design
from studyspec.analysis.fit import Fit, Nuisances, Rule
from studyspec.errors import invalid_data
from studyspec.estimators.adjusted.augmented import Baseline, OutcomeModel, augmented, baseline
from studyspec.estimators.adjusted.balance import balance
from studyspec.estimators.adjusted.forward_selection import Selection, selected_terms, selection_rules
from studyspec.estimators.adjusted.nuisance import cross_fitting, predict_arms
from studyspec.estimators.adjusted.propensity import (
    Exclusions,
    absorbed_groups,
    inverse_weights,
    overlap,
    propensity,
    propensity_rules,
    require_both_arms,
    signed_shares,
    target_weights,
    unsupported,
)
from studyspec.estimators.adjusted.results import Procedure
from studyspec.estimators.adjusted.sieve import (
    MOST_GROUPS,
    build_sieve,
    decomposed_components,
    fold_noise_rule,
    without_fold_noise,
)
from studyspec.results.record import Entries, keyed
from studyspec.wording import counted

_LARGEST_WEIGHT = 50
"""No row's inverse propensity weight is more than this many times what it would be in an experiment."""
_ROWS_FOR_A_SLOPE = 10
_ROWS_FOR_A_GROUP = 10


@dataclass(frozen=True)
class Weighting:
    """(n,) weights that make each arm resemble the target population, and the rows that they leave out."""

    weights: np.ndarray
    excluded: Exclusions
    capped: int = 0
    """How many of the weights the clipping of the propensity scores lowered."""


Weigh = Callable[[np.ndarray, np.ndarray], Weighting]
"""From the (n,) propensity scores, as estimated and as clipped."""


def fit(design: Design) -> Fit:
    require_learnable_groups(design)
    return weighted_regression(design, partial(inverse_weighting, design), outcome_model=True)


def inverse_weighting(design: Design, scores: np.ndarray, clipped: np.ndarray) -> Weighting:
    """Step 3, without the rows that `trim` leaves out."""
    excluded = unsupported(design, scores)
    kept = require_both_arms(design, excluded)
    weights = inverse_weights(design, clipped, kept)
    far_side = np.where(
        design.treatment == 1, (scores < clipped) & (design.estimand != "att"), scores > clipped
    )
    return Weighting(weights, excluded, int(np.count_nonzero(kept & far_side)))


def clipped_propensity(design: Design, scores: np.ndarray) -> np.ndarray:
    """(n,) learned scores, kept from 0 and 1. Beyond the bounds, the outcome model carries the comparison."""
    return scores if design.randomized else scores.clip(*_clipping_bounds(design))


def _clipping_bounds(design: Design) -> tuple[float, float]:
    share = float(np.average(design.treatment, weights=design.weights))
    return share / _LARGEST_WEIGHT, 1 - (1 - share) / _LARGEST_WEIGHT


def weighted_regression(design: Design, weigh: Weigh, *, outcome_model: bool) -> Fit:
    """Steps 1 to 5, under the weights of ``weigh``.

    Without an ``outcome_model``, no regressor depends on the outcome: step 4 then only calibrates the weights, so
    that they balance the controls and the sieve exactly.
    """
    require_both_arms(design, {})
    scores = propensity(design)
    clipped = clipped_propensity(design, scores)
    weighting = weigh(scores, clipped)
    kept = require_both_arms(design, weighting.excluded)
    nuisances, predictions, selection = Nuisances(scores), [], None
    if outcome_model:
        predictions = predict_arms(design)
        nuisances = Nuisances(scores, outcome_untreated=predictions[0], outcome_treated=predictions[1])
        selection = selected_terms(design)
    base = _baseline(design, kept)

    def final(weighting: Weighting, index: np.ndarray | None, selected: Selection | None) -> Fit:
        rows = require_both_arms(design, weighting.excluded)
        model = _outcome_model(design, rows, weighting.weights, index, predictions, selected)
        return augmented(design, base if np.array_equal(rows, kept) else _baseline(design, rows), model)

    def with_scores(scores: np.ndarray, *, clip: bool = True) -> Fit:
        clipped = clipped_propensity(design, scores) if clip else scores
        return final(weigh(scores, clipped), _index(design, clipped), selection)

    index = _index(design, clipped)
    found = final(weighting, index, selection)
    rules = propensity_rules(design, with_scores)
    if count := int(np.count_nonzero(scores != clipped)):
        rules.append(
            _clipping_rule(design, count, weighting.capped, partial(with_scores, scores, clip=False))
        )
    if index is not None and not np.array_equal(index, whole := _logit(clipped)):
        rules.append(fold_noise_rule(partial(final, weighting, whole, selection)))
    if selection:
        rules += selection_rules(design, selection, partial(final, weighting, index, None))
    procedure: Procedure = "outcome-regression" if outcome_model else "calibrated-weights"
    return replace(
        found,
        diagnostics=weighting_diagnostics(design, procedure, scores, weighting.weights, kept),
        excluded=weighting.excluded,
        nuisances=nuisances,
        adjustments=(*rules, *found.adjustments),
    )


def _slopes(design: Design, kept: np.ndarray) -> int:
    """How many slopes of its own the smaller arm can bear."""
    return int(min(np.count_nonzero(design.treatment[kept] == arm) for arm in (0, 1))) // _ROWS_FOR_A_SLOPE


def _controls_moderate(design: Design, kept: np.ndarray) -> bool:
    return design.controls.shape[1] < _slopes(design, kept)


def _baseline(design: Design, kept: np.ndarray) -> Baseline:
    """The controls, the sieve and the fixed effects."""
    sieve, groups = build_sieve(design), absorbed_groups(design)
    columns = [design.controls, sieve.curves]
    if kept.all() and sieve.components.size:
        return baseline(design, kept, groups, columns, decomposed_components(design))
    return baseline(design, kept, groups, [*columns, sieve.components])


def _logit(scores: np.ndarray) -> np.ndarray:
    return logit(scores.clip(1e-9, 1 - 1e-9))


def _index(design: Design, scores: np.ndarray) -> np.ndarray | None:
    """(n,) the logit of a learned propensity score, as a regressor."""
    if design.randomized:
        return None
    return without_fold_noise(design, _logit(scores)[:, None], design.treatment[:, None])[:, 0]


def _outcome_model(
    design: Design,
    kept: np.ndarray,
    weights: np.ndarray,
    index: np.ndarray | None,
    predictions: list[np.ndarray],
    selected: Selection | None,
) -> OutcomeModel:
    """Step 4. An arm that is too small for slopes of its own shares the other's, and gets no predictions."""
    moderators = list(design.controls.T) if _controls_moderate(design, kept) else []
    if moderators and selected:
        moderators += selected.rules
    common, separate = [selected.columns] if selected else [], _slopes(design, kept) > 0
    if index is not None:
        (moderators if separate else common).append(index)
    return OutcomeModel(
        target_weights(design),
        signed_shares(design.treatment, weights),
        common,
        moderators,
        predictions if separate and build_sieve(design).inputs.size else [],
    )


def _clipping_rule(design: Design, clipped: int, capped: int, without: Callable[[], Fit]) -> Rule:
    low, high = _clipping_bounds(design)
    text = (
        f"The propensity scores of {counted(clipped, 'row')} were clipped to between {low:.3g} and {high:.4g}"
    )
    if not capped:
        return Rule("clipped-propensities", f"{text}.", without)
    cap = f"which capped {counted(capped, 'weight')} at {_LARGEST_WEIGHT} times the arm's usual one"
    return Rule("capped-weights", f"{text}, {cap}.", without)


def weighting_diagnostics(
    design: Design, procedure: Procedure, scores: np.ndarray, weights: np.ndarray, kept: np.ndarray
) -> Entries:
    if design.brief:
        return {}
    return keyed(
        cross_fitting(design, procedure), overlap(design, scores, weights, kept), balance(design, weights)
    )


def require_learnable_groups(design: Design) -> None:
    levels = int((design.fixed_effects.max(axis=0) + 1).sum())
    if not design.randomized and levels > min(MOST_GROUPS, len(design) / _ROWS_FOR_A_GROUP):
        raise invalid_data(
            f"the fixed effects have {levels:,} groups in {len(design):,} rows, too many to learn each one's "
            "chance of treatment",
            f"The `{design.estimand}` needs that chance. Use coarser groups; or `estimator: matching`, which "
            "compares within groups; or `estimator: dml` for the `coefficient`.",
            design.at("formula"),
        )
