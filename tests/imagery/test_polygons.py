"""Polygons as units: exact coverage, weights and ground area."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from exactextract import exact_extract
from rasterio.transform import Affine

from studyspec.imagery.pixels import chunks
from tests.imagery.rasters import (
    GRID,
    MOSAIKS,
    UTM,
    centres,
    direct,
    noise,
    read,
    refusal,
    shifted,
    values,
    write,
)

POPULATION = {"people": {"scenes": "people.tiff"}}


def units(*shapes, crs=UTM):
    return gpd.GeoDataFrame({"id": range(len(shapes))}, geometry=list(shapes), crs=crs)


def in_pixels(*shapes):
    return units(*shapely.transform(shapes, lambda xy: xy * (30, -30) + (GRID.c, GRID.f)))


@pytest.fixture
def districts():
    ring = shapely.Point(300, 300).buffer(270.3) - shapely.Point(280, 290).buffer(40)
    islands = shapely.MultiPolygon([shapely.box(3.2, 3.3, 9, 8.5), shapely.box(550, 560.1, 640, 640)])
    return in_pixels(
        ring, islands, shapely.box(255.7, 255.9, 256.2, 256.3), shapely.Point(500, 90).buffer(33)
    )


def test_values_equal_exactextracts(tmp_path, districts, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_PIXELS", 10_000)
    write(tmp_path / "a.tif", noise(600, 600), nodata=9, tiled=True)
    write(tmp_path / "people.tiff", noise(600, 600, seed=1))
    names = {"mean": "mean", "sum": "sum", "min": "min", "max": "max", "std": "stdev"}
    nodes = {name: direct(reduce=reduce) for reduce, name in names.items()}
    nodes |= {
        f"weighted_{names[reduce]}": direct(reduce=reduce, weights="people")
        for reduce in ("mean", "sum", "std")
    }
    expected = exact_extract(
        tmp_path / "a.tif", districts, list(nodes), weights=tmp_path / "people.tiff", output="pandas"
    )
    for table in (districts, districts.to_crs(4326)):
        found = read(tmp_path, table, {"min_usable": 0.01}, nodes, others=POPULATION).values
        for name in nodes:
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-5, err_msg=name)


def test_the_median_and_the_usable_share_span_tiles(tmp_path):
    write(tmp_path / "a.tif", image := noise(600, 600), tiled=True)
    table = in_pixels(
        shapely.box(200, 250, 300, 270), shapely.box(580, 0, 620, 10), shapely.box(700, 0, 720, 10)
    )
    result = read(tmp_path, table, {}, {"v": direct(reduce="median"), "total": direct(reduce="sum")})
    medians = [np.median(image[250:270, 200:300]), np.median(image[:10, 580:]), np.nan]
    np.testing.assert_array_equal(result.values["v"], medians)
    assert np.isnan(result.values["total"][2])
    assert result.coverage["s"].usable.tolist() == [1, 0.5, 0]


@pytest.mark.parametrize("entry", [{}, {"resolution": "60 m"}, {"resolution": "150 m"}])
def test_tiles_give_exactly_what_the_whole_raster_does(tmp_path, districts, entry):
    image = noise(600, 600) / 7
    write(tmp_path / "whole" / "a.tif", image, tiled=True)
    for top, left in ((0, 0), (0, 290), (290, 0), (290, 290)):
        write(
            tmp_path / "tiles" / f"{top}_{left}.tif",
            image[top : top + 310, left : left + 310],
            shifted(top, left),
        )
    np.testing.assert_array_equal(
        values(tmp_path / "tiles", districts, entry), values(tmp_path / "whole", districts, entry)
    )


@pytest.mark.parametrize("finer", ["people", "values"])
def test_weights_on_another_grid_lose_no_one(tmp_path, finer):
    coarse, fine = noise(4, 4).astype(float), np.zeros((40, 40))
    fine[3, 2], fine[37, 21] = 30, 10
    people, measured = (fine, coarse) if finer == "people" else (coarse, fine)
    for name, image in (("people.tiff", people), ("a.tif", measured)):
        write(tmp_path / name, image, Affine(1200 / len(image), 0, GRID.c, 0, -1200 / len(image), GRID.f))
    nodes = {reduce: direct(reduce=reduce, weights="people") for reduce in ("mean", "sum")}
    total = (30 * coarse[0, 0] + 10 * coarse[3, 2]) / (1 if finer == "people" else 100)
    for table, entry in (
        (in_pixels(shapely.box(0, 0, 40, 40)), {}),
        (centres((19.5, 19.5)), {"patch": "1200 m"}),
    ):
        found = read(tmp_path, table, entry, nodes, others=POPULATION).values
        assert (found["sum"][0], found["mean"][0]) == pytest.approx((total, total / people.sum()), rel=1e-3)


def test_finer_weights_are_read_on_their_own_pixels(tmp_path):
    write(tmp_path / "a.tif", np.uint16([[1, 5]]), Affine(300, 0, GRID.c, 0, -300, GRID.f))
    people = np.zeros((10, 20))
    people[0, [6, 7]] = 1, 3  # on either side of the edge between the two coarse pixels
    write(tmp_path / "people.tiff", people, shifted(0, 3))
    table, nodes = in_pixels(shapely.box(0, 0, 20, 10)), {"v": direct(weights="people")}
    assert read(tmp_path, table, {"resolution": "300 m"}, nodes, others=POPULATION).values["v"][0] == 4


def test_negative_weights_are_refused(tmp_path):
    write(tmp_path / "a.tif", noise(4, 4))
    write(tmp_path / "people.tiff", np.full((4, 4), -999.0))
    finding = refusal(tmp_path, centres((1, 1)), {}, {"v": direct(weights="people")}, others=POPULATION)
    assert "nodata" in finding.hint


def test_pixels_in_degrees_count_by_their_ground_area(tmp_path):
    north = np.arange(60)[:, None] < 30
    write(tmp_path / "a.tif", north * np.ones((60, 4), "uint8"), Affine(1, 0, 10, 0, -1, 60), "EPSG:4326")
    table = units(shapely.box(10, 0, 14, 60), crs=4326)
    areas = units(shapely.box(10, 30, 14, 60), shapely.box(10, 0, 14, 60), crs=4326).to_crs(6933).area
    assert values(tmp_path, table)[0] == pytest.approx(areas[0] / areas[1], rel=1e-5)
    assert values(tmp_path, table, reduce="sum")[0] == 120


def test_a_polygon_across_180(tmp_path):
    world = np.zeros((10, 360))
    world[:, -1], world[:, :3] = 8, 4
    write(tmp_path / "a.tif", world, Affine(1, 0, -180, 0, -1, 5), "EPSG:4326")
    jumping = shapely.Polygon([(179, 0), (-177, 0), (-177, 1), (179, 1)])
    split = shapely.MultiPolygon([shapely.box(179, 0, 180, 1), shapely.box(-180, 0, -177, 1)])
    np.testing.assert_allclose(values(tmp_path, units(jumping, split, crs=4326)), 5)


def test_an_encoder_sees_only_the_pixels_of_the_polygon(tmp_path):
    image = noise(2, 60, 60)
    table = in_pixels(shapely.Polygon([(5.5, 5.5), (50, 5.5), (5.5, 50)]), shapely.box(2.5, 2.5, 12.5, 20.5))
    write(tmp_path / "a" / "a.tif", image)
    image[:, 35:, 35:] = 9999
    write(tmp_path / "b" / "a.tif", image)
    first, second = (read(tmp_path / name, table, {}, {"f": MOSAIKS}) for name in "ab")
    assert np.isfinite(first.features["f"]).all() and first.coverage["s"].usable.tolist() == [1, 1]
    np.testing.assert_array_equal(first.features["f"], second.features["f"])
