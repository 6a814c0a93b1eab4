"""Satellite scenes, through STAC APIs that need no login."""

from studyspec.spec.archives.records import OBJECT_STORE, Archive, Stac, Version
from studyspec.spec.claims import Citation

PLANETARY_COMPUTER = "https://planetarycomputer.microsoft.com/api/stac/v1"
EARTH_SEARCH = "https://earth-search.aws.element84.com/v1"

SENTINEL_2 = Archive(
    "sentinel-2-l2a",
    "Sentinel-2 surface reflectance, from Earth Search",
    "sentinel-2-l2a",
    EARTH_SEARCH,
    Stac(),
    (Version("l2a", "sentinel-2-l2a"), Version("c1-l2a", "sentinel-2-c1-l2a")),
    "Copernicus Sentinel data terms",
    Citation("European Space Agency", 2021, "Copernicus Sentinel-2 MSI Level-2A BOA Reflectance Product"),
    connections=OBJECT_STORE,
    aliases=("sentinel-2",),
)
LANDSAT = Archive(
    "landsat-c2-l2",
    "Landsat 4 to 9 surface reflectance, from the Planetary Computer",
    "landsat-c2-l2",
    PLANETARY_COMPUTER,
    Stac("landsateuwest/landsat-c2"),
    (Version("collection-2", "landsat-c2-l2"),),
    "public domain",
    Citation("U.S. Geological Survey", 2020, "Landsat Collection 2 Level-2 Science Products"),
    "planetary-computer",
    connections=OBJECT_STORE,
    aliases=("landsat",),
)
HLS = Archive(
    "hls",
    "Harmonized Landsat and Sentinel-2, from the Planetary Computer",
    "hls",
    PLANETARY_COMPUTER,
    Stac("hls2euwest/hls2"),
    (Version("2.0", "hls2-l30 hls2-s30"),),
    "NASA open data",
    Citation(
        "Claverie et al.",
        2018,
        "The Harmonized Landsat and Sentinel-2 surface reflectance data set",
        "Remote Sensing of Environment",
    ),
    "planetary-computer",
    connections=OBJECT_STORE,
)


def _modis(name: str, what: str, author: str, title: str, *aliases: str) -> Archive:
    return Archive(
        name,
        f"MODIS {what}, from the Planetary Computer",
        name,
        PLANETARY_COMPUTER,
        Stac("modiseuwest/modis-061"),
        (Version("6.1", name),),
        "NASA open data",
        Citation(author, 2021, title, "NASA EOSDIS Land Processes DAAC"),
        "planetary-computer",
        connections=OBJECT_STORE,
        aliases=aliases,
    )


MODIS_INDICES = _modis(
    "modis-13Q1-061",
    "vegetation indices",
    "Didan",
    "MODIS/Terra Vegetation Indices 16-Day L3 Global 250m SIN Grid V061",
    "modis",
    "mod13q1",
)
MODIS_REFLECTANCE = _modis(
    "modis-09A1-061",
    "surface reflectance",
    "Vermote",
    "MODIS/Terra Surface Reflectance 8-Day L3 Global 500m SIN Grid V061",
    "mod09a1",
)

ARCHIVES = (
    SENTINEL_2,
    LANDSAT,
    HLS,
    MODIS_INDICES,
    MODIS_REFLECTANCE,
)
