"""Cloud or missing data differ between the arms, or between periods.

## Why it matters
A unit lost to cloud is attrition. Cloudy places are wetter, higher and more forested than clear ones, so if one arm
loses more, what is left of the two is no longer comparable. Between periods, a change in what can be seen looks like
a change on the ground.

## What to do
Widen the window so that every unit has clear scenes, or keep to a region where both arms are seen. The check speaks
at a gap of 5 points between arms, or 10 between periods, that is also three standard errors wide. An experiment
also gets Lee's bounds on its effect: see `differential-attrition`.

## Bad
```yaml
nodes:
  wealth: {indirect: {predictions: predicted, labels: survey, held_out: true}}
analyses:
  main: {formula: wealth ~ aid}
```
```py
table.loc[(table["aid"] == 1) & (rng.random(400) < 0.3), "predicted"] = np.nan
```

## Good
```yaml
nodes:
  wealth: {indirect: {predictions: predicted, labels: survey, held_out: true}}
analyses:
  main: {formula: wealth ~ aid}
```
```py
table.loc[rng.random(400) < 0.15, "predicted"] = np.nan
```
"""

from collections.abc import Iterator

import numpy as np

from studyspec.analysis.arms import treated_rows, wanted_rows
from studyspec.analysis.evidence import Data
from studyspec.checks.imagery._sources import measured
from studyspec.findings import Finding, KeyPath
from studyspec.spec.plan import AnalysisPlan, Plan

SEVERITY = "warning"
ARM_GAP, PERIOD_GAP, STANDARD_ERRORS = 0.05, 0.10, 3


def on_data(plan: Plan, data: Data) -> Iterator[Finding]:
    sample = data.sample
    for analysis in plan.analyses.values():
        if not (losses := list(_losses(plan, data, analysis))):
            continue
        wanted, arm = wanted_rows(plan, data, [analysis.name]), treated_rows(analysis, data)
        groupings: list[tuple[np.ndarray, list[str], float]] = []
        if arm is not None:
            groupings.append(
                (np.nan_to_num(arm, nan=-1), ["among the untreated", "among the treated"], ARM_GAP)
            )
        if sample.time is not None and sample.periods is not None:
            groupings.append((sample.time, [f"in {period}" for period in sample.periods], PERIOD_GAP))
        for node, at, measures in losses:
            gaps = [
                f"{what} is {gap[0][1]:.0%} {labels[gap[0][0]]}, but {gap[1][1]:.0%} {labels[gap[1][0]]}"
                for group, labels, least in groupings
                for what, lost in measures.items()
                if (gap := _widest_gap(lost[wanted], group[wanted], sample.unit[wanted], least))
            ]
            if gaps:
                yield Finding(
                    "differential-missingness",
                    "warning",
                    "; ".join(gaps),
                    "What is left of the groups is no longer comparable.\n"
                    "Widen the `window`, or keep to a region and periods where all are seen.",
                    at,
                    analysis=analysis.name,
                    node=node,
                )


def _losses(
    plan: Plan, data: Data, analysis: AnalysisPlan
) -> Iterator[tuple[str, KeyPath, dict[str, np.ndarray]]]:
    """For each measured node, also behind `derive`, what each row lacks. An entry's pixels are told once."""
    coverage = dict(data.measured.readings.coverage)
    for name in measured(plan, analysis.names):
        node = plan.nodes[name]
        measures = {f"the share of rows without `{name}`": unmeasured(data, name).astype(float)}
        if node.imagery and (read := coverage.pop(node.imagery, None)):
            measures[f"the share of unusable pixels in `{node.imagery}`"] = 1 - np.nan_to_num(read.usable)
        yield name, ("imagery", node.imagery) if node.imagery else plan.node_at(name), measures


def unmeasured(data: Data, name: str) -> np.ndarray:
    """The mask of rows in which a node has no value."""
    if name in data.measured.frame and name not in data.measured.features:
        return data.measured.frame[name].isna().to_numpy()
    features = data.measured.features.get(name)
    return np.zeros(len(data.sample), bool) if features is None else np.isnan(features).any(axis=1)


def _widest_gap(
    lost: np.ndarray, group: np.ndarray, unit: np.ndarray, least: float
) -> list[tuple[int, float]] | None:
    """The groups with the highest and lowest mean, if they are clearly apart. A unit counts once in each."""
    import pandas as pd

    if not lost.any():
        return None
    rows = pd.DataFrame({"lost": lost, "group": group.astype(int), "unit": unit})[group >= 0]
    by_unit = rows.groupby(["group", "unit"])["lost"].mean()
    groups = by_unit.groupby("group").agg(["mean", "count"])
    if len(groups) < 2:
        return None
    ends = groups.loc[[groups["mean"].idxmax(), groups["mean"].idxmin()]]
    # The pooled spread, since a group that loses nothing has none of its own.
    error = by_unit.std() * np.sqrt((1 / ends["count"]).sum())
    # The range of many periods is wider by chance alone.
    chance = STANDARD_ERRORS + np.sqrt(np.log(len(groups) - 1))
    gap = ends["mean"].iloc[0] - ends["mean"].iloc[1]
    return list(ends["mean"].items()) if gap >= max(least, chance * error) else None
