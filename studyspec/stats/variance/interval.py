"""From an estimate's influence values to its interval, under the dependence that the analysis declares."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from studyspec.errors import StudyError, in_words, invalid_data, invalid_study
from studyspec.results.intervals import Adjustment, Estimated, Stated, VarianceMethod
from studyspec.stats.layout import Layout, compact, crossed, group_sums
from studyspec.stats.variance.bootstrap import bootstrapped
from studyspec.stats.variance.cells import make_cells, spatial_components
from studyspec.stats.variance.clustered import cluster_variance, independent_variance, two_way_variance
from studyspec.stats.variance.common_shocks import with_common_shocks
from studyspec.stats.variance.conley import conley_variance, kernel_products
from studyspec.stats.variance.dependence import (
    Dependence,
    is_blocked,
    is_bootstrap,
    is_cluster,
    is_conley,
    is_scpc,
    is_spatial,
    require_locations,
    variance_groups,
)
from studyspec.stats.variance.scores import Reference, Scores, Variance, Without, make_scores
from studyspec.stats.variance.scpc import components, scpc_variance
from studyspec.stats.variance.spatial import spatial_variance
from studyspec.stats.variance.stratified import stratified_variance, within_strata


def _given() -> VarianceMethod:
    """For a standard error that came with no account of its method."""
    return VarianceMethod(name="given")


@dataclass(frozen=True)
class Interval:
    """``estimate ± t(df) × std_error`` unless the method has its own distribution, and the p-value against zero."""

    estimate: float
    std_error: float
    conf_low: float
    conf_high: float
    p_value: float
    df: float
    method: VarianceMethod = field(default_factory=_given)
    adjustments: tuple[Adjustment, ...] = ()
    """The data-dependent rules that moved it, in the order that they fired."""

    @property
    def width(self) -> float:
        return self.conf_high - self.conf_low

    def stated(self) -> Stated:
        """The figures alone, for an interval that is one of many in the results."""
        return Stated(**self._figures())

    def estimated(self) -> Estimated:
        """The figures with their degrees of freedom and method."""
        return Estimated(**self._figures(), df=self.df, method=self.method)

    def _figures(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in Stated.model_fields}


def adjusted(before: Interval, after: Interval, rule: str, description: str) -> Interval:
    """``after``, with the adjustments of ``before`` and, if the two differ, one for the rule that led to it."""
    without, moved = (before.estimate, before.width), (after.estimate, after.width)
    if np.allclose(without, moved, rtol=1e-12, atol=0, equal_nan=True):
        return replace(after, adjustments=before.adjustments)
    return replace(
        after, adjustments=(*before.adjustments, Adjustment.between(rule, description, without, moved))
    )


def span(first: Interval, others: Sequence[Interval]) -> Interval:
    """``first``, with the bounds of the smallest interval that holds them all, and the p-value that goes with those."""
    every = [first, *others]
    one_sign = len({np.sign(each.estimate) for each in every}) == 1
    return replace(
        first,
        conf_low=min(each.conf_low for each in every),
        conf_high=max(each.conf_high for each in every),
        p_value=max(each.p_value for each in every) if one_sign else 1.0,
    )


@dataclass(frozen=True)
class Covariance:
    """The (k, k) covariance of several estimates, with the fewest degrees of freedom that any of them has."""

    matrix: np.ndarray
    df: float
    method: VarianceMethod = field(default_factory=_given)


def t_interval(
    estimate: float,
    std_error: float,
    df: float,
    level: float,
    method: VarianceMethod | None = None,
    adjustments: Sequence[Adjustment] = (),
) -> Interval:
    """The interval for a standard error that is already known. ``df`` may be infinite."""
    estimate, std_error = float(estimate), float(std_error)
    half = float(stdtrit(df, (1 + level) / 2)) * std_error
    p_value = float(2 * stdtr(df, -abs(estimate) / std_error)) if std_error else float(estimate == 0)
    return Interval(
        estimate,
        std_error,
        estimate - half,
        estimate + half,
        p_value,
        float(df),
        method or _given(),
        tuple(adjustments),
    )


def interval(
    estimate: float,
    influence: np.ndarray,
    layout: Layout,
    dependence: Dependence,
    level: float,
    *,
    contrast: np.ndarray | None = None,
    leverage: np.ndarray | None = None,
    regressors: np.ndarray | Sequence[np.ndarray] | None = None,
    fixed_effects: np.ndarray | None = None,
    modelled: np.ndarray | None = None,
    seed: int = 0,
) -> Interval:
    """The interval for an estimate whose error is about the sum of (n,) ``influence``.

    The rest serves the corrections for few treated clusters, places or labels. Apply no others beforehand.

    Args:
        contrast: (n,) the outcome weights ``∂θ̂/∂yᵢ``, on any scale, so that influence is about contrast times a
            residual of constant variance.
        leverage: (n,) each row's leverage, used where rows are independent.
        regressors: (n, k) the design of a regression, or blocks of it, after its fixed effects are absorbed.
        fixed_effects: (n, j) codes of those fixed effects.
        modelled: (n,) the fitted part of the influence, such as a conditional effect less the average effect.
    """
    scores = make_scores(influence, contrast, leverage, regressors, fixed_effects, modelled)
    variance = _variance(scores, layout, dependence, seed)
    adjustments = tuple(_adjustments(variance, level))
    found = t_interval(estimate, np.sqrt(variance.value), variance.df, level, variance.method, adjustments)
    return found if variance.reference is None else _referred(found, variance.reference, level)


def _referred(student: Interval, reference: Reference, level: float) -> Interval:
    """With the ends and the p-value of the method's own distribution, which no rule for the standard error moves."""
    estimate, (below, above) = student.estimate, reference.half_widths(level)
    if np.isfinite(below + above):
        ends: dict[str, Any] = {"conf_low": estimate - below, "conf_high": estimate + above}
        return replace(student, **ends, p_value=reference.p_value(estimate), adjustments=())
    description = "The bootstrap's interval had no end, so the clustered t interval was used."
    fallback = Adjustment(
        rule="bootstrap-fallback", description=description, estimate_change=0.0, width_ratio=np.nan
    )
    return replace(student, adjustments=(*student.adjustments, fallback))


def _adjustments(variance: Variance, level: float) -> Iterator[Adjustment]:
    def half_width(each: Variance | Without) -> float:
        return float(stdtrit(each.df, (1 + level) / 2) * np.sqrt(each.value))

    for each in variance.without if variance.value else ():
        ratio = half_width(variance) / half_width(each) if each.value > 0 else np.nan
        if np.isnan(ratio) or abs(ratio - 1) >= each.listed_from:
            yield Adjustment(
                rule=each.rule, description=each.description, estimate_change=0.0, width_ratio=ratio
            )


def covariance(
    influence: np.ndarray,
    layout: Layout,
    dependence: Dependence,
    *,
    contrast: np.ndarray | None = None,
    leverage: np.ndarray | None = None,
    regressors: np.ndarray | Sequence[np.ndarray] | None = None,
    fixed_effects: np.ndarray | None = None,
    modelled: np.ndarray | None = None,
    seed: int = 0,
) -> Covariance:
    """The covariance of k estimates from (n, k) influence values, contrasts and modelled parts.

    Its diagonal is what ``interval`` gives each estimate alone.
    """
    scores = []
    for index, own in enumerate(influence.T):
        weights, part = (None if each is None else each[:, index] for each in (contrast, modelled))
        scores.append(make_scores(own, weights, leverage, regressors, fixed_effects, part))
    variances = [_variance(each, layout, dependence, seed) for each in scores]
    weight = np.sum([each.contrast**2 / (each.contrast @ each.contrast) for each in scores], axis=0)
    related = correlation(influence, layout, dependence, weight)
    errors = np.sqrt([variance.value for variance in variances])
    fewest = min(variances, key=lambda variance: variance.df if variance.value else np.inf)
    return Covariance(related * errors * errors[:, None], fewest.df, fewest.method)


def correlation(influence: Any, layout: Layout, dependence: Dependence, weight: np.ndarray) -> np.ndarray:
    """The (k, k) correlation of k estimates from (n, k) influence values, dense or in compressed columns.

    ``weight`` is (n,) each row's shares of the squared contrasts, summed over the estimates.
    """
    values, vectors = np.linalg.eigh(_scaled(_products(influence, layout, dependence, weight)))
    return _scaled((vectors * values.clip(min=0)) @ vectors.T)


def _scaled(products: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), np.inf))
    scaled = products / norms / norms[:, None]
    np.fill_diagonal(scaled, 1)
    return scaled


def _variance(
    scores: Scores, layout: Layout, dependence: Dependence, seed: int, as_assigned: bool = False
) -> Variance:
    require_locations(layout, dependence)
    if dependence == "auto" and len(rivals := layout.rivals()) > 1:
        return _widest([_variance(scores, rival, dependence, seed) for rival in rivals], layout.cluster_names)
    if dependence == "auto" and layout.as_assigned:
        return _at_level_of_assignment(scores, layout, layout.as_assigned)
    if is_conley(dependence):
        if dependence.lags is not None and layout.time is None:
            raise invalid_study("Conley's `lags` needs periods.", "Add `time` under `data`.")
        variance = conley_variance(scores, layout, dependence)
    elif is_scpc(dependence):
        variance = scpc_variance(scores, layout, dependence.scpc)
    elif is_spatial(layout, dependence):
        clustered = cluster_variance(scores, layout.together) if as_assigned else None
        variance = spatial_variance(scores, layout, clustered)
    elif (groups := variance_groups(layout, dependence)) is None:
        variance = independent_variance(scores)
    elif groups.shape[1] == 2:
        variance = two_way_variance(scores, groups)
    else:
        variance = cluster_variance(scores, groups[:, 0])
        if layout.strata is not None and getattr(dependence, "strata", None):
            variance = stratified_variance(variance, scores.influence, groups[:, 0], layout.strata)
        if is_bootstrap(dependence):
            variance = bootstrapped(variance, scores, groups[:, 0], dependence.bootstrap, seed)
        elif is_blocked(dependence, layout):
            variance = variance.described(name="spatial blocks")
    if not np.isfinite(variance.value):
        raise invalid_data(
            "The variance cannot be estimated: the model fits every independent row or cluster exactly.",
            "An interval needs more rows, clusters or places than the model has terms at that level.",
        )
    if dependence == "auto" and layout.common_shocks and layout.time is not None:
        variance = with_common_shocks(variance, scores, layout)
    names = _cluster_names(layout, dependence, variance.method)
    return variance.described(clusters_by=names) if names else variance


def _at_level_of_assignment(scores: Scores, layout: Layout, assigned: Layout) -> Variance:
    plain = _variance(scores, replace(layout, assigned=None), "auto", 0)
    try:
        found = _variance(scores, assigned, "auto", 0, as_assigned=True)
    except StudyError:  # the controls fit every group exactly
        return plain
    reason = (
        f"Each `{layout.assigned_name}` had one treatment, so its rows were kept together in the variance."
    )
    return replace(
        found, without=(*found.without, Without("level-of-assignment", reason, plain.value, plain.df))
    )


def _widest(variances: Sequence[Variance], names: Sequence[str]) -> Variance:
    """Of rival clusterings, the one with the widest 95% interval. It covers if any of them does."""
    widths = [stdtrit(each.df, 0.975) * np.sqrt(each.value) for each in variances]
    widest, narrowest = variances[int(np.argmax(widths))], variances[int(np.argmin(widths))]
    reason = (
        f"The data did not show whether {in_words((f'`{name}`' for name in names), 'or')} is the group that was "
        "followed over time, so the clusters that gave the widest interval were used."
    )
    rule = Without("widest-clusters", reason, narrowest.value, narrowest.df)
    return replace(widest, without=(*widest.without, rule))


def _cluster_names(layout: Layout, dependence: Dependence, method: VarianceMethod) -> tuple[str, ...]:
    """The columns whose groups are the clusters, or are kept whole within spatial cells or blocks."""
    if method.name == "conley":
        return (layout.unit_name,) if method.repair and layout.unit_name else ()
    if method.name == "independent":
        return ()
    if is_cluster(dependence):
        return layout.cluster_names or dependence.cluster
    return layout.together_names


def _products(influence: Any, layout: Layout, dependence: Dependence, weight: np.ndarray) -> np.ndarray:
    """The (k, k) covariance before any correction."""
    if dependence == "auto" and len(rivals := layout.rivals()) > 1:
        # The clusters that are the groups hold the most variance, and so weigh most.
        return np.sum([_products(influence, rival, dependence, weight) for rival in rivals], axis=0)
    if dependence == "auto":
        layout = layout.as_assigned or layout
    if is_conley(dependence):
        return kernel_products(_dense(influence), layout, dependence)
    if is_scpc(dependence):
        found = components(layout, dependence.scpc)
        sums = found.weights.T @ _sums(found.cells, influence)
        return sums.T @ sums
    if is_spatial(layout, dependence):
        cells = make_cells(layout, weight)
        sums = spatial_components(cells, np.bincount(cells.codes, weight)).T @ _sums(cells.codes, influence)
        return sums.T @ sums
    groups = variance_groups(layout, dependence)
    if groups is None:
        return _dense(influence.T @ influence)
    if layout.strata is not None and getattr(dependence, "strata", None):
        clusters = compact(groups[:, 0])
        sums = within_strata(_sums(clusters, influence), clusters, layout.strata)
        return sums.T @ sums
    ways = [_sums(codes, influence) for codes in groups.T]
    total = np.sum([sums.T @ sums for sums in ways], axis=0)
    if len(ways) == 2:
        both = _sums(crossed(*groups.T), influence)
        total -= both.T @ both
    return total


def _dense(values: Any) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.toarray()


def _sums(codes: np.ndarray, values: Any) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return group_sums(codes, values)
    columns = (values[:, [index]] for index in range(values.shape[1]))
    return np.column_stack([np.bincount(codes[each.indices], each.data, codes.max() + 1) for each in columns])
