"""One box of pixels through time: masked, scaled, mosaicked, composited and coarsened, in that order."""

import threading
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import shapely
from rasterio.features import rasterize
from rasterio.transform import Affine

from studyspec.errors import invalid_data
from studyspec.imagery.pixels import composite_kernels as kernels
from studyspec.imagery.pixels import curves, neighbourhoods
from studyspec.imagery.pixels.channels import Channel
from studyspec.imagery.pixels.chunks import Weights
from studyspec.imagery.pixels.decoding import fills, refuse_doubtful_fill, scaling
from studyspec.imagery.pixels.footprints import PixelGrid
from studyspec.imagery.pixels.lattice import shares_of
from studyspec.imagery.pixels.stored import Placed, StoredPixels, read_stored, scenes_under
from studyspec.imagery.sources.interface import Box, OpenRasters
from studyspec.imagery.sources.scenes import Scene, View

_rasterizing = threading.Lock()
"""rasterio swaps the process's warning filters as it rasterizes, and two threads would undo each other's."""


class Compositor:
    """Composites of one box, in physical units. Its views differ only in their dates."""

    def __init__(
        self,
        views: Sequence[View],
        channels: Sequence[Channel],
        grid: PixelGrid,
        box: Box,
        rasters: OpenRasters,
    ) -> None:
        self.views, self.channels, self.grid, self.rasters = views, channels, grid, rasters
        self.box, self.fine = box, grid.fine(box)
        self._hidden = burn(views[0].hidden, self.fine) if views[0].hidden else None
        self._placed: Placed = {}
        self._kept: dict[Scene, StoredPixels | None] = {}

    def whole(self, missing: float = np.nan) -> np.ndarray:
        """(slices, channels, height, width) of the first view, with ``missing`` where nothing is usable."""
        if any(channel.around for channel in self.channels):
            return self._with_neighbours(self.views[0])
        return self._compose(self.views[0], self._read, self.fine[2:], self._hidden, missing)

    def at(self, view: int, pixels: np.ndarray) -> np.ndarray:
        """(slices, channels, *pixels.shape) at a 2-D array of positions in the flattened box.

        The scenes that a view shares with the one asked for before it are not read again.
        """
        if any(channel.around for channel in self.channels):
            image = self._with_neighbours(self.views[view])
            return image.reshape(*image.shape[:2], -1).take(pixels, axis=2)
        factor, (rows, columns) = self.grid.factor, np.divmod(pixels, self.box[3])
        within = np.arange(factor)[:, None, None] * self.fine[3] + np.arange(factor)
        fine = ((rows * self.fine[3] + columns) * factor)[:, None, :, None] + within
        flat, shape = fine.ravel(), (pixels.shape[0] * factor, pixels.shape[1] * factor)
        self._kept = {scene: self._kept[scene] for scene in self.views[view].scenes if scene in self._kept}

        def read(scene: Scene) -> StoredPixels | None:
            stored = self._kept[scene] if scene in self._kept else self._read(scene)
            if len(self.views) > 1:
                self._kept[scene] = stored
            return stored and stored.take(flat)

        hidden = None if self._hidden is None else self._hidden.take(flat).reshape(shape)
        return self._compose(self.views[view], read, shape, hidden, np.nan)

    def _with_neighbours(self, view: View, widest: int = 0) -> np.ndarray:
        """The box is read with a margin, so that no pixel depends on where the tiles or the files end."""
        lattice, (top, left, height, width) = self.grid.coarse, self.box
        enough = max(
            neighbourhoods.margin(own.around, lattice, self.box) for own in self.channels if own.around
        )
        edge = min(enough, widest or neighbourhoods.FIRST_MARGIN)
        wide = (top - edge, left - edge, height + 2 * edge, width + 2 * edge)
        needed = (channel.around.of.channels if channel.around else (channel,) for channel in self.channels)
        inner = list(dict.fromkeys(channel for own in needed for channel in own))
        read = Compositor([view], inner, self.grid, wide, self.rasters).whole()
        image = np.empty((len(read), len(self.channels), height, width), read.dtype)
        for bands, out in zip(read, image, strict=True):
            layers = dict(zip(inner, bands, strict=True))
            for channel, result in zip(self.channels, out, strict=True):
                if around := channel.around:
                    layer = around.of.per_pixel(layers).astype(read.dtype, copy=False)
                    if edge < enough and neighbourhoods.undecided(around, layer, lattice, wide, edge):
                        return self._with_neighbours(view, 4 * edge)
                    layers[channel] = neighbourhoods.derived(around, layer, lattice, wide)
                result[:] = layers[channel][edge : edge + height, edge : edge + width]
        return image

    def _read(self, scene: Scene) -> StoredPixels | None:
        channels = [own for channel in self.channels for own in channel.stored]
        bands = [channel.band for channel in channels]
        stored = read_stored(
            scene, self.views[0], bands, self.grid.lattice, self.fine, self.rasters, self._placed
        )
        if stored:
            for band in dict.fromkeys(channel.band for channel in channels if not channel.classes):
                refuse_doubtful_fill(scene.bands[band], stored.values[band], stored.unusable, self.rasters)
            for band in {own.counted for channel in self.channels for own in channel.parts if own.counted}:
                stored.shares[band] = shares_of(
                    scene.bands[band].raster, self.grid.lattice, self.fine
                ).ravel()
        return stored

    def _compose(
        self,
        view: View,
        read: Callable[[Scene], StoredPixels | None],
        shape: tuple[int, int],
        hidden: np.ndarray | None,
        missing: float,
    ) -> np.ndarray:
        image = np.empty((len(view.slices), len(self.channels), *shape), view.dtype)
        pool = self.rasters.requests if view.remote else None
        each: Callable[..., Iterable[StoredPixels | None]] = pool.map if pool else map
        for under, out in zip(scenes_under(view, self.grid.lattice, self.fine), image, strict=True):
            dates = [list(filter(None, date)) for date in [each(read, scenes) for scenes in under]]
            seen = [date for date in dates if date]
            if not seen or (view.composite == "sum" and len(seen) < len(dates)):
                out[:] = np.nan
                continue
            for channel, result in zip(self.channels, out.reshape(len(out), -1), strict=True):
                if view.days:
                    days = np.array([day for day, date in zip(view.days, dates, strict=True) if date])
                    curves.summarise(
                        view.composite, _stacked(seen, channel, result), days, view.length, result
                    )
                elif view.shares:
                    result[:] = (np.array(view.shares)[:, None] * _stacked(seen, channel, result)).sum(axis=0)
                else:
                    _over_time(seen, channel, channel.composite or view.composite, result)
        if hidden is not None:
            image[:, :, hidden] = np.nan
        if not np.isnan(missing):
            image[np.isnan(image)] = missing
        return _coarsen(image, self.channels, self.grid.factor) if self.grid.factor > 1 else image


def compose_weights(layer: Weights, grid: PixelGrid, box: Box, rasters: OpenRasters) -> np.ndarray:
    """(1, 1, height, width). Where a layer of weights has no data, no one lives."""
    weights = Compositor([layer.view], [layer.channel], grid, box, rasters).whole(missing=0)
    if (least := weights.min()) < 0:
        raster = layer.view.scenes[0].bands[layer.channel.band].raster
        hint = "If that is its fill value, give it as `nodata`."
        raise invalid_data(f"`{raster.name}` holds weights below zero, such as {least:g}", hint, raster.at)
    return weights


def _mosaic(date: list[StoredPixels], channel: Channel, out: np.ndarray) -> None:
    """Physical values. Each pixel comes from the first scene in which it is usable.

    The zeros of a file that does not say what is missing may be its collar, so they give way to any other value.
    """
    if len(date) == 1:
        _physical(date[0], channel, out)
        return
    out[:], layer, doubtful = np.nan, np.empty_like(out), np.ones(len(out), bool)
    for stored in date:
        _physical(stored, channel, layer)
        zeros = np.ones(len(out), bool)
        for own in channel.stored:
            zeros &= stored.scene.bands[own.band].undeclared and stored.values[own.band] == 0
        taken = ~np.isnan(layer) & (np.isnan(out) | (doubtful & ~zeros))
        np.copyto(out, layer, where=taken)
        np.copyto(doubtful, zeros, where=taken)


def _physical(stored: StoredPixels, channel: Channel, out: np.ndarray) -> None:
    if formula := channel.each_date:
        image = {own: np.empty_like(out) for own in formula.channels}
        for own, layer in image.items():
            _physical(stored, own, layer)
        with np.errstate(over="ignore"):
            out[:] = formula.per_pixel(image)
            if channel.counted:
                out *= stored.shares[channel.counted]
        out[np.isinf(out)] = np.nan
    else:
        band, values = stored.scene.bands[channel.band], stored.values[channel.band]
        kernels.to_physical(
            values, stored.unusable, fills(band, channel.classes), scaling(band, out.dtype), out
        )


def _sortable_as_stored(dates: list[list[StoredPixels]], channel: Channel) -> tuple[np.ndarray, int] | None:
    """(dates, pixels) of 16 bits, which sort twice as fast as floats, and the value that stands for no value.

    None unless each date is one scene, and all are stored alike in an order that scaling keeps.
    """
    bands = [stored.scene.bands[channel.band] for date in dates for stored in date]
    kinds = {
        (band.raster.dtype, band.fill, band.scale, band.offset, band.squared, band.valid) for band in bands
    }
    band, dtype = bands[0], np.dtype("uint16" if bands[0].raster.dtype == "uint16" else "int16")
    alike = not channel.each_date and len(kinds) == 1 and len(bands) == len(dates) < 2**14
    if not (alike and band.scale > 0 and np.can_cast(band.raster.dtype, dtype)):
        return None
    blank, lost = np.iinfo(dtype).max if band.fill is None else int(band.fill), fills(band, channel.classes)
    stack = np.empty((len(dates), len(dates[0][0].unusable)), dtype)
    for (stored,), layer in zip(dates, stack, strict=True):
        if kernels.blank_out(stored.values[channel.band], stored.unusable, lost, dtype.type(blank), layer):
            return None
    return stack, blank


def _stacked(dates: list[list[StoredPixels]], channel: Channel, like: np.ndarray) -> np.ndarray:
    stack = np.empty((len(dates), len(like)), like.dtype)
    for date, layer in zip(dates, stack, strict=True):
        _mosaic(date, channel, layer)
    return stack


def _over_time(dates: list[list[StoredPixels]], channel: Channel, composite: str, out: np.ndarray) -> None:
    if len(dates) == 1 and composite != "variance":
        _mosaic(dates[0], channel, out)
        return
    if composite == "median" and (sortable := _sortable_as_stored(dates, channel)):
        kernels.median(
            *sortable, scaling(dates[0][0].scene.bands[channel.band], out.dtype), out, channel.classes
        )
        return
    stack = _stacked(dates, channel, out)
    if composite == "median":
        kernels.median(stack, np.nan, None, out, channel.classes)
    elif composite in ("min", "max"):
        (np.fmin if composite == "min" else np.fmax).reduce(stack, out=out)
    elif composite == "sum":  # a total with a date missing is not the total
        out[:] = stack.sum(axis=0, dtype=np.float64)
    else:
        known = ~np.isnan(stack)
        count = known.sum(axis=0)
        with np.errstate(all="ignore"):
            mean = np.where(known, stack, 0).sum(axis=0, dtype=np.float64) / count
            if composite == "variance":
                squares = sum(
                    np.where(seen, layer - mean, 0) ** 2 for layer, seen in zip(stack, known, strict=True)
                )
                mean = np.where(count > 1, squares / count, np.nan)
        out[:] = mean


def _coarsen(image: np.ndarray, channels: Sequence[Channel], factor: int) -> np.ndarray:
    """The mean of the usable fine pixels, where at least half are."""
    coarse = image[:, :, factor // 2 :: factor, factor // 2 :: factor].copy()
    slices, _, height, width = coarse.shape
    for index in (index for index, channel in enumerate(channels) if channel.averaged):
        fine = image[:, index].reshape(slices, height, factor, width * factor)
        known = ~np.isnan(fine)
        total, count = (
            part.sum(axis=2, dtype=np.float64).reshape(slices, height, width, factor).sum(axis=3)
            for part in (np.where(known, fine, 0), known)
        )
        coarse[:, index] = np.where(2 * count >= factor**2, total / np.maximum(count, 1), np.nan)
    return coarse


def burn(shapes: Sequence[shapely.Geometry], box: Box) -> np.ndarray | None:
    """The pixels of a box that any of the shapes touches; None if there are none."""
    top, left, height, width = box
    near = np.array(shapes)[shapely.intersects(shapes, shapely.box(left, top, left + width, top + height))]
    if not len(near):
        return None
    # Rows are turned to run south, as rasterio warns of a transform that happens to be the identity.
    south = shapely.transform(near, lambda xy: (xy - (left, top)) * (2, -2))
    with _rasterizing:
        burnt = rasterize(
            south, (height, width), transform=Affine.scale(2, -2), all_touched=True, dtype="uint8"
        )
    return burnt > 0
