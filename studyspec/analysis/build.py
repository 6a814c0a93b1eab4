"""From the rows of an analysis to its design."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import pandas as pd

from studyspec.analysis.cache import Cache
from studyspec.analysis.cohorts import Cohorts
from studyspec.analysis.default_clusters import with_default_clusters
from studyspec.analysis.design import Design, Names, Proxy
from studyspec.analysis.rows import Rows
from studyspec.analysis.several_arms import arm_codes
from studyspec.analysis.terms import absorbable, dummy_groups, term_matrix, term_values
from studyspec.data.values import name_rows, numbers
from studyspec.errors import StudyError, invalid_data
from studyspec.spec.analysis import BaseAnalysis, Estimand
from studyspec.spec.formula import Formula
from studyspec.spec.plan import AnalysisPlan
from studyspec.spec.syntax import Variable, show
from studyspec.stats.layout import Layout, as_columns, compact, is_constant_within


@dataclass(frozen=True, kw_only=True)
class AnalysisDesign(Design):
    """A design with the rows and the plan that it was built from, for the checks, the correction and the steps.

    The fields below follow from ``rows``, so that ``replace(design, rows=...)`` keeps them in step.
    """

    rows: Rows
    seed: int = field(init=False)
    randomized: bool = field(init=False)
    partially_linear: bool = field(init=False)
    layout: Layout = field(init=False)
    proxies: tuple[Proxy, ...] = field(init=False)
    cache: Cache = field(init=False, compare=False, repr=False)
    settings: BaseAnalysis = field(init=False)
    estimand: Estimand = field(init=False)
    formula: Formula = field(init=False)
    names: Names = field(init=False)
    columns: Mapping[str, np.ndarray] = field(init=False)
    labels: Mapping[str, np.ndarray] = field(init=False)
    cohorts: Cohorts | None = field(init=False)
    periods: pd.Index | None = field(init=False)
    row_names: pd.Index = field(init=False)

    def __post_init__(self) -> None:
        rows, plan = self.rows, self.rows.plan
        vars(self).update(
            seed=rows.seed,
            randomized=plan.strategy.randomized,
            partially_linear=plan.estimator.partially_linear,
            layout=rows.layout,
            proxies=rows.proxies,
            cache=rows.cache,
            settings=plan.spec,
            estimand=plan.estimand,
            formula=plan.formula,
            names=rows.names,
            columns=rows.columns,
            labels={name: labels.values for name, labels in rows.labels.items()},
            cohorts=rows.cohorts,
            periods=rows.periods,
            row_names=rows.frame.index,
        )

    @property
    def plan(self) -> AnalysisPlan:
        return self.rows.plan


def build_design(rows: Rows) -> AnalysisDesign:
    frame = rows.frame
    try:
        return _evaluated(rows, frame)
    except StudyError:
        if not rows.labels:
            raise
    # A prediction may stray to where a term such as `log(wealth)` has no value, though the truth never does.
    truths = {name: rows.measured.labels[name].values for name in rows.labels}
    held = {name: frame[name].clip(np.nanmin(truth), np.nanmax(truth)) for name, truth in truths.items()}
    return _evaluated(rows, frame.assign(**held))


def two_arms(design: AnalysisDesign, arm: int = 1) -> AnalysisDesign:
    """Of several arms, the design of one and the reference alone. Any other design is returned as it is."""
    if (arms := design.rows.arms) is None or len(design.arms) < 2:
        return design
    rows = design.rows.keep(np.isin(design.arm_codes, (0, arm)), "in another arm")
    return build_design(replace(rows, arms=replace(arms, levels=(arms.levels[0], arms.levels[arm]))))


def _evaluated(rows: Rows, frame: pd.DataFrame) -> AnalysisDesign:
    plan, formula, at = rows.plan, rows.plan.formula, rows.plan.at("formula")
    arms = rows.arms.names[1:] if rows.arms else ()
    assigned = arm_codes(plan, rows.arms, frame) if rows.arms else term_values(formula.treatment, frame, at)
    assigned = _held_once(assigned, show(formula.treatment), frame)
    treatment = (assigned == 1) * 1.0 if arms else assigned
    if treatment.min() == treatment.max():
        raise invalid_data(
            f"`{show(formula.treatment)}` is {treatment[0]:g} in all {len(rows):,} rows that are left",
            "There is nothing to compare them with. Check `where`, and which rows have missing values.",
            at,
        )
    proxies = [Variable(name) for name in plan.proxies]
    written = {"^".join(names): rows.codes(*names) for names in sorted(formula.fixed_effects)}
    dummies = dummy_groups(formula, frame)
    absorbed = absorbable(formula, dummies) if plan.estimator.parametric else []
    written |= {show(term): dummies.pop(show(term)) for term in absorbed}
    controls, names = term_matrix(
        tuple(t for t in formula.controls if t not in (*proxies, *absorbed)), frame, at, formula.removed
    )
    # A term such as `treatment*x` brings the treatment along.
    others = [
        index
        for index, name in enumerate(names)
        if (name.partition("[")[0] != show(formula.treatment) or (arms and "]:" in name))
        or not (arms or np.array_equal(controls[:, index], treatment))
    ]
    if len(others) < len(names):
        controls, names = controls[:, others], tuple(names[index] for index in others)
    added = {name: (assigned == code) * 1.0 for code, name in enumerate(arms[1:], 2)}
    added |= {name: values for name, values in rows.supplement.controls.items() if np.ptp(values)}
    if added:
        controls, names = np.column_stack([controls, *added.values()]), (*names, *added)
    features = [rows.features[name] for name in plan.proxies]
    design = AnalysisDesign(
        outcome=_held_once(term_values(formula.outcome, frame, at), show(formula.outcome), frame),
        treatment=treatment,
        controls=_held_once(controls[:, 0], names[0], frame)[:, None] if len(names) == 1 else controls,
        control_names=names,
        features=(features[0] if len(features) == 1 else np.hstack(features)) if features else None,
        instruments=term_matrix(formula.instruments, frame, at)[0],
        fixed_effects=as_columns(_with_two_way_effects(list(written.values()), rows.cohorts), len(rows)),
        effect_names=tuple(written),
        dummies=dummies,
        endogenous={
            show(term): term_values(term, frame, at) for term in sorted(formula.endogenous, key=show)
        },
        slopes={name: term_values(Variable(name), frame, at) for _, name in formula.slopes},
        extras=rows.supplement.extras,
        arms=arms,
        weights=_weights(rows),
        rows=with_default_clusters(rows, assigned, written | dummies),
    )
    for hook in filter(None, (plan.strategy.complete_design, plan.estimator.complete_design)):
        design = cast(AnalysisDesign, hook(plan, frame, design))
    return design


def _held_once(values: np.ndarray, name: str, frame: pd.DataFrame) -> np.ndarray:
    """The frame's own array, where a term is that column as it stands."""
    if name in frame and frame[name].dtype == values.dtype and np.array_equal(frame[name], values):
        return np.require(np.asarray(frame[name].array), requirements=("C", "W"))
    return values


def _with_two_way_effects(written: list[np.ndarray], cohorts: Cohorts | None) -> list[np.ndarray]:
    """The fixed effects of the formula, and those of units or cohorts and of periods that they do not span."""
    if cohorts is None:
        return written
    needed = [compact(cohorts.unit) if cohorts.within_units else cohorts.codes, compact(cohorts.time)]
    return written + [
        effect for effect in needed if not any(is_constant_within(effect, other) for other in written)
    ]


def _weights(rows: Rows) -> np.ndarray | None:
    name, at = rows.plan.spec.weights, rows.plan.at("weights")
    if name is None:
        return None
    weights = numbers(rows.frame[name], at)
    if (unfit := ~np.isfinite(weights) | (weights < 0)).any():
        raise invalid_data(
            f"the weight `{name}` is negative or infinite in {name_rows(rows.frame.index, unfit)}", at=at
        )
    return weights / weights.mean()
