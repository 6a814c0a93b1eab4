"""Any figure of the report on matplotlib axes. What a figure shows is decided where it is made; this only paints.

A chart is painted in the units of its data, so that its axes can be changed. Any other figure is its own SVG, replayed.
"""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from studyspec.report.blocks import Figure
from studyspec.report.figures import replay, svg
from studyspec.report.figures.charts import Bars, Intervals, Plot, Rule, Series, thinned

Words = Callable[[str], str]
_WIDE = 5.4
"""Inches, which is about the text of a journal's page."""
_DASHES = ("-", "--", ":", "-.")


def natural_size(figure: Figure) -> tuple[float, float]:
    """In inches."""
    match figure.chart:
        case Plot():
            return _WIDE, 3.2
        case Intervals(rows) | Bars(rows):
            return _WIDE, 0.8 + min(0.3 * len(rows), 7.0)
    width, height = replay.extent(figure.drawing)
    height += 16 * -(-len(figure.legend) // replay.legend_columns(figure.legend))
    scale = min(1 / 84, 8 / height)
    return width * scale, height * scale


def draw(figure: Figure, axes: Axes, words: Words) -> None:
    """``words`` gives what to print for a chart's titles and labels."""

    def literal(text: object) -> str:
        return replay.literal(words(str(text)))

    match chart := figure.chart:
        case Plot():
            _plot(chart, axes, literal)
        case Intervals():
            _intervals(chart, axes, literal)
        case Bars(values):
            axes.barh(range(len(values)), np.array(list(values.values()), float), color=svg.colour(0))
            _rows(axes, list(map(literal, values)))
        case _:
            replay.replay(figure.drawing, figure.legend, axes)
            return
    _rules(chart.rules, axes, literal)
    axes.set_xlabel(literal(chart.x))
    axes.spines[["top", "right"]].set_visible(False)


def _plot(chart: Plot, axes: Axes, words: Words) -> None:
    strong, legend = 0, dict[str, Any]()
    for series in sorted(chart.series, key=lambda one: one.mark != "faint"):
        drawn = _series(series, strong, axes)
        strong += series.mark != "faint"
        legend |= {words(series.label): drawn} if series.label else {}
    if all((np.nan_to_num(np.asarray(one.x, dtype=float)) % 1 == 0).all() for one in chart.series):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.ticklabel_format(axis="x", useOffset=False)
    axes.set_ylabel(words(chart.y))
    if legend:
        columns = 3 if max(map(len, legend)) < 22 else 2
        above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": columns}
        axes.legend(list(legend.values()), list(legend), frameon=False, **above)


def _series(series: Series, index: int, axes: Axes) -> Any:
    colour, x, y = svg.colour(index), np.asarray(series.x, dtype=float), np.asarray(series.y, dtype=float)
    if series.mark == "steps":
        axes.stairs(y, x, fill=True, color=colour, alpha=0.15)
        return axes.stairs(y, x, color=colour, linestyle=_DASHES[index % 4], linewidth=1.4)
    kept = thinned(len(x))
    x, y = x[kept], y[kept]
    if series.low is not None:
        low, high = (np.asarray(ends, dtype=float)[kept] for ends in (series.low, series.high))
        if series.mark == "points":
            axes.vlines(x, low, high, color=colour, linewidth=1.3)
        else:
            axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
    style: dict[str, Any] = {"color": colour, "linestyle": _DASHES[index % 4]}
    if series.mark == "points":
        style |= {"linestyle": "none", "marker": "s" if index % 2 else "o", "markeredgewidth": 0}
        style |= {"markersize": 5} if len(x) <= 60 else {"markersize": 3, "alpha": 0.55}
    elif series.mark == "faint":
        style = {"color": "#b4bbc3", "linewidth": 0.6}
    return axes.plot(x, y, **style)[0]


def _intervals(chart: Intervals, axes: Axes, words: Words) -> None:
    for row, (label, entry) in enumerate(chart.entries.items()):
        colour = svg.colour(0) if chart.emphasis in (None, label) else svg.MUTED
        centre, low, high = np.array([entry.estimate, entry.conf_low, entry.conf_high], float)
        if np.isinf([low, high]).any():
            axes.axhline(row, color=colour, linestyle=":")
        else:
            axes.plot([low, high], [row, row], color=colour, linewidth=2)
        axes.plot(centre, row, "o", color=colour)
    _rows(axes, list(map(words, chart.entries)))


def _rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), [textwrap.fill(label, 34, max_lines=2) for label in labels])
    axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)


def _rules(rules: Sequence[Rule], axes: Axes, words: Words) -> None:
    line: dict[str, Any] = {"color": svg.INK, "linewidth": 0.8, "linestyle": "--", "zorder": 1}
    for rule in rules:
        if rule.x is not None:
            axes.axvline(rule.x, **line)
            at, system, offset, side = (rule.x, 1.0), axes.get_xaxis_transform(), (3, -9), "left"
        elif rule.y is not None:
            axes.axhline(rule.y, **line)
            at, system, offset, side = (1.0, rule.y), axes.get_yaxis_transform(), (-3, 3), "right"
        else:
            middle = float(np.mean(axes.get_xlim()))
            axes.axline((middle, middle), slope=1, **line)
            continue
        if rule.label:
            text: dict[str, Any] = {"ha": side, "color": svg.MUTED, "fontsize": "small"}
            axes.annotate(words(rule.label), at, offset, xycoords=system, textcoords="offset points", **text)
