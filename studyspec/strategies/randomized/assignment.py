"""What an experiment declares about each row: its stratum, its cluster and its propensity score."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from studyspec.analysis.design import Design
from studyspec.data.values import codes, is_binary, numbers
from studyspec.errors import invalid_data, invalid_study
from studyspec.estimators.adjusted.propensity import absorbed_groups, propensity
from studyspec.spec.dependence import cluster_columns
from studyspec.spec.plan import AnalysisPlan
from studyspec.stats.layout import compact, crossed, group_means, is_constant_within
from studyspec.strategies.randomized.settings import Assignment

CLUSTERS = "assigned clusters"
"""In the design's ``extras``: (n,) codes of the groups that were assigned as a whole."""
SATURATION = "assigned saturation"
"""There too, in a two-stage design: (n,) the share of each row's cluster that was to be treated."""


def with_assignment(plan: AnalysisPlan, frame: pd.DataFrame, design: Design) -> Design:
    """The design with what `assignment` declares. An estimator of two arms needs them to agree with it."""
    if (assignment := plan.spec.section(Assignment)) is None:
        return design
    if assignment.probability and len(design.arms) > 1:
        raise invalid_study(
            f"one `probability` cannot describe {len(design.arms) + 1} arms",
            "Remove it. If the chances differed between groups, name those as `strata`.",
            design.at("assignment", "probability"),
        )
    extras, known = dict(design.extras), None
    if assignment.clusters:
        extras[CLUSTERS] = codes(frame[assignment.clusters])
        _require_clustered_as_assigned(design, assignment.clusters, extras[CLUSTERS])
    if assignment.saturation:
        extras[SATURATION] = numbers(frame[assignment.saturation], design.at("assignment", "saturation"))
    if isinstance(assignment.probability, str):
        known = numbers(frame[assignment.probability], design.at("assignment", "probability"))
    elif assignment.probability:
        known = np.full(len(design), assignment.probability)
    strata = codes(*(frame[name] for name in assignment.strata)) if assignment.strata else None
    design = replace(design, strata=strata, known_propensity=known, extras=extras)
    if plan.estimator.binary and is_binary(design.treatment):
        require_arms_as_declared(design, assignment)
    return design


def with_assigned_instrument(plan: AnalysisPlan, frame: pd.DataFrame, design: Design) -> Design:
    """With an effect for each stratum, and weights ``1 / P(Z = z)`` for an instrument Z of 0 or 1.

    Two-stage least squares is then the ratio of the two stratified effects of Z, on the outcome and on the treatment.
    """
    if (assignment := plan.spec.section(Assignment)) is None:
        return design
    offer = design.instruments[:, 0]
    drawn = with_assignment(plan, frame, design.changed(treatment=offer, randomized=True))
    design = replace(design, fixed_effects=absorbed_groups(drawn))
    if design.instruments.shape[1] > 1 or not is_binary(offer):
        if assignment.probability:
            message = "`probability` is the chance of one instrument that is 0 or 1"
            raise invalid_study(message, "Remove it.", design.at("assignment", "probability"))
        return design
    require_arms_as_declared(drawn, assignment)
    scores = propensity(drawn)
    weights = design.row_weights / np.where(offer == 1, scores, 1 - scores)
    return replace(design, weights=weights / weights.mean()) if np.ptp(scores) > 1e-9 else design


def blocks(design: Design) -> np.ndarray:
    """(n,) the strata, or else the cells of the fixed effects."""
    if design.strata is not None:
        return design.strata
    return reduce(crossed, design.fixed_effects.T, np.zeros(len(design), int))


def require_arms_as_declared(design: Design, assignment: Assignment) -> None:
    _require_whole_clusters(design, assignment)
    _require_possible_arms(design, assignment)


def _require_clustered_as_assigned(design: Design, name: str, assigned: np.ndarray) -> None:
    declared, clusters = cluster_columns(design.settings.dependence), design.layout.clusters
    if declared and clusters is not None and all(compact(own).max() > assigned.max() for own in clusters.T):
        raise invalid_data(
            f"`{name}` was assigned as a whole, but the interval is clustered by the smaller `{declared[0]}`",
            "It would be too narrow. Remove `dependence`, and it is clustered as the treatment was.",
            design.at("dependence"),
        )


def _require_possible_arms(design: Design, assignment: Assignment) -> None:
    if (scores := design.known_propensity) is None:
        return
    if (unfit := (scores < 0) | (scores > 1) | (scores == 1 - design.treatment)).any():
        raise invalid_data(
            f"`{assignment.probability}` is not a probability of the treatment that {design.name_rows(unfit)} received",
            "It must lie between 0 and 1, and be the chance of treatment in both arms.",
            design.at("assignment", "probability"),
        )


def _require_whole_clusters(design: Design, assignment: Assignment) -> None:
    if (clusters := design.extras.get(CLUSTERS)) is None:
        return
    if assignment.saturation:
        if not is_constant_within(design.extras[SATURATION], clusters):
            message = f"`{assignment.saturation}` differs between the rows of one `{assignment.clusters}`"
            raise invalid_data(
                message, "A cluster has one saturation.", design.at("assignment", "saturation")
            )
        return
    arms = design.arm_codes * 1.0
    if (split := group_means(clusters, arms)[clusters] != arms).any():
        raise invalid_data(
            f"`{assignment.clusters}` was assigned as a whole, but the group of {design.name_rows(split)} "
            "has both arms",
            "Use the assigned treatment, not the one received. If rows were drawn within these groups, they "
            "are `strata`, unless the groups were first drawn to a `saturation`.",
            design.at("assignment", "clusters"),
        )
