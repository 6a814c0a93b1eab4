"""The number of units jumps at the cutoff of a discontinuity.

## Why it matters
Units just below and just above the cutoff are alike only if they could not choose their side. Where scores were nudged
over a threshold, or people settled just outside a park, more units lie on one side, and those that moved differ from
those that did not. A sample that was selected on something that the treatment changes looks the same. This is reported
when the density test has a p-value below 0.01.

## What to do
Find out how the running variable was recorded, and how the rows were chosen. Use its value from before anyone knew the
cutoff, if there is one. If only the nearest units could move, report the donuts beside the estimate. At a border, the
outer edge of a small or narrow shape may have no unit across it: name the shapes on the other side with
[`across`](vector-layers.md#the-distance-to-a-border).

## Bad
```yaml
analyses:
  main: {formula: wealth ~ aid, strategy: rd, rd: {running: score}}
```
```py
table = table.loc[table.index.repeat(8)].reset_index(drop=True).drop(columns="village", errors="ignore")
score = rng.uniform(-1, 1, len(table))
table["score"] = np.where((score > -0.2) & (rng.random(len(table)) < 0.7), abs(score), score)
table["aid"] = (table.score >= 0) * 1
```

## Good
```yaml
analyses:
  main: {formula: wealth ~ aid, strategy: rd, rd: {running: score}}
```
```py
table["score"] = rng.uniform(-1, 1, len(table))
table["aid"] = (table.score >= 0) * 1
```
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from studyspec.findings import Finding
from studyspec.spec.plan import AnalysisPlan
from studyspec.strategies.rd.settings import border_columns, settings_of

if TYPE_CHECKING:
    from studyspec.strategies.rd.results import Continuity

SEVERITY = "warning"
NEEDS = "fit"
_LEVEL = 0.01
_OUTER_EDGE = (
    "\nAt a border, the coast or outer edge of a small or narrow shape does this too, with no sorting.\n"
    "Name the shapes on the other side with `across`, and only the border that they share counts."
)


def judge(analysis: AnalysisPlan, found: "Continuity") -> Iterator[Finding]:
    if (test := found.density) and test.p_value < _LEVEL:
        yield Finding(
            "sorting-at-cutoff",
            "warning",
            f"the density of `{settings_of(analysis.spec).running}` is {test.below:.3g} just below the cutoff and "
            f"{test.above:.3g} just above (p = {test.p_value:.1g})",
            "Units may have chosen their side, or the sample may be selected on what the treatment changes.\n"
            "Either breaks continuity. Check how the running variable was recorded, and which rows are kept."
            + (_OUTER_EDGE if border_columns(analysis) else ""),
            analysis.at("rd", "running"),
            analysis=analysis.name,
            details={"below": test.below, "above": test.above, "p_value": test.p_value},
        )
