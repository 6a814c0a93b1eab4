"""Placebos: the analysis again, where its effect must be zero."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studyspec.analysis.addition import Addition
from studyspec.analysis.adoption import period_rank, treatment_timing
from studyspec.analysis.cohorts import Timing
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.evidence import Data
from studyspec.analysis.supplement import Supplement
from studyspec.data.sample import Sample
from studyspec.data.values import column, is_binary, is_number, numbers
from studyspec.extensions.placebos.checks.failed_placebo import judge
from studyspec.extensions.placebos.results import AnyPlacebo, EstimatedPlacebo, Placebos, WithheldPlacebo
from studyspec.extensions.refit import refit, refit_treatment
from studyspec.measurement.records import Measurements
from studyspec.results.record import keyed
from studyspec.results.refits import Refitted, WithheldRefit
from studyspec.spec.adoption import Adoption
from studyspec.spec.estimator_choice import settle_method
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.syntax import Call, Variable, variables


def require_placebos(analysis: AnalysisPlan, sample: Sample, measured: Measurements) -> None:
    """A misspelt placebo is found by `check`, like any other name."""
    asked = analysis.spec.robustness
    assert asked is not None
    for name in asked.placebo_outcomes:
        column(measured.frame, name, analysis.at("robustness", "placebo_outcomes"))
    for date in asked.placebo_dates:
        period_rank(sample, date, analysis.at("robustness", "placebo_dates"))


def estimate_placebos(plan: Plan, data: Data, found: Estimate) -> Addition:
    analysis = found.design.plan
    asked = analysis.spec.robustness
    assert asked is not None
    outcomes = [
        _placebo(_other_outcome(plan, data, analysis, name), outcome=name) for name in asked.placebo_outcomes
    ]
    dates = [_placebo(_earlier_date(plan, data, analysis, date), date=date) for date in asked.placebo_dates]
    placebos = Placebos((*outcomes, *dates))
    return Addition(keyed(placebos), findings=tuple(judge(analysis, placebos)))


def _placebo(result: Refitted | WithheldRefit, **subject: int | float | str) -> AnyPlacebo:
    model = EstimatedPlacebo if isinstance(result, Refitted) else WithheldPlacebo
    return model.model_validate(subject | dict(result))


def _other_outcome(plan: Plan, data: Data, analysis: AnalysisPlan, name: str) -> Refitted | WithheldRefit:
    """With the same controls, but for the placebo itself. Its model is linear, whatever the outcome's was.

    An offset and a calibration belong to the outcome. The first becomes a control, and the second needs a prediction.
    """
    if analysis.estimator.hazards:
        analysis = _with_own_risk(analysis, data.measured.frame[name])
    controls = tuple(
        Call("I", term.arguments) if isinstance(term, Call) and term in analysis.formula.offsets else term
        for term in analysis.formula.controls
        if name not in variables(term)
    )
    formula = replace(analysis.formula, outcome=Variable(name), controls=controls)
    analysis = replace(analysis.with_keys(family="linear"), formula=formula)
    if analysis.calibrates and not (name in plan.nodes and name in analysis.corrected):
        analysis = replace(analysis.with_keys(correction=None), correction=None)
    return refit(plan, data, analysis)


def _with_own_risk(analysis: AnalysisPlan, placebo: pd.Series) -> AnalysisPlan:
    """What is at risk belongs to the outcome. A 0/1 placebo has a hazard of its own, and any other has none."""
    did = (analysis.spec.section(Adoption) or Adoption()).model_copy(update={"at_risk": None})
    if is_number(placebo) and is_binary(numbers(placebo)):
        return analysis.with_keys(did=did)
    analysis = analysis.with_keys(did=did.model_copy(update={"hazards": None}), estimator=None)
    return settle_method(analysis, binary=True)


def _earlier_date(
    plan: Plan, data: Data, analysis: AnalysisPlan, date: int | float | str
) -> Refitted | WithheldRefit:
    """The cohorts that start later all start at the date, and the study ends before the first of them does."""
    sample, frame = data.sample, data.measured.frame
    timing = treatment_timing(analysis, frame, sample)
    assert timing is not None and sample.time is not None
    cohort, rank = timing.start, period_rank(sample, date, analysis.at("robustness", "placebo_dates"))
    later = np.isfinite(cohort) & (cohort > rank)
    anticipation = (analysis.spec.section(Adoption) or Adoption()).anticipation
    if not later.any() or cohort[later].min() - anticipation <= rank:
        return WithheldRefit(withheld="no treatment starts after it")
    if rank <= anticipation:
        return WithheldRefit(withheld="no period before it can serve as a baseline")
    kept = (cohort > rank) & (sample.time < cohort[later].min() - anticipation)
    # Rows are left out by the real treatment, such as those near a treated unit, and not again by the placebo.
    supplement = Supplement.of(
        hook(analysis, frame, sample, timing) for hook in analysis.extension_supplements
    )
    for excluded in supplement.excluded.values():
        kept &= ~excluded
    start = np.where(later, rank, np.inf)
    treatment = np.where(kept, sample.time >= start, np.nan)
    placebo_timing = Timing(start, np.zeros(len(frame), bool))
    return refit_treatment(plan, data, analysis.with_keys(spillover=None), treatment, placebo_timing)
