"""A finished table, and each format that it is written in."""

import io
import re
import textwrap
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from studyspec.errors import StudyspecError
from studyspec.report.figures.svg import tag
from studyspec.report.latex import latex, one_line
from studyspec.report.tables import frame_csv
from studyspec.wording import as_markdown

SUFFIXES = {"latex": ".tex", "word": ".docx", "markdown": ".md", "csv": ".csv"}
_ROWS_ON_A_PAGE = 42


@dataclass(frozen=True)
class Number:
    """A cell that is aligned on its decimal point. Any other cell is a string, and is centred."""

    text: str
    stars: str = ""

    def __str__(self) -> str:
        return self.text + self.stars


Cell = Number | str
Row = Sequence[Cell]
"""Its label, and then a cell for each column."""


@dataclass(frozen=True, repr=False, eq=False)
class PaperTable:
    """A table for a paper, as `table` returns it. It prints as text, and shows as a table in a notebook.

    Examples
    --------
    >>> import pandas as pd, studyspec as ss
    >>> data = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
    >>> ss.table(ss.fit("y ~ d", data)).title
    'Estimated effects'
    """

    title: str
    """Its caption."""
    notes: str
    """What stands under it."""
    _header: Sequence[Sequence[str]]
    _panels: Sequence[Sequence[Row]]
    """With a rule between each two."""
    _frame: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """The same numbers, unrounded, as the CSV file has them."""
        return self._frame.copy()

    def to_csv(self) -> str:
        """With every digit, and without the title and the notes."""
        return frame_csv(self._frame)

    def to_markdown(self) -> str:
        """A pipe table between its title and its notes."""
        header = [" ".join(filter(None, column)) for column in zip(*self._header, strict=True)]
        lines = [[as_markdown(one_line(str(cell))) for cell in row] for row in (header, *self._rows)]
        lines.insert(1, [":--"] + [":-:"] * (len(header) - 1))
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        notes = f"\n*Notes:* {as_markdown(one_line(self.notes))}\n" if self.notes else ""
        return f"**{as_markdown(one_line(self.title))}**\n\n{table}\n{notes}"

    def to_latex(self, label: str | None = None) -> str:
        """A `table`, or past a page a `longtable`, to be referred to as ``tab:label``.

        Its first line names the packages that it needs.
        """
        columns = "l" + "".join(
            "D{{.}}{{.}}{{{}.{}}}".format(*self._digits(index)) for index in range(1, self._width)
        )
        head = [r"\toprule", *(_latex_row(row, wrap=True) for row in self._header), r"\midrule"]
        body = "\n\\midrule\n".join("\n".join(map(_latex_row, panel)) for panel in self._panels if panel)
        mark = rf"\label{{tab:{re.sub(r'[^A-Za-z0-9_:.-]', '-', label)}}}" if label else ""
        caption = rf"\caption{{{latex(self.title)}}}{mark}"
        notes = rf"\footnotesize\emph{{Notes:}} {latex(self.notes)}" if self.notes else ""
        if len(self._rows) > _ROWS_ON_A_PAGE:
            lines = [
                rf"{{\small\begin{{longtable}}{{{columns}}}",
                caption + r" \\",
                *head,
                r"\endfirsthead",
                *head,
            ]
            lines += [r"\endhead", body, r"\bottomrule", r"\end{longtable}}", rf"\noindent{{{notes}\par}}"]
        else:
            lines = [r"\begin{table}[htbp]", r"\centering", caption, r"\smallskip"]
            lines += [r"\sbox0{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
            lines += [rf"\begin{{tabular}}{{{columns}}}", *head, body, r"\bottomrule", r"\end{tabular}}}"]
            wide = r"\ifdim\wd0<.6\linewidth.6\linewidth\else\wd0\fi"  # as the table, unless that is narrow
            lines += [r"\usebox0\par\smallskip", rf"\parbox{{{wide}}}{{{notes}}}", r"\end{table}"]
        needs = r"% \usepackage[T1]{fontenc} \usepackage{booktabs,dcolumn,graphicx,longtable}"
        return "\n".join([needs, *lines, ""])

    def save(self, path: str | Path) -> None:
        """Write it in the format of the file's suffix: `.tex`, `.docx`, `.md` or `.csv`."""
        path = Path(path)
        match path.suffix.lower():
            case ".tex":
                content = self.to_latex(path.stem.removeprefix("table-")).encode()
            case ".docx":
                content = self._word()
            case ".md":
                content = self.to_markdown().encode()
            case ".csv":
                content = self.to_csv().encode()
            case _:
                raise StudyspecError(f"{path.name} should end in `.tex`, `.docx`, `.md` or `.csv`.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    @property
    def _rows(self) -> list[Row]:
        return [row for panel in self._panels for row in panel]

    @property
    def _width(self) -> int:
        return len(self._header[0])

    def _digits(self, column: int) -> tuple[int, int]:
        """The most signs that a column's numbers have before the point, and after it."""
        parts = [str(cell).partition(".") for row in self._rows if isinstance(cell := row[column], Number)]
        return max((len(each[0]) for each in parts), default=1), max(
            (len(each[2]) for each in parts), default=0
        )

    def _word(self) -> bytes:
        from docx import Document
        from docx.enum.section import WD_ORIENT
        from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_TAB_ALIGNMENT
        from docx.shared import Cm, Emu, Pt

        document = Document()
        document.core_properties.author = document.core_properties.comments = ""
        page, style = document.sections[0], document.styles["Normal"]
        style.font.name, style.font.size = "Times New Roman", Pt(10)
        style.paragraph_format.space_after = Pt(1)
        long, short, margin = Cm(29.7), Cm(21), Cm(2)
        across = long if self._width > 6 else short
        page.orientation = WD_ORIENT.LANDSCAPE if across == long else WD_ORIENT.PORTRAIT
        page.page_width, page.page_height = across, Emu(long + short - across)
        page.left_margin = page.right_margin = margin
        width = min(Cm(3.4), (across - 2 * margin - Cm(4.5)) // max(self._width - 1, 1))
        widths = [min(Cm(7), across - 2 * margin - width * (self._width - 1)), *[width] * (self._width - 1)]

        document.add_paragraph().add_run(one_line(self.title)).bold = True
        table = document.add_table(0, self._width)
        table.autofit = False
        for column, each in zip(table.columns, widths, strict=True):
            column.width = Emu(each)
        for panel in filter(None, (self._header, *self._panels)):
            for index, row in enumerate(panel):
                for place, (box, cell) in enumerate(zip(table.add_row().cells, row, strict=True)):
                    paragraph = box.paragraphs[0]
                    if isinstance(cell, Number):
                        # In a table, Word aligns on a decimal tab without a tab sign.
                        stops = paragraph.paragraph_format.tab_stops
                        stops.add_tab_stop(Emu(width * 2 // 5), WD_TAB_ALIGNMENT.DECIMAL)
                        paragraph.add_run(cell.text)
                        paragraph.add_run(cell.stars).font.superscript = True
                    else:
                        paragraph.add_run(one_line(cell))
                        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER if place else None
                    _rule(box, {"top": index == 0, "bottom": index == len(panel) - 1})
        if self.notes:
            document.add_paragraph().add_run(f"Notes: {one_line(self.notes)}").font.size = Pt(9)
        document.save(saved := io.BytesIO())
        return _undated(saved)

    def _repr_html_(self) -> str:
        def line(name: str, row: Row) -> str:
            sides = ("left", *["center"] * len(row))
            cells = zip(row, sides, strict=False)
            return tag("tr", *(tag(name, str(cell), style=f"text-align: {side}") for cell, side in cells))

        head = tag("thead", *(line("th", row) for row in self._header))
        panels = (
            tag("tbody", *(line("td", row) for row in panel), style="border-top: 1px solid")
            for panel in self._panels
        )
        table = tag("table", tag("caption", self.title), head, *panels)
        # The classes keep a notebook from reading `$` in a label as mathematics.
        return str(tag("div", table, tag("small", self.notes), class_="tex2jax_ignore mathjax_ignore"))

    def __repr__(self) -> str:
        def text(cell: Cell, column: int) -> str:
            if not isinstance(cell, Number):
                return one_line(cell)
            (before, after), (whole, point, rest) = self._digits(column), str(cell).partition(".")
            return whole.rjust(before) + (point + rest).ljust(after + 1)

        panels = [
            [[text(cell, column) for column, cell in enumerate(row)] for row in panel]
            for panel in (self._header, *self._panels)
            if panel
        ]
        first, *widths = (max(len(row[at]) for panel in panels for row in panel) for at in range(self._width))
        rule = "-" * (first + sum(widths) + 2 * len(widths))
        lines = [self.title, rule]
        for panel in panels:
            lines += [
                "  ".join([row[0].ljust(first), *map(str.center, row[1:], widths)]).rstrip() for row in panel
            ]
            lines.append(rule)
        return "\n".join([*lines, *textwrap.wrap(self.notes, max(len(rule), 80))])


def _latex_row(row: Row, wrap: bool = False) -> str:
    return " & ".join([latex(str(row[0])), *(_latex_cell(cell, wrap) for cell in row[1:])]) + r" \\"


def _latex_cell(cell: Cell, wrap: bool) -> str:
    if isinstance(cell, Number):
        digits = cell.text.replace("−", "-").replace(",", "{,}").replace("<", "{<}")
        return digits + (f"^{{{cell.stars}}}" if cell.stars else "")
    lines = textwrap.wrap(cell, 16, break_long_words=False) if wrap else [cell]
    text = r" \\ ".join(map(latex, lines))
    text = rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{text}\end{{tabular}}" if len(lines) > 1 else text
    return rf"\multicolumn{{1}}{{c}}{{{text}}}" if text else ""


def _rule(box: Any, sides: dict[str, bool]) -> None:
    """python-docx has no call for a cell's borders."""
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls

    if lines := "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side, drawn in sides.items() if drawn):
        box._tc.get_or_add_tcPr().append(parse_xml(f"<w:tcBorders {nsdecls('w')}>{lines}</w:tcBorders>"))


def _undated(archive: io.BytesIO) -> bytes:
    """Without the time of writing, so that a rerun gives the same bytes."""
    with zipfile.ZipFile(archive) as dated, zipfile.ZipFile(file := io.BytesIO(), "w") as undated:
        for name in dated.namelist():
            undated.writestr(zipfile.ZipInfo(name), dated.read(name), zipfile.ZIP_DEFLATED)
    return file.getvalue()
