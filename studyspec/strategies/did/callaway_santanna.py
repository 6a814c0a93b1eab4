"""The ATT over treated unit-periods: Callaway and Sant'Anna's (2021) simple aggregation of ATT(g, t).

    ATT = Σ n(g, t) ATT(g, t) / Σ n(g, t)  over t ≥ g,

where n(g, t) is the weight of the cohort's rows that are compared in period t.
"""

from functools import partial
from itertools import compress

import numpy as np

from studyspec.analysis.design import Design
from studyspec.analysis.differences import require_differenced
from studyspec.analysis.fit import Fit, Rule
from studyspec.errors import invalid_data
from studyspec.estimators.regression.results import Collinear
from studyspec.results.record import keyed
from studyspec.stats.effect import Effect
from studyspec.strategies.did.aggregation import Aggregation
from studyspec.strategies.did.event_study import aggregations
from studyspec.strategies.did.group_time import DidSample, GroupTimeAtt, TwoByTwo, two_by_twos
from studyspec.threads import both
from studyspec.wording import counted

NO_BASE = "treated, but not seen in the period before its treatment"
NO_CONTROLS = "treated, with no untreated rows to compare in its period"


def fit(design: Design) -> Fit:
    return fit_sample(DidSample(design))


def fit_sample(sample: DidSample) -> Fit:
    design = sample.design
    require_differenced(design, sample.paired)
    aggregation = None if design.brief else Aggregation(sample)
    effect, found, capped = _simple_aggregate(sample, aggregation)
    collinear = tuple(compress(design.control_names, sample.absorbed))
    description = (
        f"In the two-by-two comparisons, {counted(capped, 'propensity score')} of controls "
        f"{'was' if capped == 1 else 'were'} lowered to {sample.ceiling:g}."
    )
    return Fit(
        effect,
        diagnostics=keyed(Collinear(collinear)) if collinear else {},
        excluded=_unused(sample, found),
        describe=partial(aggregations, aggregation) if aggregation else None,
        regression=sample.sides(effect),
        adjustments=(Rule("propensity-ceiling", description, partial(_uncapped, design)),) if capped else (),
    )


def _uncapped(design: Design) -> Fit:
    sample = DidSample(design, ceiling=1 - 1e-12)
    effect = _simple_aggregate(sample, None)[0]
    return Fit(effect, regression=sample.sides(effect))


def _simple_aggregate(
    sample: DidSample, aggregation: Aggregation | None
) -> tuple[Effect, list[GroupTimeAtt], int]:
    """The ATT, the ATT(g, t) behind it, and how many propensity scores were capped.

    Each comparison goes into the ``aggregation`` too.
    """
    influence, contrast = np.zeros((2, *(sample.grid.shape if sample.paired else (1, len(sample.design)))))

    def add(
        sums: np.ndarray, att: GroupTimeAtt, members: np.ndarray, values: np.ndarray, in_base: int
    ) -> None:
        # Indexing periods and members at once is three times slower.
        for period, row in zip(att.periods * sample.paired, values, strict=True):
            np.add.at(sums[period], members, row)
        if sample.paired:
            sums[sample.base(att.cohort), members] += in_base * values.sum(axis=0)

    def include(each: TwoByTwo) -> None:
        add(influence, each.att, each.members, each.att.size[:, None] * each.difference.influence, 1)
        add(contrast, each.att, each.members, each.att.size[:, None] * each.difference.contrast, -1)

    found, capped = [], 0
    for each in two_by_twos(sample):
        if aggregation:
            both(partial(aggregation.add, each), partial(include, each), 2 * each.difference.influence.size)
        else:
            include(each)
        found.append(each.att)
        capped += each.difference.capped
    if not found:
        raise invalid_data(
            "no cohort is seen before and after its start together with units that stay untreated",
            "Check `where`, and which rows have missing values.",
            sample.design.at("formula"),
        )
    total = sum(att.size.sum() for att in found)
    estimate = float(sum(att.size @ att.estimate for att in found) / total)
    for att in found:  # the sizes of the cohorts are estimated too
        add(influence, att, att.members, att.weights * (att.estimate - estimate)[:, None], 1)
    places = sample.time * influence.shape[1] + sample.member if sample.paired else sample.member
    # The two rows of a change share its influence.
    influence /= total * (1 + sample.paired)
    contrast /= total
    by_row = both(partial(influence.take, places), partial(contrast.take, places), len(places))
    return Effect(estimate, *by_row), found, capped


def _unused(sample: DidSample, found: list[GroupTimeAtt]) -> dict[str, np.ndarray]:
    """The treated rows that no comparison counts."""
    unused = sample.time >= sample.cohort
    for att in found:
        rows = sample.grid[np.ix_(att.periods, att.members)] if sample.paired else att.members[None]
        unused[rows[att.weights > 0]] = False
    if not unused.any():
        return {}
    no_base = np.zeros(len(unused), bool)
    followed = sample.member if sample.paired else sample.strata
    for cohort in np.unique(sample.cohort[unused]):
        own = sample.cohort == cohort
        in_base = own & (sample.time == sample.base(cohort))
        no_base |= own & ~(in_base.any() if followed is None else np.isin(followed, followed[in_base]))
    masks = {NO_BASE: unused & no_base, NO_CONTROLS: unused & ~no_base}
    return {reason: mask for reason, mask in masks.items() if mask.any()}
