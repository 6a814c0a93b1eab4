"""The days of a panel's periods and of a cube's steps, and the units of what is added over them."""

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr

from studyspec.data.load import load_sample
from studyspec.errors import StudyError
from studyspec.imagery.sources.units import declared_unit
from studyspec.imagery.windows import row_windows
from studyspec.pipeline.plan import make_plan
from tests.data.test_vectors import layer, measured, points
from tests.imagery.rasters import direct, prepare, refusal, values, write
from tests.imagery.test_whole_amounts import POINT, YEAR, cube, grid

DAYS = pd.date_range("2008", "2012-12-31")
MONTHS = pd.date_range("2009", periods=48, freq="MS")
MONDAYS = pd.date_range("2010-01-04", periods=3, freq="7D")
PANEL = {"unit": "id", "time": "t"}
YEARS = {"unit": "id", "years": [2010, 2011]}
SUM = {"window": "period", "composite": "sum"}
FIRST, LAST = {"dated_by": "first-day"}, {"dated_by": "last-day"}


def panel(times):
    return POINT.assign(id=1).merge(pd.DataFrame({"t": times}), how="cross")


def numbered_days(folder):
    return cube(folder, DAYS, np.arange(len(DAYS)))


def total(*spans):
    ends = [DAYS.get_indexer(pd.to_datetime(span.split())) for span in spans]
    return [sum(range(first, last + 1)) for first, last in ends]


@pytest.mark.parametrize(
    ("times", "keys", "first", "last"),
    [
        (["2010-01-15", "2010-02-14", "2010-04-15"], {}, "2010-01-01 2010-01-31", "2010-04-01 2010-04-30"),
        (["2010-01-21", "2010-02-01", "2010-02-21"], {}, "2010-01-21 2010-01-31", "2010-02-21 2010-02-28"),
        (["2010-01-31", "2010-02-10", "2010-02-28"], {}, "2010-01-21 2010-01-31", "2010-02-21 2010-02-28"),
        (["2010-01-16", "2010-02-01", "2010-02-16"], {}, "2010-01-16 2010-01-31", "2010-02-16 2010-02-28"),
        (["2010-12-19", "2011-01-01", "2011-01-17"], {}, "2010-12-19 2010-12-31", "2011-01-17 2011-02-01"),
        (["2010-01-04", "2010-01-11", "2010-01-25"], FIRST, "2010-01-04 2010-01-10", "2010-01-25 2010-01-31"),
        (["2010-01-10", "2010-01-17", "2010-01-31"], LAST, "2010-01-04 2010-01-10", "2010-01-25 2010-01-31"),
        (["2010-07-01", "2011-07-01"], FIRST, "2010-07-01 2011-06-30", "2011-07-01 2012-06-30"),
        (["2011-06-30", "2012-06-30"], LAST, "2010-07-01 2011-06-30", "2011-07-01 2012-06-30"),
        (["2009-12-01", "2010-03-01"], FIRST, "2009-12-01 2010-02-28", "2010-03-01 2010-05-31"),
        (["2010-01-15", "2010-02-15"], FIRST, "2010-01-15 2010-02-14", "2010-02-15 2010-03-14"),
        (["2010-07-01", "2011-07-01"], {"period": "year"}, "2010-01-01 2010-12-31", "2011-01-01 2011-12-31"),
        (["2010-07", "2011-07"], {}, "2010-07-01 2010-07-31", "2011-07-01 2011-07-31"),
        (["2010-01-04", "2010-01-11"], {"period": "day"}, "2010-01-04 2010-01-04", "2010-01-11 2010-01-11"),
        (["2010-01-07", "2010-01-08", "2010-01-11"], {}, "2010-01-07 2010-01-07", "2010-01-11 2010-01-11"),
    ],
)
def test_scenes_and_events_are_those_of_the_whole_period(tmp_path, times, keys, first, last):
    found = values(tmp_path, panel(times), numbered_days(tmp_path) | SUM, **PANEL, **keys)
    assert found[[0, -1]].tolist() == total(first, last)
    layer(tmp_path, *[shapely.Point(1, 1)] * len(DAYS), day=DAYS, n=np.arange(len(DAYS)))
    events = {"measure": "sum", "column": "n", "buffer": "1 km", "date": "day", "counting": "in-period"}
    table = points(*[(1, 1)] * len(times), t=times)
    assert measured(tmp_path, table, {"time": "t", **keys}, **events)[0].tolist() == found.tolist()


@pytest.mark.parametrize(
    "times",
    [
        MONDAYS,
        ["2009-07-01", "2010-07-01"],
        ["2010-06-30", "2011-06-30"],
        ["2009-12-01", "2010-03-01", "2010-06-01"],
        ["2010-01-04", "2010-02-01", "2010-03-01", "2010-04-05"],
        ["2010-01-29", "2010-02-26", "2010-03-31", "2010-04-30"],
    ],
)
def test_a_date_that_may_open_or_close_its_period_is_refused(tmp_path, times):
    found = refusal(tmp_path, panel(times), numbered_days(tmp_path) | {"window": "period"}, **PANEL)
    assert "`t` are single dates" in found.message and "dated_by: first-day" in found.hint
    layer(tmp_path, shapely.Point(1, 1), day=["2010-02-02"])
    events = {"measure": "count", "buffer": "1 km", "date": "day", "counting": "in-period"}
    with pytest.raises(StudyError, match="single dates"):
        measured(tmp_path, points(*[(1, 1)] * len(times), t=times), {"time": "t"}, **events)


def test_dates_that_mean_their_own_day_are_read(tmp_path):
    entry, visits = numbered_days(tmp_path), ["2008-01-03", "2008-01-07", "2008-01-20", "2008-02-20"]
    assert values(tmp_path, panel(visits), entry | SUM, **PANEL).tolist() == [2, 6, 19, 50]
    assert "keep a step" in refusal(tmp_path, panel(visits), entry | SUM, **PANEL, **FIRST).message
    own = entry | {"window": {"start": "t", "end": "t"}}
    assert values(tmp_path, panel(MONDAYS), own, **PANEL).tolist() == DAYS.get_indexer(MONDAYS).tolist()
    passes = pd.date_range("2010-01-05", periods=5, freq="16D")
    entry = cube(tmp_path, passes, range(5)) | {"window": "period"}
    assert values(tmp_path, panel(passes.delete(2)), entry, **PANEL).tolist() == [0, 1, 3, 4]


def test_statas_weeks(tmp_path):
    weeks = panel(pd.to_datetime(["2010-12-17", "2010-12-24"]))
    weeks.to_stata(tmp_path / "w.dta", convert_dates={"t": "tw"}, write_index=False)
    plan, _ = prepare(tmp_path, weeks, numbered_days(tmp_path) | SUM, **PANEL)
    data = plan.study.data.model_copy(update={"table": "w.dta"})
    plan = make_plan(plan.study.model_copy(update={"data": data}))
    found = row_windows(plan, load_sample(plan), "s")
    assert found.last.astype(str).tolist() == ["2010-12-23", "2010-12-31"]


def test_a_fiscal_year_holds_its_seasons_and_its_starts(tmp_path):
    table = panel(["2009-07-01", "2010-07-01"]).assign(opened="2010-03-01")
    entry = numbered_days(tmp_path) | SUM | {"season": {"start": "11-01", "end": "01-31"}}
    found = values(tmp_path, table, entry, **PANEL, **FIRST)
    assert found.tolist() == total("2009-11-01 2010-01-31", "2010-11-01 2011-01-31")
    _, sample = prepare(tmp_path, table, entry, derive={"d": "since(t, opened)"}, **PANEL, **FIRST)
    assert sample.table["d"].tolist() == [1, 1]


def two_years(folder, one, other, freq="MS"):
    for year, units in ((2010, one), (2011, other)):
        cube(folder, pd.date_range(str(year), f"{year}-12-31", freq=freq), 3, units=units)
        (folder / "c.nc").rename(folder / f"{year}.nc")
    return {"scenes": "*.nc", "composite": "mean"}


@pytest.mark.parametrize(
    "units",
    [("K", "degC"), ("degF", "°C"), ("m", "mm"), ("Pa", "hPa"), ("mm/day", "mm"), ("mm/hr", "mm d-1")],
)
def test_files_in_different_units_are_refused(tmp_path, units):
    entry = two_years(tmp_path, *units)
    message = refusal(tmp_path, POINT, entry).message
    assert "`2010.nc`, but in" in message and "`2011.nc`" in message
    assert values(tmp_path, POINT, entry | {"window": YEAR}) == [3]


@pytest.mark.parametrize(
    "units",
    [
        ("K", "kelvin"),
        ("mm", "kg m**-2"),
        ("mm/month", "mm"),
        ("mm/day", "mm", "D"),
        ("K", ""),
        ("1", "none"),
    ],
)
def test_spellings_of_one_unit_agree(tmp_path, units):
    assert values(tmp_path, POINT, two_years(tmp_path, *units)) == [3]


@pytest.mark.parametrize(
    ("attributes", "rate", "wrong", "right"),
    [
        ({"units": "m/day"}, 0.003, "v * 1000", "v * 1000"),
        ({"units": "millimeters per day"}, 3, None, None),
        ({"units": "m s**-1"}, 0.003 / 86400, "v * 1000", "v * 1000 * 86400"),
        ({"units": "gC m-2 d-1"}, 3, None, None),
        ({"units": "mm/yr"}, 3 * 365.25, None, "v / 365.25"),
        ({"units": "m", "long_name": "Total precipitation", "GRIB_stepType": "avgad"}, 0.003, "1000 * v", "v * 1000"),
        ({"units": "m of water equivalent", "GRIB_stepType": "avgad"}, -0.003, "-v * 1000", "-v * 1000"),
    ],
)  # fmt: skip
def test_rates_in_any_spelling_are_not_added_up(tmp_path, attributes, rate, wrong, right):
    entry = cube(tmp_path, MONTHS, rate, **attributes) | {"window": YEAR, "composite": "sum"}
    hint = refusal(tmp_path, POINT, entry, {"v": direct(wrong)}).hint
    assert "composite: integral" in hint
    assert "and `value" not in hint or f"and `value: {right}`" in hint
    assert values(tmp_path, POINT, entry | {"composite": "integral"}, right) == pytest.approx([1095])
    assert values(tmp_path, POINT, entry, "v * 1000 * 1") == pytest.approx([12_000 * rate])


def test_ecmwfs_older_monthly_means_are_rates_and_their_hours_are_not(tmp_path):
    for times, name in ((MONTHS, "months.nc"), (DAYS, "days.nc")):
        cube(tmp_path, times, 0.003, units="m", long_name="Total precipitation")
        own = xr.load_dataset(tmp_path / "c.nc")
        own.assign_attrs(history="2021-01-05 10:00:00 GMT by grib_to_netcdf-2.16.0").to_netcdf(
            tmp_path / name
        )
    entry = {"window": YEAR, "composite": "sum"}
    assert "water a day" in refusal(tmp_path, POINT, entry | {"scenes": "months.nc"}).message
    assert values(tmp_path, POINT, entry | {"scenes": "days.nc"}) == pytest.approx([1.095])


@pytest.mark.parametrize("units", ["mm", "mm/month", "m", "days", "1"])
def test_monthly_amounts_add_up(tmp_path, units):
    entry = cube(tmp_path, MONTHS, 3, units=units) | {"window": YEAR, "composite": "sum"}
    assert values(tmp_path, POINT, entry) == [36]


def test_wind_is_no_rate_of_rain():
    assert not declared_unit({"units": "m s**-1", "long_name": "10 metre U wind component"})


def test_the_integral_of_mean_rates_is_their_exact_total(tmp_path):
    entry = cube(tmp_path, MONTHS, np.arange(48) ** 2, units="mm/day") | SUM | {"composite": "integral"}
    totals = np.arange(48) ** 2 * MONTHS.days_in_month.to_numpy()
    found = values(tmp_path, POINT.assign(id=1), entry, unit="id", months=["2010-01", "2010-03"])
    np.testing.assert_allclose(found, totals[12:15])
    found = values(tmp_path, POINT.assign(id=1), entry, **YEARS)
    np.testing.assert_allclose(found, totals.reshape(4, 12).sum(axis=1)[1:3])
    cube(tmp_path, MONDAYS, [1, 2, 5], units="mm/day")
    assert values(tmp_path, panel(MONDAYS), entry, **PANEL, **FIRST).tolist() == [7, 14, 35]


@pytest.mark.parametrize("freq", ["QS", "QE", "2QS"])
def test_quarters_add_up_to_years(tmp_path, freq):
    sums = pd.Series(np.arange(48.0), MONTHS).resample(freq).sum()
    entry = cube(tmp_path, sums.index, sums) | SUM
    assert values(tmp_path, POINT.assign(id=1), entry, **YEARS).tolist() == [210, 354]


@pytest.mark.parametrize("freq", ["YS-JUL", "YE-JUN", "YS-OCT"])
def test_years_that_may_not_be_the_calendars_are_not_totalled(tmp_path, freq):
    stamps, table = pd.date_range("2009", periods=4, freq=freq), POINT.assign(id=1)
    for level, stamp in enumerate(stamps):
        write(tmp_path / f"rain_{stamp:%Y-%m-%d}.tif", np.full((4, 4), level, "float32"), grid(100))
    for entry in (cube(tmp_path, stamps, range(4)) | SUM, {"scenes": "*.tif"} | SUM):
        assert "may be of that calendar year" in refusal(tmp_path, table, entry, **YEARS).message
        assert values(tmp_path, table, entry | {"dates": "{year}"}, **YEARS).tolist() == [1, 2]
        assert values(tmp_path, table, entry | {"composite": "mean"}, **YEARS).tolist() == [1, 2]


def test_years_with_bounds_or_stamped_at_their_true_middle_are_totalled(tmp_path):
    entry = cube(tmp_path, pd.to_datetime(["2010-07-02 12:00", "2011-07-02 12:00"]), [1, 2]) | SUM
    assert values(tmp_path, POINT.assign(id=1), entry, **YEARS).tolist() == [1, 2]
    edges = pd.date_range("2010", periods=3, freq="YS-JUL")
    own = xr.load_dataset(tmp_path / "c.nc").assign_coords(time=edges[:-1])
    own["edges"] = ("time", "side"), np.column_stack([edges[:-1], edges[1:]])
    own.time.attrs["bounds"], own.time.encoding["units"] = "edges", "days since 2000-01-01"
    own.to_netcdf(tmp_path / "c.nc")
    assert values(tmp_path, panel(edges[:-1]), entry, **PANEL, **FIRST).tolist() == [1, 2]
