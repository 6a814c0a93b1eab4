"""The covariates of the recalibration and of the labelling probability: all that the estimator uses, as a basis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.fit import Fit
from studyspec.analysis.terms import term_matrix
from studyspec.data.values import codes, is_number, numbers
from studyspec.estimators.adjusted.sieve import build_sieve
from studyspec.spec.syntax import Variable, split
from studyspec.stats.layout import compact, crossed, group_means, same_groups
from studyspec.stats.linear.basis import orthonormal_basis, standardised
from studyspec.stats.linear.components import principal_axes
from studyspec.stats.linear.expansion import rank_curves, second_order

FEW_LABELS = 30
"""With fewer, choosing among many terms fits the labels better than any residual shows."""
_COLLINEAR = 1e-4
"""A column is dropped when less than this share of its standard deviation is its own."""
_COMPONENTS = 12
_FEW_GROUPS, _FEW_CELLS = 20, 100
"""Up to this many levels, fixed effects and cells over time are columns of the basis."""


@dataclass(frozen=True)
class Basis:
    """Columns that are uncorrelated over all rows, in blocks that are shrunk together."""

    columns: np.ndarray
    """(n, k), each with mean square one. The first is the constant."""
    blocks: np.ndarray
    """(k,) each column's place in ``names``. Block zero is never shrunk."""
    names: tuple[str, ...]


def make_basis(blocks: Mapping[str, Sequence[np.ndarray]]) -> Basis:
    """Orthonormalise blocks of (n,) columns in order, so that each holds only what is new in it."""
    given = [column for block in blocks.values() for column in block]
    count = len(given[0])
    # This is the largest array of a corrected fit, so it is filled and then rotated in place.
    matrix = standardised([np.ones(count), *given], np.ones(count))[0]
    basis, kept = orthonormal_basis(matrix[:, 1:], np.ones(count), _COLLINEAR, overwrite=True)
    matrix[:, 0] = 1
    np.multiply(basis, np.sqrt(count), out=matrix[:, 1 : 1 + kept.sum()])
    owner = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks.values()])
    return Basis(matrix[:, : 1 + kept.sum()], np.append(0, owner[kept]), tuple(blocks))


@dataclass(frozen=True)
class Covariates:
    basis: Basis
    groups: tuple[np.ndarray, ...]
    """(n,) codes of each grouping that has too many levels for the basis, or levels without labels."""


def build_covariates(
    design: AnalysisDesign, labelled: np.ndarray, naive: Fit | None, predicted: Mapping[str, np.ndarray]
) -> Covariates:
    """``naive`` is the fit on the predictions, which shows how the estimator weighs each row.

    ``predicted`` holds the (n,) predictions of nodes other than the outcome, by which labels may have been drawn.
    """
    blocks, groups = _columns(design, naive, predicted), []
    if labelled.sum() < FEW_LABELS:
        blocks = {name: blocks[name] for name in ("treatment", "prediction", "controls")}
    for name, (group, few) in _groupings(design).items():
        if group.max() < few and np.bincount(group, labelled).all():
            blocks[name] = [group == level for level in range(group.max() + 1)]
        else:
            groups.append(group)
    declared = [own.probability for own in design.rows.labels.values() if own.probability is not None]
    if declared:
        blocks["declared probabilities"] = [np.log(probability) for probability in declared]
    return Covariates(make_basis(blocks), tuple(groups))


def _columns(
    design: AnalysisDesign, naive: Fit | None, predicted: Mapping[str, np.ndarray]
) -> dict[str, list[np.ndarray]]:
    """The blocks of the basis. The first is never shrunk: an error along it would pass whole into the estimate.

    Straight terms come before any curve. A block holds only what is new in it, so the reverse would scatter a plain
    slope over many columns, each too weak to be kept.
    """
    plan, outcome, treatment = design.plan, design.outcome, design.treatment
    controls, instruments = [*design.controls.T], [*design.instruments.T]
    if plan.strategy.running:
        controls.append(design.columns[plan.strategy.running(plan)])
    mediators = [numbers(design.rows.frame[name]) for name in plan.spec.mediators]
    broad, fine = rank_curves(outcome)
    products, bends, bent_products = second_order(treatment, controls + instruments)
    factors = {term.name for term in split(plan.formula.treatment, ":") if isinstance(term, Variable)}
    own = [column for name, column in zip(design.control_names, controls, strict=False) if name in factors]
    blocks = {
        "treatment": [treatment, *instruments, *own, *mediators],
        "prediction": [outcome],
        "controls": controls,
        **{
            f"the prediction of {name}": [values, *chain(*rank_curves(values))]
            for name, values in sorted(predicted.items())
        },
        "prediction, broadly": broad,
        "prediction by treatment": [(outcome - outcome.mean()) * (treatment - treatment.mean())],
        "controls by treatment": products,
        "controls, curved": bends,
        "controls, curved, by treatment": bent_products,
        "prediction, finely": fine,
    }
    if (unit := compact(design.layout.unit)).max() + 1 < len(unit):
        blocks["the unit's mean prediction"] = [group_means(unit, outcome)[unit]]
    if moderators := _moderators(design):
        blocks["moderators"] = [*moderators, *chain(*second_order(treatment, moderators))]
    if design.features is not None:
        blocks["image features"] = [*build_sieve(design).leading.T]
    if design.weights is not None:
        blocks["weights"] = [np.log(design.weights)]
    if naive is not None and naive.nuisances.propensity is not None:
        propensity = np.nan_to_num(naive.nuisances.propensity, nan=0.5)
        blocks["propensity"] = [propensity, propensity * treatment]
    if naive is not None and naive.effect.contrast is not None:
        blocks["weight in the estimate"] = [naive.effect.contrast]
    return blocks


def _moderators(design: AnalysisDesign) -> list[np.ndarray]:
    """(n,) columns of the nodes that a later step lets the effect vary by."""
    rows, plan = design.rows, design.plan
    if not (names := sorted(set(plan.spec.moderators))):
        return []
    proxies = [name for name in names if name in plan.nodes and plan.nodes[name].kind == "proxy"]
    frame = rows.frame[[name for name in names if name not in proxies]]
    for name in frame.columns[frame.isna().any()]:  # the untreated have no park, say
        values = frame[name]
        frame = frame.assign(**{name: values.fillna(0) if is_number(values) else codes(values).astype(str)})
    columns = term_matrix(tuple(map(Variable, frame.columns)), frame, plan.at())[0]
    components = [
        principal_axes(rows.features[name]).scores(rows.features[name], _COMPONENTS) for name in proxies
    ]
    return [column for block in (columns, *components) for column in block.T]


def _groupings(design: AnalysisDesign) -> dict[str, tuple[np.ndarray, int]]:
    """By name, the (n,) codes of each distinct grouping, and up to how many levels it counts as few."""
    layout = design.layout
    found = {}
    if layout.time is not None:
        found["period"] = compact(layout.time), _FEW_CELLS
        if design.cohorts is not None:
            found["cohort"] = codes(pd.Series(design.cohorts.timing.start)), _FEW_CELLS
            found["cohort by period"] = crossed(found["cohort"][0], layout.time), _FEW_CELLS
    others = {f"fixed effect {place + 1}": group for place, group in enumerate(design.fixed_effects.T)}
    if design.strata is not None:
        others["stratum"] = design.strata
    others["unit"] = compact(layout.unit)
    if layout.clusters is not None:
        others |= {f"cluster {place + 1}": compact(group) for place, group in enumerate(layout.clusters.T)}
    for name, group in others.items():
        if 0 < group.max() < len(group) - 1 and not any(
            same_groups(group, seen) for seen, _ in found.values()
        ):
            found[name] = group, _FEW_GROUPS if name.startswith(("fixed", "stratum")) else 0
    return found
