"""Year-of-event layers, hectares, patches and classes, against plain computations on every pixel."""

import os
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import Geod, Transformer
from rasterio.transform import Affine
from scipy import ndimage

from studyspec.errors import StudyError
from studyspec.imagery.pixels import chunks, neighbourhoods
from studyspec.measurement.measure import measure
from studyspec.pipeline.run import run_study
from studyspec.pipeline.study import Study
from studyspec.spec.validation import validate
from studyspec.spec.yaml_file import Source
from tests.imagery.rasters import GRID, UTM, centres, direct, prepare, read, refusal, shifted, values, write

DEGREES = Affine(0.00025, 0, 30, 0, -0.00025, 50)
SHAPE, YEARS = (150, 140), [2001, 2002, 2003, 2004]
HANSEN = {"sensor": "hansen-gfc"}
LOST = "treecover2000 >= 30 & lossyear == year - 2000"
PANEL = {"unit": "id", "time": "year"}
rng = np.random.default_rng(0)
COVER, LOSS = rng.integers(0, 65, SHAPE).astype("uint8"), rng.integers(0, 6, SHAPE).astype("uint8")
OUTLINES = [
    shapely.Point(50, 62).buffer(41.3).difference(shapely.box(40.2, 50.5, 61.7, 70.1)),
    shapely.MultiPolygon(
        [shapely.box(100.5, 3.25, 131, 20), shapely.Polygon([(95, 90), (139, 100.4), (99.1, 149)])]
    ),
    shapely.box(10.2, 130.3, 10.7, 130.9),
]
ROW, COLUMN = np.indices(SHAPE)
PIXELS = shapely.box(COLUMN, ROW, COLUMN + 1, ROW + 1)


def geodesic_hectares(shape, crs=4326):
    degrees = shapely.transform(
        shape, Transformer.from_crs(crs, 4326, always_xy=True).transform, interleaved=False
    )
    return abs(Geod(ellps="WGS84").geometry_area_perimeter(degrees)[0]) / 1e4


def on_map(shape, grid=DEGREES):
    return shapely.transform(shape, lambda xy: xy * (grid.a, grid.e) + (grid.c, grid.f))


@pytest.fixture(scope="module")
def truth():
    """The share of each pixel in each unit, and each pixel's hectares."""
    shares = np.array([shapely.area(shapely.intersection(PIXELS, shape)) for shape in OUTLINES])
    return shares, np.array([[geodesic_hectares(on_map(pixel))] for pixel in PIXELS[:, 0]])


def panel(**columns):
    rows = {"id": np.repeat(range(3), 4), "year": YEARS * 3, **columns}
    return gpd.GeoDataFrame(rows, geometry=[on_map(shape) for shape in OUTLINES for _ in YEARS], crs=4326)


def forest(folder, split=None):
    for name, layer in {"treecover2000": COVER, "lossyear": LOSS}.items():
        for tile, (top, end) in enumerate([(0, split), (split, None)] if split else [(0, None)]):
            path = folder / f"Hansen_GFC-2023-v1.11_{name}_{50 - 10 * tile}N_030E.tif"
            write(path, layer[top:end], shifted(top, 0, DEGREES), "EPSG:4326")
    return folder


def expected(truth, layer):
    return np.array([(share * truth[1] * layer(year - 2000)).sum() for share in truth[0] for year in YEARS])


def large(layer, hectares, least, structure=None):
    labels = ndimage.label(layer, structure)[0]
    return layer & (np.bincount(labels.ravel(), np.broadcast_to(hectares, SHAPE).ravel())[labels] >= least)


def test_a_layer_of_years_gives_hectares_for_each_year_and_a_rate(tmp_path, truth):
    standing = "treecover2000 >= 30 & (lossyear == 0 | lossyear >= year - 2000)"
    nodes = {"lost": direct(LOST, "area"), "standing": direct(standing, "area"), "all": direct("1", "area")}
    derive = {"percent": "100 * rate", "rate": "lost / standing", "km2": "size / 100"}
    plan, sample = prepare(forest(tmp_path), panel(), HANSEN, nodes, derive=derive, unit_area="size", **PANEL)
    frame = measure(plan, sample).frame
    lost = expected(truth, lambda year: (COVER >= 30) & (year == LOSS))
    kept = expected(truth, lambda year: (COVER >= 30) & ((LOSS == 0) | (year <= LOSS)))
    np.testing.assert_allclose(frame[["lost", "standing"]].T, [lost, kept], rtol=1e-7)
    np.testing.assert_allclose(frame["percent"][:8], 100 * lost[:8] / kept[:8], rtol=1e-7)
    np.testing.assert_allclose(frame["km2"] * 100, frame["all"], rtol=1e-5)


@pytest.mark.parametrize("composite", ["median", "max"])
def test_a_mask_may_use_the_period_to_keep_the_pixels_at_risk(tmp_path, truth, composite):
    entry = HANSEN | {"mask": "lossyear > 0 & lossyear < year - 2000", "composite": composite}
    found = values(forest(tmp_path), panel(), entry, "lossyear == year - 2000", **PANEL)
    at_risk = expected(truth, lambda year: (LOSS == 0) | (year <= LOSS))
    np.testing.assert_allclose(
        found[:8], expected(truth, lambda year: year == LOSS)[:8] / at_risk[:8], rtol=1e-6
    )


@pytest.mark.parametrize("reduce", ["mean", "sum", "median", "max", "std", "mode"])
def test_each_row_may_have_its_own_value_and_one_without_it_is_not_measured(tmp_path, reduce):
    heights = np.random.default_rng(1).integers(0, 6, (20, 20)).astype("float32") / 4
    write(tmp_path / "dem.tif", heights)
    table = centres((5, 5), (5, 5), (12, 9), (14, 14), level=[0.3, 0.8, 0.55, np.nan])
    found = values(tmp_path, table, {"patch": "5 px"}, "max(height - level, 0)", reduce)
    plain = getattr(np, reduce, lambda own: pd.Series(own.ravel()).mode()[0])
    boxes = [heights[3:8, 3:8], heights[3:8, 3:8], heights[10:15, 7:12]]
    wanted = [
        plain((box.astype(float) - level).clip(0)) for box, level in zip(boxes, table["level"], strict=False)
    ]
    np.testing.assert_allclose(found, [*wanted, np.nan], rtol=1e-6)


def test_a_column_is_tested_on_each_date_under_a_total(tmp_path):
    for day, degrees in enumerate([18, 25, 31], 1):
        write(tmp_path / f"2010-01-0{day}.tif", np.full((4, 4), degrees, "int16"))
    table = centres((1, 1), (1, 1), (2, 2), limit=[20, 30, 10])
    assert values(tmp_path, table, {"composite": "sum"}, "heat > limit").tolist() == [2, 1, 3]


def test_a_slip_in_a_band_is_not_taken_for_a_column(tmp_path):
    for value in ["treecover2000 > 0 & lossyaer == 1", "lossyear == opened - 2000"]:
        assert (
            "has no band" in refusal(forest(tmp_path), panel(), HANSEN, {"v": direct(value)}, **PANEL).message
        )


@pytest.mark.parametrize(
    ("crs", "grid"),
    [
        (UTM, Affine(30, 0, 170_000, 0, -30, 120_000)),
        ("EPSG:3857", Affine(100, 0, 1e6, 0, -100, 9e6)),
        ("EPSG:3413", Affine(500, 0, 2e6, 0, -500, -3e6)),
        ("EPSG:2263", Affine(100, 0, 1e6, 0, -100, 2e5)),
        ("+proj=sinu +R=6371007.181 +type=crs", Affine(463.3, 0, 7e6, 0, -463.3, 5e6)),
    ],
)
def test_areas_are_on_the_ellipsoid_in_any_system(tmp_path, crs, grid):
    write(tmp_path / "map.tif", np.ones(SHAPE, "uint8"), grid, crs)
    shapes = [on_map(shapely.segmentize(shape, 2), grid) for shape in OUTLINES[:2]]
    plan, sample = prepare(
        tmp_path, gpd.GeoDataFrame(geometry=shapes, crs=crs), {}, {"v": direct(None, "area")}, unit_area="own"
    )
    wanted = [
        sum(geodesic_hectares(shapely.orient_polygons(part), crs) for part in shapely.get_parts(shape))
        for shape in shapes
    ]
    np.testing.assert_allclose(measure(plan, sample).frame[["v", "own"]].T, [wanted, wanted], rtol=2e-5)


@pytest.mark.parametrize(("first", "asked"), [(2000, "is 0 in"), (2021, "is 24 in")])
def test_a_year_that_the_layer_does_not_show_is_refused(tmp_path, first, asked):
    table = panel(year=list(range(first, first + 4)) * 3)
    message = refusal(forest(tmp_path), table, HANSEN, {"v": direct(LOST, "area")}, **PANEL).message
    assert asked in message and "from 1 to 23" in message


@pytest.mark.parametrize(
    "test", ["lossyear >= year", "lossyear >= 2010", "2010 > lossyear", "lossyear == 24"]
)
def test_a_whole_year_or_a_later_one_is_refused_in_any_comparison(tmp_path, test):
    node = {"v": direct(f"lossyear == 0 | {test}", "area")}
    assert "from 1 to 23" in refusal(forest(tmp_path), panel(), HANSEN, node, **PANEL).message


def test_an_area_of_percentages_is_refused(tmp_path):
    finding = refusal(forest(tmp_path), panel(), HANSEN, {"v": direct("treecover2000", "area")}, **PANEL)
    assert "some pixel has 64" in finding.message


def test_patches_are_whole_across_files_chunks_and_units(tmp_path, truth, monkeypatch):
    nodes = {
        "four": direct("treecover2000 >= 30", "area", min_patch="1 ha"),
        "eight": direct("treecover2000 >= 45", "area", min_patch={"area": "5000 m2", "neighbours": 8}),
        "baseline": direct(LOST, "area", min_patch={"area": "1 ha", "of": "treecover2000 >= 30"}),
        "clearings": direct("lossyear == year - 2000", "area", min_patch="0.1 ha"),
    }
    whole = read(forest(tmp_path / "whole"), panel(), HANSEN, nodes, **PANEL).values
    baseline = large(COVER >= 30, truth[1], 1)
    layers = {
        "four": lambda year: baseline,
        "eight": lambda year: large(COVER >= 45, truth[1], 0.5, np.ones((3, 3))),
        "baseline": lambda year: baseline & (year == LOSS),
        "clearings": lambda year: large(year == LOSS, truth[1], 0.1),
    }
    monkeypatch.setattr(chunks, "CHUNK_PIXELS", 200)
    monkeypatch.setattr(neighbourhoods, "FIRST_MARGIN", 1)
    monkeypatch.setattr(chunks, "STRIP_PIXELS", 64 * 140)
    cut = read(forest(tmp_path / "cut", split=21), panel(), HANSEN, nodes, **PANEL).values
    for name, layer in layers.items():
        np.testing.assert_allclose(whole[name], expected(truth, layer), rtol=1e-7, err_msg=name)
        np.testing.assert_allclose(cut[name], whole[name], rtol=1e-10)


def test_a_patch_may_be_sized_within_its_unit(tmp_path, truth):
    nodes = {"v": direct("treecover2000 >= 30", "area", min_patch={"area": "1 ha", "within_unit": True})}
    found = read(forest(tmp_path), panel(), HANSEN, nodes, **PANEL).values["v"]
    wanted = [(own * large((COVER >= 30) & (own > 0), own, 1)).sum() for own in truth[0] * truth[1]]
    np.testing.assert_allclose(found[::4], wanted, rtol=1e-7)


def test_a_hundred_pixels_of_ten_metres_are_a_hectare(tmp_path):
    layer, grid = np.zeros((30, 30), "uint8"), Affine(10, 0, 170_000, 0, -10, 120_000)
    layer[2:12, 2:12], layer[15:24, 15:26] = 1, 1
    write(tmp_path / "map.tif", layer, grid)
    found = read(tmp_path, centres((5, 5), (20, 20), grid=grid), {}, {"v": direct(min_patch="1 ha")})
    assert found.values["v"].tolist() == [1, 0]


def test_named_classes_are_nodes_and_the_mode_is_by_ground(tmp_path, truth):
    write(tmp_path / "cover.tif", LOSS * 10, DEGREES, "EPSG:4326")
    classes = {"forest": [10, 20], "crop": 40}
    nodes = {
        "share": direct(classes=classes),
        "ha": direct(None, "area", classes=classes),
        "main": direct(None, "mode"),
    }
    found = read(tmp_path, panel(), {}, nodes, **PANEL).values
    by_class = np.array([expected(truth, lambda _, code=code: code == LOSS) for code in range(6)])
    np.testing.assert_allclose(
        found["share_forest"], by_class[1:3].sum(axis=0) / by_class.sum(axis=0), rtol=1e-6
    )
    np.testing.assert_allclose(found["ha_crop"], by_class[4], rtol=1e-7)
    assert found["main"].tolist() == (10 * by_class.argmax(axis=0)).tolist() and "share" not in found


def test_the_mean_encoder_weights_each_band(tmp_path, truth):
    bands, people = rng.normal(size=(3, *SHAPE)).astype("float32"), rng.gamma(1, size=SHAPE).astype("float32")
    write(tmp_path / "bands.tif", bands, DEGREES, "EPSG:4326")
    write(tmp_path / "other" / "people.tif", people, DEGREES, "EPSG:4326")
    nodes = {
        name: {"indirect": {"imagery": "s", "encoder": "mean", **keys}}
        for name, keys in {"plain": {}, "weighted": {"weights": "people"}}.items()
    }
    found = read(tmp_path, panel(), {}, nodes, others={"people": {"scenes": "other/*.tif"}}, **PANEL).features
    for name, weights in {"plain": truth[0] * truth[1], "weighted": truth[0] * people}.items():
        wanted = np.einsum("uij,bij->ub", weights, bands) / weights.sum(axis=(1, 2))[:, None]
        np.testing.assert_allclose(found[name][::4], wanted, atol=1e-6)
    point = centres((7, 9), grid=DEGREES)
    at_point = read(tmp_path, point, {}, {"plain": nodes["plain"]}, crs="EPSG:4326").features["plain"]
    np.testing.assert_array_equal(at_point, [bands[:, 7, 9]])


def test_a_column_is_not_derived_from_a_prediction(tmp_path):
    nodes = {"wealth": {"indirect": {"predictions": "guess", "labels": "survey"}}}
    table = pd.DataFrame({"guess": [1.0, 2], "survey": [1.0, None]})
    with pytest.raises(StudyError, match=r"I\(log\(wealth\)\)"):
        prepare(tmp_path, table, None, nodes, derive={"logged": "log(wealth)"})


@pytest.mark.parametrize(
    ("crs", "grid"),
    [
        (UTM, GRID),
        ("EPSG:4326", DEGREES),
        ("EPSG:3857", Affine(60, 0, 1e6, 0, -60, 9e6)),
        ("EPSG:3413", Affine(30, 0, 2e6, 0, -30, -1e6)),
    ],
)
def test_slope_and_aspect_are_those_of_the_ground_also_at_a_file_s_edge(tmp_path, crs, grid):
    """A plane that falls by 20° towards 60° east of north."""
    to_degrees = Transformer.from_crs(crs, 4326, always_xy=True)
    lon, lat = to_degrees.transform(
        grid.c + grid.a * (COLUMN[:20, :20] + 0.5), grid.f + grid.e * (ROW[:20, :20] + 0.5)
    )
    bearing, _, metres = Geod(ellps="WGS84").inv(
        np.full_like(lon, lon[10, 10]), np.full_like(lat, lat[10, 10]), lon, lat
    )
    heights = 500 - np.tan(np.radians(20)) * metres * np.cos(np.radians(bearing - 60))
    write(tmp_path / "north.tif", heights[:10], grid, crs)
    write(tmp_path / "south.tif", heights[10:], shifted(10, 0, grid), crs)
    nodes = {"slope": direct("slope(height)"), "aspect": direct("aspect(height)")}
    found = read(tmp_path, centres((10, 10), grid=grid), {}, nodes, crs=crs).values
    np.testing.assert_allclose([found["slope"], found["aspect"]], [[20], [60]], atol=0.02)
    assert (
        "359°" in refusal(tmp_path, centres((10, 10), grid=grid), {"patch": "3 px"}, nodes, crs=crs).message
    )


def test_the_published_forest_areas_of_a_real_polygon():
    """Hansen et al.'s layers in the sample of mapme.biodiversity, whose areas are on a sphere."""
    folder = Path(os.environ.get("STUDYSPEC_DATA", "")) / "hansen"
    if not folder.is_dir():
        pytest.skip("needs the real data")
    table = gpd.read_file(folder / "gfw_sample.gpkg")
    patch = {"area": "1 ha", "of": "treecover2000 >= 10", "within_unit": True}
    nodes = {"v": direct("lossyear == 0 | lossyear > year - 2000", "area", min_patch=patch)}
    found = read(folder, table, HANSEN | {"scenes": "Hansen*.tif"}, nodes, years=[2000, 2005]).values["v"]
    assert found[0] == pytest.approx(2046.361, abs=1e-3)
    published = np.array([2057.330, 2056.816, 2055.127, 2021.265, 2011.870, 2007.594])
    np.testing.assert_allclose(found * published[0] / found[0], published, atol=2e-3)


def test_a_sample_of_a_grid_keeps_the_cells_own_numbers_and_places(tmp_path):
    def cells(seed=0, **keys):
        grid = {"area": [30, 49.8, 30.3, 50], "cell": "1 km", "years": [2001, 2002], **keys}
        return prepare(tmp_path, None, None, {"cell": {}}, seed=seed, grid=grid)[1].table

    every, drawn = cells(), cells(sample=40)
    assert len(drawn) == 80 and set(drawn["cell"]) != set(cells(1, sample=40)["cell"])
    pd.testing.assert_frame_equal(drawn, every[every["cell"].isin(drawn["cell"])].reset_index(drop=True))


@pytest.mark.parametrize(
    ("outcome", "analysis", "message"),
    [
        ("height", {"strategy": "did"}, "never changes within a unit"),
        ("height", {"strategy": "synthetic-control"}, "never changes within a unit"),
        ("height * 0", {"strategy": "synthetic-control"}, "is 0 in all 120 rows"),
        ("height", {"formula": "y ~ d | id + year"}, "never changes within a unit"),
    ],
)
def test_an_outcome_that_never_changes_is_an_error(outcome, analysis, message):
    table = pd.DataFrame({"id": np.repeat(range(20), 6), "year": list(range(2001, 2007)) * 20})
    table["height"] = table["id"] % 3
    table["d"] = table.eval("id < 6 & year > 2004").astype(int)
    data = PANEL | {"derive": {"y": outcome}}
    study = {
        "studyspec": 1,
        "name": "test",
        "data": data,
        "analyses": {"main": {"formula": "y ~ d", **analysis}},
    }
    findings = run_study(validate(Study, study).located(Source(None, Path())), table).findings
    assert any(message in finding.message and finding.blocks for finding in findings), findings


@pytest.mark.parametrize(
    ("entry", "pixels"),
    [
        ({"window": "period"}, [9, 0, 0]),
        ({"composite": "stack"}, [4.5, 4.5, 0]),
        ({"composite": "least-cloudy", "mask": "rain == 1"}, [9, 9, 0]),
    ],
)
def test_an_area_follows_windows_and_slices_and_is_missing_off_the_map(tmp_path, entry, pixels):
    for year, rain in {2001: 8, 2002: 1}.items():
        write(tmp_path / f"{year}.tif", np.full((9, 9), rain, "int16"))
    table = centres(
        (4, 4), (4, 4), (2, 2), (900, 900), id=[1, 1, 2, 3], year=[2001, 2002] * 2, limit=[5, 5, 9, 0]
    )
    found = values(tmp_path, table, entry | {"patch": "3 px"}, "rain > limit", "area", **PANEL)
    np.testing.assert_allclose(found, [*np.multiply(pixels, 0.09 / 0.9996**2), np.nan], rtol=1e-4)


def test_band_means_predict_a_node_in_a_whole_run(tmp_path):
    bands = rng.normal(size=(3, 12, 12)).astype("float32")
    write(tmp_path / "bands.tif", bands)
    table = centres(*np.ndindex(12, 12), d=rng.integers(0, 2, 144))
    table["survey"] = np.where(rng.random(144) < 0.6, bands[0].ravel() + rng.normal(0, 0.1, 144), np.nan)
    study = {
        "studyspec": 1,
        "name": "test",
        "data": {"location": {"x": "x", "y": "y", "crs": UTM}},
        "imagery": {"s": {"scenes": "bands.tif"}},
        "nodes": {
            "wealth": {"indirect": {"imagery": "s", "encoder": "mean", "labels": "survey", "model": "ridge"}}
        },
        "analyses": {"main": {"formula": "wealth ~ d"}},
    }
    units = run_study(validate(Study, study).located(Source(None, tmp_path)), table).units
    assert np.corrcoef(units["wealth"], bands[0].ravel())[0, 1] > 0.99


def test_years_make_a_panel_of_a_table_of_places(tmp_path, truth):
    places = panel().drop_duplicates("id").drop(columns=["id", "year"])
    found = values(forest(tmp_path), places, HANSEN, LOST, "area", years=[2001, 2004])
    np.testing.assert_allclose(found, expected(truth, lambda year: (COVER >= 30) & (year == LOSS)), rtol=1e-7)
    assert "already has" in refusal(tmp_path, panel(), HANSEN, years=[2001, 2004]).message
