"""The variance that ``auto`` uses where rows have locations. It needs no cutoff.

The sample is split into about 128 compact cells. Let s be the cells' sums of influence values, and w₁, …, w_q the
leading eigenvectors (about 20) of an exponential kernel between cells, rescaled so that their squares sum to one in
each cell. The raw variance is V₀ = Σⱼ (wⱼ's)². It counts in full any dependence over shorter distances than those
of the eigenvectors, shared pixels included.

V₀ is biased down under long-range correlation, and where the comparison is confined to a few places. For each
candidate error covariance k, the working model gives the ratio b_k = Var(θ̂) / E[V₀] and Satterthwaite's degrees of
freedom d_k, and s gives a posterior probability π_k. Independent errors have prior probability ½. Then

    m = Σ π_k log b_k,    V = V₀ exp(m),    df = 2 / Σ π_k [2 / d_k + (log b_k - m)²].

Clustering by groups that were treated whole is valid, whatever the errors do, if neighbouring groups were treated
independently and the effect has no field. So that variance is averaged in likewise, with the probability of both.

The projection follows Müller and Watson (2022, 2023). The averaging is studyspec's own, and replaces their
worst-case critical value. So their guarantee does not carry over: coverage is shown by simulation, and not proved.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from studyspec.results.intervals import VarianceMethod
from studyspec.stats.layout import Layout, compact, group_sizes, group_sums
from studyspec.stats.linear.tridiagonal import Tridiagonal, tridiagonal
from studyspec.stats.variance.cells import Cells, new_cells, spatial_components
from studyspec.stats.variance.scores import MATERIAL, Scores, Variance, Without, basis_sums, extended

_STRENGTHS = np.logspace(-1, 2.5, 8)
"""The variance that a field gives a typical cell's sum, against that of the cell's independent noise."""
_RULES = {
    "spatial-averaging": (
        "The spatial variance and its degrees of freedom were averaged over possible ranges of correlation."
    ),
    "spatial-effect": "The spatial variance allowed for an effect that varies from place to place.",
    "area-shocks": (
        "The spatial variance allowed for a shock to each unbroken area on the smaller side of the comparison."
    ),
    "independent-groups": (
        "The groups that were treated whole may have been treated independently of their neighbours, so the spatial "
        "variance was averaged with the one clustered by them."
    ),
}


@dataclass(frozen=True)
class _ErrorField:
    """A candidate covariance of the errors, up to its scale, as the working model carries it to the estimate."""

    reach: float
    """The range of its correlation, in metres."""
    whitened: np.ndarray
    """(m, m) the covariance that it gives the whitened sums of influence values."""
    of_components: np.ndarray
    """(q, q) and that which it gives their components."""
    of_estimate: float
    """The variance that it gives the estimate."""
    rival: bool = False
    """It is no smooth field in the errors, but one in the effect, or shocks to areas."""


@dataclass(frozen=True)
class _Carrier:
    """What moves when each cell's errors move by some exposure. The last axis of each array is the cells."""

    estimate: np.ndarray
    whitened: np.ndarray
    components: np.ndarray

    def field(self, reach: float, covariance: np.ndarray, rival: bool = False) -> _ErrorField:
        """For the (cells, cells) covariance of such moves."""
        whitened, components = (each @ covariance @ each.T for each in (self.whitened, self.components))
        return _ErrorField(reach, whitened, components, self.estimate @ covariance @ self.estimate, rival)


@dataclass(frozen=True)
class _Candidates:
    """All that follows from the design alone. The arrays are for noise alone, then each field at each strength."""

    cells: Cells
    areas: np.ndarray | None
    components: np.ndarray
    whiten: np.ndarray
    fields: list[Tridiagonal]
    """The covariance that each gives the whitened sums, scaled to a mean variance of one."""
    bias_ratio: np.ndarray
    """Var(θ̂) / E[V₀]."""
    df: np.ndarray
    reach: np.ndarray
    rival: np.ndarray


def spatial_variance(scores: Scores, layout: Layout, clustered: Variance | None = None) -> Variance:
    """V and df of the equations above. ``clustered`` is by the groups that were treated whole, and fill the cells."""
    # One design often serves several outcomes in turn, such as the corrected and the naive.
    design = (scores.contrast, *scores.regressors, *scores.fixed_effects)
    found = layout.cached("candidates", design, lambda: _candidates(scores, layout))
    if found is None:
        return Variance(np.nan, 1.0, VarianceMethod(name="spatial"))
    sums, areas = group_sums(found.cells.codes, scores.influence), found.areas
    probability = _posterior(found.whiten @ sums, found.fields)
    raw = float(((sums @ found.components) ** 2).sum())
    apart = 0.0
    if clustered is not None and clustered.value > 0 and raw > 0:
        apart = _chance_of_independent_arms(layout, found.cells, scores.contrast)

    def averaged(probability: np.ndarray, apart: float) -> tuple[float, float]:
        """V / V₀, and df."""
        ratio, df = _average(probability, found.bias_ratio, found.df)
        if clustered is None or not (valid := apart * probability[~found.rival].sum()):
            return ratio, df
        return _average([valid, 1 - valid], [clustered.value / raw, ratio], [clustered.df, df])

    ratio, df = averaged(probability, apart)
    others = {"spatial-averaging": averaged(np.arange(len(probability)) == 0, apart)}
    # They are part of the averaging, and are singled out where the data favour them.
    if probability[found.rival].sum() > 0.5 and (rest := _without(probability, found.rival)) is not None:
        others["spatial-effect" if areas is None else "area-shocks"] = averaged(rest, apart)
    if apart:
        others["independent-groups"] = averaged(probability, 0.0)
    without = (Without(rule, _RULES[rule], raw * own, few, MATERIAL) for rule, (own, few) in others.items())
    method: dict[str, Any] = {
        "name": "spatial",
        "cells": len(sums),
        "components": found.components.shape[1] - 1,
        "correction_factor": round(float(np.sqrt(ratio)), 3),
    }
    if areas is not None:
        method["areas"] = round(float(np.sum(1 / areas.sum(axis=1)[areas.diagonal()])))
    if probability[0] < 0.05:
        metres = np.exp(np.average(np.log(found.reach[1:]), weights=probability[1:]))
        method["range_km"] = float(f"{metres / 1000:.2g}")
    return Variance(raw * ratio, df, VarianceMethod(**method), tuple(without))


def _average(probability: ArrayLike, ratios: ArrayLike, df: ArrayLike) -> tuple[float, float]:
    """The geometric mean of rival variances, and its df."""
    logs = np.log(ratios)
    typical = np.dot(probability, logs)
    # Not knowing which is right is one more source of noise in the log of the variance, like having few df.
    noise = np.dot(probability, np.divide(2, df) + (logs - typical) ** 2)
    return float(np.exp(typical)), float(max(2 / noise, 1.0))


def _without(probability: np.ndarray, dropped: np.ndarray) -> np.ndarray | None:
    """The posterior had these fields been no candidates. None if rounding has left the others no probability."""
    rest = probability * ~dropped
    rest[1:] /= max(np.mean(~dropped[1:]), 1e-9)
    return rest / rest.sum() if rest.any() else None


def _chance_of_independent_arms(layout: Layout, cells: Cells, contrast: np.ndarray) -> float:
    """The posterior probability that the cells' outcome weights are noise alone, against the smooth fields."""
    contrast = contrast * _exposure(layout, cells, contrast)
    loading, size, squares = (
        np.bincount(cells.codes, each) for each in (contrast, np.abs(contrast), contrast**2)
    )
    used = size > 1e-9 * size.max()
    if not _is_comparison(loading) or (count := used.sum()) < 3:
        return 0.0
    centre = np.linalg.eigh(np.eye(count) - 1 / count)[1][:, 1:].T
    fields = (centre @ cells.field(reach)[np.ix_(used, used)] @ centre.T for reach in cells.ranges(5))
    # Where a cell's rows have one weight, this is that weight, whatever their number.
    typical = (loading * squares)[used] / size[used] ** 2
    return float(
        _posterior(centre @ typical, [tridiagonal(each / each.diagonal().mean()) for each in fields])[0]
    )


def _is_comparison(loading: np.ndarray) -> bool:
    """Whether the cells' sums of outcome weights have two sides that weigh about the same, unlike a mean's."""
    return bool(abs(loading.sum()) <= np.abs(loading).sum() / 2)


def _candidates(scores: Scores, layout: Layout) -> _Candidates | None:
    """None where the design fits the cells exactly."""
    cells = new_cells(layout, weight := scores.contrast**2)
    weight = group_sums(cells.codes, weight)
    exposure, basis = _exposure(layout, cells, scores.contrast), scores.basis
    own = basis_sums(basis, cells.codes, scores.contrast)
    noise = _response(scores, cells, weight, own @ own.T, scores.contrast)
    components = spatial_components(cells, weight)
    from_noise = components.T @ noise @ components
    if np.trace(from_noise) < 1e-6 * weight.sum():
        return None

    if np.ptp(exposure) and not scores.fixed_effects:
        basis = extended(basis, [(exposure * (scores.contrast != 0))[:, None]])
        own = np.hstack([own, basis_sums(basis[-1:], cells.codes, scores.contrast)])
    fitted = own @ basis_sums(basis, cells.codes, exposure).T
    loading = group_sums(cells.codes, exposed := scores.contrast * exposure)
    areas = _confined_areas(cells, loading, np.abs(exposed, out=exposed).sum())
    del exposed
    whiten = _whitening(noise, weight)

    def carrier(loading: np.ndarray, fitted: np.ndarray, exposure: np.ndarray) -> _Carrier:
        response = _response(scores, cells, loading, fitted, exposure)
        return _Carrier(loading, whiten @ response, components.T @ response)

    errors = carrier(loading, fitted, exposure)
    if areas is None:
        candidates = _fields_of_mixed_arms(cells, errors, carrier(weight, own @ own.T, scores.contrast))
    else:
        candidates = _fields_of_areas(cells, errors, areas)
    fields, covariances, true, kinds = [], [from_noise[None]], [np.array([weight.sum()])], [(0.0, False)]
    for field in candidates:
        if np.trace(field.whitened) > 1e-9:  # otherwise the design absorbs this field
            size = field.whitened.diagonal().mean()
            strength = _STRENGTHS / size
            fields.append(tridiagonal(field.whitened / size))
            covariances.append(from_noise + strength[:, None, None] * field.of_components)
            true.append(weight.sum() + strength * field.of_estimate)
            kinds += [(field.reach, field.rival)] * len(strength)
    covariance = np.concatenate(covariances)
    expected = np.trace(covariance, axis1=1, axis2=2)
    df = expected**2 / (covariance**2).sum(axis=(1, 2))
    reach, rival = map(np.array, zip(*kinds, strict=True))
    return _Candidates(
        cells, areas, components, whiten, fields, np.concatenate(true) / expected, df, reach, rival
    )


def _response(
    scores: Scores, cells: Cells, loading: np.ndarray, fitted: np.ndarray, exposure: np.ndarray
) -> np.ndarray:
    """(cells, cells): how the first cell's sum moves when the second cell's errors move by ``exposure``.

    ``loading`` is each cell's sum of contrast times exposure. ``fitted`` is the part which the regressors take.
    """
    codes, contrast = cells.codes, scores.contrast
    for groups in scores.fixed_effects:
        from scipy.sparse import csr_array

        means = csr_array((exposure / np.bincount(groups)[groups], (groups, codes)))
        fitted = fitted + (csr_array((contrast, (codes, groups))) @ means).toarray()
    return np.diag(loading) - fitted


def _confined_areas(cells: Cells, loading: np.ndarray, size: float) -> np.ndarray | None:
    """(cells, cells): who shares an unbroken area on the smaller side of the comparison. None where the sides mix.

    A side's outcome weights have one sign: it is an arm, or the high or low values of a dose or an instrument.
    ``loading`` is their sum in each cell, and ``size`` the sum of all their absolute values.
    """
    # Each cell must be mostly of one arm.
    if np.abs(loading).sum() < 0.8 * size or not _is_comparison(loading):
        return None
    smaller = (
        loading > 0 if 2 * (group_sizes(cells.codes) @ (loading > 0)) < len(cells.codes) else loading < 0
    )
    # Villages that were treated one by one also fill their cells, but their neighbours are often in the other arm.
    neighbours = np.argsort(cells.distance.round(), axis=1, kind="stable")[smaller, 1:5]
    return cells.adjoining(smaller) if neighbours.size and smaller[neighbours].mean() > 0.75 else None


def _fields_of_mixed_arms(cells: Cells, errors: _Carrier, effects: _Carrier) -> Iterator[_ErrorField]:
    """Smooth fields. Mixed arms cancel most of one in the errors, but not an effect that varies from place to place."""
    smooth = [(reach, cells.field(reach)) for reach in cells.ranges(5)]
    yield from (errors.field(*each) for each in smooth)
    yield from (effects.field(*each, rival=True) for each in smooth[::2])


def _fields_of_areas(cells: Cells, errors: _Carrier, areas: np.ndarray) -> Iterator[_ErrorField]:
    """Smooth fields in the errors, and shocks to the areas."""
    ranges = cells.ranges(5)
    yield from (errors.field(reach, cells.field(reach)) for reach in ranges)
    # If the areas are regions, each can have a shock that is the same all over it, and so leaves no trace in
    # its residuals. Only the other arm shows how large such shocks are.
    within = areas.diagonal()
    for reach in ranges[-1] * np.array([1.0, 2.0]):
        covariance = cells.field(reach)
        inside, outside = covariance * (within & within[:, None]), covariance * ~(within | within[:, None])
        for share in (0.7, 1.0):
            yield errors.field(reach, outside + share * areas + (1 - share) * inside, rival=True)


def _exposure(layout: Layout, cells: Cells, contrast: np.ndarray) -> np.ndarray:
    """(n,) how a field enters each row: over time, in the pattern that would move the estimate most."""
    if layout.time is None:
        return np.ones(len(contrast))
    time = compact(layout.time)
    periods = int(time.max()) + 1
    places = cells.codes * periods
    places += time
    table = np.bincount(places, contrast, len(cells.spread) * periods)
    return np.linalg.svd(table.reshape(-1, periods), full_matrices=False)[2][0].take(time)


def _posterior(observed: np.ndarray, fields: list[Tridiagonal]) -> np.ndarray:
    """Of each candidate, given (m,) whitened sums that are normal with any scale. Noise alone has half the prior."""
    squares, determinants = [np.array([observed @ observed])], [np.zeros(1)]
    for field in fields:
        rotated = field.rotate(observed[:, None])
        # The covariance is strength * (field + noise / strength).
        solved, logs = field.solve(1 / _STRENGTHS, rotated)
        squares.append((solved * rotated).sum(axis=(1, 2)) / _STRENGTHS)
        determinants.append(logs + len(observed) * np.log(_STRENGTHS))
    evidence = (
        -(np.concatenate(determinants) + len(observed) * np.log(np.concatenate(squares).clip(min=1e-300))) / 2
    )
    probability = np.exp(evidence - evidence.max())
    probability[1:] /= max(len(probability) - 1, 1)
    return probability / probability.sum()


def _whitening(noise: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(m, cells) combinations of the sums that independent noise leaves uncorrelated, with variance one."""
    scale = np.where(weight > 1e-9 * weight.max(), np.sqrt(weight), np.inf)
    values, vectors = np.linalg.eigh(noise / scale / scale[:, None])
    kept = values > 0.2  # the rest are mostly fitted away, and known only as well as the working model is
    return (vectors[:, kept] / np.sqrt(values[kept])).T / scale
