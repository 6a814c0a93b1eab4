"""The three synthetic estimators. Each imputes the untreated outcomes Ŷ(0) of the treated, and

    ATT = the mean of Y - Ŷ(0) over the treated unit-periods.

They share their interval, which comes from refits, and their paths and placebos.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from studyspec.analysis.design import Design
from studyspec.analysis.fit import Fit, Rule
from studyspec.results.record import keyed
from studyspec.stats.effect import Effect
from studyspec.stats.variance.interval import Interval, adjusted, t_interval
from studyspec.strategies.synthetic.arrange import REGISTERED, UNIT_NAMES, arrange
from studyspec.strategies.synthetic.matrix_completion import choose_penalty, fitted_rank, impute, unpenalised
from studyspec.strategies.synthetic.panel import Arranged, Imputer, Panel, Synthesis, by_event_time
from studyspec.strategies.synthetic.placebos import placebo_intervals
from studyspec.strategies.synthetic.refits import Refits, jackknife_error, plan_refits
from studyspec.strategies.synthetic.results import (
    CovariateMatch,
    SyntheticComparison,
    SyntheticGap,
    SyntheticPath,
)
from studyspec.strategies.synthetic.scales import noise_histories, own_noise
from studyspec.strategies.synthetic.vintages import by_vintage
from studyspec.strategies.synthetic.weights import match_changes, weigh_donors

_LISTED_DONORS = 20
_DRAWN_PLACEBOS = 50


def synthetic_control(design: Design) -> Fit:
    """The convex mix of donors that best tracks the treated before treatment (Abadie et al. 2010)."""
    arranged, imputer = arrange(design, balanced=True), partial(weigh_donors, differences=False)
    return _with_lock(_fit(design, arranged, imputer, match_changes), design, arranged, synthetic_control)


def synthetic_did(design: Design) -> Fit:
    """Difference-in-differences with weights on donors and on periods (Arkhangelsky et al. 2021)."""
    arranged, imputer = arrange(design, balanced=True), partial(weigh_donors, differences=True)
    return _with_lock(_fit(design, arranged, imputer, match_changes), design, arranged, synthetic_did)


def matrix_completion(design: Design) -> Fit:
    """Unit effects, period effects and a low-rank part, fitted to the untreated cells (Athey et al. 2021)."""
    arranged = arrange(design, balanced=False)
    registered = arranged.panel.through(arranged.panel.registered)
    penalty = choose_penalty(registered)
    imputer, benchmark = partial(impute, penalty=penalty), partial(unpenalised, penalty=penalty)
    found = _fit(design, arranged, imputer, benchmark, penalty=penalty, rank=fitted_rank(registered, penalty))
    return _with_lock(found, design, arranged, matrix_completion)


def _with_lock(found: Fit, design: Design, arranged: Arranged, fit: Callable[[Design], Fit]) -> Fit:
    if (end := arranged.panel.registered) is None:
        return found
    description = (
        f"The study is registered, so the fit was fixed on the periods up to "
        f"{design.period_name(arranged.periods[end - 1])}, and no later one moved an earlier effect."
    )
    extras = {name: values for name, values in design.extras.items() if name != REGISTERED}
    unlocked = partial(fit, design.changed(extras=extras, brief=True))
    return replace(found, adjustments=(Rule("registered-weights", description, unlocked),))


def _fit(design: Design, arranged: Arranged, imputer: Imputer, benchmark: Imputer, **tuning: Any) -> Fit:
    """``tuning`` holds further fields of the diagnostics.

    The bias allowance is ours. A penalty, or a match on noisy levels, leaves a bias that does not average out and
    that no jackknife shows. So the variance is the jackknife's plus (ATT - ATT_b)², where the ``benchmark`` b is a
    synthetic control on changes, which has neither. Placebos need none: their errors include the bias.
    """
    level, refits = design.settings.level, plan_refits(design, arranged)
    imputer, benchmark = (
        partial(by_vintage, imputer=each, weighted=arranged.balanced) for each in (imputer, benchmark)
    )
    panels = [arranged.panel, *refits.panels]
    syntheses = [imputer(panel) for panel in panels]
    every = np.array([_gaps(panel, each.untreated) for panel, each in zip(panels, syntheses, strict=True)])
    gaps, count = every[0], every.shape[1] // 2
    intervals_from = _interval_method(panels, syntheses[0], refits, level)
    intervals = intervals_from(every)
    found = intervals[-1]
    if not design.brief:
        found = _with_repair(found, panels, syntheses, intervals_from)
    if not refits.placebo:
        bias = np.abs(gaps - _gaps(arranged.panel, benchmark(arranged.panel).untreated))[count:]
        method = refits.method.model_copy(update={"bias_allowance": float(bias[-1])})
        intervals = [
            t_interval(each.estimate, np.hypot(each.std_error, own), refits.df, level, method)
            for each, own in zip(intervals, bias, strict=True)
        ]
        description = (
            f"studyspec's own allowance for bias added the square of {bias[-1]:.3g}, the distance from the "
            "estimate to that of a synthetic control on changes, to the jackknife's variance."
        )
        found = (
            intervals[-1] if design.brief else adjusted(found, intervals[-1], "bias-allowance", description)
        )

    by_time = gaps[:-1]
    bounds = [(np.nan, np.nan)] * count + [(each.conf_low, each.conf_high) for each in intervals]
    listed = [
        SyntheticGap(
            time=index - count, estimate=gaps[index], conf_low=bounds[index][0], conf_high=bounds[index][1]
        )
        for index in np.flatnonzero(np.isfinite(by_time)).tolist()
    ]
    comparison = SyntheticComparison(
        treated_units=int(arranged.panel.treated.sum()),
        donors=int((~arranged.panel.treated).sum()),
        pre_rmse=np.sqrt(np.nanmean(by_time[:count] ** 2)),
        gaps=tuple(listed),
        periods=tuple(design.period_name(rank) for rank in arranged.periods),
        paths=_paths(design, arranged, syntheses[0]),
        **tuning,
    )
    comparison = _with_weights(comparison, design, arranged, syntheses[0])
    if refits.placebo:
        comparison = _with_placebos(comparison, every[:, :-1], found)
    return Fit(
        Effect(found.estimate, None, interval=found),
        diagnostics=keyed(comparison),
        excluded=arranged.excluded,
        weights=_row_weights(design, arranged, syntheses[0]),
    )


def _gaps(panel: Panel, untreated: np.ndarray) -> np.ndarray:
    """(2 × periods + 1,) the mean of Y - Ŷ(0) at each event time, from -periods on; then the ATT."""
    return by_event_time(panel, panel.outcomes[panel.treated] - untreated)


def _interval_method(
    panels: list[Panel], synthesis: Synthesis, refits: Refits, level: float
) -> Callable[[np.ndarray], list[Interval]]:
    """What makes intervals of the gaps of the sample, which is the first panel, and of its refits."""
    if not refits.placebo:
        return partial(_jackknifed, refits=refits, level=level)
    in_levels, histories = synthesis.period_weights is None, None
    if not in_levels and refits.treated_groups is not None:
        histories = noise_histories(panels[0], synthesis.untreated, refits.treated_groups)
    return partial(
        placebo_intervals,
        noise=own_noise(panels),
        refits=refits,
        level=level,
        in_levels=in_levels,
        histories=histories,
    )


def _jackknifed(gaps: np.ndarray, refits: Refits, level: float) -> list[Interval]:
    """For each event time from 0 on, and then the ATT, from the gaps of the sample and of its refits."""
    after = gaps[:, gaps.shape[1] // 2 :]
    pairs = zip(after[0], jackknife_error(after[1:]), strict=True)
    return [t_interval(estimate, error, refits.df, level, refits.method) for estimate, error in pairs]


def _with_repair(
    found: Interval,
    panels: list[Panel],
    syntheses: list[Synthesis],
    intervals_from: Callable[[np.ndarray], list[Interval]],
) -> Interval:
    """Records what taking the most even of several exact fits did. The first panel is the sample, the rest refits."""
    repaired = [each.unrepaired is not None for each in syntheses]
    if not any(repaired):
        return found
    effects = np.array(
        [
            _gaps(panel, each.untreated if each.unrepaired is None else each.unrepaired)
            for panel, each in zip(panels, syntheses, strict=True)
        ]
    )
    without = intervals_from(effects)[-1]
    description = (
        f"The donors matched the earlier periods exactly in {'the sample and in ' if repaired[0] else ''}"
        f"{sum(repaired[1:])} of {len(panels) - 1} refits, so studyspec's own rule took the most even of the "
        "weights that do."
    )
    return adjusted(without, found, "even-weights", description)


def _paths(design: Design, arranged: Arranged, synthesis: Synthesis) -> tuple[SyntheticPath, ...]:
    treated = arranged.panel.take(arranged.panel.treated)
    seen, paths = ~np.isnan(treated.outcomes), []
    for start in np.unique(treated.start):
        own = seen & (treated.start == start)[:, None]
        sizes = np.where(own.any(axis=0), own.sum(axis=0), np.nan)
        paths.append(
            SyntheticPath(
                cohort=design.period_name(arranged.periods[start]),
                observed=treated.outcomes.sum(axis=0, where=own) / sizes,
                synthetic=synthesis.untreated.sum(axis=0, where=own) / sizes,
            )
        )
    return tuple(paths)


def _with_weights(
    comparison: SyntheticComparison, design: Design, arranged: Arranged, synthesis: Synthesis
) -> SyntheticComparison:
    weights = synthesis.donor_weights
    if weights is None:
        return comparison
    names = design.extras[UNIT_NAMES][arranged.first_rows]
    largest = np.argsort(-weights, kind="stable")[:_LISTED_DONORS]
    listed = {str(names[donor]): float(weights[donor]) for donor in largest if weights[donor] > 0}
    comparison = comparison.model_copy(
        update={"donor_weights": listed, "effective_donors": float(1 / (weights @ weights))}
    )
    if (values := arranged.panel.covariates) is not None:
        treated = arranged.panel.treated
        matches = tuple(
            CovariateMatch(
                name=name, treated=own[treated].mean(), synthetic=weights @ own, donors=own[~treated].mean()
            )
            for name, own in zip(design.control_names, values.T, strict=True)
        )
        comparison = comparison.model_copy(update={"covariates": matches})
    if synthesis.period_weights is None:
        return comparison
    return comparison.model_copy(update={"period_weights": tuple(synthesis.period_weights.tolist())})


def _row_weights(design: Design, arranged: Arranged, synthesis: Synthesis) -> np.ndarray | None:
    """(n,) each donor's weight, one for the treated, and zero for the units that are left out."""
    if synthesis.donor_weights is None:
        return None
    panel, unit = arranged.panel, design.layout.unit
    of_unit = np.zeros(unit.max() + 1)
    weights = synthesis.donor_weights
    of_unit[unit[arranged.first_rows]] = np.where(panel.treated & (weights == 0), 1, weights)
    return np.where((design.treatment == 1) & (of_unit[unit] > 0), 1, of_unit[unit])


def _with_placebos(comparison: SyntheticComparison, gaps: np.ndarray, found: Interval) -> SyntheticComparison:
    """``gaps`` is (1 + placebos, 2 × periods), the treated first."""
    misfits = np.sqrt(np.nanmean(np.hsplit(gaps, 2)[0][1:] ** 2, axis=1))
    drawn = gaps[1 :: -(-len(misfits) // _DRAWN_PLACEBOS), np.isfinite(gaps[0])].tolist()
    return comparison.model_copy(
        update={
            "placebo_gaps": tuple(map(tuple, drawn)),
            "placebo_p_value": found.p_value,
            "placebo_pre_rmse": float(np.median(misfits)),
            "worse_fitted": float(np.mean(misfits >= comparison.pre_rmse)),
        }
    )
