import json
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import studyspec as ss
from studyspec.errors import StudyError
from studyspec.spec.dependence import parse_dependence
from studyspec.stats.layout import Layout
from studyspec.stats.linear.tridiagonal import tridiagonal
from studyspec.stats.neighbours.search import pairs_within
from studyspec.stats.variance.cells import Cells
from studyspec.stats.variance.conley import kernel_products
from studyspec.stats.variance.interval import Covariance, covariance, interval
from studyspec.stats.variance.joint import band_multiplier, joint_test
from validation import variance as trial
from validation.spatial_worlds import clumped, degrees, fields, layout_of, scattered, slope

EVERY = ["auto", "independent", {"cluster": "a"}, {"conley": "30 km"}, {"blocks": 8}, {"bootstrap": 999}]


def fitted(treatment, outcome, layout, dependence, **keywords):
    estimate, influence, contrast = slope(treatment, outcome)
    return interval(
        estimate, influence, layout, parse_dependence(dependence), 0.95, contrast=contrast, **keywords
    )


def main(result):
    return result.to_dict()["analyses"]["main"]


def checks(result):
    return {finding["check"]: finding for finding in result.to_dict()["findings"]}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_two_independent_groups_get_welchs_standard_error(rng):
    treated = np.arange(60) < 7
    outcome = rng.normal(size=60) * (1 + treated)
    found = fitted(treated * 1.0, outcome, Layout(np.arange(60)), "independent")
    welch = stats.ttest_ind(outcome[treated], outcome[~treated], equal_var=False)
    assert found.estimate / found.std_error == pytest.approx(welch.statistic)
    # Imbens and Kolesár (2016) give Bell and McCaffrey's degrees of freedom for this case in closed form.
    assert found.df == pytest.approx(60**2 * 6 * 52 / (7**2 * 6 + 53**2 * 52))


def test_few_clusters_get_cr2_as_matrices_give_it(rng):
    cluster = np.repeat(np.arange(9), rng.integers(5, 30, 9))
    treatment, outcome = (cluster < 3) * 1.0, rng.normal(size=len(cluster)) + rng.normal(size=9)[cluster]
    design = np.column_stack([np.ones(len(cluster)), treatment])
    weights, annihilator = np.linalg.pinv(design)[1], np.eye(len(cluster)) - design @ np.linalg.pinv(design)
    columns = []
    for rows in (cluster == code for code in range(9)):
        values, vectors = np.linalg.eigh(annihilator[np.ix_(rows, rows)])
        columns.append(annihilator[:, rows] @ (vectors / np.sqrt(values)) @ vectors.T @ weights[rows])
    spectrum = np.linalg.eigvalsh(np.array(columns) @ np.array(columns).T)

    found = fitted(
        treatment, outcome, Layout(np.arange(len(cluster)), clusters=cluster[:, None]), {"cluster": "a"}
    )
    assert found.std_error == pytest.approx(np.linalg.norm(np.array(columns) @ outcome))
    assert found.df == pytest.approx(spectrum.sum() ** 2 / (spectrum**2).sum())


@pytest.mark.parametrize("effects", ["", " | firm", " | year", " | firm + year"])
def test_many_balanced_clusters_equal_pyfixest(rng, effects):
    from pyfixest import feols

    table = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["y", "d", "x"])
    table = table.assign(firm=np.arange(2000) // 20, year=np.arange(2000) % 10)
    ours = main(ss.fit(f"y ~ d + x{effects}", data=table, dependence={"cluster": "firm"}))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = feols(f"y ~ d + x{effects}", table, vcov={"CRV1": "firm"})
    assert ours["std_error"] == pytest.approx(theirs.se()["d"], rel=1e-6)
    assert [ours["conf_low"], ours["conf_high"]] == pytest.approx(
        theirs.confint().loc["d"].tolist(), rel=1e-5
    )


def test_two_way_clusters_add_both_and_remove_their_overlap(rng):
    codes = rng.integers(100, size=(6000, 2))
    treatment, outcome = rng.normal(size=(2, 6000)) + rng.normal(size=(2, 100, 2))[:, codes, [0, 1]].sum(
        axis=2
    )
    influence = pd.Series(slope(treatment, outcome)[1])
    first, second, both = (
        (influence.groupby(list(by)).sum() ** 2).sum() for by in (codes.T[:1], codes.T[1:], codes.T)
    )
    found = fitted(treatment, outcome, Layout(np.arange(6000), clusters=codes), {"cluster": ["a", "b"]})
    assert found.std_error == pytest.approx(np.sqrt(first + second - both), rel=0.02)


@pytest.mark.parametrize(
    ("kernel", "lags"), [("uniform", None), ("bartlett", None), ("bartlett", 2), ("uniform", 0)]
)
def test_conley_across_the_antimeridian_and_over_time_equals_the_plain_sum(rng, kernel, lags):
    unit, time = np.divmod(np.sort(rng.choice(2000, 1500, replace=False)), 5)
    lonlat = np.column_stack([(rng.uniform(170, 190, 400) + 180) % 360 - 180, rng.uniform(60, 70, 400)])[unit]
    lon, lat = np.radians(lonlat).T
    chord = (
        np.sin((lat - lat[:, None]) / 2) ** 2
        + np.outer(np.cos(lat), np.cos(lat)) * np.sin((lon - lon[:, None]) / 2) ** 2
    )
    share = 2 * 6371.0088 * np.arcsin(np.sqrt(chord)) / 50
    weights = (share <= 1) * (1 - share if kernel == "bartlett" else 1.0)
    if lags is not None:
        apart = np.abs(time - time[:, None])
        weights = np.where(
            apart == 0, weights, (unit == unit[:, None]) * (1 - apart / (lags + 1)).clip(min=0)
        )
    treatment, outcome = rng.normal(size=(2, 1500))
    influence = slope(treatment, outcome)[1]

    found = fitted(
        treatment, outcome, Layout(unit, time, lonlat), {"conley": "50 km", "kernel": kernel, "lags": lags}
    )
    assert found.std_error == pytest.approx(np.sqrt(influence @ weights @ influence), rel=1e-9)
    assert (found.method.kernel, found.method.cutoff) == (kernel, "50 km")


def test_a_conley_cutoff_that_spans_the_data_is_repaired_and_refused(rng):
    table = pd.DataFrame(
        np.hstack([degrees(scattered(200, rng)), rng.normal(size=(200, 2))]), columns=[*"uvdy"]
    )
    found = fitted(
        table.d.values,
        table.y.values,
        Layout(np.arange(200), lonlat=table[["u", "v"]].values),
        {"conley": "900 km"},
    )
    assert found.std_error > 0.03 and found.method.repair
    with pytest.raises(StudyError, match="few-clusters"):
        ss.fit("y ~ d", data=table, location={"x": "u", "y": "v"}, dependence={"conley": "900 km"})


@pytest.mark.parametrize(
    ("world", "widest"),
    [
        ("Nothing correlated", 1.2),
        ("Treatment and error over 20 km", 1.3),
        ("1 of 12 treated, error over 20 km", 1.35),
        ("Along a road, over 100 km", 1.35),
    ],
)
def test_auto_covers_without_being_wide(rng, world, widest):
    covered, width = trial.coverage(trial.SPATIAL[world](rng, 200), "auto")
    assert 0.92 <= covered <= 0.985
    assert width <= widest


def test_the_candidate_fields_are_as_rough_as_the_exponential():
    distance = np.geomspace(0.15, 5, 30)
    cells = Cells(np.arange(30), distance[None].repeat(30, axis=0), np.zeros(30))
    np.testing.assert_allclose(1 - cells.field(1.0)[0], 1 - np.exp(-distance), rtol=0.1)


def test_few_treated_clusters_cover(rng):
    assert 0.93 <= trial.coverage(trial.clusters(rng, 600, 50, 4), {"cluster": "a"})[0] <= 0.975


def test_one_treated_cluster_among_many_borrows_the_others_variance(rng):
    assert 0.92 <= trial.coverage(trial.clusters(rng, 300, 100, 1), {"cluster": "a"})[0] <= 0.98


@pytest.mark.parametrize("dependence", EVERY[:5], ids=str)
def test_a_wide_design_with_small_fixed_effects_does_not_shrink_the_variance(rng, dependence):
    layout = layout_of(scattered(600, rng))
    layout = replace(layout, clusters=rng.integers(80, size=(600, 1)) if "cluster" in dependence else None)
    columns = rng.normal(size=(150, 4, 101 + 60))
    regressors, outcomes = np.hsplit((columns - columns.mean(axis=1, keepdims=True)).reshape(600, -1), [101])
    inverse, ratios = np.linalg.pinv(regressors), []
    keywords = {
        "contrast": inverse[0],
        "regressors": regressors,
        "fixed_effects": np.arange(600)[:, None] // 4,
    }
    for residual in (outcomes - regressors @ (inverse @ outcomes)).T:
        found = interval(0, inverse[0] * residual, layout, parse_dependence(dependence), 0.95, **keywords)
        ratios.append(found.std_error**2 / (inverse[0] @ inverse[0]))
    assert 0.85 < np.mean(ratios) < 1.25


def test_auto_covers_a_panel_whose_shocks_are_spatial_in_each_period(rng):
    places, runs = scattered(400, rng), 150
    time, unit = np.divmod(np.arange(1600), 400)
    layout = Layout(unit, time, degrees(places)[unit])
    covered = []
    for shocks, arm in zip(
        fields(places, 20, 4 * runs, rng).reshape(runs, 4, 400),
        fields(places, 20, runs, rng) > 0,
        strict=True,
    ):
        treatment = np.outer([-1, -1, 1, 1], arm - arm.mean()).ravel()
        outcome = shocks - shocks.mean(axis=0) - shocks.mean(axis=1, keepdims=True)
        found = fitted(
            treatment, outcome.ravel(), layout, "auto", fixed_effects=np.column_stack([unit, time])
        )
        covered.append(found.conf_low <= 0 <= found.conf_high)
    assert 0.91 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("dependence", EVERY, ids=str)
def test_intervals_ignore_row_order_and_units_and_agree_with_the_covariance(rng, dependence):
    grid = np.indices((25, 20)).reshape(2, -1).T * 10.0
    layout = replace(
        layout_of(grid), clusters=(np.arange(500) // 10)[:, None] if "cluster" in dependence else None
    )
    treatment, outcome, other = fields(grid, 15, 3, rng)
    found, order = fitted(treatment, outcome, layout, dependence), rng.permutation(500)
    again = fitted(1e-8 * treatment[order], 1e4 * outcome[order], layout.take(order), dependence)
    assert again.std_error == pytest.approx(1e12 * found.std_error, rel=1e-6)
    json.dumps(found.estimated().model_dump(mode="json"), allow_nan=False)

    (_, first, contrast), (_, second, _) = slope(treatment, outcome), slope(treatment, outcome + 0.2 * other)
    joint = covariance(
        np.column_stack([first, second]),
        layout,
        parse_dependence(dependence),
        contrast=np.column_stack([contrast] * 2),
    )
    assert joint.matrix[0, 0] == pytest.approx(found.std_error**2)
    assert 0.9 < joint.matrix[0, 1] / np.sqrt(joint.matrix.diagonal().prod()) < 1


@pytest.mark.parametrize("places", [1, 2, 3, 10])
def test_auto_copes_with_few_distinct_places_and_missing_ones(rng, places):
    lonlat = degrees(scattered(places, rng))[np.arange(300) % places]
    lonlat[:5] = np.nan
    treatment, outcome = rng.normal(size=(2, 300))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = fitted(treatment, outcome, Layout(np.arange(300), lonlat=lonlat), "auto")
        exact = fitted(treatment, 0 * outcome, Layout(np.arange(300), lonlat=lonlat), "auto")
    assert 0.005 < found.std_error < 0.3 and found.df >= 1
    assert exact.std_error == 0


def test_joint_tests_and_bands_hold_their_level_with_few_clusters(rng):
    layout = Layout(np.repeat(np.arange(15), 4))
    rejected = []
    for values in rng.normal(size=(600, 15, 3)).repeat(4, axis=1) @ np.triu(np.ones((3, 3))):
        means = values.mean(axis=0)
        rejected.append(joint_test(means, covariance((values - means) / 60, layout, "auto")) < 0.05)
    assert 0.03 <= np.mean(rejected) <= 0.07
    sidak = stats.norm.ppf((1 + 0.95 ** (1 / 5)) / 2)
    assert band_multiplier(Covariance(np.eye(5), np.inf), 0.95, rng) == pytest.approx(sidak, abs=0.03)


@pytest.fixture
def states(rng):
    """People in 24 states over 30 years, where half of the states adopt a policy."""
    state, year = rng.integers(24, size=5000), rng.integers(30, size=5000)
    shocks = rng.normal(size=(24, 30)).cumsum(axis=1)
    policy = (state < 12) & (year >= 15)
    return pd.DataFrame(
        {"state": state, "year": year, "policy": policy * 1, "y": shocks[state, year] + rng.normal(size=5000)}
    )


@pytest.mark.parametrize("data", [{}, {"time": "year"}])
def test_auto_clusters_by_the_fixed_effect_that_was_treated_whole(states, data):
    formula = "y ~ policy | year + state"
    told = main(ss.fit(formula, data=states, dependence={"cluster": "state"}, **data))
    assert main(ss.fit(formula, data=states, **data))["std_error"] == pytest.approx(told["std_error"])


def test_groups_that_were_treated_whole_but_not_declared_are_named(states, rng):
    states["policy"] = states.state % 2
    assert "cluster: state" in checks(ss.fit("y ~ policy", data=states))["residual-autocorrelation"]["hint"]
    assert "residual-autocorrelation" not in checks(
        ss.fit("y ~ policy", data=states.assign(y=rng.normal(size=5000)))
    )


@pytest.mark.parametrize(
    ("dependence", "reach", "warned"),
    [
        ("independent", 10, True),
        ("independent", 0, False),
        ("auto", 20, False),
        ({"conley": "3 km"}, 20, True),
        ({"conley": "30 km"}, 0, False),
    ],
)
def test_residual_autocorrelation(rng, dependence, reach, warned):
    places = scattered(1000, rng)
    table = pd.DataFrame(
        np.hstack([degrees(places), fields(places, reach, 2, rng).T]), columns=["lon", "lat", "d", "y"]
    )
    result = ss.fit("y ~ d", data=table, location={"x": "lon", "y": "lat"}, dependence=dependence)
    assert ("residual-autocorrelation" in checks(result)) == warned


@pytest.mark.parametrize(("treated", "severity"), [(2, "error"), (5, "warning"), (12, None)])
def test_few_treated_clusters(states, treated, severity):
    table = states.assign(policy=(states.state < treated) * 1)
    result = ss.fit(
        "y ~ policy", data=table, dependence={"cluster": "state"}, waive={"few-clusters": "To see it."}
    )
    assert checks(result).get("few-clusters", {}).get("severity") == severity


@pytest.mark.parametrize(
    ("places", "arm", "severity"),
    [(600, "lon > 31.4", "warning"), (100, "place % 2 == 0", None), (4, "place % 2 == 0", "error")],
)
def test_few_treated_places(rng, places, arm, severity):
    place = np.arange(600) % places
    table = pd.DataFrame(degrees(scattered(places, rng))[place], columns=["lon", "lat"]).assign(place=place)
    table = table.assign(d=table.eval(arm) * 1, y=rng.normal(size=600))
    result = ss.fit(
        "y ~ d", data=table, location={"x": "lon", "y": "lat"}, waive={"few-clusters": "To see it."}
    )
    assert checks(result).get("few-clusters", {}).get("severity") == severity


def test_a_reused_layout_gives_what_a_fresh_one_would(rng):
    lonlat = rng.uniform(0, 3, (400, 2))
    shared = Layout(np.arange(400), lonlat=lonlat)
    first, second, control = rng.normal(size=(3, 400, 1)) + np.sin(3 * lonlat[:, :1])
    for treatment, regressors in [(first, None), (first, None), (first, control), (second, control)]:
        outcome = rng.normal(size=400) + np.sin(4 * lonlat[:, 1])
        reused, fresh = (
            fitted(treatment[:, 0], outcome, layout, "auto", regressors=regressors)
            for layout in (shared, replace(shared))
        )
        assert reused == fresh


@pytest.mark.parametrize("dependence", ["auto", "independent", {"blocks": 9}, {"conley": "30 km"}])
def test_regressors_give_one_interval_however_they_are_split_and_scaled(rng, dependence):
    layout, columns = layout_of(scattered(300, rng)), rng.standard_normal((300, 12))
    estimate, influence, contrast = slope(columns[:, 0], rng.standard_normal(300))
    basis = np.linalg.qr(columns - columns.mean(axis=0))[0]
    found = [
        interval(
            estimate,
            influence,
            layout,
            parse_dependence(dependence),
            0.95,
            contrast=contrast,
            regressors=regressors,
        )
        for regressors in (columns, [basis[:, :8], basis[:, 8:]], [basis[:, :8], 5 * columns[:, 4:] + 1])
    ]
    assert [own.conf_high for own in found[1:]] == pytest.approx([found[0].conf_high] * 2)


@pytest.mark.parametrize("kernel", ["uniform", "bartlett"])
def test_conley_counts_rows_that_share_a_place_as_it_does_close_ones(rng, kernel):
    places = scattered(100, rng).repeat(5, axis=0)
    treatment, outcome = rng.standard_normal((2, 500))
    shared, close = (
        fitted(treatment, outcome, layout_of(own), {"conley": "20 km", "kernel": kernel})
        for own in (places, places + rng.normal(0, 1e-7, places.shape))
    )
    assert (shared.std_error, shared.df) == pytest.approx((close.std_error, close.df))


@pytest.mark.parametrize("kernel", ["uniform", "bartlett"])
@pytest.mark.parametrize("cutoff", [12, 140])
def test_conley_in_dense_towns_equals_the_plain_sum(rng, kernel, cutoff):
    layout, columns = layout_of(clumped(1501, rng, towns=3)), rng.normal(size=(1501, 3))
    first, second, metres = pairs_within(layout.lonlat, 1000 * cutoff)
    weights = np.eye(1501)
    weights[first, second] = weights[second, first] = 1 - (kernel == "bartlett") * metres / (1000 * cutoff)
    spec = parse_dependence({"conley": f"{cutoff} km", "kernel": kernel})
    np.testing.assert_allclose(kernel_products(columns, layout, spec), columns.T @ weights @ columns)
    squared = kernel_products(columns, layout, spec, squared_last=True)[-1, -1]
    assert squared == pytest.approx(columns[:, -1] @ weights**2 @ columns[:, -1])


def test_conley_takes_a_period_without_locations_as_independent(rng):
    lonlat, columns = np.repeat([[30.0, 0.0], [np.nan, np.nan]], 5, axis=0), rng.normal(size=(10, 1))
    layout = Layout(np.arange(10), np.repeat([0, 2], 5), lonlat)
    found = kernel_products(columns, layout, parse_dependence({"conley": "1 km", "lags": 0}))
    assert found[0, 0] == pytest.approx(columns[:5].sum() ** 2 + (columns[5:] ** 2).sum())


def test_the_tridiagonal_form_solves_shifted_systems(rng):
    root, columns, shifts = rng.normal(size=(9, 5)), rng.normal(size=(9, 2)), np.array([0.003, 1, 10])
    reduced, shifted = tridiagonal(root @ root.T), root @ root.T + shifts[:, None, None] * np.eye(9)
    solved, logs = reduced.solve(shifts, reduced.rotate(columns))
    np.testing.assert_allclose(
        [reduced.rotate(each, back=True) for each in solved], np.linalg.inv(shifted) @ columns
    )
    np.testing.assert_allclose(logs, np.linalg.slogdet(shifted)[1])
