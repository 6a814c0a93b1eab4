"""The event study beside a two-way fixed-effects regression, which has none of its own."""

from dataclasses import replace
from functools import partial

import numpy as np

from studyspec.analysis.design import Design
from studyspec.analysis.differences import not_differenced
from studyspec.analysis.fit import Fit, Noise
from studyspec.errors import StudyError, invalid_data
from studyspec.estimators.regression.method import REGRESSION
from studyspec.results.record import Entries
from studyspec.spec.dependence import Conley, cluster_columns
from studyspec.stats.layout import compact, is_constant_within, linked
from studyspec.strategies.did import imputation
from studyspec.strategies.did.aggregation import Aggregation
from studyspec.strategies.did.event_study import aggregations
from studyspec.strategies.did.group_time import DidSample, two_by_twos
from studyspec.strategies.did.settings import Did


def fit(design: Design) -> Fit:
    found = REGRESSION.fit(design)
    # ATT(g, t) compares levels, and so says nothing of a model in which logarithms move in parallel.
    if design.cohorts is None or design.settings.family != "linear":
        return found
    if design.slopes:
        _refuse_sensitivity(design, f"the slopes of `{next(iter(design.slopes))}`")
        return found
    return replace(found, describe=partial(_event_study, design))


def _event_study(design: Design, noise: Noise | None) -> Entries:
    """That of the ATT(g, t), or of the imputation where their differences would leave a fixed effect in."""
    sample = DidSample(_with_whole_units(design) if DidSample(design).paired else design)
    if effect := not_differenced(design, sample.paired):
        _refuse_sensitivity(design, f"`{effect}`")
        try:
            describe = imputation.fit(sample.design).describe
        except StudyError:  # the untreated rows do not determine the fixed effects
            return {}
        assert describe is not None
        return describe(noise)
    aggregation = Aggregation(sample)
    for each in two_by_twos(sample):
        aggregation.add(each)
    return aggregations(aggregation, noise) if aggregation.effects else {}


def _refuse_sensitivity(design: Design, absorbed: str) -> None:
    if (design.settings.section(Did) or Did()).sensitivity:
        raise invalid_data(
            f"`sensitivity` needs effects that are measured from one base period, which cannot absorb {absorbed}",
            "For trends that differ by group, write the group as a control with `C()`, and use "
            "`estimator: callaway-santanna`.",
            design.at("did", "sensitivity"),
        )


def _with_whole_units(design: Design) -> Design:
    """Changes are taken within units, so Conley's `lags` are lifted, and clusters that share a unit are joined.

    That makes regions of region-years. It would make one cluster of the periods, whose shocks cancel from a
    comparison of changes, so the units take their place.
    """
    layout, dependence = design.layout, design.settings.dependence
    if isinstance(dependence, Conley):
        unlimited = dependence.model_copy(update={"lags": None})
        return design.changed(settings=design.settings.model_copy(update={"dependence": unlimited}))
    if layout.clusters is None or not cluster_columns(dependence):
        return design
    if all(is_constant_within(codes, layout.unit) for codes in layout.clusters.T):
        return design
    joined = [linked(layout.unit, codes) for codes in layout.clusters.T]
    clusters = np.column_stack([codes if codes.any() else compact(layout.unit) for codes in joined])
    return design.changed(layout=replace(layout, clusters=clusters, cache={}))
