"""Joint Wald tests and simultaneous confidence bands."""

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtrit

from studyspec.stats.variance.interval import Covariance, Interval


def covering_error(found: Interval, level: float) -> float:
    """The standard error whose t interval holds this one, so that a joint test keeps what it was widened for."""
    reach = max(found.estimate - found.conf_low, found.conf_high - found.estimate)
    return float(np.fmax(found.std_error, reach / stdtrit(found.df, (1 + level) / 2)))


def _correlation_roots(covariance: Covariance) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The standard errors, and the non-zero eigenvalues and vectors of the correlation matrix."""
    errors = np.sqrt(covariance.matrix.diagonal())
    errors = np.where(errors > 0, errors, np.inf)
    values, vectors = np.linalg.eigh(covariance.matrix / errors / errors[:, None])
    kept = values > 1e-9
    return errors, values[kept], vectors[:, kept]


def joint_test(estimates: np.ndarray, covariance: Covariance) -> float:
    """The p-value of the hypothesis that all q estimates are zero, by Hotelling's approximation.

    With under 2q degrees of freedom, it is Bonferroni's bound on the separate t-tests.
    """
    errors, values, vectors = _correlation_roots(covariance)
    count, df, standardised = len(values), covariance.df, estimates / errors
    if not count:
        return 1.0
    if df < 2 * count:
        return min(1.0, int(np.isfinite(errors).sum()) * float(fdtrc(1, df, (standardised**2).max())))
    return float(hotelling(((standardised @ vectors) ** 2 / values).sum(), count, df))


def hotelling(wald: np.ndarray, count: int, df: float) -> np.ndarray:
    """The p-values of Wald statistics W of q estimates.

    ``W (df - q + 1) / (df q)`` is taken as F(q, df - q + 1), as in Pustejovsky and Tipton (2018).
    """
    if np.isinf(df):
        return chdtrc(count, wald)
    return fdtrc(count, df - count + 1, wald * (df - count + 1) / (df * count))


def band_multiplier(covariance: Covariance, level: float, rng: np.random.Generator) -> float:
    """The multiple of each standard error that covers all estimates at once: the sup-t critical value."""
    _, values, vectors = _correlation_roots(covariance)
    root, df = (vectors * np.sqrt(values)) @ vectors.T, min(covariance.df, 1e9)
    batches = (rng.standard_normal((1000, len(root))) @ root for _ in range(20))
    largest = np.concatenate([np.abs(draws).max(axis=1) for draws in batches])
    return float(np.quantile(largest / np.sqrt(rng.chisquare(df, len(largest)) / df), level))
