"""Conformalised quantile regression of a prediction's errors (Romano, Patterson and Candès 2019), by mapie.

Two quantile regressions give each row a band [l, u] around its prediction. A label y scores ``max(l - y, y - u)``, and
the band is widened by the ⌈(n + 1) level⌉-th smallest of n scores.
"""

import logging
from dataclasses import dataclass

import numpy as np

from studyspec.stats.learners.folds import Folds

_KNOTS = 5
_INPUT_SIZE = 0.3
"""The standard deviation of each further input. It is about that of a hat function, so all are penalised alike."""
_SMOOTHING, _STEPS, _MOMENTUM = 0.05, 15, 0.7
_ENOUGH_LABELS = 3000


@dataclass(frozen=True)
class _Bound:
    """The prediction plus a fitted quantile of its error. A row holds its fold, its prediction and its regressors."""

    coef_: np.ndarray
    """(folds, p)"""

    def fit(self, rows: np.ndarray, truth: np.ndarray) -> "_Bound":
        """mapie asks for the method even of a model that is already fitted."""
        return self

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, 1] + np.einsum("ij,ij->i", rows[:, 2:], self.coef_[rows[:, 0].astype(int)])


@dataclass(frozen=True)
class Bands:
    rows: np.ndarray
    """(n, 2 + p) as ``_Bound`` takes them."""
    coefficients: np.ndarray
    """(folds, 2, folds, p): for the fold that gets intervals, the lower and upper quantile of each fold's rows."""
    truth: np.ndarray
    level: float

    def intervals(self, fold: int, wanted: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(m, 2) for the ``wanted`` rows of a fold, calibrated on those ``labels`` of the other folds."""
        from mapie.regression import ConformalizedQuantileRegressor

        lower, upper = self.coefficients[fold]
        bounds = [_Bound(lower), _Bound(upper), _Bound((lower + upper) / 2)]
        regressor = ConformalizedQuantileRegressor(bounds, confidence_level=self.level, prefit=True)
        regressor.conformalize(self.rows[labels], self.truth[labels])
        # Where bounds cross, as centred ones do, mapie configures the root logger unless that has a handler.
        logging.root.addHandler(quiet := logging.NullHandler())
        try:
            found = regressor.predict_interval(self.rows[wanted], symmetric_correction=True)[1][:, :, 0]
        finally:
            logging.root.removeHandler(quiet)
        return np.sort(np.column_stack([found, self.rows[wanted, 1]]))[:, ::2]


def fit_bands(
    predicted: np.ndarray, inputs: np.ndarray | None, truth: np.ndarray, folds: Folds, level: float
) -> Bands:
    """The errors' quantiles, as a curve in the prediction plus a line in any (n, k) standardised ``inputs``.

    Fold k is calibrated on the labels of each other fold j, under quantiles that were fitted without both. Its own
    band is the mean of those, so none of its labels reaches its intervals. It is even unless the quantiles have less
    loss than their means on those calibration labels.
    """
    knots = np.unique(np.quantile(predicted, np.linspace(0, 1, _KNOTS)))
    hats = [np.interp(predicted, knots, peak) for peak in np.eye(len(knots))]
    others = [] if inputs is None else [_INPUT_SIZE * inputs]
    rows = np.column_stack([folds.test, predicted, np.ones(len(truth)), *hats, *others])
    labels = np.flatnonzero(~np.isnan(truth))
    labels = labels[:: len(labels) // _ENOUGH_LABELS + 1]
    fold, regressors, errors = folds.test[labels], rows[labels, 2:], (truth - predicted)[labels]
    first, second = np.triu_indices(folds.count, 1)
    training = (fold != first[:, None]) & (fold != second[:, None])
    first, second, training = (each[training.any(axis=1)] for each in (first, second, training))
    shares = np.array([1 - level, 1 + level]) / 2
    found = np.zeros((folds.count, 2, folds.count, regressors.shape[1]))
    if len(training):  # of only two folds, a pair leaves no labels, and the bands are even
        found[first, :, second] = found[second, :, first] = _quantiles(regressors, errors, training, shares)
    # The calibration sets the mean width. Extreme quantiles of few labels would only add noise to it.
    means = found @ rows[:, 2:].mean(axis=0)
    found[..., 0] -= means
    for own in range(folds.count):
        rest = fold != own
        even = errors[rest] - means[own][:, fold[rest]]
        shaped = even - np.einsum("ip,sip->si", regressors[rest], found[own][:, fold[rest]])
        if _pinball(even, shares) <= _pinball(shaped, shares):
            found[own] = 0
        found[own, :, own] = found[own].sum(axis=1) / (folds.count - 1)
    return Bands(rows, found, truth, level)


def _pinball(misses: np.ndarray, shares: np.ndarray) -> float:
    """The loss of (shares, labels) errors less their quantiles."""
    return float(np.sum(misses * (shares[:, None] - (misses < 0))))


def _quantiles(
    regressors: np.ndarray, errors: np.ndarray, training: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """(sets, shares, p) coefficients, from each of the (sets, labels) ``training`` sets.

    They minimise ``Σ ρ(e - x′b) + |b|²/2`` for the pinball loss ρ as Hunter and Lange (2000) smooth it, by their
    reweighted least squares with momentum. Errors are in units of their standard deviation. The constant, which comes
    first, is not penalised.
    """
    size = regressors.shape[1]
    penalty, found = np.diag(np.arange(size) > 0), np.zeros((len(training), len(shares), size))
    found[..., 0] = [np.quantile(errors[rows], shares) for rows in training]
    varies = np.array([np.ptp(errors[rows]) > 0 for rows in training])
    training, slopes = training[varies], found[varies]
    scale = np.array([errors[rows].std() for rows in training])[:, None, None]
    counted = scale * training[:, None]
    tilt = (shares[:, None] - 0.5) * (counted @ regressors)
    products = np.einsum("ij,ik->ijk", regressors, np.column_stack([regressors, errors]))
    before = slopes
    for _ in range(_STEPS):
        slopes, before = slopes + _MOMENTUM * (slopes - before), slopes
        weights = counted / 2 / (np.abs(errors - np.tensordot(slopes, regressors.T, 1)) + _SMOOTHING * scale)
        sums = np.tensordot(weights, products, 1)
        slopes = np.linalg.solve(sums[..., :-1] + penalty, sums[..., -1:] + tilt[..., None])[..., 0]
    found[varies] = slopes
    return found
