import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.errors import StudyError
from studyspec.measurement.applicability import applicability
from studyspec.measurement.autocorrelation import moran
from studyspec.measurement.error_quantiles import Bands, _quantiles, fit_bands
from studyspec.measurement.gaussian_process import _KERNELS, _posterior_variance
from studyspec.stats.layout import Layout
from studyspec.stats.learners.folds import make_folds
from tests.measurement.places import measure, summary, villages


def covered(result, table):
    return table.wealth.between(result.units.y_low, result.units.y_high)


def test_intervals_cover_in_each_arm_although_their_errors_differ():
    table = villages(8000)
    table["aid"] = (table.index % 5 == 0).astype(int)
    table["predicted"] = table.wealth + np.random.default_rng(1).normal(0, 0.2 + 2 * table.aid)
    result = measure(table, "y ~ aid", predictions="predicted", level=0.9)
    inside = covered(result, table)
    assert inside[~table.surveyed].groupby(table.aid).mean().between(0.87, 0.93).all()
    reported = [arm["coverage"] for arm in summary(result)["groups"]["arm"]]
    assert reported == pytest.approx(inside[table.surveyed].groupby(table.aid).mean().tolist())


def test_a_label_never_shapes_its_own_interval():
    table = villages()
    row = table.index[table.surveyed][0]
    before = measure(table, predictions="predicted").units
    table.loc[row, "survey"] += 100
    after = measure(table, predictions="predicted").units
    assert after.y_high[row] == before.y_high[row]
    assert (after.y_high > before.y_high).any()


def test_coverage_by_region_shows_where_the_intervals_fail():
    table = villages(3000)
    table["predicted"] += 2.0 * (table.lon > 32.7)
    table["region"] = np.where(table.lon > 32.7, "edge", "rest")
    edge, rest = summary(measure(table, predictions="predicted", regions="region"))["groups"]["region"]
    assert edge["coverage"] < 0.6 < 0.97 < rest["coverage"]
    assert edge["bias"] == pytest.approx(2, abs=0.15)


def test_known_probabilities_are_strata_and_weights():
    table, rng = villages(8000), np.random.default_rng(2)
    table["chance"] = np.where(table.index % 4 == 0, 0.9, 0.1)
    table["survey"] = table.wealth.where(rng.random(8000) < table.chance)
    table["predicted"] = table.wealth + rng.normal(0, np.where(table.chance > 0.5, 0.1, 1))
    result = measure(table, predictions="predicted", labels={"column": "survey", "probability": "chance"})
    assert 0.93 < covered(result, table).mean() < 0.97
    assert summary(result)["rmse"]["supplied"] == pytest.approx(np.sqrt(0.75), rel=0.08)


def test_too_few_labels_pool_the_arms_and_then_give_no_interval():
    table = villages()
    table["aid"] = (table.index < 20).astype(int)
    pooled = summary(measure(table, "y ~ aid", predictions="predicted"))
    assert pooled["conformal"]["within"] == []
    assert "pooled" in pooled["notes"][0]

    table["survey"] = table.survey.where(table.index < 30)
    result = measure(table, predictions="predicted")
    assert result.units.y_low.isna().all()
    assert "no conformal intervals" in result.to_html()


def test_moran_equals_esda():
    from esda import Moran
    from libpysal.weights import KNN

    from studyspec.stats.sphere import on_sphere

    table = villages()
    lonlat, values = table[["lon", "lat"]].to_numpy(), (table.A0 + 0.4 * table.lon).to_numpy()
    theirs = Moran(values, KNN(on_sphere(lonlat), 8), permutations=0)
    ours = moran(values, np.arange(300), lonlat)
    assert (ours.i, ours.p_value) == pytest.approx((theirs.I, theirs.p_norm))


@pytest.mark.parametrize(("tails", "low", "high"), [(2, 0.03, 0.07), (1, 0.075, 0.125)])
def test_lisa_flags_its_level_of_noise_only_when_two_tailed(tails, low, high):
    units = measure(villages(1500, labelled=1), predictions="predicted", lisa={"tails": tails}).units
    assert low < (units.y_lisa_label != "not significant").mean() < high


def test_olofsson_reproduces_the_published_example():
    """Olofsson et al. (2014), tables 8 and 9 and section 5.2."""
    names = ["deforestation", "gain", "stable forest", "stable non-forest"]
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    mapped, truth = np.array(names)[np.repeat(np.indices((4, 4)).reshape(2, -1), counts.ravel(), axis=1)]
    table = pd.DataFrame({"village": range(640), "mapped": mapped, "survey": truth})
    hectares = dict(zip(names, [18_000, 13_500, 288_000, 580_500], strict=True))
    result = measure(table, predictions="mapped", located=False, node={"mapped_area": hectares})
    area = summary(result)["area"]

    def column(key):
        found = [row[key] for row in area["classes"]]
        return np.array([[part["estimate"], part["conf_high"] - part["estimate"]] for part in found]).T

    np.testing.assert_allclose(
        column("area"), [[21_158, 11_686, 285_770, 581_386], [6158, 3756, 15_510, 16_282]], atol=1
    )
    np.testing.assert_allclose(
        column("users_accuracy"), [[0.88, 0.73, 0.93, 0.96], [0.07, 0.10, 0.04, 0.02]], atol=0.005
    )
    np.testing.assert_allclose(column("producers_accuracy")[0], [0.75, 0.85, 0.93, 0.96], atol=0.005)
    assert column("producers_accuracy")[1, 0] == pytest.approx(0.21, abs=0.005)
    assert (area["accuracy"]["estimate"], area["accuracy"]["conf_low"]) == pytest.approx(
        (0.95, 0.93), abs=0.005
    )
    assert "21,158 ± 6,158" in result.to_html()


def test_without_mapped_areas_the_rows_are_the_map():
    table, rng = villages(6000), np.random.default_rng(3)
    truth = table.wealth > 1.5
    table["mapped"] = (table.predicted > 1).astype(int)
    table["survey"] = truth.astype(float).where(rng.random(6000) < np.where(table.mapped, 0.3, 0.05))
    found = summary(measure(table, predictions="mapped"))["area"]["classes"][1]
    assert found["area"]["conf_low"] < truth.mean() < found["area"]["conf_high"] < found["mapped"]


@pytest.mark.parametrize("size", [5, 300])
def test_applicability_passes_like_rows_and_flags_strange_ones(size):
    rng = np.random.default_rng(0)
    features, like = rng.normal(size=(2, 600, size))
    folds = make_folds(Layout(np.arange(600)), 5, rng)
    found = applicability(features, folds, rng, targets=np.vstack([like, like + 3]))
    assert found.outside[:600].mean() < found.usual + 0.03 < 0.1
    assert found.outside[600:].mean() > 0.9


def test_differential_error_warns_at_its_level():
    def warned(seed, gap):
        table = villages(200, seed)
        result = measure(
            table.assign(predicted=table.predicted + gap * table.aid),
            "y ~ aid",
            located=False,
            predictions="predicted",
        )
        return any(finding.check == "differential-error" for finding in result.findings)

    assert 1 <= sum(warned(seed, 0) for seed in range(100)) <= 11
    assert all(warned(seed, 0.6) for seed in range(5))


@pytest.mark.parametrize(
    "keys", [{"formula": "y ~ aid", "strategy": "did"}, {"formula": "y ~ aid | village + year"}]
)
def test_differential_error_is_the_naive_bias_of_the_design(keys):
    """Treated villages are richer throughout. Shrinkage errs on that too, but differencing removes it."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"village": np.repeat(np.arange(600), 4), "year": np.tile(np.arange(2010, 2014), 600)}
    )
    treated = table.village % 2
    table["aid"] = treated * (table.year >= 2012)
    wealth = 3 * treated + 0.3 * table.year + table.aid + rng.normal(0, 0.3, 2400)
    table = table.assign(predicted=0.6 * wealth, survey=wealth.where(rng.random(2400) < 0.5))
    formula = keys["formula"].replace("y ~", "f(predicted, labels=survey, held_out=True) ~")
    result = ss.fit(**keys | {"formula": formula}, data=table, unit="village", time="year")
    (finding,) = (finding for finding in result.findings if finding.check == "differential-error")
    assert finding.details["slope"] == pytest.approx(-0.4, abs=0.05)


def test_the_interval_is_the_conformal_order_statistic():
    bands = Bands(np.zeros((100, 3)), np.zeros((1, 2, 1, 1)), np.arange(1.0, 101), 0.95)
    found = [bands.intervals(0, np.array([0]), np.arange(count))[0, 1] for count in (21, 39, 40, 100)]
    assert found == [21, 38, 39, 96]


@pytest.mark.parametrize("source", [{"predictions": "predicted"}, {"model": "ridge"}])
def test_an_intervals_width_follows_the_rows_noise(source):
    table = villages(3000, labelled=0.3)
    table["predicted"] = table.A0 - table.A1
    noise = np.exp((table.predicted if "predictions" in source else table.A2 * 1.4) / 3)
    table["wealth"] = table.predicted + np.random.default_rng(1).normal(0, noise)
    result = measure(table.assign(survey=table.wealth.where(table.surveyed)), **source)
    inside, units = covered(result, table)[~table.surveyed], result.units
    assert inside.groupby(noise > 1).mean().between(0.92, 0.99).all()
    even = 2 * (table.wealth - units.y).abs().quantile(inside.mean())
    assert 0.75 < (units.y_high - units.y_low).mean() / even < 0.95


def test_intervals_are_narrower_than_even_ones_on_real_wealth(real_data):
    table = (
        pd.read_csv(real_data / "africa-wealth" / "dhs_ooc_preds_ooc.csv").iloc[::2].reset_index(drop=True)
    )
    table = table.assign(village=table.index, wealth=table.label, predicted=table["Resnet-18 MS+NL concat"])
    result = measure(table.assign(survey=table.label.where(table.index % 4 == 0)), predictions="predicted")
    share = covered(result, table)[table.index % 4 > 0].mean()
    assert 0.935 < share < 0.965
    even = 2 * (table.wealth - table.predicted).abs().quantile(share)
    assert (result.units.y_high - result.units.y_low).mean() < 0.97 * even


def test_the_posterior_variance_is_scikit_learns():
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    known, rows = np.random.default_rng(0).normal(size=(2, 40, 3))
    kernel = kernels.Matern(2 * np.sqrt(2), "fixed")
    matrix = kernel(known)
    theirs = GaussianProcessRegressor(kernel, alpha=0.1 * (1 - matrix.mean())).fit(known, known[:, 0])
    ours = _posterior_variance(rows, known, _KERNELS["matern"], 0.1)
    assert ours == pytest.approx(theirs.predict(rows, return_std=True)[1] ** 2)


def test_areas_cover_when_a_units_labels_repeat_each_other():
    def covers(seed):
        table = villages(500, seed, labelled=0.3)
        table["mapped"] = (table.predicted > 0).astype(int)
        table["survey"] = (table.wealth > 0.5).astype(float).where(table.surveyed)
        panel = table.merge(pd.DataFrame({"year": range(2010, 2016)}), how="cross")
        result = measure(panel, predictions="mapped", located=False, data={"time": "year"})
        area = summary(result)["area"]["classes"][1]["area"]
        return area["conf_low"] < (table.wealth > 0.5).mean() < area["conf_high"]

    assert 0.9 <= np.mean([covers(seed) for seed in range(100)]) < 1


@pytest.mark.parametrize("value", [0, 2.5])
def test_labels_that_are_all_alike_give_no_estimate(value):
    table = villages()
    with pytest.raises(StudyError, match="have the same value"):
        measure(table.assign(survey=table.survey * 0 + value), "y ~ aid", predictions="predicted")


def test_the_documented_names_exist_even_where_they_hold_nothing():
    table = villages()
    assert summary(measure(table, located=False))["r2"]["spatial"] is None
    assert summary(measure(table, predictions="predicted"))["r2"]["random"] is None
    units = measure(table, predictions="predicted", labels=None, held_out=None).units
    assert units[["y_low", "y_high"]].isna().all(axis=None)


def test_a_band_that_fits_only_noise_is_mostly_even():
    def even(seed):
        rng = np.random.default_rng(seed)
        predicted, errors, *inputs = rng.normal(size=(7, 150))
        folds = make_folds(Layout(np.arange(150)), 5, rng)
        bands = fit_bands(predicted, np.transpose(inputs), predicted + errors, folds, 0.95)
        return ~bands.coefficients.any(axis=(1, 2, 3))

    assert 0.6 < np.mean([even(seed) for seed in range(20)]) < 1


def test_the_quantile_regressions_minimise_their_smoothed_loss():
    from scipy.optimize import minimize

    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 3000)
    errors, regressors = x + (2 + x) * rng.normal(size=len(x)), np.column_stack([np.ones(len(x)), x])

    def loss(slopes):
        misses = (errors - regressors @ slopes) / errors.std()
        pinball = 0.45 * misses + (abs(misses) - 0.05 * np.log(0.05 + abs(misses))) / 2
        return pinball.sum() + (slopes[1] / errors.std()) ** 2 / 2

    found = _quantiles(regressors, errors, np.ones((1, len(x)), bool), np.array([0.95]))
    np.testing.assert_allclose(found[0, 0], minimize(loss, [0, 0]).x, rtol=0.05)


def test_editing_the_table_after_a_run_changes_nothing_that_is_read_later():
    table = villages()
    expected, result = measure(table, predictions="predicted").units, measure(table, predictions="predicted")
    table.loc[:, ["survey", "predicted", "lon"]] = 0.0
    pd.testing.assert_frame_equal(result.units, expected)


def test_two_folds_give_even_intervals():
    rng, (time, unit) = np.random.default_rng(0), np.divmod(np.arange(400), 2)
    table = pd.DataFrame(
        {"unit": unit, "time": time, "d": rng.integers(2, size=400), "y": rng.normal(size=400)}
    )
    table = table.assign(
        predicted=table.y + rng.normal(size=400), survey=table.y.where(rng.random(400) < 0.5)
    )
    node = {"indirect": {"predictions": "predicted", "labels": "survey", "held_out": True}}
    units = ss.fit(
        "w ~ d", table, nodes={"w": node}, unit="unit", time="time", dependence="independent"
    ).units
    assert (units.w_high - units.w_low).round(9).groupby([unit, table.d]).nunique().eq(1).all()
    assert table.y.between(units.w_low, units.w_high).mean() > 0.9
