"""Fisher's randomization test: draw the treatment again as the experiment did, and see how unusual the result is.

The outcome is first adjusted for the controls, without the treatment (Rosenbaum 2002), so the test is exact for the
hypothesis that no row is affected. The statistic is studentised, so it also holds in large samples when only the
average effect is zero (Wu and Ding 2021).
"""

import numpy as np

from studyspec.analysis.design import Design
from studyspec.estimators.adjusted.propensity import absorbed_groups, propensity
from studyspec.seeds import stream
from studyspec.stats.layout import compact, crossed, first_rows, group_means, is_constant_within
from studyspec.stats.linear.least_squares import partial_out
from studyspec.strategies.randomized.assignment import CLUSTERS, blocks
from studyspec.strategies.randomized.results import RandomizationTest
from studyspec.strategies.randomized.settings import Assignment

_CELLS_AT_ONCE = 200_000


def randomization_test(design: Design, assignment: Assignment) -> RandomizationTest:
    scores = propensity(design)
    residual = partial_out(
        [design.outcome], design.controls, absorbed_groups(design), design.weights
    ).residuals[:, 0]
    units = _drawn_together(design)
    first = first_rows(units)
    totals = np.bincount(units, design.row_weights * residual)
    arms, strata = design.treatment[first], blocks(design)[first]
    # Holding the count of treated units in each block is exact for independent draws too, if they share a probability.
    declared = isinstance(assignment.probability, str)
    alike = crossed(strata, np.unique(scores[first], return_inverse=True)[1]) if declared else compact(strata)
    independent = declared and alike.max() >= len(alike) / 4
    shares = scores[first] if independent else group_means(alike, arms)[alike]

    order = np.argsort(alike, kind="stable")
    order = order[(shares[order] > 0) & (shares[order] < 1)]
    totals, arms, alike, shares = totals[order], arms[order], alike[order], shares[order]
    observed = _statistic(arms[None], totals, shares)[0]
    rng, extreme = stream(design.seed, "randomization test"), 0
    batch = max(_CELLS_AT_ONCE // max(len(arms), 1), 1)
    for start in range(0, assignment.draws, batch):
        uniform = rng.random((min(batch, assignment.draws - start), len(arms)))
        drawn = uniform < shares if independent else _in_order_of(alike + uniform, arms)
        extreme += int((_statistic(drawn, totals, shares) >= observed * (1 - 1e-9)).sum())
    return RandomizationTest(
        p_value=(1 + extreme) / (1 + assignment.draws),
        draws=assignment.draws,
        units=len(arms),
        blocks=None if independent else len(np.unique(alike)),
    )


def _drawn_together(design: Design) -> np.ndarray:
    """(n,) codes of the declared clusters, or else of the interval's clusters or the units, if each has one arm.

    A block with one arm, such as a baseline round, was not drawn, and its rows stand alone.
    """
    if CLUSTERS in design.extras:
        return design.extras[CLUSTERS]
    layout, strata, alone = design.layout, blocks(design), np.arange(len(design))
    shares = group_means(strata, design.treatment)[strata]
    drawn = (shares > 0) & (shares < 1)
    for groups in (layout.assigned, layout.together, layout.unit):
        if groups is None or np.bincount(groups[drawn]).max(initial=0) < 2:
            continue
        if is_constant_within(design.treatment[drawn], groups[drawn]):
            return compact(np.where(drawn, groups, groups.max() + 1 + alone))
    return alone


def _in_order_of(keys: np.ndarray, arms: np.ndarray) -> np.ndarray:
    """(draws, units) the arms, sorted by positive keys. Each rides in its key's last bit, which beats `argsort`."""
    packed = keys.view(np.int64) & ~1 | arms.astype(np.int64)
    packed.sort(axis=1)
    return packed & 1


def _statistic(arms: np.ndarray, totals: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(draws,) the size of the inverse-weighted gap over its standard error, for (draws, units) assignments."""
    treated, untreated = (np.array([terms, terms**2]) for terms in (totals / shares, -totals / (1 - shares)))
    sums, squares = (treated - untreated) @ arms.T.astype(float) + untreated.sum(axis=1, keepdims=True)
    return np.abs(sums) / np.sqrt(squares.clip(min=1e-300))
