"""Designs over time and over space, discovery and `simulate`, on simulated data. Ours also runs the checks."""

import io
import warnings
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import pandas as pd
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.FCMBased.lingam import DirectLiNGAM
from causallearn.search.ScoreBased.GES import ges
from diff_diff import CallawaySantAnna, SyntheticControl, SyntheticDiD
from libpysal.weights import KNN
from spreg import GM_Lag

import studyspec as ss
from benchmarks.harness import Case, Growth, print_table
from studyspec.stats.sphere import on_sphere
from validation.panel_worlds import PANEL, PLACES, factors, staggered

DID, SYNTHETIC = ({**PANEL, "strategy": name} for name in ("did", "synthetic-control"))
PERIODS, AFTER = 30, 5


def _rng():
    return np.random.default_rng(0)


def _study(data=None, **sections):
    return ss.Study.model_validate({"studyspec": 1, "name": "timed", "data": data or {}, **sections})


def _main(formula, table, **keys):
    return ss.fit(formula, table, **keys)._fits.estimates["main"]


def _quiet(peer, *arguments):
    def run():
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            return peer(*arguments)

    return run


def _adoption(units, periods=24, step=2):
    return staggered(_rng(), units, periods, starts=range(4, periods - 2, step), confounding=0.3)


def _their_did(table, controls, draws):
    """The overall effect, the event study and the cohort table. Only bootstrap ``draws`` give a band."""
    model = CallawaySantAnna(base_period="universal", n_bootstrap=draws, seed=0)
    found = model.fit(table, "y", "unit", "period", "start", controls or None)
    events = found.aggregate("event_study").to_dataframe()
    found.aggregate("group")
    return found.overall_att, found.overall_se, events.att[~events.is_reference].to_numpy()


def _same_did(ours, theirs):
    estimate, error, events = theirs
    np.testing.assert_allclose(ours.interval.estimate, estimate, atol=0.02 * error)
    np.testing.assert_allclose(ours.interval.std_error, error, rtol=0.07)  # the bootstrap's own noise
    effects = [effect.estimate for effect in ours.diagnostics["event_study"].effects]
    np.testing.assert_allclose(effects, events, atol=0.1 * error)


def _did_cases():
    table = _adoption(10_000)
    for name, controls, draws in (("", [], 999), ("", [], 0), (", doubly robust", ["x"], 999)):
        yield Case(
            f"Staggered DiD{name}: 10,000 units × 24 periods, 9 cohorts",
            partial(_main, " + ".join(["y ~ d", *controls]), table, **DID),
            "diff-diff" if draws else "diff-diff, without the band",
            _quiet(_their_did, table, controls, draws),
            _same_did,
            2 if draws else None,
        )


def _their_synthetic_did(table, refits):
    marked = table.assign(ever=table.groupby("unit").d.transform("max"))
    after = list(range(PERIODS - AFTER, PERIODS))
    return SyntheticDiD(n_bootstrap=refits, seed=0).fit(marked, "y", "ever", "unit", "period", after).att


def _their_synthetic_control(table):
    model = SyntheticControl(v_method="custom", custom_v=np.ones(PERIODS - AFTER), standardize="none")
    found = model.fit(table, "y", "d", "unit", "period")
    found.in_space_placebo()
    return found.att


def _same_estimate(ours, theirs):
    np.testing.assert_allclose(ours.interval.estimate, theirs, atol=0.01 * ours.interval.std_error)


def _synthetic_cases():
    one, many = factors(_rng(), 40, 1, PERIODS), factors(_rng(), 400, 40, PERIODS)
    for estimator, table, size, peer in (
        ("synthetic-control", one, "1 of 40 units, 39 refits", _quiet(_their_synthetic_control, one)),
        ("synthetic-did", one, "1 of 40 units, 39 refits", _quiet(_their_synthetic_did, one, 39)),
        ("synthetic-did", many, "40 of 400 units, 30 refits", _quiet(_their_synthetic_did, many, 30)),
    ):
        ours = partial(_main, "y ~ d", table, estimator=estimator, **SYNTHETIC)
        ours()  # the first fit after an install compiles the solver
        yield Case(f"`{estimator}`: {size}", ours, "diff-diff", peer, _same_estimate, 2)


def _points(rows):
    """A fifth of a place to the square kilometre, whatever their number."""
    rng = _rng()
    lon, lat = rng.uniform(0, np.sqrt(rows / 2500), (2, rows))
    table = pd.DataFrame({"lon": lon, "lat": lat, "d": rng.random(rows) < 0.1, "x": rng.normal(size=rows)})
    return table.assign(d=table.d * 1, y=table.d + table.x + rng.normal(size=rows))


def _their_lag(table):
    weights = KNN(on_sphere(table[["lon", "lat"]].to_numpy()), 6)
    weights.transform = "r"
    y, x = table[["y"]].to_numpy(), table[["d", "x"]].to_numpy(float)
    return GM_Lag(y, x, w=weights, w_lags=2, robust="white", spat_diag=False, spat_impacts="power")


def _lag_case():
    table = _points(20_000)
    return Case(
        "Spatial lag: 20,000 points, 6 neighbours",
        partial(_main, "y ~ d + x", table, neighbours={"nearest": 6}, dependence="independent", **PLACES),
        "spreg",
        _quiet(_their_lag, table),
        lambda ours, theirs: np.testing.assert_allclose(ours.terms["rho"].estimate, theirs.betas[-1, 0]),
        2,
    )


def _graph(rows, nodes):
    """Each node has one or two earlier parents, and noise that is not normal."""
    rng = _rng()
    values = rng.uniform(-1.7, 1.7, (nodes, rows))
    for child in range(1, nodes):
        for parent in rng.choice(child, min(child, 1 + (child % 3 == 0)), replace=False):
            values[child] += rng.uniform(0.4, 0.8) * values[parent] / values[parent].std()
    return pd.DataFrame(values.T).add_prefix("v")


def _discover(table, method, data=None, **keys):
    nodes = [name for name in table if name.startswith("v")]
    return partial(ss.run, _study(data, discovery={"method": method, "nodes": nodes, **keys}), data=table)


def _same_skeleton(ours, theirs):
    """The tests differ, so a few pairs may."""
    found = {
        frozenset(int(edge[end][1:]) for end in ("from", "to"))
        for edge in ours.to_dict()["discovery"]["edges"]
    }
    expected = set(map(frozenset, np.argwhere(theirs).tolist()))
    assert len(found & expected) >= 0.8 * len(found | expected)


def _discovery_cases():
    table = _graph(5000, 20)
    peers = {
        "pc": lambda values: pc(values, 0.01, max_k=5, show_progress=False).G.graph,
        "fci": lambda values: fci(values, alpha=0.01, depth=5, show_progress=False)[0].graph,
        "ges": lambda values: ges(values)["G"].graph,
        "lingam": lambda values: DirectLiNGAM().fit(values).adjacency_matrix_,
    }
    for method, peer in peers.items():
        ours, theirs = _discover(table, method, resamples=0), _quiet(peer, table.to_numpy())
        yield Case(
            f"`{method}`, one search: 5,000 rows, 20 nodes", ours, "causal-learn", theirs, _same_skeleton, 2
        )


def _series(method, units, periods=20):
    values = _rng().normal(size=(periods, units, 6))
    for period in range(1, periods):
        values[period] += 0.4 * values[period - 1] + 0.3 * np.roll(values[period - 1], 1, axis=1)
    period, unit = np.divmod(np.arange(periods * units), units)
    table = pd.DataFrame(values.reshape(-1, 6)).add_prefix("v").assign(unit=unit, period=period)
    return _discover(table, method, PANEL)


def _long_panel(units):
    table = _adoption(units, 200, 4)
    return partial(_main, "y ~ d", table[_rng().random(len(table)) > 0.1], **DID)


def _variants(rows):
    filters = {"analyses.main.where": {"each": [f"x > {step / 10 - 3}" for step in range(20)]}}
    study = _study(analyses={"main": {"formula": "y ~ d + x"}}, variants={"filter": filters})
    return partial(ss.run, study, data=_points(rows))


def _growths():
    placebos, rings = {"placebo_dates": [1, 2, 3]}, {"rings": ["1 km", "2 km", "3 km"]}
    located = _study(PLACES, analyses={"main": {"formula": "y ~ d + x"}})
    yield Growth("Staggered DiD with gaps, 500 units × 200 periods, 49 cohorts", _long_panel, 500)
    yield Growth(
        "Staggered DiD with 3 placebo dates, 4,000 units × 24 periods",
        lambda units: partial(_main, "y ~ d", _adoption(units), robustness=placebos, **DID),
        4000,
    )
    for estimator in ("synthetic-did", "matrix-completion"):
        yield Growth(
            f"`{estimator}`, 20 of 200 units",
            lambda units, estimator=estimator: partial(
                _main, "y ~ d", factors(_rng(), units, units // 10, PERIODS), estimator=estimator, **SYNTHETIC
            ),
            200,
        )
    for name, keys in (
        ("Three spillover rings", {"spillover": rings}),
        ("Spatial lag", {"neighbours": {"nearest": 6}}),
    ):
        yield Growth(
            f"{name}, 10,000 points",
            lambda rows, keys=keys: partial(_main, "y ~ d + x", _points(rows), **keys, **PLACES),
            10_000,
        )
    yield Growth("20 variants of a regression, 10,000 rows", _variants, 10_000)
    yield Growth(
        "`simulate`, 100 runs on 2,000 points",
        lambda rows: partial(ss.simulate, located, data=_points(rows), runs=100),
        2000,
    )
    yield Growth(
        "`pc`, 20 resamples, 2,000 rows, 10 nodes", lambda rows: _discover(_graph(rows, 10), "pc"), 2000
    )
    yield Growth(
        "`drivers`, 2,000 rows, 20 nodes",
        lambda rows: _discover(_graph(rows, 20), "drivers", outcome="v19"),
        2000,
    )
    for method in ("granger", "lagged-pc", "ccm"):
        yield Growth(f"`{method}`, 100 units × 20 periods, 6 nodes", partial(_series, method), 100)


def cases():
    yield from _did_cases()
    yield from _synthetic_cases()
    yield _lag_case()
    yield from _discovery_cases()
    yield from _growths()


if __name__ == "__main__":
    print_table(cases())
