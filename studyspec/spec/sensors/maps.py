"""Finished maps: land cover, moist forest, elevation and population."""

from dataclasses import replace
from datetime import date

from studyspec.spec.sensors.records import Band, Break, Sensor


def _yearly(name: str, band: Band, resolution: float, first: int) -> Sensor:
    return Sensor(name, (band,), resolution, 365, date(first, 1, 1), default_bands=(band.name,))


_WORLDCOVER = _yearly("esa-worldcover", Band("landcover", ("map",), nodata=0, classes=True), 10, 2020)
_POPULATION = Band("population", ("ppp", "pop"), nodata=-99999, zero_is_data=True)

SENSORS = (
    replace(
        _WORLDCOVER,
        end=date(2021, 12, 31),
        breaks=(Break(date(2021, 1, 1), "the map of 2021 was made by another algorithm than that of 2020"),),
    ),
    _yearly("mapbiomas", Band("landcover", ("classification", "coverage"), nodata=0, classes=True), 30, 1985),
    _yearly("jrc-tmf-annual", Band("state", ("AnnualChange",), nodata=0, classes=True), 30, 1990),
    Sensor(
        "jrc-tmf",
        (
            Band("deforestation_year", ("DeforestationYear",), zero_is_data=True, classes=True),
            Band("degradation_year", ("DegradationYear",), zero_is_data=True, classes=True),
        ),
        resolution=30,
        revisit=365,
        start=date(1982, 1, 1),
        default_bands=("deforestation_year",),
        dated=False,
    ),
    # The ground was surveyed from 2011 to 2015, but its height stands for any year.
    replace(_yearly("copernicus-dem", Band("elevation", ("dem",)), 30, 1900), dated=False),
    _yearly("worldpop", _POPULATION, 928, 2000),
    _yearly("worldpop-100m", _POPULATION, 93, 2015),
)
