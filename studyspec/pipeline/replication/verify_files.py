"""Comparing the files of a results folder with those that its rerun would write."""

import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from html import unescape
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from studyspec.data.values import is_number, name_rows

RELATIVE, ABSOLUTE = 1e-6, 1e-10
"""Numbers this close are equal: sums differ in their last digits between machines."""

TEXT = (".csv", ".tex", ".md", ".html", ".svg", ".txt", ".bib", ".json", ".geojson", ".docx")
FRAMES = {".parquet": pd.read_parquet, ".dta": pd.read_stata}
_NUMBER = r"-?(?:\d+\.\d+|\d+)(?:e[-+]?\d+)?"
_TOKEN = re.compile(rf"{_NUMBER}|[^\W\d]+|\S")
_UNSEEN = re.compile(r'(?s)<(style|metadata)\b.*?</\1>|<section id="reproduce">.*?</section>|<[^>]*>')
"""Markup, and the part of the report that tells when and with what it was made."""


def is_comparable(path: Path) -> bool:
    return path.suffix in (*TEXT, *FRAMES, ".tif")


def visible_text(path: Path) -> str:
    """The words and numbers that a reader sees."""
    if path.suffix == ".docx":
        with zipfile.ZipFile(path) as archive:
            text = archive.read("word/document.xml").decode()
    else:
        text = path.read_text(encoding="utf-8-sig")
    text = unescape(_UNSEEN.sub(" ", text)) if path.suffix in (".html", ".svg", ".docx") else text
    return text.replace("\N{MINUS SIGN}", "-").replace("$-$", "-")


def file_differences(name: str, old: Path, new: Path, added: list[str] | None = None) -> list[str]:
    """With ``added``, the columns that only the rerun has go there."""
    try:
        if old.suffix in FRAMES:
            return list(_frames(name, FRAMES[old.suffix](old), FRAMES[old.suffix](new), added))
        if old.suffix == ".tif":
            return list(_frames(name, _pixels(old), _pixels(new), added))
        return list(_texts(name, visible_text(old), visible_text(new)))
    except (OSError, ValueError, KeyError, zipfile.BadZipFile):
        return [f"{name} is damaged"]


def _pixels(path: Path) -> pd.DataFrame:
    import rasterio

    with rasterio.open(path) as raster:
        return pd.DataFrame({f"band {band}": raster.read(band).ravel() for band in raster.indexes})


def _texts(name: str, old: str, new: str) -> Iterator[str]:
    """Only the first difference, since after a word more or less nothing lines up."""
    was, now = _TOKEN.findall(old), _TOKEN.findall(new)
    for place, (one, other) in enumerate(zip_longest(was, now, fillvalue="")):
        numbers = one != other and re.fullmatch(_NUMBER, one) and re.fullmatch(_NUMBER, other)
        if one != other and not (numbers and are_close(float(one), float(other))):
            before = " ".join(was[max(0, place - 6) : place])
            yield (
                f"{name} has `{one or 'nothing'}` where the rerun has `{other or 'nothing'}`"
                + (f', after "{before}"' if before else "")
            )
            return


def are_close(old: float, new: float) -> bool:
    return math.isclose(old, new, rel_tol=RELATIVE, abs_tol=ABSOLUTE)


def _frames(file: str, old: pd.DataFrame, new: pd.DataFrame, added: list[str] | None) -> Iterator[str]:
    if len(old) != len(new) and old.shape[1]:
        yield f"{file} had {len(old):,} rows and has {len(new):,}"
        return
    for name in dict.fromkeys((*old.columns, *new.columns)):
        if name not in old and added is not None:
            added.append(f"the column `{name}` of {file}")
        elif name not in old or name not in new:
            yield f"the column `{name}` of {file} is only in {side(name in old)}"
        elif (unequal := _unequal(old[name], new[name])).any():
            first = int(np.argmax(unequal))
            yield (
                f"`{name}` in {file} differs in {name_rows(old.index, unequal)}: "
                f"it was {old[name].iloc[first]} and is {new[name].iloc[first]}"
            )


def side(stored: bool) -> str:
    return "the stored results" if stored else "the rerun"


def _unequal(old: pd.Series, new: pd.Series) -> np.ndarray:
    if is_number(old) and is_number(new):
        was, now = (values.to_numpy(float, na_value=np.nan) for values in (old, new))
        # A prediction near zero is as exact as the rest of its column, not as its own size suggests.
        scale = np.abs(was[np.isfinite(was)]).mean() if np.isfinite(was).any() else 0
        exact = old.dtype.kind in "iu"
        return ~np.isclose(was, now, rtol=0, atol=0 if exact else RELATIVE * scale, equal_nan=True)
    return (old.astype("string").fillna("") != new.astype("string").fillna("")).to_numpy(bool)


def unsupported_numbers(name: str, path: Path, results: Mapping[str, Any]) -> Iterator[str]:
    """For a file that another release laid out: where it disagrees with its own `results.json`.

    Each decimal in a table must be a rounding of a number there. The report derives further numbers, so it need only
    show each estimate and its interval.
    """
    try:
        text = (
            re.sub(r"(?<=\d),(?=\d{3}\b)", "", visible_text(path))
            if path.suffix != ".csv"
            else visible_text(path)
        )
    except (OSError, ValueError, KeyError, zipfile.BadZipFile):
        yield f"{name} is damaged"
        return
    shown = re.findall(rf"(<?)\$?\s*(?<![\w.])({_NUMBER})(?![\w.%])", text)
    if path.suffix == ".html":
        for analysis, entry in results.get("analyses", {}).items():
            for key in ("estimate", "conf_low", "conf_high"):
                value = entry.get(key)
                if value is not None and not any(_rounds_to(value, each) for _, each in shown if each != "0"):
                    yield f"{name} does not show `analyses.{analysis}.{key}`, which is {value:.6g}"
        return
    known = list(_numbers(results))
    for bound, each in shown:
        if "." in each and not bound and not any(_rounds_to(value, each) for value in known):
            yield f"{name} has `{each}`, which is not in results.json"
            return


def _rounds_to(value: float, shown: str) -> bool:
    digits, _, exponent = shown.partition("e")
    half = 0.5 * 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
    return abs(value - float(shown)) <= half * (1 + RELATIVE)


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)
    elif isinstance(value, int | float):
        yield value
    elif isinstance(value, str):  # as in the name of a term
        yield from map(float, re.findall(r"-?\d+\.\d+", value))
