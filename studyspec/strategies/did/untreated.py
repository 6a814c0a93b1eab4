"""A model of the outcome without treatment, fitted to untreated rows and carried to the rest.

With a level α for each group, and columns z for the other effects and the controls, a row's mean is

    μ = α + z'b    or, for counts and amounts,    μ = α exp(z'b + offset).

The levels have a closed form, so only b is solved for. In the second model α is linear in the outcomes, so a group of
zeros is imputed zeros, and one whose pseudo-outcomes sum below zero is kept.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from studyspec.stats.layout import first_rows, is_constant_within

_SINGULAR = 1e-10
"""The share of a direction's sum of squares that must be left within groups for the rows to determine it."""
_NEWTON_STEPS = 60


@dataclass(frozen=True)
class Equations:
    """The normal equations of b, with the groups' levels taken out."""

    group: np.ndarray
    """(n,) codes without gaps."""
    columns: Any
    """(n, p) sparse."""
    weights: np.ndarray
    """(n,) zero outside the rows that are fitted."""
    shape: np.ndarray | float = 1.0
    """(n,) ∂μ/∂α."""
    slope: np.ndarray | float = 1.0
    """(n,) ∂μ/∂(z'b)."""

    @cached_property
    def totals(self) -> np.ndarray:
        """(groups,) infinite for one that has no fitted row, so that its means are zero."""
        totals = np.bincount(self.group, self.weights * self.shape)
        return np.where(totals > 0, totals, np.inf)

    @cached_property
    def _means(self) -> Any:
        """(groups, p) of the columns."""
        shares = self.weights * self.shape / self.totals[self.group]
        rows = csr_array((shares, self.group, np.arange(len(shares) + 1)))
        means = rows.T.tocsr() @ self.columns
        return means.toarray() if 4 * means.nnz > np.prod(means.shape) else means

    @cached_property
    def _solved(self) -> tuple[np.ndarray, np.ndarray]:
        """The (p, p) generalised inverse of the information, and a (p,) mix of the directions that it leaves open."""
        curvature = self.weights * self.slope
        between = self._means.T @ (self._means * np.bincount(self.group, curvature)[:, None])
        whole = (self.columns.T @ (self.columns * curvature[:, None])).toarray()
        scale = np.sqrt(np.where(whole.diagonal() != 0, np.abs(whole.diagonal()), 1))
        values, vectors = np.linalg.eigh((whole - between) / scale / scale[:, None])
        vectors, known = vectors / scale[:, None], np.abs(values) > _SINGULAR
        inverse = vectors[:, known] / values[known] @ vectors[:, known].T
        return inverse, vectors[:, ~known] @ np.sqrt(np.arange(np.sum(~known)) + np.pi)

    @property
    def inverse(self) -> np.ndarray:
        return self._solved[0]

    @property
    def determined(self) -> np.ndarray:
        """(p,) the coefficients that the fitted rows determine."""
        return _is_rounding(self._solved[1], self._solved[1])

    @property
    def has_level(self) -> np.ndarray:
        """(n,) the rows whose group has a fitted row."""
        return np.asarray(np.isfinite(self.totals)[self.group])

    @property
    def imputable(self) -> np.ndarray:
        """(n,) the rows whose mean the fitted rows determine."""
        return np.asarray(self.has_level & _is_rounding(self.within(self._solved[1]), self._solved[1]))

    def within(self, coefficients: np.ndarray) -> np.ndarray:
        """(n,) z'b less its mean in the group."""
        return np.asarray(self.columns @ coefficients - (self._means @ coefficients)[self.group])

    def solve(self, values: np.ndarray) -> np.ndarray:
        """(p,) the inverse information times Σ (z - z̄) × the (n,) values."""
        return np.asarray(
            self.inverse @ (values @ self.columns - np.bincount(self.group, values) @ self._means)
        )

    def level(self, values: np.ndarray) -> np.ndarray:
        """(n,) the sum of the values in each row's group, over the group's total."""
        return np.asarray((np.bincount(self.group, values) / self.totals)[self.group])

    def outcome_weights(self, target: np.ndarray) -> np.ndarray:
        """(n,) the derivative of Σ target × μ by each outcome."""
        through_slopes = self.within(self.solve(target * self.slope))
        return np.asarray(self.weights * (self.level(target * self.shape) + through_slopes))


def _is_rounding(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(values) <= 1e-7 * np.abs(scale).max(initial=0))


@dataclass(frozen=True)
class Untreated:
    equations: Equations
    """At the solution."""
    coefficients: np.ndarray
    mean: np.ndarray
    """(n,) μ. It means nothing where a row is not imputable."""


def fit_linear(equations: Equations, outcome: np.ndarray) -> Untreated:
    level = equations.level(equations.weights * outcome)
    coefficients = equations.solve(equations.weights * (outcome - level))
    return Untreated(equations, coefficients, level + equations.within(coefficients))


def fit_poisson(linear: Equations, outcome: np.ndarray, offset: np.ndarray) -> Untreated | None:
    """By Newton's method on the quasi-likelihood. None if the mean of some imputable row has no finite estimate.

    The means are watched and not b, which rightly falls without end for a period of zeros.
    """
    group, columns, weights, wanted = linear.group, linear.columns, linear.weights, linear.imputable
    size = np.average(np.abs(outcome), weights=weights)
    index, coefficients, previous = offset - offset.mean(), np.zeros(columns.shape[1]), np.inf
    for _ in range(_NEWTON_STEPS):
        shape = np.exp(index * wanted)
        mean = shape * Equations(group, columns, weights, shape).level(weights * outcome)
        equations = Equations(group, columns, weights, shape, mean)
        if (np.abs(mean - previous) <= 1e-9 * (size + np.abs(mean)))[wanted].all():
            # Only a row that is imputed zeros may rest on a direction that the zeros have left open.
            settled = (equations.imputable | (np.abs(mean) <= 1e-6 * size))[wanted].all()
            return Untreated(equations, coefficients, mean) if settled else None
        step = equations.solve(weights * (outcome - mean))
        change = equations.within(step)
        damping = max(1, np.abs(change[wanted]).max() / 2)
        index, coefficients, previous = index + change / damping, coefficients + step / damping, mean
    return None


def fit_poisson_by_cell(
    linear: Equations, outcome: np.ndarray, offset: np.ndarray, cells: np.ndarray
) -> Untreated | None:
    """The same fit. Where the rows of each of the (n,) ``cells`` share their terms, it needs only the cells' means."""
    group, columns, weights = linear.group, linear.columns, linear.weights
    terms = columns @ np.sqrt(np.arange(columns.shape[1]) + np.pi)
    if not all(is_constant_within(values, cells) for values in (group, terms, offset)):
        return fit_poisson(linear, outcome, offset)
    first, totals = first_rows(cells), np.bincount(cells, weights)
    means = np.bincount(cells, weights * outcome) / np.where(totals, totals, 1)
    if (found := fit_poisson(Equations(group[first], columns[first], totals), means, offset[first])) is None:
        return None
    shape, mean = np.asarray(found.equations.shape)[cells], found.mean[cells]
    return Untreated(Equations(group, columns, weights, shape, mean), found.coefficients, mean)
