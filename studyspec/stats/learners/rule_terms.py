"""The terms of an eligibility rule's score, and the rows on which `rule_search.py` fits it.

Every array has the rows along its last axis.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from studyspec.stats.linear.expansion import MOST_CROSSED, TAIL, takes_three_values
from studyspec.stats.linear.fixed_effects import absorb

_KNOTS = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
_NUDGE = 0.1
"""In standard deviations."""
_MUCH = 0.2
"""Of the range of r."""

Box = tuple[tuple[int, float, bool], ...]
"""Conditions that must all hold: a column, a cut, and whether the column is above it. With none, the constant."""


@dataclass(frozen=True)
class Curve:
    """A column, its distance from a knot, or the product of two columns."""

    columns: tuple[int, ...]
    knot: float | None = None


@dataclass(frozen=True)
class Score:
    """A rule ``r(x) = expit(w'b(x))``, and how it fits."""

    terms: tuple[Box | Curve, ...]
    """b. The first is the constant."""
    slopes: np.ndarray
    """w"""
    columns: np.ndarray
    """(terms, n)"""
    gain: float = 0.0
    """``-n log(1 - ρ²)``, less the penalties on w and γ."""
    errors: np.ndarray = field(default_factory=lambda: np.empty(0))
    """(n,) of the targets' combination that r fits best, in units of its jump."""

    @property
    def met(self) -> np.ndarray:
        """(n,) r."""
        return expit(self.slopes @ self.columns)

    def at(self, values: np.ndarray) -> np.ndarray:
        """(m,) r at other (k, m) values."""
        return expit(self.slopes @ np.array([evaluated(term, values) for term in self.terms]))

    def borderline(self, values: np.ndarray) -> np.ndarray:
        """(m,) a mask of the rows whose r changes much when one of their (k, m) values moves a little in the curves.

        A threshold is placed to within a few rows, but a sloping boundary is not, and those beside it are in doubt.
        """
        index = self.slopes @ np.array([evaluated(term, values) for term in self.terms])
        met, found = expit(index), np.zeros(len(index), bool)
        curves = [
            (w, term) for w, term in zip(self.slopes, self.terms, strict=True) if isinstance(term, Curve)
        ]
        for place in {place for _, curve in curves for place in curve.columns}:
            for shift in (-_NUDGE, _NUDGE):
                nudged = values + shift * (np.arange(len(values)) == place)[:, None]
                change = sum(
                    slope * (evaluated(curve, nudged) - evaluated(curve, values))
                    for slope, curve in curves
                    if place in curve.columns
                )
                found |= np.abs(expit(index + change) - met) > _MUCH * np.ptp(met)
        return found

    def tangents(self) -> np.ndarray:
        """(terms + 1, n) the derivatives of r in w, and then r."""
        met = self.met
        return np.vstack([self.columns * (met * (1 - met)), met])


class Sample:
    """From (k, n) standardised controls, (q, n) fixed effects and (n,) codes of the clusters."""

    def __init__(self, values: np.ndarray, groups: np.ndarray, clusters: np.ndarray) -> None:
        self.values, self.groups, self.clusters = np.ascontiguousarray(values), groups, clusters
        self.order, width = np.argsort(values, axis=1), len(values)
        self.curves = [Curve((place,)) for place in range(width)]
        for place, column in enumerate(self.values):
            if takes_three_values(column):
                knots = np.unique(column[self.order[place, (_KNOTS * len(column)).astype(int)]])
                inner = knots[(column.min() < knots) & (knots < column.max()) & (width <= MOST_CROSSED)]
                self.curves += [Curve((place, place)), *(Curve((place,), float(knot)) for knot in inner)]
        if width <= MOST_CROSSED:
            self.curves += [Curve(pair) for pair in combinations(range(width), 2)]
        self.pool = np.empty((len(self.curves), values.shape[1]))
        """The curves, standardised."""
        for row, curve in zip(self.pool, self.curves, strict=True):
            row[:] = self.column(curve)
            row -= row.mean()
            row /= max(float(row @ row / len(row)) ** 0.5, 1e-6)

    def within(self, columns: np.ndarray) -> np.ndarray:
        """(j, n) less their fixed effects, or their means."""
        if len(self.groups) and len(columns):
            return absorb(columns.T, self.groups.T, np.ones(columns.shape[1])).T
        return columns - columns.sum(axis=1, keepdims=True) / columns.shape[1]

    def design_effect(self, scores: np.ndarray) -> float:
        """The factor, at least 1, by which the clusters raise the variance of the sum of (n,) scores."""
        scores = scores - scores.mean()
        return max(float((np.bincount(self.clusters, scores) ** 2).sum() / (scores @ scores + 1e-12)), 1)

    def column(self, term: Box | Curve) -> np.ndarray:
        return evaluated(term, self.values)

    def score(self, terms: Sequence[Box | Curve], slopes: np.ndarray) -> Score:
        return Score(tuple(terms), slopes, np.array([self.column(term) for term in terms]))


def evaluated(term: Box | Curve, values: np.ndarray) -> np.ndarray:
    """(n,) at (k, n) values."""
    if isinstance(term, Curve):
        if len(term.columns) == 2:
            return values[term.columns[0]].clip(-TAIL, TAIL) * values[term.columns[1]].clip(-TAIL, TAIL)
        column = values[term.columns[0]]
        return column if term.knot is None else np.abs(column - term.knot)
    inside = np.ones(values.shape[1], bool)
    for place, cut, above in term:
        inside &= values[place] > cut if above else values[place] <= cut
    return inside * 1.0


def thresholds(terms: Iterable[Box | Curve]) -> list[tuple[int, float]]:
    """The distinct columns and cuts of the boxes."""
    return sorted({each[:2] for term in terms if isinstance(term, tuple) for each in term})


def expit(index: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * index)  # several times as fast as SciPy's
