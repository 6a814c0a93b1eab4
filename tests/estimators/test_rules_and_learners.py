"""What `aipw` computes, the rules that it and its kin record, and learners that are given from Python."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import studyspec as ss
from studyspec.errors import StudyError
from studyspec.estimators.adjusted import aipw, augmented, dml, forward_selection, propensity
from studyspec.stats.linear.expansion import curve_names, curves
from validation.scenarios.small_samples import FORMULA, few_rows, pictured

ANY_OVERLAP = {"waive": {"positivity": "Simulated."}}


def confounded(seed=0, rows=1500, slope=1.0):
    """The effect is 1, and the outcome jumps where `v` passes 10.5."""
    rng = np.random.default_rng(seed)
    x, v = rng.standard_normal((2, rows))
    d = (rng.random(rows) < expit(slope * x)) * 1
    y = d + x + 3 * (v > 0.5) + rng.standard_normal(rows)
    return pd.DataFrame({"id": range(rows), "x": x, "v": 10 + v, "d": d, "y": y})


def run(table, formula="y ~ d + x + v", **keys):
    return ss.fit(formula, table, **ANY_OVERLAP, **keys)


def main(table, formula="y ~ d + x + v", **keys):
    return run(table, formula, **keys).to_dict()["analyses"]["main"]


def rules(found):
    return {each["rule"]: each for each in found["adjustments"]}


def assert_measured(rule, found, without):
    """The entry gives the distance to a whole run in which the rule is off."""
    entry = rules(found)[rule]
    assert rule not in rules(without)
    assert entry["estimate_change"] == pytest.approx(found["estimate"] - without["estimate"], abs=1e-7)
    widths = [each["conf_high"] - each["conf_low"] for each in (found, without)]
    assert entry["width_ratio"] == pytest.approx(widths[0] / widths[1], rel=1e-6)
    return entry["description"]


def unscreened(monkeypatch):
    choose = augmented._choose
    monkeypatch.setattr(augmented, "_choose", lambda *arguments: choose(*arguments[:-1], False))


@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_aipw_follows_its_equations(estimand, monkeypatch):
    unscreened(monkeypatch)
    found = run(confounded(slope=2), estimand=estimand, learner="ridge")._fits.estimates["main"]
    design, fitted = found.design, found.fit.nuisances
    d, y = design.treatment, design.outcome
    e = fitted.propensity.clip(d.mean() / 50, 1 - (1 - d.mean()) / 50)
    columns = [
        np.ones(len(d)),
        *design.controls.T,
        logit(e),
        fitted.outcome_untreated,
        fitted.outcome_treated,
    ]
    X = np.column_stack(columns)
    mu = [X @ np.linalg.lstsq(X[d == arm], y[d == arm])[0] for arm in (0, 1)]
    weights = np.where(d == 1, 1 / e, 1 / (1 - e)) * (e if estimand == "att" else 1)
    residuals = [np.average(y - mu[arm], weights=weights * (d == arm)) for arm in (0, 1)]
    expected = (
        np.average(mu[1] - mu[0], weights=d if estimand == "att" else None) + residuals[1] - residuals[0]
    )
    assert found.interval.estimate == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("estimator", ["aipw", "matching", "dml"])
def test_selected_terms_are_named_and_measured(estimator, monkeypatch):
    found = main(confounded(), estimator=estimator)
    monkeypatch.setattr(forward_selection, "_CRITICAL_T", np.inf)
    description = assert_measured("selected-terms", found, main(confounded(), estimator=estimator))
    assert "a step in `v` above 10.5" in description or "a step in `v` above 10.49" in description


@pytest.mark.parametrize("periods", [2, 3])
def test_a_rule_is_found_in_a_short_panel_that_is_too_large_to_search_whole(periods, monkeypatch):
    monkeypatch.setattr(forward_selection, "_ENOUGH_ROWS", 1500)
    rng, (unit, time) = np.random.default_rng(0), np.divmod(np.arange(4200), periods)
    table = pd.DataFrame(rng.normal(size=(4200, 3)), columns=[*"abc"]).assign(u=unit, t=time)
    met = (table.a > 0.3) & (table.b < 0.5) & (table.c > -0.8)
    table["d"] = 2 * met + rng.normal(size=4200)
    table["y"] = table.d + 3 * met + rng.normal(size=4200)[unit] + rng.normal(size=4200)
    found = main(table, "y ~ d + a + b + c | u + t", unit="u", time="t", estimator="dml")
    assert "a rule of" in rules(found)["selected-terms"]["description"]
    assert found["conf_low"] < 1 < found["conf_high"]


def test_each_curve_has_its_name():
    x, v = np.random.default_rng(0).standard_normal((2, 300))
    columns = np.column_stack([x, np.zeros(300), np.sign(v), v])
    terms = dict(zip(curve_names(columns, ["x", "none", "sign", "v"]), curves(columns).T, strict=True))
    for name, values in {"the cube of v": v**3, "the square of x": x**2, "x × sign": x * np.sign(v)}.items():
        assert np.corrcoef(terms[name], values)[0, 1] > 0.999


@pytest.mark.parametrize(
    ("estimator", "rule"),
    [("aipw", "capped-weights"), ("ipw", "capped-weights"), ("matching", "clipped-propensities")],
)
def test_the_clipping_of_propensity_scores_is_measured(estimator, rule, monkeypatch):
    table = confounded(slope=2.5)
    table.loc[table.x.idxmin(), "d"] = 1
    found = main(table, estimator=estimator)
    monkeypatch.setattr(aipw, "_LARGEST_WEIGHT", np.inf)
    assert "were clipped" in assert_measured(rule, found, main(table, estimator=estimator))


def test_the_clipping_of_a_learners_probabilities_is_measured(monkeypatch):
    table, keys = confounded(slope=3), {"estimand": "ate", "learner": LinearRegression()}
    found = main(table, **keys)
    monkeypatch.setattr(propensity, "_prediction_limit", lambda inputs: 1e-9)
    assert "kept 0.002 from 0 and 1" in assert_measured("clipped-predictions", found, main(table, **keys))


def test_a_learner_that_cannot_predict_the_treatment_gives_a_constant_score():
    runs = [main(confounded(seed, 300, slope=0), estimand="ate", learner="linear") for seed in range(6)]
    constant = [np.ptp(each["diagnostics"]["overlap"]["treated"]["range"]) < 1e-12 for each in runs]
    assert any(constant) and not all(constant)
    assert constant == ["constant-propensity" in rules(each) for each in runs]


def test_an_experiments_additive_shares_are_clipped():
    rng = np.random.default_rng(0)
    table = confounded(rows=400).assign(a=rng.integers(2, size=400), b=rng.integers(2, size=400))
    table["d"] = (rng.random(400) < np.array([0.02, 0.02, 0.95])[table.a + table.b]) * 1
    found = main(table, "y ~ d + x | a + b", strategy="randomized", estimator="lin")
    corner = np.count_nonzero(table.a + table.b == 0)
    assert f"of {corner} rows" in rules(found)["clipped-propensities"]["description"]


def test_an_experiments_clipped_shares_weight_the_residuals():
    rng = np.random.default_rng(0)
    table = confounded(rows=400).assign(a=rng.integers(2, size=400), b=rng.integers(2, size=400))
    table["d"] = (rng.random(400) < np.array([0.04, 0.04, 0.95])[table.a + table.b]) * 1
    found = main(table, "y ~ d | a + b", strategy="randomized", estimator="lin")
    d, y = table.d.values, table.y.values
    X = np.column_stack([np.ones(400), table.a, table.b, d])
    shares = X[:, :3] @ np.linalg.lstsq(X[:, :3], d)[0]
    assert shares[d == 1].min() < 0
    e, slopes = shares.clip(0.01, 0.99), np.linalg.lstsq(X, y)[0]
    treated, untreated = (np.average(y - X @ slopes, weights=each) for each in (d / e, (1 - d) / (1 - e)))
    assert found["estimate"] == pytest.approx(slopes[-1] + treated - untreated)


@pytest.mark.parametrize("estimator", ["aipw", "dml"])
def test_dropped_predictions_are_measured(estimator, monkeypatch):
    table = confounded().assign(y=lambda t: t.y - 3 * (t.v > 10.5))  # the sieve leaves nothing to learn
    found = main(table, estimator=estimator)
    unscreened(monkeypatch)
    assert "left out" in assert_measured("dropped-predictions", found, main(table, estimator=estimator))


def test_two_stage_dml_records_a_dropped_prediction():
    table = confounded().assign(z=lambda t: t.d, dose=lambda t: t.d + np.sin(t.id))
    found = main(table, "y ~ x + v | dose ~ z", estimator="dml")
    assert rules(found)["dropped-predictions"]["width_ratio"] != 1
    assert found["diagnostics"]["first_stage"]["f"] > 100


def test_two_stage_dml_is_two_stage_least_squares_without_the_dropped_prediction():
    table = confounded().assign(z=lambda t: t.d, dose=lambda t: t.d + np.sin(t.id))
    found = run(table, "y ~ x + v | dose ~ z", estimator="dml")._fits.estimates["main"]
    design = found.design
    selected = forward_selection.selected_terms(design).columns
    common = [design.controls, dml.predicted_treatment(design), dml.build_sieve(design).curves, selected]

    def two_stage(*further):
        X, z = np.column_stack([np.ones(len(design)), *common, *further]), design.instruments[:, 0]
        z = z - X @ np.linalg.lstsq(X, z)[0]
        return z @ design.outcome / (z @ design.treatment)

    listed = {each.rule: each.estimate_change for each in found.adjustments}
    assert found.interval.estimate == pytest.approx(two_stage())
    change = two_stage() - two_stage(found.fit.nuisances.outcome)
    assert listed["dropped-predictions"] == pytest.approx(change, rel=1e-3)


@pytest.mark.parametrize(("estimator", "module"), [("aipw", aipw), ("dml", dml)])
def test_leaving_out_the_folds_noise_is_measured(estimator, module, monkeypatch):
    table = few_rows(np.random.default_rng(0)).data
    found = main(table, FORMULA, estimator=estimator)
    monkeypatch.setattr(module, "without_fold_noise", lambda design, predictions, targets: predictions)
    assert "covariance" in assert_measured("fold-noise", found, main(table, FORMULA, estimator=estimator))


def test_the_leverage_factor_is_measured(monkeypatch):
    rng = np.random.default_rng(0)
    table = pictured(rng, 210, 68, odds=-2.0)
    table["y"] += np.where(table.d == 1, 3, 1) * rng.choice([-1, 1], 210)
    found = main(table, FORMULA, estimand="att")
    monkeypatch.setattr(augmented, "_leverage_factor", lambda *arguments: 1.0)
    assert_measured("leverage-factor", found, main(table, FORMULA, estimand="att"))
    assert rules(found)["leverage-factor"]["width_ratio"] > 1.02


def test_an_arm_that_shares_nearly_all_its_noise_gets_a_bounded_factor():
    rng, treated = np.random.default_rng(0), np.arange(100) < 8
    basis = np.linalg.qr(rng.standard_normal((100, 70)))[0]
    leverage, residual = (basis**2).sum(axis=1), np.where(treated, 3.0, 0.1)
    factor = augmented._leverage_factor(treated, residual, treated * 1.0, leverage, [basis], np.ones(100))
    shared = ((basis[treated] @ basis[~treated].T) ** 2).sum() / (1 - leverage[treated]).sum()
    assert shared > 0.6 and factor == pytest.approx(np.sqrt(1 + shared / 0.4), rel=0.01)


def test_the_textbook_ipw_has_no_rules_and_is_not_called_cross_fitted():
    result = run(confounded(slope=2), estimator="ipw", learner="linear")
    found, page = result.to_dict()["analyses"]["main"], result.to_html()
    assert not found["adjustments"]
    assert found["diagnostics"]["cross_fitting"]["procedure"] == "in-sample-logit"
    assert "fitted on the whole sample" in page
    assert "out of fold" not in page and "Cross-fitting" not in page


@pytest.mark.parametrize("estimator", ["aipw", "ipw", "matching", "dml"])
def test_a_scikit_learn_estimator_is_the_learner_and_is_named(estimator):
    learner = HistGradientBoostingRegressor(max_iter=30, max_depth=3)
    result = run(confounded(), estimator=estimator, learner=learner)
    found = result.to_dict()["analyses"]["main"]
    assert abs(found["estimate"] - 1) < 3 * found["std_error"] < 0.4
    assert found["estimate"] != main(confounded(), estimator=estimator)["estimate"]
    name = found["diagnostics"]["cross_fitting"]["learner"]
    assert (
        name.startswith("HistGradientBoostingRegressor(")
        and "max_iter=30" in name
        and name in result.to_html()
    )
    assert pickle.loads(pickle.dumps(result._fits.estimates["main"].fit)).effect.estimate == found["estimate"]


def test_aipw_agrees_with_doublemls_irm_on_the_same_outcome_learner():
    import doubleml

    rng, n = np.random.default_rng(1), 4000
    table = pd.DataFrame(rng.uniform(-1.5, 1.5, (n, 2)), columns=["x", "v"])
    table["d"] = (rng.random(n) < expit(0.6 * table.x)) * 1
    table["y"] = table.d * (1 + table.v) + table.x + table.x**2 + rng.standard_normal(n)
    learner = make_pipeline(PolynomialFeatures(2), LinearRegression())
    model = doubleml.DoubleMLIRM(
        doubleml.DoubleMLData(table, "y", "d", ["x", "v"]), learner, LogisticRegression()
    )
    fold = np.arange(n) % 5
    model.set_sample_splitting(
        [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]
    ).fit()
    found = main(table, estimand="ate", learner=learner)
    assert found["estimate"] == pytest.approx(model.coef[0], abs=0.5 * model.se[0])
    assert found["std_error"] == pytest.approx(model.se[0], rel=0.05)


def test_a_classifier_serves_ipw_but_is_refused_for_a_continuous_outcome():
    found = main(confounded(), estimator="ipw", learner=LogisticRegression())
    assert abs(found["estimate"] - 1) < 3 * found["std_error"]
    with pytest.raises(StudyError, match="is a classifier") as refused:
        run(confounded(), estimator="aipw", learner=LogisticRegression())
    assert refused.value.findings[0].at[-1] == "learner"


@pytest.mark.parametrize(
    ("alias", "runs", "strategy"), [("dml", "aipw", "backdoor"), ("regression", "lin", "randomized")]
)
def test_an_alias_serves_a_treatment_that_is_predicted_as_a_probability(alias, runs, strategy):
    rng, table = np.random.default_rng(2), confounded(slope=0)
    table["guess"] = expit(4 * table.d - 2 + rng.standard_normal(len(table)))
    table["label"] = table.d.where(rng.random(len(table)) < 0.4)
    formula, keys = "y ~ f(guess, labels=label, held_out=True) + x", {"estimand": "ate", "strategy": strategy}
    found, named = (main(table, formula, estimator=name, **keys) for name in (alias, runs))
    assert found["estimator"] == runs and found["estimate"] == named["estimate"]
    assert abs(found["estimate"] - 1) < 3 * found["std_error"]
