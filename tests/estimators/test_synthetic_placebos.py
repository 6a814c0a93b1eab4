"""The placebo interval of the synthetic estimators, on simulated panels."""

import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.results.intervals import VarianceMethod
from studyspec.strategies.synthetic.panel import Panel
from studyspec.strategies.synthetic.placebos import placebo_interval, placebo_intervals
from studyspec.strategies.synthetic.refits import Refits
from studyspec.strategies.synthetic.scales import Yardstick, forecast_squares, noise_histories

ESTIMATORS = ["synthetic-control", "synthetic-did", "matrix-completion"]


def long(outcomes, treated, start, **columns):
    unit, period = np.divmod(np.arange(outcomes.size), outcomes.shape[1])
    d = np.isin(unit, treated) & (period >= start)
    of_units = {name: values[unit] for name, values in columns.items()}
    return pd.DataFrame({"unit": unit, "period": period, "y": outcomes.ravel(), "d": d * 1, **of_units})


def main(table, estimator="synthetic-did", **keys):
    keys |= {"unit": "unit", "time": "period", "strategy": "synthetic-control", "estimator": estimator}
    return ss.fit("y ~ d", table, **keys).to_dict()["analyses"]["main"]


def width(found):
    return found["conf_high"] - found["conf_low"]


@pytest.mark.parametrize(("count", "distinct"), [(39, True), (50, True), (8, True), (50, False)])
def test_the_test_holds_its_level_and_agrees_with_its_interval(count, distinct):
    rng, refits = np.random.default_rng(0), Refits([], count, VarianceMethod(name="placebo"), distinct)
    rejected = []
    for _ in range(1500):
        scale = rng.lognormal(size=count + 1)
        found = placebo_interval(
            scale * rng.normal(size=count + 1), Yardstick(0 * scale, scale), refits, 0.95
        )
        rejected.append(found.p_value < 0.05)
        assert rejected[-1] == (not found.conf_low <= 0 <= found.conf_high)
    assert 0.025 < np.mean(rejected) < 0.06


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_interval_follows_the_units_own_noise(estimator):
    outcomes = np.random.default_rng(1).normal(size=(30, 24))
    noisy = outcomes * np.r_[5, np.ones(29)][:, None]
    assert (
        3.5
        < width(main(long(noisy, [0], 20), estimator)) / width(main(long(outcomes, [0], 20), estimator))
        < 7
    )


def test_a_gap_that_was_there_before_is_no_effect():
    outcomes = np.random.default_rng(2).normal(size=(30, 40))
    outcomes[0] += 10
    found = main(long(outcomes, [0], 10), "synthetic-control")
    assert found["estimate"] > 8 and found["conf_low"] < 0
    assert found["p_value"] == found["diagnostics"]["synthetic"]["placebo_p_value"] > 0.2


def test_a_hot_spot_is_judged_against_hot_spots():
    rng = np.random.default_rng(3)
    outcomes = rng.normal(size=(220, 10)) + 100 * (np.arange(220) <= 110)[:, None]
    outcomes[111:130, 8:] += 50  # quiet donors that erupt
    found = main(long(outcomes, [0], 8), "synthetic-control")
    assert found["method"]["refits"] == 100 and width(found) < 15


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("units", "treated"), [(110, 1), (30, 3), (70, 20)])
def test_neither_the_seed_nor_the_names_change_a_result(estimator, units, treated):
    rng = np.random.default_rng(4)
    table = long(
        rng.normal(size=(units, 2)) @ rng.normal(size=(2, 8)) + rng.normal(size=(units, 8)), range(treated), 6
    )
    renamed = table.assign(unit=rng.permutation(units)[table.unit]).sample(frac=1, random_state=0)
    first, second = main(table, estimator, seed=1), main(renamed, estimator, seed=2)
    for key in ("estimate", "conf_low", "p_value"):
        assert first[key] == pytest.approx(second[key], rel=1e-3)


def test_an_unbroken_area_is_one_group_and_scattered_cells_are_many():
    row, column = np.divmod(np.arange(144), 12)
    outcomes, places = (
        np.random.default_rng(5).normal(size=(144, 8)),
        {"lon": 30 + column / 10, "lat": 1 + row / 10},
    )

    def fitted(treated):
        return main(long(outcomes, np.flatnonzero(treated), 5, **places), location={"x": "lon", "y": "lat"})

    area = fitted((row < 4) & (column < 5))
    assert (area["method"]["name"], area["method"]["over"]) == ("placebo", "areas")
    assert 124 / 20 < area["df"] < 3 * 124 / 20
    assert fitted((row + column) % 2 == 0)["method"]["name"] == "jackknife"
    assert fitted(column < 8)["method"]["name"] == "placebo"


def test_every_donors_weight_is_exported():
    outcomes = np.random.default_rng(6).normal(size=(30, 12))
    table = long(outcomes, [4], 9).drop(index=3).sample(frac=1, random_state=0)
    result = ss.fit("y ~ d", table, unit="unit", time="period", strategy="synthetic-control")
    weights = result.units.groupby("unit").main_weight.mean().to_numpy(copy=True)
    assert (weights[0], weights[4]) == (0, 1)
    weights[4] = 0
    assert (outcomes[4] - weights @ outcomes)[9:].mean() == pytest.approx(result["main"].estimate)


def rules(found):
    return {each["rule"]: each["width_ratio"] for each in found["adjustments"]}


def lasting(rng, shape, correlation):
    noise = rng.normal(size=shape)
    for period in range(1, shape[-1]):
        noise[..., period] = (
            correlation * noise[..., period - 1] + (1 - correlation**2) ** 0.5 * noise[..., period]
        )
    return noise


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_area_that_happened_to_be_quiet_is_given_the_placebos_scale(estimator):
    row, column = np.divmod(np.arange(64), 8)
    outcomes, area = np.random.default_rng(7).normal(size=(64, 9)), (row < 3) & (column < 4)
    quiet = outcomes.copy()
    quiet[area, :6] /= 4
    usual, found = (
        main(
            long(each, np.flatnonzero(area), 6, lon=30 + column / 10, lat=1 + row / 10),
            estimator,
            location={"x": "lon", "y": "lat"},
        )
        for each in (outcomes, quiet)
    )
    assert rules(found)["area-scale"] > 1.5
    assert 0.6 < width(found) / width(usual) < 1.2
    assert "area-scale" not in rules(main(long(quiet, np.flatnonzero(area), 6), estimator))


def test_the_forecast_of_a_squared_gap_is_right_on_average():
    rng = np.random.default_rng(8)
    gaps = np.array([5 + lasting(rng, (16,), correlation) for correlation in rng.random(400)])
    gaps -= gaps[:, :12].mean(axis=1, keepdims=True)
    forecasts = np.array([forecast_squares(each[:12], np.ones(4, bool)) for each in gaps])
    squares = np.c_[gaps[:, 12:], gaps[:, 12:].mean(axis=1)] ** 2
    assert (squares / forecasts).mean(axis=0) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("size", "correlation", "widening"),
    [(1, 0, (1, 1.06)), (4, 0.6, (1.15, 1.6))],
    ids=["ordinary", "lasting"],
)
def test_noise_beyond_the_donors_is_as_lasting_as_its_own_history_says(size, correlation, widening):
    rng = np.random.default_rng(9)
    refits = Refits([], 40, VarianceMethod(name="placebo"), distinct=True)
    covered, ratios = [], []
    for _ in range(300):
        noise = np.vstack([size * lasting(rng, (16,), correlation), rng.normal(size=(40, 16))])
        noise -= noise[:, :12].mean(axis=1, keepdims=True)
        gaps = np.c_[noise, np.full((41, 8), np.nan), noise[:, 12:].mean(axis=1)]
        found = placebo_intervals(gaps, noise[:, :12].var(axis=1), refits, 0.95, False, noise[:1, :12])[-1]
        covered.append(found.conf_low < 0 < found.conf_high)
        ratios.append(np.prod([each.width_ratio for each in found.adjustments]))
    assert 0.915 < np.mean(covered) < 0.985
    assert widening[0] < np.mean(ratios) < widening[1]


def test_one_treated_unit_is_judged_by_its_placebos_alone():
    rng = np.random.default_rng(10)
    outcomes = rng.normal(size=(30, 16))
    outcomes[:2] += np.linspace(0, 12, 16)
    assert "excess-noise" in rules(main(long(outcomes, [0, 1], 12)))
    assert not rules(main(long(outcomes[1:], [0], 12)))


@pytest.mark.parametrize("groups", [[0, 0, 0, 0], [0, 0, 1, 1], [0, 1, 2, 3]])
def test_the_histories_of_independent_groups_add_up_to_the_variance_of_their_mean(groups):
    noise = np.random.default_rng(11).normal(size=(4, 4000))[groups]
    panel = Panel(noise, np.full(4, 3999))
    histories = noise_histories(panel, np.zeros_like(noise), np.array(groups))
    assert np.nanmean(histories**2, axis=1).sum() == pytest.approx(1 / len(set(groups)), rel=0.06)


@pytest.mark.parametrize("starts", [(12, 12), (12, 10)], ids=["together", "staggered"])
def test_lasting_noise_that_cancels_in_the_treated_mean_widens_the_interval(starts):
    outcomes = np.random.default_rng(12).normal(size=(30, 16))
    outcomes[:2] += np.outer([1, -1], 6 * np.sin(np.arange(16) / 2))
    outcomes[:2] += 3 * np.random.default_rng(13).normal(size=(2, 16))
    table = long(outcomes, [0, 1], 0)
    table["d"] *= table.period >= np.where(table.unit == 0, *starts)
    assert rules(main(table))["excess-noise"] > 1.2
