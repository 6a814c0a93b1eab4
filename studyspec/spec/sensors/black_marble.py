"""NASA's Black Marble monthly and yearly composites, in nW/cm²/sr. Each file states its scale and fill value."""

from datetime import date

from studyspec.spec.sensors.records import Band, Sensor

SENSORS = (
    Sensor(
        "black-marble",
        (
            Band("radiance", ("NearNadir_Composite_Snow_Free", "lights"), zero_is_data=True),
            Band("all_angle", ("AllAngle_Composite_Snow_Free",), zero_is_data=True),
            Band("nights", ("NearNadir_Composite_Snow_Free_Num",)),
            Band("quality", ("NearNadir_Composite_Snow_Free_Quality",), classes=True),
        ),
        resolution=464,
        revisit=28,
        start=date(2012, 1, 1),
        default_bands=("radiance",),
    ),
)
