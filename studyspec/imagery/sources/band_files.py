"""Files of one band each, joined into scenes by their names."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from studyspec.errors import invalid_data
from studyspec.imagery.sources.dates import date_in_name
from studyspec.imagery.sources.interface import Asset, ListedScene, RasterHeader
from studyspec.spec.imagery import Imagery

_BAND_ENDS = r"(?![a-z0-9])|(?<=[a-z])(?=(?:19|20)[0-9]{2})"
"""A band's name ends with its word, or where a date follows it at once, as in `NDVI2011`."""
_RESOLUTION = r"[R_][126]0m"
"""A SAFE folder has a band at several."""

ReadHeader = Callable[[Asset], RasterHeader]


@dataclass(frozen=True)
class _BandFile:
    file: ListedScene
    asset: Asset
    band: str
    rank: int
    """Of the band's spelling: 0 is the surest."""
    folder: str
    rest: str
    """Its name without the band."""


def spellings(entry: Imagery, band: str, scene: str) -> list[str]:
    """How a band may be spelled in the scene or file of this name, in lower case, the surest first."""
    sensor = entry.preset
    if not sensor or not (known := sensor.band(band)):
        return [band.casefold()]
    numbered = [
        names[band] for key, names in sensor.numbering.items() if band in names and re.search(key, scene)
    ]
    return [spelling.casefold() for spelling in (*numbered, known.name, *known.aliases)]


def without_other_layers(
    entry: Imagery, listed: Sequence[ListedScene], named: Sequence[str]
) -> Sequence[ListedScene]:
    """Leaves out the files, such as a true-colour picture, that a product has beside its bands."""
    asked = {band.casefold() for band in named}
    words = (
        [word for word in entry.preset.other_layers if word.casefold() not in asked] if entry.preset else []
    )
    if not words:
        return listed
    other = re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(words)})(?![A-Za-z0-9])")
    kept = [one for one in listed if one.assets or one.band or not other.search(PurePosixPath(one.name).name)]
    return kept or listed


def join_files(
    entry: Imagery, files: list[ListedScene], candidates: list[str], header: ReadHeader
) -> list[ListedScene]:
    """Files whose names differ only in a band make one scene. Those of other bands are left out.

    They may lie in a folder for each band. Where one name is in several folders, each folder is a scene.
    """
    found = [one for file in files if (one := _band_file(entry, file, candidates, header))]
    found = found or _by_folder(entry, files, candidates)
    # Of `2010_nir` and `2010_nir08` the first is meant. Another date may spell a band otherwise.
    surest = {(one.band, one.file.span): one.rank for one in sorted(found, key=lambda one: -one.rank)}
    edition = entry.preset and entry.preset.edition
    alike: dict[object, list[_BandFile]] = {}
    for one in found:
        if one.rank == surest[one.band, one.file.span]:
            rest = (re.sub(edition, "", one.rest) if edition else one.rest).strip("_-.")
            alike.setdefault((rest or one.folder, one.file.span), []).append(one)
    scenes = []
    for group in alike.values():
        places = {(one.folder, one.band, one.rest) for one in group}
        repeated = len({place[1:] for place in places}) < len(places)
        for folder in {one.folder for one in group} if repeated else [None]:
            scenes.append(_scene(entry, [one for one in group if folder in (None, one.folder)], header))
    return sorted(scenes, key=lambda scene: scene.name)


def _band_file(
    entry: Imagery, file: ListedScene, candidates: list[str], header: ReadHeader
) -> _BandFile | None:
    """By the longest spelling of a band in its name, or by its table."""
    assert file.file is not None
    if file.band:
        return _BandFile(file, file.file, entry.band_name(file.band), 0, "", str(header(file.file).bounds))
    path = PurePosixPath(file.name)
    if not (hit := _band_in(path.stem, entry, file, candidates)):
        return None
    rank, band, rest = hit
    folder, rest = (re.sub(_RESOLUTION, "", text) for text in (str(path.parent), rest))
    span = file.span or (None if rest or entry.dates else date_in_name(PurePosixPath(folder).name))
    return _BandFile(replace(file, span=span), file.file, band, rank, folder, rest)


def _band_in(
    text: str, entry: Imagery, file: ListedScene, candidates: list[str]
) -> tuple[int, str, str] | None:
    """The rank of the spelling, the band, and the text without it."""
    hits = [
        (-len(spelling), rank, band, text[: hit.start()] + text[hit.end() :])
        for band in candidates
        for rank, spelling in enumerate(spellings(entry, band, file.name))
        for hit in re.finditer(rf"(?i)(?<![a-z0-9]){re.escape(spelling)}(?:{_BAND_ENDS})", text)
    ]
    return min(hits)[1:] if hits else None


def _by_folder(entry: Imagery, files: list[ListedScene], candidates: list[str]) -> list[_BandFile]:
    """Where one name recurs on one date, as in `tmin/2010.tif` and `tmax/2010.tif`, the folders tell the bands."""
    paths = [PurePosixPath(file.name) for file in files]
    if len({(path.name, file.span) for path, file in zip(paths, files, strict=True)}) == len(files):
        return []
    shared, found = set.intersection(*(set(path.parent.parts) for path in paths)), []
    for path, file in zip(paths, files, strict=True):
        folders = "/".join(part for part in path.parent.parts if part not in shared)
        if file.file and (hit := _band_in(folders, entry, file, candidates)):
            rank, band, folder = hit
            found.append(_BandFile(file, file.file, band, rank, folder.strip("/") or ".", path.stem))
    return found


def _scene(entry: Imagery, files: list[_BandFile], header: ReadHeader) -> ListedScene:
    """Each band at its finest resolution."""
    chosen: dict[str, _BandFile] = {}
    for one in files:
        rival = chosen.setdefault(one.band, one)
        if rival.rest != one.rest and entry.preset and entry.preset.edition:
            raise invalid_data(
                f"`{rival.file.name}` and `{one.file.name}` are two editions of one layer",
                "Narrow `scenes` to one of them.",
                header(one.asset).at,
            )
        chosen[one.band] = max(one, rival, key=lambda file: header(file.asset).shape)
    first = files[0]
    title = "" if first.file.band else f"{first.folder}/{first.rest}".removeprefix("./").rstrip("/_-.")
    return ListedScene(
        title or first.file.name, first.file.span, assets={b: f.asset for b, f in chosen.items()}
    )
