"""Each rule of the correction is listed when it fires, with the size that switching it off shows."""

import pickle

import numpy as np
import pytest

import studyspec as ss
from studyspec.analysis import intervals as analysis_intervals
from studyspec.correction import labelling_probability, missed_errors, pseudo_outcome, recalibration
from validation.coverage import all_cells

WITHOUT = {
    "pooled-with-labels": [(pseudo_outcome, "_WORTH_POOLING", 0)],
    "missed-errors": [(missed_errors, "allow_for", lambda own, *_: own)],
    "label-factor": [
        (
            analysis_intervals,
            "_with_label_factor",
            lambda design, fit, effect: analysis_intervals._interval(design, fit, effect, design.layout),
        )
    ],
    "labelling-probability-floor": [
        (labelling_probability, "_FLOOR", 0),
        (labelling_probability, "_LARGEST_WEIGHT", np.inf),
    ],
    "uneven-labels": [(labelling_probability, "_UNEVEN", 0)],
    "labelling-model-shrinkage": [(labelling_probability, "_shrunk", lambda slopes, _: slopes)],
    "group-labelling-rates": [(labelling_probability, "_group_rates", lambda *_: None)],
    "inferred-sampling-design": [(labelling_probability, "_clustered", lambda *_: False)],
}


def fit(cell, declared=False, **keys):
    trial = all_cells()[cell].draw(np.random.default_rng(0))
    formula, table = trial.formula, trial.data
    if declared:
        formula = formula.replace("held_out", "probability=share, held_out")
        table = table.assign(share=table.survey.notna().mean())
    return ss.fit(formula, table, **trial.options | keys)


def headline(*arguments, **keys):
    found = fit(*arguments, **keys).to_dict()["analyses"]["main"]
    listed = {each["rule"]: each for each in found["adjustments"]}
    return found["estimate"], found["conf_high"] - found["conf_low"], listed


def switch_off(monkeypatch, rule):
    for module, name, value in WITHOUT[rule]:
        monkeypatch.setattr(module, name, value)


@pytest.mark.parametrize(
    ("rule", "cell"),
    [
        ("pooled-with-labels", "useless-100-groups"),
        ("missed-errors", "rare-events-small-arm"),
        ("missed-errors", "rarely-wrong-arm"),
        ("missed-errors", "out-of-reach"),
        ("label-factor", "outcome-10km-rows"),
        ("uneven-labels", "outcome-independent-uneven"),
        ("labelling-model-shrinkage", "outcome-small-uneven"),
        ("group-labelling-rates", "uneven-districts"),
        ("labelling-probability-floor", "out-of-reach"),
        ("labelling-probability-floor", "treatment-small-steep"),
        ("inferred-sampling-design", "outcome-clusters-clusters"),
        ("inferred-sampling-design", "treatment-clusters-clusters"),
    ],
)
def test_a_rule_is_listed_with_its_size(monkeypatch, rule, cell):
    if rule != "missed-errors":  # it comes last
        switch_off(monkeypatch, "missed-errors")
    declared = rule == "inferred-sampling-design"  # its size is with the labelling probabilities held fixed
    estimate, width, listed = headline(cell, declared)
    switch_off(monkeypatch, rule)
    plain_estimate, plain_width, unlisted = headline(cell, declared)
    assert rule not in unlisted
    assert listed[rule]["estimate_change"] == pytest.approx(estimate - plain_estimate, abs=1e-9)
    assert listed[rule]["width_ratio"] == pytest.approx(width / plain_width, rel=1e-9)


@pytest.mark.parametrize("learner", [{"learner": "linear"}, {}])
def test_under_a_learner_the_first_order_size_is_near_that_of_a_refit(monkeypatch, learner):
    """The default learner chooses among models by their fit, so a refit also jumps, by what no derivative shows."""
    rule, keys = "labelling-probability-floor", {"estimand": "att", **learner}
    switch_off(monkeypatch, "missed-errors")
    estimate, width, listed = headline("outcome-small-steep", **keys)
    switch_off(monkeypatch, rule)
    plain_estimate, plain_width, unlisted = headline("outcome-small-steep", **keys)
    assert rule not in unlisted
    near = {"rel": 0.1} if learner else {"abs": 0.05 * width}
    assert listed[rule]["estimate_change"] == pytest.approx(estimate - plain_estimate, **near)
    assert listed[rule]["width_ratio"] == pytest.approx(width / plain_width, abs=0.02 if learner else 0.05)


@pytest.mark.parametrize("cell", ["outcome-independent-rows", "control-independent-rows"])
def test_evenly_drawn_labels_of_a_continuous_node_need_no_rule(cell):
    assert headline(cell)[2] == {}


def test_the_held_out_residuals_of_few_labels_are_listed_with_their_size(monkeypatch):
    trial = all_cells()["outcome-independent-rows"].draw(np.random.default_rng(0))
    table = trial.data.assign(survey=trial.data.survey.where(trial.data.survey.notna().cumsum() <= 20))
    switch_off(monkeypatch, "missed-errors")
    found = ss.fit(trial.formula, table).to_dict()["analyses"]["main"]
    monkeypatch.setattr(recalibration, "FEW_LABELS", 0)
    plain = ss.fit(trial.formula, table)["main"]
    ratio = (found["conf_high"] - found["conf_low"]) / (plain.conf_high - plain.conf_low)
    listed = {each["rule"]: each["width_ratio"] for each in found["adjustments"]}
    assert listed["few-labels"] == pytest.approx(ratio, rel=1e-9)
    assert ratio > 1.03


def test_among_many_directions_none_is_chosen_by_chance():
    rng = np.random.default_rng(0)
    columns = np.column_stack([np.ones(2000), rng.normal(size=(2000, 40))])
    chosen = [
        len(labelling_probability._logistic(columns, np.arange(41), (rng.random(2000) < 0.2) * 1.0, None)[1])
        > 1
        for _ in range(30)
    ]
    assert np.mean(chosen) < 0.15


def test_a_block_with_weak_evidence_is_switched_off():
    """MacKay's own update keeps a lone column from z = 1."""
    column, noise = np.tile([1.0, -1], 200), np.tile([1.0, 1, -1, -1], 100)
    columns, weights = np.column_stack([np.ones(400), column]), np.ones(400)
    for z, low, high in [(1.5, 0, 0.01), (5, 0.9, 1)]:
        normal = recalibration._penalised(columns, noise + z / 20 * column, weights, np.arange(2), None, 1.0)
        assert low < 400 / normal[1, 1] < high


def test_the_midway_residual_has_the_variance_of_the_errors():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(60, 6)))[0]
    left = np.eye(60) - basis @ basis.T
    variance = sum(
        recalibration.Recalibration(own, own / left.diagonal(), own, basis, None, False).error_variance
        for own in left
    )
    assert variance == pytest.approx(1, abs=0.01)


def test_the_report_calls_ppi_our_own_and_says_what_its_rules_did():
    page = fit("rare-events-small-arm").to_html()
    assert "studyspec&#39;s own form of prediction-powered inference" in page
    assert "a large error that the labels may have missed" in page


@pytest.mark.parametrize(
    ("cell", "correction"),
    [
        ("treatment-clusters-clusters", "ppi"),
        *(("outcome-independent-rows", name) for name in ("ppi", "ppi++", "calibration")),
    ],
)
def test_a_corrected_estimate_pickles(cell, correction):
    found = fit(cell, correction=correction)._fits.estimates["main"]
    assert pickle.loads(pickle.dumps(found)).interval == found.interval
