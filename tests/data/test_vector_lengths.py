"""The length of a layer's lines in a unit, or around it."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from studyspec.errors import StudyError
from tests.data.test_vectors import GEOD, layer, measured, points


def metres(*ends):
    return GEOD.geometry_length(shapely.LineString(ends).segmentize(0.001))


def test_in_polygons_a_shared_border_counts_half(tmp_path):
    lines = [[(-1, 60.5), (1.5, 60.5)], [(1, 59), (1, 62)], [(0.2, 60.2), (0.4, 60.3)], [(2, 61), (3, 62)]]
    layer(tmp_path, *map(shapely.LineString, lines))
    cells = [shapely.box(west, 60, west + 1, 61) for west in (0, 1, 9)]
    found, _ = measured(tmp_path, gpd.GeoDataFrame(geometry=cells, crs=4326), measure="length")
    across, border = metres((0, 60.5), (1, 60.5)), metres((1, 60), (1, 61))
    assert found == pytest.approx(
        [across + border / 2 + metres(*lines[2]), (across + border) / 2, 0], rel=1e-6
    )


@pytest.mark.parametrize("lon", [10, 179.99])
def test_around_points_and_by_date(tmp_path, lon):
    east_west = shapely.LineString([(lon - 1, 50), ((lon + 181) % 360 - 180, 50)])
    north_south = shapely.MultiLineString([[(lon, 49), (lon, 50)], [(lon, 50.01), (lon, 50.02)]])
    layer(tmp_path, east_west, north_south, built=[2010, 2011])
    panel = points((lon, 50), (0, 0), (np.nan, np.nan), id=[1, 2, 3])
    panel = panel.merge(pd.DataFrame({"year": [2009, 2010, 2011]}), how="cross")
    keys = {"measure": "length", "buffer": "5 km", "date": "built", "counting": "to-date"}
    found, _ = measured(tmp_path, panel, {"unit": "id", "time": "year"}, **keys)
    expected = [0, 10_000, 15_000 + metres((lon, 50.01), (lon, 50.02)), 0, 0, 0, *[np.nan] * 3]
    np.testing.assert_allclose(found, expected, rtol=2e-3)
    assert measured(tmp_path, points((0, 0)), measure="length", buffer="1 km")[0].tolist() == [0]


def test_what_has_no_length_is_refused(tmp_path):
    layer(tmp_path, shapely.LineString([(0, 0), (1, 1)]), shapely.box(0, 0, 1, 1), road=[1, 0])
    with pytest.raises(StudyError, match="none in row 2"):
        measured(tmp_path, points((0, 0)), measure="length", buffer="1 km")
    with pytest.raises(StudyError, match="a point holds no length"):
        measured(tmp_path, points((0, 0)), measure="length", where="road == 1")
