import re
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.data.places import Places
from studyspec.report import wording
from studyspec.report.figures import charts, maps, patches, svg
from studyspec.report.figures.graph import Edge, draw_graph

SVG = "{http://www.w3.org/2000/svg}"


def parsed(figure):
    assert not re.search(r"\b(nan|inf)\b", figure.drawing)
    return ElementTree.fromstring(figure.drawing)


def places(lonlat):
    return Places(np.asarray(lonlat, dtype=float), np.asarray(lonlat, dtype=float), "EPSG:4326")


@pytest.mark.parametrize(
    "values",
    [[], [0, 0, 0], [5.0], [1e-12, 2e-12], [1e15, -1e15], [None, 1, np.nan], [np.inf, 1, 2], [2010, 2011]],
)
def test_charts_draw_any_numbers(values):
    series = [charts.Series(values, values, "a", mark, values, values) for mark in ("line", "points")]
    entries = {str(index): wording.BareInterval(value, value, value) for index, value in enumerate(values)}
    figures = [
        charts.plot(series, "caption", x="x", y="y", rules=[charts.Rule(y=0), charts.Rule()]),
        charts.intervals(entries, "caption", x="x"),
        charts.bars({str(index): value for index, value in enumerate(values)}, "caption", x="x"),
    ]
    assert all(parsed(figure).get("aria-label") == "caption" for figure in figures)


def test_a_forest_plot_puts_its_points_where_its_axis_says():
    root = parsed(charts.intervals({"a": wording.BareInterval(1.0, -1.0, 3.0)}, "", x="x"))
    tick = next(text for text in root.iter(f"{SVG}text") if text.text == "1")
    assert root.find(f"{SVG}circle").get("cx") == tick.get("x")


def test_a_map_hides_the_value_of_a_lone_place():
    lonlat = np.vstack(
        [np.random.default_rng(0).uniform(0, 1, (500, 2)), [[3, 3]] * 10]
    )  # ten years of one village
    values = np.r_[lonlat[:500, 0], [0.0] * 10]
    drawn = maps.area_map(places(lonlat), values, "caption")
    assert drawn == maps.area_map(places(lonlat), np.r_[values[:500], [99.0] * 10], "caption")
    assert maps.area_map(places(lonlat[:2]), values[:2], "caption") is None


@pytest.mark.parametrize("spread", [0, 1e-7, 1, 1e9])
def test_a_map_tells_its_classes_apart_on_any_scale(spread):
    lonlat = np.random.default_rng(0).uniform(0, 1, (500, 2))
    figure = maps.area_map(places(lonlat), 3 + spread * lonlat[:, 0], "caption")
    assert len({path.get("fill") for path in parsed(figure).iter(f"{SVG}path")} - {None}) == len(
        figure.legend
    )


def test_a_map_across_180_degrees_is_in_one_piece():
    lonlat = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    across = np.column_stack([lonlat[:, 0] % 360 - 180, lonlat[:, 1]])
    assert (
        maps.area_map(places(across), lonlat[:, 0], "").caption
        == maps.area_map(places(lonlat), lonlat[:, 0], "").caption
    )


def test_the_nodes_of_a_tangled_graph_do_not_overlap_and_arrows_point_down():
    rng, names = np.random.default_rng(0), [f"node_{index:02}" for index in range(25)]
    edges = [Edge(*pair) for pair in combinations(names, 2) if rng.random() < 0.15]
    root = parsed(draw_graph(names, [*edges, Edge(edges[0].target, edges[0].source)], "with a cycle"))
    boxes = {
        name: [float(box.get(key)) for key in ("x", "y", "width")]
        for name, box in zip(names, root.iter(f"{SVG}rect"), strict=True)
    }
    assert all(boxes[edge.source][1] < boxes[edge.target][1] for edge in edges)
    for (x, y, width), (other_x, other_y, _) in combinations(sorted(boxes.values()), 2):
        assert y != other_y or x + width < other_x


def test_a_gallery_marks_unusable_pixels_and_skips_empty_patches():
    patch = np.random.default_rng(0).random((4, 300, 300))
    assert patches.gallery([patch * np.nan], [""], "caption") is None
    patch[:, :50] = np.nan
    figure = patches.gallery([patch, patch * 0], ["a", "b"], "caption", bands=["blue", "green", "red", "nir"])
    assert [label for _, label in figure.legend] == ["no usable pixel"]
    assert len(figure.drawing) < 40_000


def test_numbers_read_as_people_write_them():
    assert [wording.number(value) for value in (1234567.8, -0.012345, 1500, None, 3e-9)] == [
        "1,234,568",
        "−0.0123",
        "1,500",
        "–",
        "3.00e−09",
    ]
    assert wording.bounds(wording.BareInterval(None, -0.0001, 0.9)) == "0.00 to 0.90"
    assert [wording.percent(share) for share in (0, 0.001, 0.5, 0.999)] == ["0%", "<1%", "50%", ">99%"]


def test_a_map_of_a_long_panel_is_that_of_its_places_in_any_order():
    lonlat = np.random.default_rng(0).uniform(0, 3, (1000, 2))

    def drawn(rows):
        return maps.area_map(places(lonlat[rows]), lonlat[rows, 0], "Map")

    once, by_period = drawn(np.arange(1000)), drawn(np.tile(np.arange(1000)[::-1], 160))
    assert by_period.caption == once.caption and by_period.data["mean"] == pytest.approx(once.data["mean"])


@pytest.mark.parametrize("unit", [1e-9, 1, 1e13])
def test_an_axis_tells_its_ticks_apart_on_any_scale(unit):
    ticks = svg.Scale(100 * unit, 101 * unit, 0, 400).ticks()
    assert [float(label.replace("−", "-")) / unit for _, label in ticks] == pytest.approx(
        np.linspace(100, 101, 6)
    )


def test_a_chart_says_that_it_leaves_points_out():
    figure = charts.plot(
        [charts.Series(np.arange(4000), np.arange(4000), mark="points")], "All.", x="x", y="y"
    )
    assert figure.caption == "All. 1,500 of 4,000 points are drawn."


def test_equal_predictions_share_a_point_of_the_reliability_figure(monkeypatch):
    """Twelve calibrated probabilities, the first on most rows, in a table that is sorted by its labels."""
    chance = np.r_[np.full(400, 0.25), np.repeat(np.arange(6, 17) / 20, 20)]
    table = pd.DataFrame({"p": chance, "d": np.random.default_rng(0).integers(2, size=len(chance))})
    rows = table.groupby("p").p
    table["seen"] = (rows.cumcount() < (rows.transform("size") * chance).round()) * 1.0
    table = pd.concat([table.sort_values("seen"), table.assign(seen=np.nan)], ignore_index=True)
    drawn, plot = {}, charts.plot

    def recorded(series, caption, **keys):
        drawn[caption.partition(":")[0]] = series
        return plot(series, caption, **keys)

    monkeypatch.setattr(charts, "plot", recorded)
    ss.fit("f(p, labels=seen, held_out=True) ~ d", table.reset_index(), unit="index").to_html()
    (points,) = drawn["Reliability"]
    assert points.y == pytest.approx(points.x)
