"""Regression discontinuity at a threshold, on simulated data, against plain implementations and known effects."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import foldnorm

import studyspec as ss
from studyspec.strategies.rd.density import density_test
from studyspec.strategies.rd.local import neighbour_residuals


def world(size=2000, seed=0):
    """Crossing zero adds 0.3 to `y`. It raises the chance of `took`, which adds 0.5 to `z`."""
    rng = np.random.default_rng(seed)
    x, hidden = rng.uniform(-1, 1, size), rng.normal(size=size)
    table = pd.DataFrame(
        {"x": x, "d": (x >= 0) * 1, "w": rng.uniform(0.5, 2, size), "c": rng.normal(size=size)}
    )
    table["g"] = rng.integers(30, size=size)
    table["y"] = 0.3 * table.d + np.sin(2 * x) + x * abs(x) / 2 + 0.2 * table.c + rng.normal(0, 0.2, size)
    table["took"] = (hidden + 2 * table.d > 1) * 1
    table["z"] = 0.5 * table.took + x + 0.3 * hidden + rng.normal(0, 0.2, size)
    return table


def rd(formula, table, keys=None, **settings):
    return ss.fit(formula, table, strategy="rd", rd={"running": "x", **settings}, **(keys or {}))["main"]


def weighted(formula, table, bandwidth, weights=1):
    near = table.assign(k=weights * (1 - table.x.abs() / bandwidth)).query("k > 0")
    return smf.wls(formula, near, weights=near.k).fit()


def test_with_controls_weights_and_fixed_effects_it_is_weighted_least_squares():
    table = world()
    found = rd("y ~ d + c + x | g", table, {"weights": "w"}, bandwidth=0.4)
    line, curve = (
        weighted(f"y ~ d * ({terms}) + c + C(g)", table, 0.4, table.w) for terms in ("x", "x + I(x**2)")
    )
    assert found.estimate == pytest.approx(line.params["d"])
    # At one bandwidth, the bias-corrected line is the quadratic.
    assert np.mean(found.confint()) == pytest.approx(curve.params["d"])
    hat = curve.model.wexog @ np.linalg.pinv(curve.model.wexog)
    scores = np.linalg.pinv(curve.model.wexog)[curve.model.exog_names.index("d")] * curve.wresid
    assert found.std_error == pytest.approx(np.sqrt((scores**2 / (1 - hat.diagonal())).sum()), rel=0.02)
    assert found.n == line.nobs


def test_a_fuzzy_design_is_the_ratio_of_two_jumps():
    table = world(20_000)
    found = rd("z ~ took", table, bandwidth=0.5)
    jumps = [weighted(f"{name} ~ d * x", table, 0.5).params["d"] for name in ("z", "took")]
    assert found.estimate == pytest.approx(jumps[0] / jumps[1])
    assert found.diagnostics["discontinuity"].design == "fuzzy"
    ((low, high),) = found.diagnostics["first_stage"].anderson_rubin
    assert (low, high) == pytest.approx(found.confint(), abs=0.02)
    assert found.estimate == pytest.approx(0.5, abs=3 * found.std_error)


def test_a_treatment_that_barely_jumps_is_weak():
    table = world().assign(took=lambda table: (table.c + 0.1 * table.d > 0) * 1)
    assert "weak-instrument" in [finding.check for finding in rd("z ~ took", table).findings]


def test_another_bandwidth_has_the_robust_interval_where_its_own_first_stage_is_weak():
    table = world(600)
    result = ss.fit("z ~ took", table, strategy="rd", rd={"running": "x", "bandwidth": 0.8})
    assert not result["main"].diagnostics["first_stage"].weak
    half, _, own, *_ = result.to_dict()["analyses"]["main"]["continuity"]["bandwidths"]
    alone = rd("z ~ took", table, bandwidth=0.4)
    assert (half["conf_low"], half["conf_high"]) == alone.diagnostics["first_stage"].anderson_rubin[0]
    assert half["conf_high"] - half["conf_low"] > 1.1 * (alone.conf_high - alone.conf_low)
    assert (own["conf_low"], own["conf_high"]) == result["main"].confint()


def test_an_unbounded_fuzzy_jump_is_stated_so_at_every_bandwidth():
    table = world().assign(took=lambda table: (table.c + 0.1 * table.d > 0) * 1)
    result = ss.fit("z ~ took", table, strategy="rd", rd={"running": "x", "interval": "bias-aware"})
    bandwidths = result.to_dict()["analyses"]["main"]["continuity"]["bandwidths"]
    assert {(each["conf_low"], each["conf_high"]) for each in bandwidths} == {(None, None)}
    assert "the data do not bound it" in result.to_html()


def test_the_bias_aware_set_ends_where_the_sharp_jump_in_the_outcome_less_the_effect_is_just_significant():
    table = world()
    found = rd("z ~ took", table, {"dependence": {"cluster": "g"}}, bandwidth=0.5, curvature=2)
    of_treatment = rd("took ~ d", table, bandwidth=0.5, interval="bias-aware").diagnostics["discontinuity"]
    for end in found.diagnostics["first_stage"].anderson_rubin[0]:
        keys = {"bandwidth": 0.5, "curvature": 2 + abs(end) * of_treatment.curvature}
        net = table.assign(net=table.z - end * table.took)
        assert rd("net ~ d", net, {"dependence": {"cluster": "g"}}, **keys).p_value == pytest.approx(
            0.05, abs=0.003
        )


def test_the_bias_aware_interval_allows_for_the_worst_curve():
    table = world()
    found = rd("y ~ d", table, bandwidth=0.5, curvature=3)
    worst = abs(weighted("worst ~ d * x", table.assign(worst=1.5 * table.x * table.x.abs()), 0.5).params["d"])
    assert found.diagnostics["discontinuity"].largest_bias == pytest.approx(worst)
    ratio = worst / found.std_error
    assert found.conf_high - found.estimate == pytest.approx(found.std_error * foldnorm.ppf(0.95, ratio))
    assert found.p_value == pytest.approx(foldnorm.sf(found.estimate / found.std_error, ratio), abs=1e-12)


def test_neither_order_nor_units_nor_the_treated_side_matter():
    table = world()
    first = rd("y ~ d", table)
    other = table.sample(frac=1, random_state=1).assign(x=lambda table: 5e4 - 1e3 * table.x)
    second = rd("y ~ d", other, cutoff=5e4)
    assert (second.estimate, *second.confint()) == pytest.approx((first.estimate, *first.confint()))
    assert first.conf_low < 0.3 < first.conf_high


def test_a_coarse_score_gets_the_interval_for_the_worst_curve_unasked():
    table = world(4000).assign(x=lambda table: (8 * table.x).round())
    table["d"] = (table.x >= 0) * 1
    table["y"] = table.d + np.sin(table.x / 4) + 0.2 * table.c
    found = rd("y ~ d", table, bandwidth=5)
    curve = found.diagnostics["discontinuity"].curvature / 2 * table.x * table.x.abs()
    worst = abs(weighted("worst ~ d * x", table.assign(worst=curve), 5).params["d"])
    half = found.std_error * foldnorm.ppf(0.95, worst / found.std_error)
    assert found.estimate == pytest.approx(weighted("y ~ d * x", table, 5).params["d"])
    assert [found.conf_low, found.conf_high] == pytest.approx([found.estimate - half, found.estimate + half])
    assert "coarse-running-variable" in [each.rule for each in found.adjustments]


@pytest.mark.parametrize("rule", ["x >= 0", "x > 0", "x <= 0"])
def test_a_coarse_score_is_bias_aware_and_its_ties_follow_the_treatment(rule):
    table = world(4000).assign(x=lambda table: (8 * table.x).round())
    table["d"] = table.eval(rule) * 1
    table["y"] = table.d + np.sin(table.x / 4) + 0.2 * table.c
    found = rd("y ~ d", table)
    jump = found.diagnostics["discontinuity"]
    assert (jump.design, jump.interval) == ("sharp", "bias-aware")
    assert "coarse-running-variable" in [each.rule for each in found.adjustments]
    assert 0.7 < found.conf_low < 1 < found.conf_high < 1.3


def test_values_that_differ_only_slightly_are_mass_points_too():
    table = world().assign(x=lambda table: (np.floor(8 * table.x) + 0.5) / 8)
    exact, blurred = rd("y ~ d", table), rd("y ~ d", table.assign(x=table.x + 1e-4 * table.w))
    assert blurred.diagnostics["discontinuity"].interval == "bias-aware"
    assert blurred.confint() == pytest.approx(exact.confint(), abs=0.02)


def test_a_predicted_outcome_is_corrected_and_so_is_each_other_jump():
    table, rng = world(4000), np.random.default_rng(1)
    table["map"] = table.y - 0.3 * table.d + rng.normal(0, 0.1, 4000)
    table["survey"] = table.y.where(rng.random(4000) < 0.25)
    found = rd("f(map, labels=survey, held_out=True) ~ d", table, balance="c")
    assert found.comparisons.conf_high["naive"] < found.conf_low < 0.3 < found.conf_high
    others = found.diagnostics["continuity"]
    assert all(abs(each.estimate - 0.3) < 0.15 for each in (*others.bandwidths, *others.donuts))
    assert [each.withheld for each in (*others.balance, *others.placebo_cutoffs)] == [None] * 3


def test_labels_beyond_the_bandwidth_belong_to_neither_side():
    table, rng = world(1000), np.random.default_rng(1)
    table["map"] = table.y + rng.normal(0, 0.1, 1000)
    table["survey"] = table.y.where(rng.random(1000) < 0.3)
    above, below = (
        rd("f(map, labels=survey, held_out=True) ~ d", table.assign(d=d), bandwidth=0.2)
        for d in (table.d, 1 - table.d)
    )
    assert (below.conf_low, below.conf_high) == pytest.approx((-above.conf_high, -above.conf_low))


def test_a_predicted_treatment_is_corrected():
    table, rng = world(6000), np.random.default_rng(1)
    table["map"] = np.where(rng.random(6000) < 0.2, 1 - table.took, table.took)
    table["survey"] = table.took.where(rng.random(6000) < 0.4)
    found = rd("z ~ f(map, labels=survey, held_out=True)", table)
    assert 0.2 < found.conf_low < 0.5 < found.conf_high < found.comparisons.estimate["naive"]


def test_the_other_jumps_are_the_analyses_that_they_stand_for():
    table = world().assign(region=lambda table: np.where(table.g < 15, "north", "south"))
    table["gappy"] = table.c.where(table.g > 3)
    found = rd(
        "y ~ d", table, bandwidth=0.5, balance=["gappy", "region"], placebo_cutoffs=0.5, along="region"
    )
    others, donut = found.diagnostics["continuity"], found.diagnostics["continuity"].donuts[1]
    expected = {
        others.balance[0]: ("gappy ~ d * x", table, 0.5),
        others.balance[1]: ("I(1 * (g < 15)) ~ d * x", table, 0.5),
        others.placebo_cutoffs[0]: ("y ~ d * x", table.assign(x=table.x - 0.5, d=(table.x >= 0.5) * 1), 0.5),
        donut: ("y ~ d * x", table[table.x.abs() >= donut.at], 0.5),
        others.bandwidths[0]: ("y ~ d * x", table, 0.25),
        others.along[1]: ("y ~ d * x", table[table.region == "south"], 0.5),
    }
    for jump, arguments in expected.items():
        assert jump.estimate == pytest.approx(weighted(*arguments).params["d"]), jump.name
    assert found.n == (table.x.abs() < 0.5).sum()
    line = weighted("y ~ d * x", table, 0.5).params
    assert (others.below.line_y[0], others.above.line_y[0]) == pytest.approx(
        np.cumsum(line[["Intercept", "d"]])
    )


@pytest.mark.parametrize(
    ("formula", "settings", "keys", "words"),
    [
        ("y ~ d", {"cutoff": 5}, {}, "0 distinct values above the cutoff of 5"),
        ("y ~ d", {"cutoff": 0.5, "bandwidth": 0.2}, {}, "`d` does not change where `x` crosses 0.5"),
        ("y ~ d", {"bandwidth": 1e-5}, {}, "within the bandwidth"),
        ("y ~ d", {"bandwidth": "2 km"}, {}, "not known to be in metres"),
        ("y ~ d", {"segments": 5}, {}, "the rows have no locations"),
        ("y ~ d", {"balance": "absent"}, {}, "absent"),
        ("y ~ d + I(x^2)", {}, {}, "is a curve in the running variable"),
        ("z ~ took | d", {}, {}, "each fixed effect must span both sides"),
        ("z ~ c | took ~ d", {}, {}, "the side of the cutoff is the instrument"),
        ("y ~ d", {}, {"location": {"x": "c", "y": "w"}, "spillover": {"buffer": "1 km"}}, "use `donut`"),
    ],
)
def test_what_cannot_be_estimated_is_refused(formula, settings, keys, words):
    with pytest.raises(ss.StudyError, match=words.replace("(", r"\(")):
        rd(formula, world(300), keys, **settings)


def test_a_regression_on_the_score_is_pointed_here_and_not_to_a_trim():
    (finding,) = [each for each in ss.fit("y ~ d + x", world(500)).findings if each.check == "positivity"]
    assert "rd: {running: x" in finding.hint and "trim" not in finding.hint


def test_a_chosen_bandwidth_reaches_well_beyond_a_donut():
    found = rd("y ~ d", world(), donut=0.2)
    assert found.diagnostics["discontinuity"].bandwidth >= 0.6
    assert -1 < found.conf_low < 0.3 < found.conf_high < 1


def test_an_outcome_that_is_constant_near_the_cutoff_gets_no_interval():
    with pytest.raises(ss.StudyError, match="is 0 in all the rows within the bandwidth"):
        rd("rare ~ d", world(300).eval("rare = x > 0.8"), bandwidth=0.5)


@pytest.mark.parametrize("ties", [True, False])
def test_neighbour_residuals_equal_a_search(ties):
    rng = np.random.default_rng(0)
    distance, values = np.sort(rng.choice(90, 60, replace=ties)) / 10, rng.normal(size=60)
    expected = []
    for row in range(60):
        gaps, others = np.delete(abs(distance - distance[row]), row).round(9), np.delete(values, row)
        near = others[gaps <= np.sort(gaps)[2]]
        expected.append(np.sqrt(len(near) / (len(near) + 1)) * (values[row] - near.mean()))
    np.testing.assert_allclose(neighbour_residuals(distance, values), expected)


@pytest.mark.parametrize("kind", ["smooth", "rounded", "villages", "sorted"])
def test_the_density_test_has_its_size_and_finds_sorting(kind):
    rng, rejected = np.random.default_rng(0), []
    for _ in range(100):
        x = rng.normal(0.3, 1, 3000)
        if kind == "sorted":
            x = np.where((x > -0.3) & (rng.random(3000) < 0.4), abs(x), x)
        x = {"rounded": x.round(1), "villages": x[rng.integers(600, size=3000)]}.get(kind, x)
        rejected.append(density_test(abs(x), x >= 0, np.ones(3000)).p_value < 0.05)
    assert np.mean(rejected) > 0.8 if kind == "sorted" else 0.01 <= np.mean(rejected) <= 0.12


def test_the_nearest_neighbour_variance_is_listed_against_hc2(monkeypatch):
    table = world(4000)
    table["y"] += np.sin(150 * table.x)  # neighbours share it, so only the residuals hold it

    def main():
        fit = ss.fit("y ~ d", table, strategy="rd", rd={"running": "x", "bandwidth": 0.4})
        found = fit.to_dict()["analyses"]["main"]
        return found["conf_high"] - found["conf_low"], found["adjustments"]

    width, (entry,) = main()
    monkeypatch.setattr("studyspec.analysis.intervals.by_neighbours", lambda *_: None)
    assert entry["rule"] == "nearest-neighbour-variance" and entry["width_ratio"] < 0.5
    assert entry["width_ratio"] == pytest.approx(width / main()[0], rel=0.01)
