"""A wide table gives what the same data give in long form."""

import json
import shutil
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import yaml

import studyspec as ss
from studyspec.data.load import load_sample
from studyspec.pipeline.plan import make_plan

YEARS = (2010, 2011, 2012, 2013)
PATTERNS = ["yield_{year}", "aid{year}", "{year}_NDVI"]
FORMULA = "yield ~ aid + ndvi | farm + year"


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def farms():
    """Simulated, in long and in wide form."""
    rng = np.random.default_rng(0)
    long = pd.DataFrame({"farm": np.repeat(range(60), 4), "year": YEARS * 60, "ndvi": rng.random(240)})
    long["aid"] = ((long["farm"] < 30) & (long["year"] >= 2012)) * 1
    long["yield"] = long["aid"] + long["ndvi"] + rng.normal(size=240)
    long.loc[5, "yield"] = np.nan
    wide = long.pivot(index="farm", columns="year")
    spelled = dict(zip(("yield", "aid", "ndvi"), PATTERNS, strict=True))
    wide.columns = [spelled[name].format(year=year) for name, year in wide.columns]
    return long, wide.reset_index()


def load(text=None, formula="y ~ d", given=None, **data):
    if text:
        Path(data.setdefault("table", "t.csv")).write_text(text)
    study = {"studyspec": 1, "name": "s", "data": data, "analyses": {"main": {"formula": formula}}}
    return load_sample(make_plan(ss.Study.model_validate(study)), given).table


@pytest.mark.parametrize("form", ["frame", "csv", "xlsx", "parquet", "joined"])
def test_the_estimate_is_that_of_the_long_table(form):
    long, wide = farms()
    expected = ss.fit(FORMULA, long, unit="farm", time="year")["main"]
    data = wide.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    keys = {"unit": "farm", "reshape": PATTERNS}
    if form == "joined":
        data.to_csv("wide.csv", index=False)
        join = {"table": "wide.csv", "by": ["farm", "year"], "reshape": PATTERNS}
        data, keys = long[["farm", "year"]], {"unit": "farm", "time": "year", "join": [join]}
    elif form != "frame":
        getattr(data, f"to_{form}".replace("xlsx", "excel"))(data := f"wide.{form}", index=False)
    result = ss.fit(FORMULA, data, **keys)
    assert (result["main"].estimate, *result["main"].confint()) == pytest.approx(
        (expected.estimate, *expected.confint()), rel=1e-9
    )
    assert len(result.units) == 240


def test_other_columns_stay_and_rows_are_the_units():
    text = "d,y_2011,y_2010,y_mean,y_2010_sd\n1,2,1,1.5,7\n0,,,,8\n"
    table = load(text, "y ~ d + y_2010", reshape="y_{year}")
    expected = {"d": [1, 1, 0, 0], "y_2010": [1, 1, None, None], "y_mean": [1.5, 1.5, None, None]}
    expected |= {"y_2010_sd": [7, 7, 8, 8], "row_number": [1, 1, 2, 2], "year": [2010, 2011] * 2}
    pd.testing.assert_frame_equal(table, pd.DataFrame({**expected, "y": [1, 2, None, None]}))


@pytest.mark.parametrize(
    ("headings", "pattern", "periods"),
    [
        (["y10", "y9"], "y{t}", [9, 10]),
        (["y_post", "Y_pre"], "y_{t}", ["pre", "post"]),
        (["2011_01_y", "2010_12_y"], "{t}_y", ["2010-12", "2011-01"]),
        (["2010_01_17_y", "2010_01_01_y"], "{t}_y", list(pd.to_datetime(["2010-01-01", "2010-01-17"]))),
        (["y2011Q1", "y2010Q4"], "y{t}", ["2010Q4", "2011Q1"]),
        (["y_apr2010", "y_mar2010"], "y_{t}", ["mar2010", "apr2010"]),
        (["2011 [YR2011]", "2010 [YR2010]"], "{t} [YR{t}]", [2010, 2011]),
        (
            list(pd.to_datetime(["2010-02-01", "2010-01-01"])),
            "{t}",
            [pd.Timestamp(2010, m, 1) for m in (1, 2)],
        ),
    ],
)
def test_periods_in_the_names(headings, pattern, periods):
    pd.DataFrame([[1, 20, 10]], columns=["d", *headings]).to_excel("t.xlsx", index=False)
    table = load(table="t.xlsx", reshape={"y": pattern})
    assert (list(table["t"]), list(table["y"])) == (periods, [10, 20])


def test_rows_are_the_units_under_a_time_that_is_derived():
    table = load("d,y1,y2\n1,5,6\n0,7,8\n", reshape="y{t}", time="year", derive={"year": "2000 + t"})
    assert table[["row_number", "year"]].to_numpy().tolist() == [[1, 2001], [1, 2002], [2, 2001], [2, 2002]]


def test_a_world_bank_file_with_several_indicators(tmp_path):
    (tmp_path / "wdi.csv").write_text(
        '\ufeff"Data Source","World Development Indicators",\n\n"Last Updated Date","2024-01-01",\n\n'
        '"Country Name","iso","Indicator Name","series","2009","2010","2011",\n'
        '"Kenya","KEN","A","GDP","","1.5","..",\n"Kenya","KEN","B","POP","","40","41",\n'
        '"Uganda","UGA","A","GDP","","..","2.5",\n"Uganda","UGA","B","POP","","30","31",\n'
    )
    wdi = {"table": "wdi.csv", "by": ["iso", "year"], "missing": ".."}
    joins = [
        wdi | {"reshape": {name: "{year}"}, "where": f'series == "{name.upper()}"', "columns": name}
        for name in ("gdp", "pop")
    ]
    text = "iso,year\nUGA,2011\nKEN,2011\nKEN,2010\n"
    table = load(text, "gdp ~ pop", join=joins).sort_index()
    np.testing.assert_array_equal(table[["gdp", "pop"]], [[2.5, 31], [np.nan, 41], [1.5, 40]])
    with pytest.raises(ss.StudyError, match=r"(?s)row 2 .* repeats `iso` KEN.*`where`"):
        load(text, join=[joins[0] | {"where": None}])


def test_gaps_values_and_codes():
    text = "d,y_1,y_2,x_2,ok_1,ok_2\n1,-9,99,..,yes,1\n0,99,-9,3,no,0\n"
    reshape = {"columns": ["y_{t}", "x_{t}", "ok_{t}", "later_{t}"], "balanced": False}
    table = load(text, reshape=reshape, missing={"y_1": -9, "y_2": 99, "x": ".."})
    np.testing.assert_array_equal(
        table[["y", "x", "ok"]].T, [[np.nan, np.nan, 99, -9], [np.nan, np.nan, np.nan, 3], [1, 1, 0, 0]]
    )
    table = load(
        "d,y_maize,y_beans,y_total\n1,2,3,5\n", reshape={"columns": "y_{crop}", "values": ["maize", "beans"]}
    )
    assert table.sort_index().to_dict("list") == {
        "d": [1, 1],
        "y_total": [5, 5],
        "crop": ["beans", "maize"],
        "y": [3, 2],
    }


def test_types_that_differ_between_waves():
    single = np.array([0.2, 0.3], np.float32)
    frame = pd.DataFrame({"y1": single, "y2": [0.2, 0.3], "d1": [True, False], "d2": None})
    frame = frame.assign(crop1=["maize", None], crop2=np.nan, day1=pd.Timestamp(2010, 1, 1), day2=None)
    frame = geopandas.GeoDataFrame(frame, geometry=geopandas.points_from_xy([30, 31], [1, 2]), crs=4326)
    table = load(given=frame, reshape=["y{t}", "d{t}", "crop{t}", "day{t}"])
    np.testing.assert_array_equal(table[["y", "d"]].T, [[0.2, 0.2, 0.3, 0.3], [1, np.nan, 0, np.nan]])
    assert table["crop"].count() == 1 and list(table["day"].dt.year.fillna(0)) == [2010, 0, 2010, 0]


def test_value_labels_of_waves():
    frame = pd.DataFrame({"d1": [1, 2], "d2": [2, 2], "y1": [5, 996], "y2": [6, 7]})
    labels = {"d1": {1: "Yes", 2: "No"}, "d2": {1: "yes", 2: "no"}}
    frame.to_stata("t.dta", write_index=False, value_labels=labels)
    table = load(table="t.dta", reshape=["y{t}", "d{t}"], derive={"number": "d * 1", "code": "d == 2"})
    assert (list(table["number"]), list(table["code"])) == ([1, 0, 0, 0], [False, True, True, True])
    frame.to_stata("t.dta", write_index=False, value_labels=labels | {"d2": {1: "No", 2: "Yes"}})
    with pytest.raises(ss.StudyError, match="`d1` has 1 for `Yes`, but `d2` has 1 for `No`"):
        load(table="t.dta", reshape=["y{t}", "d{t}"])


@pytest.mark.parametrize(
    ("header", "reshape", "said"),
    [
        ("y2010,y2011,x2010", ["y{t}", "x{t}"], r"(?s)no column `x{t}` for `t` 2011.*balanced: false"),
        ("y1,y11,y12", ["y{t}", "y1{t}"], "`y11` fits both"),
        ("y1,y01,y2", "y{t}", "`y01` and `y1` are both `y` for `t` 1"),
        ("y2010,y2011,y30", "y{t}", "do not write their `t` in the same way"),
        ("y2010,y2011,y2011.1", "y{t}", "do not write their `t` in the same way"),
        ("y2010,y2011,y2012b", "y{t}", "`y2012b` may or may not"),
        ("y2010,y2011,y201O", "y{t}", "`y201O` may or may not"),
        ("2010,2011,2012 (est.)", {"y": "{t}"}, r"`2012 \(est.\)` may or may not"),
        ("y_pre,y_post,y_followup", "y_{t}", "`y_followup` may or may not"),
        ("y,y2010,y2011", "y{t}", "makes a column `y`, which t.csv already has"),
        ("t,y2010,y2011", "y{t}", "makes a column `t`"),
        ("d,y_2010,y_2011", "yy_{t}", "Did you mean `y_{t}`"),
        ("d,y_maize,y_rice", "y_{t}", r"values: \[maize, rice\]"),
        ("d,y1,y2", {"columns": "y{t}", "values": [1, 2, 3]}, "for `t` 3"),
    ],
)
def test_names_that_are_refused(header, reshape, said):
    with pytest.raises(ss.StudyError, match=said):
        load(f"{header}\n1,2,3\n", reshape=reshape)


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("a,1,2\nb,1,2\na,3,4", "row 3 repeats `id` a"),
        ("a,1,2\n,1,2", "`id` is empty in row 2"),
        ("a,1,2\nb,1,2\nc,3,..", r"`y2` holds `\.\.` in row 3"),
        ("a,1,2010-01-01", "`y2` holds dates, but `y1` does not"),
    ],
)
def test_faults_are_named_by_the_rows_of_the_file(rows, said):
    with pytest.raises(ss.StudyError, match=said):
        load(f"id,y1,y2\n{rows}\n", unit="id", reshape="y{t}")


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("yield", "has no braces"),
        ("{gdp: {year}}", "Put it in quotes"),
        ("'{year}'", "a name of its own"),
        ("['y{year}', 'x{wave}']", "both `wave` and `year`"),
        ("{year: 'y{year}'}", "names both"),
        ("{columns: 'y{t}', balance: false}", "Did you mean `balanced`"),
    ],
)
def test_keys_that_are_refused(written, said):
    with pytest.raises(ss.StudyError, match=said):
        ss.fit("y ~ d", farms()[1], reshape=yaml.safe_load(written))


def test_a_missing_column_points_to_the_key():
    long, wide = farms()

    def suggested(*given, **keys):
        with pytest.raises(ss.StudyError) as error:
            ss.fit(*given, **keys)
        return yaml.safe_load(error.value.findings[0].hint.split("`")[-4])

    keys = suggested(FORMULA, wide, unit="farm", time="year")
    assert sorted(keys["reshape"].values()) == sorted(PATTERNS)
    assert ss.fit(FORMULA, wide, unit="farm", time="year", **keys)["main"].estimate == pytest.approx(
        1, abs=0.5
    )
    assert suggested("yield ~ aid2012", wide) == {"reshape": {"yield": "yield_{year}"}}
    long.pivot(index="farm", columns="year", values="ndvi").to_csv("bare.csv")
    join = [{"table": "bare.csv", "by": ["farm", "year"]}]
    assert suggested("yield ~ aid", long, join=join) == {"reshape": {"value": "{year}"}}


def test_the_lock_and_the_package(tmp_path, cli):
    def write(reshape, table):
        data = {"table": "wide.csv", "unit": "farm", "reshape": reshape}
        study = {"studyspec": 1, "name": "s", "data": data, "analyses": {"main": {"formula": FORMULA}}}
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
        table.to_csv("wide.csv", index=False)

    def deviations():
        return [each.message for each in ss.check("study.yaml") if each.check == "deviation"]

    wide = farms()[1]
    write(PATTERNS, wide.loc[:, ~wide.columns.str.contains("2013")])
    assert cli("register", "study.yaml")[0] == 0
    write({"NDVI": "{year}_NDVI", "yield": "yield_{year}", "aid": "aid{year}"}, wide)
    assert deviations() == []
    write(PATTERNS, wide.assign(yield_2011=wide["yield_2011"] + 1))
    assert "other values in `yield`" in deviations()[0]
    write({"columns": PATTERNS, "values": [2011, 2012, 2013]}, wide)
    assert any("`data.reshape.values`" in message for message in deviations())
    write(PATTERNS, wide)
    assert cli("run", "study.yaml")[0] == 0
    assert json.loads((tmp_path / "results/results.json").read_text())["sample"]["rows"] == 240
    assert cli("package", "results", "--out", "package.zip")[0] == 0
    shutil.unpack_archive("package.zip", "there")
    assert cli("verify", next(Path("there").rglob("results")))[0] == 0
