"""The value of an allowed expression, over table rows or pixels.

Missing values spread as in R: a comparison with one is missing, and so is any logic that it could change.
Truth is a boolean array where nothing is missing, and otherwise 1, 0 or NaN.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import reduce
from unicodedata import normalize

import numpy as np
import pandas as pd

from studyspec.data.comparisons import as_spelled, compare_values, dates_if_written
from studyspec.data.dates import excel_dates, order_hint
from studyspec.data.degree_days import days_between, degree_days
from studyspec.data.label_arithmetic import refuse_arithmetic_on_codes
from studyspec.data.missing import is_code
from studyspec.data.onsets import has_started
from studyspec.data.operands import Value, is_date, is_missing, is_text, number, unknown_where
from studyspec.data.timing import dates_in
from studyspec.data.value_labels import has_labels, label_codes
from studyspec.data.values import (
    as_text,
    as_typed,
    column,
    is_number,
    is_yes_or_no,
    numbers,
)
from studyspec.errors import StudyError, did_you_mean, invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.data import Data
from studyspec.spec.expression import (
    ONSETS,
    TERRAIN,
    function_name,
    is_statistic,
    members,
    onset_hint,
    parse_expression,
    split_rows,
)
from studyspec.spec.syntax import COMPARISONS, Call, Chain, Constant, Prefix, Tree, Variable, show, variables
from studyspec.stats.columns import STATISTICS

_ARITHMETIC = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
    "//": np.floor_divide,
    "^": np.power,
}
_BITS = {"&": np.bitwise_and, "|": np.bitwise_or, ">>": np.right_shift, "<<": np.left_shift}
_MATH: dict[str, Callable[..., Value]] = {
    **{
        name: getattr(np, name)
        for name in [
            "abs",
            "sqrt",
            "exp",
            "log",
            "log1p",
            "log2",
            "log10",
            "sin",
            "cos",
            "floor",
            "ceil",
            "clip",
        ]
    },
    "asinh": np.arcsinh,
    "degree_days": degree_days,
    "days_between": days_between,
    "round": lambda value, digits=0: np.round(value * np.power(10.0, digits)) / np.power(10.0, digits),
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
    "mean": lambda *values: reduce(np.add, values) / len(values),
    "coalesce": lambda *values: reduce(lambda kept, other: np.where(np.isnan(kept), other, kept), values),
}


def evaluate(tree: Tree, lookup: Callable[[str], Value], at: KeyPath = (), real: type = np.float32) -> Value:
    """``lookup`` gives a name's array or Series. Integers and truth become at least ``real`` before arithmetic."""
    with np.errstate(all="ignore"):
        return _Evaluator(lookup, at, real).value(tree)


def on_rows(tree: Tree, table: pd.DataFrame, at: KeyPath = (), data: Data | None = None) -> pd.Series:
    """The expression for every row of a table, named by its text. `since` and `after` need the study's ``data``."""
    if isinstance(tree, Variable):
        return column(table, tree.name, at)
    with np.errstate(all="ignore"):
        value = _Evaluator(lambda name: column(table, name, at), at, np.float64, data).value(tree)
        refuse_arithmetic_on_codes(tree, table, _on_made_up_rows, at)
    return pd.Series(value if np.ndim(value) else np.asarray(value).item(), table.index, name=show(tree))


def rows_where(condition: str | None, table: pd.DataFrame, at: KeyPath = ()) -> np.ndarray:
    """The mask of rows that a `where` keeps; without one, all."""
    if condition is None:
        return np.ones(len(table), bool)
    return is_true(truth_of(condition, table, at))


def truth_of(condition: str, table: pd.DataFrame, at: KeyPath = ()) -> np.ndarray:
    """(n,) 1, 0 or NaN for a `where`. A value that it names, and that no row has, is taken for a slip."""
    tree = parse_expression(condition)
    truth = numbers(on_rows(tree, table, at), at)
    for name, operator, item in _named_values(tree):
        values, value = table[name], evaluate(item, table.__getitem__)
        if isinstance(value, str):
            found: Value = not value or not is_text(values) or is_yes_or_no(values)
            found = found or (as_text(values) == normalize("NFC", value)).any()
        else:  # `x != 0` and `x != -999` guard against what may not be there
            found = operator in ("!=", "not in") and (not value or is_code(value) or values.dtype.kind == "f")
            found = (
                found or is_true(on_rows(Chain((Variable(name), item), ("==",)), table, at).to_numpy()).any()
            )
        if not found and values.notna().any():
            known = sorted(map(str, values.dropna().unique()[:10_000]))
            near = did_you_mean(value, known) if isinstance(value, str) else ""
            hint = near or f"It holds {', '.join(known[:8])}{', ...' * (len(known) > 8)}."
            raise invalid_data(
                f"no row has {show(item)} in `{name}`", f"{hint} Correct the value, or remove it.", at
            )
    return truth


def _named_values(tree: Tree) -> Iterator[tuple[str, str, Tree]]:
    """Each column, operator and constant of a test such as `region == "North"` or `year in [2010, 2012]`."""
    match tree:
        case Chain((left, right), ("==" | "!=" | "in" | "not in" as operator,)):
            for one, other in ((left, right), (right, left)):
                if isinstance(one, Variable) and not variables(other):
                    yield from ((one.name, operator, item) for item in members(other))
        case Chain(parts) | Call(_, parts):
            for part in parts:
                yield from _named_values(part)
        case Prefix(_, operand):
            yield from _named_values(operand)


def is_true(value: Value) -> np.ndarray:
    """Where a condition holds; a missing condition does not."""
    value = np.asarray(value)
    return value if value.dtype == bool else (value != 0) & ~np.isnan(value)


class _Evaluator:
    def __init__(
        self, lookup: Callable[[str], Value], at: KeyPath, real: type, data: Data | None = None
    ) -> None:
        self.lookup, self.at, self.real, self.data = lookup, at, real, data

    def value(self, tree: Tree) -> Value:
        match tree:
            case Constant(constant):
                return constant
            case Variable(name):
                found = self.lookup(name)
                if not isinstance(found, pd.Series) or not is_number(found):
                    return found
                return as_typed(numbers(found)) if found.dtype.kind == "f" else numbers(found)
            case Prefix("!", operand):
                value = self.number(self.value(operand))
                return unknown_where(np.equal(value, 0), is_missing(value))
            case Prefix(sign, operand):
                return self.number(self.value(operand)) * (-1 if sign == "-" else 1)
            case Call():
                return self.call(tree)
            case Chain(operands, operators) if operators[0] in COMPARISONS:
                tests = map(self.compare, operators, operands, operands[1:])
                return reduce(lambda a, b: self.logic("&", a, b), tests)
        result = self.value(tree.operands[0])
        # With a plain number on either side, `&` and `|` work on bits, as quality bands need.
        on_bits = any(not variables(operand) for operand in tree.operands)
        for operator, operand in zip(tree.operators, tree.operands[1:], strict=True):
            other = self.value(operand)
            if operator in _ARITHMETIC:
                result = _ARITHMETIC[operator](self.number(result), self.number(other))
            elif operator in "&|" and not on_bits:
                result = self.logic(operator, result, other)
            else:
                result = self.bits(operator, result, other)
        return result

    def number(self, value: Value) -> Value:
        return number(value, self.at, self.real)

    def logic(self, operator: str, left: Value, right: Value) -> Value:
        a, b = (v if isinstance(v, np.ndarray) and v.dtype == bool else self.number(v) for v in (left, right))
        missing = is_missing(a) | is_missing(b)
        if operator == "|":
            truth = is_true(a) | is_true(b)
            return unknown_where(truth, missing & ~truth)
        return unknown_where(is_true(a) & is_true(b), missing & (a != 0) & (b != 0))

    def bits(self, operator: str, left: Value, right: Value) -> Value:
        sides = [
            v if isinstance(v, np.ndarray) and v.dtype.kind in "iu" else self.number(v) for v in (left, right)
        ]
        whole = _BITS[operator](*(np.asarray(side).astype(np.int64) for side in sides))
        return unknown_where(whole, is_missing(sides[0]) | is_missing(sides[1]))

    def compare(self, operator: str, left: Tree, right: Tree) -> Value:
        a = self.value(left)
        if not operator.endswith("in"):
            return compare_values(operator, a, self.value(right), left, right, self.at)
        items = [self.value(member) for member in members(right)]
        if is_text(a) and all(isinstance(item, str) for item in items):
            inside = unknown_where(
                as_text(a).isin([as_spelled(item, a) for item in items]).to_numpy(), is_missing(a)
            )
        else:
            found = (compare_values("==", a, item, left, right, self.at) for item in items)
            inside = reduce(lambda a, b: self.logic("|", a, b), found, np.zeros((), bool))
        return inside if operator == "in" else unknown_where(inside == 0, is_missing(inside))

    def statistic(self, call: Call) -> Value:
        arguments, condition = split_rows(call)
        values = [self.number(self.value(argument)) for argument in arguments]
        rows = is_true(self.number(self.value(condition))) if condition else True
        try:
            return STATISTICS[function_name(call)](*values, rows=rows)
        except StudyError as error:
            raise invalid_data(f"`{show(call)}`: {error.findings[0].message}", at=self.at) from None

    def onset(self, call: Call) -> Value:
        if self.data is None or not all(map(variables, call.arguments)):
            raise invalid_data(
                f"`{call.function}()` takes two columns, under `derive`", onset_hint(), self.at
            )
        index = self.lookup(variables(call)[0]).index
        period, start = (
            self.lookup(part.name)
            if isinstance(part, Variable)
            else pd.Series(self.value(part), index, name=show(part))
            for part in call.arguments
        )
        return has_started(function_name(call), period, start, self.data, self.at)

    def years(self, call: Call, values: Value) -> Value:
        """Of numbers that are years, or dates such as 20100311 and 201003."""
        if not np.any(packed := values > 9999):
            return values
        years, dates = np.array(values), pd.Series(np.asarray(values)[packed])
        with suppress(StudyError):
            years[packed] = found = dates_in(dates, self.at).first.astype("datetime64[Y]").astype(int) + 1970
            if ((found >= 1800) & (found <= 2200)).all():  # 110310 is not October 1103
                return years
        hint = (
            order_hint(dates.max())
            or "A date that is a number needs its year first, as in 20100311 or 201003."
        )
        raise invalid_data(f"`{show(call)}` is given numbers that are no years", hint, self.at)

    def call(self, call: Call) -> Value:
        name = function_name(call)
        if name == "lag":
            return self.value(Variable(show(call)))  # lags are taken before rows are filtered
        if name in TERRAIN:
            raise invalid_data(
                f"`{name}()` needs pixels, so it belongs in the `value` of a direct node", at=self.at
            )
        if name in ONSETS:
            return self.onset(call)
        if is_statistic(call):
            return self.statistic(call)
        first, *rest = map(self.value, call.arguments)
        if name == "I":
            return first
        if name == "missing":
            return is_missing(first)
        if name == "excel_date":
            return first if is_date(first) else excel_dates(np.asarray(self.number(first), float))
        if name == "year":
            first = dates_if_written(first, self.at)
            if is_date(first) or isinstance(getattr(first, "dtype", None), pd.PeriodDtype):
                return pd.Series(first).dt.year.where(~is_missing(first)).to_numpy(float)
            return self.years(call, np.floor(self.number(first)))
        if name == "bit":
            return self.bits("&", self.bits(">>", first, rest[0]), 1)
        if name == "ifelse":
            test = self.number(first)
            if any(isinstance(branch, str) for branch in rest):
                branches = [np.asarray(branch, object) for branch in rest]
                return np.where(is_missing(test), np.array(None), np.where(is_true(test), *branches))
            return unknown_where(np.where(is_true(test), *map(self.number, rest)), is_missing(test))
        return _MATH[name](*map(self.number, (first, *rest)))


class _Trial(_Evaluator):
    """For made-up rows, which have no earlier period. With ``as_codes``, a labelled column's number is its code."""

    def __init__(self, rows: pd.DataFrame, as_codes: bool) -> None:
        super().__init__(rows.__getitem__, (), np.float64)
        self.as_codes = as_codes

    def number(self, value: Value) -> Value:
        return label_codes(value) if self.as_codes and has_labels(value) else super().number(value)

    def call(self, call: Call) -> Value:
        if function_name(call) == "lag":
            return self.number(self.value(call.arguments[0]))
        return super().call(call)


def _on_made_up_rows(tree: Tree, rows: pd.DataFrame, as_codes: bool) -> np.ndarray:
    return np.asarray(_Trial(rows, as_codes).value(tree), float)
