"""What an existing outcome and its labels say about noise and prediction quality.

The treatment is held fixed throughout, so nothing here depends on its effect.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array
from scipy.special import expit, logit

from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.differences import compared_cells
from studyspec.correction.labels import labelled_rows, on_labelled
from studyspec.estimators.adjusted.sieve import build_sieve
from studyspec.estimators.regression.generalised import require_range
from studyspec.extensions.simulation.noise import Noise
from studyspec.extensions.simulation.noise_fit import Residualise, fit_noise, fit_scale
from studyspec.seeds import stream
from studyspec.stats.layout import compact, is_constant_within
from studyspec.stats.learners.cross_fit import cross_fit
from studyspec.stats.learners.folds import make_folds
from studyspec.stats.linear.expansion import squares
from studyspec.stats.linear.least_squares import partial_out
from studyspec.stats.linear.varying_slopes import absorb_slopes, slope_columns

_MOST_ROWS = 20_000
"""The noise is fitted on about this many rows at most."""
_FEWEST_DF = 10
_ROWS_A_CURVE = 20
_DEGREE = 3
_NEWTON_STEPS = 8
"""Enough for a mean, and few enough that a group whose outcomes are all zero keeps a finite one."""


@dataclass(frozen=True)
class Observed:
    noise: Noise
    scale: np.ndarray
    """(n,) each row's noise relative to the others', with a mean square of one."""
    baseline: np.ndarray
    """(n,) what the controls explain, about zero. For a `logit` or `poisson` family, of the index."""
    group_levels: np.ndarray
    """A sample of what the fixed effects explain, on the same scale."""
    mean: float
    """Of all rows together, so that it says nothing of the arms."""
    endogeneity: float | None
    """With instruments, the correlation of the noise with what they leave of the treatment."""
    error: Noise | None = None
    """Of a predicted outcome's predictions, on the scale of the truth."""


def observe(design: AnalysisDesign) -> Observed | None:
    """None where too few rows have a true outcome."""
    rows, rng = design.rows, stream(design.rows.seed, "simulate", "observe")
    predicted = design.plan.outcome in rows.labels
    known = labelled_rows(rows) if predicted else np.ones(len(design), bool)
    if design.plan.outcome in design.plan.corrected and not predicted:
        return None
    if known.sum() > _MOST_ROWS:
        unit = compact(design.layout.unit)
        known &= (rng.random(unit.max() + 1) < _MOST_ROWS / known.sum())[unit]
    if known.sum() < 2 * _FEWEST_DF:
        return None
    seen = on_labelled(design, known, None, true=predicted)
    instrumented = bool(seen.instruments.shape[1])
    outcome = seen.outcome - _instrumented_slope(seen) * seen.treatment if instrumented else seen.outcome
    side, trends = _around_cutoff(design, known)
    learned = _from_features(design, seen, known, rng) or _curves(design, known)
    controls = np.column_stack([design.controls, *trends, *learned])
    held = np.column_stack([*([] if instrumented else [seen.treatment]), *side, controls[known]])
    cells = compared_cells(seen)
    groups = np.column_stack([absorbed_groups(seen), *([cells[0]] if cells else [])])
    if known.sum() - held.shape[1] - groups.max(axis=0).sum() < _FEWEST_DF or not np.ptp(outcome):
        return None

    if (family := design.plan.spec.family) != "linear":
        require_range(seen, family == "logit")
    index, working, curvature = _linearised(outcome, held, groups, family)
    varying = _varying_slopes(seen)
    residualise = _residualiser(held, groups, curvature, varying)
    residual = residualise((working * curvature)[None])[0]
    if residual.std() <= 1e-9 * np.abs(outcome).max():
        return None
    # In the other families, the mean sets the variance.
    scale = (
        fit_scale(design, known, residual, residualise, rng) if family == "linear" else np.ones(len(design))
    )
    size = scale[known] * np.sqrt(curvature / curvature.mean())
    noise = fit_noise(residual, seen.layout, lambda draws: residualise(draws * size), rng)

    slopes = partial_out([working, *held.T], held[:, :0], groups, curvature).slopes(curvature)
    baseline = controls @ slopes[len(slopes) - controls.shape[1] :]
    if design.features is not None:
        # A cross-fitted prediction is built from other rows' treatments, which would bias every simulated estimate.
        smooth = np.column_stack([design.controls, build_sieve(design).leading])
        baseline = baseline - partial_out([baseline], smooth).residuals[:, 0]
    apart = index - held @ slopes
    apart = partial_out([apart], held[:, :0], cells and cells[0][:, None]).residuals[:, 0]
    if family == "linear":
        apart *= np.sqrt(max(1 - sum(noise.values()) / (apart.var() or 1), 0))
    endogeneity = None
    if instrumented:
        left = partial_out([seen.treatment], np.column_stack([held, seen.instruments]), groups).residuals[
            :, 0
        ]
        endogeneity = float(left @ residual / (np.linalg.norm(left) * np.linalg.norm(residual) or 1))
    found = Observed(noise, scale, baseline - baseline.mean(), apart, seen.outcome.mean(), endogeneity)
    if not predicted:
        return found

    given = _residualiser(np.column_stack([held, seen.treatment]), groups, np.ones(len(seen)), varying)
    truth, prediction = given(np.array([seen.outcome, design.outcome[known]]))
    slope = truth @ prediction / (truth @ truth)
    error = (prediction - slope * truth) / (slope or 1e-9)
    if error.std() < 1e-6 * truth.std():
        return replace(found, error={})
    return replace(found, error=fit_noise(error, seen.layout, lambda draws: given(draws * scale[known]), rng))


def absorbed_groups(design: AnalysisDesign) -> np.ndarray:
    """(n, q) codes of the groups whose levels the analysis removes: its fixed effects, and an experiment's strata."""
    strata = [] if design.strata is None else [compact(design.strata)]
    return np.column_stack([design.fixed_effects, *strata])


def _around_cutoff(design: AnalysisDesign, known: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For a discontinuity: the side of each ``known`` row, and (n,) columns of a polynomial on each side.

    Those are zero at the cutoff, so they hold nothing of the jump.
    """
    plan = design.plan
    if not plan.strategy.running:
        return [], []
    cutoff = next(vars(section)["cutoff"] for section in plan.spec.sections if "cutoff" in vars(section))
    distance, trends = design.columns[plan.strategy.running(plan)] - cutoff, []
    for own in (distance.clip(min=0), -distance.clip(max=0)):
        degree = min(_DEGREE, len(np.unique(own[known & (own > 0)])) - 1)
        trends += [(own / own.max()) ** power for power in range(1, degree + 1)]
    return [(distance[known] >= 0) * 1.0], trends


def _curves(design: AnalysisDesign, known: np.ndarray) -> list[np.ndarray]:
    """(n,) columns: what the estimator removes beyond the controls' straight lines.

    Over time that is each fixed control's own slope in each period, and otherwise curves in the controls.
    """
    plan, layout, most = design.plan, design.layout, known.sum() // _ROWS_A_CURVE
    if plan.estimator.parametric or not plan.estimator.influence or not design.controls.size:
        return []
    if plan.strategy.adoption and layout.time is not None:
        fixed = [own - own.mean() for own in design.controls.T if is_constant_within(own, layout.unit)]
        periods = np.unique(layout.time)
        if len(fixed) * len(periods) > most:
            return [own * (layout.time - periods.mean()) for own in fixed]
        return [own * (layout.time == period) for own in fixed for period in periods[1:]]
    keys = plan.estimator.keys
    if not plan.strategy.by_adjustment or "learner" not in keys or "matching" in keys:
        return []
    sieve = build_sieve(design)
    if design.randomized and plan.spec.learner in ("auto", "forest", "boosting"):
        return list(squares(sieve.arguments).T[:most])  # an experiment's sieve leaves curves to the learner
    return list(sieve.curves.T[:most])


def _varying_slopes(seen: AnalysisDesign) -> csr_array | None:
    if not seen.slopes or seen.settings.family != "linear":
        return None
    pairs = [(seen.written_effects[group], seen.slopes[name]) for group, name in seen.formula.slopes]
    return slope_columns(pairs, np.ones(len(seen)))


def _instrumented_slope(seen: AnalysisDesign) -> float:
    """By limited-information maximum likelihood. Two stages lean towards least squares, which hides endogeneity."""
    parts = partial_out(
        [seen.outcome, seen.treatment, *seen.instruments.T], seen.controls, seen.fixed_effects
    )
    both, instruments = np.hsplit(parts.scaled, [2])
    explained = instruments @ np.linalg.lstsq(instruments, both, rcond=1e-8)[0]
    least = eigh(explained.T @ explained, both.T @ both + 1e-9 * np.eye(2))[1][:, 0]
    return float(-least[1] * parts.spread[0] / (least[0] * parts.spread[1] or 1))


def _linearised(
    outcome: np.ndarray, columns: np.ndarray, groups: np.ndarray, family: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (n,) index of a family's fit, with the working outcome and weights that give it by least squares."""
    if family == "linear":
        return outcome, outcome, np.ones(len(outcome))
    link: Callable[[np.ndarray], np.ndarray] = logit if family == "logit" else np.log
    index = link((outcome + outcome.mean()) / 2)
    for _ in range(_NEWTON_STEPS):
        mean = expit(index) if family == "logit" else np.exp(index)
        curvature = mean * (1 - mean) if family == "logit" else mean
        curvature = curvature.clip(min=1e-6 * curvature.mean())
        working = index + (outcome - mean) / curvature
        index = working - partial_out([working], columns, groups, curvature).residuals[:, 0]
    return index, working, curvature


def _residualiser(
    columns: np.ndarray, groups: np.ndarray, curvature: np.ndarray, slopes: csr_array | None
) -> Residualise:
    def net(values: np.ndarray) -> np.ndarray:
        return values if slopes is None else absorb_slopes(values, slopes, groups, curvature)

    held = net(columns) if columns.size else columns
    return lambda values: (
        partial_out(list(net((values / curvature).T).T), held, groups, curvature).residuals.T * curvature
    )


def _from_features(
    design: AnalysisDesign, seen: AnalysisDesign, known: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Two (n,) columns: what the image features and controls say of the treatment, and of the outcome apart from it."""
    if design.features is None:
        return []
    columns = np.column_stack([design.controls, design.features])
    folds = make_folds(design.layout, 5, rng, balance=known)
    outcome = np.full(len(design), np.nan)
    held = np.column_stack([seen.treatment, seen.controls])
    outcome[known] = partial_out([seen.outcome], held).residuals[:, 0]
    return [
        cross_fit("ridge", columns, design.treatment, folds, rng),
        cross_fit("ridge", columns, outcome, folds, rng, train_on=known),
    ]


def prediction_quality(design: AnalysisDesign, node: str) -> float | None:
    """The squared correlation of a node's predictions with its labels."""
    truth = design.rows.labels[node].values
    pairs = np.array([truth, design.rows.frame[node].to_numpy(float)])[:, ~np.isnan(truth)]
    if pairs.shape[1] < _FEWEST_DF:
        return None
    return float(np.corrcoef(pairs)[0, 1] ** 2) if np.ptp(pairs, axis=1).all() else 0.0
