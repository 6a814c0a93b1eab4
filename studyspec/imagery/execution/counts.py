"""A `sum` is of the stored pixels, whatever the size of those that were read."""

from dataclasses import replace

import numpy as np

from studyspec.errors import invalid_study
from studyspec.imagery.execution.jobs import Job
from studyspec.imagery.execution.selection import SceneSelection
from studyspec.imagery.pixels.channels import Channel, PixelFormula, rewritten
from studyspec.imagery.pixels.chunks import positions_by_group
from studyspec.imagery.pixels.footprints import TOLERANCE, NativeGrids, family
from studyspec.imagery.pixels.lattice import Lattice, pixel_area
from studyspec.imagery.pixels.measures import DirectMeasure, channel
from studyspec.imagery.pixels.nesting import within_all
from studyspec.spec.expression import is_condition
from studyspec.spec.syntax import Constant, Variable, variables


def stored_pixels(job: Job, measure: DirectMeasure) -> np.ndarray | float:
    """For each row, how many stored pixels a pixel that was read stands for: the weights', or else the value's."""
    if layer := job.weights:
        return 1.0 if layer.overlaid else _ratio(job, layer.selection, layer.grids)
    selection, amounts = job.selection, _amounts(measure)
    if not selection.several_grids or not amounts:
        if measure.channels[0].counted:
            return 1.0
        return _ratio(job, selection, selection.own_grids(_bands(measure)))
    first, *others = (_ratio(job, selection, selection.own_grids([band])) for band in amounts)
    for band, other in zip(amounts[1:], others, strict=True):
        if (np.abs(other / first - 1) > TOLERANCE).any():
            raise invalid_study(
                f"a `sum` is of stored pixels, but those of `{amounts[0]}` and `{band}` differ in size",
                "Give the layer that is a count an entry of `imagery` of its own, and name that as `weights`.",
                measure.at,
            )
    return 1.0 if measure.channels[0].counted else first


def counted_band(selection: SceneSelection, measure: DirectMeasure) -> str | None:
    """The band whose pixels an unweighted `sum` counts: the first that it adds up, or else the finest that it tests."""
    if measure.reduce != "sum" or measure.weighted or not selection.several_grids:
        return None
    stored = selection.catalogue.scenes[0].bands
    finest = min(_bands(measure), key=lambda band: Lattice.of(stored[band].raster).nominal)
    return next(iter(_amounts(measure)), finest)


def as_counted(selection: SceneSelection, measure: DirectMeasure) -> DirectMeasure:
    """Where one row's files differ in the size of their pixels, no one ratio holds, so each file is given its own."""
    band = counted_band(selection, measure)
    return (
        measure.shared_out(band, selection.entry.composite)
        if band and selection.sizes_differ(band)
        else measure
    )


def weights_of(selection: SceneSelection, band: str, density: bool) -> tuple[Channel, list[NativeGrids]]:
    """The layer of weights, and the grids of each of its views. Files of several sizes meet on one finer grid."""
    layer, grids = replace(channel(selection.catalogue, band), averaged=True), selection.own_grids([band])
    if not selection.sizes_differ(band):
        return layer, grids
    files = {
        family(raster := scene.bands[band].raster): raster for scene in selection.catalogue.scenes
    }.values()
    finer = {
        id(own): replace(own, lattices=[within_all(one, files) for one in own.lattices]) for own in grids
    }
    if not density:
        count = DirectMeasure(
            Variable(band), (band,), (layer,), "sum", at=("imagery", selection.catalogue.name)
        )
        (layer,) = count.shared_out(band, selection.entry.composite).channels
    return layer, [finer[id(own)] for own in grids]


def _bands(measure: DirectMeasure) -> list[str]:
    return [own.band for layer in measure.channels for own in layer.stored]


def _amounts(formula: PixelFormula) -> list[str]:
    """The bands that are added up, and not only tested: `people` in `people * (depth > 1)`."""
    used = variables(rewritten(formula.tree, lambda part: Constant(1) if is_condition(part) else None))
    channels = [own for name, own in zip(formula.names, formula.channels, strict=True) if name in used]
    bands = (_amounts(own.each_date) if own.each_date else [own.band] for own in channels if not own.around)
    return list(dict.fromkeys(band for own in bands for band in own))


def _ratio(job: Job, counted: SceneSelection, grids: list[NativeGrids]) -> np.ndarray:
    def by_row(native: NativeGrids) -> np.ndarray:
        return counted.sites.by_row(
            (job.footprints.pixel_area / pixel_area(native.ground)).astype(np.float32)
        )

    if all(own is grids[0] for own in grids):
        return by_row(grids[0])
    distinct, ratio = {id(own): own for own in grids}, np.empty(len(counted.view_of_row), np.float32)
    keys = np.array([id(own) for own in grids])[counted.view_of_row]
    for rows in positions_by_group(keys):
        ratio[rows] = by_row(distinct[keys[rows[0]]])[rows]
    return ratio
