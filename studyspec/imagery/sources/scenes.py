"""Scenes whose headers have been read: where each band is stored, and how to make it physical."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from studyspec.imagery.sources.interface import RasterHeader, Step
from studyspec.spec.quantities import Span
from studyspec.spec.syntax import Tree


@dataclass(frozen=True)
class SceneBand:
    raster: RasterHeader = field(repr=False)
    index: int
    nodata: float | None
    scale: float = 1.0
    offset: float = 0.0
    squared: bool = False
    literal: bool = False
    """The study says that every stored value is data, so not even -9999 is a fill value."""
    undeclared: bool = False
    """Nothing says which pixels are missing: no nodata value, mask band or sensor."""
    valid: tuple[float, float] = (-np.inf, np.inf)
    unit: str = field(default="", repr=False)
    """A key of `units.UNITS`, where the file or the sensor declares one."""

    @property
    def plain(self) -> bool:
        """Whether it holds whole numbers that mean themselves, as codes do."""
        return self.raster.whole_numbers and (self.scale, self.offset) == (1, 0)

    @cached_property
    def fill(self) -> np.number | None:
        """``nodata`` as it is stored; None if no stored value can equal it."""
        if self.nodata is None or np.isnan(self.nodata):
            return None
        stored = np.dtype(self.raster.dtype)
        if not self.raster.whole_numbers:
            with np.errstate(over="ignore"):
                return stored.type(self.nodata)
        fits = float(self.nodata).is_integer() and np.iinfo(stored).min <= self.nodata <= np.iinfo(stored).max
        return stored.type(self.nodata) if fits else None


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    span: Span | None
    bands: Mapping[str, SceneBand]
    alpha: SceneBand | None = None
    """A band that is zero where there is no picture."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What else is recorded with the results."""
    step: Step | None = None

    @cached_property
    def rasters(self) -> list[RasterHeader]:
        return list({band.raster.location: band.raster for band in self.bands.values()}.values())


Pass = tuple[Scene, ...]
"""The scenes of one date. They are mosaicked, so that ground where they overlap counts once."""


def into_passes(scenes: Iterable[Scene]) -> list[Pass]:
    """Scenes by date, in order. Two on the same ground are two passes unless they are known to be of one day,
    and of one step of that day.

    A dated file that was saved twice is kept once.
    """
    passes: dict[tuple[Any, ...], list[Scene]] = {}
    seen: dict[tuple[Any, ...], list[Scene]] = {}
    for scene in sorted(scenes, key=lambda scene: scene.name):
        days = (scene.span.first, scene.span.last) if scene.span else ()
        earlier = seen.setdefault((days, scene.rasters[0].crs, scene.rasters[0].bounds), [])
        if scene.step or (days and days[0] == days[1]):
            passes.setdefault((days, 0, scene.step.moment if scene.step else ""), []).append(scene)
        elif not (days and any(same_pixels(scene, other) for other in earlier)):
            passes.setdefault((days, len(earlier), ""), []).append(scene)
            earlier.append(scene)
    return [tuple(passes[key]) for key in sorted(passes)]


def same_pixels(one: Scene, other: Scene) -> bool:
    """Whether two scenes are the same bands of files with the same content."""
    first, second = (
        {name: (band.raster.identity(), repr(band)) for name, band in scene.bands.items()}
        for scene in (one, other)
    )
    return first == second


@dataclass(frozen=True)
class View:
    """The recipe of a composite that some rows share: its scenes by time slice and date, and its mask."""

    slices: tuple[tuple[Pass, ...], ...]
    composite: str
    dtype: str
    mask: Tree | None
    mask_bands: Mapping[str, str]
    """The band for each name in ``mask``."""
    hidden: tuple[shapely.Geometry, ...] = ()
    """Ground that is left out, in the columns and rows of the lattice."""
    shares: tuple[float, ...] = ()
    """What each date of a total counts for, where the window cuts some."""
    days: tuple[tuple[float, float], ...] = ()
    """For a curve, how far the middle of each date lies into a window of ``length`` days, and how long it lasts."""
    length: float = 0

    @property
    def scenes(self) -> list[Scene]:
        return [scene for passes in self.slices for scenes in passes for scene in scenes]

    @cached_property
    def remote(self) -> bool:
        return any(scene.rasters[0].remote for scene in self.scenes)

    @cached_property
    def extents(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each coordinate system, (n, 3) the slice, date and place in that date of its scenes; and their bounds."""
        found: dict[str, list[tuple[float, ...]]] = {}
        for part, passes in enumerate(self.slices):
            for date, scenes in enumerate(passes):
                for place, raster in enumerate(scene.rasters[0] for scene in scenes):
                    found.setdefault(raster.crs, []).append((part, date, place, *raster.bounds))
        tables = {crs: np.array(rows) for crs, rows in found.items()}
        return {crs: (table[:, :3].astype(int), table[:, 3:]) for crs, table in tables.items()}
