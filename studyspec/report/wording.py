"""Numbers and sentences, as a reader expects to see them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Protocol

from studyspec.results.intervals import Adjustment
from studyspec.spec.quantities import format_distance

DASH = "–"


class HasInterval(Protocol):
    """An estimate with the ends of its interval, such as a `Stated`."""

    @property
    def estimate(self) -> float | None: ...
    @property
    def conf_low(self) -> float | None: ...
    @property
    def conf_high(self) -> float | None: ...


@dataclass(frozen=True)
class BareInterval:
    """The least that is `HasInterval`, for numbers that no record holds together."""

    estimate: float | None
    conf_low: float | None = None
    conf_high: float | None = None


def number(value: Any, digits: int = 3) -> str:
    """To ``digits`` significant figures, keeping every digit before the point. A dash if there is none."""
    if value is None or math.isnan(value):
        return DASH
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if isinstance(value, Integral) or value == 0:
        return _signed(f"{int(value):,}")
    power = math.floor(math.log10(abs(value)))
    if not -6 < power < 12:
        return _signed(f"{value:.{digits - 1}e}")
    return _signed(f"{value:,.{max(digits - 1 - power, 0)}f}")


def _signed(text: str) -> str:
    return text.lstrip("-") if not text.strip("-0.") else text.replace("-", "−")


def fixed(value: float | None, decimals: int) -> str:
    return DASH if value is None or math.isnan(value) else _signed(f"{value:,.{decimals}f}")


def to_precision(value: float | None, width: float | None) -> str:
    """With as many decimals as an interval of this width supports."""
    if value is None or not width or not math.isfinite(width) or not math.isfinite(value) or width < 1e-6:
        return number(value)
    return fixed(value, max(1 - math.floor(math.log10(width / 2)), int(width < 100)))


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def numbers(entry: HasInterval) -> tuple[float | None, float | None, float | None]:
    """The estimate and the ends of its interval; None for any that is not finite."""
    return _finite(entry.estimate), _finite(entry.conf_low), _finite(entry.conf_high)


def _width(entry: HasInterval) -> float | None:
    centre, low, high = numbers(entry)
    if low is None or high is None:
        return None
    # An estimate that is not lost in its interval keeps two figures.
    size = 2 * abs(centre or 0)
    return size if (high - low) / 10 < size < high - low else high - low


def typical(entries: Iterable[HasInterval]) -> HasInterval | None:
    """The entry by which to round them all alike; None if their intervals differ too much for that."""
    ranked = sorted(
        ((width, entry) for entry in entries if (width := _width(entry))), key=lambda pair: pair[0]
    )
    return ranked[len(ranked) // 2][1] if ranked and ranked[-1][0] < 5 * ranked[0][0] else None


def rounded(value: float | None, like: HasInterval) -> str:
    """A number on the scale of an estimate, such as its standard error, rounded to suit its interval."""
    return to_precision(_finite(value), _width(like))


def estimate(entry: HasInterval, like: HasInterval | None = None) -> str:
    """Rounded to suit its own interval, or ``like``'s."""
    return rounded(entry.estimate, like or entry)


def bounds(entry: HasInterval, like: HasInterval | None = None) -> str:
    """`0.37 to 0.61`."""
    _, low, high = numbers(entry)
    if low is None and high is None:
        return DASH
    return f"{rounded(low, like or entry)} to {rounded(high, like or entry)}"


def with_bounds(entry: HasInterval, like: HasInterval | None = None) -> str:
    """`0.49 (0.37 to 0.61)`."""
    return f"{estimate(entry, like=like)} ({bounds(entry, like)})"


def sizes(adjustment: Adjustment) -> tuple[str, str]:
    """How far a rule moved the estimate, and the width of its interval: `+0.012` and `−8.5%`."""
    change, growth = adjustment.estimate_change, adjustment.width_ratio - 1
    moved, widened = number(change, 2), percent(_finite(growth), 1)
    if moved != DASH and change > 0:
        moved = f"+{moved}"
    if widened[0].isdigit() and growth > 0:
        widened = f"+{widened}"
    return moved, widened


def span(inner: float, outer: float) -> str:
    """Of a ring, from metres: `0 to 500 m`, `500 m to 2 km`."""
    return f"{format_distance(inner) if inner else 0} to {format_distance(outer)}"


def moment(timestamp: str) -> str:
    return timestamp.replace("T", " ").replace("+00:00", " UTC")


def percent(share: float | None, decimals: int = 0) -> str:
    """Never rounded to 0% or 100% when it is neither."""
    if share is None or math.isnan(share):
        return DASH
    text = f"{100 * share:.{decimals}f}"
    if 0 < share < 1 and float(text) in (0, 100):
        step = 10**-decimals
        return f"<{step:g}%" if share < 0.5 else f">{100 - step:g}%"
    return f"{_signed(text)}%"


def level(value: float) -> str:
    return f"{100 * value:g}%"


def p_value(value: float | None) -> str:
    if value is None or math.isnan(value):
        return DASH
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def column(values: Sequence[Any]) -> list[str]:
    """The cells of a table's column. Numbers that were rounded already keep their decimals, and gain none."""
    floats = [value for value in values if isinstance(value, float) and math.isfinite(value)]
    decimals = next(
        (places for places in range(4) if all(round(value, places) == value for value in floats)), None
    )
    if decimals is None:
        return [cell(value) for value in values]
    return [
        fixed(value, decimals) if isinstance(value, float) and math.isfinite(value) else cell(value)
        for value in values
    ]


def cell(value: Any) -> str:
    """Any JSON value, as the text of a table's cell."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or isinstance(value, Real):
        return number(value)
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {cell(item)}" for key, item in value.items())
    return ", ".join(map(cell, value)) if isinstance(value, list | tuple) else str(value)


def sentence(text: str) -> str:
    """A finding's message, with a capital and a full stop."""
    first = text[:1].upper() if text.partition(" ")[0].isalpha() else text[:1]  # not that of a sensor's name
    return first + text[1:] + ("" if text.endswith((".", "?")) else ".")


def p_equals(value: float | None) -> str:
    """To follow `p`: `= 0.030` or `< 0.001`."""
    text = p_value(value)
    return f"< {text[1:]}" if text.startswith("<") else f"= {text}"
