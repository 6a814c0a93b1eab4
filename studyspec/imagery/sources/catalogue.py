"""The scenes of one entry of `imagery`: kept to the windows, with their headers read and their bands named."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from studyspec.data.sample import InputFile
from studyspec.errors import StudyError, invalid_data, invalid_study
from studyspec.findings import KeyPath
from studyspec.imagery.sources.acquisitions import of_the_sensor
from studyspec.imagery.sources.bands import name_bands, tested_as_codes
from studyspec.imagery.sources.date_formats import days_from
from studyspec.imagery.sources.interface import Asset, ListedScene, Listing, RasterHeader, SceneQuery
from studyspec.imagery.sources.radiometry import open_scene
from studyspec.imagery.sources.remote import is_remote
from studyspec.imagery.sources.scenes import Pass, Scene, into_passes, same_pixels
from studyspec.imagery.sources.sentinel2_offset import settle_offsets
from studyspec.imagery.windows import in_season
from studyspec.spec.archives.records import OBJECT_STORE
from studyspec.spec.bands import band_uses, unknown_band
from studyspec.spec.expression import parse_expression
from studyspec.spec.imagery import Imagery
from studyspec.spec.plan import Plan
from studyspec.spec.quantities import Span
from studyspec.spec.sensors.records import Sensor
from studyspec.threads import in_threads, thread_pool

DATE_HINT = (
    'Put its date in its file name, as `2010-06-15`; say where it is, as in `dates: "{month}_{year}"`; '
    "or list the scenes in a table of `path` and `date`."
)


@dataclass(frozen=True)
class Catalogue:
    name: str
    entry: Imagery
    passes: list[Pass]
    visible: tuple[str, ...]
    """The bands that an encoder sees."""
    mask: str | None
    inputs: tuple[InputFile, ...]
    """The items and tables that listed the scenes."""
    left_out: Mapping[str, str]
    """The items that lack a needed band, each with that band."""
    columns: frozenset[str] = frozenset()
    """The names in its expressions that are no bands, but columns of the table."""

    @property
    def scenes(self) -> list[Scene]:
        return [scene for scenes in self.passes for scene in scenes]


def open_catalogue(
    plan: Plan, name: str, listing: Listing, query: SceneQuery, table: Collection[str] = ()
) -> Catalogue:
    """Reads the headers of the listed scenes, but for those outside the query's days and boxes.

    ``table`` has the names of the rows' columns. A band goes before a column of the same name.
    """
    entry, at, listed = query.entry, query.at, of_the_sensor(list(listing.scenes), query)
    if sensor := entry.preset:
        listed = [replace(scene, span=_days_shown(scene.span, sensor)) for scene in listed]
    listed = _in_time(listed, query)
    if any(scene.bbox for scene in listed):
        boxes = query.boxes()
        listed = [scene for scene in listed if _near(scene, boxes)] or listed[:1]
    headers: dict[str, RasterHeader] = {}

    def header(asset: Asset) -> RasterHeader:
        if asset.location not in headers:
            headers[asset.location] = asset.reader.read_header(asset, at)
        return headers[asset.location]

    uses = band_uses(plan, name)
    used = list(dict.fromkeys(band for band, _ in uses if band != plan.study.data.time))
    readers = [node for node in plan.nodes.values() if node.reads_pixels and node.imagery == name]
    trees = [parse_expression(node.direct.value) for node in readers if node.direct and node.direct.value]
    flags = set(map(entry.band_name, tested_as_codes(*trees))) & set(entry.mask_bands)
    encoded = any(not node.direct for node in readers)
    remote = any(is_remote(asset.location) for scene in listed for asset in scene.all_assets)
    with warnings.catch_warnings(action="ignore"):  # libraries warn of files that the reader then refuses
        in_threads(header, [scene.file for scene in listed if scene.file], remote)
        named = name_bands(entry, name, listed, used, header, encoded)
        found = {band for scene in named for band in scene.assets}
        columns = frozenset(band for band, _ in uses if band in table and band not in found)
        axes = (location.x, location.y) if (location := plan.study.data.location) else ()
        if len(found) == 1 and (lone := min(found)) in used and lone in table and lone not in axes:
            _refuse_column_as_band(lone, name_bands(entry, name, listed, [], header, encoded), uses, name)
        uses = [(band, place) for band, place in uses if band not in columns]
        if used != (bands := list(dict.fromkeys(band for band, _ in uses))):
            used, named = bands, name_bands(entry, name, listed, bands, header, encoded)
        listed = _in_time(named, query)
        present = list(dict.fromkeys(band for scene in listed for band in scene.assets))
        if not present:
            hint = "An asset is read if its `type` is an image's, or its name ends in `.tif` or `.jp2`."
            raise invalid_data(f"no item of `{name}` has a raster among its assets", hint, at)
        if unknown := [
            unknown_band(band, name, present, place) for band, place in uses if band not in present
        ]:
            raise StudyError(unknown)
        mask = _mask(entry, listed, [*present, *columns], at)
        visible = _visible(entry, present, entry.bands_in(mask))
        wanted = [*(visible if _needs_all(plan, name) or not used else ()), *used, *entry.bands_in(mask)]
        wanted = [band for band in dict.fromkeys(wanted) if band not in columns]
        listed, left_out = _with_bands(listed, wanted)
        if remote:  # all at once, where each scene would wait for its bands in turn
            assets = (scene.assets[band] for scene in listed for band in wanted if band in scene.assets)
            with thread_pool(remote, OBJECT_STORE) as pool:  # each provider's own limit still holds
                list(pool.map(header, {asset.location: asset for asset in assets}.values()))
        opened = in_threads(
            lambda scene: open_scene(entry, scene, wanted, flags, header, at, used), listed, remote
        )
    passes = into_passes(settle_offsets(opened, at))
    if entry.window:
        _refuse_unread_dates(passes, at)
    return Catalogue(name, entry, passes, visible, mask, tuple(listing.inputs), left_out, columns)


def _refuse_column_as_band(
    band: str, scenes: list[ListedScene], uses: list[tuple[str, KeyPath]], name: str
) -> None:
    """A lone band takes any name. That of a column may mean either, unless the ``scenes`` themselves give it."""
    if not any(band in scene.assets or band.casefold() in scene.name.casefold() for scene in scenes):
        raise invalid_study(
            f"`{band}` is a column of the table, but would be read as the one band of `{name}`, which has no name",
            f"Name the band under `{name}`: `bands: [{band}]` if this is it, or else as in `bands: [level]`.",
            dict(uses)[band],
        )


def _with_bands(listed: list[ListedScene], wanted: list[str]) -> tuple[list[ListedScene], dict[str, str]]:
    """A catalogue may say that a scene has no such band. Among loose files, a missing one stays an error."""
    lacking = {
        scene.name: band
        for scene in listed
        for band in reversed(wanted)
        if scene.properties and band not in scene.assets
    }
    kept = [scene for scene in listed if scene.name not in lacking]
    return (kept, lacking) if kept else (listed, {})


def _near(scene: ListedScene, boxes: list[list[float]]) -> bool:
    """Whether a scene may touch one of the boxes."""
    if not scene.bbox:
        return True
    half = len(scene.bbox) // 2
    (west, south), (east, north) = scene.bbox[:2], scene.bbox[half : half + 2]
    spans = [(west, east)] if west <= east else [(west, 180), (-180, east)]
    return any(
        low <= box[2] and high >= box[0] and south <= box[3] and north >= box[1]
        for box in boxes
        for low, high in spans
    )


def _needs_all(plan: Plan, name: str) -> bool:
    """Whether a node reads this entry without naming bands."""
    return any(
        node.measure.weights == name or (node.imagery == name and not (node.direct and node.direct.value))
        for node in plan.nodes.values()
        if node.measure and node.reads_pixels
    )


def _days_shown(span: Span | None, sensor: Sensor) -> Span | None:
    if span is None or not sensor.dated:
        return None
    return days_from(span, sensor.days_shown)


def _in_time(listed: list[ListedScene], query: SceneQuery) -> list[ListedScene]:
    """The scenes that lie wholly in the season, and between the first and last day of any window."""
    entry, at = query.entry, query.at
    spans = [scene.span for scene in listed if scene.span]
    if len(spans) < len(listed):
        if spans and (entry.window or entry.season):
            undated = next(scene.name for scene in listed if not scene.span)
            raise invalid_data(f"`{undated}` has no date", DATE_HINT, at)
        return listed
    first, last = query.days
    kept = [
        scene
        for scene, span in zip(listed, spans, strict=True)
        if (first or span.first) <= span.first and span.last <= (last or span.last)
        if not entry.season or in_season(span.first, span.last, entry.season)
    ]
    if not kept:
        shown = f"{min(span.first for span in spans)} to {max(span.last for span in spans)}"
        period = "season and window" if entry.season else "window"
        raise invalid_data(
            f"no scene of `{at[1]}` lies wholly in its {period}",
            f"Its {len(listed):,} scenes run from {shown}. A scene dated by its year shows the whole year.\n"
            'If the names of files were misread, say where their date is, as in `dates: "{year}_{month}"`.',
            (*at[:-1], "window"),
        )
    return kept


def _refuse_unread_dates(passes: list[Pass], at: KeyPath) -> None:
    """A window cannot choose among undated scenes of one place, so any taken after treatment would be let in."""
    undated = [scenes[0].name for scenes in passes if not scenes[0].span]
    if len({tuple(re.findall(r"[0-9](?:[-_.]?[0-9]){3,}", name)) for name in undated}) > 1:
        raise invalid_data(
            f"`{undated[0]}` and `{undated[1]}` seem to show one place on dates that cannot be read",
            DATE_HINT,
            at,
        )


def refuse_layers_as_dates(catalogue: Catalogue, at: KeyPath) -> None:
    """Lone bands of one ground and time may be age groups, depths or variables, whose median means nothing."""
    entry, seen = catalogue.entry, dict[object, Scene]()
    if entry.sensor or entry.dates == "none" or "composite" in entry.model_fields_set:
        return
    for scene in catalogue.scenes:
        raster, one_day = scene.rasters[0], scene.span and scene.span.first == scene.span.last
        if len(scene.bands) > 1 or raster.count > 1 or scene.step or one_day:
            continue
        unread_dates = () if scene.span else tuple(re.findall(r"[0-9]{6,}", raster.name))
        other = seen.setdefault((scene.span, unread_dates, raster.crs, raster.bounds), scene)
        if other is not scene and not same_pixels(other, scene):
            raise invalid_data(
                f"`{other.rasters[0].name}` and `{raster.name}` differ, but show the same ground "
                f"{f'in {scene.span}' if scene.span else 'with no date'}",
                "If they are different layers, narrow `scenes`, or list them in `bands` as their paths spell them.\n"
                "To combine them, write `dates: none`, and a `composite`: `median` for repeats, `sum` for parts.",
                at,
            )


def _mask(entry: Imagery, listed: list[ListedScene], present: list[str], at: KeyPath) -> str | None:
    """The sensor's mask is dropped where it removes no cloud, or a stacked file was declared without its bands."""
    absent = [band for band in entry.mask_bands if band not in present]
    if not absent or not entry.preset:
        return entry.effective_mask
    if entry.preset.mask_optional or (entry.bands and all(scene.file for scene in listed)):
        return None
    raise invalid_data(
        f"the scenes have no `{absent[0]}` band, with which `{entry.sensor}` masks clouds",
        "Add its files, or write your own `mask`. If the clouds are already gone, write `mask: false`.",
        at,
    )


def _visible(entry: Imagery, present: list[str], hidden: Sequence[str]) -> tuple[str, ...]:
    if entry.bands:
        return tuple(band for band in map(entry.band_name, entry.bands) if band not in hidden)
    usual = [band for band in entry.effective_bands or () if band in present]
    return tuple(band for band in usual or present if band not in hidden)
