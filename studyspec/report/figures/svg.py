"""Inline SVG in one style. Every attribute and every text is escaped."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup, escape

from studyspec.report.wording import number

WIDTH = 420
"""Of a figure, in units of about a pixel on a laptop, and narrow enough to stay legible on a phone."""
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b6b6b", "#000000")
"""Okabe and Ito's palette, which readers with any common colour blindness can tell apart."""
INK, MUTED, FAINT = "#1b1f24", "#59626c", "#dfe3e8"
HALO: dict[str, Any] = {"stroke": "#fff", "stroke_width": 3, "paint_order": "stroke"}
"""Keeps text legible over lines."""
DASHES = (None, "6 3", "2 3", "8 3 2 3")
LETTER = 6.6
"""The usual width of a letter."""


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def tag(name: str, /, *children: str, **attributes: object) -> Markup:
    """An element. `stroke_width` becomes `stroke-width`, `class_` becomes `class`, and None is left out."""
    written = "".join(_attribute(key, value) for key, value in attributes.items() if value is not None)
    return Markup(f"<{name}{written}>{''.join(map(escape, children))}</{name}>")


def _attribute(key: str, value: object) -> str:
    name = key.rstrip("_").replace("_", "-")
    return f' {name}="{value:.5g}"' if isinstance(value, float) else f' {name}="{escape(value)}"'


def canvas(
    parts: Iterable[str], height: float, description: str, width: float = WIDTH, style: str | None = None
) -> Markup:
    return tag(
        "svg",
        *parts,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width:.0f} {height:.0f}",
        width=round(width),
        style=style,
        role="img",
        aria_label=description.replace("`", ""),
        font_family="system-ui, sans-serif",
        font_size=12,
        fill=INK,
    )


def text(
    x: float, y: float, words: str, anchor: str = "start", room: float = WIDTH, **style: object
) -> Markup:
    """Cut short if it would not fit in ``room``, with the whole as a tooltip."""
    words, fits = str(words).replace("`", ""), max(int(room / LETTER), 3)
    shown = [words] if len(words) <= fits else [words[: fits - 1] + "…", tag("title", words)]
    return tag("text", *shown, x=float(x), y=float(y), text_anchor=anchor, **style)


def line(x1: float, y1: float, x2: float, y2: float, stroke: str = FAINT, **style: object) -> Markup:
    return tag("path", d=f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}", stroke=stroke, **style)


def box(x: float, y: float, width: float, height: float, fill: str, **style: object) -> Markup:
    return tag("rect", x=float(x), y=float(y), width=float(width), height=float(height), fill=fill, **style)


def trace(x: Iterable[float], y: Iterable[float]) -> str:
    """The points as a path, broken where one is missing."""
    steps, pen = [], "M"
    for across, down in zip(x, y, strict=True):
        if math.isfinite(across + down):
            steps.append(f"{pen}{across:.1f} {down:.1f}")
        pen = "L" if math.isfinite(across + down) else "M"
    return "".join(steps)


def key(*parts: str) -> Markup:
    """A legend's small drawing, 22 by 12."""
    return tag("svg", *parts, viewBox="0 0 22 12", width=22, height=12, aria_hidden="true")


def swatch(fill: str, **style: object) -> Markup:
    return key(box(3, 0, 16, 12, fill, **style))


@dataclass(frozen=True)
class Scale:
    """From values between ``low`` and ``high`` to positions between ``start`` and ``stop``."""

    low: float
    high: float
    start: float
    stop: float

    def __call__(self, values: object) -> np.ndarray:
        share = (np.asarray(values, dtype=float).clip(self.low, self.high) - self.low) / (
            self.high - self.low
        )
        return self.start + share * (self.stop - self.start)

    def at(self, value: float) -> float:
        return float(self(value))

    def ticks(self, about: int = 5, whole: bool = False) -> list[tuple[float, str]]:
        """Round values and their labels."""
        step = max(round_step((self.high - self.low) / about), whole)
        values = np.arange(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1) * step
        if not 1e-5 < step < 1e6:
            digits = max(
                math.floor(math.log10(max(-self.low, self.high))) - math.floor(math.log10(step)) + 1, 2
            )
            return [(value, number(float(value), digits)) for value in values]
        decimals = max(-math.floor(math.log10(step) + 1e-9), 0)
        comma = "," if max(-self.low, self.high) >= 10_000 else ""  # a year takes none
        return [(value, f"{value + 0.0:{comma}.{decimals}f}".replace("-", "−")) for value in values]


def round_step(least: float) -> float:
    """The 1, 2 or 5 times a power of ten that is nearest."""
    power = 10.0 ** math.floor(math.log10(least))
    return min((1, 2, 5, 10), key=lambda factor: abs(math.log(factor * power / least))) * power


def fit_scale(values: Iterable[object], start: float, stop: float, margin: float = 0.05) -> Scale:
    """A scale that holds all the finite numbers in some arrays."""
    joined = np.concatenate([np.asarray(part, dtype=float).ravel() for part in [*values, []]])
    finite = joined[np.isfinite(joined)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    flat = high - low <= 1e-9 * max(abs(low), abs(high))
    room = abs(high) / 2 or 1.0 if flat else (high - low) * margin
    return Scale(low - room, high + room, start, stop)


def bottom_axis(scale: Scale, top: float, bottom: float, title: str, whole: bool = False) -> list[Markup]:
    """Grid lines from ``top`` to ``bottom``, and 38 units of labels beneath."""
    parts = [text((scale.start + scale.stop) / 2, bottom + 33, title, "middle", fill=MUTED)]
    for value, label in scale.ticks(whole=whole):
        x = scale.at(value)
        parts += [line(x, top, x, bottom), text(x, bottom + 15, label, "middle", fill=MUTED)]
    return parts
