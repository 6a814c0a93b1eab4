"""Synthetic control and its relatives, against diff-diff and simulated factor models."""

import warnings

import numpy as np
import pytest
from diff_diff import SyntheticDiD
from diff_diff.utils import compute_sdid_unit_weights

import studyspec as ss
from studyspec.errors import StudyError
from studyspec.strategies.synthetic.matrix_completion import complete
from studyspec.strategies.synthetic.simplex import simplex_weights
from validation import panel_worlds as worlds
from validation.worlds import PREDICTED

ESTIMATORS = ["synthetic-control", "synthetic-did", "matrix-completion"]
SYNTHETIC = {**worlds.PANEL, "strategy": "synthetic-control"}


def main(table, estimator, formula="y ~ d", **keys):
    return ss.fit(formula, table, estimator=estimator, **SYNTHETIC | keys).to_dict()["analyses"]["main"]


def test_synthetic_did_equals_diff_diff():
    table = worlds.factors(np.random.default_rng(0), treated=8)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        marked = table.assign(ever=table.groupby("unit").d.transform("max"))
        theirs = SyntheticDiD(variance_method="jackknife").fit(
            marked, "y", "ever", "unit", "period", list(range(15, 20))
        )
    found = main(table, "synthetic-did")
    assert found["estimate"] == pytest.approx(theirs.att, abs=1e-6)
    assert found["method"]["name"] == "jackknife"


def test_matrix_completion_meets_the_conditions_for_an_optimum():
    rng = np.random.default_rng(1)
    outcomes, known = worlds.factors(rng).y.to_numpy().reshape(40, 20), rng.random((40, 20)) > 0.2
    fitted = complete(outcomes, known, 6.0)
    residual = np.where(known, outcomes - fitted, 0)
    low_rank = fitted - fitted.mean(axis=0) - fitted.mean(axis=1, keepdims=True) + fitted.mean()
    assert np.abs(np.r_[residual.sum(axis=0), residual.sum(axis=1)]).max() < 0.01
    assert np.linalg.norm(residual, 2) == pytest.approx(6.0, rel=1e-3)
    assert np.vdot(residual, low_rank) == pytest.approx(6.0 * np.linalg.norm(low_rank, "nuc"), rel=1e-3)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_they_remove_a_bias_that_did_keeps_whatever_the_units_or_order(estimator):
    table = worlds.factors(np.random.default_rng(2), units=100, treated=15, selection=1.0)
    found = main(table, estimator)
    did = main(table, "regression", strategy="did")
    assert abs(found["estimate"] - 1) < (did["estimate"] - 1) / 2
    assert found["conf_low"] < 1 < found["conf_high"]
    other = main(table.assign(y=1e6 * table.y + 1e7).sample(frac=1, random_state=0), estimator)
    assert (other["estimate"] / 1e6, other["std_error"] / 1e6) == pytest.approx(
        (found["estimate"], found["std_error"]), rel=1e-2
    )


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_staggered_starts_are_averaged_over_treated_periods(estimator):
    table = worlds.factors(np.random.default_rng(3), treated=0)
    start = table.unit.map({0: 12, 1: 16, 2: 16})
    table = table.assign(d=(table.period >= start) * 1)
    shifted = table.assign(y=table.y + table.d * (table.period - start.fillna(0)))
    found = main(shifted, estimator)
    assert found["estimate"] - main(table, estimator)["estimate"] == pytest.approx((28 + 6 + 6) / 16)
    assert [path["cohort"] for path in found["diagnostics"]["synthetic"]["paths"]] == [12, 16]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_panel_without_noise_gives_its_effect(estimator):
    table = worlds.staggered(np.random.default_rng(9), units=60)
    assert main(table.assign(y=table.unit / 7 + table.period + table.d), estimator)[
        "estimate"
    ] == pytest.approx(1, 1e-3)


def test_one_treated_unit_is_judged_against_every_donor():
    table = worlds.factors(np.random.default_rng(4), effect=20)
    result = ss.fit("y ~ d", table, **SYNTHETIC)
    found = result.to_dict()["analyses"]["main"]
    assert found["method"] == {"name": "placebo", "over": "units", "refits": 39}
    assert found["diagnostics"]["synthetic"]["placebo_p_value"] == 1 / 40
    assert sum(found["diagnostics"]["synthetic"]["donor_weights"].values()) == pytest.approx(1)
    assert "The synthetic comparison" in result.to_html()


def test_where_many_mixes_fit_exactly_the_most_even_is_taken():
    table = worlds.factors(np.random.default_rng(5), units=500, treated=50, periods=5, after=1)
    found = main(table, "synthetic-control")
    assert found["diagnostics"]["synthetic"]["pre_rmse"] < 0.01
    assert found["diagnostics"]["synthetic"]["effective_donors"] > 200
    assert found["conf_low"] < 1 < found["conf_high"] < 1.4


def adjustments(found):
    return {each["rule"]: each for each in found["adjustments"]}


def test_evening_the_weights_is_listed_with_what_it_moved(monkeypatch):
    table = worlds.factors(np.random.default_rng(5), units=100, periods=5, after=1)
    found = main(table, "synthetic-control")
    monkeypatch.setattr("studyspec.strategies.synthetic.weights._EXACT", 0.0)
    plain = main(table, "synthetic-control")
    listed = adjustments(found)["even-weights"]
    assert listed["estimate_change"] == pytest.approx(found["estimate"] - plain["estimate"])
    assert listed["width_ratio"] == pytest.approx(found["std_error"] / plain["std_error"])
    assert plain["adjustments"] == []


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_bias_allowance_is_listed_as_ours(estimator):
    found = main(worlds.factors(np.random.default_rng(0), treated=8, selection=1.0), estimator)
    listed = adjustments(found)["bias-allowance"]
    jackknife = np.sqrt(found["std_error"] ** 2 - found["method"]["bias_allowance"] ** 2)
    assert listed["width_ratio"] == pytest.approx(found["std_error"] / jackknife)
    assert listed["width_ratio"] > 1 and listed["estimate_change"] == 0
    assert "studyspec's own" in listed["description"]


def test_a_shock_that_a_cluster_shares_widens_the_interval():
    rng = np.random.default_rng(6)
    table = worlds.factors(rng, units=120, treated=0, periods=10)
    table = table.assign(region=table.unit // 6, d=((table.unit < 6) & (table.period >= 8)) * 1)
    table["y"] += rng.normal(size=20)[table.region] * (table.period >= 8)
    clustered = main(table, "synthetic-did", dependence={"cluster": "region"})
    assert (clustered["method"]["name"], clustered["method"]["clusters_by"]) == ("placebo", ["region"])
    assert clustered["std_error"] == pytest.approx(1, abs=0.3)
    assert clustered["std_error"] > 1.5 * main(table, "synthetic-did")["std_error"]


def test_only_matrix_completion_keeps_units_with_gaps():
    table = worlds.factors(np.random.default_rng(7), treated=2)
    table = table[(table.unit % 10 != 0) | (table.period != 3)]
    assert main(table, "synthetic-did")["excluded"] == {"its unit is not seen in every period": 4 * 19}
    assert main(table, "matrix-completion")["n"] == len(table)


@pytest.mark.parametrize(
    ("formula", "keys", "words"),
    [
        (f"{PREDICTED} ~ d", {"correction": "ppi"}, "not valid"),
        ("y ~ d", {"weights": "predicted"}, "cannot use weights"),
        ("y ~ d", {"dependence": {"conley": "5 km"}}, "no influence values"),
        ("y ~ d", {"where": "unit < 4"}, "too few for an interval"),
        ("y ~ d", {"where": "period >= 14"}, "no treated unit"),
    ],
)
def test_what_cannot_be_estimated_is_refused_with_the_reason(formula, keys, words):
    table = worlds.factors(np.random.default_rng(8), treated=0)
    table = table.assign(d=((table.unit == 0) & (table.period >= 15)) * 1, predicted=table.y, survey=table.y)
    with pytest.raises(StudyError, match=words):
        main(table, "synthetic-did", formula, **keys)


@pytest.mark.parametrize(
    ("donors", "periods", "zeta"), [(1, 4, 0), (30, 12, 1e-6), (150, 6, 1e-6), (60, 9, 1.5)]
)
def test_the_solver_stops_where_diff_diffs_does(donors, periods, zeta):
    rng = np.random.default_rng(donors)
    for _ in range(5):
        target, *pool = rng.normal(size=(donors + 1, periods)).cumsum(axis=1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            theirs = compute_sdid_unit_weights(np.transpose(pool), target, zeta, intercept=False)
        assert simplex_weights((pool - target).T, periods * zeta**2) == pytest.approx(theirs, abs=1e-9)
