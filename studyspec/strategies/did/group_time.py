"""ATT(g, t), the average effect in period t on the cohort that starts in g (Callaway and Sant'Anna 2021).

With b the last period in which the treatment cannot have acted on g, and C the never or not yet treated,

    ATT(g, t) = E[Y(t) - Y(b) | cohort g] - E[Y(t) - Y(b) | C].

With covariates, the second mean is that of the comparison group made to resemble the cohort: see `doubly_robust`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import compress

import numpy as np
import pandas as pd

from studyspec.analysis.cohorts import Cohorts
from studyspec.analysis.design import Design
from studyspec.analysis.fit import LastRegression
from studyspec.stats.effect import Effect
from studyspec.stats.layout import (
    Layout,
    compact,
    crossed,
    first_rows,
    is_constant_within,
    occurs,
    rows_of_each,
)
from studyspec.strategies.did.doubly_robust import (
    CEILING,
    Difference,
    cross_fitted,
    difference_in_means,
    doubly_robust,
)
from studyspec.strategies.did.settings import asks_for_learning, first_lead


@dataclass(frozen=True)
class GroupTimeAtt:
    """ATT(g, t) of one cohort g in m periods t. Members are units, or the rows of cross-sections."""

    cohort: int
    periods: np.ndarray
    """(m,) ranks."""
    estimate: np.ndarray
    """(m,)"""
    members: np.ndarray
    """(k,) those whose effects these are."""
    weights: np.ndarray
    """(m, k) zero where a member is not seen."""

    @cached_property
    def size(self) -> np.ndarray:
        return self.weights.sum(axis=1)


@dataclass(frozen=True)
class TwoByTwo:
    """ATT(g, t) with their influence values, which are too many to keep for every cohort of a long panel."""

    att: GroupTimeAtt
    members: np.ndarray
    """(n,) the cohort's, and then their controls."""
    difference: Difference


@dataclass(frozen=True)
class DidSample:
    """A design, arranged for its two-by-two comparisons."""

    design: Design
    ceiling: float = CEILING
    """The largest propensity score that a control is weighted by."""
    compare: "Callable[[DidSample, int, np.ndarray], Iterator[TwoByTwo]] | None" = None
    """Gives a cohort's effects in some periods, for an estimator that chooses or compares its controls otherwise."""

    @property
    def cohorts(self) -> Cohorts:
        assert self.design.cohorts is not None
        return self.design.cohorts

    @property
    def cohort(self) -> np.ndarray:
        """(n,) the period in which each row's treatment starts; infinite if it never does."""
        return self.cohorts.start

    @property
    def time(self) -> np.ndarray:
        return self.cohorts.time

    @cached_property
    def periods(self) -> np.ndarray:
        return np.flatnonzero(occurs(self.time))

    @cached_property
    def paired(self) -> bool:
        """Whether changes are taken within units, as in a panel."""
        return self.cohorts.within_units

    @cached_property
    def member(self) -> np.ndarray:
        """(n,) each row's member."""
        return compact(self.design.layout.unit) if self.paired else np.arange(len(self.design))

    @cached_property
    def first_rows(self) -> np.ndarray:
        """A row of each member."""
        return first_rows(self.member)

    @cached_property
    def layout(self) -> Layout:
        """Of the members."""
        layout = self.design.layout
        return replace(layout.take(self.first_rows), time=None) if self.paired else layout

    @cached_property
    def grid(self) -> np.ndarray:
        """(periods, units) the row of each, or -1."""
        grid = np.full((self.time.max() + 1, self.member.max() + 1), -1)
        grid[self.time, self.member] = np.arange(len(self.member))
        return grid

    @cached_property
    def seen(self) -> np.ndarray:
        return self.grid >= 0

    @cached_property
    def outcomes(self) -> np.ndarray:
        """(periods, units), with any finite value where a unit is not seen."""
        return self.design.outcome.take(self.grid)

    @cached_property
    def rounding(self) -> float:
        """A difference of outcomes that is smaller than this is rounding error."""
        return 1e-11 * float(np.abs(self.design.outcome).max())

    @cached_property
    def period_rows(self) -> list[np.ndarray]:
        return rows_of_each(self.time)

    @cached_property
    def member_cohort(self) -> np.ndarray:
        return self.cohort[self.first_rows]

    @cached_property
    def starts(self) -> list[int]:
        """The cohorts that are treated, in order."""
        return np.unique(self.member_cohort[np.isfinite(self.member_cohort)]).astype(int).tolist()

    @cached_property
    def weights(self) -> np.ndarray:
        weights = self.design.weights
        return np.broadcast_to(1.0, len(self.design)) if weights is None else weights

    @cached_property
    def group_effects(self) -> dict[str, np.ndarray]:
        """In cross-sections, the (n,) codes of each fixed effect or set of dummies for groups inside the cohorts."""
        written = {} if self.paired else {**self.design.written_effects, **self.design.dummies}
        return {
            name: groups
            for name, groups in written.items()
            if self.cohorts.is_constant_within(groups) and not is_constant_within(self.time, groups)
        }

    @cached_property
    def strata(self) -> np.ndarray | None:
        """(n,) codes of the groups whose levels must cancel, where they are finer than the cohorts."""
        if not self.group_effects:
            return None
        groups = reduce(crossed, self.group_effects.values())
        return groups if groups.max() > self.cohorts.codes.max() else None

    @cached_property
    def absorbed(self) -> np.ndarray:
        """(k,) the controls that only mark a group or a period, which the differences remove anyway."""
        controls, dummies = self.design.controls, tuple(f"{name}[" for name in self.group_effects)
        marks = np.array(
            [name.startswith(dummies) and "]:" not in name for name in self.design.control_names], bool
        )
        for values in (pd.factorize(self.cohort)[0], self.time) if marks.size else ():
            marks |= np.array([is_constant_within(column, values) for column in controls.T])
        return marks

    def release_grids(self) -> None:
        """Free the arrays that only the comparisons use. They are made again if they are asked for."""
        for name in ("grid", "outcomes"):
            vars(self).pop(name, None)

    def base(self, cohort: float) -> int:
        """The last period in which the treatment cannot have acted; -1 if there is none."""
        return int(self.periods[self.periods < cohort - self.cohorts.anticipation].max(initial=-1))

    def sides(self, effect: Effect) -> LastRegression:
        """The treated and the rest each fit a level of their own. Saying so lets the variance see when one is small."""
        assert effect.contrast is not None
        in_cohort = np.isfinite(self.cohort)
        levels = effect.contrast * np.stack([in_cohort, ~in_cohort])
        for level in levels:  # orthonormal columns serve the variance as they are, with no copy
            level /= np.linalg.norm(level) or 1
        return LastRegression(levels.T, fixed_effects=self.design.fixed_effects[:, :0])

    def is_control(self, others: np.ndarray, cohort: float, period: int | np.ndarray) -> np.ndarray:
        """Which of the cohorts ``others`` are still untouched in ``period`` and in the cohort's base period."""
        if self.cohorts.comparison == "never-treated":
            return np.isinf(others)
        latest = np.maximum(period, self.base(cohort)) + self.cohorts.anticipation
        return (others > latest) & (others != cohort)

    @cached_property
    def learned(self) -> bool:
        """Whether the controls go to a cross-fitted learner: for image features, or because one is asked for."""
        asked = asks_for_learning(self.design.settings)
        return self.design.features is not None or (asked and not self.absorbed.all())

    @cached_property
    def adjusted(self) -> bool:
        return self.learned or not self.absorbed.all()

    def difference(
        self, outcomes: np.ndarray, count: int, rows: np.ndarray, weights: np.ndarray
    ) -> Difference:
        """Of (m, n) outcomes, between the first ``count`` and the rest of ``rows``, which give the covariates."""
        design = self.design
        if not self.adjusted:
            return difference_in_means(outcomes, count, weights)
        if not self.learned:
            return doubly_robust(
                outcomes, count, weights, design.controls[rows][:, ~self.absorbed], self.ceiling
            )
        order, kept = np.argsort(rows), np.isin(np.arange(len(design)), rows)
        part = replace(
            design.take(kept),
            treatment=(order < count) * 1.0,
            controls=design.controls[kept][:, ~self.absorbed],
            control_names=tuple(compress(design.control_names, ~self.absorbed)),
            fixed_effects=design.fixed_effects[kept, :0],
            weights=weights[order] / weights.mean() if np.ptp(weights) else None,
        )
        return cross_fitted(outcomes, part, np.argsort(order), self.ceiling)


def two_by_twos(sample: DidSample, before: bool = False) -> Iterator[TwoByTwo]:
    """Every cohort's effects from its start on; with ``before``, its placebo effects up to then instead."""
    for cohort in sample.starts:
        base = sample.base(cohort)
        shown = sample.periods - cohort >= first_lead(sample.design.settings)
        periods = sample.periods[((sample.periods < cohort) == before) & (sample.periods != base) & shown]
        if base >= 0 and len(periods):
            compare = sample.compare or (_within_units if sample.paired else _between_means)
            yield from compare(sample, cohort, periods)


def _within_units(sample: DidSample, cohort: int, periods: np.ndarray) -> Iterator[TwoByTwo]:
    """Each period uses the units that are seen in it and in the base period, so unit effects always cancel."""
    base, of_unit = sample.base(cohort), sample.member_cohort
    own = np.flatnonzero(sample.seen[base] & (of_unit == cohort))
    others = np.flatnonzero(sample.seen[base] & sample.is_control(of_unit, cohort, periods[0]))
    eligible = sample.seen[periods].take(candidates := np.r_[own, others], axis=1)
    if sample.cohorts.comparison != "never-treated":
        eligible[:, len(own) :] &= sample.is_control(of_unit[others], cohort, periods[:, None])
    # Models for the covariates are fitted to each set of units. Plain means can weigh the absent by zero.
    samples: dict[bytes, list[np.integer]] = {}
    for index in np.flatnonzero(eligible[:, : len(own)].any(axis=1) & eligible[:, len(own) :].any(axis=1)):
        samples.setdefault(eligible[index].tobytes() if sample.adjusted else b"", []).append(index)
    for shared in samples.values():
        used = eligible[shared[0]] | (not sample.adjusted)
        units, count = candidates[used], int(used[: len(own)].sum())
        changes = sample.outcomes[periods[shared]].take(units, axis=1)
        changes -= sample.outcomes[base, units]
        weights = sample.weights[rows := sample.grid[base, units]]
        if not sample.adjusted and not eligible[shared].all():
            weights = weights * eligible[shared]
        difference = sample.difference(changes, count, rows, weights)
        treated = weights[..., :count] * np.ones((len(shared), 1))
        yield TwoByTwo(
            GroupTimeAtt(cohort, periods[shared], difference.estimate, units[:count].copy(), treated),
            units,
            difference,
        )


def _same_groups(sample: DidSample, now: np.ndarray, base: np.ndarray) -> list[np.ndarray]:
    """Weights for the two periods' rows that give each group one size in both, and zero if it is not in both.

    That is what a fixed effect asks for: a group's level cancels, however its share of the sample changes.
    """
    weights = [sample.weights[now], sample.weights[base]]
    if (strata := sample.strata) is None:
        return weights
    count = max(strata[now].max(), strata[base].max()) + 1
    later, earlier = np.bincount(strata[now], weights[0], count), np.bincount(strata[base], weights[1], count)
    return [weights[0] * (earlier > 0)[strata[now]], weights[1] * later[strata[base]] / earlier[strata[base]]]


def _between_means(sample: DidSample, cohort: int, periods: np.ndarray) -> Iterator[TwoByTwo]:
    """The other three cells of group by period are each reweighted to resemble the treated cell.

    So a change in who is sampled does no harm. See Sant'Anna and Xu (2023).
    """
    for period in periods:
        both = sample.period_rows[period], sample.period_rows[sample.base(cohort)]
        members, weights = np.concatenate(both), np.concatenate(_same_groups(sample, *both))
        of_member, now = sample.cohort[members], np.arange(len(members)) < len(both[0])
        sides = of_member == cohort, sample.is_control(of_member, cohort, period)
        own, *rest = (np.flatnonzero(side & time & (weights > 0)) for side in sides for time in (now, ~now))
        if not all(map(len, (own, *rest))):
            continue
        estimate, (influence, contrast, propensity) = np.zeros(1), np.zeros((3, len(members)))
        capped = 0
        for others, sign in zip(rest, (1, 1, -1), strict=True):
            rows = members[places := np.concatenate([own, others])]
            difference = sample.difference(sample.design.outcome[None, rows], len(own), rows, weights[places])
            estimate += sign * difference.estimate
            influence[places] += sign * difference.influence[0]
            contrast[places] += sign * difference.contrast
            capped += difference.capped
            if difference.propensity is not None:
                propensity[places] = np.maximum(propensity[places], difference.propensity)
        used = np.concatenate([own, *rest])
        difference = Difference(
            estimate,
            influence[None, used],
            contrast[used],
            propensity[used] if sample.adjusted else None,
            capped,
        )
        att = GroupTimeAtt(cohort, np.array([period]), estimate, members[own], weights[None, own])
        yield TwoByTwo(att, members[used], difference)


def cohort_propensities(design: Design) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the propensity score of each treated member of each comparison; zero where none is fitted."""
    weights, scores = [np.empty(0)], [np.empty(0)]
    for each in two_by_twos(DidSample(design)):
        weights.append(each.att.weights.sum(axis=0))
        size = len(weights[-1])
        scores.append(
            np.zeros(size) if each.difference.propensity is None else each.difference.propensity[:size]
        )
    return np.concatenate(weights), np.concatenate(scores)
