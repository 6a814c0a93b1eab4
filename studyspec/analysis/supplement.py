"""What a method adds to an analysis from the whole sample, before its rows are chosen."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Supplement:
    """Every array has one entry for each row of the sample."""

    extras: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For the design's ``extras``."""
    controls: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Further controls, by name. Each enters if it varies among the rows that are left."""
    excluded: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For each reason, a mask of the rows to leave out."""
    among: tuple[Callable[[np.ndarray], "Supplement"], ...] = ()
    """What depends on which rows are left. Each is given their mask, and its answer is added."""

    @classmethod
    def of(cls, parts: Iterable["Supplement | None"]) -> "Supplement":
        given = [part for part in parts if part is not None]
        return cls(
            {name: values for part in given for name, values in part.extras.items()},
            {name: values for part in given for name, values in part.controls.items()},
            {name: values for part in given for name, values in part.excluded.items()},
            tuple(later for part in given for later in part.among),
        )

    def take(self, rows: np.ndarray) -> "Supplement":
        return Supplement(
            {name: values[rows] for name, values in self.extras.items()},
            {name: values[rows] for name, values in self.controls.items()},
        )
