"""Two-way fixed effects are fitted to a treatment that starts at different times.

## Why it matters
The regression uses units that are already treated as controls for those that start later. Where the effect grows or
fades with time, that change is subtracted from the estimate, which can have the wrong sign even if every unit gains
(Goodman-Bacon 2021). Units treated before the first period are such controls too. A dummy for the units that are ever
treated, in place of their own effects, as in `wealth ~ aid + treated | year`, has the same fault.

## What to do
Write `strategy: did` and name no estimator. Each cohort is then compared only with units that are still untreated.
That holds with `family: poisson` too.

## Bad
```yaml
data: {unit: village, time: year}
analyses:
  main: {formula: wealth ~ aid | village + year}
```
```py
table = panel
```

## Good
```yaml
data: {unit: village, time: year}
analyses:
  main: {formula: wealth ~ aid | village + year, strategy: did}
```
```py
table = panel
```
"""

from collections.abc import Iterator
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from studyspec.analysis.evidence import Data
from studyspec.errors import StudyError
from studyspec.findings import Finding
from studyspec.spec.formula import as_category
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import show

if TYPE_CHECKING:
    from studyspec.analysis.build import AnalysisDesign

SEVERITY = "error"
_INSTEAD = {
    "linear": "its default estimator, `callaway-santanna`, or with `imputation`",
    "poisson": "`estimator: wooldridge`",
    "logit": "its default estimator, `callaway-santanna`, and no `family`; or keep one cohort with `where`",
}
_FEW_STOP = 0.25
"""Where this share of the groups that could lose the treatment do, it is a passing shock and not an adoption."""
_MOST_START = 0.75
"""A dummy with a smaller share of its rows treated in the end is an ordinary control, and marks no arm."""
_CLEAR = 4
"""In standard errors, a change in the treated share that sampling does not explain."""


def on_data(plan: Plan, data: Data) -> Iterator[Finding]:
    from studyspec.data.values import is_binary

    for name, design in data.designs.items():
        analysis = design.plan
        if not analysis.estimator.fixed_effects or analysis.formula.instruments:
            continue
        if not design.group_effects or not is_binary(design.treatment):
            continue
        if (starts := max(_starts(design, time) for time in _times(design))) > 1:
            yield Finding(
                "staggered-twfe",
                "error",
                f"`{show(analysis.formula.treatment)}` starts at {starts} different times, under two-way fixed effects",
                "Units that are already treated serve as controls, so an effect that changes with time biases the "
                f"estimate, even in sign.\nUse `strategy: did` with {_INSTEAD[analysis.spec.family]}.",
                analysis.at("estimator" if analysis.spec.estimator else "formula"),
                analysis=name,
                details={"cohorts": starts},
            )


def _times(design: "AnalysisDesign") -> list[np.ndarray]:
    """(n,) periods in order. Without `time` under `data`, any of the fixed effects may be the period.

    Where none holds dates, labels with no order of their own go by their treated share, which rises under an adoption.
    """
    from studyspec.data.periods import rank_periods
    from studyspec.stats.layout import compact, group_means

    if design.layout.time is not None:
        return [design.layout.time]
    frame, ordered, unordered, dated = design.rows.frame, [], [], False
    columns = {show(term): show(as_category(term) or term) for term in design.formula.controls}
    for text, codes in {**design.written_effects, **design.dummies}.items():
        try:
            time, periods = rank_periods(frame[columns.get(text, text)], ())
        except (KeyError, StudyError):
            shares = group_means(compact(codes), design.treatment)
            unordered.append(np.argsort(np.argsort(shares, kind="stable"))[compact(codes)])
        else:
            ordered.append(compact(time))
            dated |= periods.spans is not None
    return ordered if dated else ordered + unordered


def _starts(design: "AnalysisDesign", time: np.ndarray) -> int:
    """How many periods a lasting treatment starts in; zero if the design is not of that kind."""
    from studyspec.data.timing import first_treated
    from studyspec.stats.layout import compact, crossed, first_rows, is_constant_within

    treated = design.treatment == 1
    of_periods = [is_constant_within(time, codes) for codes in design.group_effects]
    if not any(of_periods):
        return 0
    periods = np.flatnonzero(np.bincount(time))
    if design.cohorts:
        return len(np.unique(np.searchsorted(periods, design.cohorts.timing.start[treated])))
    effects = list(compress(design.group_effects, np.logical_not(of_periods)))
    marked = _ever_treated(design, time, effects, list(compress(design.group_effects, of_periods)))
    follows_units = design.layout.unit.max() + 1 < len(design)
    if marked is not None and follows_units:
        effects.append(design.layout.unit)
    for groups in effects:
        if not is_constant_within(treated, crossed(groups, time)):
            continue  # the treatment is not given to these groups whole
        start = first_treated(treated, groups, time)
        stops = np.bincount(groups, ~treated & (time > start)) > 0
        if stops.sum() < _FEW_STOP * np.count_nonzero(np.bincount(groups, treated & (time < periods[-1]))):
            # A gap in a group's periods hides its start, so count the dates that the gaps cannot reconcile.
            last_untreated = -first_treated(~treated & (time < start), groups, -time)
            rows = np.flatnonzero(treated)[first_rows(compact(groups[treated]))]
            return _fewest_dates(np.unique(np.column_stack([start[rows], last_untreated[rows]]), axis=0))
    return 0 if marked is None or follows_units else _rises(treated[marked], time[marked])


def _ever_treated(
    design: "AnalysisDesign", time: np.ndarray, effects: list[np.ndarray], of_periods: list[np.ndarray]
) -> np.ndarray | None:
    """The mask of a dummy that holds all the treated rows, and few that are untreated in the last period."""
    from studyspec.stats.layout import is_constant_within

    treated = design.treatment == 1
    for column in (*design.controls.T, *effects):
        marked = column == column[treated.argmax()]
        if marked.all() or not marked[treated].all() or np.ptp(column[~marked]):
            continue
        # With effects for the dummy in each period, the treated are compared only within their own period.
        absorbed = any(is_constant_within(marked, codes) for codes in of_periods)
        if not absorbed and treated[marked & (time == time[marked].max())].mean() > _MOST_START:
            return marked
    return None


def _rises(treated: np.ndarray, time: np.ndarray) -> int:
    """Where no unit is followed: in how many periods the treated share clearly rises. Zero if it ever falls."""
    sizes = np.bincount(time)
    shares, sizes = np.bincount(time, treated)[sizes > 0] / sizes[sizes > 0], sizes[sizes > 0]
    count, level, size = 0, 0.0, np.inf
    for share, rows in zip(shares, sizes, strict=True):
        pooled = np.average([level, share], weights=[min(size, rows), rows])
        chance = _CLEAR * np.sqrt(pooled * (1 - pooled) * (1 / size + 1 / rows)) if count else 0.0
        if share < level - chance:
            return 0
        if share > level + chance:
            count, level, size = count + 1, share, rows
    return count


def _fewest_dates(spans: np.ndarray) -> int:
    """The fewest dates such that each (first treated, last untreated) span holds one. Spans come sorted."""
    dates: list[float] = []
    for first, before in spans:
        if not dates or dates[-1] <= before:
            dates.append(first)
    return len(dates)
