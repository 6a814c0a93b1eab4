"""Yearly forest loss in cells of 1 km, from simulated layers in Hansen's layout. One thread each, unless said.

`python -m benchmarks.forest DEGREES` instead runs a square of that side over 24 years, from its two files to a
matched DiD and the report; 10 is a whole tile.
"""

import json
import resource
import sys
import time
from functools import partial

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from exactextract import exact_extract
from rasterio.transform import Affine
from scipy.ndimage import gaussian_filter

import studyspec as ss
from benchmarks.harness import Case, print_table
from benchmarks.scenes import empty_cache, prepare, read_afresh, scratch, three_ways

PIXEL, MOTIF = 0.00025, 1000
IMAGERY = {"gfc": {"scenes": "*.tif", "sensor": "hansen-gfc"}}
FOREST = "treecover2000 >= 30"


def write_layers(folder, degrees):
    """Forest in blocks with ragged edges, and small clearings on a tenth of the ground, in strips of one row."""
    rng, size = np.random.default_rng(0), round(degrees / PIXEL)

    def field(reach):
        smooth = gaussian_filter(rng.normal(size=(MOTIF, MOTIF)), reach, mode="wrap")
        return smooth / smooth.std()

    years = rng.integers(1, 25, (MOTIF // 4, MOTIF // 4)).repeat(4, axis=0).repeat(4, axis=1)
    layers = {
        "treecover2000": (60 + 70 * field(20) + 15 * field(1)).clip(0, 100),
        "lossyear": years * (field(2) > 1.28),
    }
    layout = {"driver": "GTiff", "width": size, "height": size, "count": 1, "dtype": "uint8", "crs": 4326}
    layout |= {"transform": Affine(PIXEL, 0, 20, 0, -PIXEL, 10), "compress": "lzw", "blockysize": 1}
    for name, motif in layers.items():
        rows = np.tile(motif.astype("uint8"), -(-size // MOTIF))[:, :size]
        with rasterio.open(folder / f"Hansen_GFC-2024-v1.12_{name}_10N_020E.tif", "w", **layout) as file:
            for top in range(0, size, MOTIF):
                file.write(rows[: size - top], 1, window=((top, min(top + MOTIF, size)), (0, size)))


def grid(degrees, last_year):
    area = [20.01, 10.01 - degrees, 19.99 + degrees, 9.99]
    return {"area": area, "cell": "1 km", "years": [2001, last_year]}


def direct(value, reduce="area", **keys):
    return {"direct": {"imagery": "gfc", "value": value, "reduce": reduce, **keys}}


def cases():
    write_layers(folder := scratch(), 1.5)
    plan, sample = prepare(
        folder, None, IMAGERY, {"lost": direct("lossyear == year - 2000", "mean")}, grid=grid(1.5, 2020)
    )
    cells = gpd.GeoDataFrame(geometry=sample.places.polygons[::20], crs=sample.places.crs)

    def peer():
        (layer,) = folder.glob("*lossyear*")
        found = exact_extract(layer, cells.to_crs(4326), ["unique", "frac"], strategy="raster-sequential")
        shares = np.zeros((len(cells), 25))
        for row, feature in zip(shares, found, strict=True):
            row[feature["properties"]["unique"]] = feature["properties"]["frac"]
        return shares[:, 1:21].reshape(-1, 1)

    case = Case(
        f"Yearly loss in {len(cells):,} cells over 20 years, from 6,000² pixels",
        partial(read_afresh, plan, sample),
        "exactextract",
        peer,
        lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=1e-5),
        5,
    )
    yield from three_ways(case)


def write_parks(folder, degrees):
    """Round parks on a seventh of the ground, founded in six different years. They change nothing."""
    rng = np.random.default_rng(1)
    x, y = np.indices((int(degrees / 0.5),) * 2).reshape(2, -1) * 0.5 + 0.25
    centres = shapely.points(np.column_stack([20 + x, 10 - y]) + rng.uniform(-0.1, 0.1, (len(x), 2)))
    shapes = shapely.buffer(centres, rng.uniform(0.08, 0.13, len(x)))
    years = {"status_year": rng.permutation(np.resize(range(2008, 2020, 2), len(x)))}
    gpd.GeoDataFrame(years, geometry=shapes, crs=4326).to_file(folder / "parks.gpkg")


def whole_square(folder, degrees):
    study = {
        "studyspec": 1,
        "name": "tile",
        "data": {"grid": grid(degrees, 2024), "derive": {"rate": "lost / standing"}},
        "imagery": IMAGERY,
        "nodes": {
            "lost": direct(f"{FOREST} & lossyear == year - 2000"),
            "standing": direct(f"{FOREST} & (lossyear == 0 | lossyear >= year - 2000)"),
            "forest2000": direct(FOREST, min_patch="1 ha"),
            "protected": {"vector": {"table": "parks.gpkg", "date": "status_year"}},
        },
        "analyses": {
            "matched": {
                "formula": "lost ~ protected + forest2000",
                "strategy": "did",
                "matching": {"by": "distance", "neighbours": 2},
                "total": True,
            }
        },
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    start, busy = time.perf_counter(), time.process_time()
    with empty_cache():
        result = ss.run(folder / "study.yaml")
        result.save(folder / "results")
    found = result["matched"]
    print(
        f"{result.to_dict()['sample']['rows']:,} rows, an effect of {found.estimate:.6g} ± {found.std_error:.6g} ha: "
        f"{time.perf_counter() - start:.1f} s, {time.process_time() - busy:.1f} s of CPU, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        write_layers(folder := scratch(), float(sys.argv[1]))
        write_parks(folder, float(sys.argv[1]))
        whole_square(folder, float(sys.argv[1]))
    else:
        print_table(cases())
