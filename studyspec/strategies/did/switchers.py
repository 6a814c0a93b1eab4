"""DiD for a treatment that switches off or has doses (de Chaisemartin and D'Haultfœuille 2024).

A unit i first changes its dose in period F, upwards (S = 1) or downwards (S = -1). With b the period before F, and C
the units that had the same first dose and have not changed it by t,

    DID(i, t) = S [Y_i(t) - Y_i(b) - mean over C of Y(t) - Y(b)].

The effect at an event time is the mean of these. The headline is the effect of one more unit of the treatment,

    δ = Σ DID(i, t) / Σ |D_i(t) - D_i(b)|    over t ≥ F.

A placebo takes the same units and controls as far back from b as an effect takes them forward.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from studyspec.analysis.design import Design
from studyspec.analysis.differences import require_whole_units
from studyspec.analysis.fit import Fit, Noise
from studyspec.errors import invalid_data
from studyspec.results.record import Entries
from studyspec.stats.effect import Effect
from studyspec.stats.layout import crossed, is_constant_within, rows_of_each
from studyspec.strategies.did.aggregation import Aggregate
from studyspec.strategies.did.event_study import event_study, intervals_of
from studyspec.strategies.did.group_time import DidSample
from studyspec.strategies.did.settings import first_lead

BOTH_WAYS = "after its dose has been both above and below its first"
NOT_COMPARED = "changed, but not seen just before, or with no unchanged unit of the same first dose"


@dataclass(frozen=True)
class _Comparison:
    """Of the k units that first change in one period from one dose, with their controls, over m periods."""

    start: int
    periods: np.ndarray
    """(m,) those whose outcomes are compared with the base period's."""
    units: np.ndarray
    """(n,) the k, and then their controls."""
    sizes: np.ndarray
    """(m, k) their weights; zero where one is not compared."""
    contrast: np.ndarray
    """(m, n) the weight of each unit's change in Σ DID."""
    residual: np.ndarray
    """(m, n) its change less the controls' mean."""

    @property
    def own(self) -> np.ndarray:
        return self.units[: self.sizes.shape[1]]

    @property
    def totals(self) -> np.ndarray:
        """(m,) Σ DID."""
        count = len(self.own)
        return np.asarray(np.einsum("ij,ij->i", self.contrast[:, :count], self.residual[:, :count]))


def fit(design: Design) -> Fit:
    sample = DidSample(design)
    require_whole_units(design, paired=True)
    first_dose, direction = _doses(sample)
    added = np.abs(design.treatment - first_dose)[sample.grid]
    influence, contrast, doses = np.zeros((3, *sample.grid.shape))
    total, compared = 0.0, np.zeros(len(design), bool)
    for each in _comparisons(sample):
        cells, own = np.ix_(each.periods, each.units), np.ix_(each.periods, each.own)
        # The two rows of a change share its influence.
        for sums, values, sign in (
            (contrast, each.contrast, -1),
            (influence, each.contrast * each.residual / 2, 1),
        ):
            sums[cells] += values
            sums[sample.base(each.start), each.units] += sign * values.sum(axis=0)
        doses[own] = each.sizes * added[own]
        compared[sample.grid[own][each.sizes > 0]] = True
        total += each.totals.sum()
    if not (dose := doses.sum()):
        raise invalid_data(
            f"no unit that changes `{design.names.treatment}` can be compared with one that had the same first dose "
            "and has not changed it yet",
            "If no two units start from the same dose, group the doses under `derive`, or use `strategy: panel`.",
            design.at("formula"),
        )
    places = sample.time, sample.member
    effect = Effect(total / dose, (influence - doses * total / dose)[places] / dose, contrast[places] / dose)
    unused = (sample.time >= sample.cohort) & ~compared
    masks = {BOTH_WAYS: unused & (direction == 0), NOT_COMPARED: unused & (direction != 0)}
    return Fit(
        effect,
        excluded={reason: mask for reason, mask in masks.items() if mask.any()},
        describe=partial(_event_study, sample),
        regression=sample.sides(effect),
    )


def _doses(sample: DidSample) -> tuple[np.ndarray, np.ndarray]:
    """(n,) first doses and directions. A timing that has none is that of a 0/1 treatment that stays on."""
    timing, rows = sample.cohorts.timing, len(sample.design)
    if timing.first_dose is None or timing.direction is None:
        return np.zeros(rows), np.ones(rows)
    return timing.first_dose, timing.direction


def _pools(sample: DidSample) -> list[np.ndarray]:
    """The units of each first dose, within the groups that have effects of their own in each period."""
    design, grid = sample.design, sample.grid
    codes = [np.unique(_doses(sample)[0], return_inverse=True)[1][sample.first_rows]]
    for name, groups in design.written_effects.items():
        if is_constant_within(groups, sample.member) or is_constant_within(groups, sample.time):
            continue
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        count = grid.shape[1]
        links = coo_array(
            (np.ones(len(groups)), (sample.member, count + groups)), (count + groups.max() + 1,) * 2
        )
        codes.append(connected_components(links, directed=False)[1][:count].astype(int))
        if not is_constant_within(groups, crossed(codes[-1][sample.member], sample.time)):
            raise invalid_data(
                f"`{design.names.estimator}` cannot absorb `{name}`, whose groups do not keep the same units",
                "It compares units within a region, written as `region^period`, and no unit may change region.",
                design.at("formula"),
            )
    return rows_of_each(reduce(crossed, codes))


def _comparisons(sample: DidSample, before: bool = False) -> Iterator[_Comparison]:
    """Every effect; with ``before``, every placebo instead."""
    direction, earliest = _doses(sample)[1][sample.grid], first_lead(sample.design.settings)
    for pool in _pools(sample):
        starts = sample.member_cohort[pool]
        for start in np.unique(starts[np.isfinite(starts)]).astype(int).tolist():
            base, later = sample.base(start), sample.periods[sample.periods >= start]
            own, others = (pool[side & sample.seen[base, pool]] for side in (starts == start, starts > start))
            periods = 2 * base - later if before else later
            shown = periods >= max(0, start + earliest)
            later, periods, units, count = later[shown], periods[shown], np.r_[own, others], len(own)
            seen = sample.seen[later].take(units, axis=1) & sample.seen[periods].take(units, axis=1)
            signs = direction[later].take(own, axis=1)
            seen[:, :count] &= signs != 0
            seen[:, count:] &= sample.member_cohort[others] > later[:, None]
            if (kept := seen[:, :count].any(axis=1) & seen[:, count:].any(axis=1)).any():
                weights = seen[kept] * sample.weights[sample.grid[base, units]]
                changes = sample.outcomes[periods[kept]].take(units, axis=1) - sample.outcomes[base, units]
                contrast, residual = _compared(changes, weights, signs[kept])
                yield _Comparison(start, periods[kept], units, weights[:, :count], contrast, residual)


def _compared(changes: np.ndarray, weights: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (m, n) contrasts and residuals, given the (m, k) directions of the first k units.

    Doses split the controls into small sets, each of which fits its own mean. So a control's residual is scaled by
    1 / √(1 - its share), and a lone control, which has none, is measured from the mean of all units compared.
    """
    count = signs.shape[1]
    shares = weights[:, count:] / weights[:, count:].sum(axis=1, keepdims=True)
    residual = changes - np.einsum("ij,ij->i", shares, changes[:, count:])[:, None]
    signed = weights[:, :count] * signs
    residual[:, count:] /= np.sqrt((1 - shares).clip(min=1e-12))
    for row in np.flatnonzero(np.count_nonzero(shares, axis=1) == 1):
        compared = residual[row, :count][weights[row, :count] > 0]
        residual[row, count:] = -compared.mean() / np.sqrt(1 + 1 / len(compared))
    return np.hstack([signed, -signed.sum(axis=1, keepdims=True) * shares]), residual


def _event_study(sample: DidSample, noise: Noise | None) -> Entries:
    sums: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((3, len(sample.first_rows))))
    totals: dict[int, float] = defaultdict(float)
    references = set()
    for before in (False, True):
        for each in _comparisons(sample, before):
            references.add(sample.base(each.start) - each.start)
            for row, (time, total) in enumerate(
                zip((each.periods - each.start).tolist(), each.totals, strict=True)
            ):
                influence, contrast, sizes = sums[time]
                np.add.at(influence, each.units, each.contrast[row] * each.residual[row])
                np.add.at(contrast, each.units, each.contrast[row])
                sizes[each.own] += each.sizes[row]
                totals[time] += total

    def means() -> Iterator[tuple[int, Aggregate]]:
        for time, (influence, contrast, sizes) in sorted(sums.items()):
            size, treated = sizes.sum(), sizes > 0
            estimate = totals[time] / size
            influence = (influence - sizes * estimate) / size
            mean = Aggregate(estimate, size, int(treated.sum()), influence, contrast / size, treated)
            yield time, mean.rounded(sample.rounding)

    return event_study(sample, means(), intervals_of(sample, noise), references)
