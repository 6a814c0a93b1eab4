"""Files that are layers and not dates, and bands that hold codes and not amounts."""

import geopandas as gpd
import numpy as np
import pytest
import shapely

from tests.imagery.rasters import GRID, UTM, centres, direct, read, refusal, values, write

POINT = centres((1, 1))
SQUARE = gpd.GeoDataFrame(
    geometry=[shapely.box(GRID.c, GRID.f + 20 * GRID.e, GRID.c + 20 * GRID.a, GRID.f)], crs=UTM
)


def full(level, dtype="float32"):
    return np.full((20, 20), level, dtype)


@pytest.mark.parametrize(
    "path", ["{band}/{year}.tif", "{band}/kenya_{year}.tif", "wc_{band}/{year}/a.tif", "{year}/{band}/a.tif"]
)
def test_a_folder_names_the_band(tmp_path, path):
    for year in (2010, 2011):
        for band, level in (("tmin", 10), ("tmax", 30)):
            write(tmp_path / path.format(band=band, year=year), full(level + year - 2010))
    entry = {"scenes": "**/*.tif", "window": {"start": 2011, "end": 2011}}
    assert values(tmp_path, POINT, entry, "tmax") == [31]
    assert values(tmp_path, POINT, entry | {"bands": ["tmin"]}) == [11]
    assert values(tmp_path, POINT, entry, "tmax - tmin") == [20]
    assert "same ground" in refusal(tmp_path, POINT, entry).message


@pytest.mark.parametrize("name", ["ken_f_{}_2020.tif", "wc2.1_30s_bio_{}.tif"])
def test_layers_of_one_time_are_not_taken_for_dates(tmp_path, name):
    for number, level in ((0, 1), (5, 2), (15, 7)):
        write(tmp_path / name.format(number), full(level))
    assert "differ, but show the same ground" in refusal(tmp_path, POINT).message
    assert values(tmp_path, POINT, {"dates": "none", "composite": "sum"}) == [10]
    assert values(tmp_path, POINT, {"composite": "median"}) == [2]


@pytest.mark.parametrize("value", ["SCL == 4", "B4 > 0.05 & SCL in [4, 5]", "bit(SCL, 2)"])
def test_a_scale_for_reflectance_does_not_hide_codes(tmp_path, value):
    write(tmp_path / "a.tif", np.stack([full(1000, "u2"), full(4, "u2")]), descriptions=["B4", "SCL"])
    entry = {"scale": 1e-4}
    assert "classes: [SCL]" in refusal(tmp_path, POINT, entry, {"v": direct(value)}).hint
    assert values(tmp_path, POINT, entry | {"classes": ["SCL"]}, value) == [1]
    assert values(tmp_path, POINT, entry, "B4 == 0.1 & SCL != 0") == [1]


def test_restating_the_scale_of_reflectance_leaves_temperature_its_own(tmp_path):
    for band, level in (("SR_B4", 10_000), ("QA_PIXEL", 21_824), ("ST_B10", 44_000)):
        write(tmp_path / f"LC08_L2SP_172060_20150110_20200910_02_T1_{band}.tif", full(level, "u2"))
    entry = {"sensor": "landsat-c2-l2", "scale": 2.75e-5, "offset": -0.2}
    assert values(tmp_path, POINT, entry, "lwir") == pytest.approx(44_000 * 0.00341802 + 149)
    assert values(tmp_path, POINT, entry, "red") == pytest.approx(0.075)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_the_mean_of_a_test_for_codes_is_a_share_of_dates(tmp_path, dtype):
    for year, code in ((2010, 10), (2011, 30), (2012, 30), (2013, 10)):
        write(tmp_path / f"lc_{year}.tif", full(code, dtype))
    table, entry = centres((1, 1), (2, 2), own=[10, 20]), {"composite": "mean"}
    assert list(values(tmp_path, table, entry, "lc == 10")) == [0.5, 0.5]
    assert list(values(tmp_path, table, entry, "lc == own")) == [0.5, 0]
    assert list(values(tmp_path, table, entry, "lc")) == [20, 20]
    assert list(values(tmp_path, table, {"composite": "median"}, "lc == 20")) == [0, 0]


def test_codes_stored_as_floats_are_not_averaged_into_coarser_pixels(tmp_path):
    codes = np.random.default_rng(0).choice([10, 40, 190], (20, 20))
    write(tmp_path / "lc.tif", codes.astype("float32"))
    found = values(tmp_path, SQUARE, {"resolution": f"{GRID.a * 10} m"}, "lc == 10")
    assert found == pytest.approx((codes == 10).mean(), rel=1e-4)


def test_a_unit_beyond_its_weights_has_no_total(tmp_path):
    write(tmp_path / "flood.tif", full(1, "uint8"))
    write(tmp_path / "people.tif", full(3)[:, :5].copy())

    def exposed(**keys):
        nodes = {how: direct(None, how, weights="w") for how in ("sum", "mean")}
        others = {"w": {"scenes": "people.tif", **keys}}
        found = read(tmp_path, SQUARE, {"scenes": "flood.tif"}, nodes, others=others).values
        return found["sum"][0], found["mean"][0]

    assert exposed() == pytest.approx((np.nan, 1), nan_ok=True)
    assert exposed(min_usable=0.01) == pytest.approx((300, 1))


@pytest.mark.parametrize(("fill", "dtype"), [(-999, "int16"), (-9999.9, "float32"), (-99.9, "float64")])
def test_a_customary_value_far_below_the_others_needs_a_word(tmp_path, fill, dtype):
    levels = full(25, dtype)
    levels[1, 1:5] = fill
    write(tmp_path / "a.tif", levels)
    assert f"`nodata: {fill}`" in refusal(tmp_path, SQUARE).hint
    assert values(tmp_path, SQUARE, {"nodata": fill}) == pytest.approx(25)
    levels[-1, -1] = fill + 20  # as at sea
    write(tmp_path / "a.tif", levels)
    assert values(tmp_path, POINT) == pytest.approx(fill)
