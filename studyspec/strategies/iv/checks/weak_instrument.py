"""The instruments barely move the treatment: the first stage's effective F is below its critical value.

## Why it matters
With a weak first stage the estimate drifts towards that of plain regression, its interval is too narrow, and a small
breach of the exclusion restriction becomes a large bias. The jackknife removes the drift, but leaves an erratic
estimate. The F and its critical value are Montiel Olea and Pflueger's, under the dependence that the analysis declares:
23.1 for one instrument, falling towards 10 for many. Where the jackknife ran, they are those of the one instrument that
it makes. In a fuzzy discontinuity the instrument is the side of the cutoff.

## What to do
Report the Anderson-Rubin interval, which covers however weak the instruments are. It is in the report, and under
`diagnostics.first_stage` in the results. If it is unbounded, these data do not determine the effect.

## Bad
```yaml
analyses:
  main: {formula: "wealth ~ rainfall | aid ~ offer"}
```
```py
table["offer"] = 0.1 * table.aid + rng.normal(size=400)
```

## Good
```yaml
analyses:
  main: {formula: "wealth ~ rainfall | aid ~ offer"}
```
```py
table["offer"] = 2 * table.aid + rng.normal(size=400)
```
"""

from collections.abc import Iterator

import numpy as np

from studyspec.analysis.evidence import Fits
from studyspec.estimators.regression.results import ConfidenceSet, FirstStageStrength
from studyspec.findings import Finding, NotEvaluated
from studyspec.results.record import as_json, find
from studyspec.spec.plan import Plan

SEVERITY = "warning"


def on_fit(plan: Plan, fits: Fits) -> Iterator[Finding | NotEvaluated]:
    for name, estimate in fits.estimates.items():
        analysis, stage = estimate.design.plan, find(estimate.diagnostics, FirstStageStrength)
        if not analysis.strategy.instrumented and stage is None:
            continue
        if stage is None:
            yield NotEvaluated("weak-instrument", f"the correction of `{name}` gives no first stage")
        elif stage.weak:
            robust, used = stage.anderson_rubin, stage.used
            whose = f"`{analysis.treatment}`" + (", by the jackknife," if stage.jackknife else "")
            harm = (
                "can be far off in either direction"
                if stage.jackknife
                else "leans towards that of plain regression"
            )
            yield Finding(
                "weak-instrument",
                "warning",
                f"the first stage for {whose} has an effective F of {used.f:.1f}, "
                f"below its critical value of {used.critical_value:.1f}",
                f"The estimate {harm}, and its interval may not cover.\n"
                + (
                    "Find a stronger instrument, or report the instrument's own effect on the outcome."
                    if robust is None
                    else f"Report the Anderson-Rubin interval instead: {describe_set(robust)}."
                ),
                analysis.at("formula"),
                analysis=name,
                details=as_json(stage),
            )


def describe_set(pieces: ConfidenceSet) -> str:
    """Such as `up to -1.2, or from 0.4 upwards`."""
    words = [_describe_piece(low, high) for low, high in pieces]
    return ", or ".join(words) or "no value, since the instruments disagree with each other"


def _describe_piece(low: float | None, high: float | None) -> str:
    first, last = (np.format_float_positional(end or 0, 3, fractional=False, trim="-") for end in (low, high))
    if low is None:
        return "any value" if high is None else f"up to {last}"
    return f"from {first} upwards" if high is None else f"{first} to {last}"
