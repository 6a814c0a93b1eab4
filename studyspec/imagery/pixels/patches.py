"""Measuring whole boxes of pixels. Each tile is composited once, and its pixels are dealt out to the patches."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import compress

import numpy as np
import shapely

from studyspec.imagery.cache import Arrays
from studyspec.imagery.pixels.channels import Channel
from studyspec.imagery.pixels.chunks import Chunk, Tiles, find_tiles, positions_by_group, ragged_range
from studyspec.imagery.pixels.composite import Compositor, burn, compose_weights
from studyspec.imagery.pixels.measures import DirectMeasure, EncodedMeasure, Measure, channels_of
from studyspec.imagery.pixels.reducers import Runs, finish, tally
from studyspec.imagery.sources.interface import OpenRasters
from studyspec.threads import with_shared_inputs

BATCH_VALUES = 2**21
BATCH_TILES = 4

Column = list[tuple[int, np.ndarray]]
"""Each view in a tile, with its parts."""


def measure_patches(
    chunk: Chunk, measures: Sequence[Measure], rasters: OpenRasters, advance: Callable[[int], None]
) -> list[Arrays]:
    """For each measure, `values` and the `usable` share, with one row for each footprint."""
    tiles, channels = find_tiles(chunk), channels_of(measures)
    first_part = np.searchsorted(tiles.unit, np.arange(len(chunk.boxes) + 1))
    batches = list(_batches(chunk, tiles.tile[first_part[1:] - 1], len(channels)))
    needs = [np.unique(tiles.tile[first_part[start] : first_part[end]]).tolist() for start, end in batches]
    columns, corners = _lay_out(chunk, tiles)

    def load(tile: int) -> np.ndarray:
        return _image(chunk, channels, tiles, tile, columns.get(tile), rasters)

    def work(index: int, images: dict[int, np.ndarray]) -> list[Arrays]:
        start, end = batches[index]
        parts = np.arange(first_part[start], first_part[end])
        patches = _assemble(chunk.boxes, tiles, corners, parts, images)
        inside = None
        if chunk.outlines is not None:
            inside = _inside(chunk.outlines[start], chunk.boxes[start])
            patches[..., ~inside] = np.nan
        runs = cache(lambda: _runs(patches, chunk.weights is not None))
        results = [
            _direct(chunk, measure, patches, channels, runs())
            if isinstance(measure, DirectMeasure)
            else _encoded(chunk, measure, patches, channels, inside)
            for measure in measures
        ]
        advance(end - start)
        return results

    answers = with_shared_inputs(needs, load, work)
    return [
        {key: np.concatenate([answer[index][key] for answer in answers]) for key in answers[0][index]}
        for index in range(len(measures))
    ]


def _lay_out(chunk: Chunk, tiles: Tiles) -> tuple[dict[int, Column], np.ndarray]:
    """The image of a picked tile is a column of its parts. Those columns; and each part's corner in its image."""
    columns, view = {}, chunk.view_of[tiles.unit]
    corners = np.where(tiles.picked[tiles.tile, None], 0, tiles.parts[:, :2] - tiles.boxes[tiles.tile, :2])
    for tile, parts in compress(enumerate(positions_by_group(tiles.tile)), tiles.picked):
        groups = [parts[own] for own in positions_by_group(view[parts])]
        columns[tile] = [(int(view[group[0]]), group) for group in groups]
        heights = tiles.parts[(parts := np.concatenate(groups)), 2]
        corners[parts, 0] = np.cumsum(heights) - heights
    return columns, corners


def _image(
    chunk: Chunk,
    channels: list[Channel],
    tiles: Tiles,
    tile: int,
    column: Column | None,
    rasters: OpenRasters,
) -> np.ndarray:
    """(slices, channels, height, width) of a tile, or of its column of parts. Weights are a last channel."""
    box = tuple(tiles.boxes[tile].tolist())
    compositor = Compositor(chunk.views, channels, chunk.grid, box, rasters)
    if column:
        width = max(tiles.parts[parts, 3].max() for _, parts in column)
        pixels = {view: _pixels(tiles, parts, width) for view, parts in column}
        image = np.concatenate([compositor.at(view, own) for view, own in pixels.items()], axis=2)
    else:
        image = compositor.whole()
    if chunk.weights is None:
        return image
    weights = compose_weights(chunk.weights, chunk.grid, box, rasters)
    if column:
        weights = weights.take(np.vstack(list(pixels.values())))[None, None]
    return np.concatenate([image, weights.repeat(len(image), axis=0)], axis=1)


def _pixels(tiles: Tiles, parts: np.ndarray, width: int) -> np.ndarray:
    """(rows, width) positions in their tile of parts set one under another. A narrower part repeats its edge."""
    box, own = tiles.boxes[tiles.tile[parts[0]]], tiles.parts[parts]
    part, step = ragged_range(own[:, 2])
    starts = (own[part, 0] - box[0] + step) * box[3] + own[part, 1] - box[1]
    return starts[:, None] + np.minimum(np.arange(width), own[part, 3:] - 1)


def _batches(chunk: Chunk, last_tile: np.ndarray, depth: int) -> Iterator[tuple[int, int]]:
    """Runs of footprints that are measured together. Polygons differ in size, so each is on its own."""
    values = int(chunk.boxes[0, 2] * chunk.boxes[0, 3]) * depth * len(chunk.views[0].slices)
    size = 1 if chunk.outlines is not None else min(max(BATCH_VALUES // values, 1), 2**14)
    changes = np.flatnonzero(np.diff(last_tile, prepend=-1))[::BATCH_TILES].tolist()
    for first, end in zip(changes, [*changes[1:], len(last_tile)], strict=True):
        yield from ((start, min(start + size, end)) for start in range(first, end, size))


def _assemble(
    boxes: np.ndarray, tiles: Tiles, corners: np.ndarray, parts: np.ndarray, images: dict[int, np.ndarray]
) -> np.ndarray:
    """(batch, slices, channels, height, width)."""
    unit, tile, some = tiles.unit[parts], tiles.tile[parts], next(iter(images.values()))
    patches = np.empty((unit[-1] - unit[0] + 1, *some.shape[:2], *boxes[unit[0], 2:]), some.dtype)
    source = corners[parts]
    if patches.shape[3:] == (1, 1):
        for number, image in images.items():
            rows, columns = source[tile == number].T
            patches[tile == number, :, :, 0, 0] = np.moveaxis(image[:, :, rows, columns], 2, 0)
        return patches
    target = tiles.parts[parts, :2] - boxes[unit, :2]
    for patch, number, top, left, row, column, height, width in np.column_stack(
        [unit - unit[0], tile, source, target, tiles.parts[parts, 2:]]
    ).tolist():
        part = images[number][:, :, top : top + height, left : left + width]
        patches[patch, :, :, row : row + height, column : column + width] = part
    return patches


def _inside(outline: shapely.Geometry, box: np.ndarray) -> np.ndarray:
    inside = burn([outline], tuple(box.tolist()))
    return np.ones(box[2:], bool) if inside is None else inside


def _direct(
    chunk: Chunk, measure: DirectMeasure, patches: np.ndarray, channels: list[Channel], runs: Runs
) -> Arrays:
    batch, slices, _, height, width = patches.shape
    values = measure.per_pixel({channel: patches[:, :, index] for index, channel in enumerate(channels)})
    reduce = (
        "mean" if measure.reduce in ("median", "mode") and slices * height * width == 1 else measure.reduce
    )
    parts = tally(values.swapaxes(0, 1).reshape(slices, -1), runs, reduce)
    values, usable = finish(parts, np.arange(batch), batch, reduce, chunk.composite)
    return {"values": values, "usable": usable / (height * width)}


def _runs(patches: np.ndarray, weighted: bool) -> Runs:
    """Each patch is one part. Weights are the last channel."""
    last = patches[:, 0, -1]
    whole = np.ones(last.size)
    weights = last.astype(np.float64).ravel() if weighted else whole
    starts = np.arange(len(last)) * last[0].size
    return Runs(starts, starts, np.arange(last.size), whole, weights)


def _encoded(
    chunk: Chunk,
    measure: EncodedMeasure,
    patches: np.ndarray,
    channels: list[Channel],
    inside: np.ndarray | None,
) -> Arrays:
    chosen = [channels.index(channel) for channel in measure.channels]
    patches = patches[:, :, : len(chosen)] if chosen == list(range(len(chosen))) else patches[:, :, chosen]
    usable = np.isfinite(patches).all(axis=2).mean(axis=(2, 3)) / (1 if inside is None else inside.mean())
    if chunk.composite == "least-cloudy":
        clearest = np.s_[np.arange(len(patches))[:, None], usable.argmax(axis=1)[:, None]]
        patches, usable = patches[clearest], usable[clearest]
    if measure.encode:
        return {"values": measure.encode(patches), "usable": usable.mean(axis=1)}
    kept = np.empty(len(patches), object)
    for index, patch in enumerate(patches):
        kept[index] = patch.astype(np.float32)
    return {"values": kept, "usable": usable.mean(axis=1)}
