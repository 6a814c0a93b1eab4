"""`simulate`: check a study and read its data, then simulate each analysis that is not withheld."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from studyspec.analysis.evidence import Data
from studyspec.checks.review import Review
from studyspec.errors import StudyError, StudyspecError, did_you_mean
from studyspec.extensions.simulation.results import Simulated
from studyspec.extensions.simulation.simulate import merged_settings, simulate_analysis
from studyspec.extensions.simulation.world import why_not
from studyspec.methods import all_checks
from studyspec.pipeline.blas import one_blas_thread
from studyspec.pipeline.review import review_study
from studyspec.pipeline.stages import prepare
from studyspec.spec.plan import Plan
from studyspec.spec.study import BaseStudy


@one_blas_thread()
def simulate_study(
    study: BaseStudy,
    given: pd.DataFrame | None = None,
    *,
    blind: bool = False,
    only: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Simulated:
    """``settings`` are keys of `simulation`, which replace those of every analysis that they apply to."""
    if not study.analyses:
        raise StudyspecError("The study has no `analyses`, so there is no effect to simulate.")
    if only is not None and only not in study.analyses:
        hint = did_you_mean(only, study.analyses)
        raise StudyspecError(f"The study has no analysis `{only}`. {hint}".strip())
    plan, review, data, unread = _prepared(study, given, blind)
    withheld = review.withheld(plan)
    found, skipped = {}, {}
    names = [only] if only else list(plan.analyses)
    any_corrected = any(plan.analyses[name].corrected for name in names)
    for name in (name for name in names if name not in withheld):
        design = data.designs[name]
        if reason := why_not(design):
            skipped[name] = reason
            continue
        with review.collecting(name):
            spec = merged_settings(design.plan, settings or {}, any_corrected)
            treatment = design.plan.treatment
            undrawn = (plan.nodes[treatment].column or treatment) in data.sample.drawn
            found[name] = simulate_analysis(plan, design, spec, data.blind, undrawn)
    skipped |= {
        name: f"withheld because of {', '.join(checks)}"
        for name, checks in review.withheld(plan).items()
        if name in names
    }
    return Simulated(
        analyses=found, not_simulated=skipped, blind=data.blind, unread=unread, findings=review.findings
    )


def _prepared(
    study: BaseStudy, given: pd.DataFrame | None, blind: bool
) -> tuple[Plan, Review, Data, str | None]:
    """With the outcome where it can be read, or else with the reason. What was read before that is in the cache."""
    unread = None
    for hidden in (True,) if blind else (False, True):
        review, data = Review(study, all_checks()), None
        with review.collecting():
            plan = review_study(review)
            data = prepare(plan, review, given, blind=hidden, to_simulate=True)
        if data and (hidden or all(name in data.designs or _refused(review, name) for name in plan.analyses)):
            return plan, review, data, unread
        unread = next((finding.message for finding in review.findings if finding.blocks), None)
    raise StudyError(review.findings)


def _refused(review: Review, name: str) -> bool:
    """Whether an error that does not come from the data withholds the analysis."""
    assert review.plan is not None
    return bool(set(review.withheld(review.plan).get(name, ())) - {"invalid-data"})
