"""Direct measures of the whole unit and the whole window, whatever the files' grids, extents and dates."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from rasterio.transform import Affine

import studyspec as ss
from tests.imagery.rasters import MOSAIKS, UTM, centres, direct, noise, read, refusal, values, write

WEST, NORTH = 500_000, 100_000
YEAR = {"start": 2010, "end": 2010}


def grid(side, east=0):
    return Affine(side, 0, WEST + east, 0, -side, NORTH)


def boxes(*sides, **columns):
    """Each is (west, east, north, south) in metres from the corner of `grid`."""
    shapes = [shapely.box(WEST + w, NORTH - s, WEST + e, NORTH - n) for w, e, n, s in sides]
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=UTM)


def cube(folder, times, levels, **attributes):
    pixels = np.ones((len(times), 2, 2)) * np.reshape(levels, (-1, 1, 1))
    coordinates = {"time": times, "lat": [1.25, 0.75], "lon": [32.75, 33.25]}
    xr.Dataset({"v": (tuple(coordinates), pixels, attributes)}, coordinates).to_netcdf(folder / "c.nc")
    return {"scenes": "c.nc"}


POINT = centres((1, 1), grid=grid(100))


@pytest.mark.parametrize("entry", [{}, {"resolution": "200 m"}])
@pytest.mark.parametrize("side", [50, 20])
def test_tiles_of_different_pixels_keep_their_counts(tmp_path, entry, side):
    west, east = (
        noise(200, 200, dtype="float32"),
        noise(20_000 // side, 2000 // side, seed=1, dtype="float32"),
    )
    write(tmp_path / "a.tif", west, grid(100))
    write(tmp_path / "b.tif", east, grid(side, 20_000))
    units = boxes((0, 21_000, 0, 20_000), (19_500, 22_000, 0, 1000), (0, 500, 0, 500), limit=[100] * 3)

    def totals(of):
        return [
            of(west).sum() + of(east)[:, : 1000 // side].sum(),
            of(west)[:10, -5:].sum() + of(east)[: 1000 // side].sum(),
            of(west)[:5, :5].sum(),
        ]

    nodes = {"all": direct(None, "sum"), "dense": direct("b1 * (b1 > limit)", "sum")}
    found = read(tmp_path, units, entry, nodes).values
    np.testing.assert_allclose(found["all"], totals(lambda people: people), rtol=1e-6)
    np.testing.assert_allclose(found["dense"], totals(lambda people: people * (people > 100)), rtol=1e-6)


def test_weights_in_tiles_of_different_pixels_lose_no_one(tmp_path):
    west, east = noise(10, 10, dtype="float32"), noise(20, 20, seed=1, dtype="float32")
    write(tmp_path / "people/a.tif", west, grid(100))
    write(tmp_path / "people/b.tif", east, grid(50, 1000))
    write(tmp_path / "flood.tif", np.array([[0, 1]], "float32"), grid(1000))
    nodes = {how: direct(None, how, weights="people") for how in ("sum", "mean")}
    others = {"people": {"scenes": "people/*.tif"}}
    found = read(tmp_path, boxes((0, 1500, 0, 1000)), {}, nodes, others=others).values
    flooded = east[:, :10].sum()
    assert found["sum"] == pytest.approx([flooded])
    assert found["mean"] == pytest.approx([flooded / (flooded + west.sum())])


@pytest.mark.parametrize(
    ("composite", "expected"), [("median", 600), ("max", 800), ("sum", 1200), ("stack", 600)]
)
def test_a_composite_of_counts_on_different_grids(tmp_path, composite, expected):
    write(tmp_path / "pop_2010.tif", np.full((4, 4), 100, "float32"), grid(1000))
    write(tmp_path / "pop_2011.tif", np.full((40, 40), 2, "float32"), grid(100))
    found = values(tmp_path, boxes((1000, 3000, 1000, 3000)), {"composite": composite}, reduce="sum")
    assert found == pytest.approx([expected])


def test_counts_in_two_projections(tmp_path):
    degrees = noise(24, 24, dtype="float32")
    write(tmp_path / "pop_2010.tif", degrees, Affine(1 / 120, 0, 32.9, 0, -1 / 120, 1), "EPSG:4326")
    write(tmp_path / "pop_2011.tif", metres := noise(8, 8, seed=1, dtype="float32"), grid(500))
    unit = boxes((1000, 3000, 1000, 3000))
    alone = values(tmp_path, unit, {"scenes": "pop_2010.tif"}, reduce="sum")[0], metres[2:6, 2:6].sum()
    assert values(tmp_path, unit, {"composite": "sum"}, reduce="sum") == pytest.approx(
        [sum(alone)], rel=0.005
    )
    panel = values(
        tmp_path, unit.assign(id=1), {"window": "period"}, None, "sum", years=[2010, 2011], unit="id"
    )
    assert panel == pytest.approx(alone, rel=0.005)


@pytest.mark.parametrize("value", [None, "b1 * one"])
@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"slices": 2}, 1000),
        ({"composite": "stack"}, 1000),
        ({"slices": 8, "window": {"start": 2010, "end": 2017}}, 1000),
        ({"slices": 2, "composite": "sum"}, 4000),
    ],
)
def test_a_total_does_not_grow_with_the_slices(tmp_path, entry, expected, value):
    for year in range(4):
        write(tmp_path / f"pop_{2010 + year}.tif", np.full((4, 4), 100 * (year + 1), "float32"), grid(1000))
    entry, unit = {"window": {"start": 2010, "end": 2013}} | entry, boxes((0, 2000, 0, 2000), one=[1])
    assert values(tmp_path, unit, entry, value, "sum") == pytest.approx([expected])
    if entry.get("composite") != "sum":
        assert values(tmp_path, unit, entry, "b1 > 0", "area") == pytest.approx([400], rel=1e-3)


def test_a_coarser_resolution_keeps_every_pixel_of_bytes(tmp_path):
    cover = noise(60, 60, dtype="uint8") % 100
    write(tmp_path / "cover.tif", cover, grid(30))
    write(tmp_path / "people/a.tif", people := noise(60, 60, seed=1, dtype="uint8") % 2, grid(30))
    others, entry, own = {"people": {"scenes": "people/a.tif"}}, {"resolution": "900 m"}, np.s_[:30, :30]
    nodes = {"mean": direct(), "weighted": direct(weights="people"), "share": direct("b1 == 7")}
    for unit in (boxes((0, 900, 0, 900)), POINT):
        found = read(tmp_path, unit, entry, nodes, others=others).values
        assert found["mean"] == pytest.approx([cover[own].mean()])
        assert found["weighted"] == pytest.approx([np.average(cover[own], weights=people[own])])
        assert found["share"] == pytest.approx([(cover[own] == 7).mean()])


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_a_unit_beyond_the_scenes_has_no_total(tmp_path, crs):
    people = np.ones((10, 10), "float32")
    people[:5] = np.nan
    write(tmp_path / "a.tif", people, grid(100))
    write(tmp_path / "b.tif", people, grid(100, 1000))
    units = boxes((1400, 2400, 500, 1000), (500, 1500, 0, 1000), (0, 2010, 0, 1000)).to_crs(crs)
    found = read(tmp_path, units, {}, {how: direct("1", how) for how in ("sum", "area", "mean")})
    np.testing.assert_allclose(found.values["sum"], [np.nan, 50, 100], rtol=1e-5)
    np.testing.assert_allclose(found.values["area"], [np.nan, 50, 100], rtol=1e-3)
    np.testing.assert_allclose(found.values["mean"], 1)
    assert [bool(reason) for reason in found.coverage["s"].incomplete] == [True, False, False]
    np.testing.assert_allclose(
        values(tmp_path, units, {"min_usable": 0.4}, reduce="sum"), [30, 50, 100], rtol=1e-5
    )


def test_a_patch_in_metres_is_centred_on_its_point(tmp_path):
    people = np.zeros((9, 9), "float32")
    people[4, 5] = 100
    write(tmp_path / "a.tif", people, grid(1000))
    point = pd.DataFrame({"x": [WEST + 4450], "y": [NORTH - 4500]})
    assert values(tmp_path, point, {"patch": "2000 m"}, reduce="sum") == pytest.approx([45], rel=1e-3)
    assert values(tmp_path, point, {"patch": "3 px"}, reduce="sum") == [100]


@pytest.mark.parametrize("composite", ["mean", "max", "median"])
def test_a_window_that_a_daily_series_covers_in_part_has_no_value(tmp_path, composite):
    days = pd.date_range("2010-01-01", "2013-02-28")
    days = days[~((days.year == 2011) & (days.day == 9)) & ~((days.year == 2012) & (days.month == 7))]
    entry = cube(tmp_path, days, 15) | {"window": "period", "composite": composite}
    panel = {"years": [2010, 2013], "unit": "id"}
    found = read(tmp_path, POINT.assign(id=1), entry, **panel)
    np.testing.assert_array_equal(found.values["v"], [15, 15, np.nan, np.nan])
    assert "31 of the window's 366 days (2012-07-01 to 2012-07-31)" in found.coverage["s"].incomplete[2]
    np.testing.assert_array_equal(
        values(tmp_path, POINT.assign(id=1), entry | {"min_usable": 0.9}, **panel), [15, 15, 15, np.nan]
    )
    winter = {"season": {"start": "01-01", "end": "02-28"}}
    np.testing.assert_array_equal(values(tmp_path, POINT.assign(id=1), entry | winter, **panel), 15)


def test_months_that_fill_a_part_of_the_only_window_are_used_and_reported(tmp_path):
    for month in range(1, 7):
        write(tmp_path / f"months/t_2010-{month:02}.tif", np.full((4, 4), month, "float32"), grid(100))
        write(
            tmp_path / f"passes/t_2010-{month:02}-1{month}.tif", np.full((4, 4), month, "float32"), grid(100)
        )
    months = {"scenes": "months/*.tif", "window": YEAR}
    found = read(tmp_path, POINT, months)
    assert found.values["v"] == [3.5] and "184 of the window's 365 days" in found.coverage["s"].partly
    assert np.isnan(values(tmp_path, POINT, months | {"min_usable": 0.9}))
    assert values(tmp_path, POINT, months | {"window": {"start": "2010-01-10", "end": "2010-05-20"}}) == [3]
    passes = read(tmp_path, POINT, months | {"scenes": "passes/*.tif"})
    assert passes.values["v"] == [3.5] and not passes.coverage["s"].partly
    assert read(tmp_path, POINT, months | {"patch": "3 px"}, {"f": MOSAIKS}).coverage["s"].usable == [1]


@pytest.mark.parametrize(
    ("units", "rate", "value"),
    [("mm/day", 3, None), ("mm/hr", 3 / 24, "v * 24"), ("kg m-2 s-1", 3 / 86400, "v * 86400")],
)
def test_monthly_rates_are_not_added_up(tmp_path, units, rate, value):
    entry = cube(tmp_path, pd.date_range("2010", periods=12, freq="MS"), rate, units=units) | {"window": YEAR}
    summed = entry | {"composite": "sum"}
    assert "composite: integral" in refusal(tmp_path, POINT, summed, {"v": direct(value)}).hint
    assert values(tmp_path, POINT, entry | {"composite": "integral"}, value) == pytest.approx([1095])
    assert values(tmp_path, POINT, summed, "v * 1") == pytest.approx([12 * rate])


def test_daily_rates_add_up(tmp_path):
    entry = cube(tmp_path, pd.date_range("2010", periods=365), 3, units="mm/day")
    assert values(tmp_path, POINT, entry | {"window": YEAR, "composite": "sum"}) == pytest.approx([1095])


def test_a_column_does_not_name_a_lone_band(tmp_path):
    write(tmp_path / "heat.tif", np.full((4, 4), 25, "float32"), grid(100))
    table = POINT.assign(limit=30, heat=0)
    assert "is a column of the table" in refusal(tmp_path, table, {}, {"v": direct("limit")}).message
    assert values(tmp_path, table, {"bands": ["limit"]}, "limit") == [25]
    assert values(tmp_path, table, {}, "heat") == [25]
    assert values(tmp_path, table, {}, "limit - level") == [5]


def test_counts_on_different_grids_are_tested_for_events(tmp_path):
    for year, side, level in ((2010, 1000, 0), (2011, 100, 0), (2012, 100, 5)):
        write(
            tmp_path / f"burnt_{year}.tif",
            np.full((2, 4000 // side, 4000 // side), level, "float32"),
            grid(side),
        )
    found = refusal(tmp_path, boxes((0, 2000, 0, 2000)), {}, {"v": direct("b1 * (b2 > 1)", "sum")})
    assert "`composite: max`" in found.hint


def test_cubes_of_counts_on_different_grids(tmp_path):
    for year, cells in ((2010, 4), (2011, 40)):
        steps = (np.arange(cells) + 0.5) / cells
        axes = {"time": pd.to_datetime([f"{year}-06-01"]), "lat": 61 - steps, "lon": 20 + steps}
        people = np.full((1, cells, cells), 1600 / cells**2)
        xr.Dataset({"v": (tuple(axes), people)}, axes).to_netcdf(tmp_path / f"{year}.nc")
    unit = gpd.GeoDataFrame(geometry=[shapely.box(20.25, 60.25, 20.75, 60.75)], crs=4326)
    assert values(tmp_path, unit, {"scenes": "*.nc"}, reduce="sum") == pytest.approx([400])


def test_summers_alone_are_compared_but_not_with_a_part_of_one(tmp_path):
    days = pd.date_range("2010", "2012-07-15")
    entry = cube(tmp_path, days[days.month.isin([6, 7, 8])], 15) | {"window": "period"}
    found = values(tmp_path, POINT.assign(id=1), entry, years=[2010, 2012], unit="id")
    np.testing.assert_array_equal(found, [15, 15, np.nan])


def test_a_monthly_cube_that_ends_in_the_window(tmp_path):
    entry = cube(tmp_path, pd.date_range("2010", periods=14, freq="MS"), 15) | {"window": "period"}
    found = values(tmp_path, POINT.assign(id=1), entry, years=[2010, 2011], unit="id")
    np.testing.assert_array_equal(found, [15, np.nan])


def test_a_series_that_lacks_a_part_of_every_window_is_warned_of(tmp_path):
    entry = cube(tmp_path, pd.date_range("2010-01-01", "2010-02-28"), 15) | {"window": YEAR}
    study = ss.Study(
        studyspec=1,
        name="simulated",
        data={"location": {"x": "x", "y": "y", "crs": UTM}},
        imagery={"s": entry | {"scenes": str(tmp_path / "c.nc")}},
        nodes={"v": direct()},
    )
    (said,) = (each.message for each in ss.check(study, data=POINT) if each.check == "outside-imagery")
    assert "306 of the window's 365 days (2010-03-01 to 2010-12-31)" in said
