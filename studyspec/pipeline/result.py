"""What a run returns."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from studyspec.analysis.evidence import Fits, concerns
from studyspec.checks.review import Review
from studyspec.errors import NotInResults, StudyspecError, did_you_mean
from studyspec.extensions.paper.settings import Paper
from studyspec.findings import Finding, once_each
from studyspec.methods import all_parts
from studyspec.pipeline.fitted import FittedAnalysis
from studyspec.pipeline.replication.private_addresses import ways_back
from studyspec.pipeline.summary import Additions, Said, analysis_result, summarise, unit_table
from studyspec.pipeline.unit_layer import places_are_public, write_unit_layer
from studyspec.results.analysis import AnalysisResult
from studyspec.results.frames import frames, pick
from studyspec.results.intervals import Stated
from studyspec.results.record import as_json
from studyspec.results.study import Results, RunsRecorded
from studyspec.spec.plan import Plan
from studyspec.spec.study import BaseStudy
from studyspec.wording import listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from studyspec.pipeline.paper.figures import PaperFigure
    from studyspec.report.content import Content
    from studyspec.report.tables import Format


class Result:
    """The estimates, findings and measured values of one run, as `fit` and `run` return them.

    ``result[name]`` is one analysis, and iterating gives the names of those that were estimated. It can be pickled.

    Examples
    --------
    >>> import pandas as pd, studyspec as ss
    >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
    >>> result = ss.fit("y ~ d", table)
    >>> {name: round(result[name].estimate, 2) for name in result}
    {'main': 2.0}
    """

    def __init__(
        self,
        plan: Plan,
        fits: Fits,
        review: Review,
        additions: Additions = (),
        runs: RunsRecorded | None = None,
    ) -> None:
        self._plan, self._fits, self._additions = plan, fits, additions
        self._said = Said(tuple(review.findings), tuple(review.not_evaluated), review.withheld(plan), runs)

    @cached_property
    def _analyses(self) -> dict[str, AnalysisResult]:
        return {name: analysis_result(name, self._fits, self._additions) for name in self}

    @cached_property
    def _results(self) -> Results:
        return summarise(self._plan, self._fits.data, self._analyses, self._said, self._additions)

    @cached_property
    def _units(self) -> pd.DataFrame:
        return unit_table(self._plan, self._fits, self._additions)

    @cached_property
    def _public(self) -> bool:
        return places_are_public(self._plan, self._fits.data.sample)

    def __getstate__(self) -> dict[str, Any]:
        # The provenance lists the libraries that are loaded, so it is taken in the process that did the work.
        return {**vars(self), "_results": self._results}

    def __iter__(self) -> Iterator[str]:
        return iter(self._fits.estimates)

    def __getitem__(self, name: str) -> FittedAnalysis:
        """The analysis of this name; `fit` calls its only one `main`. A KeyError says why if it has no estimate."""
        if name not in self._fits.estimates:
            raise NotInResults(self._why_not(name))
        return FittedAnalysis(
            name, self._findings_about(name), self._analyses[name], self._fits.estimates[name]
        )

    def _findings_about(self, name: str) -> list[Finding]:
        return [item for item in self._said.findings if concerns(self._plan, name, item.analysis, item.node)]

    def _why_not(self, name: str) -> str:
        if checks := self._said.withheld.get(name):
            reasons = [
                f"error[{item.check}]: {item.message}"
                for item in self._findings_about(name)
                if item.check in checks
            ]
            return "\n".join([f"`{name}` was withheld, because the study fails {listed(checks)}.", *reasons])
        known = list(self._plan.analyses)
        if name in known:
            return f"`{name}` has no estimate, because the run was blind."
        hint = f"The study has {listed(known)}." if known else "The study has none."
        return f"There is no analysis `{name}`. {did_you_mean(str(name), known) or hint}"

    @property
    def study(self) -> BaseStudy:
        """The study that was run."""
        return self._plan.study

    @property
    def findings(self) -> list[Finding]:
        """What the checks said, errors first."""
        return list(self._said.findings)

    @property
    def units(self) -> pd.DataFrame:
        """The content of `units.parquet`: one row for every input row, in the order of the input."""
        return self._units.sort_index().reset_index(drop=True)

    @property
    def frames(self) -> dict[str, pd.DataFrame]:
        """Every table that concerns the whole study, such as `variants`, by the name that `frame` takes."""
        results = self._results
        return frames({"measurements": results.measurements, **results.entries, "variants": results.variants})

    def frame(self, name: str) -> pd.DataFrame:
        """One table that concerns the whole study. An analysis has its own: ``result["main"].frame(...)``.

        Parameters
        ----------
        name : str
            Its path in `results.json`, such as `discovery.edges`, or a first part of that which no other table
            shares. `frames` has them all.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import pandas as pd, studyspec as ss
        >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
        >>> result = ss.fit("y ~ d", table, variants={"low": {"analyses.main.where": "y < 4"}})
        >>> result.frame("variants")[["variant", "n"]]
          variant   n
        0     low  35
        """
        return pick(self.frames, name)

    def tidy(self) -> pd.DataFrame:
        """The headline of each analysis that was not withheld.

        Returns
        -------
        pandas.DataFrame
            One row for each, with `analysis`, `estimand`, `estimator`, `n`, `estimate`, `std_error`, `conf_low`,
            `conf_high` and `p_value`.

        Examples
        --------
        >>> import pandas as pd, studyspec as ss
        >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
        >>> ss.fit("y ~ d", table).tidy()[["analysis", "n", "estimate"]]
          analysis   n  estimate
        0     main  40       2.0
        """
        columns = ["estimand", "estimator", "n", *Stated.model_fields]
        rows = [(name, *(getattr(found, key) for key in columns)) for name, found in self._analyses.items()]
        return pd.DataFrame(rows, columns=["analysis", *columns])

    def to_model(self) -> Results:
        """The content of `results.json`, typed.

        Returns
        -------
        Results
            A frozen pydantic model.

        Examples
        --------
        >>> import pandas as pd, studyspec as ss
        >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
        >>> ss.fit("y ~ d", table).to_model().sample.rows
        40
        """
        return self._results

    def to_dict(self) -> dict[str, Any]:
        """The content of `results.json`.

        Returns
        -------
        dict
            A new copy, of JSON values only. A number that is not finite is None.

        Examples
        --------
        >>> import pandas as pd, studyspec as ss
        >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
        >>> ss.fit("y ~ d", table).to_dict()["analyses"]["main"]["n"]
        40
        """
        return as_json(self._results)

    def table(self, format: "Format" = "markdown") -> str:
        """The estimates, with their comparisons and further terms.

        Parameters
        ----------
        format : {"markdown", "csv", "latex", "html"}
            CSV keeps every digit; the others round each row as its interval allows.

        Returns
        -------
        str

        Examples
        --------
        >>> import pandas as pd, studyspec as ss
        >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
        >>> ss.fit("y ~ d", table).table().splitlines()[0]
        '| Analysis |  | Estimate | Std. error | 95% interval | p | Rows |'
        """
        from studyspec.report.tables import estimates_table

        return estimates_table(self._analyses, format)

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the estimates and their intervals.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> import pandas as pd, studyspec as ss
        >>> from matplotlib.figure import Figure
        >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
        >>> ss.fit("y ~ d", table).plot(Figure().subplots()).get_xlabel()
        'Estimate and interval'
        """
        from studyspec.report.notebook import plot_estimates

        return plot_estimates(self._analyses, axes)

    @property
    def figures(self) -> dict[str, "PaperFigure"]:
        """Every figure of the report, by name. Each has a `caption`, its `data`, `plot(axes)` and `save(path)`."""
        from studyspec.pipeline.paper.figures import report_figures

        return report_figures(report_content(self))

    def bibtex(self) -> str:
        """The works that the report cites, and the data's `sources`.

        Returns
        -------
        str
            The content of `references.bib`.

        Examples
        --------
        >>> import pandas as pd, studyspec as ss
        >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
        >>> "@misc{studyspec," in ss.fit("y ~ d", table).bibtex()
        True
        """
        from studyspec.pipeline.paper.references import bibtex, references

        return bibtex(references(report_content(self)))

    def to_html(self) -> str:
        """The report.

        Returns
        -------
        str
            One HTML page, which runs no script and asks for no other file.

        Examples
        --------
        >>> import pandas as pd, studyspec as ss
        >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
        >>> "How far to trust it" in ss.fit("y ~ d", table).to_html()
        True
        """
        from studyspec.report.page import render

        return render(report_content(self), all_parts())

    def save(self, folder: str | Path) -> Path | None:
        """Write the results folder. Earlier results there are replaced; other files are left alone.

        Parameters
        ----------
        folder : str or pathlib.Path
            It is made if it does not exist.

        Returns
        -------
        pathlib.Path or None
            Where the earlier results were kept, if they had an estimate that this run withholds.

        Examples
        --------
        >>> import pathlib, tempfile, pandas as pd, studyspec as ss
        >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ss.fit("y ~ d", table).save(folder)
        ...     pathlib.Path(folder, "report.html").exists()
        True
        """
        from studyspec.pipeline.output import holds_estimates, write_folder
        from studyspec.report.tables import FILES

        folder = Path(folder)
        if self._fits.data.blind and holds_estimates(folder):
            raise StudyspecError(
                f"{folder} holds estimates, which a blind run would replace. Choose another folder."
            )
        provenance = self._results.provenance.model_copy(update=ways_back(self.study, folder))
        files: dict[str, Any] = {
            "units.parquet": lambda path: self.units.to_parquet(path, index=False),
            "report.html": lambda path: path.write_text(self.to_html(), encoding="utf-8"),
        }
        if self._public:
            files["units.gpkg"] = partial(write_unit_layer, self._plan, self._fits.data.sample, self._units)
        for name, format in FILES.items() if self._analyses else ():
            files[name] = partial(Path.write_text, data=self.table(format), encoding="utf-8")
        for _, addition in self._additions:
            files |= addition.files
        if self._analyses and (paper := self.study.section(Paper)):
            from studyspec.pipeline.paper.files import paper_files

            files |= paper_files(paper, report_content(self))
        return write_folder(
            folder, as_json(self._results.model_copy(update={"provenance": provenance})), files
        )

    def _repr_html_(self) -> str:
        from studyspec.report.notebook import result_html

        return result_html(self._results)

    def __repr__(self) -> str:
        table = self.tidy().to_string(index=False) if self._analyses else "no estimates"
        unwaived = [
            f"{item.severity}[{item.check}]: {item.message}"
            for item, _ in once_each(self.findings)
            if not item.waived
        ]
        return "\n".join([self.study.name, table, *unwaived])


def with_results(result: Result, **keys: Any) -> Result:
    """The same run, with other values for these keys of its results."""
    changed = copy(result)
    changed._results = result._results.model_copy(update=keys)
    return changed


def report_content(result: Result) -> "Content":
    """All that the report, and the text for the terminal, are made from."""
    from studyspec.report.content import Content

    pictures: dict[str | None, dict[str, object]] = {}
    for name, addition in result._additions:
        pictures.setdefault(name, {}).update(addition.pictures)
    return Content(result._plan, result._results, result._fits, result._units, pictures, result._public)
