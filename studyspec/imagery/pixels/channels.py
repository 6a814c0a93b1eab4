"""The layers of a composite: a band, or an expression that is taken on each date."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from studyspec.data.evaluate import evaluate
from studyspec.spec.expression import parse_expression
from studyspec.spec.syntax import COMPARISONS, Call, Chain, Constant, Prefix, Tree, Variable, show, variables


@dataclass(frozen=True)
class Channel:
    band: str
    classes: bool = False
    """Its median is one of its values."""
    averaged: bool = True
    """A coarser pixel takes the mean of the finer ones, and not the one at its centre."""
    single: bool = False
    """It is stored in single precision, and so is compared in that: widened, its 0.3 would be above 0.3."""
    each_date: "PixelFormula | None" = None
    """What is composited in place of ``band``."""
    composite: str | None = None
    """How ``each_date`` is composited."""
    counted: str | None = None
    """The band whose stored pixels ``each_date`` is a count for. Each pixel that is read takes its share of one."""
    around: "Around | None" = None
    """What is worked out from the composite of each pixel's neighbours, in place of ``band``."""

    @property
    def stored(self) -> tuple["Channel", ...]:
        """The bands that are read for it."""
        return tuple(own for own in self.parts if not own.each_date)

    @property
    def parts(self) -> tuple["Channel", ...]:
        """Itself, and all that it is worked out from on each date."""
        inner = self.each_date.channels if self.each_date else ()
        return (self, *(part for own in inner for part in own.parts))


@dataclass(frozen=True)
class PixelFormula:
    tree: Tree
    names: tuple[str, ...]
    channels: tuple[Channel, ...]
    """One for each of ``names``."""

    def per_pixel(self, image: Mapping[Channel, np.ndarray]) -> np.ndarray:
        """Not finite where a pixel has no value. Outside the scenes it has none, whatever the expression."""
        if isinstance(self.tree, Variable):
            return image[self.channels[self.names.index(self.tree.name)]]
        bands = {
            name: image[channel].astype(np.float32, copy=False) if channel.single else image[channel]
            for name, channel in zip(self.names, self.channels, strict=True)
        }
        unseen = np.logical_and.reduce([np.isnan(band) for band in bands.values()])
        return np.where(unseen, np.float32(np.nan), evaluate(self.tree, bands.__getitem__))


@dataclass(frozen=True)
class Around:
    kind: str
    """`slope`, `aspect`, or `patch`: whether the pixel is in a large enough patch."""
    of: PixelFormula
    least: float = 0
    """The area of the smallest patch that counts, in square metres."""
    corners: bool = False
    """Pixels that share only a corner are in one patch."""
    within_unit: bool = False
    """Only a patch's ground inside the unit counts, so the layer is that of ``of`` until the unit is known."""


def rewritten(tree: Tree, rule: Callable[[Tree], Tree | None]) -> Tree:
    """With the largest parts for which ``rule`` gives a tree replaced by that tree."""
    if (other := rule(tree)) is not None:
        return other
    match tree:
        case Chain(operands):
            return replace(tree, operands=tuple(rewritten(part, rule) for part in operands))
        case Call(_, arguments):
            return replace(tree, arguments=tuple(rewritten(part, rule) for part in arguments))
        case Prefix(_, operand):
            return replace(tree, operand=rewritten(operand, rule))
    return tree


def taken_apart(tree: Tree, names: Collection[str]) -> tuple[Tree, dict[str, Tree]]:
    """With each largest part that uses only these names as a variable, named by its text; and those parts."""
    parts: dict[str, Tree] = {}

    def rule(part: Tree) -> Tree | None:
        if not (used := variables(part)) or not set(used) <= set(names):
            return None
        parts[show(part)] = part
        return Variable(show(part))

    return rewritten(tree, rule), parts


def over_pixels(expression: str, columns: Collection[str]) -> Tree:
    """An expression in which each part that uses only ``columns`` is a variable, named by its text."""
    return with_exact_thresholds(taken_apart(parse_expression(expression), columns)[0])


def bands_among(expression: str | None, columns: Collection[str]) -> list[str]:
    return (
        [name for name in variables(parse_expression(expression)) if name not in columns]
        if expression
        else []
    )


def bound(tree: Tree, values: Mapping[str, float]) -> Tree:
    """With numbers in place of some variables."""
    numbers: dict[Tree, Tree] = {Variable(name): Constant(value) for name, value in values.items()}
    return rewritten(tree, numbers.get)


def with_exact_thresholds(tree: Tree) -> Tree:
    """Where one band is rescaled and compared with a number, the result is first rounded to about six digits.

    In single precision, `cover * 0.01 >= 0.3` would otherwise be false at 30.
    """
    match tree:
        case Chain((left, right), (operator,)) if operator in COMPARISONS and not operator.endswith("in"):
            return replace(tree, operands=(_rounded(left, right), _rounded(right, left)))
        case Chain(operands):
            return replace(tree, operands=tuple(map(with_exact_thresholds, operands)))
        case Call(_, arguments):
            return replace(tree, arguments=tuple(map(with_exact_thresholds, arguments)))
        case Prefix(_, operand):
            return replace(tree, operand=with_exact_thresholds(operand))
    return tree


def _rounded(side: Tree, other: Tree) -> Tree:
    rescaled = isinstance(side, Chain) and set(side.operators) <= set("+-*/") and len(variables(side)) == 1
    limit = float(evaluate(other, float)) if rescaled and not variables(other) else 0
    if not 1e-20 < abs(limit) < 1e5:
        return with_exact_thresholds(side)
    digits = math.ceil(5.5 - math.log10(abs(limit)))
    return Call("round", (side, Constant(digits))) if round(limit, digits) == limit else side
