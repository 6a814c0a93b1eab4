"""There are too few clusters, or treated clusters, for the variance chosen.

## Why it matters
A clustered variance learns from how clusters differ, so its sample size is the number of clusters in the smaller arm,
however many rows they hold. Intervals are corrected for few clusters, but with under 20, or under 8 in an arm, they are
wide and lean on the clusters being equally noisy. Under `did`, event times and cohorts also learn of the treated's
noise from any changes before treatment. With fewer than three there is nothing to learn from, and this is an error.
The same holds for spatial blocks, a panel's units, places that many rows share, a Conley cutoff that spans much of the
map, and a 0/1 treatment that fills one or two unbroken areas. A dose or an instrument that is zero outside a few
clusters gives a warning. So do one or two treated levels of a fixed effect that may be the period, for want of `time`.

## What to do
Add clusters, or cluster at the level at which treatment was assigned if that is finer. With one or two treated units in
a panel, use `strategy: synthetic-control`.

## Bad
```yaml
analyses:
  main: {formula: wealth ~ aid, dependence: {cluster: district}}
```
```py
table["district"] = np.arange(len(table)) % 5
```

## Good
```yaml
analyses:
  main: {formula: wealth ~ aid, dependence: {cluster: district}}
```
```py
table["district"] = np.arange(len(table)) % 50
```
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from studyspec.analysis.arms import has_arms
from studyspec.analysis.evidence import Data, Fits
from studyspec.findings import Finding, Severity
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.wording import counted

if TYPE_CHECKING:
    from studyspec.analysis.build import AnalysisDesign
    from studyspec.results.intervals import VarianceMethod
    from studyspec.stats.layout import Layout

SEVERITY = "warning"
_LEAST = 3
_FEW, _FEW_BLOCKS, _FEW_IN_ARM = 20, 10, 8


class _Shortage(NamedTuple):
    """The worst sorts first."""

    severity: Severity
    number: float
    seen: str
    advice: str


def on_data(plan: Plan, data: Data) -> Iterator[Finding]:
    for design in data.designs.values():
        if not design.plan.estimator.influence:
            continue
        worst = [min(_shortages(design, layout), default=None) for layout in _readings(design)]
        shortages = sorted(filter(None, worst))
        errors = [shortage for shortage in shortages if shortage.severity == "error"]
        if errors and design.rows.clusters_may_be_periods and (len(errors) == 1 or len(errors) < len(worst)):
            yield _period_or_group(design.plan, errors[0])
        elif len(shortages) == len(worst):  # if only some readings are short, the fit tells which was used
            yield _finding(design.plan, shortages[0])


def on_fit(plan: Plan, fits: Fits) -> Iterator[Finding]:
    for estimate in fits.estimates.values():
        design, method = estimate.design, estimate.interval.method
        if not design.plan.estimator.influence:
            continue
        worst = {
            layout.cluster_names: min(_shortages(design, layout), default=None)
            for layout in _readings(design)
        }
        if not any(worst.values()):
            yield from _few_places(design, method)
            continue
        reported = all(worst.values()) or any(each and each.severity == "error" for each in worst.values())
        if not reported and (used := worst.get(method.clusters_by or ())):
            yield _finding(design.plan, used)


def _readings(design: "AnalysisDesign") -> list["Layout"]:
    return design.layout.rivals() if design.settings.dependence == "auto" else [design.layout]


def _few_places(design: "AnalysisDesign", method: "VarianceMethod") -> Iterator[Finding]:
    """How many independent places a spatial variance has is known only from the estimate's weights."""
    analysis, count = design.plan, method.effective_clusters
    if method.name == "conley" and isinstance(count, float | int) and count < _FEW_BLOCKS:
        seen = f"a cutoff of {method.cutoff} leaves the equivalent of {count:g} independent places"
        advice = "Shorten the cutoff, or use `dependence: auto`."
        yield _finding(analysis, _Shortage(_severity(count), count, seen, advice))
    elif analysis.strategy.running:  # it compares neighbours, and allows the areas to differ
        return
    elif method.areas is not None and method.areas < _LEAST and has_arms(design):
        yield Finding(
            "few-clusters",
            "warning",
            f"the smaller arm is confined to {counted(method.areas, 'unbroken area')}",
            "Anything else that sets those areas apart looks like the effect. The interval assumes that they "
            "differ by chance no more than other places do.\nAdd treated places, or periods before treatment.",
            analysis.at("formula"),
            analysis=analysis.name,
            details={"areas": method.areas},
        )


def _period_or_group(analysis: AnalysisPlan, shortage: _Shortage) -> Finding:
    return Finding(
        "few-clusters",
        "warning",
        shortage.seen,
        "If these are periods, that is no fault. If they are the groups that were treated, so few cannot show how "
        "much they differ by chance, and the interval cannot be trusted.\n"
        "Say which: name the column of periods as `time` under `data`, or add `dependence: {cluster: column}`.",
        analysis.at("formula"),
        analysis=analysis.name,
        details={"count": float(shortage.number)},
    )


def _shortages(design: "AnalysisDesign", layout: "Layout") -> Iterator[_Shortage]:
    from studyspec.stats.layout import occurs
    from studyspec.stats.variance.dependence import is_blocked, is_spatial, variance_groups

    dependence = design.settings.dependence
    groups = variance_groups(layout, dependence)
    places = _places(layout) if is_spatial(layout, dependence) else None
    if places is not None and places.max() < layout.together.max():
        groups, nouns, few, few_in_arm = places[:, None], ["place"], _FEW, _FEW_IN_ARM
    elif groups is None:
        groups, nouns, few, few_in_arm = np.arange(len(layout))[:, None], ["row"], _LEAST, _LEAST
    elif is_blocked(dependence, layout):
        nouns, few, few_in_arm = ["spatial block"], _FEW_BLOCKS, _FEW_BLOCKS // 2
    else:
        nouns = [f"`{name}` cluster" for name in layout.cluster_names] or ["unit"]
        few, few_in_arm = _FEW, _FEW_IN_ARM
    advice = "Add clusters, or cluster at the level at which treatment was assigned if that is finer."
    if layout.time is not None and layout.unit_name and has_arms(design) and not design.plan.instruments:
        controls = ", with no controls" if design.plan.adjusted_for else ""
        advice += f" For one or two treated units, use `strategy: synthetic-control`{controls}."
    arms = _arms(design)
    doses = {} if arms else {"the treatment": design.treatment}
    doses |= {"the instrument": design.instruments[:, 0]} if design.instruments.shape[1] == 1 else {}
    for codes, noun in zip(groups.T, nouns, strict=True):
        total = int(np.count_nonzero(occurs(codes)))
        if total < few:
            yield _Shortage(_severity(total), total, f"the variance rests on {counted(total, noun)}", advice)
        for word, arm in arms.items():
            count = _groups_among(codes, arm, few_in_arm)
            if count < min(few_in_arm, total):
                seen = f"{word} rows lie in only {count} of {counted(total, noun)}"
                yield _Shortage(_severity(count), count, seen, advice)
        for word, dose in doses.items():
            count = _groups_among(codes, dose != 0, few_in_arm)
            if 0 < count < min(few_in_arm, total):
                yield _Shortage(
                    "warning", count, f"{word} is zero outside {count} of {counted(total, noun)}", advice
                )


def _groups_among(codes: np.ndarray, rows: np.ndarray, enough: int) -> int:
    """How many groups the rows of a mask lie in, or any number from ``enough`` on if it is that many."""
    for step in (1 + len(codes) // 2000, 1):
        if (count := int(np.count_nonzero(np.bincount(codes[::step][rows[::step]])))) >= enough:
            break
    return count


def _severity(count: float) -> Severity:
    return "error" if count < _LEAST else "warning"


def _arms(design: "AnalysisDesign") -> dict[str, np.ndarray]:
    """Under `did`, the earlier rows of the treated are untreated too, but are no comparison group."""
    from studyspec.data.values import is_binary

    if design.cohorts:
        started = design.cohorts.time >= design.cohorts.start
        treated = started if design.plan.estimator.switching else design.treatment == 1
        return {"treated": treated, "comparison": design.cohorts.serves_as_control}
    if arms := design.rows.arms:
        return {f"`{name}`": design.arm_codes == code for code, name in enumerate(arms.names)}
    return (
        {"treated": design.treatment == 1, "untreated": design.treatment == 0}
        if is_binary(design.treatment)
        else {}
    )


def _places(layout: "Layout") -> np.ndarray:
    from pandas import factorize

    points, of_row = layout.unit_points
    return factorize(points[:, 0] + 1j * points[:, 1], use_na_sentinel=False)[0][of_row]


def _finding(analysis: AnalysisPlan, shortage: _Shortage) -> Finding:
    severity, count, seen, advice = shortage
    if severity == "error":
        why = "Fewer than three cannot show how much they differ by chance, so no interval can be trusted."
    elif analysis.strategy.adoption:
        why = (
            "The headline's interval is corrected for this, but it is wide and takes them to be equally noisy. "
            "Event times and cohorts also allow for any greater noise that the treated showed before treatment."
        )
    else:
        why = "The interval is corrected for this, but it is wide and takes them to be equally noisy."
    return Finding(
        "few-clusters",
        severity,
        seen,
        f"{why}\n{advice}",
        analysis.at("formula" if analysis.spec.dependence == "auto" else "dependence"),
        analysis=analysis.name,
        details={"count": float(count)},
    )
