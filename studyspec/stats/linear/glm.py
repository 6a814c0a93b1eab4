"""Logit, multinomial logit and Poisson regression, by penalised maximum likelihood.

With index ``η = offset + Xβ`` and cumulant function ``b`` (``log(1 + exp η)`` or ``exp η``), the fit minimises

    Σᵢ wᵢ [b(ηᵢ) - yᵢ ηᵢ] + Σⱼ λⱼ βⱼ² / 2.

The score ``X'W(y - b'(η))`` is linear in ``y``, so any real outcome will do. That is what a pseudo-outcome needs,
which falls outside the range that other libraries insist on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.special import expit, logit

from studyspec.errors import StudyError
from studyspec.stats.layout import group_sums
from studyspec.stats.linear.basis import weighted
from studyspec.stats.linear.least_squares import least_squares, partial_out

Family = Literal["logit", "poisson"]

_STEPS, _ABSORBED_STEPS = 25, 200
_RIDGE = 1e-9
"""Keeps the information matrix invertible where the columns separate the outcomes."""


@dataclass(frozen=True)
class GlmFit:
    coefficients: np.ndarray
    """(p,), or (p, classes) for an outcome of that many columns."""
    mean: np.ndarray
    """The fitted means, shaped like the outcome."""
    converged: bool
    """Whether the score reached zero. Under separation the means stop close to their bounds."""
    covariance: np.ndarray | None = None
    """(p, p) the inverse of the penalised information. Only where nothing is absorbed and no curvature is given."""
    contrasts: np.ndarray | None = None
    """(p, n) the derivative of each coefficient by each outcome. Only for a converged fit with absorbed terms."""
    regressors: np.ndarray | None = None
    """(n, r) columns that span that fit's design after absorption."""


@dataclass(frozen=True)
class Absorbed:
    """Terms whose coefficients are not wanted. They and a constant are partialled out at each step."""

    controls: np.ndarray
    """(n, k)"""
    fixed_effects: np.ndarray
    """(n, q) codes without gaps."""
    names: Sequence[str]
    """Of the wanted columns, for the error that one of them has no variation of its own."""


@dataclass(frozen=True)
class _Likelihood:
    columns: np.ndarray
    outcome: np.ndarray
    weights: np.ndarray
    family: Family
    penalty: np.ndarray

    def mean(self, index: np.ndarray) -> np.ndarray:
        return expit(index) if self.family == "logit" else np.exp(index)

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean) if self.family == "logit" else mean

    def cumulant(self, index: np.ndarray) -> np.ndarray:
        return _log_normaliser(index) if self.family == "logit" else np.exp(index)

    def loss(self, coefficients: np.ndarray, index: np.ndarray, cumulant: np.ndarray) -> float:
        fit = (self.weights @ cumulant).sum() - (self.weights @ (self.outcome * index)).sum()
        return float(fit + (self.penalty @ coefficients**2).sum() / 2)

    def score(self, coefficients: np.ndarray, mean: np.ndarray) -> np.ndarray:
        residual = (self.weights * (self.outcome - mean).T).T
        return self.columns.T @ residual - (self.penalty * coefficients.T).T


def fit_glm(
    columns: np.ndarray,
    outcome: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    family: Family = "logit",
    offset: np.ndarray | float = 0.0,
    penalty: np.ndarray | None = None,
    start: np.ndarray | None = None,
    absorbed: Absorbed | None = None,
    curvature: np.ndarray | None = None,
) -> GlmFit:
    """Fit by Newton's method or, given ``curvature``, by L-BFGS, whose steps cost np where Newton's cost np².

    Args:
        columns: (n, p) of about unit scale. They include any constant, unless terms are ``absorbed``.
        outcome: (n,). With ``curvature`` it may be (n, 1), or (n, classes) shares for a multinomial logit.
        weights: (n,) non-negative.
        offset: (n,) a known part of the index.
        penalty: (p,) each coefficient's λ. Not with ``absorbed``.
        start: coefficients to start from, in place of zeros. Not with ``absorbed``.
        curvature: (p, p) a guess at the penalised information, for a design too wide to form it at each step.
    """
    weights = np.ones(len(columns)) if weights is None else weights
    ridge = np.zeros(columns.shape[1]) if penalty is None else penalty
    model = _Likelihood(columns, outcome, weights, family, ridge)
    if absorbed is not None:
        if penalty is not None or start is not None or curvature is not None:
            raise ValueError("a fit with absorbed terms takes no penalty, start or curvature")
        return _absorbed_newton(model, offset, absorbed)
    start = np.zeros((columns.shape[1], *outcome.shape[1:])) if start is None else start
    if curvature is None:
        return _newton(model, offset, start)
    return _quasi_newton(model, offset, start, curvature)


def logistic_fit(
    columns: np.ndarray, outcome: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (n,) probabilities of a logit on a constant and (n, k) columns of any scale or rank; and their basis."""
    total = weights.sum()
    basis = np.vstack([np.full(len(weights), total**-0.5), partial_out([], columns, None, weights).basis.T]).T
    return fit_glm(basis, outcome, weights, offset=logit(weights @ outcome / total)).mean, basis


def probabilities(index: np.ndarray) -> np.ndarray:
    """The logistic function of an (n, 1) index, or the softmax of (n, classes)."""
    return np.exp(index - _log_normaliser(index))


def _log_normaliser(index: np.ndarray) -> np.ndarray:
    if index.ndim == 1 or index.shape[1] == 1:
        return np.maximum(index, 0) + np.log1p(np.exp(-np.abs(index)))  # four times as fast as logaddexp
    return np.logaddexp.reduce(index, axis=1, keepdims=True)


def _newton(model: _Likelihood, offset: np.ndarray | float, coefficients: np.ndarray) -> GlmFit:
    columns, weights = model.columns, model.weights
    index, converged = offset + columns @ coefficients, False
    for _ in range(_STEPS):
        mean = model.mean(index)
        information = (columns.T * (weights * model.variance(mean))) @ columns
        information += np.diag(model.penalty + _RIDGE)
        score = model.score(coefficients, mean)
        step = np.linalg.solve(information, score)
        change = columns @ step
        length = _step_length(model, coefficients, index, step, change)
        coefficients, index = coefficients + length * step, index + length * change
        if converged := bool(step @ score < 1e-9):  # Newton's decrement, in squared standard errors
            break
    return GlmFit(coefficients, model.mean(index), converged, np.linalg.inv(information))


def _step_length(
    model: _Likelihood, coefficients: np.ndarray, index: np.ndarray, step: np.ndarray, change: np.ndarray
) -> float:
    """The share of Newton's step to take. Far from the optimum the curvature misleads, and a full step overshoots."""

    def loss(length: float) -> float:
        moved = index + length * change
        with np.errstate(over="ignore"):
            return model.loss(coefficients + length * step, moved, model.cumulant(moved))

    # A step that moves no index by more than one always lowers the loss (Bach 2010).
    if (largest := np.abs(change).max()) <= 1:
        return 1.0
    length, before = 1 / max(1, np.sqrt(np.average(change**2, weights=model.weights)) / 3), loss(0)
    while length * largest > 1 and not loss(length) <= before:
        length /= 2
    return length


def _absorbed_newton(model: _Likelihood, offset: np.ndarray | float, absorbed: Absorbed) -> GlmFit:
    """Iteratively reweighted least squares, with the fixed effects absorbed (Correia, Guimarães and Zylkin 2020)."""
    columns, outcome, weights, is_logit = model.columns, model.outcome, model.weights, model.family == "logit"
    wanted, slopes = dict(zip(absorbed.names, columns.T, strict=True)), np.zeros(columns.shape[1])
    average = weights @ outcome / weights.sum()
    mean = np.full(len(outcome), average)
    if average <= 0 or (is_logit and average >= 1):
        return GlmFit(slopes, mean, False)
    index = offset - np.mean(offset) + np.full_like(mean, logit(average) if is_logit else np.log(average))
    # The Poisson effects of the finest grouping are solved for exactly. That holds even for a group whose
    # pseudo-outcomes sum below zero, which no logarithm could fit and which it would be biased to drop.
    finest = None if is_logit else max(absorbed.fixed_effects.T, key=np.max, default=None)
    totals, spread = None if finest is None else group_sums(finest, outcome, weights), columns.std(axis=0)
    for count in range(_ABSORBED_STEPS):
        mean = model.mean(index if finest is None else index - index.max())
        if finest is not None:
            mean *= (totals / group_sums(finest, mean, weights)).take(finest)
        variance = model.variance(mean)
        size, working = np.abs(variance), outcome - mean
        working /= size.clip(min=1e-10 * (1 if is_logit else average), out=size)
        precision = weighted(size, weights)
        try:
            step = least_squares(
                working, wanted, absorbed.controls, absorbed.fixed_effects, precision, with_leverage=False
            )
        except StudyError:
            if not count:
                raise
            break  # the weights have left only rows in which a wanted column does not vary
        change, moves = np.subtract(working, step.residual, out=working), step.slopes
        # With a negative group the loss is not convex, so the step is bounded and not searched for.
        damping = max(1, change.max() / 4, -change.min() / 4)
        index += change / damping if damping > 1 else change
        slopes = slopes + moves / damping
        if np.abs(moves * spread).max() < 1e-8 and np.sqrt(change**2 @ precision / precision.sum()) < 1e-4:
            contrasts = step.contrasts / size
            if (variance < 0).any():
                contrasts = np.linalg.solve((contrasts * variance) @ columns, contrasts)
            return GlmFit(slopes, mean, True, None, contrasts, step.regressors)
        if np.ptp(index) > 600:
            break
        del step  # the next one reuses its memory
    return GlmFit(slopes, mean, False)


def _quasi_newton(
    model: _Likelihood, offset: np.ndarray | float, start: np.ndarray, curvature: np.ndarray
) -> GlmFit:
    """L-BFGS in the coordinates that whiten ``curvature``: tens of steps, where raw image features take hundreds."""
    from scipy.optimize import minimize

    root, mean = dpotrf(curvature)[0], model.outcome

    def coefficients_at(position: np.ndarray) -> np.ndarray:
        return start + dtrtrs(root, position.reshape(start.shape))[0]

    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal mean
        coefficients = coefficients_at(position)
        index = ((model.columns @ coefficients).T + offset).T
        cumulant = model.cumulant(index)
        mean = np.exp(index - cumulant) if model.family == "logit" else cumulant
        gradient = dtrtrs(root, -model.score(coefficients, mean), trans=1)[0]
        return model.loss(coefficients, index, cumulant), gradient.ravel()

    # Whitened, a gradient of 1e-4 is about that many standard errors from the optimum.
    options = {"gtol": 1e-4, "ftol": 0, "maxiter": 300, "maxcor": 20}
    found = minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
    if not found.success:  # the last point tried is then not the one returned
        loss(found.x)
    return GlmFit(coefficients_at(found.x), mean, bool(found.success))
