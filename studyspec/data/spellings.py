"""One spelling for each label of a text column, so that one group is not taken for two."""

import re

import numpy as np
import pandas as pd

from studyspec.data.values import as_text, factorized, is_yes_or_no
from studyspec.errors import invalid_data
from studyspec.findings import KeyPath


def tidy_text(texts: pd.Series) -> pd.Series:
    return as_text(texts).str.replace("[\\s\u00a0]+", " ", regex=True).str.strip()


def one_spelling(values: pd.Series, letter_case: str | None, at: KeyPath) -> pd.Series:
    """Labels that differ only in spaces, or in the letter case of a word, take their most common spelling."""
    positions, distinct = factorized(values, sort=False)
    if distinct.astype(object).inferred_type != "string":
        return values
    written = pd.Series(distinct.astype(str))
    texts = tidy_text(written)
    keys = texts if letter_case == "matters" else texts.str.lower()
    if keys.is_unique and texts.equals(written) and not texts.eq("").any():
        return values
    counts = np.bincount(positions[positions >= 0])
    spellings = pd.DataFrame({"key": keys, "text": texts, "rows": counts})
    spellings = spellings.groupby(["key", "text"], as_index=False).sum()
    if letter_case is None and not is_yes_or_no(texts):
        for _, clash in spellings[spellings["key"].duplicated(keep=False)].groupby("key")["text"]:
            if not _same_word(clash.tolist()):
                raise invalid_data(
                    f"`{values.name}` holds both `{clash.iloc[0]}` and `{clash.iloc[1]}`, "
                    "which may be one label or two codes",
                    "Add `letter_case: ignored` or `letter_case: matters` beside `table`.",
                    at,
                )
    usual = spellings.sort_values("rows", ascending=False, kind="stable").drop_duplicates("key")
    chosen = keys.map(usual.set_index("key")["text"]).mask(keys == "")
    merged = pd.Series(chosen.array.take(positions, allow_fill=True), values.index, name=values.name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        order = chosen.iloc[np.argsort(distinct.codes)].dropna().unique()
        return merged.astype(pd.CategoricalDtype(order, values.cat.ordered))
    return merged


def _same_word(spellings: list[str]) -> bool:
    """`Gulu`, `GULU` and `gulu` are. Short codes such as `Af` and `AF`, and keys such as `aB3x`, may differ."""
    odd = [
        text
        for text in spellings
        if not all(word in (word.lower(), word.upper(), word.title()) for word in re.findall(r"\w+", text))
    ]
    return len(odd) <= (len(spellings[0]) > 5) and bool(re.search(r"[^\W\d]{3}", spellings[0]))
