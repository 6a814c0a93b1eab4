"""The value of every node. Every array has one entry for each row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from studyspec.imagery.readings import Readings
from studyspec.results.measurements import MeasuredNode
from studyspec.stats.layout import Layout


@dataclass(frozen=True)
class Labels:
    """Ground truth for a node that is measured with error."""

    values: np.ndarray
    """NaN where there is none."""
    probability: np.ndarray | None = None
    """Each row's known labelling probability."""
    variance: np.ndarray | None = None
    """Of each label's own error, from `label_variance`; zero where there is no label."""

    def take(self, rows: np.ndarray) -> "Labels":
        probability, variance = (
            None if each is None else each[rows] for each in (self.probability, self.variance)
        )
        return Labels(self.values[rows], probability, variance)


@dataclass(frozen=True)
class Pairs:
    """Labels and their held-out predictions, at places outside the sample."""

    truth: np.ndarray
    predicted: np.ndarray
    layout: Layout
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Their rows of the `training` table."""


@dataclass(frozen=True)
class Assessed:
    """All that is reported of a predicted node besides its values."""

    summary: MeasuredNode
    """Its entry under `measurements` in `results.json`."""
    columns: Mapping[str, np.ndarray]
    """Further columns of `units.parquet`, each named `<node>_<key>`. `low` and `high` are the conformal interval."""


@dataclass(frozen=True)
class Prediction:
    """A predicted node."""

    values: np.ndarray
    """Out of fold on every labelled row; NaN where it could not be measured."""
    summary: MeasuredNode
    """What making it has shown, which the checks read: its kind, labels, scores and area of applicability."""
    assess: Callable[[], Assessed]
    elsewhere: Pairs | None = None
    """Those of a `training` table, which `calibration` can use."""

    @cached_property
    def assessed(self) -> Assessed:
        """No estimate or check needs it, so it is worked out when the results are first read."""
        return self.assess()


@dataclass(frozen=True)
class Measurements:
    frame: pd.DataFrame
    """The sample's table, with a column for each column, direct and predicted node."""
    layout: Layout
    """Of the whole sample, without clusters: those belong to an analysis."""
    readings: Readings = field(default_factory=Readings)
    features: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(n, features) for each indirect node that has any, whether encoded here or taken from columns."""
    predictions: Mapping[str, Prediction] = field(default_factory=dict)
    labels: Mapping[str, Labels] = field(default_factory=dict)
