"""A whole `ss.fit`, with its checks, beside R's fixest and did on a simulated panel of two million rows.

`Rscript` is taken from the PATH. `r_peers.R` holds the peers' calls and times them.
"""

import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import studyspec as ss
from benchmarks.harness import Case, print_table
from studyspec.threads import thread_count

PANEL = {"unit": "place", "time": "year"}
LOCATED = PANEL | {"location": {"x": "lon", "y": "lat"}}
CLUSTERED = PANEL | {"dependence": {"cluster": "place"}}


def panel(places=100_000, years=20):
    """Places scattered over 5° by 5°, with 100 others within 10 km. Half are treated, in six cohorts."""
    rng = np.random.default_rng(0)
    place, year = np.divmod(np.arange(places * years), years)
    lon, lat = rng.uniform(0, 5, (2, places)).round(5)
    level = rng.normal(size=places)[place] + 0.05 * year
    start = rng.choice([0] * 6 + [*range(2006, 2018, 2)], places)[place]
    table = pd.DataFrame({"place": place + 1, "year": 2001 + year, "lon": 30 + lon[place], "lat": lat[place]})
    table["start"], table["d"] = start, ((start > 0) & (table.year >= start)) * 1
    table["x"] = rng.normal(size=len(table))
    table["dose"] = 0.3 * (level + table.x) + rng.normal(size=len(table))
    table["y"] = level + 0.5 * table.d + 0.2 * table.dose + table.x + rng.normal(size=len(table))
    table["count"] = rng.poisson(np.exp(0.5 * level + 0.2 * table.dose + 0.1 * table.x))
    return table


JOBS = {
    "clustered": ("Two-way fixed effects, clustered", "y ~ dose + x | place + year", CLUSTERED, "fixest", 2),
    "poisson": (
        "The same, Poisson",
        "count ~ dose + x | place + year",
        CLUSTERED | {"family": "poisson"},
        "fixest",
        2,
    ),
    "conley": (
        "Least squares with Conley at 10 km",
        "y ~ dose + x | place + year",
        LOCATED | {"dependence": {"conley": "10 km"}},
        "fixest",
        2,
    ),
    "did": ("Staggered DiD, with locations", "y ~ d", LOCATED | {"strategy": "did"}, "did", 5),
}


def ours(table, formula, keys):
    main = ss.fit(formula, table, **keys)["main"]
    return main.estimate, main.std_error


def theirs(rscript, table):
    """The seconds, estimate and standard error of each job that R has the packages for."""
    with tempfile.TemporaryDirectory() as folder:
        csv.write_csv(pa.Table.from_pandas(table), path := Path(folder) / "panel.csv")
        command = [rscript, Path(__file__).with_suffix(".R"), path, str(thread_count())]
        lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return {name: tuple(map(float, figures)) for name, *figures in map(str.split, lines)}


def agree(job, own, other):
    np.testing.assert_allclose(own[0], other[0], rtol=1e-8)
    # fixest's distance is a flat one. With locations our DiD has the spatial variance, which did lacks.
    np.testing.assert_allclose(own[1], other[1], rtol={"conley": 0.005, "did": 0.25}.get(job, 1e-4))


def cases():
    table, rscript = panel(), shutil.which("Rscript")
    found = theirs(rscript, table) if rscript else {}
    if not rscript:
        print("Rscript is not on the PATH, so studyspec is timed alone.")
    elif lacking := sorted({package for job, (*_, package, _) in JOBS.items() if job not in found}):
        print(f"Skipping {' and '.join(lacking)}: R lacks the package, or data.table.")
    for job, (name, formula, keys, package, target) in JOBS.items():
        ours(table[: len(table) // 10], formula, keys)  # imports and compiles
        case = Case(name, partial(ours, table, formula, keys))
        if job in found:
            seconds, *answer = found[job]
            peer = {"peer_name": package, "peer": answer.copy, "peer_seconds": seconds}
            case = replace(case, **peer, agree=partial(agree, job), target=target)
        yield case


if __name__ == "__main__":
    print_table(cases())
