"""Each unit's loss in each period, and what it had at risk: both are linear in the outcome, so it can be corrected."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studyspec.analysis.terms import term_values
from studyspec.checks.data.absorbing_outcome import STRAYS, is_one_way
from studyspec.data.sample import Sample
from studyspec.data.values import column, is_binary, numbers
from studyspec.errors import invalid_data
from studyspec.spec.plan import AnalysisPlan
from studyspec.stats.layout import rows_of_each
from studyspec.strategies.did.group_time import DidSample
from studyspec.strategies.did.settings import Did

MAPPED = "outcome as mapped"
"""Among a design's ``extras``: the outcome before any correction."""
STANDING = "at risk as mapped"
"""There too: what `standing` gives."""


@dataclass(frozen=True)
class RiskSets:
    sample: DidSample
    cumulative: bool
    """The outcome is 1 from the loss on, and not only in its period."""
    followed: np.ndarray
    """(periods, units) seen, with no period missing since the unit's first."""
    weights: np.ndarray
    """(periods, units), zero where the period's loss is not known."""
    amounts: tuple[np.ndarray, np.ndarray]
    """(periods, units) the weighted loss, and the weighted amount at risk."""
    codes: np.ndarray
    """(units,) of the cohorts, with the never treated last."""
    starts: np.ndarray
    """(cohorts,)"""
    sums: np.ndarray
    """(2, cohorts, periods) of the ``amounts``."""
    sizes: np.ndarray
    """(cohorts, periods) sums of the weights."""
    rows: np.ndarray
    """(cohorts, periods) numbers of rows."""

    def summed_over_periods(self, gradient: np.ndarray, of_sizes: np.ndarray) -> np.ndarray:
        """(units,) each one's part in a linear function of ``sums`` and ``sizes``."""
        total = np.zeros(len(self.codes))
        for slopes, values in zip((*gradient, of_sizes), (*self.amounts, self.weights), strict=True):
            for period in np.flatnonzero(slopes.any(axis=0)):
                total += slopes[:, period][self.codes] * values[period]
        return total

    def outcome_weights(self, gradient: np.ndarray) -> np.ndarray:
        """(n,) the slope in each row's outcome of a function of ``sums``. A loss also lowers what is later at risk."""
        sample, weights, later = self.sample, np.zeros(self.weights.shape), np.zeros(len(self.codes))
        for period in sample.periods[::-1]:
            lost, at_risk = gradient[:, self.codes, period] * self.weights[period]
            weights[period] = (lost - later) * self.followed[period]
            later = lost + at_risk if self.cumulative else later + at_risk
        return weights[sample.time, sample.member]


def standing(plan: AnalysisPlan, frame: pd.DataFrame, sample: Sample) -> np.ndarray:
    """(n,) each unit's first amount at risk, less its losses before each row.

    It is read from the whole table, since what was lost in a period that `where` leaves out is gone all the same.
    """
    assert sample.time is not None
    name, at = (plan.spec.section(Did) or Did()).at_risk, plan.at("did", "at_risk")
    stated = numbers(column(frame, name, at), at) if name else np.ones(len(frame))
    losses = np.nan_to_num(term_values(plan.formula.outcome, frame, plan.at("formula"), missing=True))
    found, left = np.empty(len(frame)), np.full(sample.unit.max() + 1, np.nan)
    for rows in rows_of_each(sample.time):
        units = sample.unit[rows]
        found[rows] = np.where(np.isnan(left[units]), stated[rows], left[units])
        left[units] = found[rows] - losses[rows].clip(min=0)
    return found


def risk_sets(sample: DidSample) -> RiskSets:
    design, name = sample.design, (sample.design.settings.section(Did) or Did()).at_risk
    if not sample.paired:
        raise invalid_data(
            "`hazard` follows each unit from before its treatment, and these rows are cross-sections",
            "If this is a panel, name `unit` under `data`.",
            design.at("estimator"),
        )
    cumulative = name is None and _stays_at_one(sample)
    shape = sample.grid.shape
    followed, (weights, lost, at_risk) = np.zeros(shape, bool), np.zeros((3, *shape))
    (begun, running), (left, overstated) = np.zeros((2, shape[1]), bool), np.zeros((2, shape[1]))
    for period in sample.periods:
        rows, seen, outcome = sample.grid[period], sample.seen[period], sample.outcomes[period]
        enters = seen & ~begun
        begun, running = begun | seen, (running & seen) | enters
        if cumulative:
            left = np.where(enters, 1.0, left)
            loss = outcome - (1 - left)
        else:  # the outcome may be a corrected one, whose losses take the place of the map's
            left, loss = design.extras[STANDING][rows] + overstated, outcome
            overstated += (design.extras[MAPPED][rows].clip(min=0) - loss) * running
        followed[period], weights[period] = running, sample.weights[rows] * (running & ~(enters & cumulative))
        lost[period], at_risk[period] = weights[period] * loss, weights[period] * left
        left = left - loss * running
    if not design.labels:
        _require_absorbing(sample, name, lost, at_risk)
    starts, codes = np.unique(sample.member_cohort, return_inverse=True)

    def by_cohort(values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(codes, row, len(starts)) for row in values])

    sums = np.array([by_cohort(lost), by_cohort(at_risk)])
    sizes, rows = by_cohort(weights), by_cohort(weights > 0)
    return RiskSets(sample, cumulative, followed, weights, (lost, at_risk), codes, starts, sums, sizes, rows)


def _stays_at_one(sample: DidSample) -> bool:
    """Whether a 0/1 outcome is more often 1 than 0 after a 1. Labels in successive periods decide, or else the map."""
    design = sample.design
    mapped, truth = design.extras[MAPPED], design.labels.get(design.names.outcome_node)
    if not is_binary(mapped if truth is None else truth):
        raise invalid_data(
            f"`{design.names.outcome}` is not 0 or 1, so `hazard` needs to know how much was at risk",
            "Name the column that has it at the start of a unit's first period, as in `did: {at_risk: standing}`.\n"
            "For the share of a cell that was lost, that is the share that was forest.",
            design.at("estimator"),
        )
    for values in (mapped,) if truth is None else (truth, mapped):
        grid = np.where(sample.seen, values[sample.grid], np.nan)[sample.periods]
        following = grid[1:][grid[:-1] > 0.5]
        if stays := np.sum(following > 0.5) - np.sum(following <= 0.5):
            return bool(stays > 0)
    return False


def _require_absorbing(sample: DidSample, name: str | None, lost: np.ndarray, at_risk: np.ndarray) -> None:
    """A few units may break the rules, as errors of classification and rounding do."""
    design, outcome = sample.design, sample.design.names.outcome
    if name and is_one_way(design.outcome, design.layout):
        raise invalid_data(
            f"`{outcome}` only moves one way within units, as a running total does",
            "With `at_risk`, the outcome is each period's own loss.",
            design.at("formula"),
        )
    broken = ((lost < 0) | (lost > at_risk + 1e-3 * at_risk.max(axis=0))).any(axis=0)
    if broken.sum() > STRAYS * np.count_nonzero(lost.any(axis=0)):
        fault = f"is negative, or adds up to more than `{name}`," if name else "reverses, or happens twice,"
        raise invalid_data(
            f"`{outcome}` {fault} in {broken.sum():,} units",
            "`hazard` is for a loss that happens once" + (", in the units of `at_risk`." if name else "."),
            design.at("formula"),
        )
