"""What an interval says of how it was made."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from studyspec.spec.dependence import parse_dependence
from studyspec.stats.layout import Layout
from studyspec.stats.variance import clustered
from studyspec.stats.variance.interval import adjusted, interval, t_interval
from validation.spatial_worlds import layout_of, scattered, slope

BY_A = {"cluster": "a"}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(treatment, outcome, layout, dependence, **keywords):
    estimate, influence, contrast = slope(treatment, outcome)
    return interval(
        estimate, influence, layout, parse_dependence(dependence), 0.95, contrast=contrast, **keywords
    )


def ratios(found):
    return {each.rule: each.width_ratio for each in found.adjustments}


def in_clusters(codes):
    return Layout(np.arange(len(codes)), clusters=codes.reshape(len(codes), -1))


@pytest.mark.parametrize("clusters", [None, 10, 60, 300])
def test_an_ordinary_regression_has_none(rng, clusters):
    codes = np.arange(1200) % (clusters or 1200)
    for treatment in (rng.normal(size=1200), codes % 2 * 1.0):
        found = fitted(
            treatment, rng.normal(size=1200), in_clusters(codes), BY_A if clusters else "independent"
        )
        assert found.adjustments == ()


def test_a_material_switch_to_crv1_is_measured_against_cr2(rng, monkeypatch):
    codes = np.arange(2400) // 20
    design, outcome = np.column_stack([codes % 2, rng.normal(size=(120, 5))[codes]]), rng.normal(size=2400)
    found = []
    for many in (np.inf, 50):
        monkeypatch.setattr(clustered, "MANY", many)
        found.append(fitted(design[:, 0], outcome, in_clusters(codes), BY_A, regressors=design))
    assert [each.method.correction for each in found] == ["CR2", "CRV1"]
    assert ratios(found[1]) == pytest.approx({"crv1-for-cr2": found[1].width / found[0].width})


def test_a_lone_treated_cluster_has_its_variance_imputed(rng):
    codes = np.arange(200) // 10
    found = fitted((codes == 0) * 1.0, rng.normal(size=200), in_clusters(codes), BY_A)
    # The 19 controls' mean has a twentieth of the variance of the difference.
    assert ratios(found) == pytest.approx({"exactly-fitted-groups": np.sqrt(20)})


def test_shrinking_the_fitted_influence_is_measured_against_leaving_it(rng):
    layout = in_clusters(np.r_[np.zeros(40, int), 1 + np.arange(160) // 10])
    arguments = (np.arange(200) < 50) * 1.0, rng.normal(size=200), layout, BY_A
    found = fitted(*arguments, modelled=np.full(200, 0.01))
    assert ratios(found) == pytest.approx({"shrunk-fitted-influence": found.width / fitted(*arguments).width})


def test_the_two_way_floor_is_measured_against_the_plain_sum(rng):
    codes = np.column_stack([np.arange(400) // 20, np.arange(400) % 20])
    treatment, outcome = rng.normal(size=(2, 400))
    # Scores that cancel within the second grouping put its variance below the overlap's.
    outcome -= treatment * (np.bincount(codes[:, 1], treatment * outcome) / 40)[codes[:, 1]]
    first, second, both = (
        fitted(treatment, outcome, in_clusters(each), BY_A).std_error ** 2
        for each in (*codes.T, np.arange(400))
    )
    found = fitted(treatment, outcome, in_clusters(codes), {"cluster": ["a", "b"]})
    assert ratios(found) == pytest.approx(
        {"two-way-floor": np.sqrt(max(first, second) / (first + second - both))}
    )
    assert found.std_error**2 == pytest.approx(max(first, second))
    assert found.method.clusters_by == ("a", "b")


def test_conleys_rescaling_is_measured_against_the_textbook_sum(rng):
    layout, (treatment, outcome) = layout_of(scattered(400, rng)), rng.normal(size=(2, 400))
    influence = slope(treatment, outcome)[1]
    lon, lat = np.radians(layout.lonlat).T
    cosine = np.outer(np.sin(lat), np.sin(lat)) + np.outer(np.cos(lat), np.cos(lat)) * np.cos(
        lon - lon[:, None]
    )
    textbook = np.sqrt(influence @ (cosine > np.cos(50 / 6371.0088)) @ influence)
    found = fitted(treatment, outcome, layout, {"conley": "50 km"})
    assert ratios(found) == pytest.approx({"conley-rescaling": found.std_error / textbook})
    everywhere = fitted(treatment, outcome, replace(layout, unit_name="id"), {"conley": "900 km"})
    assert list(ratios(everywhere)) == ["conley-fallback"]
    assert everywhere.std_error == pytest.approx(
        fitted(treatment, outcome, layout, "independent").std_error, rel=0.005
    )
    assert everywhere.method.clusters_by == ("id",)


@pytest.mark.parametrize(
    ("cutoff", "controls", "rescaled"), [("10 km", 0, False), ("30 km", 0, True), ("10 km", 60, True)]
)
def test_conley_is_rescaled_for_few_degrees_of_freedom_or_for_many_controls(rng, cutoff, controls, rescaled):
    layout, (treatment, outcome) = layout_of(scattered(500, rng)), rng.normal(size=(2, 500))
    regressors = np.column_stack([treatment, rng.normal(size=(500, controls))])
    found = fitted(treatment, outcome, layout, {"conley": cutoff}, regressors=regressors)
    assert ("conley-rescaling" in ratios(found), found.df < 50) == (rescaled, cutoff == "30 km")
    assert (ratios(found).get("conley-rescaling", 1) ** -2 < 0.95) == bool(controls)


def test_conley_falls_back_where_the_cutoff_leaves_almost_nothing_even_if_that_is_positive():
    rng = np.random.default_rng(1)
    layout = layout_of(scattered(400, rng))
    found = [fitted(*rng.normal(size=(2, 400)), layout, {"conley": "330 km"}) for _ in range(8)]
    assert np.isfinite([ratios(each)["conley-fallback"] for each in found]).any()


def test_the_choice_of_crv1_does_not_depend_on_the_outcome(rng):
    codes = np.arange(1200) // 10
    treatment = codes % 2 * 2.0 - 1
    treatment[:10] = 3.5
    # One cluster of high leverage holds all the error, which sets CR2 well above CRV1.
    found = [
        fitted(treatment, outcome * 1.0, in_clusters(codes), BY_A, regressors=treatment[:, None])
        for outcome in (codes % 3, codes == 0)
    ]
    assert [each.method.correction for each in found] == ["CRV1", "CRV1"]
    assert ratios(found[1])["crv1-for-cr2"] < 0.98


def test_a_long_range_field_widens_the_spatial_interval(rng):
    east, north = (places := scattered(800, rng)).T / 300
    outcome = np.sin(5 * north) + np.cos(7 * east) + rng.normal(0, 0.3, 800)
    assert ratios(fitted(east, outcome, layout_of(places), "auto"))["spatial-averaging"] > 1.1


def test_a_rule_is_appended_only_if_it_moved_something():
    first = t_interval(1, 1, np.inf, 0.95)
    second = adjusted(first, t_interval(1.5, 2, np.inf, 0.95), "one", "It moved.")
    third = adjusted(second, t_interval(1.5, 2, np.inf, 0.95), "two", "It did not.")
    assert [(each.rule, each.estimate_change, each.width_ratio) for each in third.adjustments] == [
        ("one", 0.5, pytest.approx(2))
    ]
    assert third.width == pytest.approx(4 * stats.norm.ppf(0.975))
    assert (third.stated().std_error, third.estimated().df) == (2, np.inf)


def test_the_clusters_are_named_wherever_the_variance_has_them(rng):
    rows, values = np.arange(240), rng.normal(size=(2, 240))
    panel = Layout(rows // 4, unit_name="village")
    nested = replace(panel, clusters=rows[:, None] // 12, cluster_names=("state",))
    assert fitted(*values, panel, "auto").method.clusters_by == ("village",)
    assert fitted(*values, nested, "auto").method.clusters_by == ("state",)
    assert fitted(*values, nested.take(rows), {"cluster": "state"}).method.clusters_by == ("state",)
    assert fitted(*values, nested, "independent").method.clusters_by is None
    assert fitted(*values, Layout(rows, unit_name="village"), "auto").method.clusters_by is None


def test_a_shared_cache_changes_no_number_and_is_not_pickled(rng):
    values, cache = rng.normal(size=(2, 300)), {}
    for layout in (layout_of(scattered(300, rng)) for _ in range(2)):
        shared = replace(layout, cache=cache)
        assert fitted(*values, shared, "auto") == fitted(*values, layout, "auto")
    found = fitted(*values, shared, "auto")
    again, restored = pickle.loads(pickle.dumps((found, shared)))
    assert cache and not restored.cache
    assert again == found == fitted(*values, restored, "auto")
