import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import geopandas
import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.data.load import load_sample
from studyspec.pipeline.plan import make_plan

CLEAN = """id,año,aid,net worth,start
007,2010,1,1234.5,2011-03-15
007,2011,0,-0.25,2011-03-15
012,2010,1,,2012-01-02
012,2011,0,3,2012-01-02
"""


def load(folder, **data):
    study = {
        "studyspec": 1,
        "name": "s",
        "data": data,
        "analyses": {"main": {"formula": "`net worth` ~ aid"}},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return load_sample(make_plan(ss.Study.model_validate(study)))


def read(tmp_path, text, encode="utf-8", **keys):
    (tmp_path / "my [1] table.csv").write_bytes(text.encode(encode))
    return load(tmp_path, table="my [1] table.csv", **{"unit": "id", "time": "año", **keys}).table


def test_the_clean_table(tmp_path):
    table = read(tmp_path, CLEAN)
    assert list(table["id"]) == ["007", "007", "012", "012"]
    np.testing.assert_array_equal(table["net worth"], [1234.5, -0.25, np.nan, 3])
    assert table["start"].iloc[2] == pd.Timestamp(2012, 1, 2)


SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "continental thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Village survey\nCollected in 2012\n\n" + CLEAN,
    "padded title": "Village survey,,,,\n,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n012,2010", "\n\n,,,,\n012,2010") + ",,,,\n\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("id,año,aid,net worth", "ID,AÑO,Aid,Net Worth"),
    "decomposed accent": CLEAN.replace("ñ", "n\u0303"),
    "day first": CLEAN.replace("2011-03-15", "15/03/2011").replace("2012-01-02", "02/01/2012"),
    "month first": CLEAN.replace("2011-03-15", "3/15/2011").replace("2012-01-02", "1/2/2012"),
    "month names": CLEAN.replace("2011-03-15", "15 Mar 2011").replace("2012-01-02", '"January 2, 2012"'),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_table(how, tmp_path):
    pd.testing.assert_frame_equal(read(tmp_path, SAVED[how]), read(tmp_path, CLEAN))


AMBIGUOUS_DATES = CLEAN.replace("2010,", "01/02/2010,").replace("2011,", "02/01/2010,")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (CLEAN.replace("1234.5", '"1,234"').replace("-0.25", "2"), 'add `decimal: "."`'),
        (AMBIGUOUS_DATES, "dates: day-first"),
        (CLEAN.replace("012,2010", "012,2010,extra"), "line 4 of"),
        (CLEAN.replace("0,3,2012-01-02", "0,3,2012-01-02,x"), "line 5 of"),
        (CLEAN.replace(",3,2012-01-02", ""), "line 5 of"),
        (CLEAN.replace("012,2011", "012,2010"), "row 4 repeats `id` 012 and `año` 2010 of row 3"),
        (CLEAN.replace("012,2011", ",2011"), "`id` is empty in row 4"),
        (CLEAN.replace("start", "aid"), "two columns named `aid`"),
        (CLEAN.partition("\n")[0], "no rows"),
        (CLEAN + "Total,,2,1237.25,\n", "is a total"),
        ("\n", "empty"),
    ],
)
def test_what_cannot_be_known_is_asked(text, said, tmp_path):
    with pytest.raises(ss.StudyError) as caught:
        read(tmp_path, text)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    ("last", "expected"), [("007", "007"), ("2.5", 2.5), ('"2,5"', 2.5), ("n.d.", "n.d.")]
)
def test_a_column_is_typed_by_all_its_rows(last, expected, tmp_path):
    text = "a,b\n" + "1,12\n" * 3000 + f"1,{last}\n"
    assert read(tmp_path, text, unit=None, time=None).sort_index()["b"].iloc[-1] == expected


def test_semicolons_are_found_where_every_cell_has_a_decimal_comma(tmp_path):
    table = read(tmp_path, "a;b\n1,5;2,5\n3,5;4,5\n", unit=None, time=None)
    assert table.to_dict("list") == {"a": [1.5, 3.5], "b": [2.5, 4.5]}


@pytest.mark.parametrize("rows", [3, 70_000])
def test_no_row_is_lost_to_an_open_quote_or_a_short_line(rows, tmp_path):
    top = "a,b\n" + "1,x\n" * rows
    with pytest.raises(ss.StudyError, match="a quote that is never closed"):
        read(tmp_path, top + '2,"x\n3,x\n', unit=None, time=None)
    with pytest.raises(ss.StudyError, match=f"line {rows + 2} of"):
        read(tmp_path, top + "2\n3,x\n", unit=None, time=None)


def test_a_missing_code_holds_for_every_spelling_and_for_a_data_frame(tmp_path):
    table = pd.DataFrame({"y": [1, 2, 4, 3, 7, 5, 6, 9, -999.0], "d": [0, 1] * 4 + [1]})
    table.to_csv(tmp_path / "t.csv", index=False)
    expected = ss.fit("y ~ d", table[:8]).tidy()
    for data in (table, tmp_path / "t.csv"):
        pd.testing.assert_frame_equal(ss.fit("y ~ d", data, missing="-999").tidy(), expected)
    assert table["y"].iloc[-1] == -999


def test_dates_that_are_kept_as_text_are_not_compared_by_the_alphabet():
    days = ["01/02/2010", "02/01/2012", "03/01/2012"] * 4
    table = pd.DataFrame({"y": np.arange(12.0) ** 2, "d": [0, 1] * 6, "day": days})
    with pytest.raises(ss.StudyError, match="dates: day-first"):
        ss.fit("y ~ d", table, where='day > "2011-01-01"')
    assert ss.fit("y ~ d", table, where='day > "2011-01-01"', dates="day-first").tidy()["n"][0] == 8


def test_a_join_matches_accents_however_they_are_stored(tmp_path):
    (tmp_path / "a.csv").write_text("place,x\nCôte,1\nSão,2\n", encoding="utf-8")
    (tmp_path / "b.csv").write_text("place,z\nCo\u0302te,10\nSão,20\n", encoding="utf-8")
    sample = load(tmp_path, table="a.csv", join=[{"table": "b.csv", "by": "place"}], unit="place")
    assert list(sample.table["z"]) == [10, 20]


def test_the_named_key_settles_it(tmp_path):
    assert read(tmp_path, AMBIGUOUS_DATES, dates="day-first")["año"].iloc[0] == pd.Timestamp(2010, 1, 2)
    thousands = CLEAN.replace("1234.5", '"1,234"').replace("-0.25", "2")
    assert read(tmp_path, thousands, decimal=".")["net worth"].iloc[0] == 1234
    with pytest.raises(ss.StudyError, match="encoding: cp1252"):
        read(tmp_path, CLEAN, "cp1252")
    pd.testing.assert_frame_equal(read(tmp_path, CLEAN, "cp1252", encoding="cp1252"), read(tmp_path, CLEAN))


@pytest.mark.parametrize(
    "periods", [["pre", "post"], ["wave 2", "wave 10"], ["2009Q4", "2010Q1"], ["12/2009", "01/2010"]]
)
def test_text_periods_are_in_the_order_of_time(periods, tmp_path):
    text = CLEAN.replace(",2010,", f",{periods[0]},").replace(",2011,", f",{periods[1]},")
    assert list(read(tmp_path, text)["año"]) == periods * 2


@pytest.mark.parametrize("suffix", ["parquet", "dta", "xlsx", "gpkg", "geojson", "shp"])
def test_formats(suffix, tmp_path):
    table = pd.DataFrame({"id": ["01", "02", "03"], "y": [0.5, np.nan, 2], "x": [500e3, 501e3, 502e3]})
    path = tmp_path / f"t.{suffix}"
    if writer := {"parquet": table.to_parquet, "dta": table.to_stata, "xlsx": table.to_excel}.get(suffix):
        writer(path)
    else:
        geopandas.GeoDataFrame(
            table, geometry=geopandas.points_from_xy(table["x"], [0, 0, 0]), crs=32636
        ).to_file(path)
    sample = load(tmp_path, table=path.name, unit="id")
    assert list(sample.table["id"]) == ["01", "02", "03"]
    np.testing.assert_array_equal(sample.table["y"], table["y"])
    if not writer:
        np.testing.assert_allclose(sample.places.lonlat[0], [33, 0], atol=1e-6)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(ss.StudyError, match=path.name):
        load(tmp_path, table=path.name)


def test_what_a_data_frame_may_hold(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.normal(size=40), "d": [0, 1] * 20, "id": [*range(39), "last"]})
    table["day"], table["embedding"] = pd.date_range("2010", periods=40, tz="Asia/Tokyo"), [np.ones(2)] * 40
    table["office"] = geopandas.points_from_xy([0] * 40, [50] * 40, crs=4326)
    table = geopandas.GeoDataFrame(table, geometry=geopandas.points_from_xy(*rng.random((2, 40))), crs=4326)
    result = ss.fit("y ~ d", table, unit="id", where='day >= "2010-01-03"', dependence="independent")
    assert result.tidy()["n"][0] == 38 and result._fits.data.sample.places.lonlat.max() < 1
    result.save(tmp_path)
    with pytest.raises(ss.StudyError, match="`embedding` holds a list"):
        ss.fit("y ~ d + embedding", table)


def test_stata_value_labels_give_the_labelled_result(tmp_path):
    rng = np.random.default_rng(0)
    coded = pd.DataFrame(
        {"y": rng.normal(size=90), "aid": rng.integers(1, 3, 90), "zone": rng.integers(1, 4, 90)}
    )
    labels = {"aid": {1: "Yes", 2: "No"}, "zone": {1: "north", 2: "south", 3: "east"}}
    coded.to_stata(tmp_path / "t.dta", value_labels=labels, write_index=False)
    plain = coded.assign(aid=2 - coded["aid"])
    found, expected = ss.fit("y ~ aid + zone", tmp_path / "t.dta"), ss.fit("y ~ aid + C(zone)", plain)
    pd.testing.assert_frame_equal(found.tidy(), expected.tidy())


@pytest.fixture
def tables(tmp_path):
    (tmp_path / "a.csv").write_text("key,x\n007_2010,1\n008_2010,2\n009_2011,3\n")
    (tmp_path / "b.csv").write_text("id,z,x\n9,30,0\n7,10,0\n11,50,0\n")
    return {"table": "a.csv", "split": {"key": {"at": "_", "into": ["id", "year"]}}, "unit": "id"}


def test_join_split_and_derive(tables, tmp_path):
    join = {"table": "b.csv", "by": "id", "prefix": "b_"}
    sample = load(tmp_path, **tables, join=[join], derive={"twice": "2 * total", "total": "x + b_z + year"})
    np.testing.assert_array_equal(sample.table["twice"], [4042, np.nan, 4088])
    assert [(count.matched, count.unmatched, count.unused) for count in sample.joins] == [(2, 1, 1)]


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ("id,x\n7,5\n", "with different values"),
        ("id,z\n7,1\n7,2\n", "row 2 repeats the key `7`"),
        ("id,z\n1,1\n", "no row matches"),
    ],
)
def test_a_join_never_guesses(other, said, tables, tmp_path):
    (tmp_path / "b.csv").write_text(other)
    with pytest.raises(ss.StudyError, match=said):
        load(tmp_path, **tables, join=[{"table": "b.csv", "by": "id"}])


@pytest.fixture
def served(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/t.csv").write_text(CLEAN, encoding="utf-8")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_pinned_sources(served, tmp_path, monkeypatch):
    digest = hashlib.sha256(CLEAN.encode()).hexdigest()
    monkeypatch.setenv("STUDYSPEC_DATA", str(tmp_path))
    assert len(load(tmp_path, table={"url": f"{served}/absent.csv", "sha256": digest})) == 4
    monkeypatch.delenv("STUDYSPEC_DATA")
    with pytest.raises(ss.StudyspecError, match="404"):
        load(tmp_path, table={"url": f"{served}/absent.csv", "sha256": digest})
    with pytest.raises(ss.StudyError, match="SHA-256"):
        load(tmp_path, table={"url": f"{served}/t.csv", "sha256": "0" * 64})
    assert load(tmp_path, table={"url": f"{served}/t.csv", "sha256": digest}).inputs[0].sha256 == digest


def test_split_replaces_no_other_column(tmp_path):
    keys = {"split": {"key": {"at": "_", "into": ["id", "año"]}}}
    assert list(read(tmp_path, "key,año\na_2010,2010\n", **keys)["id"]) == ["a"]
    with pytest.raises(ss.StudyError, match="would replace the column `año`"):
        read(tmp_path, "key,año\na_2010,2011\n", **keys)
