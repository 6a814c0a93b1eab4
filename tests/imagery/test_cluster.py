"""The imagery stage on a real Dask cluster of two worker processes."""

import os
import shutil
import signal
import socket
from contextlib import contextmanager

import numpy as np
import onnx
import pandas as pd
import pytest
import xarray as xr
from pyproj import Transformer

from studyspec import progress
from studyspec.errors import StudyspecError
from studyspec.imagery.execution import workers
from studyspec.imagery.pixels import chunks
from tests.imagery.engine_stand_in import Engine
from tests.imagery.rasters import MOSAIKS, UTM, centres, direct, noise, read, refusal, write
from tests.imagery.stand_in import standing_in

distributed = pytest.importorskip("distributed")
TABLE = centres(*np.random.default_rng(0).integers(0, 600, (200, 2)))
NODES = {"v": direct("b1 - b2"), "f": MOSAIKS}
HECTARES = {"v": direct("b1 > limit", "area", min_patch={"area": "1 ha", "of": "b2 > 100"})}


def test_a_cluster_gives_identical_results_also_when_a_worker_is_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDYSPEC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(chunks, "CHUNK_PIXELS", 8 * 16 * 16)
    for day in (1, 2):
        path = write(tmp_path / f"2010-01-0{day}.tif", noise(2, 600, 600, seed=day), tiled=True)

    def run(scheduler=None):
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        result = read(tmp_path, TABLE, {"patch": "16 px"}, NODES, scheduler)
        return np.column_stack([result.values["v"], result.features["f"]])

    expected = run()
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        distributed.LocalCluster(**options, silence_logs=50) as cluster,
        distributed.Client(cluster) as client,
    ):
        np.testing.assert_array_equal(run(cluster.scheduler_address), expected)
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert sum(done.values()) == 25 and min(done.values()) > 0
        limits = TABLE.assign(limit=np.arange(len(TABLE)) % 7 * 30)
        there = read(tmp_path, limits, {"patch": "16 px"}, HECTARES, cluster.scheduler_address).values["v"]
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == 50
        shutil.rmtree(tmp_path / "cache")
        np.testing.assert_array_equal(there, read(tmp_path, limits, {"patch": "16 px"}, HECTARES).values["v"])
        victims = list(client.run(os.getpid).values())[:1]

        @contextmanager
        def killing(description, total):
            yield lambda done: victims and os.kill(victims.pop(), signal.SIGKILL)

        with progress.listening(killing):
            np.testing.assert_array_equal(run(cluster.scheduler_address), expected)
        assert not victims

        path.write_bytes(path.read_bytes()[:500_000])
        finding = refusal(tmp_path, TABLE, {}, {"v": direct("b1")}, cluster.scheduler_address)
        assert "`2010-01-02.tif` cannot be read" in finding.message


def test_cubes_chips_models_and_archives_give_the_same_on_a_cluster(tmp_path, provider, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_PIXELS", 4 * 128)
    table, images = centres(*[(3 * i + 4, 30 - i) for i in range(10)], id=range(10)), noise(10, 3, 40, 40)
    for number, image in enumerate(images):
        write(tmp_path / f"{number}.tif", image)
    np.savez(tmp_path / "all.npz", chips=images, id=np.arange(10)[::-1])
    x, y = centres((0, 0), (39, 39)).to_numpy().T
    lon, lat = Transformer.from_crs(UTM, 4326, always_xy=True).transform(x, y)
    axes = {
        "time": pd.date_range("2020", periods=3),
        "lat": np.linspace(*lat, 40),
        "lon": np.linspace(*lon, 40),
    }
    cube = xr.Dataset({"t": (list(axes), images[0] / 2)}, axes)
    cube.to_netcdf(tmp_path / "a.nc")
    cube.to_zarr(tmp_path / "a.zarr", zarr_format=2)
    graph = "(float[n, c, h, w] image) => (float[n, c, h, w] y) { y = Identity(image) }"
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> a {graph}'), tmp_path / "a.onnx"
    )
    write(provider.folder / "a.tif", images[1])
    with standing_in(tmp_path) as mirror:
        mirror.fault = engine = Engine()
        engine.add("A/B", {"b": images[2, 0]})
        cases = [{"scenes": {"chips": "{id}.tif"}}, {"scenes": {"chips": "all.npz", "by": "id"}}]
        others = ["a.nc", "a.zarr", cube, f"{provider.url}/a.tif"]
        others.append({"archive": "earth-engine", "collection": "A/B", "endpoint": mirror.url})
        cases += [{"scenes": scenes, "patch": "5 px"} for scenes in others]
        nodes = {
            "f": {"indirect": {"imagery": "s", "encoder": {"onnx": {"model": "a.onnx"}}}},
            "v": {
                "direct": {
                    "imagery": "s",
                    "onnx": {"model": "a.onnx", "gives": "logits", "class": 0, "mean": 60},
                }
            },
        }

        def run(entry, scheduler=None):
            shutil.rmtree(tmp_path / "studyspec_cache", ignore_errors=True)
            result = read(tmp_path, table, entry, nodes, scheduler)
            return np.column_stack([result.values["v"], result.features["f"]])

        options = {
            "n_workers": 1,
            "threads_per_worker": 2,
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
        }
        with distributed.LocalCluster(**options, silence_logs=50) as cluster:
            for entry in cases:
                there = run(entry, cluster.scheduler_address)
                assert np.isfinite(there).all() and there.std(axis=0).all()
                np.testing.assert_array_equal(there, run(entry))


def test_a_scheduler_that_does_not_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    write(tmp_path / "a.tif", noise(20, 20, seed=77))
    with socket.socket() as reserved, pytest.raises(StudyspecError, match="Cannot reach the Dask scheduler"):
        reserved.bind(("127.0.0.1", 0))
        read(tmp_path, centres((1, 1)), scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
