"""Series expansions: nonlinear terms of a few columns, which let a linear model follow curves and interactions.

``expand`` makes the terms. The functions after it choose the families that suit each use.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import combinations, combinations_with_replacement, pairwise

import numpy as np
from scipy.special import ndtri

from studyspec.stats.ranks import mid_ranks

Terms = Callable[[np.ndarray], list[np.ndarray]]
"""A family of functions of one (n,) column."""

_MOST_RAMPS = 240
MOST_CROSSED = 24
"""With more columns than this, their pairwise products are too many to learn from."""
_MOST_CROSSED_WITH_STEPS = 10
_MOST_CURVED = 30
_MOST_BUMPED = 8
"""With more, every row is about as far from every centre."""
_BUMPS = 40
_BUMP_SPREAD = 0.4
TAIL = 4
"""Values are held within this many standard deviations, so that one outlier does not become a column."""


def expand(
    columns: Iterable[np.ndarray] = (),
    families: Sequence[Terms] = (),
    pairs: Iterable[tuple[np.ndarray, np.ndarray]] = (),
) -> list[np.ndarray]:
    """Each family's terms of each (n,) column, and then the product of each pair."""
    terms = [term for column in columns for family in families for term in family(column)]
    return terms + [first * second for first, second in pairs]


def curves(columns: np.ndarray) -> np.ndarray:
    """The sieve for a nuisance function: powers, linear splines, products and radial basis functions.

    (n, many) centred float32 terms of (n, k) standardised columns. The simpler have the larger variance.
    """
    tame, varied, pieces, pairs = _curve_arguments(columns)
    terms = expand(
        [tame[place] for place in varied],
        [_powers, partial(_ramps, pieces=pieces)],
        [(tame[first], tame[second]) for first, second in pairs],
    )
    made = [_with_spread(term, 1) for term in terms]
    if 2 <= len(tame) <= _MOST_BUMPED:
        made += [_with_spread(term, _BUMP_SPREAD) for term in _bumps(np.column_stack(list(tame.values())))]
    return np.array(made, np.float32).reshape(-1, len(columns)).T


def curve_names(columns: np.ndarray, names: Sequence[str]) -> list[str]:
    """Each term of ``curves(columns)`` in words, from the names of the k columns."""
    tame, varied, pieces, pairs = _curve_arguments(columns)
    words = []
    for place in varied:
        words += [f"the {power} of {names[place]}" for power in ("square", "cube")]
        ramps = range(1, len(_knots(tame[place], pieces)))
        words += [f"piece {rank} of a linear spline in {names[place]}" for rank in ramps]
    words += [f"{names[first]} × {names[second]}" for first, second in pairs]
    if 2 <= len(tame) <= _MOST_BUMPED:
        words += [f"radial basis function {rank + 1}" for rank in range(_bump_count(len(columns)))]
    return words


def _curve_arguments(
    columns: np.ndarray,
) -> tuple[dict[int, np.ndarray], list[int], int, list[tuple[int, int]]]:
    """The columns that vary, clipped, by their places; those with splines; a spline's pieces; the crossed pairs."""
    tame = {
        place: column.clip(-TAIL, TAIL).astype(np.float32)
        for place, column in enumerate(columns.T)
        if column.any()
    }
    varied = [place for place, column in tame.items() if takes_three_values(column)]
    pieces = int(min(1.2 * len(columns) ** (1 / 3), 24, _MOST_RAMPS / max(len(varied), 1)))
    crossed = list(tame) if len(tame) <= MOST_CROSSED else varied
    return tame, varied, pieces, list(combinations(crossed, 2)) if len(crossed) <= MOST_CROSSED else []


def squares(columns: np.ndarray) -> np.ndarray:
    """(n, j) squares of those of the (n, k) standardised columns that are not binary."""
    return columns[:, [takes_three_values(column) for column in columns.T]].clip(-TAIL, TAIL) ** 2


def with_steps(columns: np.ndarray) -> np.ndarray:
    """For an effect that may have thresholds: (n, k) columns, with their decile steps, squares and products."""
    varied = [column for column in columns.T if takes_three_values(column)]
    crossed = (columns - columns.mean(axis=0)).T if columns.shape[1] <= _MOST_CROSSED_WITH_STEPS else ()
    pairs = combinations_with_replacement(crossed, 2)
    return np.column_stack([columns, *expand(varied if len(varied) <= _MOST_CURVED else (), [_steps], pairs)])


def second_order(treatment: np.ndarray, controls: Sequence[np.ndarray]) -> tuple[list[np.ndarray], ...]:
    """For few labels, in blocks: controls times the treatment; a bend in it and in each control; bends times it."""
    dose, *others = (
        ((column - column.mean()) / max(column.std(), 1e-300)).clip(-3, 3)
        for column in (treatment, *(controls if len(controls) <= _MOST_CURVED else ()))
    )
    bends = expand([dose, *others], [_bend])
    return (
        expand(pairs=[(column, dose) for column in others]),
        bends,
        expand(pairs=[(bend, dose) for bend in bends[1:]]),
    )


def rank_curves(values: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Of the ranks r in (0, 1), which no outlier can dominate: Φ⁻¹(r) with cos(jπr) for j ≤ 2; and for 3 ≤ j ≤ 8."""
    terms = expand([mid_ranks(values)], [lambda rank: [ndtri(rank)], _cosines])
    return terms[:3], terms[3:]


def _powers(column: np.ndarray) -> list[np.ndarray]:
    return [column**2, column**2 * column]


def _ramps(column: np.ndarray, pieces: int) -> list[np.ndarray]:
    """Each rises from 0 to 1 between two quantiles, so that together they span the linear splines."""
    return [((column - low) / (high - low)).clip(0, 1) for low, high in pairwise(_knots(column, pieces))]


def _knots(column: np.ndarray, pieces: int) -> np.ndarray:
    return np.unique(np.quantile(column, np.linspace(0, 1, pieces + 1))) if pieces > 1 else np.empty(0)


def _steps(column: np.ndarray) -> list[np.ndarray]:
    return [column > knot for knot in np.unique(np.quantile(column, np.arange(1, 10) / 10, method="lower"))]


def _bend(column: np.ndarray) -> list[np.ndarray]:
    """A multiquadric: like a square near zero, but linear in the tails."""
    return [np.sqrt(column**2 + 0.49)]


def _cosines(rank: np.ndarray) -> list[np.ndarray]:
    waves = [np.ones(len(rank)), np.cos(np.pi * rank)]
    for _ in range(7):  # cos(j x), by Chebyshev's recurrence
        waves.append(2 * waves[1] * waves[-1] - waves[-2])
    return waves[1:]


def _bumps(points: np.ndarray) -> list[np.ndarray]:
    """Gaussian kernels around rows that are spread over the sample, for interactions of any order."""
    centres = points[np.linspace(0, len(points) - 1, _bump_count(len(points))).astype(int)]
    squared = (points**2).sum(axis=1) - 2 * centres @ points.T + (centres**2).sum(axis=1)[:, None]
    return list(np.exp(-squared / points.shape[1]))


def _bump_count(rows: int) -> int:
    return min(_BUMPS, rows // 10)


def _with_spread(column: np.ndarray, spread: float) -> np.ndarray:
    own = column.std()
    return (column - column.mean()) * (spread / own if own > 1e-5 else 0)


def takes_three_values(column: np.ndarray) -> bool:
    return bool(((column > column.min()) & (column < column.max())).any())
