"""Adding another table's columns to the rows that it matches."""

import numpy as np
import pandas as pd

from studyspec.data.aggregate import aggregated
from studyspec.data.doubts import refuse_rounded_by_type
from studyspec.data.evaluate import rows_where
from studyspec.data.files import describe
from studyspec.data.sample import JoinCount
from studyspec.data.spellings import one_spelling, tidy_text
from studyspec.data.value_labels import has_labels, label_codes
from studyspec.data.values import agree, as_typed, column, is_number, name_rows
from studyspec.errors import StudyError, invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.aggregate import parse_aggregate
from studyspec.spec.data import Join


def join_table(
    table: pd.DataFrame, other: pd.DataFrame, join: Join, at: KeyPath
) -> tuple[pd.DataFrame, JoinCount]:
    """A left join. Rows without a partner get missing values, and are counted."""
    name = describe(join.table)
    codes = np.zeros(len(table) + len(other), np.int64)
    for key in join.by:
        sides = column(table, key, (*at, "by")), _joined_column(other, key, name, (*at, "by"))
        own = _shared_codes(*sides, join.letter_case, at)
        codes = pd.factorize(codes * (own.max() + 2) + own + 1)[0]
    ours, theirs = codes[: len(table)], codes[len(table) :]
    taken = rows_where(join.where, other, (*at, "where"))
    if not taken.any():
        raise invalid_data(f"no row of {name} meets `{join.where}`", at=(*at, "where"))
    keyed = np.flatnonzero(other[list(join.by)].notna().all(axis=1) & taken)
    floats = [key for key in join.by if "f" in (table[key].dtype.kind, other[key].dtype.kind)]
    if floats and not _pair_off(ours, theirs[keyed]):
        for key in floats:
            refuse_rounded_by_type(table[key], "the study's table", (*at, "by"))
            refuse_rounded_by_type(other[key].iloc[keyed], name, (*at, "by"))
    if not join.aggregate and (repeated := pd.Index(theirs[keyed]).duplicated()).any():
        key = ", ".join(map(str, other[list(join.by)].iloc[keyed[repeated][0]]))
        raise invalid_data(
            f"in {name}, {name_rows(other.index[keyed], repeated)} repeats the key `{key}`",
            "Each repeat would count a row of the study twice.\n"
            "Add key columns to `by`, choose rows with `where`, or remove the repeats.\n"
            "To combine them, add `aggregate`, such as `{members: count(), income: sum(wage)}`.",
            (*at, "by"),
        )
    row_of_code = np.full(codes.max() + 1, -1)
    row_of_code[theirs[keyed]] = keyed
    partner = row_of_code[ours]
    matched = partner >= 0
    if not matched.any():
        examples = [", ".join(map(str, side[list(join.by)].iloc[0])) for side in (table, other)]
        raise invalid_data(
            f"no row matches {name} on {', '.join(f'`{key}`' for key in join.by)}",
            f"The study's keys look like `{examples[0]}`, and that table's like `{examples[1]}`.",
            (*at, "by"),
        )
    added, used = {}, keyed[np.isin(theirs[keyed], ours[matched])]
    for source in join.aggregate or join.columns or [own for own in other.columns if own not in join.by]:
        if join.aggregate:
            values = aggregated(join, source, other.iloc[used], theirs[used], (*at, "aggregate", source))
            values = values.reindex(ours).set_axis(table.index)
            if parse_aggregate(join.aggregate[source])[0] == "count":
                values = values.fillna(0).where(table[list(join.by)].notna().all(axis=1))
        else:
            values = _joined_column(other, source, name, (*at, "columns"))
            values = values.reindex(partner).set_axis(table.index)
        target = source if str(values.dtype) == "geometry" else join.prefix + source
        if target not in table.columns:
            added[target] = values
        elif not agree(table[target][matched], values[matched]):
            raise invalid_data(
                f"`{target}` is in the study's table and in {name}, with different values",
                "Give it another name under `aggregate`."
                if join.aggregate
                else "Choose the columns to take with `columns`, or tell them apart with `rename` or `prefix`.",
                at,
            )
    count = JoinCount(name, int(matched.sum()), int((~matched).sum()), len(other) - len(used))
    return pd.concat([table, pd.DataFrame(added, table.index)], axis=1), count


def _pair_off(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether each row of either table has a partner of its own, which shows that rounding has mixed no keys."""
    return len(ours) == len(theirs) and pd.Index(ours).is_unique and bool(np.isin(ours, theirs).all())


def _joined_column(other: pd.DataFrame, key: str, name: str, at: KeyPath) -> pd.Series:
    try:
        return column(other, key, at)
    except StudyError as error:
        raise invalid_data(f"{name} has no column `{key}`", error.findings[0].hint, at) from None


def _shared_codes(ours: pd.Series, theirs: pd.Series, letter_case: str | None, at: KeyPath) -> np.ndarray:
    """Codes of our keys and then theirs, -1 where missing. `7` and `007` match where one table holds numbers."""
    numeric = is_number(ours) or is_number(theirs)
    (first, our_keys), (second, their_keys) = (pd.factorize(side) for side in (ours, theirs))
    distinct = [_comparable(pd.Series(keys), numeric) for keys in (our_keys, their_keys)]
    keys = pd.concat(distinct, ignore_index=True).rename(ours.name)
    shared = np.append(pd.factorize(keys if numeric else one_spelling(keys, letter_case, at))[0], -1)
    return shared[np.r_[first, np.where(second < 0, -1, second + len(our_keys))]]


def _comparable(keys: pd.Series, numeric: bool) -> pd.Series:
    if is_number(keys):
        return pd.Series(as_typed(keys.to_numpy(float))) if keys.dtype.kind == "f" else keys
    texts = tidy_text(keys)
    if not numeric:
        return texts
    if has_labels(keys) and not texts.str.isdigit().all():
        return pd.Series(label_codes(keys))
    whole = texts.str.fullmatch(r"\d{1,18}")
    return (
        texts.astype("int64")
        if whole.all()
        else keys.astype(object).mask(whole, texts[whole].map(int).astype(object))
    )
