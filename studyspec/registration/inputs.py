"""The files that a study names, as they are at registration, and what has changed in them since.

A file, column or period that arrives later is no change: outcomes are meant to be collected afterwards. The first run
that reads it pins it.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from pydantic import BaseModel

from studyspec.addresses import HIDDEN_FOLDER, public, way_to
from studyspec.data.files import sha256
from studyspec.data.tables import read_table, tidy_table
from studyspec.data.value_labels import is_dummy, label_codes
from studyspec.data.values import is_number
from studyspec.errors import StudyError
from studyspec.findings import KeyPath
from studyspec.imagery.encoders import weights_hash
from studyspec.imagery.sources.files import find_files
from studyspec.imagery.sources.listing import listed_files
from studyspec.imagery.sources.remote import is_remote
from studyspec.registration.changes import Change, Placed
from studyspec.registration.lock import Entry, Input
from studyspec.registration.meaning import is_of_type
from studyspec.spec.chips import Chips
from studyspec.spec.data import Join, Pinned, Table
from studyspec.spec.mentions import mentioned_names
from studyspec.spec.plan import Plan
from studyspec.wording import listed

ALL_PERIODS = ""
FRAME = "<data frame>"
"""The name, among the inputs, of a table that was passed in from Python."""


def parts_of(
    value: Any, at: KeyPath = (), holder: BaseModel | None = None
) -> Iterator[tuple[KeyPath, BaseModel, BaseModel | None]]:
    """Each section of a study, at any depth, with its place and the section that holds it."""
    if isinstance(value, BaseModel):
        yield at, value, holder
        for key in type(value).model_fields:
            yield from parts_of(getattr(value, key), (*at, key), value)
    elif isinstance(value, dict | tuple):
        for place, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts_of(item, (*at, place), holder)


def _sources(study: BaseModel) -> Iterator[tuple[KeyPath, str, BaseModel]]:
    """Each path or pattern, with the part of the study that holds it. A pinned file's hash is in the plan."""
    for at, part, _ in parts_of(study):
        for key, field in type(part).model_fields.items():
            if is_of_type(field, Pinned):
                held = part.files if isinstance(part, Chips) else getattr(part, key)
                paths = held if isinstance(held, tuple) else (held,)
                yield from (((*at, key), path, part) for path in paths if isinstance(path, str))


def named_files(plan: Plan) -> dict[str, tuple[KeyPath, Path, BaseModel]]:
    """The files that exist, by their names in the lock. Those that have not arrived raise nothing."""
    found: list[tuple[KeyPath, str, Path, BaseModel]] = []
    for at, pattern, holder in _sources(plan.study):
        with suppress(StudyError):
            files = find_files((pattern,), plan.study.folder, at)
            found += [(at, file.name, Path(file.location), holder) for file in files]
    for name, entry in plan.study.imagery.items():
        with suppress(StudyError):
            found += [
                (("imagery", name, "scenes"), *file, entry) for file in listed_files(plan, name).items()
            ]
    found += [
        (at, name.removesuffix(".shp") + ".dbf", path.with_suffix(".dbf"), holder)
        for at, name, path, holder in found
        if path.suffix == ".shp"
    ]
    return {_name(plan, name): (at, path, holder) for at, name, path, holder in found if path.is_file()}


def record_inputs(
    plan: Plan, given: pd.DataFrame | None = None, known: Mapping[str, Input] | None = None
) -> dict[str, Input]:
    """``given`` stands in for `data.table`. A file with the bytes of a ``known`` one is not read as a table again."""
    found, known = {}, known or {}
    for name, (_, path, holder) in sorted(named_files(plan).items()):
        if given is None or holder is not plan.study.data:
            digest = sha256(path)
            same = name in known and known[name].sha256 == digest
            found[name] = known[name] if same else Input(sha256=digest, columns=_column_hashes(plan, holder))
    if isinstance(given, pd.DataFrame):
        data, wanted = plan.study.data, mentioned_names(plan)
        table = tidy_table(pd.DataFrame(given), data, "the data frame", ("data",), wanted)
        columns = _hash_columns(plan, data, table[[name for name in table if name in wanted]])
        digest = hashlib.sha256(json.dumps(columns, sort_keys=True).encode()).hexdigest()
        found[FRAME] = Input(sha256=digest, columns=columns)
    return found


def arrived(plan: Plan, inputs: Mapping[str, Input], path: str) -> Input | None:
    return inputs.get(_name(plan, path))


def is_awaited(plan: Plan, scenes: Sequence[object]) -> bool:
    """Whether these are all local paths or patterns, and no file matches any."""
    for each in (each.files if isinstance(each, Chips) else each for each in scenes):
        if not isinstance(each, str) or is_remote(each):
            return False
        with suppress(StudyError):
            find_files((each,), plan.study.folder, ())
            return False
    return bool(scenes)


def record_encoders(plan: Plan) -> dict[str, str]:
    """Pretrained models are downloaded if need be. The other encoders are fixed by their settings and the seed."""
    models = {name: node.trained_model for name, node in plan.nodes.items()}
    return {
        name: digest for name, model in models.items() if (digest := weights_hash(model, plan.study.folder))
    }


def _column_hashes(plan: Plan, holder: BaseModel) -> dict[str, dict[str, str]]:
    """Empty for what is not a readable table."""
    if isinstance(holder, Table):
        with suppress(StudyError):
            table = read_table(holder, plan.study.folder, (), mentioned_names(plan))
            return _hash_columns(plan, holder, pd.DataFrame(table))
    return {}


def _hash_columns(plan: Plan, holder: Table, table: pd.DataFrame) -> dict[str, dict[str, str]]:
    """Each value is hashed with its row's key, or without one with its place among the rows of its period."""
    data = plan.study.data
    keys = [
        name for name in (holder.by if isinstance(holder, Join) else [data.unit]) if name in table.columns
    ]
    period = _as_text(table[data.time]) if data.time in table.columns else pd.Series(ALL_PERIODS, table.index)
    rows = pd.DataFrame({index: _as_text(table[name]) for index, name in enumerate(keys)}, table.index)
    rows = pd.util.hash_pandas_object(rows if keys else period.groupby(period).cumcount(), index=False)
    members = period.groupby(period).indices
    hashes: dict[str, dict[str, str]] = {}
    for name in sorted(table.columns):
        values, filled = _comparable(table[name]), table[name].notna().to_numpy()
        cells = pd.util.hash_pandas_object(
            pd.DataFrame({"row": rows, "value": values}), index=False
        ).to_numpy()
        hashes[name] = {
            label: hashlib.sha256(np.sort(cells[kept]).astype("<u8").tobytes()).hexdigest()[:16]
            for label, positions in members.items()
            if len(kept := positions[filled[positions]])
        }
    return hashes


def _comparable(values: pd.Series) -> pd.Series:
    """Whole numbers become floats when a later row is blank, so all numbers are hashed as floats."""
    if values.dtype.name == "geometry":
        return pd.Series(shapely.to_wkb(values.to_numpy(), hex=True), values.index)
    if is_dummy(values):
        return pd.Series(label_codes(values), values.index)
    return values.astype(float) if is_number(values) else values.astype(str)


def _as_text(values: pd.Series) -> pd.Series:
    return _comparable(values).astype(str).fillna("").str.removesuffix(".0")


def input_changes(plan: Plan, entry: Entry, given: pd.DataFrame | None = None) -> Iterator[Placed]:
    """What differs in the registered files and weights, each with its place in the study file.

    ``given`` stands in for `data.table`.
    """
    files = named_files(plan)
    files |= {_from_study(plan, file[1]): file for file in files.values()}  # a lock may name any file so
    for name, recorded in entry.inputs.items():
        replaced = name == FRAME or (given is not None and name in _table_names(plan))
        # A file that is there but no longer named shows as a change of the plan, or of what listed it.
        gone = not (replaced or name in files or (plan.study.folder / name).exists())
        if gone and (places := _naming(plan, name)):
            yield places[0], Change(("inputs", name), _short(recorded.sha256), None)
    if entry.inputs:
        yield from recorded_changes(plan, entry, record_inputs(plan, given, entry.inputs))
    weights = record_encoders(plan) if entry.encoders else {}
    for name, digest in entry.encoders.items():
        if weights.get(name, digest) != digest:
            yield plan.node_at(name), Change(("encoders", name), _short(digest), _short(weights[name]))


def recorded_changes(plan: Plan, entry: Entry, now: Mapping[str, Input]) -> Iterator[Placed]:
    """How the inputs that are there differ from an entry's. A data frame and `data.table` stand for each other."""
    files, tables = named_files(plan) if now else {}, _table_names(plan)
    for name, found in now.items():
        at, names = (("data", "table"), [FRAME]) if name == FRAME else _known_as(plan, name, files)
        names += [each for each in (*tables, FRAME) if name in (*tables, FRAME)]
        for known in (each for each in dict.fromkeys(names) if each in entry.inputs):
            was, columns = entry.inputs[known], entry.inputs[known].columns
            if FRAME in (name, known):  # only the columns that the study names are hashed in a frame
                columns = {key: periods for key, periods in columns.items() if key in found.columns}
            altered = _altered(columns, found.columns)
            if was.sha256 != found.sha256 and (altered or not (was.columns or name == FRAME)):
                new = "a data frame" if name == FRAME else _short(found.sha256)
                if altered:
                    new += f"{'' if name == FRAME else ','} with other values in {listed(altered)}"
                yield at, Change(("inputs", name), _short(was.sha256), new)
                break
            if name == FRAME == known:  # it was compared with the file when it was pinned, or amended since
                break


def _known_as(
    plan: Plan, name: str, files: Mapping[str, tuple[KeyPath, Path, BaseModel]]
) -> tuple[KeyPath, list[str]]:
    """A file's place in the study, and the names that a lock may give it."""
    if name not in files:
        return ("data",), [name]
    return files[name][0], [name, _from_study(plan, files[name][1])]


def _table_names(plan: Plan) -> tuple[str, ...]:
    table = plan.study.data.table
    return (_name(plan, table), _from_study(plan, table)) if isinstance(table, str) else ()


def _from_study(plan: Plan, path: str | Path) -> str:
    return Path(os.path.relpath(plan.study.folder / Path(path).expanduser(), plan.study.folder)).as_posix()


def _name(plan: Plan, written: str) -> str:
    """A file's path from the study, unless that would spell out an absolute path."""
    path = Path(written).expanduser()
    if not path.is_absolute():
        return _from_study(plan, path)
    return way_to(path, plan.study.folder) or public(path.as_posix())


def _naming(plan: Plan, name: str) -> list[KeyPath]:
    """The places whose path or pattern covers a file."""
    spell = _name if HIDDEN_FOLDER.match(name) else _from_study
    patterns = [(at, spell(plan, pattern).replace("**/", "*")) for at, pattern, _ in _sources(plan.study)]
    # Below a wildcard, each file has a hidden folder of its own.
    patterns += [
        (at, f"<folder *>/{Path(each).name}")
        for at, each in patterns
        if HIDDEN_FOLDER.match(each) and each.count("/") > 1
    ]
    return [at for at, pattern in patterns if name == pattern or fnmatchcase(name, pattern)]


def _altered(old: Mapping[str, Mapping[str, str]], new: Mapping[str, Mapping[str, str]]) -> list[str]:
    return [name for name, periods in old.items() if not periods.items() <= new.get(name, {}).items()]


def _short(digest: str) -> str:
    return f"sha256 {digest[:12]}"
