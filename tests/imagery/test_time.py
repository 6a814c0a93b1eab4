"""Which scenes each row sees."""

import numpy as np
import pytest

from studyspec.imagery.sources.dates import date_in_name
from studyspec.imagery.windows import row_windows
from tests.imagery.rasters import centres, direct, patches, prepare, read, refusal, values, write

POINT = centres((1, 1))


@pytest.fixture(scope="module")
def monthly(tmp_path_factory):
    """A scene in the middle of each month of 2008 to 2012, whose value is its year and month, as 200801."""
    folder = tmp_path_factory.mktemp("monthly")
    for year in range(2008, 2013):
        for month in range(1, 13):
            write(folder / f"{year}-{month:02}-15.tif", np.full((4, 4), 100 * year + month, "float32"))
    return folder


def seen(folder, table, entry, nodes=None, **keys):
    """The first and the last month in each row's composite."""
    nodes = {"v": direct(), **(nodes or {})}
    ends = [
        read(folder, table, entry | {"composite": end}, nodes, **keys).values["v"] for end in ("min", "max")
    ]
    return np.column_stack(ends).tolist()


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("a_2010-06-15_b.tif", "2010-06-15", "2010-06-15"),
        ("LC08_L2SP_008059_20191201_20200825_02_T1_SR_B2.TIF", "2019-12-01", "2019-12-01"),
        ("T33TWM_20230815T095031_B04_10m.jp2", "2023-08-15", "2023-08-15"),
        ("scene201006151030.tif", "2010-06-15", "2010-06-15"),
        ("LC08_L2SP_198012_20150615_20200909_02_T1_SR_B2.TIF", "2015-06-15", "2015-06-15"),
        ("people_2010_10km.tif", "2010-01-01", "2010-12-31"),
        ("rain_2010_06_10km.tif", "2010-06-01", "2010-06-30"),
        ("rain_201006.tif", "2010-06-01", "2010-06-30"),
        ("lights2010.tif", "2010-01-01", "2010-12-31"),
        ("tile_2010_17.tif", "2010-01-01", "2010-12-31"),
        ("chirps-v2.0.2012.02.tif", "2012-02-01", "2012-02-29"),
        ("SVDNB_npp_20140101-20140131_75N060E.tif", "2014-01-01", "2014-01-31"),
        ("MOD13Q1.A2010033.h21v08.061.2021168.tif", "2010-02-02", "2010-02-02"),
        ("MOD13Q1.061__250m_16_days_NDVI_doy2016017000000_aid0001.tif", "2016-01-17", "2016-01-17"),
        ("HLS.L30.T36NUF.2010166T081234.v2.0.B04.tif", "2010-06-15", "2010-06-15"),
        ("LT51700602010166MLK00_B3.TIF", "2010-06-15", "2010-06-15"),
        ("F182010.v4d_web.stable_lights.avg_vis.tif", "2010-01-01", "2010-12-31"),
        ("forest_2000-2020.tif", "2000-01-01", "2020-12-31"),
    ],
)
def test_the_date_in_a_files_name(name, first, last):
    span = date_in_name(name)
    assert (str(span.first), str(span.last)) == (first, last)


@pytest.mark.parametrize(
    "name",
    ["altitude.tif", "fcc123.tif", "tile_320104.tif", "dem_1000m.tif", "dem_2000m.tif", "n2000100.tif"],
)
def test_names_without_a_date(name):
    assert date_in_name(name) is None


def test_a_window_is_not_ignored_for_dates_that_cannot_be_read(tmp_path):
    for name, level in (("red_150610.tif", 1), ("red_150614.tif", 3)):
        write(tmp_path / name, np.full((4, 4), level, "float32"))
    assert values(tmp_path, POINT) == [2]
    finding = refusal(tmp_path, POINT, {"window": {"start": 2010, "end": 2010}})
    assert "`red_150610.tif` and `red_150614.tif`" in finding.message and "2010-06-15" in finding.hint


def test_a_window_between_dates_includes_both_ends(monthly):
    assert seen(monthly, POINT, {}) == [[200801, 201212]]
    assert seen(monthly, POINT, {"window": {"start": "2009-03-15", "end": 2010}}) == [[200903, 201012]]
    assert seen(monthly, POINT, {"window": {"end": "2008-05-15"}}) == [[200801, 200805]]
    coverage = read(monthly, POINT, {"window": {"start": 2009, "end": 2009}}).coverage["s"]
    assert (str(coverage.first[0]), str(coverage.last[0]), len(coverage.scenes)) == (
        "2009-01-15",
        "2009-12-15",
        12,
    )
    assert "2008-01-15 to 2012-12-15" in refusal(monthly, POINT, {"window": {"start": 2020}}).hint


def test_each_panel_row_sees_its_own_period_or_the_season_that_ends_in_it(monthly):
    panel, keys = centres(*[(1, 1)] * 3, id=1, year=[2009, 2011, 2020]), {"unit": "id", "time": "year"}
    found = seen(monthly, panel, {"window": "period"}, **keys)
    np.testing.assert_array_equal(found, [[200901, 200912], [201101, 201112], [np.nan, np.nan]])
    winter = {"window": "period", "season": {"start": "11-01", "end": "02-29"}}
    assert seen(monthly, panel[:2], winter, **keys) == [[200811, 200902], [201011, 201102]]
    assert "data.time" in refusal(monthly, POINT, {"window": "period"}).message


def test_a_season_keeps_its_months_of_every_year(monthly):
    entry = {
        "window": {"start": 2009, "end": 2010},
        "season": {"start": "12-01", "end": "01-31"},
        "composite": "stack",
    }
    assert patches(monthly, POINT, entry).ravel().tolist() == [200901, 200912, 201001, 201012]


def test_windows_relative_to_each_units_treatment(monthly):
    table = centres((1, 1), (2, 2), aid=1, start=["2010-03-15", "2011"])
    aid = {"aid": {"when": "start"}}
    before, after = {"before": "aid", "length": "1 y"}, {"after": "aid", "length": "3 mo", "gap": "6 mo"}
    assert seen(monthly, table, {"window": before}, aid) == [[200903, 201002], [201001, 201012]]
    assert seen(monthly, table, {"window": after}, aid) == [[201010, 201012], [201207, 201209]]


def test_untreated_units_draw_their_dates_from_the_treated(tmp_path):
    starts = [2010] * 30 + [2012] * 10 + [None] * 800
    table = centres(*[(1, 1)] * 840, aid=[1] * 40 + [0] * 800, start=starts)

    def last_years(seed):
        entry, nodes = {"window": {"before": "aid", "length": "1 y"}}, {"aid": {"when": "start"}}
        plan, sample = prepare(tmp_path, table, entry, nodes, seed=seed)
        return row_windows(plan, sample, "s").last.astype("M8[Y]").astype(int)[40:] + 1970

    assert set(last_years(0)) == {2009, 2011}
    assert np.mean(last_years(0) == 2009) == pytest.approx(0.75, abs=0.05)
    assert (last_years(0) == last_years(0)).all() and (last_years(0) != last_years(1)).any()


def test_slices_are_equal_parts_of_the_window(monthly):
    entry = {"window": {"start": 2012, "end": "2013-03"}, "slices": 5}
    np.testing.assert_array_equal(
        patches(monthly, POINT, entry).ravel(), [201202, 201205, 201208, 201211, np.nan]
    )


def test_a_scene_of_a_whole_year_is_not_before_a_day_in_that_year(tmp_path):
    for year in (2009, 2010, 2011):
        write(tmp_path / f"lights_{year}.tif", np.full((4, 4), year, "uint16"))
    entry, aid = {"window": {"before": "aid", "length": "3 y"}}, {"aid": {"when": "2011-07-01"}}
    assert seen(tmp_path, POINT, entry, aid) == [[2009, 2010]]


def test_undated_layers(tmp_path):
    write(tmp_path / "a.tif", np.full((4, 4), 1, "uint16"))
    write(tmp_path / "b.tif", np.full((4, 4), 4, "uint16"))
    repeats = {"composite": "median"}
    assert values(tmp_path, POINT, repeats)[0] == 2.5
    assert np.isnat(read(tmp_path, POINT, repeats).coverage["s"].last[0])
    window = repeats | {"window": {"start": 2000, "end": 2000}}
    assert str(read(tmp_path, POINT, window).coverage["s"].last[0]) == "2000-12-31"
    panel = centres((1, 1), (1, 1), id=1, year=[2009, 2010])
    assert "no dates" in refusal(tmp_path, panel, {"window": "period"}, unit="id", time="year").message
    write(tmp_path / "2000.tif", np.full((4, 4), 4, "uint16"))
    assert refusal(tmp_path, POINT, window).message == "`a.tif` has no date"
