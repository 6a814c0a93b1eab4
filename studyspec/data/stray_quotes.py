"""Two stray quotes make one valid cell of all the lines between them, and the rows on those lines would be lost."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from studyspec.data.cells import MISSING
from studyspec.data.doubts import may_hold

_NUMBER = r"^\s*[-+]?[.,]?\d"
_SAMPLE = 200


def cell_of_rows(grid: pa.Table, separator: str) -> str | None:
    """The first cell whose lines are mostly rows of the table: as wide, and with numbers where it has numbers."""
    width = grid.num_columns
    numeric = [_is_numeric(cells[1:_SAMPLE]) for cells in grid.columns]
    for index, cells in enumerate(grid.columns if width > 1 else ()):
        if not may_hold(cells, "\n"):
            continue
        broken = cells.filter(pc.match_substring(cells, "\n"))
        for cell in broken.filter(pc.match_substring(broken, separator)).to_pylist():
            lines = (separator * index + cell + separator * (width - 1 - index)).split("\n")
            rows = sum(_is_row(line.split(separator), numeric, index) for line in lines)
            if 2 * rows > len(lines):
                return str(cell)
    return None


def _is_numeric(cells: pa.ChunkedArray) -> bool:
    return (pc.mean(pc.match_substring_regex(cells, _NUMBER)).as_py() or 0) > 0.5


def _is_row(cells: list[str], numeric: list[bool], quoted: int) -> bool:
    return len(cells) == len(numeric) and all(
        index == quoted or not numeric[index] or cell.strip() in ("", *MISSING) or re.match(_NUMBER, cell)
        for index, cell in enumerate(cells)
    )
