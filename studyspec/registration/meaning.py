"""What a plan means, as JSON values: equal for any two study files that ask for the same study.

It is derived from the models, so a new key is covered as soon as it exists.
"""

import posixpath
from dataclasses import replace
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from studyspec.addresses import public_values
from studyspec.analysis.roles import pixel_side
from studyspec.registration.spelling import expression, formula_parts
from studyspec.spec.adoption import Adoption
from studyspec.spec.base import Model
from studyspec.spec.data import Data, Location, Table
from studyspec.spec.encoders import named
from studyspec.spec.expression import Expression
from studyspec.spec.imagery import Imagery, Window
from studyspec.spec.indirect import Indirect
from studyspec.spec.nodes import Node
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.quantities import SNAPPED_SIDE, Side, Span

UNORDERED = frozenset(
    {"analyses", "benchmarks", "by", "classes", "cluster", "columns", "erase", "exact", "features", "for"}
    | {"mediators", "missing", "nodes", "placebo_dates", "placebo_outcomes", "refuters", "scenes", "shows"}
    | {"sidecars", "strata"}
)
"""Lists whose order means nothing. Any other list is taken as ordered, so that no change can be missed."""


class Keys(dict[str, Any]):
    """A part of a study that knows which of its keys hold their defaults."""

    defaulted: frozenset[str] = frozenset()


def meaning(plan: Plan) -> Keys:
    """It mirrors the study file, with every default and every `.` spelled out."""
    keys = _keys(plan.study)
    for key in ("sources", "paper"):  # the terms of the data, and the look of tables, shape no result
        keys.pop(key, None)
    nodes = {
        name: node.model_copy(update={"column": None}) if node.column == name else node
        for name, node in plan.nodes.items()
    }
    keys["nodes"] = {name: _keys(node) for name, node in nodes.items() if node != Node()}
    for name, entry in keys["imagery"].items():
        # `patch` and `resolution` go by the sensor's finest band, which may be none of those that are read.
        pixel = pixel_side(plan, None, name)
        entry["band_resolution"] = None if pixel == plan.study.imagery[name].effective_resolution else pixel
        entry.defaulted |= {"band_resolution"}
    keys["analyses"] = {
        name: _analysis(plan.analyses[name], plan.study.data) for name in sorted(plan.analyses)
    }
    keys["dag"] = []
    if dag := plan.dag:
        linked = {name for edge in (*dag.directed, *dag.bidirected) for name in edge}
        keys["dag"] += [f"{cause} -> {effect}" for cause, effect in dag.directed]
        keys["dag"] += [f"{a} <-> {b}" for a, b in dag.bidirected] + sorted(set(dag.nodes) - linked)
    if keys["question"]:
        keys["question"] = " ".join(keys["question"].split())
    return public_meaning(keys)


def public_meaning(keys: Any) -> Any:
    """With each address in its public form. A stored meaning may hold them whole."""
    keys = public_values(keys)
    for entry in keys.get("imagery", {}).values():
        if isinstance(entry.get("scenes"), list):
            entry["scenes"].sort(key=repr)
    return keys


def _analysis(analysis: AnalysisPlan, data: Data) -> Keys:
    spec, formula = analysis.spec, analysis.formula
    if analysis.strategy.adoption and (spec.section(Adoption) or Adoption()).changes != "between-means":
        effects = [effect for effect in formula.fixed_effects if effect not in ((data.unit,), (data.time,))]
        formula = replace(formula, fixed_effects=tuple(effects))  # the design removes those anyway
    defaults = {**analysis.strategy.defaults, **analysis.estimator.defaults}
    keys = _keys(
        spec.model_copy(update={key: getattr(spec, key) or value for key, value in defaults.items()})
    )
    keys |= {"strategy": analysis.strategy.name, "estimand": analysis.estimand}
    keys |= {"estimator": analysis.estimator.name, "correction": analysis.correction}
    keys["formula"] = formula_parts(formula)
    keys.defaulted -= {"strategy", "estimand", "estimator", "correction"}
    return keys


def _resolved(model: BaseModel) -> dict[str, Any]:
    """The keys that have several spellings, or a default that follows from other keys."""
    match model:
        case Window(start=start, end=end):
            return {
                "start": Span(start.first, start.first) if isinstance(start, Span) else start,
                "end": Span(end.last, end.last) if isinstance(end, Span) else end,
            }
        case Imagery(patch=patch, bands=bands, effective_resolution=resolution):
            metres = patch and patch.metres(resolution)
            if patch and patch.unit == "px" and patch.amount < SNAPPED_SIDE:
                metres = None  # whole pixels, where the same side in metres is centred exactly
            return {
                "patch": Side(float(f"{metres:.12g}"), "m") if metres else patch,
                "resolution": resolution,
                "bands": bands and tuple(map(model.band_name, bands)),
                "mask": model.effective_mask,
            }
        case Location(x=x, crs=crs):
            return {"crs": crs.upper() if crs else "EPSG:4326" if x else None}
        case Table(table=str(path)):
            return {"table": posixpath.normpath(path)}
        case Indirect(encodes=True, encoder=None):
            return {"encoder": named("mosaiks")}
    return model.canonical() if isinstance(model, Model) else {}


def _keys(model: BaseModel) -> Keys:
    model = model.model_copy(update=_resolved(model))
    dumped = model.model_dump(mode="json")
    keys = Keys()
    for name, field in type(model).model_fields.items():
        if (key := field.alias or name) not in dumped:
            continue
        value = _spelled(getattr(model, name), dumped[key], is_of_type(field, Expression))
        if key in UNORDERED and isinstance(value, list):
            value = sorted(value, key=repr)
        # A list of one stands for its item.
        keys[key] = value[0] if key == "scenes" and isinstance(value, list) and len(value) == 1 else value
        if getattr(model, name) == field.get_default(call_default_factory=True):
            keys.defaulted |= {key}
    return keys


def _spelled(value: Any, dumped: Any, is_expression: bool) -> Any:
    if isinstance(value, BaseModel) and isinstance(dumped, dict):
        return _keys(value)
    if isinstance(value, dict):
        return {str(key): _spelled(value[key], dumped[str(key)], is_expression) for key in sorted(value)}
    if isinstance(value, tuple | list) and isinstance(dumped, list):
        return [_spelled(*pair, is_expression) for pair in zip(value, dumped, strict=True)]
    return expression(value) if is_expression and isinstance(value, str) else dumped


def is_of_type(field: FieldInfo, wanted: Any) -> bool:
    """Whether a key holds this type, alone or in a union, list or mapping."""
    return _mentions(field.rebuild_annotation(), wanted)


def _mentions(annotation: Any, wanted: Any) -> bool:
    arguments, own = get_args(annotation), get_args(wanted)
    # Annotating a type further appends to its arguments.
    refines = bool(own) and arguments[: len(own)] == own
    return annotation == wanted or refines or any(_mentions(argument, wanted) for argument in arguments)
