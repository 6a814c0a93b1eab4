"""`auto` finds the groups that were treated whole in a column of the table."""

import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.stats.variance import spatial
from validation.spatial_worlds import degrees, scattered

LOCATION = {"location": {"x": "lon", "y": "lat"}}


def districts(seed, count=30):
    """Half are treated at random, and each has a shock of its own."""
    rng = np.random.default_rng(seed)
    places = scattered(900, rng)
    district = np.linalg.norm(places[:, None] - scattered(count, rng), axis=2).argmin(axis=1)
    table = pd.DataFrame(degrees(places), columns=["lon", "lat"]).assign(district=district)
    outcome = rng.normal(0, 0.5, count)[district] + rng.normal(size=900)
    return table.assign(d=(rng.permutation(count) < count // 2)[district] * 1, y=outcome)


def main(table, **keys):
    return ss.fit("y ~ d", table, **keys)["main"]


def width(found):
    return found.conf_high - found.conf_low


def test_districts_are_kept_whole_and_the_gain_is_listed():
    ratios = []
    for table in map(districts, range(8)):
        auto, blind = main(table, **LOCATION), main(table.drop(columns="district"), **LOCATION)
        listed = {each.rule: each.width_ratio for each in auto.adjustments}
        assert listed["level-of-assignment"] == pytest.approx(width(auto) / width(blind))
        assert auto.method.clusters_by == ("district",)
        ratios.append(width(auto) / width(main(table, dependence={"cluster": "district"})))
    assert 0.95 < np.median(ratios) < 1.15


def test_the_clustered_variance_counts_only_where_neighbours_were_treated_independently():
    def gain(table):
        listed = {each.rule: each.width_ratio for each in main(table, **LOCATION).adjustments}
        return listed.get("independent-groups", 1)

    tables = [districts(seed) for seed in range(8)]
    assert 0.8 < np.mean([gain(table) for table in tables]) < 0.98
    for table in tables:
        east = table.groupby("district").lon.transform("mean") - table.lon.mean()
        assert gain(table.assign(d=east, y=table.y + 2 * np.sin(2 * table.lat))) == 1


def test_the_clustered_and_the_spatial_variance_are_averaged_in_logs(monkeypatch):
    table = districts(0)
    found, clustered = main(table, **LOCATION), main(table, dependence={"cluster": "district"})
    monkeypatch.setattr(spatial, "_chance_of_independent_arms", lambda *_: 0.0)
    alone = main(table, **LOCATION)
    mixed, first, second = (np.log(each.std_error**2) for each in (found, clustered, alone))
    # The variance shows the probability of independence, and the degrees of freedom must follow from the same one.
    chance = (mixed - second) / (first - second)
    assert 0.1 < chance < 0.9
    noise = [2 / clustered.df + (first - mixed) ** 2, 2 / alone.df + (second - mixed) ** 2]
    assert found.df == pytest.approx(2 / np.dot([chance, 1 - chance], noise))
    listed = {each.rule: each.width_ratio for each in found.adjustments}
    assert listed["independent-groups"] == pytest.approx(width(found) / width(alone))


def test_no_number_depends_on_the_columns_name_type_or_order():
    table = districts(0)
    other = table.assign(zz="d" + table.district.astype(str), aa=table.district * 0.5).drop(
        columns="district"
    )
    other["village"] = 2 * table.district + (table.lon > 31.3)
    found = main(other.sample(frac=1, random_state=0), **LOCATION)
    assert found.std_error == pytest.approx(main(table, **LOCATION).std_error)
    assert found.method.clusters_by == ("zz",)


@pytest.mark.parametrize("keys", [{}, LOCATION], ids=["no locations", "locations"])
def test_a_randomized_study_is_clustered_at_that_level(keys):
    auto, told = (
        main(districts(0), strategy="randomized", dependence=each, **keys)
        for each in ("auto", {"cluster": "district"})
    )
    assert (auto.std_error, auto.df) == pytest.approx((told.std_error, told.df))


def test_a_column_that_only_decides_the_treatment_is_no_level():
    table = districts(0).drop(columns="district").assign(age=np.arange(900) % 40)
    assert main(table.assign(d=(table.age >= 20) * 1), **LOCATION).method.clusters_by is None
    assert main(table.assign(d=table.age / 10), strategy="randomized").method.clusters_by is None


def test_two_treated_districts_are_left_to_the_spatial_variance():
    table = districts(0)
    assert main(table.assign(d=(table.district < 2) * 1), **LOCATION).method.clusters_by is None
