"""The kinds of value in an expression: numbers, truth that may be unknown, text and dates."""

from typing import Any

import numpy as np
import pandas as pd

from studyspec.data.value_labels import runs_backwards
from studyspec.data.values import (
    is_number,
    is_yes_or_no,
    numbers,
)
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath

Value = Any
"""A scalar, an array, or a Series of text or dates."""


def unknown_where(truth: Value, missing: Value) -> Value:
    return np.where(missing, np.float32(np.nan), truth) if np.any(missing) else truth


def is_missing(value: Value) -> Value:
    return np.asarray(pd.isna(value))


def number(value: Value, at: KeyPath, real: type) -> Value:
    if isinstance(value, str):
        raise invalid_data(f'the text "{value}" stands where a number is needed', at=at)
    if isinstance(value, pd.Series):
        if runs_backwards(value) and is_yes_or_no(value):
            zero, one = value.cat.categories[:2]
            raise invalid_data(
                f"`{value.name}` is 0 for `{zero}` and 1 for `{one}`, so its number is not clear",
                f'Write `({value.name} == "{zero}")` or `({value.name} == "{one}")`.',
                at,
            )
        return numbers(value, at)
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "OU":
            return numbers(pd.Series(value.ravel(), name="the expression"), at).reshape(value.shape)
        return value.astype(np.result_type(value.dtype, real), copy=False)
    return float(value)


def is_text(value: Value) -> bool:
    return isinstance(value, pd.Series) and not is_number(value) and not is_date(value)


def is_ordered(value: Value) -> bool:
    return is_text(value) and isinstance(value.dtype, pd.CategoricalDtype) and bool(value.cat.ordered)


def is_date(value: Value) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", "") == "M"
