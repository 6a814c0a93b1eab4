"""Lists, counts and names, as messages spell them."""

import itertools
import re
from collections.abc import Container, Iterable

from studyspec.errors import in_words
from studyspec.spec.quantities import format_distance


def listed(names: Iterable[object], most: int = 8) -> str:
    """Such as "`a`, `b` and `c`"."""
    quoted = [f"`{name}`" for name in names]
    if len(quoted) > most:
        quoted[most - 1 :] = [f"{len(quoted) - most + 1:,} more"]
    return in_words(quoted)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def unused_name(name: str, taken: Container[str], joint: str = "-", longest: int = 999) -> str:
    """The name, or else the first of `name-2`, `name-3` and so on that is not taken."""
    ends = (f"{joint}{number}" if number > 1 else "" for number in itertools.count(1))
    return next(each for end in ends if (each := name[: longest - len(end)] + end) not in taken)


def as_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~$&#]", r"\\\g<0>", text)


def rough_distance(metres: float) -> str:
    return format_distance(float(f"{metres:.3g}"))


def rough_size(size: float) -> str:
    """Of a number of bytes, such as `1.2 GB`."""
    power = sum(size >= 999.5 * 1000**step for step in range(4))
    return f"{size / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"
