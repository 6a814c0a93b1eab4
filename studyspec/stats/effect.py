"""An estimate with its influence values."""

from dataclasses import dataclass

import numpy as np

from studyspec.stats.variance.interval import Interval


@dataclass(frozen=True)
class Smoothing:
    """The bias of an estimate that smooths over nearby rows. The last step, `with_smoothing`, applies it."""

    removed: float = 0.0
    """What was subtracted from the smoother's estimate, which gets it back. The interval keeps its centre."""
    largest: float = 0.0
    """A bound on the bias that is left, for which the interval is widened."""
    reason: str = ""
    """Why, if the data decided on that."""


@dataclass(frozen=True)
class Effect:
    """An estimate θ̂ with its influence values. Arrays have one entry for each row of the design."""

    estimate: float
    influence: np.ndarray | None
    """ψ, scaled so that ``θ̂ - θ ≈ Σ ψᵢ``. None for a method that brings its own interval."""
    contrast: np.ndarray | None = None
    """The outcome weights, ``∂θ̂/∂yᵢ``."""
    leverage: np.ndarray | None = None
    """The diagonal of the hat matrix."""
    interval: Interval | None = None
    """The method's own interval, where it has no influence values."""
    modelled: np.ndarray | None = None
    """The fitted part of the influence, which is no residual: the row's conditional effect less the mean effect."""
    spread: np.ndarray | None = None
    """Set by a correction: the outcome weights times each row's error scale, which is larger for a labelled row."""
    smoothing: Smoothing | None = None
    neighbour_error: float | None = None
    """A standard error from differences between neighbouring rows, for where those are independent and many."""


def sides(contrast: np.ndarray) -> np.ndarray:
    """(n,) -1, 0 or 1 for an outcome weight that is negative, zero but for rounding error, or positive."""
    least = 1e-9 * np.abs(contrast).max()
    return (contrast > least).astype(int) - (contrast < -least)
