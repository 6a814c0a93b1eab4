"""Polygons that span half the world, cross 180° or hold a pole."""

import geopandas as gpd
import numpy as np
import pytest
import shapely

from studyspec.data.shapes import ground_areas
from studyspec.errors import StudyError
from tests.data.test_vectors import GEOD, layer, measured, points

PLACES = points((-60, 0), (-178, 0), (100, 0))


def torn(shape):
    return shapely.transform(shape, lambda xy: np.column_stack([(xy[:, 0] + 180) % 360 - 180, xy[:, 1]]))


@pytest.mark.parametrize("bounds", [(-120, -23, 155, 23), (-179.9, -10, 179.9, 10), (-180, -60, 60, 60)])
def test_an_edge_that_may_go_either_way_is_refused(tmp_path, bounds):
    layer(tmp_path, shapely.box(*bounds))
    with pytest.raises(StudyError, match=r"row 1 of layer\.gpkg has an edge of over 180"):
        measured(tmp_path, PLACES)
    with pytest.raises(StudyError, match="row 1 of the table has an edge of over 180"):
        measured(tmp_path, gpd.GeoDataFrame(geometry=[shapely.box(*bounds)], crs=4326))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (shapely.box(-120, -23, 155, 23).segmentize(10), [1, 0, 1]),
        (shapely.box(155, -23, 240, 23), [0, 1, 0]),
        (torn(shapely.box(155, -23, 240, 23).segmentize(4)), [0, 1, 0]),
        (torn(shapely.box(20, -23, 240, 23).segmentize(7)), [0, 1, 1]),
        (torn(shapely.box(170, -10, 190, 10)), [0, 1, 0]),
        (shapely.Polygon([(-120, -9), (155, -9), (17, 60)]), [1, 0, 1]),
    ],
)
def test_a_wide_polygon_is_on_its_own_side(tmp_path, shape, expected):
    layer(tmp_path, shape)
    assert measured(tmp_path, PLACES)[0].tolist() == expected


@pytest.mark.parametrize("crs", ["EPSG:3413", "EPSG:3031"])
@pytest.mark.parametrize("corner", [(-1e5, -1.5e5), (0, 0), (-2e5, 0)])
def test_the_area_around_a_pole(crs, corner):
    outer = shapely.box(*corner, corner[0] + 4e5, corner[1] + 4e5)
    inner = outer.buffer(-5e4)
    in_degrees = gpd.GeoSeries([outer, inner], crs=crs).segmentize(500).to_crs(4326)
    whole, hole = (abs(GEOD.geometry_area_perimeter(own)[0]) for own in in_degrees)
    assert ground_areas(np.array([outer, outer - inner]), crs) == pytest.approx(
        [whole, whole - hole], rel=1e-4
    )
    if all(corner):
        assert ground_areas(in_degrees.to_numpy(), "EPSG:4326") == pytest.approx([whole, hole], rel=1e-4)


def test_inside_a_polygon_around_the_pole(tmp_path):
    gpd.GeoDataFrame(geometry=[shapely.box(-3e5, -3e5, 3e5, 3e5)], crs=3031).to_file(tmp_path / "layer.gpkg")
    assert measured(tmp_path, points((10, -89), (-179, -88), (10, -80)))[0].tolist() == [1, 1, 0]
