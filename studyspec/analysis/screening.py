"""Values that an analysis must not take at face value: codes, totals, undefined results and unclear arms.

Only the columns and rows that it uses are looked at, so what `where` or `ifelse()` deals with raises no alarm.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from studyspec.data.doubts import refuse_rounded_by_type, require_whole_identifiers
from studyspec.data.evaluate import is_true, on_rows
from studyspec.data.missing import as_numbers, is_code, row_of_sums, suspects
from studyspec.data.never_treated import refuse_blank_starts
from studyspec.data.sample import Sample
from studyspec.data.value_labels import has_labels, runs_backwards
from studyspec.data.values import (
    as_typed,
    is_binary,
    is_number,
    is_single,
    is_yes_or_no,
    name_rows,
    numbers,
    parse_numbers,
)
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.data import Data
from studyspec.spec.dependence import cluster_columns
from studyspec.spec.expression import ONSETS, function_name, parse_expression
from studyspec.spec.formula import as_category
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.spec.syntax import COMPARISONS, Call, Chain, Prefix, Tree, Variable, show, split, variables
from studyspec.threads import both

Use = Literal["number", "order", "equality", "handled"]
"""In arithmetic; beside `<`; beside `==`; or as a category, or under a test of the study's own."""


@dataclass(frozen=True)
class _Source:
    """A column of the table as it was read, and what is done with it."""

    values: pd.Series
    use: Use


def screen(plan: Plan, analysis: AnalysisPlan, sample: Sample, frame: pd.DataFrame, kept: np.ndarray) -> None:
    """``kept`` marks the rows of ``frame`` that the analysis uses."""
    formula, data, at = analysis.formula, plan.study.data, analysis.at("formula")
    filters = [parse_expression(text) for text in (data.where, analysis.spec.where) if text]
    named = [Variable(name) for name in (analysis.spec.weights, *analysis.spec.mediators) if name]
    trees = [formula.outcome, *formula.right, *named, *filters]
    wanted = np.ones(len(frame), bool)
    for condition in filters:
        wanted &= is_true(numbers(on_rows(condition, frame)))
    if not kept.all():
        refuse_blank_starts(plan, analysis, sample, frame, wanted)
    sources = [source for tree in trees for source in _sources(tree, "number", plan, sample)]
    columns = {str(each.values.name): _numbers(each.values) for each in sources if each.use != "handled"}
    everything = kept.all()

    def each_column() -> None:
        for name, use in dict.fromkeys((str(each.values.name), each.use) for each in sources):
            if use != "handled":
                values = columns[name] if everything else np.where(kept, columns[name], np.nan)
                if use != "equality":
                    _refuse_labelled(name, values, data, sample, at)
                _refuse_codes(name, values, use, data, frame.index, at)

    both(lambda: _refuse_sums(columns, data, frame.index, kept, at), each_column, len(frame))
    if derived := [name for name in analysis.names if _column_of(name, plan) in data.derive]:
        for name in analysis.names:
            wanted &= _given(Variable(name), plan, sample)
        for name in derived:
            _refuse_undefined(_column_of(name, plan), wanted, plan, sample)
    for name in analysis.corrected:
        if (labels := plan.nodes[name].labels) and labels.column in sample.table:
            _screen_labels(labels.column, plan, sample, plan.node_at(name))
    categories = variables(*filter(None, map(as_category, formula.right)))
    for name in (*formula.grouped_by, *categories, *cluster_columns(analysis.spec.dependence)):
        if name in sample.table:
            require_whole_identifiers(sample.table[name], sample.doubts, at)
            refuse_rounded_by_type(sample.table[name], "the table", at)
    for term, role in ((formula.treatment, "treatment"), (formula.outcome, "outcome")):
        for factor in split(term, ":"):
            if not isinstance(factor, Variable) or _column_of(factor.name, plan) not in sample.table:
                continue
            if factor.name not in analysis.corrected:  # labels, not predictions, set a corrected node's scale
                _require_clear_arms(frame[factor.name] if everything else frame[factor.name][kept], role, at)


def _column_of(name: str, plan: Plan) -> str:
    """The column that a name stands for; empty for a node that is read off imagery."""
    if (node := plan.nodes.get(name)) is None:
        return name
    if node.measure:
        return (node.indirect and node.indirect.predictions) or ""
    return node.column or name


def _sources(tree: Tree, use: Use, plan: Plan, sample: Sample, within: str = "") -> Iterator[_Source]:
    """The columns behind an expression, seen through `derive`. ``within`` is the derived column that it defines."""
    parts: list[tuple[Tree, Use]] = []
    match tree:
        case Variable(name):
            name = name if within else _column_of(name, plan)
            if name in plan.study.data.derive and name != within:
                yield from _sources(parse_expression(plan.study.data.derive[name]), use, plan, sample, name)
            elif name in sample.replaced:
                yield _Source(sample.replaced[name].loc[sample.table.index], use)
            elif name in sample.table:
                yield _Source(sample.table[name], use)
        case Call("ifelse" | "where", (test, *branches)):
            guarded = set(variables(test)) & set(variables(*branches))
            parts = [(part, "handled" if guarded & {*variables(part)} else use) for part in (test, *branches)]
        case Call(function, arguments) if function in ONSETS:
            parts = [(part, "handled") for part in arguments]  # a start that is no date is refused there
        case Call(_, arguments):
            settled = as_category(tree) or function_name(tree) == "missing"
            parts = [(part, "handled" if settled else use) for part in arguments]
        case Chain(operands, operators) if operators[0] in COMPARISONS and use != "handled":
            kind: Use = "order" if operators[0][0] in "<>" else "equality"
            parts = [
                (part, "handled" if kind == "equality" and _names_a_code(operands) else kind)
                for part in operands
            ]
        case Chain(operands):
            parts = [(part, use) for part in operands]
        case Prefix(_, operand):
            parts = [(operand, use)]
    for part, how in parts:
        yield from _sources(part, how, plan, sample, within)


def _names_a_code(operands: tuple[Tree, ...]) -> bool:
    """As in `x == -999`."""
    return any(map(is_code, as_numbers([show(operand) for operand in operands if not variables(operand)])))


def _numbers(values: pd.Series) -> np.ndarray:
    """NaN for text, dates and labelled categories."""
    if has_labels(values) or values.dtype.kind in "Mm" or isinstance(values.dtype, pd.PeriodDtype):
        return np.full(len(values), np.nan)
    found = parse_numbers(values)
    if values.dtype.kind != "f" or not (large := (found > 99) | (found < -99)).any():
        return found
    if is_single(found[large.argmax() :][:1]):  # as -999.9 may be; one that is not settles it for all
        found = found.copy()
        found[large] = as_typed(found[large])
    return found


def _given(tree: Tree, plan: Plan, sample: Sample) -> np.ndarray:
    """(n,) whether every column behind an expression has a value."""
    given = np.ones(len(sample), bool)
    for source in _sources(tree, "number", plan, sample):
        given &= source.values.notna().to_numpy()
    return given


def _real(name: str, data: Data) -> list[float]:
    """The values of a column that the study says are real."""
    joined = (join.codes("not_missing", name.removeprefix(join.prefix)) for join in data.join)
    return as_numbers([*data.codes("not_missing", name), *(code for codes in joined for code in codes)])


def _refuse_codes(name: str, values: np.ndarray, use: Use, data: Data, index: pd.Index, at: KeyPath) -> None:
    if not (found := suspects(values)):
        return
    others = values[np.isfinite(values) & ~np.isin(values, found)]
    if use == "equality" and len(np.unique(others)) > 2:
        found = [code for code in found if code < 0]  # 99 may be the number of a district
    if use == "order" and others.min() >= 1800 and others.max() <= 2200:
        found = [code for code in found if code < 0]  # the year 9999 is never
    if found := [code for code in found if code not in _real(name, data)]:
        _ask(
            name,
            found,
            values,
            index,
            f"while its other values run from {others.min():g} to {others.max():g}",
            at,
        )


def _refuse_labelled(name: str, values: np.ndarray, data: Data, sample: Sample, at: KeyPath) -> None:
    """A code beyond the amounts whose label does not say whether it is one of them."""
    labels = sample.doubts[name].labelled if name in sample.doubts else {}
    if found := [code for code in labels if code not in _real(name, data) and (values == code).any()]:
        listed = ", ".join(f"`{labels[code]}`" for code in found)
        _ask(name, found, values, sample.table.index, f"labelled {listed}, beyond its other values", at)


def _ask(
    name: str, codes: list[float], values: np.ndarray, index: pd.Index, reason: str, at: KeyPath
) -> None:
    listed = ", ".join(repr(float(code)).removesuffix(".0") for code in codes)
    raise invalid_data(
        f"`{name}` holds {listed} in {name_rows(index, np.isin(values, codes))}, {reason}",
        f"If that is a code for no value, add `missing: {{{name}: [{listed}]}}` beside `table`.\n"
        f"If it is a real value, add `not_missing: {{{name}: [{listed}]}}`.",
        at,
    )


def _screen_labels(name: str, plan: Plan, sample: Sample, at: KeyPath) -> None:
    """A model learns from every labelled row, whichever rows the analysis keeps."""
    data, index = plan.study.data, sample.table.index
    for source in _sources(Variable(name), "number", plan, sample, within=" "):
        if source.use != "handled":
            _refuse_labelled(str(source.values.name), _numbers(source.values), data, sample, at)
            _refuse_codes(str(source.values.name), _numbers(source.values), source.use, data, index, at)
    if name in data.derive:
        _refuse_undefined(name, _given(Variable(name), plan, sample), plan, sample)
    values = _numbers(sample.table[name])
    filled_in = not np.isnan(values).any() and np.mean(values == 0) > 0.5 and len(np.unique(values)) > 20
    if filled_in and 0 not in _real(name, data):
        _ask(name, [0], values, index, "and is never blank, though labels are blank where there are none", at)


def _refuse_sums(
    columns: dict[str, np.ndarray], data: Data, index: pd.Index, kept: np.ndarray, at: KeyPath
) -> None:
    ends = np.zeros(len(index), bool)
    ends[[index.argmin(), index.argmax()]] = True
    row = row_of_sums(list(columns.values()), ends)
    if row is None or not kept[row]:
        return
    sums = {
        name: float(values[row])
        for name, values in columns.items()
        if values[row] and np.isclose(2 * values[row], np.nansum(values), rtol=1e-3)
    }
    if sums and not any(np.isclose(value, _real(name, data)).any() for name, value in sums.items()):
        name = min(sums)
        raise invalid_data(
            f"row {index[row] + 1} holds the sum of the other rows in {', '.join(f'`{each}`' for each in sums)}",
            "A total would count as a unit. Delete it, or leave it out with `where`.\n"
            f"If it is a unit, add `not_missing: {{{name}: [{sums[name]:.10g}]}}` beside `table`.",
            at,
        )


def _refuse_undefined(name: str, wanted: np.ndarray, plan: Plan, sample: Sample) -> None:
    """A derived value that is missing though all that it is made from is given."""
    if name not in sample.table or "0/0" in plan.study.data.derive[name].replace(" ", ""):
        return
    if (undefined := sample.table[name].isna().to_numpy() & wanted).any():
        raise invalid_data(
            f"`{name}` is not a finite number in {name_rows(sample.table.index, undefined)}",
            "A logarithm or root of a negative number, or a division of zero by zero, does this.\n"
            "Change the expression, for example to `asinh()`, or leave those rows out with `where`.",
            ("data", "derive", name),
        )


def _require_clear_arms(values: pd.Series, role: str, at: KeyPath) -> None:
    """Two values are 0 and 1, or words that say which is which. An outcome is only suspect as 1 and 2."""
    name = show(Variable(str(values.name)))
    if role == "treatment" and runs_backwards(values) and not is_yes_or_no(values):
        zero, one = values.cat.categories[:2]
        raise invalid_data(
            f"`{values.name}` is 0 for `{zero}` and 1 for `{one}`, so it is not clear which rows are treated",
            f'Write `I({name} == "{zero}")` or `I({name} == "{one}")`.',
            at,
        )
    if is_number(values) and len(np.unique(_numbers(values.iloc[:100]))) > 2:
        return
    found = _numbers(values)
    low, high = found.min(), found.max()
    if not low < high or is_binary(found) or not ((found == low) | (found == high)).all():
        return
    if role == "treatment" or (low, high) == (1, 2):
        marked = "are treated" if role == "treatment" else "have the outcome"
        raise invalid_data(
            f"the {role} `{values.name}` has only the values {low:g} and {high:g}, "
            f"so it is not clear which rows {marked}",
            f"Write `I({name} == {low:g})` or `I({name} == {high:g})`. If the numbers are amounts, write `I({name})`.",
            at,
        )
