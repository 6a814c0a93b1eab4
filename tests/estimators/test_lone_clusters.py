"""Event times and cohorts whose treated rows lie in one cluster, or in few."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t

import studyspec as ss


def diagnostics(seed, starts, panel=True, ratio=3, walk=False):
    """Thirty clusters of four, of which the four treated have shocks three times as large. The effect is 1."""
    rng, start = np.random.default_rng(seed), np.r_[starts, np.full(26, 99)]
    cluster, unit, time = np.indices((30, 4, 8)).reshape(3, -1)
    shocks, treated = (
        rng.normal(size=(30, 8)) * np.where(start < 99, ratio, 1)[:, None],
        time >= start[cluster],
    )
    shocks[:4] = shocks[:4].cumsum(axis=1) if walk else shocks[:4]
    table = pd.DataFrame({"d": treated * 1, "cluster": cluster, "id": 4 * cluster + unit, "time": time})
    table["y"] = shocks[cluster, time] + rng.normal(size=len(time)) + treated
    keys = {"unit": "id"} if panel else {"did": {"group": "cluster"}}
    result = ss.fit("y ~ d", table, time="time", strategy="did", dependence={"cluster": "cluster"}, **keys)
    return result["main"].diagnostics


def test_cohorts_of_one_noisy_cluster_cover():
    cohorts = [each for seed in range(40) for each in diagnostics(seed, [3, 4, 5, 6])["cohorts"].cohorts]
    assert np.mean([each.conf_low <= 1 <= each.conf_high for each in cohorts]) >= 0.925
    spread = np.std([each.estimate for each in cohorts])
    assert 0.75 < np.mean([each.std_error for each in cohorts]) / spread < 1.3


def test_the_rule_is_listed_where_it_fires_and_only_there():
    def rules(starts):
        effects = diagnostics(0, starts)["event_study"].effects
        return [each.time for each in effects if "lone-treated-cluster" in [a.rule for a in each.adjustments]]

    assert rules([3, 4, 5, 6]) == [-6, 4]
    assert rules([3, 3, 5, 5]) == []


def test_cross_sections_see_a_lone_cluster_as_a_panel_does():
    panel, sections = (diagnostics(0, [3, 4, 5, 6], each)["cohorts"].cohorts for each in (True, False))
    assert [each.std_error for each in sections] == pytest.approx([each.std_error for each in panel], rel=0.1)


def test_a_noise_that_persists_counts_for_more_than_successive_changes_show():
    """The treated clusters' steps are as large in the walk as their successive changes are otherwise."""

    def errors(**noise):
        return [
            diagnostics(seed, [7, 6, 6, 6], **noise)["cohorts"].cohorts[-1].std_error for seed in range(10)
        ]

    assert 1.2 < np.mean(errors(ratio=3 * np.sqrt(2), walk=True)) / np.mean(errors()) < 1.8


def test_a_few_clusters_that_hold_all_the_noise_have_one_degree_of_freedom_less_than_their_number():
    noisy, quiet = (diagnostics(0, [4, 4, 4, 6], ratio=each)["cohorts"].cohorts[0] for each in (100, 0.1))
    assert (noisy.conf_high - noisy.estimate) / noisy.std_error == pytest.approx(t.ppf(0.975, 2), rel=0.01)
    assert [each.rule for each in noisy.adjustments] == ["noisy-treated-clusters"] and not quiet.adjustments
