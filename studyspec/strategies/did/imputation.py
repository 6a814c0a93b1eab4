"""DiD by imputation (Borusyak, Jaravel and Spiess 2024), and Wooldridge's (2023) model for counts and amounts.

A model μ is fitted to the rows that treatment has not reached: see `untreated`. For target rows with weights a that
sum to one, the effect is

    θ = Σ a (y - μ),    or as a log ratio,    θ = log(Σ a y / Σ a μ).

With v = ∂(Σ a μ)/∂y, the influence of a target row on the first is a (y - μ - θ), and that of an untreated row is
-v (y - μ), as in Gardner (2022). Wooldridge's regression with a dummy for each treated cohort and period fits those
cells' totals exactly, and so gives the same θ.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from studyspec.analysis.design import Design
from studyspec.analysis.differences import require_whole_units
from studyspec.analysis.fit import Fit, Noise
from studyspec.errors import StudyError, invalid_data
from studyspec.estimators.regression.generalised import require_range
from studyspec.estimators.regression.linear import without_offsets
from studyspec.results.record import Entries
from studyspec.stats.effect import Effect
from studyspec.stats.layout import compact, group_values, is_constant_within
from studyspec.strategies.did.aggregation import Aggregate
from studyspec.strategies.did.callaway_santanna import NO_CONTROLS
from studyspec.strategies.did.event_study import event_study, intervals_of
from studyspec.strategies.did.group_time import DidSample
from studyspec.strategies.did.settings import first_lead
from studyspec.strategies.did.untreated import Equations, Untreated, fit_linear, fit_poisson_by_cell

NO_LEVEL = "treated, but not seen before its treatment"


@dataclass(frozen=True)
class _Imputation:
    sample: DidSample
    offset: np.ndarray
    """(n,) of a Poisson model."""
    by_cohort: bool
    """Levels are the cohorts' wherever that is as safe as the units' own, as in Wooldridge's regression."""

    @property
    def outcome(self) -> np.ndarray:
        return self.sample.design.outcome

    @property
    def poisson(self) -> bool:
        return self.sample.design.settings.family == "poisson"

    @property
    def as_ratio(self) -> bool:
        return self.poisson and self.sample.design.estimand == "coefficient"

    @cached_property
    def since(self) -> np.ndarray:
        """(n,) event time; minus infinity for the never treated."""
        return np.asarray(self.sample.time - self.sample.cohort)

    @cached_property
    def untreated(self) -> np.ndarray:
        return self.since < -self.sample.cohorts.anticipation

    @cached_property
    def equations(self) -> Equations:
        group, columns = _terms(self.sample, self.by_cohort)
        return Equations(group, columns, self.sample.weights * self.untreated)

    @cached_property
    def imputed(self) -> np.ndarray:
        """(n,) the rows that have an effect, which include those of anticipation."""
        return np.asarray(~self.untreated & self.equations.imputable)

    @cached_property
    def model(self) -> Untreated:
        if (found := self.fitted(self.equations)) is None:
            raise _no_solution(self.sample.design)
        return found

    def fitted(self, equations: Equations) -> Untreated | None:
        if self.poisson:
            cells = compact(self.sample.cohorts.codes * len(self.sample.grid) + self.sample.time)
            return fit_poisson_by_cell(equations, self.outcome, self.offset, cells)
        return fit_linear(equations, self.outcome)

    def effect(self, rows: np.ndarray) -> Effect:
        """On the rows of a mask. NaN for a log ratio that has a zero in it."""
        shares, mean = self.sample.weights * rows, self.model.mean
        shares /= shares.sum()
        seen, imputed = shares @ self.outcome, shares @ mean
        borrowed, residual = self.model.equations.outcome_weights(shares), self.outcome - mean
        if not self.as_ratio:
            contrast = shares - borrowed
            return Effect(seen - imputed, contrast * residual - shares * (seen - imputed), contrast)
        if min(seen, imputed) <= 1e-6 * np.abs(self.outcome).mean():
            return Effect(np.nan, np.zeros(len(rows)), shares)
        influence = shares * self.outcome / seen - (shares * mean + borrowed * residual) / imputed
        return Effect(np.log(seen / imputed), influence, shares / seen - borrowed / imputed)


def fit(design: Design, by_cohort: bool = False) -> Fit:
    design, offset = without_offsets(design)
    sample = DidSample(design)
    require_whole_units(design, sample.paired)
    found = _Imputation(sample, offset, by_cohort and not offset.any())
    if found.poisson:
        require_range(design, is_logit=False)
    treated = found.since >= 0
    if not (treated & found.imputed).any():
        raise invalid_data(
            "the untreated rows do not say what any treated row's outcome would have been",
            "Each needs an earlier row of its unit, and untreated rows in its period that share its fixed effects.\n"
            "Check `where`, and remove any fixed effect or control whose groups are treated whole.",
            design.at("formula"),
        )
    effect = found.effect(treated & found.imputed)
    if np.isnan(effect.estimate):
        raise _no_solution(design)
    unused, has_level = treated & ~found.imputed, found.equations.has_level
    masks = {NO_LEVEL: unused & ~has_level, NO_CONTROLS: unused & has_level}
    return Fit(
        effect,
        excluded={reason: mask for reason, mask in masks.items() if mask.any()},
        describe=partial(_event_study, found),
        regression=sample.sides(effect),
    )


def _no_solution(design: Design) -> StudyError:
    return invalid_data(
        f"the `poisson` effect of `{design.names.treatment}` has no finite estimate",
        f"`{design.names.outcome}` sums to zero or less among the treated, before or after their start, or among "
        "their controls.\nRemove `family` to estimate a difference in means, which always exists.",
        design.at("family"),
    )


def _indicators(codes: np.ndarray, values: np.ndarray | None = None) -> Any:
    """(n, codes) sparse, with each row's value, or one, in the column of its code."""
    values = np.ones(len(codes)) if values is None else values
    return csr_array((values, codes, np.arange(len(codes) + 1)))


def _terms(sample: DidSample, by_cohort: bool) -> tuple[np.ndarray, Any]:
    """The (n,) groups that have a level of their own, and the (n, p) columns of the other effects and the controls.

    A control that is fixed within units would vanish in their levels, so it gets a slope in each period. One that
    changes gets a single slope. Where the levels are the cohorts', a control has a slope in each cohort too.
    """
    design, time, cohort = sample.design, compact(sample.time), sample.cohorts.codes
    effects = [*design.fixed_effects.T, *sample.group_effects.values()]
    controls = design.controls[:, ~sample.absorbed].T
    fixed = [is_constant_within(values, sample.member) for values in controls]
    pooled = not sample.paired or (by_cohort and all(fixed) and _is_balanced(sample, effects))
    if pooled and sample.paired:
        effects = [cohort, time]
    group = compact(max(effects, key=lambda codes: (not is_constant_within(time, codes), codes.max())))
    blocks = [_indicators(compact(codes)) for codes in effects if not is_constant_within(codes, group)]
    for values, is_fixed in zip(controls, fixed, strict=True):
        values = (values - np.quantile(values, 0.5, method="lower")) / np.ptp(values)
        slopes = [time, cohort] if pooled else [time if is_fixed else np.zeros(len(time), int)]
        blocks += [_indicators(codes, values) for codes in slopes]
    columns = hstack(blocks or [_indicators(time)], format="csr")
    columns.eliminate_zeros()
    return group, columns


def _is_balanced(sample: DidSample, effects: list[np.ndarray]) -> bool:
    """Whether a cohort is the same mix of units in each of its periods, with only unit and period effects."""
    cells = sample.cohorts.codes * len(sample.grid) + sample.time
    sizes = np.bincount(sample.cohorts.codes[sample.first_rows])
    return (
        bool((np.bincount(cells)[cells] == sizes[sample.cohorts.codes]).all())
        and group_values(sample.weights, sample.member) is not None
        and all(
            any(is_constant_within(codes, by) for by in (sample.member, sample.time)) for codes in effects
        )
    )


def _event_study(found: _Imputation, noise: Noise | None) -> Entries:
    sample = found.sample
    bases = {start: sample.base(start) for start in sample.starts}

    early = sample.time < np.r_[list(bases.values()), -1][np.searchsorted(list(bases), sample.cohort)]
    leads, model = _with_leads(found, early)
    shown = leads >= first_lead(sample.design.settings)

    def means() -> Iterator[tuple[int, Aggregate]]:
        for index in np.flatnonzero(shown) if model else ():
            assert model is not None
            rows = early & (found.since == leads[index])
            yield int(leads[index]), _aggregate(sample, _lead(found, model, int(index), rows), rows)
        for time in np.unique(found.since[found.imputed]):
            rows = found.imputed & (found.since == time)
            yield int(time), _aggregate(sample, found.effect(rows), rows)

    references = {base - start for start, base in bases.items() if base >= 0}
    references.update(np.setdiff1d(found.since[early], leads).astype(int).tolist())
    return event_study(sample, means(), intervals_of(sample, noise), references, "all-periods")


def _with_leads(found: _Imputation, early: np.ndarray) -> tuple[np.ndarray, Untreated | None]:
    """The event times of the ``early`` rows, and the model of the untreated rows with a dummy for each in front.

    Where the rows cannot tell those dummies from the periods' effects, as when all units are treated in the end, the
    earliest are left out.
    """
    plain, times = found.equations, np.unique(found.since[early])
    while len(times):
        marked = early & np.isin(found.since, times)
        dummies = _indicators(np.searchsorted(times, found.since) * marked, marked * 1.0)
        equations = replace(plain, columns=hstack([dummies, plain.columns], format="csr"))
        if (determined := equations.determined[: len(times)]).all():
            return times, found.fitted(equations)
        times = np.delete(times, determined.argmin())
    return times, None


def _lead(found: _Imputation, model: Untreated, index: int, rows: np.ndarray) -> Effect:
    """A dummy's coefficient b. For Poisson effects in the outcome's units, its rows' mean outcome times 1 - exp(-b)."""
    equations, outcome, coefficient = model.equations, found.outcome, float(model.coefficients[index])
    contrast = equations.weights * equations.within(equations.inverse[:, index])
    influence = contrast * (outcome - model.mean)
    if not found.poisson:
        return Effect(coefficient, influence, contrast)
    shares = equations.weights * rows / (equations.weights @ rows)
    if (seen := shares @ outcome) <= 0 or not equations.determined[index]:
        return Effect(np.nan, np.zeros(len(rows)), shares)
    if found.as_ratio:
        return Effect(coefficient, influence, contrast)
    kept = np.exp(-coefficient)
    return Effect(
        seen * (1 - kept),
        seen * kept * influence + (1 - kept) * shares * (outcome - seen),
        seen * kept * contrast + (1 - kept) * shares,
    )


def _aggregate(sample: DidSample, effect: Effect, rows: np.ndarray) -> Aggregate:
    """For the members. A unit's outcome weights sum to zero, so it is their length that stands for it."""
    assert effect.influence is not None and effect.contrast is not None
    influence, contrast = np.bincount(sample.member, effect.influence), effect.contrast
    codes = sample.cohorts.codes
    treated = (np.bincount(codes[rows], minlength=codes.max() + 1) > 0)[codes[sample.first_rows]]
    if sample.paired:
        contrast = np.sqrt(np.bincount(sample.member, contrast**2)) * np.where(treated, 1, -1)
    mean = Aggregate(effect.estimate, sample.weights @ rows, int(rows.sum()), influence, contrast, treated)
    return mean.rounded(0 if sample.design.settings.family == "poisson" else sample.rounding)
