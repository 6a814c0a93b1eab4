"""The range of stored values that a raster's tags call valid. MODIS, for one, has several fill codes beyond it."""

import math
import re
from collections.abc import Mapping

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ENDS = ("valid_range", "valid_min", "valid_max")
_KEYS = (*_ENDS, "scale_factor", "add_offset")
_FEWEST_LEVELS = 20
"""No band is scaled so that it has fewer values."""


def valid_range(
    tags: Mapping[str, str], whole_numbers: bool, scale: float, offset: float
) -> tuple[float, float]:
    """From `valid_range`, or `valid_min` and `valid_max`; infinite at an end that is not given.

    They are of stored values, by the CF conventions. Where they may be of scaled ones, both readings are valid.
    """
    given = {key.lower(): re.findall(_NUMBER, text) for key, text in tags.items() if key.lower() in _KEYS}
    if not given:
        return -math.inf, math.inf

    def first(key: str, default: float) -> float:
        return float(given[key][0]) if given.get(key) else default

    low, high = first("valid_min", -math.inf), first("valid_max", math.inf)
    if len(given.get("valid_range", ())) == 2:
        low, high = map(float, given["valid_range"])
    if low >= high:  # as HDF's unsigned bytes are shown when read as signed: `0, -1`
        return -math.inf, math.inf
    ends = [low, high]
    written = "".join(number for key in _ENDS for number in given.get(key, ()))
    if not whole_numbers:  # an export that applied the scale may have kept the tags
        factor, shift = first("scale_factor", 1) or 1, first("add_offset", 0)
        ends += [end * factor + shift for end in (low, high)]
    elif 0 < scale < 1 and ("." in written or high - low <= _FEWEST_LEVELS):
        ends += [round((end - offset) / scale, 6) for end in (low, high)]
    return min(ends), max(ends)
