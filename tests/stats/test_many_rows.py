"""The routes that only long arrays take give what the plain ones do."""

import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec import threads
from studyspec.data.values import codes, factorized
from studyspec.stats import layout
from studyspec.stats.linear import fixed_effects

N = 40_000
ORDERS = {
    "runs": lambda rng: np.arange(N) // 20,
    "runs with gaps": lambda rng: np.sort(rng.integers(3, 900, N)) * 2,
    "runs that return": lambda rng: rng.integers(50, size=N // 10).repeat(10),
    "runs, then none": lambda rng: np.r_[np.arange(N // 2) // 20, rng.integers(3000, size=N // 2)],
    "shuffled": lambda rng: rng.integers(N // 2, size=N),
    "one": lambda rng: np.zeros(N, int),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("order", ORDERS)
def test_groups(rng, order):
    groups, values, weights = ORDERS[order](rng), rng.normal(size=(N, 2)), rng.random(N)
    _, first, compact = np.unique(groups, return_index=True, return_inverse=True)
    np.testing.assert_array_equal(layout.compact(groups), compact)
    np.testing.assert_array_equal(layout.first_rows(compact), first)
    np.testing.assert_array_equal(layout.group_sizes(groups), np.bincount(groups))
    np.testing.assert_array_equal(
        layout.group_sums(groups, weights > 0.5), np.bincount(groups, weights > 0.5)
    )
    sums = layout.group_sums(groups, values, weights)
    np.testing.assert_allclose(sums[:, 1], np.bincount(groups, values[:, 1] * weights), atol=1e-10)

    constant = np.sin(groups)
    np.testing.assert_array_equal(layout.group_values(constant, groups)[groups], constant)
    shared = np.flatnonzero(np.bincount(groups)[groups] > 1)
    for row in (shared[0], shared[len(shared) // 2], shared[-1]):
        for odd in (2, np.nan):
            assert not layout.is_constant_within(np.where(np.arange(N) == row, odd, constant), groups)
    assert layout.is_constant_within(np.arange(N) // 10, groups) == (
        pd.Series(np.arange(N) // 10).groupby(groups).nunique().max() == 1
    )


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("kind", ["int64", "int16", "wide", "float", "str", "Int64"])
def test_codes(rng, order, kind):
    groups = pd.Series(ORDERS[order](rng) * 3 - 30_000)
    values = groups * 10**12 if kind == "wide" else groups.astype(kind)
    if kind in ("float", "str", "Int64"):
        values = values.mask(groups % 7 == 0)
    for sort in (True, False):
        found, expected = factorized(values, sort), pd.factorize(values, sort=sort)
        np.testing.assert_array_equal(found[0], expected[0])
        pd.testing.assert_index_equal(found[1], expected[1])
    other = pd.Series(rng.integers(3, size=N))
    pairs = pd.DataFrame({"a": values, "b": other}).groupby(["a", "b"]).ngroup().fillna(-1)
    np.testing.assert_array_equal(codes(values, other), pairs)


@pytest.mark.parametrize("shape", ["balanced", "unbalanced", "two parts", "weights of zero", "nested third"])
def test_solving_for_two_effects_equals_dummies(rng, shape, monkeypatch):
    monkeypatch.setattr(fixed_effects, "_FEWEST_SOLVED", 0)
    monkeypatch.setattr(fixed_effects, "_iterated", None)
    unit, time = np.divmod(np.arange(600), 10)
    if shape != "balanced":
        rows = rng.integers(600, size=700)
        unit, time = unit[rows] * 2, time[rows] + 10 * (shape == "two parts") * (unit[rows] < 20)
    weights = rng.lognormal(0, 2, len(unit)) * ((time != 3) & (unit != 4) | (shape != "weights of zero"))
    effects = np.column_stack([time, unit, *[unit // 10] * (shape == "nested third")])
    columns, root = rng.normal(size=(len(unit), 2)), np.sqrt(weights)[:, None]
    dummies = np.hstack([np.eye(groups.max() + 1)[groups] for groups in (unit, time)])
    expected = columns - dummies @ np.linalg.lstsq(dummies * root, columns * root)[0]
    found = fixed_effects.absorb(columns, effects, weights)
    np.testing.assert_allclose(found[weights > 0], expected[weights > 0], atol=1e-10)
    assert np.abs(found).max() < 20


@pytest.mark.parametrize("keys", [{}, {"family": "poisson"}, {"weights": "w", "where": "x > -1"}])
def test_a_panel_depends_on_neither_threads_nor_order(rng, keys, monkeypatch):
    unit, year = np.divmod(np.arange(N), 10)
    table = pd.DataFrame(rng.normal(size=(N, 2)), columns=["d", "x"]).assign(unit=unit, year=year)
    table = table.assign(y=rng.poisson(np.exp(0.2 * table.d)), w=rng.random(N))

    def fitted(table):
        found = ss.fit("y ~ d + x | unit + year", table, unit="unit", time="year", **keys)._fits.estimates[
            "main"
        ]
        return (
            found.interval.estimate,
            found.interval.std_error,
            found.diagnostics["within_variation"].within_sd,
        )

    alone = fitted(table)
    monkeypatch.setattr(threads, "_MANY_ROWS", 0)
    monkeypatch.setenv("STUDYSPEC_THREADS", "3")
    assert fitted(table) == alone
    monkeypatch.setattr(fixed_effects, "_FEWEST_SOLVED", 2 * N)
    other = table.assign(unit="u" + table.unit.astype(str)).sample(frac=1, random_state=0)
    np.testing.assert_allclose(fitted(other), alone, rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        ("y ~ d", {"strategy": "did", "estimator": "callaway-santanna"}),
        ("y ~ d", {"strategy": "did", "estimator": "imputation"}),
        ("y ~ d", {"strategy": "did", "estimator": "switchers"}),
        ("f(predicted, labels=survey, held_out=True) ~ d", {"strategy": "did"}),
        ("y ~ 1 | unit + year | dose ~ z", {"dependence": {"conley": "20 km"}}),
    ],
)
def test_diagnostics_beside_the_interval_do_not_depend_on_threads(rng, formula, keys, monkeypatch):
    unit, year = np.divmod(np.arange(1800), 6)
    (lon, lat), (noise, z, error) = rng.uniform(1, 4, (2, 300)), rng.normal(size=(3, 1800))
    table = pd.DataFrame({"unit": unit, "year": year, "lon": lon[unit], "lat": lat[unit], "z": z})
    table = table.assign(d=(year >= np.array([3, 4, 9])[unit % 3]) * 1, dose=z + error)
    table = table.assign(y=table.d + noise, predicted=table.d + noise + error / 2)
    table["survey"] = table.y.where(rng.random(300)[unit] < 0.4)
    keys = {"unit": "unit", "time": "year", "location": {"x": "lon", "y": "lat"}, **keys}

    alone = ss.fit(formula, table, **keys).to_dict()["analyses"]
    monkeypatch.setattr(threads, "_MANY_ROWS", 0)
    monkeypatch.setenv("STUDYSPEC_THREADS", "3")
    assert ss.fit(formula, table, **keys).to_dict()["analyses"] == alone
