"""The labels reject the assumption of `calibration` or `rsv`.

## Why it matters
Both assume that the treatment changes the predictions only through the true value. That fails when the model sees
the treatment itself, such as new roofs, or when the arms differ in something else that it sees.

With labels in both arms, the test is of the treatment's coefficient in a regression of the prediction on the label.
Where the labels' own error is unknown, it must reject at any size of that error. Under `rsv`, the J test also compares
the estimates from two representations of the prediction, which needs no labels in the second arm.

## What to do
The interval allows for a shift that the labels show, and assumes that it is the same in the unlabelled rows. The
estimate removes more of it the clearer it is. That is a warning. A failed J test has no such repair: it is a warning at
5%, and an error at 1%. Check that the predictions are held out, and prefer `ppi` on labels that are drawn at random in
both arms.

## Bad
```yaml
nodes:
  wealth: {indirect: {predictions: predicted, labels: survey, held_out: true}}
analyses:
  main: {formula: wealth ~ aid, correction: calibration}
```
```py
table["predicted"] = table.wealth + 1.5 * table.aid + rng.normal(0, 0.3, len(table))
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
from studyspec.findings import Finding, NotEvaluated
from studyspec.spec.plan import Plan

SEVERITY = "error"
_NAME = "calibration-rejected"
_LEVEL, _DECISIVE = 0.05, 0.01


def on_fit(plan: Plan, fits: Fits) -> Iterator[Finding | NotEvaluated]:
    from studyspec.correction.results import Correction

    for name, estimate in fits.estimates.items():
        analysis, found = estimate.design.plan, estimate.diagnostics.get(Correction.key)
        if not analysis.calibrates or not isinstance(found, Correction):
            continue
        node, repaired = analysis.outcome, True
        if found.shift and found.shift_p_value is not None and found.shift_p_value < _LEVEL:
            p_value = found.shift_p_value
            shift, slope = found.shift, found.slope
            if found.method == "rsv" and slope:  # its shift is in a representation, whose units mean nothing
                size = f"as if the true value changed by {shift.estimate / slope.estimate:.3g} (p = {p_value:.2g})"
            else:
                size = f"by {shift.estimate:.3g} (95% interval {shift.conf_low:.3g} to {shift.conf_high:.3g})"
            message = (
                f"at equal true values, the predictions of `{node}` change with `{analysis.treatment}` {size}"
            )
            hint = "The interval allows for that, and assumes that it is the same in the rows without labels."
        elif found.j_p_value is not None and found.j_p_value < _LEVEL:
            p_value, repaired = found.j_p_value, False
            message = f"two representations of `{node}` give different effects (J test, p = {p_value:.2g})"
            hint = "The predictions seem to depend on the treatment or the labelling, so the estimate may be biased."
        else:
            if found.shift is None and found.j_p_value is None:
                yield NotEvaluated(
                    _NAME, f"the labels of `{node}` cannot repeat the comparison that `{name}` makes"
                )
            continue
        yield Finding(
            _NAME,
            "warning" if repaired or p_value >= _DECISIVE else "error",
            message,
            f"{hint}\nWith labels drawn at random in both arms, `correction: ppi` needs no such assumption.",
            analysis.at("correction"),
            analysis=name,
            node=node,
            details={"p_value": p_value},
        )
