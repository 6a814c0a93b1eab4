"""A formula's terms as columns of numbers.

Formulaic expands interactions, contrasts and splines. It can run code, so it is given only names made here.
"""

import math
import re

import numpy as np
import pandas as pd

from studyspec.analysis.design import plain_period
from studyspec.data.evaluate import on_rows
from studyspec.data.values import codes, is_binary, is_category, name_rows, numbers
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.formula import BASES, Formula, as_category, basis_size, by_level
from studyspec.spec.syntax import Call, Chain, Constant, Tree, Variable, show, split, variables

MAX_CELLS = 500_000_000
_MANY_CATEGORIES = 100
_KEY = re.compile(r"\[.*?\]|_\d+_")
"""In a column's name: a category's level, which is left alone, or a factor's key."""


def _finite(values: pd.Series, at: KeyPath) -> np.ndarray:
    array = numbers(values, at)
    if not np.isfinite(array).all():
        unfit = ~np.isfinite(array)
        raise invalid_data(
            f"`{values.name}` is not a finite number in {name_rows(values.index, unfit)}",
            "A logarithm of zero or a division by zero does this.\n"
            "Change the term, for example to `log1p()` or `asinh()`, or leave those rows out with `where`.",
            at,
        )
    return array


def term_values(term: Tree, frame: pd.DataFrame, at: KeyPath, missing: bool = False) -> np.ndarray:
    """(n,) for a term that is one column, such as the outcome. With ``missing``, NaN passes through."""
    product = None
    for factor in split(term, ":"):
        declared = as_category(factor)
        column = on_rows(declared or factor, frame, at)
        values = numbers(column, at) if missing else _finite(column, at)
        values = _indicator(values, show(declared), at) if declared else values
        product = values.copy() if product is None else product * values
    assert product is not None
    return product


def _indicator(values: np.ndarray, name: str, at: KeyPath) -> np.ndarray:
    """1 for the higher of two categories and 0 for the lower, as R codes them."""
    if is_binary(values):
        return values
    levels = np.unique(values[~np.isnan(values)])
    if len(levels) > 2:
        raise invalid_data(
            f"`{name}` has {len(levels):,} categories, but only two can be compared here",
            f"Write `I({name} == {levels[-1]:g})`, and choose the rows to compare it with by `where`.\n"
            f"For a slope across the numbers, write `{name}` alone.",
            at,
        )
    return np.where(np.isnan(values), np.nan, values == levels[-1])


def dummy_groups(formula: Formula, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """(n,) codes of each control that is a fixed effect under another spelling, such as `C(year)`, by its text."""
    found = {}
    for term in sorted(formula.controls, key=show):
        if declared := as_category(term):
            found[show(term)] = codes(on_rows(declared, frame))
        elif isinstance(term, Variable) and term.name in frame and is_category(frame[term.name]):
            found[show(term)] = codes(frame[term.name])
    return found


def absorbable(formula: Formula, dummies: dict[str, np.ndarray]) -> list[Tree]:
    """The controls with so many categories that a regression takes them as fixed effects, to the same estimate."""
    found = []
    for term in sorted(formula.controls, key=show):
        groups, others = dummies.get(show(term)), [each for each in formula.right if each != term]
        alone = not {*variables(term)} & {*variables(*others, *formula.removed)}
        if groups is not None and alone and _MANY_CATEGORIES < groups.max() + 1 <= len(groups) / 2:
            found.append(term)
    return found


def term_matrix(
    terms: tuple[Tree, ...], frame: pd.DataFrame, at: KeyPath, removed: tuple[Tree, ...] = ()
) -> tuple[np.ndarray, tuple[str, ...]]:
    """(n, k) columns without an intercept, and their names. The order of the terms does not matter."""
    whole = sorted(
        (term for term in terms if isinstance(term, Call) and term.function in ("i", "offset")), key=show
    )
    if whole:
        matrix, labels = term_matrix(tuple(term for term in terms if term not in whole), frame, at, removed)
        own = {name: values for term in whole for name, values in _own_columns(term, frame, at).items()}
        return np.column_stack([matrix, *own.values()]), (*labels, *own)
    factors: dict[str, pd.Series] = {}
    safe = [_with_safe_names(term, frame, at, factors) for term in (*sorted(terms, key=show), *removed)]
    if all(isinstance(term, Variable) for term in safe) and not removed and not _categories(factors):
        matrix = np.empty((len(frame), len(factors)), order="F")
        for index, values in enumerate(factors.values()):
            matrix[:, index] = values
        return matrix, tuple(str(values.name) for values in factors.values())
    from formulaic import model_matrix

    signs = ["+"] * len(terms) + ["-"] * len(removed)
    text = "1" + "".join(f" {sign} {show(term, 6)}" for sign, term in zip(signs, safe, strict=True))
    _require_room(text, factors, len(frame), at)
    expanded = model_matrix(text, pd.DataFrame(factors), context={}, na_action="raise", output="numpy")
    names = (
        _KEY.sub(lambda key: str(factors[key[0]].name) if key[0] in factors else key[0], name)
        for name in expanded.model_spec.column_names[1:]
    )
    return np.asarray(expanded, float)[:, 1:], tuple(names)


def _own_columns(term: Call, frame: pd.DataFrame, at: KeyPath) -> dict[str, np.ndarray]:
    """The (n,) columns of `offset()` or `i()`, by name."""
    if term.function == "offset":
        return {show(term): _finite(on_rows(term.arguments[0], frame, at), at)}
    group, value, references = by_level(term)
    levels, names = pd.factorize(on_rows(group, frame, at), sort=True)
    if len(names) * len(frame) > MAX_CELLS or 2 * len(names) > len(frame):
        raise invalid_data(
            f"`{show(group)}` has {len(names):,} categories in {len(frame):,} rows",
            "That is too many for `i()`. Write a fixed effect, `| group`, or varying slopes, `| group[x]`.",
            at,
        )
    left_out = set() if value or references else {0}
    for level in references:
        if not (rows := term_values(Call("I", (Chain((group, level), ("==",)),)), frame, at) > 0).any():
            raise invalid_data(f"no row has the level {show(level)} of `{show(term)}`", "Change `ref`.", at)
        left_out |= set(levels[rows])
    values, suffix = (_finite(on_rows(value, frame, at), at), f":{show(value)}") if value else (1.0, "")
    return {
        f"{show(group)}[{plain_period(name)}]{suffix}": (levels == code) * values
        for code, name in enumerate(names)
        if code not in left_out
    }


def _require_room(text: str, factors: dict[str, pd.Series], rows: int, at: KeyPath) -> None:
    """Refuse categories, and interactions of them, that would make too many columns."""
    import formulaic

    levels = {str(values.name): len(values.cat.categories) for values in _categories(factors)}
    for term in formulaic.Formula(text):
        names = [str(factors[part.expr].name) for part in term.factors if part.expr in factors]
        count = math.prod(levels.get(name, 1) for name in names)
        grouping = [name for name in names if name in levels]
        if grouping and (count * rows > MAX_CELLS or (len(grouping) == 1 and 2 * count > rows)):
            raise invalid_data(
                f"`{':'.join(grouping)}` has {count:,} categories in {rows:,} rows",
                f"That is too many for a control. For groups, write it as a fixed effect: `| {'^'.join(grouping)}`.",
                at,
            )


def _categories(factors: dict[str, pd.Series]) -> list[pd.Series]:
    return [values for values in factors.values() if isinstance(values.dtype, pd.CategoricalDtype)]


def _with_safe_names(term: Tree, frame: pd.DataFrame, at: KeyPath, factors: dict[str, pd.Series]) -> Tree:
    """The term with each factor evaluated into ``factors`` and replaced by its key there."""
    match term:
        case Constant():
            return term
        case Chain(operands, operators):
            return Chain(tuple(_with_safe_names(part, frame, at, factors) for part in operands), operators)
        case Call(function, (inner, *_)) if function in BASES:
            size = ("degree" if function == "poly" else "df", Constant(float(basis_size(term))))
            _finite(on_rows(inner, frame, at), at)  # a curve through categories has no meaning
            # Operators here are arithmetic.
            value = Call("I", (inner,)) if isinstance(inner, Chain) else inner
            return Call(function, (_with_safe_names(value, frame, at, factors),), (size,))
    label = show(term)
    key = next((key for key, values in factors.items() if values.name == label), f"_{len(factors)}_")
    if key not in factors:
        declared = as_category(term)
        values = on_rows(declared or term, frame, at)
        if declared or is_category(values):
            factors[key] = values.astype("category").cat.remove_unused_categories().rename(label)
        else:
            factors[key] = pd.Series(_finite(values, at), frame.index, name=label)
    return Variable(key)
