"""One analysis's own rows, with every assumption of its simulation settled: stated, estimated or by default."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp, ndtri

from studyspec.analysis.build import AnalysisDesign
from studyspec.correction.calibration_labels import calibration_rows
from studyspec.correction.comparisons import on_predictions
from studyspec.correction.labelling_probability import find_sampling
from studyspec.correction.labels import known_probability, labelled_rows
from studyspec.data.values import is_binary
from studyspec.errors import invalid_study
from studyspec.extensions.simulation.first_stage import SimulatedFirstStage, fit_first_stage
from studyspec.extensions.simulation.noise import Noise, NoiseComponent, noise_draws, noise_shares, rescaled
from studyspec.extensions.simulation.noise_fit import unit_weights
from studyspec.extensions.simulation.observed import Observed, absorbed_groups, observe, prediction_quality
from studyspec.extensions.simulation.results import AssumptionSource, SimulationAssumptions
from studyspec.extensions.simulation.settings import Simulation
from studyspec.seeds import stream
from studyspec.spec.syntax import Variable, variables
from studyspec.stats.layout import compact

_SMALL_EFFECT = 0.2
_LARGEST_SHIFT = 100
_ASSUMED = {
    "icc": 0.05,
    "persistence": 0.5,
    "r2": 0.5,
    "labelled": 0.2,
    "endogeneity": 0.5,
    "logit": 0.5,
    "poisson": 1.0,
}
"""Where nothing is stated and there is no outcome to look at."""


@dataclass(frozen=True)
class Labelling:
    count: int
    codes: np.ndarray
    """(n,) what is drawn whole."""
    probability: np.ndarray | None = None
    """(n,) the declared sampling probabilities, which keep their proportions at any count."""
    labelled: np.ndarray | None = None
    """(n,) the study's own labelled rows. Without them, each run draws its own."""


@dataclass(frozen=True)
class SimulatedWorld:
    design: AnalysisDesign
    """Brief. What its predicted nodes hold is taken as their truth."""
    effect: float
    baseline: np.ndarray
    """(n,) the mean outcome without treatment."""
    noise: Noise
    scale: np.ndarray
    """(n,) each row's noise relative to the others', with a mean square of one."""
    error: Noise
    """The shape of prediction error, with variance one."""
    r2: Mapping[str, float]
    """For each predicted node."""
    labelling: Labelling | None
    sources: Mapping[str, AssumptionSource]
    first_stage: SimulatedFirstStage | None = None
    endogeneity: float = 0.0
    """The correlation of the first stage's noise with the outcome's."""
    side: float | None = None
    """Of the patches whose shared pixels give shared error, in metres."""
    redraws: bool = False
    """Each run draws the treatment, as the design says."""

    @property
    def sd(self) -> float:
        return float(np.sqrt(sum(self.noise.values())))

    def assumptions(self) -> SimulationAssumptions:
        design = self.design
        values: dict[str, Any] = {}
        if design.plan.spec.family != "linear":
            values["mean"] = float(self.baseline.mean())
        if np.ptp(self.scale):
            values["variance_ratio"] = float(np.mean(unit_weights(design) * self.scale**2))
        if self.first_stage:
            values |= {"first_stage_f": self.first_stage.f, "endogeneity": self.endogeneity}
        if self.labelling:
            values |= {"labels": self.labelling.count, "r2": dict(self.r2)}
        dependence = noise_shares(self.noise, design.layout.time is not None)
        return SimulationAssumptions(sd=self.sd, dependence=dependence, sources=dict(self.sources), **values)


def why_not(design: AnalysisDesign) -> str | None:
    """The reason that an analysis cannot be simulated, if there is one."""
    plan = design.plan
    if plan.estimator.mediated and not plan.strategy.by_adjustment:
        return "a front door's effect passes through its mediators, which an outcome cannot be planted on"
    if plan.outcome in variables(*plan.formula.right):
        return "the outcome's own past is among its terms"
    if plan.estimator.hazards:
        return "a hazard needs losses that use up what is at risk, which are not simulated"
    if plan.spec.family != "linear" and plan.estimand != "coefficient":
        return "an effect is planted as a log ratio, which is the estimand `coefficient`"
    if plan.correction == "rsv":
        return "`rsv` needs labels that are classes, which are not simulated"
    if plan.calibrates and plan.nodes[plan.outcome].states_line:
        return "predictions with a stated slope or rates of error are not simulated"
    return None


def make_world(design: AnalysisDesign, spec: Simulation, blind: bool) -> SimulatedWorld:
    plan, layout = design.plan, design.layout
    _require_applicable(design, spec)
    seen = None if blind else observe(design)
    sources: dict[str, AssumptionSource] = {}

    def settle(key: str, stated: Any, estimated: Any, assumed: Any) -> Any:
        sources[key] = "stated" if stated is not None else "assumed" if estimated is None else "estimated"
        return next(value for value in (stated, estimated, assumed) if value is not None)

    family, spread = plan.spec.family, seen and float(np.sqrt(sum(seen.noise.values())))
    mean = 0.0 if family == "linear" else settle("mean", spec.mean, seen and seen.mean, _ASSUMED[family])
    slope = {"linear": 1.0, "logit": mean * (1 - mean), "poisson": mean}[family]
    sd = settle("sd", spec.sd, spread, float(np.sqrt(slope)))
    scale = seen.scale if seen and spec.sd is None else np.ones(len(design))
    if np.ptp(scale):
        sources["variance_ratio"] = "estimated"
    stated = _stated_noise(design, spec.icc, spec.persistence, spec) if spec.states_dependence else None
    assumed = _stated_noise(
        design, 0.0 if layout.clusters is None else _ASSUMED["icc"], _ASSUMED["persistence"], None
    )
    noise = rescaled(settle("dependence", stated, seen and seen.noise, assumed), sd)
    baseline = _with_mean(_explained(design, seen, sd if family == "linear" else 0.0), family, mean)

    arms = replace(on_predictions(design), brief=True)
    per_unit = 1.0 if is_binary(arms.treatment) else float(arms.treatment.std())
    effect = settle("effect", spec.effect, None, float(f"{_SMALL_EFFECT * sd / slope / per_unit:.2g}"))
    if family == "poisson" and abs(effect) * np.ptp(arms.treatment) > _LARGEST_SHIFT:
        raise invalid_study(
            f"in the simulation of `{plan.name}`, an effect of {effect:g} is too large for a `poisson` family",
            "It is the change in the logarithm of the mean, for one unit of the treatment.",
            plan.at("simulation"),
        )

    r2 = {}
    for node in plan.corrected:
        estimated = prediction_quality(design, node) if node in design.rows.labels else None
        if node == plan.outcome and seen and seen.error is not None:
            total = baseline.var() + sd**2
            estimated = float(total / (total + sum(seen.error.values()) * (sd / (spread or sd)) ** 2))
        r2[node] = settle("r2", spec.r2, estimated, _ASSUMED["r2"])
    error = rescaled(seen.error if seen and seen.error and not stated else noise, 1)
    labelling = _labelling(design, spec, sources) if plan.corrected else None
    # The outcome is simulated on the scale of its term, such as `log(wealth)`.
    plain = replace(plan, formula=replace(plan.formula, outcome=Variable(plan.outcome)))
    arms = replace(arms, rows=replace(arms.rows, plan=plain))
    standard, endogeneity = noise_draws(layout, rescaled(noise, 1)), 0.0
    if first_stage := fit_first_stage(arms, lambda rng, count: scale * standard(rng, count)):
        sources["first_stage_f"] = "the study's"
        # An effect is harder to detect against the bias of least squares than with it (Keane and Neal 2023).
        against = -float(np.copysign(_ASSUMED["endogeneity"], effect))
        endogeneity = settle("endogeneity", None, seen and seen.endogeneity, against)
    return SimulatedWorld(
        arms, effect, baseline, noise, scale, error, r2, labelling, sources, first_stage, endogeneity
    )


def _require_applicable(design: AnalysisDesign, spec: Simulation) -> None:
    """No assumption is accepted and then ignored."""
    plan, layout, curves = design.plan, design.layout, spec.curves
    about_labels = (spec.labels, spec.labels_by, spec.r2, curves.labels or None, curves.r2 or None)
    faults = {
        "`icc` and `labels_by: clusters` need clusters: add `dependence: {cluster: column}`": layout.clusters
        is None
        and (spec.icc is not None or spec.labels_by == "clusters"),
        "`persistence` needs `time` under `data`": layout.time is None and spec.persistence is not None,
        "`spatial` and `patch` need a `location` under `data`": not layout.located.any()
        and bool(spec.spatial is not None or curves.patch),
        "`labels` and `r2` need a predicted node with `labels`": not plan.corrected
        and any(value is not None for value in about_labels),
        "`mean` is for a `logit` or `poisson` family": plan.spec.family == "linear" and spec.mean is not None,
        "a `logit` outcome takes a `mean` below 1, from which its `sd` follows": plan.spec.family == "logit"
        and (spec.sd is not None or (spec.mean or 0) >= 1),
        f"there are only {len(design):,} rows to label": max([spec.labels or 0, *(curves.labels or ())])
        > len(design),
    }
    for fault in (fault for fault, found in faults.items() if found):
        raise invalid_study(f"in the simulation of `{plan.name}`, {fault}", at=plan.at("simulation"))


def _stated_noise(
    design: AnalysisDesign, icc: float | None, persistence: float | None, spec: Simulation | None
) -> Noise:
    lasting = 0.0 if design.layout.time is None else persistence or 0.0
    shared = {NoiseComponent("cluster", lasting): icc or 0.0}
    if spec and spec.spatial and spec.range:
        shared[NoiseComponent("space", lasting, spec.range)] = spec.spatial
    return {NoiseComponent("unit", lasting): 1 - sum(shared.values()), **shared}


def _explained(design: AnalysisDesign, seen: Observed | None, sd: float) -> np.ndarray:
    """The controls' part, and effects for the finest fixed effect or strata, which matter to a correction."""
    baseline = np.zeros(len(design)) if seen is None else seen.baseline
    if not (groups := absorbed_groups(design)).size:
        return baseline
    codes = max(groups.T, key=np.max)
    ranks = (stream(design.rows.seed, "simulate", "groups").permutation(codes.max() + 1) + 0.5) / (
        codes.max() + 1
    )
    return baseline + (sd * ndtri(ranks) if seen is None else np.quantile(seen.group_levels, ranks))[codes]


def _with_mean(explained: np.ndarray, family: str, mean: float) -> np.ndarray:
    """(n,) means of the family with this index, and with the constant that makes them average ``mean``."""
    if family == "poisson":
        return mean * len(explained) * np.exp(explained - logsumexp(explained))
    if family == "logit":
        reach = 40 + np.abs(explained).max()
        return expit(explained + brentq(lambda shift: expit(explained + shift).mean() - mean, -reach, reach))
    return explained


def _labelling(design: AnalysisDesign, spec: Simulation, sources: dict[str, AssumptionSource]) -> Labelling:
    rows, layout = design.rows, design.layout
    own = labelled_rows(rows) if len(rows.labels) == len(design.plan.corrected) else np.zeros(len(rows), bool)
    whole = find_sampling(own, layout).whole if own.any() else None
    by = {"rows": np.arange(len(rows)), "units": compact(layout.unit), "clusters": layout.together}
    codes = by[spec.labels_by] if spec.labels_by else by["rows"] if whole is None else whole
    probability = known_probability(rows, own) if own.any() and not spec.labels_by else None
    count = int(own.sum())
    if design.plan.calibrates:
        count = min(int((~np.isnan(calibration_rows(design)[1])).sum()), len(rows))
    sources["labels"] = "stated" if spec.labels else "the study's" if count else "assumed"
    kept = own if count and count == own.sum() and not (spec.labels or spec.labels_by) else None
    return Labelling(
        spec.labels or count or round(_ASSUMED["labelled"] * len(rows)), codes, probability, kept
    )
