"""The control mean: the level of the outcome that an effect is read against."""

from typing import Literal

import numpy as np

from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.terms import term_values
from studyspec.data.values import is_binary
from studyspec.results.analysis import OutcomeMean
from studyspec.spec.syntax import show

_BY_CHANCE = 1e-6


def outcome_mean(found: Estimate) -> OutcomeMean | None:
    design, plan = found.design, found.design.plan
    among, zero, rows = _reference_rows(design)
    weights, values = design.row_weights * (rows & found.used), design.outcome
    if among == "controls" and found.fit.weights is not None:
        weights = found.fit.weights * (weights > 0)
    of = "predictions" if plan.nodes[plan.outcome].kind == "predicted" else "values"
    if plan.outcome in plan.corrected:  # predictions shrink towards the mean of both arms
        if (labels := design.rows.labels.get(plan.outcome)) is None:
            return None
        frame = design.rows.frame.assign(**{plan.outcome: labels.values})
        of, values = "labels", term_values(plan.formula.outcome, frame, (), missing=True)
        weights = weights * np.isfinite(labels.values)
        if labels.probability is not None:
            weights = np.divide(weights, labels.probability, out=weights, where=weights > 0)
    if not (kept := weights > 0).any():
        return None
    if not kept.all():
        values, weights = values[kept], weights[kept]
    mean = weights @ values / weights.sum()
    return OutcomeMean(mean=mean, among=among, zero=zero, of=of, n=len(values))


def _reference_rows(
    design: AnalysisDesign,
) -> tuple[Literal["controls", "treated-before", "all"], tuple[str, ...], np.ndarray]:
    """Under an instrument the controls are those without it, since the untreated chose to be."""
    plan, everything = design.plan, np.ones(len(design), bool)
    if plan.strategy.running or plan.treatment in plan.corrected:
        return "all", (), everything
    if instruments := plan.formula.instruments:
        if len(instruments) == 1 and design.instruments.shape[1] == 1 and is_binary(design.instruments[:, 0]):
            return "controls", (show(instruments[0]),), design.instruments[:, 0] == 0
        return "all", (), everything
    if cohorts := design.cohorts:
        before = cohorts.time < cohorts.start - cohorts.anticipation
        return "treated-before", (), before & np.isfinite(cohorts.start)
    if design.arms:
        return "controls", tuple(design.arms), design.arm_codes == 0
    if not is_binary(design.treatment):
        return "all", (), everything
    arms = {design.names.treatment: design.treatment} | _other_arms(design)
    return "controls", tuple(arms), ~np.any(list(arms.values()), axis=0)


def _other_arms(design: AnalysisDesign) -> dict[str, np.ndarray]:
    """As `large` in an experiment's `y ~ small + large`: no treated row has it, which chance would not bring about."""
    treated = design.treatment == 1
    return {
        name: column
        for name, column in zip(design.control_names, design.controls.T, strict=True)
        if design.randomized
        and not column[treated].any()
        and is_binary(column)
        and (1 - column.mean()) ** treated.sum() < _BY_CHANCE
    }
