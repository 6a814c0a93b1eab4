"""Input that can be read in two ways gives the value that was meant, or an error that says what to write."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import studyspec as ss
from studyspec.checks.data.suspect_coordinates import on_sample
from studyspec.data.dates import as_dates
from studyspec.data.evaluate import on_rows
from studyspec.data.load import load_sample
from studyspec.data.value_labels import labelled
from studyspec.pipeline.plan import make_plan
from studyspec.pipeline.study import Study
from studyspec.spec.expression import parse_expression
from studyspec.spec.validation import validate
from studyspec.spec.yaml_file import Source
from tests.data.test_vectors import layer, measured, points
from tests.imagery.rasters import prepare


def value(text, table):
    return on_rows(parse_expression(text), table).tolist()


def loaded(folder, given=None, nodes=None, **data):
    if given is not None and "x" in given:
        data["location"] = {"x": "x", "y": "y"}
    study = validate(Study, {"studyspec": 1, "name": "test", "data": data, "nodes": nodes or {}})
    return load_sample(make_plan(study.located(Source(None, folder))), given, ordered=False)


def answers(yes, no):
    columns = {"a": [yes, yes, no, no], "b": [yes, no, yes, no]}
    made = {name: labelled(pd.Series(codes), {yes: "Yes", no: "No"}) for name, codes in columns.items()}
    return pd.DataFrame(made).assign(x=[10, 20, 30, 40])


@pytest.mark.parametrize(
    ("yes", "no", "texts"),
    [
        (1, 2, ["2 - a", "a - 1", "100 * (2 - a)", "-a + 2", "abs(a - 2)", "3 - a", "a - 1.5", "3 - 2 * a"]),
        (1, 2, ["4 - a - b", "x + 2 - a", "coalesce(a, 2)", "ifelse(x > 10, a, 2)", "min(a, b) == 1"]),
        (1, 2, ["a + b < 4", "a // 2", "coalesce(a, b) == 2"]),
        (2, 1, ["a - 1", "2 - a", "a % 2", "coalesce(a, 1)", "a + b == 2"]),
        (1, 5, ["(5 - a) / 4", "(a - 1) / 4"]),
        (1, -1, ["(a + 1) / 2", "(1 - a) / 2"]),
    ],
)
def test_arithmetic_that_is_written_for_the_codes(yes, no, texts):
    for text in texts:
        with pytest.raises(ss.StudyError, match=rf'(?s)`a` is {yes} for `Yes`.*\(a == "Yes"\)'):
            value(text, answers(yes, no))


@pytest.mark.parametrize(("yes", "no"), [(1, 2), (2, 1), (1, 0)])
def test_arithmetic_that_is_written_for_one_and_zero(yes, no):
    plain = pd.DataFrame({"a": [1, 1, 0, 0], "b": [1, 0, 1, 0], "x": [10, 20, 30, 40]})
    texts = ["1 - a", "100 * a", "x * a + 5", "a + b", "a + b >= 1", "2 * a - 1", "a - 0.5", "log(1 + a + b)"]
    for text in (*texts, "a & !b", "coalesce(a, 0)", "ifelse(a, 2, 1)", "2 - a - b", "x * (1 - a)"):
        assert value(text, answers(yes, no)) == value(text, plain), text
    for text in ('2 - (a == "Yes")', f"2 - (a == {yes})"):
        assert value(text, answers(yes, no)) == [1, 1, 2, 2]


def test_codes_in_a_formula_and_behind_a_lag(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.integers(1, 3, 90), "d": rng.integers(0, 2, 90), "y": rng.normal(size=90)})
    table = table.assign(id=np.arange(90) // 3, t=np.arange(90) % 3)
    table.to_stata(path := tmp_path / "t.dta", write_index=False, value_labels={"a": {1: "Yes", 2: "No"}})
    for formula in ("I(2 - a) ~ d", "y ~ I(2 - lag(a))", "y ~ lag(2 - a)", "y ~ I(lag(a) == 2)"):
        with pytest.raises(ss.StudyError, match="is not clear"):
            ss.fit(formula, path, unit="id", time="t")
    shares = (2 - table["a"]).groupby(table["d"]).mean()
    assert ss.fit('I(a == "Yes") ~ d', path)["main"].estimate == pytest.approx(shares[1] - shares[0])


@pytest.mark.parametrize(
    "written", ["%d/%m/%y", "%m.%d.%y %H:%M", "%d-%b-%y", "%d%b%y", "%d%b%Y", "%d%b%Y %H:%M:%S", "%B %d, %y"]
)
@pytest.mark.parametrize(("first", "latest"), [(1969, None), (1926, 2025), (1990, 2089)])
def test_years_of_two_digits_and_named_months(written, first, latest):
    days = pd.Series(pd.to_datetime([f"{year}-04-25" for year in range(first, (latest or 2029) + 1)]))
    assert as_dates(days.dt.strftime(written).str.lower(), None, latest).tolist() == days.tolist()


@pytest.mark.parametrize("cells", [["13/06/11", "25/04/62"], ["13-Jun-11", "25-Apr-62"]])
@pytest.mark.parametrize("suffix", ["csv", "dta", "parquet"])
def test_a_century_that_is_not_clear(tmp_path, cells, suffix):
    table, name = pd.DataFrame({"id": [1, 2], "made": cells}), f"t.{suffix}"
    getattr(table, f"to_{suffix.replace('dta', 'stata')}")(tmp_path / name)
    keys = {"table": name, "derive": {"born": "year(made)"}}
    with pytest.raises(ss.StudyError, match=rf"(?s)`{cells[1]}` in row 2, whose century.*latest_year"):
        loaded(tmp_path, **keys)
    assert loaded(tmp_path, **keys, latest_year=2025).table["born"].tolist() == [2011, 1962]
    assert loaded(tmp_path, **keys, latest_year=2070).table["born"].tolist() == [2011, 2062]
    assert loaded(tmp_path, table=name).table["made"].tolist() == cells


@pytest.mark.parametrize("name", ["p.shp", "p.geojson"])
def test_a_park_of_1962_exists_in_2010(tmp_path, name):
    parks = [shapely.box(0, 0, 1, 1), shapely.box(2, 0, 3, 1)]
    gpd.GeoDataFrame({"made": ["25/04/62", "13/06/11"]}, geometry=parks, crs=4326).to_file(tmp_path / name)
    table, panel = points((0.5, 0.5), (2.5, 0.5)), {"years": [2010, 2011]}
    vector = {"table": name, "date": "made"}
    with pytest.raises(ss.StudyError, match="century is not clear"):
        loaded(tmp_path, table, {"v": {"vector": vector}}, **panel)
    sample = loaded(tmp_path, table, {"v": {"vector": vector | {"latest_year": 2025}}}, **panel)
    assert sample.table["v"].tolist() == [1, 1, 0, 1]


def test_the_latest_year_holds_for_the_shapes_that_where_keeps(tmp_path):
    layer(tmp_path, shapely.box(0, 0, 1, 1), shapely.box(2, 0, 3, 1), made=["31/05/26", "unknown"], id=[1, 2])
    _, dates = measured(tmp_path, points((0.5, 0.5)), date="made", where="id == 1", latest_year=2020)
    assert dates.first.astype(str).tolist() == ["1926-05-31"]


def test_the_year_of_a_date_that_is_a_number():
    table = pd.DataFrame({"b": [20100311, 201112, 2012, np.nan], "serial": 42040, "other": 11032010})
    np.testing.assert_array_equal(value("year(b)", table), [2010, 2011, 2012, np.nan])
    for text, said in {
        "year(serial)": "excel_date",
        "year(other)": "its year first",
        'b > "2010-01-01"': "without quotes",
    }.items():
        with pytest.raises(ss.StudyError, match=said):
            value(text, table)


def test_polygons_beside_coordinates(tmp_path):
    units = gpd.GeoDataFrame(points((0.5, 0.5), id=1), geometry=[shapely.box(0, 0, 1, 1)], crs=4326)
    layer(tmp_path, shapely.Point(0.1, 0.1), shapely.Point(0.9, 0.9))
    count = {"measure": "count", "buffer": "1 km"}
    with pytest.raises(ss.StudyError, match=r"(?s)where `v` is measured.*geometry: ignored"):
        measured(tmp_path, units, **count)
    at_points = {"location": {"x": "x", "y": "y", "geometry": "ignored"}}
    assert measured(tmp_path, units, at_points, **count)[0] == [0]
    assert measured(tmp_path, units.drop(columns="x"), **count)[0] == [2]
    assert measured(tmp_path, units, measure="distance")[0] == pytest.approx([62_760], rel=1e-3)
    for shapes in (units, units.set_geometry([shapely.MultiPoint([(0, 0), (1, 1)])])):
        with pytest.raises(ss.StudyError, match="where `v` is measured"):
            prepare(tmp_path, shapes, {})
    for table, entry in ((units, {"patch": "1 km"}), (units.set_geometry([shapely.Point(0, 0)]), {})):
        assert prepare(tmp_path, table, entry)[1].places.xy.tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(("ours", "theirs"), [("f4", "i4"), ("i4", "f4"), ("f4", "f4")])
def test_keys_that_single_precision_has_rounded(tmp_path, ours, theirs):
    def joined(keys, rows=3):
        other = pd.DataFrame({"id": np.array(keys, theirs), "z": [1, 2, 7]})
        other[-rows:].to_stata(tmp_path / "b.dta", write_index=False)
        table = pd.DataFrame({"id": np.array(keys, ours)})
        return loaded(tmp_path, table, join=[{"table": "b.dta", "by": "id"}]).table["z"].fillna(0).tolist()

    for rows in (1, 3):
        with pytest.raises(ss.StudyError, match="`id` holds identifiers too long for its type"):
            joined([101010101, 101010102, 101010104], rows)
    assert joined([101010000, 101020000, 101030000]) == [1, 2, 7]
    assert joined([16777213, 16777214, 16777215], 2) == [0, 2, 7]


def test_units_that_single_precision_has_merged(tmp_path):
    with pytest.raises(ss.StudyError, match="too long for its type"):
        loaded(tmp_path, pd.DataFrame({"id": np.array([101010101, 101010102], "f4")}), unit="id")


def suspicions(folder, centre, **vector):
    table = points(*(centre + np.random.default_rng(0).uniform(-0.5, 0.5, (200, 2))))
    nodes = {"v": {"vector": {"table": "layer.gpkg", "measure": "distance", **vector}}}
    return [
        (each.node, each.message) for each in on_sample(*prepare(folder, table, None, nodes, "EPSG:4326"))
    ]


@pytest.mark.parametrize(
    ("centre", "shape", "swapped"),
    [
        ((30.5, 0.5), shapely.Point(0.5, 30.5), True),
        ((-72, -13), shapely.box(-14, -73, -12, -71), True),
        ((30.5, 0.5), shapely.LineString([(0, 30), (2, 33)]), True),
        ((30.5, 0.5), shapely.Point(30.5, 0.5), False),
        ((30.5, 0.5), shapely.Point(39.7, -4), False),  # a port
        ((30.5, 0.5), shapely.Point(-0.1, 51.5), False),  # a far capital
        ((30.5, 0.5), shapely.box(-15, 15, 35, 33), False),  # the Sahara
        ((8, 8.2), shapely.Point(8.2, 8), False),
        ((179, -17), shapely.Point(-179, -17), False),
    ],
)
def test_a_layer_with_swapped_axes(tmp_path, centre, shape, swapped):
    layer(tmp_path, shape)
    said = ("v", "the layer of `v` lies far from the units, but near them with x and y swapped")
    assert suspicions(tmp_path, centre) == ([said] if swapped else [])


def test_swapped_columns_of_a_layer(tmp_path):
    (tmp_path / "m.csv").write_text("lon,lat\n8.1,8.2\n")
    assert (
        "look swapped" in suspicions(tmp_path, (8, 8), table="m.csv", location={"x": "lat", "y": "lon"})[0][1]
    )
    for x, y, count in (("e", "n", 0), ("n", "e", 1)):
        (tmp_path / "m.csv").write_text("e,n\n500000,2210000\n")
        location = {"x": x, "y": y, "crs": 32636}
        assert len(suspicions(tmp_path, (33, 20), table="m.csv", location=location)) == count
