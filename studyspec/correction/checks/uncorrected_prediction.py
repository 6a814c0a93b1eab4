"""An outcome or treatment is predicted, with no labels to correct it.

## Why it matters
A model's errors are not noise. Predictions shrink towards the mean, and their errors can follow the treatment, so
an effect on predictions can be half or double the true one, with a narrow interval.

## What to do
Give the node `labels`: a column with the true value for some rows, in every group that is compared. An outcome
with a `training` table, a published `slope` or stated `misclassification` can take `correction: calibration`
instead. If the effect on the predictions themselves is what you want to report, waive this check and say so.

## Bad
```yaml
nodes:
  wealth: {indirect: {predictions: predicted}}
analyses:
  main: {formula: wealth ~ aid}
```

## Good
```yaml
nodes:
  wealth: {indirect: {predictions: predicted, labels: survey, held_out: true}}
analyses:
  main: {formula: wealth ~ aid}
```
"""

from collections.abc import Iterator

from studyspec.findings import Finding
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import variables

SEVERITY = "error"
_STATE = "\nOr give it `training`, `slope` or `misclassification`, with `correction: calibration`."
_USE_STATED = "\nOr write `correction: calibration`, which uses its stated error."


def on_study(plan: Plan) -> Iterator[Finding]:
    for analysis in plan.analyses.values():
        for role, term in (("outcome", analysis.formula.outcome), ("treatment", analysis.formula.treatment)):
            for name in variables(term):
                node = plan.nodes[name]
                if (node.indirect or node.states_line) and name not in analysis.corrected:
                    otherwise = _USE_STATED if node.states_line else _STATE
                    yield Finding(
                        "uncorrected-prediction",
                        "error",
                        f"the {role} `{name}` is predicted, but has no labels",
                        "Prediction error can follow the treatment, and no interval can allow for it unseen.\n"
                        "Add `labels:` with a column of true values for some rows."
                        + (otherwise if role == "outcome" else ""),
                        plan.measure_at(name),
                        analysis=analysis.name,
                        node=name,
                    )
