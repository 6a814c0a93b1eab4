"""How the report describes the doubly robust scores."""

from studyspec.spec.claims import Citation
from studyspec.spec.plan import AnalysisPlan
from studyspec.wording import counted

_CALIBRATION = Citation(
    "Deville and Särndal",
    1992,
    "Calibration estimators in survey sampling",
    "Journal of the American Statistical Association",
)


def scores_sentences(plan: AnalysisPlan, unsupported: int) -> str:
    """For the methods paragraph. ``unsupported`` rows were left out for lack of overlap."""
    if plan.strategy.randomized:
        return "Mean effects are weighted means of doubly robust scores, with the design's propensity score."
    text = (
        "Mean effects came from studyspec's own doubly robust scores, with clipped propensity scores and with "
        f"weights calibrated to balance the outcome regression's terms ({_CALIBRATION})."
    )
    if unsupported:
        text += f" They leave out {counted(unsupported, 'row')} for lack of overlap."
    return text


def other_scale(plan: AnalysisPlan) -> str:
    """A sentence for where the headline is a logit or Poisson coefficient, which scores are not."""
    if plan.spec.family == "linear":
        return ""
    return f"Unlike the `{plan.spec.family}` coefficient, these effects are differences in `{plan.outcome}` itself."


def scores_citations(plan: AnalysisPlan) -> list[Citation]:
    return [] if plan.strategy.randomized else [_CALIBRATION]
