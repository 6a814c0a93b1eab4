"""The jump at a cutoff, by a local line on each side.

With outcome weights w from the lines at bandwidth h, the estimate is ``τ̂ = w'y / w'd``. In a sharp design
``w'd = ±1``. Its bias is ``Σₛ β₂ₛ w'x²ₛ``, where ``β₂ₛ`` is half the second derivative of ``y - τd`` on side s.

- `robust` (Calonico, Cattaneo and Titiunik 2014) estimates each ``β₂ₛ`` by a quadratic at bandwidth b. The corrected
  estimate is linear in y too, and its weights give the influence values.
- `bias-aware` (Armstrong and Kolesár 2020) bounds the second derivative by M, and so the bias by ``M/2 |w'x²sign(x)|``.

Controls and fixed effects enter both fits additively (Calonico, Cattaneo, Farrell and Titiunik 2019).
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from studyspec.analysis.design import Design
from studyspec.analysis.fit import Fit, LastRegression, Noise
from studyspec.analysis.intervals import effect_interval
from studyspec.errors import invalid_data, located
from studyspec.estimators.regression.anderson_rubin import anderson_rubin
from studyspec.estimators.regression.first_stage import FirstStageFit
from studyspec.estimators.regression.results import FirstStageStrength
from studyspec.results.record import Entries, keyed
from studyspec.stats.effect import Effect, Smoothing
from studyspec.stats.layout import compact
from studyspec.stats.variance.interval import correlation
from studyspec.strategies.rd.bandwidth import FEWEST_VALUES, Selector
from studyspec.strategies.rd.border import STRADDLES
from studyspec.strategies.rd.local import LocalFit, Sides, local_fit, neighbour_error, net_of_controls
from studyspec.strategies.rd.results import Jump
from studyspec.strategies.rd.settings import Discontinuity, settings_of

OUTSIDE = "beyond the bandwidth"
_COARSE = (
    f"The interval was widened for the largest bias under the estimated curvature, and the bandwidth chosen for that, "
    f"since the running variable has at most {FEWEST_VALUES} values near the cutoff on a side."
)


@dataclass(frozen=True)
class Choice:
    """The bandwidths, and for a bias-aware interval the curvature of the outcome and of the treatment."""

    bandwidth: float
    bias_bandwidth: float
    curvature: tuple[float, float] | None = None


def arrange(design: Design) -> tuple[Sides, dict[str, np.ndarray]]:
    """The rows that may be used, and the masks of those that may not."""
    rd = settings_of(design.settings)
    offset = design.columns[rd.running] - rd.cutoff
    straddles = design.extras.get(STRADDLES, np.zeros(len(design), bool))
    donut = (np.abs(offset) < rd.length("donut")) & ~straddles
    rows = design.cache.get(np.argsort, np.abs(offset))
    rows = rows[~(straddles | donut)[rows]]
    above = is_above(design, rows)[rows]
    arrays = (design.row_weights, design.controls, design.fixed_effects)
    sides = Sides(rows, np.abs(offset[rows]), above, *(values[rows] for values in arrays))
    return sides, {"straddling the border": straddles, "inside the donut": donut}


def is_above(design: Design, used: np.ndarray) -> np.ndarray:
    """(n,) each row's side. ``used`` are the positions of those that decide where a row at the cutoff belongs."""
    rd = settings_of(design.settings)
    offset = design.columns[rd.running] - rd.cutoff
    if offset.all():
        return offset > 0
    below = rd.at_cutoff == "below" if rd.at_cutoff else _sharp(design.treatment[used], offset[used] > 0)
    return offset > 0 if below else offset >= 0


def is_sharp(design: Design) -> bool:
    """Whether the side decides the treatment in every row."""
    return _sharp(design.treatment, is_above(design, np.arange(len(design))))


def _sharp(treatment: np.ndarray, above: np.ndarray) -> bool:
    """Whether the side decides the treatment."""
    return all(len(own) and own.min() == own.max() for own in map(treatment.compress, (above, ~above)))


def _require_values(design: Design, sides: Sides, least: int, key: str) -> None:
    rd = settings_of(design.settings)
    for word, support in zip(("below", "above"), sides.support(), strict=True):
        if len(support) >= least:
            continue
        if key == "bandwidth":
            where, hint = (
                " within the bandwidth",
                "Widen `bandwidth`, which is in the running variable's units.",
            )
        else:
            where, hint = "", "Check `cutoff` and `where`. At a border, use `measure: signed-distance`."
        raise invalid_data(
            f"`{rd.running}` has {len(support)} distinct values {word} the cutoff of {rd.cutoff:g}{where}",
            f"The fit on each side needs at least {least}.\n{hint}",
            design.at("rd", key),
        )


def choose(design: Design, sides: Sides) -> Choice:
    """Those that are not given. In a fuzzy design they are for ``y - τd``, with τ from those for y."""
    rd, together = settings_of(design.settings), design.layout.together
    groups = compact(together[sides.rows]) if together.max() + 1 < len(design) else None
    outcome, treatment = design.outcome[sides.rows], design.treatment[sides.rows]
    sharp = _sharp(treatment, sides.above)

    def selector(values: np.ndarray) -> Selector:
        return Selector.of(sides, net_of_controls(sides, values), groups, rd.kernel)

    def pilot_effect(bandwidth: float) -> float:
        near = sides.within(bandwidth, rd.kernel)
        targets = np.column_stack([outcome, treatment])[: len(near.rows)]
        jumps = local_fit(near, targets, 1).contrasts[0] @ targets
        return float(jumps[0] / jumps[1]) if abs(jumps[1]) > 1e-9 * np.ptp(treatment) else 0.0

    given = rd.length("bandwidth")
    if given and rd.interval == "robust":
        return Choice(given, rd.length("bias_bandwidth") or given)
    own, effect = selector(outcome), 0.0
    chosen = Choice(given, rd.length("bias_bandwidth") or given) if given else Choice(*own.estimated())
    linearised = own
    if not sharp and not given:
        effect = pilot_effect(chosen.bandwidth)
        linearised = selector(outcome - effect * treatment)
        chosen = Choice(*linearised.estimated())
    coarse = own.mass_points and chosen.bias_bandwidth and chosen.bandwidth <= own.holding(FEWEST_VALUES)
    if not (rd.bias_aware or (coarse and rd.interval is None and not rd.bias_bandwidth)):
        return chosen
    curvature = (
        own.curvature() if rd.curvature is None else rd.curvature,
        0.0 if sharp else selector(treatment).curvature(),
    )
    bandwidth = given or linearised.worst_case(curvature[0] + abs(effect) * curvature[1])
    return Choice(bandwidth, bandwidth, curvature)


def local_linear(design: Design) -> Fit:
    rd, size = settings_of(design.settings), len(design)
    sides, excluded = arrange(design)
    _require_values(design, sides, 2 if rd.curvature is not None else 3, "cutoff")
    left_out = np.logical_or(*excluded.values())
    with located(design.at("formula")):
        chosen = choose(design, sides)
    near = sides.within(chosen.bandwidth, rd.kernel)
    wide = sides.within(chosen.bias_bandwidth, rd.kernel)
    _require_values(design, near, 2, "bandwidth")
    _require_values(design, wide, 2 if chosen.curvature else 3, "bandwidth")
    targets, count = np.column_stack([design.outcome[wide.rows], design.treatment[wide.rows]]), len(near.rows)
    with located(design.at("formula")):
        line = local_fit(near, targets[:count], 1)
        last = line if chosen.curvature else local_fit(wide, targets, 2)
    plain = np.append(line.contrasts[0], np.zeros(len(targets) - count))
    jump, first_stage = plain @ targets
    if abs(first_stage) <= 1e-9 * np.ptp(design.treatment):
        raise invalid_data(
            f"`{design.names.treatment}` does not change where `{rd.running}` crosses {rd.cutoff:g}",
            "Check `cutoff`. It is in the running variable's units.",
            design.at("rd", "cutoff"),
        )
    estimate = jump / first_stage
    moments = np.array(
        [(plain * side) @ (wide.distance / last.scale) ** 2 for side in (~wide.above, wide.above)]
    )
    bias = np.array(chosen.curvature or (0, 0)) / 2 * np.abs(moments).sum() * last.scale**2
    if chosen.curvature:
        largest = (bias[0] + abs(estimate) * bias[1]) / abs(first_stage)
        weights, smoothing = plain, Smoothing(largest=float(largest), reason="" if rd.bias_aware else _COARSE)
    else:
        weights = plain - moments @ last.contrasts[3:]
        smoothing = Smoothing(removed=float((plain - weights) @ targets @ [1, -estimate] / first_stage))

    def on_all(values: np.ndarray) -> np.ndarray:
        full = np.zeros((size, *values.shape[1:]))
        full[wide.rows] = values
        return full

    contrast, leverage = weights / first_stage, on_all(last.leverage)
    effect = Effect(
        float(estimate - smoothing.removed),
        on_all(contrast * (last.residuals @ [1, -estimate])),
        on_all(contrast),
        leverage,
        smoothing=smoothing,
        neighbour_error=None if wide.adjusted else neighbour_error(wide, targets @ [1, -estimate], contrast),
    )
    sharp = _sharp(targets[:, 1], wide.above)
    outside = ~left_out & (on_all(np.ones(len(targets))) == 0)
    fit = Fit(
        effect,
        diagnostics=keyed(_described(rd, chosen, near, sharp, first_stage, effect)),
        excluded={reason: mask for reason, mask in {**excluded, OUTSIDE: outside}.items() if mask.any()},
        regression=LastRegression(on_all(last.orthogonal), fixed_effects=_effects(design, wide)),
    )
    if sharp:
        return fit
    stages = [
        Effect(
            float(weights @ targets @ mix),
            on_all(weights * (last.residuals @ mix)),
            on_all(weights),
            leverage,
        )
        for mix in np.array([[1, -estimate], [0, 1]])
    ]
    r2 = _partial_r2(near, line, targets)
    return replace(fit, describe=partial(_first_stage, design, fit, stages, estimate, tuple(bias), r2))


def _effects(design: Design, wide: Sides) -> np.ndarray:
    """(n, q) the fixed effects, with a level of their own for the rows that were not fitted."""
    effects = np.zeros_like(design.fixed_effects)
    effects[wide.rows] = wide.fixed_effects + 1
    return effects


def _described(
    rd: Discontinuity, chosen: Choice, near: Sides, sharp: bool, first_stage: float, effect: Effect
) -> Jump:
    assert effect.smoothing is not None
    robust, (below, above) = chosen.curvature is None, near.support()
    return Jump(
        running=rd.running,
        cutoff=rd.cutoff,
        design="sharp" if sharp else "fuzzy",
        treatment_jump=first_stage,
        kernel=rd.kernel,
        bandwidth=chosen.bandwidth,
        bias_bandwidth=chosen.bias_bandwidth if robust else None,
        bandwidth_chosen=not rd.bandwidth,
        rows_below=np.count_nonzero(~near.above),
        rows_above=np.count_nonzero(near.above),
        values_below=len(below),
        values_above=len(above),
        interval="robust" if robust else "bias-aware",
        bias=effect.smoothing.removed if robust else None,
        curvature=chosen.curvature[0] if chosen.curvature else None,
        largest_bias=None if robust else effect.smoothing.largest,
    )


def _partial_r2(near: Sides, line: LocalFit, targets: np.ndarray) -> float:
    """The share of the treatment's variance, net of the lines and the controls, that the jump explains."""
    weights = line.contrasts[0]
    explained = (weights @ targets[: len(weights), 1]) ** 2 / (weights**2 @ (1 / near.weights))
    return float(explained / (explained + near.weights @ line.residuals[:, 1] ** 2))


def _first_stage(
    design: Design,
    fit: Fit,
    stages: list[Effect],
    estimate: float,
    bias: tuple[float, float],
    r2: float,
    noise: Noise | None,
) -> Entries:
    """The strength of the jump in treatment. ``stages`` are the jumps in ``y - τ̂d`` and in d.

    ``bias`` bounds that of the jump in y, and in d.
    """
    found = [effect_interval(design, fit, stage) for stage in stages]
    errors = np.array([each.std_error for each in found])
    assert stages[0].contrast is not None
    influence, weight = np.array([stage.influence for stage in stages]).T, stages[0].contrast ** 2
    related = correlation(influence, design.layout, design.settings.dependence, weight / weight.sum())
    stage = FirstStageFit(
        np.array([[each.estimate for each in found]]),
        related * errors * errors[:, None],
        min(each.df for each in found),
        r2,
        (found[1].estimate, found[1].std_error),
    )
    strength = FirstStageStrength(
        instruments=1,
        f=stage.f,
        critical_value=stage.critical_value,
        partial_r2=r2,
        coefficient=found[1].estimate,
        std_error=found[1].std_error,
        **anderson_rubin(design, stage, estimate, bias),
    )
    return keyed(strength)
