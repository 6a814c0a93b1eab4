"""Which analyses can follow their effect over the ground."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from studyspec.analysis.evidence import Data
from studyspec.errors import invalid_study
from studyspec.extensions.by_distance.settings import ByDistance, Keys
from studyspec.method import AnalysisStep, Method
from studyspec.spec.derived import definitions, ingredients
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.syntax import calls, variables

if TYPE_CHECKING:
    from studyspec.analysis.addition import Addition
    from studyspec.analysis.estimate import Estimate
    from studyspec.report.blocks import Part


def outcome_sources(plan: Plan, analysis: AnalysisPlan) -> set[str]:
    """The names in the outcome, and all that they are derived from."""
    defined = definitions(plan)
    return {source for name in variables(analysis.formula.outcome) for source in ingredients(name, defined)}


def _require_pixels(plan: Plan, analysis: AnalysisPlan) -> None:
    if not _asked(analysis):
        return
    at = analysis.at("by_distance")
    for name in sorted(outcome_sources(plan, analysis) - plan.study.data.derive.keys()):
        if (node := plan.nodes.get(name)) and (node.indirect or node.labels or node.states_line):
            raise invalid_study(
                f"`by_distance` cannot correct `{name}`: its error at the sites says nothing of that in their rings",
                "Use `spillover: {rings: [...]}`, which compares rows that have labels of their own.\n"
                "Or name a `direct` node without `labels`, whose pixels are then taken as true.",
                at,
            )
        if not node or not node.direct:
            raise invalid_study(
                f"`by_distance` reads the outcome off the pixels around each site, but `{name}` is no `direct` node",
                "Measure it from imagery. To compare the rows near treated ones, use `spillover: {rings: [...]}`.",
                at,
            )
    if (
        analysis.strategy.running
        or analysis.estimator.interference
        or calls([analysis.formula.outcome], "lag")
    ):
        message = "`by_distance` cannot be used with a discontinuity, a spatial lag or a lagged outcome"
        raise invalid_study(message, "Remove it.", at)
    if analysis.estimator.hazards or analysis.formula.offsets:
        raise invalid_study(
            "`by_distance` cannot be used with `hazard` or an `offset()`: what is at risk is the site's, not a ring's",
            "Remove it, or analyse the outcome without them.",
            at,
        )


def _asked(plan: AnalysisPlan) -> bool:
    return plan.spec.section(ByDistance) is not None


def _run(plan: Plan, data: Data, found: "Estimate") -> "Addition":
    from studyspec.extensions.by_distance.step import effects_by_distance

    return effects_by_distance(plan, data, found.design.plan, outcome_sources(plan, found.design.plan))


def _parts() -> "Sequence[Part[Any]]":
    from studyspec.extensions.by_distance.report import PARTS

    return PARTS


METHOD = Method(
    analysis_keys=Keys,
    require_analysis=_require_pixels,
    analysis_steps=[AnalysisStep(_asked, _run)],
    parts=_parts,
)
