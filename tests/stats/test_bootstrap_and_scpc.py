"""The two intervals that do not use Student's t, against plain implementations."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import studyspec as ss
from studyspec.correction import missed_errors
from studyspec.correction.missed_errors import Steps, allow_for
from studyspec.seeds import stream
from studyspec.spec.dependence import parse_dependence
from studyspec.stats.layout import Layout
from studyspec.stats.variance import scpc
from studyspec.stats.variance.bootstrap import wild_weights
from studyspec.stats.variance.interval import covariance, interval, t_interval
from validation import variance as trial
from validation.spatial_worlds import degrees, layout_of, scattered

BOOTSTRAP, SCPC = parse_dependence({"bootstrap": 399}), parse_dependence({"scpc": 0.03})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def refitted_p_value(design, outcome, cluster, null):
    """The restricted wild cluster bootstrap of the first coefficient, with a regression for each draw."""

    def statistics(outcomes):
        inverse = np.linalg.pinv(design)
        scores = (outcomes - design @ inverse @ outcomes) * inverse[0][:, None]
        return np.abs(inverse[0] @ outcomes) / np.linalg.norm(
            pd.DataFrame(scores).groupby(cluster).sum(), axis=0
        )

    outcome = outcome - null * design[:, 0]
    fit = design[:, 1:] @ np.linalg.lstsq(design[:, 1:], outcome, rcond=None)[0]
    weights = wild_weights(stream(0, "wild bootstrap"), 399, cluster.max() + 1).T[cluster]
    drawn = statistics(fit[:, None] + weights * (outcome - fit)[:, None])
    return (1 + np.sum(drawn >= statistics(outcome[:, None]) * (1 - 1e-9))) / 400


def bootstrap(design, outcome, cluster):
    inverse = np.linalg.pinv(design)
    influence = inverse[0] * (outcome - design @ inverse @ outcome)
    keys = {"contrast": inverse[0], "regressors": design}
    return interval(inverse[0] @ outcome, influence, Layout(cluster), BOOTSTRAP, 0.95, **keys)


@pytest.mark.parametrize("count", [9, 25])
def test_the_bootstrap_equals_refits_where_regressors_are_the_clusters_own(rng, count):
    cluster = np.repeat(np.arange(count), rng.integers(3, 20, count))
    design = np.column_stack([np.arange(count) % 3 == 0, np.ones(count), rng.normal(size=count)])[cluster]
    outcome = 0.5 * design[:, 0] + rng.normal(size=count)[cluster] + rng.normal(size=len(cluster))
    found = bootstrap(design, outcome, cluster)
    assert found.p_value == refitted_p_value(design, outcome, cluster, 0)
    for end, outwards in ((found.conf_low, -1e-5), (found.conf_high, 1e-5)):
        inside, outside = (
            refitted_p_value(design, outcome, cluster, end + each) for each in (-outwards, outwards)
        )
        assert outside <= 0.05 < inside


def test_the_bootstrap_is_close_to_refits_where_regressors_vary_within_clusters(rng):
    cluster = np.repeat(np.arange(20), rng.integers(10, 40, 20))
    treatment, control, outcome = rng.normal(size=(3, len(cluster))) + rng.normal(size=(3, 20))[:, cluster]
    design = np.column_stack([treatment, np.ones(len(cluster)), control])
    found = bootstrap(design, outcome, cluster)
    for end in (found.conf_low, found.conf_high):
        assert refitted_p_value(design, outcome, cluster, end) == pytest.approx(0.05, abs=0.015)


def test_the_bootstrap_covers_with_twelve_clusters(rng):
    layout, treatments, outcomes = trial.clusters(rng, 300, 12, 6)
    assert (
        0.925
        <= trial.coverage((Layout(layout.clusters[:, 0]), treatments, outcomes), {"bootstrap": 199})[0]
        <= 0.975
    )


def test_too_few_draws_for_the_level_leave_the_clustered_interval(rng):
    influence, layout = rng.normal(size=200), Layout(np.arange(200) // 10)
    found, plain = (interval(1, influence, layout, each, 0.999) for each in (BOOTSTRAP, "auto"))
    assert found.width == plain.width
    assert [each.rule for each in found.adjustments] == ["bootstrap-fallback"]


def worst_case(places, average):
    distance = np.linalg.norm(places[:, None] - places, axis=2)
    pairs = distance[np.triu_indices(len(places), 1)]
    return np.exp(-brentq(lambda decay: np.exp(-decay * pairs).mean() - average, 1e-6, 10) * distance)


def test_scpc_is_the_papers_variance_and_has_its_size_in_the_worst_case(rng):
    places, outcome = scattered(150, rng), rng.normal(size=150)
    found = interval(outcome.mean(), (outcome - outcome.mean()) / 150, layout_of(places), SCPC, 0.95)
    correlation, centring = worst_case(places, 0.03), np.eye(150) - 1 / 150
    vectors = np.linalg.eigh(centring @ correlation @ centring)[1][:, -found.method.components :]
    assert found.std_error == pytest.approx(np.sqrt(np.mean((outcome @ vectors) ** 2) / 150), rel=0.002)

    draws = rng.normal(size=(40_000, 150)) @ np.linalg.cholesky(correlation).T
    statistics = np.abs(draws.mean(axis=1)) / np.sqrt(np.mean((draws @ vectors) ** 2, axis=1) / 150)
    assert np.mean(statistics > found.width / 2 / found.std_error) == pytest.approx(0.05, abs=0.003)
    assert np.mean(statistics > abs(found.estimate) / found.std_error) == pytest.approx(
        found.p_value, abs=0.03
    )


def test_scpc_in_cells_is_close_to_scpc_of_single_units(rng, monkeypatch):
    places, influence, found = scattered(400, rng), rng.normal(size=(400, 1)), []
    influence += np.sin(places[:, :1] / 50)
    for cells in (400, 150):
        monkeypatch.setattr(scpc, "_CELLS", cells)
        found.append(interval(0, influence[:, 0] - influence.mean(), layout := layout_of(places), SCPC, 0.95))
    assert found[1].width == pytest.approx(found[0].width, rel=0.1)
    assert covariance(influence - influence.mean(), layout, SCPC).matrix == pytest.approx(
        found[1].std_error ** 2
    )


def test_scpc_in_a_study_names_its_source_and_refuses_what_has_no_worst_case(rng):
    table = pd.DataFrame(
        np.hstack([degrees(scattered(120, rng)), rng.normal(size=(120, 2))]), columns=[*"uvdy"]
    )
    keys = {"location": {"x": "u", "y": "v"}, "dependence": {"scpc": 0.03}}
    assert "worst spatial correlation up to an average of 0.03" in ss.fit("y ~ d", table, **keys).to_html()
    with pytest.raises(ss.StudyError, match="same place"):
        ss.fit("y ~ d", table.assign(u=30 + np.arange(120) % 10, v=0.0), **keys)
    with pytest.raises(ss.StudyError, match="no locations"):
        ss.fit("y ~ d", table, dependence={"scpc": 0.03})


@pytest.mark.parametrize("dependence", [{"bootstrap": 399, "blocks": 8}, {"scpc": 0.03}])
def test_a_corrected_outcome_keeps_the_methods_own_interval(rng, dependence, monkeypatch):
    table = pd.DataFrame(degrees(scattered(400, rng)), columns=[*"uv"]).assign(d=rng.integers(2, size=400))
    truth = 0.2 * table.d + rng.uniform(size=400)
    table = table.assign(predicted=truth + rng.uniform(size=400), survey=truth.where(rng.random(400) < 0.8))
    keys = {"location": {"x": "u", "y": "v"}, "dependence": dependence, "level": 0.9}
    fit = partial(ss.fit, "f(predicted, labels=survey, held_out=True) ~ d", table, **keys)
    found = fit().tidy()
    monkeypatch.setattr(missed_errors, "allow_for", lambda own, *_: own)
    pd.testing.assert_frame_equal(found, fit().tidy())


def test_missed_errors_move_such_a_bound_only_outwards():
    own = replace(t_interval(1, 1, 30, 0.95), conf_low=-0.5, conf_high=9.0, p_value=0.2)
    assert allow_for(own, Steps(0.1, 1.0), 0.95) == own
    found, student = (allow_for(each, Steps(2.0), 0.95) for each in (own, t_interval(1, 1, 30, 0.95)))
    assert (found.conf_low, found.conf_high, found.p_value) == (student.conf_low, 9, student.p_value)
