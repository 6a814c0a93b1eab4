"""From a study's `data` section to its Sample: read, join, derive, locate, and put in order."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd

from studyspec.data.dates import as_dates, refuse_half_converted
from studyspec.data.derive import derive
from studyspec.data.doubts import refuse_rounded_by_type, require_whole_identifiers, take_doubts
from studyspec.data.files import locate, record
from studyspec.data.join import join_table
from studyspec.data.locations import find_places, geometry_column, refuse_two_places
from studyspec.data.order import canonical_order, sorting_columns
from studyspec.data.periods import Periods, rank_periods
from studyspec.data.places import Places, distinct_objects
from studyspec.data.reshape import in_each_period
from studyspec.data.sample import Coded, Sample
from studyspec.data.spellings import one_spelling
from studyspec.data.tables import read_table, tidy_table
from studyspec.data.value_labels import has_labels
from studyspec.data.values import codes, column, complete_column, is_number, name_rows
from studyspec.errors import StudyspecError, invalid_data, invalid_study
from studyspec.findings import KeyPath
from studyspec.spec.data import EVERY_COLUMN, Data, FileSource, Table
from studyspec.spec.mentions import mentioned_names
from studyspec.spec.plan import Plan
from studyspec.spec.study import BaseStudy
from studyspec.stats.layout import compact, first_rows, in_panel_order
from studyspec.threads import both


def load_sample(
    plan: Plan,
    given: pd.DataFrame | None = None,
    *,
    hidden: Collection[str] = (),
    ordered: bool | Literal["if located"] = True,
) -> Sample:
    """``given`` replaces `data.table`. The ``hidden`` columns, and those derived from them, are left out.

    ``ordered=False`` keeps the order of the input, which saves time where no result can depend on it.
    """
    study, spec = plan.study, plan.study.data
    wanted = mentioned_names(plan)
    table, sources = _main_table(study, given, wanted)
    doubts = take_doubts(table)
    table, counts = _as_meant(pd.DataFrame(table), spec, wanted, ("data",)), []
    if spec.years or spec.months:
        table = in_each_period(table, spec)
    for index, join in enumerate(spec.join):
        at = ("data", "join", index)
        join = join.under(spec)
        used = {*wanted, *(name.removeprefix(join.prefix) for name in wanted)}
        other = _as_meant(read_table(join, study.folder, at, used), join, used, at)
        _require_coded_columns(spec.join[index], other.columns, at)
        joined = take_doubts(other)
        for side, known in ((table, doubts), (other, joined)):
            for key in side.columns.intersection(list(join.by)):
                require_whole_identifiers(side[key], known, (*at, "by"))
        doubts |= {join.prefix + name: joined[name] for name in joined if join.prefix + name not in table}
        table, count = join_table(table, other, join, at)
        counts.append(count)
        sources.append((at, join.table))
    _require_coded_columns(spec, table.columns.union(list(hidden), sort=False), ("data",))
    replaced = {name: table[name] for name in spec.derive if name in table}
    made = [name for name, node in plan.nodes.items() if node.measure or node.vector or node.column]
    awaited = [
        name for name in (*made, spec.unit_area) if name and name not in table and name not in spec.derive
    ]
    table, waiting = derive(table, plan, spec.derive, awaited, hidden)
    replaced = {name: values for name, values in replaced.items() if name in table}
    for name in {spec.time, *(node.when for node in plan.nodes.values())} & {*table.columns}:
        table[name] = as_dates(table[name], spec.dates)

    refuse_two_places(plan, table)
    places = find_places(table, spec.location, ("data", "location"))
    if spec.unit_area:
        table[spec.unit_area] = _hectares(places, table, spec.unit_area)
    time, periods = (
        rank_periods(
            complete_column(table, spec.time, "time", ("data", "time")),
            ("data", "time"),
            spec.period,
            spec.dated_by,
        )
        if spec.time
        else (None, None)
    )
    if spec.unit in table:
        require_whole_identifiers(table[spec.unit], doubts, ("data", "unit"))
    unit = codes(complete_column(table, spec.unit, "unit", ("data", "unit"))) if spec.unit else None
    in_order = unit is not None and in_panel_order(unit, time)
    ranks = _row_ranks(table, spec, unit, time) if unit is not None and not in_order else None
    if name := geometry_column(table):
        table = table.drop(columns=name)
    if not in_order and (ordered is True or (ordered and places)):
        if ranks is None:
            first = [key for key in (time, *(places.lonlat.T if places else ())) if key is not None]
            order = canonical_order(len(table), chain(first, sorting_columns(table, plan, wanted)))
        else:
            order = first_rows(ranks)
        table, places = both(
            partial(table.take, order), lambda: places.take(order) if places else None, len(table)
        )
        unit, time = (None if own is None else own[order] for own in (unit, time))
    if unit is not None and time is not None:
        unit, time = np.stack([unit, time])  # in one array, they also serve as two-way fixed effects
    if spec.grid and places:
        table = _sharing_coordinates(table, places.lonlat)
    inputs = tuple(record(source, locate(source, study.folder, at)) for at, source in sources)
    sample = Sample(
        table,
        np.arange(len(table)) if unit is None else unit,
        time,
        periods,
        places,
        inputs,
        tuple(counts),
        replaced,
        doubts=doubts,
        coded=_coded(table, spec, unit, time, periods),
    )
    if layers := [name for name, node in plan.nodes.items() if node.vector and name not in hidden]:
        from studyspec.data.vectors import with_vector_nodes

        sample = with_vector_nodes(plan, sample, layers)
    if waiting:
        table, waiting = derive(
            sample.table, plan, waiting, [name for name in awaited if name not in sample.table]
        )
        sample = replace(sample, table=table, waiting=waiting)
    return sample


def _coded(
    table: pd.DataFrame, spec: Data, unit: np.ndarray | None, time: np.ndarray | None, periods: Periods | None
) -> dict[str, Coded]:
    """The units, and the periods where their steps are also their codes."""
    coded = {}
    if spec.unit and spec.unit in table and unit is not None:
        coded[spec.unit] = Coded(table[spec.unit], unit)
    if spec.time and spec.time in table and time is not None and periods is not None:
        plain = is_number(table[spec.time]) and not periods.labels.hasnans
        if plain and periods.labels.is_monotonic_increasing:
            coded[spec.time] = Coded(table[spec.time], time)
    return coded


def _main_table(
    study: BaseStudy, given: pd.DataFrame | None, wanted: Collection[str]
) -> tuple[pd.DataFrame, list[tuple[KeyPath, FileSource]]]:
    """With the file that it came from, if any."""
    spec, at = study.data, ("data",)
    if given is not None:
        try:
            frame = (given if isinstance(given, pd.DataFrame) else pd.DataFrame(given)).infer_objects()
        except ValueError:
            raise StudyspecError(
                f"`data` should be a pandas DataFrame, not `{type(given).__name__}`."
            ) from None
        return tidy_table(frame, spec, "the data frame", at, wanted), []
    if spec.table is not None:
        return read_table(spec, study.folder, at, wanted), [(at, spec.table)]
    if spec.grid is None:
        raise invalid_study("the study has no table", "Add `table:` under `data`, or pass `data=`.", at)
    from studyspec.data.grid import grid_table

    area = spec.grid.area
    return grid_table(spec.grid, study.folder, wanted, study.seed), [] if isinstance(area, tuple) else [
        ((*at, "grid"), area)
    ]


def _as_meant(table: pd.DataFrame, spec: Table, wanted: Collection[str], at: KeyPath) -> pd.DataFrame:
    """The columns that the study names, with dates as dates, long identifiers as text and labels in one spelling."""
    for name in table.columns.intersection(list(wanted)):
        values = as_dates(table[name], spec.dates) if spec.dates else table[name]
        if values.dtype.kind in "iu" and (values.ge(2**53).any() or values.le(-(2**53)).any()):
            values = values.astype(str)
        elif values.dtype.kind == "O" and values.dtype.name != "geometry" and not has_labels(values):
            refuse_half_converted(values, at)
            values = one_spelling(values, spec.letter_case, at)
        table[name] = values
    return table


def _require_coded_columns(spec: Table, columns: pd.Index, at: KeyPath) -> None:
    known = {name.casefold() for name in (EVERY_COLUMN, *columns, *spec.rename)}
    for name in spec.by_column("missing"):
        if name.casefold() not in known and not (spec.reshape and spec.reshape.fits(name)):
            column(pd.DataFrame(columns=columns), name, (*at, "missing", name))


def _sharing_coordinates(table: pd.DataFrame, lonlat: np.ndarray) -> pd.DataFrame:
    """A grid's `lon` and `lat` are those of its places, and need no memory of their own."""
    axes = zip(("lon", "lat"), lonlat.T, strict=True)
    same = {name: axis for name, axis in axes if name in table and np.array_equal(table[name], axis)}
    return table.assign(**{name: pd.Series(axis, table.index, copy=False) for name, axis in same.items()})


def _hectares(places: Places | None, table: pd.DataFrame, name: str) -> np.ndarray:
    at = ("data", "unit_area")
    if places is None or places.polygons is None:
        raise invalid_study("`unit_area` needs units that are polygons", at=at)
    if name in table:
        raise invalid_study(
            f"the table already has a column `{name}`", "Give the new column another name.", at
        )
    from studyspec.data.shapes import ground_areas

    shapes, of_row = distinct_objects(places.polygons)
    return ground_areas(shapes, places.crs)[of_row] / 10_000


def _row_ranks(table: pd.DataFrame, spec: Data, unit: np.ndarray, time: np.ndarray | None) -> np.ndarray:
    """Each row's place in the order of units and periods, which no two may share."""
    keys = unit if time is None else unit * (time.max() + 1) + time
    if (ranks := compact(keys)).max() + 1 < len(keys):
        refuse_rounded_by_type(table[spec.unit], "the table", ("data", "unit"))
        repeated = pd.Series(keys).duplicated().to_numpy()
        row = int(np.argmax(repeated))
        which = " and ".join(f"`{name}` {table[name].iloc[row]}" for name in (spec.unit, spec.time) if name)
        raise invalid_data(
            f"{name_rows(table.index, repeated)} repeats {which} of row {np.argmax(keys == keys[row]) + 1}",
            "A unit has one row in each period. Remove the repeats."
            if spec.time
            else f"For a panel, add `time:`. For groups, use `dependence: {{cluster: {spec.unit}}}`, not `unit`.",
            ("data", "unit"),
        )
    return ranks
