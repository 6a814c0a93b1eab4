"""Spillovers: the analysis again for each ring of controls around the treated, against the controls beyond."""

from itertools import pairwise

import numpy as np

from studyspec.analysis.addition import Addition
from studyspec.analysis.adoption import treatment_timing
from studyspec.analysis.cohorts import Timing
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.evidence import Data
from studyspec.analysis.terms import term_values
from studyspec.errors import invalid_data
from studyspec.extensions.refit import refit_treatment
from studyspec.extensions.spillover.exposure import exposure, left_out_as, neighbour_counts
from studyspec.extensions.spillover.results import EstimatedRing, Ring, SpilloverEffects, WithheldRing
from studyspec.extensions.spillover.settings import Spillover
from studyspec.results.record import keyed
from studyspec.results.refits import Refitted, WithheldRefit
from studyspec.spec.plan import Plan


def estimate_rings(plan: Plan, data: Data, found: Estimate) -> Addition:
    """In a panel, a unit's ring is set by its nearest treated unit, and starts with the first within reach."""
    analysis, sample = found.design.plan, data.sample
    spillover = analysis.spec.section(Spillover)
    assert spillover is not None and sample.places is not None
    frame = data.measured.frame
    timing = treatment_timing(analysis, frame, sample)
    exposed = exposure(analysis, spillover, frame, sample, timing)
    time = np.zeros(len(frame)) if sample.time is None else sample.time
    treated = term_values(analysis.formula.treatment, frame, analysis.at("formula"), missing=True)
    if spillover.rings and timing is None and ((treated == 0) & (time > exposed.own_start)).any():
        raise invalid_data(
            f"`{analysis.treatment}` switches off, so it has no lasting rings",
            "Use a `buffer` alone.",
            analysis.at("spillover", "rings"),
        )
    untreated = np.isinf(exposed.own_start) & ~np.isnan(treated) & np.isfinite(sample.places.lonlat[:, 0])
    far = untreated & np.isinf(exposed.near_start)
    controls = neighbour_counts(analysis, spillover, sample) if spillover.rings else {}
    ring_timing = timing and Timing(exposed.near_start, np.zeros(len(frame), bool))
    # The counts are of the units that the analysis could use, not of those that it lost for another reason.
    near = np.array(found.design.rows.excluded.get(left_out_as(spillover), ()), int)
    used = found.design.rows.positions[found.used]

    def units(rows: np.ndarray) -> int:
        return len(np.unique(sample.unit[rows]))

    plain = analysis.with_keys(spillover=None)
    rings: list[EstimatedRing | WithheldRing] = []
    for inner, outer in pairwise((-1.0, *spillover.rings)):
        inside = untreated & (exposed.distance > inner) & (exposed.distance <= outer)
        ring = Ring(from_m=max(inner, 0.0), to_m=outer, units=units(near[inside[near]]))
        result: Refitted | WithheldRefit = WithheldRefit(withheld="it is empty")
        if ring.units:
            is_exposed = np.where(inside | far, time >= exposed.near_start, np.nan)
            result = refit_treatment(plan, data, plain, is_exposed, ring_timing, controls)
        model = EstimatedRing if isinstance(result, Refitted) else WithheldRing
        rings.append(model(**dict(ring), **dict(result)))
    effects = SpilloverEffects(
        reach_m=spillover.reach,
        near_units=units(near),
        far_units=units(used[far[used]]),
        rings=tuple(rings),
    )
    return Addition(keyed(effects))
