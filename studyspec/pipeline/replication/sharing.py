"""Which of a study's files may be shared. By default, none that may show where a unit is."""

import glob
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.spatial import KDTree

from studyspec.addresses import public, public_text, public_value
from studyspec.data.coordinates import coordinate_columns
from studyspec.data.files import describe, locate
from studyspec.data.locations import geometry_column
from studyspec.data.tables import read_table
from studyspec.errors import StudyError, StudyspecError, did_you_mean
from studyspec.findings import KeyPath
from studyspec.imagery.sources.files import SIDECARS
from studyspec.pipeline.plan import make_plan
from studyspec.pipeline.varied_studies import list_variants, vary
from studyspec.registration.inputs import named_files, parts_of
from studyspec.spec.data import Location, Pinned, Table
from studyspec.spec.encoders import Pretrained
from studyspec.spec.mentions import mentioned_names
from studyspec.spec.onnx import with_weights
from studyspec.spec.plan import Plan
from studyspec.spec.sources import Terms
from studyspec.spec.study import BaseStudy
from studyspec.spec.vector import Coordinates
from studyspec.wording import listed

_COMPANIONS = (*SIDECARS, ".shx", ".dbf", ".cpg", ".aux.xml")
_SCENE_LISTS = (".json", ".geojson", ".csv", ".tsv", ".vrt")
_FEWEST_PLACES = 5
"""A scene that stands for fewer places gives them away."""


@dataclass(frozen=True)
class Item:
    """One file that the study reads."""

    name: str
    path: Path
    at: KeyPath
    holder: BaseModel | None = None
    pinned: Pinned | None = None
    goes_with: str | None = None
    """The file that it is a sidecar of."""
    source: str | None = None
    """Its key under `sources`."""
    terms: Terms = field(default_factory=Terms)
    why_not: str | None = None
    """Why it is left out, if it is."""


@dataclass
class Places:
    """The coordinates that are held back, without their signs."""

    pairs: set[tuple[float, float]] = field(default_factory=set)

    def add(self, x: np.ndarray, y: np.ndarray) -> None:
        known = np.isfinite(x) & np.isfinite(y)
        self.pairs |= set(zip(np.abs(x[known]).tolist(), np.abs(y[known]).tolist(), strict=True))

    def are_in(self, text: str) -> bool:
        """Whether two numbers in a row, each with four decimals or more, are a pair in either order."""
        written = list(pairwise(re.findall(r"\d{1,9}\.\d{4,}", text)))
        if not (written and self.pairs):
            return False
        decimals = np.array([min(6, *(len(each.partition(".")[2]) for each in pair)) for pair in written])
        tree, numbers = KDTree([*self.pairs]), np.array(written, float)
        nearest = np.minimum(*(tree.query(each, p=np.inf)[0] for each in (numbers, numbers[:, ::-1])))
        return bool((nearest <= 10.0**-decimals).any())


def decide(study: BaseStudy, sources: Mapping[str, Terms]) -> tuple[list[Item], Places]:
    """Every file that the study or a variant names, each with its terms and the reason to leave it out, if any."""
    plans = [make_plan(study)]
    for variant in list_variants(study):
        with suppress(StudyError):  # it was withheld, and read nothing
            plans.append(make_plan(vary(study, variant)))
    uses = [(plan, _with_terms(item, sources)) for plan in plans for item in _items(plan)]
    _require_used(sources, [item for _, item in uses], study)
    places, items = Places(), dict[Path, Item]()
    for plan, item in {(item.path, item.at, repr(item.holder)): (plan, item) for plan, item in uses}.values():
        if item.terms.restricted is not False:
            shows = _locations_in(item, plan, places)
            item = replace(item, why_not="restricted" if item.terms.restricted else shows or _private(item))
        if item.path not in items or (item.why_not and not items[item.path].why_not):
            items[item.path] = item
    chips = {name for name in study.imagery if _are_chips([*items.values()], name, len(places.pairs))}
    for path, item in items.items():
        if item.at[0] == "imagery" and item.at[1] in chips and item.terms.restricted is None:
            items[path] = replace(item, why_not="its scenes show where the units are")
    sidecars = {each.path: each for item in items.values() for each in _sidecars(item)}
    # A sidecar shares the fate of its file, unless it is left out in its own right.
    items |= {path: each for path, each in sidecars.items() if not (path in items and items[path].why_not)}
    return list(items.values()), places


def _items(plan: Plan) -> Iterator[Item]:
    folder = plan.study.folder
    for name, (at, path, holder) in named_files(plan).items():
        if path.suffix != ".dbf" or not path.with_suffix(".shp").exists():
            yield Item(name, path, at, holder)
    for at, part, outer in parts_of(plan.study):
        if isinstance(part, Pinned) and not isinstance(outer, Pinned):
            yield Item(describe(part), locate(part, folder, at), at, outer, part)
        elif isinstance(part, Pretrained) and (folder / part.model).is_dir():
            files = sorted(path for path in (folder / part.model).iterdir() if path.is_file())
            yield from (Item(public(f"{part.model}/{path.name}"), path, at) for path in files)


def _sidecars(item: Item) -> Iterator[Item]:
    path = item.path
    if item.pinned:
        names = [describe(each) for each in item.pinned.sidecars]
    elif path.suffix.lower() == ".shp" or item.at[0] == "imagery":
        beside = path.parent.glob(f"{glob.escape(path.stem)}.*")
        names = [
            each.name
            for each in sorted(beside)
            if each != path
            and {each.name.removeprefix(start).lower() for start in (path.stem, path.name)} & {*_COMPANIONS}
        ]
    elif item.at[-2:] == ("onnx", "model"):
        names = [each.name for each in with_weights(path)[1:]]
    else:
        names = []
    for name in names:
        beside_it = posixpath.join(posixpath.dirname(item.name), name)
        yield replace(item, name=beside_it, path=path.with_name(name), goes_with=item.name)


def _covers(key: str, item: Item) -> bool:
    """A key is a file's path, name or address, a pattern, a folder, or the name of an imagery or a node."""
    pattern = posixpath.normpath(public_value(key))
    names = (item.name, item.path.name, public(item.path.as_posix()))
    return (
        item.at[:2] in (("imagery", key), ("nodes", key))
        or bool(item.pinned and item.pinned.url and public(item.pinned.url) == public_value(key))
        or any(
            name == pattern or fnmatchcase(name, pattern) or name.startswith(f"{pattern}/") for name in names
        )
    )


def _with_terms(item: Item, sources: Mapping[str, Terms]) -> Item:
    """Of several keys, one that restricts prevails, and then the longest."""
    keys = [key for key in sources if _covers(key, item)]
    key = max(keys, key=lambda key: (bool(sources[key].restricted), len(key)), default=None)
    return replace(item, source=key, terms=sources[key]) if key else item


def _require_used(sources: Mapping[str, Terms], items: list[Item], study: BaseStudy) -> None:
    """A misspelt key would put a restricted file in the package."""
    for key in sources:
        frame = key == "data" and study.data.table is None
        if not (frame or key in study.imagery or any(_covers(key, item) for item in items)):
            names = [*dict.fromkeys(item.name for item in items), *study.imagery]
            hint = did_you_mean(key, names) or f"The study reads {listed(names)}."
            raise StudyspecError(
                f"`{public_value(key)}`, under `sources`, is no file or imagery of the study. {hint}"
            )


def _locations_in(item: Item, plan: Plan, places: Places) -> str | None:
    """How a table may show where its rows are. Its coordinates are added to ``places``."""
    if not isinstance(holder := item.holder, Table):
        return None
    table = read_table(holder, plan.study.folder, item.at, mentioned_names(plan))
    locations = [part for _, part, _ in parts_of(plan.study) if isinstance(part, Location | Coordinates)]
    named = {name for each in locations for name in (each.x, each.y) if name}
    named |= {name.removeprefix(getattr(holder, "prefix", "")) for name in named}
    named |= {
        name
        for name, text in plan.study.data.derive.items()
        if name in named
        for name in re.findall(r"\w+", text)
    }
    named |= {holder.rename[old] for old in coordinate_columns(list(holder.rename))}
    if geometry := geometry_column(table):
        shapes = table[geometry].dropna()
        # The borders of parks or districts that are only measured against place no unit.
        is_layer = item.at[0] == "imagery" or "vector" in item.at
        if not is_layer or shapes.geom_type.str.endswith("Point").any():
            centres = shapes.representative_point()
            places.add(centres.x.to_numpy(), centres.y.to_numpy())
            return "it holds the places of its rows"
    elif found := coordinate_columns(list(table.columns), named):
        for pair in combinations(found[:6], 2):
            places.add(*(pd.to_numeric(table[name], errors="coerce").to_numpy(float) for name in pair))
        return f"it holds coordinates, in {listed(found)}"
    return "it has other sheets or layers, which may hold coordinates" if holder.sheet else None


def _private(item: Item) -> str | None:
    if item.at[0] != "imagery" or item.path.suffix.lower() not in _SCENE_LISTS:
        return None
    text = re.sub(r"[,<>]", " ", item.path.read_text(encoding="utf-8", errors="replace"))
    return "it holds tokens or absolute paths" if public_text(text) != text else None


def _are_chips(items: list[Item], imagery: str, places: int) -> bool:
    """Whether its scenes were cut around the units: each footprint then stands for only a few of them."""
    import rasterio

    paths = [item.path for item in items if item.at[:2] == ("imagery", imagery)]
    if not places or len(paths) * _FEWEST_PLACES <= places:
        return False
    footprints = set()
    for path in paths:
        with suppress(rasterio.RasterioIOError), rasterio.open(path) as raster:
            footprints.add(raster.bounds)
    return len(footprints) > 1 and len(footprints) * _FEWEST_PLACES > places
