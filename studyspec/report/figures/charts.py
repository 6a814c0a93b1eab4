"""The usual charts. Each returns a Figure whose size does not grow with the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from markupsafe import Markup

from studyspec.report import wording
from studyspec.report.blocks import Figure
from studyspec.report.figures import svg
from studyspec.report.figures.svg import FAINT, INK, MUTED, WIDTH, Scale

_MOST_POINTS = 1500
_MOST_ROWS = 40


@dataclass(frozen=True)
class Series:
    """Points, or a line. ``low`` and ``high`` give points their whiskers, and a line its band."""

    x: Any
    y: Any
    label: str = ""
    mark: Literal["line", "points", "steps", "faint"] = "line"
    """`faint` is a thin grey line, such as one placebo among many. `steps` has one more x than y."""
    low: Any = None
    high: Any = None


@dataclass(frozen=True)
class Rule:
    """A reference line: upright at ``x``, level at ``y``, or with neither the diagonal."""

    x: float | None = None
    y: float | None = None
    label: str = ""


@dataclass(frozen=True)
class Plot:
    series: Sequence[Series]
    x: str
    y: str
    rules: Sequence[Rule]


@dataclass(frozen=True)
class Intervals:
    entries: Mapping[str, wording.HasInterval]
    x: str
    rules: Sequence[Rule]
    emphasis: str | None = None


@dataclass(frozen=True)
class Bars:
    values: Mapping[str, float | None]
    x: str
    rules: Sequence[Rule]


def thinned(count: int) -> np.ndarray:
    """The positions of the points of a series that are drawn."""
    return np.unique(np.linspace(0, count - 1, min(count, _MOST_POINTS)).astype(int))


def plot(series: Sequence[Series], caption: str, *, x: str, y: str, rules: Sequence[Rule] = ()) -> Figure:
    """Series on shared axes, whose titles are ``x`` and ``y``. Each takes the next colour and dash."""
    if (most := max((len(one.x) for one in series if one.mark == "points"), default=0)) > _MOST_POINTS:
        caption += f" {_MOST_POINTS:,} of {most:,} points are drawn."
    heights = [part for one in series for part in (one.y, one.low, one.high) if part is not None]
    heights += [[rule.y] for rule in rules] + [[0] for one in series if one.mark == "steps"]
    up = svg.fit_scale(heights, 222, 24)
    left = 12 + svg.LETTER * max((len(label) for _, label in up.ticks()), default=1)
    across = svg.fit_scale([one.x for one in series] + [[rule.x] for rule in rules], left, WIDTH - 14)
    whole = all((np.nan_to_num(np.asarray(one.x, dtype=float)) % 1 == 0).all() for one in series)
    parts = [*svg.bottom_axis(across, 24, 222, x, whole), svg.text(0, 12, y, fill=MUTED)]
    for value, label in up.ticks():
        height = up.at(value)
        parts += [
            svg.line(left, height, WIDTH - 14, height),
            svg.text(left - 6, height + 4, label, "end", fill=MUTED),
        ]
    legend: dict[str, Markup] = {}
    strong = 0
    for one in sorted(series, key=lambda one: one.mark != "faint"):
        drawn, sample = _series(one, strong, across, up)
        parts += drawn
        strong += one.mark != "faint"
        legend |= {one.label: sample} if one.label else {}
    parts += [part for rule in rules for part in _rule(rule, across, up)]
    marks = [(mark, label) for label, mark in legend.items()]
    return Figure(svg.canvas(parts, 262, caption), caption, marks, chart=Plot(series, x, y, rules))


def _series(series: Series, index: int, across: Scale, up: Scale) -> tuple[list[Markup], Markup]:
    """Its marks, and its sample for the legend."""
    colour, x, y = svg.colour(index), across(series.x), up(series.y)
    if series.mark == "steps":
        x, y = np.repeat(x, 2), np.r_[up.at(0), np.repeat(y, 2), up.at(0)]
    kept = thinned(len(x))
    x, y, parts = x[kept], y[kept], []
    if series.low is not None:
        low, high = up(series.low)[kept], up(series.high)[kept]
        known = np.isfinite(x + low + high)
        at, low, high = x[known], low[known], high[known]
        if series.mark == "points":
            whiskers = "".join(f"M{a:.1f} {b:.1f}V{c:.1f}" for a, b, c in zip(at, low, high, strict=True))
            parts.append(svg.tag("path", d=whiskers, stroke=colour, stroke_width=1.6))
        else:
            band = svg.trace(np.r_[at, at[::-1]], np.r_[low, high[::-1]])
            parts.append(svg.tag("path", d=band, fill=colour, opacity=0.18))
    if series.mark == "points":
        size, cap = 7 if len(x) <= 60 else 4, "square" if index % 2 else "round"
        dots = "".join(f"M{a:.1f} {b:.1f}h.01" for a, b in zip(x, y, strict=True) if np.isfinite(a + b))
        faded = None if len(x) <= 60 else 0.55
        parts.append(
            svg.tag("path", d=dots, stroke=colour, stroke_width=size, stroke_linecap=cap, opacity=faded)
        )
        return parts, svg.key(svg.line(11, 6, 11.1, 6, colour, stroke_width=7, stroke_linecap=cap))
    style: dict[str, Any] = {"stroke": colour, "stroke_width": 2, "stroke_dasharray": svg.DASHES[index % 4]}
    if series.mark == "faint":
        style = {"stroke": "#b4bbc3", "stroke_width": 0.8}
    fill = colour if series.mark == "steps" else "none"
    parts.append(svg.tag("path", d=svg.trace(x, y), fill=fill, fill_opacity=0.15, **style))
    return parts, svg.key(svg.line(0, 6, 22, 6, **style))


def _rule(rule: Rule, across: Scale, up: Scale) -> list[Markup]:
    if rule.x is not None:
        ends = (across.at(rule.x), up.start, across.at(rule.x), up.stop)
    elif rule.y is not None:
        ends = (across.start, up.at(rule.y), across.stop, up.at(rule.y))
    else:
        low, high = max(across.low, up.low), min(across.high, up.high)
        ends = (across.at(low), up.at(low), across.at(high), up.at(high))
    right = ends[2] > WIDTH / 2
    x, y = ends[2] + (-4 if right else 4), ends[3] + (-4 if rule.y is not None else 12)
    label = svg.text(x, y, rule.label, "end" if right else "start", WIDTH / 2, fill=MUTED, **svg.HALO)
    return [svg.line(*ends, INK, stroke_dasharray="4 3"), label]


def intervals(
    entries: Mapping[str, wording.HasInterval],
    caption: str,
    *,
    x: str,
    rules: Sequence[Rule] = (Rule(x=0),),
    emphasis: str | None = None,
) -> Figure:
    """A forest plot. All but ``emphasis``, if set, are grey."""
    if len(entries) > _MOST_ROWS:
        caption += f" The first {_MOST_ROWS} of {len(entries):,} are shown."
        entries = dict(list(entries.items())[:_MOST_ROWS])
    numbers = [wording.numbers(entry) for entry in entries.values()]
    scale = svg.fit_scale([*numbers, *([rule.x] for rule in rules)], 16, WIDTH - 16)
    top = 18 if any(rule.label for rule in rules) else 2
    bottom = top + 38 * len(entries) + 4
    parts = svg.bottom_axis(scale, top, bottom, x)
    for rule in rules:
        at = scale.at(rule.x or 0)
        anchor = "end" if at > WIDTH - 60 else "start" if at < 60 else "middle"
        parts += [
            svg.line(
                at,
                top,
                at,
                bottom,
                svg.colour(1) if rule.label else INK,
                stroke_width=1.5 if rule.label else 1,
            ),
            svg.text(at, 12, rule.label, anchor, fill="#b34700"),
        ]
    like = entries.get(emphasis or "") or wording.typical(entries.values())
    for row, ((label, entry), values) in enumerate(zip(entries.items(), numbers, strict=True)):
        y, (centre, low, high) = top + 38 * row + 28, scale(values)
        colour = svg.colour(0) if emphasis in (None, label) else MUTED
        weight = 600 if emphasis == label else None
        figures = wording.estimate(entry, like=like)
        figures += f" ({wording.bounds(entry, like)})" if np.isfinite(low + high) else ""
        room = WIDTH - svg.LETTER * (len(figures) + 1)
        parts += [
            svg.box(0, y - 28, WIDTH, 20, "#fff"),  # no grid line or rule runs through the words
            svg.text(0, y - 12, label, room=room, font_weight=weight),
            svg.text(WIDTH, y - 12, figures, "end", font_weight=weight),
        ]
        if np.isfinite(low + high):
            parts.append(svg.line(low, y, high, y, colour, stroke_width=2.5))
        if np.isfinite(centre):
            parts.append(svg.tag("circle", cx=float(centre), cy=y, r=4.5, fill=colour))
    return Figure(
        svg.canvas(parts, bottom + 38, caption), caption, chart=Intervals(entries, x, rules, emphasis)
    )


def bars(values: Mapping[str, float | None], caption: str, *, x: str, rules: Sequence[Rule] = ()) -> Figure:
    """Level bars from zero, in the order given."""
    if len(values) > _MOST_ROWS:
        caption += f" The first {_MOST_ROWS} of {len(values):,} are shown."
        values = dict(list(values.items())[:_MOST_ROWS])
    left = min(svg.LETTER * max((len(str(label)) for label in values), default=0) + 10, 170)
    scale = svg.fit_scale([[0, *values.values()], *([rule.x] for rule in rules)], left, WIDTH - 50, margin=0)
    top = 18 if any(rule.label for rule in rules) else 2
    bottom = top + 20 * len(values) + 2
    parts, zero = svg.bottom_axis(scale, top, bottom, x), scale.at(0)
    for row, (label, value) in enumerate(values.items()):
        y, end = top + 20 * row, scale.at(value if value is not None and not np.isnan(value) else 0)
        parts += [
            svg.text(left - 8, y + 15, label, "end", left - 8),
            svg.box(min(zero, end), y + 4, abs(end - zero), 14, svg.colour(0)),
            svg.text(max(zero, end) + 4, y + 15, wording.number(value), fill=MUTED, **svg.HALO),
        ]
    for rule in rules:
        at = scale.at(rule.x or 0)
        parts += [
            svg.line(at, top, at, bottom, INK, stroke_dasharray="4 3"),
            svg.text(at, 12, rule.label, "middle"),
        ]
    parts.append(svg.line(zero, top, zero, bottom, MUTED if values else FAINT))
    return Figure(svg.canvas(parts, bottom + 38, caption), caption, chart=Bars(values, x, rules))
