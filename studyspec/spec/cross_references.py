"""Whether the parts of a study that name each other fit together."""

from collections.abc import Collection

from studyspec.errors import did_you_mean, invalid_study
from studyspec.findings import KeyPath
from studyspec.spec.expression import function_name
from studyspec.spec.formula import WHOLE_COLUMN
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.syntax import Variable, calls, show, variables


def _require(name: str | None, known: Collection[str], what: str, at: KeyPath) -> None:
    if name is not None and name not in known:
        listed = f"The study has: {', '.join(known)}." if known else ""
        raise invalid_study(f"there is no {what} `{name}`", did_you_mean(name, known) or listed, at)


def require_known_names(plan: Plan) -> None:
    study = plan.study
    for name, node in plan.nodes.items():
        _require(node.imagery, study.imagery, "imagery", plan.measure_at(name, "imagery"))
        for other in node.indirect.erase if node.indirect else ():
            if other in plan.nodes and plan.nodes[other].kind not in ("column", "direct"):
                raise invalid_study(
                    f"`{other}` cannot be erased, because its values are not observed",
                    "Erase a column or a `direct` node.",
                    plan.measure_at(name, "erase"),
                )
        source = node.indirect and node.indirect.predictions
        if source and source in plan.nodes and plan.nodes[source].direct:
            raise invalid_study(
                f"`predictions` names a column of the table, but `{source}` is read off the pixels",
                f"Put `labels`, `label_variance`, `misclassification` or `slope` under the `direct` of `{source}`, "
                "and use that node.",
                plan.measure_at(name, "predictions"),
            )
        if node.measure:
            _require(node.measure.weights, study.imagery, "imagery", plan.measure_at(name, "weights"))
    for key, entry in study.imagery.items():
        for shown in entry.shows:
            _require(shown, plan.nodes, "node", ("imagery", key, "shows"))
        for side in ("before", "after"):
            _require(getattr(entry.window, side, None), plan.nodes, "node", ("imagery", key, "window", side))
    for key, family in study.families.items():
        for member in family.analyses:
            _require(member, study.analyses, "analysis", ("families", key, "analyses"))
    location = study.data.location
    if location and (location.x is None) != (location.y is None):
        raise invalid_study("`location` needs both `x` and `y`", at=("data", "location"))


def require_usable_terms(plan: Plan, analysis: AnalysisPlan) -> None:
    formula, at = analysis.formula, analysis.at("formula")
    for name in formula.names:
        if plan.nodes[name].latent:
            raise invalid_study(
                f"`{name}` is latent, so a formula cannot use it", "Measure it, or leave it out.", at, name
            )
    compound = [term for term in formula.controls if not isinstance(term, Variable)]
    for name in (*variables(*compound, *formula.instruments), *formula.grouped_by):
        if plan.nodes[name].kind == "proxy":
            raise invalid_study(
                f"`{name}` is a set of image features, so it can only be a control on its own",
                "Give it `labels` to make it one predicted value.",
                at,
                name,
            )
    for call in calls((formula.outcome, *formula.right)):
        if call.function == "lag" and not (plan.study.data.unit and plan.study.data.time):
            raise invalid_study(f"`{show(call)}` needs a panel", "Give `unit` and `time` under `data`.", at)
        corrected = [name for name in variables(call) if name in analysis.corrected]
        if corrected and function_name(call) in WHOLE_COLUMN:
            raise invalid_study(
                f"`{show(call)}` takes values from other rows, where `{corrected[0]}` may have no label",
                "So its prediction error cannot be corrected. Transform the predictions and labels in the table.",
                at,
                corrected[0],
            )
    for name in formula.grouped_by:
        if name in analysis.corrected:
            raise invalid_study(f"the fixed effect `{name}` is predicted", "Use it as a control.", at, name)
