"""Rainfall, elevation, population and embeddings."""

from dataclasses import replace

from studyspec.spec.archives.records import Archive, Files, Index, Tiles, Version
from studyspec.spec.claims import Citation

WORLDPOP = Archive(
    "worldpop",
    "WorldPop population counts at 1 km",
    "worldpop",
    "https://data.worldpop.org/GIS/Population",
    Files({"population": "ppp"}),
    (
        Version(
            "2000-2020", "Global_2000_2020/{year}/0_Mosaicked/ppp_{year}_1km_Aggregated.tif", (2000, 2020)
        ),
    ),
    "CC-BY-4.0",
    Citation("Tatem", 2017, "WorldPop, open data for spatial demography", "Scientific Data"),
    connections=4,
)
CHIRPS = Archive(
    "chirps",
    "CHIRPS monthly rainfall",
    "chirps",
    "https://data.chc.ucsb.edu/products",
    Files({"precipitation": "chirps"}),
    (
        Version("3.0", "CHIRPS/v3.0/monthly/global/cogs/chirps-v3.0.{year}.{month:02}.cog", (1981, None)),
        Version(
            "2.0",
            "CHIRPS-2.0/global_monthly/cogs/chirps-v2.0.{year}.{month:02}.cog",
            (1981, 2026),
            (
                "public domain",
                Citation(
                    "Funk et al.",
                    2015,
                    "The climate hazards infrared precipitation with stations: a new environmental record for "
                    "monitoring extremes",
                    "Scientific Data",
                ),
            ),
        ),
    ),
    "CC-BY-4.0",
    Citation(
        "Funk et al.",
        2026,
        "The Climate Hazards Center Infrared Precipitation with Stations, Version 3",
        "Scientific Data",
    ),
    connections=4,
    aliases=("chirps-monthly",),
)
COPERNICUS_DEM = Archive(
    "copernicus-dem",
    "Copernicus DEM at 30 m",
    "copernicus-dem",
    "https://copernicus-dem-30m.s3.amazonaws.com",
    Files(
        {"elevation": "DEM"},
        Tiles(1, "south-west", "Copernicus_DSM_COG_10_{ns}{lat:02}_00_{ew}{lon:03}_00_DEM"),
    ),
    (Version("glo-30", "{tile}/{tile}.tif"),),
    "Copernicus DEM licence",
    Citation("European Space Agency", 2022, "Copernicus DEM: Global and European Digital Elevation Model"),
    aliases=("cop-dem-glo-30",),
)
ALPHAEARTH = Archive(
    "alphaearth",
    "AlphaEarth Foundations embeddings, from Source Cooperative",
    "alphaearth",
    "https://data.source.coop/tge-labs/aef",
    Index(),
    (Version("v1", "v1/annual/aef_index.parquet"),),
    "CC-BY-4.0",
    Citation(
        "Brown et al.",
        2025,
        "AlphaEarth Foundations: An embedding field model for accurate and efficient global mapping "
        "from sparse label data",
        "arXiv:2507.22291",
    ),
    aliases=("aef",),
)

ARCHIVES = (
    CHIRPS,
    COPERNICUS_DEM,
    WORLDPOP,
    replace(
        WORLDPOP,
        name="worldpop-100m",
        title="WorldPop population counts at 100 m, by country",
        sensor="worldpop-100m",
        versions=(
            Version(
                "R2025A",
                "Global_2015_2030/R2025A/{year}/{COUNTRY}/v1/100m/constrained/"
                "{country}_pop_{year}_CN_100m_R2025A_v1.tif",
                (2015, 2030),
            ),
        ),
        citation=Citation(
            "Bondarenko et al.",
            2025,
            "Constrained estimates of 2015-2030 total number of people per grid square at a resolution of 3 arc "
            "(approximately 100m at the equator) R2025A version v1",
            "WorldPop, University of Southampton",
        ),
    ),
    ALPHAEARTH,
)
