"""Imagery for a control or a moderator ends after the treatment starts.

## Why it matters
The images can show the treatment or what it caused. Holding them fixed then removes part of the effect, and opens
paths that the DAG does not show. Image features can carry any such trace, so for them this is an error. For a direct
measure that the DAG says the treatment does not cause, such as rainfall, it is a warning. A column of `derive` is
judged by the nodes that it is made from. Pixel `weights` from after the start are a warning too: a treatment that moves
people or crops moves every mean that they weight.

## What to do
End the window before the treatment. Where units start on different dates, each is judged on its own, and
`window: {before: aid, length: 2 y}` gives each its own window. A bare year is the whole year: a treatment in 2011 may
have started on 1 January.

The check needs the treatment's `when`, or a panel. For features or predictions that were made elsewhere, name an
`imagery` entry that has a `window` and no `scenes`.

## Bad
```yaml
imagery:
  baseline: {window: {start: 2009, end: 2011}}
nodes:
  aid: {when: 2011-03-01}
  settlement: {indirect: {features: ["A*"], imagery: baseline}}
analyses:
  main: {formula: wealth ~ aid + settlement}
```

## Good
```yaml
imagery:
  baseline: {window: {start: 2009, end: 2010}}
nodes:
  aid: {when: 2011-03-01}
  settlement: {indirect: {features: ["A*"], imagery: baseline}}
analyses:
  main: {formula: wealth ~ aid + settlement}
```
"""

from collections.abc import Iterator

from studyspec.analysis.evidence import Data
from studyspec.analysis.roles import held_fixed
from studyspec.checks.imagery._dates import Clash, clash, window_at
from studyspec.checks.imagery._sources import measured, measured_controls
from studyspec.findings import Finding, NotEvaluated
from studyspec.graph.paths import descendants, digraph
from studyspec.spec.plan import AnalysisPlan, Plan

SEVERITY = "error"


def on_study(plan: Plan) -> Iterator[Finding | NotEvaluated]:
    return on_data(plan, None)


def on_data(plan: Plan, data: Data | None) -> Iterator[Finding | NotEvaluated]:
    for analysis in plan.analyses.values():
        for name, role in measured_controls(plan, analysis).items():
            found = clash(plan, data, analysis, name, late=True)
            if isinstance(found, str):
                yield NotEvaluated("post-treatment-imagery", found)
            elif found:
                yield _finding(plan, analysis, name, role, found)
            if (measure := plan.nodes[name].measure) and (weights := measure.weights):
                found = clash(plan, data, analysis, name, late=True, entry=weights)
                if isinstance(found, str):
                    yield NotEvaluated("post-treatment-imagery", found)
                elif found:
                    yield _late_weights(analysis, name, role, weights, found)


def _late_weights(analysis: AnalysisPlan, name: str, role: str, weights: str, found: Clash) -> Finding:
    treatment = analysis.treatment
    return Finding(
        "post-treatment-imagery",
        "warning",
        f"the {role} `{name}` is weighted by `{weights}`, which is {_too_late(treatment, found)}",
        f"That is sound only if `{treatment}` cannot change the weights.\nTake them from before it starts.",
        ("imagery", weights, "window"),
        analysis=analysis.name,
        node=name,
        details=found.to_dict(),
    )


def _too_late(treatment: str, found: Clash) -> str:
    if found.last is None:
        return f"measured after `{treatment}` starts"
    return f"measured up to {found.last}, but `{treatment}` starts on {found.start}{found.extent}"


def _finding(plan: Plan, analysis: AnalysisPlan, name: str, role: str, found: Clash) -> Finding:
    treatment = analysis.treatment
    caused = descendants(digraph(analysis.dag), [treatment]) & {name, *held_fixed(analysis)}
    innocent = plan.nodes[name].direct and name not in measured(plan, caused)
    relative = f"write `window: {{before: {treatment}, length: 2 y}}`"
    why = (
        f"That is sound only if `{treatment}` cannot change what is measured, as with rainfall."
        if innocent
        else f"The images can show `{treatment}` itself, so holding them fixed removes part of its effect."
    )
    fix = (
        f"End the window before {found.start}, or"
        if found.start and not found.of
        else "For each unit's own date,"
    )
    return Finding(
        "post-treatment-imagery",
        "warning" if innocent else "error",
        f"the {role} `{name}` is {_too_late(treatment, found)}",
        f"{why}\n{fix} {relative}.",
        window_at(plan, name),
        analysis=analysis.name,
        node=name,
        details=found.to_dict(),
    )
