"""Which untreated rows lie near a treated unit, and from when."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studyspec.analysis.cohorts import Timing
from studyspec.analysis.supplement import Supplement
from studyspec.analysis.terms import term_values
from studyspec.data.gaps import count_neighbours, nearest_gap
from studyspec.data.sample import Sample
from studyspec.data.sites import Sites, find_sites
from studyspec.data.timing import first_treated
from studyspec.data.values import is_binary
from studyspec.errors import invalid_study
from studyspec.extensions.spillover.settings import Spillover
from studyspec.spec.plan import AnalysisPlan
from studyspec.spec.quantities import format_distance
from studyspec.spec.syntax import show
from studyspec.stats.layout import crossed, first_rows


@dataclass(frozen=True)
class Exposure:
    """For each row of the sample. Times are ranks of periods, zero in a cross-section, and infinite for never."""

    own_start: np.ndarray
    near_start: np.ndarray
    """When a unit within reach is first treated, if that is before the row's own unit."""
    distance: np.ndarray
    """Metres to the nearest unit that is treated before the row's own; exact within the reach."""


def supplement(
    analysis: AnalysisPlan, spillover: Spillover, frame: pd.DataFrame, sample: Sample, timing: Timing | None
) -> Supplement:
    """Leaves out the near controls, in a panel with all their rows, and adjusts for the numbers of neighbours."""
    near = np.isfinite(exposure(analysis, spillover, frame, sample, timing).near_start)
    return Supplement(
        controls=neighbour_counts(analysis, spillover, sample),
        excluded={left_out_as(spillover): near},
    )


def left_out_as(spillover: Spillover) -> str:
    return f"untreated within {format_distance(spillover.reach)} of a treated unit"


def exposure(
    analysis: AnalysisPlan, spillover: Spillover, frame: pd.DataFrame, sample: Sample, timing: Timing | None
) -> Exposure:
    """Every treated unit of the sample counts, even one that the analysis leaves out.

    With an instrument it is the assignment that counts: to select rows by the treatment taken would bias them.
    """
    sites = _sites(analysis, sample)
    term = analysis.formula.assigned
    treated = term_values(term, frame, analysis.at("formula"), missing=True)
    if not is_binary(treated):
        raise invalid_study(
            f"`spillover` measures distances to treated units, but `{show(term)}` is not 0 or 1",
            "Write a comparison, or for a dose use `neighbours` and the spatial lag model.",
            analysis.at("spillover"),
        )
    if timing is not None:
        own = timing.start
    elif sample.time is not None and (sample.is_panel or analysis.strategy.within_units):
        own = first_treated(treated == 1, sample.unit, sample.time)
    else:
        own = np.where(treated == 1, 0.0, np.inf)
    # A panel repeats each place in every period, and one search serves them all.
    kinds = crossed(sites.of_row + 1, pd.factorize(own)[0])
    example = first_rows(kinds)
    places, starts = sites.places.take(sites.of_row[example]), own[example]
    located = sites.of_row[example] >= 0
    near_start, distance = np.full((2, len(places)), np.inf)
    for start in np.unique(starts[located & np.isfinite(starts)])[::-1]:
        later = np.flatnonzero(located & (starts > start))
        metres = nearest_gap(places.take(later), places.take(located & (starts == start)), spillover.reach)
        distance[later] = np.minimum(distance[later], metres)
        near_start[later[metres <= spillover.reach]] = start
    return Exposure(own, near_start[kinds], distance[kinds])


def neighbour_counts(analysis: AnalysisPlan, spillover: Spillover, sample: Sample) -> dict[str, np.ndarray]:
    """(n,) the number k of other places within each ring's outer edge and the reach, and log(1 + k), by name.

    Even at random, it is mostly isolated units that have no treated neighbour (Borusyak and Hull 2023). Adjusting
    for these counts, in place of their expected exposure, is our own rule. A comparison over time needs none.
    """
    if analysis.strategy.over_time:
        return {}
    sites = _sites(analysis, sample)
    controls: dict[str, np.ndarray] = {}
    for edge in sorted({*spillover.rings, spillover.reach}):
        counts = np.append(count_neighbours(sites.places, edge), 0.0)[sites.of_row]
        label = f"neighbours within {format_distance(edge)}"
        controls |= {f"({label})": counts, f"(log {label})": np.log1p(counts)}
    return controls


def _sites(analysis: AnalysisPlan, sample: Sample) -> Sites:
    if sample.places is None:
        raise invalid_study(
            "`spillover` needs to know where the rows are",
            "Add `location` under `data`.",
            analysis.at("spillover"),
        )
    return find_sites(sample)
