import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.estimators.regression.first_stage import FirstStageFit

COUNT = 20
INSTRUMENTS = [f"z{index}" for index in range(COUNT)]
FORMULA = "y ~ x | d ~ " + " + ".join(INSTRUMENTS)


def world(seed, n=600, strength=8, clusters=0):
    """The effect is 0.5, and the noise of both stages grows with one instrument."""
    rng = np.random.default_rng(seed)
    c = rng.integers(clusters or n, size=n)
    draws = rng.normal(size=(n, COUNT + 2))
    if clusters:
        draws = (draws + rng.normal(size=(clusters, COUNT + 2))[c]) / np.sqrt(2)
    table = pd.DataFrame(draws[:, 2:], columns=INSTRUMENTS)
    first, second = draws.T[:2] * np.exp(table.z0.to_numpy() / 4)
    d = table.sum(axis=1) * np.sqrt(strength / n) + first
    others = {"x": rng.normal(size=n), "g": rng.integers(30, size=n), "w": rng.uniform(0.5, 2, n), "c": c}
    return table.assign(d=d, y=0.5 * d + 0.8 * first + 0.6 * second, **others)


def main(formula, data, **keys):
    return ss.fit(formula, data, **keys).to_dict()["analyses"]["main"]


@pytest.mark.parametrize("clusters", [0, 25])
@pytest.mark.parametrize("effects", ["", " | g"])
def test_the_jackknife_equals_refitting_the_first_stage_without_each_group(clusters, effects):
    table = world(0, n=200, clusters=clusters)
    keys = {"dependence": {"cluster": "c"}} if clusters else {}
    found = main(FORMULA.replace(" | d", f"{effects} | d"), table, weights="w", estimator="jive", **keys)
    root = np.sqrt(table[["w"]].to_numpy())
    given = root * np.column_stack([table.x, pd.get_dummies(table.g) if effects else np.ones(len(table))])

    def net(columns):
        return columns - given @ np.linalg.lstsq(given, columns)[0]

    z, (y, d) = net(root * table[INSTRUMENTS].to_numpy()), net(root * table[["y", "d"]].to_numpy()).T
    groups, fitted = table.c.to_numpy() if clusters else np.arange(len(table)), np.empty(len(table))
    for group in np.unique(groups):
        rest = groups != group
        fitted[~rest] = z[~rest] @ np.linalg.lstsq(np.hstack([z, given])[rest], d[rest])[0][:COUNT]
    assert found["estimate"] == pytest.approx(fitted @ y / (fitted @ d))
    assert found["diagnostics"]["first_stage"]["jackknife"]["left_out"] == ("cluster" if clusters else "row")


@pytest.mark.parametrize(("clusters", "strength"), [(0, 5), (60, 25)])
def test_the_default_covers_where_two_stage_least_squares_does_not(clusters, strength):
    keys, covered = {"dependence": {"cluster": "c"}} if clusters else {}, []
    for seed in range(50):
        found = main(FORMULA, world(seed, strength=strength, clusters=clusters), **keys)
        (rule,) = (each for each in found["adjustments"] if each["rule"] == "jackknife-first-stage")
        half = (found["conf_high"] - found["conf_low"]) / 2
        error = found["estimate"] - 0.5
        covered.append(
            (abs(error) / half, abs(error - rule["estimate_change"]) / (half / rule["width_ratio"]))
        )
    jackknife, plain = np.array(covered).T
    assert np.mean(jackknife < 1) > 0.9
    assert 0.25 < np.median(jackknife) < 0.45
    assert np.mean(plain < 1) < 0.8


def test_the_results_and_the_report_name_what_ran(tmp_path):
    table = world(1)
    result = ss.fit(FORMULA, table)
    default, plain = result.to_dict()["analyses"]["main"], main(FORMULA, table, estimator="2sls")
    assert (default["estimator"], plain["estimator"]) == ("jive", "2sls")
    assert default["estimate"] - default["adjustments"][0]["estimate_change"] == pytest.approx(
        plain["estimate"]
    )
    result.save(tmp_path)
    assert "by jackknife instrumental variables" in (tmp_path / "report.html").read_text()
    assert main(FORMULA, world(1, strength=2000))["estimator"] == "regression"


def test_clusters_that_are_the_instruments_give_way_to_rows():
    table = world(2).assign(d=lambda t: t.d + t.g % 2, y=lambda t: t.y + 0.5 * (t.g % 2))
    clustered = main("y ~ 1 | d ~ C(g)", table, dependence={"cluster": "g"})
    assert clustered["diagnostics"]["first_stage"]["jackknife"]["left_out"] == "row"
    assert clustered["estimate"] == pytest.approx(main("y ~ 1 | d ~ C(g)", table)["estimate"])


def test_a_row_that_an_instrument_singles_out_has_no_say():
    table = world(3).assign(own=lambda t: (t.index == 0) * 1.0)
    moved = table.assign(y=table.y + 100 * table.own)
    first, second = (main(FORMULA + " + own", each)["estimate"] for each in (table, moved))
    assert first == pytest.approx(second, abs=0.01)


def test_many_irrelevant_instruments_are_weak_and_their_set_is_unbounded():
    result = ss.fit(FORMULA + " + I(z0^2)", world(4, strength=0))
    (weak,) = (finding for finding in result.findings if finding.check == "weak-instrument")
    assert "by the jackknife" in weak.message and "either direction" in weak.hint
    assert result.to_dict()["analyses"]["main"]["diagnostics"]["first_stage"]["anderson_rubin"][0][0] is None


def test_dml_takes_the_jackknife_too():
    found = main(FORMULA, world(5), estimator="dml", learner="linear")
    assert found["estimator"] == "dml"
    assert "jackknife-first-stage" in {each["rule"] for each in found["adjustments"]}


@pytest.mark.parametrize(("count", "published"), [(1, 23.11), (2, 19.29), (3, 17.67)])
def test_critical_values_are_those_of_montiel_olea_and_pflueger(count, published):
    stage = FirstStageFit(np.ones((count, 2)), np.eye(2 * count), np.inf, 0.1, None)
    assert stage.critical_value == pytest.approx(published, abs=0.01)
