"""Distances, patch sizes, durations and dates, as people write them.

Each parses to one plain value, so that `2 km` and `2000m` are equal, and prints in one spelling.
"""

import calendar
import math
import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

_QUANTITY = re.compile(r"\s*((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?)\s*([a-z]+)\s*", re.IGNORECASE)
_METRES = {"cm": 0.01} | dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0)
_METRES |= dict.fromkeys(("km", "kilometre", "kilometres", "kilometer", "kilometers"), 1000.0)
_SQUARE_METRES = {"sqm": 1.0, "sqkm": 1e6} | dict.fromkeys(("ha", "hectare", "hectares"), 1e4)
_PIXELS = ("px", "pixel", "pixels")
_MONTHS = dict.fromkeys(("y", "yr", "year", "years"), 12) | dict.fromkeys(("mo", "month", "months"), 1)
_DAYS = dict.fromkeys(("w", "week", "weeks"), 7) | dict.fromkeys(("d", "day", "days"), 1)
SNAPPED_SIDE = 16
"""From this many pixels, a square in metres is moved and rounded to whole ones. Below, edges count by their share."""
MAX_PATCH_PIXELS = 4096


def _split(text: Any, units: Any, example: str) -> tuple[float, str]:
    match = _QUANTITY.fullmatch(text) if isinstance(text, str) else None
    if not match or match[2].lower() not in units:
        raise ValueError(f"`{text}` needs a number and a unit, such as {example}")
    if not 1e-3 <= float(match[1]) < 1e9:
        raise ValueError(f"`{text}` must be above zero and of an earthly size")
    return float(match[1]), match[2].lower()


def parse_distance(text: Any) -> float:
    """Metres on the ground."""
    amount, unit = _split(text, _METRES, "`30 m` or `2 km`")
    return float(f"{amount * _METRES[unit]:.12g}")


def format_distance(metres: float) -> str:
    return f"{metres / 1000:.12g} km" if metres >= 1000 else f"{metres:.12g} m"


def parse_area(text: Any) -> float:
    """Square metres on the ground."""
    spelled = re.sub(r"(k?m)\^?[2²]\s*$", r"sq\1", text) if isinstance(text, str) else text
    amount, unit = _split(spelled, _SQUARE_METRES, "`0.5 ha`, `900 m2` or `1 km2`")
    return float(f"{amount * _SQUARE_METRES[unit]:.12g}")


def format_area(square_metres: float) -> str:
    return f"{square_metres / 1e4:.12g} ha" if square_metres >= 1000 else f"{square_metres:.12g} m2"


@dataclass(frozen=True)
class Side:
    """The side of a square patch, in pixels or in metres."""

    amount: float
    unit: Literal["px", "m"]

    def metres(self, resolution: float | None) -> float | None:
        """The side on the ground; None for pixels of unknown size."""
        if self.unit == "m":
            return self.amount
        return None if resolution is None else self.amount * resolution

    def __str__(self) -> str:
        return f"{self.amount:.0f} px" if self.unit == "px" else format_distance(self.amount)


def parse_side(text: Any) -> Side:
    amount, unit = _split(str(text), (*_PIXELS, *_METRES), "`64 px` or `2 km`")
    if unit not in _PIXELS:
        return Side(parse_distance(str(text)), "m")
    if not amount.is_integer() or amount > MAX_PATCH_PIXELS:
        raise ValueError(f"`{text}` must be a whole number of pixels, at most {MAX_PATCH_PIXELS}")
    return Side(amount, "px")


@dataclass(frozen=True)
class Period:
    """A length of time in calendar months or in days."""

    months: int = 0
    days: int = 0

    def shift(self, day: date, sign: int = 1) -> date:
        """The date this long after (``sign=1``) or before (``sign=-1``) ``day``."""
        year, month = divmod(day.year * 12 + day.month - 1 + sign * self.months, 12)
        moved = date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))
        return moved + timedelta(days=sign * self.days)

    def __str__(self) -> str:
        if self.days:
            return f"{self.days} d"
        return f"{self.months} mo" if self.months % 12 else f"{self.months // 12} y"


def parse_period(text: Any) -> Period:
    amount, unit = _split(str(text), _MONTHS | _DAYS, "`2 y`, `6 mo` or `30 d`")
    count = amount * (_MONTHS | _DAYS)[unit]
    if not math.isclose(count, round(count)) or count > (2400 if unit in _MONTHS else 73_000):
        raise ValueError(f"`{text}` must be a whole number of months or days, at most 200 years")
    return Period(months=round(count)) if unit in _MONTHS else Period(days=round(count))


@dataclass(frozen=True)
class Span:
    """The days that a written date covers, both ends included: a bare year is the whole year."""

    first: date
    last: date

    def __str__(self) -> str:
        if self.first == self.last:
            return self.first.isoformat()
        return f"{self.first:%Y-%m}" if self.first.month == self.last.month else str(self.first.year)


def parse_span(value: Any) -> Span:
    if isinstance(value, float) and str(value).endswith(".1"):  # as a number, 2011.10 has lost its zero
        raise ValueError(f"`{value}` may be January or October.\nWrite `{value:.0f}-01` or `{value:.0f}-10`.")
    if isinstance(value, float) and value.is_integer():  # as a formula holds it
        value = int(value)
    text = value.date().isoformat() if isinstance(value, datetime) else str(value).strip()
    text = re.sub(r"^([0-9]{4})([0-9]{2})([0-9]{2})$", r"\1-\2-\3", text)
    match = re.fullmatch(r"([12][0-9]{3})(?:[-/.]([0-9]{1,2})(?:[-/.]([0-9]{1,2}))?)?", text)
    if not match:
        raise ValueError(f"`{value}` is not a date such as `2011-03-01`, `2011-03` or `2011`")
    year = int(match[1])
    try:
        first = date(year, int(match[2] or 1), int(match[3] or 1))
    except ValueError as error:
        raise ValueError(f"`{value}` is not a date: {error}") from None
    month = int(match[2] or 12)
    return Span(first, date(year, month, int(match[3] or calendar.monthrange(year, month)[1])))


def _date_or_column(value: Any) -> Span | str:
    names_a_column = isinstance(value, str) and value and not value.strip()[:1].isdigit()
    return value if names_a_column else parse_span(value)


def _text(*examples: str) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "examples": list(examples)})


Distance = Annotated[
    float, PlainValidator(parse_distance), PlainSerializer(format_distance), _text("30 m", "2 km")
]
Area = Annotated[float, PlainValidator(parse_area), PlainSerializer(format_area), _text("1 ha", "900 m2")]
PatchSize = Annotated[Side, PlainValidator(parse_side), PlainSerializer(str), _text("64 px", "2 km")]
Duration = Annotated[Period, PlainValidator(parse_period), PlainSerializer(str), _text("2 y", "6 mo", "30 d")]
Date = Annotated[
    Span,
    PlainValidator(parse_span),
    PlainSerializer(str),
    WithJsonSchema({"type": ["string", "integer"], "examples": ["2011-03-01", 2011]}),
]
DateOrColumn = Annotated[
    Span | str,
    PlainValidator(_date_or_column),
    PlainSerializer(str),
    WithJsonSchema({"type": ["string", "integer"], "examples": ["2011-03-01", 2011, "start_date"]}),
]
