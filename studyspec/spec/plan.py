"""A study with every default and every `.` resolved, and the strategy and estimator that each analysis holds.

It is made without data. A strategy's and an estimator's functions are defined at module level, so that a plan
pickles, and import numerical libraries only when called, so that `check --no-data` starts at once.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from studyspec.findings import KeyPath
from studyspec.spec.analysis import BaseAnalysis, Correction, Estimand
from studyspec.spec.base import Model, Settings
from studyspec.spec.claims import TARGETS, Assumption, Citation, Target
from studyspec.spec.dag import Dag
from studyspec.spec.data import Data
from studyspec.spec.dependence import Cluster
from studyspec.spec.formula import Formula
from studyspec.spec.nodes import Node
from studyspec.spec.study import BaseStudy
from studyspec.spec.syntax import variables

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from studyspec.analysis.cohorts import Timing
    from studyspec.analysis.design import Design
    from studyspec.analysis.fit import Fit
    from studyspec.analysis.supplement import Supplement
    from studyspec.data.sample import Sample
    from studyspec.graph.adjustment import Effect
    from studyspec.graph.paths import Path

Settle = Callable[[Data, "AnalysisPlan"], "AnalysisPlan"]
"""Refuses what a method cannot do, by raising `invalid_study`, and fills in the settings that follow."""
SupplementRows = Callable[["AnalysisPlan", "pd.DataFrame", "Sample", "Timing | None"], "Supplement | None"]
"""Given the whole sample and its cohorts, adds arrays, controls and exclusions. None where it does not apply."""
CompleteDesign = Callable[["AnalysisPlan", "pd.DataFrame", "Design"], "Design"]
"""Given the final rows, adds a method's own arrays to their design, by `dataclasses.replace`."""


@dataclass(frozen=True, repr=False)
class Estimator:
    """An estimator, as one strategy offers it. The rest of the package reads these traits, and never its name."""

    name: str
    title: str
    """What follows `estimated by` in the report. A procedure of our own says so."""
    fit: Callable[["Design"], "Fit"]
    estimands: tuple[Estimand, ...]
    """The first is the default."""
    citation: Citation | None = None
    keys: tuple[str, ...] = ()
    """The keys of an analysis that it reads, of those that only some estimators do."""
    defaults: Mapping[str, Model] = field(default_factory=dict)
    """Sections that apply whether or not they are written."""
    settle: Settle | None = None
    supplement: SupplementRows | None = None
    complete_design: CompleteDesign | None = None
    corrections: tuple[Correction, ...] = ("ppi", "calibration", "rsv")
    """The first is the default."""
    for_arms: str | None = None
    """The estimator that it stands for, for the `ate` or `att` of a 0/1 treatment."""
    binary: bool = False
    """The treatment must be 0 or 1."""
    switching: bool = False
    """The treatment may have doses, and switch off. A unit's cohort is then when it first changes."""
    several_arms: bool = False
    """It compares each level of a treatment such as `C(arm)` with the reference."""
    controls: bool = True
    weights: bool = True
    features: bool = False
    """It can adjust for image features."""
    interactions: bool = False
    """A control may involve the treatment, as its lag or an interaction does."""
    influence: bool = True
    """It returns influence values. One that does not brings its own interval, from refits."""
    parametric: bool = False
    """It is one regression on the formula's own terms."""
    fixed_effects: bool = False
    """It is a regression within the formula's fixed effects."""
    partially_linear: bool = False
    """It predicts the treatment out of fold, and uses the residual."""
    propensity: bool = False
    """It weights or matches by a learned propensity score."""
    hazards: bool = False
    """It compares the rates of a loss that cannot reverse, among what is still at risk."""
    mediated: bool = False
    """It follows the effect through `mediators`."""
    interference: bool = False
    """Each row's outcome depends on its neighbours'."""
    cohort_propensities: Callable[["Design"], "tuple[np.ndarray, np.ndarray]"] | None = None
    """For one that holds controls at baseline: the weights and propensity scores of the treated in each comparison."""

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<estimator {self.name}>"


@dataclass(frozen=True, repr=False)
class Strategy:
    """What identifies an effect. With no trait set, it is the back-door criterion that the DAG must meet."""

    name: str
    title: str
    """What follows `identified by` in the report."""
    estimators: tuple[Estimator, ...]
    assumptions: Callable[["AnalysisPlan"], tuple[Assumption, ...]]
    """For the report and the preregistration alike. The first is the one that identifies the effect."""
    default_estimator: Callable[["AnalysisPlan", bool], str] | None = None
    """Given whether the treatment is 0 or 1. Without it, the first."""
    targets: Mapping[Estimand, Target] = field(default_factory=dict)
    """Its own words for an estimand."""
    keys: tuple[str, ...] = ()
    """The keys of an analysis that mean nothing under other strategies."""
    defaults: Mapping[str, Model] = field(default_factory=dict)
    """Sections that apply whether or not they are written."""
    implied_by: Callable[[Data, Formula], bool] | None = None
    """An analysis that names no strategy gets the first listed for which this holds."""
    formula: Callable[[Data, Formula, KeyPath], Formula] | None = None
    """Adds the terms that the design implies."""
    implied_dag: Callable[["AnalysisPlan", Dag], Dag] | None = None
    """Amends the graph that follows from the formula."""
    from_dag: Callable[["AnalysisPlan"], "AnalysisPlan"] | None = None
    """Fills in settings from the graph, before the estimator is chosen."""
    settle: Settle | None = None
    supplement: SupplementRows | None = None
    complete_design: CompleteDesign | None = None
    for_staggered: Settle | None = None
    """Amends the plan once the data show that the treatment starts at several times."""
    candidates: Callable[["Plan", "AnalysisPlan", set[str]], set[str]] | None = None
    """Of these nodes, those that `.` may stand for."""
    identifying_set: (
        Callable[["AnalysisPlan", "Effect", Collection[str], Collection[str]], set[str] | None] | None
    ) = None
    """Controls from a pool that, with those required, meet its own graphical criterion."""
    unidentified: Callable[["AnalysisPlan", "Effect", set[str]], "tuple[str, Path | None] | None"] | None = (
        None
    )
    """Why, given these controls, the graph fails that criterion, for `not-identified`."""
    absorbs: str = ""
    """For a design that exists because of hidden confounding: what it assumes of each open path."""
    running: Callable[["AnalysisPlan"], str] | None = None
    """For a design that compares the units on either side of a cutoff: the variable that has it."""
    draw: "Callable[[AnalysisPlan, pd.DataFrame, np.ndarray, np.random.Generator], np.ndarray] | None" = None
    """Given rows and their units' codes, an assignment as the design would draw it."""
    randomized: bool = False
    """The propensity score is known from the design."""
    instrumented: bool = False
    random_instrument: bool = False
    """The analysis says that its instrument was assigned at random."""
    within_units: bool = False
    """Each unit is compared with itself, by fixed effects."""
    adoption: bool = False
    """Units fall into cohorts, by when their treatment starts."""
    cross_sections: bool = False
    """Its cohorts may be followed in repeated cross-sections."""
    confounding_bound: bool = False
    """Its estimate rests on its controls, so that a hidden confounder can be benchmarked against them."""

    @property
    def by_adjustment(self) -> bool:
        """Whether the back-door criterion is what identifies the effect."""
        return not (self.absorbs or self.identifying_set)

    @property
    def observational(self) -> bool:
        """Whether it adjusts for confounders, with a propensity score that must be learned."""
        return self.by_adjustment and not self.randomized

    @property
    def over_time(self) -> bool:
        return self.within_units or self.adoption

    def estimator(self, name: str) -> Estimator | None:
        return next((estimator for estimator in self.estimators if estimator.name == name), None)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<strategy {self.name}>"


@dataclass(frozen=True)
class AnalysisPlan:
    name: str
    spec: BaseAnalysis
    formula: Formula
    """Its controls include those that `.` stood for; ``formula.dot`` stays true."""
    strategy: Strategy
    dag: Dag
    dag_implied: bool
    """The study has no `dag`, so this one follows from the formula."""
    nodes: Mapping[str, Node]
    """Every node of the study."""
    estimator: Estimator
    """As named or chosen, for a 0/1 treatment. Once the data are seen, the one that runs."""
    estimand: Estimand = "coefficient"
    correction: Correction | None = None
    extension_supplements: tuple[SupplementRows, ...] = ()
    registered_periods: frozenset[str] | None = None
    """Under a lock to whose data periods can be added: those that had outcomes when it was registered, as text."""

    @property
    def supplements(self) -> tuple[SupplementRows, ...]:
        """Those of its strategy, its estimator and the extensions."""
        own = filter(None, (self.strategy.supplement, self.estimator.supplement))
        return (*own, *self.extension_supplements)

    def at(self, *keys: str | int) -> KeyPath:
        return ("analyses", self.name, *keys)

    def with_keys(self, **keys: object) -> "AnalysisPlan":
        """With other values for some keys of its ``spec``. Nothing is settled again."""
        return replace(self, spec=self.spec.model_copy(update=keys))

    @property
    def target(self) -> Target:
        return self.strategy.targets.get(self.estimand, TARGETS[self.estimand])

    @cached_property
    def outcome(self) -> str:
        """The outcome's node: the first name in its term."""
        return variables(self.formula.outcome)[0]

    @cached_property
    def treatment(self) -> str:
        """The treatment's node: the first name in its term that the DAG has."""
        names = variables(self.formula.treatment)
        return next((name for name in names if name in self.dag.nodes), names[0])

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every node or column that a row needs: the formula's, and those of the other keys."""
        return tuple(dict.fromkeys((*self.formula.names, *self.spec.named)))

    @cached_property
    def instruments(self) -> tuple[str, ...]:
        return tuple(sorted(set(variables(*self.formula.instruments)) - set(self.adjusted_for)))

    @cached_property
    def endogenous(self) -> tuple[str, ...]:
        """The nodes besides the treatment that the instruments stand in for."""
        return tuple(sorted(set(variables(*self.formula.endogenous)) - {self.treatment, *self.adjusted_for}))

    @cached_property
    def adjusted_for(self) -> tuple[str, ...]:
        """The nodes among the controls. Lags of the treatment and the outcome are not nodes of their own."""
        return tuple(sorted(set(variables(*self.formula.controls)) - {self.treatment, self.outcome}))

    @cached_property
    def conditioned_on(self) -> tuple[str, ...]:
        """The controls and the fixed effects, each of which adjusts for the node of its name."""
        sloped = {name for _, name in self.formula.slopes}
        return tuple(sorted({*self.adjusted_for, *self.formula.grouped_by, *sloped}))

    @property
    def takes_interactions(self) -> bool:
        """Whether a control may involve the treatment, as `treatment:x` does in a plain regression."""
        return (
            not self.strategy.instrumented and self.estimator.interactions and self.estimand == "coefficient"
        )

    @property
    def proxies(self) -> tuple[str, ...]:
        """The controls that image features stand in for."""
        return tuple(name for name in self.adjusted_for if self.nodes[name].kind == "proxy")

    @property
    def trusts_proxies(self) -> bool:
        """Whether the estimate needs its image features to hold a confounder of the treatment itself."""
        return bool(self.proxies) and self.strategy.confounding_bound and not self.strategy.instrumented

    @property
    def corrected(self) -> tuple[str, ...]:
        """The nodes of the formula, and the mediators, that are measured with error and have labels."""
        named = {*self.formula.names, *self.spec.mediators}
        labelled = {name for name in named if name in self.nodes and self.nodes[name].labels}
        model = self.nodes[self.outcome].indirect
        borrows = self.spec.correction in ("calibration", "rsv") and model and model.training
        stated = self.spec.correction == "calibration" and self.nodes[self.outcome].states_line
        return tuple(sorted(labelled | {self.outcome} if borrows or stated else labelled))

    @property
    def calibrates(self) -> bool:
        """Whether its correction reads the effect back through a line of prediction on truth."""
        return self.correction in ("calibration", "rsv")

    @property
    def is_plain_regression(self) -> bool:
        """Whether it has no further step. Each of those has a model of its own, so a new one needs no line here."""
        steps = [
            value for _, value in self.spec if isinstance(value, Model) and not isinstance(value, Cluster)
        ]
        drawn = self.strategy.randomized or self.strategy.random_instrument
        return self.estimator.parametric and not drawn and not steps


@dataclass(frozen=True)
class Plan:
    study: BaseStudy
    nodes: Mapping[str, Node]
    """Listed nodes, those that formulas declare, and a plain one for every other name in the DAG or a formula."""
    dag: Dag | None
    """The declared graph."""
    analyses: Mapping[str, AnalysisPlan]

    @property
    def draws_at_random(self) -> bool:
        """Whether a run may. Only plain regressions on columns never do; the checks of a `dag` take a sample."""
        return not (
            self.dag is None
            and self.study.section(Settings) is None
            and all(node.kind == "column" for node in self.nodes.values())
            and all(analysis.is_plain_regression for analysis in self.analyses.values())
        )

    @property
    def viewed_twice(self) -> set[str]:
        """The nodes whose patches are also encoded by halves."""
        trusted = {name for each in self.analyses.values() if each.trusts_proxies for name in each.proxies}
        specs = {name: self.nodes[name].indirect for name in trusted}
        return {
            name
            for name, spec in specs.items()
            if spec and spec.encodes_patches and not spec.decided_treatment
        }

    def measure_at(self, name: str, *keys: str | int) -> KeyPath:
        """The place of a measured node's `direct` or `indirect`."""
        return self.node_at(name, "direct" if self.nodes[name].direct else "indirect", *keys)

    def node_at(self, name: str, *keys: str | int) -> KeyPath:
        """Where a node is declared, or else first used."""
        if name in self.study.nodes:
            return ("nodes", name, *keys)
        if name in self.nodes and (direct := self.nodes[name].direct) and direct.classes:
            return self.node_at(name.removesuffix(f"_{next(iter(direct.classes))}"), *keys)
        users = (analysis for analysis in self.analyses.values() if name in analysis.formula.names)
        return next((analysis.at("formula") for analysis in users), ("dag",))
