"""Weights on a grid that does not nest in the values', against an overlay of the two grids' cells as polygons."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from rasterio.transform import Affine

from studyspec.imagery.pixels import overlay
from tests.imagery.rasters import GRID, UTM, centres, direct, noise, read, refusal, write

PEOPLE = {"people": {"scenes": "people.tiff"}}
DEGREES, MOLLWEIDE = "EPSG:4326", "ESRI:54009"
WEATHER = Affine(0.25, 0, 30, 0, -0.25, 52)


def grid(left, top, side):
    return Affine(side, 0, left, 0, -side, top)


def cells(image, transform, crs, name):
    rows, columns = np.indices(image.shape).reshape(2, -1)
    x, y = transform.c + transform.a * columns, transform.f + transform.e * rows
    boxes = shapely.segmentize(shapely.box(x, y + transform.e, x + transform.a, y), transform.a / 8)
    return gpd.GeoDataFrame({name: image.ravel().astype(float)}, geometry=boxes, crs=crs)


def pieces(table, values, people):
    """Each unit's part of each pair of cells, with the people who live there."""
    people = people.assign(w=people.w / people.area.to_numpy())
    table = table.set_geometry(table.segmentize(table.length.min() / 200)).to_crs(people.crs)
    found = table.overlay(values.to_crs(people.crs), keep_geom_type=True).overlay(people, keep_geom_type=True)
    return found.assign(w=found.w * found.area)


def districts():
    ring = shapely.Point(31, 51).buffer(0.73) - shapely.Point(30.9, 51.1).buffer(0.21)
    islands = shapely.MultiPolygon(
        [shapely.box(30.11, 50.2, 30.2, 50.33), shapely.box(31.5, 51.5, 31.9, 51.8)]
    )
    comb = shapely.union_all([shapely.box(30.3 + 0.07 * i, 50.3, 30.33 + 0.07 * i, 50.9) for i in range(9)])
    shapes = [
        ring,
        islands,
        comb | shapely.box(30.3, 50.3, 31, 50.32),
        shapely.box(30.49, 51.24, 30.52, 51.26),
    ]
    return gpd.GeoDataFrame({"id": range(5)}, geometry=[*shapes, ring.reverse()], crs=DEGREES)


@pytest.mark.filterwarnings("ignore:Geometry is in a geographic CRS")
@pytest.mark.parametrize(
    ("transform", "crs", "side", "tolerance"),
    [
        (grid(30, 52, 0.1), DEGREES, 20, 1e-6),
        (grid(29.875, 52.125, 0.25), DEGREES, 9, 1e-6),
        (grid(29.99, 52.01, 1 / 12), DEGREES, 25, 1e-6),
        (grid(29.9, 52.2, 0.6), DEGREES, 4, 1e-6),
        (grid(270_000, 5_780_000, 11_000), UTM, 23, 1e-3),
        (grid(2_200_000, 6_110_000, 17_000), MOLLWEIDE, 18, 1e-3),
    ],
)
def test_weights_are_overlaid_by_area(tmp_path, monkeypatch, transform, crs, side, tolerance):
    monkeypatch.setattr(overlay, "BATCH_PIECES", 50)
    monkeypatch.setattr(overlay, "RUN", 1)
    image, people = noise(8, 8), np.random.default_rng(0).gamma(0.5, 100, (side, side))
    write(tmp_path / "a.tif", image, WEATHER, DEGREES, nodata=image[3, 3])
    write(tmp_path / "people.tiff", people, transform, crs)
    table = districts().assign(limit=[60, 90, 120, 150, 180])
    exact = pieces(table, cells(image, WEATHER, DEGREES, "v"), cells(people, transform, crs, "w"))
    exact = exact[(exact.v != image[3, 3]) & (exact.w > 1e-6)]

    def total(values):
        return (values * exact.w).groupby(exact.id).sum()

    mean = total(exact.v) / total(1)
    expected = {
        "mean": mean,
        "sum": total(exact.v),
        "std": np.sqrt(total(exact.v**2) / total(1) - mean**2),
        "max": exact.v.groupby(exact.id).max(),
    }
    nodes = {reduce: direct(reduce=reduce, weights="people") for reduce in expected}
    nodes["exposed"] = direct("s > limit", "sum", weights="people")
    found = read(tmp_path, table, {}, nodes, others=PEOPLE).values
    for name, values in (expected | {"exposed": total(exact.v > exact.limit)}).items():
        np.testing.assert_allclose(found[name], values, tolerance, 1e-9, err_msg=name)


def test_fine_pixels_under_weights_in_degrees(tmp_path):
    transform, people = grid(32.819, 1.087, 1 / 1200), noise(14, 14, seed=1)
    write(tmp_path / "a.tif", image := noise(36, 36))
    write(tmp_path / "people.tiff", people, transform, DEGREES)
    square = shapely.box(GRID.c + 60, GRID.f - 1020, GRID.c + 1020, GRID.f - 60)
    table = gpd.GeoDataFrame({"id": [0]}, geometry=[square], crs=UTM)
    with pytest.warns(UserWarning, match="geographic CRS"):
        exact = pieces(table, cells(image, GRID, UTM, "v"), cells(people, transform, DEGREES, "w"))
    nodes = {"v": direct(reduce="sum", weights="people")}
    for units, entry in ((table, {}), (centres((17.5, 17.5)), {"patch": "32 px"})):
        found = read(tmp_path, units, entry, nodes, others=PEOPLE).values["v"]
        assert found[0] == pytest.approx(exact.v @ exact.w, rel=1e-5)


@pytest.mark.parametrize("west", [30, -40, 179.5])
def test_no_one_is_lost_between_tiles_or_around_the_globe(tmp_path, west):
    people = noise(300, 7200, dtype="uint8")
    write(tmp_path / "a.tif", np.ones((70, 1440), "float32"), grid(-0.125, 16.125, 0.25), DEGREES)
    write(tmp_path / "people.tiff", people, grid(-180, 15, 0.05), DEGREES, tiled=True)
    table = gpd.GeoDataFrame({"id": [0]}, geometry=[shapely.box(west, 0, west + 70, 15)], crs=DEGREES)
    found = read(tmp_path, table, {}, {"v": direct(reduce="sum", weights="people")}, others=PEOPLE).values
    assert found["v"][0] == pytest.approx(np.roll(people, -round((west + 180) * 20), 1)[:, :1400].sum(), 1e-9)


def test_a_point_keeps_its_own_pixel(tmp_path):
    write(tmp_path / "a.tif", np.float32([[10, 30]]), WEATHER, DEGREES)
    write(tmp_path / "people.tiff", np.full((3, 5), 100.0), grid(30, 52, 0.1), DEGREES)
    table = gpd.GeoDataFrame({"id": [0, 1]}, geometry=shapely.points([30.24, 30.26], 51.95), crs=DEGREES)
    nodes = {reduce: direct(reduce=reduce, weights="people") for reduce in ("mean", "sum")}
    found = read(tmp_path, table, {}, nodes, others=PEOPLE).values
    np.testing.assert_allclose([found["mean"], found["sum"]], [[10, 30], [500, 1500]], 1e-6)


def test_finer_weights_all_count_where_patches_are_found_on_the_layers_own_pixels(tmp_path):
    people = np.zeros((12, 12))
    people[0, 0], people[11, 11] = 30, 10
    write(tmp_path / "a.tif", np.uint8(np.arange(16).reshape(4, 4) < 8))
    write(tmp_path / "people.tiff", people, grid(GRID.c, GRID.f, 10))
    nodes = {"v": direct("s == 1", weights="people", min_patch="0.5 ha")}
    found = read(tmp_path, centres((1.5, 1.5)), {"patch": "4 px"}, nodes, others=PEOPLE).values
    assert found["v"][0] == pytest.approx(0.75)


def test_a_density_counts_by_ground_area(tmp_path):
    write(tmp_path / "a.tif", np.float32([[1], [0]]), Affine(4, 0, 10, 0, -30, 60), DEGREES)
    write(tmp_path / "people.tiff", np.full((60, 4), 50.0), grid(10, 60, 1), DEGREES)
    table = gpd.GeoDataFrame(geometry=[shapely.box(10, 0, 14, 60), shapely.box(10, 30, 14, 60)], crs=DEGREES)
    whole, north = table.to_crs(6933).area / 1e6
    nodes = {how: direct(reduce=how, weights="people", weights_per="1 km2") for how in ("mean", "sum")}
    found = read(tmp_path, table, {}, nodes | {"count": direct(weights="people")}, others=PEOPLE).values
    assert (found["mean"][0], found["sum"][0]) == pytest.approx((north / whole, 50 * north), rel=1e-4)
    assert found["count"][0] == 0.5


def test_the_weights_own_footprint_is_left_out(tmp_path):
    write(tmp_path / "a.tif", np.float32([[10, 30]]), WEATHER, DEGREES)
    write(tmp_path / "people.tiff", np.ones((2, 5)), grid(30, 52, 0.1), DEGREES)
    gpd.GeoSeries([shapely.box(30.31, 51.81, 30.49, 51.99)], crs=DEGREES).to_file(tmp_path / "lake.gpkg")
    others = {"people": PEOPLE["people"] | {"footprint": {"table": "lake.gpkg"}}}
    table = gpd.GeoDataFrame({"id": [0]}, geometry=[shapely.box(30, 51.8, 30.5, 52)], crs=DEGREES)
    found = read(tmp_path, table, {}, {"v": direct(weights="people")}, others=others).values
    assert found["v"][0] == pytest.approx((2.5 * 10 + 0.5 * 30) / 3)


@pytest.mark.filterwarnings("ignore:Geometry is in a geographic CRS")
@pytest.mark.parametrize(
    ("transform", "side", "tolerance"),
    [
        (grid(29.875, 52.125, 0.25), 9, 2e-3),
        (grid(30, 52, 0.1), 20, 2e-3),
        (grid(29.97, 52.03, 0.11), 20, 6e-3),
    ],
)
def test_bands_and_masks_on_grids_that_do_not_nest(tmp_path, transform, side, tolerance):
    heat, crop = noise(8, 8) / 4 + 20, noise(side, side, seed=1).astype(float)
    write(tmp_path / "x_heat.tif", heat, WEATHER, DEGREES)
    write(tmp_path / "x_crop.tif", crop, transform, DEGREES)
    table = districts().iloc[:3]
    exact = pieces(
        table, cells(heat, WEATHER, DEGREES, "v"), cells(crop, transform, DEGREES, "w").assign(c=crop.ravel())
    )
    area = exact.to_crs(6933).area

    def mean(values, where=1):
        return (values * area * where).groupby(exact.id).sum() / (area * where).groupby(exact.id).sum()

    nodes = {
        "heat": direct("heat"),
        "both": direct("heat * crop"),
        "total": direct("crop * (heat > 0)", "sum"),
    }
    found = read(tmp_path, table, {"bands": ["heat", "crop"]}, nodes).values
    np.testing.assert_allclose(found["heat"], mean(exact.v), tolerance)
    np.testing.assert_allclose(found["both"], mean(exact.v * exact.c), tolerance)
    np.testing.assert_allclose(found["total"], exact.w.groupby(exact.id).sum(), tolerance)
    masked = read(
        tmp_path, table, {"bands": ["heat", "crop"], "mask": "crop < 99"}, {"v": direct("heat")}
    ).values
    np.testing.assert_allclose(masked["v"], mean(exact.v, exact.c >= 99), tolerance)


def test_a_sum_is_of_its_own_bands_pixels(tmp_path):
    write(tmp_path / "x_people.tif", np.float32([[100, 300]]), grid(GRID.c, GRID.f, 300))
    write(tmp_path / "x_depth.tif", np.float32(np.indices((10, 20))[1] >= 15))
    table = gpd.GeoDataFrame(geometry=[shapely.box(GRID.c, GRID.f - 300, GRID.c + 600, GRID.f)], crs=UTM)
    totals = {"people": 400, "people * (depth > 0)": 150, "depth > 0 & people > 0": 50, "people > 0": 2}
    nodes, entry = (
        {f"v{n}": direct(text, "sum") for n, text in enumerate(totals)},
        {"bands": ["people", "depth"]},
    )
    assert [own[0] for own in read(tmp_path, table, entry, nodes).values.values()] == pytest.approx(
        [*totals.values()]
    )
    assert "`weights`" in refusal(tmp_path, table, entry, {"v": direct("people * depth", "sum")}).hint


def test_a_count_keeps_its_total_when_its_grid_changes_over_the_years(tmp_path):
    write(tmp_path / "pop_2000.tif", np.full((2, 2), 100.0), grid(GRID.c, GRID.f, 300))
    write(tmp_path / "pop_2001.tif", np.full((20, 20), 1.0))
    write(tmp_path / "pop_2002.tif", np.full((3, 3), 100.0), grid(GRID.c - 75, GRID.f + 75, 300))
    write(tmp_path / "one.tiff", np.ones((20, 20)))
    square = shapely.box(GRID.c, GRID.f - 600, GRID.c + 600, GRID.f)
    table = gpd.GeoDataFrame({"id": 0, "year": [2000, 2001, 2002]}, geometry=[square] * 3, crs=UTM)
    nodes = {"v": direct(reduce="sum"), "w": direct(reduce="sum", imagery="one", weights="s")}
    others = {"one": {"scenes": "one.tiff"}}
    found = read(tmp_path, table, {"window": "period"}, nodes, others=others, unit="id", time="year").values
    np.testing.assert_allclose([found["v"], found["w"]], 400, 1e-6)
