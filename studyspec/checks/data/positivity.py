"""Some units have almost no counterparts in the other arm: their propensity is near 0 or 1.

## Why it matters
An effect can be estimated only where both arms occur. Elsewhere the answer comes from a few heavily weighted rows or
from the model's extrapolation, and the interval does not show that.

It is an error when over 10% of the target population has a propensity beyond 0.02 or 0.98 and no trimming is declared.
For the `att` the target is the treated, and only the upper limit counts. A regression's `coefficient` has no target
population, so there it is a warning.

## What to do
Ask a question that the data can answer. If only places that are never treated lack counterparts, the `att` is still
supported. Otherwise `trim` leaves out the extreme rows, and the estimate is then for the rest; or use `where` to name
the population in words. A control that nearly determines the treatment may also be a consequence of it.
Where a threshold in one control decides the treatment, use `strategy: rd`.
Where whole groups, such as the households of a village, share their controls and their treatment, declare them as
clusters: otherwise the learner recognises each group.

## Bad
```yaml
analyses:
  main: {formula: wealth ~ aid + rainfall, estimand: ate}
```
```py
wetness = (table.rainfall - table.rainfall.mean()) / table.rainfall.std()
table["aid"] = (4 * wetness > rng.logistic(size=400)) * 1
```

## Good
```yaml
analyses:
  main: {formula: wealth ~ aid + rainfall, estimand: ate}
```
"""

import re
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

import numpy as np

from studyspec.analysis.arms import has_arms
from studyspec.analysis.evidence import Data
from studyspec.checks.dag._derived_controls import holds_treatment
from studyspec.errors import StudyError
from studyspec.findings import Finding, NotEvaluated
from studyspec.spec.derived import definitions
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import Variable, show, variables

if TYPE_CHECKING:
    from studyspec.analysis.build import AnalysisDesign

SEVERITY = "error"
_TOO_MANY = 0.10
_WORTH_SAYING = {"ate": 0.01, "att": 0.01, "coefficient": 0.05}
_MANY_GROUPS = 20
"""Fewer combinations of the controls are more likely categories than places."""
ENOUGH_ROWS = 20_000


def on_data(plan: Plan, data: Data) -> Iterator[Finding | NotEvaluated]:
    from studyspec.analysis.build import two_arms
    from studyspec.data.values import is_binary

    for name, design in data.designs.items():
        analysis = design.plan
        if analysis.estimator.cohort_propensities and analysis.adjusted_for:
            yield from _judge_cohorts(design, analysis.estimator.cohort_propensities)
        # A treatment such as `treated:post` is fixed by its controls on purpose.
        if not analysis.strategy.observational or len(variables(analysis.formula.treatment)) > 1:
            continue
        if not analysis.conditioned_on:
            continue
        if is_binary(design.treatment):
            try:
                for pair in (two_arms(design, arm + 1) for arm in range(len(design.arms) or 1)):
                    yield from _judge(pair, _interactions(plan, pair))
            except StudyError as error:  # the estimator meets the same fault, and reports it
                yield NotEvaluated("positivity", f"in `{name}`, {error.findings[0].message}")
        elif has_arms(design):
            yield NotEvaluated(
                "positivity", f"the treatment of `{name}` is predicted, so the arms are not known"
            )


def _interactions(plan: Plan, design: "AnalysisDesign") -> list[str]:
    """The columns of the controls that involve the treatment, such as `aid:region[T.north]`. They reveal the arm."""
    defined = definitions(plan)
    own = [name for name in design.formula.names if holds_treatment(name, design.plan, defined)]
    words = "|".join(re.escape(show(Variable(name))) for name in {design.plan.treatment, *own})
    mention = re.compile(rf"(?<![\w.])(?:{words})(?![\w.(])")
    return [name for name in design.control_names if mention.search(re.sub(r'\[.*?\]|".*?"', "", name))]


def _judge(design: "AnalysisDesign", ignored: Collection[str]) -> Iterator[Finding]:
    from studyspec.estimators.adjusted.propensity import EXTREME, is_extreme, target_weights

    analysis, spec = design.plan, design.plan.spec
    rows, chance = _propensity(design, ignored)
    target, treated = target_weights(design)[rows], (design.row_weights * design.treatment)[rows]
    extreme = is_extreme(chance, analysis.estimand, EXTREME)
    if analysis.estimand == "coefficient" and not 5 * EXTREME < treated.mean() < 1 - 5 * EXTREME:
        # A regression takes a rare arm in its stride. What it lacks is counterparts for that arm.
        extreme = chance > 1 - EXTREME if treated.mean() < 0.5 else chance < EXTREME
        target = treated if treated.mean() < 0.5 else target - treated
    share = float(target @ extreme / target.sum())
    if share < _WORTH_SAYING[analysis.estimand]:
        return
    among_treated = float(treated @ is_extreme(chance, "att", EXTREME) / treated.sum())
    trimmed = bool(spec.trim) or any(section.trims for section in spec.sections)
    if running := _deciding_control(design, ignored):
        advice = (
            f"A threshold in `{running}` decides the treatment, so no row has a counterpart.\n"
            f"Compare the rows on either side of it, with `strategy: rd` and `rd: {{running: {running}, cutoff: ...}}`."
        )
    elif groups := _undeclared_groups(design):
        advice = (
            f"The rows fall into {groups:,} groups that share their controls and their treatment, so a learner can "
            "recognise each.\nIf those are clusters, such as villages, declare them with `dependence: {cluster: ...}`."
        )
    elif trimmed:
        advice = "The declared trimming leaves such rows out, so the estimate is for the rest only."
    elif analysis.estimand == "coefficient" and (
        ignored or design.fixed_effects.shape[1] or spec.family != "linear"
    ):  # neither `trim` nor another estimand is open to such a regression
        advice = "Use fewer or coarser controls, or narrow `where` to where both arms occur."
    elif analysis.estimand != "att" and among_treated <= _TOO_MANY:
        advice = f"The treated are mostly supported: write `estimand: att`. Or `trim: {EXTREME}` leaves these rows out."
    else:
        keys = "`estimand: ate` with " if analysis.estimand == "coefficient" else ""
        advice = f"Write {keys}`trim: {EXTREME}` for the effect where both arms occur, or narrow `where`."
    limits = f"above {1 - EXTREME}" if analysis.estimand == "att" else f"beyond {EXTREME} or {1 - EXTREME}"
    low, high = float(chance.min()), float(chance.max())
    yield Finding(
        "positivity",
        "error" if share > _TOO_MANY and not trimmed and analysis.estimand != "coefficient" else "warning",
        f"{share:.0%} of {'the treated' if analysis.estimand == 'att' else 'the rows compared'} have a propensity "
        f"for `{analysis.treatment}` {limits} (the range is {low:.3f} to {high:.3f})"
        + _who(design, rows, extreme & (chance > 0.5), extreme & (chance < 0.5), ignored),
        f"They have almost no counterparts in the other arm, so their effect is extrapolated.\n{advice}",
        analysis.at("formula"),
        analysis=analysis.name,
        details={"share": share, "share_of_treated": among_treated, "range": [low, high]},
    )


def _deciding_control(design: "AnalysisDesign", ignored: Collection[str]) -> str | None:
    """A control of many values whose ranges in the two arms do not overlap: the running variable of a discontinuity."""
    treated = design.treatment == 1
    for name, values in zip(design.control_names, design.controls.T, strict=True):
        low, high = sorted((values[treated], values[~treated]), key=np.mean)
        apart = name in design.plan.adjusted_for and name not in ignored and low.max() < high.min()
        if apart and min(len(np.unique(low)), len(np.unique(high))) > 2:
            return name
    return None


def _undeclared_groups(design: "AnalysisDesign") -> int:
    """The number of sets of rows with equal controls, if each is in one arm and folds may part most of them; or 0."""
    from studyspec.stats.layout import is_constant_within

    if not design.controls.size or not _is_learned(design):
        return 0
    groups = np.unique(design.controls, axis=0, return_inverse=True)[1].ravel()
    count = int(groups.max()) + 1
    many = _MANY_GROUPS <= count <= (design.layout.together.max() + 1) / 2
    return count if many and is_constant_within(design.treatment, groups) else 0


def _is_learned(design: "AnalysisDesign") -> bool:
    """Whether the estimator has a propensity of its own."""
    plan = design.plan
    return (
        plan.estimator.partially_linear and not design.fixed_effects.shape[1]
    ) or plan.estimand != "coefficient"


def _judge_cohorts(
    design: "AnalysisDesign", propensities: "Callable[[AnalysisDesign], tuple[np.ndarray, np.ndarray]]"
) -> Iterator[Finding | NotEvaluated]:
    """Where each cohort has its own propensity score: by the share of treated rows that no control resembles."""
    from studyspec.estimators.adjusted.propensity import EXTREME

    analysis = design.plan
    try:
        weights, scores = propensities(design)
    except StudyError as error:  # the estimator meets the same fault, and reports it
        yield NotEvaluated("positivity", f"in `{analysis.name}`, {error.findings[0].message}")
        return
    if weights.any() and (share := weights @ (scores > 1 - EXTREME) / weights.sum()) >= _WORTH_SAYING["att"]:
        yield Finding(
            "positivity",
            "error" if share > _TOO_MANY else "warning",
            f"{share:.0%} of the treated rows have a propensity above {1 - EXTREME} for their cohort of "
            f"`{analysis.treatment}`",
            "Almost no untreated unit has controls like theirs, so their trend is extrapolated.\n"
            "Use fewer or coarser controls, or narrow `where` to where both arms occur.",
            analysis.at("formula"),
            analysis=analysis.name,
            details={"share": float(share)},
        )


def _propensity(design: "AnalysisDesign", ignored: Collection[str]) -> tuple[slice, np.ndarray]:
    """The rows judged and their propensities: the estimator's own, or else a plain logit's."""
    from studyspec.estimators.adjusted.propensity import propensity

    if _is_learned(design):
        return slice(None), propensity(design)
    rows = slice(None, None, len(design) // ENOUGH_ROWS | 1)
    if np.ptp(design.treatment[rows]) == 0:
        rows = slice(None)
    return rows, plain_propensity(design, rows, ignored)


def plain_propensity(design: "AnalysisDesign", rows: slice, ignored: Collection[str] = ()) -> np.ndarray:
    """By a logit on the controls, for an estimator that has no propensity of its own."""
    from studyspec.estimators.adjusted.balance import described_columns
    from studyspec.stats.linear.glm import logistic_fit

    treatment = design.treatment[rows]
    columns = np.reshape(
        [column[rows] for name, column in described_columns(design).items() if name not in ignored],
        (-1, len(treatment)),
    )
    return logistic_fit(columns.T, treatment, design.row_weights[rows])[0]


def _who(
    design: "AnalysisDesign", rows: slice, always: np.ndarray, never: np.ndarray, ignored: Collection[str]
) -> str:
    """The control on which each extreme stands out most."""
    from studyspec.estimators.adjusted.balance import described_columns

    columns = {
        name: column[rows]
        for name, column in described_columns(design).items()
        if name not in ignored and np.ptp(column[rows])
    }
    parts = []
    for label, group in (("nearly always", always), ("hardly ever", never)):
        if columns and 0 < group.sum() < len(group):
            gaps = {
                name: (column[group].mean() - column.mean()) / column.std()
                for name, column in columns.items()
            }
            name = max(gaps, key=lambda key: abs(gaps[key]))
            parts.append(f"rows with {'high' if gaps[name] > 0 else 'low'} `{name}` are {label} treated")
    return f": {', and '.join(parts)}" if parts else ""
