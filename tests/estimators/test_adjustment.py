import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import studyspec as ss
from studyspec.errors import StudyError
from studyspec.estimators.matching.search import nearest
from studyspec.estimators.matching.settings import Matching
from validation.adjustment import EFFECT, WORLDS, judge


def main(formula, data, **keys):
    return ss.fit(formula, data=data, **keys).to_dict()["analyses"]["main"]


def holds(found, truth):
    return abs(found["estimate"] - truth) < 3 * found["std_error"]


@pytest.fixture(scope="module")
def selected():
    """The effect is larger where treatment is likelier, so the `ate` and the `att` differ."""
    rng, n = np.random.default_rng(0), 4000
    table = pd.DataFrame(
        {"x": rng.standard_normal(n), "v": rng.standard_normal(n), "g": rng.integers(8, size=n)}
    )
    table["d"] = (rng.random(n) < expit(table.x + table.g / 8 - 0.8)) * 1
    table["effect"] = 1 + table.x
    return table.assign(
        y=table.d * table.effect + np.sin(table.x) + table.v + table.g / 4 + rng.standard_normal(n)
    )


@pytest.mark.parametrize("estimand", ["ate", "att"])
@pytest.mark.parametrize("estimator", ["aipw", "ipw", "matching", "dml"])
def test_each_estimator_finds_its_estimand(selected, estimator, estimand):
    found = main("y ~ d + x + v | g", selected, estimator=estimator, estimand=estimand)
    truths = {"ate": selected.effect.mean(), "att": selected.effect[selected.d == 1].mean()}
    assert holds(found, truths.pop(estimand))
    assert not holds(found, truths.popitem()[1])
    gaps = {row["name"]: row for row in found["diagnostics"]["balance"]}
    assert gaps["x"]["before"] > 0.7 and abs(gaps["x"]["after"]) < 0.1


def test_survey_weights_move_the_population(selected):
    weighted = selected.assign(w=np.exp(0.4 * selected.x))
    for estimator in ("aipw", "ipw", "matching"):
        found = main("y ~ d + x + v | g", weighted, estimator=estimator, estimand="ate", weights="w")
        assert holds(found, np.average(weighted.effect, weights=weighted.w))
        assert found["estimate"] > weighted.effect.mean() + 0.2


def test_intervals_cover_under_curved_confounding():
    bias, spread, error, covered, _ = judge("curved", "aipw", 80, 600)
    assert abs(bias) < 0.5 * spread
    assert 0.8 < error / spread < 1.25
    assert covered > 0.88


@pytest.mark.parametrize("world", ["step", "crossed", "embedded"])
def test_the_default_learner_removes_what_a_linear_one_leaves(world):
    table, formula = WORLDS[world](np.random.default_rng(1), 4000)
    keys = {"estimand": "ate", "waive": {"positivity": "Simulated."}}
    assert holds(main(formula, table, **keys), EFFECT)
    assert not holds(main(formula, table, learner="linear", **keys), EFFECT)


def test_shrinkage_leaves_no_bias_when_the_confounder_is_spread_over_many_features():
    table, formula = WORLDS["dense"](np.random.default_rng(2), 2000)
    found = main(formula, table)
    assert found["estimator"] == "aipw" and holds(found, EFFECT)
    assert found["comparisons"]["without_imagery"]["estimate"] > EFFECT + 10 * found["std_error"]


def test_a_tree_learner_and_repeats_are_used():
    table, formula = WORLDS["step"](np.random.default_rng(3), 300)
    once, twice = (main(formula, table, estimand="ate", repeats=repeats) for repeats in (1, 2))
    boosted = main(formula, table, estimator="dml", learner="boosting", folds=2)
    assert once["estimate"] != twice["estimate"]
    assert all(holds(found, EFFECT) for found in (once, twice, boosted))


def test_results_do_not_depend_on_order_or_units():
    table, formula = WORLDS["embedded"](np.random.default_rng(4), 600)
    table["id"] = np.arange(len(table))
    keys = {"unit": "id", "waive": {"positivity": "Simulated."}}
    expected = main(formula, table, **keys)
    shuffled = (
        table.sample(frac=1, random_state=0)
        .iloc[:, ::-1]
        .assign(y=lambda t: 1000 * t.y + 5, A3=lambda t: 64 * t.A3)
    )
    found = main(formula, shuffled, **keys)
    assert found["estimate"] == pytest.approx(1000 * expected["estimate"], rel=1e-5)
    assert found["std_error"] == pytest.approx(1000 * expected["std_error"], rel=1e-5)


def test_dml_agrees_with_doubleml(selected):
    import doubleml
    from sklearn.linear_model import LinearRegression

    dosed = selected.assign(d=selected.d + selected.x)
    model = doubleml.DoubleMLPLR(
        doubleml.DoubleMLData(dosed, "y", "d", ["x", "v"]), LinearRegression(), LinearRegression()
    )
    fold = np.arange(len(dosed)) % 5
    model.set_sample_splitting(
        [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]
    ).fit()
    found = main("y ~ d + x + v", dosed, estimator="dml", learner="linear")
    assert found["estimate"] == pytest.approx(model.coef[0], abs=0.2 * model.se[0])
    assert found["std_error"] == pytest.approx(model.se[0], rel=0.03)


def test_the_ate_of_a_dose_weighs_rows_equally():
    rng, n = np.random.default_rng(5), 4000
    x = rng.standard_normal(n)
    d = x + np.exp(0.4 * x) * rng.standard_normal(n)
    table = pd.DataFrame({"x": x, "d": d, "y": (1 + x) * d + rng.standard_normal(n)})
    assert holds(main("y ~ d + x", table, estimand="ate"), 1)
    assert main("y ~ d + x", table, estimator="dml")["conf_low"] > 1.4


def small_groups(rng, n=2000):
    g, u = np.arange(n) // 4, rng.standard_normal(n)
    level = rng.standard_normal(n // 4)[g]
    table = pd.DataFrame(
        np.outer(u, rng.standard_normal(20)) + 0.2 * rng.standard_normal((n, 20))
    ).add_prefix("A")
    table = table.assign(g=g, d=(u + level + rng.standard_normal(n) > 0) * 1)
    table["y"] = EFFECT * table.d + u + level + rng.standard_normal(n)
    return table


def test_features_and_many_fixed_effects_go_to_dml():
    tables = [small_groups(np.random.default_rng(seed)) for seed in range(6, 10)]
    found = pd.DataFrame([main('y ~ d + f("A*") | g', table) for table in tables])
    assert set(zip(found.estimator, found.estimand, strict=True)) == {("dml", "coefficient")}
    assert holds({"estimate": found.estimate.mean(), "std_error": found.std_error.mean() / 2}, EFFECT)
    with pytest.raises(StudyError, match="500 groups in 2,000 rows"):
        main('y ~ d + f("A*") | g', tables[0], estimand="ate")


def test_ipw_with_a_linear_learner_is_the_textbook_estimator(selected):
    import statsmodels.formula.api as smf

    def textbook(table):
        chance = smf.logit("d ~ x + v", table).fit(disp=0).predict()
        return np.average(table.y, weights=table.d / chance) - np.average(
            table.y, weights=(1 - table.d) / (1 - chance)
        )

    found = ss.fit("y ~ d + x + v", data=selected, estimator="ipw", learner="linear")._fits.estimates["main"]
    assert found.interval.estimate == pytest.approx(textbook(selected))
    for position in (0, 1, 2):
        change = textbook(selected) - textbook(selected.drop(found.design.rows.frame.index[position]))
        assert found.fit.effect.influence[position] == pytest.approx(change, rel=0.02, abs=1e-6)


def test_ipw_covers_where_some_rows_are_nearly_always_treated():
    """Weights from a logit alone are off by 0.2 here, and cover in about six runs of ten."""
    found = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal(600)
        d = rng.random(600) < expit(1.6 * x)
        table = pd.DataFrame({"x": x, "d": d, "y": (EFFECT + x) * d + x + rng.standard_normal(600)})
        found.append(main("y ~ d + x", table, estimator="ipw", waive={"positivity": "Simulated."}))
    runs = pd.DataFrame(found)
    assert runs.estimate.mean() == pytest.approx(EFFECT, abs=0.05)
    assert 0.8 < runs.std_error.mean() / runs.estimate.std() < 1.25
    assert ((runs.conf_low < EFFECT) & (runs.conf_high > EFFECT)).mean() > 0.88


@pytest.mark.parametrize("copies", [1, 3])
def test_an_outlying_row_does_not_blow_up_the_interval_of_a_varying_effect(copies):
    """The curves fit it almost exactly, and its leverage once scaled up its modelled effect as if a residual."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 2)), columns=["x", "v"]).assign(village=range(600))
    table["d"] = (rng.random(600) < expit(0.5 * table.x)).astype(int)
    table["y"] = table.d * (1 + table.v) + table.x + rng.normal(size=600)
    usual = main("y ~ d + x + v", table, estimand="ate")["std_error"]
    table.loc[0, ["x", "v", "d", "y"]] = 0, -6, 0, 0
    keys = {"dependence": {"cluster": "village"}} if copies > 1 else {}
    found = main("y ~ d + x + v", table.loc[table.index.repeat(copies)], estimand="ate", **keys)
    assert found["std_error"] == pytest.approx(usual, rel=0.1)


def test_analyses_share_their_propensity_only_where_each_alone_would_learn_the_same(selected):
    table = selected[:600].assign(other=lambda own: own.y**2, village=np.arange(600) // 4)
    changes = {
        "first": {},
        "outcome": {"formula": "other ~ d + x + v", "estimator": "matching", "estimand": "att"},
        "folds": {"folds": 3},
        "clusters": {"dependence": {"cluster": "village"}},
        "learner": {"learner": "linear"},
        "rows": {"where": "village > 0"},
    }
    analyses = {name: {"formula": "y ~ d + x + v", "estimand": "ate"} | own for name, own in changes.items()}
    study = {"studyspec": 1, "name": "shared", "data": {"table": "unread.csv"}, "analyses": analyses}
    found = ss.run(ss.Study.model_validate(study), data=table)._fits.estimates
    first = found["first"].fit.nuisances.propensity
    assert [name for name in changes if found[name].fit.nuisances.propensity is first] == ["first", "outcome"]
    assert found["outcome"].interval.estimate == pytest.approx(
        main(data=table, **analyses["outcome"])["estimate"]
    )


def test_dml_refuses_a_treatment_that_a_control_determines(selected):
    with pytest.raises(StudyError, match="no variation left"):
        main("y ~ d + x + copy", selected.assign(copy=selected.d), estimator="dml")


def test_ties_share_a_match():
    pool = np.array([[0.0], [0.0], [2.0], [5.0], [9.0]])
    uses, distance = nearest(np.array([[1.0], [5.5], [20.0]]), pool, np.ones(3), Matching(caliper=2))
    assert uses == pytest.approx([1 / 3, 1 / 3, 1 / 3, 1, 0])
    assert distance == pytest.approx([1, 0.5, np.inf])


def test_matching_has_the_variance_of_abadie_and_imbens(selected):
    table = selected.assign(y=selected.y - selected.v - selected.g / 4)
    found = main("y ~ d + x", table, matching={"by": "distance"})
    treated, untreated = (table[table.d == arm] for arm in (1, 0))
    match = np.abs(treated.x.to_numpy()[:, None] - untreated.x.to_numpy()).argmin(axis=1)
    gaps, uses = treated.y.to_numpy() - untreated.y.to_numpy()[match], np.bincount(match)
    assert found["diagnostics"]["matching"]["uncorrected"] == pytest.approx(gaps.mean())
    variance = (((gaps - gaps.mean()) ** 2).sum() + (uses * (uses - 1)).sum()) / len(
        gaps
    ) ** 2  # the noise's is one
    assert found["std_error"] == pytest.approx(np.sqrt(variance), rel=0.12)


def test_rows_without_an_exact_match_are_listed(selected):
    table = selected.assign(d=selected.d.mask(selected.g == 0, 1))
    result = ss.fit("y ~ d + x + C(g)", data=table, matching={"exact": "g", "caliper": 3})
    assert result.units.main_excluded.notna().equals(table.g == 0)
    assert "that have counterparts in the other arm" in result.to_html()


@pytest.fixture(scope="module")
def one_sided():
    """Rows with a low `x` are never treated, and have a different effect."""
    rng, n = np.random.default_rng(7), 3000
    x = rng.uniform(-3, 1, n)
    d = (rng.random(n) < expit(3 * x - 1)) * 1
    return pd.DataFrame({"x": x, "d": d, "y": d * (1 + x) + x + rng.standard_normal(n)})


def test_positivity_names_undeclared_clusters_that_the_learner_recognises():
    rng = np.random.default_rng(0)
    villages = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"]).rename_axis("village")
    villages["d"] = (0.5 * villages.a + rng.normal(size=300) > 0) * 1
    table = villages.loc[villages.index.repeat(4)].reset_index()
    table["y"] = table.d + table.a + rng.normal(size=len(table))
    with pytest.raises(StudyError, match="300 groups that share their controls"):
        ss.fit("y ~ d + a + b", table, estimand="att")
    result = ss.fit("y ~ d + a + b", table, estimand="att", dependence={"cluster": "village"})
    assert "positivity" not in {finding.check for finding in result.findings}


def test_poor_positivity_withholds_the_ate_and_says_what_is_supported(one_sided):
    with pytest.raises(StudyError, match="rows with low `x` are hardly ever treated") as raised:
        main("y ~ d + x", one_sided, estimand="ate")
    (finding,) = [finding for finding in raised.value.findings if finding.check == "positivity"]
    assert "`estimand: att`" in finding.hint and 0.4 < finding.details["share"] < 0.6
    result = ss.fit("y ~ d + x", data=one_sided, estimand="att")
    assert "positivity" not in [finding.check for finding in result.findings]
    assert holds(result.to_dict()["analyses"]["main"], 1 + one_sided.x[one_sided.d == 1].mean())


def test_trimming_estimates_the_effect_on_the_rest(one_sided):
    result = ss.fit("y ~ d + x", data=one_sided, estimand="ate", trim=0.05)
    found, kept = result.to_dict()["analyses"]["main"], result.units.main_excluded.isna()
    assert [finding.severity for finding in result.findings if finding.check == "positivity"] == ["warning"]
    assert (
        found["n"] == kept.sum() == pytest.approx(len(kept) * found["diagnostics"]["overlap"]["target_kept"])
    )
    assert holds(found, 1 + one_sided.x[kept].mean())


def test_a_regression_is_warned_of_positivity_but_a_difference_in_differences_is_not(one_sided):
    findings = ss.fit("y ~ d + x", data=one_sided.assign(d=(one_sided.x > -1) * 1)).findings
    assert [finding.severity for finding in findings if finding.check == "positivity"] == ["warning"]
    cells = one_sided.assign(post=one_sided.index % 2)
    assert "positivity" not in [
        finding.check for finding in ss.fit("y ~ d:post + d + post", data=cells).findings
    ]


@pytest.mark.parametrize("keys", [{}, {"estimand": "ate"}, {"estimator": "matching"}])
def test_dropped_rows_that_take_a_whole_arm_stop_the_analysis(selected, keys):
    with pytest.raises(StudyError, match="is 1 in all"):
        main("y ~ d + x", selected.assign(x=selected.x.where(selected.d == 1)), **keys)


def test_trimming_that_takes_a_whole_arm_stops_the_analysis(one_sided):
    apart = one_sided[(one_sided.x + 1).abs() > 0.5]
    with pytest.raises(StudyError, match="row is left to compare"):
        main("y ~ d + x", apart.assign(d=(apart.x > -1) * 1), estimand="ate", trim=0.05)
