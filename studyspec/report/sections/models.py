"""Step 7: how well each node is predicted, judged on labels that its model never saw."""

import math
from collections.abc import Iterator

import numpy as np

from studyspec.report import citations, glossary, wording
from studyspec.report.blocks import (
    Assumption,
    Block,
    Citation,
    Context,
    Facts,
    Figure,
    Paragraph,
    Section,
    Step,
    Table,
)
from studyspec.report.content import Content
from studyspec.report.figures import charts
from studyspec.report.figures.charts import Rule, Series
from studyspec.report.figures.maps import area_map
from studyspec.report.sections import model_extras
from studyspec.results.measurements import MeasuredNode
from studyspec.stats.ranks import mid_ranks
from studyspec.wording import counted


def sections(content: Content) -> Iterator[Section]:
    for name, summary in content.results.measurements.items():
        if not summary.labels:
            text = "It has no labels, so its accuracy is unknown."
            yield Section(
                Step.MODELS, f"`{name}`", [Paragraph(text, caution=True), _map(content, name, summary)]
            )
            continue
        blocks = [
            Facts(_facts(summary)),
            _validation(summary),
            _against_labels(content, name, summary),
            _map(content, name, summary),
            _groups(summary),
            *(Paragraph(note, caution=True) for note in summary.notes),
        ]
        methods, cited = _methods(name, summary)
        yield Section(Step.MODELS, f"`{name}`", blocks, _assumptions(name, summary), methods, cited)
        yield from model_extras.sections(Context(content), name, summary)


def _facts(summary: MeasuredNode) -> dict[str, str]:
    facts = {"Labels": counted(summary.labels, "label") + f" for {counted(summary.rows, 'row')}"}
    if elsewhere := summary.labels_elsewhere:
        facts["Labels"] += f", {elsewhere:,} of them from other places"
    if summary.model:
        source = "pixels" if summary.model == "cnn" else counted(summary.features or 0, "feature")
        facts["Model"] = f"{glossary.MODELS[summary.model]} on {source}, tuned inside each fold"
    if (line := summary.calibration) and not math.isnan(line.slope):
        facts["Calibration slope"] = f"{line.slope:.2f}, of label on prediction"
    if line and not math.isnan(line.shrinkage):
        facts["Shrinkage"] = f"a true difference of 1 shows in the predictions as {line.shrinkage:.2f}"
    if conformal := summary.conformal:
        size = f"{wording.number(conformal.size)} {'wide' if summary.kind == 'continuous' else 'classes'}"
        facts["One row's interval" if summary.kind == "continuous" else "One row's set"] = (
            f"{wording.level(conformal.level)} conformal, {size} on average, calibrated "
            f"{conformal.calibrated}; {wording.percent(conformal.coverage, 1)} of held-out labels are "
            "inside; it is no interval for an effect"
        )
    if moran := summary.moran:
        facts["Errors in space"] = f"Moran's I is {moran.i:.2f} (p {wording.p_equals(moran.p_value)})"
    if area := summary.applicability:
        facts["Applicability"] = (
            f"{wording.percent(area.outside, 1)} of the unlabelled rows look unlike any training row, against "
            f"{wording.percent(area.usual, 1)} of held-out labelled ones"
        )
    return facts


def _validation(summary: MeasuredNode) -> Table:
    titles = {"r2": "R²", "rmse": "RMSE", "accuracy": "Accuracy"}
    scores = model_extras.held_out_scores(summary)
    # R² lists folds that were not made, and comes first.
    schemes = list(scores.values())[-1]
    rows = [
        (
            wording.sentence(glossary.HELD_OUT[scheme]).rstrip("."),
            *(model_extras.score(key, by_scheme[scheme]) for key, by_scheme in scores.items()),
        )
        for scheme in schemes
    ]
    caption = "Each pools the held-out predictions. The lower rows are the better guide to new places."
    return Table(("Judged", *(titles[key] for key in scores)), rows, caption if len(rows) > 1 else "")


def _groups(summary: MeasuredNode) -> Table | None:
    columns = {
        "labels": "Labels",
        "bias": "Mean error",
        "rmse": "RMSE",
        "accuracy": "Accuracy",
        "coverage": "Covered",
    }
    groups = [(kind, group) for kind, members in summary.groups.items() for group in members]
    groups = [(kind, group) for kind, group in groups if group.labels or kind != "period"]
    if not groups:
        return None
    scale = max(np.nan_to_num(group.rmse) for _, group in groups)
    keys = [key for key in columns if not all(math.isnan(getattr(group, key)) for _, group in groups)]
    rows = [
        (
            f"{glossary.plain(kind)}: {group.group}",
            *(model_extras.score(key, getattr(group, key), scale) for key in keys),
        )
        for kind, group in groups
    ]
    caption = "Error is prediction less label. Covered is the share of held-out labels inside their conformal interval."
    return Table(("Error by group", *(columns[key] for key in keys)), rows, caption)


def _against_labels(content: Content, name: str, summary: MeasuredNode) -> Figure | None:
    measured = content.fits.data.measured
    if name not in measured.labels or summary.kind == "classes":
        return None
    truth, predicted = measured.labels[name].values, measured.predictions[name].values
    known = np.isfinite(truth + predicted)
    truth, predicted = truth[known], predicted[known]
    if summary.kind == "continuous" and known.any():
        series = Series(truth, predicted, mark="points")
        caption = "Values against their labels. The dashed line is where they agree."
        return charts.plot([series], caption, x="Label", y="Prediction", rules=[Rule()])
    if len(np.unique(predicted)) < 10:
        return None
    tenth = np.floor(10 * mid_ranks(predicted))
    means = [[values[tenth == each].mean() for each in np.unique(tenth)] for values in (predicted, truth)]
    caption = (
        "Reliability: each point is about a tenth of the labelled rows, with equal predictions together."
    )
    series = Series(means[0], means[1], mark="points")
    return charts.plot([series], caption, x="Predicted probability", y="Share labelled 1", rules=[Rule()])


def _map(content: Content, name: str, summary: MeasuredNode) -> Block | None:
    data = content.fits.data
    values = data.measured.predictions[name].values
    if summary.source == "direct":
        return None
    if summary.kind == "classes":
        return model_extras.class_map(data.sample.places, values, summary.classes, name)
    return area_map(data.sample.places, values, f"The mean of `{name}`, as predicted.")


def _assumptions(name: str, summary: MeasuredNode) -> list[Assumption]:
    if not (area := summary.applicability):
        return []
    statement = f"The rows for which `{name}` is predicted resemble those that its model learnt from."
    evidence = f"{wording.percent(area.outside, 1)} are outside the area of applicability."
    return [Assumption(statement, "tested", evidence, "extrapolation")]


def _methods(name: str, summary: MeasuredNode) -> tuple[str, list[Citation]]:
    sentences, cited = [], []
    if summary.model:
        sentences.append(
            f"`{name}` was predicted by {glossary.MODELS[summary.model]} from "
            f"{counted(summary.labels, 'label')}, each row by a model that was trained and tuned without "
            "its fold."
        )
    if conformal := summary.conformal:
        cited.append(citations.CONFORMAL)
        sentences.append(
            f"Conformal prediction for single values of `{name}` ({citations.CONFORMAL}) was calibrated "
            f"{conformal.calibrated}."
        )
    if summary.applicability:
        cited.append(citations.APPLICABILITY)
        sentences.append(
            f"Extrapolation was judged by the area of applicability ({citations.APPLICABILITY})."
        )
    return " ".join(sentences), cited
