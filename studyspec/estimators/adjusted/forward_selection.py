"""Selection of the rules, surface and curves that the sieve leaves out, although the outcome clearly follows them.

The sieve holds what is smooth, and can miss an eligibility rule, a rough surface or a steep tail. A learner shrinks
those, and least squares on its noisy prediction shrinks them further. So the final regression takes them whole: the
rules of `eligibility.py`, then a kriging basis in two controls, and then single steps and curves.

This rule is studyspec's own. It resembles double selection (Belloni, Chernozhukov and Hansen 2014), but is stepwise,
uses no lasso, and keeps a term only for its part in the outcome. The interval does not allow for the selection.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from studyspec.analysis.design import Design
from studyspec.analysis.fit import Fit, Rule
from studyspec.errors import in_words
from studyspec.estimators.adjusted.eligibility import eligibility_rules
from studyspec.estimators.adjusted.place import moran_statistic, roughest_pair, surface_basis
from studyspec.estimators.adjusted.sieve import argument_names, build_sieve, independent_draws
from studyspec.seeds import stream
from studyspec.stats.layout import compact, group_sums
from studyspec.stats.linear.expansion import curve_names, curves
from studyspec.stats.linear.least_squares import partial_out
from studyspec.stats.ranks import order_by_shape
from studyspec.wording import counted

_CRITICAL_T = 3.5
"""The t-statistic that a term must reach. Of a few hundred that do not matter, seldom one does."""
_SURFACE_LEVEL = 0.01
"""Of the one-sided test that a surface is left beside the rules."""
_MOST_TERMS = 12
_ENOUGH_ROWS = 20_000
_ROWS_FOR_A_GROUP = 10
_MOST_ENTRIES = 50_000_000


@dataclass(frozen=True)
class Selection:
    columns: np.ndarray
    """(n, s), often none."""
    names: tuple[str, ...] = ()
    """Of each block of them, in words."""
    rules: tuple[np.ndarray, ...] = ()
    """Those columns that say whether a row meets a rule. The effect may differ between its sides."""


def selected_terms(design: Design) -> Selection:
    """Each is judged by its robust statistic, given the treatment, the sieve and those before it."""
    sieve, rows = build_sieve(design), _searched_rows(design)
    if not sieve.curves.shape[1]:
        return Selection(sieve.curves)
    weights, groups = design.row_weights[rows], design.fixed_effects[rows]
    smooth = np.hstack([part[rows] for part in (sieve.arguments, sieve.leading, sieve.curves)])
    targets = [design.outcome[rows], design.treatment[rows]]
    held = partial_out(targets, smooth, groups, weights)
    clusters = compact(design.layout.together[rows])
    chosen: dict[str, np.ndarray] = {}
    steps: dict[str, np.ndarray] = {}
    rules, stages = sieve.curves[:, :0], [(_apart(held.scaled, weights), held.basis)]
    for rule in eligibility_rules(design, rows):
        steps |= rule.steps
        earlier = [smooth[:, :0], *(block[rows] for block in chosen.values())]
        met = partial_out([rule.columns[rows, 0]], earlier, groups, weights, after=held).scaled
        statistic = sum(_statistics(weights * each, met, clusters)[0] ** 2 for each in stages[-1][0].T)
        if met.var() < 1e-8 or statistic < _CRITICAL_T**2 + 2 * rule.fitted:
            break
        after = partial_out(targets, [*earlier, rule.columns[rows]], groups, weights, after=held)
        # A rule that decides the treatment outright would leave nothing to compare. `positivity` reports it.
        if after.scaled[:, 1].var() < 1e-4:
            break
        chosen[rule.name] = np.hstack([chosen.get(rule.name, rules[:, :0]), rule.columns])
        rules = np.hstack([rules, rule.columns[:, :1]])
        stages[1:] = [(_apart(after.scaled, weights), np.hstack([held.basis, after.basis]))]
    if not sieve.place.size:
        chosen |= _surface(design, rows, stages, clusters)

    known = [design.treatment[rows], *(block[rows] * 1.0 for block in chosen.values())]
    first = partial_out([design.outcome[rows]], known, groups, weights, after=held)
    residual = first.scaled[:, 0]
    candidates = np.vstack([curves(sieve.arguments).T, *steps.values()], dtype=np.float32)
    names = curve_names(sieve.arguments, argument_names(design))
    names += list(steps)
    left = partial_out(list(candidates[:, rows].astype(float)), known, groups, weights, after=held).scaled
    for _ in range(min(_MOST_TERMS, sieve.curves.shape[1])):
        scores, sizes = weights * residual, np.einsum("i,ij,ij->j", weights, left, left)
        statistics = np.where(sizes > 1e-8 * len(weights), _statistics(scores, left, clusters), 0)
        if statistics[best := int(statistics.argmax())] < _CRITICAL_T:
            break
        chosen[names[best]] = np.column_stack([chosen.get(names[best], rules[:, :0]), candidates[best]])
        unit = left[:, best] / np.sqrt(sizes[best])
        residual = residual - unit * (scores @ unit)
        left = left - np.outer(unit, (weights * unit) @ left)
    return Selection(np.hstack([rules[:, :0], *chosen.values()], dtype=float), tuple(chosen), tuple(rules.T))


def _searched_rows(design: Design) -> slice | np.ndarray:
    """Of a large sample, one row in every few; but whole groups where a fixed effect's groups or the units are small.

    Single rows of those would be fitted by their group's effect, or might all lie in one period.
    """
    step, layout = len(design) // _ENOUGH_ROWS | 1, design.layout
    groupings = [*design.fixed_effects.T, *([] if layout.time is None else [compact(layout.unit)])]
    finest = max(groupings, key=np.max, default=None)
    if step == 1 or finest is None or (count := finest.max() + 1) * _ROWS_FOR_A_GROUP <= len(design) / step:
        return slice(None, None, step)
    return np.flatnonzero(stream(design.seed, "searched rows").permutation(count)[finest] % step == 0)


def selection_rules(design: Design, selection: Selection, without: Callable[[], Fit]) -> list[Rule]:
    """The rule that names the selected terms, if there are any."""
    if design.brief or not selection.names:
        return []
    description = (
        f"Selection on the outcome added {counted(selection.columns.shape[1], 'term')} to the final regression: "
        f"{'; '.join(selection.names)}."
    )
    return [Rule("selected-terms", description, without)]


def _apart(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The outcome's and the treatment's (n, 2) residuals, with the first net of the second."""
    outcome, treatment = residuals.T
    slope = (weights * treatment) @ outcome / ((weights * treatment) @ treatment or 1)
    return np.column_stack([outcome - slope * treatment, treatment])


def _surface(
    design: Design,
    rows: slice | np.ndarray,
    stages: list[tuple[np.ndarray, np.ndarray]],
    clusters: np.ndarray,
) -> dict[str, np.ndarray]:
    """A basis in the two controls, such as coordinates, in which the residuals clearly form a surface; if any.

    ``stages`` are the residuals and the basis before any rules, and after. Those take some of a surface, but all of a
    jump, so a surface must pass a second test. That one follows no search, and has an ordinary level.
    """
    sieve = build_sieve(design)
    controls = sieve.arguments[:, : design.controls.shape[1]]
    weights = design.row_weights[rows, None]
    scores = [weights * residuals / residuals.std(axis=0).clip(min=1e-9) for residuals, _ in stages]
    if not (pair := roughest_pair(controls[rows], scores[0])):
        return {}
    columns = controls[:, pair][:, order_by_shape(controls[:, pair])]
    for each, (_, basis), needed in zip(scores, stages, (_CRITICAL_T, -ndtri(_SURFACE_LEVEL)), strict=False):
        if moran_statistic(columns[rows], each, weights * basis, clusters) < needed:
            return {}
    room = independent_draws(design) - controls.shape[1] - sieve.components.shape[1]
    surface = surface_basis(columns, room, _MOST_ENTRIES // len(design))
    names = in_words(argument_names(design)[place] for place in pair)
    return {f"a surface in {names}": surface} if surface.size else {}


def _statistics(scores: np.ndarray, columns: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """(k,) the size of each column's t-statistic."""
    return np.asarray(np.abs(scores @ columns) / _standard_errors(scores, columns, clusters).clip(min=1e-9))


def _standard_errors(scores: np.ndarray, columns: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """(k,) of ``scores @ columns``. Judged by rows alone, a term that fits a few clusters' noise would pass."""
    variances, sizes = np.einsum("i,ij,ij->j", scores**2, columns, columns), np.bincount(clusters)
    if len(sizes) < len(clusters):
        sums = group_sums(clusters, columns, scores)
        sums -= np.outer(sizes / len(clusters), sums.sum(axis=0))
        variances = np.maximum(variances, (sums**2).sum(axis=0))
    return np.sqrt(variances)
