"""The rows whose ground reaches beyond the scenes, or their weights. A total of a part is not the unit's."""

from collections.abc import Collection

import numpy as np
import shapely

from studyspec.data.shapes import project_shapes, with_turns, world_width
from studyspec.imagery.execution.jobs import Job
from studyspec.imagery.execution.selection import SceneSelection
from studyspec.imagery.pixels.chunks import positions_by_group
from studyspec.imagery.pixels.footprints import Footprints

MOST_GROUND = 0.99
"""The share of a unit that the scenes must reach. A border drawn by another hand may overhang a country's raster."""

Extent = tuple[str, tuple[float, ...]]


def beyond_scenes(job: Job, usable: np.ndarray) -> np.ndarray:
    """Their positions. Missing pixels within a scene do not count: a map of people has no data where no one lives."""
    least = job.selection.entry.least_covered(MOST_GROUND)
    short = np.flatnonzero((usable > 0) & (usable < least)) if usable.min() < least else np.empty(0, int)
    found = _beyond(job, job.selection, short)
    return (
        np.union1d(found, _beyond(job, job.weights.selection, np.flatnonzero(usable > 0)))
        if job.weights
        else found
    )


def _beyond(job: Job, selection: SceneSelection, rows: np.ndarray) -> np.ndarray:
    if selection.chips or not len(rows):
        return rows[:0]
    least = selection.entry.least_covered(job.selection.entry.least_covered(MOST_GROUND))
    numbers: dict[frozenset[Extent], int] = {}
    for_view = [
        numbers.setdefault(
            frozenset((own.rasters[0].crs, own.rasters[0].bounds) for own in view.scenes), len(numbers)
        )
        for view in selection.views
    ]
    group, extents, found = np.array(for_view)[selection.view_of_row[rows]], list(numbers), [rows[:0]]
    for own in positions_by_group(group):
        site, short = selection.sites.of_row[rows[own]], np.zeros(len(job.footprints.choice), bool)
        short[site] = True
        short[short] = _outside(job.footprints, np.flatnonzero(short), extents[group[own[0]]]) > 1 - least
        found.append(rows[own][short[site]])
    return np.concatenate(found)


def _outside(footprints: Footprints, sites: np.ndarray, extents: Collection[Extent]) -> np.ndarray:
    """The share of each footprint that no extent holds. What is left of it goes from one projection to the next."""
    covers = {}
    for crs in sorted({crs for crs, _ in extents}):
        boxes = shapely.box(*np.array(sorted(bounds for own, bounds in extents if own == crs)).T)
        covers[crs] = shapely.union_all(with_turns(boxes, width) if (width := world_width(crs)) else boxes)
        shapely.prepare(covers[crs])
    share, shapes = np.ones(len(sites)), footprints.shapes_of(sites)
    for own in positions_by_group(footprints.choice[sites]):
        lattice = footprints.grids[footprints.choice[sites[own[0]]]].coarse
        left, system = shapely.transform(shapes[own], lattice.on_map), lattice.crs
        for crs in sorted(covers, key=lambda crs: crs != system):
            moved = project_shapes(left, system, crs)
            if not (near := shapely.intersects(covers[crs], moved)).any():
                continue
            inside = shapely.contains(covers[crs], moved)
            share[own[inside]], cut = 0, near & ~inside
            rest = shapely.difference(shapely.make_valid(moved[cut]), covers[crs])
            share[own[cut]] *= shapely.area(rest) / shapely.area(moved[cut])
            left[cut] = project_shapes(rest, crs, system) if len(covers) > 1 and cut.any() else rest
            own, left = own[kept := share[own] > 0], left[kept]
            if not len(own):
                break
    return share
