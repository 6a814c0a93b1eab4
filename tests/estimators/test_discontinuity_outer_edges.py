"""A treated district whose outline has units across only a part of it. The parcels are simulated."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import studyspec as ss
from studyspec.data.borders import signed_distances
from studyspec.data.places import WGS84, Places
from studyspec.strategies.rd.one_sided import one_sided

KM, ALONE = 1 / 111.32, "no unit across the border"
WEST, EAST = shapely.box(0, 0, 6 * KM, 12 * KM), shapely.box(6 * KM, 0, 12 * KM, 12 * KM)


def run(folder, table, analysis=None, **vector):
    gpd.GeoDataFrame({"titled": [0, 1]}, geometry=[WEST, EAST], crs=4326).to_file(folder / "districts.gpkg")
    table.to_csv(folder / "parcels.csv", index=False)
    layer = {"table": str(folder / "districts.gpkg"), "where": "titled == 1"}
    study = ss.Study(
        studyspec=1,
        name="border",
        data={"table": str(folder / "parcels.csv"), "location": {"x": "lon", "y": "lat"}},
        nodes={
            "titled": {"vector": layer},
            "d": {"vector": layer | {"measure": "signed-distance", **vector}},
        },
        analyses={
            "main": {"formula": "built ~ titled", "strategy": "rd", "dependence": "independent"}
            | {"rd": {"running": "d"}, **(analysis or {})}
        },
    )
    return ss.run(study)


def parcels(low=0, high=12, size=3000):
    """Titling adds 0.1, and building rises smoothly to the east."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(low, high, (2, size))
    built = 0.015 * x + 0.1 * (x > 6) + rng.normal(0, 0.02, size)
    mapped = (x > 0) & (x < 12) & (y > 0) & (y < 12)
    return pd.DataFrame({"lon": x * KM, "lat": y * KM, "built": built, "mapped": mapped * 1})


@pytest.mark.parametrize("lacking", ["units", "outcomes", "where"])
def test_only_the_border_with_units_on_both_sides_counts(tmp_path, lacking):
    table = parcels() if lacking == "units" else parcels(-2, 14, 5000)
    if lacking == "outcomes":
        table["built"] = table.built.where(table.mapped == 1)
    keys = {"rd": {"running": "d", "along": 3}} | ({"where": "mapped == 1"} if lacking == "where" else {})
    result = run(tmp_path, table, keys)
    assert result["main"].estimate == pytest.approx(0.1, abs=0.008)
    stretches = result["main"].diagnostics["continuity"].along
    assert [each.estimate for each in stretches] == pytest.approx([0.1] * 3, abs=0.02)
    assert "sorting-at-cutoff" not in {finding.check for finding in result.findings}
    x, y = table.lon / KM, table.lat / KM
    alone, to_outer = (result.units.main_excluded == ALONE).fillna(False), np.minimum(12 - x, 6 - abs(y - 6))
    assert alone[(table.mapped == 1) & (to_outer < x - 6) & (x > 6.5)].all()
    assert not alone[(to_outer > x - 6) & (abs(y - 6) < 5)].any()


def test_across_measures_to_the_shared_border_alone(tmp_path):
    table = parcels(-2, 14)
    result = run(tmp_path, table, across="titled == 0")
    expected = ((table.lon / KM - 6) * 1000).where(table.mapped == 1)
    np.testing.assert_allclose(result.units.d, expected, atol=1.1)  # shapes within a metre adjoin
    assert result["main"].estimate == pytest.approx(0.1, abs=0.008)
    assert ALONE not in set(result.units.main_excluded)


def test_shapes_that_meet_at_a_corner_share_no_border():
    place = Places(np.zeros((1, 2)), np.zeros((1, 2)), WGS84)
    with pytest.raises(ss.StudyError, match="share no border"):
        signed_distances(place, np.array([shapely.box(0, 0, 1, 1)]), np.array([shapely.box(1, 1, 2, 2)]))


def left_out(km, shape, cutoff=0.0):
    found = signed_distances(Places(km * KM, km * KM, WGS84), np.array([shape]))
    return one_sided(km * KM, found[:, 1:3], found[:, 0], cutoff)


@pytest.mark.parametrize("world", ["even", "few", "grid", "town", "villages", "panel", "buffer"])
def test_a_park_with_units_all_round_loses_none(world):
    rng = np.random.default_rng(1)
    even = rng.uniform(0, 12, (2000, 2))
    km = {
        "few": even[:100],
        "grid": np.mgrid[0.1:12:0.25, 0.1:12:0.25].reshape(2, -1).T,
        "town": np.r_[even[:400], rng.normal([3, 6], 0.3, (1200, 2))],
        "villages": even[:60].repeat(30, axis=0) + rng.normal(0, 0.05, (1800, 2)),
        "panel": even[:200].repeat(30, axis=0),
    }.get(world, even)
    assert not left_out(km, shapely.box(3 * KM, 3 * KM, 9 * KM, 9 * KM), -1000 * (world == "buffer")).any()


def test_controls_around_a_park_with_no_units_go_too_whatever_the_order_of_the_rows():
    km = np.random.default_rng(2).uniform(0, 12, (4000, 2))
    sampled, empty = shapely.box(KM, KM, 5 * KM, 11 * KM), shapely.box(8 * KM, KM, 11 * KM, 11 * KM)
    km = km[~shapely.contains_xy(empty, *(km * KM).T)]
    alone = left_out(km, sampled | empty)
    assert alone[km[:, 0] > 7].all() and not alone[km[:, 0] < 6].any()
    np.testing.assert_array_equal(left_out(km[::-1], sampled | empty)[::-1], alone)


def test_a_dated_border_is_judged_in_each_period(tmp_path):
    """In 2010 a small park is titled, with parcels all round. In 2011 the whole east is."""
    park = shapely.box(7.5 * KM, 3 * KM, 10.5 * KM, 9 * KM)
    layer = {"table": str(tmp_path / "titled.gpkg"), "date": "since"}
    gpd.GeoDataFrame({"since": [2010, 2011]}, geometry=[park, EAST], crs=4326).to_file(layer["table"])
    panel = parcels(size=1500).reset_index().merge(pd.DataFrame({"year": [2010, 2011]}), how="cross")
    study = ss.Study(
        studyspec=1,
        name="border",
        data={"unit": "index", "time": "year", "location": {"x": "lon", "y": "lat"}},
        nodes={"titled": {"vector": layer}, "d": {"vector": layer | {"measure": "signed-distance"}}},
        analyses={"main": {"formula": "built ~ titled", "strategy": "rd", "rd": {"running": "d"}}},
    )
    alone = (ss.run(study, data=panel).units.main_excluded == ALONE).fillna(False)
    assert not alone[panel.year == 2010].any() and alone[(panel.year == 2011) & (panel.lon > 9.1 * KM)].all()
