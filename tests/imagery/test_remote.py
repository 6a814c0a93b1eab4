"""STAC searches and rasters over HTTP, against a loopback server."""

import logging
from itertools import count
from threading import Barrier

import numpy as np
import pytest
from rasterio.transform import Affine

from studyspec.errors import StudyspecError
from studyspec.imagery.execution.selection import search_boxes
from studyspec.imagery.read import find_downloads, read_imagery
from studyspec.imagery.sources import remote
from tests.imagery.loopback import serving
from tests.imagery.rasters import GRID, centres, direct, noise, prepare, read, refusal, values, write

TABLE = centres((10, 10), (700, 700))


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "RETRY_DELAY", 0.001)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1")
    with serving(tmp_path / "served") as server:
        yield server


@pytest.fixture
def cog(server):
    """The entry for one large tiled raster, and the values of TABLE in it."""
    write(server.folder / "a.tif", image := noise(1024, 1024), tiled=True)
    return {"scenes": f"{server.url}/a.tif"}, [image[10, 10], image[700, 700]]


@pytest.fixture
def catalogue(server):
    for day in range(1, 6):
        write(server.folder / f"{day}.tif", np.full((20, 20), day, "uint16"))
        asset = {"href": f"{server.url}/{day}.tif", "raster:bands": [{"scale": 10}]}
        facts = {"datetime": f"2010-01-0{day}T08:00:00Z", "eo:cloud_cover": 10 * day}
        server.items.append(
            {"type": "Feature", "id": f"s{day}", "properties": facts, "assets": {"red": asset}}
        )
    search = {"stac": server.url, "collection": "simulated"}
    return {"scenes": search, "composite": "mean", "window": {"start": 2010, "end": 2010}}


def test_a_search_follows_every_page_and_is_recorded(tmp_path, server, catalogue):
    result = read(tmp_path, TABLE[:1], catalogue)
    assert result.values["v"][0] == 30
    assert [scene["name"] for scene in result.coverage["s"].scenes] == ["s1", "s2", "s3", "s4", "s5"]
    queries = [query for method, _, query in server.requests if method == "POST"]
    assert len(queries) == 3
    assert queries[0]["datetime"] == "2010-01-01T00:00:00Z/2010-12-31T23:59:59Z"
    assert (queries[0]["collections"], queries[0]["bbox"]) == (["simulated"], [32.8, 1.0, 32.9, 1.1])
    catalogue["scenes"]["max_cloud"] = 20
    assert values(tmp_path, TABLE[:1], catalogue)[0] == 15


def test_dates_are_fetched_side_by_side_even_on_one_core(tmp_path, server, monkeypatch):
    monkeypatch.setenv("STUDYSPEC_THREADS", "1")
    image, together, waiting = noise(1024, 1024), Barrier(4, timeout=30), set()
    for year in range(2010, 2014):
        write(server.folder / f"{year}.tif", image, tiled=True)

    def wait_for_the_others(path, start):
        if start > 500_000 and path not in waiting:
            waiting.add(path)
            together.wait()

    server.fault = wait_for_the_others
    entry = {"scenes": [f"{server.url}/{year}.tif" for year in range(2010, 2014)]}
    assert values(tmp_path, TABLE[1:], entry) == image[700, 700]
    assert len(waiting) == 4 and not together.broken


def test_a_page_that_fails_is_retried_and_is_never_skipped(tmp_path, server, catalogue):
    tries = count()
    server.fault = lambda path, start: 503 if start == 2 and next(tries) < 2 else None
    assert values(tmp_path, TABLE[:1], catalogue)[0] == 30
    for status in (500, 404):
        server.fault = lambda path, start, status=status: status if start == 2 else None
        with pytest.raises(StudyspecError, match=r"search of .* failed"):
            read(tmp_path, TABLE[:1], catalogue)


def test_an_empty_search_and_a_missing_asset_are_errors(tmp_path, server, catalogue):
    (server.folder / "3.tif").unlink()
    with pytest.raises(StudyspecError, match=r"Cannot read .*3\.tif"):
        read(tmp_path, TABLE[:1], catalogue)
    server.items.clear()
    assert "no scene was found" in refusal(tmp_path, TABLE, catalogue).message


def test_a_catalogue_cannot_name_a_local_file(tmp_path, server, catalogue):
    server.items[0]["assets"]["red"]["href"] = (server.folder / "1.tif").as_uri()
    assert "there is no file" in refusal(tmp_path, TABLE[:1], catalogue).message


def test_only_the_blocks_that_are_needed_are_fetched_and_only_once(tmp_path, server, cog):
    def blocks():
        return [start for method, _, start in server.requests if method == "GET" and start]

    assert values(tmp_path, TABLE, cog[0]).tolist() == cog[1]
    assert 1 <= len(blocks()) <= 4
    server.requests.clear()
    assert values(tmp_path, TABLE, cog[0]).tolist() == cog[1] and not blocks()
    write(server.folder / "a.tif", np.full((1024, 1024), 7, "uint16"), tiled=True)
    assert values(tmp_path, TABLE, cog[0]).tolist() == [7, 7]


@pytest.mark.parametrize("fault", [503, 429, "cut"])
def test_a_passing_fault_is_retried(tmp_path, server, cog, fault):
    tries = count()
    server.fault = lambda path, start: fault if start > 500_000 and next(tries) < 2 else None
    assert values(tmp_path, TABLE, cog[0]).tolist() == cog[1]


@pytest.mark.parametrize("fault", [500, 403, 404, "cut"])
def test_a_failed_read_is_an_error_and_never_a_hole(tmp_path, server, cog, fault):
    server.fault = lambda path, start: fault if start > 500_000 else None
    with pytest.raises(StudyspecError, match="Cannot read"):
        read(tmp_path, TABLE, cog[0])
    server.fault = lambda path, start: None
    assert values(tmp_path, TABLE, cog[0]).tolist() == cog[1]


@pytest.fixture
def no_logging():
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


@pytest.mark.usefixtures("no_logging")  # GDAL only logs these failures
def test_a_failed_read_of_the_header_or_of_the_index_of_blocks_is_an_error(tmp_path, server, monkeypatch):
    path = write(
        server.folder / "a.tif", image := noise(2048, 2048), tiled=True, blockxsize=16, blockysize=16
    )
    entry, failures = {"scenes": f"{server.url}/{path.name}"}, 0
    for chunk in range(1, 8):
        monkeypatch.setenv("STUDYSPEC_CACHE", str(tmp_path / str(chunk)))
        server.fault = lambda path, start, chunk=chunk: 403 if start // 2**14 == chunk else None
        try:
            assert values(tmp_path, centres((1500, 1500)), entry)[0] == image[1500, 1500]
        except StudyspecError as error:
            assert "Cannot read" in str(error)
            failures += 1
    assert failures >= 2


def test_a_vrt_in_disguise_fetches_nothing(tmp_path, server, cog):
    source = f"<SimpleSource><SourceFilename>/vsicurl/{server.url}/a.tif</SourceFilename></SimpleSource>"
    band = f'<VRTRasterBand dataType="Byte" band="1">{source}</VRTRasterBand>'
    vrt = f'<VRTDataset rasterXSize="20" rasterYSize="20">{band}</VRTDataset>'
    (tmp_path / "a.tif").write_text(vrt)
    assert "cannot be read" in refusal(tmp_path, TABLE).message
    write(tmp_path / "a.tif", noise(20, 20))
    (tmp_path / "a.tif.msk").write_text(vrt)
    assert "cannot be read" in refusal(tmp_path, TABLE).message
    assert not server.requests


def test_search_boxes_split_at_180():
    boxes = search_boxes(np.array([[179.99, -17.05]]), np.array([[0.03, 0.03]]))
    assert boxes == [[179.9, -17.1, 180, -17], [-180, -17.1, -179.9, -17]]


def test_all_that_overlaid_weights_need_is_fetched_ahead(tmp_path, server):
    people = noise(2048, 2048)
    write(server.folder / "people.tif", people, Affine(30, 0, GRID.c - 10, 0, -30, GRID.f), tiled=True)
    write(tmp_path / "a.tif", np.ones((8, 8)), Affine(7680, 0, GRID.c, 0, -7680, GRID.f))
    others = {"people": {"scenes": f"{server.url}/people.tif"}}
    nodes = {"v": direct(reduce="sum", weights="people")}
    plan, sample = prepare(tmp_path, centres((255.5, 255.5)), {"patch": "600 m"}, nodes, others=others)
    download = find_downloads(plan, sample)["s"]
    assert 0 < download.size < people.nbytes / 4
    download.fetch("s")
    server.requests.clear()
    found = read_imagery(plan, sample, ["v"]).values["v"][0]
    assert found == pytest.approx((people[246:266, 246:267] @ np.r_[2 / 3, [1] * 19, 1 / 3]).sum(), rel=1e-3)
    assert (
        not find_downloads(plan, sample)["s"].size and len(server.requests) <= 2
    )  # each asks for the header
