"""A side of a discontinuity has too few clusters or labels within the bandwidth, or the outcome is constant there.

## Why it matters
Only the rows near the cutoff carry the estimate, so the sample as a whole says little of how well it is known. With
fewer than three clusters or units on a side, or fewer than five labels for a predicted outcome, nothing there shows how
far the estimate may be off.

## What to do
Widen `bandwidth`, with `interval: bias-aware` to allow for the bias that this adds. Label units near the cutoff.

## Bad
```yaml
analyses:
  main: {formula: wealth ~ aid, strategy: rd, rd: {running: score, bandwidth: 0.2}, dependence: {cluster: district}}
```
```py
table["score"] = rng.uniform(-1, 1, len(table))
table["aid"] = (table.score >= 0) * 1
table["district"] = table.score // 0.1
```

## Good
```yaml
analyses:
  main: {formula: wealth ~ aid, strategy: rd, rd: {running: score, bandwidth: 0.9}, dependence: {cluster: district}}
```
```py
table["score"] = rng.uniform(-1, 1, len(table))
table["aid"] = (table.score >= 0) * 1
table["district"] = table.score // 0.1
```
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from studyspec.analysis.evidence import Fits
from studyspec.findings import Finding
from studyspec.spec.plan import Plan
from studyspec.strategies.rd.settings import settings_of
from studyspec.wording import counted

if TYPE_CHECKING:
    from studyspec.analysis.estimate import Estimate

SEVERITY = "error"
_FEWEST_CLUSTERS, _FEWEST_LABELS = 3, 5


def on_fit(plan: Plan, fits: Fits) -> Iterator[Finding]:
    for name, estimate in fits.estimates.items():
        if estimate.design.plan.strategy.running and (seen := shortage(estimate)):
            hint = "They cannot show how far the estimate may be off.\nWiden `bandwidth`, or add data there."
            yield Finding("sparse-cutoff", "error", seen, hint, estimate.design.plan.at("rd"), analysis=name)


def shortage(estimate: "Estimate") -> str | None:
    """What a side has too few of, if anything."""
    design, fit = estimate.design, estimate.fit
    if fit.effect.contrast is None:
        return None
    rd, used = settings_of(design.settings), fit.effect.contrast != 0
    if not np.ptp(design.outcome[used]):
        return f"`{design.names.outcome}` is {design.outcome[used][0]:g} in all the rows within the bandwidth"
    offset = design.columns[rd.running] - rd.cutoff
    for word, side in (("below", used & (offset <= 0)), ("above", used & (offset >= 0))):
        units = int(np.count_nonzero(np.bincount(design.layout.together[side])))
        counts = [(units, "independent unit", _FEWEST_CLUSTERS)]
        if fit.labels:
            counts.append((int(fit.labels.labelled[side].sum()), "label", _FEWEST_LABELS))
        for count, noun, least in counts:
            if count < least:
                return f"the rows {word} the cutoff and within the bandwidth have {counted(count, noun)}"
    return None
