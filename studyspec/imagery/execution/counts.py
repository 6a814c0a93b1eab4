"""A `sum` is of the stored pixels, whatever the size of those that were read."""

import numpy as np

from studyspec.errors import invalid_study
from studyspec.imagery.execution.jobs import Job
from studyspec.imagery.execution.selection import SceneSelection
from studyspec.imagery.pixels.channels import PixelFormula, rewritten
from studyspec.imagery.pixels.chunks import positions_by_group
from studyspec.imagery.pixels.footprints import TOLERANCE, NativeGrids, pixel_area
from studyspec.imagery.pixels.measures import DirectMeasure
from studyspec.spec.expression import is_condition
from studyspec.spec.syntax import Constant, variables


def stored_pixels(job: Job, measure: DirectMeasure) -> np.ndarray | float:
    """For each row, how many stored pixels a pixel that was read stands for: the weights', or else the value's."""
    if layer := job.weights:
        return 1.0 if layer.overlaid else _ratio(job, layer.selection, layer.grids)
    selection = job.selection
    if not selection.several_grids or not (amounts := _amounts(measure)):
        bands = [own.band for channel in measure.channels for own in channel.stored]
        return _ratio(job, selection, selection.own_grids(bands))
    first, *others = (_ratio(job, selection, selection.own_grids([band])) for band in amounts)
    for band, other in zip(amounts[1:], others, strict=True):
        if (np.abs(other / first - 1) > TOLERANCE).any():
            raise invalid_study(
                f"a `sum` is of stored pixels, but those of `{amounts[0]}` and `{band}` differ in size",
                "Give the layer that is a count an entry of `imagery` of its own, and name that as `weights`.",
                measure.at,
            )
    return first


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
