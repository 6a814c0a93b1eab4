"""Codes for a missing value: those that the study or the file declares, and those that only look like one."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from studyspec.data.value_labels import ValueLabels
from studyspec.data.values import is_number

_NO_ANSWER = re.compile(
    r"\W*(missing( (value|data)s?)?|refus(ed|al)( to answer)?|(do|does|did) ?n.?t know|dk|n/?a|niu|unknown|inconsistent"
    r"|not (applicable|available|asked|answered|stated|reported|known|in universe)|no (answer|response|data)"
    r"|non-?response|flagged( cases)?|prefer not to (say|answer)|ne sait pas|manquant|no sabe|n[aã]o sabe)"
    r"\s*($|[/,;(].*|or .*)",
    re.IGNORECASE,
)
_NINES = [10.0**digits - 1 for digits in range(2, 11)]
_RUNS = {*_NINES, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 99999.9}
_KIN = {nines - less for nines in _NINES for less in (1, 2, 3)} | {
    n / 9 * d for n in _NINES for d in (6, 7, 8)
}
_TYPE_LIMITS = {-32768.0, -32767.0, 32767.0, 65535.0, -(2.0**31), 1 - 2.0**31, 2.0**31 - 1, 2.0**32 - 1}
_CODES = (
    {sign * code for code in _RUNS | _KIN | {7.0, 8.0, 9.0} for sign in (1, -1)} | _TYPE_LIMITS | {-1, 255}
)
_HUGE = 1e20
"""From here on lie the fill values of floats: 1e20, netCDF's 9.97e36, and the type's own limits."""
_INNER = [code for run in _RUNS for code in (run, -run) if code <= -99 or code >= 999]
"""Codes that are looked for among the other values too, and not only beyond them."""


def is_code(value: float) -> bool:
    return value in _CODES or _HUGE <= abs(value) < np.inf


def as_numbers(codes: Collection[str]) -> list[float]:
    """Those of the codes that are numbers."""
    return pd.to_numeric(pd.Series(list(codes), dtype=str), errors="coerce").dropna().astype(float).tolist()


def without_codes(values: pd.Series, codes: Collection[str]) -> pd.Series:
    """The column with blanks for the codes, whatever its type."""
    if not codes or values.dtype.name == "geometry":
        return values
    numbers = as_numbers(codes)
    if is_number(values):
        stored = values.to_numpy(float, na_value=np.nan)
        with np.errstate(over="ignore"):
            coded = np.isin(stored, [*numbers, *np.array(numbers, np.float32)])
        if values.dtype.kind in "iu" and coded.any() and np.abs(stored).max() >= 2**53:
            values = values.convert_dtypes()  # floats would round long identifiers
    elif values.dtype.kind == "M":
        days = pd.to_datetime([code for code in codes if "-" in code[1:]], format="ISO8601", errors="coerce")
        coded = values.dt.tz_localize(None).isin(days.dropna()).to_numpy()
    else:
        positions, distinct = pd.factorize(values.astype(str))
        texts = pd.Series(distinct).str.strip()
        same_number = pd.to_numeric(texts, errors="coerce").isin(numbers) & ~texts.str.match(r"0\d")
        coded = np.append(texts.isin(codes) | same_number, False)[positions]
    if not coded.any():
        return values
    values = values.mask(coded).infer_objects()
    return values.cat.remove_unused_categories() if isinstance(values.dtype, pd.CategoricalDtype) else values


def labelled_missing(
    values: pd.Series, labels: ValueLabels, missing: Collection[str], real: Collection[str]
) -> list[str]:
    """The codes whose label is listed under `missing`, or says that there is no value, or that are negative
    where no answer is.

    Among categories that are numbered in a row, such as 1 Accepted and 2 Refused, it may be an answer like the others.
    """
    categories = values.dropna().isin(list(labels)).all()
    negative, found = _negative_non_answers(values, labels), []
    for code, label in labels.items():
        apart = not categories or code < 0 or (code - 1 not in labels and code > min(labels)) or code > 90
        apart = apart or (is_code(code) and not all(lower in labels for lower in range(1, int(code))))
        says_so = _NO_ANSWER.match(label) and (apart or label.lower().startswith("missing"))
        says_so = says_so or code in negative
        if label in missing or (says_so and label not in real and code not in as_numbers(real)):
            found.append(repr(float(code)))
    return found


def _negative_non_answers(values: pd.Series, labels: ValueLabels) -> set[float]:
    """Surveys number their non-answers below zero. A scale that runs through zero has its negatives mirrored."""
    answers = {code for code in (*values.dropna().unique(), *labels) if code >= 0 or code not in labels}
    negative = {code for code in labels if code < 0 and not _names_itself(code, labels[code])}
    if not negative or len(answers) < 2 or min(answers) < 0:
        return set()
    top = max(code for code in answers if code == min(answers) or not (code in labels and is_code(code)))
    scale = {-float(step) for step in range(1, int(min(top, 100)) + 1)}
    said = any(_NO_ANSWER.match(labels[code]) for code in negative & scale)
    if scale and scale <= negative and not said and (0 in answers or -top == min(negative)):
        return negative - scale
    amounts = answers - labels.keys()
    # Among categories, -1 and 0 may be steps of one scale, unless its other negatives show otherwise.
    return negative if len(amounts) > 1 or said or 0 not in answers or -1 not in negative else set()


def _names_itself(code: float, label: str) -> bool:
    """As the top code 95 does with `95 or more`. A label may also just begin with its code: `99. Refused`."""
    number = re.escape(f"{code:.15g}")
    return bool(re.search(rf"(?<![\d-]){number}(?!\d)", re.sub(rf"^\W?{number}[.:)\]]\s+|,", "", label)))


def labelled_beyond(values: pd.Series, labels: ValueLabels) -> dict[float, str]:
    """The labelled codes that lie outside the unlabelled amounts, apart from the two ends of a scale.

    Such a code is no amount, but it need not be missing either: a walk of 996 minutes is `On premises`.
    """
    present = values.dropna().unique().astype(float)
    amounts = present[~np.isin(present, list(labels))]
    if len(amounts) < 2:
        return {}
    low, high = amounts.min(), amounts.max()
    step = max((high - low) / (len(amounts) - 1), 1)
    below, above = [code for code in labels if code < low], [code for code in labels if code > high]
    ends = {code for code in below if code >= 0 or low < 0}
    if above and min(above) - high <= 3 * step:  # the far end of a scale is labelled along with its near one
        ends |= {min(above)} if ends or not is_code(min(above)) else set()
    return {
        code: labels[code]
        for code in sorted({*below, *above} - ends)
        if code in present and not _names_itself(code, labels[code])
    }


def suspects(values: np.ndarray) -> list[float]:
    """The values that look like codes: each is a usual one, and stands apart from the column's other values."""
    values = values if (finite := np.isfinite(values)).all() else values[finite]
    if not len(values):
        return []
    low, high = values.min(), values.max()
    inner = [code for code in _INNER if low < code < high and (values == code).any()]
    if not (inner or is_code(low) or is_code(high)):
        return []
    distinct, counts = np.unique(values, return_counts=True)
    below = _beyond(distinct[::-1], counts[::-1])
    above = _beyond(distinct[len(below) :], counts[len(below) :])
    return sorted({*below, *above, *(code for code in inner if _is_spike(code, distinct, counts))})


def _beyond(distinct: np.ndarray, counts: np.ndarray) -> list[float]:
    """The codes at the end of the distinct values, which are in ascending or descending order."""
    start = len(distinct)
    while start > 1 and is_code(distinct[start - 1]):
        start -= 1
    for cut in range(start, len(distinct)):
        if _stands_apart(distinct[:cut], counts[:cut], distinct[cut:], counts[cut:]):
            return distinct[cut:].tolist()
    return []


def _stands_apart(others: np.ndarray, counts: np.ndarray, codes: np.ndarray, heaps: np.ndarray) -> bool:
    """The less likely a code is as a real value, the less of a gap it needs."""
    code, tail, rows = codes[0], others[-5:], heaps.sum()
    if (code < 0) != (code < others[-1]):
        return False  # 99 as the least value, or -9 as the greatest
    gap, spread = abs(code - others[-1]), abs(others[-1] - others[0])
    wrong_sign = code < 0 <= others[-1]
    unusual = code <= -66 or code >= 666
    if abs(code) >= _HUGE:
        return bool(gap > 1000 * spread)
    if unusual and wrong_sign:
        return True
    if len(others) == 1:
        return bool(unusual and others[0] != 0 and gap > 10 * abs(others[0]))
    if set(others[:3]) in ({0, 1}, {1, 2}):
        return bool(abs(code) >= 7 or rows < 0.2 * counts.min())  # -1, 0 and 1 may be a scale
    steps = gap / (abs(tail[-1] - tail[0]) / (len(tail) - 1))
    if abs(code) > 9:
        usual = any(abs(each) in _RUNS or each in _TYPE_LIMITS for each in codes)
        lone = gap > 2 * spread if usual or unusual else False
        return bool(
            lone or (steps >= (4 if heaps[0] >= 3 else 10) and rows >= 3 and (usual or rows > 2 * counts[-1]))
        )
    # Counts thin out towards their greatest value. A scale ends at once, and a code is heaped.
    abrupt = rows > 2 * counts[-1] or counts[-1] > 0.08 * counts.sum()
    possible = wrong_sign or 9 in np.abs(codes)
    return bool(possible and abrupt and rows >= 3 and steps >= (3 if len(codes) > 1 else 4))


def _is_spike(code: float, distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Whether a value is far more common than the twenty around it, and twice as common as any but zero.

    Amounts that people report are heaped at many values, and sums of them at 999 too.
    """
    place = int(np.searchsorted(distinct, code))
    around = np.r_[counts[max(place - 10, 0) : place], counts[place + 1 : place + 11]]
    heaps = counts[(distinct != 0) & ~np.isin(distinct, list(_CODES))]
    return bool(
        len(around) >= 10 and counts[place] >= max(5 * np.quantile(around, 0.75), 2 * heaps.max(initial=0))
    )


def row_of_sums(columns: list[np.ndarray], ends: np.ndarray) -> int | None:
    """The row that holds the sums of the others, if any. ``ends`` marks the file's first and last row."""
    matches, plain, outer = Counter[int](), set[int](), np.flatnonzero(ends).tolist()
    for values in columns:
        values = values if (finite := np.isfinite(values)).all() else np.where(finite, values, 0)
        total = values.sum()
        rows = {
            row for row in (int(values.argmax()), *outer) if abs(2 * values[row] - total) <= 1e-4 * abs(total)
        }
        if not rows or not total or (filled := np.count_nonzero(values)) < 5:
            continue
        if values.min() >= 0:
            plain |= rows if filled > 10 else set()
        elif not (values % 1).any():
            continue  # small whole numbers of either sign match by chance
        matches.update(rows)
    # Two of three signs are enough.
    signs = {row: (row in outer) + (row in plain) + (count >= 2) for row, count in matches.items()}
    return min((row for row in signs if signs[row] >= 2), default=None)
