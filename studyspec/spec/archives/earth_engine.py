"""Earth Engine, and what is known of some of its collections that their own metadata do not say."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from studyspec.spec.archives import covariates, land_cover, satellites
from studyspec.spec.archives.records import Archive, EarthEngine, Version
from studyspec.spec.claims import Citation

EARTH_ENGINE = Archive(
    "earth-engine",
    "Google Earth Engine",
    None,
    "https://earthengine-highvolume.googleapis.com",
    EarthEngine(),
    (Version("v1", "v1"),),
    "that of each collection",
    Citation(
        "Gorelick et al.",
        2017,
        "Google Earth Engine: Planetary-scale geospatial analysis for everyone",
        "Remote Sensing of Environment",
    ),
    "earth-engine",
    per_second=100,
    aliases=("earthengine", "gee"),
)
ARCHIVES = (EARTH_ENGINE,)


@dataclass(frozen=True)
class Collection:
    sensor: str | None = None
    licence: str = "see Earth Engine's catalogue"
    citation: Citation | None = None
    bands: Mapping[str, str] = field(default_factory=dict)
    """The sensor's names for those that it does not know by Earth Engine's."""
    masks_zeros: bool = False
    """Its masked pixels are zeros, and not missing."""


def _like(
    archive: Archive, bands: Mapping[str, str] | None = None, sensor: str = "", version: str | None = None
) -> Collection:
    return Collection(sensor or archive.sensor, *archive.credit(version), bands or {})


def _lights(year: int, title: str, venue: str) -> Collection:
    return Collection("viirs-dnb", "public domain", Citation("Elvidge et al.", year, title, venue))


_HLS = {"B1": "coastal", "B2": "blue", "B3": "green", "B4": "red"}
_MOD13 = {"sur_refl_b01": "red", "sur_refl_b02": "nir", "sur_refl_b03": "blue", "sur_refl_b07": "swir22"}
HANSEN = r"UMD/hansen/global_forest_change_(20[0-9]{2})_v1_[0-9]+"
_KNOWN = {
    r"COPERNICUS/S2_SR(_HARMONIZED)?": _like(satellites.SENTINEL_2),
    r"LANDSAT/LT04/C02/T[12]_L2": _like(satellites.LANDSAT),
    **{
        rf"LANDSAT/L[TEC]0{number}/C02/T[12]_L2": _like(satellites.LANDSAT, sensor=f"landsat-{number}")
        for number in (5, 7, 8, 9)
    },
    r"NASA/HLS/HLSL30/v002": _like(satellites.HLS, _HLS | {"B5": "nir", "B6": "swir16", "B7": "swir22"}),
    r"NASA/HLS/HLSS30/v002": _like(satellites.HLS, _HLS | {"B8A": "nir", "B11": "swir16", "B12": "swir22"}),
    r"MODIS/061/M[OY]D13Q1": _like(satellites.MODIS_INDICES, _MOD13),
    r"MODIS/061/M[OY]D09A1": _like(satellites.MODIS_REFLECTANCE),
    r"NOAA/VIIRS/DNB/ANNUAL_V2[12]": _lights(
        2021,
        "Annual time series of global VIIRS nighttime lights derived from monthly averages: 2012 to 2019",
        "Remote Sensing",
    ),
    r"NOAA/VIIRS/DNB/MONTHLY_V1/VCM(SL)?CFG": _lights(
        2017, "VIIRS night-time lights", "International Journal of Remote Sensing"
    ),
    r"UCSB-CHG/CHIRPS/(DAILY|PENTAD)": _like(covariates.CHIRPS, version="2.0"),
    r"UCSB-CHC/CHIRPS/V3/\w+": _like(covariates.CHIRPS),
    r"COPERNICUS/DEM/GLO30": _like(covariates.COPERNICUS_DEM),
    r"GOOGLE/SATELLITE_EMBEDDING/V1/ANNUAL": _like(covariates.ALPHAEARTH),
    r"WorldPop/GP/100m/pop": Collection(None, *covariates.WORLDPOP.credit()),
    r"ESA/WorldCover/v100": _like(land_cover.WORLDCOVER, version="2020-v100"),
    r"ESA/WorldCover/v200": _like(land_cover.WORLDCOVER),
    HANSEN: Collection("hansen-gfc", *land_cover.HANSEN.credit(), masks_zeros=True),
}


def known_collection(identifier: str) -> Collection:
    """Of a collection, or of one of its images."""
    found = (own for pattern, own in _KNOWN.items() if re.fullmatch(f"{pattern}(/.+)?", identifier))
    return next(found, Collection())
