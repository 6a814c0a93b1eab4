"""The rows of a study, read, joined and put in order."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from studyspec.addresses import public
from studyspec.data.doubts import Doubt
from studyspec.data.periods import Periods
from studyspec.data.places import Places


@dataclass(frozen=True)
class InputFile:
    """A file that a result depends on."""

    name: str
    """Its path relative to the study file, or its URL."""
    sha256: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", public(self.name))


@dataclass(frozen=True)
class JoinCount:
    table: str
    matched: int
    """Rows of the study that found a partner."""
    unmatched: int
    unused: int
    """Rows of the joined table that no row of the study asked for."""


@dataclass(frozen=True)
class Coded:
    """A column with its ``values.codes``, which cost much more to find again than to recognise."""

    values: pd.Series
    codes: np.ndarray


@dataclass(frozen=True)
class Sample:
    """One row for every input row. The order is canonical: it does not depend on the order of the input."""

    table: pd.DataFrame
    """Every column, joined and derived. Its index is each row's position in the input, from zero."""
    unit: np.ndarray
    """Unit codes, from zero. Without `data.unit` each row has its own."""
    time: np.ndarray | None = None
    """Each row's period, in steps from the first. A period that no row has keeps its step."""
    calendar: Periods | None = None
    places: Places | None = None
    inputs: tuple[InputFile, ...] = ()
    joins: tuple[JoinCount, ...] = ()
    replaced: Mapping[str, pd.Series] = field(default_factory=dict)
    """The columns that `derive` wrote over, as they were read."""
    waiting: tuple[str, ...] = ()
    """The columns of `derive` that use a node which is not measured yet."""
    drawn: tuple[str, ...] = ()
    """The treatments that `simulate` drew, because the table does not have them yet."""
    swapped_layers: tuple[str, ...] = ()
    """The vector nodes whose layer lies near the units only with its axes swapped."""
    doubts: Mapping[str, Doubt] = field(default_factory=dict)
    coded: Mapping[str, Coded] = field(default_factory=dict, compare=False, repr=False)
    """The columns of units and periods as they were loaded, by name."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def periods(self) -> pd.Index | None:
        """The value of the time column at each step; None at one that no row has."""
        return None if self.calendar is None else self.calendar.labels

    @property
    def is_panel(self) -> bool:
        """Whether some unit is seen more than once."""
        return bool(self.unit.max() + 1 < len(self))
