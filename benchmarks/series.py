"""Direct measures from long series of simulated scenes, and for many small units. One thread each."""

from contextlib import ExitStack
from functools import cache, partial

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely

from benchmarks.harness import Case, Growth, print_table
from benchmarks.scenes import GRID, UTM, places, prepare, read_afresh, scratch

MEAN = {"v": {"direct": {"imagery": "s"}}}
SIZE, SIDE = 1000, 16


@cache
def write_series(count, step, size):
    """A folder of one-band scenes, and their dates."""
    folder, dates = scratch(), pd.date_range("2005-01-01", periods=count, freq=step)
    grain = np.random.default_rng(0).integers(0, 60, (size, size + count), "uint16")
    layout = {"width": size, "height": size, "count": 1, "dtype": "uint16", "crs": UTM, "transform": GRID}
    for shift, day in enumerate(dates):
        path = folder / f"{day:%Y-%m-%d}.tif"
        with rasterio.open(path, "w", tiled=True, compress="deflate", zlevel=1, **layout) as file:
            file.write(grain[:, shift : shift + size], 1)
    return folder, dates


def reading(series, table, entry, nodes=MEAN, **data):
    plan, sample = prepare(series[0], table, {"s": {"scenes": "*.tif", **entry}}, nodes, **data)
    return partial(read_afresh, plan, sample)


def monthly():
    return write_series(120, "MS", SIZE)


def villages(count):
    """Each is treated on the 15th of some month."""
    months = np.random.default_rng(1).integers(24, 119, count)
    return places(count, SIZE).assign(aid=1, start=monthly()[1][months] + pd.Timedelta(days=14))


def own_windows(count):
    entry = {"patch": f"{SIDE} px", "window": {"before": "aid", "length": "2 y"}}
    return reading(monthly(), villages(count), entry, MEAN | {"aid": {"when": "start"}})


def own_windows_by_loop(count):
    """GDAL's cache holds every block here, so the loop too decodes each once."""
    (folder, dates), table, means = monthly(), villages(count), []
    ends = dates + pd.offsets.MonthEnd()  # a month that straddles the treatment is left out
    with ExitStack() as stack:
        files = np.array([stack.enter_context(rasterio.open(path)) for path in sorted(folder.glob("*.tif"))])
        for row, column, start in zip(
            table["row"] - SIDE // 2, table["column"] - SIDE // 2, table["start"], strict=True
        ):
            shown = files[(ends < start) & (dates >= start - pd.DateOffset(years=2))]
            patches = [file.read(1, window=((row, row + SIDE), (column, column + SIDE))) for file in shown]
            means.append([np.median(patches, axis=0).mean()])
    return means


def panel(count):
    table = places(count, SIZE).reset_index().merge(pd.DataFrame({"year": range(2005, 2015)}), how="cross")
    return reading(monthly(), table, {"patch": f"{SIDE} px", "window": "period"}, unit="index", time="year")


def points(count):
    return reading(write_series(1, "D", 4000), places(count, 4000), {})


def polygons(count):
    centres = shapely.points(places(count, 4000)[["x", "y"]])
    table = gpd.GeoDataFrame(geometry=shapely.buffer(centres, 100, quad_segs=3), crs=UTM)
    return reading(write_series(1, "D", 4000), table, {})


def daily(count):
    return reading(write_series(count, "D", 250), places(5000, 250), {"composite": "sum"})


def cases():
    yield Case(
        "Reading 5,000 patches, each from the 24 months before its own treatment",
        own_windows(5000),
        "rasterio loop",
        partial(own_windows_by_loop, 5000),
        np.testing.assert_allclose,
    )
    yield Growth("The pixel of each point, 100,000 points", points, 100_000)
    yield Growth("Zonal means, 10,000 small polygons", polygons, 10_000)
    yield Growth("A panel of 10 years from 120 scenes, 1,000 units", panel, 1000)
    yield Growth("Windows relative to treatment, 1,000 units", own_windows, 1000)
    yield Growth("A total over daily scenes at 5,000 points, 365 days", daily, 365)


if __name__ == "__main__":
    print_table(cases())
