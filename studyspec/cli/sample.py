"""`studyspec sample`."""

from pathlib import Path
from typing import Annotated

import typer

from studyspec.api import studies
from studyspec.cli.arguments import StudyPath, stopping_on_errors
from studyspec.cli.bars import showing_progress
from studyspec.errors import StudyspecError
from studyspec.wording import counted

_SOURCES = {
    "pilot labels": "was fitted to the pilot labels",
    "probabilities": "takes its predictions as calibrated probabilities",
    "unknown": "is unknown without pilot labels, and was taken to be the same in every row",
}


def sample(
    study: StudyPath,
    out: Annotated[Path, typer.Option(help="The CSV file to write. It must not exist.")],
    labels: Annotated[int | None, typer.Option(help="How many rows to choose; with --by, groups.")] = None,
    analysis: Annotated[str | None, typer.Option(help="By default, the first with a labelled node.")] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Choose whole groups of rows.")] = None,
    cost: Annotated[str | None, typer.Option(metavar="COLUMN", help="What each row or group costs.")] = None,
    budget: Annotated[float | None, typer.Option(help="The expected cost, in place of --labels.")] = None,
    floor: Annotated[
        float, typer.Option(help="The least chance, as a share of an even one.")
    ] = studies.FLOOR,
) -> None:
    """Choose which rows to label, so that the corrected interval is as narrow as it can be."""
    from studyspec.report.tables import frame_csv

    with stopping_on_errors(study), showing_progress():
        choice = studies.sample(
            study, labels, analysis=analysis, by=by, cost=cost, budget=budget, floor=floor
        )
    text = frame_csv(choice.table)
    if out.is_file() and out.read_bytes() != text.encode():
        raise StudyspecError(
            f"`{out.name}` exists, and may hold the only record of an earlier draw's chances. Name another file."
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(text.encode())

    spent = "" if choice.cost is None else f", at a cost of {choice.cost:,g}"
    print(f"Chose {choice.chosen:,} of {counted(len(choice.table), 'row')} for `{choice.analysis}`{spent}.")
    if choice.pilot:
        print(f"Those with labels already ({choice.pilot:,}) are marked as selected too, with probability 1.")
    for node, source in choice.uncertainty.items():
        print(f"The uncertainty of `{node}` {_SOURCES[source]}.")
    print(f"On that footing, one chosen label is worth {choice.worth:.1f} drawn with even chances.")
    if choice.half_width is not None:
        print(
            f"Expect an interval of about ± {choice.half_width:.2g}; even chances give ± {choice.half_width_even:.2g}."
        )
    print(f"Wrote {out.name}. Join it to the table, and give the labels `probability: probability`.")
