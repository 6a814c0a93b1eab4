"""How the effect differs between units."""

from collections.abc import Iterator

import numpy as np

from studyspec.estimators.regression.anderson_rubin import robust_interval
from studyspec.extensions.effects.report import other_scale, scores_citations, scores_sentences
from studyspec.extensions.heterogeneity.results import EffectHeterogeneity, ExtremeEffects
from studyspec.extensions.occlusion.picture import with_maps
from studyspec.report import wording
from studyspec.report.answer import effect_axis
from studyspec.report.blocks import (
    Assumption,
    Block,
    Citation,
    Context,
    Facts,
    Line,
    Paragraph,
    Part,
    Section,
    Step,
    Table,
)
from studyspec.report.figures import charts, maps
from studyspec.report.figures.charts import Rule, Series
from studyspec.wording import counted, listed

_MOST_DRAWN = 20
_META = Citation(
    "Künzel et al.",
    2019,
    "Metalearners for estimating heterogeneous treatment effects using machine learning",
    "Proceedings of the National Academy of Sciences",
)
_LEARNERS = {
    "dr": (
        "DR-learner",
        Citation(
            "Kennedy",
            2023,
            "Towards optimal doubly robust estimation of heterogeneous causal effects",
            "Electronic Journal of Statistics",
        ),
    ),
    "forest": (
        "causal forest",
        Citation("Athey et al.", 2019, "Generalized random forests", "Annals of Statistics"),
    ),
    "t": ("T-learner", _META),
    "x": ("X-learner", _META),
}
_SEQUENTIAL = Citation("Wager", 2024, "Sequential validation of treatment heterogeneity", "arXiv")
_CONFORMAL = Citation(
    "Lei and Candès",
    2021,
    "Conformal inference of counterfactuals and individual treatment effects",
    "Journal of the Royal Statistical Society B",
)


def section(value: EffectHeterogeneity, context: Context) -> Section:
    if value.learner == "refits":
        return _by_refits(value, context)
    by, axis = listed(value.by), f"Effect on {context.results.outcome}"
    blocks: list[Block | None] = [Paragraph(f"{_verdict(value, by)} {other_scale(context.plan)}".strip())]
    if value.varies:
        blocks += _where(context)
    if value.groups:
        blocks += _ranking(value, context, axis)
    for name, moderator in value.moderators.items():
        groups = {str(group.group): group for group in moderator.groups if group.is_estimated}
        caption = (
            f"The effect by `{name}`. Equal effects have a p-value of {wording.p_value(moderator.p_value)}."
        )
        if left_out := len(moderator.groups) - len(groups):
            caption += f" Left out for too few known outcomes in an arm: {counted(left_out, 'group')}."
        blocks.append(charts.intervals(groups, caption, x=axis) if groups else Paragraph(caption))
    blocks += [_harm(value, context), Facts(_facts(value, context))]
    statement = f"Effects that differ by {by} are described, not explained: changing a moderator need not change them."
    return Section(
        Step.ESTIMATION,
        "Who gains",
        blocks,
        assumptions=[Assumption(statement, "untestable")],
        methods=_methods(value, context),
        answer=_verdict(value, by),
        citations=_citations(value, context),
    )


def _by_refits(value: EffectHeterogeneity, context: Context) -> Section:
    result, blocks = context.results, list[Block | None]()
    whole = robust_interval(context.content.fits.estimates[context.plan.name]).stated()
    header = "Group", "Rows", "Effect", f"{wording.level(result.level)} interval", "Note"
    for name, moderator in value.moderators.items():
        groups = {f"{name}: {group.group}": group for group in moderator.groups if group.is_estimated}
        whose = "the same controls" if moderator.controls == "shared" else "its own controls"
        caption = f"The effect by `{name}`, each group against {whose}."
        if moderator.p_value is not None:
            caption += f" Equal effects have a p-value of {wording.p_value(moderator.p_value)}."
        if 0 < len(groups) <= _MOST_DRAWN:
            axis = effect_axis(context)
            blocks.append(charts.intervals({"Pooled": whole, **groups}, caption, x=axis, emphasis="Pooled"))
        rows = [(x.group, x.n, wording.estimate(x), wording.bounds(x), x.note) for x in moderator.groups]
        pooled = "Pooled", result.n, wording.estimate(whole), wording.bounds(whole), None
        shown = len(header) if any(group.note for group in moderator.groups) else -1
        blocks.append(Table(header[:shown], [row[:shown] for row in (pooled, *rows)], caption))
    by, p_value = listed(value.by), wording.p_value(value.p_value)
    if value.p_value is None:
        answer = f"Too few groups of {by} have an estimate for their effects to be compared."
    else:
        verdict = "The effect differs" if value.varies else "There is no clear sign that the effect differs"
        answer = f"{verdict} by {by}: the p-value is {p_value}."
    return Section(
        Step.ESTIMATION,
        "Effects by group",
        [*blocks, _harm(value, context) if value.harmed else None],
        [
            Assumption(
                "The design's assumptions hold within each group, and not only on average.", "untestable"
            )
        ],
        f"The analysis was repeated for each group of {by}, and equal effects were tested by a Wald test.",
        answer=answer,
    )


def _methods(value: EffectHeterogeneity, context: Context) -> str:
    learner, source = _LEARNERS[value.learner]
    sentences = [
        f"Each unit's effect was predicted out of fold from {listed(value.by)} by the {learner} ({source})."
    ]
    if value.p_value is not None:
        sentences.append(
            f"Units were ranked into groups by models of earlier folds only ({_SEQUENTIAL}), and variation was "
            "tested by studyspec's own pooling of those ranks."
        )
    sentences += [
        scores_sentences(context.plan, value.unsupported),
        f"Intervals for individual effects are conformal ({_CONFORMAL}).",
    ]
    return " ".join(sentences)


def _citations(value: EffectHeterogeneity, context: Context) -> list[Citation]:
    sequential = [] if value.p_value is None else [_SEQUENTIAL]
    return [_LEARNERS[value.learner][1], *sequential, *scores_citations(context.plan), _CONFORMAL]


def _verdict(value: EffectHeterogeneity, by: str) -> str:
    if value.p_value is None:
        return "There are too few units or clusters to learn effects from some and test them on others."
    evidence = f"on held-out units, the p-value is {wording.p_value(value.p_value)}"
    if value.varies:
        return f"The effect varies with {by}, taken together: {evidence}."
    return (
        f"There is no clear sign that the effect varies with {by}: {evidence}. No map is drawn, because it could "
        "show only noise. The effect may still vary by less than this study can detect."
    )


def _where(context: Context) -> list[Block | None]:
    effects = context.content.units[f"{context.analysis}_cate"].to_numpy(float)
    places = context.content.fits.data.sample.places
    blocks: list[Block | None] = [
        maps.area_map(places, effects, "The predicted effect, out of fold.", centre=0)
    ]
    if extremes := context.picture(ExtremeEffects):
        caption = "The patches with the highest predicted effects (first row) and the lowest."
        blocks += with_maps(
            extremes.patches,
            [wording.number(effect, 2) for effect in extremes.effects],
            caption,
            "the effect",
        )
    return blocks


def _ranking(value: EffectHeterogeneity, context: Context, axis: str) -> list[Block | None]:
    count, average = len(value.groups), value.targeting[-1]
    ends: dict[int | str, str] = {1: " (lowest)", count: " (highest)"}
    groups = {
        f"Group {group.group}{ends.get(group.group, '')}": group
        for group in value.groups
        if group.is_estimated
    }
    if not groups or not average.is_estimated:
        return [
            Paragraph("The groups have too few known outcomes in each arm for their effects to be estimated.")
        ]
    points = [point for point in value.targeting if point.is_estimated]
    share, estimate, low, high = np.array(
        [(point.share, point.estimate, point.conf_low, point.conf_high) for point in points]
    ).T
    level = wording.level(context.results.level)
    return [
        charts.intervals(
            groups,
            f"The estimated effect in {count} equal groups, ranked by predicted effect. Units that only trained the "
            "ranking are in none.",
            x=axis,
        ),
        charts.plot(
            [Series(100 * share, estimate, low=low, high=high)],
            f"Targeting: the mean effect among those predicted to gain most, with {level} intervals for each point.",
            x="% of units treated",
            y=axis,
            rules=[Rule(y=average.estimate, label="all who were ranked")],
        ),
    ]


def _harm(value: EffectHeterogeneity, context: Context) -> Block:
    if not value.harmed:
        return Paragraph("No group's estimated effect is harmful.")
    rows = [
        (
            group.group,
            group.n,
            wording.estimate(group),
            wording.bounds(group),
            "clear" if group.clear else "possible",
        )
        for group in value.harmed
    ]
    header = ("Group", "Rows", "Effect", f"{wording.level(context.results.level)} interval", "Harm")
    return Table(
        header, rows, "Groups that may be harmed. Clear harm allows for the number of groups examined."
    )


def _facts(value: EffectHeterogeneity, context: Context) -> dict[str, str]:
    facts, each = {}, value.individual
    assert each is not None
    if policy := value.policy:
        facts["Units predicted to gain, net of cost"] = wording.percent(policy.share_treated)
        for whom, gain in (("all", policy.against_treating_all), ("none", policy.against_treating_none)):
            if gain.is_estimated:
                facts[f"Mean gain from treating only those, against treating {whom}"] = wording.with_bounds(
                    gain
                )
    width = f"{wording.number(each.median_width)} wide" if np.isfinite(each.median_width) else "unbounded"
    facts[f"{wording.level(context.results.level)} intervals for single units"] = (
        f"typically {width}; of {each.n:,}, {each.above_zero:,} lie above zero and {each.below_zero:,} below"
    )
    return facts


def lines(value: EffectHeterogeneity, context: Context) -> Iterator[Line]:
    if value.p_value is not None:
        verdict = "varies" if value.varies else "does not clearly vary"
        yield f"the effect {verdict} with {', '.join(value.by)} (p = {value.p_value:.2g})"
    for name, moderator in value.moderators.items() if value.learner == "refits" else ():
        if len(moderator.groups) <= _MOST_DRAWN:
            yield from ((f"{name}: {group.group}", group) for group in moderator.groups if group.is_estimated)


PARTS = (Part(EffectHeterogeneity, section, "analysis", lines),)
