"""One sweep over the scenes, for all the measures that share footprints. What the cache has is not read again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from studyspec import progress
from studyspec.errors import invalid_data
from studyspec.imagery import cache
from studyspec.imagery.cache import Arrays
from studyspec.imagery.execution.selection import SceneSelection
from studyspec.imagery.execution.workers import in_zones, measure_chunk, measure_chunks
from studyspec.imagery.pixels.channels import Channel
from studyspec.imagery.pixels.chunks import (
    Cases,
    Chunk,
    Weights,
    cut_into_chunks,
    positions_by_group,
    ragged_range,
)
from studyspec.imagery.pixels.footprints import Footprints, NativeGrids
from studyspec.imagery.pixels.measures import EncodedMeasure, Measure, channels_of
from studyspec.imagery.sources.interface import RasterHeader
from studyspec.imagery.sources.scenes import Scene
from studyspec.threads import in_threads


class WeightLayer(NamedTuple):
    selection: SceneSelection
    channel: Channel
    grids: list[NativeGrids]
    """Of each of its views."""
    overlaid: bool
    """It is read on its own pixels, and shared out by area among those that are measured."""
    per: float | None
    """For a density, the square metres that it is given for."""


@dataclass(frozen=True)
class Job:
    selection: SceneSelection
    footprints: Footprints
    weights: WeightLayer | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(rows,) for each of the measures' ``columns``."""


@dataclass
class UsedScenes:
    """The scenes that a run has used, and the identity of each of their files."""

    identities: dict[str, str] = field(default_factory=dict)
    scenes: set[Scene] = field(default_factory=set)

    def enter(self, chunks: Sequence[Chunk]) -> Mapping[str, str]:
        scenes = {scene for chunk in chunks for scene in chunk.scenes}
        rasters = {raster.location: raster for scene in scenes for raster in scene.rasters}
        new = [raster for location, raster in rasters.items() if location not in self.identities]
        found = in_threads(RasterHeader.identity, new, any(raster.remote for raster in new))
        self.identities |= zip((raster.location for raster in new), found, strict=True)
        self.scenes |= scenes
        return self.identities


def _chunks(
    job: Job, rows: np.ndarray, measures: Sequence[Measure] = ()
) -> Iterator[tuple[np.ndarray, np.ndarray, Chunk]]:
    """Each chunk, with its positions among ``rows`` and the footprint that each of those has in it."""
    selection, footprints = job.selection, job.footprints
    site, held = selection.sites.of_row[rows], not in_zones(footprints.outlines, measures)
    margin = _margin(
        channels_of(measures), float(footprints.pixel_area.min(where=footprints.choice >= 0, initial=np.inf))
    )
    grid = np.where(site >= 0, footprints.choice[site], -1)
    group = grid
    if layer := job.weights:
        weight_view = layer.selection.view_of_row[rows]
        weight_grid = np.zeros(len(rows), int)
        for seeing in positions_by_group(weight_view) if layer.overlaid else ():
            weight_grid[seeing] = layer.grids[weight_view[seeing[0]]].choice[site[seeing]]
        group = (grid * (weight_grid.max() + 1) + weight_grid) * (weight_view.max() + 1) + weight_view
    placed = np.flatnonzero(grid >= 0)
    for members in positions_by_group(group[placed]):
        members = placed[members]
        own, weights = footprints.grids[grid[members[0]]], None
        hidden = selection.hidden_on(own.lattice)
        views = [replace(view, hidden=hidden) for view in selection.views]
        if layer:
            other, number = layer.selection, weight_view[members[0]]
            lattice = layer.grids[number].lattices[weight_grid[members[0]]] if layer.overlaid else None
            view = replace(other.views[number], hidden=other.hidden_on(lattice or own.lattice))
            weights = Weights(view, layer.channel, lattice, layer.per)
        pairs = site[members].astype(np.int64) * len(views) + selection.view_of_row[rows[members]]
        pairs, of_member = np.unique(pairs, return_inverse=True)
        sites, view_of = np.divmod(pairs, len(views))
        outlines = None if footprints.outlines is None else footprints.outlines[sites]
        cut = list(
            cut_into_chunks(own, views, view_of, weights, footprints.boxes[sites], outlines, margin, held)
        )
        chunk_of, position = np.empty((2, len(pairs)), int)
        for number, (chosen, _) in enumerate(cut):
            chunk_of[chosen], position[chosen] = number, np.arange(len(chosen))
        for (_, chunk), within in zip(cut, positions_by_group(chunk_of[of_member]), strict=True):
            if any(view.scenes for view in chunk.views):
                yield members[within], position[of_member[within]], chunk


def chunks_of(job: Job) -> list[Chunk]:
    """Those that hold every row's footprint."""
    return [chunk for *_, chunk in _chunks(job, _heads(job, np.s_[:])[:-1])]


def _margin(channels: Sequence[Channel], pixel_area: float) -> int:
    """Pixels beyond a footprint that may be read, with room for its far end to have smaller pixels."""
    around = [channel.around for channel in channels if channel.around]
    reach = (1 + 4 * int(own.least / pixel_area + 1) + _margin(own.of.channels, pixel_area) for own in around)
    return max(reach, default=0)


def _heads(job: Job, rows: np.ndarray | slice) -> np.ndarray:
    """Where a run of rows with the same pixels starts, as each unit of a panel does; and the end of the last."""
    selections = [job.selection, *(job.weights[:1] if job.weights else ())]
    keys = [key[rows] for key in (job.selection.sites.of_row, *(own.view_of_row for own in selections))]
    return np.flatnonzero(np.r_[True, np.logical_or.reduce([key[1:] != key[:-1] for key in keys]), True])


def run_job(
    job: Job,
    measures: Sequence[Measure],
    used: UsedScenes,
    scheduler: str | None,
    rows: np.ndarray | None = None,
) -> list[Arrays]:
    """For each measure, the `values` and the `usable` share of ``rows``, or of all. Each chunk is cached."""
    heads = _heads(job, np.s_[:] if rows is None else rows)
    size, chunks = heads[-1], list(_chunks(job, heads[:-1] if rows is None else rows[heads[:-1]], measures))
    identities = used.enter([chunk for *_, chunk in chunks])
    if not chunks and rows is None and not job.selection.incomplete.astype(bool).all():
        name = job.selection.catalogue.name
        hint = "Check the scenes' extent and dates, and the coordinates and `crs` of the units."
        raise invalid_data(f"no scene of `{name}` covers any unit", hint, ("imagery", name, "scenes"))
    # A large panel is mostly wholly usable, so the shares are only written out once one is below 1.
    whole = sum((heads[runs + 1] - heads[runs]).sum() for runs, *_ in chunks) == size
    results = [
        {"values": np.full(size, np.nan), "usable": np.broadcast_to(1.0, size) if whole else np.zeros(size)}
        for _ in measures
    ]

    @lru_cache(maxsize=1)
    def members(number: int) -> tuple[np.ndarray, np.ndarray]:
        """A chunk's positions among the rows, and the footprint of each."""
        runs, within, _ = chunks[number]
        run, step = ragged_range(heads[runs + 1] - heads[runs])
        return heads[runs][run] + step, within.astype(np.int32)[run]

    def keep(number: int, index: int, answer: Arrays) -> None:
        own, footprint = members(number)
        within = np.s_[:] if measures[index].columns else footprint
        result, values = results[index], answer["values"]
        if values.ndim > result["values"].ndim:
            result["values"] = np.full((size, values.shape[1]), np.nan, values.dtype)
        result["values"][own] = values[within]
        if not whole or answer["usable"].min() < 1:
            result["usable"] = np.require(result["usable"], requirements="W")
            result["usable"][own] = answer["usable"][within]

    pending: list[tuple[int, dict[int, str]]] = []
    names = {name for measure in measures for name in measure.columns}
    for number, (runs, within, chunk) in enumerate(chunks):
        if names:
            own, footprint = members(number)
            columns = {name: job.columns[name][own if rows is None else rows[own]] for name in names}
            chunks[number] = runs, within, (chunk := replace(chunk, cases=Cases(footprint, columns)))
        chunk_key, missing = chunk.key(identities), {}
        for index, measure in enumerate(measures):
            if (answer := cache.load(key := _key(chunk_key, measure, chunk.cases))) is None:
                missing[index] = key
            else:
                keep(number, index, answer)
        if missing:
            pending.append((number, missing))
    tasks = [(chunks[number][2], [measures[index] for index in missing]) for number, missing in pending]
    if tasks:
        total = sum(len(chunk.boxes) for chunk, _ in tasks)
        with progress.step(f"Reading {job.selection.catalogue.name}", total) as advance:
            for task, answers in measure_chunks(tasks, scheduler, advance):
                number, missing = pending[task]
                for (index, key), answer in zip(missing.items(), answers, strict=True):
                    cache.store(key, answer)
                    keep(number, index, answer)
    return list(results)


def _key(chunk_key: str, measure: Measure, cases: Cases) -> str:
    own = [cases.footprint, *(cases.columns[name] for name in measure.columns)] if measure.columns else []
    return cache.digest(chunk_key, measure, *own)


def cut_patches(
    job: Job, channels: tuple[Channel, ...], rows: np.ndarray, used: UsedScenes
) -> list[np.ndarray]:
    """The patch (slices, bands, height, width) of each row; one pixel of NaN where no scene is near."""
    measure, chunks = EncodedMeasure(channels, "patches"), list(_chunks(job, rows))
    identities = used.enter([chunk for *_, chunk in chunks])
    slices = len(job.selection.views[0].slices) if job.selection.entry.composite != "least-cloudy" else 1
    patches = [np.full((slices, len(channels), 1, 1), np.nan, np.float32)] * len(rows)
    for positions, within, chunk in chunks:

        def read(chunk: Chunk = chunk) -> Arrays:
            cut = measure_chunk((chunk, [measure]))[0]["values"]
            return {
                "pixels": np.concatenate([p.ravel() for p in cut]),
                "shapes": np.array([p.shape for p in cut]),
            }

        kept = cache.remembered(cache.digest(chunk.key(identities), measure), read)
        flat = np.split(kept["pixels"], np.cumsum(kept["shapes"].prod(axis=1))[:-1])
        for position, index in zip(positions, within, strict=True):
            patches[position] = flat[index].reshape(kept["shapes"][index])
    return patches
