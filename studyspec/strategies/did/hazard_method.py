"""The estimator `hazard` of the strategy `did`."""

from dataclasses import replace
from typing import TYPE_CHECKING

from studyspec.errors import invalid_study
from studyspec.spec.adoption import require_key, settle_differences
from studyspec.spec.data import Data
from studyspec.spec.plan import AnalysisPlan, Estimator
from studyspec.strategies.did.settings import Did

if TYPE_CHECKING:
    import pandas as pd

    from studyspec.analysis.design import Design
    from studyspec.analysis.fit import Fit


def _fit(design: "Design") -> "Fit":
    from studyspec.strategies.did.hazard import fit

    return fit(design)


def hazard_key(plan: AnalysisPlan) -> str | None:
    """A key of `did` that is set, of those that only this estimator reads."""
    did = plan.spec.section(Did) or Did()
    return next((key for key in ("at_risk", "hazards") if getattr(did, key)), None)


def _settle(data: Data, plan: AnalysisPlan) -> AnalysisPlan:
    require_key(data, plan, "unit")
    did = plan.spec.section(Did) or Did()
    if did.changes == "between-means":
        raise invalid_study(
            "`hazard` follows each unit, so it takes no `changes`", at=plan.at("did", "changes")
        )
    if did.sensitivity:
        raise invalid_study(
            "`sensitivity` needs an event study that measures every effect from one base period",
            "Remove it. To see what the assumption is worth, compare with the other value of `did.hazards`.",
            plan.at("did", "sensitivity"),
        )
    did = did.model_copy(update={"hazards": did.hazards or "proportional"})
    return settle_differences(data, plan.with_keys(did=did))


def _complete(plan: AnalysisPlan, frame: "pd.DataFrame", design: "Design") -> "Design":
    from studyspec.strategies.did.risk import MAPPED

    return replace(design, extras={**design.extras, MAPPED: design.outcome})


HAZARD = Estimator(
    "hazard",
    "studyspec's own comparison of the hazards of loss, cohort by cohort",
    _fit,
    ("att",),
    settle=_settle,
    complete_design=_complete,
    corrections=("ppi",),
    binary=True,
    controls=False,
    hazards=True,
)
