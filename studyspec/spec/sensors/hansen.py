"""Global Forest Change (Hansen et al. 2013)."""

from datetime import date

from studyspec.spec.sensors.records import Band, Break, Sensor

SENSORS = (
    Sensor(
        "hansen-gfc",
        (
            Band("treecover2000", ("treecover",), zero_is_data=True),
            Band("lossyear", zero_is_data=True, classes=True, year_zero=2000),
            Band("gain", zero_is_data=True, classes=True),
            Band("datamask", classes=True),
        ),
        resolution=30,
        revisit=365,
        start=date(2000, 1, 1),
        default_bands=("treecover2000",),
        mask="datamask != 1",  # no data, or permanent water
        mask_optional=True,
        breaks=(
            Break(date(2011, 1, 1), "loss from 2011 on was reprocessed by a newer method"),
            Break(date(2013, 1, 1), "Landsat 8 made loss easier to detect"),
            Break(date(2015, 1, 1), "a more sensitive model began to detect loss"),
        ),
        aliases=("hansen", "global-forest-change"),
        dated=False,
        other_layers=("first", "last"),
        edition=r"GFC-?[0-9]{4}(?:-v[0-9]+\.[0-9]+)?",
    ),
)
