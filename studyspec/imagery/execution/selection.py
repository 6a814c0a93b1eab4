"""The scenes of one entry of `imagery`, and which of them go into each row's composite."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from studyspec.data.places import Places
from studyspec.data.sample import InputFile, Sample
from studyspec.data.shapes import (
    WGS84,
    buffer_on_ground,
    metres_per_degree,
    project_points,
    project_shapes,
    with_turns,
    world_width,
)
from studyspec.data.sites import Sites
from studyspec.data.timing import Dates
from studyspec.errors import StudyError, invalid_data, invalid_study, suspect_coordinates
from studyspec.imagery.archives.source import refuse_later_years
from studyspec.imagery.execution.gaps import Record
from studyspec.imagery.execution.rates import holds_rates, refuse_mixed_units, refuse_summed_rates
from studyspec.imagery.execution.totals import LONGEST_CUT, Series, refuse_rivals
from studyspec.imagery.pixels.channels import bands_among, over_pixels
from studyspec.imagery.pixels.footprints import NativeGrids, alike_in_size, family, find_native
from studyspec.imagery.pixels.lattice import Lattice
from studyspec.imagery.readings import NO_WINDOW
from studyspec.imagery.sources.catalogue import DATE_HINT, Catalogue, open_catalogue, refuse_layers_as_dates
from studyspec.imagery.sources.interface import ChipBoxes, RasterHeader, SceneQuery
from studyspec.imagery.sources.listing import list_scenes
from studyspec.imagery.sources.long_steps import with_whole_steps
from studyspec.imagery.sources.scenes import Scene, View
from studyspec.imagery.windows import cut, days_into, refuse_unclear_periods, row_windows
from studyspec.spec.bands import band_uses
from studyspec.spec.imagery import CURVES, Imagery
from studyspec.spec.plan import Plan


@dataclass(frozen=True)
class SceneSelection:
    catalogue: Catalogue
    sites: Sites
    views: list[View]
    view_of_row: np.ndarray
    shown: Dates
    """The days of the scenes that each row sees; for an undated layer, its window."""
    incomplete: np.ndarray
    """Why each row's scenes do not cover its window; empty where they do, or need not."""
    partly: str
    """What a continuous series lacks of every row's window, where that is much."""
    hidden: np.ndarray | None
    """The shapes of `footprint`, in degrees."""
    inputs: tuple[InputFile, ...]
    chips: ChipBoxes | None = None

    @property
    def entry(self) -> Imagery:
        return self.catalogue.entry

    @property
    def single_pixels(self) -> bool:
        """Whether the units are points without a patch, each of which takes the pixel that it lies in."""
        return self.sites.places.polygons is None and not self.entry.patch

    @cached_property
    def rasters(self) -> list[RasterHeader]:
        """The finest file of each scene."""
        return [
            min(scene.rasters, key=lambda file: Lattice.of(file).nominal) for scene in self.catalogue.scenes
        ]

    @cached_property
    def native(self) -> NativeGrids:
        return find_native(self.rasters, self.sites.places)

    @cached_property
    def several_grids(self) -> bool:
        """Whether its bands, or its scenes, lie on more than one lattice."""
        files = {
            (own.crs, own.transform, own.shape): own
            for scene in self.catalogue.scenes
            for own in scene.rasters
        }
        return not self.chips and len(set(map(family, files.values()))) > 1

    def sizes_differ(self, band: str, within_a_row: bool = True) -> bool:
        """Whether a band's pixels differ in size among the files that one row sees, or else among all."""

        def differ(scenes: list[Scene]) -> bool:
            return not alike_in_size(scene.bands[band].raster for scene in scenes)

        anywhere = self.several_grids and differ(self.catalogue.scenes)
        return anywhere and (not within_a_row or any(differ(view.scenes) for view in self.views))

    def own_grids(self, bands: Collection[str]) -> list[NativeGrids]:
        """For each view, the pixels of the finest of these bands. Other bands and other dates may be finer still."""
        if not self.several_grids:
            return [self.native] * len(self.views)
        files = {
            scene: min(
                (scene.bands[band].raster for band in bands), key=lambda file: Lattice.of(file).nominal
            )
            for scene in self.catalogue.scenes
        }
        families = {scene: family(file) for scene, file in files.items()}
        keys = [frozenset(families[scene] for scene in view.scenes) for view in self.views]
        found = dict.fromkeys([frozenset(), frozenset(map(family, self.rasters))], self.native)
        for key in set(keys) - found.keys():
            found[key] = find_native([files[own] for own in files if families[own] in key], self.sites.places)
        return [found[key] for key in keys]

    def hidden_on(self, lattice: Lattice) -> tuple[shapely.Geometry, ...]:
        if self.hidden is None:
            return ()
        shapes = lattice.outlines(self.hidden, WGS84)
        shapes = shapes[~shapely.is_missing(shapes)]
        width = world_width(lattice.crs)
        return tuple(with_turns(shapes, width / lattice.width) if width else shapes)


def select_scenes(plan: Plan, sample: Sample, located: Callable[[], Sites], name: str) -> SceneSelection:
    """``located`` gives the rows' own places, which are not asked for where the source places the rows itself."""
    entry, windows = plan.study.imagery[name], row_windows(plan, sample, name)
    days = (windows.first.min().item(), windows.last.max().item()) if windows else (None, None)
    if windows and entry.window_columns:
        margin = np.timedelta64(LONGEST_CUT * entry.prorated, "D")
        days = ((np.nanmin(windows.first) - margin).item(), (np.nanmax(windows.last) + margin).item())
    at, bands = ("imagery", name, "scenes"), [band for band, _ in band_uses(plan, name)]
    on_ground = any(
        node.direct.on_ground for node in plan.nodes.values() if node.direct and node.imagery == name
    )
    query = SceneQuery(
        entry,
        plan.study.folder,
        at,
        days,
        lambda: _around(plan, located().places),
        bands,
        sample.table,
        on_ground,
    )
    listing = list_scenes(entry.named_scenes, query)
    if listing.place_rows and entry.footprint:
        message = (
            f"`footprint` is ground on a map, but the scenes of `{name}` are matched to units by identifier"
        )
        raise invalid_study(message, at=("imagery", name, "footprint"))
    if not listing.chips:
        listing = replace(listing, scenes=with_whole_steps(listing.scenes, query))
        refuse_unclear_periods(plan, sample, name, (scene.span for scene in listing.scenes))
    sites = listing.place_rows(sample) if listing.place_rows else located()
    catalogue = open_catalogue(plan, name, listing, query, sample.table.columns)
    refuse_later_years(plan, sample, name, catalogue.columns)
    if not listing.chips:
        refuse_mixed_units(catalogue)
        refuse_summed_rates(plan, catalogue)
    measured = any(
        (node.direct and node.imagery == name) or (node.measure and node.measure.weights == name)
        for node in plan.nodes.values()
        if node.reads_pixels
    )
    views, view_of_row, shown, incomplete, partly = _views(
        catalogue, None if listing.chips else windows, len(sample), measured
    )
    refuse_layers_as_dates(catalogue, at)
    if listing.chips and windows:  # which say what time the chips show, and choose nothing
        shown = windows
    hidden, inputs = None, catalogue.inputs
    if entry.footprint:
        from studyspec.data.layers import read_layer

        layer = read_layer(entry.footprint, plan.study.folder, ("imagery", name, "footprint"))
        hidden = (
            buffer_on_ground(layer.shapes, entry.footprint.buffer) if entry.footprint.buffer else layer.shapes
        )
        inputs = (*inputs, layer.file)
    selection = SceneSelection(
        catalogue, sites, views, view_of_row, shown, incomplete, partly, hidden, inputs, listing.chips
    )
    if not selection.native.covered.any():
        _refuse_swapped(selection)
    return selection


def _refuse_swapped(selection: SceneSelection) -> None:
    places = selection.sites.places
    swapped = places.xy[:, ::-1]
    lonlat = np.nan_to_num(project_points(swapped, places.crs, WGS84))
    if (inside := find_native(selection.rasters, Places(lonlat, swapped, places.crs)).covered).mean() > 0.5:
        message = (
            f"no unit is inside the scenes of `{selection.catalogue.name}`, "
            f"but {inside.mean():.0%} would be with x and y swapped"
        )
        hint = "`x` is the longitude or easting, and `y` the latitude or northing."
        raise StudyError([suspect_coordinates(message, hint)])


def _largest_pixel(entry: Imagery) -> float:
    """Metres. A pixel of unknown size is taken to be a kilometre."""
    sizes = (
        [band.resolution or entry.preset.resolution for band in entry.preset.bands] if entry.preset else []
    )
    return entry.resolution or max(sizes, default=1000)


def _around(plan: Plan, places: Places) -> list[list[float]]:
    """Boxes of degrees that hold every footprint."""
    entries = plan.study.imagery.values()
    sides = [entry.patch.metres(_largest_pixel(entry)) or 0 for entry in entries if entry.patch]
    margin = (0.75 * max(sides, default=0) + 1000) / metres_per_degree(places.lonlat[:, 1].clip(-89, 89))
    centres = places.lonlat
    if places.shapes is not None:
        bounds = np.nan_to_num(shapely.bounds(project_shapes(places.shapes, places.crs, WGS84)))
        centres, margin = (bounds[:, :2] + bounds[:, 2:]) / 2, margin + (bounds[:, 2:] - bounds[:, :2]) / 2
    return search_boxes(centres, margin)


def search_boxes(lonlat: np.ndarray, margin: np.ndarray) -> list[list[float]]:
    """Boxes around the units, rounded outward to a tenth of a degree, none of which crosses 180°.

    ``margin`` is (n, 2) degrees. Units far apart get boxes of their own, so the land between is not searched.
    """
    low, high = np.floor((lonlat - margin) * 10) / 10, np.ceil((lonlat + margin) * 10) / 10
    cells, cell = np.unique(np.floor(lonlat / 5) @ [1, 1j], return_inverse=True)
    boxes = []
    for index in range(len(cells)):
        (west, south), (east, north) = low[cell == index].min(axis=0), high[cell == index].max(axis=0)
        for turn in (0, -360, 360):
            if west + turn < 180 and east + turn > -180:
                box = np.clip([west + turn, south, east + turn, north], [-180, -90] * 2, [180, 90] * 2)
                boxes.append(box.round(1).tolist())
    return boxes


class _Recipe(NamedTuple):
    """What differs between the views of an entry, with the dates by their positions."""

    slices: tuple[tuple[int, ...], ...]
    shares: tuple[float, ...]
    days: tuple[tuple[float, float], ...]
    length: float


def _views(
    catalogue: Catalogue, windows: Dates | None, size: int, measured: bool
) -> tuple[list[View], np.ndarray, Dates, np.ndarray, str]:
    """Rows whose windows hold the same scenes share a view. Views are in the order of time.

    A row that is ``measured`` directly needs as much of a continuous series as the others have. An encoder does not.
    """
    entry, passes = catalogue.entry, catalogue.passes
    mask = over_pixels(catalogue.mask, catalogue.columns) if catalogue.mask else None
    stored = {band.raster.dtype for scene in catalogue.scenes for band in scene.bands.values()}
    separate = entry.composite in ("stack", "least-cloudy")
    names = {name: entry.band_name(name) for name in bands_among(catalogue.mask, catalogue.columns)}
    blank = View((), entry.composite, np.result_type(np.float32, *stored).name, mask, names)
    never = np.full(1, "NaT", "datetime64[D]")
    windows = windows or Dates(never, never)
    _, examples, window = np.unique(
        windows.first.astype(np.int64) + 1j * windows.last.astype(np.int64),
        return_index=True,
        return_inverse=True,
    )
    spans = [scenes[0].span for scenes in passes]
    first, last = (
        np.array([span and getattr(span, end) for span in spans], "M8[D]") for end in ("first", "last")
    )
    if not all(spans) and (
        len(examples) > 1 or entry.slices > 1 or entry.season or entry.composite in CURVES
    ):
        raise invalid_data(
            f"the scenes of `{catalogue.name}` have no dates, so they cannot be chosen by time",
            DATE_HINT,
            ("imagery", catalogue.name, "scenes"),
        )
    numbers: dict[_Recipe, int] = {}
    view_of_window, shown, incomplete, series = [], [], [], None
    if entry.composite == "sum" and any(spans):
        at = ("imagery", catalogue.name, "scenes")
        if not all(spans):
            raise invalid_data(f"`{passes[spans.index(None)][0].name}` has no date", DATE_HINT, at)
        refuse_rivals(passes, at)
        series = Series.of_steps(passes, first, last) or Series.of(first, last)
    elif entry.composite == "integral" and holds_rates(catalogue) and not any(own[0].step for own in passes):
        steps = Series.of(first, last)  # a mean rate holds until the next, as an amount does in a total
        first, last = steps.first, steps.last
    clouded = entry.preset and entry.preset.mask  # its dates come as the weather allows
    record = Record.of(passes, first, last) if measured and not (series or separate or clouded) else None
    starts, ends = windows.first[examples], windows.last[examples]
    dated = np.flatnonzero(~np.isnat(starts) | (not entry.window_columns))
    short, partly = np.full(len(starts), "", object), ""
    if record and len(dated) and entry.composite not in CURVES:
        short[dated], partly = record.shortfalls(starts[dated], ends[dated], entry)
    for start, end, lacks in zip(starts, ends, short, strict=True):
        inside = np.flatnonzero(~(first < start) & ~(last > end))
        reason, shares, days, length = "", tuple[float, ...](), tuple[tuple[float, float], ...](), 0.0
        if undated := bool(entry.window_columns and np.isnat(start)):
            inside, reason = inside[:0], NO_WINDOW
        elif series and entry.prorated:
            inside, reason, shares = series.prorate(start, end)
        elif series:
            inside, reason = series.cover(start, end, entry.season)
        elif entry.composite in CURVES:
            at = ("imagery", catalogue.name, "window")
            days, length = days_into(first[inside], last[inside], start, end, entry.season, at)
        elif lacks and len(inside):
            inside, reason = inside[:0], lacks
        incomplete.append(reason)
        if separate:
            slices = [[index] for index in inside] or [[]]
        elif undated:
            slices = [[]] * entry.slices
        elif entry.slices > 1:
            middle = first[inside] + (last[inside] - first[inside]) // 2
            parts = np.array(cut(start.item(), end.item(), entry.slices), "M8[D]")
            slices = [list(inside[(middle >= low) & (middle <= high)]) for low, high in parts]
        else:
            slices = [list(inside)]
        recipe = _Recipe(tuple(tuple(map(int, part)) for part in slices), shares, days, length)
        view_of_window.append(numbers.setdefault(recipe, len(numbers)))
        shown.append(
            (first[inside].min(), last[inside].max()) if all(spans) and len(inside) else (start, end)
        )
    if not any(any(recipe.slices) for recipe in numbers) and not any(incomplete):
        raise invalid_data(
            f"no scene of `{catalogue.name}` lies wholly in any row's window",
            "A scene dated by its year shows the whole year, and a period written as a date is that one day, "
            "unless `data.period` or `data.dated_by` says otherwise.",
            ("imagery", catalogue.name, "window"),
        )
    views = [
        replace(
            blank,
            slices=tuple(tuple(passes[i] for i in part) for part in slices),
            shares=shares,
            days=days,
            length=length,
        )
        for slices, shares, days, length in numbers
    ]

    def by_row(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, size) if len(values) == 1 else values[window]

    seen = Dates(*map(by_row, np.array(shown, "M8[D]").T))
    return views, by_row(np.array(view_of_window)), seen, by_row(np.array(incomplete, object)), partly
