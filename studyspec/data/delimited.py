"""Delimited text as a grid of cells. DuckDB finds the separator, the quoting and any title lines."""

import csv
import glob
import re
from contextlib import suppress
from itertools import chain, islice, pairwise
from pathlib import Path
from statistics import multimode
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from studyspec.data.cells import Grid
from studyspec.data.regular_text import read_regular
from studyspec.data.stray_quotes import cell_of_rows
from studyspec.errors import StudyError, invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.data import Table

_NO_EXTENSIONS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_TOP_LINES = 100
_LARGE = 100_000
_BLANK_LINE = re.compile(r"\n[ \t\ufeff]*(?=\n)")


def read_delimited(path: Path, spec: Table, name: str, at: KeyPath) -> tuple[Grid, str]:
    """The cells, and the separator."""
    with TemporaryDirectory() as folder, duckdb.connect(config=dict(_NO_EXTENSIONS)) as connection:
        top, plain = Path(folder) / "top.csv", Path(folder) / "table.csv"
        if path.stat().st_size > _LARGE and spec.encoding == "utf-8" and (spec.header or 1) == 1:
            _copy(path, top, spec, name, at, blocks=2)
            separator, titles = _sniff(connection, glob.escape(str(top)), spec.separator)
            if not titles and (grid := read_regular(path, spec, separator)):
                return grid, separator
        quoted, source = _copy(path, plain, spec, name, at), glob.escape(str(plain))
        separator, titles = _sniff(connection, source, spec.separator)
        if titles:
            _require_rectangle(path, spec, separator, titles + _TOP_LINES, name, at)
        elif plain.stat().st_size > _LARGE and (grid := read_regular(plain, spec, separator)):
            return grid, separator
        try:
            rows = connection.read_csv(
                source,
                header=False,
                all_varchar=True,
                comment="",
                quotechar='"',
                sep=separator,
                skiprows=titles,
            )
            grid = Grid(rows.to_arrow_reader(65_536).read_all())
        except (duckdb.Error, OSError, pa.ArrowInvalid):  # Arrow hands on a late fault as an OSError
            _require_rectangle(path, spec, separator, None, name, at)
            line = _first_misquoted(path, spec, separator)
            raise invalid_data(
                f"{name} cannot be read as a table" + (f", from line {line} on" if line else ""),
                "Look for a quote that is never closed, or add `separator:` or `header:` beside `table`.",
                at,
            ) from None
    if quoted and (cell := cell_of_rows(grid.text, separator)):
        raise _swallowed(cell, path, spec, name, at)
    return grid, separator


def _copy(path: Path, plain: Path, spec: Table, name: str, at: KeyPath, blocks: int | None = None) -> bool:
    """Write the file, or its first ``blocks``, as DuckDB takes it; and say whether that has a quote.

    It takes only UTF-8, with one kind of line end and no line of spaces.
    """
    quoted = False
    try:
        with path.open(encoding=spec.encoding) as lines, plain.open("w", encoding="utf-8") as copy:
            list(islice(lines, (spec.header or 1) - 1))  # those above the header
            for block in islice(iter(lambda: lines.read(65_536) + lines.readline(), ""), blocks):
                copy.write(_BLANK_LINE.sub("", f"\n{block}\n")[1:])
                quoted = quoted or '"' in block
    except (UnicodeError, LookupError):
        raise invalid_data(
            f"{name} is not {spec.encoding} text",
            "Save it as UTF-8, or add `encoding: cp1252` (Windows) or `encoding: utf-16` beside `table`.",
            at,
        ) from None
    return quoted


def _first_misquoted(path: Path, spec: Table, separator: str) -> int | None:
    """The line that begins a row with a quote that is never closed, or is closed in the middle of a cell."""
    with path.open(encoding=spec.encoding) as lines, suppress(TypeError):
        reader, last = csv.reader(lines, delimiter=separator, strict=True), 0
        try:
            for _ in reader:
                last = reader.line_num
        except csv.Error:
            return last + 1
    return None


def _swallowed(cell: str, path: Path, spec: Table, name: str, at: KeyPath) -> StudyError:
    first, second, *_ = lines = cell.replace('"', "").split("\n")
    with path.open(encoding=spec.encoding) as file:
        filled = ((number, line.rstrip("\n")) for number, line in enumerate(file, 1) if line.strip())
        opening = (
            number
            for (number, line), (_, below) in pairwise(filled)
            if '"' in line
            and line.replace('"', "").endswith(first)
            and below.replace('"', "").startswith(second)
        )
        line = next(opening, None)
    return invalid_data(
        f"a quote {f'on line {line} of' if line else 'in'} {name} makes one cell of {len(lines):,} lines "
        "that look like rows",
        "Those rows would be lost. Delete that quote and the one that closes it, or put quotes around each of\n"
        'the two cells and double the one inside, as in `"pipe 12"""`.',
        at,
    )


def _sniff(connection: duckdb.DuckDBPyConnection, source: str, separator: str | None) -> tuple[str, int]:
    """The separator, and the number of title lines."""
    options = "header = false, all_varchar = true, comment = '', quote = '\"'" + ", delim = $2" * bool(
        separator
    )
    # Left to itself, DuckDB would cut `1,5;2,5` at the commas and take the header for a title, so a table
    # without a title is tried first. With rows of unequal length the separator only serves the message.
    for allowing in (", skip = 0", "", ", ignore_errors = true", ", null_padding = true"):
        query = f"select Delimiter, SkipRows, len(Columns) from sniff_csv($1, {options}{allowing})"
        with suppress(duckdb.Error):
            found, titles, width = connection.execute(query, [source, *filter(None, [separator])]).fetchall()[
                0
            ]
            if width > 1:
                return found, titles
    return separator or ",", 0


def _require_rectangle(
    path: Path, spec: Table, separator: str, most: int | None, name: str, at: KeyPath
) -> None:
    """Name the line, among the first ``most``, whose length is wrong. DuckDB takes those above it for a title."""
    with path.open(encoding=spec.encoding) as lines, suppress(csv.Error, TypeError):
        reader, first = csv.reader(lines, delimiter=separator), spec.header or 1
        filled = (cells for cells in reader if reader.line_num >= first and "".join(cells).strip())
        widths = islice(((reader.line_num, len(cells)) for cells in filled), most)
        top = list(islice(widths, most or _TOP_LINES))
        usual = max(multimode(width for _, width in top), default=0)
        header = next((index for index, (_, width) in enumerate(top) if width * 2 > usual), 0)
        for line, width in chain(top[header:], widths):
            if width != top[header][1]:
                raise invalid_data(
                    f"line {line} of {name} has {width} cells, "
                    f"but the header on line {top[header][0]} has {top[header][1]}",
                    f"Put quotes around a cell that holds {separator!r}, and delete any note below the table.\n"
                    "If the header is on another line, say which with `header:`.",
                    at,
                )
