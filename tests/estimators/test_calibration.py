"""`calibration` and `rsv`, on simulated tables with a known effect and on real data."""

import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.correction.rsv import representation


def run(table, formula="w ~ d", correction="calibration", node=None, **keys):
    model = {"predictions": "predicted", "labels": "survey", "held_out": True} | (node or {})
    model = {key: value for key, value in model.items() if value is not None}
    found = ss.fit(formula, table, nodes={"w": {"indirect": model}}, correction=correction, **keys).to_dict()
    main = found["analyses"]["main"]
    return main | {
        "line": main["diagnostics"]["correction"],
        "checks": [each["check"] for each in found["findings"]],
        "rules": [each["rule"] for each in main["adjustments"]],
    }


def refusal(*arguments, **keys):
    with pytest.raises(ss.StudyError) as raised:
        run(*arguments, **keys)
    return next(finding for finding in raised.value.findings if finding.blocks)


def covers(entry, truth=0.5):
    return entry["conf_low"] < truth < entry["conf_high"]


def width(entry):
    return entry["conf_high"] - entry["conf_low"]


def villages(seed=0, n=20_000, noise=0.0, shift=0.0, treated_away=False):
    """Half the rows are at home, where the effect is 0.5, and the others have the labels."""
    rng, home = np.random.default_rng(seed), np.arange(n) % 2
    d = rng.integers(2, size=n) * (home | treated_away)
    y = 0.5 * d + rng.normal(size=n)
    return pd.DataFrame(
        {
            "home": home,
            "d": d,
            "y": y,
            "predicted": 0.6 * y + shift * d + rng.normal(0, 0.4, n),
            "survey": np.where(home, np.nan, y + rng.normal(0, noise, n)),
            "again": y + rng.normal(size=n),
        }
    )


HOME, EXACT = {"where": "home == 1"}, {"label_variance": 0}


@pytest.mark.parametrize("node", [{"label_variance": 0.49}, {"label_instrument": "again"}])
def test_label_noise_is_removed_from_the_slope(node):
    found = run(villages(noise=0.7), node=node, **HOME)
    assert found["line"]["slope"]["estimate"] == pytest.approx(0.6, abs=0.025)
    assert covers(found) and width(found) < 0.15


def test_unknown_label_noise_is_bounded_by_both_regressions():
    table = villages(noise=0.7)
    found, (of_p, between), (_, of_l) = (
        run(table, **HOME),
        *table[["predicted", "survey"]].dropna().cov().values,
    )
    assert found["line"]["slope_range"] == pytest.approx([between / of_l, of_p / between])
    assert covers(found) and found["rules"] == ["label-noise-bounds"]
    assert not covers(run(table, node=EXACT, **HOME))
    assert "as large as" in refusal(table, node={"label_variance": 2}, **HOME).message


def test_a_shift_that_the_labels_show_is_removed_and_reported():
    found = run(villages(shift=0.3, treated_away=True), node=EXACT, **HOME)
    assert found["line"]["shift"]["estimate"] == pytest.approx(0.3, abs=0.02)
    assert covers(found) and width(found) < 0.2
    assert found["rules"] == ["treatment-shift"] and "calibration-rejected" in found["checks"]


def test_the_estimate_does_not_jump_where_the_test_of_the_shift_starts_to_reject():
    table = villages(n=1000, treated_away=True)
    away = table.query("home == 0")
    shift = run(table, node=EXACT, **HOME)["line"]["shift"]

    def at(half_widths):
        added = half_widths * width(shift) / 2 - shift["estimate"]
        moved = table.assign(predicted=table.predicted + added * table.d * (1 - table.home))
        return run(moved, node=EXACT, **HOME), moved.predicted[away.index]

    (passes, _), (rejects, _), (clear, predicted) = at(0.999), at(1.001), at(2)
    assert passes["rules"] == ["possible-shift"] and rejects["rules"] == ["treatment-shift"]
    assert rejects["estimate"] == pytest.approx(passes["estimate"], abs=0.001)
    assert covers(rejects, rejects["estimate"] - 1e-9)
    assert clear["line"]["shift_weight"] == pytest.approx(0.75)
    removed = 0.75 * width(shift)
    slope = np.polyfit(away.survey, predicted - removed * away.d, 1)[0]
    assert clear["estimate"] == pytest.approx((clear["comparisons"]["naive"]["estimate"] - removed) / slope)


@pytest.mark.parametrize("node", [EXACT, {}, {"label_instrument": "again"}])
@pytest.mark.parametrize(("outcome", "dose"), [(1e9, 1), (1e-9, 1), (1, 1e9)])
def test_the_line_does_not_depend_on_units(node, outcome, dose):
    table = villages(n=2000, shift=0.3, treated_away=True)
    scaled = table.assign(**table[["predicted", "survey", "again"]] * outcome, d=table.d * dose)
    plain, found = (run(each, "w ~ I(d)", node=node, **HOME) for each in (table, scaled))
    for key in ("estimate", "conf_low", "conf_high"):
        assert found[key] * dose / outcome == pytest.approx(plain[key])


def test_label_noise_is_not_reported_as_a_shift():
    assert "calibration-rejected" not in run(villages(noise=0.7, treated_away=True), **HOME)["checks"]


def test_a_shift_that_the_test_often_misses_is_still_covered():
    runs = [run(villages(seed, 600, shift=0.08, treated_away=True), node=EXACT, **HOME) for seed in range(40)]
    assert sum(map(covers, runs)) >= 37 and np.median([width(each) for each in runs]) < 0.8
    assert 10 < sum("possible-shift" in each["rules"] for each in runs) < 35
    assert all((each["p_value"] < 0.05) == (each["conf_low"] > 0) for each in runs)


def test_the_analysed_rows_own_labels_come_first():
    table = villages(n=4000)
    table.loc[table.home == 0, "predicted"] *= 1.8
    table["survey"] = table.y.where(table.index % 8 < 2)
    found, alone = run(table, **HOME), run(table.query("home == 1"))
    assert found["line"]["labels_from"] == "analysis" and covers(found)
    assert [found["conf_low"], found["conf_high"]] == pytest.approx([alone["conf_low"], alone["conf_high"]])
    blind = table.assign(predicted=table.predicted - 0.6 * table.y * table.home)
    assert "too near zero" in refusal(blind, **HOME).hint


def test_the_spread_between_regions_gives_a_prediction_interval():
    rng, slopes = np.random.default_rng(0), np.array([0.6, 0.5, 0.55, 0.6, 0.62, 0.66, 0.7, 0.75])
    region, y, d = np.repeat(np.arange(8), 400), np.tile(rng.normal(size=400), 8), np.arange(3200) % 2
    table = pd.DataFrame(
        {"region": region, "d": d * (region == 0), "survey": np.where(region > 0, y, np.nan)}
    )
    table["predicted"] = slopes[region] * (y + table.d) + region
    found = run(table, node=EXACT | {"regions": "region"}, where="region == 0")
    slope = found["line"]["slope"]
    assert slope["estimate"] == pytest.approx(slopes[1:].mean())
    assert slope["std_error"] == pytest.approx(slopes[1:].std(ddof=1) * np.sqrt(1 + 1 / 7), rel=0.01)
    assert width(slope) == pytest.approx(2 * 2.447 * slope["std_error"], rel=0.01)
    assert found["rules"][-1] == "spread-between-regions"
    naive = found["comparisons"]["naive"]
    errors = naive["std_error"], found["estimate"] * slope["std_error"]
    assert found["std_error"] == pytest.approx(np.hypot(*errors) / slope["estimate"])
    assert run(table, node=EXACT, where="region == 0")["conf_high"] == pytest.approx(found["conf_high"])


def test_a_wide_spread_between_regions_sets_the_degrees_of_freedom_and_is_flagged():
    rng, region = np.random.default_rng(0), np.repeat(np.arange(8), 400)
    d = np.arange(3200) % 2 * (region == 0)
    y = 0.5 * d + rng.normal(size=3200)

    def spread(size):
        slopes = 0.6 + size * np.array([0, -3, -2, -1, 0, 1, 2, 3])
        table = pd.DataFrame({"region": region, "d": d, "predicted": slopes[region] * y})
        return table.assign(survey=np.where(region > 0, y, np.nan))

    keys = {"node": EXACT | {"regions": "region"}, "where": "region == 0"}
    assert "weak-calibration" not in run(spread(0.03), **keys)["checks"]
    found = run(spread(0.09), **keys)
    assert "weak-calibration" in found["checks"] and covers(found) and 5 < found["df"] < 12
    assert refusal(spread(0.15), **keys).check == "flat-calibration"


def test_a_slope_within_sites_is_named_and_is_refused_only_if_its_interval_holds_zero():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    d, level = np.arange(400) % 2, 3 * rng.normal(size=40)[site]
    change, noise = 0.5 * d + 0.2 * rng.normal(size=400), rng.normal(0, 0.5, 400)
    table = pd.DataFrame({"site": site, "d": d, "survey": np.where(d, np.nan, level + change)})

    def within(slope):
        return table.assign(predicted=0.7 * level + slope * change + noise)

    slope = run(within(5), "w ~ d | site", node=EXACT)["line"]["slope"]
    weak, flat = (within(5 - slope["estimate"] + each * width(slope) / 2) for each in (1.2, 0.9))
    found = run(weak, "w ~ d | site", node=EXACT)
    assert "weak-calibration" in found["checks"] and covers(found)
    assert found["line"]["weak_slope"].endswith("with `site` held fixed")
    error = refusal(flat, "w ~ d | site", node=EXACT)
    assert "with `site` held fixed" in error.message and "With nothing held fixed it is 0.7" in error.hint
    few = run(flat.assign(survey=flat.survey.where(flat.index % 10 == 0)), "w ~ d | site", node=EXACT)
    assert "the same with `site` held fixed" in few["line"]["assumption"]


def test_a_weak_slope_is_refused_if_nothing_shows_that_the_predictions_are_of_use():
    table = villages(n=400)
    slope = run(table, node=EXACT, **HOME)["line"]["slope"]
    table["predicted"] -= (slope["estimate"] - 1.2 * width(slope) / 2) * table.y
    assert refusal(table, node=EXACT, **HOME).check == "flat-calibration"


def test_supplied_predictions_take_a_training_table(tmp_path):
    table = villages(n=2000, noise=0.5, shift=0.3, treated_away=True)
    table.loc[[0, 2], "predicted"] = table.loc[[4], "survey"] = np.nan
    table.query("home == 0").to_csv(tmp_path / "away.csv", index=False)
    home, noise = table.query("home == 1"), {"label_variance": 0.25}
    node = noise | {"labels": None, "training": {"table": str(tmp_path / "away.csv"), "column": "survey"}}
    found, together = run(home, node=node), run(table, node=noise, **HOME)
    assert found["line"]["labels_from"] == "training" and found["line"]["labels"] == 997
    assert [found["estimate"], width(found)] == pytest.approx([together["estimate"], width(together)])
    assert refusal(home, node=node | {"held_out": False}).check == "labels-in-training"
    table.query("home == 0").drop(columns="predicted").to_csv(tmp_path / "away.csv", index=False)
    assert "in the training table" in refusal(home, node=node).message


def test_a_published_slope_carries_its_standard_error():
    home, node = (
        villages().query("home == 1"),
        {"labels": None, "slope": {"estimate": 0.6, "std_error": 0.05}},
    )
    found = run(home, node=node)
    naive = found["comparisons"]["naive"]
    assert found["estimate"] == pytest.approx(naive["estimate"] / 0.6)
    for end in (found["conf_low"], found["conf_high"]):
        half = np.hypot(width(naive) / 2, 1.959964 * 0.05 * end)
        assert abs(naive["estimate"] - 0.6 * end) == pytest.approx(half)
    assert refusal(home, correction=None, node=node).check == "uncorrected-prediction"
    assert "as it is" in refusal(home, "exp(w) ~ d", node=node).message


def test_a_stated_slope_is_not_simulated(tmp_path):
    villages(n=200).to_csv(tmp_path / "villages.csv", index=False)
    (tmp_path / "study.yaml").write_text(
        "studyspec: 1\nname: stated\ndata: {table: villages.csv}\n"
        "nodes: {w: {indirect: {predictions: predicted, slope: {estimate: 0.6, std_error: 0}}}}\n"
        "analyses: {main: {formula: w ~ d, correction: calibration}}\n"
    )
    assert "stated slope" in ss.simulate(tmp_path / "study.yaml").to_dict()["not_simulated"]["main"]


def test_stated_rates_of_misclassification_scale_a_map():
    home = villages().query("home == 1")
    node = {"labels": None, "misclassification": {"false_positive": 0.05, "false_negative": [0.1, 0.3]}}
    found = run(home.assign(predicted=(home.predicted > 0) * 1), node=node)
    naive = found["comparisons"]["naive"]
    expected = [naive["estimate"] / 0.75, naive["conf_low"] / 0.85, naive["conf_high"] / 0.65]
    assert [found["estimate"], found["conf_low"], found["conf_high"]] == pytest.approx(expected)
    assert found["rules"] == ["misclassification-range"]
    assert "0/1 map" in refusal(home, node=node).hint


def test_a_panel_with_noisy_surveys_in_some_years():
    rng, units, years = np.random.default_rng(0), 3000, 6
    unit, year = np.divmod(np.arange(units * years), years)
    d = (year >= rng.choice([2, 4, 99], units)[unit]) * 1
    y = rng.normal(size=units)[unit] + 0.5 * d + rng.normal(0, 0.5, len(d))
    survey = np.where((year % 2 == 1) & (rng.random(len(d)) < 0.7), y + rng.normal(0, 0.35, len(d)), np.nan)
    table = pd.DataFrame({"unit": unit, "year": year, "d": d, "survey": survey})
    table["predicted"], keys = 0.7 * y + rng.normal(0, 0.3, len(d)), {"unit": "unit", "time": "year"}
    declared = run(table, node={"label_variance": 0.35**2}, strategy="did", **keys)
    assert declared["line"]["slope"]["estimate"] == pytest.approx(0.7, abs=0.04)
    unknown = run(table, strategy="did", **keys)
    assert covers(declared) and covers(unknown) and width(unknown) < 0.35
    for effect in unknown["diagnostics"]["event_study"]["effects"]:
        assert effect["band_low"] <= 0.5 * (effect["time"] >= 0) <= effect["band_high"]
        assert effect["time"] < 0 or width(effect) > 0.8 * width(unknown)


def plots(chance, seed=0, n=6000, rates=(0.25, 0.4), spread=0.0):
    """``chance`` gives the probability of a label from the arm, the true value and the prediction."""
    rng = np.random.default_rng(seed)
    d = rng.integers(2, size=n)
    y = (rng.random(n) < np.array(rates)[d]) * 1
    predicted = 1 / (1 + np.exp(1.2 - 1.8 * y - (1 + spread * d) * rng.normal(size=n)))
    survey = np.where(rng.random(n) < chance(d, y, predicted), y, np.nan)
    return pd.DataFrame({"d": d, "predicted": predicted, "survey": survey})


@pytest.mark.parametrize(
    ("chance", "check"),
    [
        (lambda d, y, _: 0.08 + 0.3 * y, "labels-chosen-by-value"),
        (lambda d, y, _: np.where(y, 0.4 * d, 0.2), "labels-chosen-by-value"),
        (lambda d, y, _: d * (0.1 + 0.3 * y), "labels-miss-group"),
    ],
)
def test_labels_chosen_by_their_value_are_refused_and_the_remedy_works(chance, check):
    table = plots(chance)
    with pytest.raises(ss.StudyError) as raised:
        run(table, correction=None)
    assert any(each.check == check and "`correction: rsv`" in each.hint for each in raised.value.findings)
    for correction in ("rsv", "calibration"):
        found = run(table, correction=correction)
        assert covers(found, 0.15) and found["estimate"] == pytest.approx(0.15, abs=0.04)


@pytest.mark.parametrize(
    ("chance", "rates"),
    [(lambda *_: 0.03, (0.002, 0.05)), (lambda d, y, score: np.where(score > 0.5, 0.4, 0.08), (0.25, 0.4))],
    ids=["a rare outcome", "strata of the prediction"],
)
def test_other_labels_are_not_taken_for_those(chance, rates):
    for seed in range(5):
        assert run(plots(chance, seed, rates=rates), correction=None)["line"]["method"] == "ppi"


@pytest.mark.parametrize(
    "curve", [lambda score: 1 / (1 + np.exp(3 - 2.5 * score)), lambda score: 0.05 + 0.3 * score**2]
)
def test_labels_drawn_by_a_smooth_function_of_the_prediction_are_not_refused(curve):
    table = plots(lambda d, y, score: curve(score), n=3000)
    found = ss.fit("f(predicted, labels=survey, held_out=True) ~ d", table).to_dict()
    assert covers(found["analyses"]["main"], 0.15)
    assert [each["severity"] for each in found["findings"] if each["check"] == "labels-chosen-by-value"] == [
        "warning"
    ]


def test_a_shift_that_is_found_by_chance_hardly_moves_the_estimate_of_rsv():
    table = plots(lambda d, y, _: 0.03 + 0.1 * y)
    labelled = table.survey.notna() * table.d
    plain = run(table, correction="rsv")
    moved = (table.assign(predicted=table.predicted - step * labelled) for step in np.arange(0, 0.1, 0.004))
    runs = (run(each, correction="rsv", waive={"calibration-rejected": "A test."}) for each in moved)
    found = next(each for each in runs if "treatment-shift" in each["rules"])
    assert abs(found["estimate"] - plain["estimate"]) < plain["std_error"]
    assert width(found) > 2 * width(plain) and covers(found, 0.15)


def test_the_j_test_needs_labels_in_only_one_arm():
    def one_arm(d, y, _):
        return (1 - d) * (0.1 + 0.3 * y)

    assert run(plots(one_arm), correction="rsv")["line"]["j_p_value"] > 0.05
    assert refusal(plots(one_arm, spread=1), correction="rsv").check == "calibration-rejected"
    assert "0/1 outcome" in refusal(villages(n=400), correction="rsv", **HOME).message


def test_a_map_of_three_classes_is_corrected_by_its_whole_confusion_matrix():
    """The treatment turns class 1 into class 2, and the map takes only class 1 for class 0."""
    confusion = np.array([[0.9, 0.1, 0], [0.3, 0.6, 0.1], [0, 0.1, 0.9]]).cumsum(axis=1)
    shares = np.array([[0.3, 0.5, 0.2], [0.3, 0.2, 0.5]]).cumsum(axis=1)
    model = {"predictions": "mapped", "labels": "seen", "held_out": True}
    keys, scores = {"nodes": {"cover": {"indirect": model, "categorical": True}}, "correction": "rsv"}, []
    for seed in range(25):
        rng, d = np.random.default_rng(seed), np.arange(4000) % 2
        true = (rng.random((4000, 1)) > shares[d]).sum(axis=1)
        mapped = (rng.random((4000, 1)) > confusion[true]).sum(axis=1)
        seen = np.where((d == 0) & (rng.random(4000) < np.array([0.3, 0.1, 0.3])[true]), true, np.nan)
        table = pd.DataFrame({"d": d, "mapped": mapped, "seen": seen})
        main = ss.fit("I(cover == 0) ~ d", table, **keys).to_dict()["analyses"]["main"]
        assert main["comparisons"]["naive"]["conf_high"] < 0
        scores.append(main["estimate"] / main["std_error"])
    assert abs(np.mean(scores)) < 0.5 and 0.7 < np.std(scores) < 1.3


def test_crop_burning_gives_the_published_effect(real_data):
    table = pd.read_csv(real_data / "cropburn/data.csv")
    table = table.assign(d=table.D, predicted=table.R_prob, survey=table.Y.where(table.is_sc == 1))
    keys = {"dependence": {"cluster": "village_id"}}
    found = run(table, correction="rsv", **keys)
    assert [found["estimate"], found["std_error"]] == pytest.approx([0.1210, 0.0684], abs=0.002)
    assert found["line"]["j_p_value"] > 0.05
    assert run(table, **keys)["estimate"] == pytest.approx(0.118, abs=0.001)
    mapped = run(table.assign(predicted=table.R_max), correction="rsv", **keys)
    assert mapped["comparisons"]["naive"]["estimate"] == pytest.approx(0.0588403654)
    for labels in (table.survey, table.Y):
        assert refusal(table.assign(survey=labels), correction=None, **keys).check == "labels-chosen-by-value"


def test_smartcards_gives_the_published_effect_from_the_stored_probabilities(real_data):
    table = pd.read_csv(real_data / "smartcards/pred_real_Ycons.csv")

    def ratio(values):
        return values.groupby(table.D).mean().diff()[1] / values.groupby(table.Y).mean().diff()[1]

    arms, classes = (tuple((each == value).mean() for value in (0, 1)) for each in (table.D, table.Y))
    stored = (table[f"pred_{name}"] for name in ("Y", "D", "S_e", "S_o"))
    assert ratio(representation(*stored, arms, classes, ratio(table.pred_Y))) == pytest.approx(
        -0.0135, abs=1e-4
    )
    table = table.assign(d=table.D, predicted=table.pred_Y, survey=table.Y)
    keys = {"dependence": {"cluster": "clusters"}}
    assert "J test" in refusal(table, correction="rsv", **keys).message
    found = run(table, **keys)
    assert found["estimate"] == pytest.approx(-0.025, abs=0.001) and covers(found, -0.0746)


def test_each_african_country_is_covered_with_labels_from_the_others(real_data):
    table = pd.read_csv(real_data / "africa-wealth/dhs_ooc_preds_ooc.csv")
    table = table.assign(d=table.urban * 1, predicted=table["Resnet-18 MS+NL concat"])
    table, found = table[["country", "d", "label", "predicted"]], []
    for name, own in table.groupby("country"):
        gap = own.groupby("d").label.mean().diff()[1]
        hidden = table.assign(survey=table.label.mask(table.country == name))
        main = run(hidden, where=f'country == "{name}"')
        found.append((covers(main, gap), main["estimate"] / gap, width(main) / 2))
    assert np.mean(found, axis=0) == pytest.approx([1, 1.04, 0.60], abs=0.01)
