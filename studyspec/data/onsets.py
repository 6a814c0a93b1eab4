"""From a column of start dates to a panel's 0/1 treatment."""

import numpy as np
import pandas as pd

from studyspec.data.dates import as_dates, is_date_text
from studyspec.data.periods import rank_periods
from studyspec.data.timing import dates_in, from_spans
from studyspec.data.values import is_number, numbers
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.data import Data

_NEVER = 9999
"""The year that many tables give the never treated."""


def has_started(function: str, period: pd.Series, start: pd.Series, data: Data, at: KeyPath) -> np.ndarray:
    """(n,) `since` is 1 from the period that holds the start, and `after` from the next. A blank start is never."""
    given, started = period.notna().to_numpy(), np.full(len(period), np.nan)
    if not given.any():
        return started
    declared = (data.period, data.dated_by) if period.name == data.time else (None, None)
    steps, calendar = rank_periods(as_dates(period[given], data.dates), at, *declared)
    if calendar.spans is None:
        raise invalid_data(
            f"`{function}()` needs periods with dates, and `{period.name}` has none",
            f"For numbered waves, write `coalesce({period.name} {'>' if function == 'after' else '>='} "
            f"{start.name}, 0)`.",
            at,
        )
    periods = from_spans(list(calendar.spans), steps)
    if is_number(start):
        start = start.mask(start == _NEVER)
    starts = dates_in(as_dates(start, data.dates), at).take(given)
    started[given] = periods.first > starts.last if function == "after" else periods.last >= starts.first
    return started


def holds_dates(values: pd.Series) -> bool:
    """Whether a column is of dates or years."""
    given = values.dropna()
    if is_number(values):
        years = numbers(given)
        return bool(((years >= 1800) & (years <= 2200)).sum() > ((years != 0) & (years < _NEVER)).sum() / 2)
    return values.dtype.kind == "M" or any(map(is_date_text, given.iloc[:1]))
