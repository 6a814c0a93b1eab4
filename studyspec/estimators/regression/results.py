"""What a regression adds to `diagnostics`."""

import math
from collections.abc import Callable
from typing import Literal, Self

from studyspec.results.record import Entry, Real, Record, RootEntry

ConfidenceSet = tuple[tuple[float | None, float | None], ...]
"""A union of intervals, in which None is an open end."""


class JackknifeStage(Record):
    """The one instrument that the jackknife makes of the many."""

    left_out: Literal["spatial block", "cluster", "row"]
    """What was left out of its own first stage."""
    f: Real
    """Its F, with the variance that estimating it adds."""
    critical_value: Real


class FirstStageStrength(Entry):
    """How strongly the instruments move the treatment, under the dependence that the analysis declares."""

    key = "first_stage"

    instruments: int
    """The number that are linearly independent, given the controls."""
    f: Real
    """The effective F of Montiel Olea and Pflueger (2013); null if the first stage has no error. Of several
    endogenous variables it is the weakest one's, given the others."""
    critical_value: Real = 10
    """Theirs, for a bias of a tenth of the worst case, at the 5% level. Results that lack it were judged by 10."""
    partial_r2: Real
    """The share of the treatment's variance, net of the controls, that the instruments explain."""
    coefficient: Real | None = None
    """Of a single instrument."""
    std_error: Real | None = None
    anderson_rubin: ConfidenceSet | None = None
    """The effects that the Anderson-Rubin test does not reject, as intervals with null for an open end. It is empty
    when the instruments contradict each other."""
    anderson_rubin_p_value: Real | None = None
    """Of that test, for no effect. It takes the line of a `calibration` as exact."""
    jackknife: JackknifeStage | None = None

    @property
    def used(self) -> "FirstStageStrength | JackknifeStage":
        """The first stage that the estimate rests on."""
        return self.jackknife or self

    @property
    def weak(self) -> bool:
        return self.used.f < self.used.critical_value

    def span(self, estimate: float) -> tuple[float, float] | None:
        """For a weak instrument, the shortest interval that holds the Anderson-Rubin set and the estimate.

        An empty or unbounded set gives no bounds.
        """
        if not self.weak or (pieces := self.anderson_rubin) is None:
            return None
        ends = [end for piece in pieces for end in piece if end is not None]
        bounded = pieces and len(ends) == 2 * len(pieces)
        return (min(estimate, *ends), max(estimate, *ends)) if bounded else (-math.inf, math.inf)

    def restated(self, estimate: float, p_value: float) -> dict[str, float]:
        """For a weak instrument, the span of the Anderson-Rubin set, with the larger of the two p-values."""
        if (ends := self.span(estimate)) is None:
            return {}
        larger = max(p_value, self.anderson_rubin_p_value or 0.0)
        return {"conf_low": ends[0], "conf_high": ends[1], "p_value": larger}

    def widened(self, widen: Callable[[float, float, float, float, bool], tuple[float, ...]]) -> Self:
        """With a correction's own uncertainty in each bounded piece of the set."""
        if not self.anderson_rubin:
            return self
        pieces = tuple(
            (low, high) if low is None or high is None else widen((low + high) / 2, 0.0, low, high, True)[1:]
            for low, high in self.anderson_rubin
        )
        return self.model_copy(update={"anderson_rubin": pieces})


class Collinear(RootEntry[tuple[str, ...]]):
    """The controls that were dropped, because the others and the fixed effects determine them exactly."""

    key = "collinear"


class IncidentalBias(Entry):
    """The incidental-parameter bias of a logit with fixed effects."""

    key = "incidental_bias"

    removed: Real
    """What was subtracted from the maximum-likelihood coefficient, in log odds."""


class CoefficientCovariance(Entry):
    """Of the estimate and its `terms`, after any correction and under the analysis's dependence."""

    key = "covariance"

    names: tuple[str, ...]
    matrix: tuple[tuple[Real, ...], ...]
    """In the order of `names`. Its diagonal holds the squares of the stated standard errors."""
