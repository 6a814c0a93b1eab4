"""Weighted least squares and its two-stage form, by the Frisch-Waugh-Lovell theorem.

With X̃ and ỹ the wanted columns and the outcome after partialling out, and Z̃ = X̃ or its projection on the
instruments, the outcome weights are ``C = (Z̃'WX̃)⁻¹ Z̃'W``. Then ``β̂ = Cỹ``, and row i's influence is ``Cᵢ eᵢ``.

Columns are put on one scale first, so that what counts as collinear does not depend on their units.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from studyspec.errors import invalid_data
from studyspec.stats.effect import Effect
from studyspec.stats.layout import group_sizes, group_sums
from studyspec.stats.linear.basis import is_even, orthonormal_basis, project_out, standardised, weighted
from studyspec.stats.linear.fixed_effects import absorb
from studyspec.stats.linear.gram import IN_CACHE, slices
from studyspec.threads import for_each

_NO_VARIATION = 1e-6
"""A column whose coefficient is wanted is refused when less than this share of its standard deviation is its own."""


@dataclass(frozen=True)
class Partialled:
    """Columns, less what the controls, the fixed effects and a constant explain."""

    residuals: np.ndarray
    """(n, t), in their own units."""
    spread: np.ndarray
    """(t,) their standard deviations beforehand."""
    dropped: np.ndarray
    """(k,) the controls that add nothing to those before them."""
    basis: np.ndarray
    """(n, r) columns that span the absorbed controls, orthonormal under the weights."""
    earlier: np.ndarray
    """(n, s) the same for the controls that were taken out before those, if any."""

    @property
    def scaled(self) -> np.ndarray:
        """The residuals in units of those standard deviations, so that a small one has little left."""
        return self.residuals / np.where(self.spread > 0, self.spread, 1)

    def slopes(self, weights: np.ndarray) -> np.ndarray:
        """(t - 1,) of the first column on the rest, in their own units, which have no part in what is collinear."""
        columns = self.scaled * np.sqrt(weights)[:, None]
        slopes = np.linalg.lstsq(columns[:, 1:], columns[:, 0], rcond=1e-8)[0]
        return slopes * self.spread[0] / np.where(self.spread[1:] > 0, self.spread[1:], np.inf)


@dataclass(frozen=True)
class Regression:
    slopes: np.ndarray
    """(m,) of the columns of interest."""
    contrasts: np.ndarray
    """(m, n) their outcome weights."""
    leverage: np.ndarray | None
    residual: np.ndarray
    regressors: np.ndarray
    """(n, r) columns that span the design after absorption, for the variance's small-sample corrections."""
    parts: Partialled
    """Of the outcome, the columns of interest and the instruments."""

    @cached_property
    def effects(self) -> tuple[Effect, ...]:
        """One for each column of interest."""
        return tuple(
            Effect(float(slope), contrast * self.residual, contrast, self.leverage)
            for slope, contrast in zip(self.slopes, self.contrasts, strict=True)
        )


def partial_out(
    targets: Sequence[np.ndarray],
    controls: np.ndarray | Sequence[np.ndarray],
    fixed_effects: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    *,
    after: Partialled | None = None,
) -> Partialled:
    """Residualise t columns of shape (n,) on (n, k) controls, or blocks of them, and (n, q) fixed-effect codes.

    ``after`` holds further controls, already decomposed under the same effects and weights. They and their own
    earlier ones are taken out first, and are no part of the result's basis.
    """
    count, blocks = len(targets), [controls] if isinstance(controls, np.ndarray) else controls
    weights = np.ones(len(blocks[0])) if weights is None else weights
    # This is the one copy of the controls, which may be thousands. Every step below works in it.
    columns, spread = standardised([*targets, *blocks], weights)
    if fixed_effects is not None and fixed_effects.shape[1]:
        columns = absorb(columns, fixed_effects, weights, overwrite=True)
    earlier = after.basis if after else columns[:, :0]
    if after:
        project_out(columns, after.earlier, weights)
        project_out(columns, earlier, weights)
    basis, kept = orthonormal_basis(columns[:, count:], weights, overwrite=True)
    residuals = columns[:, :count]
    project_out(residuals, basis, weights)
    residuals *= spread[:count]
    return Partialled(residuals, spread[:count], ~kept, basis, earlier)


def least_squares(
    outcome: np.ndarray,
    wanted: dict[str, np.ndarray],
    controls: np.ndarray | Sequence[np.ndarray],
    fixed_effects: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    *,
    instruments: np.ndarray | None = None,
    after: Partialled | None = None,
    with_leverage: bool = True,
) -> Regression:
    """The coefficients of the ``wanted`` columns, each (n,), given (n, k) controls and a constant.

    With (n, m) ``instruments`` it is two-stage least squares; an exogenous wanted column is its own instrument.
    A wanted column with no variation of its own is refused, never dropped. ``after`` is as in ``partial_out``.
    """
    weights = np.ones(len(outcome)) if weights is None else weights
    count, names = len(wanted), list(wanted)
    extra = [] if instruments is None else list(instruments.T)
    parts = partial_out([outcome, *wanted.values(), *extra], controls, fixed_effects, weights, after=after)
    regressors, spread = (
        parts.residuals[:, 1 : 1 + count],
        np.where(parts.spread > 0, parts.spread, 1)[1 : 1 + count],
    )
    design = np.empty((len(outcome), count + parts.basis.shape[1]), order="F")
    design[:, count:] = parts.basis
    basis = require_variation(
        np.divide(regressors, spread, out=design[:, :count]), weights, names, overwrite=True
    )
    if instruments is not None:
        span = orthonormal_basis(parts.scaled[:, 1 + count :], weights, _NO_VARIATION)[0]
        if 0 < span.shape[1] < count:
            raise invalid_data(
                f"{count} terms are instrumented, but the instruments count for only {span.shape[1]}",
                "Each needs an instrument of its own, which the controls and the other instruments do not determine.",
            )
        basis, kept = orthonormal_basis(
            span @ ((span.T * weights) @ regressors / spread), weights, _NO_VARIATION
        )
        if not kept.all():
            raise invalid_data(
                f"the instruments do not move `{names[int(kept.argmin())]}` once the other terms are held fixed",
                "They are constant, determined by the controls or the fixed effects, or unrelated to it.",
            )
        design[:, :count] = basis
    moved = weighted(basis, weights)
    contrasts = (np.linalg.inv(moved @ regressors / spread) / spread[:, None]).dot(moved)
    slopes = contrasts @ parts.residuals[:, 0]
    residual = regressors.dot(-slopes)
    residual += parts.residuals[:, 0]
    leverage = row_leverage([design, parts.earlier], weights, fixed_effects) if with_leverage else None
    return Regression(slopes, contrasts, leverage, residual, design, parts)


def require_variation(
    regressors: np.ndarray, weights: np.ndarray, names: Sequence[str], *, overwrite: bool = False
) -> np.ndarray:
    """A basis of (n, m) columns that were standardised and then partialled. None of them may be lost."""
    basis, kept = orthonormal_basis(regressors, weights, _NO_VARIATION, overwrite=overwrite)
    if not kept.all():
        raise invalid_data(
            f"`{names[int(kept.argmin())]}` has no variation left once the other terms are held fixed",
            "The controls or the fixed effects determine it exactly, so its effect cannot be told from theirs.\n"
            "Remove the term that does so. A treatment that never changes within a group cannot have that "
            "group's fixed effect.",
        )
    return basis


def row_leverage(
    bases: Sequence[np.ndarray], weights: np.ndarray, fixed_effects: np.ndarray | None
) -> np.ndarray:
    """(n,) from blocks of an orthonormal basis of the absorbed design, and the constant or (n, q) fixed effects."""
    share, even, leverage = 1 / weights.sum(), is_even(weights), np.empty(len(weights))
    effects = [] if fixed_effects is None else list(fixed_effects.T)

    def of_groups(codes: np.ndarray) -> np.ndarray:
        return 1 / (group_sizes(codes) if even else group_sums(codes, weights)).clip(min=1e-300) - share

    def fill(rows: slice) -> None:
        own = np.full(len(weights[rows]), share)
        for basis in (basis[rows] for basis in bases if basis.size):
            own += np.einsum("ij,ij->i", basis, basis)
        for codes, added in zip(effects, groups, strict=True):
            own += added.take(codes[rows])
        np.minimum(own * weights[rows], 1, out=leverage[rows])

    groups = for_each(of_groups, effects, len(weights))
    for_each(fill, slices(len(weights), IN_CACHE), len(weights))
    return leverage


def on_all_rows(kept: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Values of the kept rows, with zeros for the others."""
    if kept.all():
        return values
    full = np.zeros((len(kept), *values.shape[1:]), order="F")
    for column, own in zip(np.atleast_2d(full.T), np.atleast_2d(values.T), strict=True):
        column[kept] = own  # a mask is several times as fast on one column as on the rows of a few
    return full
