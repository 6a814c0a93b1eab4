"""Expressions over pixels that also use the row's own columns, as `lossyear == year - 2000` does.

Where it can be, such an expression is evaluated on each unit's histogram, so that the pixels are read once. Where a
column decides what is composited, or which patches there are, the scenes are read once for each of its values.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from studyspec.data.evaluate import on_rows
from studyspec.data.values import numbers
from studyspec.errors import invalid_study
from studyspec.findings import KeyPath
from studyspec.imagery.cache import Arrays
from studyspec.imagery.execution.jobs import Job
from studyspec.imagery.execution.selection import SceneSelection
from studyspec.imagery.pixels.channels import bound, over_pixels, taken_apart
from studyspec.imagery.pixels.chunks import positions_by_group
from studyspec.imagery.pixels.measures import DirectMeasure
from studyspec.imagery.sources.catalogue import Catalogue
from studyspec.spec.direct import Direct
from studyspec.spec.expression import parse_expression
from studyspec.spec.syntax import Chain, Constant, Tree, Variable, walk

_TESTS = [(operator,) for operator in ("==", "!=", "<", "<=", ">", ">=")]


def row_parts(catalogue: Catalogue, *expressions: str | None) -> dict[str, Tree]:
    """The parts that use columns alone, by their text."""
    trees = (parse_expression(text) for text in expressions if text)
    return {name: part for tree in trees for name, part in taken_apart(tree, catalogue.columns)[1].items()}


def on_table(part: Tree, table: pd.DataFrame, at: KeyPath) -> np.ndarray:
    return np.asarray(numbers(on_rows(part, table, at), at), np.float64)


def refuse_years_not_shown(
    catalogue: Catalogue, direct: Direct, columns: Mapping[str, np.ndarray], at: KeyPath
) -> None:
    """In a layer of years, a later year would seem to have no event, and its year zero to be one everywhere.

    A year that is not counted from the layer's zero, as in `lossyear >= 2010`, is later than all.
    """
    sensor = catalogue.entry.preset
    if not (sensor and sensor.edition and direct.value):
        return
    names = " ".join(raster.name for scene in catalogue.scenes for raster in scene.rasters)
    editions = re.findall(r"[0-9]{4}", " ".join(re.findall(sensor.edition, names, re.IGNORECASE)))
    parts = list(walk(over_pixels(direct.value, catalogue.columns)))
    for test in (part for part in parts if isinstance(part, Chain) and part.operators in _TESTS):
        for layer, other in (test.operands, test.operands[::-1]):
            band = sensor.band(layer.name) if isinstance(layer, Variable) else None
            if not (band and band.year_zero):
                continue
            last = int(min(editions)) - band.year_zero if editions else 99
            if isinstance(other, Variable) and other.name in columns:
                asked, what, where = columns[other.name], f"`{other.name}`", " in some rows"
                unshown = (asked > last) | ((asked == 0) & (parts.count(layer) == 1))
            elif isinstance(other, Constant) and not isinstance(other.value, str):
                asked, what, where = np.array([other.value]), "the year that is tested", ""
                unshown = (asked > last) & (asked < 100)
            else:
                continue
            uncounted = (asked >= band.year_zero) & (asked < band.year_zero + 100)
            if (outside := uncounted | (unshown & (test.operators == ("==",)))).any():
                raise invalid_study(
                    f"{what} is {asked[outside][0]:g}{where}, but the years in `{band.name}` run from 1"
                    f"{f' to {last}' if editions else ''}, counted from {band.year_zero}, and 0 is no event",
                    f"Compare it with `year - {band.year_zero}`, and keep to the years that it shows.",
                    at,
                )


def mask_commutes(selection: SceneSelection) -> bool:
    """Whether masking the composite is the same as masking the stored values: one date, of unscaled codes."""
    bands = [
        scene.bands[band]
        for scene in selection.catalogue.scenes
        for band in selection.views[0].mask_bands.values()
    ]
    single = all(len(view.slices) == 1 and len(view.slices[0]) <= 1 for view in selection.views)
    return single and all(band.plain and band.fill != 0 for band in bands)


def with_mask(job: Job, settings: Mapping[str, float] | None) -> Job:
    """The job whose mask has these values for its columns; with None, no mask."""
    first = job.selection.views[0]
    mask = None if settings is None or first.mask is None else bound(first.mask, settings)
    views = [
        replace(view, mask=mask, mask_bands={} if mask is None else view.mask_bands)
        for view in job.selection.views
    ]
    selection = replace(job.selection, views=views)
    vars(selection)["native"] = job.selection.native
    return replace(job, selection=selection)


def for_each_setting(
    job: Job,
    measures: Callable[[Mapping[str, float]], Sequence[DirectMeasure]],
    columns: Mapping[str, np.ndarray],
    run: Callable[..., list[Arrays]],
) -> list[Arrays]:
    """One sweep for each distinct value of the columns, over the rows that have it."""
    size = len(job.selection.view_of_row)
    count = len(measures(dict.fromkeys(columns, 0.0)))
    results = [{"values": np.full(size, np.nan), "usable": np.zeros(size)} for _ in range(count)]
    for settings, rows in _settings(columns):
        answers = run(with_mask(job, settings), measures(settings), rows=rows)
        for result, answer in zip(results, answers, strict=True):
            result["values"][rows], result["usable"][rows] = answer["values"], answer["usable"]
    return list(results)


def _settings(columns: Mapping[str, np.ndarray]) -> Iterator[tuple[dict[str, float], np.ndarray]]:
    """A row that lacks one of the columns has none."""
    group = pd.DataFrame(columns).groupby(list(columns)).ngroup().fillna(-1).to_numpy(int)
    for rows in positions_by_group(group):
        if group[rows[0]] >= 0:
            yield {name: float(column[rows[0]]) for name, column in columns.items()}, rows
