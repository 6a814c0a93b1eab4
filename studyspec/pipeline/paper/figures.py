"""The report's figures, one by one: on matplotlib axes, as files, and as data."""

import re
import unicodedata
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from studyspec.errors import StudyspecError
from studyspec.methods import all_parts
from studyspec.pipeline.paper.cells import Labels
from studyspec.pipeline.paper.tables import study_labels
from studyspec.report.answer import comparison
from studyspec.report.blocks import Context, Figure
from studyspec.report.content import Content
from studyspec.report.figures.chart_data import figure_data
from studyspec.report.page import gather
from studyspec.report.tables import frame_csv
from studyspec.wording import unused_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

IMAGE = "-image"
"""In the name of each figure that shows pixels: patches, or a map of the units themselves."""
_UNDATED = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}, ".png": {}}
_STYLE = {"font.size": 9, "pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "studyspec"}
"""Text stays text, in fonts that journals accept, and an SVG's identifiers are the same in every run."""


@dataclass(frozen=True, repr=False, eq=False)
class PaperFigure:
    """One figure of the report, as `Result.figures` has them.

    Examples
    --------
    >>> import pandas as pd, studyspec as ss
    >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
    >>> ss.fit("y ~ d", table).figures["main-estimate"].data["estimate"].round(2).tolist()
    [2.0]
    """

    caption: str
    """With the study's `paper.labels` for its names."""
    _figure: Figure
    _labels: Labels

    @property
    def data(self) -> pd.DataFrame:
        """What it shows, without coordinates. Empty for an image."""
        return figure_data(self._figure)

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw it on these axes, or in a new figure. A chart's axes are in the units of its data."""
        from studyspec.report.figures.axes import draw, natural_size

        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.subplots(figsize=natural_size(self._figure), layout="constrained")[1]
        draw(self._figure, axes, self._labels.title)
        return axes

    def save(self, path: str | Path) -> None:
        """Write it in the format of the file's suffix: `.pdf`, `.svg` or `.png`; or its data, as `.csv`."""
        path = Path(path)
        if (suffix := path.suffix.lower()) not in (*_UNDATED, ".csv"):
            raise StudyspecError(f"{path.name} should end in `.pdf`, `.svg`, `.png` or `.csv`.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if suffix == ".csv":
            path.write_text(frame_csv(self.data), encoding="utf-8")
            return
        from matplotlib import figure, style

        from studyspec.report.figures.axes import natural_size

        # The user's own matplotlibrc would make a rerun elsewhere differ.
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            if suffix == ".svg":  # the reader's fonts draw its text
                warnings.filterwarnings("ignore", "Glyph .* missing")
            page = figure.Figure(natural_size(self._figure), layout="constrained")
            self.plot(page.subplots())
            page.savefig(path, dpi=300, metadata=_UNDATED[suffix])

    def _repr_svg_(self) -> str:
        return str(self._figure.drawing)

    def __repr__(self) -> str:
        return f"<PaperFigure: {self.caption}>"


def report_figures(content: Content) -> dict[str, PaperFigure]:
    """Named after the analysis and the section, and numbered where a section has several."""
    labels, found = Labels(study_labels(content.results)), dict[str, PaperFigure]()
    for analysis, title, figure in _each(content):
        words = unicodedata.normalize("NFKD", f"{analysis or ''} {title.removeprefix('The ')}").lower()
        stem = "-".join(re.findall(r"[a-z0-9]+", words.encode("ascii", "ignore").decode()))[:60] or "figure"
        stem += IMAGE if "<image" in figure.drawing else ""
        whose = f"{labels(analysis)}: " if analysis and len(content.results.analyses) > 1 else ""
        legend = [(mark, labels.within(text)) for mark, text in figure.legend]
        found[unused_name(stem, found)] = PaperFigure(
            whose + labels.within(figure.caption), replace(figure, legend=legend), labels
        )
    return found


def _each(content: Content) -> Iterator[tuple[str | None, str, Figure]]:
    sections = gather(content, all_parts())
    for analysis in sorted(sections, key=lambda name: name is None):
        if analysis:
            figure = comparison(Context(content, analysis), sections[analysis])
            yield analysis, "estimate", replace(figure, caption=f"The estimate. {figure.caption}")
        for section in sections[analysis]:
            title = section.title or section.step.name
            yield from ((analysis, title, block) for block in section.blocks if isinstance(block, Figure))
