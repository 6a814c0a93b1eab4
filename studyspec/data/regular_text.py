"""A large delimited file with one row on each line, which Arrow reads several times as fast as DuckDB.

Arrow lets an open quote swallow the lines below it, so the quotes are checked first.
"""

import csv
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from studyspec.data.cells import Grid, decimal_columns
from studyspec.spec.data import Table
from studyspec.threads import in_threads

_BLOCK = 2**20
_QUOTE, _LINE_END, _RETURN = b'"\n\r'


def read_regular(path: Path, spec: Table, separator: str) -> Grid | None:
    """Of a UTF-8 file. None for one that is in any way irregular, and so needs a closer look."""
    if len(separator.encode()) > 1 or separator == " ":
        return None
    with suppress(pa.ArrowInvalid, UnicodeError, csv.Error):
        with path.open(encoding="utf-8-sig", newline="") as lines:
            names = list(map(str, range(len(next(csv.reader(lines, delimiter=separator))))))
        top, quoted, exponents = _scanned(path)
        if len(names) < 2 or not all(in_threads(partial(_quotes_close, separator), quoted)):
            return None
        del quoted

        def read(source: Path | pa.BufferReader, decimals: list[str], skipped: int = 0) -> pa.Table:
            types = dict.fromkeys(names, pa.string()) | dict.fromkeys(decimals, pa.float64())
            return arrow_csv.read_csv(
                source,
                arrow_csv.ReadOptions(column_names=names, skip_rows=skipped, block_size=_BLOCK),
                arrow_csv.ParseOptions(delimiter=separator),
                arrow_csv.ConvertOptions(
                    column_types=types, null_values=[""], strings_can_be_null=True, check_utf8=False
                ),
            )

        # Only as text does `1.2E+11` show that a spreadsheet has shortened it.
        if not exponents and (decimals := decimal_columns(first := read(pa.BufferReader(top), []), spec)):
            with suppress(pa.ArrowInvalid):  # at a word further down
                return Grid(first, read(path, decimals, skipped=1))
        return Grid(read(path, []))
    return None


def _scanned(path: Path) -> tuple[bytes, list[bytes], bool]:
    """The first block of whole lines, those that hold a quote, and whether any holds `E+`. All must be UTF-8."""
    top, quoted, exponents = b"", [], False
    with path.open("rb") as file:
        while block := file.read(_BLOCK // 8) + file.readline():
            if not block.isascii():
                block.decode()
            if not top:
                top = block = block.removeprefix(b"\xef\xbb\xbf")
            if _QUOTE in block:
                quoted.append(block)
            exponents = exponents or (b"+" in block and b"E+" in block)
    return top, quoted, exponents


def _quotes_close(separator: str, lines: bytes) -> bool:
    """Whether every quote opens a cell, closes it on the same line, or is doubled inside it."""
    text, borders = np.frombuffer(b"\n" + lines + b"\n", np.uint8), np.zeros(256, bool)
    borders[[ord(separator), _QUOTE, _LINE_END, _RETURN]] = True
    marks = np.flatnonzero((text == _QUOTE) | (text == _LINE_END) | (text == _RETURN))
    quotes = np.flatnonzero(text[marks] == _QUOTE)
    opening, closing = quotes[::2], quotes[1::2]
    if not np.array_equal(opening + 1, closing):
        return False
    return bool(borders[text[marks[opening] - 1]].all() and borders[text[marks[closing] + 1]].all())
