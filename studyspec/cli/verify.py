"""`studyspec verify`."""

from pathlib import Path
from typing import Annotated

import typer

from studyspec.cli.bars import showing_progress

MOST_LINES = 60


def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")],
    data: Annotated[
        Path | None, typer.Option(help="The folder that the study's paths start from, if it has moved.")
    ] = None,
    study: Annotated[
        Path | None,
        typer.Option(help="A study file with the tokens and absolute paths that results leave out."),
    ] = None,
) -> None:
    """Rerun a results folder's study, and say what differs. Exit 1 if anything does, or nothing was compared."""
    from studyspec.pipeline.loading import load_study
    from studyspec.pipeline.replication import verify as pipeline
    from studyspec.wording import counted

    with showing_progress():
        verdict = pipeline.verify(folder, data, addresses=load_study(study) if study else None)
    for line in verdict.differences[:MOST_LINES]:
        print(f"differs: {line}")
    for line in verdict.added[:MOST_LINES]:
        print(f"added by this release: {line}")
    for line in verdict.context:
        print(f"note: {line}")
    if verdict.compared:
        print(f"Compared {', '.join(verdict.compared)}.")
    count = len(verdict.differences)
    shown = f", of which the first {MOST_LINES} are shown" * (count > MOST_LINES)
    print(f"{counted(count, 'difference')}{shown}." if count else "The rerun gives the same results.")
    raise typer.Exit(1 if count else 0)
