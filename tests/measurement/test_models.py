import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from studyspec.errors import StudyError
from studyspec.measurement.fay_herriot import fit_fay_herriot
from tests.measurement.places import measure, summary, villages


@pytest.mark.parametrize("model", ["auto", "ridge", "lasso", "linear", "forest", "boosting", "network"])
def test_every_model_comes_near_the_best_possible(model):
    table = villages()
    result = measure(table, model=model, located=False, folds=3)
    assert 0.7 < summary(result)["r2"]["random"] < 0.92  # the signal is 8/9 of the variance
    assert np.corrcoef(result.units.y, table.wealth)[0, 1] > 0.83
    assert "prediction" in result.to_html()


@pytest.mark.parametrize("model", ["auto", "ridge"])
def test_a_label_never_reaches_its_own_prediction(model):
    table = villages()
    row = table.index[table.surveyed][0]
    before = measure(table, model=model).units
    table.loc[row, "survey"] += 100
    after = measure(table, model=model).units
    assert after.y[row] == pytest.approx(before.y[row], abs=1e-9)
    same_fold = np.isclose(after.y, before.y, atol=1e-9)
    # Unlabelled rows are predicted by the same fold models, so a like share of each is untouched.
    assert 0.1 < same_fold[table.surveyed].mean() < 0.3
    assert 0.1 < same_fold[~table.surveyed].mean() < 0.3


def test_noise_earns_no_accuracy_however_many_features():
    table, rng = villages(), np.random.default_rng(1)
    noise = pd.DataFrame(rng.normal(size=(300, 200))).add_prefix("B")
    scores = summary(measure(table.join(noise), features=["B*"], regions="region"))["r2"]
    assert list(scores) == ["random", "spatial", "regions"]
    assert all(-0.15 < score < 0.03 for score in scores.values())


def test_features_that_do_not_vary_predict_the_mean():
    assert -0.05 < summary(measure(villages().assign(A0=1), features="A0"))["r2"]["spatial"] <= 0


def test_the_default_finds_a_curve_that_ridge_cannot():
    table = villages(labelled=1)
    table["survey"] = np.sin(2 * table.A0) + table.A1**2
    assert summary(measure(table))["r2"]["spatial"] > 0.75
    assert summary(measure(table, model="ridge"))["r2"]["spatial"] < 0.1


def test_held_out_regions_expose_a_model_that_only_knows_where_it_is():
    table = villages(labelled=1)
    table["survey"] = np.sin(4 * table.lon) * np.cos(3 * table.lat)
    scores = summary(measure(table, features=["lon", "lat"], regions="region"))["r2"]
    assert scores["random"] > 0.95
    assert scores["random"] > scores["spatial"] > scores["regions"]
    assert scores["regions"] < 0.5


def test_r2_and_calibration_are_those_of_the_published_predictions():
    table = villages()
    result = measure(table)
    predicted, truth, found = result.units.y[table.surveyed], table.survey.dropna(), summary(result)
    assert found["r2"]["spatial"] == pytest.approx(1 - ((predicted - truth) ** 2).mean() / truth.var(ddof=0))
    assert [found["calibration"][key] for key in ("slope", "intercept")] == pytest.approx(
        np.polyfit(predicted, truth, 1)
    )
    assert found["calibration"]["shrinkage"] == pytest.approx(np.polyfit(truth, predicted, 1)[0])


def test_the_order_of_rows_and_columns_changes_nothing():
    table = villages()
    shuffled = table.sample(frac=1, random_state=0)[table.columns[::-1]]
    expected, found = measure(table).units, measure(shuffled).units.sort_values("village", ignore_index=True)
    pd.testing.assert_frame_equal(found, expected, atol=1e-9)


def test_a_panel_is_judged_on_other_units_and_by_period():
    table = villages(100, labelled=1)
    table["survey"] = np.random.default_rng(2).normal(size=100)  # nothing to learn, but a unit's own twin
    panel = pd.concat([table.assign(year=year) for year in (2010, 2011, 2012)], ignore_index=True)
    found = summary(measure(panel, data={"time": "year"}))
    assert found["model"] == "ridge"
    assert found["r2"]["random"] < 0.05
    assert [(row["group"], row["labels"]) for row in found["groups"]["period"]] == [
        (f"{y}", 100) for y in (2010, 2011, 2012)
    ]


def test_a_binary_label_gives_probabilities():
    table = villages(600)
    table["survey"] = (table.wealth > 0).map({True: "yes", False: "no"}).where(table.surveyed)
    result = measure(table, "y ~ aid")
    assert (summary(result)["kind"], summary(result)["model"]) == ("binary", "logistic")
    assert summary(result)["accuracy"]["spatial"] > 0.85
    assert result.units.y.between(0, 1).all()
    inside = (table.wealth > 0).astype(float).between(result.units.y_low, result.units.y_high)
    assert 0.92 < inside[~table.surveyed].mean() < 0.99
    assert "Reliability" in result.to_html()


@pytest.mark.parametrize("names", [["crop", "forest", "town"], [10, 20, 50]])
def test_classes_give_probabilities_and_sets(names):
    table = villages(900)
    truth = pd.Series(np.array(names)[np.digitize(table.wealth, [-0.7, 0.7])])
    table["survey"] = truth.where(table.surveyed)
    result = measure(table, node={"categorical": True})
    units = result.units
    assert (units.get("y_class", units.y) == truth).mean() > 0.7
    np.testing.assert_allclose(units[[f"y_p_{name}" for name in names]].sum(axis=1), 1)
    inside = np.array(
        [str(label) in members.split("|") for label, members in zip(truth, units.y_set, strict=True)]
    )
    assert 0.92 < inside[~table.surveyed].mean() < 0.98
    assert summary(result)["conformal"]["size"] < 2
    assert "commonest class" in result.to_html()


def test_feature_sets_are_compared_and_combined():
    result = measure(villages(), features="A0", extra_features={"other": ["A1"], "useless": ["A[23]"]})
    r2 = {name: entry["r2"]["spatial"] for name, entry in summary(result)["feature_sets"].items()}
    assert r2["useless"] < 0.05 < 0.3 < min(r2["features"], r2["other"])
    assert r2["combined"] == summary(result)["r2"]["spatial"] > 0.8
    assert "feature sets" in result.to_html()


def test_labels_may_come_from_other_places(tmp_path):
    table, others = villages(), villages(seed=5).assign(lon=lambda rows: rows.lon + 10)
    others.drop(columns=["village", "region"]).to_csv(tmp_path / "others.csv", index=False)
    training = {"table": str(tmp_path / "others.csv"), "column": "survey"}
    alone = measure(table, "y ~ aid", labels=None, training=training)
    assert summary(alone)["labels_elsewhere"] == summary(alone)["labels"] == others.surveyed.sum()
    assert 0.9 < table.wealth.between(alone.units.y_low, alone.units.y_high).mean() < 0.99
    assert alone.to_dict()["withheld"] == {"main": ["uncorrected-prediction"]}
    assert "from other places" in alone.to_html()

    both = measure(table, "y ~ aid", training=training, regions="region")
    assert summary(both)["labels"] == others.surveyed.sum() + table.surveyed.sum()
    assert summary(both)["groups"]["region"][-1]["group"] == "other places"
    assert both.to_dict()["analyses"]["main"]["correction"] == "ppi"


def test_a_row_with_a_gap_in_its_features_is_counted_and_left_out():
    table = villages()
    table.loc[:4, "A2"] = np.nan
    result = measure(table, "y ~ aid")
    assert (
        result.units.y.isna().tolist()
        == result.units.main_excluded.notna().tolist()
        == [True] * 5 + [False] * 295
    )
    assert "5 of the 300" in summary(result)["notes"][0]


def test_fay_herriot_with_equal_variances_is_least_squares():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, 2))
    truth = features @ [1, 2] + rng.normal(0, 1.5, 80)
    design = np.column_stack([np.ones(80), features])
    coefficients, squares = np.linalg.lstsq(design, truth)[:2]
    fitted = fit_fay_herriot(features, truth, np.full(80, 0.5))
    np.testing.assert_allclose(fitted.predict(features), design @ coefficients)
    assert fitted.area_variance == pytest.approx(squares[0] / 77 - 0.5, rel=1e-5)


def test_fay_herriot_beats_the_survey_and_knows_its_error():
    table, rng = villages(1000, labelled=0.7), np.random.default_rng(3)
    table["variance"] = rng.uniform(0.1, 1.5, 1000)
    table["survey"] += rng.normal(0, np.sqrt(table.variance))
    result = measure(table, model="fay-herriot", label_variance="variance")
    errors = result.units.y_eblup - table.wealth
    assert (errors[table.surveyed] ** 2).mean() < 0.3 * ((table.survey - table.wealth) ** 2).mean()
    assert 0.92 < (errors.abs() < 1.96 * result.units.y_eblup_se).mean() < 0.98
    assert "small-area" in result.to_html()


def test_the_quantile_penalty_undoes_shrinkage():
    table = villages(1500)
    table["survey"] += np.random.default_rng(4).normal(0, 0.8, 1500)
    result = measure(table, debias={"quantiles": 5}, located=False, folds=3)
    found = summary(result)["debias"]
    assert found["plain"]["shrinkage"] < 0.72
    assert 0.85 < found["debiased"]["shrinkage"] < 1.05
    assert "Ratledge" in result.to_html()


@pytest.mark.parametrize(
    ("keys", "change", "message"),
    [
        ({"features": ["*"]}, lambda table: table[["village", "lon", "lat", "survey"]], "among the features"),
        ({}, lambda table: table.assign(survey=table.survey.where(table.index < 8)), "labels to learn from"),
        ({}, lambda table: table.assign(A1=table.A1.where(table.index != 6, np.inf)), "infinite in row 7"),
        ({}, lambda table: table.assign(A1=table.A1.where(~table.surveyed)), "0 have a label"),
        ({"model": "logistic"}, lambda table: table, "does not take labels that are continuous"),
        ({"regions": "region"}, lambda table: table.assign(region="one"), "in one region"),
        (
            {"regions": "region"},
            lambda table: table.assign(region=table.region.where(table.index < 200)),
            "is empty",
        ),
        ({"model": "fay-herriot", "label_variance": "aid"}, lambda table: table, "not above zero"),
        ({"lisa": True, "located": False}, lambda table: table, "located units"),
        ({"formula": "y ~ aid"}, lambda table: table.assign(survey=table.region), "named classes"),
        ({"node": {"categorical": True}}, lambda table: table, "read as classes"),
    ],
)
def test_what_cannot_work_is_a_finding(keys, change, message):
    with pytest.raises(StudyError, match=message) as raised:
        measure(change(villages()), **keys)
    assert raised.value.findings[0].at[0] in ("nodes", "analyses")


@pytest.mark.parametrize(
    "keys",
    [
        {"predictions": "predicted", "model": "ridge"},
        {"labels": None, "model": "ridge"},
        {"model": "forest", "debias": {"quantiles": 5}},
        {"debias": {"quantiles": 5, "adversary": "aid"}},
        {"model": "fay-herriot"},
    ],
)
def test_no_key_is_accepted_and_ignored(keys):
    with pytest.raises(ValidationError):
        measure(villages(), **keys)


def test_folds_that_cannot_be_spatial_say_so():
    table = villages()
    assert summary(measure(table))["notes"] == []
    assert "spatial folds are random" in summary(measure(table.assign(lon=30.5, lat=1.5)))["notes"][0]
