"""The clusters that `dependence: auto` reads off fixed effects, images and columns, by studyspec's own rules."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from studyspec.analysis.rows import Rows
from studyspec.analysis.treated_whole import treated_whole
from studyspec.data.values import codes, is_binary
from studyspec.measurement.shared_images import shared_images
from studyspec.spec.adoption import Adoption
from studyspec.spec.formula import as_category
from studyspec.spec.syntax import show
from studyspec.stats.layout import (
    Layout,
    compact,
    crossed,
    group_means,
    is_constant_within,
    linked,
    same_groups,
)

Effects = Mapping[str, np.ndarray]
"""(n,) codes without gaps of each fixed effect, by its text."""
_FEWEST_GROUPS = 6
"""A fixed effect with fewer levels marks arms or eras, not a sample of groups."""
_FEWEST_IN_ARM = 3
_MOST_PLACES = 256
"""Twice the spatial variance's cells. Those seldom cut through places that are smaller still."""
SAME_IMAGE = "(same image)"
_COMPACT = 0.5
"""The share of the variance of the locations that lies between groups, above which they are places."""


def with_default_clusters(rows: Rows, treatment: np.ndarray, effects: Effects) -> Rows:
    """With the groups of the fixed effects, and those of the rows that share an image, where either applies."""
    if rows.plan.spec.dependence != "auto" or rows.layout.clusters is not None:
        return rows
    rows = _by_fixed_effects(rows, treatment, effects)
    entries = (rows.plan.nodes[name].imagery for name in rows.plan.names if name in rows.plan.nodes)
    chips = (compact(own[rows.positions]) for own in rows.measured.readings.chips(entries))
    for images in chain(chips, (shared_images(values) for _, values in sorted(rows.features.items()))):
        layout = rows.layout
        if images is None or is_constant_within(layout.together, images):
            continue
        if layout.clusters is None:
            layout = replace(layout, clusters=images[:, None], cluster_names=(SAME_IMAGE,))
        else:
            joined = np.column_stack([linked(groups, images) for groups in layout.clusters.T])
            layout = replace(layout, clusters=joined)
        rows = replace(rows, layout=layout)
    if rows.layout.clusters is None and rows.plan.estimator.influence:
        rows = _with_level_of_assignment(rows, treatment)
    if not rows.cohorts and _changes_repeatedly(treatment, rows.layout):
        rows = replace(rows, layout=replace(rows.layout, common_shocks=True))
    return rows


def _with_level_of_assignment(rows: Rows, treatment: np.ndarray) -> Rows:
    """With the column that has the fewest groups among those that the treatment may have been assigned by.

    Errors are then clustered at that level (Abadie, Athey, Imbens and Wooldridge 2023). A column that merely decides
    the treatment, such as an age with a threshold, also has one treatment in each group. So the groups must be places
    on the map, or else the study must be randomized and several groups share a treatment.
    """
    layout, randomized = rows.layout, rows.plan.strategy.randomized
    located = layout.located.any()
    if not (located or randomized) or (
        layout.time is not None and is_constant_within(treatment, layout.time)
    ):
        return rows
    arms = [treatment == 1, treatment == 0] if is_binary(treatment) else []
    if rows.cohorts:
        arms = [treatment != 0, rows.cohorts.serves_as_control]
    found = []
    most = min((layout.together.max() + 1) / 2, _MOST_PLACES if located else np.inf)
    for name, groups in treated_whole(rows, treatment, most):
        count = groups.max() + 1
        if count < _FEWEST_GROUPS or not is_constant_within(groups, layout.together):
            continue
        if any(np.count_nonzero(np.bincount(groups[arm])) < _FEWEST_IN_ARM for arm in arms):
            continue
        if (randomized and len(pd.unique(treatment)) < count) or _are_places(layout, groups):
            found.append((name, groups))
    if not found:
        return rows
    name, groups = min(found, key=lambda each: (each[1].max(), np.square(np.bincount(each[1])).sum()))
    layout = replace(layout, assigned=groups, assigned_name=name, assigned_at_random=randomized)
    return replace(rows, layout=layout)


def _are_places(layout: Layout, groups: np.ndarray) -> bool:
    """By the adjusted R² of the located rows' points on the groups."""
    if not layout.located.any():
        return False
    located = slice(None) if layout.located.all() else layout.located
    groups, within, total = compact(groups[located]), 0.0, 0.0
    for axis in (axis[located] for axis in layout.axes()):
        within += ((axis - group_means(groups, axis)[groups]) ** 2).sum()
        total += ((axis - axis.mean()) ** 2).sum()
    return bool(within / max(len(groups) - groups.max() - 1, 1) < (1 - _COMPACT) * total / (len(groups) - 1))


def _changes_repeatedly(treatment: np.ndarray, layout: Layout) -> bool:
    """Whether some unit or cluster has its treatment change more than once.

    One change is a difference-in-differences, whose parallel trends rule out a shock to the treated as a whole.
    """
    if layout.time is None or (count := layout.together.max() + 1) == len(layout):
        return False
    groups, time = layout.together, layout.time
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(low, groups, treatment)
    np.maximum.at(high, groups, treatment)
    above = treatment > low[groups]
    if (above & (treatment < high[groups])).any():
        return True
    # Each has two values at most. It changes once if the periods of one all come before those of the other.
    first, last = np.full(2 * count, time.max() + 1), np.full(2 * count, -1)
    np.minimum.at(first, 2 * groups + above, time)
    np.maximum.at(last, 2 * groups + above, time)
    return bool(((first[::2] < last[1::2]) & (first[1::2] < last[::2])).any())


def _by_fixed_effects(rows: Rows, treatment: np.ndarray, effects: Effects) -> Rows:
    """Cluster by the widest fixed effect whose groups are treated whole in each period.

    In `y ~ policy | state + year` a state's rows share the policy and years of the same shocks, whether they are
    people or counties (Bertrand, Duflo and Mullainathan 2004). Dummies and `did.group` count as fixed effects.

    Without `data.time` the design cannot tell the group from the period: some states treated in some years looks the
    same with the two swapped. Then each fixed effect that may be the period gives a reading, with clusters of its
    own. All become columns of ``layout.clusters``, and the variance takes the one with the widest interval.
    """
    plan, layout = rows.plan, rows.layout
    by_groups = plan.estimator.parametric or plan.strategy.within_units or rows.cohorts
    if not by_groups:
        return rows
    columns = {show(term): show(as_category(term) or term) for term in plan.formula.controls}
    effects = {columns.get(text, text): groups for text, groups in effects.items()}
    if group := (plan.spec.section(Adoption) or Adoption()).group:
        effects = {**effects, group: codes(rows.frame[group])}
    if layout.time is not None:
        periods, settled = [layout.time], True
    elif len(effects) > 1:
        marked = _marked_as_periods(rows, effects)
        periods, settled = [effects[name] for name in marked or effects], bool(marked)
    else:
        return rows
    readings = {name for time in periods for name in _widest_groups(rows, treatment, effects, time)}
    names: list[str] = []
    # The first also serves where one grouping is needed, as for resampling: that with the most groups.
    for name in sorted(readings, key=lambda name: (_rank(effects[name], treatment), name)):
        if not any(same_groups(effects[name], effects[other]) for other in names):
            names.append(name)
    if not names:
        return rows
    clusters = np.column_stack([effects[name] for name in names])
    layout = replace(layout, clusters=clusters, cluster_names=tuple(names))
    return replace(rows, layout=layout, clusters_may_be_periods=not settled)


def _marked_as_periods(rows: Rows, effects: Effects) -> list[str]:
    """The fixed effects that hold dates; or else, where some are places on the map, the others."""
    if dates := [name for name in effects if name in rows.frame and rows.frame[name].dtype.kind == "M"]:
        return dates
    if not rows.layout.located.all():
        return []
    scattered = [name for name, groups in effects.items() if not _are_places(rows.layout, groups)]
    return scattered if len(scattered) < len(effects) else []


def _widest_groups(rows: Rows, treatment: np.ndarray, effects: Effects, time: np.ndarray) -> list[str]:
    """Of the fixed effects whose groups span these periods and are treated whole in each, those with the fewest."""
    layout, found = rows.layout, list[str]()
    for name, groups in sorted(effects.items(), key=lambda item: item[1].max()):
        if found and groups.max() > effects[found[0]].max():
            break
        if groups is time or not _FEWEST_GROUPS <= groups.max() + 1 <= layout.together.max():
            continue
        if not is_constant_within(groups, layout.unit) or is_constant_within(time, groups):
            continue
        if rows.cohorts and is_constant_within(groups, rows.cohorts.codes):
            continue  # the cohorts are the arms
        if is_constant_within(treatment, crossed(groups, time)):
            found.append(name)
    return found


def _rank(groups: np.ndarray, treatment: np.ndarray) -> tuple[int, float]:
    """Most groups first, and then those that differ most in their treatment."""
    return -int(groups.max()), -float(group_means(groups, treatment).var())
