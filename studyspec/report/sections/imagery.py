"""Step 5: the imagery, when it was taken, and what it looks like."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from studyspec.data.timing import Dates, node_dates, period_dates
from studyspec.errors import StudyError, in_words
from studyspec.report import wording
from studyspec.report.blocks import Figure, Section, Step, Table
from studyspec.report.content import Content
from studyspec.report.figures.patches import gallery
from studyspec.report.figures.timeline import Lane, timeline
from studyspec.spec.archives.choice import FromArchive
from studyspec.spec.imagery import Imagery, Window
from studyspec.wording import rough_distance


def sections(content: Content) -> Iterator[Section]:
    entries = content.plan.study.imagery
    header = ("Imagery", "Sensor", "Bands", "Pixel", "Patch", "Scenes", "Composite", "Usable")
    rows = [_row(content, name, entry) for name, entry in entries.items()]
    kept = [index for index in range(len(header)) if any(row[index] is not None for row in rows)]
    lanes = list(_lanes(content))
    events = {"imagery": "the imagery was taken", "treatment": "treatment began"}
    shown = [words for kind, words in events.items() if any(lane.kind == kind for lane in lanes)]
    caption = f"When {in_words(shown)}, over all units."
    caption += " Each tick is a scene or a start." if any(len(lane.marks) for lane in lanes) else ""
    blocks = [
        timeline(lanes, caption),
        Table([header[index] for index in kept], [[row[index] for index in kept] for row in rows])
        if rows
        else None,
        *_patches(content),
    ]
    named = {
        (own.archive, own.edition): own
        for entry in entries.values()
        if isinstance(own := entry.scenes, FromArchive)
    }
    credits = [
        f"{own.declared.title} ({own.edition}; {'; '.join(map(str, own.credit[1]))}; licence: {own.credit[0]})"
        for own in named.values()
    ]
    methods = f"Imagery came from {in_words(credits)}." if named else ""
    citations = [cited for own in named.values() for cited in own.credit[1]]
    yield Section(Step.IMAGERY, "", blocks, methods=methods, citations=citations)


def _row(content: Content, name: str, entry: Imagery) -> tuple[object, ...]:
    read = content.fits.data.measured.readings.coverage.get(name)
    pixel = read.resolution if read else entry.resolution
    sides = read.side[np.isfinite(read.side)] if read else ()
    patch = float(np.median(sides)) if len(sides) else entry.patch and entry.patch.metres(pixel)
    return (
        f"`{name}`",
        entry.sensor,
        ", ".join(entry.bands) if entry.bands and len(entry.bands) <= 8 else entry.bands and len(entry.bands),
        pixel and rough_distance(pixel),
        patch and rough_distance(patch),
        len(read.scenes) if read else "processed elsewhere" if entry.scenes is None else "not read",
        wording.cell(entry.model_dump(mode="json", include={"composite"})["composite"]) if read else None,
        wording.percent(float(np.nanmean(read.usable))) if read else None,
    )


def _lane(label: str, kind: str, dates: Dates | None, marks: object = ()) -> Iterator[Lane]:
    if dates is not None and (known := ~np.isnat(dates.first) & ~np.isnat(dates.last)).any():
        days = np.unique(np.asarray(marks, dtype="datetime64[D]"))
        yield Lane(label, kind, dates.first[known].min(), dates.last[known].max(), list(days))


def _lanes(content: Content) -> Iterator[Lane]:
    plan, data = content.plan, content.fits.data
    lanes: list[Lane] = []
    for name, entry in plan.study.imagery.items():
        read, window = data.measured.readings.coverage.get(name), entry.window
        own = isinstance(window, Window) and bool(window.anchor or window.columns)
        label = f"{name} imagery" + (", for each unit" if own else "")
        marks = [scene["date"] for scene in (read.scenes if read else ()) if scene.get("date")]
        dates = Dates(read.first, read.last) if read else None
        if all(entry.span):
            dates = Dates(*np.array(entry.span, dtype="datetime64[D]")[:, None])
        lanes += _lane(label, "imagery", dates, marks)
    for name in dict.fromkeys(analysis.treatment for analysis in plan.analyses.values()):
        with suppress(StudyError):  # the findings say what is wrong with its dates
            dates = node_dates(data.sample, name, plan.nodes[name])
            starts = () if dates is None else np.unique(dates.first[~np.isnat(dates.first)])
            lanes += _lane(f"{name} starts", "treatment", dates, starts if len(starts) > 1 else ())
    if lanes:
        steps = data.sample.time
        seen = replace(data.sample, time=None if steps is None else np.flatnonzero(np.bincount(steps)))
        lanes += _lane("periods of the table", "observed", period_dates(seen))
    yield from sorted(lanes, key=lambda lane: lane.first)


def _patches(content: Content) -> Iterator[Figure | None]:
    for name, shown in content.fits.data.measured.readings.examples.items():
        caption = f"Patches of `{name}` as they were measured, from across the sample."
        yield gallery(shown.patches, (), caption, bands=shown.bands)
