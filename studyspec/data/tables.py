"""Reading one table, in any of the formats that people keep them in."""

import errno
import gzip
import shutil
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from zipfile import ZipFile

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from studyspec.data.cells import Grid, clean_name, from_grid, one_sheet, require_distinct
from studyspec.data.dates import settle_centuries
from studyspec.data.doubts import DOUBTS, Doubt, take_doubts
from studyspec.data.files import describe, locate
from studyspec.data.formats import READERS, Labelled
from studyspec.data.missing import as_numbers, labelled_beyond, labelled_missing, without_codes
from studyspec.data.reshape import lengthened
from studyspec.data.value_labels import ValueLabels, labelled
from studyspec.data.values import agree, column, is_number, is_yes_or_no, name_rows, parse_numbers
from studyspec.data.vector_files import VECTOR_SUFFIXES, read_vector
from studyspec.errors import StudyspecError, invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.data import Split, Table

_EXCEL = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_TEXT = (".csv", ".tsv", ".txt", ".tab", ".dat")


def read_table(spec: Table, folder: Path, at: KeyPath, wanted: Collection[str] = ()) -> pd.DataFrame:
    """The table that ``spec`` names; a GeoDataFrame where it has geometry. ``at`` is the place of ``spec``."""
    assert spec.table is not None
    name, table_at = describe(spec.table), (*at, "table")
    path = locate(spec.table, folder, table_at)
    try:
        with warnings.catch_warnings(action="ignore"):
            table, labels = _read(path, (Path(name).suffix or path.suffix).lower(), spec, name, table_at)
    except (StudyspecError, MemoryError):
        raise
    except Exception as error:  # each format's library has its own exceptions for a damaged file
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StudyspecError(
                f"There is no room in {gettempdir()} for a working copy of {name}. Free some, or set $TMPDIR."
            ) from None
        reason = str(error).splitlines()[0] if str(error) else type(error).__name__
        raise invalid_data(
            f"{name} cannot be read: {reason}",
            f"Check that it is a whole `{Path(name).suffix}` file, or save it again.",
            table_at,
        ) from None
    return tidy_table(table, spec, name, at, wanted, labels)


def tidy_table(
    table: pd.DataFrame,
    spec: Table,
    name: str,
    at: KeyPath,
    wanted: Collection[str],
    labels: Mapping[str, ValueLabels] | None = None,
) -> pd.DataFrame:
    """Number the rows, and give the columns the names that the study uses, whatever their letter case."""
    named_index = any(level is not None and level not in table.columns for level in table.index.names)
    table = table.reset_index(drop=not named_index)
    if active := getattr(table, "active_geometry_name", None):  # of several, the first is taken for the place
        table = table.iloc[:, np.argsort(table.columns != active, kind="stable")]
    found = take_doubts(table)
    doubts = [found.get(heading) for heading in table.columns]
    value_labels = [(labels or {}).get(heading, {}) for heading in table.columns]
    names = [clean_name(heading) for heading in table.columns]
    absent = {clean_name(want).casefold(): want for want in sorted(wanted) if want not in names}
    folded = [heading.casefold() for heading in names]
    table.columns = [
        absent.get(key, heading) if heading not in wanted and folded.count(key) == 1 else heading
        for heading, key in zip(names, folded, strict=True)
    ]
    for old in spec.rename:
        column(table, old, (*at, "rename", old))
    table = table.rename(columns=spec.rename) if spec.rename else table
    require_distinct(table.columns, name, at)
    if table.empty:
        raise invalid_data(f"{name} has no rows", at=at)
    for heading, values in table.items():
        if heading in wanted and values.dtype == object and any(map(is_list_like, values.dropna().head(1))):
            raise invalid_data(
                f"in {name}, each cell of `{heading}` holds a list", "Give each item a column.", at
            )
    found = {heading: doubt for heading, doubt in zip(table.columns, doubts, strict=True) if doubt}
    found |= table.attrs.pop(DOUBTS, {})
    for (heading, values), own in zip(table.items(), value_labels, strict=True):
        if own or spec.codes("missing", heading):
            table[heading] = values = _decoded(values, own, spec)
            if own and is_number(values):
                texts = {float(code): str(label) for code, label in own.items()}
                found[str(heading)] = Doubt(labelled=labelled_beyond(values, texts))
    for heading, values in table.items():
        if values.dtype.kind == "O" and (
            heading in wanted or (spec.reshape and spec.reshape.fits(str(heading)))
        ):
            table[heading] = settle_centuries(values, spec, name, at)
    if spec.reshape:
        table, found = lengthened(table, found, spec, name, at, wanted)
    for source, split in spec.split.items():
        table = _split(table, source, split, (*at, "split"))
        for heading in set(split.into).intersection(wanted):
            table[heading] = settle_centuries(table[heading], spec, name, at)
    if found:
        table.attrs[DOUBTS] = found
    return table


def _decoded(values: pd.Series, labels: ValueLabels, spec: Table) -> pd.Series:
    """With blanks for the codes of a missing value, and labels for the others."""
    missing, real = (spec.codes(key, str(values.name)) for key in ("missing", "not_missing"))
    values = without_codes(values, missing)
    if not labels:
        return values
    if not is_number(values):  # SPSS also labels text
        return without_codes(values.replace(dict(labels)), missing)
    labels = {float(code): str(label) for code, label in labels.items()}
    blanked = as_numbers([*missing, *labelled_missing(values, labels, missing, real)])
    kept = {code: label for code, label in labels.items() if code not in blanked}
    # Where the codes of yes and no are not 1 and 0, a stray value must not leave the column as its codes.
    words = pd.Series(list(kept.values()), dtype=str)
    misleading = len(kept) > 1 and is_yes_or_no(words) and list(parse_numbers(words)) != list(kept)
    return labelled(values.mask(values.isin(blanked)), kept, always=misleading)


def _split(table: pd.DataFrame, source: str, split: Split, at: KeyPath) -> pd.DataFrame:
    values, at = column(table, source, at), (*at, source)
    parts = values.astype("string").str.rsplit(split.at, n=len(split.into) - 1, expand=True)
    parts = parts.reindex(columns=range(len(split.into))).astype("string")
    if (short := parts.isna().any(axis=1) & values.notna()).any():
        rows = name_rows(values.index, short.to_numpy())
        raise invalid_data(f"`{values.name}` does not have {len(split.into)} parts in {rows}", at=at)
    whole = {index for index in parts if parts[index].str.fullmatch(r"0|[1-9]\d{0,14}", na=False).all()}
    made = {
        name: parts[index].astype("int64" if index in whole else "string")
        for index, name in enumerate(split.into)
    }
    for name in table.columns.intersection(list(made)).difference([source]):
        if not agree(table[name], made[name]):
            hint = "Give the part another name under `into`, or the column another with `rename`."
            raise invalid_data(f"`split` would replace the column `{name}` with other values", hint, at)
    return table.assign(**made)


def _read(path: Path, suffix: str, spec: Table, name: str, at: KeyPath) -> Labelled:
    if suffix in (".gz", ".zip", ".kmz"):
        with TemporaryDirectory() as folder:
            inner, spec = _unpacked(path, suffix, Path(folder), spec, name, at)
            return _read(inner, inner.suffix.lower(), spec, name, at)
    if suffix in _TEXT:
        from studyspec.data.delimited import read_delimited

        grid, separator = read_delimited(path, spec, name, at)
        return from_grid(grid, spec, name, at, separator), {}
    if suffix in _EXCEL:
        from studyspec.data.spreadsheets import read_sheet

        return from_grid(Grid(read_sheet(path, suffix, spec, name, at)), spec, name, at), {}
    if suffix in READERS:
        table, labels = READERS[suffix](path)
    elif suffix in VECTOR_SUFFIXES:
        table, labels = read_vector(path, suffix, spec, name, at), {}
    else:
        raise invalid_data(
            f"{name} is not in a format that can be read",
            "Save it as .csv, .xlsx, .parquet, .feather, .dta, .sav, .rds, .gpkg, .geojson, .fgb, .kml or .shp.",
            at,
        )
    for heading, values in table.items():
        if values.dtype.kind == "O" and values.dtype.name != "geometry":
            table[heading] = values.mask(values.isin([""]))
    return table, labels


def _unpacked(
    path: Path, suffix: str, folder: Path, spec: Table, name: str, at: KeyPath
) -> tuple[Path, Table]:
    """The one table in an archive, as a file in ``folder``; and ``spec``, without a `sheet` that named the file."""
    if suffix == ".gz":
        target = folder / Path(name).stem
        with gzip.open(path) as packed, target.open("wb") as plain:
            shutil.copyfileobj(packed, plain)
        return target, spec
    with ZipFile(path) as archive:
        archive.extractall(folder)
    files = sorted(file for file in folder.rglob("[!.]*") if file.is_file())
    kinds = ([*VECTOR_SUFFIXES, *READERS, *_EXCEL, ".csv", ".tsv"], _TEXT)  # a `.txt` is mostly a read-me
    for suffixes in kinds:
        if tables := {
            file.relative_to(folder).as_posix(): file for file in files if file.suffix.lower() in suffixes
        }:
            if len(tables) == 1 and spec.sheet not in tables:
                return tables.popitem()[1], spec
            return tables[one_sheet(list(tables), spec, name, at)], spec.model_copy(update={"sheet": None})
    raise invalid_data(f"{name} holds no table or layer", at=at)
