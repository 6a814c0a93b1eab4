"""The event study's window, base period, step and covariance."""

import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.errors import StudyError
from validation import panel_worlds as worlds

DID = {**worlds.PANEL, "strategy": "did"}


@pytest.fixture
def panel():
    return worlds.staggered(np.random.default_rng(0), 300, 11, starts=(5, 8))


def main(table, **keys):
    return ss.fit("y ~ d", table, **DID | keys).to_dict()["analyses"]["main"]


def test_the_base_period_is_one_that_has_rows_and_rows_are_counted_unweighted(panel):
    table = panel.assign(w=np.exp(panel.x))
    study = main(table, where="period in [0, 3, 5, 8, 10]", weights="w")["diagnostics"]["event_study"]
    assert (study["reference"], study["references"]) == (-2, [-3, -2])
    at_start = next(effect for effect in study["effects"] if effect["time"] == 0)
    assert at_start["treated"] == panel.unit[panel.start > 0].nunique()


def test_a_window_limits_the_event_study_and_the_mean(panel):
    whole = {each["time"]: each for each in main(panel)["diagnostics"]["event_study"]["effects"]}
    found = main(panel, did={"window": [-3, 1]})
    effects = found["diagnostics"]["event_study"]["effects"]
    assert [each["time"] for each in effects] == [-3, -2, 0, 1]
    assert [each["estimate"] for each in effects] == pytest.approx(
        [whole[t]["estimate"] for t in (-3, -2, 0, 1)]
    )
    assert found["estimate"] == pytest.approx((whole[0]["estimate"] + whole[1]["estimate"]) / 2)
    assert found["excluded"] == {"after the event window": (panel.d * (panel.period - panel.start) > 1).sum()}
    with pytest.raises(StudyError, match="before the start"):
        main(panel, did={"window": [1, 3]})


def test_the_covariance_gives_the_error_of_any_sum_of_effects(panel):
    study = main(panel)["diagnostics"]["event_study"]
    covariance, after = np.array(study["covariance"]), np.array([e["time"] >= 0 for e in study["effects"]])
    assert np.sqrt(covariance.diagonal()) == pytest.approx([e["std_error"] for e in study["effects"]])
    error = np.sqrt(after @ covariance @ after) / after.sum()
    assert error == pytest.approx(study["mean_after"]["std_error"], rel=0.01)


@pytest.mark.parametrize(
    ("labels", "step", "heading"),
    [
        ([2000, 2005, 2011], "wave", "Waves (unevenly spaced) since"),
        ([2000, 2004, 2008], "4 years", "Periods of 4 years since"),
        ([2000, 2001, 2002], "1 year", "Years since"),
        (["2001-01", "2001-02", "2001-03"], "1 month", "Months since"),
        ([0, 1, 2], "period", "Periods since"),
    ],
)
def test_event_time_says_what_it_counts(labels, step, heading, tmp_path):
    table = worlds.staggered(np.random.default_rng(0), 100, 3, starts=(1, 2))
    result = ss.fit("y ~ d", table.assign(period=np.array(labels)[table.period]), **DID)
    assert result.to_dict()["analyses"]["main"]["diagnostics"]["event_study"]["step"] == step
    assert result["main"].frame("event_study").time.tolist() == [-2, 0, 1]
    result.save(tmp_path)
    assert heading in (tmp_path / "report.html").read_text()


@pytest.fixture
def regions():
    """The effect is 0.5. Regions have trends of their own, and the faster ones have more treated units."""
    rng, unit, period = np.random.default_rng(0), np.repeat(np.arange(240), 8), np.tile(np.arange(8), 240)
    region = unit % 12
    d = (rng.random(240)[unit] < 0.15 + 0.06 * region) * (period >= 4) * 1
    y = 0.5 * d + 0.3 * region * period + rng.normal(size=1920)
    return pd.DataFrame({"unit": unit, "period": period, "region": region, "d": d, "y": y})


def regressed(formula, table, **keys):
    keys = {"unit": "unit", "time": "period", "strategy": "did", "estimator": "regression", **keys}
    return ss.fit(formula, table, **keys).to_dict()["analyses"]["main"]["diagnostics"]


def test_the_event_study_of_a_regression_absorbs_its_fixed_effects(regions):
    study = regressed("y ~ d | unit + region^period", regions)["event_study"]
    assert study == regressed("y ~ d | unit + region^period", regions, estimator="imputation")["event_study"]
    assert study["mean_after"]["conf_low"] < 0.5 < study["mean_after"]["conf_high"]
    assert "event_study" not in regressed("y ~ d | unit[period] + period", regions)


@pytest.mark.parametrize("effects", ["unit + region^period", "unit[period] + period"])
def test_trends_are_not_bounded_around_an_estimate_that_lacks_the_fixed_effects(regions, effects):
    with pytest.raises(StudyError, match="which cannot absorb"):
        regressed(f"y ~ d | {effects}", regions, did={"sensitivity": True})


@pytest.mark.parametrize(
    ("declared", "whole"), [("period", "unit"), (["unit", "period"], "unit"), ("region_period", "region")]
)
def test_the_event_study_of_a_regression_joins_clusters_that_split_a_unit(regions, declared, whole):
    table = regions.assign(region_period=regions.region * 8 + regions.period).sample(frac=1, random_state=0)
    found, right = (regressed("y ~ d", table, dependence={"cluster": each}) for each in (declared, whole))
    assert found["event_study"]["mean_after"] == pytest.approx(right["event_study"]["mean_after"])


def test_the_event_study_of_a_regression_has_intervals_under_conleys_lags(regions):
    table = regions.assign(lon=30 + regions.unit % 15 / 5, lat=regions.unit // 15 / 5)
    lagged, whole = (
        regressed("y ~ d", table, location={"x": "lon", "y": "lat"}, dependence={"conley": "30 km", **lags})
        for lags in ({"lags": 1}, {})
    )
    assert (
        lagged["event_study"]["mean_after"]["std_error"]
        == whole["event_study"]["mean_after"]["std_error"]
        > 0
    )
