"""The sum of a layer's column over the shapes that reach a unit."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from studyspec.errors import StudyError
from tests.data.test_vectors import layer, measured, points

EVENTS = shapely.points([(0.01, 0), (0, 0.02), (0, -0.03), (0.2, 0), (5, 5)])
PANEL = {"unit": "id", "time": "year"}
SUM = {"measure": "sum", "column": "deaths"}


@pytest.mark.parametrize(("counting", "expected"), [("in-period", [5, 0, 4]), ("to-date", [5, 5, 9])])
def test_within_a_radius_and_a_period(tmp_path, counting, expected):
    layer(tmp_path, *EVENTS, deaths=[2, 3, 4, 7, None], day=[2010, 2010, 2012, 2010, 2010])
    panel = points((0, 0), (1, 1), id=[1, 2]).merge(pd.DataFrame({"year": [2010, 2011, 2012]}), how="cross")
    found, _ = measured(tmp_path, panel, PANEL, **SUM, buffer="5 km", date="day", counting=counting)
    assert found.tolist() == [*expected, 0, 0, 0]
    with pytest.raises(StudyError, match="a dated `sum` may be"):
        measured(tmp_path, panel, PANEL, **SUM, buffer="5 km", date="day")


def test_without_dates_and_in_polygons(tmp_path):
    layer(tmp_path, *EVENTS, deaths=[2, 3, 0, 7, 1])
    found, _ = measured(tmp_path, points((0, 0), (np.nan, np.nan)), **SUM, buffer="5 km")
    np.testing.assert_array_equal(found, [5, np.nan])
    cells = gpd.GeoDataFrame(geometry=[shapely.box(-1, -1, 1, 1), shapely.box(2, 2, 3, 3)], crs=4326)
    assert measured(tmp_path, cells, **SUM)[0].tolist() == [12, 0]


@pytest.mark.parametrize(("value", "words"), [(None, "no number in row 2"), (-999, "holds -999 in row 2")])
def test_an_unknown_amount_is_not_zero(tmp_path, value, words):
    layer(tmp_path, *EVENTS, deaths=[2, value, 4, 7, 1])
    with pytest.raises(StudyError, match=words):
        measured(tmp_path, points((0, 0)), **SUM, buffer="5 km")
