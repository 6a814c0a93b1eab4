"""A causal graph, drawn in layers with causes above their effects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from markupsafe import Markup

from studyspec.report.blocks import Figure
from studyspec.report.figures import svg
from studyspec.report.figures.graph_layout import arrange
from studyspec.report.figures.svg import INK, MUTED
from studyspec.spec.dag import Dag
from studyspec.spec.nodes import Node

End = Literal["arrow", "circle", "none"]
_ROW, _HALF_HEIGHT, _LONGEST = 74, 16, 150
_ASIDE = np.array([18.0, 0.0])
_FILLS = {"direct": "#d9f0e8", "proxy": "#fdebd0", "predicted": "#fdebd0"}


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    label: str = ""
    """Such as a path coefficient."""
    head: End = "arrow"
    tail: End = "none"
    dashed: bool = False
    colour: str = MUTED
    meaning: str = ""
    """What edges of this look stand for, in the legend."""


def edges_of(dag: Dag) -> list[Edge]:
    hidden = [
        Edge(*pair, tail="arrow", dashed=True, meaning="hidden common cause") for pair in dag.bidirected
    ]
    return [Edge(*pair) for pair in dag.directed] + hidden


def draw_graph(
    names: Iterable[str],
    edges: Sequence[Edge],
    caption: str,
    *,
    nodes: Mapping[str, Node] | None = None,
    roles: Mapping[str, str] | None = None,
    arranged_by: Sequence[Edge] | None = None,
) -> Figure:
    """``nodes`` marks how each is measured, and ``roles`` notes a word, such as `treatment`, under a name.

    Two drawings that are ``arranged_by`` the same edges put their nodes in the same places. Cycles are allowed.
    """
    nodes, roles = nodes or {}, roles or {}
    guides = edges if arranged_by is None else arranged_by
    names = sorted({*names, *(name for edge in (*edges, *guides) for name in (edge.source, edge.target))})
    notes = {name: " · ".join(filter(None, [roles.get(name), _measure(nodes.get(name))])) for name in names}
    widths = {name: min(max(7.2 * len(name), 5.6 * len(notes[name]), 30), _LONGEST) + 16 for name in names}
    pairs = [(edge.source, edge.target) for edge in guides]
    ranked = [(edge.source, edge.target) for edge in guides if (edge.tail, edge.head) != ("arrow", "arrow")]
    places, routes, width = arrange(widths, ranked, pairs)
    shift = np.array([max(svg.WIDTH - width, 0) / 2, 46.0 if _arched(edges, places) else 20.0])

    def position(place: tuple[float, int]) -> np.ndarray:
        return np.array([place[0], place[1] * _ROW]) + shift

    parts, labels, seen = [], [], set()
    for edge in edges:
        pair = (edge.source, edge.target)
        route = routes.get(pair) or routes.get(pair[::-1], [])[::-1]
        points = [position(place) for place in (places[edge.source], *route, places[edge.target])]
        repeated = frozenset(pair) in seen
        seen.add(frozenset(pair))
        drawn, middle = _edge(edge, points, widths, repeated)
        parts += drawn
        if edge.label:
            labels.append(svg.text(middle[0], middle[1] + 4, edge.label, "middle", font_size=11, **svg.HALO))
    for name in names:
        parts += _node(
            name, notes[name], nodes.get(name), name in roles, position(places[name]), widths[name]
        )
    height = max((row for _, row in places.values()), default=0) * _ROW + shift[1] + 20
    # A large graph scrolls sideways, and does not shrink until its names cannot be read.
    style = f"min-width: {0.7 * width:.0f}px" if width > 700 else None
    drawing = svg.canvas(parts + labels, height, caption, max(width, svg.WIDTH), style=style)
    legend = _legend(edges, [nodes[name] for name in names if name in nodes])
    data = {key: [getattr(edge, key) for edge in edges] for key in ("source", "target", "label", "meaning")}
    return Figure(drawing, caption, legend, width > 480, data=data)


def _arched(edges: Sequence[Edge], places: Mapping[str, tuple[float, int]]) -> bool:
    return any(places[edge.source][1] == places[edge.target][1] == 0 for edge in edges)


def _measure(node: Node | None) -> str:
    if node is None or node.measure is None:
        return "map layer" if node and node.vector else ""
    return f"{'g' if node.direct else 'f'}({node.imagery or 'M'})"


def _node(name: str, note: str, node: Node | None, bold: bool, at: np.ndarray, width: float) -> list[Markup]:
    kind, (x, y) = node.kind if node else "column", at
    outline = {
        "stroke": INK,
        "stroke_width": 2 if bold else 1,
        "stroke_dasharray": "4 3" if kind == "latent" else None,
    }
    corner = _HALF_HEIGHT if node and node.indirect else 4
    return [
        svg.box(
            x - width / 2,
            y - _HALF_HEIGHT,
            width,
            2 * _HALF_HEIGHT,
            _FILLS.get(kind, "#fff"),
            rx=corner,
            **outline,
        ),
        svg.text(x, y + (-1 if note else 4), name, "middle", _LONGEST * 0.92, font_size=13),
        svg.text(x, y + 11, note, "middle", _LONGEST * 1.2, font_size=10, fill=MUTED),
    ]


def _edge(
    edge: Edge, points: list[np.ndarray], widths: Mapping[str, float], repeated: bool
) -> tuple[list[Markup], np.ndarray]:
    """Its marks, and where its label goes. It leaves and enters by the top or bottom of a node."""
    first, last = points[0].copy(), points[-1].copy()
    for end, towards, name in ((first, points[1], edge.source), (last, points[-2], edge.target)):
        reach = widths[name] / 2 - 12
        end += [
            reach * np.tanh((towards[0] - end[0]) / 130),
            _HALF_HEIGHT * (np.sign(towards[1] - end[1]) or -1),
        ]
    points = [first, *points[1:-1], last]
    if first[1] == last[1]:
        points = [first, (first + last) / 2 - [0, 20], last]
    elif repeated:
        points = [first, *(point + _ASIDE for point in points[1:-1] or [(first + last) / 2]), last]
    # Catmull-Rom tangents make one smooth curve through the points.
    slopes = np.gradient(np.array(points), axis=0) / 3
    path = f"M{first[0]:.1f} {first[1]:.1f}" + "".join(
        "C" + " ".join(f"{value:.1f}" for value in (*(start + leave), *(stop - enter), *stop))
        for (start, stop), (leave, enter) in zip(pairwise(points), pairwise(slopes), strict=True)
    )
    parts = [svg.tag("path", d=path, fill="none", **_stroke(edge))]
    parts += [_end(edge.head, last, slopes[-1], edge.colour), _end(edge.tail, first, -slopes[0], edge.colour)]
    return parts, (points[len(points) // 2] + points[(len(points) - 1) // 2]) / 2


def _stroke(edge: Edge) -> dict[str, object]:
    return {"stroke": edge.colour, "stroke_width": 1.4, "stroke_dasharray": "5 3" if edge.dashed else None}


def _end(mark: End, tip: np.ndarray, direction: np.ndarray, colour: str) -> Markup:
    along = direction / (np.hypot(*direction) or 1)
    if mark == "circle":
        x, y = tip - 4 * along
        return svg.tag("circle", cx=float(x), cy=float(y), r=3.5, fill="#fff", stroke=colour)
    side = np.array([-along[1], along[0]])
    corners = np.array([tip, tip - 9 * along + 3.6 * side, tip - 9 * along - 3.6 * side])
    return svg.tag("path", d=svg.trace(*corners.T), fill=colour) if mark == "arrow" else Markup()


def _legend(edges: Sequence[Edge], nodes: Sequence[Node]) -> list[tuple[Markup, str]]:
    kinds = {"indirect" if node.indirect else node.kind for node in nodes}
    shapes = {
        "direct": (
            svg.swatch(_FILLS["direct"], stroke=INK),
            "g: read off the pixels" + (" or a map" if any(node.vector for node in nodes) else ""),
        ),
        "indirect": (svg.swatch(_FILLS["proxy"], stroke=INK, rx=6), "f: from a model or image features"),
        "latent": (svg.swatch("#fff", stroke=INK, stroke_dasharray="3 2"), "unobserved"),
    }
    lines = {
        edge.meaning: svg.key(svg.tag("path", d="M0 6H22", **_stroke(edge))) for edge in edges if edge.meaning
    }
    return [shapes[kind] for kind in shapes if kind in kinds] + [
        (mark, label) for label, mark in lines.items()
    ]


def draw_dag(dag: Dag, caption: str, *, nodes: Mapping[str, Node], roles: Mapping[str, str]) -> Figure:
    return draw_graph(dag.nodes, edges_of(dag), caption, nodes=nodes, roles=roles)
