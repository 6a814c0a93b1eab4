"""`studyspec run`."""

from pathlib import Path
from typing import Annotated

import typer

from studyspec import progress
from studyspec.api import studies
from studyspec.cli.arguments import StudyPath, finish, stopping_on_errors
from studyspec.cli.bars import showing_progress
from studyspec.cli.messages import print_findings, tally
from studyspec.pipeline.loading import study_file


def run(
    study: StudyPath,
    out: Annotated[
        Path | None, typer.Option(help="The results folder; by default `results` beside the study.")
    ] = None,
    blind: Annotated[bool, typer.Option("--blind", help="Read neither the outcome nor its imagery.")] = False,
    scheduler: Annotated[
        str | None, typer.Option(help="A Dask scheduler's address, for the imagery.")
    ] = None,
) -> None:
    """Run a study, and write results.json, units.parquet and report.html."""
    from studyspec.methods import all_parts
    from studyspec.pipeline.result import report_content
    from studyspec.report import terminal

    out = out or study_file(study).parent / "results"
    with stopping_on_errors(study), showing_progress():
        result = studies.run(study, blind=blind, scheduler=scheduler)
        with progress.step("Writing the report"):
            kept = result.save(out)
    print_findings(result.findings, study)
    for line, headline in terminal.lines(report_content(result), all_parts()):
        typer.secho(line, bold=headline)
    print(f"\n{tally(result.findings)}. The report is {out / 'report.html'}")
    if kept:
        print(f"The earlier estimates are kept in {out.joinpath(*kept.parts[-2:])}")
    finish(result.findings)
