"""The interval of an estimator's effect, under its analysis's level and dependence."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse  # noqa: F401 (two threads that first import it and one of its parts can deadlock)

from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.design import Design
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.fit import Fit, Noise
from studyspec.analysis.smoothing import by_neighbours
from studyspec.errors import StudyError, invalid_data, located
from studyspec.memory import is_large, release_freed
from studyspec.results.intervals import Adjustment
from studyspec.stats.effect import Effect, sides
from studyspec.stats.layout import Layout, is_constant_within
from studyspec.stats.variance.interval import (
    Covariance,
    Interval,
    adjusted,
    correlation,
    interval,
    span,
    t_interval,
)
from studyspec.stats.variance.scores import VISIBLE
from studyspec.threads import both


def effect_interval(design: Design, fit: Fit, effect: Effect | None = None) -> Interval:
    """Of the fit's own effect, or of one of its terms."""
    effect = effect or fit.effect
    if effect.interval is not None:
        return effect.interval
    if effect.spread is None:
        return by_neighbours(design, effect) or _interval(design, fit, effect, design.layout)
    if design.settings.dependence != "auto":
        return _by_labels(design, fit, effect, design.layout)
    if not design.layout.located.any():
        blocks = fit.labels.blocks if fit.labels else None
        return _by_labels(design, fit, effect, with_label_blocks(design.layout, blocks))
    return _with_label_factor(design, fit, effect)


def _with_label_factor(design: Design, fit: Fit, effect: Effect) -> Interval:
    """The spatial interval of a corrected estimate. The rule is studyspec's own.

    A field in the outcome reaches the estimate through the plain outcome weights, whoever is labelled, so those give
    the spatial standard error ``s`` and degrees of freedom ``ν``. The cost of few labels is found without space, from
    the plain weights (``s₀``, ``ν₀``) and the noise-scaled ones (``s₁``, ``ν₁``). The result is
    ``s × max(s₁/s₀, 1)``, with ``1/df = 1/ν + max(1/ν₁ - 1/ν₀, 0)``.
    """
    spatial = _interval(design, fit, effect, design.layout)
    draws = Layout(
        design.layout.unit if fit.labels is None or fit.labels.blocks is None else fit.labels.blocks
    )
    even, uneven = _interval(design, fit, effect, draws), _by_labels(design, fit, effect, draws)
    factor = max(uneven.std_error / even.std_error, 1) if even.std_error else 1
    df = 1 / (1 / spatial.df + max(1 / uneven.df - 1 / even.df, 0))
    widened = t_interval(
        effect.estimate, spatial.std_error * factor, df, design.settings.level, spatial.method
    )
    if widened.width < (1 + VISIBLE) * spatial.width:
        return spatial
    description = (
        f"To allow for the few labels, the spatial standard error was multiplied by {factor:.3f}, and its degrees of "
        f"freedom went from {spatial.df:.1f} to {df:.1f}."
    )
    return adjusted(spatial, widened, "label-factor", description)


def with_label_blocks(layout: Layout, blocks: np.ndarray | None) -> Layout:
    """Groups that were labelled together share their prediction errors, so they are clusters, declared or not."""
    if blocks is None or layout.clusters is not None or not is_constant_within(blocks, layout.unit):
        return layout
    if layout.assigned is not None and is_constant_within(layout.assigned, blocks):
        return layout  # the level of assignment already holds them
    unit = layout.unit_name if is_constant_within(layout.unit, blocks) else None
    return replace(layout, clusters=blocks[:, None], cluster_names=(unit or "(labelled together)",))


def _by_labels(design: Design, fit: Fit, effect: Effect, layout: Layout) -> Interval:
    """With the degrees of freedom of the labels, less one for the level that is fitted to those on each side."""
    assert effect.spread is not None
    levels = []
    if fit.regression and fit.labels:
        labelled, signed = fit.labels.labelled, (effect.spread > 0, effect.spread < 0)
        compared = sides(effect.spread if effect.contrast is None else effect.contrast) != 0
        # Where most of a side is labelled, the estimator's own regressors already fit that level.
        levels = [
            (effect.spread * (side & labelled))[:, None]
            for side in signed
            if 2 * np.count_nonzero(side & compared & labelled) < np.count_nonzero(side & compared)
        ]
    return _interval(design, fit, replace(effect, contrast=effect.spread), layout, levels)


def _interval(
    design: Design, fit: Fit, effect: Effect, layout: Layout, levels: Sequence[np.ndarray] = ()
) -> Interval:
    """``levels`` are (n, 1) columns that were fitted besides the estimator's own regressors."""
    assert effect.influence is not None
    regressors, fixed_effects = [], None
    if last := fit.regression:
        regressors = [part for part in (last.components, last.regressors) if part is not None]
        fixed_effects = design.fixed_effects if last.fixed_effects is None else last.fixed_effects
    with located(design.at("dependence")):
        return interval(
            effect.estimate,
            effect.influence,
            layout,
            design.settings.dependence,
            design.settings.level,
            contrast=effect.contrast,
            leverage=effect.leverage,
            modelled=effect.modelled,
            regressors=[*regressors, *levels],
            fixed_effects=fixed_effects,
            seed=design.seed,
        )


def stated_covariance(found: Estimate, terms: Sequence[str | None]) -> Covariance:
    """The correlation of the corrected influence values, scaled to the standard errors that the results state.

    Among the ``terms``, None is the headline.
    """
    effects = [found.fit.effect if name is None else found.fit.terms[name] for name in terms]
    stated = [found.interval if name is None else found.terms[name] for name in terms]
    influence = np.array([effect.influence for effect in effects]).T
    squares = np.array([effect.contrast for effect in effects if effect.contrast is not None]) ** 2
    weight = (squares.T / squares.sum(axis=1)).sum(axis=1)
    errors = np.array([each.std_error for each in stated])
    related = correlation(influence, found.design.layout, found.design.settings.dependence, weight)
    return Covariance(related * np.outer(errors, errors), min(each.df for each in stated))


def spanning(own: Interval, other: Interval, rule: str, description: str) -> Interval:
    """``own``, widened by a rule to hold ``other`` too."""
    return adjusted(own, span(own, [other]), rule, description)


def shortfall(design: Design, fit: Fit, effect: Effect) -> float:
    """By what factor fitting the controls and fixed effects has shrunk an effect's influence values."""
    layout = replace(design.layout, lonlat=None) if design.settings.dependence == "auto" else design.layout
    plain = _interval(design, Fit(effect), replace(effect, leverage=None), layout).std_error
    return _interval(design, fit, effect, layout).std_error / plain if plain else 1.0


def require_varying_outcome(design: Design) -> None:
    """A constant would give an effect of zero with no uncertainty, or rounding error that passes for an effect."""
    names, values = design.names, design.outcome
    if names.outcome_node not in names.corrected and values.min() == values.max():
        raise invalid_data(
            f"`{names.outcome}` is {values[0]:g} in all {len(values):,} rows that are left",
            "An outcome that never varies cannot show how large an effect might be. Check `where`.",
            design.at("formula"),
        )
    groups = [] if design.fixed_effects is None else list(design.fixed_effects.T)
    for group in groups if names.outcome_node not in names.corrected else ():
        if group.max() + 1 < len(values) and is_constant_within(values, group):
            by_unit = design.layout.time is not None and is_constant_within(group, design.layout.unit)
            raise invalid_data(
                f"`{names.outcome}` never changes within "
                + ("a unit" if by_unit else "the groups of a fixed effect"),
                "The estimate compares such changes, so it would be zero whatever the effect.\n"
                'From a layer of years, measure each period\'s own events, as in `value: "lossyear == year - 2000"`.',
                design.at("formula"),
            )


def with_intervals(design: AnalysisDesign, fit: Fit, noise: Noise | None = None) -> Estimate:
    """The headline fit with its intervals and diagnostics. ``noise`` is that of a corrected outcome."""
    finished = replace(fit, describe=None, adjustments=())  # they may be closures, which do not pickle
    if design.brief:
        return Estimate(design, finished, effect_interval(design, fit))
    require_varying_outcome(design)
    describe = partial(fit.describe, noise) if fit.describe else dict
    fit = replace(fit, describe=None)
    if is_large(len(design)):
        described = describe()
        del describe  # it may hold several values for each row
        release_freed(len(design))
        headline = effect_interval(design, fit)
    else:
        described, headline = both(describe, partial(effect_interval, design, fit), len(design))
    return Estimate(
        design,
        finished,
        headline,
        {name: effect_interval(design, fit, term) for name, term in fit.terms.items()},
        diagnostics={**fit.diagnostics, **described},
        fit_adjustments=measured_rules(design, fit, headline),
    )


def measured_rules(design: Design, fit: Fit, headline: Interval) -> tuple[Adjustment, ...]:
    """How far each of the estimator's rules moved ``headline``, its own interval, with all the others in force."""
    found: list[Adjustment] = []
    for rule in fit.adjustments:
        try:
            other = rule.without() if callable(rule.without) else rule.without
            plain = (
                effect_interval(design, other)
                if isinstance(other, Fit)
                else effect_interval(design, fit, other)
            )
        except StudyError:  # without the rule there is no result
            unknown = (np.nan, np.nan)
            found.append(Adjustment.between(rule.name, rule.description, unknown, unknown))
        else:
            found += adjusted(
                replace(plain, adjustments=()), headline, rule.name, rule.description
            ).adjustments
    return tuple(found)
