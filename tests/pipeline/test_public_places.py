"""Public polygons are mapped and written to `units.gpkg`; other places are not."""

import zipfile

import geopandas as gpd
import numpy as np
import pytest
import shapely

import studyspec as ss
from studyspec.pipeline.replication.package import package
from studyspec.spec.yaml_file import write_yaml

PUBLIC = {"plots.gpkg": {"restricted": False}}


def run(folder, data, sources, points=False):
    rng, (x, y) = np.random.default_rng(0), np.indices((8, 8)).reshape(2, -1) / 100
    shapes = shapely.points(x + 0.005, y + 0.5) if points else shapely.box(x, y, x + 0.01, y + 0.01)
    columns = {"plot": np.arange(64), "d": rng.integers(2, size=64), "z": rng.normal(size=64)}
    gpd.GeoDataFrame(columns, geometry=shapes, crs=4326).to_file(folder / "plots.gpkg")
    gpd.GeoDataFrame({"since": [2002]}, geometry=[shapely.box(0, 0, 0.04, 1)], crs=4326).to_file(
        folder / "park.gpkg"
    )
    study = {
        "studyspec": 1,
        "name": "plots",
        "data": data,
        "sources": sources,
        "nodes": {"park": {"vector": {"table": "park.gpkg", "date": "since"}}},
        "analyses": {"main": {"formula": "z ~ park", "dependence": "independent"}},
    }
    (folder / "study.yaml").write_text(write_yaml(study), encoding="utf-8")
    assert list(ss.run(folder / "study.yaml", out=folder / "results")) == ["main"]
    return (folder / "results" / "report.html").read_text(encoding="utf-8")


def test_a_grids_panel_has_one_polygon_for_each_cell(tmp_path):
    grid = {"area": [0, 0, 0.08, 0.08], "cell": "1 km", "years": [2001, 2004]}
    report = run(tmp_path, {"grid": grid, "derive": {"z": "sin(cell * year)"}}, {})
    cells = gpd.read_file(tmp_path / "results" / "units.gpkg")
    assert cells["cell"].is_unique and (cells["main_rows"] == 4).all() and "°E" in report
    np.testing.assert_array_equal(cells["park"], 0.75 * (cells.centroid.to_crs(4326).x < 0.04))
    assert ss.verify(tmp_path / "results").differences == []


@pytest.mark.parametrize(
    ("sources", "points", "public"),
    [
        (PUBLIC, False, True),
        ({}, False, False),
        (PUBLIC, True, False),
        (PUBLIC | {"park.gpkg": {"restricted": True}}, False, False),
    ],
)
def test_only_polygons_that_may_be_shared_are_mapped(tmp_path, sources, points, public):
    report = run(tmp_path, {"table": "plots.gpkg", "unit": "plot"}, sources, points)
    assert (tmp_path / "results" / "units.gpkg").exists() == ("°E" in report) == public


def test_a_restriction_after_the_run_keeps_the_maps_out_of_a_package(tmp_path):
    assert "data:image/png" in run(tmp_path, {"table": "plots.gpkg", "unit": "plot"}, PUBLIC)
    study = tmp_path / "study.yaml"
    study.write_text(study.read_text().replace("restricted: false", "restricted: true"))
    made = package(tmp_path / "results", tmp_path / "out.zip")
    assert "results/units.gpkg" not in made.files
    with zipfile.ZipFile(made.path) as archive:
        assert b"data:image/png" not in archive.read("results/report.html")
