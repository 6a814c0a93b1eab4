"""`table`: a table for a paper, from one or several results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from studyspec.errors import StudyspecError
from studyspec.extensions.paper.descriptives import describe
from studyspec.extensions.paper.results import Descriptives
from studyspec.extensions.paper.settings import Kind, Statistic, TableLook
from studyspec.pipeline.paper.cells import Source
from studyspec.pipeline.paper.layout import PaperTable
from studyspec.pipeline.paper.tables import make_table, sources_of
from studyspec.pipeline.result import Result, report_content
from studyspec.pipeline.results_format import read_results
from studyspec.results.record import keyed
from studyspec.results.study import Results
from studyspec.spec.validation import validate

Run = Result | Results | str | Path


def table(
    results: Run | Sequence[Run] | Mapping[str, Run],
    kind: Kind = "regression",
    *,
    analyses: str | Sequence[str] | None = None,
    title: str | None = None,
    labels: Mapping[str, str] | None = None,
    terms: str | Sequence[str] | None = None,
    show: Statistic | Sequence[Statistic] | None = None,
    stars: bool | None = None,
    decimals: int | None = None,
    comparisons: bool | None = None,
    rows: Mapping[str, Sequence[str]] | None = None,
    notes: str | None = None,
) -> PaperTable:
    """Make a table for a paper. Each keyword is the key of that name in an entry of `paper.tables`.

    Parameters
    ----------
    results
        What `fit`, `run` or `read_results` returned, or a results folder. Or several of those: a list, or a dict
        whose keys head the columns.
    kind
        ``"regression"``, ``"summary"``, ``"balance"``, ``"arms"``, ``"attrition"``, ``"event-study"``,
        ``"variants"`` or ``"placebos"``.
    analyses, terms
        The analyses, and the terms or variables, to show, in order. By default all.
    title, notes
        The caption, and text to put before the notes that studyspec writes.
    labels
        What to print for a column, node, term, analysis or variant. They add to the study's `paper.labels`.
    show
        What stands under each estimate: ``"std-error"`` (the default), ``"interval"``, ``"p-value"``, or several.
    stars, comparisons
        Whether to mark small p-values, and to add rows for comparisons such as `naive`. Both are off by default.
    decimals
        By default 3, or what the size of the numbers needs.
    rows
        Further rows at the foot, as ``{label: [a text for each column]}``.

    Returns
    -------
    PaperTable

    Examples
    --------
    >>> short, long = ss.fit("wealth ~ aid", df), ss.fit("wealth ~ aid + rainfall", df)
    >>> made = ss.table([short, long], labels={"aid": "Received aid"}, stars=True)
    >>> made.save("table1.tex")
    >>> "Received aid" in made.to_markdown()
    True
    """
    keys = {key: value for key, value in locals().items() if key != "results" and value is not None}
    look: TableLook = validate(TableLook, keys)
    runs: list[tuple[str, object]]
    if isinstance(results, Mapping):
        runs = [(str(heading), run) for heading, run in results.items()]
    else:
        runs = [("", run) for run in (results if isinstance(results, list | tuple) else [results])]
    sources: list[Source] = []
    for heading, run in runs:
        own = sources_of(_typed(run, described=kind in ("summary", "balance")))
        if len(own) == 1 and (heading or (len(runs) > 1 and own[0].name == "main")):
            own = [replace(own[0], heading=heading)]
        elif heading:
            own = [replace(source, heading=f"{heading}: {source.name}") for source in own]
        sources += own
    return make_table(sources, look)


def _typed(run: object, described: bool) -> Results:
    if isinstance(run, str | Path):
        return read_results(run)
    if isinstance(run, Results):
        return run
    if not isinstance(run, Result):
        raise StudyspecError(
            f"A table is made from results or their folder, not from a {type(run).__name__}. "
            "Pass the whole result, and choose its columns with `analyses`."
        )
    results = run.to_model()
    if not described or Descriptives.key in results.entries:
        return results
    content = report_content(run)
    return results.model_copy(
        update={"entries": {**results.entries, **keyed(describe(content.plan, content.fits))}}
    )
