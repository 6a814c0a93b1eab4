"""Variances for independent rows, and for one or two sets of clusters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from studyspec.results.intervals import VarianceMethod
from studyspec.stats.cross_table import cross_table
from studyspec.stats.layout import compact, crossed, group_sizes, group_sums, is_constant_within
from studyspec.stats.variance.scores import MANY, MATERIAL, Scores, Variance, Without, basis_sums

_BIAS = 0.06
"""The largest relative bias of CRV1 under the working model. It costs a 95% interval under one point of coverage."""


def independent_variance(scores: Scores) -> Variance:
    """HC2, ``Σ ψᵢ² / (1 - hᵢ)`` for influence ψ and leverage h, with Bell and McCaffrey's (2002) df."""
    if scores.leverage is not None and scores.width > MANY:
        # Leverage says all that the variance needs of a wide design, and spares decomposing it again.
        scores = replace(scores, regressors=(scores.contrast[:, None],))
    weight, basis = scores.contrast**2, np.concatenate([block.T for block in scores.basis]).T
    absorbed = sum(1 / np.bincount(codes)[codes] for codes in scores.fixed_effects) + np.zeros(len(weight))
    if scores.leverage is not None:
        absorbed = np.maximum(absorbed, scores.leverage - np.einsum("ij,ij->i", basis, basis))
    basis *= scores.contrast[:, None]
    value, df, without = _bias_reduced(
        scores.influence, scores.modelled, weight, basis, weight * absorbed, "rows"
    )
    df = max(min(df, len(weight) - scores.rank - absorbed.sum()), 1.0)
    method = VarianceMethod(name="independent", correction="HC2")
    return Variance(value, df, method, tuple(replace(each, df=df) for each in without))


def cluster_variance(scores: Scores, clusters: np.ndarray) -> Variance:
    """CRV1 as fixest has it where clusters are many and balanced; otherwise CR2 with Satterthwaite's df.

    With ``s_g`` the sum of cluster g's influence values, CRV1 is ``G/(G-1) · (n-1)/(n-k) · Σ s_g²`` on G - 1 df.
    CR2 is as in ``_bias_reduced``. The choice rests on the design alone, and never on the influence values.
    """
    clusters = compact(clusters)
    sums, weight = group_sums(clusters, scores.influence), group_sums(clusters, scores.contrast**2)
    count, n = len(sums), len(clusters)
    fitted, absorbed, levels = _fitted_away(scores, clusters)
    modelled = None if scores.modelled is None else np.bincount(clusters, scores.modelled)
    value, df, without = _bias_reduced(sums, modelled, weight, fitted, absorbed, "clusters")

    # The effective number is that of Carter, Schnepel and Steigerwald (2017).
    effective = round(float(weight.sum() ** 2 / (weight @ weight)), 1)
    method = VarianceMethod(name="cluster", clusters=count, effective_clusters=effective, correction="CR2")
    if df >= max(MANY, count / 2):
        parameters = scores.rank + bool(scores.fixed_effects) if scores.regressors else 1
        factor = count / (count - 1) * (n - 1) / max(n - parameters - levels, 1)
        textbook = factor * float(sums @ sums)
        # CRV1 is biased where a few clusters are fitted almost exactly, such as one treated among many untreated.
        expected = factor * (1 - ((fitted**2).sum() + absorbed.sum()) / weight.sum())
        if abs(expected - 1) <= _BIAS:
            reason = (
                "CRV1 replaced CR2, since the clusters were many and the design left CRV1 almost unbiased."
            )
            switch = Without("crv1-for-cr2", reason, value, df, MATERIAL)
            return Variance(textbook, count - 1, method, (switch,)).described(correction="CRV1")
    return Variance(value, df, method, without)


def fitted_share(scores: Scores, clusters: np.ndarray) -> float:
    """The share of the variance that fitting takes out of the clusters' sums, under the working model."""
    fitted, absorbed, _ = _fitted_away(scores, clusters)
    return float(((fitted**2).sum() + absorbed.sum()) / (scores.contrast @ scores.contrast))


def _fitted_away(scores: Scores, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """What the regressors and the fixed effects take from each cluster, and the number of effects that do."""
    absorbed, levels = np.zeros(clusters.max() + 1), 0
    for codes in scores.fixed_effects:
        if is_constant_within(clusters, codes):  # a nested one takes nothing from the clusters' sums
            continue
        sizes = group_sizes(codes)
        if table := cross_table(clusters, codes):
            absorbed += table.sums(scores.contrast) ** 2 @ (1 / sizes.clip(min=1))
        else:
            cells = crossed(clusters, codes)
            absorbed += group_sums(
                clusters, scores.contrast, np.bincount(cells, scores.contrast)[cells] / sizes[codes]
            )
        levels += len(sizes) - 1
    return basis_sums(scores.basis, clusters, scores.contrast), absorbed, levels


def two_way_variance(scores: Scores, clusters: np.ndarray) -> Variance:
    """``V₁ + V₂ - V₁₂`` (Cameron, Gelbach and Miller 2011), but never below V₁ or V₂ (MacKinnon et al. 2024)."""
    parts = [cluster_variance(scores, codes) for codes in (*clusters.T, crossed(*clusters.T))]
    first, second, both = parts
    value, df = _two_way(parts)
    fields = {
        key: (getattr(first.method, key), getattr(second.method, key))
        for key in ("clusters", "effective_clusters", "correction")
    }
    method, without = VarianceMethod.model_validate({"name": "two-way cluster", **fields}), []
    for rule, fired in {each.rule: each for part in parts for each in part.without}.items():
        other, other_df = _two_way(
            [next((each for each in part.without if each.rule == rule), part) for part in parts]
        )
        without.append(replace(fired, value=other, df=other_df))
    if (plain := first.value + second.value - both.value) < value:
        reason = "The two-way variance was below a one-way variance, which replaced it."
        floor = Without("two-way-floor", reason, plain if plain > 0 else np.nan, df)
        repair = "The two-way variance was below a one-way variance, which replaces it."
        return Variance(value, df, method, (*without, floor)).described(repair=repair)
    return Variance(value, df, method, tuple(without))


def _two_way(parts: Sequence[Variance | Without]) -> tuple[float, float]:
    first, second, both = parts
    return max(first.value + second.value - both.value, first.value, second.value), min(first.df, second.df)


def _bias_reduced(
    sums: np.ndarray,
    modelled: np.ndarray | None,
    weight: np.ndarray,
    fitted: np.ndarray,
    absorbed: np.ndarray,
    groups: str,
) -> tuple[float, float, tuple[Without, ...]]:
    """``Σ a_g s_g²``, with each ``a_g`` making its term unbiased under the working model; its df; and the rules.

    Under that model the sums s have covariance ``Ω = diag(weight - absorbed) - fitted @ fitted.T``, where the errors
    that they stand for have ``diag(weight)``. So ``a_g = weight_g / Ω_gg``, and Satterthwaite's df are
    ``tr(AΩ)² / tr(AΩAΩ)``. ``groups`` is what to call them.
    """
    explained = np.einsum("ij,ij->i", fitted, fitted)
    left = weight - absorbed - explained
    visible = left > 1e-6 * weight
    if not visible.any():
        return np.nan, 1.0, ()
    # A group that is fitted exactly, such as a lone treated cluster, shows none of its error: the rest stand in.
    scale = np.divide(weight, left, out=(weight == 0).astype(float), where=visible)
    seen = weight[visible].sum()
    between = (fitted.T * scale) @ fitted
    squares = (scale**2 * (left**2 - explained**2)).sum() + (between**2).sum()
    df, inflation = float(max(seen**2 / squares, 1.0)), float(weight.sum() / seen)
    value, without = float(scale @ sums**2) * inflation, []
    if modelled is not None and scale.max() > 2:
        reason = f"In {groups} of high leverage, the fitted part of the influence values was not scaled up in full."
        without.append(Without("shrunk-fitted-influence", reason, value, df))
        # Fitting has not shrunk this part. In a group that is fitted almost exactly, the scale would blow it up.
        value = float(scale @ (sums - modelled * (1 - np.sqrt(2 / scale.clip(min=2)))) ** 2) * inflation
    if inflation > 1 + 1e-9:
        reason = (
            f"The model fitted some {groups} exactly, so their variance was imputed from that of the others."
        )
        without.append(Without("exactly-fitted-groups", reason, value / inflation, df))
    return value, df, tuple(without)
