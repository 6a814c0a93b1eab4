"""Landsat Collection 2 Level-2: surface reflectance, and surface temperature in kelvin."""

from dataclasses import replace
from datetime import date

from studyspec.spec.sensors.records import Band, Break, Sensor


def _reflectance(name: str, *aliases: str) -> Band:
    return Band(name, aliases, scale=2.75e-5, offset=-0.2, nodata=0)


_COASTAL = _reflectance("coastal")
_BANDS = (
    *map(_reflectance, ("blue", "green", "red")),
    _reflectance("nir", "nir08"),
    _reflectance("swir16", "swir1"),
    _reflectance("swir22", "swir2"),
    Band(
        "lwir",
        ("lwir11", "thermal", "ST_B6", "ST_B10"),
        scale=0.00341802,
        offset=149.0,
        nodata=0,
        unit="kelvin",
    ),
    Band("qa_pixel", ("qa",), classes=True),
    Band("qa_radsat", classes=True),
)
_OPTICAL = ("blue", "green", "red", "nir", "swir16", "swir22")
_SCAN_LINES = Break(date(2003, 5, 31), "Landsat 7's scan-line corrector failed, leaving gaps in every scene")
_LOWERED = Break(
    date(2022, 4, 6), "Landsat 7 left its orbit for a lower one, and passed ever earlier in the day"
)


def _numbered(names: tuple[str, ...], numbers: tuple[int, ...], thermal: str) -> dict[str, str]:
    return {name: f"SR_B{number}" for name, number in zip(names, numbers, strict=True)} | {"lwir": thermal}


LANDSAT = Sensor(
    "landsat-c2-l2",
    (_COASTAL, *_BANDS),
    resolution=30,
    revisit=8,
    start=date(1982, 8, 22),
    default_bands=_OPTICAL,
    mask="(qa_pixel & 31) != 0",  # fill, dilated cloud, cirrus, cloud, cloud shadow
    breaks=(
        _SCAN_LINES,
        Break(date(2013, 3, 18), "Landsat 8 began, with narrower bands than Landsat 5 and 7"),
    ),
    aliases=("landsat", "landsat-c2l2-sr"),
    other_layers=("ST_QA", "SR_QA_AEROSOL", "SR_CLOUD_QA", "thumb"),
    numbering={
        "L[TE]0[457]": _numbered(_OPTICAL, (1, 2, 3, 4, 5, 7), "ST_B6"),
        "L[CO]0[89]": _numbered(("coastal", *_OPTICAL), (1, 2, 3, 4, 5, 6, 7), "ST_B10"),
    },
)


def _satellite(number: int, start: date, end: date | None = None, *breaks: Break) -> Sensor:
    return replace(
        LANDSAT,
        name=f"landsat-{number}",
        bands=LANDSAT.bands if number >= 8 else _BANDS,
        revisit=16,
        start=start,
        end=end,
        breaks=breaks,
        aliases=(),
    )


SENSORS = (
    LANDSAT,
    _satellite(5, date(1984, 3, 16), date(2012, 5, 5)),
    _satellite(7, date(1999, 5, 28), date(2024, 1, 19), _SCAN_LINES, _LOWERED),
    _satellite(8, date(2013, 3, 18)),
    _satellite(9, date(2021, 10, 31)),
)
