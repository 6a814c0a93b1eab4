"""What an estimator returns."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from studyspec.results.record import Entries
from studyspec.stats.effect import Effect
from studyspec.stats.variance.interval import Interval


@dataclass(frozen=True)
class Nuisances:
    """(n,) predictions from the controls, for the checks and steps that come later."""

    propensity: np.ndarray | None = None
    """P(D = 1 | X), before any clipping."""
    treatment: np.ndarray | None = None
    """E[D | X], net of any fixed effects."""
    outcome: np.ndarray | None = None
    """E[Y | X], net of any fixed effects."""
    outcome_untreated: np.ndarray | None = None
    """E[Y | X, D = 0]"""
    outcome_treated: np.ndarray | None = None
    """E[Y | X, D = 1]"""


@dataclass(frozen=True)
class LastRegression:
    """The regression that an estimator ends with. The variance's small-sample correction rests on its design."""

    regressors: np.ndarray
    """(n, k) columns that, with ``components`` and ``fixed_effects``, span what was fitted."""
    components: np.ndarray | None = None
    """(n, c) further regressors, which many fits share."""
    fixed_effects: np.ndarray | None = None
    """(n, q) codes, where they are not the design's."""
    residual: np.ndarray | None = None
    loadings: np.ndarray | None = None
    """Turn the outcome's coordinates in the leading ``regressors`` into the coefficients of the effect's model."""


@dataclass(frozen=True)
class LabelSample:
    """Set by a correction."""

    labelled: np.ndarray
    """(n,) a mask."""
    blocks: np.ndarray | None = None
    """(n,) codes of the groups that were labelled together."""


@dataclass(frozen=True)
class Noise:
    """What a correction adds to the intervals of an estimator's diagnostics."""

    scale: np.ndarray | None
    """(n,) roughly the standard deviation of each row's outcome."""
    allowance: Callable[[np.ndarray], Callable[[Interval, float], Interval]]
    """For an estimate's (n,) outcome weights, what widens its interval of some level for missed errors."""


@dataclass(frozen=True)
class Rule:
    """A data-dependent rule that fired. For the headline it becomes an `Adjustment`, if it moved anything."""

    name: str
    """As in the manual, such as `capped-weights`."""
    description: str
    """What it did here, as a sentence in the past tense."""
    without: "Effect | Fit | Callable[[], Effect | Fit]"
    """The result without the rule. An effect shares the fit's last regression. A function is called only if needed."""


@dataclass(frozen=True)
class Fit:
    effect: Effect
    terms: Mapping[str, Effect] = field(default_factory=dict)
    """Further effects, such as spillover rings. Each gets an interval, and is listed under `terms`."""
    diagnostics: Entries = field(default_factory=dict)
    """Listed under `diagnostics`."""
    _: KW_ONLY
    excluded: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For each reason, a mask of the rows that the method left out. They have no influence."""
    weights: np.ndarray | None = None
    """(n,) for a method that picks its controls, each row's weight within its arm: `<analysis>_weight` of the units."""
    describe: Callable[[Noise | None], Entries] | None = None
    """Costly diagnostics, made for the headline only. It takes the noise of a corrected outcome."""
    nuisances: Nuisances = Nuisances()
    regression: LastRegression | None = None
    labels: LabelSample | None = None
    adjustments: tuple[Rule, ...] = ()
    estimator: str | None = None
    """The name of what ran, where the data made the planned estimator give way to another."""
