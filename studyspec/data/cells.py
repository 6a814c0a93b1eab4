"""From a grid of text cells, as a spreadsheet or a CSV file holds them, to named and typed columns.

The work is done in Arrow: each of pandas' text methods would copy the column first.
"""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from studyspec.data.dates import as_dates
from studyspec.data.doubts import DOUBTS, SHORTENED_FROM, Doubt, shortened_cell
from studyspec.data.values import name_rows
from studyspec.errors import did_you_mean, invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.data import Table
from studyspec.threads import for_each

Cells: TypeAlias = pa.ChunkedArray
"""One column, null where it is blank."""

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", ".")
_TITLE_ROWS = 30
_SAMPLE = 100
_CODE = r"^(0\d+|\d{16,}|\d+E\d+|(0|\d\d+)e\d+)$"
"""Programs give an exponent a sign or a decimal mark, and people type `1e6`."""
_MAY_BE_CODED = r"^\d+\.\d{1,4}$"
_GROUPING = " '\u00a0\u202f"


def _number(decimal: str, grouping: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{grouping}{_GROUPING}]\d{{3}})+"
    return rf"^[+\x{{2212}}-]?((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)([eE][+\x{{2212}}-]?\d+)?$"


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}


@dataclass(frozen=True)
class Grid:
    text: pa.Table
    """The cells; with ``below``, only those of the first rows."""
    below: pa.Table | None = None
    """Every row below the header, with the ``decimal_columns`` read as numbers."""


def decimal_columns(top: pa.Table, spec: Table) -> list[str]:
    """The columns that are plain numbers if they go on as they do in these first rows, the header's among them."""
    if len(top) <= _SAMPLE or (not spec.header and header_row(top)):
        return []
    return [
        name
        for name, text in zip(top.column_names, top.columns, strict=True)
        if not spec.codes("missing", clean_name(text[0].as_py() or ""))
        and not _all_match(sample := text[1 : 1 + _SAMPLE], _MAY_BE_CODED)
        and _decimal_marks(sample) == {"."}
    ]


def clean_name(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).strip()


def from_grid(grid: Grid, spec: Table, name: str, at: KeyPath, separator: str = ",") -> pd.DataFrame:
    """Find the header below any title, drop empty rows and columns, and give each column its type."""
    top = [_trimmed(text[:_SAMPLE]) for text in grid.text.columns]
    if all(text.null_count == len(text) for text in top):
        raise invalid_data(f"{name} is empty", at=at)
    header = 0 if spec.header else header_row(grid.text)
    headings = [clean_name(text[header].as_py() or "") for text in top]
    missing = [spec.codes("missing", heading) for heading in headings]
    below = grid.text.slice(header + 1) if grid.below is None else grid.below
    cleaned = for_each(lambda each: _cleaned(*each), zip(below.columns, missing, strict=True), len(below))
    cells, marks = zip(*cleaned, strict=True)
    if all(text.null_count for text in cells):
        filled = reduce(pc.or_, (text.is_valid() for text in cells))
        cells = tuple(text.filter(filled) for text in cells)
    # R and pandas write row names under an empty heading.
    used = [index for index, text in enumerate(cells) if headings[index] or text.null_count < len(text)]
    names = [headings[index] or f"column{index + 1}" for index in used]
    require_distinct(pd.Index(names), name, at)
    last = [str(cells[index][-1]) for index in used[:2] if len(cells[index])]
    if any(re.fullmatch(r"(grand )?totals?:?", cell, re.IGNORECASE) for cell in last):
        raise invalid_data(f"the last row of {name} is a total", "It would count as a unit. Delete it.", at)
    columns = {
        heading: (cells[index], marks[index]) if marks[index] else _read(cells[index], missing[index])
        for heading, index in zip(names, used, strict=True)
    }
    typed = _typed(columns, spec, name, at, separator)
    table = pd.DataFrame(typed, copy=False)
    table.attrs[DOUBTS] = {
        heading: Doubt(shortened_cell(grid.text.column(index)))
        for (heading, values), index in zip(typed.items(), used, strict=True)
        if values.dtype.kind in "if" and np.fmax.reduce(values, initial=0) >= SHORTENED_FROM
    }
    return table


def header_row(grid: pa.Table) -> int:
    """The first row, from zero, that is more than half as full as the fullest near the top."""
    counts = np.sum([_trimmed(text[:_SAMPLE]).is_valid().to_numpy() for text in grid.columns], axis=0)
    return int(np.argmax(counts * 2 > counts[:_TITLE_ROWS].max()))


def one_sheet(sheets: list[str], spec: Table, name: str, at: KeyPath) -> str:
    if not sheets:
        raise invalid_data(f"{name} is empty", at=at)
    if spec.sheet in sheets or (spec.sheet is None and len(sheets) == 1):
        return spec.sheet or sheets[0]
    problem = f"has no sheet or layer `{spec.sheet}`" if spec.sheet else f"has {len(sheets)} sheets or layers"
    hint = (
        f"{did_you_mean(spec.sheet, sheets)} Add `sheet:` beside `table`, with one of: {', '.join(sheets)}."
    )
    raise invalid_data(f"{name} {problem}", hint.strip(), at)


def require_distinct(names: pd.Index, name: str, at: KeyPath) -> None:
    if names.has_duplicates:
        raise invalid_data(
            f"{name} has two columns named `{names[names.duplicated()][0]}`",
            "Rename one. If the column names are on another line, say which with `header:`.",
            at,
        )


def _trimmed(text: Cells) -> Cells:
    return _blanked(pc.utf8_trim_whitespace(text), [""])


def _cleaned(text: Cells, missing: tuple[str, ...]) -> tuple[Cells, set[str]]:
    """Plain numbers with their decimal marks, which need no cleaning; or else trimmed text, with none."""
    if pa.types.is_floating(text.type):
        return text, {"."}
    return (None if missing else _plain_numbers(text)) or (_trimmed(text), set())


def _read(text: Cells, missing: tuple[str, ...]) -> tuple[Cells, set[str]]:
    """Without the codes of a missing value: numbers if they are plain, and the decimal marks that fit."""
    text = _without_missing(text, missing)
    return _plain_numbers(text) or (text, set() if _is_coded(text) else _decimal_marks(text))


def _blanked(text: Cells, codes: Collection[str]) -> Cells:
    if pc.min(pc.binary_length(text)).as_py() not in range(max(len(code.encode()) for code in codes) + 1):
        return text
    coded = pc.is_in(text, pa.array(codes, text.type))
    return pc.if_else(coded, None, text) if pc.any(coded).as_py() else text


def _without_missing(text: Cells, extra: tuple[str, ...]) -> Cells:
    given = _blanked(text, (*MISSING, *extra))
    if text.null_count < given.null_count < len(given) and _all_match(given, "^[A-Z]{2}$"):
        return _blanked(text, [*(set(MISSING) - {"NA"}), *extra])  # among country codes, NA is Namibia
    return given


def _all_match(text: Cells, pattern: str) -> bool:
    parts = (text[:_SAMPLE], text[_SAMPLE:])  # the top nearly always shows that they do not
    return all(
        pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in parts if len(part)
    )


def _any_match(text: Cells, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def _decimal_marks(text: Cells) -> set[str]:
    """The decimal marks with which every cell is a number. Codes such as `007` and `10E1` are not numbers."""
    marks = {mark for mark, pattern in _NUMBER.items() if _all_match(text, pattern)}
    identifiers = len(marks) == 2 and _any_match(text, _CODE) and _all_match(text, r"^\d+([eE]\d+)?$")
    return set() if identifiers else marks


def _is_coded(text: Cells) -> bool:
    """Whether cells that could be numbers would lose something as numbers: `1.9` and `1.10`, or `09.2008`."""
    if not _all_match(text[:_SAMPLE], _MAY_BE_CODED) or text.null_count == len(text):
        return False
    if _all_match(text, r"^\d+\.[1-9]\d{0,2}$"):
        widths = [width for width in (2, 3) if _any_match(text, rf"\.\d{{{width - 1}}}0$")]
        if widths and _any_match(text, rf"\.\d{{1,{max(widths) - 1}}}$"):
            return True
    if _all_match(text, r"^\d+\.\d+$"):
        return _all_match(text, r"^(0?[1-9]|1[0-2])\.(19|20)\d\d$") or _any_match(text, r"^0\d")
    return False


def _typed(
    columns: dict[str, tuple[Cells, set[str]]], spec: Table, name: str, at: KeyPath, separator: str
) -> dict[str, pd.Series | np.ndarray]:
    """Numbers, dates or text. A column that either decimal mark would fit takes that of the other columns."""
    typed: dict[str, pd.Series | np.ndarray] = {}
    certain = {mark for _, possible in columns.values() if len(possible) == 1 for mark in possible}
    for heading, (text, possible) in columns.items():
        if pa.types.is_primitive(text.type):
            typed[heading] = _narrowed(text)
            continue
        if len(possible) == 2 and _any_match(text, "[.,]"):
            usual = {"."} if separator == "," and not _any_match(text, ",") else set()
            possible = {spec.decimal} if spec.decimal else certain if len(certain) == 1 else usual
            if not possible:
                cells = pd.Series(text, dtype=str)
                marked = cells.str.contains("[.,]").to_numpy()
                raise invalid_data(
                    f"in {name}, `{heading}` holds `{cells[marked].iloc[0]}` in "
                    f"{name_rows(cells.index, marked)}, which could be a decimal or thousands",
                    'Say which mark is the decimal one: add `decimal: "."` or `decimal: ","` beside `table`.',
                    at,
                )
        if possible:
            text = pc.replace_substring(text, "\u2212", "-")
            text = pc.replace_substring_regex(text, f"[^0-9eE{max(possible)}-]", "")
            typed[heading] = _narrowed(_floats(text, max(possible)))
        else:
            typed[heading] = as_dates(
                pd.Series(pc.replace_substring(text, "\u00a0", " "), dtype=str), spec.dates, spec.latest_year
            )
    return typed


def _plain_numbers(text: Cells) -> tuple[Cells, set[str]] | None:
    """The usual column, which Arrow parses ten times faster than a pattern can check it; None for any other."""
    marks = _decimal_marks(text[:_SAMPLE])
    if not marks or _is_coded(text) or (marks == {","} and pc.any(pc.match_substring(text, ".")).as_py()):
        return None
    try:
        if len(marks) == 1:
            return _floats(text, max(marks)), marks
        whole, lengths = text.cast(pa.int64()), pc.binary_length(text)
    except ValueError:
        return None
    if (longest := pc.max(lengths).as_py() or 0) > 15:
        return None
    padded = longest > 1 and pc.any(pc.and_(pc.starts_with(text, "0"), pc.greater(lengths, 1))).as_py()
    return None if padded else (whole, marks)


def _floats(text: Cells, decimal: str) -> Cells:
    return (pc.replace_substring(text, ",", ".") if decimal == "," else text).cast(pa.float64())


def _narrowed(numbers: Cells) -> np.ndarray:
    """Integers, where every value is whole."""
    values = numbers.to_numpy()
    parts = (values[:_SAMPLE], values) if values.dtype.kind == "f" else ()
    whole = all(((part == np.round(part)) & (np.abs(part) < 2**53)).all() for part in parts)
    return values.astype(np.int64, copy=False) if whole else values
