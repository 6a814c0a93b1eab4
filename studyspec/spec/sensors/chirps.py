"""CHIRPS rainfall, in millimetres over each file's day, month or year."""

from datetime import date

from studyspec.spec.sensors.records import Band, Sensor

SENSORS = (
    Sensor(
        "chirps",
        (Band("precipitation", ("precip", "rainfall"), nodata=-9999, zero_is_data=True),),
        resolution=5566,
        revisit=1,
        start=date(1981, 1, 1),
        default_bands=("precipitation",),
        aliases=("chirps-daily", "chirps-monthly"),
    ),
)
