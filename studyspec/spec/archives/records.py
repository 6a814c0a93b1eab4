"""What is known about an archive without asking it: where its files are, its versions and its terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from studyspec.spec.claims import Citation


@dataclass(frozen=True)
class Version:
    name: str
    path: str
    """Below the archive's address: the pattern of its files, or its index. Of a STAC API, its collections."""
    years: tuple[int, int | None] | None = None
    """The first and the last year that it shows; None for the last while it is being added to."""
    credit: tuple[str, Citation] | None = None
    """Its licence and citation, where they are not the archive's."""


@dataclass(frozen=True)
class Stac:
    """A STAC API. A version's ``path`` is its collections, with spaces between."""

    container: str | None = None
    """On the Planetary Computer, the storage account and container that a token is asked for."""


@dataclass(frozen=True)
class Tiles:
    degrees: int
    corner: Literal["north-west", "south-west"]
    """The one that a tile is named by."""
    name: str
    """A format of the unsigned `lat` and `lon`, and of the letters `ns` and `ew`."""


@dataclass(frozen=True)
class Files:
    """Files whose names follow a pattern of `{layer}`, `{tile}`, `{year}`, `{month}`, `{country}` and `{COUNTRY}`."""

    layers: Mapping[str, str]
    """How each band is spelled in a name."""
    tiles: Tiles | None = None


@dataclass(frozen=True)
class Index:
    """Yearly files of all the bands, listed in a Parquet table with their `path`, `year` and `wgs84_` bounds."""


@dataclass(frozen=True)
class Laads:
    """A Black Marble product of NASA's LAADS archive. A version's ``path`` is its archive set."""

    product: str
    monthly: bool


@dataclass(frozen=True)
class EarthEngine:
    """Earth Engine's REST API, of which a study names the `collection`. A version's ``path`` is the API's."""


OBJECT_STORE = 64
"""Connections to S3 or Azure's storage, which serve thousands of requests a second."""

Provider = Literal["open", "planetary-computer", "earthdata", "copernicus", "requester-pays", "earth-engine"]

LOGINS: Mapping[Provider, str] = {
    "earthdata": "NASA Earthdata (free): EARTHDATA_TOKEN, or a user and password in .netrc",
    "copernicus": "Copernicus Data Space (free): S3 keys under [cdse] in ~/.aws/credentials",
    "requester-pays": "your AWS keys, and AWS charges you: set STUDYSPEC_REQUESTER_PAYS to the bucket's name",
    "earth-engine": "`earthengine authenticate` and `earthengine set_project PROJECT`. Google may charge it: "
    "set STUDYSPEC_REQUESTER_PAYS=earth-engine:PROJECT",
}


@dataclass(frozen=True)
class Archive:
    name: str
    title: str
    sensor: str | None
    address: str
    """What `endpoint` replaces."""
    layout: Stac | Files | Index | Laads | EarthEngine
    versions: tuple[Version, ...]
    """The first is the default."""
    licence: str
    citation: Citation
    provider: Provider = "open"
    connections: int = 16
    per_second: float | None = None
    aliases: tuple[str, ...] = ()

    def version(self, name: str | None) -> Version | None:
        return next((own for own in self.versions if own.name.casefold() == str(name).casefold()), None)

    def credit(self, version: str | None = None) -> tuple[str, Citation]:
        """The licence and the citation of a version, or of the default one."""
        return (self.version(version) or self.versions[0]).credit or (self.licence, self.citation)

    @property
    def by_country(self) -> bool:
        return "{country}" in self.versions[0].path
