"""Imputation, staggered Poisson, switchers and trend sensitivity, on simulated panels. Ours also runs the checks."""

from functools import partial

import numpy as np
import pyfixest as pf
from diff_diff import (
    CallawaySantAnna,
    ChaisemartinDHaultfoeuille,
    HonestDiD,
    ImputationDiD,
    WooldridgeDiD,
)

from benchmarks.harness import Case, Growth, print_table
from benchmarks.panels import DID, _adoption, _main, _quiet, _rng, _same_estimate

BENDS = [0, 0.01, 0.02, 0.03, 0.04]


def _their_imputation(table):
    found = ImputationDiD(pretrends=True).fit(table, "y", "unit", "period", "start")
    found.aggregate("event_study")
    return found.overall_att


def _their_two_stages(table):
    table = table.assign(since=np.where(table.start > 0, table.period - table.start, -1))
    run = partial(pf.did2s, table, "y", "~ 0 | unit + period", treatment="d", cluster="unit")
    run(second_stage="~ i(since, ref=-1)")
    return run(second_stage="~ d").coef().iloc[0]


def _their_poisson(table):
    found = WooldridgeDiD(method="poisson").fit(table, "y", "unit", "period", "start")
    found.aggregate("event_study")
    return found.overall_att


def _their_switchers(table):
    """Without the decomposition of two-way fixed effects, which needs 18 GB here."""
    found = ChaisemartinDHaultfoeuille(twfe_diagnostic=False).fit(table, "y", "unit", "period", "d", L_max=6)
    return [found.event_study_effects[horizon]["effect"] for horizon in range(1, 7)]


def _same_effects(ours, theirs):
    effects = [effect.estimate for effect in ours.diagnostics["event_study"].effects if effect.time >= 0]
    np.testing.assert_allclose(effects, theirs)


def _their_smoothness(table):
    found = CallawaySantAnna(base_period="universal").fit(table, "y", "unit", "period", "start")
    bounded = HonestDiD("smoothness").sensitivity_analysis(found.aggregate("event_study"), BENDS)
    return bounded.robust_cis


def _same_intervals(ours, theirs):
    intervals = ours.diagnostics["trend_sensitivity"].smoothness.intervals
    np.testing.assert_allclose([(each.conf_low, each.conf_high) for each in intervals], theirs, atol=0.005)


def cases():
    table, size = _adoption(10_000), "10,000 units × 24 periods, 9 cohorts"
    # pyfixest runs out of memory on the larger panel.
    for name, peer, own, shape in (
        ("diff-diff", _their_imputation, table, size),
        ("pyfixest", _their_two_stages, _adoption(500), "500 units × 24 periods"),
    ):
        imputed = partial(_main, "y ~ d", own, estimator="imputation", **DID)
        yield Case(f"`imputation`: {shape}", imputed, name, _quiet(peer, own), _same_estimate, 2)
    switched = partial(_main, "y ~ d", table, estimator="switchers", did={"window": [-7, 5]}, **DID)
    yield Case(
        f"`switchers`: {size}", switched, "diff-diff", _quiet(_their_switchers, table), _same_effects, 2
    )
    small = _adoption(3000, 12)
    for own, shape in ((table, size), (small, "3,000 units × 12 periods, 3 cohorts")):
        counts = own.assign(y=_rng().poisson(np.exp(own.y / 4)))
        yield Case(
            f"Staggered Poisson: {shape}",
            partial(_main, "y ~ d", counts, family="poisson", estimand="att", **DID),
            "diff-diff, without leads or the band",
            _quiet(_their_poisson, counts),
            _same_estimate,
            2,
        )
    one = small[small.start.isin([0, 6])]
    yield Case(
        "Event study with trend sensitivity: 2,000 units × 12 periods",
        partial(_main, "y ~ d", one, did={"sensitivity": {"smoothness": BENDS}}, **DID),
        "diff-diff, smoothness only",
        _quiet(_their_smoothness, one),
        _same_intervals,
        2,
    )
    for estimator in ("imputation", "switchers"):
        yield Growth(
            f"`{estimator}`, 2,000 units × 24 periods",
            lambda units, name=estimator: partial(_main, "y ~ d", _adoption(units), estimator=name, **DID),
            2000,
        )


if __name__ == "__main__":
    print_table(cases())
