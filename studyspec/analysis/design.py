"""All that an estimator is given: arrays, settings, and names for its messages."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from studyspec.analysis.cache import Cache
from studyspec.analysis.cohorts import Cohorts
from studyspec.data.values import name_rows
from studyspec.findings import KeyPath
from studyspec.spec.analysis import BaseAnalysis, Estimand
from studyspec.spec.formula import Formula
from studyspec.spec.learners import LearnerName, OwnLearner
from studyspec.spec.nodes import Node
from studyspec.stats.layout import Layout, as_columns, compact, is_constant_within, occurs

Period = int | float | str
"""A period's name, as a JSON value."""


@dataclass(frozen=True)
class Names:
    """For messages and results."""

    analysis: str
    strategy: str
    estimator: str
    treatment: str
    """The term as written, such as `I(dose > 0)`."""
    outcome: str
    treatment_node: str
    """The node in that term, such as `dose`."""
    outcome_node: str
    corrected: tuple[str, ...]
    """The nodes that are measured with error, and corrected for it."""


@dataclass(frozen=True)
class Proxy:
    """A control that image features stand in for."""

    node: Node
    width: int
    """How many columns of ``features`` are its own."""


@dataclass(frozen=True, kw_only=True)
class Regressors:
    """The right-hand side of a design, and how its rows relate. Finite floats, with one entry for each of n rows."""

    treatment: np.ndarray
    controls: np.ndarray
    """(n, k), without an intercept."""
    instruments: np.ndarray
    """(n, m)"""
    fixed_effects: np.ndarray
    """(n, q) integer codes, each from zero without gaps."""
    weights: np.ndarray | None
    """Survey weights, with mean one."""
    strata: np.ndarray | None = None
    """(n,) codes of an experiment's declared strata."""
    known_propensity: np.ndarray | None = None
    """(n,) an experiment's declared probabilities of treatment."""
    seed: int
    randomized: bool
    """The treatment was assigned at random."""
    partially_linear: bool
    """The estimator predicts the treatment out of fold, and uses the residual."""
    layout: Layout
    proxies: tuple[Proxy, ...]
    features: np.ndarray | None
    """(n, p) image features of the ``proxies``, side by side."""
    cache: Cache = field(compare=False, repr=False)

    def __len__(self) -> int:
        return len(self.treatment)

    @property
    def row_weights(self) -> np.ndarray:
        """The survey weights, or ones."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def feature_sums(self) -> np.ndarray | None:
        """(n,) a number that is equal for rows with the same image features."""
        return None if self.features is None else self.features.sum(axis=1)


@dataclass(frozen=True, kw_only=True)
class NuisanceInputs(Regressors):
    """All that folds, a sieve or a model of the treatment may read, and so the key under which they are cached.

    It has no outcome and no names. Analyses that differ in nothing else share that work.
    """

    learner: Literal["auto"] | LearnerName | OwnLearner
    folds: int
    repeats: int
    averages_effects: bool
    """The estimand is the `ate` or the `att`."""


@dataclass(frozen=True, kw_only=True)
class Design(Regressors):
    """An estimator reads the outcome from ``outcome`` alone: the correction and the simulation put others there."""

    outcome: np.ndarray
    control_names: tuple[str, ...]
    effect_names: tuple[str, ...] = ()
    """Of the leading ``fixed_effects``, which the formula names. The rest follow from the strategy."""
    dummies: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(n,) codes of each control that is a fixed effect under another spelling, such as `C(year)`."""
    endogenous: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(n,) each instrumented term besides the treatment."""
    slopes: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(n,) each column of ``formula.slopes``."""
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(n, ...) arrays that a method's own hook added, under names that only it reads."""
    arms: tuple[str, ...] = ()
    """Of a treatment such as `C(arm)`, each level but the reference. The first is ``treatment``, and the rest are
    among the ``controls``."""
    brief: bool = False
    """Only the effect is wanted, as for a comparison or a simulation: diagnostics may be skipped."""

    settings: BaseAnalysis
    """The keys of the analysis. A method reads its own with ``settings.section(Model)``."""
    estimand: Estimand
    formula: Formula
    names: Names
    columns: Mapping[str, np.ndarray]
    """(n,) for each column that a section names, and each mediator: floats, or integer codes of what is no number."""
    labels: Mapping[str, np.ndarray]
    """(n,) the true values of each corrected node that has labels; NaN where a row has none."""
    cohorts: Cohorts | None
    """Under a strategy whose units fall into cohorts."""
    periods: pd.Index | None
    """The value of each rank in ``layout.time``."""
    row_names: pd.Index

    def at(self, *keys: str | int) -> KeyPath:
        """The place of one of the analysis's keys in the study file."""
        return ("analyses", self.names.analysis, *keys)

    def name_rows(self, mask: np.ndarray) -> str:
        return name_rows(self.row_names, mask)

    def period_name(self, rank: float) -> Period:
        assert self.periods is not None
        seen = int(np.flatnonzero(self.periods[: int(rank) + 1].notna())[-1])
        name = plain_period(self.periods[seen])
        return name if seen == rank else f"{name} + {int(rank) - seen}"  # a period that no row has

    @property
    def arm_codes(self) -> np.ndarray:
        """(n,) of a 0/1 treatment or of several ``arms``: 0 in the reference, and from 1 in the others."""
        others = self.controls[:, np.isin(self.control_names, self.arms[1:])]
        return (self.treatment + others @ np.arange(2, others.shape[1] + 2)).astype(int)

    @property
    def written_effects(self) -> dict[str, np.ndarray]:
        """(n,) codes of each fixed effect of the formula, by its text."""
        return dict(zip(self.effect_names, self.fixed_effects.T, strict=False))

    @property
    def group_effects(self) -> list[np.ndarray]:
        """(n,) codes of each fixed effect, whether it is absorbed or written as dummies."""
        return [*self.fixed_effects.T, *self.dummies.values()]

    @property
    def has_unit_effects(self) -> bool:
        """Whether units are seen more than once, and each has a level of its own."""
        count = int(np.count_nonzero(occurs(unit := self.layout.unit)))
        return count < len(self) and any(
            groups.max() + 1 == count and is_constant_within(groups, unit) for groups in self.group_effects
        )

    @cached_property
    def nuisance_inputs(self) -> NuisanceInputs:
        return NuisanceInputs(
            **_values(self, Regressors),
            learner=self.settings.learner,
            folds=self.settings.folds,
            repeats=self.settings.repeats,
            averages_effects=self.estimand in ("ate", "att"),
        )

    def changed(self, **changes: Any) -> "Design":
        """As ``dataclasses.replace``, for any field. Of an ``AnalysisDesign`` it makes a plain design."""
        return Design(**_values(self, Design) | changes)

    def take(self, kept: np.ndarray) -> "Design":
        """A plain design of the rows of a mask, with a cache of its own. Weights are not scaled again."""
        changes: dict[str, Any] = {}
        for name, value in _values(self, Design).items():
            if isinstance(value, np.ndarray):
                changes[name] = value[kept]
            elif isinstance(value, Mapping):
                changes[name] = {key: values[kept] for key, values in value.items()}
            elif isinstance(value, Layout | Cohorts):
                changes[name] = value.take(kept)
        effects = as_columns([compact(codes) for codes in self.fixed_effects[kept].T], int(kept.sum()))
        taken = self.changed(**changes)
        return replace(taken, fixed_effects=effects, row_names=self.row_names[kept], cache=Cache())


def _values(record: Regressors, kind: type[Regressors]) -> dict[str, Any]:
    return {each.name: getattr(record, each.name) for each in fields(kind)}


def plain_period(value: object) -> Period:
    if isinstance(value, int | float | np.number):
        return int(value) if float(value).is_integer() else float(value)
    return str(value).removesuffix(" 00:00:00")
