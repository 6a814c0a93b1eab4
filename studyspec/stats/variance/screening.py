"""Score tests, for searches that make thousands of tests on one sample."""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtr

from studyspec.stats.layout import Layout, compact, group_sums
from studyspec.stats.variance.cells import make_cells, spatial_components
from studyspec.stats.variance.dependence import (
    Dependence,
    is_conley,
    is_scpc,
    is_spatial,
    require_locations,
    variance_groups,
)
from studyspec.stats.variance.interval import interval

_BEYOND_DOUBT = 1e-7
"""A quick p-value so small that it is not worth confirming."""

_Errors = Callable[[np.ndarray], tuple[np.ndarray, float]]


class Screen:
    """Tests whether columns of scores have mean zero.

    The variance is that of ``interval``, with the grouping worked out once and without the corrections. Where
    that rejects at ``confirm_below`` and is not beyond doubt, ``interval`` has the last word.
    """

    def __init__(self, layout: Layout, dependence: Dependence, confirm_below: float = 0.0) -> None:
        self.layout, self.dependence, self.confirm_below = layout, dependence, confirm_below
        self._errors = self._quick_errors()

    @property
    def df(self) -> float:
        """The degrees of freedom of its tests."""
        return self._errors(np.zeros((len(self.layout), 1)))[1]

    def p_values(self, scores: np.ndarray, slack: np.ndarray | float = 0.0) -> np.ndarray:
        """(k,) two-sided, for (n, k) scores. A sum within ``slack`` of zero counts as zero."""
        errors, df = self._errors(scores)
        return 2 * stdtr(df, -(np.abs(scores.sum(axis=0)) - slack).clip(min=0) / np.maximum(errors, 1e-300))

    def confirmed(self, p_value: float, scores: np.ndarray, contrast: np.ndarray, slack: float) -> float:
        """The p-value of (n,) scores, raised to that of ``interval`` where it matters."""
        if not _BEYOND_DOUBT < p_value < self.confirm_below:
            return p_value
        influence = scores - contrast**2 * scores.sum() / (contrast @ contrast)
        full = interval(
            abs(scores.sum()) - slack, influence, self.layout, self.dependence, 0.95, contrast=contrast
        )
        return max(p_value, full.p_value)

    def _quick_errors(self) -> _Errors:
        layout, dependence = self.layout, self.dependence
        require_locations(layout, dependence)
        if is_spatial(layout, dependence):
            cells = make_cells(layout, np.ones(len(layout)))
            return _projected(cells.codes, spatial_components(cells, np.bincount(cells.codes)))
        ungrouped = is_conley(dependence) or is_scpc(dependence)
        groups = None if ungrouped else variance_groups(layout, dependence)
        if groups is not None and groups.shape[1] == 1:
            return _projected(compact(groups[:, 0]), None)
        if groups is None and not ungrouped:
            # Left uncentred, as a score test has it, a few large products cannot feign significance.
            return lambda scores: (np.sqrt((scores**2).sum(axis=0)), max(len(scores) - 1, 1))

        def in_full(scores: np.ndarray) -> tuple[np.ndarray, float]:
            found = [interval(0, own - own.mean(), layout, dependence, 0.95) for own in scores.T]
            return np.array([each.std_error for each in found]), float(np.min([each.df for each in found]))

        return in_full


def _projected(codes: np.ndarray, components: np.ndarray | None) -> _Errors:
    share = np.bincount(codes) / len(codes)
    if components is None:
        kept, df = 1 - share @ share, 1 / (share @ share) - 1
    else:
        noise = (components.T * share) @ components - np.outer(share @ components, share @ components)
        kept, df = np.trace(noise), np.trace(noise) ** 2 / max((noise**2).sum(), 1e-300)

    def errors(scores: np.ndarray) -> tuple[np.ndarray, float]:
        if kept < 1e-9:  # a single group says nothing about its own error
            return np.full(scores.shape[1], np.inf), 1.0
        sums = group_sums(codes, scores)
        sums -= share[:, None] * sums.sum(axis=0)
        sums = sums if components is None else components.T @ sums
        return np.sqrt((sums**2).sum(axis=0) / kept), max(float(df), 1.0)

    return errors
