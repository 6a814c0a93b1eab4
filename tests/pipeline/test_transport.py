import pickle

import geopandas
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import studyspec as ss
from studyspec.errors import StudyError
from studyspec.extensions.transport import estimator
from validation.heterogeneity import SHIFT, covers, transported


def places(size, mean, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(0, 2, (size, 2)) + seed, columns=["lon", "lat"])
    return table.assign(rain_mm=1000 * rng.normal(mean, 1, size), soil=rng.choice(["clay", "sand"], size))


def run(folder, target, **keys):
    """The effect is 1 + `rain`."""
    table, rng = places(1500, 0, 0), np.random.default_rng(9)
    table["d"] = rng.integers(2, size=len(table))
    table["y"] = table.d * (1 + table.rain_mm / 1000) + 0.5 * rng.normal(size=len(table))
    target.to_csv(folder / "target.csv", index=False)
    result = ss.fit(
        "y ~ d + rain + soil",
        table,
        strategy="randomized",
        location={"x": "lon", "y": "lat"},
        derive={"rain": "rain_mm / 1000", "twice": "2 * y"},
        transport={"table": str(folder / "target.csv"), **keys},
    )
    return result, result.to_dict()["analyses"]["main"]["transport"]


def test_the_interval_covers_under_covariate_shift(tmp_path):
    entries = [transported(np.random.default_rng(seed), "observational", tmp_path, 600) for seed in range(30)]
    errors = np.array([(entry["estimate"] - 1 - SHIFT) / entry["std_error"] for entry in entries])
    assert abs(errors.mean()) < 0.5 and 0.7 < errors.std() < 1.3


def test_unlike_places_are_masked_counted_and_mapped(tmp_path):
    target = places(600, 0.7, 1)
    target.loc[:39, "rain_mm"] = 9000
    target.loc[40:44, "soil"] = "peat"
    target.loc[45, "rain_mm"] = np.nan
    result, entry = run(tmp_path, target)
    assert covers(entry, 1 + target.rain_mm[46:].mean() / 1000) and entry["conf_low"] > 1.3
    assert entry["excluded"]["missing `rain`"] == 1 and 45 <= entry["outside"] <= 48
    assert "extrapolation" in [finding.check for finding in result.findings]
    result.save(tmp_path / "out")
    layer = geopandas.read_file(tmp_path / "out" / "main_transport.gpkg")
    np.testing.assert_allclose(layer.geometry.x, target.lon)
    assert layer.effect[:46].isna().all() and layer.excluded[:46].notna().all()
    assert layer.effect.corr(target.rain_mm) > 0.97
    assert "The effect elsewhere" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def moved(folder, table, formula, target, **keys):
    target.to_parquet(folder / "target.parquet")
    result = ss.fit(formula, table, transport={"table": str(folder / "target.parquet")}, **keys)
    return result.to_dict()["analyses"]["main"]["transport"]


def lottery(size, seed):
    """Four moderators that hide a fifth from any distance over all of them. The effect is 1."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(size, 4)), columns=list("abce"))
    table = table.assign(share=rng.random(size), d=rng.integers(2, size=size))
    return table.assign(y=table.d + rng.normal(size=size))


def test_one_column_beyond_its_range_is_enough_to_mask_a_place(tmp_path):
    target = lottery(400, 1).assign(share=np.repeat([0.6, 1.1], 200) + np.linspace(0, 0.2, 400))
    entry = moved(tmp_path, lottery(800, 0), "y ~ d + a + b + c + e + share", target, strategy="randomized")
    assert 200 <= entry["outside"] <= 204


@pytest.mark.parametrize(("term", "levels"), [("soil", list("abcdefg")), ("C(soil)", [5, 0, 2, 4, 6, 8, 10])])
def test_a_new_category_is_masked_wherever_it_sorts(tmp_path, term, levels):
    table = lottery(600, 0).assign(soil=np.resize(levels[1:], 600))
    target = lottery(350, 1).assign(soil=np.resize(levels, 350))
    entry = moved(tmp_path, table, f"y ~ d + a + b + {term}", target, strategy="randomized")
    assert 50 <= entry["outside"] <= 54


def test_places_like_those_that_are_never_treated_are_masked(tmp_path):
    table, target = lottery(2000, 0), lottery(500, 1)
    table["y"] += 2 * (table.a + 0.5).abs() - table.d * (table.a < -0.5)
    table["d"] *= table.a >= -0.5
    entry = moved(tmp_path, table, "y ~ d + a", target, estimand="att")
    treated = np.sort(table.a[table.d == 1])
    edge = treated[0] - (treated[25] - treated[0])
    assert entry["outside"] == pytest.approx((target.a < edge).sum(), abs=3) and covers(entry, 1)


def test_a_held_out_cluster_does_not_pass_for_the_whole_target(tmp_path):
    errors = []
    for seed in range(8):
        rng, table = np.random.default_rng(seed), lottery(900, seed).assign(village=np.arange(900) // 30)
        table["a"], shock = rng.normal(size=(2, 30))[:, table.village]
        table = table.assign(d=table.village % 2, y=table.y - table.d + table.village % 2 + 0.5 * shock)
        target = lottery(500, 99).assign(a=lambda own: 0.5 + own.a / 2)
        keys = {"strategy": "randomized", "dependence": {"cluster": "village"}}
        errors.append(moved(tmp_path, table, "y ~ d + a + b", target, **keys)["std_error"])
    assert max(errors) < 1


def test_weights_and_where_choose_the_population(tmp_path):
    target = places(2000, 0, 1).drop(columns=["lon", "lat", "soil"])
    target["people"] = np.where(target.rain_mm > 0, 5, 1)
    result, entry = run(tmp_path, target, by="rain", weights="people", where="rain > -1")
    kept = target[target.rain_mm > -1000]
    assert entry["estimate"] == pytest.approx(
        1 + np.average(kept.rain_mm, weights=kept.people) / 1000, abs=0.1
    )
    result.save(tmp_path / "out")
    assert len(pd.read_parquet(tmp_path / "out" / "main_transport.parquet")) == 2000


def test_a_target_wholly_unlike_the_study_gets_no_estimate(tmp_path):
    result, entry = run(tmp_path, places(100, 20, 1))
    assert entry["estimate"] is None and entry["outside"] == 100
    result.save(tmp_path / "out")
    assert "No effect is transported" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_a_column_that_the_target_lacks_is_named(tmp_path):
    with pytest.raises(StudyError, match="in the target, the table has no column `soil`"):
        run(tmp_path, places(100, 0, 1).drop(columns="soil"))


def test_the_tilt_and_the_bias_allowance_are_listed_with_their_sizes(tmp_path):
    result, entry = run(tmp_path, places(600, 0.7, 1))
    tilt, allowance = entry["adjustments"][-2:]
    assert (tilt["rule"], allowance["rule"]) == ("transport-tilt", "transport-bias-allowance")
    assert 0 < abs(tilt["estimate_change"]) < entry["std_error"]
    assert allowance["estimate_change"] == 0 and allowance["width_ratio"] > 1
    assert tilt["description"].partition("weights")[2] in result.to_html()


def test_the_tilt_and_the_bias_allowance_follow_their_equations(tmp_path, monkeypatch):
    seen, predict = {}, estimator.predict_effects

    def recorded(task, learner):
        seen.update(scores=task.scores, predicted=predict(task, learner))
        return seen["predicted"]

    def even_weights(task, target, target_shares):
        """They leave the whole gap to the two rules."""
        seen.update(target=target)
        return np.full(600, 1 / 600)

    monkeypatch.setattr(estimator, "predict_effects", recorded)
    monkeypatch.setattr(estimator, "_odds_weights", even_weights)
    table = lottery(600, 0).assign(y=lambda own: own.y + 0.4 * own.d * own.a)
    target = lottery(300, 1).assign(a=lambda own: 1 + own.a / 3)
    entry = moved(tmp_path, table, "y ~ d + a", target, strategy="randomized")

    scores, predicted = seen["scores"], seen["predicted"]
    here = pd.Series(predicted.out_of_fold)
    there = np.bincount(predicted.fold) / 600 @ [model(seen["target"]) for model in predicted.models]
    gap, centred = there.mean() - here.mean(), (here - here.groupby(predicted.fold).transform("mean")).values
    line = sm.OLS(scores.values, sm.add_constant(centred)).fit(cov_type="HC0")
    closed = 1 / (1 + line.bse[1] ** 2)
    slope = 1 + closed * (line.params[1] - 1)
    assert entry["estimate"] == pytest.approx(scores.values.mean() + slope * gap)
    assert entry["adjustments"][-2]["estimate_change"] == pytest.approx((slope - 1) * gap)

    tilted = 1 / 600 + closed * gap * centred / (centred @ centred)
    in_study = scores.interval(scores.total(tilted, centred)).std_error ** 2
    in_target = np.clip(slope, 0, 2) ** 2 * there.var() / len(there)
    assert entry["std_error"] ** 2 == pytest.approx(in_study + in_target + ((1 - closed) * gap) ** 2)


def test_a_result_pickles_with_its_map_and_files(tmp_path):
    result, _ = run(tmp_path, places(100, 0.3, 1))
    copy = pickle.loads(pickle.dumps(result))
    assert copy.to_html() == result.to_html()
    copy.save(tmp_path / "out")
    assert len(geopandas.read_file(tmp_path / "out" / "main_transport.gpkg")) == 100


def test_a_difference_is_not_drawn_beside_log_odds(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=600), "d": rng.integers(2, size=600)})
    table["y"] = (table.x + table.d > rng.logistic(size=600)) * 1
    table.to_csv(target := tmp_path / "target.csv")
    page = ss.fit("y ~ d + x", table, family="logit", transport={"table": str(target)}).to_html()
    assert "the mean effect, as a difference in <code>y</code>, would be 0." in page
    assert "here and there" not in page
