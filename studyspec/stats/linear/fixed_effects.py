"""Absorb fixed effects. This is the one place that calls pyfixest."""

from collections.abc import Callable

import numpy as np

from studyspec.errors import invalid_data
from studyspec.stats.cross_table import CrossTable, cross_table
from studyspec.stats.layout import compact, group_sizes, group_sums, is_constant_within
from studyspec.stats.linear.basis import is_even
from studyspec.stats.linear.gram import slices
from studyspec.threads import for_each

_TOLERANCE = 1e-9
"""For columns with a standard deviation of one."""
_MOST_SOLVED, _FEWEST_SOLVED = 400, 20_000
"""The levels of the coarser of two effects up to which, and the rows from which, solving for them beats sweeps."""


def absorb(
    columns: np.ndarray, fixed_effects: np.ndarray, weights: np.ndarray, *, overwrite: bool = False
) -> np.ndarray:
    """(n, k) columns of about unit scale, less their weighted projection on (n, q) codes."""
    columns = columns if overwrite else np.array(columns, float, order="F")
    groups = _unnested([np.ascontiguousarray(codes) for codes in fixed_effects.T])
    table = cross_table(*groups) if len(groups) == 2 else None
    if table and table.shape[1] <= _MOST_SOLVED and len(weights) >= _FEWEST_SOLVED:
        return columns if _solved(columns, table, weights) else _iterated(columns, groups, weights)
    totals = [np.bincount(codes, weights).clip(min=1e-300) for codes in groups]
    # One sweep is exact for one effect, or for a balanced panel, and pyfixest takes seconds to import.
    for column in columns.T:
        for codes, total in zip(groups, totals, strict=True):
            column -= (np.bincount(codes, weights * column) / total)[codes]
        for codes, total in zip(groups[:-1], totals, strict=False):
            if np.abs(np.bincount(codes, weights * column) / total).max() > _TOLERANCE / 100:
                return _iterated(columns, groups, weights)
    return columns


def _unnested(groups: list[np.ndarray]) -> list[np.ndarray]:
    """The finest first, and without those that a finer one spans, as `region^year` does `year`."""
    kept: list[np.ndarray] = []
    for codes in sorted(groups, key=lambda codes: -codes.max()):
        if len(groups) < 3 or not any(is_constant_within(codes, finer) for finer in kept):
            kept.append(codes)
    return kept


def _solved(columns: np.ndarray, table: CrossTable, weights: np.ndarray) -> bool:
    """Absorb two effects in place, by their normal equations. False if rounding has left some of them in.

    With C the cells' weights, A and B their totals by row and by column, and a and b the like totals of the weighted
    values, the second's effects solve ``(B - C'A⁻¹C) β = b - C'A⁻¹a``, and the first's are ``α = A⁻¹(a - Cβ)``.
    """
    cells, (down, across) = table.sums(weights), map(np.ones, table.shape)
    first, second = (cells @ across).clip(min=1e-300), down @ cells
    shared = sum((part := cells[rows] / np.sqrt(first[rows, None])).T @ part for rows in slices(len(first)))
    root = np.where(second > 0, second, np.inf) ** -0.5
    scale = np.outer(root, root)
    values, vectors = np.linalg.eigh((np.diag(second) - shared) * scale)
    free = values > 1e-11  # each connected set of groups has one level that either effect can carry
    inverse = (vectors[:, free] / values[free]) @ vectors[:, free].T * scale
    even = is_even(weights)

    def solve(column: np.ndarray) -> bool:
        sums = table.sums(column if even else column * weights)
        a, b = sums @ across, down @ sums
        beta = inverse @ (b - (a / first) @ cells)
        alpha = (a - cells @ beta) / first
        table.subtract(column, alpha, beta)
        return bool(np.abs((b - alpha @ cells) * root**2 - beta).max() <= _TOLERANCE / 100)

    return all(for_each(solve, columns.T, len(columns)))


def _iterated(columns: np.ndarray, groups: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    from pyfixest.core.demean import demean, demean_within

    fixed_effects = np.column_stack([compact(codes) for codes in groups])
    absorbed, converged = demean(columns, fixed_effects.view(np.uint64), weights, _TOLERANCE, 50)
    if not converged:  # alternating projections crawl where the groups are poorly connected
        absorbed, converged, _ = demean_within(columns, fixed_effects, weights, _TOLERANCE / 100, 10_000)
    if not converged:
        raise invalid_data(
            "the fixed effects could not be absorbed",
            "Their groups share too few rows to be told apart. Use fewer or coarser fixed effects.",
        )
    return np.asfortranarray(absorbed)


def lone_rows(fixed_effects: np.ndarray) -> dict[str, np.ndarray]:
    """The singletons, as a fit lists its exclusions."""
    alone = singletons(fixed_effects)
    return {"alone in a fixed effect's group": alone} if alone.any() else {}


def singletons(fixed_effects: np.ndarray) -> np.ndarray:
    """Rows that a fixed effect fits exactly, because they are alone in a group or become so."""
    return uninformative(fixed_effects, lambda codes, kept: rows_kept(codes, kept) == 1)


def rows_kept(codes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """How many rows of a mask each group has."""
    return group_sizes(codes) if kept.all() else group_sums(codes, kept)


def uninformative(
    fixed_effects: np.ndarray, is_lost: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """The rows of groups that ``is_lost(codes, kept)`` marks, and of those that are marked once they are gone."""
    kept = np.ones(len(fixed_effects), bool)
    while True:
        before = np.count_nonzero(kept)
        for codes in fixed_effects.T:
            if (lost := is_lost(codes, kept)).any():
                kept &= ~lost[codes]
        if np.count_nonzero(kept) == before:
            return ~kept
