"""Giving every node its values: from columns, from pixels, and from models."""

from collections.abc import Collection
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from studyspec import progress
from studyspec.data.derive import derive
from studyspec.data.sample import Sample
from studyspec.data.values import column
from studyspec.imagery.readings import Readings
from studyspec.measurement.columns import feature_matrix, matching
from studyspec.measurement.erasure import erase
from studyspec.measurement.records import Labels, Measurements
from studyspec.spec.plan import Plan
from studyspec.stats.layout import Layout


def measure(
    plan: Plan,
    sample: Sample,
    *,
    hidden: Collection[str] = (),
    scheduler: str | None = None,
    like: Sample | None = None,
) -> Measurements:
    """The ``hidden`` nodes, the outcomes of a blind run, are not measured: they are 1 in every row.

    With ``like``, the encoders are those fitted to that sample, so that the features of the two compare.
    """
    nodes = {name: node for name, node in plan.nodes.items() if name not in hidden}
    readings = Readings()
    if from_pixels := [name for name, node in nodes.items() if node.reads_pixels]:
        from studyspec.imagery.read import read_imagery

        readings = read_imagery(plan, sample, from_pixels, scheduler=scheduler, like=like)
    table = sample.table
    renamed = {
        name: column(table, node.column, plan.node_at(name, "column"))
        for name, node in nodes.items()
        if node.column
    }
    read = {name: pd.Series(values, table.index, copy=False) for name, values in readings.values.items()}
    frame = table.assign(**renamed, **read, **{name: 1.0 for name in plan.nodes if name in hidden})
    frame, _ = derive(frame, plan, sample.waiting, ())
    sides = [coverage.side for coverage in readings.coverage.values()]
    lonlat = sample.places.lonlat if sample.places else None
    layout = Layout(sample.unit, sample.time, lonlat, reduce(np.fmax, sides) if sides else None)

    features, views = dict(readings.features), dict(readings.views)
    for name, node in nodes.items():
        if node.indirect and node.indirect.features:
            at = plan.node_at(name, "indirect", "features")
            features[name] = feature_matrix(table, matching(table, node.indirect.features, at), at)
        if node.indirect and node.indirect.erase:
            at = plan.node_at(name, "indirect", "erase")
            erased = [column(frame, other, at) for other in node.indirect.erase]
            features[name] = erase(features[name], erased, at)
            if name in views:
                views[name] = np.stack([erase(views[name][:, half], erased, at) for half in (0, 1)], axis=1)
    readings = replace(readings, views=views)
    measured = Measurements(frame, layout, readings, features)
    labelled = [name for name, node in sorted(nodes.items()) if node.labels or node.kind == "predicted"]
    if not labelled:
        return measured
    from studyspec.measurement.gather import predicted

    labels: dict[str, Labels] = {}
    predictions, values, inputs = {}, {}, readings.inputs
    for name in labelled:
        with progress.step(f"Predicting {name}"):
            predictions[name], own, files = predicted(plan, name, sample, measured)
        labels |= {name: own} if own else {}
        made, inputs = predictions[name], inputs + files
        named = made.summary.classes and isinstance(made.summary.classes[0], str)
        values[name] = made.assessed.columns["class"] if named else made.values
    return Measurements(
        frame.assign(**values), layout, replace(readings, inputs=inputs), features, predictions, labels
    )
