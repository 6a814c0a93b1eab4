"""Gathering, from the plan and the tables, what a node with labels is predicted from and judged by."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pandas as pd

from studyspec.data.sample import InputFile, Sample
from studyspec.data.values import codes, column, is_category, name_rows, numbers
from studyspec.errors import StudyError, invalid_data, invalid_study
from studyspec.findings import KeyPath
from studyspec.measurement import columns
from studyspec.measurement.cases import Cases, Grouping
from studyspec.measurement.external_training import (
    TrainingTable,
    read_training_table,
    with_training_predictions,
    with_training_rows,
    with_training_table,
)
from studyspec.measurement.predict import predict_node
from studyspec.measurement.records import Assessed, Labels, Measurements, Prediction
from studyspec.results.measurements import MeasuredNode
from studyspec.spec.dependence import cluster_columns
from studyspec.spec.nodes import Node
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.stats.layout import Layout, compact, is_constant_within, linked


def predicted(
    plan: Plan, name: str, sample: Sample, measured: Measurements
) -> tuple[Prediction, Labels | None, tuple[InputFile, ...]]:
    """The node's values and assessment, its labels within the sample, and any further file that was read."""
    node, table = plan.nodes[name], sample.table
    spec, at = node.indirect, plan.measure_at(name)
    supplied = measured.frame[name] if spec is None else None
    if spec and spec.predictions:
        supplied = column(table, spec.predictions, (*at, "predictions"))
        if not (node.labels or spec.training):
            values = columns.finite(table, spec.predictions, (*at, "predictions"))
            summary = MeasuredNode(source="supplied", labels=0)
            unknown = dict.fromkeys(("low", "high"), np.full(len(values), np.nan))
            return Prediction(values, summary, partial(Assessed, summary, unknown)), None, ()

    training = read_training_table(plan, name, sample) if spec and spec.training else None
    if spec and training and supplied is not None:
        supplied = with_training_predictions(supplied, training, (*at, "training"))
    given = [column(table, node.labels.column, (*at, "labels"))] if node.labels else []
    given += [training.labels] if training else []
    arrays, kind, classes = columns.label_values(given, supplied, node.categorical, (*at, "labels"))
    analyses = [analysis for _, analysis in sorted(plan.analyses.items()) if name in analysis.names]
    _require_numbers(name, classes, analyses)
    if analyses:
        _require_variation(np.concatenate(arrays[: len(given)]), (*at, "labels"), name)

    truth, probability = arrays[0] if node.labels else np.full(len(table), np.nan), None
    if node.labels and node.labels.probability:
        probability = columns.probabilities(table, node.labels.probability, (*at, "labels"))
    cases = Cases(
        truth,
        np.ones(len(truth)) if probability is None else 1 / probability,
        _layout(measured, analyses, node.imagery),
        np.ones(len(truth), dtype=bool),
        kind,
        classes,
        _groups(plan, name, sample, measured.frame, analyses, ~np.isnan(truth)),
        _training_columns(node, measured.frame, ~np.isnan(truth), at),
    )
    variance = cases.columns.get("label_variance")
    source: np.ndarray | dict[str, np.ndarray] = arrays[-1]
    if spec and supplied is None:
        source = _feature_sets(plan, name, measured, training)
    if spec and training:
        theirs = arrays[len(given) - 1]
        extra = _training_columns(node, training.table, ~np.isnan(theirs), (*at, "training"))
        cases = with_training_table(cases, training, theirs, extra, spec.regions)
    with _placed(name, at):
        polygons = sample.places.polygons if sample.places else None
        prediction = predict_node(name, node, cases, source, seed=plan.study.seed, polygons=polygons)
    if training:
        prediction = with_training_rows(prediction, training, source)
    if kind == "classes" and not isinstance(classes[0], str):
        truth = np.append(classes, np.nan)[np.nan_to_num(truth, nan=-1).astype(int)]
    return (
        prediction,
        Labels(truth, probability, variance) if node.labels else None,
        training.inputs if training else (),
    )


@contextmanager
def _placed(name: str, at: KeyPath) -> Iterator[None]:
    """Put the node, and its place in the study file, on the errors of code that knows neither."""
    try:
        yield
    except StudyError as error:
        raise StudyError(replace(item, at=(*at, *item.at), node=name) for item in error.findings) from None


def _require_numbers(name: str, classes: tuple[object, ...], analyses: list[AnalysisPlan]) -> None:
    if analyses and classes and isinstance(classes[0], str):
        raise invalid_study(
            f"`{name}` has named classes, such as `{classes[0]}`, so its error cannot be corrected in a formula",
            f'Derive a 0/1 label for the class that matters, such as `label == "{classes[0]}"`, and predict that.',
            analyses[0].at("formula"),
            name,
        )


def _require_variation(labels: np.ndarray, at: KeyPath, name: str) -> None:
    known = labels[~np.isnan(labels)]
    if len(known) > 1 and not np.ptp(known):
        raise invalid_data(
            f"all {len(known):,} labels of `{name}` have the same value",
            "They cannot show how the predictions err, so an interval would claim a certainty that it lacks.\n"
            "Label more rows. For a rare event, favour the likely ones and give `probability`.",
            at,
        )


def _layout(measured: Measurements, analyses: list[AnalysisPlan], imagery: str | None) -> Layout:
    """Folds keep whole the first clusters that an analysis of the node declares, and the units of a chip."""
    declared = (name for analysis in analyses for name in cluster_columns(analysis.spec.dependence))
    unit = measured.layout.unit
    groups = [own for own in measured.readings.chips([imagery]) if not is_constant_within(unit, own)]
    if (name := next(declared, None)) in measured.frame:
        clusters = codes(measured.frame[name])
        groups.append(np.where(clusters < 0, clusters.max() + 1 + unit, clusters))
    return replace(measured.layout, clusters=reduce(linked, groups)[:, None]) if groups else measured.layout


def _groups(
    plan: Plan,
    name: str,
    sample: Sample,
    frame: pd.DataFrame,
    analyses: list[AnalysisPlan],
    labelled: np.ndarray,
) -> dict[str, Grouping]:
    groups: dict[str, Grouping] = {}
    spec = plan.nodes[name].measure
    known = [item.treatment for item in analyses if not plan.nodes[item.treatment].indirect]
    treatment = next((other for other in known if other != name and other in frame), None)
    if treatment and not is_category(frame[treatment]):
        groups |= columns.treatment_groups(numbers(frame[treatment], plan.node_at(treatment)))
    if sample.time is not None and sample.periods is not None:
        groups["period"] = Grouping(
            compact(sample.time),
            tuple(str(period).removesuffix(" 00:00:00") for period in sample.periods.dropna()),
        )
    if spec and spec.regions:
        at = plan.measure_at(name, "regions")
        groups["region"] = columns.grouping(column(frame, spec.regions, at))
        if (blank := labelled & (groups["region"].codes < 0)).any():
            hint = "Every labelled row needs its region."
            raise invalid_data(f"`{spec.regions}` is empty in {name_rows(frame.index, blank)}", hint, at)
    return groups


def _training_columns(
    node: Node, table: pd.DataFrame, labelled: np.ndarray, at: KeyPath
) -> dict[str, np.ndarray]:
    found, spec = {}, node.indirect
    if node.measure and (variance := node.measure.label_variance) is not None:
        place, positive = (*at, "label_variance"), bool(spec and spec.model == "fay-herriot")
        found["label_variance"] = columns.variances(table, variance, labelled, place, positive)
    if spec and spec.debias and spec.debias.adversary:
        names = (spec.debias.adversary, *sorted(spec.debias.given))
        values = np.column_stack([columns.complete(table, name, labelled, (*at, "debias")) for name in names])
        found |= {"adversary": values[:, 0], "given": values[:, 1:]}
    return found


def _feature_sets(
    plan: Plan, name: str, measured: Measurements, training: TrainingTable | None
) -> dict[str, np.ndarray]:
    """The node's own features and then each further set, for the sample and then any other places."""
    node, at = plan.nodes[name], plan.node_at(name, "indirect")
    spec = node.indirect
    assert spec is not None
    sets = {}
    for key, patterns in {"features": spec.features, **dict(sorted(spec.extra_features.items()))}.items():
        place = (*at, "features") if key == "features" else (*at, "extra_features", key)
        names = columns.matching(measured.frame, patterns, place) if patterns else []
        if node.labels and node.labels.column in names:
            raise invalid_study(
                f"the labels `{node.labels.column}` are among the features of `{name}`",
                "The model would be handed its answer. Narrow the pattern.",
                place,
            )
        sets[key] = columns.feature_matrix(measured.frame, names, place) if names else measured.features[name]
        if training:
            theirs = (
                columns.feature_matrix(training.table, names, (*at, "training"))
                if names
                else training.features
            )
            assert theirs is not None
            sets[key] = np.vstack([sets[key], theirs])
    return sets
