"""`studyspec package`."""

from pathlib import Path
from typing import Annotated

import typer

from studyspec.api import records

MOST_LINES = 20


def package(
    folder: Annotated[Path, typer.Argument(metavar="RESULTS", help="A results folder.")],
    out: Annotated[Path, typer.Option(metavar="FILE.zip", help="The archive to write.")],
    data: Annotated[
        Path | None, typer.Option(help="The folder that the study's paths start from, if it has moved.")
    ] = None,
    study: Annotated[
        Path | None, typer.Option(help="The study file, for its `sources`, if it is not in that folder.")
    ] = None,
) -> None:
    """Write a replication package: the study, its results, its software and the data that may be shared."""
    from studyspec.wording import counted

    done = records.package(folder, out, data=data, study=study)
    for file in done.left_out[:MOST_LINES]:
        print(f"left out: {file.path} ({file.why})")
    for note in done.notes:
        print(f"note: {note}")
    print(f"Wrote {out}, with {counted(len(done.files), 'file')}.")
    if done.left_out:
        print(
            f"Its README lists the {counted(len(done.left_out), 'file')} left out, with their hashes. "
            "To include an input, give it `restricted: false` under `sources`."
        )
