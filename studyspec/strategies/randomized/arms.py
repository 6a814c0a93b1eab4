"""The means of several arms, by Lin's (2013) regression with every arm interacted with the centred controls.

With indicators Dₖ of all arms but the reference, and effects α for the strata, least squares fits

    Y = α + Σ τₖ Dₖ + X'β + Σ Dₖ X'γₖ + ε.

Arm k's effect is ``τₖ + Σ sₖ ε``, where sₖ are the rows' inverse chances of their arm, scaled to sum to 1 in arm k and
to -1 in the reference. So every arm is averaged over the same rows, whatever its share of each stratum.
"""

from functools import partial

import numpy as np

from studyspec.analysis.design import Design
from studyspec.analysis.fit import Fit, LastRegression
from studyspec.errors import invalid_data, located
from studyspec.estimators.adjusted.propensity import absorbed_groups
from studyspec.stats.effect import Effect
from studyspec.stats.layout import as_columns, compact, group_means
from studyspec.stats.linear.basis import orthonormal_basis
from studyspec.stats.linear.least_squares import on_all_rows, partial_out, require_variation, row_leverage
from studyspec.strategies.randomized.assignment import blocks


def fit_arms(design: Design) -> Fit:
    """Of a treatment such as `C(arm)`."""
    controls = design.controls[:, ~np.isin(design.control_names, design.arms)]
    return against_reference(design.changed(controls=controls), design.arm_codes, design.arms)


def against_reference(design: Design, codes: np.ndarray, names: tuple[str, ...]) -> Fit:
    """The effect of each arm from 1, by its name, against arm 0 of the (n,) ``codes``. The first is the headline."""
    count, strata, everyone = len(names), blocks(design), design.row_weights
    member = codes[:, None] == np.arange(count + 1)
    chances = (group_means(strata, member * everyone[:, None]) / group_means(strata, everyone)[:, None])[
        strata
    ]
    kept = chances.all(axis=1)
    if member[kept].sum(axis=0).min() < 2:
        raise invalid_data(
            f"the {count + 1} arms do not all have two rows or more in the strata that hold every arm",
            "Use coarser `strata`, or compare fewer arms at a time with `where`.",
            design.at("formula"),
        )
    outcome, weights, member = design.outcome[kept], everyone[kept], member[kept]
    groups = as_columns([compact(each) for each in absorbed_groups(design)[kept].T], len(outcome))
    target = weights / weights.sum()
    centred = design.controls[kept] - target @ design.controls[kept]
    inverse = member * weights[:, None] / chances[kept]
    inverse /= inverse.sum(axis=0)
    shares = inverse[:, 1:] - inverse[:, :1]

    # Each column is listed with its arm, and with what it adds to a row's effect of that arm.
    changes = [(arm, part) for part in (np.ones(len(outcome)), *centred.T) for arm in range(count)]
    columns = [member[:, arm + 1] * part for arm, part in changes]
    parts = partial_out([outcome, *(shares.T / weights), *columns], centred, groups, weights)
    scaled = parts.scaled[:, count + 1 :]
    with located(design.at("formula")):
        require_variation(scaled[:, :count], weights, names)
    basis, chosen = orthonormal_basis(scaled, weights, 1e-6)
    weighted, left = basis.T * weights, parts.residuals[:, : count + 1]
    contrasts = np.zeros((len(columns), len(outcome)))
    contrasts[chosen] = np.linalg.inv(weighted @ parts.residuals[:, count + 1 :][:, chosen]) @ weighted
    slopes = contrasts @ left[:, 0]
    residual, *imbalances = (left - basis @ (weighted @ left)).T
    regressors = np.hstack([basis, parts.basis])
    padded, leverage = partial(on_all_rows, kept), row_leverage([regressors], weights, groups)
    effects = {}
    for arm, name in enumerate(names):
        contrast = contrasts[arm] + weights * imbalances[arm]
        modelled = target * (centred @ slopes[count + arm :: count])
        effects[name] = Effect(
            float(slopes[arm] + shares[:, arm] @ residual),
            padded(contrast * residual + modelled),
            padded(contrast),
            padded(leverage),
            modelled=padded(modelled),
        )
    return Fit(
        effects[names[0]],
        effects,
        excluded={} if kept.all() else {"in a stratum that lacks an arm": ~kept},
        regression=LastRegression(padded(regressors), None, absorbed_groups(design), padded(residual)),
    )
