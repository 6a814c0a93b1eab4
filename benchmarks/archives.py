"""Composited patches from a STAC archive whose every reply takes 50 ms, against odc-stac.

The peer needs `pip install odc-stac`; without it only studyspec is timed. Both search the same stand-in, which
runs in a process of its own, and start with nothing cached. odc-stac gets as many threads as studyspec has requests
under way, and is called in three ways, of which the fastest is the one to beat.
"""

import multiprocessing
import os
import runpy
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.warp import transform_bounds

from benchmarks.harness import Case, print_table
from benchmarks.scenes import GRID, SIDE, UTM, places, prepare, read_afresh, scratch
from studyspec.spec.archives.records import OBJECT_STORE

SIZE, CORNER, DATES, DELAY = 7680, 4096, 6, 0.05
"""The side of a Landsat scene; and of a part of it, in which 100 patches touch half of the blocks."""
BANDS, CLEAR, CLOUD = ["red", "nir08", "qa_pixel"], 21824, 22280


def write_scenes(folder):
    """Simulated Landsat scenes, a cloud-optimised file for each band. The dates share three files of reflectance."""
    rng = np.random.default_rng(0)
    layout = {"width": SIZE, "height": SIZE, "count": 1, "dtype": "uint16", "crs": UTM, "transform": GRID}
    layout |= {"driver": "COG", "blocksize": 256, "compress": "deflate", "level": 1, "overviews": "none"}

    def write(name, image):
        with rasterio.open(folder / name, "w", **layout) as file:
            file.write(image, 1)

    for number in range(3):
        write(f"{number}.tif", rng.integers(9000, 9256, (SIZE, SIZE), "uint16") + np.uint16(2500 * number))
    for day in range(DATES):
        cloud = np.where(rng.random((SIZE // 128,) * 2) < 0.2, CLOUD, CLEAR).astype("uint16")
        write(f"{day}_qa_pixel.tif", cloud.repeat(128, 0).repeat(128, 1))
        (folder / f"{day}_red.tif").hardlink_to(folder / f"{day % 2}.tif")
        (folder / f"{day}_nir08.tif").hardlink_to(folder / "2.tif")


def serve(folder):
    server = runpy.run_path(str(Path(__file__).parents[1] / "tests/imagery/stand_in.py"))["StandIn"](folder)
    server.delay, (east, south) = DELAY, GRID * (SIZE, SIZE)
    bbox = transform_bounds(UTM, "EPSG:4326", GRID.c, south, east, GRID.f)
    grid = {"proj:epsg": 32636, "proj:shape": [SIZE, SIZE], "proj:transform": GRID[:6]}
    for day in range(DATES):
        files = {band: f"{day}_{band}.tif" for band in BANDS}
        server.add_item(f"s{day}", "landsat-c2-l2", f"2010-0{day + 1}-15", files, **grid)
        server.items[-1] |= {
            "bbox": bbox,
            "geometry": shapely.box(*bbox).__geo_interface__,
            "stac_version": "1.0.0",
            "links": [],
        }
        server.items[-1]["stac_extensions"] = [
            "https://stac-extensions.github.io/projection/v1.1.0/schema.json"
        ]
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    return server.url


def with_studyspec(plan, sample):
    return read_afresh(plan, sample, threads=None)[:, 0]


def with_odc(url, table, whole):
    """Either a load for each patch, or one lazy load of the scenes from which Dask cuts the patches."""
    import dask
    import odc.stac
    import pystac
    import requests
    from odc.geo.geobox import GeoBox

    odc.stac.configure_rio(cloud_defaults=True, aws={"aws_unsigned": True})
    found = requests.post(f"{url}/search", json={"collections": ["landsat-c2-l2"]}, timeout=60).json()
    items, run = [pystac.Item.from_dict(item) for item in found["features"]], uuid.uuid4().hex
    scene = GeoBox((SIZE, SIZE), GRID, UTM)
    options = {
        "bands": BANDS,
        "dtype": "uint16",
        "patch_url": lambda href: f"{href}?run={run}",
    }  # GDAL keeps bytes
    corners = zip(table.row - SIDE // 2, table.column - SIDE // 2, strict=True)
    windows = [np.s_[top : top + SIDE + 1, left : left + SIDE + 1] for top, left in corners]
    if whole:
        cube = odc.stac.load(items, geobox=scene, chunks={"x": whole, "y": whole}, **options)
        lazy = [[cube[band].data[:, *window] for band in BANDS] for window in windows]
        (patches,) = dask.compute(lazy, scheduler="threads", num_workers=OBJECT_STORE)
    else:
        with ThreadPoolExecutor(OBJECT_STORE) as pool:
            cubes = pool.map(lambda window: odc.stac.load(items, geobox=scene[window], **options), windows)
            patches = [[cube[band].values for band in BANDS] for cube in cubes]

    def median(band, quality):
        """Several times quicker than `np.nanmedian`, so that the peer's time is that of its reading."""
        clear = quality & 31 == 0
        ordered, count = np.sort(np.where(clear, band * 2.75e-5 - 0.2, np.nan), axis=0), clear.sum(axis=0)
        return np.take_along_axis(ordered, np.stack([(count - 1) // 2, count // 2]), 0).mean(axis=0)

    def ndvi(red, nir, quality):
        red, nir = median(red, quality), median(nir, quality)
        return np.nanmean((nir - red) / (nir + red))

    return np.array([ndvi(*patch) for patch in patches])


def cases():
    os.environ |= {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1", "CPL_MACHINE_IS_GCE": "NO"}
    os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_NO_SIGN_REQUEST": "YES"}
    write_scenes(folder := scratch())
    url = serve(folder)
    entry = {"scenes": {"archive": "landsat-c2-l2", "endpoint": url}, "patch": f"{SIDE + 1} px"}
    nodes = {"ndvi": {"direct": {"imagery": "s", "value": "(nir - red) / (nir + red)"}}}
    read_afresh(*prepare(folder, places(1, SIZE), {"s": entry}, nodes))  # so that neither is timed importing
    if peer := find_spec("odc") and find_spec("odc.stac"):
        with_odc(url, places(1, SIZE), 1024)
    for count, side in ((30, SIZE), (100, SIZE), (100, CORNER)):
        table = places(count, side)
        plan, sample = prepare(folder, table, {"s": entry}, nodes)
        name, ours = f"{count} patches over {side} px, {DATES} dates", partial(with_studyspec, plan, sample)
        if not peer:
            yield Case(name, ours)
            continue
        for whole in (0, 256, 1024):
            yield Case(
                name,
                ours,
                f"odc-stac, Dask chunks of {whole} px" if whole else "odc-stac, a load for each patch",
                partial(with_odc, url, table, whole),
                lambda ours, theirs: np.testing.assert_allclose(ours, theirs, rtol=1e-4),
                target=2,
            )


if __name__ == "__main__":
    print_table(cases())
