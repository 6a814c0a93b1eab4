import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.errors import StudyError
from validation.heterogeneity import covers, heterogeneous
from validation.worlds import PREDICTED, with_prediction


def experiment(size=2000, seed=0):
    """The effect is `x`, plus 1 in the north."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=size),
            "zone": rng.choice(["north", "south"], size),
            "d": rng.integers(2, size=size),
        }
    )
    table["effect"] = table.x + (table.zone == "north")
    return table.assign(y=table.effect * table.d + table.x + 0.5 * rng.normal(size=size))


def run(table, formula="y ~ d", options=(), **keys):
    keys.setdefault("by", ["x", "zone"])
    result = ss.fit(formula, table, **{"strategy": "randomized", **dict(options)}, heterogeneity=keys)
    return result.to_dict()["analyses"]["main"]["heterogeneity"], result.units


@pytest.mark.parametrize("learner", ["dr", "t", "x", "forest"])
def test_every_learner_recovers_effects_that_a_control_confounds(learner):
    if learner == "forest":
        pytest.importorskip("econml")
    table, rng = experiment(), np.random.default_rng(1)
    # Where `x` is high, treatment follows `w`: a model that leaves `w` out takes that for a larger effect.
    table["w"] = rng.normal(size=len(table))
    table["d"] = (np.tanh(table.x) * table.w > rng.logistic(size=len(table))).astype(int)
    table["y"] = table.effect * table.d + table.w + 0.5 * rng.normal(size=len(table))
    options = {"strategy": "backdoor", "estimand": "ate"}
    entry, units = run(table, "y ~ d + x + w + x:w", options, learner=learner)
    assert entry["p_value"] < 1e-6
    assert units.main_cate.corr(table.effect) > 0.93
    assert np.polyfit(table.effect, units.main_cate, 1)[0] == pytest.approx(1, abs=0.17)


@pytest.mark.parametrize("seed", range(3))
def test_rounding_error_ranks_no_unit(seed):
    table = experiment(400, seed)
    table["y"] -= table.effect * table.d
    first, second = run(table)[0], run(table.assign(y=table.y + 100))[0]
    assert second["p_value"] == pytest.approx(first["p_value"])
    assert [each["estimate"] for each in second["groups"]] == pytest.approx(
        [each["estimate"] for each in first["groups"]]
    )


def test_groups_targeting_and_policy_match_the_truth():
    table = experiment(6000)
    entry, units = run(table)
    quartiles = table.effect.groupby(pd.qcut(table.effect, 4), observed=True).mean()
    np.testing.assert_allclose([group["estimate"] for group in entry["groups"]], quartiles, atol=0.1)
    assert entry["targeting"][0]["estimate"] == pytest.approx(table.effect.nlargest(600).mean(), abs=0.15)
    policy = entry["policy"]
    assert policy["share_treated"] == pytest.approx((table.effect > 0).mean(), abs=0.03)
    assert policy["against_treating_all"]["estimate"] == pytest.approx(
        -table.effect.clip(upper=0).mean(), abs=0.03
    )
    assert policy["against_treating_none"]["estimate"] == pytest.approx(
        table.effect.clip(lower=0).mean(), abs=0.05
    )
    north, south = entry["moderators"]["zone"]["groups"]
    assert (north["group"], covers(north, 1), covers(south, 0)) == ("north", True, True)
    assert entry["moderators"]["zone"]["p_value"] < 1e-6
    assert [group["group"][:7] for group in entry["harmed"] if group["clear"]] == ["group 1", "`x` low"]
    assert 0.94 < table.effect.between(units.main_effect_low, units.main_effect_high).mean() < 0.96


def test_where_lower_is_better_and_treatment_costs_the_policy_follows():
    table = experiment()
    entry, _ = run(table, better="lower", cost=0.5)
    assert entry["policy"]["share_treated"] == pytest.approx((table.effect < -0.5).mean(), abs=0.04)
    assert entry["targeting"][0]["estimate"] < -1 and entry["harmed"][0]["estimate"] > 1


def test_a_moderator_that_only_images_show_is_found():
    entry, units, truth = heterogeneous(np.random.default_rng(0), "images", "linear", 4000)
    assert entry["varies"] and units.main_cate.corr(truth) >= 0.9
    assert list(entry["moderators"]) == ["x2"]


def test_a_constant_effect_is_seldom_called_varying():
    p_values = []
    for seed in range(40):
        table = experiment(300, seed)
        p_values.append(run(table.assign(y=table.y - table.effect * table.d), by="x")[0]["p_value"])
    assert np.mean(np.less(p_values, 0.05)) <= 0.1
    assert 0.4 < np.mean(p_values) < 0.8


def test_groups_cover_where_an_arm_is_thin():
    """The outcome curves where treatment is nearly certain. Raw scores took what the learner shrank for effects."""
    errors = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"x": rng.normal(size=1000)})
        table["d"] = (1.8 * table.x > rng.logistic(size=1000)).astype(int)
        table["y"] = table.d + table.x + table.x**2 + rng.normal(size=1000)
        entry, _ = run(table, "y ~ d + x", {"strategy": "backdoor"}, by="x")
        groups = entry["moderators"]["x"]["groups"] + entry["groups"]
        errors += [(group["estimate"] - 1) / group["std_error"] for group in groups if group["estimate"]]
    assert 0.75 < np.sqrt(np.mean(np.square(errors))) < 1.25


def test_rows_that_are_never_treated_get_no_effect():
    table = experiment()
    table["d"] *= table.x > -0.5
    table["y"] = table.d + 2 * (table.x + 0.5).abs() + table.y - table.x - table.effect * experiment().d
    options = {"strategy": "backdoor", "estimand": "att"}
    result = ss.fit("y ~ d + x", table, **options, heterogeneity={"by": "x"})
    entry, effects = result.to_dict()["analyses"]["main"]["heterogeneity"], result.units.main_cate
    assert effects[table.x < -0.8].isna().mean() > 0.97 and effects[table.x > -0.4].notna().all()
    assert entry["unsupported"] == effects.isna().sum() and not entry["varies"]
    assert all(abs(group["estimate"] - 1) < 0.15 for group in entry["moderators"]["x"]["groups"])
    assert any(f"leaves out {entry['unsupported']} rows" in finding.message for finding in result.findings)


@pytest.mark.parametrize("formula", ["y ~ d + C(code)", "y ~ d | code"])
def test_numbers_that_the_formula_takes_as_groups_are_not_cut_into_terciles(formula):
    table = experiment(900).assign(code=np.arange(900) % 9 * 10)
    groups = run(table, formula, by="code")[0]["moderators"]["code"]["groups"]
    assert [group["group"] for group in groups] == [str(code) for code in range(0, 90, 10)]


def test_a_predicted_outcome_is_corrected_and_a_group_without_labels_gets_no_estimate():
    table = with_prediction(np.random.default_rng(0), experiment(5000), share=0.3)
    table.loc[:59, ["zone", "survey"]] = "island", np.nan
    entry, units = run(table, f"{PREDICTED} ~ d")
    island, north, _ = entry["moderators"]["zone"]["groups"]
    assert island == {"group": "island", "n": 60, "estimate": None}
    assert north["estimate"] == pytest.approx(1, abs=0.15)  # the predictions alone give 0.4
    assert units.main_effect_low.notna().equals(table.survey.notna())


def test_row_order_changes_nothing_and_excluded_rows_get_no_effect():
    table = experiment(500).assign(village=range(500))
    table.loc[3, "x"] = np.nan
    entry, units = run(table, options={"unit": "village"})
    again, shuffled = run(table.sample(frac=1, random_state=0), options={"unit": "village"}, by=["zone", "x"])
    assert entry == again
    pd.testing.assert_frame_equal(units, shuffled.sort_values("village", ignore_index=True))
    assert list(np.flatnonzero(units.main_cate.isna())) == [3]


def test_an_interaction_in_the_formula_and_survey_weights_are_allowed_for():
    table = experiment(3000).assign(weight=lambda table: np.where(table.x > 0, 3, 1))
    entry, _ = run(table, "y ~ d + x + d:x", {"weights": "weight"})
    expected = np.average(table.effect, weights=table.weight)
    assert entry["targeting"][-1]["estimate"] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    ("formula", "by", "rows", "complaint"),
    [
        ("y ~ d", "y", 300, "the outcome or the treatment"),
        ("y ~ d", "zoen", 300, "Did you mean `zone`"),
        ("y ~ d", "x", 25, "too few for `heterogeneity`"),
        ("y ~ d + f(x, labels=x, held_out=True)", "zone", 300, "only a predicted outcome"),
    ],
)
def test_what_cannot_be_valid_is_refused(formula, by, rows, complaint):
    with pytest.raises(StudyError, match=complaint):
        ss.fit(formula, experiment(rows), heterogeneity={"by": by})
