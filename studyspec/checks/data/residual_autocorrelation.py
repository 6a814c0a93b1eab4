"""Errors are related between places or groups that the chosen variance takes as independent.

## Why it matters
Where neighbours share both their treatment and their errors, they repeat each other, and a variance that counts them
as independent gives an interval that is too narrow. The test is on each row's influence on the estimate, so related
errors that leave the interval right, as when treatment is assigned row by row at random, raise only a note. Without
locations, the check looks for a column whose groups were treated whole and have related errors.

## What to do
Give the data a `location` and use `dependence: auto`, which needs no cutoff; or cluster by the groups that the finding
names.

## Bad
```yaml
data: {location: {x: lon, y: lat}}
analyses:
  main: {formula: wealth ~ dose, dependence: independent}
```
```py
table["dose"] = np.sin(90 * table["lon"])
table["wealth"] += 3 * np.sin(70 * table["lat"])
```

## Good
```yaml
data: {location: {x: lon, y: lat}}
analyses:
  main: {formula: wealth ~ dose, dependence: auto}
```
```py
table["dose"] = np.sin(90 * table["lon"])
table["wealth"] += 3 * np.sin(70 * table["lat"])
```
"""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from studyspec.analysis.evidence import Fits
from studyspec.findings import Finding, Severity
from studyspec.spec.dependence import Conley
from studyspec.spec.plan import Plan

if TYPE_CHECKING:
    from studyspec.analysis.estimate import Estimate

SEVERITY = "warning"
_LEVEL = 0.001
_MATERIAL = 0.2
"""The share of the variance that must be missing, which is about 10% of the interval's width."""


def on_fit(plan: Plan, fits: Fits) -> Iterator[Finding]:
    for estimate in fits.estimates.values():
        influence, layout = estimate.fit.effect.influence, estimate.design.layout
        if influence is None or estimate.interval.method.name in ("spatial", "scpc"):
            continue
        found = (
            _between_places(estimate, influence)
            if layout.located.any()
            else _within_groups(estimate, influence)
        )
        yield from islice(found, 1)


def _groups(estimate: "Estimate") -> np.ndarray:
    from studyspec.stats.variance.dependence import variance_groups

    layout, used = estimate.design.layout, estimate.interval.method.clusters_by
    layout = next((rival for rival in layout.rivals() if rival.cluster_names == used), layout)
    groups = variance_groups(layout, estimate.design.plan.spec.dependence)
    return np.arange(len(layout)) if groups is None else groups[:, 0]


def _between_places(estimate: "Estimate", influence: np.ndarray) -> Iterator[Finding]:
    from scipy.special import fdtrc

    from studyspec.stats.variance.autocorrelation import neighbour_excess
    from studyspec.stats.variance.interval import interval

    layout, spec, chosen = estimate.design.layout, estimate.design.plan.spec, estimate.interval
    one_way = not isinstance(spec.dependence, Conley) and chosen.method.name != "two-way cluster"
    near = neighbour_excess(influence, layout, _groups(estimate)) if one_way else None
    related = near is not None and near.p_value < _LEVEL and near.share > _MATERIAL
    if (related or not one_way) and chosen.std_error > 0:
        robust = interval(0, influence, layout, "auto", spec.level, contrast=estimate.fit.effect.contrast)
        ratio = robust.std_error / chosen.std_error
        if related or fdtrc(robust.df, chosen.df, ratio**2) < 10 * _LEVEL:
            yield _finding(
                estimate,
                "warning",
                f"errors are related between places that the `{chosen.method.name}` variance takes as independent",
                f"The interval is likely too narrow: `auto` gives a standard error {ratio:.2g} times as large.\n"
                "Use `dependence: auto`.",
            )
    residual = estimate.fit.regression.residual if estimate.fit.regression else None
    if spec.dependence == "independent" and residual is not None:
        near = neighbour_excess(residual, layout, _groups(estimate))
        if near.p_value < _LEVEL and near.share > _MATERIAL:
            yield _finding(
                estimate,
                "note",
                "the residuals of neighbours are related",
                "Neighbours differ enough in treatment that the interval shows no harm from it.\n"
                "`dependence: auto` would not rely on that.",
            )


def _within_groups(estimate: "Estimate", influence: np.ndarray) -> Iterator[Finding]:
    from studyspec.analysis.treated_whole import treated_whole
    from studyspec.stats.layout import is_constant_within
    from studyspec.stats.variance.autocorrelation import group_excess

    suspects, groups = [], _groups(estimate)
    for name, wider in treated_whole(estimate.design.rows, estimate.design.treatment, (groups.max() + 1) / 2):
        if wider.max() + 1 >= 6 and is_constant_within(wider, groups):
            excess = group_excess(influence, groups, wider)
            # With few groups the statistic is skewed, so the bar is higher than between places.
            if excess.p_value < _LEVEL / 100 and excess.share > _MATERIAL:
                suspects.append((excess.share, name))
    for share, name in sorted(suspects, key=lambda suspect: -round(suspect[0], 9)):
        yield _finding(
            estimate,
            "warning",
            f"each `{name}` was treated whole, and its errors are related, but the variance takes them as independent",
            f"The interval should be about {np.sqrt(1 + share):.2g} times as wide.\n"
            f"Use `dependence: {{cluster: {name}}}`.",
        )


def _finding(estimate: "Estimate", severity: Severity, message: str, hint: str) -> Finding:
    analysis = estimate.design.plan
    return Finding(
        "residual-autocorrelation", severity, message, hint, analysis.at("dependence"), analysis=analysis.name
    )
