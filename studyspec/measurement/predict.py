"""A node that is measured with error: its value in every row, and what its labels say of them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal

import numpy as np

from studyspec.errors import invalid_data
from studyspec.measurement import accuracy
from studyspec.measurement.assess import Assessment, assess, hot_spots, mapped_areas, set_fields
from studyspec.measurement.cases import Cases
from studyspec.measurement.records import Assessed, Pairs, Prediction
from studyspec.measurement.train import by_image, main_folds, train
from studyspec.results.measurements import MeasuredNode, NodeAssessment
from studyspec.seeds import stream
from studyspec.spec.nodes import Node

_LEVEL = 0.95


def predict_node(
    name: str,
    node: Node,
    cases: Cases,
    source: np.ndarray | Mapping[str, np.ndarray],
    *,
    seed: int,
    polygons: np.ndarray | None = None,
) -> Prediction:
    """``source`` is (n,) values that were supplied or read off the pixels, or named (n, p) features to train on.

    A row with a gap in its source gets no value. Errors name their place relative to the node's `indirect`.
    """
    spec, size = node.indirect, int(cases.own.sum())
    parts = list(source.values()) if isinstance(source, Mapping) else [source[:, None]]
    usable = np.logical_and.reduce([~np.isnan(part).any(axis=1) for part in parts])
    usable &= cases.own | cases.labelled
    rows, cases = np.flatnonzero(usable[:size]), cases.keep(usable)
    if not len(rows) or not cases.labelled.any():
        raise invalid_data(
            f"`{name}` could be measured in {len(rows):,} rows, and {int(cases.labelled.sum())} have a label",
            "Labels are of use only in rows that also have imagery, features or a prediction.",
        )
    level = spec.level if spec else _LEVEL
    features = source if isinstance(source, Mapping) else {}
    sets = {key: part if usable.all() else part[usable] for key, part in features.items()}
    rng = stream(seed, "measurement folds")
    folds = main_folds(by_image(cases, sets.values(), spec.folds), spec.folds, rng) if spec else None
    if isinstance(source, Mapping):
        assert spec is not None and folds is not None
        predicted, inputs, found = train(spec, sets, cases, folds, seed)
    else:
        inputs = None
        predicted = (
            np.eye(len(cases.classes))[source[usable].astype(int)]
            if cases.kind == "classes"
            else source[usable]
        )
        found = Assessment(
            NodeAssessment(**set_fields(accuracy.side_by_side({"supplied": predicted}, cases)))
        )
    further = mapped_areas(predicted, cases, node, level)
    if len(rows) < size:
        note = f"It could not be measured in {size - len(rows):,} of the {size:,} rows."
        further |= Assessment(NodeAssessment(notes=(note,)))
    if spec and spec.lisa:
        further |= hot_spots(predicted, cases, None if polygons is None else polygons[rows], spec.lisa, seed)

    values, per_class = _as_values(predicted, cases, trained=isinstance(source, Mapping))
    found = Assessment(columns=per_class) | found
    described = partial(
        _summary, cases, "trained" if isinstance(source, Mapping) else "supplied" if spec else "direct"
    )
    placed, errors = partial(_in_sample, rows, size), partial(assess, predicted, cases, folds, level, inputs)
    others = ~cases.own
    paired = others.any() and cases.kind != "classes"
    elsewhere = Pairs(cases.truth[others], values[others], cases.layout.take(others)) if paired else None
    assessed = partial(_assessed, found, errors, further, described, placed)
    return Prediction(placed(values), described(found.summary), assessed, elsewhere)


def _assessed(
    first: Assessment,
    errors: Callable[[], Assessment],
    last: Assessment,
    described: Callable[[NodeAssessment], MeasuredNode],
    placed: Callable[[np.ndarray], np.ndarray],
) -> Assessed:
    found = first | errors() | last
    keys = sorted(found.columns, key=lambda key: key not in ("low", "high"))
    return Assessed(described(found.summary), {key: placed(found.columns[key]) for key in keys})


def _in_sample(rows: np.ndarray, size: int, values: np.ndarray) -> np.ndarray:
    """The values of the cases, whose first are those ``rows`` of the sample, for each of its rows."""
    if len(rows) == size:
        return values[:size]
    whole = np.full(size, None if values.dtype == object else np.nan, dtype=values.dtype)
    whole[rows] = values[: len(rows)]
    return whole


def _as_values(
    predicted: np.ndarray, cases: Cases, trained: bool
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """A node of classes holds the likeliest one's number, or for named classes its position."""
    if cases.kind != "classes":
        return predicted, {}
    best, labels = predicted.argmax(axis=1), np.array(cases.classes, dtype=object)
    columns = {f"p_{label}": predicted[:, code] for code, label in enumerate(labels) if trained}
    if isinstance(labels[0], str):
        return best.astype(float), {"class": labels[best], **columns}
    return labels[best].astype(float), columns


def _summary(
    cases: Cases, source: Literal["trained", "supplied", "direct"], found: NodeAssessment
) -> MeasuredNode:
    fields = set_fields(found)
    if found.r2 is not None:  # scripts may count on these two, which are null where no such folds were made
        fields["r2"] = {"random": np.nan, "spatial": np.nan} | found.r2
    if not cases.own.all():
        fields["labels_elsewhere"] = (~cases.own).sum()
    if cases.classes:
        fields["classes"] = cases.classes
    return MeasuredNode(
        source=source, kind=cases.kind, rows=cases.own.sum(), labels=cases.labelled.sum(), **fields
    )
