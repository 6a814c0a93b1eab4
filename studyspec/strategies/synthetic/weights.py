"""Weights on donors and on periods, as Arkhangelsky et al. (2021) choose them."""

from dataclasses import replace

import numpy as np

from studyspec.strategies.synthetic.panel import Panel, Synthesis
from studyspec.strategies.synthetic.simplex import simplex_weights

_NEGLIGIBLE = 1e-6
"""A penalty that only picks one among equally good weights."""
_EXACT = 0.01
"""A misfit below this share of the donors' noise is an exact fit."""


def weigh_donors(panel: Panel, differences: bool) -> Synthesis:
    """Each cohort's mean is matched by a convex mix of the never treated.

    With y the cohort's mean outcome and Y the donors' in the T periods before treatment, the unit weights ω lie on
    the simplex and minimise ‖c + Yω - y‖² + ζ² T ‖ω‖². Synthetic control has no intercept c and a negligible ζ.
    With ``differences`` it is synthetic DiD: ζ is the standard deviation of the donors' first differences times
    (treated units × later periods)^¼, and time weights λ make the earlier periods resemble the later ones.

    Each covariate counts as one more period of the match, once it is scaled to the spread of the outcome between
    donors (Ben-Michael et al. 2021). Of the later periods, the weights see only those that were registered.
    """
    donors, treated, starts = (
        panel.outcomes[~panel.treated],
        panel.outcomes[panel.treated],
        panel.start[panel.treated],
    )
    count = donors.shape[1]
    untreated, of_donors, of_periods = np.empty_like(treated), np.zeros(len(panel.start)), np.zeros(count)
    covariates = np.empty((len(panel.start), 0)) if panel.covariates is None else panel.covariates
    unrepaired = np.empty_like(treated)
    for start in np.unique(starts):
        own = starts == start
        end = max(panel.registered or count, start + 1)
        wanted = covariates[~panel.treated] - covariates[panel.treated][own].mean(axis=0)
        on_donors, on_periods, solved = _weights(donors[:, :end], treated[own], wanted, start, differences)
        for imputed, path in ((untreated, on_donors @ donors), (unrepaired, solved @ donors)):
            imputed[own] = path + ((treated[own] - path)[:, :start] @ on_periods)[:, None]
        share = own.sum() * (end - start) / (np.maximum(panel.registered or count, starts + 1) - starts).sum()
        of_donors[~panel.treated] += share * on_donors
        of_periods[:start] += share * on_periods
    repaired = not np.array_equal(untreated, unrepaired)
    return Synthesis(
        untreated, of_donors, of_periods if differences else None, unrepaired if repaired else None
    )


def match_changes(panel: Panel) -> Synthesis:
    """Synthetic control on departures from each unit's early level: no penalty or gap in levels biases it."""
    levels = panel.outcomes[:, : panel.start.min()].mean(axis=1, keepdims=True)
    found = weigh_donors(replace(panel, outcomes=panel.outcomes - levels), differences=False)
    return Synthesis(found.untreated + levels[panel.treated])


def _weights(
    donors: np.ndarray, cohort: np.ndarray, covariates: np.ndarray, start: int, differences: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(donors,) unit weights, (start,) time weights, and the unit weights as the solver left them.

    ``covariates`` are (donors, k), less the cohort's means.
    """
    # In units of the donors' noise, the solver's tolerances mean the same whatever the outcome is measured in.
    changes = np.diff(donors[:, :start])
    noise = max(changes.std(ddof=1) if changes.size > 1 else 0.0, 1e-6 * donors.std()) or 1.0
    centre = donors[:, :start].mean()
    before, after = np.split((donors.T - centre) / noise, [start])
    target = (cohort[:, :start].mean(axis=0) - centre) / noise
    penalty = (len(cohort) * len(after)) ** 0.25 if differences else _NEGLIGIBLE
    matched = before - target[:, None]
    if differences:  # the intercept, which must not reach the covariates
        matched -= matched.mean(axis=0)
    if (varying := np.ptp(covariates, axis=0) > _NEGLIGIBLE**2 * np.abs(covariates).max(axis=0)).any():
        scale = (np.sqrt(matched.var(axis=1).mean()) or 1.0) / covariates[:, varying].std(axis=0)
        matched = np.vstack([matched, (covariates[:, varying] * scale).T])
    on_donors = simplex_weights(matched, penalty**2 * start)
    if differences:
        ahead = (before - after.mean(axis=0)).T
        return on_donors, simplex_weights(ahead - ahead.mean(axis=0), _NEGLIGIBLE**2 * len(ahead)), on_donors
    if np.mean((misfit := matched @ on_donors) ** 2) < _EXACT**2:
        return _most_even(matched, misfit), np.zeros(start), on_donors
    return on_donors, np.zeros(start), on_donors


def _most_even(before: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Of the mixes of (periods, donors) outcomes that give this path, the one whose weights have the least norm.

    With many donors and few periods, countless mixes fit exactly, and the solver stops at one of a few extreme
    donors. The least norm is what the negligible penalty asks for; its dual has one unknown for each period.
    """
    from scipy.optimize import minimize

    count = before.shape[1]
    _, sizes, directions = np.linalg.svd(before - path[:, None], full_matrices=False)
    rows = directions[sizes > _NEGLIGIBLE * max(sizes[0], 1)] * np.sqrt(count)
    constraints, wanted = np.vstack([rows, np.ones(count)]), np.r_[np.zeros(len(rows)), 1.0]

    def dual(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = (multipliers @ constraints).clip(min=0)
        return scaled @ scaled / count / 2 - multipliers @ wanted, constraints @ scaled / count - wanted

    found = minimize(
        dual, wanted, jac=True, method="L-BFGS-B", options={"gtol": 1e-8, "ftol": 0, "maxiter": 500}
    )
    weights = (found.x @ constraints).clip(min=0)
    return weights / weights.sum()
