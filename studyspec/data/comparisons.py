"""Comparing two values, each of which may be numbers, text, labelled codes, periods or dates."""

from unicodedata import normalize

import numpy as np
import pandas as pd

from studyspec.data.dates import SERIAL_HINT, as_dates, is_date_text, order_hint
from studyspec.data.operands import Value, is_date, is_missing, is_ordered, is_text, number, unknown_where
from studyspec.data.time_order import compared_in_time
from studyspec.data.value_labels import has_labels, label_codes
from studyspec.data.values import (
    as_text,
    is_binary,
    is_yes_or_no,
    numbers,
    parse_numbers,
)
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.expression import onset_hint
from studyspec.spec.syntax import Tree, show, variables

_COMPARE = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def compare_values(operator: str, a: Value, b: Value, left: Tree, right: Tree, at: KeyPath) -> Value:
    if operator not in ("==", "!="):
        a, b = _in_order(a, b, at), _in_order(b, a, at)
    else:
        _require_one_code(a, b, at)
        _require_one_code(b, a, at)
    if (in_time := compared_in_time(operator, a, b)) is not None:
        return in_time
    a, b = _comparable(a, b, at), _comparable(b, a, at)
    missing = is_missing(a) | is_missing(b)
    if operator in ("==", "!=") and any(isinstance(side, float) and 2**53 <= side < 1e20 for side in (a, b)):
        raise invalid_data("a number of over 15 digits is rounded", "Put an identifier in quotes.", at)
    a, b = (side.fillna("").array if isinstance(side, pd.Series) else side for side in (a, b))
    try:
        return unknown_where(np.asarray(_compared(operator, a, b), bool), missing)
    except TypeError:
        hint = 'Compare numbers with numbers, and text or dates with quoted text such as "2011-03-01".'
        if is_date(a) != is_date(b) and variables(left) and variables(right):
            hint += f"\n{onset_hint()}"
        raise invalid_data(
            f"`{show(left)}` and `{show(right)}` are different kinds of value", hint, at
        ) from None


def _require_one_code(values: Value, code: Value, at: KeyPath) -> None:
    """The number 1.1 would match the codes `1.1` and `1.10`."""
    if is_text(values) and not has_labels(values) and isinstance(code, float):
        texts = pd.Series(values.dropna().unique()).astype(str)
        if len(same := sorted(texts[pd.to_numeric(texts, errors="coerce") == code])) > 1:
            raise invalid_data(
                f"`{values.name}` holds both `{same[0]}` and `{same[1]}`, which are one number",
                f'Put the code in quotes: `"{same[0]}"`.',
                at,
            )


def _in_order(value: Value, other: Value, at: KeyPath) -> Value:
    """One side of `<` or `>`. The alphabet is not the order of dates, nor that of ordered categories."""
    if is_ordered(other) and isinstance(value, str):
        if value not in other.cat.categories:
            listed = ", ".join(map(str, other.cat.categories))
            raise invalid_data(f'"{value}" is no category of `{other.name}`', f"They are: {listed}.", at)
        return other.cat.categories.get_loc(value)
    if is_ordered(value) and (isinstance(other, str) or getattr(other, "dtype", None) == value.dtype):
        return np.where(value.isna(), np.nan, value.cat.codes)
    return dates_if_written(value, at)


def dates_if_written(value: Value, at: KeyPath) -> Value:
    """A text column of dates as dates. It is an error if only some of its cells can be read as dates."""
    if not is_text(value):
        return value
    if is_date(dates := as_dates(texts := as_text(value), None)):
        return dates
    distinct = texts.dropna().unique()[:1000]
    if dated := [text for text in distinct if is_date_text(text)]:
        odd = [text for text in distinct if not is_date_text(text)]
        raise invalid_data(
            f"`{value.name}` holds `{(odd or dated)[0]}`, so its dates cannot be read",
            "Correct the cell, or list it under `missing`." if odd else order_hint(dated[0]),
            at,
        )
    return value


def _comparable(value: Value, other: Value, at: KeyPath) -> Value:
    """One side of a comparison, in the kind of the other side where it can be."""
    if is_date(value):
        return np.asarray(value.dt.tz_localize(None) if isinstance(value, pd.Series) else value)
    if isinstance(value, str) and is_date(other):
        if pd.isna(day := pd.to_datetime(value, format="ISO8601", errors="coerce")):
            raise invalid_data(f'"{value}" is not a date such as "2011-03-01"', at=at)
        return day.to_datetime64()
    if isinstance(value, str) and not isinstance(other, pd.Series) and np.asarray(other).dtype.kind in "biuf":
        if is_date_text(value):
            packed = np.any(np.asarray(other) > 10_000_000)
            hint = "If these are dates such as 20100311, write this one so too, without quotes."
            raise invalid_data(
                f'the date "{value}" is compared with numbers', hint if packed else SERIAL_HINT, at
            )
        word = pd.Series([value], name=value)
        if is_yes_or_no(word) and not is_binary(np.asarray(other, float)):
            raise invalid_data(
                f'"{value}" is compared with numbers other than 0 and 1',
                "Write its code instead.",
                at,
            )
        return numbers(word, at)[0]
    if isinstance(value, str) and is_text(other):
        return as_spelled(value, other)
    if has_labels(value) and not isinstance(other, str | pd.Series):
        named = parse_numbers(pd.Series(value.cat.categories))  # labels such as `2010` are the numbers meant
        return label_codes(value) if np.isnan(named).any() or is_yes_or_no(value) else numbers(value)
    if isinstance(value, pd.Series):
        return as_text(value) if isinstance(other, str | pd.Series) else number(value, at, np.float64)
    return normalize("NFC", value) if isinstance(value, str) else value


def _compared(operator: str, a: Value, b: Value) -> Value:
    """Floats that differ only by rounding are equal, so that 3 * 0.1 <= 0.3."""
    types = [getattr(side, "dtype", np.dtype(type(side))) for side in (a, b)]
    if any(each.kind != "f" for each in types):
        return _COMPARE[operator](a, b)
    rounding = 2.5e-7 if any(each.itemsize < 8 for each in types) else 1e-12
    if np.ndim(b) > np.ndim(a):  # the margin goes on a constant, where it costs nothing
        a, b, operator = b, a, operator.translate(str.maketrans("<>", "><"))
    margin = np.minimum(np.abs(b) * rounding, 0.01)
    low, high = (np.asarray(bound, np.result_type(a, b)) for bound in (b - margin, b + margin))
    if operator in ("==", "!="):
        return ((a >= low) & (a <= high)) == (operator == "==")
    return _COMPARE[operator](a, low if operator in ("<", ">=") else high)


def as_spelled(text: str, values: pd.Series) -> str:
    """A text as a column spells it, where they differ only in letter case, or are both words for 1 or for 0."""
    text, known = normalize("NFC", text), as_text(pd.Series(values.dropna().unique()))
    same = known[known.str.lower() == text.lower()]
    if same.empty and is_yes_or_no(both := pd.concat([known, pd.Series([text])])):
        meanings = parse_numbers(both)
        same = known[meanings[:-1] == meanings[-1]]
    return same.iloc[0] if len(same) == 1 else text
