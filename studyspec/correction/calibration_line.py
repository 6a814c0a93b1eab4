"""The line of prediction on truth, and the interval for an effect that is read back through it.

With prediction P, truth Y, label L = Y + v and treatment D, all net of what is held fixed, the model is
``P = b Y + γ D + u``. An effect θ on the truth is then an effect ``δ = γ + b θ`` on the predictions.

With ``X = (L, D)`` and ``Z = (z, D)``, the coefficients solve ``Σ wᵢ [Zᵢ (Pᵢ - Xᵢ'β) + (σᵢ² (1 - hᵢ) b, 0)] = 0``.
Here σ² is the variance of v, and h the leverage of what is held fixed. The choices are:

    z = L, σ² = 0            least squares, for exact labels
    z = L, σ² as declared    the method of moments for errors in variables (Fuller 1987)
    z = a second measure     instrumental variables
    z = P                    the reverse regression. It and least squares bound b (Frisch 1934)
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from studyspec.correction.calibration_labels import FEWEST_LABELS, LabelSet
from studyspec.errors import invalid_data
from studyspec.stats.linear.least_squares import partial_out
from studyspec.stats.variance.interval import Interval, covariance, t_interval

_NO_VARIATION = 1e-6


@dataclass(frozen=True)
class Line:
    """An effect θ on the truth shows in the predictions as ``shift + slope × θ``."""

    slope: float
    shift: float = 0.0
    covariance: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    """Of the slope and the shift, where the labels are."""
    df: float = np.inf
    carried: float = 1.0
    """The factor on that covariance for the regions that are analysed."""
    reverse: bool = False

    def variance(self, effect: float) -> float:
        """Of ``shift + slope × effect``."""
        point = np.array([effect, 1.0])
        return max(float(point @ self.covariance @ point), 0.0) * self.carried

    def slope_interval(self, level: float) -> Interval:
        return t_interval(self.slope, np.sqrt(self.covariance[0, 0] * self.carried), self.df, level)

    def shift_interval(self, level: float) -> Interval:
        """Of the mean shift, where the labels are."""
        return t_interval(self.shift, np.sqrt(self.covariance[1, 1]), self.df, level)

    def without_shift(self) -> "Line":
        return replace(self, shift=0.0, covariance=self.covariance * [[1, 0], [0, 0]])


def fit_lines(labels: LabelSet, *, shifted: bool, bounds: bool) -> tuple[Line, ...]:
    """The line, and then with ``bounds`` the reverse one. Nothing if ``shifted`` and the labels cannot show a shift."""
    if shifted and not _in_both_arms(labels):
        return ()
    weights = labels.weights
    second = labels.truth if labels.instrument is None else labels.instrument
    arms = [labels.treatment] if shifted and labels.treatment is not None else []
    parts = partial_out(
        [labels.predicted, second, labels.truth, *arms], labels.controls, labels.fixed_effects, weights
    )
    predicted, regressors = parts.residuals[:, 0], parts.residuals[:, 2:]
    if np.linalg.svd(parts.scaled[:, 2:], compute_uv=False).min() < _NO_VARIATION * np.sqrt(len(labels)):
        if shifted:
            return ()
        raise invalid_data("the labels do not vary once the controls and fixed effects are held fixed")
    if shifted and labels.regions is not None and _regions_worth(labels, regressors[:, 1]) < 1.5:
        return ()  # one region cannot show how the shift varies between them
    noise = np.zeros(len(labels))
    if labels.variance is not None:
        leverage = weights * (parts.basis**2).sum(axis=1)
        for group in labels.fixed_effects.T if labels.fixed_effects.size else [np.zeros(len(labels), int)]:
            leverage += weights / np.bincount(group, weights)[group]
        noise = labels.variance * (1 - leverage).clip(min=0)

    def line(instrument: np.ndarray, reverse: bool) -> Line:
        weighted = np.column_stack([instrument, regressors[:, 1:]]) * weights[:, None]
        moments = weighted.T @ regressors
        moments[0, 0] -= weights @ noise
        if noise.any() and np.linalg.det(moments) <= 0:
            raise invalid_data(
                "`label_variance` is as large as the variance of the labels themselves",
                "No variation in the true value is left. It should be the square of a label's standard error.",
            )
        # On one scale, or labels in large units would make the treatment look like rounding error beside them.
        sizes = np.outer(*(np.linalg.norm(each, axis=0) for each in (weighted, regressors))).clip(min=1e-300)
        inverse = np.linalg.pinv(moments / sizes) / sizes.T
        coefficients = inverse @ (weighted.T @ predicted)
        scores = weighted * (predicted - regressors @ coefficients)[:, None]
        scores[:, 0] += weights * noise * coefficients[0]
        contrast = weighted @ inverse.T
        found = covariance(
            scores @ inverse.T,
            labels.layout,
            labels.dependence,
            contrast=contrast,
            regressors=np.column_stack([parts.basis, parts.scaled[:, 2:]]),
            fixed_effects=labels.fixed_effects,
        )
        unseen = labels.regions.unseen if labels.regions else 0
        carried = 1 + unseen * max(_regions_worth(labels, each) for each in contrast.T)
        matrix = np.pad(found.matrix, (0, 2 - len(coefficients)))
        return Line(coefficients[0], coefficients[1] if shifted else 0.0, matrix, found.df, carried, reverse)

    first = line(parts.residuals[:, 1], False)
    return (first, line(predicted, True)) if bounds and first.slope else (first,)


def _in_both_arms(labels: LabelSet) -> bool:
    """Whether enough labelled units have a treatment other than the commonest."""
    if labels.treatment is None:
        return False
    values, counts = np.unique(labels.treatment, return_counts=True)
    return len(np.unique(labels.layout.unit[labels.treatment != values[counts.argmax()]])) >= FEWEST_LABELS


def _regions_worth(labels: LabelSet, contrast: np.ndarray) -> float:
    """Kish's effective number of regions, by their shares in a coefficient."""
    if labels.regions is None:
        return 1.0
    shares = np.bincount(labels.regions.codes, contrast**2)
    return float(shares.sum() ** 2 / (shares @ shares)) if shares.any() else 1.0


def read_back(naive: Interval, line: Line, level: float) -> Interval:
    """Fieller's (1954) interval for θ, from ``naive``, that of the effect δ on the predictions.

    With h the half-width of ``naive`` and q the line's quantile, each bound solves
    ``(δ - γ - b θ)² = h² + q² Var(γ + b θ)``. The reverse regression estimates 1/b, and not b, with normal error, so
    for it that variance is taken at the estimate. The slope must differ from zero at this level.

    The standard error is the delta method's, with Welch's degrees of freedom for its two parts.
    """
    gap, slope = naive.estimate - line.shift, line.slope
    estimate, quantile = gap / slope, stdtrit(line.df, (1 + level) / 2)
    (of_slope, between), (_, of_shift) = line.covariance * line.carried
    if line.reverse:
        of_slope, between, of_shift = 0.0, 0.0, line.variance(estimate)
    halves = (naive.estimate - naive.conf_low, naive.conf_high - naive.estimate)[:: 1 if slope > 0 else -1]
    square, middle = slope**2 - quantile**2 * of_slope, gap * slope + quantile**2 * between
    low, high = (
        float(
            middle + side * np.sqrt(max(middle**2 - square * (gap**2 - half**2 - quantile**2 * of_shift), 0))
        )
        / square
        for side, half in zip((-1, 1), halves, strict=True)
    )
    towards_zero = halves[0] if estimate > 0 else halves[1]
    parts = np.array([naive.std_error**2, line.variance(estimate)])
    inverse_df = (parts / parts.sum()) ** 2 @ [1 / naive.df, 1 / line.df] if parts[1] and naive.df > 0 else 0
    return replace(
        naive,
        estimate=float(estimate),
        std_error=float(np.sqrt(parts.sum()) / abs(slope)),
        df=float(1 / inverse_df) if inverse_df > 0 else naive.df,
        conf_low=float(low),
        conf_high=float(high),
        p_value=_p_value(gap, towards_zero, naive.df, of_shift, line.df, level)
        if of_shift or line.shift
        else naive.p_value,
    )


def _p_value(gap: float, half: float, df: float, variance: float, line_df: float, level: float) -> float:
    """The level at which a bound reaches zero."""
    df = df if df > 0 else np.inf
    error = half / stdtrit(df, (1 + level) / 2)

    def excess(log_p: float) -> float:
        tail = np.exp(log_p) / 2
        return float(
            np.hypot(stdtrit(df, tail) * error, stdtrit(line_df, tail) * np.sqrt(variance)) - abs(gap)
        )

    if not np.isfinite(error) or excess(0) >= 0:
        return 1.0
    return float(np.exp(brentq(excess, -100, 0))) if excess(-100) > 0 else 0.0
