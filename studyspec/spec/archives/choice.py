"""`scenes: {archive: NAME}` in a study file."""

import re
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from studyspec.errors import in_words
from studyspec.spec.archives import find_archive, unknown_archive
from studyspec.spec.archives.earth_engine import HANSEN, known_collection
from studyspec.spec.archives.records import Archive, EarthEngine, Stac, Version
from studyspec.spec.base import Model, Name, Number, one_or_many
from studyspec.spec.claims import Citation
from studyspec.spec.sensors import find_sensor
from studyspec.spec.sensors.catalogues import collection_of
from studyspec.spec.sources import Terms


def _known(name: str) -> str:
    if not (archive := find_archive(name)):
        raise ValueError(unknown_archive(name))
    return archive.name


def _as_text(value: Any) -> Any:
    """YAML reads `2.0` and `10` as numbers."""
    return str(value) if type(value) in (int, float) else value


def _country(code: str) -> str:
    if not (len(code) == 3 and code.isascii() and code.isalpha()):
        raise ValueError(f"`{code}` is not a country's three-letter ISO code, such as `UGA`")
    return code.upper()


def _address(url: str) -> str:
    if not url.startswith(("http://", "https://", "s3://", "gs://")):
        raise ValueError("it is an address that starts with `https://`, `http://`, `s3://` or `gs://`")
    return url


def _identifier(text: str) -> str:
    if not re.fullmatch(r"[\w-][\w.:-]*(/[\w-][\w.:-]*)*", text, re.ASCII):
        raise ValueError(f"`{text}` is not an identifier of Earth Engine, such as `LANDSAT/LC08/C02/T1_L2`")
    return text.removeprefix("projects/earthengine-public/assets/")


class FromArchive(Model):
    """Scenes from a named archive, over the units and the window. `studyspec archives` lists them."""

    archive: Annotated[Name, AfterValidator(_known)] = Field(description="Its name. It brings its `sensor`.")
    version: Annotated[Name, BeforeValidator(_as_text, json_schema_input_type=str | float)] | None = Field(
        None, description="By default the first that `studyspec archives` lists, which a lock then pins."
    )
    endpoint: Annotated[str, StringConstraints(pattern=r"^\S+$"), AfterValidator(_address)] | None = Field(
        None, description="A mirror's address, in place of the archive's own. It is sent no provider's login."
    )
    max_cloud: Number | None = Field(
        None, ge=0, le=100, description="Leave out scenes with a greater percentage of cloud."
    )
    countries: Annotated[
        tuple[Annotated[str, AfterValidator(_country)], ...],
        BeforeValidator(one_or_many, json_schema_input_type=str | list[str]),
        AfterValidator(lambda codes: tuple(sorted(set(codes)))),
    ] = Field((), description="Three-letter ISO codes, for an archive with a file for each country.")
    collection: Annotated[
        tuple[Annotated[str, AfterValidator(_identifier)], ...],
        BeforeValidator(one_or_many, json_schema_input_type=str | list[str]),
        AfterValidator(lambda names: tuple(sorted(set(names)))),
    ] = Field((), description="For `earth-engine`, the identifier of a collection or an image, or several.")

    @model_validator(mode="before")
    @classmethod
    def _version_spelled_out(cls, keys: Any) -> Any:
        """So that results and locks say which it was, whatever a later release's default."""
        if not isinstance(keys, dict) or not (archive := find_archive(keys.get("archive"))):
            return keys
        given = keys.get("version")
        version = archive.versions[0] if given is None else archive.version(given)
        return keys | {"version": version.name} if version else keys

    @model_validator(mode="after")
    def _fits_the_archive(self) -> Self:
        own = self.declared
        if not own.version(self.version):
            known = in_words(f"`{version.name}`" for version in own.versions)
            raise ValueError(f"`{own.name}` has no version `{self.version}`.\nIt has {known}.")
        if self.max_cloud is not None and not isinstance(own.layout, Stac | EarthEngine):
            raise ValueError(f"`{own.name}` has no cloudy scenes for `max_cloud` to leave out")
        if own.by_country and not self.countries:
            raise ValueError(
                f"`{own.name}` has a file for each country.\nName them, as `countries: [UGA, KEN]`."
            )
        if self.countries and not own.by_country:
            raise ValueError(f"`{own.name}` takes no `countries`: its files are found from the units' places")
        if isinstance(own.layout, EarthEngine) and not self.collection:
            raise ValueError(
                f"`{own.name}` needs a `collection`.\nName one, as `collection: COPERNICUS/S2_SR_HARMONIZED`."
            )
        if self.collection and not isinstance(own.layout, EarthEngine):
            raise ValueError(f"`{own.name}` takes no `collection`, which is for `earth-engine`")
        if len({collection_of(known_collection(name).sensor) for name in self.collection}) > 1:
            raise ValueError("these collections are of different sensors.\nGive each an entry of `imagery`.")
        return self

    @property
    def declared(self) -> Archive:
        archive = find_archive(self.archive)
        assert archive is not None
        return archive

    @property
    def release(self) -> Version:
        version = self.declared.version(self.version)
        assert version is not None
        return version

    @property
    def edition(self) -> str:
        return ", ".join(self.collection) or f"version {self.version}"

    @property
    def last_year(self) -> int | None:
        """The last that it shows, if it is not being added to."""
        years = [int(found[1]) for name in self.collection if (found := re.fullmatch(HANSEN, name))]
        return min(years, default=(self.release.years or (0, None))[1])

    @property
    def sensor(self) -> str | None:
        first, *others = {known_collection(name).sensor for name in self.collection} or [self.declared.sensor]
        return collection_of(first) if others else first

    @property
    def credit(self) -> tuple[str, list[Citation]]:
        """Its licence, and what to cite."""
        licence, cited = self.declared.credit(self.version)
        known = list(map(known_collection, self.collection))
        licences = ", ".join(dict.fromkeys(own.licence for own in known)) or licence
        return licences, [*dict.fromkeys(own.citation for own in known if own.citation), cited]

    @property
    def terms(self) -> Terms:
        licence, citations = self.credit
        citation = "; ".join(f"{cited.authors} ({cited.year}), {cited.title}" for cited in citations)
        return Terms(licence=licence, citation=citation, access=f"{self.declared.address}, {self.edition}")


def with_archive_sensor(keys: Any) -> Any:
    """The keys of an entry of `imagery`, with its archive's sensor. It may name one of the Landsats itself."""
    scenes = keys.get("scenes") if isinstance(keys, dict) else None
    if isinstance(scenes, dict) and "archive" in scenes:
        with suppress(ValidationError):  # reported at `scenes`
            scenes = FromArchive.model_validate(scenes)
    if not isinstance(scenes, FromArchive):
        return keys
    if scenes.collection and keys.get("nodata") == "none":
        raise ValueError("Earth Engine sends no value for a masked pixel.\nLeave out `nodata: none`.")
    if not (own := scenes.sensor):
        return keys
    if (sensor := find_sensor(str(keys.get("sensor")))) and collection_of(sensor.name) != collection_of(own):
        name = next(iter(scenes.collection), scenes.archive)
        raise ValueError(f"`{name}` holds `{own}`, not `{sensor.name}`.\nLeave out `sensor`.")
    return keys | {"sensor": keys.get("sensor") or own}
