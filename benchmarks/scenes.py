"""Simulated scenes for the imagery benchmarks: six dates of six bands and a cloud mask."""

import atexit
import os
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import Affine
from scipy.ndimage import gaussian_filter

from studyspec.data.load import load_sample
from studyspec.imagery.read import read_imagery
from studyspec.pipeline.plan import make_plan
from studyspec.pipeline.study import Study
from studyspec.spec.yaml_file import Source

UTM = "EPSG:32636"
GRID = Affine(30, 0, 400_000, 0, -30, 200_000)
BANDS = ["blue", "green", "red", "nir", "swir16", "swir22"]
ENTRY = {"scenes": "*.tif", "bands": [*BANDS, "qa"], "mask": "qa == 1", "patch": "64 px"}
DATES, SIDE, PLOT = 6, 64, 40


def scratch():
    folder = Path(tempfile.mkdtemp(prefix="studyspec-benchmark-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def smooth(seed, size, reach):
    """Standard normal values, one for each plot of PLOT pixels."""
    field = gaussian_filter(np.random.default_rng(seed).normal(size=(size // PLOT,) * 2), reach)
    return field / field.std()


def settlement(size):
    return smooth(0, size, 2)


@cache
def write_scenes(size, tiled=True, crs=UTM, grid=GRID):
    """A folder of deflated uint16 scenes, which are brighter where settlement is dense."""
    folder, rng = scratch(), np.random.default_rng(1)

    def pixels(plots):
        return plots.astype("uint16").repeat(PLOT, axis=0).repeat(PLOT, axis=1)

    ground = pixels(1500 + 150 * settlement(size))
    grain = rng.integers(0, 64, (size, size + 50 * DATES), "uint16")
    layout = {"width": size, "height": size, "count": 7, "dtype": "uint16", "crs": crs, "transform": grid}
    layout |= {"tiled": tiled, "compress": "deflate", "zlevel": 1, "interleave": "band", "num_threads": 2}
    for date in range(DATES):
        with rasterio.open(folder / f"2010-0{date + 1}-15.tif", "w", driver="GTiff", **layout) as file:
            for band in range(6):
                shift = 7 * (6 * date + band)
                file.write(ground + grain[:, shift : shift + size] + 300 * band, band + 1)
            file.write(pixels(smooth(date + 2, size, 1) > 0.8), 7)
    return folder


def places(count, size, grid=GRID, margin=SIDE):
    """Random pixel centres."""
    row, column = np.random.default_rng(2).integers(margin, size - margin, (2, count))
    x, y = grid.c + grid.a * (column + 0.5), grid.f + grid.e * (row + 0.5)
    return pd.DataFrame({"x": x, "y": y, "row": row, "column": column})


def prepare(folder, table, imagery, nodes, crs=UTM, **data):
    data |= {"location": {"x": "x", "y": "y", "crs": crs}} if table is not None and "x" in table else {}
    content = {"studyspec": 1, "name": "benchmark", "data": data, "imagery": imagery, "nodes": nodes}
    plan = make_plan(Study.model_validate(content).located(Source(None, folder)))
    return plan, load_sample(plan, table, ordered=False)


@contextmanager
def empty_cache(threads=None):
    with tempfile.TemporaryDirectory() as folder:
        settings = {"STUDYSPEC_CACHE": folder} | ({"STUDYSPEC_THREADS": str(threads)} if threads else {})
        with patch.dict(os.environ, settings):
            yield


def read_afresh(plan, sample, threads=1):
    """(rows, nodes) direct values, with nothing cached but the files' hashes, which a process keeps."""
    with empty_cache(threads):
        nodes = [name for name, node in plan.nodes.items() if node.reads_pixels]
        return np.column_stack(list(read_imagery(plan, sample, nodes).values.values()))


def again(case):
    """A first call also starts numba, and a first zonal call hashes its files."""
    return replace(case, name="The same, both called again")


def on_all_cores(case):
    """As a user gets it. The peers have no threads of their own, so the target is not for this case."""
    return replace(
        case, name="The same, ours on all cores", ours=lambda: case.ours(threads=None), target=None
    )


def three_ways(case):
    return case, again(case), on_all_cores(case)
