"""Each design, measure and command through each interface, on simulated data of a small size and of ten times that.

`python -m benchmarks.features [WORD ...]` times those whose names hold a word, each as a whole process too.
"""

import json
import sys
from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr

import studyspec as ss
from benchmarks.chips import write_chips
from benchmarks.forest import FOREST, IMAGERY, direct, write_layers
from benchmarks.harness import Case, Growth, Interfaces, print_table
from benchmarks.interfaces import LOCATED, PREDICTED, command
from benchmarks.scenes import empty_cache, scratch

PANEL = {"unit": "unit", "time": "year"}
DID, RD, TRIAL = ({"strategy": name} for name in ("did", "rd", "randomized"))


def _rows(size):
    """A trial, a discontinuity, instruments and labels in one table, within the square of the simulated imagery."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((size, 6)), columns=["x", "z", "v", "a", "b", "c"])
    table["id"], table["village"] = np.arange(size), np.arange(size) // 10
    table["lon"], table["lat"] = rng.uniform(20.02, 20.23, size), rng.uniform(9.77, 9.98, size)
    table["district"], table["d"] = table.village % 10, rng.integers(2, size=size)
    table["arm"], table["many"] = rng.integers(4, size=size), rng.integers(16, size=size)
    table["share"] = rng.choice([0, 0.3, 0.7], size // 10)[table.village]
    table["offered"] = (rng.random(size) < table.share) * 1
    table["whole"] = rng.integers(2, size=size // 10)[table.village]
    table["took"], table["dose"] = table.d * (rng.random(size) < 0.7), table.z + table.v + table.a
    table["second"], table["above"] = table.z - table.v + table.b, (table.x >= 0) * 1
    table["step"], table["fuzzy"] = np.floor(table.x * 10), table.above * (rng.random(size) < 0.8)
    table["y"] = 0.3 * (table.d + table.above) + table.x + rng.standard_normal(size)
    table["seen"] = table.y.where(rng.random(size) < 0.8 + 0.1 * table.d)
    table["fires"], table["area"] = rng.poisson(np.exp(table.y / 3)), rng.uniform(1, 2, size)
    table["predicted"] = 0.7 * table.y + 0.4 * rng.standard_normal(size)
    table["survey"] = table.y.where(rng.random(size) < 0.3)
    table["burnt"] = (table.y > 0).astype(float).where(table.survey.notna())
    table["smoke"] = 1 / (1 + np.exp(-2 * (table.y > 0) - table.c))
    sown = pd.Timestamp("2010-01-05") + pd.to_timedelta(rng.integers(0, 40, size), "D")
    return table.assign(sown=sown.astype(str), harvested=(sown + pd.Timedelta(days=70)).astype(str))


def _panel(size, periods=10, cohorts=3, kept=1.0):
    rng, units = np.random.default_rng(0), size // periods
    table = pd.DataFrame({"unit": np.arange(units), "x": rng.standard_normal(units)})
    starts = np.linspace(periods * 0.4, periods - 2, cohorts).round()
    table["start"] = np.where(table.unit % 3, np.inf, starts[table.unit // 3 % cohorts])
    table["group"], table["size"] = table.unit // 9 % 5, rng.uniform(50, 100, units)
    table = table.merge(pd.DataFrame({"year": range(periods)}), how="cross")
    table["d"] = (table.year >= table.start) * 1
    table["y"] = 0.5 * table.d + table.x + rng.standard_normal(len(table))
    table["fires"], table["dose"] = rng.poisson(np.exp(1 + table.y / 3)), table.d * (1 + table.unit % 2)
    table["standing"] = table["size"] * 0.98**table.year
    table["lost"] = table.standing * rng.uniform(0, 0.04, len(table))
    table["predicted"] = 0.7 * table.y + 0.4 * rng.standard_normal(len(table))
    table["survey"] = table.y.where((table.year % 3 == 0) & (table.unit % 4 < 2))
    return table.drop(columns="start")[rng.random(len(table)) < kept]


def _one(formula, rows=_rows, data=None, size=2000, sections=None, **keys):
    data = data or ({} if rows is _rows else PANEL)
    return {"data": data, "analyses": {"main": {"formula": formula, **keys}}, **(sections or {})}, rows, size


def _measure(node, size=500, **imagery):
    return {"data": LOCATED, "imagery": imagery, "nodes": {"value": node}}, _rows, size


def _cells(node):
    def rows(size):
        corners = np.indices((size // 10, 10)).reshape(2, -1).T / [size / 10, 10] * 0.2 + [20.02, 9.77]
        boxes = shapely.box(*corners.T, *np.add(corners, [2 / size, 0.02]).T)
        return gpd.GeoDataFrame({"id": range(size)}, geometry=boxes, crs=4326)

    return {"data": {}, "imagery": IMAGERY, "nodes": {"value": node}}, rows, 100


def _vector(**keys):
    return {"vector": {"table": "parks.gpkg", **keys}}


LONG, GAPS = partial(_panel, periods=50, cohorts=12), partial(_panel, kept=0.8)
SEASON = {"scenes": "rain.nc", "window": {"start": "sown", "end": "harvested"}}
PAPER = {"tables": {"effects": {"analyses": ["main"]}}, "formats": ["latex", "word"], "figures": ["pdf"]}
FEATURES = {
    "`rd`": _one("y ~ above", rd={"running": "x"}, **RD),
    "`rd`, fuzzy, clustered": _one("y ~ fuzzy", rd={"running": "x"}, dependence={"cluster": "village"}, **RD),
    "`rd`, few scores": _one("y ~ above", rd={"running": "step", "cutoff": -0.5}, **RD),
    "`rd` at a border": _one(
        "y ~ inside",
        data=LOCATED,
        sections={"nodes": {"inside": _vector(), "edge": _vector(measure="signed-distance")}},
        rd={"running": "edge", "segments": 10},
        **RD,
    ),
    "`imputation`": _one("y ~ d", _panel, estimator="imputation", **DID),
    "`imputation`, 50 periods": _one("y ~ d", LONG, size=5000, estimator="imputation", **DID),
    "Staggered Poisson": _one("fires ~ d", _panel, family="poisson", estimand="att", **DID),
    "Staggered Poisson, gaps": _one("fires ~ d", GAPS, family="poisson", estimand="att", **DID),
    "`switchers`, doses": _one("y ~ dose", _panel, estimator="switchers", **DID),
    "`switchers`, 50 periods": _one("y ~ d", LONG, size=5000, estimator="switchers", **DID),
    "Sensitivity to trends": _one("y ~ d", _panel, did={"sensitivity": True}, **DID),
    "Matched DiD, a total": _one("y ~ d + x", _panel, matching={"by": "distance"}, total=True, **DID),
    "`hazard`": _one("lost ~ d", _panel, estimator="hazard", did={"at_risk": "standing"}, **DID),
    "DiD by group": _one("y ~ d", _panel, heterogeneity={"by": "group"}, **DID),
    "DiD surveyed in some years": _one(f"{PREDICTED} ~ d", _panel, **DID),
    "Four arms": _one("y ~ C(arm) + x", **TRIAL),
    "Sixteen arms, in strata": _one("y ~ C(many) + x", assignment={"strata": "district"}, **TRIAL),
    "An offer": _one("y ~ x | took ~ d", assignment={"strata": "district"}),
    "Lee bounds": _one("seen ~ d", **TRIAL),
    "Romano-Wolf": _one(
        "c(y, a, b, c) ~ d", sections={"families": {"all": {"analyses": "main", "adjust": "romano-wolf"}}}
    ),
    "Two stages": _one("y ~ offered", assignment={"clusters": "village", "saturation": "share"}, **TRIAL),
    "Every coefficient, `i()`": _one("y ~ d + i(district, x) + a", coefficients=True),
    "Two endogenous variables": _one("y ~ x | dose + second ~ z + v"),
    "`offset()`, varying slopes": _one("fires ~ d + offset(log(area)) | district[x]", family="poisson"),
    "Survey strata": _one("y ~ d", weights="area", dependence={"cluster": "village", "strata": "district"}),
    "`scpc`": _one("y ~ d", data=LOCATED, dependence={"scpc": 0.03}),
    "`textbook-aipw`": _one("y ~ d + x + a", estimator="textbook-aipw"),
    "`leave_out`": _one("y ~ d", sections={"variants": {"drop": {"leave_out": "district"}}}),
    "`calibration`": _one(f"{PREDICTED} ~ d", correction="calibration"),
    "`rsv`": _one("f(smoke, labels=burnt, held_out=True) ~ d", correction="rsv", **TRIAL),
    "Tables for a paper": _one("y ~ d + x", sections={"paper": PAPER}),
    "`by_distance`": _one(
        "value ~ d",
        data=LOCATED,
        size=100,
        sections={"imagery": IMAGERY, "nodes": {"value": direct("lossyear > 0", "mean")}},
        by_distance={"step": "200 m", "to": "1 km"},
        **TRIAL,
    ),
    "Areas with `min_patch`": _cells(direct(FOREST, min_patch="1 ha")),
    "The `mode` of classes": _cells(direct("lossyear", "mode")),
    "A season's total from a cube": _measure({"direct": {"imagery": "s"}}, s=SEASON | {"composite": "sum"}),
    "A season's integral": _measure({"direct": {"imagery": "s"}}, s=SEASON | {"composite": "integral"}),
    "Chips": _measure({"direct": {"imagery": "s"}}, 200, s={"scenes": {"chips": "chips/{id}.tif"}}),
    "Counts within a buffer": _measure(_vector(measure="count", buffer="2 km"), 2000),
}
"""A study, what makes its table, and the smaller number of rows."""
AS_PROCESS = ("`rd`", "Four arms", "Tables for a paper", "A season's total from a cube")


def write_inputs(folder):
    write_layers(folder, 0.25)
    (folder / "chips").mkdir()
    write_chips(folder / "chips", 2000)
    parks = shapely.buffer(shapely.points([[20.07, 9.83], [20.17, 9.92]]), 0.045, quad_segs=100)
    gpd.GeoDataFrame(geometry=parks, crs=4326).to_file(folder / "parks.gpkg")
    axes = {"time": pd.date_range("2010", periods=120), "lat": 10 - np.arange(26) / 100}
    axes["lon"] = 20 + np.arange(26) / 100
    rain = np.random.default_rng(0).random((120, 26, 26), "float32")
    xr.DataArray(rain, axes, name="rain").to_netcdf(folder / "rain.nc")


def _afresh(job, *arguments):
    with empty_cache():
        return job(*arguments)


def jobs(folder, content, rows, size):
    """The study on a table in memory, as `ss.fit` runs it; from its files with the report; and as a process."""
    table, path = rows(size), folder / "study.yaml"
    name = "table.gpkg" if "geometry" in table else "table.csv"
    table.to_file(folder / name) if "geometry" in table else table.to_csv(folder / name, index=False)
    content = {"studyspec": 1, "name": "timed", **content, "data": content["data"] | {"table": name}}
    path.write_text(json.dumps(content))
    study = ss.load(path)

    def fitted():
        result = ss.run(study, data=table)
        assert len(result.tidy()) == len(result._plan.analyses), result

    saved = lambda: ss.run(path).save(folder / "results")  # noqa: E731
    return [partial(_afresh, job) for job in (fitted, saved, partial(command, "run", path))]


def _sampled(size):
    labels = {"column": "seen_later", "probability": "probability"}
    node = {"indirect": {"predictions": "predicted", "held_out": True, "labels": labels}}
    study = {"data": {}, "nodes": {"wealth": node}, "analyses": {"main": {"formula": "wealth ~ d + x"}}}
    return partial(
        ss.sample, ss.Study(studyspec=1, name="timed", **study), labels=size // 10, data=_rows(size)
    )


def _packaged(folder, size):
    jobs(folder, *_one("y ~ d + x")[:2], size)[1]()
    return partial(command, "package", folder / "results", "--out", folder / "package.zip")


def cases(words=()):
    write_inputs(folder := scratch())
    for name, (content, rows, size) in FEATURES.items():
        if not words or any(word in name for word in words):
            prepared = partial(jobs, folder, content, rows)
            yield Interfaces(f"{name}, {size:,} rows", prepared, size, bool(words) or name in AS_PROCESS)
    if not words:
        yield Growth("`ss.sample`, 2,000 rows", _sampled, 2000)
        for size in (2000, 20_000):
            yield Case(f"`studyspec package`, {size:,} rows", _packaged(folder, size))


if __name__ == "__main__":
    print_table(cases(sys.argv[1:]))
