"""Labels that miss large errors, that are noisy, or that lie in only some periods."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import chi2

import studyspec as ss
from studyspec.correction.missed_errors import LabelErrors, Steps, allow_for
from studyspec.stats.variance.interval import t_interval

NODE = "f(predicted, labels=survey, held_out=True)"
NOISY = "f(predicted, labels=survey, held_out=True, label_variance=variance)"


def fitted(formula, table, **keys):
    return ss.fit(formula, table, **keys).to_dict()["analyses"]["main"]


@pytest.mark.parametrize("step", [0.2, 0.8, 5])
def test_the_bound_is_where_the_profile_likelihood_ratio_is_critical(step):
    found = allow_for(t_interval(0, 1, np.inf, 0.95), Steps(up=step), 0.95)
    ratio = minimize_scalar(
        lambda count: (found.conf_high - count * step) ** 2 + 2 * count,
        bounds=(0, 9),
        options={"xatol": 1e-9},
    )
    assert ratio.fun == pytest.approx(chi2.ppf(0.95, 1), rel=1e-6)
    assert found.conf_low == pytest.approx(-1.959964)


def test_the_bound_for_a_count_is_near_the_poisson_likelihood_ratios():
    high = allow_for(t_interval(4, 2, np.inf, 0.95), Steps(up=1, third_moment=4), 0.95).conf_high
    assert 2 * (high - 4 - 4 * np.log(high / 4)) == pytest.approx(chi2.ppf(0.95, 1), rel=0.05)


def test_a_mismatch_is_the_mean_of_the_largest_steps_that_together_expect_one_label():
    rng = np.random.default_rng(0)
    weight, predicted, true = rng.standard_t(4, 300), rng.normal(size=300), rng.exponential(size=40)
    chance, rate = rng.uniform(0.3, 0.9, 300), rng.uniform(0.1, 0.2, 300)
    seen = LabelErrors(np.arange(40), chance, true - predicted[:40], apart=(true, predicted))
    steps = (weight[:, None] * (true - predicted[:, None])).ravel()
    share, order = 1 / seen.rate[:40], np.argsort(-steps)
    expected = np.outer(rate, share / share.sum()).ravel()[order]
    by_sorting = np.diff(np.cumsum(expected).clip(max=1), prepend=0) @ steps[order]
    assert seen._mismatch(weight, rate) == pytest.approx(by_sorting, rel=1e-4)


def rarely_gross(rng):
    d = (rng.random(1500) < 0.2) * 1.0
    y = 0.5 * d + rng.normal(size=1500)
    return d, y, y + rng.normal(0, 0.1, 1500) - 8 * d * (rng.random(1500) < 0.03), 0.5


def skewed_dose(rng):
    d = np.exp(rng.normal(0, 1.5, 1500))
    y = 0.1 * d + np.sqrt(1 + 0.3 * d) * rng.normal(size=1500)
    return d, y, 6 * np.tanh(y / 8) + rng.normal(0, 0.4, 1500), 0.1


def top_coded(rng):
    d = (rng.random(1500) < 0.2) * 1.0
    y = np.exp(rng.normal(0, 1.5, 1500)) * (1 + 0.5 * d)
    return d, y, y.clip(max=12) * np.exp(rng.normal(0, 0.3, 1500)), 0.5 * np.exp(1.125)


@pytest.mark.parametrize("world", [rarely_gross, skewed_dose, top_coded])
def test_heavy_tails_are_covered_where_the_standard_error_alone_fails(world):
    covered, plain = [], []
    for seed in range(80):
        d, y, predicted, truth = world(rng := np.random.default_rng(seed))
        table = pd.DataFrame(
            {"d": d, "predicted": predicted, "survey": np.where(rng.random(1500) < 0.2, y, np.nan)}
        )
        found = ss.fit(f"{NODE} ~ d", table)["main"]
        covered.append(found.conf_low < truth < found.conf_high)
        plain.append(abs(found.estimate - truth) < t_interval(0, found.std_error, found.df, 0.95).conf_high)
    assert np.mean(plain) < 0.925 < np.mean(covered)


def test_a_heavy_tailed_dose_with_ordinary_errors_costs_little():
    ratios = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        d = np.exp(rng.normal(size=2000))
        table = pd.DataFrame(
            {
                "y": 0.3 * d + rng.normal(size=2000),
                "predicted": d * np.exp(rng.normal(0, 0.3, 2000)),
                "survey": np.where(rng.random(2000) < 0.12, d, np.nan),
            }
        )
        found = ss.fit(f"y ~ {NODE}", table)["main"]
        ratios.append(
            (found.conf_high - found.conf_low) / t_interval(0, found.std_error, found.df, 0.95).width
        )
    assert 1 < np.mean(ratios) < 1.3


def mapped_panel(periods, start):
    """A map that is right in every labelled row. Units have levels of their own, which are no error."""
    rng = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(2000 * periods), periods)
    d = (unit < 300) & (year >= start)
    y = 5 * rng.normal(size=2000)[unit] + 0.3 * d + rng.normal(size=len(d))
    survey = np.where(rng.random(len(d)) < 0.06, y, np.nan)
    predicted = y + rng.normal(0, 0.05, len(d))
    return pd.DataFrame({"unit": unit, "year": year, "d": d * 1, "predicted": predicted, "survey": survey})


@pytest.mark.parametrize(("periods", "start"), [(2, 1), (4, 2)])
def test_a_lone_cohort_and_its_event_times_get_the_headlines_allowance(periods, start):
    found = fitted(f"{NODE} ~ d", mapped_panel(periods, start), unit="unit", time="year", strategy="did")
    (cohort,), study = found["diagnostics"]["cohorts"]["cohorts"], found["diagnostics"]["event_study"]
    for each in (cohort, study["mean_after"]):
        assert (each["conf_low"], each["conf_high"]) == pytest.approx(
            (found["conf_low"], found["conf_high"]), abs=0.03 * (found["conf_high"] - found["conf_low"])
        )
    for each in study["effects"]:
        (rule,) = each["adjustments"]
        assert rule["rule"] == "missed-errors"
        assert 1.3 < rule["width_ratio"] < 3
        assert each["band_low"] <= each["conf_low"] < each["conf_high"] <= each["band_high"]


def surveyed(seed=0, n=20_000, share=0.3):
    rng = np.random.default_rng(seed)
    x, variance = rng.normal(size=n), rng.uniform(0.1, 0.6, n)
    d = (x + rng.normal(size=n) > 0) * 1.0
    return pd.DataFrame(
        {
            "d": d,
            "y": 0.5 * d + x + rng.normal(size=n),
            "count": rng.poisson(np.exp(0.5 * d + 0.4 * x)),
            "z": x + rng.normal(size=n),
            "group": np.arange(n) // 10,
            "variance": variance,
            "predicted": 0.7 * x + rng.normal(0, 0.4, n),
            "survey": np.where(rng.random(n) < share, x + rng.normal(0, np.sqrt(variance)), np.nan),
        }
    )


def test_noisy_labels_give_the_textbook_moment_estimator_and_its_sandwich():
    table = surveyed(n=4000, share=1)
    x = np.column_stack([table.d, table.survey, np.ones(len(table))])
    bread = np.linalg.inv(x.T @ x - np.diag([0, table.variance.sum(), 0]))
    slopes = bread @ x.T @ table.y
    scores = x * (table.y - x @ slopes).to_numpy()[:, None] + np.outer(table.variance, [0, slopes[1], 0])
    errors = np.sqrt(((scores @ bread) ** 2).sum(axis=0))
    for place, formula in enumerate([f"y ~ d + {NOISY}", f"y ~ {NOISY} + d"]):
        found = fitted(formula, table)
        assert (found["estimate"], found["std_error"]) == pytest.approx(
            (slopes[place], errors[place]), rel=2e-3
        )


@pytest.mark.parametrize(
    ("formula", "keys", "truth"),
    [
        ("y ~ {} + d", {}, 1),
        ("y ~ d + {}", {}, 0.5),
        ("y ~ {} + d | group", {}, 1),
        ("y ~ {0} + d + {0}:d", {}, 1),
        ("y ~ {} + d", {"estimator": "dml", "learner": "linear"}, 1),
        ("count ~ {} + d", {"family": "poisson"}, 0.4),
    ],
)
def test_label_variance_removes_the_bias_of_noisy_labels(formula, keys, truth):
    table = surveyed()
    plain, found = (fitted(formula.format(node), table, **keys) for node in (NODE, NOISY))
    assert abs(plain["estimate"] - truth) > 5 * plain["std_error"]
    for each in (found, found["comparisons"]["labels_only"]):
        assert abs(each["estimate"] - truth) < 3 * each["std_error"] < 0.3 * truth


def test_an_instrumented_treatment_needs_no_correction_for_noise():
    table = surveyed(n=2000)
    plain, found = (fitted(f"y ~ 1 | {node} ~ z", table) for node in (NODE, NOISY))
    assert found["estimate"] == pytest.approx(plain["estimate"])


@pytest.mark.parametrize(
    ("formula", "keys", "variance", "words"),
    [
        (f"y ~ exp({NOISY})", {}, 0.3, "not linear"),
        (f"y ~ d + {NOISY}", {"estimand": "ate"}, 0.3, "cannot allow for it"),
        (f"y ~ {NOISY}", {}, 4, "as large as"),
    ],
)
def test_noise_that_cannot_be_corrected_is_refused(formula, keys, variance, words):
    with pytest.raises(ss.StudyError, match=words):
        ss.fit(formula, surveyed(n=1000).assign(variance=variance), **keys)


@pytest.mark.parametrize(("node", "words"), [(NODE, "are exact"), (NOISY, "noise of the declared variance")])
def test_the_report_states_what_is_assumed_of_a_treatments_labels(node, words):
    assert words in ss.fit(f"y ~ {node}", surveyed(n=600)).to_html()


def panel(shares):
    rng = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(900 * len(shares)), len(shares))
    d = (unit < 150) & (year >= 3)
    y = 0.3 * d + rng.normal(size=len(d))
    survey = np.where(rng.random(len(d)) < np.take(shares, year), y, np.nan)
    predicted = 0.1 * y + rng.normal(size=len(d))
    return pd.DataFrame(
        {"unit": unit, "year": 2000 + year, "d": d * 1, "predicted": predicted, "survey": survey}
    )


@pytest.mark.parametrize(
    ("formula", "keys"), [(f"{NODE} ~ d", {"strategy": "did"}), (f"{NODE} ~ d | unit + year", {})]
)
def test_a_panel_is_corrected_in_its_surveyed_years(formula, keys):
    table, keys = panel([0.3, 0.3, 0, 0, 0.3, 0.3]), {"unit": "unit", "time": "year", **keys}
    found = fitted(formula, table, **keys)
    by_hand = fitted(formula, table, where="year < 2002 or year > 2003", **keys)
    assert (found["estimate"], found["conf_low"], found["n"]) == (
        by_hand["estimate"],
        by_hand["conf_low"],
        3600,
    )
    assert found["excluded"] == {"in a period with no labels of `f_predicted`": 1800}


def test_periods_with_few_labels_do_not_make_it_wider_than_the_labels_alone():
    table = panel([0.3, 0.04, 0.2, 0.04, 0.3, 0.4])
    found = fitted(f"{NODE} ~ d", table, unit="unit", time="year", strategy="did", estimator="regression")
    pooled = next(each for each in found["adjustments"] if each["rule"] == "pooled-with-labels")
    assert pooled["width_ratio"] < 0.9
    assert found["std_error"] < 1.05 * found["comparisons"]["labels_only"]["std_error"]
