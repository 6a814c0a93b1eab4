"""The slope of prediction on true value, which `calibration` and `rsv` divide by, is near zero.

## Why it matters
The slope lies within 1.5 half-widths of zero, so the data allow one that is a third as steep, and an effect three times
as large. The interval allows for that, but it is lopsided, and the estimate and its standard error say little.

## What to do
Report the interval. To narrow it, add labels whose true values differ within the analysis's fixed effects, such as
repeat surveys of places that changed, or labels in the region that is analysed.

## Bad
```yaml
nodes:
  wealth: {indirect: {predictions: predicted, labels: survey, held_out: true, regions: region, label_variance: 0}}
analyses:
  main: {formula: wealth ~ aid, where: region == 0, correction: calibration}
```
```py
table["region"] = np.arange(len(table)) % 6
table["survey"] = table.wealth.where(table.region > 0)
slopes = np.array([0.6, 0.4, 0.5, 0.6, 0.7, 0.8])
table["predicted"] = slopes[table.region] * table.wealth + rng.normal(0, 0.1, len(table))
```

## Good
```yaml
nodes:
  wealth: {indirect: {predictions: predicted, labels: survey, held_out: true}}
analyses:
  main: {formula: wealth ~ aid, correction: calibration}
```
```py
table["predicted"] = 0.6 * table.wealth + rng.normal(0, 0.3, len(table))
```
"""

from collections.abc import Iterator

from studyspec.analysis.evidence import Fits
from studyspec.findings import Finding
from studyspec.spec.plan import Plan

SEVERITY = "warning"


def on_fit(plan: Plan, fits: Fits) -> Iterator[Finding]:
    from studyspec.correction.results import Correction

    for name, estimate in fits.estimates.items():
        analysis, found = estimate.design.plan, estimate.diagnostics.get(Correction.key)
        if isinstance(found, Correction) and found.weak_slope:
            where = "in the analysis's own rows or in more regions"
            if not found.regions:
                where = "whose true values differ while those stay the same"
            yield Finding(
                "weak-calibration",
                "warning",
                f"the slope of the predictions of `{analysis.outcome}` on its true value is {found.weak_slope}",
                f"`{analysis.correction}` divides by that slope, so the interval reaches far to one side, and the "
                f"standard error does not describe it.\nAdd labels {where}, or improve the predictions.",
                analysis.at("correction"),
                analysis=name,
                node=analysis.outcome,
            )
