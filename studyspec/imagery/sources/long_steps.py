"""The days of quarters and years that are each stamped with one day, for a composite that adds over those days."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from studyspec.data.period_days import DAY, dated_days, months_apart
from studyspec.errors import invalid_data
from studyspec.imagery.sources.interface import ListedScene, SceneQuery
from studyspec.spec.quantities import Span


def adds_over_days(query: SceneQuery) -> bool:
    entry = query.entry
    return entry.composite in ("sum", "integral") and not (entry.preset and entry.preset.snapshots)


def with_whole_steps(scenes: Sequence[ListedScene], query: SceneQuery) -> Sequence[ListedScene]:
    """Stamps that all open, or all close, a month and are 2 to 6 months apart stand for those months.

    A year that is stamped so is refused, unless at New Year: 1 July may open it, or be its middle.
    """
    spans = [scene.span for scene in scenes if scene.span and scene.span.first == scene.span.last]
    if not adds_over_days(query) or len(spans) < len(scenes) or any(scene.step for scene in scenes):
        return scenes
    days = np.unique(np.array([span.first for span in spans], "M8[D]"))
    for closing in (False, True):
        marks = days + closing * DAY
        step = months_apart(marks) if (marks == marks.astype("M8[M]")).all() else 0
        if step == 12 and marks[0] != marks[0].astype("M8[Y]") and (query.entry.window or query.entry.season):
            raise invalid_data(
                f"the scenes of `{query.at[1]}` are a year apart, and the one dated {days[0]} may be of that "
                f"calendar year, or of the year that {'ends' if closing else 'begins'} on that day",
                'For calendar years, add `dates: "{year}"`. Otherwise give each its days: as the CF `bounds` of '
                "a cube's time, or in a table of `path`, `date` and `end`.",
                query.at,
            )
        if 2 <= step <= 6 and (whole := dated_days(days, closing)):
            of_day = dict(zip(days.tolist(), map(Span, whole[0].tolist(), whole[1].tolist()), strict=True))
            return [
                replace(scene, span=of_day[span.first]) for scene, span in zip(scenes, spans, strict=True)
            ]
    return scenes
