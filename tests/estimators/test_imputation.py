"""DiD by imputation and staggered Poisson, against other libraries and plain regressions."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from diff_diff import ImputationDiD
from statsmodels.api import families

import studyspec as ss
from studyspec.errors import StudyError
from validation import panel_worlds as worlds

DID = {**worlds.PANEL, "strategy": "did"}
IMPUTED, COUNTS = DID | {"estimator": "imputation"}, DID | {"family": "poisson"}


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    table = worlds.staggered(rng, 120, confounding=0.5)
    mean = np.exp(0.5 * table.x + 0.5 * (table.start > 0) + 0.2 * table.period + table.effect - 1)
    return table.assign(
        count=rng.poisson(mean), rain=rng.normal(size=720), w=rng.uniform(1, 3, 720), region=table.unit % 3
    )


def fitted(formula, table, **keys):
    return ss.fit(formula, table, **keys)._fits.estimates["main"]


def test_imputation_and_its_event_study_equal_diff_diff(panel):
    with warnings.catch_warnings(action="ignore"):
        theirs = ImputationDiD().fit(panel, "y", "unit", "period", "start")
        events = theirs.aggregate("event_study").to_dataframe().set_index("event_time")
    found = fitted("y ~ d", panel, **IMPUTED)
    assert found.interval.estimate == pytest.approx(theirs.overall_att)
    assert found.interval.std_error == pytest.approx(theirs.overall_se, rel=0.05)
    for effect in found.diagnostics["event_study"].effects[3:]:
        assert effect.estimate == pytest.approx(events.att[effect.time])
        assert effect.std_error == pytest.approx(events.se[effect.time], rel=0.05)


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_controls_weights_gaps_and_regional_effects_give_the_plain_regressions(panel):
    table = panel[(panel.period == 0) | (panel.rain > -1.2)]
    found = fitted("y ~ d + x + rain | region^period", table, weights="w", **IMPUTED)
    before, after = table[table.d == 0], table[table.d == 1]
    model = "y ~ C(unit) + C(region):C(period) + x:C(period) + rain"
    gaps = after.y - smf.wls(model, before, weights=before.w).fit().predict(after)
    assert found.interval.estimate == pytest.approx(np.average(gaps, weights=after.w))
    leads = {f"lead{k}": 1 * (before.start - before.period == k) for k in (4, 3, 2)}
    plain = smf.wls(" + ".join([model, *leads]), before.assign(**leads), weights=before.w)
    # The dummies are collinear, and statsmodels' own cutoff for that is within rounding error.
    expected = pd.Series(np.linalg.lstsq(plain.wexog, plain.wendog, rcond=1e-10)[0], plain.exog_names)
    estimates = [effect.estimate for effect in found.diagnostics["event_study"].effects[:3]]
    assert estimates == pytest.approx(expected[list(leads)].tolist())


def test_without_never_treated_units_the_last_periods_are_left_out(panel):
    table = panel[panel.start > 0]
    result = ss.fit("y ~ d", table, **IMPUTED)
    found = result.to_dict()["analyses"]["main"]
    assert list(found["excluded"].values()) == [(table.period >= 4).sum()]
    study = found["diagnostics"]["event_study"]
    assert ([effect["time"] for effect in study["effects"]], study["references"]) == (
        [-2, 0, 1],
        [-4, -3, -1],
    )


def test_cross_sections_are_imputed_from_their_groups():
    table = worlds.cross_sections(np.random.default_rng(0), 200)
    found = fitted("y ~ d", table, did={"group": "start"}, **IMPUTED)
    after = table[table.d == 1]
    model = smf.ols("y ~ C(start) + C(period)", table[table.d == 0]).fit()
    assert found.interval.estimate == pytest.approx((after.y - model.predict(after)).mean())


def test_staggered_poisson_is_wooldridges_regression(panel):
    table = panel.assign(cell=panel.d * (10 * panel.start + panel.period))
    model = smf.glm("count ~ x * (C(start) + C(period) + C(cell))", table, family=families.Poisson()).fit()
    after = table[table.d == 1]
    seen, imputed = model.predict(after).mean(), model.predict(after.assign(cell=0)).mean()
    ratio = ss.fit("count ~ d + x", panel, **COUNTS).tidy().iloc[0]
    assert (ratio.estimator, ratio.estimand) == ("wooldridge", "coefficient")
    assert ratio.estimate == pytest.approx(np.log(seen / imputed))
    found = fitted("count ~ d + x", panel, estimand="att", **COUNTS)
    assert found.interval.estimate == pytest.approx(seen - imputed)


def test_poisson_has_a_level_for_each_unit_where_units_come_and_go():
    unit, period = np.divmod(np.arange(240), 6)
    d = period >= np.array([2, 4, 9])[unit % 3]
    table = pd.DataFrame({"unit": unit, "period": period, "d": d, "y": unit * np.exp(period / 5 + 0.3 * d)})
    found = fitted("y ~ d", table[(unit < 30) | (period < 3)], **COUNTS)
    assert found.interval.estimate == pytest.approx(0.3)


def test_an_exposure_has_a_coefficient_of_one(panel):
    table = panel.assign(area=panel.w * (1 + panel.d))
    table = table.assign(y=table.area * np.exp(table.x + table.period / 5 + 0.3 * table.d))
    assert fitted("y ~ d + offset(log(area))", table, **COUNTS).interval.estimate == pytest.approx(0.3)


def test_a_period_of_zeros_is_imputed_zeros_and_controls_of_zeros_are_refused(panel):
    table = panel.assign(count=panel["count"] * (panel.period != 3))
    assert fitted("count ~ d", table, **COUNTS).interval.estimate == pytest.approx(
        fitted("count ~ d", table[table.period != 3], **COUNTS).interval.estimate
    )
    silent = panel.assign(count=panel["count"] * ((panel.start > 0) | (panel.period > 3)))
    with pytest.raises(StudyError, match="no finite estimate"):
        ss.fit("count ~ d", silent, **COUNTS)


def test_an_event_time_of_zeros_has_no_log_ratio(panel, tmp_path):
    silent = (panel.start > 0) & (panel.period - panel.start).isin([-4, 3])
    table = panel.assign(count=panel["count"] * ~silent)
    result = ss.fit("count ~ d", table, did={"anticipation": 1}, **COUNTS)
    effects = result["main"].frame("event_study")
    assert effects.time[effects.estimate.isna()].tolist() == [-4, 3]
    result.save(tmp_path)
    assert "log ratio" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        ("y ~ d + x + rain", IMPUTED),
        ("count ~ d + x", COUNTS),
        ("count ~ d + rain", COUNTS | {"estimand": "att"}),
    ],
)
def test_outcome_weights_and_influence_values_are_derivatives(panel, formula, keys):
    found = fitted(formula, panel.assign(w=1 + panel.unit % 4), weights="w", **keys)
    design, effect, rng = found.design, found.fit.effect, np.random.default_rng(1)
    push, tilt = 1e-5 * rng.random(720), 1e-5 * rng.normal(size=120)[design.layout.unit]
    for change, expected in (
        ({"outcome": design.outcome + push}, effect.contrast @ push),
        ({"weights": design.weights * (1 + tilt)}, effect.influence @ tilt),
    ):
        moved = design.plan.estimator.fit(design.changed(**change)).effect.estimate
        assert moved - effect.estimate == pytest.approx(expected, rel=1e-3)


def test_a_poisson_regression_on_staggered_dates_points_to_wooldridge(panel):
    with pytest.raises(StudyError, match="estimator: wooldridge"):
        ss.fit("count ~ d", panel, estimator="regression", **COUNTS)
