"""Night lights: VIIRS in nW/cm²/sr, DMSP-OLS from 0 to 63, and series that join the two."""

from dataclasses import replace
from datetime import date
from functools import partial

from studyspec.spec.sensors.records import Band, Break, Sensor

_light = partial(Band, zero_is_data=True)
_AVERAGES = ("average_masked", "average", "median_masked", "median")
_VIIRS = Sensor(
    "viirs-dnb",
    (
        _light("radiance", ("avg_rad", "avg_rade9h", "avg_rade9", "lights"), stands_for=_AVERAGES),
        *map(_light, (*_AVERAGES, "minimum", "maximum", "cf_cvg", "cvg")),
        _light("lit_mask", classes=True),
    ),
    resolution=464,
    revisit=28,
    start=date(2012, 4, 1),
    default_bands=("radiance",),
    mask="cf_cvg == 0",  # no cloud-free night, where the stored radiance of zero is not darkness
    mask_optional=True,
    breaks=(Break(date(2017, 1, 12), "a change of calibration raised the radiance of dark places"),),
    aliases=("viirs", "viirs-vnl", "viirs-nightlights", "viirs-night-lights"),
    edition=r"_vcm(?:sl)?(?:cfg)?(?:-orm)?(?:-ntl)?|_v[0-9]{1,2}(?![0-9])|_c[0-9]{12}|\.dat",
)
_DMSP = Sensor(
    "dmsp-ols",
    (
        _light("lights", ("stable_lights", "stable_lights.avg_vis", "stable_lights_avg_vis"), nodata=255),
        _light("intercal", ("intercal.stable_lights", "intercal.stable_lights.avg_vis"), nodata=255),
        *(_light(name, nodata=255) for name in ("avg_vis", "avg_lights_x_pct", "pct_lights")),
        _light("cf_cvg"),
    ),
    resolution=928,
    revisit=365,
    start=date(1992, 1, 1),
    end=date(2013, 12, 31),
    default_bands=("lights",),
    breaks=tuple(
        Break(date(year, 1, 1), f"satellite F{number} began, and no two are calibrated alike")
        for number, year in {12: 1994, 14: 1997, 15: 2000, 16: 2004, 18: 2010}.items()
    ),
    aliases=("dmsp",),
    edition=r"[._]v[24][a-z]?(?:_web|\.global)?",
)
SENSORS = (
    _VIIRS,
    _DMSP,
    replace(
        _DMSP,
        name="dmsp-viirs",
        end=None,
        breaks=(
            Break(date(2013, 1, 1), "VIIRS replaced DMSP, over 2012 and 2013"),
            Break(date(2014, 1, 1), "the harmonised series of Li et al. (2020) turned from DMSP to VIIRS"),
        ),
        aliases=(),
    ),
)
