"""Which of a layer's dated shapes count in each period."""

import numpy as np
import pandas as pd

from studyspec.data.sample import Sample
from studyspec.data.seasons import as_seasons
from studyspec.data.timing import Dates, seen_periods, whole_periods_of
from studyspec.data.values import name_rows
from studyspec.errors import invalid_data, invalid_study
from studyspec.findings import KeyPath
from studyspec.spec.data import Data
from studyspec.spec.vector import Vector


def is_yearly(sample: Sample) -> bool:
    spans = sample.calendar and sample.calendar.spans
    return bool(spans) and all((span.last - span.first).days in (364, 365) for span in spans or () if span)


def epochs(
    data: Data, sample: Sample, spec: Vector, dates: Dates | None, rows: pd.Index, at: KeyPath
) -> tuple[list[np.ndarray], np.ndarray | int]:
    """The masks of the shapes that count in a period, in order of time; and the number of each row's mask.

    ``rows`` are those of the shapes in their file.
    """
    if spec.season and not is_yearly(sample):
        raise invalid_study("`season` needs `data.time` to be years", at=(*at, "season"))
    if spec.counting == "in-period" and sample.time is None:
        hint = "Add `time` or `years` under `data`, or choose the events with `where`."
        raise invalid_study("`counting: in-period` needs periods", hint, (*at, "counting"))
    if dates is None or sample.time is None:
        return [np.ones(len(rows), bool)], 0
    if (seen := seen_periods(sample)) is None:
        raise invalid_study("dated shapes need `data.time` to be years, months or dates", at=(*at, "date"))
    if spec.adds_up and not spec.counting:
        raise invalid_study(
            f"a dated `{spec.measure}` may be of each period's events, or of all that exist by then",
            "Add `counting: in-period` for events, such as fires.\n"
            "Add `counting: to-date` for things that last, such as mines.",
            (*at, "date"),
        )
    periods, of_row = seen
    if spec.counting == "in-period" and (whole := whole_periods_of(data, sample)):
        if whole.dates is not None:
            raise whole.unclear(data, "events", "", (*at, "counting"))
        periods = whole.days
    if spec.season:
        periods = as_seasons(periods, spec.season)
    if spec.counting == "in-period":
        return _events(periods, dates, rows, at), of_row
    begun = np.searchsorted(np.sort(dates.first), periods.last, side="right")
    _, first, epoch = np.unique(begun, return_index=True, return_inverse=True)
    return [dates.first <= end for end in periods.last[first]], epoch.astype(of_row.dtype)[of_row]


def _events(periods: Dates, dates: Dates, rows: pd.Index, at: KeyPath) -> list[np.ndarray]:
    masks = []
    for first, last in zip(periods.first, periods.last, strict=True):
        within = (dates.first >= first) & (dates.last <= last)
        if (astride := (dates.first <= last) & (dates.last >= first) & ~within).any():
            raise invalid_data(
                f"the date in {name_rows(rows, astride)} of the layer lies only partly in {first} to {last}",
                "Give each event a date that falls in one period, or use longer periods.",
                (*at, "date"),
            )
        masks.append(within)
    return masks
