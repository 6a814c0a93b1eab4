"""The strategy `did`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from studyspec.errors import invalid_study
from studyspec.estimators.adjusted.method import LEARNING
from studyspec.estimators.matching.settings import Matching
from studyspec.estimators.regression.method import REGRESSION, require_family
from studyspec.graph.identification import given_controls
from studyspec.method import Method
from studyspec.spec.adoption import (
    NO_ANTICIPATION,
    require_cohorts,
    require_key,
    settle_changes,
    settle_differences,
)
from studyspec.spec.claims import Assumption, Citation, counterfactual
from studyspec.spec.data import Data
from studyspec.spec.formula import is_interaction
from studyspec.spec.plan import AnalysisPlan, Estimator, Plan, Strategy
from studyspec.spec.quantities import Span
from studyspec.spec.syntax import split
from studyspec.strategies.did.checks import pre_trend
from studyspec.strategies.did.hazard_method import HAZARD, hazard_key
from studyspec.strategies.did.matched_method import EXPORT, MATCHING
from studyspec.strategies.did.settings import Did, Keys

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from studyspec.analysis.cohorts import Timing
    from studyspec.analysis.design import Design
    from studyspec.analysis.fit import Fit
    from studyspec.analysis.supplement import Supplement
    from studyspec.data.sample import Sample
    from studyspec.report.blocks import Part


_CALLAWAY = Citation(
    "Callaway and Sant'Anna",
    2021,
    "Difference-in-differences with multiple time periods",
    "Journal of Econometrics 225(2)",
)


_BORUSYAK = Citation(
    "Borusyak, Jaravel and Spiess",
    2024,
    "Revisiting event-study designs: robust and efficient estimation",
    "Review of Economic Studies 91(6)",
)
_WOOLDRIDGE = Citation(
    "Wooldridge",
    2023,
    "Simple approaches to nonlinear difference-in-differences with panel data",
    "The Econometrics Journal 26(3)",
)
_CHAISEMARTIN = Citation(
    "de Chaisemartin and D'Haultfœuille",
    2024,
    "Difference-in-differences estimators of intertemporal treatment effects",
    "Review of Economics and Statistics",
)


def _imputation(design: "Design", by_cohort: bool = False) -> "Fit":
    from studyspec.strategies.did.imputation import fit

    return fit(design, by_cohort)


def _wooldridge(design: "Design") -> "Fit":
    return _imputation(design, by_cohort=True)


def _switchers(design: "Design") -> "Fit":
    from studyspec.strategies.did.switchers import fit

    return fit(design)


def _callaway_santanna(design: "Design") -> "Fit":
    from studyspec.strategies.did.callaway_santanna import fit

    return fit(design)


def _two_way(design: "Design") -> "Fit":
    from studyspec.strategies.did.two_way import fit

    return fit(design)


def _cohort_propensities(design: "Design") -> "tuple[np.ndarray, np.ndarray]":
    from studyspec.strategies.did.group_time import cohort_propensities

    return cohort_propensities(design)


def _default_estimator(plan: AnalysisPlan, binary: bool) -> str:
    spec = plan.spec
    if spec.section(Matching):
        return MATCHING.name
    if hazard_key(plan):
        return HAZARD.name
    textbook = is_interaction(plan.formula) and not plan.proxies and not spec.section(Did)
    as_regression = textbook or spec.family != "linear" or spec.estimand == "coefficient"
    did = spec.section(Did) or Did()
    if spec.family == "poisson" and (spec.estimand == "att" or did.anticipation or did.comparison):
        return WOOLDRIDGE.name
    return (REGRESSION if as_regression else CALLAWAY_SANTANNA).name


def _for_staggered(data: Data, analysis: AnalysisPlan) -> AnalysisPlan:
    """One Poisson coefficient would use the treated as controls. Wooldridge's log ratio is on the same scale."""
    spec = analysis.spec
    needs_regression = spec.estimator or spec.coefficients or analysis.formula.slopes
    if spec.family != "poisson" or needs_regression or not data.time:
        return analysis
    return _settle_imputation(
        data, replace(analysis.with_keys(estimator=WOOLDRIDGE.name), estimator=WOOLDRIDGE)
    )


def _settle(data: Data, analysis: AnalysisPlan) -> AnalysisPlan:
    did = analysis.spec.section(Did)
    if did and did.sensitivity:
        at = analysis.at("did", "sensitivity")
        if analysis.spec.family != "linear" or analysis.estimator in (IMPUTATION, WOOLDRIDGE):
            raise invalid_study(
                "`sensitivity` needs an event study that measures every effect from one base period",
                "Use `estimator: callaway-santanna`, with no `family`.",
                at,
            )
        if analysis.calibrates:
            raise invalid_study(
                f"`sensitivity` cannot allow for the uncertainty of `correction: {analysis.correction}`",
                "Use `correction: ppi`.",
                at,
            )
    if (key := hazard_key(analysis)) and not analysis.estimator.hazards:
        raise invalid_study(
            f"`{analysis.estimator}` has no use for `{key}`",
            "Remove it, or choose the estimator `hazard`, which takes no `matching`.",
            analysis.at("did", key),
        )
    return require_cohorts(data, analysis)


def _with_every_control(data: Data, analysis: AnalysisPlan, **keys: object) -> AnalysisPlan:
    """For an estimator whose controls are all the rows that treatment has not reached."""
    did = analysis.spec.section(Did) or Did()
    if did.comparison == "never-treated":
        raise invalid_study(
            f"`{analysis.estimator}` compares with the not yet treated too",
            "Remove `comparison`, or use `estimator: callaway-santanna`.",
            analysis.at("did", "comparison"),
        )
    did = did.model_copy(update={"comparison": "not-yet-treated", **keys})
    return settle_changes(data, analysis.with_keys(did=did))


def _settle_imputation(data: Data, analysis: AnalysisPlan) -> AnalysisPlan:
    if analysis.spec.family == "logit":
        raise invalid_study(
            f"`{analysis.estimator}` has no `logit` model",
            "Remove `family`, or use `poisson`: both suit outcomes that are 0 or 1.",
            analysis.at("family"),
        )
    return _with_every_control(data, analysis)


def _settle_switchers(data: Data, analysis: AnalysisPlan) -> AnalysisPlan:
    require_key(data, analysis, "unit")
    did, robustness = analysis.spec.section(Did) or Did(), analysis.spec.robustness
    unfit = {
        ("did", "group"): did.group,
        ("did", "anticipation"): did.anticipation,
        ("did", "changes"): did.changes == "between-means",
        ("robustness", "placebo_dates"): robustness and robustness.placebo_dates,
    }
    for keys in (keys for keys, is_set in unfit.items() if is_set):
        raise invalid_study(
            f"`{analysis.estimator}` follows each unit from just before its first change, so it takes no `{keys[1]}`",
            "Remove it. The event study has a placebo for each period before.",
            analysis.at(*keys),
        )
    return _with_every_control(data, analysis, changes="within-units")


def _settle_regression(data: Data, analysis: AnalysisPlan) -> AnalysisPlan:
    did = analysis.spec.section(Did)
    if did and (did.comparison or did.anticipation):
        raise invalid_study(
            "`regression` compares all rows at once, so it takes no `comparison` or `anticipation`",
            "Use `estimator: callaway-santanna`.",
            analysis.at("did"),
        )
    written = {*analysis.formula.controls}
    complete = is_interaction(analysis.formula) and written >= set(split(analysis.formula.treatment, ":"))
    if did or not (complete or len(analysis.formula.fixed_effects) >= 2):
        require_key(data, analysis, "time")
    return require_family(data, analysis)


def _supplement(
    analysis: AnalysisPlan, frame: "pd.DataFrame", sample: "Sample", timing: "Timing | None"
) -> "Supplement | None":
    from studyspec.analysis.supplement import Supplement

    if timing is None or sample.time is None:
        return None
    extras, excluded = {}, {}
    if window := (analysis.spec.section(Did) or Did()).window:
        # Those treated from the first period have no event time, and are left out for that.
        excluded["after the event window"] = (sample.time - timing.start > window[1]) & (timing.start > 0)
    if analysis.estimator.hazards:
        from studyspec.strategies.did.risk import STANDING, standing

        extras[STANDING] = standing(analysis, frame, sample)
    return Supplement(extras, excluded=excluded)


def _at_baseline(plan: Plan, analysis: AnalysisPlan, pool: set[str]) -> set[str]:
    differenced = {plan.study.data.unit, plan.study.data.time}
    return {name for name in pool - differenced if _is_baseline(plan, analysis, name)}


def _is_baseline(plan: Plan, analysis: AnalysisPlan, name: str) -> bool:
    """Whether nothing in the study dates a node after the treatment. Late windows are among the leaks."""
    node, start = plan.nodes[name], plan.nodes[analysis.treatment].when
    if node.imagery and plan.study.imagery[node.imagery].window == "period":
        return False
    return not (isinstance(node.when, Span) and isinstance(start, Span) and node.when.last >= start.first)


def _assumptions(plan: AnalysisPlan) -> tuple[Assumption, ...]:
    trends = f"parallel trends in `{plan.outcome}` without `{plan.treatment}`{given_controls(plan)}"
    if plan.estimator.switching:
        same = f"Units with the same first `{plan.treatment}` would have followed parallel trends in `{plan.outcome}`"
        return counterfactual(f"{same}, had it not changed."), NO_ANTICIPATION
    if plan.estimator.hazards:
        kind = (plan.spec.section(Did) or Did()).hazards or "proportional"
        trends = trends.replace("parallel trends in", f"{kind} trends in the hazard of", 1)
    if plan.spec.family == "poisson":
        trends = trends.replace("parallel", "proportional", 1)
    return counterfactual(f"Both arms would have followed {trends}."), NO_ANTICIPATION


def _parts() -> "Sequence[Part[Any]]":
    from studyspec.strategies.did.report import PARTS

    return PARTS


CALLAWAY_SANTANNA = Estimator(
    "callaway-santanna",
    "averaging effects by cohort and period",
    _callaway_santanna,
    ("att",),
    _CALLAWAY,
    keys=LEARNING,
    settle=settle_differences,
    binary=True,
    features=True,
    cohort_propensities=_cohort_propensities,
)
IMPUTATION = Estimator(
    "imputation",
    "imputing the untreated outcomes",
    _imputation,
    ("att",),
    _BORUSYAK,
    settle=_settle_imputation,
    binary=True,
)
WOOLDRIDGE = replace(
    IMPUTATION,
    name="wooldridge",
    title="a regression with an effect for each cohort and period",
    fit=_wooldridge,
    estimands=("att", "coefficient"),
    citation=_WOOLDRIDGE,
    keys=("family",),
)
SWITCHERS = Estimator(
    "switchers",
    "comparing units whose treatment changed with those whose treatment had not",
    _switchers,
    ("att",),
    _CHAISEMARTIN,
    settle=_settle_switchers,
    switching=True,
    controls=False,
)
TWO_WAY = replace(
    REGRESSION,
    title="a difference-in-differences regression",
    fit=_two_way,
    estimands=("att", "coefficient"),
    settle=_settle_regression,
)
STRATEGY = Strategy(
    "did",
    "difference-in-differences",
    (TWO_WAY, CALLAWAY_SANTANNA, MATCHING, HAZARD, IMPUTATION, WOOLDRIDGE, SWITCHERS),
    _assumptions,
    _default_estimator,
    keys=("did",),
    defaults={"did": Did()},
    settle=_settle,
    for_staggered=_for_staggered,
    supplement=_supplement,
    candidates=_at_baseline,
    absorbs="leaves the arms on parallel trends",
    adoption=True,
    cross_sections=True,
)
METHOD = Method(STRATEGY, Keys, checks=[pre_trend], analysis_steps=[EXPORT], parts=_parts)
