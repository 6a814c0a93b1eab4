"""Zonal statistics over polygons, tile by tile, with the exact share of each pixel that a polygon covers."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

import numpy as np

from studyspec.imagery.cache import Arrays
from studyspec.imagery.pixels import histograms
from studyspec.imagery.pixels.channels import Channel
from studyspec.imagery.pixels.chunks import Chunk, Tiles, find_tiles, positions_by_group
from studyspec.imagery.pixels.composite import Compositor, compose_weights
from studyspec.imagery.pixels.coverage import ONE, Spans, cover
from studyspec.imagery.pixels.measures import DirectMeasure, channels_of
from studyspec.imagery.pixels.neighbourhoods import in_large_patches, patch_areas
from studyspec.imagery.pixels.overlay import overlay
from studyspec.imagery.pixels.reducers import Runs, ZonalSums, finish, tally
from studyspec.imagery.pixels.stored import scenes_under
from studyspec.imagery.sources.interface import Box, OpenRasters
from studyspec.spec.syntax import Variable
from studyspec.threads import in_threads

Found = TypeVar("Found")

GROUP_PIXELS = 2**21
"""The pixels of polygons that are tallied together. Where polygons overlap, a tile may have many times its own."""
CELL = (64, 256)
"""Sums are taken within cells of this size and then across them, so that no file's layout changes their rounding."""


def measure_zones(
    chunk: Chunk, measures: Sequence[DirectMeasure], rasters: OpenRasters, advance: Callable[[int], None]
) -> list[Arrays]:
    """For each measure, `values` and the `usable` share: of each case if it has columns, and else of each polygon."""
    area = np.where(chunk.rings.area > 0, chunk.rings.area, 1)
    units = [chunk.cases.footprint if measure.columns else np.arange(len(area)) for measure in measures]
    answers = (_from_histograms if any(one.by_histogram for one in measures) else _from_pixels)(
        chunk, measures, rasters, advance
    ) or [{"values": np.full(len(own), np.nan), "usable": np.zeros(len(own))} for own in units]
    return [
        {"values": answer["values"], "usable": (answer["usable"] / area[own]).round(6).clip(max=1)}
        for answer, own in zip(answers, units, strict=True)
    ]


def _in_each_tile(
    chunk: Chunk,
    tiles: Tiles,
    work: Callable[[Box, bool, Iterable[Spans]], list[Found]],
    advance: Callable[[int], None],
) -> list[Found]:
    """``work`` gets a tile's box, whether it is picked, and its spans in groups that have one view each."""
    parts_of, rings, lattice = positions_by_group(tiles.tile), chunk.rings, chunk.grid.lattice
    last_tile = np.zeros(len(chunk.boxes), int)
    last_tile[tiles.unit] = tiles.tile
    ending = np.bincount(last_tile, minlength=len(parts_of))

    def in_tile(tile: int) -> list[Found]:
        box, parts = tuple(tiles.boxes[tile].tolist()), parts_of[tile]
        size = np.cumsum(tiles.parts[parts, 2:].prod(axis=1)) // GROUP_PIXELS
        groups = positions_by_group(chunk.view_of[tiles.unit[parts]] * (size[-1] + 1) + size)
        covers = (
            cover(rings, tiles.unit[parts[group]], tiles.parts[parts[group]], box, chunk.grid.shrunk(CELL))
            for group in groups
        )
        seen = any(
            any(part) for view in chunk.views for part in scenes_under(view, lattice, chunk.grid.fine(box))
        )
        found = work(box, tiles.picked[tile], (own for own in covers if len(own.parts))) if seen else []
        advance(int(ending[tile]))
        return found

    return [result for results in in_threads(in_tile, range(len(parts_of))) for result in results]


def _from_pixels(
    chunk: Chunk, measures: Sequence[DirectMeasure], rasters: OpenRasters, advance: Callable[[int], None]
) -> list[Arrays]:
    work = partial(_tally_tile, chunk, measures, rasters)
    if not (found := _in_each_tile(chunk, find_tiles(chunk, held=False), work, advance)):
        return []
    parts = np.concatenate([parts for parts, _ in found])
    order, size = np.lexsort(parts.T[::-1]), len(chunk.boxes)
    answers: list[Arrays] = []
    for index, measure in enumerate(measures):
        joined = ZonalSums.joined([tallies[index] for _, tallies in found], order)
        values, usable = finish(joined, parts[order, 0], size, measure.reduce, chunk.composite)
        answers.append({"values": values, "usable": usable})
    return answers


def _from_histograms(
    chunk: Chunk, measures: Sequence[DirectMeasure], rasters: OpenRasters, advance: Callable[[int], None]
) -> list[Arrays]:
    factored = [histograms.Factored.of(measure) for measure in measures]
    whole = any(measure.within_unit for measure in measures)
    tiles = Tiles.one_for_each(chunk) if whole else find_tiles(chunk, held=False)
    if not (counts := _in_each_tile(chunk, tiles, partial(_count_tile, chunk, factored, rasters), advance)):
        return []
    shape = len(chunk.boxes), len(chunk.views[0].slices)
    return list(histograms.reduce_counts(factored, counts, shape, chunk.cases, chunk.composite))


def _count_tile(
    chunk: Chunk,
    measures: Sequence[histograms.Factored],
    rasters: OpenRasters,
    box: Box,
    picked: bool,
    covers: Iterable[Spans],
) -> list[histograms.Counts]:
    channels, lattice, found = channels_of([one.measure for one in measures]), chunk.grid.coarse, []
    compositor = Compositor(chunk.views, channels, chunk.grid, box, rasters)
    cut = {index: own.around for index, own in enumerate(channels) if own.around and own.around.within_unit}
    whole = cache(lambda: histograms.classify(measures, channels, compositor.whole()))
    weights = cache(lambda: _weights(chunk, box, rasters) if chunk.weights else lattice.areas(box).ravel())
    # Areas are multiples of a power of two, so that their sums are exact in any order.
    step = 2.0 ** math.ceil(2 * math.log2(lattice.nominal)) / ONE
    for spans in covers:
        by_span, by_pixel = (np.ones(len(spans.share)), None) if chunk.overlaid else (spans.share, weights())
        if by_pixel is not None and not chunk.weights and len(by_pixel) == box[2]:
            by_span, by_pixel = (spans.share * (by_pixel / step)[spans.pixel // box[3]]).round() * step, None
        if not (picked or cut or chunk.overlaid):
            found.append(histograms.count(whole(), spans, by_span, by_pixel))
            continue
        pixels = spans.pixels()
        image = compositor.at(chunk.view_of[spans.parts[0, 0]], pixels[:, None])
        for index, around in cut.items():
            layer, shares = np.zeros(box[2:], image.dtype), np.zeros(box[2:])
            shares.put(pixels, spans.share.repeat(spans.length))
            for own in image[:, index, :, 0]:
                layer.put(pixels, own)
                own[:] = in_large_patches(layer, shares * patch_areas(lattice, box), around).take(pixels)
        if chunk.overlaid:
            by_pixel = overlay(chunk, box, spans, rasters)
        elif by_pixel is not None:
            by_pixel = by_pixel[pixels]
        classified = histograms.classify(measures, channels, image)
        found.append(histograms.count(classified, replace(spans, pixel=spans.placed), by_span, by_pixel))
    return found


def _tally_tile(
    chunk: Chunk,
    measures: Sequence[DirectMeasure],
    rasters: OpenRasters,
    box: Box,
    picked: bool,
    covers: Iterable[Spans],
) -> list[tuple[np.ndarray, list[ZonalSums]]]:
    """The tile is read only once a polygon turns out to cover some of it."""
    alike: dict[str, list[int]] = {}
    for index, measure in enumerate(measures):
        alike.setdefault(measure.reduce, []).append(index)
    channels, found = channels_of(measures), []
    compositor = Compositor(chunk.views, channels, chunk.grid, box, rasters)
    weights = cache(lambda: _weights(chunk, box, rasters))

    def values_in(image: np.ndarray) -> dict[str, np.ndarray]:
        return {how: _values([measures[i] for i in own], channels, image) for how, own in alike.items()}

    whole = cache(lambda: values_in(compositor.whole()))
    for spans in covers:
        parts, plain = spans.parts, _runs(spans)
        if chunk.overlaid:
            each = overlay(chunk, box, spans, rasters)
        else:
            each = plain.cover if (by_pixel := weights()) is None else plain.cover * by_pixel[plain.pixels]
        if picked:
            values = values_in(compositor.at(chunk.view_of[parts[0, 0]], plain.pixels[:, None]))
            plain = replace(plain, pixels=np.arange(len(plain.pixels)))
        else:
            values = whole()
        weighted = replace(plain, weights=each)
        tallies: dict[int, ZonalSums] = {}
        for how, own in alike.items():
            runs = plain if how == "sum" and not chunk.weights else weighted  # a count is not by area
            tallies |= zip(own, tally(values[how], runs, how).split(len(own)), strict=True)
        found.append((parts, [tallies[index] for index in range(len(measures))]))
    return found


def _values(measures: list[DirectMeasure], channels: list[Channel], image: np.ndarray) -> np.ndarray:
    """(measures × slices, pixels). Where the measures are the bands themselves, the image need not be copied."""
    bands = image.reshape(*image.shape[:2], -1).swapaxes(0, 1)
    if [isinstance(one.tree, Variable) and one.channels[0] for one in measures] == channels:
        return bands.reshape(-1, bands.shape[2])
    by_channel = dict(zip(channels, bands, strict=True))
    return np.concatenate([measure.per_pixel(by_channel) for measure in measures])


def _weights(chunk: Chunk, box: Box, rasters: OpenRasters) -> np.ndarray | None:
    """What each pixel of a tile counts for: its weight, or else its area where areas differ."""
    if chunk.weights:
        return compose_weights(chunk.weights, chunk.grid, box, rasters).ravel()
    areas = chunk.grid.coarse.row_areas(box[0], box[2])
    return None if areas is None else areas.repeat(box[3])


def _runs(spans: Spans) -> Runs:
    placed, shares = spans.placed, spans.share.repeat(spans.length)
    apart = np.r_[True, spans.pixel[1:] != (spans.pixel + spans.length)[:-1]]
    apart[spans.starts] = True
    return Runs(placed[spans.starts], placed[apart], spans.pixels(), shares, shares)
