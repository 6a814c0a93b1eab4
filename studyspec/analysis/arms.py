"""The rows that a check of the data concerns, and the arm of each."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from studyspec.analysis.evidence import Data
from studyspec.errors import StudyError
from studyspec.spec.expression import parse_expression
from studyspec.spec.plan import AnalysisPlan, Plan

if TYPE_CHECKING:
    from studyspec.analysis.build import AnalysisDesign


def treated_rows(analysis: AnalysisPlan, data: Data, *, assigned: bool = False) -> np.ndarray | None:
    """For each row of the sample: 1 if its unit is ever treated, 0 if never, else NaN. None for a dose.

    With ``assigned``, an instrument takes the treatment's place.
    """
    from studyspec.analysis.terms import term_values
    from studyspec.data.values import is_binary

    term = analysis.formula.assigned if assigned else analysis.formula.treatment
    try:
        values = term_values(term, data.measured.frame, (), missing=True)
    except StudyError:  # building the design has reported it, or the term is a lag
        return None
    if not is_binary(values):
        return None
    ever = np.full(data.sample.unit.max() + 1, np.nan)
    np.fmax.at(ever, data.sample.unit, values)
    return ever[data.sample.unit]


def has_arms(design: "AnalysisDesign") -> bool:
    """Whether the treatment is truly 0 or 1, although its predictions may be probabilities."""
    from studyspec.data.values import is_binary

    labels = design.rows.labels.get(design.plan.treatment)
    return is_binary(design.treatment if labels is None else labels.values)


def wanted_rows(plan: Plan, data: Data, analyses: Iterable[str]) -> np.ndarray:
    """The mask of rows that `where` lets into any of these analyses, whether or not they could be measured."""
    own = [_not_refused(plan.analyses[name].spec.where, data) for name in analyses]
    return _not_refused(plan.study.data.where, data) & (np.any(own, axis=0) if own else True)


def _not_refused(where: str | None, data: Data) -> np.ndarray:
    from studyspec.data.evaluate import on_rows
    from studyspec.data.values import numbers

    everything = np.ones(len(data.sample), bool)
    try:
        return numbers(on_rows(parse_expression(where), data.measured.frame)) != 0 if where else everything
    except StudyError:  # selecting the rows has reported it
        return everything


def final_rows(plan: Plan, data: Data, analyses: Iterable[str]) -> np.ndarray:
    """The mask of rows in the final sample of any of these analyses; without one, those that `where` keeps."""
    designs = [data.designs[name] for name in analyses if name in data.designs]
    if not designs:
        return wanted_rows(plan, data, analyses)
    rows = np.zeros(len(data.sample), bool)
    for design in designs:
        rows[design.rows.positions] = True
    return rows


def located_units(data: Data, rows: np.ndarray) -> np.ndarray:
    """The position of one row for each unit that has a location among these rows."""
    from studyspec.stats.layout import compact, first_rows, has_location

    assert data.sample.places is not None
    places = data.sample.places
    positions = np.flatnonzero(rows & places.by_row(has_location(places.distinct.lonlat)))
    if data.sample.time is None or not len(positions):
        return positions
    return positions[first_rows(compact(data.sample.unit[positions]))]
