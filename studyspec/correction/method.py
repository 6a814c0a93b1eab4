"""The correction: which analyses each form of it suits, its checks and its section."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from studyspec.correction.checks import (
    calibration_rejected,
    differential_error,
    flat_calibration,
    labels_chosen_by_value,
    labels_in_training,
    labels_miss_group,
    labels_off_design,
    uncorrected_prediction,
    weak_calibration,
)
from studyspec.errors import invalid_study
from studyspec.method import Method
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.syntax import Variable, variables

if TYPE_CHECKING:
    import pandas as pd

    from studyspec.analysis.cohorts import Timing
    from studyspec.analysis.supplement import Supplement
    from studyspec.data.sample import Sample
    from studyspec.report.blocks import Part


def _require_correctable(study: Plan, plan: AnalysisPlan) -> None:
    """Refuse `ppi++`, `calibration` or `rsv` for an analysis that it does not suit."""
    formula, corrected = plan.formula, set(plan.corrected)
    if plan.correction in (None, "ppi"):
        return
    others = sorted(corrected - {plan.outcome} | corrected & set(variables(*formula.right)))
    faults = {
        f"corrects only an outcome, but `{next(iter(others), '')}` is predicted": bool(others),
        "needs a linear model": plan.calibrates and plan.spec.family != "linear",
        "needs an outcome that is one node": plan.calibrates and len(variables(formula.outcome)) > 1,
        "needs the outcome as it is, on the scale of its stated slope or rates": bool(
            plan.nodes[plan.outcome].states_line and not isinstance(formula.outcome, Variable)
        ),
        "takes no fixed effects or instruments": plan.correction == "ppi++"
        and bool(formula.fixed_effects or formula.instruments or plan.strategy.adoption),
        "is for independent rows": plan.correction == "ppi++"
        and plan.spec.dependence not in ("auto", "independent"),
    }
    for fault in (fault for fault, found in faults.items() if found):
        raise invalid_study(
            f"`{plan.correction}` {fault}",
            "The correction `ppi` has no such limit, where the estimator takes it and the labels lie in this sample.",
            plan.at("correction" if plan.spec.correction else "formula"),
        )


def _surveyed_only(
    plan: AnalysisPlan, frame: "pd.DataFrame", sample: "Sample", timing: "Timing | None"
) -> "Supplement | None":
    if plan.correction != "ppi" or sample.time is None:
        return None
    from studyspec.correction.surveyed_periods import unsurveyed_periods

    return unsurveyed_periods(plan, frame, sample)


def _parts() -> "Sequence[Part[Any]]":
    from studyspec.correction.report import PARTS

    return PARTS


METHOD = Method(
    require_analysis=_require_correctable,
    supplement=_surveyed_only,
    checks=[
        calibration_rejected,
        differential_error,
        flat_calibration,
        labels_chosen_by_value,
        labels_in_training,
        labels_miss_group,
        labels_off_design,
        uncorrected_prediction,
        weak_calibration,
    ],
    parts=_parts,
)
