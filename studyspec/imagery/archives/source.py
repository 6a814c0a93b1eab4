"""The source of scenes that `scenes: {archive: NAME}` names."""

from collections.abc import Sequence

from studyspec import progress
from studyspec.data.sample import Sample
from studyspec.data.timing import period_dates
from studyspec.errors import invalid_data
from studyspec.imagery.archives.black_marble import scenes_of_laads
from studyspec.imagery.archives.earth_engine import scenes_of_earth_engine
from studyspec.imagery.archives.indexes import scenes_by_index
from studyspec.imagery.archives.logins import Copernicus, Earthdata, Google, RequesterPays, at_finest
from studyspec.imagery.archives.patterns import scenes_by_pattern
from studyspec.imagery.archives.planetary_computer import HOME, PlanetaryComputer
from studyspec.imagery.sources.interface import Listing, SceneQuery
from studyspec.imagery.sources.remote import Access
from studyspec.imagery.sources.stac import searched
from studyspec.spec.archives.choice import FromArchive
from studyspec.spec.archives.records import EarthEngine, Files, Index, Laads, Stac
from studyspec.spec.imagery import Search
from studyspec.spec.plan import Plan


def access_to(spec: FromArchive) -> Access:
    """A mirror is never given a login."""
    own = spec.declared
    limits = (own.name, own.connections, own.per_second)
    if own.provider == "planetary-computer" and isinstance(own.layout, Stac):
        return PlanetaryComputer(*limits, spec.endpoint, own.layout.container)
    if own.provider == "earth-engine":
        return Google(*limits, None if spec.endpoint else own.address)
    logins = {"earthdata": Earthdata, "copernicus": Copernicus, "requester-pays": RequesterPays}
    return Access(*limits) if spec.endpoint else logins.get(own.provider, Access)(*limits)


class Archives:
    """It also takes a search of any other collection of the Planetary Computer, whose files need signing."""

    def claims(self, named: object) -> bool:
        return isinstance(named, FromArchive) or (
            isinstance(named, Search) and named.stac.startswith(f"{HOME}/")
        )

    def list_scenes(self, claimed: Sequence[FromArchive | Search], query: SceneQuery) -> Listing:
        (spec,) = claimed
        if isinstance(spec, Search):
            return Listing(searched(spec, query, PlanetaryComputer()))
        layout, access = spec.declared.layout, access_to(spec)
        with progress.step(f"Searching {spec.archive}"):
            if isinstance(layout, Files):
                return Listing(scenes_by_pattern(spec, layout, query, access))
            if isinstance(layout, Index):
                return Listing(scenes_by_index(spec, query, access))
            if isinstance(layout, Laads):
                return Listing(scenes_of_laads(spec, layout, query, access))
            if isinstance(layout, EarthEngine):
                return Listing(scenes_of_earth_engine(spec, query, access))
            address = spec.endpoint or spec.declared.address
            searches = [
                Search.model_construct(stac=address, collection=collection, max_cloud=spec.max_cloud)
                for collection in spec.release.path.split()
            ]
            scenes = [scene for search in searches for scene in searched(search, query, access)]
            return Listing(list(map(at_finest, scenes)) if spec.declared.provider == "copernicus" else scenes)


def refuse_later_years(plan: Plan, sample: Sample, name: str, columns: frozenset[str]) -> None:
    """A map of the year of loss shows no loss in the years after its own, which is not to say that there was none.

    ``columns`` are those of the table that the entry's expressions use.
    """
    spec = plan.study.imagery[name].scenes
    if (
        not isinstance(spec, FromArchive)
        or plan.study.data.time not in columns
        or "{year}" in spec.release.path
    ):
        return
    end, periods = spec.last_year, period_dates(sample)
    last = periods.first.max().item() if periods else None
    if end and last and last.year > end:
        shown = f"`{spec.edition}`" if spec.collection else f"version `{spec.version}` of `{spec.archive}`"
        raise invalid_data(
            f"the table runs to {last.year}, but {shown} ends in {end}",
            "Later years would seem to have no loss. Take a later version, or end the table sooner.",
            ("imagery", name, "scenes"),
        )
