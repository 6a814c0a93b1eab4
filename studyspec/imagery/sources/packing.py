"""`scale_factor`, `add_offset` and `_FillValue` as plain tags, which a raster keeps from its NetCDF or HDF file.

GDAL gives them no meaning, and tools copy them also to a file whose values they have already scaled.
"""

import math
import re
from collections.abc import Callable, Mapping

from studyspec.errors import invalid_data
from studyspec.imagery.sources.interface import Packing, RasterHeader
from studyspec.imagery.sources.valid_range import valid_range
from studyspec.spec.imagery import Imagery

_OF_HDF4 = {"calibrated_nt", "scale_factor_err", "add_offset_err", "hdfeosversion"}


def packing(tags: Mapping[str, str]) -> Packing:
    given = {key.lower(): text for key, text in tags.items()}

    def number(key: str) -> float | None:
        try:
            value = float(given[key].strip("[]{} "))
        except (KeyError, ValueError):
            return None
        return value if math.isfinite(value) else None

    fill = next((own for key in ("_fillvalue", "missing_value") if (own := number(key)) is not None), None)
    scale, offset = number("scale_factor") or 1.0, number("add_offset") or 0.0
    if (scale, offset) == (1, 0):
        return Packing(fill=fill)
    return Packing(scale, offset, fill, valid_range(tags, True, 1, 0), not _OF_HDF4.isdisjoint(given))


def tagged_scaling(
    entry: Imagery, raster: RasterHeader, tags: Packing, divides: bool, typical: Callable[[], float]
) -> tuple[float, float]:
    """The scale and offset of a band that has no others. ``divides`` says that the factor is a divisor."""
    scale, offset = 1 / tags.scale if divides else tags.scale, tags.offset
    if (scale, offset) == (1, 0) or (entry.scale and (entry.offset is not None or not offset)):
        return 1, 0
    packed = True if entry.scale or raster.whole_numbers else _is_packed(tags, scale, typical)
    if packed is False:
        return 1, 0
    stated = f"`scale: {scale:.10g}`" + (f" and `offset: {offset:.10g}`" if offset else "")
    plain = "`scale: 1`" + (" and `offset: 0`" if offset else "")
    modis = tags.hdf4 or re.search(r"M[OYC]D\d\d", raster.name)
    if entry.scale and entry.scale != scale:
        doubt, hint = "the study gives another `scale` and no `offset`", "Write `offset` too, if only as 0."
    elif packed is None:
        doubt = "its floating-point values may have been scaled already"
        hint = f"Write {plain} if they are physical, or {stated} if they are not."
    elif not entry.scale and not 0 < scale <= 1:
        doubt = "some products multiply by such a factor, and others divide"
        hint = f"Write {stated} to multiply, or `scale: {1 / scale:.10g}` to divide."
    elif offset and modis and entry.offset is None:
        doubt = "some of MODIS's products subtract the offset before they scale"
        hint = f"Write `offset: {-offset * scale:.10g}` if this one does, or else `offset: {offset:.10g}`."
    else:
        return scale, offset
    told = f"`scale_factor` {tags.scale:.10g}" + (f" and `add_offset` {offset:.10g}" if offset else "")
    raise invalid_data(f"`{raster.name}` is tagged with {told}, but {doubt}", hint, raster.at)


def _is_packed(tags: Packing, scale: float, typical: Callable[[], float]) -> bool | None:
    """Whether floating-point values are still the stored numbers, by their valid range; None if it does not tell."""
    low, high = tags.valid
    if not math.isfinite(high - low):
        return None
    value = typical()
    stored, scaled = low <= value <= high, low <= (value - tags.offset) / scale <= high
    if stored != scaled:
        return stored
    return False if scaled and not value.is_integer() else None
