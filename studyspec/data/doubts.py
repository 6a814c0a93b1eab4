"""What a file shows of a column that its values no longer do. It only matters once the column is put to some use."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from studyspec.data.values import name_rows
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath

DOUBTS = "studyspec.doubts"
"""The key in a table's `attrs` of each column's `Doubt`, until `take_doubts` removes it."""
SHORTENED_FROM = 1e11
"""A spreadsheet shows, and saves to CSV, a number of twelve digits or more as `1.20101E+11`."""


@dataclass(frozen=True)
class Doubt:
    shortened: str | None = None
    """A cell whose last digits a spreadsheet dropped."""
    labelled: Mapping[float, str] = field(default_factory=dict)
    """The labelled codes that lie beyond the amounts, with their labels."""
    stata_weeks: bool = False
    """Its dates are the first days of Stata's weeks, of which a year has 52."""


def take_doubts(table: pd.DataFrame) -> dict[str, Doubt]:
    return dict(table.attrs.pop(DOUBTS, {}))


def may_hold(cells: pa.ChunkedArray | pa.Array, character: str) -> bool:
    """False if no text has an ASCII character. One search of all their bytes is much faster than one of each cell."""
    texts = (chunk.buffers()[-1] for chunk in getattr(cells, "chunks", [cells]))
    return any((np.frombuffer(text, np.uint8) == ord(character)).any() for text in texts if text)


def shortened_cell(cells: pa.ChunkedArray | pa.Array) -> str | None:
    """The first text with fewer digits than its exponent calls for. R's `1e+12`, in lower case, is exact."""
    if not may_hold(cells, "+"):
        return None
    written = cells.filter(pc.match_substring_regex(cells, r"^\s*\d([.,]\d+)?E\+(1[1-9]|[2-9]\d)\s*$"))
    for cell in pc.unique(written).to_pylist():
        digits, exponent = cell.strip().split("E+")
        if sum(map(str.isdigit, digits)) <= int(exponent):
            return str(cell.strip())
    return None


def require_whole_identifiers(values: pd.Series, doubts: Mapping[str, Doubt], at: KeyPath) -> None:
    cell = doubts.get(str(values.name), Doubt()).shortened
    if cell is None and isinstance(values.dtype, pd.StringDtype):
        cell = shortened_cell(pa.array(values.array, pa.large_string()))
    if cell:
        raise invalid_data(
            f"`{values.name}` holds identifiers that a spreadsheet has rounded, such as `{cell}`",
            "Their last digits are lost, so different ones may have become one.\n"
            "Take the column again from its source, and keep it as text.",
            at,
        )


def refuse_rounded_by_type(values: pd.Series, name: str, at: KeyPath) -> None:
    """Floats hold every whole number only below 2^24 in single precision, Stata's default, and 2^53 in double."""
    if values.dtype.kind != "f":
        return
    limit = 2 ** (np.finfo(f"f{values.dtype.itemsize}").nmant + 1)
    if (rounded := values.abs().ge(limit).to_numpy(bool, na_value=False)).any():
        raise invalid_data(
            f"in {name}, `{values.name}` holds identifiers too long for its type, such as "
            f"{values[rounded].iloc[0]:.0f} in {name_rows(values.index, rounded)}",
            f"It rounds numbers from {limit:,} on, so one identifier may have become another.\n"
            "Make the column again from its source, as text or integers: in Stata, `generate long` or `double`.",
            at,
        )
