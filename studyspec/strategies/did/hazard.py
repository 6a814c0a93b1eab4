"""Difference-in-differences in the hazard of a loss that cannot reverse.

With L and R a group's loss in a period and what it had at risk, its hazard is H = -log(1 - L / R). A cohort's
untreated hazard H⁰ is that of its comparison group, times the ratio of the two groups' hazards before treatment, or
plus their gap. With D(t) = Σ (H - H⁰) over the periods since the base, the cohort would have had R(t) exp(D(t - 1)) at
risk, and the effect on its loss in t is

    L(t) - R(t) exp(D(t - 1)) (1 - exp(-H⁰(t))).

That is a smooth function of the cohorts' sums, and the influence values are its linearisation.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from studyspec.analysis.design import Design
from studyspec.analysis.differences import require_differenced
from studyspec.analysis.fit import Fit, Noise
from studyspec.errors import invalid_data
from studyspec.results.record import Entries, keyed
from studyspec.stats.effect import Effect
from studyspec.strategies.did.aggregation import Aggregate
from studyspec.strategies.did.callaway_santanna import NO_BASE, NO_CONTROLS
from studyspec.strategies.did.event_study import event_study, intervals_of
from studyspec.strategies.did.group_time import DidSample
from studyspec.strategies.did.results import CohortHazard, Hazards
from studyspec.strategies.did.risk import RiskSets, risk_sets
from studyspec.strategies.did.settings import Did, first_lead

NOT_FOLLOWED = "what it has at risk is not known, since an earlier period is missing"


@dataclass(frozen=True)
class _Value:
    """A function of the cohorts' sums, with its (2, cohorts, periods) gradient in their losses and amounts at risk."""

    value: float
    gradient: np.ndarray

    def __add__(self, other: "_Value") -> "_Value":
        return _Value(self.value + other.value, self.gradient + other.gradient)

    def __sub__(self, other: "_Value") -> "_Value":
        return _Value(self.value - other.value, self.gradient - other.gradient)

    def __mul__(self, other: "_Value") -> "_Value":
        return _Value(self.value * other.value, self.value * other.gradient + other.value * self.gradient)

    def __truediv__(self, other: "_Value") -> "_Value":
        ratio = self.value / other.value
        return _Value(ratio, (self.gradient - ratio * other.gradient) / other.value)

    def exp(self) -> "_Value":
        return _Value(value := np.exp(self.value), value * self.gradient)


@dataclass(frozen=True)
class _Cell:
    """One cohort in one period. Amounts are sums over its rows."""

    code: int
    cohort: int
    period: int
    effect: _Value
    hazard: float
    untreated: float
    loss: float = 0.0
    """The effect on this period's own loss."""


@dataclass(frozen=True)
class _Model:
    sample: DidSample
    risk: RiskSets

    @property
    def parallel(self) -> bool:
        return (self.sample.design.settings.section(Did) or Did()).hazards == "parallel"

    def constant(self, value: float) -> _Value:
        return _Value(value, np.zeros(self.risk.sums.shape))

    def summed(self, which: int, group: np.ndarray, period: int) -> _Value:
        gradient = np.zeros(self.risk.sums.shape)
        gradient[which, group, period] = 1
        return _Value(self.risk.sums[which, group, period].sum(), gradient)

    def seen(self, group: np.ndarray) -> np.ndarray:
        """(periods,) whether a mask of cohorts has anything at risk."""
        return self.risk.sums[1, group].sum(axis=0) > 0

    def hazard(self, group: np.ndarray, periods: np.ndarray | list[int]) -> _Value:
        """The mean over some periods."""
        lost, at_risk = self.risk.sums[:, group].sum(axis=1)[:, periods]
        if (gone := lost >= at_risk).any():
            design = self.sample.design
            raise invalid_data(
                f"a cohort or its comparison group loses all that it has at risk in "
                f"{design.period_name(np.asarray(periods)[gone][0])}",
                "Its hazard is then infinite. End the analysis before that period with `where`.",
                design.at("formula"),
            )
        gradient = np.zeros(self.risk.sums.shape)
        for which, slope in enumerate((1, -lost / at_risk)):
            gradient[which][np.ix_(group, np.asarray(periods))] = slope / (at_risk - lost) / len(lost)
        return _Value(-np.log1p(-lost / at_risk).mean(), gradient)

    def untreated(
        self, own: np.ndarray, others: np.ndarray, before: np.ndarray, period: int
    ) -> _Value | None:
        """None where the comparison group lost nothing ``before``, so that the hazards have no ratio."""
        ours, theirs, now = (
            self.hazard(own, before),
            self.hazard(others, before),
            self.hazard(others, [period]),
        )
        if self.parallel:
            return now + ours - theirs
        return now * ours / theirs if theirs.value > 0 else None

    def groups(self, code: int, period: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Masks of a cohort and of its comparison group in a period, and the untreated periods that have both."""
        starts, sample = self.risk.starts, self.sample
        own = np.arange(len(starts)) == code
        others = sample.is_control(starts, starts[code], period)
        both = np.flatnonzero(self.seen(own) & self.seen(others))
        return own, others, both[both <= sample.base(starts[code])] if period in both else both[:0]

    def after(self, code: int) -> Iterator[_Cell]:
        """A cohort's periods after its base, for as long as it can be compared."""
        sample, cohort, zero = self.sample, int(self.risk.starts[code]), self.constant(0)
        excess = zero
        for period in sample.periods[sample.periods > sample.base(cohort)].tolist():
            own, others, before = self.groups(code, period)
            if not len(before):
                return
            if (untreated := self.untreated(own, others, before, period)) is None:
                raise invalid_data(
                    f"the controls of the cohort of {sample.design.period_name(cohort)} lose nothing before it starts",
                    "Their hazards then have no ratio. Add earlier periods, or write `did: {hazards: parallel}`.",
                    sample.design.at("formula"),
                )
            lost, at_risk = (self.summed(which, own, period) for which in (0, 1))
            hazard, one = self.hazard(own, [period]), self.constant(1)
            loss = lost - at_risk * excess.exp() * (one - (zero - untreated).exp())
            excess = excess + hazard - untreated
            effect = (at_risk - lost) * (excess.exp() - one) if self.risk.cumulative else loss
            yield _Cell(code, cohort, period, effect, hazard.value, untreated.value, loss.value)

    def leads(self, code: int) -> Iterator[_Cell]:
        """Placebos: each earlier period's loss, less what the base period's hazards would have it be."""
        sample, cohort = self.sample, int(self.risk.starts[code])
        base = sample.base(cohort)
        own, others, before = self.groups(code, cohort)
        shown = before[(before < base) & (before - cohort >= first_lead(sample.design.settings))]
        for period in shown.tolist() if base in before else ():
            # In this form no rare loss is a divisor: H(t) H_c(b) - H(b) H_c(t) is zero under proportional hazards.
            hazard, theirs = self.hazard(own, [period]), self.hazard(others, [period])
            ours_then, theirs_then = self.hazard(own, [base]), self.hazard(others, [base])
            if self.parallel:
                gap = hazard - theirs - ours_then + theirs_then
            else:
                gap = (hazard * theirs_then - ours_then * theirs) / self.hazard(others, before)
            yield _Cell(code, cohort, period, gap * self.summed(1, own, period), hazard.value, np.nan)

    def mean(self, cells: list[_Cell]) -> tuple[Aggregate, np.ndarray]:
        """The mean effect over the cells' rows, and its gradient."""
        risk, counted = self.risk, np.zeros(self.risk.sizes.shape)
        for cell in cells:
            counted[cell.code, cell.period] = 1
        size, total = (
            float((counted * risk.sizes).sum()),
            sum((cell.effect for cell in cells), self.constant(0)),
        )
        estimate, gradient = total.value / size, total.gradient / size
        influence = risk.summed_over_periods(gradient, -estimate / size * counted)
        treated = counted.sum(axis=1) > 0
        scale = np.linalg.norm(gradient[0], axis=1) * np.where(treated, 1, -1)
        contrast = scale[risk.codes] * self.sample.weights[self.sample.first_rows]
        rows = int((counted * risk.rows).sum())
        return Aggregate(estimate, size, rows, influence, contrast, treated[risk.codes]), gradient


def fit(design: Design) -> Fit:
    sample = DidSample(design)
    require_differenced(design, paired=True)
    model = _Model(sample, risk := risk_sets(sample))
    cells = [cell for code in np.flatnonzero(np.isfinite(risk.starts)) for cell in model.after(int(code))]
    if not (treated := [cell for cell in cells if cell.period >= cell.cohort]):
        raise invalid_data(
            "no cohort has a hazard before and after its start together with units that stay untreated",
            "Check `where`, and which rows have missing values. "
            "An outcome that stays at 1 needs two periods before treatment, since its first shows no change.",
            design.at("formula"),
        )
    mean, gradient = model.mean(treated)
    influence = (mean.influence / np.bincount(sample.member))[sample.member]
    effect = Effect(mean.estimate, influence, risk.outcome_weights(gradient))

    counted = np.zeros(risk.sizes.shape, bool)
    counted[[cell.code for cell in treated], [cell.period for cell in treated]] = True
    code, lost_track = risk.codes[sample.member], ~risk.followed[sample.time, sample.member]
    unused = (sample.time >= sample.cohort) & ~counted[code, sample.time] & ~lost_track
    earlier = np.arange(risk.sizes.shape[1]) < risk.starts[:, None] - sample.cohorts.anticipation
    no_base = unused & ~np.take((earlier & (risk.sums[1] > 0)).any(axis=1), code)
    masks = {NOT_FOLLOWED: lost_track, NO_BASE: no_base, NO_CONTROLS: unused & ~no_base}
    return Fit(
        effect,
        diagnostics={} if design.brief else keyed(_hazards(model, treated)),
        excluded={reason: mask for reason, mask in masks.items() if mask.any()},
        describe=partial(_event_study, model, cells),
        regression=sample.sides(effect),
    )


def _hazards(model: _Model, treated: list[_Cell]) -> Hazards:
    name = model.sample.design.period_name
    return Hazards(
        assumed="parallel" if model.parallel else "proportional",
        outcome="cumulative" if model.risk.cumulative else "each-period",
        cells=tuple(
            CohortHazard(
                cohort=name(cell.cohort),
                period=name(cell.period),
                at_risk=model.risk.sums[1, cell.code, cell.period],
                share_lost=-np.expm1(-cell.hazard),
                share_if_untreated=-np.expm1(-cell.untreated),
                effect_on_loss=cell.loss,
            )
            for cell in treated
        ),
    )


def _event_study(model: _Model, cells: list[_Cell], noise: Noise | None) -> Entries:
    sample, by_time = model.sample, defaultdict(list)
    codes = sorted({cell.code for cell in cells if cell.period >= cell.cohort})
    for cell in (*cells, *(lead for code in codes for lead in model.leads(code))):
        by_time[cell.period - cell.cohort].append(cell)
    means = ((time, model.mean(own)[0].rounded(sample.rounding)) for time, own in sorted(by_time.items()))
    references = {sample.base(cell.cohort) - cell.cohort for cell in cells}
    return event_study(sample, means, intervals_of(sample, noise), references, "all-periods")
