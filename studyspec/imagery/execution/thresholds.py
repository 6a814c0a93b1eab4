"""A threshold is refused where it was written for another unit than its band's, as 30 is for kelvin."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from studyspec.data.evaluate import evaluate
from studyspec.errors import invalid_study
from studyspec.findings import KeyPath
from studyspec.imagery.cache import Arrays
from studyspec.imagery.pixels.channels import over_pixels
from studyspec.imagery.pixels.measures import DirectMeasure, channel
from studyspec.imagery.sources.catalogue import Catalogue
from studyspec.imagery.sources.units import UNITS, Unit
from studyspec.spec.expression import DAILY, function_name
from studyspec.spec.syntax import Call, Chain, Tree, Variable, show, variables, walk

_ORDERINGS = [(operator,) for operator in ("<", "<=", ">", ">=")]


def refuse_other_units(
    catalogue: Catalogue,
    text: str,
    columns: Mapping[str, np.ndarray],
    read: Callable[[list[DirectMeasure]], list[Arrays]],
    at: KeyPath,
) -> None:
    """That is one which nothing in the declared unit reaches, and which the other unit would.

    Files often keep their old unit after a conversion, so the pixels are then ``read``, to see that they are in it.
    """
    scene = catalogue.scenes[0]
    suspects: dict[tuple[Tree, Unit], dict[str, str]] = {}
    for part, side, limit in _thresholds(over_pixels(text, catalogue.columns), columns):
        bands = {name: catalogue.entry.band_name(name) for name in variables(side) if name not in columns}
        declared = {scene.bands[band].unit for band in bands.values()}
        if len(declared) != 1 or not (unit := UNITS.get(declared.pop())):
            continue
        if not _reached(side, limit, unit.span, columns) and _reached(side, limit, unit.other_span, columns):
            suspects.setdefault((part, unit), {}).update(bands)
    for (part, unit), bands in suspects.items():
        name, band = next(iter(bands.items()))
        own = DirectMeasure(Variable(name), (name,), (channel(catalogue, band),), "min")
        layers = (replace(own.channels[0], each_date=own, composite=how) for how in ("min", "max"))
        least, most = read([replace(own, channels=(one,), reduce=str(one.composite)) for one in layers])
        low, high = np.fmin.reduce(least["values"]), np.fmax.reduce(most["values"])
        if unit.span[0] <= low and high <= unit.span[1]:
            converted = " and ".join(f"`{name} {unit.conversion}`" for name in bands)
            raise invalid_study(
                f"`{show(part)}` has a threshold for {unit.other}, but `{name}` in `{scene.bands[band].raster.name}` "
                f"is in {unit.name}, and runs from {low:.4g} to {high:.4g}",
                f"Write {converted} for {unit.other}, or give the threshold in {unit.name}."
                if unit.conversion
                else f"Convert nothing, and give the threshold in {unit.name}.",
                at,
            )


def _thresholds(tree: Tree, columns: Mapping[str, np.ndarray]) -> Iterator[tuple[Tree, Tree, Tree]]:
    """Each comparison or function that holds something of the pixels against a limit; that; and the limit."""
    for part in walk(tree):
        if isinstance(part, Chain) and part.operators in _ORDERINGS:
            sides = part.operands
        elif isinstance(part, Call) and function_name(part) in (*DAILY, "clip", "min", "max"):
            sides = part.arguments
        else:
            continue
        limits = [side for side in sides if set(variables(side)) <= set(columns)]
        for side in (side for side in sides if side not in limits):
            yield from ((part, side, limit) for limit in limits)


def _reached(side: Tree, limit: Tree, span: tuple[float, float], columns: Mapping[str, np.ndarray]) -> bool:
    """Whether ``side`` meets the limit, for some row, as its bands run over a span."""

    def named(name: str) -> np.ndarray:
        if name not in columns:
            return np.linspace(*span, 101)[:, None]
        return np.array([np.fmin.reduce(columns[name]), np.fmax.reduce(columns[name])])

    gap = np.asarray(evaluate(side, named), float) - np.asarray(evaluate(limit, named), float)
    return not ((gap > 0).all() or (gap < 0).all())
