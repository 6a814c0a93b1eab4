"""Difference-in-differences in hazards."""

import numpy as np
import pandas as pd
import pytest

import studyspec as ss

KEYS = {"unit": "cell", "time": "year", "strategy": "did"}
TREND = np.array([1, 1.5, 0.8, 1.2, 2, 1.4, 1.7])


def expected(parallel=False):
    """Cells that lose exactly what their hazards say, with what they would have lost untreated."""
    start = np.repeat([3, 5, 99], 10)[:, None]
    own = np.repeat([0.12, 0.02, 0.06], 10)[:, None]
    untreated = own + 0.05 * TREND if parallel else own * TREND
    park, forest = np.arange(7) >= start, np.linspace(20, 90, 30)[:, None]
    standing = [forest * np.exp(-each.cumsum(axis=1)) for each in (untreated * (1 - 0.6 * park), untreated)]
    lost, otherwise = (-np.diff(each, prepend=forest).ravel() for each in standing)
    table = pd.DataFrame(
        {"cell": np.repeat(range(30), 7), "year": np.tile(range(7), 30), "park": park.ravel() * 1}
    )
    return table.assign(lost=lost, otherwise=otherwise, standing=standing[0].ravel() + lost)


def pixels(seed=0, units=1500):
    rng = np.random.default_rng(seed)
    park = (np.arange(units) < units / 2)[:, None] & (np.arange(7) >= 4)
    hazard = np.where(np.arange(units) < units / 2, 0.12, 0.05)[:, None] * TREND * (1 - 0.6 * park)
    cleared = hazard.cumsum(axis=1) > rng.exponential(size=(units, 1))
    table = pd.DataFrame({"cell": np.repeat(range(units), 7), "year": np.tile(range(7), units)})
    lost = np.diff(cleared * 1, prepend=0).ravel()
    return table.assign(park=park.ravel() * 1, cleared=cleared.ravel() * 1, lost=lost)


@pytest.mark.parametrize(
    "did", [{}, {"hazards": "parallel"}, {"comparison": "not-yet-treated"}, {"anticipation": 1}]
)
def test_it_rebuilds_what_would_have_been_lost(did):
    table = expected(parallel="hazards" in did)
    if "comparison" in did:  # a mix of two hazards drifts, so it keeps one
        table = table[table.cell < 20].query("year < 5")
    main = ss.fit("lost ~ park", table, did={"at_risk": "standing", **did}, total=True, **KEYS)["main"]
    assert main.estimator == "hazard"
    assert main.diagnostics["total"].estimate == pytest.approx((table.lost - table.otherwise).sum())
    leads = [each.estimate for each in main.diagnostics["event_study"].effects if each.time < 0]
    assert leads and leads == pytest.approx([0] * len(leads), abs=1e-9)


def test_the_three_layouts_of_pixels_agree():
    table = pixels().query("year > 0 or cleared == 0").groupby("cell").filter(lambda rows: len(rows) == 7)
    table["inside"] = table.cell < 750
    events, kept = table.query("year > 0"), table.query("year > 0 and cleared == lost")
    flows = [
        ss.fit("lost ~ park", each, estimator="hazard", total=True, did={"group": "inside"}, **KEYS)["main"]
        for each in (events, kept)
    ]
    with pytest.raises(ss.StudyError, match="some units leave before treatment could start"):
        ss.fit("lost ~ park", kept, estimator="hazard", **KEYS)
    stock = ss.fit("cleared ~ park", table, estimator="hazard", **KEYS)["main"]
    totals = [each.diagnostics["total"].estimate for each in flows]
    last = stock.diagnostics["event_study"].effects[-1]
    assert stock.diagnostics["hazards"].outcome == "cumulative"
    assert totals == pytest.approx([last.estimate * last.treated] * 2)
    assert flows[0].diagnostics["total"].std_error == pytest.approx(last.std_error * last.treated, rel=0.01)
    untreated, treated = (np.exp(-0.12 * (TREND[1:4].sum() + each * TREND[4:].sum())) for each in (1, 0.4))
    assert last.conf_low < untreated - treated < last.conf_high < 0


@pytest.mark.parametrize("outcome", ["lost", "cleared"])
def test_influence_values_and_outcome_weights_are_derivatives(outcome):
    table = pixels(units=400).assign(w=lambda rows: 1 + rows.cell % 3)
    found = ss.fit(f"{outcome} ~ park", table, estimator="hazard", weights="w", **KEYS)["main"]._found
    design, effect, rng = found.design, found.fit.effect, np.random.default_rng(0)
    step, tilt = 1e-7 * rng.normal(size=len(design)), 1e-7 * rng.normal(size=400)[design.layout.unit]

    def change(**changes):
        changed = design.changed(labels={outcome: design.outcome}, **changes)
        return design.plan.estimator.fit(changed).effect.estimate - effect.estimate

    assert change(outcome=design.outcome + step) == pytest.approx(effect.contrast @ step, rel=1e-4)
    assert change(weights=design.weights * (1 + tilt)) == pytest.approx(effect.influence @ tilt, rel=1e-4)


def test_rows_after_a_gap_are_listed():
    table = pixels().query("cell > 9 or year != 2")
    main = ss.fit("lost ~ park", table, estimator="hazard", **KEYS)["main"]
    assert list(main.to_model().excluded.values()) == [40]


def test_absorbing_outcome_points_here():
    with pytest.raises(ss.StudyError, match="estimator: hazard"):
        ss.fit("cleared ~ park", pixels(), **KEYS)


@pytest.mark.parametrize(
    ("formula", "keys", "message"),
    [
        ("lost ~ park", {"estimator": "hazard"}, "how much was at risk"),
        ("I(9 * lost) ~ park", {"did": {"at_risk": "standing"}}, "adds up to more than"),
        ("standing ~ park", {"did": {"at_risk": "standing"}}, "running total"),
        ("lost ~ park", {"did": {"at_risk": "standing"}, "estimator": "imputation"}, "no use for `at_risk`"),
    ],
)
def test_refusals(formula, keys, message):
    with pytest.raises(ss.StudyError, match=message):
        ss.fit(formula, expected(), **KEYS, **keys)


@pytest.mark.parametrize("where", ["year >= 2", "year != 1"])
@pytest.mark.parametrize("at_risk", ["standing", "at_first"])
def test_what_was_lost_in_a_period_that_is_left_out_is_not_at_risk(where, at_risk):
    table = expected()
    table["at_first"] = table.groupby("cell").standing.transform("first")
    main = ss.fit("lost ~ park", table, did={"at_risk": at_risk}, where=where, total=True, **KEYS)["main"]
    assert main.diagnostics["total"].estimate == pytest.approx((table.lost - table.otherwise).sum())


def test_a_pixel_that_was_lost_before_the_first_kept_period_is_not_at_risk():
    table, keys = pixels(), {"estimator": "hazard", "total": True, **KEYS}
    left = table[~table.cell.isin(table.query("year == 1 and cleared == 1").cell)].query("year >= 2")
    found, right = (ss.fit("lost ~ park", each, where="year >= 2", **keys)["main"] for each in (table, left))
    assert found.diagnostics["total"].estimate == pytest.approx(right.diagnostics["total"].estimate)
