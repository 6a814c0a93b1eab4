"""A whole run: plan, measure, estimate, check."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from studyspec import progress
from studyspec.analysis.addition import Addition
from studyspec.analysis.evidence import Fits
from studyspec.checks.review import Review
from studyspec.correction.estimate import estimate
from studyspec.errors import StudyError
from studyspec.findings import Finding
from studyspec.memory import release_freed
from studyspec.methods import METHODS, all_checks
from studyspec.pipeline.blas import one_blas_thread
from studyspec.pipeline.recording import Recording
from studyspec.pipeline.result import Result
from studyspec.pipeline.review import check_study, review_study
from studyspec.pipeline.stages import prepare
from studyspec.pipeline.variants import check_variants, run_variants
from studyspec.registration.deviations import deviations, method_deviations
from studyspec.results.record import find
from studyspec.results.study import VariantEstimate, Variants
from studyspec.spec.plan import Plan
from studyspec.spec.study import BaseStudy


@one_blas_thread()
def run_study(
    study: BaseStudy,
    given: pd.DataFrame | None = None,
    *,
    blind: bool = False,
    scheduler: str | None = None,
    recorded: bool = False,
    known: Sequence[Finding] = (),
    periods: Mapping[str, Sequence[str]] | None = None,
) -> Result:
    """Raises StudyError, with every finding so far, where the study or its data leave nothing to report.

    ``recorded`` enters it in a registered study's ledger. A rerun by `verify` has no lock, so it is given what
    the lock gave the first run: the ``known`` deviations, and each analysis's registered ``periods``.
    """
    review = Review(study, all_checks())
    data = recording = None
    with review.collecting():
        plan = _with_periods(review_study(review), periods or {})
        review.add([*known, *deviations(plan, inputs=True, given=given)])
        recording = Recording.start(plan, given) if recorded and not blind else None
        if study.variants:  # a misspelt one stops the run before anything is measured
            said = check_variants(review, partial(check_study, no_data=True))
            if faults := [finding for finding in said if finding.blocks]:
                raise StudyError(faults)
        data = prepare(plan, review, given, blind=blind, scheduler=scheduler)
        review.add(method_deviations(plan, data.designs))
        if recording:
            recording.compare_scenes(data, review)
    if data is None:
        raise StudyError(review.findings)

    estimates = {}
    for name in () if blind else sorted(data.designs.keys() - review.withheld(plan).keys()):
        with review.collecting(name), progress.step(f"Estimating {name}"):
            estimates[name] = estimate(data.designs[name])
    if blind:
        review.skip("on_fit", "the run was blind")
    else:
        review.run("on_fit", plan, Fits(data, estimates))

    additions: list[tuple[str | None, Addition]] = []

    def add(name: str | None, step: Callable[[], Addition]) -> None:
        with review.collecting(name):
            addition = step()
            review.add(addition.findings)
            additions.append((name, addition))
            if recording and name:
                recording.add_scenes(name, addition, len(data.sample))

    def standing() -> Fits:
        withheld = review.withheld(plan)
        return Fits(
            data, {name: estimates[name] for name in plan.analyses if name in estimates.keys() - withheld}
        )

    for name, found in standing().estimates.items():
        for step in (step for method in METHODS for step in method.analysis_steps):
            if step.applies(found.design.plan):
                add(name, partial(step.run, plan, data, found))
    for last in (step for method in METHODS for step in method.study_steps):
        if last.blind == blind and last.applies(plan):
            add(None, partial(last.run, plan, standing()))
    deviates = any(
        item.check == "deviation" and item.blocks and not item.analysis for item in review.findings
    )
    if study.variants and not blind and not deviates:  # a variant has no lock, and would show the estimate
        rerun = partial(run_study, given=given, scheduler=scheduler)
        add(None, partial(run_variants, plan, standing(), review, rerun))
    varied = (each for _, added in additions if (rows := find(added.results, Variants)) for each in rows.root)
    estimated = [each for each in varied if isinstance(each, VariantEstimate)]
    runs = recording.finish(review, estimates, estimated) if recording else None
    review.flag_unused_waivers()
    fits = standing()
    kept = tuple((name, addition) for name, addition in additions if name is None or name in fits.estimates)
    for design in data.designs.values():  # no further interval is made, and the report needs the room
        design.layout.cache.clear()
    release_freed(len(data.sample))
    return Result(plan, fits, review, kept, runs)


def _with_periods(plan: Plan, periods: Mapping[str, Sequence[str]]) -> Plan:
    analyses = {
        name: replace(analysis, registered_periods=frozenset(periods[name])) if name in periods else analysis
        for name, analysis in plan.analyses.items()
    }
    return replace(plan, analyses=analyses)
