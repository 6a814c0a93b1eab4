"""Trying an archive: find a scene at a known place, open it and read a pixel."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from studyspec.errors import StudyspecError
from studyspec.imagery.archives.source import Archives
from studyspec.imagery.sources.band_files import spellings
from studyspec.imagery.sources.gdal import GdalReader
from studyspec.imagery.sources.interface import SceneQuery, open_rasters
from studyspec.imagery.sources.remote_files import open_remote
from studyspec.spec.archives.records import Archive, EarthEngine, Laads
from studyspec.spec.imagery import Imagery
from studyspec.spec.validation import validate
from studyspec.wording import counted

PLACE, COUNTRY = [-60.1, -3.1, -60.0, -3.0], "BRA"
"""Manaus, which every archive covers."""
YEAR, COLLECTION = 2021, "COPERNICUS/S2_SR_HARMONIZED"


@contextmanager
def empty_cache() -> Iterator[None]:
    """So that the answer is the server's, and nothing is left behind."""
    before = os.environ.get("STUDYSPEC_CACHE", "")
    with TemporaryDirectory() as folder:
        os.environ["STUDYSPEC_CACHE"] = folder
        try:
            yield
        finally:
            os.environ["STUDYSPEC_CACHE"] = before


def probe(archive: Archive, endpoint: str | None = None) -> str:
    """What was read. Raises StudyspecError with the reason if nothing could be."""
    scenes = {"archive": archive.name, "endpoint": endpoint, "countries": [COUNTRY] * archive.by_country}
    scenes["collection"] = [COLLECTION] * isinstance(archive.layout, EarthEngine)
    entry, at = validate(Imagery, {"scenes": scenes}), ("imagery", archive.name, "scenes")
    year = min(YEAR, (archive.versions[0].years or (0, None))[1] or YEAR)
    yearly = isinstance(archive.layout, Laads) and not archive.layout.monthly
    days = (date(year, 1, 1), date(year, 12, 31)) if yearly else (date(year, 7, 1), date(year, 7, 31))
    found = (
        Archives().list_scenes([entry.scenes], SceneQuery(entry, Path(), at, days, lambda: [PLACE])).scenes
    )
    if not found:
        raise StudyspecError(f"it has no scene of Manaus in {year}")
    scene, assets = found[0], []
    for band in (*(entry.effective_bands or ()), *entry.mask_bands):
        if not (named := [name for name in spellings(entry, band, scene.name) if name in scene.assets]):
            raise StudyspecError(f"its scene `{scene.name}` has no band `{band}`")
        assets.append(scene.assets[named[0]])
    asset, listed = assets[0], counted(len(found), "scene")
    if isinstance(asset.reader, GdalReader) and not open_remote(asset.location, asset.reader.access).by_range:
        return f"{listed}; its server sends only whole files, so no pixel was read"
    raster = asset.reader.read_header(asset, at)
    with open_rasters([raster]) as rasters:
        rasters.read(raster, [asset.index], (0, 0, 1, 1))
    return f"{listed}; read a pixel of `{scene.name}`"
