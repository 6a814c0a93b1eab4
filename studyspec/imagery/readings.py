"""What was read from the pixels. Every array has one entry for each row of the sample."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from studyspec.data.sample import InputFile

NO_WINDOW = "a date of their own window is missing"
"""In `Coverage.incomplete`, under any composite."""
PART_OF_WINDOW = "the series lacks"
"""How a reason there begins under a composite that is no total."""
PARTLY_OUTSIDE = "a part of their ground is beyond the scenes' edges"
"""A reason there for a `sum` or an `area`."""


@dataclass(frozen=True)
class Coverage:
    """How one entry of `imagery` covers the rows."""

    usable: np.ndarray
    """The share of each row's pixels that are inside a scene and not masked."""
    side: np.ndarray
    """The side in metres of each row's patch or pixel; for a polygon, of a square of its area."""
    resolution: float
    """The side of a pixel on the ground, in metres; zero for chips that do not say."""
    first: np.ndarray
    """The first day (datetime64[D]) that each row's pixels can show; NaT for an undated layer."""
    last: np.ndarray
    scenes: tuple[dict[str, Any], ...] = ()
    """A record of each scene used, for `results.json`."""
    pixel: np.ndarray | None = None
    """A code for each row's pixel, where that one pixel is all that it takes; -1 elsewhere."""
    incomplete: np.ndarray | None = None
    """Why the scenes do not cover each row's window or ground; an empty text where they do."""
    partly: str = ""
    """What a continuous series lacks of every row's window, where that is much."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The scenes that lack a needed band, each with that band."""
    patched: bool = False
    """Whether ``side`` is that of a patch."""
    chip: np.ndarray | None = None
    """A code for each row's chip, where the scenes are chips; -1 for a row that has none."""


@dataclass(frozen=True)
class Patches:
    """A few patches of one entry of `imagery`, to look at."""

    rows: np.ndarray
    """Their positions in the sample."""
    patches: list[np.ndarray]
    """Each (bands, height, width) in physical units, NaN where unusable; of time slices, the clearest."""
    bands: tuple[str, ...]


@dataclass(frozen=True)
class Readings:
    values: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(n,) for each direct node; NaN where it could not be measured."""
    features: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(n, features) for each encoded node; a row of NaN where it could not be measured."""
    coverage: Mapping[str, Coverage] = field(default_factory=dict)
    """For each entry of `imagery` that was read."""
    inputs: tuple[InputFile, ...] = ()
    examples: Mapping[str, Patches] = field(default_factory=dict)
    """For each entry of `imagery` that was encoded."""
    views: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(n, 2, features) of the left and the right half of each patch, for a node that is viewed twice."""

    def chips(self, entries: Iterable[str | None]) -> list[np.ndarray]:
        """(n,) codes of the rows that share a chip, for each of these entries of `imagery` that has chips."""
        found = (self.coverage[name].chip for name in sorted(self.coverage.keys() & set(entries)))
        return [np.where(own < 0, len(own) + np.arange(len(own)), own) for own in found if own is not None]


def clearest_slice(patch: np.ndarray) -> np.ndarray:
    """Of (slices, bands, height, width), the slice with the most usable pixels."""
    return patch[np.isfinite(patch).sum(axis=(1, 2, 3)).argmax()]
