"""One row for each unit and period: from a wide table, or by repeating each row."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from studyspec.data.dates import as_dates, order_hint
from studyspec.data.doubts import Doubt
from studyspec.data.value_labels import has_labels, label_codes, labelled
from studyspec.data.values import (
    as_typed,
    complete_column,
    is_category,
    is_number,
    is_yes_or_no,
    name_rows,
    parse_numbers,
)
from studyspec.errors import did_you_mean, invalid_data, invalid_study
from studyspec.findings import KeyPath
from studyspec.spec.data import ROW_NUMBER, Data, Join, Table
from studyspec.spec.period_words import MONTHS
from studyspec.spec.reshape import Reshape, in_braces

Key = tuple[str, ...]
"""What the braces stand for, however it is spelled. Keys sort numbers by their size."""
Stubs = dict[str, dict[Key, str]]
"""For each new column, the wide column of each period."""

_OR_LIST = "or write `reshape: {columns: ..., values: [...]}` with all that the braces stand for."


def in_each_period(table: pd.DataFrame, spec: Data) -> pd.DataFrame:
    """For `years` and `months`."""
    if spec.months:
        months = pd.period_range(spec.months[0].first, spec.months[1].last, freq="M")
        key, each = "months", pd.DataFrame({"month": months.strftime("%Y-%m"), "year": months.year})
    else:
        assert spec.years is not None
        key, each = "years", pd.DataFrame({"year": np.arange(spec.years[0], spec.years[1] + 1)})
    for name in each.columns.intersection(table.columns):
        hint = f"Give that column another name with `rename`, or remove `{key}` if the table is a panel."
        raise invalid_study(
            f"`{key}` adds a column `{name}`, which the table already has", hint, ("data", key)
        )
    return _repeated(table, spec, each)


def _repeated(table: pd.DataFrame, spec: Table, each: pd.DataFrame) -> pd.DataFrame:
    """Each row of the table with each row of ``each`` in turn."""
    if isinstance(spec, Data) and spec.unit == ROW_NUMBER and ROW_NUMBER not in table:
        table = table.assign(**{ROW_NUMBER: np.arange(1, len(table) + 1)})
    repeated = table.take(np.arange(len(table)).repeat(len(each))).reset_index(drop=True)
    period = np.tile(np.arange(len(each)), len(table))
    return repeated.assign(**{name: each[name].array.take(period) for name in each.columns})


def lengthened(
    table: pd.DataFrame,
    doubts: Mapping[str, Doubt],
    spec: Table,
    name: str,
    at: KeyPath,
    wanted: Collection[str],
) -> tuple[pd.DataFrame, dict[str, Doubt]]:
    """For `reshape`, with the doubts about its columns. A wide column that is ``wanted`` also stays as it is."""
    reshape, at = spec.reshape, (*at, "reshape")
    assert reshape is not None
    stubs, periods = _stubs(list(table.columns), reshape, name, at)
    stacked = {column for own in stubs.values() for column in own.values()}
    kept = [column for column in table.columns if column not in stacked or column in wanted]
    spelling = {want.casefold(): want for want in sorted(wanted)}
    names = {
        new: new if new in wanted else spelling.get(new.casefold(), new) for new in (reshape.index, *stubs)
    }
    for new in (new for new in names.values() if new in kept):
        raise invalid_data(
            f"`reshape` makes a column `{new}`, which {name} already has",
            "Choose another name for the new one, or give the old one another with `rename`.",
            at,
        )
    _require_one_row_each(table, spec, names[reshape.index], name, at)
    long = _repeated(table[kept], spec, pd.DataFrame({names[reshape.index]: _labels(periods, spec)}))
    found = {column: doubts[column] for column in kept if column in doubts}
    for new, own in stubs.items():
        values = _stacked([table[column] for column in own.values()], new, name, at)
        # The long table goes by row and then by period; `values` by column and then by row.
        block = {key: position for position, key in enumerate(own)}
        starts = np.array([block.get(key, -1) for key in periods]) * len(table)
        positions = np.maximum(starts + np.arange(len(table))[:, None], -1).ravel()
        long[names[new]] = values.array.take(positions, allow_fill=True)
        if parts := [doubts[column] for column in own.values() if column in doubts]:
            found[names[new]] = Doubt(
                next(filter(None, (part.shortened for part in parts)), None),
                {code: label for part in parts for code, label in part.labelled.items()},
            )
    return long, found


def _key(text: str) -> Key:
    tokens = re.findall(r"\d+|[^\W\d_]+", text.casefold())
    return tuple(token.zfill(20) if token.isdigit() else token for token in tokens)


def _form(text: str) -> Key:
    """The same for periods that are written alike. A number of four digits or more differs from a short one."""
    tokens = re.findall(r"\d+|[^\W\d_]+", text.casefold())
    return tuple(
        "0" * max(len(token), 3) if token.isdigit() else "may" if token in MONTHS else "a" for token in tokens
    )


def _stubs(columns: list[str], reshape: Reshape, name: str, at: KeyPath) -> tuple[Stubs, dict[Key, str]]:
    """With the text of each period, in order."""
    stubs: Stubs = {new: {} for new in reshape.columns}
    texts: dict[str, str] = {}
    key_of = (lambda text: (text.casefold(),)) if not reshape.is_over_time else _key
    for column in sorted(columns):
        if len(fits := reshape.fits(column)) > 1:
            first, second, *_ = (reshape.columns[new] for new in fits)
            raise invalid_data(
                f"in {name}, `{column}` fits both `{first}` and `{second}`",
                f"Tell the columns apart with `rename`, {_OR_LIST}",
                at,
            )
        for new, text in fits.items():
            if (other := stubs[new].setdefault(key_of(text), column)) != column:
                raise invalid_data(
                    f"in {name}, `{other}` and `{column}` are both `{new}` for `{reshape.index}` {text}",
                    "Give one of them a name that does not fit, with `rename`.",
                    at,
                )
            texts[column] = text
    for new, pattern in reshape.columns.items():
        if not stubs[new] and (reshape.balanced or not texts):
            raise invalid_data(f"no column of {name} fits `{pattern}`", _near_miss(pattern, columns), at)
    if not reshape.values:
        _require_clear_periods(columns, texts, reshape, name, at)
    periods = dict(sorted({key_of(text): text for text in (*texts.values(), *reshape.values)}.items()))
    for new, own in stubs.items() if reshape.balanced else ():
        if lacking := [text for key, text in periods.items() if key not in own]:
            more = f", nor for {len(lacking) - 1:,} more" * (len(lacking) > 1)
            raise invalid_data(
                f"{name} has no column `{reshape.columns[new]}` for `{reshape.index}` {lacking[0]}{more}",
                "If it has another name, correct that with `rename`.\n"
                f"To leave `{new}` blank there, write `reshape: {{columns: ..., balanced: false}}`.",
                at,
            )
    return {new: own for new, own in stubs.items() if own}, periods


def _near_miss(pattern: str, columns: list[str]) -> str:
    if others := [text for column in columns if (text := in_braces(pattern, column))]:
        return (
            "The braces stand for a period, such as 2010, 2010_03 or `baseline`. For anything else, write\n"
            f"`reshape: {{columns: ..., values: [{', '.join(others[:3])}{', ...' * (len(others) > 3)}]}}`."
        )
    braces = pattern[pattern.index("{") : pattern.index("}") + 1]
    return did_you_mean(pattern, (re.sub(r"\d+", braces, column) for column in columns)) or (
        f"Its columns are: {', '.join(columns[:12])}{', ...' * (len(columns) > 12)}."
    )


def _require_clear_periods(
    columns: list[str], texts: Mapping[str, str], reshape: Reshape, name: str, at: KeyPath
) -> None:
    """No column is taken for a period that may be none, as `rain30`; nor left that may be one, as `rain2012b`."""
    forms = {_form(text): column for column, text in texts.items()}
    if len(forms) > 1:
        first, second, *_ = forms.values()
        raise invalid_data(
            f"in {name}, `{first}` and `{second}` do not write their `{reshape.index}` in the same way",
            f"If one is not a period, give it a name that does not fit with `rename`,\n{_OR_LIST}",
            at,
        )
    keys = set(map(_key, texts.values()))
    form = next(iter(forms))
    for column in (column for column in columns if column not in texts):
        for pattern in reshape.columns.values():
            text = in_braces(pattern, column, r"[^\W_].*") or ""
            alike = _form(text)[: len(form)] == form or (text[:3].isdigit() and form[0] == "0000")
            # `yield_2010_sd` is another measure of a period that is there, and a bare pattern fits every word.
            if alike and _key(text)[: len(form)] not in keys and (text != column or text[0].isdigit()):
                raise invalid_data(
                    f"in {name}, `{column}` may or may not be one of the columns `{pattern}`",
                    f"Give it a name that does or does not fit with `rename`,\n{_OR_LIST}",
                    at,
                )


def _labels(periods: Mapping[Key, str], spec: Table) -> pd.Series:
    """As a long table's cells would be read. Only in a name does `_` stand between the parts of a date."""
    texts = pd.Series(list(periods.values()), dtype=str)
    if texts.str.fullmatch(r"0|[1-9]\d{0,14}").all():
        return texts.astype("int64")
    return as_dates(texts.str.replace(r"(\d)_(\d)", r"\1-\2", regex=True), spec.dates, spec.latest_year)


def _require_one_row_each(table: pd.DataFrame, spec: Table, index: str, name: str, at: KeyPath) -> None:
    """The long table would show these faults too, but not by the rows of the file."""
    keys: list[str] = []
    if isinstance(spec, Join) and not (spec.aggregate or spec.where) and index in spec.by:
        keys = [key for key in spec.by if key != index]
    elif isinstance(spec, Data) and spec.time == index and spec.unit and spec.unit in table:
        keys = [str(complete_column(table, spec.unit, "unit", ("data", "unit")).name)]
    if not keys or not set(keys) <= set(table.columns):
        return
    if (repeated := (table.duplicated(keys) & table[keys].notna().all(axis=1)).to_numpy()).any():
        which = " and ".join(f"`{key}` {table[key].iloc[repeated.argmax()]}" for key in keys)
        raise invalid_data(
            f"in {name}, {name_rows(table.index, repeated)} repeats {which}",
            "A wide table has one row for each unit. Remove the repeats."
            + "\nIf each is another indicator, choose one with `where`." * isinstance(spec, Join),
            at,
        )


def _stacked(parts: list[pd.Series], new: str, name: str, at: KeyPath) -> pd.Series:
    """The columns one below the other. Each was given its type alone, and they need one in common."""
    filled = [part for part in parts if part.notna().any()]
    if with_labels := [part for part in filled if has_labels(part)]:
        labels = _shared_labels(with_labels, name, at)
        codes = [pd.Series(label_codes(part), name=part.name) if has_labels(part) else part for part in parts]
        always = len(with_labels) == len(filled) or any(map(is_yes_or_no, with_labels))
        return labelled(_stacked(codes, new, name, at), labels, always)
    if dated := [part for part in filled if part.dtype.kind == "M"]:
        for part in (part for part in filled if part.dtype.kind != "M"):
            raise invalid_data(
                f"in {name}, `{dated[0].name}` holds dates, but `{part.name}` does not",
                order_hint(part.dropna().iloc[0]) or "Correct its cells, or list a code under `missing`.",
                at,
            )
    elif any(is_number(part) or not (is_category(part) or is_yes_or_no(part)) for part in filled):
        numbers = [_as_numbers(part, new, name, at) for part in parts]
        if len({part.dtype for part in filled}) > 1 or filled[0].dtype.kind == "b":
            return pd.Series(np.concatenate([as_typed(part) for part in numbers]))
    if filled:
        blank = filled[0].iloc[:0].reindex(filled[0].index)
        parts = [part if part.notna().any() else blank for part in parts]
    return pd.concat(parts, ignore_index=True)


def _as_numbers(part: pd.Series, new: str, name: str, at: KeyPath) -> np.ndarray:
    values = parse_numbers(part)
    if (text := np.isnan(values) & part.notna().to_numpy()).any():
        words = text & ~part.astype(str).str.contains(r"\d").to_numpy(bool, na_value=False)
        word = part[text := words if words.any() else text].iloc[0]
        raise invalid_data(
            f"`{new}` holds numbers, but in {name}, `{part.name}` holds `{word}` in {name_rows(part.index, text)}",
            order_hint(word)
            or f'Correct the cell, or if it means no value, add `missing: ["{word}"]` beside `table`.',
            at,
        )
    return values


def _shared_labels(parts: list[pd.Series], name: str, at: KeyPath) -> dict[float, str]:
    """Surveys change their codes between waves, and one code must not stand for two answers, nor two for one."""
    labels: dict[float, str] = {}
    seen: dict[float | str, tuple[float, str, object]] = {}
    for part in parts:
        for label in (label for label in part.cat.categories if label != f"{label.code:g}"):
            for key in (label.code, label.casefold()):
                code, text, column = seen.setdefault(key, (label.code, label, part.name))
                if (code, text.casefold()) != (label.code, label.casefold()):
                    raise invalid_data(
                        f"in {name}, `{column}` has {code:g} for `{text}`, "
                        f"but `{part.name}` has {label.code:g} for `{label}`",
                        "The columns that become one need the same value labels. Recode one of them in the file.",
                        at,
                    )
            labels.setdefault(label.code, str(label))
    return labels
