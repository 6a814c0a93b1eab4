"""What a band's stored numbers mean: which are fill values, and the arithmetic that makes the others physical."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np

from studyspec.errors import invalid_data
from studyspec.imagery.pixels.composite_kernels import Fills, Scaling
from studyspec.imagery.sources.interface import OpenRasters
from studyspec.imagery.sources.scenes import SceneBand

NEAR = 4 * float(np.finfo(np.float32).eps)
"""GDAL masks a floating-point value within this share of the nodata value."""
HUGE = 1e20
"""From here on lie the fill values of climate models (1e20), of netCDF (9.97e36) and of the types' extremes."""
CUSTOMARY = (-9999, -32768, -32767, -99999)
DOUBTFUL = (-9999.9, -999.9, -999, -99.9, -99)
"""Customary too, but within reach of depths and of scaled indices."""
BRIGHT = 54
"""A picture that reaches a byte's largest value also has some within this of it. Percentages and codes have none."""
SQUARE, SQUARES = 512, 64


def fills(band: SceneBand, codes: bool = False, zero: bool = True) -> Fills:
    """A band of ``codes`` keeps its type's largest value. Without ``zero``, a nodata value of zero is passed over."""
    fill = None if band.fill is None or not (zero or band.fill) else band.fill.item()
    return _fills(band.raster.dtype, fill, band.literal, codes, band.valid)


@lru_cache(maxsize=1024)
def _fills(dtype: str, fill: float | None, literal: bool, codes: bool, valid: tuple[float, float]) -> Fills:
    number = np.dtype("float32" if dtype == "float16" else dtype).type  # numba has no float16
    least: float
    greatest: float
    low, high = (1, 0) if fill is None else (fill, fill)
    if np.issubdtype(number, np.integer):
        limits = np.iinfo(dtype)
        least, greatest = limits.min, limits.max
        customary = [value for value in CUSTOMARY if value >= least]
        if not literal:
            least, greatest = least + (least < 0), greatest - (limits.bits > 8 and not codes)
            least += limits.bits > 16 and least < 0  # netCDF's fill is one above the extreme
        if valid[0] <= greatest and valid[1] >= least:
            least, greatest = math.ceil(max(least, valid[0])), math.floor(min(greatest, valid[1]))
    else:
        if fill is not None and math.isfinite(fill):
            low, high = fill - abs(fill) * NEAR, fill + abs(fill) * NEAR
        greatest = math.inf if literal else HUGE * (1 - NEAR)
        least, customary = -greatest, list(CUSTOMARY)
        least = max(least, valid[0] - abs(valid[0]) * NEAR)
        greatest = min(greatest, valid[1] + abs(valid[1]) * NEAR)
    sought = bool(customary) and not literal
    padded = [*customary, *(customary[:1] or [0]) * len(CUSTOMARY)][: len(CUSTOMARY)]
    with np.errstate(over="ignore"):
        return (number(low), number(high), number(least), number(greatest)), sought, (*map(number, padded),)


def scaling(band: SceneBand, dtype: np.dtype) -> Scaling:
    return _scaling(band.scale, band.offset, band.squared, band.raster.dtype, dtype.name)


@lru_cache(maxsize=1024)
def _scaling(scale: float, offset: float, squared: bool, stored: str, result: str) -> Scaling:
    """Scale and offset as whole numbers over one divisor, so that only the division rounds.

    The result is then the number nearest the decimal: 30 at a scale of 0.01 is 30 / 100, which equals a typed 0.3,
    whereas 30 × 0.01 in single precision is below it.
    """
    decimals = [_decimal(scale), _decimal(offset)]
    divisor = math.lcm(*(decimal.denominator for decimal in decimals))
    if divisor > 10**12:
        return np.float64(scale), np.float64(offset), np.float64(1), squared
    times, plus = (int(decimal * divisor) for decimal in decimals)
    exact = max(abs(times) * 2**16 + abs(plus), divisor) <= 2**24
    single = result == "float32" and exact and (np.dtype(stored).kind in "iu" or (scale, offset) == (1, 0))
    number = np.float32 if single else np.float64
    return number(times), number(plus), number(divisor), squared


def _decimal(number: float) -> Fraction:
    """The decimal that was meant, also where a file kept it in single precision."""
    single = np.float32(number)
    return (
        Fraction(str(single if float(single) == number else float(number)))
        if np.isfinite(single)
        else Fraction()
    )


def refuse_doubtful_fill(
    band: SceneBand, stored: np.ndarray, unusable: np.ndarray, rasters: OpenRasters
) -> None:
    """A byte's largest value is white in a picture, and -999 a depth at sea. Far from others, either may be fill."""
    raster = band.raster
    for value, low, high in _doubtful(band, stored) if band.undeclared else ():

        def near(values: np.ndarray, value: float = value, low: float = low, high: float = high) -> bool:
            return bool(((values >= low) & (values <= high) & (values != value)).any())

        if not (stored[~unusable] == value).any() or near(stored):
            continue
        height, width = raster.shape
        corners = [(row, column) for row in range(0, height, SQUARE) for column in range(0, width, SQUARE)]
        boxes = (
            (row, column, min(SQUARE, height - row), min(SQUARE, width - column))
            for row, column in corners[:: -(-len(corners) // SQUARES)]
        )
        if not any(near(rasters.read(raster, [band.index], box)[0]) for box in boxes):
            raise invalid_data(
                f"`{raster.name}` holds {value:g}, far {'above' if value > 0 else 'below'} its other values, "
                "and does not say whether that is its fill value",
                f"Write `nodata: {value:g}` if it marks missing pixels, or `nodata: none` if it is data.",
                raster.at,
            )


def _doubtful(band: SceneBand, stored: np.ndarray) -> list[tuple[float, float, float]]:
    """The values that these pixels may hold as fill, each with the range in which others would show it to be data."""
    if stored.itemsize == 1:
        top = np.iinfo(stored.dtype).max
        return [(top, top - BRIGHT, top)] if band.raster.count <= 2 and stored.max() == top else []
    least = 0 if stored.dtype.kind == "u" else np.fmin.reduce(stored, axis=None)
    return [(value, 1.5 * value, 0.5 * value) for value in DOUBTFUL if least <= value]
