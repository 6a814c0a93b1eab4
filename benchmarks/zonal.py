"""Population-weighted means of 64 bands over 1,000 polygons, beside exactextract. One thread each, unless said."""

from functools import partial

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from exactextract import exact_extract

from benchmarks.harness import Case, print_table
from benchmarks.scenes import GRID, UTM, prepare, read_afresh, scratch, three_ways

SIZE, BANDS, POLYGONS = 3000, 64, 1000


def cases():
    folder, rng = scratch(), np.random.default_rng(0)
    layout = {"driver": "GTiff", "width": SIZE, "height": SIZE, "crs": UTM, "transform": GRID, "tiled": True}
    layout |= {"compress": "deflate", "zlevel": 1, "interleave": "band"}
    with rasterio.open(folder / "bands.tif", "w", count=BANDS, dtype="int8", **layout) as file:
        file.write(rng.integers(-40, 40, (BANDS, SIZE, SIZE), "int8"))
    with rasterio.open(folder / "people.tif", "w", count=1, dtype="float32", **layout) as file:
        file.write(rng.lognormal(size=(1, SIZE, SIZE)).astype("float32"))
        frame = shapely.box(*file.bounds)
    seeds = shapely.multipoints(rng.uniform(frame.bounds[:2], frame.bounds[2:], (POLYGONS, 2)))
    cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=frame)), frame)
    table = gpd.GeoDataFrame(geometry=cells, crs=UTM)
    imagery = {"s": {"scenes": "bands.tif"}, "people": {"scenes": "people.tif"}}
    nodes = {
        f"b{band:02}_mean": {"direct": {"imagery": "s", "value": f"b{band}", "weights": "people"}}
        for band in range(1, BANDS + 1)
    }
    plan, sample = prepare(folder, table, imagery, nodes)

    def peer():
        # Its default strategy, feature by feature, is slower here.
        options = {"weights": folder / "people.tif", "strategy": "raster-sequential", "output": "pandas"}
        return exact_extract(folder / "bands.tif", table, "weighted_mean", **options).to_numpy()

    case = Case(
        "Weighted zonal means: 3000² pixels, 64 bands, 1,000 polygons",
        partial(read_afresh, plan, sample),
        "exactextract",
        peer,
        lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=1e-5),
        3,
    )
    yield from three_ways(case)


if __name__ == "__main__":
    print_table(cases())
