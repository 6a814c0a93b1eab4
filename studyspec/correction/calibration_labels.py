"""The sets of labels that a calibration line can be fitted to, and what the line holds fixed in each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.rows import with_clusters
from studyspec.analysis.terms import term_values
from studyspec.data.values import codes, is_number, numbers
from studyspec.measurement import columns
from studyspec.measurement.records import Labels
from studyspec.spec.dependence import Cluster, Dependence, cluster_columns
from studyspec.spec.expression import parse_expression
from studyspec.spec.syntax import Tree, Variable, variables
from studyspec.stats.layout import Layout, as_columns, compact, group_means

FEWEST_LABELS = 10
_SPARE_LABELS = 30
"""A control or a fixed effect is held fixed in the calibration if this many labels are left over."""
_FEWEST_INFERRED = 5
"""Fewer groups than this say too little of their spread to be taken for regions unasked."""

Source = Literal["analysis", "table", "training"]


@dataclass(frozen=True)
class Regions:
    column: str
    codes: np.ndarray
    """Of each label, without gaps."""
    unseen: float
    """The sum of the squared shares of the analysis's rows that lie in each other region."""

    def __len__(self) -> int:
        return int(self.codes.max()) + 1


@dataclass(frozen=True)
class LabelSet:
    """Labels beside their predictions, on the scale of the formula's outcome. Arrays have one entry for each."""

    source: Source
    predicted: np.ndarray
    truth: np.ndarray
    untransformed: tuple[np.ndarray, np.ndarray]
    """The node's own predictions and labels, such as classes."""
    weights: np.ndarray
    """Inverse labelling probabilities, with mean one."""
    variance: np.ndarray | None
    """Of each label's own error, where that is declared."""
    instrument: np.ndarray | None
    """A second measure of the truth."""
    treatment: np.ndarray | None
    """None where these rows cannot repeat the analysis's comparison."""
    controls: np.ndarray
    fixed_effects: np.ndarray
    held_fixed: tuple[str, ...]
    not_held: tuple[str, ...]
    """The fixed effects and controls that these labels have, but cannot afford."""
    layout: Layout
    dependence: Dependence
    regions: Regions | None
    """Where the line is carried to regions that have no labels."""

    def __len__(self) -> int:
        return len(self.truth)


def calibration_rows(design: AnalysisDesign) -> tuple[pd.DataFrame, np.ndarray, Layout]:
    """The whole sample, whatever the analysis keeps, with its labels; or if it has none, the `training` table."""
    measured, node = design.rows.measured, design.plan.outcome
    if node not in measured.labels and (training := _training(design)):
        return training[0], training[1].values, training[2]
    labels = measured.labels.get(node, Labels(np.full(len(measured.frame), np.nan)))
    return measured.frame, labels.values, measured.layout


def label_sets(design: AnalysisDesign) -> Iterator[LabelSet]:
    """Nearest first: those of the analysis's rows, of the whole table, and of the `training` table."""
    rows, node = design.rows, design.plan.outcome
    if node in rows.labels:
        own, every = rows.labels[node], rows.measured.labels[node]
        yield from _label_set(design, "analysis", rows.frame, own, rows.layout)
        if np.isfinite(every.values).sum() > np.isfinite(own.values).sum():
            yield from _label_set(design, "table", rows.measured.frame, every, rows.measured.layout)
    if training := _training(design):
        yield from _label_set(design, "training", *training)


def _training(design: AnalysisDesign) -> tuple[pd.DataFrame, Labels, Layout] | None:
    node, predictions = design.plan.outcome, design.rows.measured.predictions
    pairs, spec = (
        predictions[node].elsewhere if node in predictions else None,
        design.plan.nodes[node].indirect,
    )
    if pairs is None or spec is None:
        return None
    table, variance = pairs.table.assign(**{node: pairs.predicted}), None
    if spec.label_variance is not None:
        variance = columns.variances(table, spec.label_variance, np.ones(len(table), bool), (), False)
    return table, Labels(pairs.truth, variance=variance), pairs.layout


def _label_set(
    design: AnalysisDesign, source: Source, frame: pd.DataFrame, labels: Labels, layout: Layout
) -> Iterator[LabelSet]:
    """Nothing, if too few rows have both a label and a prediction, or their labels are all equal."""
    plan, node = design.plan, design.plan.outcome
    spec, at = plan.nodes[node].measure, plan.at("formula")

    def outcome(values: np.ndarray) -> np.ndarray:
        return term_values(plan.formula.outcome, frame.assign(**{node: values}), at, missing=True)

    predicted, truth = _values(design, plan.formula.outcome, frame), outcome(labels.values)
    usable = np.isfinite(predicted) & np.isfinite(truth)
    instrument = variance = None
    if spec and spec.label_instrument:
        place = ("nodes", node, spec.key, "label_instrument")
        instrument = columns.finite(frame, spec.label_instrument, place)
        usable &= np.isfinite(instrument)
    if usable.sum() < FEWEST_LABELS or not np.ptp(truth[usable]):
        return
    if labels.variance is not None:
        variance = labels.variance
        if not isinstance(plan.formula.outcome, Variable):  # by the delta method
            step = 1e-6 * np.nanstd(labels.values)
            variance = variance * ((outcome(labels.values + step) - truth) / step) ** 2
    treatment = _treatment(design, source, frame)
    groups, controls, whole = _adjusters(design, source, frame, layout, treatment, usable)
    regions = _regions(design, source, frame, usable)
    if regions is not None:
        groups = {regions.column: regions.codes} | groups
    effects, kept, held_fixed, not_held = _held(groups, controls, truth[usable])
    # Cohorts stand in for units that are too many.
    held_all = all(
        name in groups and "cohort" in groups and np.array_equal(groups[name], groups.get("unit", ()))
        for name in not_held
    )
    # Labels that were drawn by their prediction would otherwise give too steep or too flat a line.
    weights = np.ones(usable.sum()) if labels.probability is None else 1 / labels.probability[usable]
    comparable = treatment is not None and whole and held_all and np.isfinite(treatment[usable]).all()
    yield LabelSet(
        source,
        predicted[usable],
        truth[usable],
        (numbers(frame[node])[usable], labels.values[usable]),
        weights / weights.mean(),
        None if variance is None else variance[usable],
        None if instrument is None else instrument[usable],
        treatment[usable] if comparable and treatment is not None else None,
        kept,
        effects,
        held_fixed,
        not_held,
        *_dependence(design, frame[usable], layout.take(usable), regions),
        regions,
    )


def _values(design: AnalysisDesign, term: Tree, frame: pd.DataFrame) -> np.ndarray:
    return term_values(term, frame, design.plan.at("formula"), missing=True)


def _treatment(design: AnalysisDesign, source: Source, frame: pd.DataFrame) -> np.ndarray | None:
    """None where it is unknown, or where a placebo stands in for the treatment or the outcome that the labels saw."""
    formula, rows = design.plan.formula, design.rows

    def unchanged(values: np.ndarray, term: Tree, table: pd.DataFrame) -> bool:
        declared = _values(design, term, table)
        return bool(((values == declared) | np.isnan(declared)).all())

    if not unchanged(design.outcome, formula.outcome, rows.frame):
        return None
    if source == "analysis":
        return design.treatment
    names = variables(formula.treatment)
    if not all(
        name in each and is_number(each[name]) for name in names for each in (frame, rows.measured.frame)
    ):
        return None
    if not unchanged(design.treatment, formula.treatment, rows.measured.frame.iloc[rows.positions]):
        return None
    return _values(design, formula.treatment, frame)


def _adjusters(
    design: AnalysisDesign,
    source: Source,
    frame: pd.DataFrame,
    layout: Layout,
    treatment: np.ndarray | None,
    usable: np.ndarray,
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], bool]:
    """The analysis's fixed effects and controls in the labelled rows, by name, and whether none is lacking there."""
    plan, labelled = design.plan, frame[usable]
    complete = {name for name in labelled if not labelled[name].hasnans}
    written = sorted(plan.formula.fixed_effects)
    groups = {
        "^".join(effect): codes(*(labelled[part] for part in effect))
        for effect in written
        if set(effect) <= complete
    }
    whole = len(groups) == len(written)
    if source == "analysis":
        groups |= {name: compact(group[usable]) for name, group in design.written_effects.items()}
        controls = dict(zip(design.control_names, design.controls[usable].T, strict=True))
    else:
        controls = {}
        for name in sorted(set(plan.adjusted_for) - set(variables(plan.formula.outcome)) - set(plan.proxies)):
            if name in complete and not is_number(labelled[name]):
                groups[name] = codes(labelled[name])
            elif name in complete and np.isfinite(values := numbers(labelled[name])).all():
                controls[name] = values
            else:
                whole = False
    if plan.strategy.adoption and layout.time is None:
        whole = False
    elif plan.strategy.adoption and layout.time is not None:
        groups["period"] = compact(layout.time[usable])
        if source == "analysis" and design.cohorts is not None:
            groups["cohort"] = compact(design.cohorts.codes[usable])
        elif treatment is not None:
            starts = (
                pd.Series(np.where(treatment > 0, layout.time, np.inf)).groupby(layout.unit).transform("min")
            )
            groups["cohort"] = codes(starts[usable])
        groups["unit"] = compact(layout.unit[usable])
    return groups, controls, whole


def _held(
    groups: dict[str, np.ndarray], controls: dict[str, np.ndarray], truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...], tuple[str, ...]]:
    """Those that the labels can afford: (n, q) codes, (n, k) controls, their names, and the names of the rest.

    Predictions often follow changes less well than they follow levels.
    """
    spare, rest = len(truth) - _SPARE_LABELS, []
    effects: dict[str, np.ndarray] = {}
    for name, group in groups.items():
        if not group.max() or any(np.array_equal(group, other) for other in effects.values()):
            continue
        if group.max() <= spare and np.ptp(truth - group_means(group, truth)[group]) > 1e-9 * np.ptp(truth):
            effects[name] = group
            spare -= group.max()
        else:
            rest.append(name)
    kept = dict(controls) if len(controls) <= spare else {}
    matrix = np.reshape(list(kept.values()), (-1, len(truth))).T
    rest += [name for name in controls if name not in kept]
    return as_columns(list(effects.values()), len(truth)), matrix, (*effects, *kept), tuple(rest)


def _regions(
    design: AnalysisDesign, source: Source, frame: pd.DataFrame, usable: np.ndarray
) -> Regions | None:
    """The labels' regions, if they are several and some analysed row lies in another.

    Without `regions`, they are the groups of the one column by which `where` set the labels aside, if it has enough.
    """
    spec, where = design.plan.nodes[design.plan.outcome].measure, design.plan.spec.where
    name, fewest = spec.regions if spec else None, 2
    if name is None and source == "table" and where:
        names = set(variables(parse_expression(where)))
        name, fewest = names.pop() if len(names) == 1 else None, _FEWEST_INFERRED
    if name is None or name not in frame:
        return None
    theirs = frame[name][usable]
    counts = theirs.value_counts().loc[lambda each: each > 0]
    if len(counts) < fewest or (not (spec and spec.regions) and counts.mean() < FEWEST_LABELS):
        return None
    shares = design.rows.frame[name].value_counts(normalize=True, dropna=False)
    # A few labels of its own do not make a region's line known, unless no region has many more.
    seen = counts.index[counts >= counts.mean() / 2]
    unseen = float((shares[~shares.index.isin(seen)] ** 2).sum())
    return Regions(name, compact(codes(theirs) + 1), unseen) if unseen else None


def _dependence(
    design: AnalysisDesign, frame: pd.DataFrame, layout: Layout, regions: Regions | None
) -> tuple[Layout, Dependence]:
    """The regions, or else the analysis's clusters, where the labels lie in enough of them."""
    if regions is not None:
        return replace(layout, clusters=regions.codes[:, None], cluster_names=()), Cluster(
            cluster=(regions.column,)
        )
    declared = design.plan.spec.dependence
    names = list(cluster_columns(declared))
    known = bool(names) and all(name in frame and not frame[name].hasnans for name in names)
    if known and frame[names].nunique().min() >= FEWEST_LABELS:
        return with_clusters(layout, frame, declared), declared
    return replace(
        layout, clusters=None, cluster_names=()
    ), "independent" if declared == "independent" else "auto"
