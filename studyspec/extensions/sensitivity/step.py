"""The steps that probe an estimate: the bound for hidden confounding, and the refuters."""

from dataclasses import replace

from studyspec import progress
from studyspec.analysis.addition import Addition
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.evidence import Data
from studyspec.estimators.regression.anderson_rubin import robust_interval
from studyspec.extensions.sensitivity.bound import sensitivity
from studyspec.extensions.sensitivity.refuters import refute
from studyspec.extensions.sensitivity.results import Refutation, Refutations
from studyspec.results.record import keyed
from studyspec.spec.plan import Plan
from studyspec.spec.robustness import HiddenConfounder


def bound(plan: Plan, data: Data, estimate: Estimate) -> Addition:
    design, fit = estimate.design, estimate.fit
    analysis, robustness = design.plan, design.plan.spec.robustness
    if analysis.corrected:  # the correction has rescaled the contrast
        fit = analysis.estimator.fit(replace(design, brief=True))
    settings = (robustness and robustness.hidden_confounder) or HiddenConfounder()
    return Addition(keyed(sensitivity(design, fit, robust_interval(estimate), settings)))


def refuters(plan: Plan, data: Data, estimate: Estimate) -> Addition:
    robustness = estimate.design.plan.spec.robustness
    assert robustness is not None
    results: dict[str, Refutation] = {}
    for name in sorted(set(robustness.refuters)):
        with progress.step(f"Refuting with {name}"):
            results[name] = refute(
                estimate.design, estimate.fit.effect.estimate, name, robustness.refuter_draws
            )
    return Addition(keyed(Refutations(results)))
