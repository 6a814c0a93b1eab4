"""Reading a study, and what is done with it: check, run, simulate and sample."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from studyspec.errors import StudyError
from studyspec.findings import Finding
from studyspec.pipeline.loading import load_study
from studyspec.pipeline.review import check_study
from studyspec.pipeline.study import Study

if TYPE_CHECKING:
    import pandas as pd

    from studyspec.extensions.sampling.choice import LabelChoice
    from studyspec.extensions.simulation.results import Simulated
    from studyspec.pipeline.result import Result

FilePath = str | PathLike[str]
FLOOR = 0.2
"""With it, `sample` adds at most five times the variance that even chances would, however wrong its uncertainty."""


def load(path: FilePath) -> Study:
    """Read a study file.

    Parameters
    ----------
    path
        The file, or a folder that holds a `study.yaml`.

    Returns
    -------
    Study

    Raises
    ------
    StudyError
        If the file is invalid, with the findings.

    Examples
    --------
    >>> ss.load("study.yaml").analyses["main"].formula
    'wealth ~ aid + rainfall'
    """
    return load_study(Path(path))


def as_study(study: Study | FilePath) -> Study:
    return study if isinstance(study, Study) else load(study)


def check(
    study: Study | FilePath, *, no_data: bool = False, data: "pd.DataFrame | None" = None
) -> list[Finding]:
    """What is wrong with a study, before anything is estimated.

    Parameters
    ----------
    study
        A Study, or the path of a study file.
    no_data
        Open nothing but the study file.
    data
        Replaces `data.table`.

    Returns
    -------
    list of Finding
        Errors first. One whose ``blocks`` is true would withhold an analysis.

    Examples
    --------
    >>> [finding for finding in ss.check("study.yaml") if finding.blocks]
    []
    """
    try:
        return check_study(as_study(study), data, no_data=no_data).findings
    except StudyError as error:
        return error.findings


def run(
    study: Study | FilePath,
    *,
    data: "pd.DataFrame | None" = None,
    out: FilePath | None = None,
    blind: bool = False,
    scheduler: str | None = None,
) -> "Result":
    """Run a study. An analysis that an unwaived error concerns is withheld: see `Result.findings`.

    Parameters
    ----------
    study
        A Study, or the path of a study file.
    data
        Replaces `data.table`.
    out
        The results folder to write; without it nothing is written but a registered study's ledger.
    blind
        Read neither the outcome nor its imagery.
    scheduler
        The address of a Dask scheduler, for the imagery.

    Returns
    -------
    Result
        ``result["main"]`` is the analysis of that name.

    Raises
    ------
    StudyError
        If the study or its table is invalid as a whole.

    Examples
    --------
    >>> result = ss.run("study.yaml", out="results")
    >>> result["main"].n
    400
    """
    from studyspec.pipeline.run import run_study

    result = run_study(as_study(study), data, blind=blind, scheduler=scheduler, recorded=True)
    if out is not None:
        result.save(Path(out))
    return result


def simulate(
    study: Study | FilePath,
    *,
    data: "pd.DataFrame | None" = None,
    analysis: str | None = None,
    blind: bool = False,
    **settings: Any,
) -> "Simulated":
    """The bias, coverage, power and smallest detectable effect of a design, on simulated outcomes.

    Parameters
    ----------
    study
        A Study, or the path of a study file.
    data
        Replaces `data.table`.
    analysis
        The one analysis to simulate; all by default.
    blind
        Do not read the outcome, even for its noise.
    **settings
        Keys of `simulation` (``effect=``, ``icc=``, ``curves={"labels": [100, 200]}``), which replace the file's.

    Returns
    -------
    Simulated
        With each analysis's figures under ``analyses``, and all of them as a data frame from ``tidy()``.

    Raises
    ------
    StudyError
        If the study or its table is invalid as a whole.

    Examples
    --------
    >>> list(ss.simulate("study.yaml", effect=0.3, runs=50).analyses)
    ['main']
    """
    from studyspec.pipeline.simulate import simulate_study

    return simulate_study(as_study(study), data, blind=blind, only=analysis, settings=settings)


def sample(
    study: Study | FilePath,
    labels: int | None = None,
    *,
    data: "pd.DataFrame | None" = None,
    analysis: str | None = None,
    by: str | None = None,
    cost: str | None = None,
    budget: float | None = None,
    floor: float = FLOOR,
) -> "LabelChoice":
    """Choose which rows to label, by their influence on an estimate and their prediction's uncertainty.

    Parameters
    ----------
    study
        A Study, or the path of a study file. The labels' column need not exist yet.
    labels
        How many rows to choose, besides those with labels; with `by`, how many groups.
    data
        Replaces `data.table`.
    analysis
        The analysis to make precise; by default the first that has a node with `labels`.
    by
        A column whose groups are labelled whole, such as villages.
    cost
        A column with the cost of labelling each row; with `by`, its whole group.
    budget
        The expected cost, in place of `labels`.
    floor
        The least probability, as a share of an even one.

    Returns
    -------
    LabelChoice
        With each row's `probability` and `selected` in ``table``.

    Examples
    --------
    >>> import pandas as pd
    >>> plots = pd.DataFrame({"park": [0, 1] * 50, "mapped": [0.02, 0.5, 0.4, 0.9] * 25})
    >>> main = {"formula": "f(mapped, labels=seen, held_out=True) ~ park"}
    >>> study = ss.Study(studyspec=1, name="visits", data={}, analyses={"main": main})
    >>> ss.sample(study, 20, data=plots).chosen
    20
    """
    from studyspec.pipeline.sample import sample_study

    return sample_study(
        as_study(study), data, labels=labels, budget=budget, analysis=analysis, by=by, cost=cost, floor=floor
    )
