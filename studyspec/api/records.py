"""A study's record: register, diff, verify and package."""

from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from studyspec.api.studies import FilePath, as_study
from studyspec.pipeline.study import Study

if TYPE_CHECKING:
    import pandas as pd

    from studyspec.pipeline.register import Registered
    from studyspec.pipeline.replication.package import Packaged
    from studyspec.pipeline.replication.verify import Verdict
    from studyspec.registration.changes import Change


def register(
    study: Study | FilePath,
    *,
    amend: str | None = None,
    results_seen: bool = False,
    simulate: bool = False,
    data: "pd.DataFrame | None" = None,
) -> "Registered":
    """Freeze the plan: write `study.lock.json` and `preregistration.md` beside the study file.

    Parameters
    ----------
    study
        The path of a study file, or a Study that was read from one.
    amend
        The reason for what has changed since the registration. It is appended to both files.
    results_seen
        Say that results were seen which are neither in the ledger nor beside the study.
    simulate
        Add the design's power, from a blind simulation. It needs the data.
    data
        Replaces `data.table`, and is pinned as a file would be.

    Returns
    -------
    Registered
        Its ``outcome`` is `registered`, `amended` or `unchanged`.

    Raises
    ------
    StudyError
        On an unwaived error, or a change without a reason. Nothing is then written.

    Examples
    --------
    >>> ss.register("study.yaml").outcome
    'registered'
    """
    from studyspec.pipeline.register import register as register_study

    return register_study(as_study(study), amend, results_seen=results_seen, simulate=simulate, given=data)


def diff(old: Study | FilePath, new: Study | FilePath, *, original: bool = False) -> "list[Change]":
    """What changed in meaning between two versions of a study. Spelling, order and comments are no change.

    Parameters
    ----------
    old, new
        Each a Study, a study file, a lock, a results folder, a git revision, or ``"REVISION:PATH"``.
    original
        Take a lock as first registered, before its amendments.

    Returns
    -------
    list of Change
        Each has the ``place`` of a key, and its ``old`` and ``new`` values.

    Examples
    --------
    >>> text = Path("study.yaml").read_text()
    >>> _ = Path("shorter.yaml").write_text(text.replace(" + rainfall", ""))
    >>> [change.place for change in ss.diff("study.yaml", "shorter.yaml")]
    ['analyses.main.formula.controls']
    """
    from studyspec.pipeline.versions import version_meaning
    from studyspec.registration.changes import changes

    first, second = (each if isinstance(each, Study) else fspath(each) for each in (old, new))
    return list(
        changes(
            version_meaning(first, second, original=original),
            version_meaning(second, first, original=original),
        )
    )


def verify(
    folder: FilePath,
    *,
    data: "pd.DataFrame | FilePath | None" = None,
    learner: Any = None,
    study: "Study | FilePath | None" = None,
) -> "Verdict":
    """Rerun the study that a results folder holds, and say what differs. Nothing is written.

    Parameters
    ----------
    folder
        The results folder.
    data
        The DataFrame that the study was run on; or the folder that its paths start from, if that has moved.
    learner
        The scikit-learn estimator that the study was run with, if any.
    study
        A study, or its file, with the tokens and absolute paths that results leave out. Nothing else of it is used.

    Returns
    -------
    Verdict
        True where nothing differs. Its ``differences`` and ``context`` are sentences, and ``added`` is what the
        release that made the results did not report.

    Examples
    --------
    >>> ss.fit("wealth ~ aid", df).save("fitted")
    >>> ss.verify("fitted", data=df).differences
    []
    """
    from studyspec.pipeline.replication.verify import verify as verify_folder

    addresses = None if study is None else as_study(study)
    if isinstance(data, str | PathLike):
        return verify_folder(Path(folder), Path(data), learner=learner, addresses=addresses)
    return verify_folder(Path(folder), given=data, learner=learner, addresses=addresses)


def package(
    results: FilePath, out: FilePath, *, data: FilePath | None = None, study: "Study | FilePath | None" = None
) -> "Packaged":
    """Write a replication package. Restricted files, and by default those with coordinates, are only listed.

    Parameters
    ----------
    results
        The results folder.
    out
        The zip archive to write.
    data
        The folder that the study's paths start from, if that has moved.
    study
        A study, or its file, whose `sources` say what may be shared. By default the one in that folder.

    Returns
    -------
    Packaged
        With the ``files`` in the archive, those ``left_out``, and ``notes`` for the authors.

    Examples
    --------
    >>> _ = ss.run("study.yaml", out="results")
    >>> "results/report.html" in ss.package("results", "replication.zip").files
    True
    """
    from studyspec.pipeline.replication.package import package as write_package

    folder, study_file = None if data is None else Path(data), None if study is None else as_study(study)
    return write_package(Path(results), Path(out), folder, study_file)
