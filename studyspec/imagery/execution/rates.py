"""What a composite must know of its bands' units: that they agree, and which are rates.

Rates are not added up as if they were amounts: twelve months of 3 mm a day are not 36 mm.
"""

from itertools import combinations, product
from math import isclose

import numpy as np

from studyspec.data.evaluate import evaluate
from studyspec.data.period_days import DAY
from studyspec.errors import invalid_data, invalid_study
from studyspec.imagery.execution.totals import Series
from studyspec.imagery.sources.catalogue import Catalogue
from studyspec.imagery.sources.scenes import Scene
from studyspec.imagery.sources.units import UNITS, Unit
from studyspec.spec.expression import parse_expression
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import Constant, Tree, Variable, show, split, variables, walk


def refuse_mixed_units(catalogue: Catalogue) -> None:
    """Nothing is converted, so a band's scenes cannot be in different units. Other spellings of one unit pass."""
    for band in catalogue.scenes[0].bands:
        declared = {
            unit: scene
            for scene in reversed(catalogue.scenes)
            if band in scene.bands and (unit := UNITS.get(scene.bands[band].unit))
        }
        for (one, first), (other, second) in combinations(reversed(declared.items()), 2):
            same_time = one.per_day == other.per_day or (
                _is_amount(one, first, catalogue) and _is_amount(other, second, catalogue)
            )
            if one.kind == other.kind and not (one.size == other.size and same_time):
                raise invalid_data(
                    f"`{band}` is in {one.name} in `{first.bands[band].raster.name}`, "
                    f"but in {other.name} in `{second.bands[band].raster.name}`",
                    "Nothing is converted, so their values cannot be combined or compared. Convert the files to one "
                    "unit, or give each unit its own entry of `imagery`.\n"
                    "If they are already converted, correct their `units`.",
                    ("imagery", catalogue.name, "scenes"),
                )


def _is_amount(unit: Unit, scene: Scene, catalogue: Catalogue) -> bool:
    """Whether a scene's values are what its days add up to, as a month's are in `mm` or in `mm/month`."""
    if not unit.per_day or not all(own.span for own in catalogue.scenes):
        return True
    assert scene.span
    days = (scene.span.last - scene.span.first).days + 1
    return _lasts(unit, days if days > 1 else _days_of_a_date(catalogue))


def _lasts(unit: Unit, days: float) -> bool:
    """Whether so many days are a rate's own unit of time. Months, dekads and pentads vary in length."""
    return isclose(days * unit.per_day, 1, rel_tol=0.25 if unit.per_day < 1 else 1e-6)


def holds_rates(catalogue: Catalogue) -> bool:
    return any(UNITS[band.unit].per_day for band in catalogue.scenes[0].bands.values() if band.unit in UNITS)


def refuse_summed_rates(plan: Plan, catalogue: Catalogue) -> None:
    """Totals that were made from daily rates often keep their `units`, so the study has to say which it has."""
    entry, stored = catalogue.entry, catalogue.scenes[0].bands
    if entry.composite != "sum" or not all(scene.span for scene in catalogue.scenes):
        return
    for name, node in plan.nodes.items():
        if not node.direct or node.direct.onnx or node.imagery != catalogue.name:
            continue
        tree = parse_expression(node.direct.value or show(Variable((*catalogue.visible, *stored)[0])))
        used = [entry.band_name(band) for band in variables(tree)]
        unit = UNITS.get(stored[used[0]].unit) if len(used) == 1 and used[0] in stored else None
        if not (unit and unit.per_day and (converted := _conversion(tree, unit))):
            continue
        (size, time), days = converted, _days_of_a_date(catalogue)
        # A rate for each day adds up over days, and one for a shorter time does so but for a constant factor.
        daily = days == 1 and (unit.per_day >= 1 or time != 1 or len(catalogue.passes) == 1)
        if not daily and not (time == 1 and _lasts(unit, days)):
            step = f"{days:g} days" if days > 1 else f"{24 * days:g} h"
            each_day = show(tree) + (f" {_times(unit.per_day)}" if time != unit.per_day else "")
            raise invalid_study(
                f"`{name}` would add up rates: `{used[0]}` is in {unit.name}, but each date lasts about {step}",
                "If they are mean rates, write `composite: integral`"
                + (f" and `value: {each_day}`" if time != unit.per_day else "")
                + f" for the total. If they are already totals, write `value: {used[0]}"
                + (f" * {size:g}" if size != 1 else "")
                + " * 1`.",
                ("imagery", catalogue.name, "composite"),
            )


def _times(factor: float) -> str:
    return f"* {factor:g}" if factor >= 1 else f"/ {1 / factor:g}"


def _conversion(tree: Tree, unit: Unit) -> tuple[float, float] | None:
    """The factors of depth and of time, if a value is still a rate: the band itself, in mm or cm, or for each day.

    A factor of 1 is how a study says that it is none.
    """
    if any(Constant(1) in split(part, "*", "/") for part in walk(tree) if not isinstance(part, Constant)):
        return None
    probes = np.array([1.0, 2.0])
    factors = np.asarray(evaluate(tree, lambda _: probes), float) / probes
    sizes = (1, unit.size, unit.size / 10) if unit.size > 10 else (1, unit.size)
    found = product(sizes, (1, unit.per_day))
    return next((pair for pair in found if np.allclose(abs(factors), pair[0] * pair[1], atol=0)), None)


def _days_of_a_date(catalogue: Catalogue) -> float:
    heads = [scenes[0] for scenes in catalogue.passes]
    first, last = np.array([(one.span.first, one.span.last) for one in heads if one.span], "M8[D]").T
    if step := heads[0].step:
        return float((last[0] - first[0]) // DAY + 1) / step.among
    series = Series.of(first, last)
    return float(np.median((series.last - series.first) // DAY + 1))
