"""The total: the mean effect on the treated rows times Σ w d, the sum of their weights and doses.

The rows are taken as given, so its interval is the effect's, scaled.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from studyspec.analysis.addition import Addition
from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.evidence import Data
from studyspec.analysis.terms import term_values
from studyspec.checks.data.absorbing_outcome import is_one_way
from studyspec.correction.estimate import estimate
from studyspec.data.values import is_binary, numbers
from studyspec.errors import invalid_data
from studyspec.estimators.regression.anderson_rubin import robust_interval
from studyspec.extensions.total.arms import arm_amounts
from studyspec.extensions.total.carbon import emissions
from studyspec.extensions.total.results import TotalEffect
from studyspec.extensions.total.settings import Total, is_rescaled
from studyspec.results.record import keyed
from studyspec.spec.derived import definitions
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.syntax import Variable, show
from studyspec.stats.variance.interval import Interval

_HECTARES = "ha", "hectare", "hectares"


def total(plan: Plan, data: Data, found: Estimate) -> Addition:
    design = data.designs[found.design.plan.name]
    analysis, binary = design.plan, is_binary(design.treatment)
    spec, formula, at = analysis.spec.section(Total), analysis.formula, analysis.at("total")
    assert spec is not None
    if not binary and is_rescaled(formula.treatment, definitions(plan), "center"):
        raise invalid_data(
            f"`total` has no meaning here: `{show(formula.treatment)}` is not zero where there is no treatment",
            "Write the dose in its own units.",
            at,
        )
    if binary and analysis.estimand == "ate" and "att" in analysis.estimator.estimands and not _even(design):
        found = estimate(replace(design, rows=replace(design.rows, plan=replace(analysis, estimand="att"))))
    used = found.used
    sizes = _sizes(design, spec, used & (design.treatment != 0))
    multiplier = float((sizes * used) @ design.treatment)
    summed, rows = _scaled(found, multiplier), np.count_nonzero(design.treatment[used])
    everywhere = _treated_rows(analysis, data)
    entry = TotalEffect(
        **dict(summed.stated()),
        units=_units(plan, analysis, spec),
        rows=rows,
        multiplier=multiplier,
        basis="att" if found.design.estimand == "att" or (binary and _even(design)) else "same-effect",
        left_out=max(everywhere - rows, 0),
        cumulative=is_one_way(design.outcome, design.layout),
    )
    if (grid := plan.study.data.grid) and grid.sample:
        from studyspec.data.grid import cell_count

        of_cells = np.bincount(
            design.layout.unit, sizes * used * design.treatment, data.sample.unit.max() + 1
        )
        summed = _whole_grid(summed, of_cells, cell_count(grid, plan.study.folder), analysis.spec.level)
        entry = entry.model_copy(update={"whole_grid": summed.stated()})
    if spec.carbon:
        _require_hectares(analysis, entry)
        entry = entry.model_copy(update={"co2": emissions(summed, spec.carbon, analysis.spec.level)})
    if binary and analysis.correction in ("ppi", "ppi++") and list(design.labels) == [analysis.outcome]:
        entry = entry.model_copy(update={"arms": arm_amounts(design, sizes * used)})
    return Addition(keyed(entry))


def _even(design: AnalysisDesign) -> bool:
    """Whether every row had one chance of treatment, so that the treated's mean effect is that of all."""
    chances = design.known_propensity
    return design.randomized and design.strata is None and (chances is None or not np.ptp(chances))


def _treated_rows(analysis: AnalysisPlan, data: Data) -> int:
    """In the whole sample. A lagged treatment has no column there, and is not counted."""
    term = analysis.formula.treatment
    if not isinstance(term, Variable):
        return 0
    return int(np.count_nonzero(np.nan_to_num(term_values(term, data.measured.frame, (), missing=True))))


def _sizes(design: AnalysisDesign, spec: Total, treated: np.ndarray) -> np.ndarray:
    """(n,) each row's weight as it was given, and its `times`."""
    sizes, weights, at = np.ones(len(design)), design.settings.weights, design.at("total", "times")
    for name in filter(None, {weights, spec.times}):
        values = numbers(design.rows.frame[name], at)
        if name != weights and not np.allclose(values[treated], values[treated][0], rtol=1e-3):
            raise invalid_data(
                f"`{name}` differs between the treated rows, which the estimate weighs "
                + (f"by `{weights}`" if weights else "alike"),
                f"The total needs the mean effect weighted by it. Add `weights: {name}`, or analyse the amount "
                "itself: the outcome times it.",
                at,
            )
        sizes = sizes * values
    return sizes


def _scaled(found: Estimate, multiplier: float) -> Interval:
    own = robust_interval(found)
    low, high = sorted(multiplier * end for end in (own.conf_low, own.conf_high))
    error = abs(multiplier) * own.std_error
    return replace(own, estimate=multiplier * own.estimate, std_error=error, conf_low=low, conf_high=high)


def _whole_grid(drawn: Interval, of_cells: np.ndarray, cells: int, level: float) -> Interval:
    """From each drawn cell's part of the multiplier, whose sum over all the ``cells`` is itself an estimate."""
    factor = cells / len(of_cells)
    error = (
        abs(drawn.estimate / of_cells.mean())
        * of_cells.std(ddof=1)
        * np.sqrt((1 - 1 / factor) / len(of_cells))
    )
    margin = error * ndtri((1 + level) / 2)
    return replace(
        drawn,
        estimate=factor * drawn.estimate,
        std_error=factor * np.hypot(drawn.std_error, error),
        conf_low=factor * (drawn.estimate - np.hypot(drawn.estimate - drawn.conf_low, margin)),
        conf_high=factor * (drawn.estimate + np.hypot(drawn.conf_high - drawn.estimate, margin)),
    )


def _units(plan: Plan, analysis: AnalysisPlan, spec: Total) -> str | None:
    """The outcome's; or for one that has none, those of what it is multiplied by."""

    def of(name: str | None) -> str | None:
        node = plan.nodes.get(name or "")
        return "ha" if name and name == plan.study.data.unit_area else node.measured_in if node else None

    own = of(analysis.outcome) if isinstance(analysis.formula.outcome, Variable) else None
    other = of(spec.times or analysis.spec.weights)
    return f"{own} × {other or spec.times}" if own and (other or spec.times) else own or other


def _require_hectares(analysis: AnalysisPlan, entry: TotalEffect) -> None:
    direct = analysis.nodes[analysis.outcome].direct
    if entry.cumulative:
        raise invalid_data(
            f"`{analysis.outcome}` only moves one way within units, so its total counts a hectare again in each "
            "later period",
            "`carbon` needs each period's own loss as the outcome.",
            analysis.at("total", "carbon"),
        )
    if entry.units not in _HECTARES and (entry.units or direct):
        raise invalid_data(
            f"`carbon` is for each hectare, but the total is {f'in {entry.units}' if entry.units else 'not an area'}",
            "Measure the outcome with `reduce: area`, or name the hectares that it is a share of as `total.times`.",
            analysis.at("total", "carbon"),
        )
