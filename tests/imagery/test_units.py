"""Thresholds against the units that a file declares."""

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

from tests.imagery.rasters import centres, direct, refusal, values, write

POINT = pd.DataFrame({"x": [1.0], "y": [1.0], "limit": [30]})
DAILY = {"scenes": "*.nc", "composite": "sum"}
RAIN = {"units": "m", "long_name": "Total precipitation"}


def days(folder, amounts, attributes):
    series = np.array(amounts, float)[:, None, None] * np.ones((3, 3))
    variables = dict.fromkeys("ab", (("time", "lat", "lon"), series, attributes))
    time = pd.date_range("2020-06-01", periods=len(amounts))
    xr.Dataset(variables, {"time": time, "lat": [2.0, 1, 0], "lon": [0.0, 1, 2]}).to_netcdf(folder / "w.nc")


@pytest.mark.parametrize(
    ("attributes", "amounts", "wrong", "fix", "right", "expected"),
    [
        (
            {"units": "K"},
            [300.15, 305.15],
            "degree_days(a, b, 30)",
            "`a - 273.15` and `b - 273.15`",
            "degree_days(a - 273.15, b - 273.15, 30)",
            2,
        ),
        (
            {"units": "K"},
            [300.15, 305.15],
            "days_between(a - 273.15, b, 30)",
            "`b - 273.15`",
            "days_between(a, b, 303.15)",
            1,
        ),
        (
            {"units": "kelvin"},
            [300.15, 305.15],
            "clip(a, 10, 30) - 10",
            "`a - 273.15`",
            "clip(a - 273.15, 10, 30) - 10",
            37,
        ),
        ({"units": "K"}, [300.15, 305.15], "max((a + b) / 2 - 10, 0)", "`b - 273.15`", "a - b > 10", 0),
        ({"units": "K"}, [300.15, 305.15], "a > limit", "`a - 273.15`", "a - 273.15 > limit", 1),
        ({"units": "degC"}, [27, 32], "a - 273.15 > 30", "Convert nothing", "a > 60", 0),
        ({"units": "kg m**-2 s**-1"}, [0, 1e-4], "a > 1", "`a * 86400`", "a * 86400 > 1", 1),
        (RAIN, [0, 0.02], "a >= 1", "`a * 1000`", "a >= 0.001", 1),
    ],
)
def test_a_threshold_in_another_unit_is_refused(tmp_path, attributes, amounts, wrong, fix, right, expected):
    days(tmp_path, amounts, attributes)
    finding = refusal(tmp_path, POINT, DAILY, {"v": direct(wrong)}, crs="EPSG:4326")
    assert fix in finding.message + finding.hint and "w.nc" in finding.message
    assert values(tmp_path, POINT, DAILY, right, crs="EPSG:4326")[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("attributes", "amounts", "entry", "expected"),
    [
        ({"units": "K"}, [27, 32], {}, 1),
        ({"units": "K"}, [300.15, 305.15], {"offset": -273.15}, 1),
        ({"units": "m", "long_name": "Flood depth"}, [0, 0.2], {}, 0),
    ],
)
def test_converted_pixels_and_other_metres_pass(tmp_path, attributes, amounts, entry, expected):
    days(tmp_path, amounts, attributes)
    assert values(tmp_path, POINT, DAILY | entry, "a > 30", crs="EPSG:4326")[0] == expected


def test_the_unit_of_a_geotiff(tmp_path):
    with rasterio.open(write(tmp_path / "a.tif", np.full((2, 2), 300.0)), "r+") as file:
        file.units = ["K"]
    assert "is in kelvin" in refusal(tmp_path, centres((0, 0)), {}, {"v": direct("t > 30")}).message
