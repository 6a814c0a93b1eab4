"""Which file holds each band of each scene, and which bands hold codes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from studyspec.errors import StudyError, invalid_data
from studyspec.imagery.sources.band_files import ReadHeader, join_files, spellings, without_other_layers
from studyspec.imagery.sources.interface import UNNAMED, ListedScene, RasterHeader
from studyspec.spec.expression import function_name
from studyspec.spec.imagery import Imagery
from studyspec.spec.quantities import Span
from studyspec.spec.sensors import sensors
from studyspec.spec.syntax import Call, Chain, Tree, Variable, walk

_TIME_OF_DAY = re.compile(
    r"(?:(?<=\d{7})|(?<=\d{4}[-_.]\d\d[-_.]\d\d))[-_.T ]?(?:[01]\d|2[0-4])(?:[-_.:]?[0-5]\d){0,2}(?!\d)"
)


def tested_as_codes(*trees: Tree) -> set[str]:
    """The names that are tested with `==`, `in` or bits, and that never stand alone or in arithmetic."""
    tested: list[Tree] = []
    measured = list(trees)
    for part in (part for tree in trees for part in walk(tree)):
        if isinstance(part, Chain) and {"==", "!=", "in", "not in", "&", ">>"} & set(part.operators):
            tested += part.operands
        elif isinstance(part, Chain) and {"+", "-", "*", "/", "^"} & set(part.operators):
            measured += part.operands
        elif isinstance(part, Call) and function_name(part) != "missing":
            (tested if function_name(part) == "bit" else measured).extend(part.arguments)
    return {part.name for part in tested if isinstance(part, Variable) and part not in measured}


def name_bands(
    entry: Imagery,
    name: str,
    listed: Sequence[ListedScene],
    used: Sequence[str],
    header: ReadHeader,
    encoded: bool,
) -> list[ListedScene]:
    """Scenes whose ``assets`` go by the study's names for bands. Files of one band each are joined into scenes.

    ``used`` are the bands that expressions name. ``encoded`` says that an encoder is to see the others too.
    """
    declared = [*map(entry.band_name, entry.bands or ())]
    own = [band.name for band in entry.preset.bands] if entry.preset else []
    candidates = list(dict.fromkeys([*declared, *used, *entry.mask_bands, *own]))
    scenes, single = [], []
    for scene in without_other_layers(entry, listed, [*declared, *used, *entry.mask_bands]):
        if UNNAMED in scene.assets:
            lone = declared[0] if len(declared) == 1 else _lone_name(entry, name, used)
            scenes.append(replace(scene, assets={lone: scene.assets[UNNAMED]}))
            continue
        by_name = {
            band: scene.assets[spelling]
            for band in candidates
            for spelling in reversed(spellings(entry, band, scene.name))
            if spelling in scene.assets
        }
        if scene.file is None or (by_name and set(declared) <= set(by_name)):
            rest = {} if declared or own else {key: scene.assets[key] for key in _first_names(scene)}
            taken = set(by_name.values())
            scenes.append(replace(scene, assets={k: v for k, v in rest.items() if v not in taken} | by_name))
        elif header(scene.file).count > 1 or scene.assets:
            scenes.append(_stacked(entry, name, scene, used, header(scene.file)))
        else:
            single.append(scene)
    joined = join_files(entry, single, candidates, header)
    if not joined and not declared:
        _refuse_unnamed_bands(single, header)
    if joined and encoded and not declared and not own:
        _refuse_left_out(single, joined, name)
    if joined and own:
        _refuse_lost_dates(single, joined, name)
    scenes += joined or [_stacked(entry, name, s, used, header(s.file)) for s in single if s.file]
    return _with_stand_ins(entry, name, scenes, [*declared, *used] or entry.effective_bands or ())


def _with_stand_ins(
    entry: Imagery, name: str, scenes: list[ListedScene], wanted: Sequence[str]
) -> list[ListedScene]:
    """VIIRS's `radiance` is one of several layers, and the same one on every date: they differ in their background."""
    for band in entry.preset.bands if entry.preset else ():
        layers = set(band.stands_for)
        lacking = [scene for scene in scenes if band.name not in scene.assets and layers & set(scene.assets)]
        layer = next((one for one in band.stands_for if all(one in scene.assets for scene in lacking)), None)
        if layer and lacking:
            scenes = [
                replace(scene, assets={band.name: scene.assets[layer], **scene.assets})
                if layer in scene.assets
                else scene
                for scene in scenes
            ]
        elif lacking and band.name in wanted:
            best = next(one for one in band.stands_for if any(one in scene.assets for scene in lacking))
            without = next(scene.name for scene in lacking if best not in scene.assets)
            raise invalid_data(
                f"`{band.name}` would be `{best}` on some dates, but `{without}` has no such layer",
                "Layers are not comparable. Add the missing file to `scenes`, or shorten the `window`.",
                ("imagery", name, "scenes"),
            )
    return scenes


def _refuse_lost_dates(files: list[ListedScene], joined: list[ListedScene], name: str) -> None:
    """A file that names no band is some other layer, unless nothing else shows its date."""
    shown = {scene.span for scene in joined}
    if lost := [scene.name for scene in files if scene.span and scene.span not in shown]:
        raise invalid_data(
            f"`{lost[0]}` names none of the sensor's bands, as the other files do",
            "Put its band in its name, list the files in a table of `path`, `date` and `band`, or leave it out.",
            ("imagery", name, "scenes"),
        )


def _refuse_unnamed_bands(files: list[ListedScene], header: ReadHeader) -> None:
    """Files of one time and one extent are most likely bands if that time is a day, or if their names say so.

    As tiles, all but one would be ignored; as dates, one band would be averaged with another.
    """
    seen: dict[object, RasterHeader] = {}
    for scene in files:
        assert scene.file is not None
        raster = header(scene.file)
        other = seen.setdefault((scene.span, raster.crs, raster.bounds), raster)
        one_day = scene.span and scene.span.first == scene.span.last
        suspect = other is not raster and (
            one_day or _bands_in_name(other.name) != _bands_in_name(raster.name)
        )
        if suspect and other.identity() != raster.identity():
            raise _same_ground(other, raster, scene.span)


def _same_ground(one: RasterHeader, other: RasterHeader, span: Span | None) -> StudyError:
    both, paths = f"`{one.name}` and `{other.name}`", (one.name, other.name)
    as_bands = "If they are bands, list them in `bands` as their file names spell them."
    if not span or _bands_in_name(one.name) != _bands_in_name(other.name):
        return invalid_data(f"{both} show the same ground at the same time", as_bands, one.at)
    together = "To composite all the files, with no `window`, write `dates: none`."
    if len({_TIME_OF_DAY.sub("", path) for path in paths}) == 1:
        message = f"{both} are two times of {span}, and files are dated only to the day"
        hint = f"Join them in a NetCDF or Zarr cube, whose steps may be hours.\n{together}"
    else:
        message = f"{both} differ, but both show the same ground on {span}"
        hint = f"If they are two satellites or products, give each its own entry of `imagery`.\n{together}\n{as_bands}"
    return invalid_data(message, hint, one.at)


def _bands_in_name(name: str) -> set[str]:
    words = re.findall(r"[a-z]+(?:[0-9]{1,2}(?![0-9]))?", PurePosixPath(name).stem.casefold())
    return {word for word in words if any(sensor.band(word) for sensor in sensors().values())}


def _refuse_left_out(files: list[ListedScene], joined: list[ListedScene], name: str) -> None:
    """Otherwise the bands that an encoder sees would be whichever some other node happens to name."""
    taken = {asset for scene in joined for asset in scene.assets.values()}
    if left_out := [scene.name for scene in files if scene.file not in taken]:
        raise invalid_data(
            f"`{left_out[0]}` is none of the bands that the study names ({', '.join(joined[0].assets)})",
            "List the bands that the encoder is to see in `bands`, as their file names spell them.",
            ("imagery", name, "scenes"),
        )


def _first_names(scene: ListedScene) -> Iterable[str]:
    return sorted({asset: key for key, asset in reversed(list(scene.assets.items()))}.values())


def _lone_name(entry: Imagery, name: str, used: Sequence[str]) -> str:
    """For the only band of a scene that does not name it."""
    usual = entry.preset.default_bands if entry.preset else ()
    return next(iter([*(used if len(used) == 1 else ()), *usual]), name)


def _stacked(
    entry: Imagery, name: str, scene: ListedScene, used: Sequence[str], raster: RasterHeader
) -> ListedScene:
    """The bands of one file: in the order that the study gives, or by the file's own descriptions."""
    assert scene.file is not None
    sensor, at = entry.preset, ("imagery", name, "bands")
    own = [band.name for band in sensor.bands] if sensor else []
    aliases = {spelling: band for band in own for spelling in spellings(entry, band, scene.name)}
    described = [aliases.get(text.casefold(), text) if text else "" for text in raster.descriptions]
    declared = [*map(entry.band_name, entry.bands or ())]
    if not declared and raster.count == 1:
        described = [text for text in described if text and (text in own or not sensor)]
        names = described or [_lone_name(entry, name, used)]
    elif not declared:
        names = [text or f"b{index}" for index, text in enumerate(described, 1)]
    elif len(declared) == raster.count:
        if declared != described and sorted(declared) == sorted(described):
            raise invalid_data(
                f"`{scene.name}` says that its bands are {', '.join(described)}, in that order",
                "For a file of several bands, `bands` names them in the file's order.",
                at,
            )
        names = declared
    elif set(declared) <= set(described):
        names = described
    elif raster.alpha and len(declared) == raster.count - 1:
        names = [*declared, "alpha"]
    else:
        raise invalid_data(
            f"`bands` names {len(declared)}, but `{scene.name}` has {raster.count}",
            "Name all the bands of a stacked file, in order. With one file a band, put the band in its name.",
            at,
        )
    stated = {asset.index: asset for asset in scene.assets.values()}
    assets = {band: stated.get(index) or replace(scene.file, index=index) for index, band in enumerate(names)}
    return replace(scene, assets=assets)
