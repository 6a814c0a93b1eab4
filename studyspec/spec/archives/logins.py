"""Archives that need the user's own login."""

from dataclasses import replace

from studyspec.spec.archives.records import Archive, Laads, Stac, Version
from studyspec.spec.archives.satellites import EARTH_SEARCH, HLS, LANDSAT, SENTINEL_2
from studyspec.spec.claims import Citation

_BLACK_MARBLE = Archive(
    "black-marble",
    "Black Marble yearly night lights, from NASA Earthdata",
    "black-marble",
    "https://ladsweb.modaps.eosdis.nasa.gov",
    Laads("VNP46A4", monthly=False),
    (Version("2", "5200"), Version("1", "5000")),
    "NASA open data",
    Citation(
        "Román et al.",
        2018,
        "NASA's Black Marble nighttime lights product suite",
        "Remote Sensing of Environment",
    ),
    "earthdata",
    connections=4,
)

ARCHIVES = (
    _BLACK_MARBLE,
    replace(
        _BLACK_MARBLE,
        name="black-marble-monthly",
        title="Black Marble monthly night lights, from NASA Earthdata",
        layout=Laads("VNP46A3", monthly=True),
    ),
    replace(
        HLS,
        name="hls-earthdata",
        title="Harmonized Landsat and Sentinel-2, from NASA Earthdata",
        address="https://cmr.earthdata.nasa.gov/stac/LPCLOUD",
        layout=Stac(),
        versions=(Version("2.0", "HLSL30_2.0 HLSS30_2.0"),),
        provider="earthdata",
        connections=16,
    ),
    replace(
        SENTINEL_2,
        name="sentinel-2-cdse",
        title="Sentinel-2 surface reflectance, from the Copernicus Data Space",
        address="https://stac.dataspace.copernicus.eu/v1",
        versions=(Version("l2a", "sentinel-2-l2a"),),
        provider="copernicus",
        connections=4,
        per_second=2000 / 60,
        aliases=(),
    ),
    replace(
        LANDSAT,
        name="landsat-usgs",
        title="Landsat 4 to 9 surface reflectance, from the USGS's bucket",
        address=EARTH_SEARCH,
        layout=Stac(),
        provider="requester-pays",
        aliases=(),
    ),
)
