"""The treated and their controls were already moving apart before treatment.

## Why it matters
Difference-in-differences takes the controls' change as the change that the treated would have had. A gap that was
already opening would have gone on doing so, and is counted as an effect. The test is of all earlier periods at once.
Passing it does not show that trends are parallel: it often misses a trend that is large enough to matter, so read
the band of the event study too.

## What to do
Add baseline controls that explain the trend, choose closer controls with `where`, or use `estimator: synthetic-did`
under `strategy: synthetic-control`. If units respond ahead of the start, set `did: {anticipation: 1}`.
`did: {sensitivity: true}` gives intervals that allow for trends that are not parallel.

## Bad
```yaml
data: {unit: village, time: year}
analyses:
  main: {formula: wealth ~ aid, strategy: did}
```
```py
table = panel.assign(wealth=panel.wealth + (panel.cohort > 0) * (panel.year - 2008))
```

## Good
```yaml
data: {unit: village, time: year}
analyses:
  main: {formula: wealth ~ aid, strategy: did}
```
```py
table = panel
```
"""

import math
from collections.abc import Iterator

from studyspec.analysis.evidence import Fits
from studyspec.findings import Finding, NotEvaluated
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import show

SEVERITY = "warning"
_LEVEL = 0.05


def on_fit(plan: Plan, fits: Fits) -> Iterator[Finding | NotEvaluated]:
    from studyspec.results.record import find
    from studyspec.strategies.did.results import EventStudy

    for name, found in fits.estimates.items():
        analysis = found.design.plan
        if not analysis.strategy.cross_sections:
            continue
        study = find(found.diagnostics, EventStudy)
        if study is None and analysis.spec.family != "linear":
            yield NotEvaluated("pre-trend", f"`{name}` has a `family`, and its `regression` no event study")
        elif study is None:
            yield NotEvaluated("pre-trend", f"the `regression` of `{name}` has no event study")
        elif (p_value := study.pre_trend_p_value) is None:
            yield NotEvaluated(
                "pre-trend", f"the event study of `{name}` has no two periods before treatment to compare"
            )
        elif p_value < _LEVEL:
            leads = [
                effect
                for effect in study.effects
                if effect.time < study.reference and not math.isnan(effect.estimate)
            ]
            worst = max(
                leads, key=lambda lead: abs(lead.estimate) / (lead.std_error if lead.std_error > 0 else 1)
            )
            yield Finding(
                "pre-trend",
                "warning",
                f"`{analysis.outcome}` was not moving in parallel before `{show(analysis.formula.treatment)}` "
                f"(p = {p_value:.2g}): {-worst.time} periods before the start, "
                f"the gap was {worst.estimate:+.3g} from its last value",
                f"A gap that was already changing is counted in the estimate of {found.interval.estimate:.3g}.\n"
                "Add baseline controls that explain it, choose closer controls, or use `synthetic-did`.\n"
                "`did: {sensitivity: true}` gives intervals that allow for it.",
                analysis.at("strategy"),
                analysis=name,
                details={"p_value": p_value},
            )
