"""Maps of forests and land cover."""

from dataclasses import replace

from studyspec.spec.archives.records import Archive, Files, Tiles, Version
from studyspec.spec.claims import Citation


def _hansen(year: int) -> Version:
    name = f"{year}-v1.{year - 2012}"
    return Version(name, f"GFC-{name}/Hansen_GFC-{name}_{{layer}}_{{tile}}.tif", (2000, year))


def _worldcover(year: int, algorithm: str) -> Version:
    path = f"{algorithm}/{year}/map/ESA_WorldCover_10m_{{year}}_{algorithm}_{{tile}}_Map.tif"
    cited = Citation("Zanaga et al.", year + 1, f"ESA WorldCover 10 m {year} {algorithm}", "Zenodo")
    return Version(f"{year}-{algorithm}", path, (year, year), ("CC-BY-4.0", cited))


_TMF_TILES = Tiles(10, "north-west", "lat={ns}{lat}&lon={ew}{lon}")
_TMF = Archive(
    "jrc-tmf",
    "JRC Tropical Moist Forest: years of deforestation and degradation",
    "jrc-tmf",
    "https://ies-ows.jrc.ec.europa.eu/iforce/tmf_v1",
    Files({"deforestation_year": "DeforestationYear", "degradation_year": "DegradationYear"}, _TMF_TILES),
    (Version("v1", "download.py?type=tile&dataset={layer}&{tile}", (1982, 2025)),),
    "free use, with credit",
    Citation(
        "Vancutsem et al.",
        2021,
        "Long-term (1990–2019) monitoring of forest cover changes in the humid tropics",
        "Science Advances",
    ),
    connections=2,
)
HANSEN = Archive(
    "hansen-gfc",
    "Global Forest Change",
    "hansen-gfc",
    "https://storage.googleapis.com/earthenginepartners-hansen",
    Files(
        {name: name for name in ("treecover2000", "lossyear", "gain", "datamask")},
        Tiles(10, "north-west", "{lat:02}{ns}_{lon:03}{ew}"),
    ),
    tuple(map(_hansen, range(2025, 2016, -1))),
    "CC-BY-4.0",
    Citation(
        "Hansen et al.",
        2013,
        "High-Resolution Global Maps of 21st-Century Forest Cover Change",
        "Science",
    ),
    aliases=("hansen",),
)
WORLDCOVER = Archive(
    "esa-worldcover",
    "ESA WorldCover",
    "esa-worldcover",
    "https://esa-worldcover.s3.eu-central-1.amazonaws.com",
    Files({"landcover": "Map"}, Tiles(3, "south-west", "{ns}{lat:02}{ew}{lon:03}")),
    (_worldcover(2021, "v200"), _worldcover(2020, "v100")),
    "CC-BY-4.0",
    Citation("Zanaga et al.", 2022, "ESA WorldCover 10 m 2021 v200", "Zenodo"),
    aliases=("worldcover",),
)

ARCHIVES = (
    HANSEN,
    WORLDCOVER,
    _TMF,
    replace(
        _TMF,
        name="jrc-tmf-annual",
        title="JRC Tropical Moist Forest: each year's state",
        sensor="jrc-tmf-annual",
        layout=Files({"state": "AnnualChange"}, _TMF_TILES),
        versions=(Version("v1", "download.py?type=tile&dataset={layer}_{year}&{tile}", (1990, 2025)),),
    ),
    Archive(
        "mapbiomas",
        "MapBiomas land use and cover of Brazil",
        "mapbiomas",
        "https://storage.googleapis.com/mapbiomas-public/initiatives/brasil",
        Files({"landcover": "coverage"}),
        (
            Version("10", "collection_10/lulc/coverage/brazil_coverage_{year}.tif", (1985, 2024)),
            Version("9", "collection_9/lclu/coverage/brasil_coverage_{year}.tif", (1985, 2023)),
            Version("8", "collection_8/lclu/coverage/brasil_coverage_{year}.tif", (1985, 2022)),
        ),
        "CC-BY-4.0",
        Citation(
            "Souza et al.",
            2020,
            "Reconstructing Three Decades of Land Use and Land Cover Changes in Brazilian Biomes "
            "with Landsat Archive and Earth Engine",
            "Remote Sensing",
        ),
    ),
)
