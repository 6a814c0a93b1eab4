"""Many features on few rows. A standard error is held to the one that the estimate's own weights imply."""

import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.estimators.adjusted.forward_selection import selected_terms
from validation.adjustment import EFFECT, fading
from validation.scenarios.small_samples import ANY_OVERLAP, FORMULA, few_rows, few_villages, pictured


def fitted(table, **keys):
    return ss.fit(FORMULA, table, **ANY_OVERLAP, **keys)._fits.estimates["main"]


@pytest.mark.parametrize(("estimator", "most"), [("aipw", 1.08), ("dml", 1.05)])
def test_the_folds_noise_costs_little_precision_against_least_squares(estimator, most):
    ratios = []
    for run in range(8):
        found = fitted(few_rows(np.random.default_rng(run)).data, estimator=estimator)
        columns = np.column_stack([found.design.treatment, np.ones(400), found.design.features])
        ratios.append(np.linalg.norm(found.fit.effect.contrast) / np.linalg.norm(np.linalg.pinv(columns)[0]))
    assert 1 < np.mean(ratios) < most


def test_a_small_arm_that_is_noisier_gets_its_own_variance():
    stated = true = 0
    for run in range(40):
        rng = np.random.default_rng(run)
        table = pictured(rng, 210, 68, odds=-2.0)
        table["y"] += np.where(table.d == 1, 3, 1) * rng.choice([-1, 1], 210)
        found = fitted(table, estimand="att")
        effect = found.fit.effect  # its modelled part stands for effects that vary, and not for noise
        stated += (effect.influence - effect.modelled) ** 2 @ (1 / (1 - effect.leverage))
        true += effect.contrast**2 @ np.where(found.design.treatment == 1, 9, 1)
    assert 0.92 < stated / true < 1.1


def test_the_sieve_takes_half_the_rows_where_the_components_fade_slowly():
    table, formula = fading(300, 1.2)(np.random.default_rng(0), 200)
    found = ss.fit(formula, table, **ANY_OVERLAP).to_dict()["analyses"]["main"]
    assert found["diagnostics"]["cross_fitting"]["components"] == 100
    assert abs(found["estimate"] - EFFECT) < 3 * found["std_error"]


def test_terms_that_only_fit_the_noise_of_clusters_are_seldom_added():
    added = []
    for run in range(20):
        found = fitted(few_villages(np.random.default_rng(run)).data, dependence={"cluster": "village"})
        added.append(selected_terms(found.design).columns.shape[1])
    assert np.mean(added) < 0.6


def test_a_real_step_is_still_found_among_few_clusters():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.standard_normal(1000), "village": np.arange(1000) % 10})
    table["d"] = rng.integers(2, size=1000)
    table["y"] = 3 * (table.x > 0.5) + rng.standard_normal(10)[table.village] + rng.standard_normal(1000)
    found = ss.fit("y ~ d + x", table, estimand="ate", dependence={"cluster": "village"})
    step = selected_terms(found._fits.estimates["main"].design).columns[:, 0]
    assert np.mean(step == (found._fits.estimates["main"].design.controls[:, 0] > 0.5)) > 0.99
