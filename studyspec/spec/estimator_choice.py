"""Which estimator, estimand and correction an analysis gets, and the combinations that are refused."""

from collections.abc import Iterable
from dataclasses import replace

from studyspec.errors import in_words, invalid_study
from studyspec.spec.base import Settings
from studyspec.spec.plan import AnalysisPlan, Strategy
from studyspec.spec.syntax import Variable, show, variables


def settle_method(plan: AnalysisPlan, binary: bool | None) -> AnalysisPlan:
    """Fill in the estimator, estimand and correction, or refuse a combination that is not valid.

    It is called with ``binary=None`` before the data are seen, when the treatment is taken to be binary, and again
    once they show whether it is. Only then does an alias give way to the estimator that runs.
    """
    spec, strategy = plan.spec, plan.strategy
    name = spec.estimator or default_estimator(plan, binary is not False)
    if (estimator := strategy.estimator(name)) is None:
        raise invalid_study(
            f"`{name}` does not serve the strategy `{strategy}`",
            f"Under that strategy, use {_either(strategy.estimators)}.",
            plan.at("estimator"),
        )
    nonlinear = spec.family != "linear" and "coefficient" in estimator.estimands
    estimand = spec.estimand or ("coefficient" if nonlinear else estimator.estimands[0])
    if estimand not in estimator.estimands:
        others = [other for other in strategy.estimators if estimand in other.estimands]
        raise invalid_study(
            f"under `{strategy}`, `{estimator}` estimates {_either(estimator.estimands)}, not `{estimand}`",
            "They differ when the effect differs between units.\n"
            + (f"Use the estimator {_either(others)}." if others else "Change the estimand or the strategy."),
            plan.at("estimand"),
        )
    if spec.correction and spec.correction not in estimator.corrections:
        raise invalid_study(
            f"the correction `{spec.correction}` is not valid for `{estimator}`",
            f"Use {_either(estimator.corrections)}.",
            plan.at("correction"),
        )
    correction = (spec.correction or estimator.corrections[0]) if plan.corrected else None
    plan = replace(plan, estimator=estimator, estimand=estimand, correction=correction)
    if binary is False:
        _require_dose(plan)
    if binary is not None:
        require_keys(plan, [strategy])
    _require_terms(plan)
    if binary and estimator.for_arms and estimand in ("ate", "att"):
        return replace(plan, estimator=strategy.estimator(estimator.for_arms) or estimator)
    return plan


def default_estimator(plan: AnalysisPlan, binary: bool) -> str:
    """The estimator of an analysis that names none."""
    choose = plan.strategy.default_estimator
    return choose(plan, binary) if choose else plan.strategy.estimators[0].name


def _either(names: Iterable[object]) -> str:
    return in_words((f"`{name}`" for name in names), "or")


def _require_dose(plan: AnalysisPlan) -> None:
    """Refuse a treatment that is not 0 or 1, where two arms are needed."""
    treatment = show(plan.formula.treatment)
    comparison = f"Write a comparison, such as `I({plan.treatment} > 0)`"
    if plan.strategy.adoption and not plan.estimator.switching:
        ways = [f"`estimator: {other}`" for other in plan.strategy.estimators if other.switching]
        raise invalid_study(
            f"under `{plan.strategy}` the treatment is 0 or 1, but `{treatment}` has other values",
            f"{comparison}; or for a dose, use {in_words([*ways, '`strategy: panel`'], 'or')}.",
            plan.at("formula"),
        )
    if plan.estimator.binary or (plan.estimand == "att" and not plan.estimator.switching):
        needs = f"`{plan.estimator}`" if plan.estimator.binary else "`att`"
        able = [other for other in plan.strategy.estimators if not other.binary and other.fixed_effects]
        raise invalid_study(
            f"{needs} compares two arms, but `{treatment}` has values other than 0 and 1",
            f"{comparison}; or for a dose, use {_either(able[:2])}." if able else f"{comparison}.",
            plan.at("estimator" if plan.spec.estimator else "formula"),
        )
    for key, section in plan.spec:
        if isinstance(section, Settings) and section.needs_arms:
            raise invalid_study(
                f"`{key}` compares two arms, but `{treatment}` has values other than 0 and 1",
                f"{comparison}; or for a dose, an interaction in a `regression`.",
                plan.at(key),
            )


def require_keys(plan: AnalysisPlan, strategies: Iterable[Strategy]) -> None:
    """No setting is accepted and then ignored, of those that these strategies and their estimators read."""
    spec, estimator = plan.spec, plan.estimator

    def is_set(key: str) -> bool:
        return bool(getattr(spec, key) != type(spec).model_fields[key].get_default(call_default_factory=True))

    optional: set[str] = set()
    for strategy in strategies:
        optional.update(key for other in strategy.estimators for key in other.keys)
        for key in strategy.keys:
            if key not in plan.strategy.keys and is_set(key):
                raise invalid_study(
                    f"`{key}` describes {strategy.title}, and has no meaning under `{plan.strategy}`",
                    f"Add `strategy: {strategy}`.",
                    plan.at(key),
                )
    for key in filter(is_set, sorted(optional - set(estimator.keys))):
        readers = [other for other in plan.strategy.estimators if key in other.keys]
        raise invalid_study(
            f"`{estimator}` has no use for `{key}`",
            f"Remove it, or choose the estimator {_either(readers)}." if readers else "Remove it.",
            plan.at(key),
        )
    if spec.weights and not estimator.weights:
        raise invalid_study(f"`{estimator}` cannot use weights", "Remove them.", plan.at("weights"))


def _require_terms(plan: AnalysisPlan) -> None:
    formula, estimator, at = plan.formula, plan.estimator, plan.at("formula")
    if plan.proxies and not estimator.features:
        able = [other for other in plan.strategy.estimators if other.features]
        raise invalid_study(
            f"`{estimator}` cannot adjust for the image features of `{plan.proxies[0]}`",
            "Hundreds of features need a model that is cross-fitted.\n"
            + (f"Use the estimator {_either(able)}, or give" if able else "Give")
            + " the node `labels` or a `direct` measure.",
            plan.at("estimator") if plan.spec.estimator else at,
        )
    if formula.controls and not estimator.controls:
        raise invalid_study(f"`{estimator}` takes no controls", "Remove them, or change the estimator.", at)
    for term in () if plan.takes_interactions else formula.controls:
        if plan.treatment in variables(term) and not _is_factor_of_treatment(plan, term):
            raise invalid_study(
                f"the control `{show(term)}` involves the treatment, so `{estimator}` cannot hold it fixed"
                + (" without an instrument of its own" if plan.strategy.instrumented else ""),
                "Remove it. To see how the effect varies, add `heterogeneity: {by: [...]}`.",
                at,
            )


def _is_factor_of_treatment(plan: AnalysisPlan, term: object) -> bool:
    """Whether a control is a main effect, such as `treated` beside the treatment `treated:post`."""
    return isinstance(term, Variable) and len(variables(plan.formula.treatment)) > 1
