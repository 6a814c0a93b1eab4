"""The two-view estimate: proximal two-stage least squares (Tchetgen Tchetgen et al. 2020) on the halves of a patch.

Let W and Z be the features of the two halves. Given the confounder U and the controls X, suppose that their noises are
independent of each other, of the treatment D and of the outcome Y. Then a bridge function h with
``E[Y - h(W, D, X) | Z, D, X] = 0`` has the effect of D as its own. Its use on halves, and these steps, are ours:

1. Each half is reduced to two scores: what it shows of the outcome, and what it shows of the treatment.
2. h is linear in D, X, the sieve of X and W's outcome score. For an average effect it also has D times that score
   and X, centred on the target population. The instruments are the same terms, with Z's treatment score.
3. The halves are also swapped, and both sets of equations are solved together by Fuller's (1977) estimator.

A score holds some irrelevant ground by chance. The halves agree in that too, so it would pass for the confounder if
one score served on both sides. The errors of the two scores are uncorrelated, and the bias is their product.
"""

from dataclasses import replace

import numpy as np

from studyspec.analysis.cache import Cache
from studyspec.analysis.design import Design
from studyspec.analysis.fit import Fit, LastRegression
from studyspec.estimators.adjusted.propensity import target_weights
from studyspec.estimators.adjusted.sieve import build_sieve
from studyspec.estimators.two_views.scores import scorer
from studyspec.stats.effect import Effect
from studyspec.stats.linear.least_squares import Partialled, least_squares, partial_out, row_leverage

VIEWS = "two views"
"""In a design's ``extras``: (n, 2, p) the features of the halves."""
_ROWS_FOR_A_SLOPE = 40


def fit(design: Design, cache: Cache | None = None, *, doubled: bool = False) -> Fit:
    """``design.features`` are only those of the proxies that have no views. They are adjusted for as controls.

    With ``doubled`` the effect is ``2θ₂ - θ₁``, where θ₂ is the two-view estimate, and θ₁ is the same with each
    half's scores replaced by the mean of both, as if they had no noise. Fits that share a ``cache`` share the work
    on the features.
    """
    sieve, fixed_effects, weights = build_sieve(design), design.fixed_effects, design.row_weights
    known = partial_out([], [design.controls, sieve.curves, sieve.components], fixed_effects, weights)
    score = (Cache() if cache is None else cache).get(
        scorer, design.extras[VIEWS], known, fixed_effects, weights, design.layout, design.seed
    )
    outcome, treatment = _net(design, known, [design.outcome, design.treatment]).T
    scores, controls = score(outcome, treatment), _moderating_controls(design, known)
    effect, regressors = _bridge(design, known, outcome, scores, controls)
    if doubled:
        whole = _bridge(design, known, outcome, (scores + scores[::-1]) / 2, controls)[0]
        parts = ("estimate", "influence", "contrast", "modelled")
        effect = replace(effect, **{part: 2 * getattr(effect, part) - getattr(whole, part) for part in parts})
    return Fit(effect, regression=LastRegression(regressors, known.basis))


def _net(design: Design, known: Partialled, columns: list[np.ndarray]) -> np.ndarray:
    """(n, t) the columns less what the controls and the fixed effects explain."""
    return partial_out(columns, [], design.fixed_effects, design.row_weights, after=known).residuals


def _moderating_controls(design: Design, known: Partialled) -> list[np.ndarray] | None:
    """The controls whose slopes may differ between the arms, or None if the effect is taken to be constant."""
    if design.estimand not in ("ate", "att"):
        return None
    if design.controls.shape[1] > len(design) // _ROWS_FOR_A_SLOPE:
        return []
    products = [design.treatment, design.controls * design.treatment[:, None]]
    dropped = partial_out([], products, design.fixed_effects, design.row_weights, after=known).dropped
    return list(design.controls.T[~dropped[1:]])


def _bridge(
    design: Design,
    known: Partialled,
    outcome: np.ndarray,
    scores: np.ndarray,
    controls: list[np.ndarray] | None,
) -> tuple[Effect, np.ndarray]:
    """Steps 2 and 3, for the (n,) net outcome and (2, n, 2) scores. With the effect come the regressors.

    The rows are stacked twice, first with the left half as W and then with the right.
    """
    weights, dose, rows = design.row_weights, design.treatment, len(design)
    both, target = np.tile(weights, 2), target_weights(design) / target_weights(design).sum()

    def moderators(score: np.ndarray) -> list[np.ndarray]:
        return [] if controls is None else [column - target @ column for column in (score, *controls)]

    def stacked(halves: np.ndarray) -> np.ndarray:
        terms = ([dose, *(dose * column for column in moderators(score)), score] for score in halves)
        return np.vstack([_net(design, known, each) for each in terms])

    terms = stacked(scores[:, :, 0])
    unexplained = partial_out(list(terms.T), stacked(scores[::-1, :, 1]), None, both).residuals
    # Fuller's instruments keep one row's worth of each term, so an image that shows nothing gives no wild slope.
    instruments = terms - (1 - 1 / len(both)) * unexplained
    names = [design.names.treatment, *(f"view term {rank}" for rank in range(1, terms.shape[1]))]
    wanted = dict(zip(names, terms.T, strict=True))
    found = least_squares(np.tile(outcome, 2), wanted, [], None, both, instruments=instruments)
    modelled = np.zeros(rows)
    for slope, column in zip(found.effects[1:], moderators(scores[:, :, 0].mean(axis=0)), strict=False):
        modelled += target * slope.estimate * column
    effect = found.effects[0]
    assert effect.influence is not None and effect.contrast is not None
    influence, contrast = (part.reshape(2, rows).sum(axis=0) for part in (effect.influence, effect.contrast))
    regressors = instruments[:rows] + instruments[rows:]
    basis = partial_out([], regressors, None, weights).basis
    leverage = row_leverage([basis, known.basis], weights, design.fixed_effects)
    return Effect(effect.estimate, influence + modelled, contrast, leverage, modelled=modelled), basis
