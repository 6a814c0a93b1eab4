"""The default learner's stack, the regions and the spatial basis of the final regression, and the textbook AIPW."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import studyspec as ss
from studyspec.estimators.adjusted.stack import stack_weights
from studyspec.stats.layout import Layout
from studyspec.stats.learners.folds import make_folds
from studyspec.stats.learners.linear_boosting import Inputs, binned, boosted
from studyspec.stats.learners.rule_search import find_rules
from studyspec.stats.learners.rule_terms import Sample, thresholds
from validation.rule_shapes import RULES, fitted, world

FORMULA = "y ~ d + a + b + c"


def ruled(rule, rows=1500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((rows, 3)), columns=list("abc"))
    eligible = rule(table) * 1.0
    table["d"] = (rng.random(rows) < 0.2 + 0.5 * eligible) * 1
    return table.assign(y=0.5 * table.d + 3 * eligible + table.a + rng.standard_normal(rows))


def main(formula, table, **keys):
    return ss.fit(formula, table, **{"estimand": "ate"} | keys).to_dict()["analyses"]["main"]


def test_the_stacks_weights_minimise_the_error_on_the_simplex():
    rng = np.random.default_rng(0)
    y, weights = rng.standard_normal(200), rng.random(200)
    members = y[:, None] * [0.5, 0.9, -1] + rng.standard_normal((200, 3)) * [0.3, 0.6, 1]
    best = minimize(
        lambda a: weights @ (members @ a - y) ** 2,
        np.ones(3) / 3,
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda a: a.sum() - 1},
    )
    assert stack_weights(members, y, weights) == pytest.approx(best.x, abs=1e-3)


def test_the_trees_learn_a_box_beside_a_slope_and_nothing_from_noise():
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((1500, 3)), rng.standard_normal(1500)
    given, folds = Inputs(binned(x), x), make_folds(Layout(np.arange(1500)), 5, rng)
    for mean, most in ((2 * x[:, 2] + 3 * (x[:, :2] > 0).all(axis=1), 0.15), (2 * x[:, 2], 0.01)):
        found = boosted(given, mean + noise, np.ones(1500), folds, binary=False, at=[given])[0]
        assert np.mean((found - mean) ** 2) < most


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (lambda t: (t.a > 0.5) & (t.b < 0.5) & (t.c > -0.5), "`b` above 0."),
        (lambda t: t.a - t.b + t.c > 0.5, "a linear index"),
    ],
)
def test_an_eligibility_rule_is_adjusted_for_whole(rule, words):
    found = main(FORMULA, ruled(rule))
    (selected,) = (each for each in found["adjustments"] if each["rule"] == "selected-terms")
    assert words in selected["description"] and selected["estimate_change"] < 0
    assert abs(found["estimate"] - 0.5) < 2.5 * found["std_error"] < 0.2


@pytest.mark.parametrize(
    "rule", ["two of four", "a union of three pairs", "a threshold that depends on another"]
)
def test_a_rule_of_any_shape_leaves_no_bias_under_a_dose(rule):
    found = [fitted(world(np.random.default_rng(run), rule, dose=True), dose=True) for run in range(3)]
    assert abs(np.mean([each["estimate"] for each in found]) - 1) < 0.035  # one standard error is 0.014
    assert all(0.02 < each["std_error"] < 0.028 for each in found)


@pytest.mark.parametrize("rule", ["three of six", "a union of three pairs", "a curved boundary"])
def test_a_rule_fainter_than_the_noise_leaves_what_knowing_it_would(rule):
    gaps = []
    for run in range(3):
        table = world(np.random.default_rng(run), rule, dose=True, height=0.8)
        x = table[list("abcefg")].to_numpy().T
        known = np.column_stack([table.d, np.ones(len(table)), *x, x[3] ** 2, RULES[rule](x)])
        found = fitted(table, dose=True)
        gaps.append((found["estimate"] - np.linalg.lstsq(known, table.y)[0][0]) / found["std_error"])
    assert abs(np.mean(gaps)) < 0.5


def test_the_rows_beside_a_sloping_boundary_say_nothing_of_the_effect():
    table = ruled(lambda t: t.a - t.b + t.c > 0.5)
    found = ss.fit(FORMULA, table, estimator="dml")._fits.estimates["main"]
    near = np.abs(found.design.controls @ [1, -1, 1] - 0.5) < 0.02
    weights = np.abs(found.fit.effect.contrast)
    assert near.sum() > 5 and weights[near].mean() < 0.3 * weights.mean()


def test_an_effect_may_differ_between_the_sides_of_a_rule():
    table = ruled(lambda t: (t.a > 0) ^ (t.b > 0))
    side = ((table.a > 0) ^ (table.b > 0)) * 1.0
    found, moved = (
        main(FORMULA, table.assign(y=table.y + gap * table.d * (side - side.mean()))) for gap in (0, 3)
    )
    assert moved["estimate"] == pytest.approx(found["estimate"], abs=0.02)


def test_thresholds_are_placed_to_the_row_and_noise_has_none():
    rng = np.random.default_rng(0)
    x, noise, cuts = rng.random((1500, 5)), rng.standard_normal((2, 1500)), [0.3, 0.5, 0.6, 0.7]
    met = (x[:, :4] > cuts).sum(axis=1) >= 2
    sample = Sample((x.T - 0.5) * 12**0.5, np.zeros((0, 1500), int), np.arange(1500))
    (found,), none = (list(find_rules(sample, noise + height * met)) for height in (3, 0))
    columns, placed = np.array(thresholds(found.terms)).T
    assert list(columns) == [0, 1, 2, 3] and not none
    assert 0.5 + placed / 12**0.5 == pytest.approx(cuts, abs=0.01)


def test_a_surface_in_two_ordinary_controls_is_adjusted_for():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((1000, 3)), columns=["p", "rain", "q"])
    field = 1.5 * np.sin(17 * table.p) * np.sin(15 * table.q)
    table["d"] = field + rng.standard_normal(1000)
    table["y"] = 0.5 * table.d + field + rng.standard_normal(1000)
    found = main("y ~ d + p + rain + q", table, estimator="dml", estimand="coefficient")
    assert any("a surface in `p` and `q`" in each["description"] for each in found["adjustments"])
    assert abs(found["estimate"] - 0.5) < 2.5 * found["std_error"] < 0.11


def test_a_jump_in_two_controls_is_not_taken_for_a_surface():
    found = main(FORMULA, ruled(lambda t: (t.a > 0) ^ (t.b > 0)))
    (selected,) = (each for each in found["adjustments"] if each["rule"] == "selected-terms")
    assert "a rule of" in selected["description"] and "surface" not in selected["description"]


def test_coordinates_in_any_projection_adjust_for_a_field_but_a_location_alone_does_not():
    rng = np.random.default_rng(0)
    lon, lat, rain = rng.random((3, 800))
    field = 1.5 * np.sin(17 * lon) * np.sin(15 * lat)
    table = pd.DataFrame({"lon": lon, "lat": lat, "rain": rain, "p": 1e5 * (lon + lat), "q": 1e5 * lat})
    table["d"] = (rng.random(800) < expit(field)) * 1
    table["y"] = 0.5 * table.d + 2 * field + rng.standard_normal(800)
    found, plain = (
        main(f"y ~ d + rain + {others}", table, location={"x": "lon", "y": "lat"})
        for others in ("p + q", "q")
    )
    assert abs(found["estimate"] - 0.5) < 2.5 * found["std_error"] < 0.3
    assert found["diagnostics"]["cross_fitting"]["knots"] > 100
    assert plain["diagnostics"]["cross_fitting"]["knots"] == 0 and plain["conf_low"] > 1


@pytest.mark.parametrize(("estimand", "score"), [("ate", "ATE"), ("att", "ATTE")])
def test_the_textbook_aipw_equals_doublemls_on_the_same_predictions(estimand, score):
    import doubleml
    from doubleml.utils import DMLDummyClassifier, DMLDummyRegressor

    table = ruled(lambda t: t.a > 0, 600)
    table["d"] = (np.random.default_rng(1).random(600) < expit(2.5 * table.b)) * 1
    result = ss.fit(
        FORMULA, table, estimator="textbook-aipw", estimand=estimand, waive={"positivity": "Simulated."}
    )
    ours = result._fits.estimates["main"]
    made, design = ours.fit.nuisances, ours.design
    data = doubleml.DoubleMLData.from_arrays(design.controls, design.outcome, design.treatment)
    given = {"ml_g0": made.outcome_untreated, "ml_g1": made.outcome_treated, "ml_m": made.propensity}
    theirs = doubleml.DoubleMLIRM(data, DMLDummyRegressor(), DMLDummyClassifier(), score=score)
    theirs.fit(external_predictions={"d": {name: values[:, None].copy() for name, values in given.items()}})
    assert ours.interval.estimate == pytest.approx(theirs.coef[0], rel=1e-10)
    assert np.linalg.norm(ours.fit.effect.influence) == pytest.approx(theirs.se[0], rel=1e-10)
    assert ours.interval.std_error == pytest.approx(theirs.se[0], rel=0.02)
    assert [each.rule for each in ours.fit_adjustments] == ["clipped-propensities"]
    assert "an unpenalised regression on the whole sample" not in result.to_html()


def test_the_textbook_aipw_takes_labels_features_and_heterogeneity():
    table, rng = ruled(lambda t: t.a > 9, 600), np.random.default_rng(1)
    table = table.assign(guess=table.y + rng.standard_normal(600), label=table.y.where(rng.random(600) < 0.5))
    formula = 'f(guess, labels=label, held_out=True) ~ d + a + f("c*")'
    found = main(formula, table, estimator="textbook-aipw", heterogeneity={"by": ["a"]})
    assert abs(found["estimate"] - 0.5) < 3 * found["std_error"] < 0.6
    assert {"sensitivity", "heterogeneity"} <= found.keys()
