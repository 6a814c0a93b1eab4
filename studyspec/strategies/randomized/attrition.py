"""The rows that each arm lost, and Lee's (2009) bounds on the effect among those that would be seen in either arm.

Let arm A be seen more often than arm B, with shares ``s_A ≥ s_B``. If treatment moves every unit's chance of being seen
the same way, a share ``q = s_B / s_A`` of A's seen rows would also be seen in B. Their mean is at most that of A's top
q, which for its threshold c is

    c + E[S (Y - c)₊ | A] / s_B.

That form also holds where outcomes tie at c, and c minimises it, so c adds nothing to the influence values.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit

from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.default_clusters import with_default_clusters
from studyspec.analysis.evidence import Data
from studyspec.analysis.rows import with_clusters
from studyspec.analysis.supplement import Supplement
from studyspec.analysis.terms import term_values
from studyspec.data.values import codes, numbers
from studyspec.errors import StudyError
from studyspec.spec.dependence import Dependence
from studyspec.spec.plan import AnalysisPlan
from studyspec.spec.syntax import variables
from studyspec.stats.layout import Layout, compact, group_means
from studyspec.stats.variance.interval import Interval, interval
from studyspec.strategies.randomized.results import ArmAttrition, Attrition, LeeBounds
from studyspec.strategies.randomized.settings import Assignment

_WANTS = ("missing `", "missing a location", "no usable pixels", "no window", "an incomplete ")
"""How the reasons begin for which a row counts as lost."""


@dataclass(frozen=True)
class _Assigned:
    """The rows of two arms as they were assigned. Arrays have one entry for each."""

    treated: np.ndarray
    seen: np.ndarray
    outcome: np.ndarray
    """Zero where it is not seen."""
    shares: np.ndarray
    """The survey weight over the chance of the row's arm, scaled to sum to one in each arm."""
    layout: Layout


def attrition(design: AnalysisDesign, data: Data, arm: int = 1) -> Attrition:
    """Of one arm and the reference: the rows that `where` keeps, but that lack a value."""
    plan, missing = design.plan, _missing(design, len(data.measured.frame))
    if not missing.any() and plan.treatment not in plan.corrected:
        codes = design.arm_codes if design.arms else design.treatment
        untreated, treated = (ArmAttrition(assigned=int(np.sum(codes == own)), lost=0) for own in (0, arm))
        return Attrition(untreated=untreated, treated=treated)
    rows = _assigned(design, data, arm, missing)
    untreated, treated = (
        ArmAttrition(assigned=int(own.sum()), lost=int((own & ~rows.seen).sum()))
        for own in (~rows.treated, rows.treated)
    )
    found = Attrition(untreated=untreated, treated=treated)
    if rows.seen.all() or not all(
        rows.shares[own & rows.seen].any() for own in (rows.treated, ~rows.treated)
    ):
        return found

    def with_interval(estimate: float, influence: np.ndarray, contrast: np.ndarray) -> Interval:
        spec, leverage = plan.spec, np.abs(contrast) / np.abs(contrast).sum() * 2
        settings = rows.layout, spec.dependence, spec.level
        return interval(
            estimate, influence, *settings, contrast=contrast, leverage=leverage, seed=design.seed
        )

    signed = np.where(rows.treated, rows.shares, -rows.shares)
    lost = np.bincount(rows.treated, rows.shares * ~rows.seen)
    try:
        gap = with_interval(lost[1] - lost[0], signed * (~rows.seen - lost[rows.treated * 1]), signed)
        found = found.model_copy(update={"gap": gap.estimated()})
        # Other corrections leave predictions in the design, whose means are not the true ones.
        if plan.corrected and (plan.correction, plan.corrected) != ("ppi", (plan.outcome,)):
            return found
        fuller = rows.treated == (lost[1] < lost[0])
        ends = sorted((_bound(rows, fuller, side) for side in (-1, 1)), key=lambda end: end[0])
        lower, upper = (with_interval(*end, signed * rows.seen) for end in ends)
    except StudyError:  # too few clusters are left in these two arms
        return found
    low, high = imbens_manski(lower, upper, plan.spec.level)
    bounds = LeeBounds(
        lower=lower.estimate,
        upper=upper.estimate,
        std_errors=(lower.std_error, upper.std_error),
        conf_low=low,
        conf_high=high,
        trimmed_arm="treated" if lost[1] < lost[0] else "untreated",
        trimmed_share=1 - (1 - lost.max()) / (1 - lost.min()),
    )
    return found.model_copy(update={"lee_bounds": bounds})


def _bound(rows: _Assigned, fuller: np.ndarray, side: int) -> tuple[float, np.ndarray]:
    """The effect and its influence values, when the ``fuller`` arm keeps its top (``side`` 1) or its bottom (-1)."""
    values, own, other = side * rows.outcome, rows.shares * fuller, rows.shares * ~fuller
    seen = other @ rows.seen
    order = np.flatnonzero(fuller & rows.seen)
    order = order[np.argsort(-values[order])]
    threshold = values[order[min(own[order].cumsum().searchsorted(seen), len(order) - 1)]]
    excess = rows.seen * (values - threshold).clip(min=0)
    top, mean = threshold + own @ excess / seen, other @ (rows.seen * values) / seen
    influence = own * (excess - own @ excess)
    influence -= other * ((top - threshold) * (rows.seen - seen) + rows.seen * (values - mean))
    sign = side if rows.treated[fuller][0] else -side
    return float(sign * (top - mean)), sign * influence / seen


def imbens_manski(lower: Interval, upper: Interval, level: float) -> tuple[float, float]:
    """The interval for a value between two estimated bounds (Imbens and Manski 2004), with Student's t."""
    df, error = min(lower.df, upper.df), max(lower.std_error, upper.std_error)
    apart = (upper.estimate - lower.estimate) / error if error else np.inf
    widest = stdtrit(df, (1 + level) / 2) + 1
    critical = brentq(lambda c: stdtr(df, c + apart) - stdtr(df, -c) - level, -widest - 40, widest)
    return lower.estimate - critical * lower.std_error, upper.estimate + critical * upper.std_error


def _missing(design: AnalysisDesign, size: int) -> np.ndarray:
    """(size,) the rows of the sample that were left out for want of a value. No first period has a lag to lose."""
    missing = np.zeros(size, bool)
    for reason, positions in design.rows.excluded.items():
        missing[positions] = reason.startswith(_WANTS) and "`lag(" not in reason
    return missing


def _assigned(design: AnalysisDesign, data: Data, arm: int, missing: np.ndarray) -> _Assigned:
    plan, frame, rows = design.plan, data.measured.frame, design.rows
    seen, outcome = np.zeros(len(frame), bool), np.zeros(len(frame))
    known = [name for name in variables(plan.formula.treatment) if name in frame]
    kept = missing & frame[known].notna().all(axis=1).to_numpy()
    kept[rows.positions], seen[rows.positions], outcome[rows.positions] = True, True, design.outcome
    own, at = frame[kept], plan.at("formula")
    arms = rows.arms.codes(own) if rows.arms else term_values(plan.formula.treatment, own, at, missing=True)
    if plan.treatment in plan.corrected and not rows.arms:  # a predicted probability: the likelier arm
        arms = arms.clip(0, 1).round()
    compared = np.isin(arms, (0, arm))
    shares, treated = _shares(plan, own, arms, arm)[compared], arms[compared] == arm
    kept[kept] = compared
    layout = with_clusters(
        replace(data.measured.layout, unit_name=rows.layout.unit_name), frame, plan.spec.dependence
    )
    everyone = replace(
        rows,
        positions=np.flatnonzero(kept),
        frame=frame[kept],
        features={},
        labels={},
        layout=_without_gaps(layout.take(kept), plan.spec.dependence),
        supplement=Supplement(),
    )
    shares /= np.bincount(treated, shares).clip(min=1e-300)[treated * 1]
    layout = with_default_clusters(everyone, treated * 1.0, {}).layout
    return _Assigned(treated, seen[kept], outcome[kept], shares, layout)


def _shares(plan: AnalysisPlan, own: pd.DataFrame, arms: np.ndarray, arm: int) -> np.ndarray:
    """(n,) each row's weight over its chance of its arm, on the scale of the weights in each arm.

    A row that was not found often lacks these too. It then has the mean weight, and its arm's mean chance.
    """
    spec, assignment = plan.spec, plan.spec.section(Assignment) or Assignment()
    weights = numbers(own[spec.weights]) if spec.weights else np.ones(len(own))
    weights = np.where(weights > 0, weights, weights[weights > 0].mean())
    treated = arms == arm
    if isinstance(assignment.probability, str):
        chance = numbers(own[assignment.probability])
        chances, placed = np.column_stack([1 - chance, chance]), ~np.isnan(chance)
    else:
        names = [*(assignment.strata or plan.formula.grouped_by), *filter(None, [assignment.saturation])]
        strata = compact(codes(*(own[name] for name in names)) + 1) if names else np.zeros(len(own), int)
        both = np.column_stack([arms == 0, treated]) * weights[:, None]
        chances = (group_means(strata, both) / group_means(strata, weights)[:, None])[strata]
        placed = own[names].notna().all(axis=1).to_numpy()
    usable = placed & (chances > 0).all(axis=1)
    shares = np.where(
        usable, weights / np.where(treated, *chances.T[::-1]).clip(min=1e-12), weights * ~placed
    )
    for side in (usable & (arms == 0), usable & treated):
        shares[side] *= weights[side].sum() / (shares[side].sum() or 1)
    return shares


def _without_gaps(layout: Layout, dependence: Dependence) -> Layout:
    """A unit that lacks its cluster is one of its own. Survey strata, and locations under `auto`, need every row's."""
    if dependence == "auto" and not layout.located.all():
        return replace(layout, lonlat=None, patch=None)
    if layout.clusters is None:
        return layout
    alone = layout.clusters.max() + 1 + layout.unit[:, None]
    clusters = np.where(layout.clusters < 0, alone, layout.clusters)
    whole = layout.strata is not None and layout.strata.min() >= 0
    return replace(layout, clusters=clusters, strata=layout.strata if whole else None)
