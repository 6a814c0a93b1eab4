"""The units that files declare for temperature and rain, and that are often taken for others."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple


class Unit(NamedTuple):
    name: str
    spelled: str
    """A pattern for the `units` attribute, in lower case and without spaces, `*`, `^`, `_` or `.`."""
    span: tuple[float, float]
    """What weather on Earth stays within."""
    other: str
    """The unit that it is taken for."""
    other_span: tuple[float, float]
    conversion: str
    """To the other unit, where that is the customary one."""
    per_day: float = 0
    """For a rate, how many of its units of time make a day."""


UNITS = {
    unit.name: unit
    for unit in (
        Unit("kelvin", "(deg(rees?)?)?k(elvins?)?", (150, 400), "degrees Celsius", (-90, 70), "- 273.15"),
        Unit(
            "degrees Celsius",
            "(deg(rees?)?|°)c(elsius)?|celsius",
            (-125, 150),
            "kelvin",
            (180, 345),
            "",
        ),
        Unit(
            "kg m-2 s-1", "(kg(m-2|/m2)|mm)(s-1|/s)", (-1e-3, 0.04), "mm a day", (0, 2000), "* 86400", 86400
        ),
        Unit(
            "mm an hour",
            "(kg(m-2|/m2)|mm)((h|hr|hour)-1|(/|per)(h|hr|hour))",
            (0, 2000),
            "mm",
            (0, 2000),
            "",
            24,
        ),
        Unit("mm a day", "(kg(m-2|/m2)|mm)((d|day)-1|(/|per)(d|day))", (0, 2000), "mm", (0, 2000), "", 1),
        Unit("metres of water", "m(et(er|re)s?)?", (-1e-3, 0.9), "mm", (0, 2000), "* 1000"),
    )
}


def declared_unit(attributes: Mapping[str, Any]) -> str:
    """The key in `UNITS` of a variable's `units`, or else empty. Metres count only for precipitation."""
    text = re.sub(r"[\s*^_.]", "", str(attributes.get("units") or "")).casefold()
    found = next((unit.name for unit in UNITS.values() if re.fullmatch(unit.spelled, text)), "")
    described = f"{attributes.get('long_name')} {attributes.get('standard_name')}"
    return "" if found == "metres of water" and not re.search(r"(?i)precip|\brain", described) else found
