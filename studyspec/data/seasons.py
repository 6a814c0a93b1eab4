"""The days of a season in each year."""

import numpy as np

from studyspec.data.timing import Dates
from studyspec.spec.imagery import Season


def in_year(years: np.ndarray, day: str, last: bool = False) -> np.ndarray:
    """A month and day in each year. In a common year `02-29` ends on the 28th and starts on 1 March."""
    month = years.astype("datetime64[M]") + np.timedelta64(int(day[:2]) - 1, "M")
    days = month.astype("datetime64[D]") + np.timedelta64(int(day[3:]) - 1, "D")
    month_end = (month + np.timedelta64(1, "M")).astype("datetime64[D]") - np.timedelta64(1, "D")
    return np.minimum(days, month_end) if last else days


def season_ending_in(years: np.ndarray, season: Season) -> tuple[np.ndarray, np.ndarray]:
    first = in_year(years - np.timedelta64(int(season.start > season.end), "Y"), season.start)
    return first, in_year(years, season.end, last=True)


def as_seasons(periods: Dates, season: Season) -> Dates:
    """Each whole year becomes the season that ends in it. Other periods stay as they are."""
    whole = np.isin((periods.last - periods.first).astype(int), (364, 365))
    years = periods.first.astype("datetime64[Y]")
    later = in_year(years, season.end, last=True) < periods.first  # in a year from July, say
    first, last = season_ending_in(years + later.astype("timedelta64[Y]"), season)
    return Dates(np.where(whole, first, periods.first), np.where(whole, last, periods.last))
