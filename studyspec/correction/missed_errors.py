"""An interval that allows for a large error which the labels missed.

A corrected estimate adds up the labels' errors, each with a large weight. Where errors are rare or skewed, or a few
rows carry much of the weight, most samples hold none of the largest terms. The estimate is then off and its standard
error small, both at once, and nothing computed from the terms that were seen can show it.

So the estimate is modelled as a normal variable of variance ``V``, plus steps of size ``H`` of which a Poisson number
were expected and none was drawn. Profiling out that number gives the likelihood ratio of a value ``x`` away::

    x² / V              for x ≤ V / H
    2 x / H - V / H²    beyond

Each bound inverts it, with the ``H`` that moves the estimate its way. With ``H ≤ √V / z`` that is the usual interval.
With ``V = 0`` it is the likelihood-ratio bound for a count of zero, ``H z² / 2``. Where the errors seen are themselves
a count, the bound on the side of their skew moves out by ``z² μ₃ / 3V`` more, as a Poisson count's does.

A missed error is as large as the outcome allows, if that has two values. Otherwise it is the larger of two: one like
the largest seen, and that of a prediction which has nothing to do with its row's true value.
The model and the sizes of the steps are studyspec's own, and their coverage is shown by simulation.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, ndtri, stdtr, stdtrit

from studyspec.analysis.estimate import Estimate
from studyspec.stats.effect import Effect, sides
from studyspec.stats.variance.interval import Interval, adjusted

_POWERS = np.linspace(0, 1, 21)
"""The candidates for the exponent of the errors' scale."""
_ZERO_COUNT = 1.921
"""The likelihood ratio's 95% bound for a count of zero, which is known to be short."""
_JEFFREYS = 2.512 / _ZERO_COUNT
"""The Jeffreys bound (Brown, Cai and DasGupta 2001) over it."""
_REACHED = 5
"""The least likely rows are pooled until they expect this many labels."""
_HALVINGS = 12
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Steps:
    """How far one missed error would move an estimate, each way. Neither is negative."""

    down: float = 0.0
    up: float = 0.0
    third_moment: float = 0.0
    """Of the errors that were seen, where they are a count."""


@dataclass(frozen=True)
class LabelErrors:
    """What the labels showed, among n rows that could have had one."""

    rows: np.ndarray
    """(labels,) their positions."""
    probability: np.ndarray
    """(n,)"""
    errors: np.ndarray
    """(labels,) on the scale of the outcome."""
    room: tuple[np.ndarray, np.ndarray] | None = None
    """For an outcome with two values, each row's (n,) error if it had the lower one, and the higher."""
    apart: tuple[np.ndarray, np.ndarray] | None = None
    """The (labels,) true and the (n,) predicted values whose gaps are the errors, net of the analysis's regressors."""
    labelled_only: bool = False
    """The rows are the labelled ones, whose outcome weights already hold ``1 / p``."""

    @cached_property
    def rate(self) -> np.ndarray:
        """(n,) the labels that each row expects. Among labelled rows, a step is the mean of the few largest."""
        if self.labelled_only:
            return np.full(len(self.rows), 1 / _REACHED)
        ordered = np.sort(self.probability)
        return self.probability.clip(
            min=ordered[:-1].take(np.cumsum(ordered).searchsorted(_REACHED), mode="clip")
        )

    def steps(self, contrast: np.ndarray | None) -> Steps:
        """For an estimate with these (n,) outcome weights."""
        if contrast is None or not contrast.any():
            return Steps()
        counted = contrast * (1 - self.probability)
        weight = counted / (1 if self.labelled_only else self.rate)
        if self.room is not None:
            down, up = self._each_way(*(_JEFFREYS * weight * error for error in self.room))
            return Steps(down, up, float(np.sum((weight[self.rows] * self.errors) ** 3)))
        if self.apart is not None and self.errors.std() < _ROUNDING * self.apart[0].std():
            return Steps()  # the predictions are the true values in other units, and no map is that
        if self.apart is None:
            return Steps(*self._each_way(*(weight * error for error in self._extremes(contrast, 1, 1))))
        size, side = np.abs(contrast), 1 + sides(contrast)
        labels = np.bincount(side, self.probability, 3)
        even = (labels / np.bincount(side, minlength=3).clip(min=1))[side]
        typical = (np.bincount(side, size**2, 3) / (np.bincount(side, size, 3) + 1e-300))[side]
        ordinary = np.divide(typical, size, out=np.ones(len(size)), where=size > typical)
        extremes = self._extremes(contrast, (1 - self.rate / even).clip(min=0), ordinary)
        down, up = self._each_way(*(weight * error for error in extremes))
        # A side's labels are a binomial sample. Where they are few, its Jeffreys bound is below the Poisson's.
        gross = counted / even * (labels * betaincinv(0.5, labels + 0.5, 0.975) / _ZERO_COUNT)[side]
        return Steps(max(down, self._mismatch(-gross, even)), max(up, self._mismatch(gross, even)))

    def allowance(self, contrast: np.ndarray) -> Callable[[Interval, float], Interval]:
        """What widens an interval of some level, for an estimate with these (n,) outcome weights."""
        steps = self.steps(contrast)
        return lambda own, level: allow_for(own, steps, level)

    def _each_way(self, low: np.ndarray, high: np.ndarray) -> tuple[float, float]:
        """From the (n,) steps that each row's lowest and highest error would make."""
        return _largest(-np.minimum(low, high), self.rate), _largest(np.maximum(low, high), self.rate)

    def _extremes(
        self, contrast: np.ndarray, unreached: np.ndarray | float, ordinary: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """(n,) the lowest and the highest error that each row might have, to judge by those that were seen.

        With ``z`` the errors over their scale, the next extreme is put as far beyond the largest seen as that lies
        beyond the largest of a normal sample, which Blom's (1958) formula gives. That normal part is divided by
        the number of labels that weigh as much as the row, since among many the t distribution allows for it.

        The normal part counts for the ``unreached`` share of a row's weight, which is due to its low probability, and
        the rest for the ``ordinary`` share, within its side's ``Σc² / Σ|c|``. The largest error is not expected in the
        very row of most leverage.
        """
        if not self.errors.any():
            return np.zeros(len(contrast)), np.zeros(len(contrast))
        z = self.errors / self._scale[self.rows]
        normal = -ndtri(0.625 / (len(z) + 0.25)) * z.std()
        weight = np.abs(contrast) / self.rate
        as_heavy = len(z) - np.sort(weight[self.rows]).searchsorted((1 - 1e-6) * weight)
        usual = unreached * normal / as_heavy.clip(min=1)
        below, above = (
            self._scale * (usual + 2 * ordinary * (largest - normal)).clip(min=0)
            for largest in (-z.min(), z.max())
        )
        return -below, above

    @cached_property
    def _scale(self) -> np.ndarray:
        """(n,) ``pᵇ``, by normal maximum likelihood for b from 0 to 1. Labels often go where errors are large."""
        chance = np.log(self.probability[self.rows])
        if np.ptp(chance) < 1e-9:
            return np.ones(len(self.probability))
        squares = np.exp(-2 * np.outer(_POWERS, chance - chance.mean())) @ self.errors**2
        return self.probability ** _POWERS[squares.argmin()]

    def _mismatch(self, weight: np.ndarray, rate: np.ndarray) -> float:
        """The mean of the largest steps ``weightᵢ (trueⱼ - predictedᵢ)``, over pairs that together expect one label.

        Row i expects ``rateᵢ`` labels, and takes label j's value with that label's share of the population. The mean
        is the least value of ``t + Σ expected (step - t)₊`` (Rockafellar and Uryasev 2000), found by bisection.
        """
        assert self.apart is not None
        order = np.argsort(self.apart[0])
        true, predicted, share = self.apart[0][order], self.apart[1], 1 / self.rate[self.rows][order]
        below, sums = (np.append(0, np.cumsum(each / share.sum())) for each in (share, share * true))
        top = weight * (np.where(weight > 0, true[-1], true[0]) - predicted)
        low, high = 0.0, max(float(top.max()), 0.0)
        least = high
        for _ in range(_HALVINGS):
            t = (low + high) / 2
            kept = np.flatnonzero(top > t)
            own, rising = weight[kept], weight[kept] > 0
            cut = predicted[kept] + t / own
            place = true.searchsorted(cut)
            # For a negative weight both factors change sign, as the labels below the cut are the ones that count.
            mass, total = rising - below[place], rising * sums[-1] - sums[place]
            least = min(least, t + float((rate[kept] * np.abs(own)) @ (total - cut * mass)))
            if rate[kept] @ np.abs(mass) > 1:
                low, (weight, rate, predicted, top) = (
                    t,
                    (each[kept] for each in (weight, rate, predicted, top)),
                )
            else:
                high = t
        return least


def _largest(steps: np.ndarray, rate: np.ndarray) -> float:
    """The mean of the largest (n,) steps, over rows that together expect one label."""
    count = min(int(1 / rate.min()) + 1, len(steps))
    top = np.argpartition(-steps, count - 1)[:count]
    top = top[np.argsort(-steps[top])]
    return max(float(np.diff(np.cumsum(rate[top]).clip(max=1), prepend=0) @ steps[top]), 0.0)


def has_two_values(values: np.ndarray) -> bool:
    return bool(((values == values.min()) | (values == values.max())).all())


def two_valued_room(truth: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The ``room`` of rows with these fitted values, if the (labels,) truth has two values."""
    if not has_two_values(truth):
        return None
    fitted = fitted.clip(truth.min(), truth.max())
    return truth.min() - fitted, truth.max() - fitted


def residuals(effect: Effect) -> np.ndarray:
    """Those behind an effect's influence values, ``ψ / c``. Below the median weight they are shrunk towards zero,
    since an estimator's influence need not vanish where its outcome weight does."""
    assert effect.influence is not None and effect.contrast is not None
    own = effect.influence if effect.modelled is None else effect.influence - effect.modelled
    squares = effect.contrast**2
    return own * effect.contrast / squares.clip(min=np.median(squares[squares > 1e-12 * squares.max()]))


def wrong_arm_steps(
    effect: Effect, treatment: np.ndarray, weights: np.ndarray, probability: np.ndarray
) -> Steps:
    """For a row that is in the other of two arms. ``effect`` is on the labels, and all arrays are (labels,).

    Moving a row's treatment by δ turns its influence ``c r`` into ``(c + δ w Σc²/w)(r - θδ)``. Of those changes ``h``
    in each direction, the size is ``√(Σh⁴ / Σh²)``: that of the steps which make up their variance.
    """
    assert effect.contrast is not None
    contrast, residual = effect.contrast, residuals(effect)
    shift = treatment.min() + treatment.max() - 2 * treatment
    moved = (contrast + shift * weights * (contrast**2 @ (1 / weights))) * (
        residual - effect.estimate * shift
    )
    change = (moved - contrast * residual) * (1 - probability)
    down, up = (change[side] ** 2 for side in (change < 0, change > 0))
    return Steps(_typical(down), _typical(up))


def _typical(squares: np.ndarray) -> float:
    return float(np.sqrt(np.average(squares, weights=squares))) if squares.any() else 0.0


def with_missed_errors(found: Estimate, steps: Callable[[str | None], Steps]) -> Estimate:
    """Widen the intervals of the effect and of each term. ``steps`` takes a term's name, or None for the effect."""
    level = found.design.plan.spec.level
    terms = {name: allow_for(own, steps(name), level) for name, own in found.terms.items()}
    return replace(found, interval=allow_for(found.interval, steps(None), level), terms=terms)


def allow_for(own: Interval, steps: Steps, level: float) -> Interval:
    """The profile-likelihood interval. The estimate and its standard error stay, and the p-value follows the bounds.

    A bound that is not Student's, such as the bootstrap's, moves only where the steps count, and only outwards.
    """
    if not own.std_error > 0:
        return own

    def reach(t: float, sign: int) -> float:
        """The distance to a bound whose usual critical value is ``t``. Few labels stretch it by ``t / z``."""
        z, error = -ndtri(max(stdtr(own.df, -t), 1e-300)), own.std_error
        step = steps.up if sign > 0 else steps.down
        normal = z * error if z * step <= error else (z**2 * step + error**2 / step) / 2
        return float(t * (normal / z + z * max(sign * steps.third_moment, 0) / error**2 / 3)) if z else 0.0

    def counts(t: float, sign: int) -> bool:
        return reach(t, sign) > t * own.std_error * (1 + 1e-12)

    critical, widened = float(stdtrit(own.df, (1 + level) / 2)), own
    if counts(critical, -1):
        widened = replace(widened, conf_low=min(own.conf_low, own.estimate - reach(critical, -1)))
    if counts(critical, 1):
        widened = replace(widened, conf_high=max(own.conf_high, own.estimate + reach(critical, 1)))
    distance, towards_zero = abs(own.estimate), 1 if own.estimate < 0 else -1
    if counts(usual := distance / own.std_error, towards_zero):
        t = brentq(lambda t: reach(t, towards_zero) - distance, 0, usual)
        widened = replace(widened, p_value=max(own.p_value, float(2 * stdtr(own.df, -t))))
    description = (
        "The interval was widened for a large error that the labels may have missed. One more label with such an "
        f"error could lower the estimate by {steps.down:.3g}, or raise it by {steps.up:.3g}."
    )
    return adjusted(own, widened, "missed-errors", description)
