"""One estimate's influence values, and the working model that small-sample corrections rest on.

The model is ``ψᵢ = cᵢ eᵢ``. The contrast c holds the outcome weights ``∂θ̂/∂yᵢ``, and ``e = (I - H) ε`` are the
residuals that a regression with hat matrix H leaves of independent, homoskedastic errors. It gives a variance
estimator's bias and its Satterthwaite degrees of freedom (Bell and McCaffrey 2002).
Only those corrections depend on it; the variance itself is estimated from the influence values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from studyspec.results.intervals import VarianceMethod
from studyspec.stats.layout import compact, group_sums
from studyspec.stats.linear.basis import column_space

MANY = 50
"""From this many effective degrees of freedom, the textbook estimators need no correction."""
VISIBLE, MATERIAL = 0.001, 0.02
"""The relative change in an interval's width from which a rule is listed; and a rule that ``method`` also shows."""


@dataclass(frozen=True)
class Without:
    """The variance as it would be had one data-dependent rule not fired, and all else were as it is."""

    rule: str
    description: str
    value: float
    """NaN if there would be none."""
    df: float
    listed_from: float = VISIBLE


class Reference(Protocol):
    """A method's own distribution of the estimate's error, in place of Student's t."""

    def p_value(self, distance: float) -> float:
        """Two-sided, for the null that lies ``distance`` below the estimate."""

    def half_widths(self, level: float) -> tuple[float, float]:
        """How far the interval reaches below the estimate, and above it."""


@dataclass(frozen=True)
class Variance:
    """An estimated variance with its degrees of freedom, how it was made, and the rules that moved it."""

    value: float
    df: float
    method: VarianceMethod
    without: tuple[Without, ...] = ()
    reference: Reference | None = None

    def described(self, **fields: Any) -> "Variance":
        """With these fields of its method set."""
        return replace(self, method=self.method.model_copy(update=fields))


@dataclass(frozen=True)
class Scores:
    """The arguments are those of ``variance.interval``."""

    influence: np.ndarray
    contrast: np.ndarray
    leverage: np.ndarray | None = None
    regressors: tuple[np.ndarray, ...] = ()
    """(n, k) blocks of columns."""
    fixed_effects: tuple[np.ndarray, ...] = ()
    """Codes without gaps, for each fixed effect."""
    modelled: np.ndarray | None = None

    @property
    def width(self) -> int:
        """The number of regressors."""
        return sum(block.shape[1] for block in self.regressors)

    @cached_property
    def basis(self) -> list[np.ndarray]:
        """(n, k) blocks of orthonormal columns that the residuals are orthogonal to, apart from fixed effects."""
        constant = [] if self.fixed_effects else [(self.contrast != 0).astype(float)]
        if self.regressors:
            return extended([], [*self.regressors, *(column[:, None] for column in constant)])
        if self.fixed_effects:
            return [column_space(self.contrast[:, None])]
        # Whatever the estimator, it fits a level to the rows on each side of its comparison.
        return [column_space(np.vstack([*constant, self.contrast.clip(min=0), self.contrast.clip(max=0)]).T)]

    @property
    def rank(self) -> int:
        """The number of independent columns among them."""
        return sum(block.shape[1] for block in self.basis)


def make_scores(
    influence: np.ndarray,
    contrast: np.ndarray | None,
    leverage: np.ndarray | None = None,
    regressors: np.ndarray | Sequence[np.ndarray] | None = None,
    fixed_effects: np.ndarray | None = None,
    modelled: np.ndarray | None = None,
) -> Scores:
    """Without a contrast, the estimate is treated as a mean."""
    largest = 0.0 if contrast is None else max(contrast.max(), -contrast.min())
    contrast = contrast / largest if contrast is not None and largest > 0 else np.ones(len(influence))
    blocks = (regressors,) if isinstance(regressors, np.ndarray) else tuple(regressors or ())
    effects = () if fixed_effects is None else fixed_effects.reshape(len(influence), -1).T
    return Scores(influence, contrast, leverage, blocks, tuple(compact(codes) for codes in effects), modelled)


def basis_sums(basis: Sequence[np.ndarray], codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(groups, k) the sums of the blocks' rows, times (n,) weights."""
    return np.hstack([group_sums(codes, block, weights) for block in basis])


def extended(basis: Sequence[np.ndarray], blocks: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Blocks of an orthonormal basis, and after them what each further block adds to its span."""
    basis = list(basis)
    for block in blocks:
        # An estimator's own blocks mostly are orthonormal already, and one mix of their columns shows it.
        mix = np.sqrt(np.arange(block.shape[1]) + np.pi)
        mixed = block.dot(mix)
        faults = [mixed @ block - mix, *(mixed @ earlier for earlier in basis)]
        del mixed
        if np.abs(np.concatenate(faults)).max(initial=0) > 1e-8:
            sizes = np.einsum("ij,ij->j", block, block)
            for earlier in (earlier for earlier in basis if earlier.size):
                fitted = ((block.T @ earlier) @ earlier.T).T
                block = np.subtract(block, fitted, out=fitted)
            block = column_space(block, sizes)
        basis.append(block)
    return basis
