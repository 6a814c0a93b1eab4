import numpy as np
import pandas as pd
import pytest

import studyspec as ss


def attrition(table, formula="y ~ d", **keys):
    found = ss.fit(formula, table, strategy="randomized", **keys).to_dict()
    checks = [finding["check"] for finding in found["findings"]]
    return found["analyses"]["main"]["experiment"]["attrition"], "differential-attrition" in checks


def lossy(arm=0, size=2000):
    """One arm loses a quarter of its rows, which are its lowest."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"d": np.arange(size) % 2})
    table["full"] = 0.5 * table.d + rng.standard_normal(size)
    lowest = table.groupby("d").full.rank(pct=True) <= 0.25
    return table.assign(y=table.full.mask(lowest & (table.d == arm)))


@pytest.mark.parametrize("arm", [0, 1])
def test_the_bounds_are_the_trimmed_means(arm):
    table = lossy(arm)
    found, warned = attrition(table)
    fuller, other = np.sort(table.y[table.d != arm]), table.y[table.d == arm].mean()
    ends = sorted((1 - 2 * arm) * (part.mean() - other) for part in (fuller[:750], fuller[250:]))
    bounds = found["lee_bounds"]
    assert warned and [bounds["lower"], bounds["upper"]] == pytest.approx(ends)
    assert bounds["trimmed_share"] == pytest.approx(0.25) and bounds["conf_low"] < 0.5 < bounds["conf_high"]
    # Far apart, each end is a one-sided test.
    assert bounds["lower"] - bounds["conf_low"] == pytest.approx(1.645 * bounds["std_errors"][0], rel=0.01)


def test_the_standard_errors_are_those_of_a_bootstrap():
    table, rng, draws = lossy(), np.random.default_rng(1), []
    arms = [table.y[table.d == arm].to_numpy() for arm in (0, 1)]
    for _ in range(1000):
        untreated, treated = (rng.choice(values, 1000) for values in arms)
        kept, treated = np.isfinite(untreated).sum(), np.sort(treated)
        draws.append(np.array([treated[:kept].mean(), treated[-kept:].mean()]) - np.nanmean(untreated))
    assert attrition(table)[0]["lee_bounds"]["std_errors"] == pytest.approx(np.std(draws, axis=0), rel=0.06)


def test_tied_outcomes_are_trimmed_in_part():
    table = pd.DataFrame(
        {"d": np.repeat([0, 1], 100), "y": [1] * 20 + [0] * 60 + [np.nan] * 20 + [1, 0] * 50}
    )
    bounds = attrition(table)[0]["lee_bounds"]
    assert [bounds["lower"], bounds["upper"]] == pytest.approx([30 / 80 - 0.25, 50 / 80 - 0.25])


def test_a_cloudy_stratum_with_more_treated_is_no_alarm():
    rng, s = np.random.default_rng(2), np.arange(2000) % 2
    table = pd.DataFrame({"s": s, "d": (rng.random(2000) < 0.2 + 0.6 * s) * 1})
    table["y"] = np.where(rng.random(2000) < 0.4 * s, np.nan, rng.standard_normal(2000))
    assert attrition(table)[1]
    assert not attrition(table, assignment={"strata": "s", "draws": 99})[1]


def test_a_predicted_outcome_is_bounded_after_its_correction():
    table, rng = lossy(), np.random.default_rng(3)
    table = table.assign(guess=table.y - 3 * table.d, seen=table.y.where(rng.random(2000) < 0.3))
    found = attrition(table, "f(guess, labels=seen, held_out=True) ~ d")[0]["lee_bounds"]
    truth = attrition(table)[0]["lee_bounds"]
    assert [found["lower"], found["upper"]] == pytest.approx([truth["lower"], truth["upper"]], abs=0.05)


@pytest.mark.parametrize(
    ("lacks", "formula", "keys"),
    [
        ("w", "y ~ d", {"weights": "w"}),
        ("g", "y ~ d", {"dependence": {"cluster": "g"}}),
        ("g", "y ~ d | g", {}),
        ("g", "y ~ d", {"assignment": {"strata": "g", "draws": 99}}),
        ("p", "y ~ d", {"assignment": {"probability": "p", "draws": 99}}),
        ("lat", "y ~ d", {"location": {"x": "lon", "y": "lat"}}),
    ],
)
def test_a_lost_row_counts_whatever_else_it_lacks(lacks, formula, keys):
    rng = np.random.default_rng(1)
    table = lossy().assign(w=2.0, p=0.5, g=np.arange(2000) // 40, lon=rng.random(2000), lat=rng.random(2000))
    found, warned = attrition(table.assign(**{lacks: table[lacks].mask(table.y.isna())}), formula, **keys)
    assert warned and found["untreated"] == {"assigned": 1000, "lost": 250}
    assert found["gap"]["estimate"] == pytest.approx(-0.25)
    assert found["lee_bounds"]["upper"] == pytest.approx(attrition(table)[0]["lee_bounds"]["upper"], abs=0.01)


def test_a_lost_row_counts_if_the_survey_gave_it_no_weight():
    table = lossy()
    found, warned = attrition(table.assign(w=table.y.notna() * 3.0), weights="w")
    assert warned and found["gap"]["estimate"] == pytest.approx(-0.25)


def test_a_row_whose_take_up_is_not_known_is_lost_to_the_offer():
    table = lossy()
    table["took"] = (table.d * (np.arange(2000) % 3 > 0)).mask(table.y.isna())
    found, warned = attrition(table, "full ~ 1 | took ~ d", assignment={"draws": 99})
    assert warned and found["untreated"]["lost"] == 250
