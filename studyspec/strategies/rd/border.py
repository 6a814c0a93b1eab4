"""What a border adds to a discontinuity: its segments, and the units that straddle it or have none across it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.supplement import Supplement
from studyspec.data.sample import Sample
from studyspec.data.values import codes, column, is_number, numbers
from studyspec.errors import invalid_data, invalid_study
from studyspec.spec.plan import AnalysisPlan
from studyspec.spec.syntax import variables
from studyspec.stats.layout import Layout, compact
from studyspec.stats.neighbours.blocks import spatial_blocks
from studyspec.strategies.rd.one_sided import one_sided
from studyspec.strategies.rd.settings import border_columns, settings_of

SEGMENT, STRETCH, STRADDLES = "rd segment", "rd stretch", "rd straddles"
"""Keys of the design's ``extras``."""
ONE_SIDED = "no unit across the border"
_SLIVER = 0.01
"""A smaller share of a polygon, on the far side, is an error of drawing."""
_NEAR = 0.25
"""Segments hold equal numbers of this share of the rows, the nearest to the border."""


def supplement(plan: AnalysisPlan, frame: pd.DataFrame, sample: Sample) -> Supplement:
    """The segments and stretches. They are cut in the whole sample, so that every subsample has the same."""
    rd, at = settings_of(plan.spec), plan.at("rd", "running")
    if not is_number(running := column(frame, rd.running, at)):
        raise invalid_data(f"the running variable `{rd.running}` is not a number", at=at)
    for name in rd.balance:
        column(frame, name, plan.at("rd", "balance"))
    offset = numbers(running) - rd.cutoff
    own = Supplement(
        excluded={f"an infinite `{rd.running}`": np.isinf(offset)},
        among=(partial(_two_sided, plan, frame, sample),) if border_columns(plan) else (),
    )
    return Supplement.of([own, _parts(plan, frame, sample, offset)])


def _parts(plan: AnalysisPlan, frame: pd.DataFrame, sample: Sample, offset: np.ndarray) -> Supplement:
    """``offset`` is each row's distance from the cutoff; NaN for a row that has no say in the cuts."""
    rd, extras, excluded = settings_of(plan.spec), {}, {}
    for key, extra in (("segments", SEGMENT), ("along", STRETCH)):
        if isinstance(wanted := getattr(rd, key), str):
            extras[extra] = codes(column(frame, wanted, plan.at("rd", key)))
        elif wanted:
            if (
                lonlat := border_points(plan, frame, sample.places.lonlat if sample.places else None)
            ) is None:
                raise invalid_study(
                    f"`{key}: {wanted}` cuts a border into parts, but the rows have no locations",
                    "Add `location` under `data`, or name a column that holds each row's part.",
                    plan.at("rd", key),
                )
            near = np.abs(offset) <= np.nanquantile(np.abs(offset), _NEAR)
            extras[extra] = spatial_blocks(Layout(sample.unit, lonlat=lonlat), wanted, weights=near + 1e-6)
            excluded["missing a location"] = np.isnan(lonlat[:, 0]) & ~np.isnan(offset)
    return Supplement(extras, excluded=excluded)


def _two_sided(plan: AnalysisPlan, frame: pd.DataFrame, sample: Sample, kept: np.ndarray) -> Supplement:
    """Without the ``kept`` rows that have none across the border, and with its parts cut again in what remains."""
    rd = settings_of(plan.spec)
    distance, layer = numbers(frame[rd.running]), plan.nodes[rd.running].vector
    if len(np.unique(distance[kept] >= rd.cutoff)) < 2:  # the estimator says which side is empty
        return Supplement()
    border = border_points(plan, frame, None)
    assert sample.places is not None and layer is not None and border is not None
    # A dated layer has another border in each period.
    period = sample.time if layer.date and sample.time is not None else np.zeros(len(frame), int)
    alone = np.zeros(len(frame), bool)
    for rows in (kept & (period == each) for each in np.unique(period[kept])):
        alone[rows] = one_sided(sample.places.lonlat[rows], border[rows], distance[rows], rd.cutoff)
    if alone.all(where=kept) or not alone.any():
        return Supplement(excluded={ONE_SIDED: alone})
    parts = _parts(plan, frame, sample, np.where(kept & ~alone, distance - rd.cutoff, np.nan))
    return Supplement(parts.extras, excluded={ONE_SIDED: alone})


def border_points(plan: AnalysisPlan, frame: pd.DataFrame, lonlat: np.ndarray | None) -> np.ndarray | None:
    """(n, 2) degrees of the border's nearest point, where that is known, and else ``lonlat``, the rows' own."""
    names = border_columns(plan)
    return frame[list(names[:2])].to_numpy(float) if names else lonlat


def complete_design(plan: AnalysisPlan, frame: pd.DataFrame, design: AnalysisDesign) -> AnalysisDesign:
    """With the segments among the fixed effects, and the units that straddle the border marked."""
    extras, effects = dict(design.extras), design.fixed_effects
    if SEGMENT in extras:
        effects = np.column_stack([effects, compact(extras[SEGMENT])])
    if names := border_columns(plan):
        extras[STRADDLES] = _straddles(plan, frame, design, frame[names[2]].to_numpy(float))
    return replace(design, fixed_effects=effects, extras=extras)


def _straddles(
    plan: AnalysisPlan, frame: pd.DataFrame, design: AnalysisDesign, share: np.ndarray
) -> np.ndarray:
    """(n,) whether the ground that measures a unit's outcome may lie on both sides.

    A square patch reaches half its diagonal from its centre, and a pixel's diagonal holds wherever in it the point is.
    Leaving out all units within that reach depends on the distance alone, and so selects nothing else.
    """
    rd, measured = settings_of(plan.spec), design.rows.measured
    nodes = [plan.nodes[name] for name in variables(plan.formula.outcome) if name in plan.nodes]
    reach = np.zeros(len(design))
    for read in filter(None, (measured.readings.coverage.get(node.imagery or "") for node in nodes)):
        patch = read.side[design.rows.positions] if read.patched else 0
        reach = np.fmax(reach, (np.fmax(patch, read.resolution) + read.resolution) / np.sqrt(2))
    cut = (share > _SLIVER) & (share < 1 - _SLIVER) & (rd.cutoff == 0)
    return cut | (np.abs(numbers(frame[rd.running]) - rd.cutoff) < reach)
