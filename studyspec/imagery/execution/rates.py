"""Rates are not added up as if they were amounts: twelve months of 3 mm a day are not 36 mm."""

import numpy as np

from studyspec.data.evaluate import evaluate
from studyspec.errors import invalid_study
from studyspec.imagery.execution.totals import DAY, Series
from studyspec.imagery.sources.catalogue import Catalogue
from studyspec.imagery.sources.units import UNITS, Unit
from studyspec.spec.expression import parse_expression
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import Tree, Variable, show, variables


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
        if not (unit and unit.per_day and _is_rate(tree, unit)):
            continue
        days = _days_of_a_date(catalogue)
        if days != 1 and not (isinstance(tree, Variable) and np.isclose(days * unit.per_day, 1)):
            step = f"{days:g} days" if days > 1 else f"{24 * days:g} h"
            raise invalid_study(
                f"`{name}` would add up rates: `{used[0]}` is in {unit.name}, but each date lasts about {step}",
                "If they are mean rates, write `composite: integral`"
                + (f" and `value: {used[0]} * {unit.per_day:g}`" if unit.per_day != 1 else "")
                + f" for the total. If they are already totals, write `value: {used[0]} * 1`.",
                ("imagery", catalogue.name, "composite"),
            )


def _is_rate(tree: Tree, unit: Unit) -> bool:
    """Whether it is the band itself, or the band converted to a rate for each day."""
    if isinstance(tree, Variable):
        return True
    probes = np.array([1.0, 2.0])
    return unit.per_day != 1 and np.allclose(
        np.asarray(evaluate(tree, lambda _: probes), float), probes * unit.per_day
    )


def _days_of_a_date(catalogue: Catalogue) -> float:
    heads = [scenes[0] for scenes in catalogue.passes]
    first, last = np.array([(one.span.first, one.span.last) for one in heads if one.span], "M8[D]").T
    if step := heads[0].step:
        return float((last[0] - first[0]) // DAY + 1) / step.among
    series = Series.of(first, last)
    return float(np.median((series.last - series.first) // DAY + 1))
