"""The units that files declare: those of weather, which are often taken for others, and those of any rate."""

import re
from collections.abc import Iterator, Mapping
from math import inf
from typing import Any, NamedTuple


class Unit(NamedTuple):
    name: str
    spelled: str
    """A pattern for the `units` attribute, in lower case and without spaces, brackets, `*`, `^`, `_` or `.`."""
    kind: str = ""
    """What it measures, if that is known: a temperature, a pressure or a depth."""
    size: float = 1
    """Tells the units of a kind apart. A depth's is in mm."""
    per_day: float = 0
    """For a rate, how many of its units of time make a day."""
    span: tuple[float, float] = (-inf, inf)
    """What weather on Earth stays within."""
    other: str = ""
    """The unit that it is taken for."""
    other_span: tuple[float, float] = (-inf, inf)
    conversion: str = ""
    """To the other unit, where that is the customary one."""


def _degrees(letter: str, word: str) -> str:
    return f"(deg(rees?)?|°|º)?({letter}|{word})"


_METRES = "(m|met(er|re)s?)(ofwater(equivalent)?)?"
_DEPTHS = (
    Unit("mm", "(kg(m-2|/m2)|mm|millimet(er|re)s?)", "depth"),
    Unit("cm", "(cm|centimet(er|re)s?)", "depth", 10),
    Unit("inches", "(in|inch|inches)", "depth", 25.4),
    Unit("metres", _METRES, "depth", 1000),
)
_TIMES = (
    ("a second", "s|secs?|seconds?", 86400),
    ("a minute", "min|minutes?", 1440),
    ("an hour", "h|hrs?|hours?", 24),
    ("a day", "d|days?", 1),
    ("a pentad", "pentads?", 1 / 5),
    ("a week", "weeks?", 1 / 7),
    ("a dekad", "de[ck]ad(e|s|es)?", 1 / 10),
    ("a month", "mo|mon|months?", 12 / 365.25),
    ("a year", "a|y|yrs?|years?", 1 / 365.25),
)
_DAILY_MEANS = ("avgad", "avgas")
"""The GRIB step types of ECMWF's monthly means of accumulations, whose `units` leave out the time."""


def _rates() -> Iterator[Unit]:
    for time, spelled, per_day in _TIMES:
        for depth in _DEPTHS:
            pattern = f"{depth.spelled}(({spelled})-1|(/|per)({spelled}))"
            yield depth._replace(name=f"{depth.name} {time}", spelled=pattern, per_day=per_day)
        # Without spaces, only a power shows where the time begins, as in `gC m-2 d-1`.
        yield Unit(f"amounts {time}", f".+(/|per)({spelled})|.+[0-9]({spelled})-1", per_day=per_day)


_SPECIAL = (
    Unit("kelvin", _degrees("k", "kelvins?"), "temperature", 1, 0,
         (150, 400), "degrees Celsius", (-90, 70), "- 273.15"),
    Unit("degrees Celsius", "(deg(rees?)?|°|º)c(elsius)?|celsius", "temperature", 2, 0,
         (-125, 150), "kelvin", (180, 345)),
    Unit("degrees Fahrenheit", _degrees("f", "fahrenheit"), "temperature", 3),
    Unit("Pa", "pa|pascals?", "pressure"),
    Unit("hPa", "hpa|mb|mbar|millibars?", "pressure", 100),
    Unit("kPa", "kpa", "pressure", 1000),
    Unit("kg m-2 s-1", "(kg(m-2|/m2)|mm)(s-1|/s)", "depth", 1, 86400, (-1e-3, 0.04), "mm a day", (0, 2000), "* 86400"),
)  # fmt: skip
_RAIN = Unit(
    "metres of water",
    "",
    "depth",
    1000,
    span=(-1e-3, 0.9),
    other="mm",
    other_span=(0, 2000),
    conversion="* 1000",
)
_OF_RAIN = {"metres": _RAIN, "metres a day": _RAIN._replace(name="metres of water a day", per_day=1)}
_SPELLED = (*_SPECIAL, *_DEPTHS, *_rates())
UNITS = {unit.name: unit for unit in (*_SPELLED, *_OF_RAIN.values())}


def declared_unit(attributes: Mapping[str, Any], daily_means: bool = False) -> str:
    """The key in `UNITS` of a variable's `units`, or else empty.

    ``daily_means`` says that its file holds ECMWF's monthly means, where the variable itself does not.
    """
    if not (text := re.sub(r"[\s*^_.(){}]", "", str(attributes.get("units") or "")).casefold()):
        return ""
    found = next((unit.name for unit in _SPELLED if re.fullmatch(unit.spelled, text)), "")
    described = f"{attributes.get('long_name')} {attributes.get('standard_name')}"
    is_rain = bool(re.search(r"(?i)precip|\brain", described))
    if found == "metres a second" and not is_rain and re.search(r"(?i)wind|speed|velocity", described):
        return ""
    is_daily_mean = attributes.get("GRIB_stepType") in _DAILY_MEANS or (daily_means and is_rain)
    if is_daily_mean and not (found and UNITS[found].per_day):
        found = f"{found} a day" if f"{found} a day" in UNITS else found or "amounts a day"
    return _OF_RAIN[found].name if is_rain and found in _OF_RAIN else found
