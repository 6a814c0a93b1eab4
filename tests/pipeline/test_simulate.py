import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t as student
from typer.testing import CliRunner

import studyspec as ss
from studyspec.cli.app import app
from studyspec.extensions.simulation.noise import NoiseComponent, noise_draws, patch_draws
from studyspec.extensions.simulation.noise_fit import fit_noise
from studyspec.stats.layout import Layout
from validation import spatial_worlds
from validation.worlds import PREDICTED, shared, with_prediction

CLUSTERS, SIZE = 60, 20
CLUSTERED = {"dependence": {"cluster": "village"}}


def study(formula="y ~ d", data=None, **analysis):
    analyses = {"main": {"formula": formula, **analysis}}
    return ss.Study.model_validate({"studyspec": 1, "name": "plan", "data": data or {}, "analyses": analyses})


def simulated(plan, table, **settings):
    return ss.simulate(plan, data=table, **settings).to_dict()["analyses"]["main"]


@pytest.fixture
def trial():
    """A cluster trial with an effect of 0.5, and noise of variance one of which a fifth is by village."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"village": np.repeat(np.arange(CLUSTERS), SIZE)})
    table["d"] = table.village % 2
    noise = np.sqrt(0.2) * shared(rng, table.village) + np.sqrt(0.8) * rng.standard_normal(len(table))
    return table.assign(y=0.5 * table.d + noise)


def textbook(sd, icc):
    """Bloom's (1995) smallest detectable effect of a balanced cluster trial."""
    return (
        student.ppf([0.975, 0.8], CLUSTERS - 2).sum() * 2 * sd * np.sqrt((icc + (1 - icc) / SIZE) / CLUSTERS)
    )


def test_a_cluster_trial_agrees_with_the_textbook_before_any_outcome_exists(trial):
    expected = textbook(2, 0.1)
    plan = study(simulation={"sd": 2, "icc": 0.1, "effect": expected}, **CLUSTERED)
    found = simulated(plan, trial.drop(columns="y"))
    assert found["mde"] == pytest.approx(expected, rel=0.05)
    assert 0.76 < found["power"] < 0.84
    assert 0.93 < found["coverage"] < 0.97
    assert abs(found["bias"]) < 3 * found["monte_carlo_error"]["bias"]


def test_noise_comes_from_the_residuals_and_never_from_the_effect(trial):
    found = simulated(study(**CLUSTERED), trial, runs=600)
    means = trial.groupby("village").mean()
    error = 2 * np.sqrt(means.groupby("d").y.var().mean() / CLUSTERS)
    assert found["mde"] == pytest.approx(student.ppf([0.975, 0.8], CLUSTERS - 2).sum() * error, rel=0.08)
    assert found["assumptions"]["sources"]["dependence"] == "estimated"

    one, other = (
        simulated(study(**CLUSTERED), trial.assign(y=trial.y + k * trial.d), runs=20) for k in (0, 40)
    )
    assert other["mde"] == pytest.approx(one["mde"])
    assert other["effect"] == one["effect"]


def test_a_blind_simulation_does_not_read_the_outcome(trial):
    one, other = (simulated(study(), trial.assign(y=k * trial.y), runs=20, blind=True) for k in (1, 50))
    assert one == other
    assert set(one["assumptions"]["sources"].values()) == {"assumed"}


def test_a_variance_that_ignores_the_dependence_is_shown_not_to_cover():
    places = spatial_worlds.scattered(400, np.random.default_rng(1))
    table = pd.DataFrame(spatial_worlds.degrees(places), columns=["lon", "lat"])
    table["d"] = (spatial_worlds.regions(places) % 2).astype(float)
    plan = study(data={"location": {"x": "lon", "y": "lat"}}, dependence="independent")
    assert simulated(plan, table, spatial=0.7, range="30 km", runs=150)["coverage"] < 0.7


def test_more_labels_and_better_predictions_detect_smaller_effects(trial):
    curves = {"labels": [100, 800], "r2": [0, 0.9]}
    found = simulated(
        study(f"{PREDICTED} ~ d"), trial, labels=200, r2=0.5, effect=0.25, runs=300, curves=curves
    )
    for point in (*found["curves"]["labels"], *found["curves"]["r2"], found):
        labels, r2 = point.get("labels", 200), point.get("r2", 0.5)
        assert point["mde"] == pytest.approx(2.8 * 2 * np.sqrt(r2 / 1200 + (1 - r2) / labels), rel=0.15)
    assert found["labels_needed"] == pytest.approx(0.5 / ((0.25 / 5.6) ** 2 - 0.5 / 1200), rel=0.25)


def test_the_studys_own_labels_and_predictions_set_the_baseline(trial):
    table = with_prediction(np.random.default_rng(2), trial, share=0.3)
    plan = study(f"{PREDICTED} ~ d", **CLUSTERED)
    found = simulated(plan, table, runs=100, curves={"labels": []})
    assert found["assumptions"]["labels"] == table.survey.count()
    assert found["assumptions"]["r2"]["f_predicted"] == pytest.approx(0.79, abs=0.06)
    assert found["spread"] == pytest.approx(ss.run(plan, data=table).tidy().std_error[0], rel=0.2)


def test_labels_that_are_too_few_for_a_small_arm_count_against_the_power(trial):
    table = trial.assign(d=(trial.index < 40).astype(float))
    found = simulated(study(f"{PREDICTED} ~ d"), table, labels=40, effect=9, runs=40, curves={"labels": []})
    assert found["refused"] > 10
    assert found["power"] <= 1 - found["refused"] / 40
    assert found["mde"] is None
    assert "d = 1" in found["refusal"]


@pytest.mark.parametrize(
    ("formula", "keys", "settings"),
    [
        ("y ~ d", {"family": "logit"}, {"mean": 0.3}),
        ("y ~ d", {"family": "poisson"}, {"mean": 4}),
        (f"log({PREDICTED}) ~ d", {"correction": "calibration"}, {"curves": {"labels": []}}),
        (f"y ~ {PREDICTED}", {}, {"curves": {"labels": []}}),
    ],
)
def test_the_planted_effect_is_what_each_kind_of_analysis_finds(trial, formula, keys, settings):
    table = trial.assign(predicted=0.1 + 0.8 * trial.d, survey=trial.d.where(trial.index % 3 == 0)).drop(
        columns="y"
    )
    found = simulated(study(formula, **keys), table, effect=0.4, runs=60, blind=True, **settings)
    assert abs(found["bias"]) < 3.5 * found["monte_carlo_error"]["bias"] < 0.1
    assert found["coverage"] > 0.85


def test_staggered_adoption_is_simulated_on_its_own_timing():
    table = pd.DataFrame({"unit": np.repeat(np.arange(90), 5), "year": np.tile(np.arange(2000, 2005), 90)})
    table["d"] = (table.year >= np.array([2002, 2003, 9999])[table.unit % 3]).astype(int)
    plan = study(data={"unit": "unit", "time": "year"}, strategy="did")
    fresh, lasting = (simulated(plan, table, persistence=each, runs=60) for each in (0, 0.9))
    assert fresh["estimator"] == "callaway-santanna"
    assert lasting["mde"] < 0.7 * fresh["mde"]


def test_fitted_noise_recovers_what_fixed_effects_leave_of_a_lasting_shock():
    unit, time = np.divmod(np.arange(4000), 8)
    layout, rng = Layout(unit, time, clusters=unit[:, None] // 5), np.random.default_rng(0)

    def within(values):
        return (values.reshape(len(values), -1, 8) @ (np.eye(8) - 1 / 8)).reshape(len(values), -1)

    drawn = noise_draws(layout, {NoiseComponent("unit"): 1, NoiseComponent("cluster", 0.85): 2})(rng, 1)
    noise = fit_noise(within(drawn)[0], layout, within, rng)
    assert noise[NoiseComponent("unit")] == pytest.approx(1, rel=0.15)
    # Eight periods cannot tell one rate of fading from the next, but they show how far a cluster's mean moves.
    change = np.repeat([-0.25, 0.25], 4)
    fading = 0.85 ** np.abs(np.arange(8) - np.arange(8)[:, None])
    moved = noise_draws(layout, noise)(rng, 50).reshape(50, 100, 5, 8).mean(axis=2) @ change
    assert moved.std() == pytest.approx(np.sqrt(change @ (2 * fading + np.eye(8) / 5) @ change), rel=0.12)


def test_fitted_noise_keeps_the_spread_of_a_random_walk():
    layout, rng = Layout(*np.divmod(np.arange(10_000), 20)), np.random.default_rng(0)

    def within(values):
        return (values.reshape(len(values), -1, 20) @ (np.eye(20) - 1 / 20)).reshape(len(values), -1)

    walks = rng.standard_normal((500, 20)).cumsum(axis=1).reshape(1, -1)
    noise, change = fit_noise(within(walks)[0], layout, within, rng), np.repeat([-0.1, 0.1], 10)
    moved = noise_draws(layout, noise)(rng, 20).reshape(20, 500, 20) @ change
    assert moved.std() == pytest.approx(np.linalg.norm(change.cumsum()), rel=0.06)


@pytest.mark.parametrize(("reach", "low", "high"), [(0, 0, 0.05), (15, 0.5, 0.9)])
def test_fitted_noise_has_a_field_only_where_the_residuals_do(reach, low, high):
    rng = np.random.default_rng(3)
    places = spatial_worlds.scattered(800, rng)
    residual = spatial_worlds.fields(places, reach, 1, rng)[0]
    layout = spatial_worlds.layout_of(places)
    noise = fit_noise(residual - residual.mean(), layout, lambda rows: rows - rows.mean(axis=1)[:, None], rng)
    assert low <= sum(variance for part, variance in noise.items() if part.level == "space") < high


def test_patches_share_error_as_they_share_pixels():
    layout = spatial_worlds.layout_of(np.array([[0.1, 0.1], [3.1, 0.1], [20.1, 0.1]]))
    correlation = np.cov(patch_draws(layout, 6000)(np.random.default_rng(0), 4000).T)
    assert correlation[0] == pytest.approx([1, 0.5, 0], abs=0.07)


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"icc": 0.1}, "need clusters"), ({"r2": 0.5}, "need a predicted node"), ({"spatial": 0.5}, "together")],
)
def test_an_assumption_that_would_be_ignored_is_refused(trial, settings, words):
    result = ss.simulate(study(), data=trial, **settings)
    assert not result.analyses
    assert words in result.findings[0].message


def test_the_command_prints_json_or_a_table_and_withholds_a_flawed_analysis(trial, tmp_path):
    trial.assign(predicted=trial.y).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "study.yaml").write_text(study(f"{PREDICTED} ~ d", {"table": "rows.csv"}).to_yaml())
    command = ["simulate", str(tmp_path), "--runs", "20", "--labels", "50"]
    printed = CliRunner().invoke(app, [*command, "--format", "json"])
    assert printed.exit_code == 0
    assert {"bias", "coverage", "power", "mde"} <= json.loads(printed.stdout)["analyses"]["main"].keys()
    table = CliRunner().invoke(app, command).stdout
    assert "labels 50" in table
    assert "No outcome was read, since the table has no column `survey`" in table

    (tmp_path / "study.yaml").write_text(study("f(predicted) ~ d", {"table": "rows.csv"}).to_yaml())
    printed = CliRunner().invoke(app, command)
    assert printed.exit_code == 1
    assert "withheld because of uncorrected-prediction" in printed.stdout


def reported_width(plan, table):
    return ss.run(plan, data=table).tidy().eval("conf_high - conf_low")[0]


@pytest.mark.parametrize(("family", "effects"), [("logit", ""), ("poisson", ""), ("logit", " | village")])
def test_a_logit_or_poisson_outcome_keeps_what_its_controls_and_groups_explain(trial, family, effects):
    rng = np.random.default_rng(4)
    table = trial.assign(d=trial.index % 2, x=rng.standard_normal(len(trial)))
    index = 2 * shared(rng, table.village) if effects else 2.5 * table.x
    y = rng.logistic(size=len(table)) < index if family == "logit" else rng.poisson(np.exp(1 + index / 2.5))
    plan, table = study(f"y ~ d + x{effects}", family=family), table.assign(y=y * 1)
    found = simulated(plan, table, runs=40, effect=0.05)
    assert found["width"] == pytest.approx(reported_width(plan, table), rel=0.12)


def test_the_baseline_does_not_depend_on_the_units_of_a_control(trial):
    rng = np.random.default_rng(4)
    x, z = rng.standard_normal((2, len(trial)))
    table = trial.assign(x=x, y=(rng.logistic(size=len(trial)) < 2.5 * x + z) * 1)
    plan = study("y ~ d + x + z", family="logit")
    plain, large = (simulated(plan, table.assign(z=z * unit), runs=20, effect=0.05) for unit in (1, 1e10))
    assert large["width"] == pytest.approx(plain["width"], rel=1e-6)


def test_the_mean_of_a_count_does_not_depend_on_where_a_dose_starts(trial):
    plan, table = study(family="poisson"), trial.assign(d=50 + np.random.default_rng(8).standard_normal(1200))
    found = simulated(plan, table, blind=True, mean=4, effect=0.2, runs=20)
    assert found["width"] == pytest.approx(3.92 / np.sqrt(4 * 1200), rel=0.08)
    assert "too large" in ss.simulate(plan, data=table, blind=True, effect=300).findings[0].message
    assert any("negative" in finding.message for finding in ss.simulate(plan, data=table).findings)


def test_rare_counts_have_the_power_of_poisson_draws():
    rng, table = np.random.default_rng(5), pd.DataFrame({"d": np.arange(2000) % 2})
    before, after = rng.poisson([[20], [20 * np.exp(0.7)]], (2, 20_000))
    expected = np.mean(np.log(after / before) > 1.96 * np.sqrt(1 / before + 1 / after))
    found = simulated(study(family="poisson"), table, mean=0.02, effect=0.7, runs=300)
    assert found["power"] == pytest.approx(expected, abs=0.07)


@pytest.mark.parametrize("weighted", [False, True])
def test_noise_is_as_unequal_as_the_residuals_are(trial, weighted):
    rng = np.random.default_rng(6)
    table = trial.assign(d=(trial.index % 10 == 0) * 1, people=np.exp(rng.standard_normal(len(trial))))
    table["y"] = rng.standard_normal(len(table)) * (table.people**-0.5 if weighted else 1 + 2 * table.d)
    plan = study(weights="people") if weighted else study()
    found = simulated(plan, table, runs=40)
    assert found["width"] == pytest.approx(reported_width(plan, table), rel=0.15)
    assert (found["assumptions"]["variance_ratio"] < 1) == weighted
    assert "variance_ratio" not in simulated(plan, table.assign(y=trial.y), runs=20)["assumptions"]


@pytest.mark.parametrize(("count", "slope", "low", "high"), [(1, 0.5, 0.92, 0.98), (20, 0.06, 0.2, 0.7)])
def test_many_weak_instruments_are_shown_to_be_biased_and_a_strong_one_is_not(count, slope, low, high):
    rng = np.random.default_rng(7)
    table, hidden = pd.DataFrame(rng.standard_normal((600, count))).add_prefix("z"), rng.standard_normal(600)
    plan = study(f"y ~ 1 | d ~ {' + '.join(table)}", estimator="2sls")
    table["d"] = slope * table.sum(axis=1) + hidden
    table["y"] = 0.8 * hidden + 0.6 * rng.standard_normal(600)
    found = simulated(plan, table, runs=300)
    assert low < found["coverage"] < high
    # The bias of least squares over the F statistic (Bound, Jaeger and Baker 1995).
    expected = (count > 1) * 0.8 / (1 + 600 * slope**2)
    assert found["bias"] == pytest.approx(expected, rel=0.4, abs=0.03)


def test_the_result_is_typed_and_pickles(trial):
    found = ss.simulate(study(f"{PREDICTED} ~ d"), data=trial, runs=20, curves={"labels": [100], "r2": [0.0]})
    main = found.analyses["main"]
    assert [(key, curve[0].value) for key, curve in main.curves.items()] == [("labels", 100), ("r2", 0)]
    assert list(found.tidy().power) == [main.power, *(curve[0].power for curve in main.curves.values())]
    assert pickle.loads(pickle.dumps(found)).to_dict() == json.loads(json.dumps(found.to_dict()))


PANEL = {"unit": "unit", "time": "year"}
CUTOFF = {"strategy": "rd", "rd": {"running": "x", "cutoff": 0}}


@pytest.mark.parametrize(
    ("formula", "removed", "data", "keys"),
    [
        ("y ~ above", "5 * abs(x) + x**2", {}, CUTOFF),
        ("y ~ coin", "block", {}, {"strategy": "randomized", "assignment": {"strata": "block"}}),
        ("y ~ coin + x", "2 * x**2", {}, {"estimator": "aipw"}),
        ("y ~ coin | unit[year] + year", "fixed * year", PANEL, {}),
        ("y ~ later + fixed", "fixed * year", PANEL, {"strategy": "did"}),
        ("y ~ later + fixed", "fixed * year", PANEL, {"strategy": "did", "matching": {"by": "distance"}}),
        ("y ~ later + fixed", "fixed * year**2", PANEL, {"strategy": "did", "estimator": "imputation"}),
    ],
)
def test_what_the_analysis_removes_is_not_taken_for_noise(formula, removed, data, keys):
    rng, (unit, year) = np.random.default_rng(0), np.divmod(np.arange(1200), 6)
    table = pd.DataFrame({"unit": unit, "year": year, "x": rng.normal(size=1200), "block": unit // 10})
    table = table.assign(fixed=rng.normal(size=200)[unit], coin=rng.integers(2, size=1200))
    table = table.assign(above=(table.x >= 0) * 1, later=unit % 2 * (year >= 3))
    table["y"] = table.eval(removed) + 3 * table[formula.split()[2]] + rng.normal(size=1200)
    found = simulated(study(formula, data, **keys), table, runs=20)
    assert found["assumptions"]["sd"] == pytest.approx(1, abs=0.1)
    assert found["width"] == pytest.approx(
        np.ptp(ss.fit(formula, table, **data, **keys).tidy().loc[0, ["conf_low", "conf_high"]]), rel=0.25
    )
    assert abs(found["bias"]) < 4 * found["monte_carlo_error"]["bias"]


def test_a_hazard_is_not_simulated_and_says_why():
    unit, year = np.divmod(np.arange(400), 4)
    table = pd.DataFrame({"unit": unit, "year": year, "d": unit % 2 * (year >= 2), "forest": 100})
    table["y"] = np.random.default_rng(0).poisson(3, 400)
    planned = ss.simulate(study(data=PANEL, strategy="did", did={"at_risk": "forest"}), data=table)
    assert "hazard" in planned.not_simulated["main"]
