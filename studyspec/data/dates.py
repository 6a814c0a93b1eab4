"""Dates that are written as text, in the usual spellings."""

import re
from datetime import date

import numpy as np
import pandas as pd

from studyspec.data.values import name_rows
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.data import Table
from studyspec.spec.period_words import MONTHS

_NUMERIC = r"(\d{1,2})[-/.](\d{1,2})[-/.](?:\d{4}|\d{2})(?:[ T].*)?"
_DAY_AND_NAMED_MONTH = r"\d{1,2}[- .]+[A-Za-z]{3,9}|[A-Za-z]{3,9}\.? \d{1,2}"
_MONTH = f"(?i:{'|'.join(MONTHS)})"
_BEFORE_YEAR = rf"\d{{1,2}}[-/ .]*{_MONTH}[-/ .,]*|{_MONTH}\.? \d{{1,2}}[ ,]+"
"""As in Stata's `03apr1995` and Excel's `03-Apr-95`."""
_DATE = (
    rf"{_NUMERIC}|\d{{4}}[-/.]\d\d?[-/.]\d\d?(?:[ T].*)?|(?:{_DAY_AND_NAMED_MONTH})[- .,]+\d{{4}}"
    rf"|(?:{_BEFORE_YEAR})(?:\d{{4}}|\d{{2}})(?: \d\d?:.*)?"
)
_SHORT_YEAR = rf"^(\d{{1,2}}[-/.]\d{{1,2}}[-/.]|{_BEFORE_YEAR})(\d\d)([ T].*|)$"
_CLEAR_YEARS = range(1969, 2030)
"""Those that POSIX (1969 to 2068) and Excel (1930 to 2029) both give to a year of two digits."""
_CENTURY_HINT = (
    "Write its years in four digits, or add the latest that they may be beside `table`: "
    f"with `latest_year: {_CLEAR_YEARS[-1]}`, 62 is 1962."
)
SERIAL_HINT = "If these are Excel's serial dates, convert them with `excel_date(column)` under `derive`."


def excel_dates(serials: np.ndarray) -> np.ndarray:
    """Days in Excel's 1900 system as dates. Its count has a 29 February 1900, so earlier days are not read."""
    seconds = np.where((serials > 60) & (serials < 2_958_466), np.round(serials * 86_400), np.nan)
    return np.datetime64("1899-12-30", "s") + seconds.astype("timedelta64[s]")


def is_date_text(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(_DATE, value) is not None


def order_hint(value: object) -> str:
    """What settles a value such as `01/02/2024` or 42040; empty for any other."""
    if isinstance(value, int | float | np.number) and 10_000 <= value < 80_000:
        return SERIAL_HINT
    if not isinstance(value, str):
        return ""
    hints = [_CENTURY_HINT] if _has_unclear_century(value) else []
    if re.fullmatch(_NUMERIC, value):
        hints.insert(0, "Add `dates: day-first` or `dates: month-first` beside `table`.")
    return "\n".join(hints)


def _full_year(digits: str, latest: int | None) -> int:
    latest = latest or _CLEAR_YEARS[-1]
    return latest - (latest - int(digits)) % 100


def _has_unclear_century(text: str) -> bool:
    short = re.match(_SHORT_YEAR, text)
    return short is not None and _full_year(short[2], None) not in _CLEAR_YEARS


def _with_centuries(texts: pd.Series, latest: int | None) -> pd.Series | None:
    """With years of four digits, which the parser would choose by today's date. None if some are not clear."""
    if not (short := texts.str.fullmatch(_SHORT_YEAR)).any():
        return texts
    before, digits, after = (texts[short].str.replace(_SHORT_YEAR, rf"\{part}", regex=True) for part in "123")
    years = digits.map({own: _full_year(own, latest) for own in digits.unique()})
    if latest is None and not years.isin(_CLEAR_YEARS).all():
        return None
    return texts.mask(short, before + years.astype(str) + after)


def settle_centuries(values: pd.Series, spec: Table, name: str, at: KeyPath) -> pd.Series:
    """A text column as dates, if `latest_year` is given. Without it, dates that need it are an error."""
    if values.dtype.kind != "O" or values.dtype.name == "geometry" or values.empty:
        return values
    if spec.latest_year:
        return as_dates(values, spec.dates, spec.latest_year)
    top = values.iloc[values.notna().to_numpy().argmax() :].head(1000)
    if not top.astype(str).str.fullmatch(_SHORT_YEAR).any():  # any further down stay text, which is no date
        return values
    if (dates := as_dates(values, spec.dates, _CLEAR_YEARS[-1])).dtype.kind == "M":
        early = values[dates.dt.year.between(_CLEAR_YEARS[-1] - 99, _CLEAR_YEARS[0] - 1)]
        if cells := [cell for cell in early.unique() if _has_unclear_century(str(cell))]:
            rows = name_rows(values.index, values.isin(cells).to_numpy())
            raise invalid_data(
                f"in {name}, `{values.name}` holds `{cells[0]}` in {rows}, whose century is not clear",
                f"{_CENTURY_HINT}\nIf these are codes that only look like dates, any `latest_year` will do.",
                at,
            )
    return values


def _half_converted(texts: pd.Series) -> tuple[str, str] | None:
    """A converted and an unconverted date, if just those were converted whose day could be taken for a month."""
    is_written = texts.str.fullmatch(_NUMERIC)
    if not is_written.any() or is_written.all():
        return None
    written = texts[is_written].str.extract(_NUMERIC).astype(int)
    converted = texts.str.extract(r"^\d{4}-(\d\d)-(\d\d)").dropna().astype(int)
    swappable = converted.index[converted[0] != converted[1]]
    if len(swappable) and converted[1].max() <= 12 and written.max(axis=1).min() > 12:
        return texts[swappable].min()[:10], texts[is_written].min()
    return None


def refuse_half_converted(values: pd.Series, at: KeyPath) -> None:
    """A spreadsheet that expects the other order swaps day and month where it can, and leaves the rest as text."""
    if not any(isinstance(cell, date) or is_date_text(cell) for cell in values.iloc[:1000].dropna()[:20]):
        return
    if found := _half_converted(pd.Series(values.dropna().unique()).astype(str)):
        raise invalid_data(
            f"`{values.name}` mixes dates such as {found[0]}, none after the 12th, with text such as `{found[1]}`",
            "A spreadsheet that expects the other order of day and month does this, and swaps the two in each date\n"
            "that it converts. Take the column again from its source as text, or write every date as 2024-02-01.",
            at,
        )


def as_dates(cells: pd.Series, order: str | None, latest_year: int | None = None) -> pd.Series:
    """Dates, where every cell is one and can be read in only one way; otherwise the cells as they are."""
    given = cells.notna().to_numpy()
    if not given.any() or not is_date_text(cells.iloc[given.argmax()]):
        return cells
    codes, distinct = pd.factorize(cells)
    texts = pd.Series(distinct).astype(str)
    if not texts.str.fullmatch(_DATE).all() or _half_converted(texts):
        return cells
    if (full := _with_centuries(texts, latest_year)) is None:
        return cells
    texts = full
    if (numeric := texts.str.fullmatch(_NUMERIC)).any():
        first, second = (
            texts[numeric].str.replace(f"^{_NUMERIC}$", part, regex=True).astype(int)
            for part in (r"\1", r"\2")
        )
        possible = {"day-first": second.max() <= 12, "month-first": first.max() <= 12}
        orders = [key for key, fits in possible.items() if fits and order in (key, None)]
        if not orders or (len(orders) == 2 and (first != second).any()):
            return cells
        if orders[0] == "day-first":  # the parser takes the month first
            texts = texts.str.replace(r"^(\d{1,2})([-/.])(\d{1,2})([-/.])", r"\3\2\1\4", regex=True)
        # Year first, it is parsed twenty times as fast.
        texts = texts.str.replace(r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})", r"\3-\1-\2", regex=True)
    # A time keeps its own clock, so that its day is the one written.
    texts = texts.str.replace(r"(:\d\d(?:\.\d+)?) ?[+-]\d\d:?(?:\d\d)?$", r"\1", regex=True)
    dates = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True).dt.tz_localize(None)
    if dates.isna().any():
        return cells
    return pd.Series(dates.array.take(codes, allow_fill=True), cells.index, name=cells.name)
