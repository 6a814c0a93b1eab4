"""Noticing that a column which a table lacks is there in wide form."""

import re
from collections.abc import Iterable

from studyspec.errors import did_you_mean
from studyspec.spec.period_words import PERIOD
from studyspec.spec.reshape import stub
from studyspec.wording import listed

_PERIOD = re.compile(rf"(?:(?<!\d)(?=\d)|(?<![a-z\d]))(?:{PERIOD})(?![a-z\d])", re.IGNORECASE)
_TIMES = ("year", "quarter", "month", "date", "day", "period", "wave", "round", "time")
_MOST = 3


def reshape_hint(name: str, columns: Iterable[object], is_time: bool) -> str:
    """How `reshape` would make the column; empty if nothing suggests that it could."""
    names = list(map(str, columns))
    families: dict[tuple[str, str], list[str]] = {}
    yearly = set()
    for column in names:
        for found in _PERIOD.finditer(column):
            families.setdefault(around := (column[: found.start()], column[found.end() :]), []).append(column)
            yearly |= {around} if re.fullmatch(r"\d{4}", found[0]) else set()
    stubs = {around: stub("{_}".join(around)) for around, own in families.items() if len(own) > 1}
    index = None
    chosen = {around: name for around, own in stubs.items() if own.casefold() == name.casefold()}
    if not chosen and not did_you_mean(name, names):
        if is_time or name.casefold() in _TIMES:
            index = name
            chosen = {
                around: own or "value" for around, own in stubs.items() if around in yearly or not yearly
            }
        else:
            chosen = {around: name for around, own in stubs.items() if not own and around in yearly}
    if not chosen:
        return ""
    first = next(iter(chosen))
    index = index or ("year" if first in yearly else "period")
    patterns = [f'{new}: "{before}{{{index}}}{after}"' for (before, after), new in chosen.items()]
    return (
        f"There are columns such as {listed(families[first][:2])}. For one row in each period, add\n"
        f"`reshape: {{{', '.join(patterns[:_MOST])}{', ...' * (len(patterns) > _MOST)}}}` beside their `table`."
    )
