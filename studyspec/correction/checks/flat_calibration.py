"""The slope of prediction on true value, which `calibration` and `rsv` divide by, cannot be told from zero.

## Why it matters
If the slope's interval holds zero, that of the effect has no ends. Useless predictions escape that in one sample of
twenty. So a slope within 1.5 half-widths of zero is refused too, unless it is carried to a new region, or is further
out with nothing held fixed.

The slope is that within the analysis's fixed effects and controls, as far as the labels allow. So predictions with a
high R² can fail, if they follow levels and miss changes, or if the labels hold little change.

## What to do
Improve the predictions, or add labels: repeat surveys of places that changed, or labels in the region that is analysed.
With labels in every arm, `correction: ppi` divides by nothing. This check cannot be waived.

## Bad
```yaml
nodes:
  wealth: {indirect: {predictions: predicted, labels: survey, held_out: true}}
analyses:
  main: {formula: wealth ~ aid, correction: calibration}
```
```py
table["predicted"] = rng.normal(size=len(table))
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

# It leaves no fit to check, so `calibration_slope.py` raises it.
SEVERITY = "error"
