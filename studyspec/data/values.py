"""A column as the kind of value that a method needs, or an error that names the row."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from studyspec.data.value_labels import has_labels, is_dummy, label_codes
from studyspec.data.wide_names import reshape_hint
from studyspec.errors import did_you_mean, invalid_data
from studyspec.findings import KeyPath
from studyspec.stats.layout import occurs

_BINARY_WORDS = dict.fromkeys(("true", "t", "yes", "y", "treated", "treatment"), 1.0)
_BINARY_WORDS |= dict.fromkeys(("false", "f", "no", "n", "control", "untreated"), 0.0)
_MANY_ROWS = 10_000
_LIKE_A_NUMBER = r"[-+(<>$€£\s]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[%$€£)\s-]*"


def column(table: pd.DataFrame, name: str, at: KeyPath = ()) -> pd.Series:
    if name not in table.columns:
        listed = ", ".join(map(str, table.columns[:12])) + (", ..." if table.shape[1] > 12 else "")
        wide = reshape_hint(name, table.columns, at == ("data", "time"))
        hint = wide or did_you_mean(name, table.columns) or f"Its columns are: {listed}."
        raise invalid_data(f"the table has no column `{name}`", hint, at)
    return table[name]


def complete_column(table: pd.DataFrame, name: str, role: str, at: KeyPath = ()) -> pd.Series:
    """A column that may have no blank, since it gives each row its ``role``."""
    values = column(table, name, at)
    if (blank := values.isna().to_numpy()).any():
        hint = f"Every row needs its {role}. Fill it in, or delete the row if it is a note or a total."
        raise invalid_data(f"`{name}` is empty in {name_rows(table.index, blank)}", hint, at)
    return values


def name_rows(index: pd.Index, chosen: np.ndarray) -> str:
    """The first of the chosen rows, counted from 1 below the header, and how many more there are."""
    rows = np.sort(index[np.asarray(chosen)].to_numpy())
    return f"row {rows[0] + 1}" + (f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else "")


def is_number(values: pd.Series) -> bool:
    return types.is_numeric_dtype(values.dtype) or types.is_bool_dtype(values.dtype)


def as_text(values: pd.Series) -> pd.Series:
    """With each accent in one spelling: macOS writes `é` as two characters, which look the same."""
    texts = values.astype(str)
    return texts if texts.dropna().str.isascii().all() else texts.str.normalize("NFC")


def is_binary_word(value: object) -> bool:
    return str(value).strip().lower() in _BINARY_WORDS


def is_yes_or_no(values: pd.Series) -> bool:
    """Whether every value is a word for 1 or 0, such as `Yes` or `control`."""
    return all(map(is_binary_word, values.dropna().unique()))


def is_single(values: np.ndarray) -> bool:
    """Whether single precision holds each of the floats exactly."""
    with np.errstate(over="ignore", invalid="ignore"):
        parts = (values[:100], values)
        return all(np.array_equal(part.astype(np.float32), part, equal_nan=True) for part in parts)


def as_typed(values: np.ndarray) -> np.ndarray:
    """Floats that have been through single precision, as the decimals that were typed: 0.2, not 0.20000000298."""
    if not is_single(values):
        return values
    broken = np.isfinite(values) & (values != np.floor(values))
    texts = pa.array(values[broken], pa.float32()).cast(pa.string())
    # A number that needs more than seven digits was computed, and may be exact as it stands.
    short = pc.binary_length(pc.replace_substring(pc.utf8_ltrim(texts, "-0."), ".", "")).to_numpy() <= 7
    typed = values.astype(float)
    typed[broken] = np.where(short, texts.cast(pa.float64()).to_numpy(), typed[broken])
    return typed


def parse_numbers(values: pd.Series) -> np.ndarray:
    """Floats, with NaN for what is no number."""
    if is_number(values):
        return values.to_numpy(float, na_value=np.nan)
    if is_dummy(values) and not is_yes_or_no(values):
        return label_codes(values)
    codes, texts = pd.factorize(values)
    words = pd.Series(texts.astype(str)).str.strip().str.lower()
    parsed = words.map(_BINARY_WORDS) if is_yes_or_no(words) else pd.to_numeric(words, errors="coerce")
    return np.append(parsed.to_numpy(float, na_value=np.nan), np.nan)[codes]


def numbers(values: pd.Series, at: KeyPath = ()) -> np.ndarray:
    """Floats, with NaN where the column is empty. Yes and no, or true and false, are 1 and 0."""
    parsed = parse_numbers(values)
    if is_number(values):
        return parsed
    if (text := np.isnan(parsed) & values.notna().to_numpy()).any():
        # With decimal commas, one bad cell leaves the whole column as text: name that cell.
        words = text & ~values.astype(str).str.fullmatch(r"[-+\d.,\s]*\d").to_numpy(bool, na_value=False)
        text = words if words.any() else text
        meanings = values.astype(str).str.strip().str.lower().map(_BINARY_WORDS)
        if stray := meanings.nunique() == 2 and meanings.count() > 0.75 * values.count():
            text = (meanings.isna() & values.notna()).to_numpy()  # among yes and no, the 9 is at fault
        word = values[text].sort_index().iloc[0]
        if is_category(values) and not stray:
            hint = f'To compare groups, write `I({values.name} == "{word}")`; for categories, `C({values.name})`.'
        else:
            entry = f'`missing: {{{values.name}: ["{word}"]}}`' if stray else f'`missing: ["{word}"]`'
            hint = f"Correct the cell, or if it means no value, add {entry} beside `table`."
            if stray:
                hint += "\nIf it is a third group, leave it out with `where`."
        raise invalid_data(
            f"`{values.name}` should hold numbers, but {name_rows(values.index, text)} holds `{word}`",
            hint,
            at,
        )
    return parsed


def is_category(values: pd.Series) -> bool:
    """Whether a column names groups. Text that is mostly numbers is a numeric column with faults in it."""
    if is_number(values):
        return False
    if isinstance(values.dtype, pd.CategoricalDtype):
        return not is_dummy(values)
    texts = pd.Series(values.dropna().unique()).astype(str).str.strip()
    if is_yes_or_no(texts):
        return False
    if texts.str.fullmatch(_LIKE_A_NUMBER).mean() < 0.5:
        return True
    zero_padded = texts.str.fullmatch(r"0\d+").any()
    lettered = texts.str.fullmatch(r"\d+E\d+").all() and texts.str.match(r"\d\d").any()  # `1E2` and `10E1`
    return bool(zero_padded or lettered)


def factorized(values: pd.Series, sort: bool = True) -> tuple[np.ndarray, pd.Index]:
    """As ``pd.factorize``, with less hashing: none for whole numbers in a narrow range, and once for a run of rows."""
    plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "if"
    if len(values) < _MANY_ROWS or not (plain or values.dtype == "str"):
        return pd.factorize(values, sort=sort)
    cells = values.to_numpy() if plain else values.array
    if sort and values.dtype.kind == "i":
        low = int(cells.min())
        if int(cells.max()) - low < 4 * len(cells):
            present = occurs(steps := np.subtract(cells, low, dtype=np.int64))
            distinct = pd.Index((np.flatnonzero(present) + low).astype(cells.dtype))
            return steps if present.all() else (np.cumsum(present) - 1)[steps], distinct
    if np.mean(cells[1:1001] != cells[:1000]) > 0.5:
        return pd.factorize(values, sort=sort)
    starts = np.flatnonzero(np.r_[True, cells[1:] != cells[:-1]])
    of_run, distinct = pd.factorize(values.take(starts), sort=sort)
    return of_run.repeat(np.diff(starts, append=len(values))), distinct


def codes(*columns: pd.Series) -> np.ndarray:
    """A code from zero for each distinct combination, in sorted order, and -1 where any value is missing."""
    combined = factorized(columns[0])[0]
    for values in columns[1:]:
        own = factorized(values)[0]
        pairs, lacking = combined * (own.max() + 1) + own, (combined < 0) | (own < 0)
        combined = factorized(pd.Series(np.where(lacking, np.nan, pairs) if lacking.any() else pairs))[0]
    return combined


def is_binary(values: np.ndarray) -> bool:
    """Whether every value that is not missing is 0 or 1."""
    parts = (values[:100], values) if len(values) >= _MANY_ROWS else (values,)
    return all(((part == 0) | (part == 1) | np.isnan(part)).all() for part in parts)


def agree(ours: pd.Series, theirs: pd.Series) -> bool:
    """Whether two columns hold the same values, whatever their types."""
    if (is_number(ours) and (is_number(theirs) or has_labels(theirs))) or (
        has_labels(ours) and is_number(theirs)
    ):
        first, second = (
            label_codes(side) if has_labels(side) else as_typed(side.to_numpy(float, na_value=np.nan))
            for side in (ours, theirs)
        )
        return np.array_equal(first, second, equal_nan=True)
    return ours.astype("string").equals(theirs.astype("string"))
