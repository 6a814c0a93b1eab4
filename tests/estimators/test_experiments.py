from itertools import product

import numpy as np
import pandas as pd
import pyfixest as pf
import pytest

import studyspec as ss
from studyspec.errors import StudyError

pytestmark = pytest.mark.filterwarnings("ignore:::pyfixest")


def run(formula, data, **keys):
    return ss.fit(formula, data=data, strategy="randomized", **keys)


def main(formula, data, **keys):
    return run(formula, data, **keys).to_dict()["analyses"]["main"]


@pytest.fixture(scope="module")
def trial():
    """The chance of treatment and the effect both differ by stratum."""
    rng, n = np.random.default_rng(0), 1200
    table = pd.DataFrame({"s": rng.integers(3, size=n), "x": rng.standard_normal(n)})
    table["chance"] = 0.15 + 0.2 * table.s
    table["d"] = (rng.random(n) < table.chance) * 1
    return table.assign(y=table.d * (table.s + table.x) + 2 * table.s + table.x + rng.standard_normal(n))


@pytest.mark.parametrize("keys", [{}, {"estimand": "ate"}, {"estimator": "difference-in-means"}])
def test_the_difference_in_means_has_neymans_variance(trial, keys):
    arms, found = trial.groupby("d").y, main("y ~ d", trial, **keys)
    assert found["estimate"] == pytest.approx(arms.mean().diff()[1])
    assert found["std_error"] == pytest.approx(np.sqrt((arms.var() / arms.size()).sum()))


@pytest.mark.parametrize("keys", [{"estimator": "lin"}, {"estimator": "regression", "estimand": "ate"}])
def test_lin_is_the_interacted_regression(trial, keys):
    theirs = pf.feols("y ~ d * c", trial.assign(c=trial.x - trial.x.mean()), vcov="HC2")
    found = main("y ~ d + x", trial, **keys)
    assert found["estimate"] == pytest.approx(theirs.coef()["d"])
    # Ours is for the population, in which the mean of `x` is not known.
    added = theirs.coef()["d:c"] ** 2 * trial.x.var() / len(trial)
    assert found["std_error"] == pytest.approx(np.sqrt(theirs.se()["d"] ** 2 + added), rel=0.01)


def test_strata_are_weighted_by_their_sizes(trial):
    gaps = trial.groupby(["s", "d"]).y.mean().unstack().diff(axis=1)[1]
    expected = np.average(gaps, weights=trial.groupby("s").size())
    assert main("y ~ d", trial, assignment={"strata": "s"})["estimate"] == pytest.approx(expected)
    assert main("y ~ d | s", trial, estimator="lin")["estimate"] == pytest.approx(expected)


def test_known_probabilities_weight_the_arms(trial):
    means = [
        np.average(trial.y, weights=w) for w in ((1 - trial.d) / (1 - trial.chance), trial.d / trial.chance)
    ]
    assert main("y ~ d", trial, assignment={"probability": "chance"})["estimate"] == pytest.approx(
        means[1] - means[0]
    )
    with pytest.raises(StudyError, match="`s` is not a probability"):
        main("y ~ d", trial, assignment={"probability": "s"})


def test_a_stratum_with_one_arm_is_left_out(trial):
    result = run("y ~ d", trial.assign(d=trial.d * (trial.s > 0)), assignment={"strata": "s"})
    assert result.units.main_excluded.notna().equals(trial.s == 0)


def test_matched_pairs_give_the_paired_t_test_and_the_exact_p_value():
    rng = np.random.default_rng(1)
    gaps = rng.normal(0.6, 1, 10)
    level = rng.normal(0, 5, 10)
    table = pd.DataFrame(
        {"pair": np.tile(np.arange(10), 2), "d": np.repeat([0, 1], 10), "y": np.r_[level, level + gaps]}
    )
    found = main("y ~ d", table, assignment={"strata": "pair", "draws": 20_000})
    assert found["std_error"] == pytest.approx(gaps.std(ddof=1) / np.sqrt(10))
    assert found["df"] == pytest.approx(9)
    exact = np.mean(np.abs(np.array(list(product([-1, 1], repeat=10))) @ gaps) >= abs(gaps.sum()) - 1e-9)
    assert found["experiment"]["randomization"]["p_value"] == pytest.approx(exact, abs=0.01)


def test_assigned_clusters_cluster_the_interval_and_the_test(trial):
    village = trial.index // 20
    table = trial.assign(
        village=village, d=village % 2, y=trial.x + np.random.default_rng(2).normal(size=60)[village]
    )
    found = main("y ~ d", table, assignment={"clusters": "village"})
    assert found["std_error"] == pytest.approx(
        main("y ~ d", table, dependence={"cluster": "village"})["std_error"]
    )
    assert found["experiment"]["randomization"]["units"] == 60
    assert found["experiment"]["randomization"]["p_value"] == pytest.approx(found["p_value"], abs=0.06)
    with pytest.raises(StudyError, match="has both arms"):
        main("y ~ d", table.assign(d=trial.d), assignment={"clusters": "village"})


def test_the_randomization_test_holds_its_level_when_every_chance_differs():
    p_values = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        chance = rng.uniform(0.1, 0.9, 60)
        table = pd.DataFrame(
            {"p": chance, "d": (rng.random(60) < chance) * 1, "y": 3 * chance + rng.exponential(size=60)}
        )
        found = main("y ~ d", table, assignment={"probability": "p", "draws": 99})
        p_values.append(found["experiment"]["randomization"]["p_value"])
    assert 0.12 < np.mean(np.array(p_values) <= 0.2) < 0.28


def test_unequal_attrition_stands_beside_the_answer(trial):
    lost = (trial.d == 1) & (trial.x < -0.5)
    result = run("y ~ d + x", trial.assign(y=trial.y.mask(lost)), where="s > 0")
    experiment = result.to_dict()["analyses"]["main"]["experiment"]
    assigned = (trial.d == 1) & (trial.s > 0)
    assert experiment["attrition"]["treated"] == {"assigned": assigned.sum(), "lost": (lost & assigned).sum()}
    assert experiment["attrition"]["gap"]["p_value"] < 0.001
    assert experiment["balance"][0]["before"] > 0.4
    assert "lost different shares" in result.to_html()


@pytest.fixture(scope="module")
def rounds():
    """120 villages, of which half are treated, in ten rounds."""
    rng, village = np.random.default_rng(0), np.repeat(np.arange(120), 10)
    table = pd.DataFrame({"village": village, "round": np.tile(np.arange(10), 120), "d": village % 2})
    return table.assign(y=rng.normal(size=120)[village] + 0.2 * rng.normal(size=1200))


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        ("y ~ d", {"unit": "village", "time": "round"}),
        ("y ~ d", {"dependence": {"cluster": "village"}}),
        ("y ~ after | round", {"unit": "village", "time": "round"}),
    ],
)
def test_the_randomization_test_keeps_together_the_rows_that_share_their_arm(rounds, formula, keys):
    table = rounds.assign(after=rounds.d * (rounds["round"] > 0))
    found = main(formula, table, assignment={"draws": 1999}, **keys)
    test = found["experiment"]["randomization"]
    assert test["units"] == 120 and test["p_value"] == pytest.approx(found["p_value"], abs=0.05)


def test_an_interval_is_not_clustered_below_the_level_of_assignment(rounds):
    table = rounds.assign(household=np.arange(1200) // 2, district=rounds.village // 4)
    with pytest.raises(StudyError, match="clustered by the smaller `household`"):
        run("y ~ d", table, assignment={"clusters": "village"}, dependence={"cluster": "household"})
    assert (
        main("y ~ d", table, assignment={"clusters": "village"}, dependence={"cluster": "district"})["df"]
        < 30
    )
