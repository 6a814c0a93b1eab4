import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import studyspec as ss
from studyspec.analysis.fit import Fit
from studyspec.estimators.regression import linear as regression


def run(formula, data, **keys):
    return ss.fit(formula, data=data, **keys)


def main(formula, data, **keys):
    return run(formula, data, **keys).to_dict()["analyses"]["main"]


@pytest.fixture(scope="module")
def table():
    """`hidden` is exactly as strong a confounder as `x`."""
    rng, n = np.random.default_rng(0), 20_000
    x, hidden, z = rng.standard_normal((3, n))
    z += 0.3 * (x + hidden)
    d = 0.4 * (x + hidden) + rng.standard_normal(n)
    table = pd.DataFrame({"x": x, "z": z, "d": d, "dose": z + rng.standard_normal(n)})
    noise = 0.5 * (x + hidden) + rng.standard_normal(n)
    return table.assign(y=0.5 * d + noise, response=0.5 * table.dose + noise)


@pytest.mark.parametrize("formula", ["y ~ d + x", "response ~ x | dose ~ z"])
def test_the_bound_is_the_bias_of_a_confounder_as_strong_as_its_benchmark(table, formula):
    found = main(formula, table, robustness={"hidden_confounder": True})
    (row,) = found["sensitivity"]["benchmarks"]
    assert row["bias"] == pytest.approx(found["estimate"] - 0.5, rel=0.12)
    again = main(formula, table, robustness={"hidden_confounder": {"times": row["times_to_overturn"]}})
    assert again["sensitivity"]["benchmarks"][0]["conf_low"] == pytest.approx(0, abs=1e-9)


def test_the_robustness_value_is_that_of_cinelli_and_hazlett(table):
    import statsmodels.formula.api as smf

    model = smf.ols("y ~ d + x", table).fit()
    ratio = model.tvalues["d"] ** 2 / model.df_resid
    found = main("y ~ d + x", table, robustness={"hidden_confounder": True})["sensitivity"]
    assert found["robustness_value"] == pytest.approx((np.sqrt(ratio**2 + 4 * ratio) - ratio) / 2)
    assert 0 < found["robustness_value_of_interval"] < found["robustness_value"]


@pytest.mark.parametrize("predicted", [False, True])
def test_image_proxies_always_carry_a_bound_that_reaches_the_truth(predicted):
    """The features show 85% of the confounder, which leaves several standard errors of bias."""
    rng, n = np.random.default_rng(1), 6000
    seen = rng.standard_normal(n)
    confounder = np.sqrt(0.85) * seen + np.sqrt(0.15) * rng.standard_normal(n)
    table = pd.DataFrame(
        np.outer(seen, rng.standard_normal(16)) + 0.1 * rng.standard_normal((n, 16))
    ).add_prefix("A")
    table["d"] = (rng.random(n) < expit(confounder)) * 1
    table["y"] = 0.5 * table.d + 2 * confounder + 0.5 * rng.standard_normal(n)
    table = table.assign(
        guess=0.7 * table.y + 0.3 * rng.standard_normal(n), survey=table.y.where(table.index % 3 == 0)
    )
    outcome = "f(guess, labels=survey, held_out=True)" if predicted else "y"
    result = run(f'{outcome} ~ d + f("A*", name=land)', table)
    found = result.to_dict()["analyses"]["main"]
    assert 0 < found["sensitivity"]["bound"]["conf_low"] < 0.5 < found["conf_low"]
    assert "If the image features miss 25% as much" in result.to_html()


REFUTERS = ["placebo-treatment", "dummy-outcome", "random-common-cause", "data-subset"]


def test_a_confounded_estimate_passes_every_refuter_and_the_report_says_why(table):
    result = run("y ~ d", table[:2000], robustness={"refuters": REFUTERS})
    found = result.to_dict()["analyses"]["main"]
    assert found["conf_low"] > 0.7
    assert [row["passed"] for row in found["refuters"].values()] == [True] * 4
    assert found["refuters"]["placebo-treatment"]["mean"] == pytest.approx(0, abs=0.03)
    assert "cannot detect confounding" in result.to_html()


@pytest.mark.filterwarnings("ignore")
def test_the_refuters_find_what_dowhys_do(table):
    dowhy = pytest.importorskip("dowhy")
    rows, draws = table[:400], 30
    found = main("y ~ d + x", rows, robustness={"refuters": REFUTERS, "refuter_draws": draws})
    model = dowhy.CausalModel(rows[["y", "d", "x"]].copy(), "d", "y", common_causes=["x"])
    estimand = model.identify_effect()
    estimate = model.estimate_effect(estimand, "backdoor.linear_regression")
    assert found["estimate"] == pytest.approx(estimate.value)
    np.random.seed(0)  # noqa: NPY002 - DoWhy's dummy outcome takes no generator
    # The last number is the spread of one draw, in standard errors of the estimate.
    for name, theirs, settings, spread in [
        ("placebo-treatment", "placebo_treatment_refuter", {"placebo_type": "permute"}, 1.2),
        ("dummy-outcome", "dummy_outcome_refuter", {}, 1.4),
        ("random-common-cause", "random_common_cause", {}, 0.05),
        ("data-subset", "data_subset_refuter", {"subset_fraction": 0.8}, 0.5),
    ]:
        refuted = model.refute_estimate(estimand, estimate, theirs, num_simulations=draws, **settings)
        refuted = refuted[0] if isinstance(refuted, list) else refuted
        noise = spread * found["std_error"] * np.sqrt(2 / draws)
        assert found["refuters"][name]["mean"] == pytest.approx(refuted.new_effect, abs=3 * noise)
        assert found["refuters"][name]["passed"]
        assert not refuted.refutation_result["is_statistically_significant"]


def test_a_broken_estimator_fails_the_placebo(table, monkeypatch):
    def shifted(design, fit=regression.fit):
        effect = fit(design).effect
        return Fit(type(effect)(effect.estimate + 1, effect.influence, effect.contrast))

    monkeypatch.setattr(regression, "fit", shifted)
    found = main("y ~ d", table[:500], robustness={"refuters": "placebo-treatment"})
    assert not found["refuters"]["placebo-treatment"]["passed"]


@pytest.mark.parametrize("strength", [0.06, 0.0])
def test_the_bound_surrounds_the_interval_that_a_weak_instrument_leaves(strength):
    x, z, hidden, first, second = np.random.default_rng(1).standard_normal((5, 1500))
    d = strength * z + hidden + 0.2 * first
    table = pd.DataFrame({"x": x, "z": z, "d": d, "y": 2 * d + x + 2 * hidden + 0.3 * second})
    result = run(
        "y ~ x | d ~ z", table, robustness={"hidden_confounder": {}}, waive={"weak-instrument": "A test."}
    )
    found = result["main"].diagnostics
    low, high = found["first_stage"].span(result["main"].estimate)
    (row,) = found["sensitivity"].benchmarks
    assert (row.conf_low, row.conf_high) == pytest.approx((low - row.bias, high + row.bias))
    assert (found["sensitivity"].robustness_value_of_interval == 0) == (low <= 0 <= high)
    assert ("any value" in result.to_html()) == np.isinf(low)


def test_the_bound_does_not_depend_on_the_units_of_an_instrument():
    x, z, w, first, second = np.random.default_rng(1).standard_normal((5, 1500))
    d = z + w + x + first
    table = pd.DataFrame({"x": x, "z": z + x, "d": d, "y": 2 * d + x + second})
    plain, large = (
        run("y ~ x | d ~ z + w", table.assign(w=w * unit), robustness={"hidden_confounder": {}})["main"]
        .diagnostics["sensitivity"]
        .benchmarks[0]
        for unit in (1, 1e14)
    )
    assert large.bias == pytest.approx(plain.bias)
