"""Harmonized Landsat and Sentinel-2 (HLS) version 2: the bands that the L30 and S30 products share."""

from datetime import date

from studyspec.spec.sensors.records import Band, Sensor

_ALIKE = {"coastal": "B01", "blue": "B02", "green": "B03", "red": "B04"}
_NUMBERED = ("nir", "swir16", "swir22")

SENSORS = (
    Sensor(
        "hls",
        (
            *(Band(name, (number,), scale=1e-4, nodata=-9999) for name, number in _ALIKE.items()),
            *(Band(name, scale=1e-4, nodata=-9999) for name in _NUMBERED),
            Band("fmask", nodata=255, classes=True),
        ),
        resolution=30,
        revisit=2,
        start=date(2013, 4, 11),
        default_bands=("blue", "green", "red", *_NUMBERED),
        mask="(fmask & 14) != 0",  # cloud, beside cloud or shadow, cloud shadow
        numbering={
            r"HLS\.L30": dict(zip(_NUMBERED, ("B05", "B06", "B07"), strict=True)),
            # B8A is the near infrared that is matched to Landsat's.
            r"HLS\.S30": dict(zip(_NUMBERED, ("B8A", "B11", "B12"), strict=True)),
        },
    ),
)
