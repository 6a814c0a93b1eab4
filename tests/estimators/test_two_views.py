"""Intervals that allow for what image features leave of a confounder: their noise, and their unreached components."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.analysis.intervals import spanning
from studyspec.errors import StudyError
from studyspec.estimators.two_views import estimator
from studyspec.imagery.encoders.encode import Encode
from studyspec.imagery.encoders.halves import Halves
from studyspec.stats.variance.interval import t_interval
from validation.adjustment import fading
from validation.scenarios.small_samples import ANY_OVERLAP, FORMULA, few_rows
from validation.two_views import EFFECT, study


def pictured(folder, rows=1200, **keys):
    return study(folder, np.random.default_rng(0), rows, **keys)


def run(keys, table):
    result = ss.run(ss.Study.model_validate(keys), data=table)
    return result.to_dict()["analyses"]["main"], result


def holds(found, value=EFFECT):
    return found["conf_low"] <= value <= found["conf_high"]


def rules(found):
    return {each["rule"]: each for each in found["adjustments"]}


def test_the_halves_share_no_pixel():
    patches = np.arange(5.0).reshape(1, 1, 1, 1, 5)
    halves = Halves(Encode(lambda images: images.sum(axis=(2, 3))))
    assert halves(patches).tolist() == [[1, 7]]
    assert np.isnan(halves(patches[..., :1])).all()


def test_the_p_value_of_a_span_is_the_level_at_which_it_reaches_zero():
    own, other = t_interval(3, 1, 50, 0.95), t_interval(1, 1, 50, 0.95)
    assert spanning(own, other, "rule", "").p_value == other.p_value
    assert spanning(own, t_interval(-9, 1, 50, 0.95), "rule", "").p_value == 1


def test_two_views_remove_the_bias_of_a_noisy_image(tmp_path):
    found, result = run(*pictured(tmp_path))
    adjusted, viewed = found["comparisons"]["adjusted"], found["comparisons"]["two_views"]
    assert adjusted["conf_low"] > EFFECT + 0.1 and holds(viewed) and viewed["std_error"] < 0.25
    assert (found["conf_low"], found["conf_high"]) == (viewed["conf_low"], adjusted["conf_high"])
    assert found["estimate"] == adjusted["estimate"] and rules(found)["two-views"]["width_ratio"] > 1.5
    assert viewed["estimate"] - viewed["conf_low"] > 1.5 * (viewed["conf_high"] - viewed["estimate"])
    assert "The interval spans two estimates" in result.to_html()


def test_the_span_holds_where_the_image_decided_and_a_study_may_say_so(tmp_path):
    found = run(*pictured(tmp_path, decided=True))[0]
    assert holds(found) and found["comparisons"]["two_views"]["conf_high"] < EFFECT
    declared, result = run(*pictured(tmp_path, decided=True, decided_treatment=True))
    assert declared["conf_low"] == found["comparisons"]["adjusted"]["conf_low"]
    assert not result._fits.data.measured.readings.views and "this very image" in result.to_html()


@pytest.mark.parametrize("keys", [{"estimand": "att"}, {"estimator": "dml"}, {"trim": 0.15}])
def test_two_views_serve_a_predicted_outcome_beside_other_controls(tmp_path, keys):
    (given, table), rng = pictured(tmp_path, 800), np.random.default_rng(1)
    table[["rain", "A0", "A1"]] = rng.standard_normal((800, 3))
    table["guess"] = table.outcome + 0.3 * rng.standard_normal(800)
    table["label"] = table.outcome.where(rng.random(800) < 0.5)
    formula = 'f(guess, labels=label, held_out=True) ~ d + wealth + rain + f("A*", name=soil)'
    given["analyses"]["main"] = {"formula": formula, **keys}
    found = run(given, table)[0]
    assert holds(found["comparisons"]["two_views"]) and not holds(found["comparisons"]["adjusted"])
    assert found["diagnostics"]["two_views"]["nodes"] == ["wealth"]
    assert found["diagnostics"]["two_views"]["rows"] == found["n"]


def test_the_ledger_says_that_columns_have_no_two_views():
    table = few_rows(np.random.default_rng(0)).data
    result = ss.fit(FORMULA, table, **ANY_OVERLAP)
    found = result.to_dict()["analyses"]["main"]
    assert "two_views" not in found["comparisons"] and "unreached-components" not in rules(found)
    assert "its features are ready-made columns" in result.to_html()
    with pytest.raises(StudyError, match="decided_treatment"):
        ss.fit(
            "y ~ d + m",
            table,
            nodes={"m": {"indirect": {"features": "A*", "labels": "y", "decided_treatment": True}}},
        )


@pytest.mark.parametrize(("rate", "least", "most"), [(0.0, 1.4, 3.0), (1.2, 1.0, 1.3)])
def test_the_interval_widens_as_the_spectrum_of_too_many_features_flattens(rate, least, most):
    found = []
    for seed in range(6):
        table, formula = fading(600, rate)(np.random.default_rng(seed), 150)
        found.append(ss.fit(formula, table, **ANY_OVERLAP).to_dict()["analyses"]["main"])
    assert sum(holds(each, 0.5) for each in found) >= 5
    assert least < np.mean([rules(each)["unreached-components"]["width_ratio"] for each in found]) < most


def test_a_faint_factor_that_moves_the_outcome_is_kept():
    rows, errors = 1500, []
    table = pd.DataFrame({"d": np.arange(rows) % 2, "y": np.sin(np.arange(rows))})
    design = ss.fit("y ~ d", table, estimand="ate", estimator="aipw")._fits.estimates["main"].design
    for run in range(15):
        rng = np.random.default_rng(run)
        factors, loadings = rng.standard_normal((rows, 3)), rng.standard_normal((15, 64)) / 8
        shown = rng.standard_normal((rows, 2, 15))
        shown[:, :, :3] += (factors * [1, 0.6, 0.4])[:, None]
        views = np.tanh(shown @ loadings) + 0.05 * rng.standard_normal((rows, 2, 64))
        d = (rng.logistic(size=rows) < factors @ [0.9, 0.3, 0.7]) * 1.0
        y = d + factors @ [0.4, 1.2, 0.9] + rng.standard_normal(rows)
        given = design.changed(treatment=d, outcome=y, extras={estimator.VIEWS: views})
        errors.append(estimator.fit(given).effect.estimate - 1)
    assert abs(np.mean(errors)) < 0.33  # the canonical directions alone leave 0.5


def among_strong_factors(run, confounding, rows=1000, varying=0.0, **keys):
    """A design whose confounder shows faintly, in the last of 60 directions. The halves share 30 of the others."""
    rng = np.random.default_rng(run)
    shared, hidden = rng.standard_normal((rows, 1, 60)), rng.standard_normal(rows)
    shared[:, 0, -1] = hidden
    agreement = np.r_[np.linspace(0.95, 0.2, 30), np.zeros(29), 0.35]
    shown = shared * agreement**0.5 + rng.standard_normal((rows, 2, 60)) * (1 - agreement) ** 0.5
    views = shown * 0.95 ** np.arange(60) @ rng.standard_normal((60, 128))
    d = (rng.logistic(size=rows) < 1.3 * confounding * hidden) * 1.0
    y = d * (1 + varying * hidden) + 1.3 * hidden + rng.standard_normal(rows)
    design = blank(rows, **keys).changed(treatment=d, outcome=y, extras={estimator.VIEWS: views})
    return design, hidden


@cache
def blank(rows, estimand="ate"):
    table = pd.DataFrame({"d": np.arange(rows) % 2, "y": np.sin(np.arange(rows))})
    return ss.fit("y ~ d", table, estimand=estimand, estimator="aipw")._fits.estimates["main"].design


def test_a_faint_confounder_is_found_among_many_strong_factors():
    effects = [estimator.fit(among_strong_factors(run, 1)[0]).effect for run in range(30)]
    errors = np.array([effect.estimate - 1 for effect in effects])
    assert abs(errors.mean()) < 0.25  # adjusting for the whole patch leaves 0.8
    assert 0.6 < np.mean([np.linalg.norm(effect.influence) for effect in effects]) / errors.std() < 1.6


def test_an_image_that_does_not_confound_gives_no_wild_estimate():
    designs = (among_strong_factors(run, 0)[0] for run in range(30))
    errors = np.array([estimator.fit(design, doubled=True).effect.estimate - 1 for design in designs])
    assert abs(errors.mean()) < 0.08 and np.abs(errors).max() < 0.6


def test_the_effect_on_the_treated_is_theirs():
    design, hidden = among_strong_factors(0, 1, rows=12_000, varying=1.5, estimand="att")
    truth = 1 + 1.5 * hidden[design.treatment == 1].mean()
    assert truth > 1.6 and estimator.fit(design).effect.estimate == pytest.approx(truth, abs=0.2)


def test_the_correction_is_doubled_and_halves_without_noise_need_none():
    design = among_strong_factors(0, 1)[0]
    alike = design.changed(
        extras={estimator.VIEWS: design.extras[estimator.VIEWS].mean(axis=1)[:, None].repeat(2, 1)}
    )
    plain, doubled, exact, again = (
        estimator.fit(each, doubled=flag).effect for each in (design, alike) for flag in (False, True)
    )
    assert again.estimate == pytest.approx(exact.estimate) and again.influence == pytest.approx(
        exact.influence
    )
    assert doubled.estimate == pytest.approx(2 * plain.estimate - exact.estimate, abs=0.15)
    assert doubled.estimate < plain.estimate - 0.3
    assert doubled.contrast @ design.outcome == pytest.approx(doubled.estimate)


def test_halves_that_never_vary_are_refused():
    design = blank(1000).changed(extras={estimator.VIEWS: np.ones((1000, 2, 8))})
    with pytest.raises(StudyError, match="show nothing"):
        estimator.fit(design)


def test_noise_that_is_opposite_in_the_halves_steers_no_score():
    rows, rng = 20_000, np.random.default_rng(0)
    hidden, edge = rng.standard_normal((2, rows, 1))
    views = rng.standard_normal((rows, 2, 2))
    views[:, :, 0] += hidden
    views[:, :, 1] += 0.3 * hidden + edge * [1, -1]
    d = (rng.logistic(size=rows) < hidden[:, 0]) * 1.0
    y = d + hidden[:, 0] + rng.standard_normal(rows)
    design = blank(rows).changed(treatment=d, outcome=y, extras={estimator.VIEWS: views})
    assert estimator.fit(design).effect.estimate == pytest.approx(1, abs=0.1)
