"""What simulated files say of their own values and grid, in tags, bounds and sidecars, is heeded."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

from tests.imagery.loopback import serving
from tests.imagery.rasters import centres, direct, refusal, shifted, values, write

MIDDLE, PATCH = centres((1, 1)), {"patch": "3 px"}
ROWS, CHIPS = pd.DataFrame({"id": [0, 1]}), {"scenes": {"chips": "{id}.tif"}}
LST = {"scale_factor": "0.02", "add_offset": "0.0"}
SHIFTED = {"scale_factor": "0.1", "add_offset": "5"}


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("STUDYSPEC_CACHE", str(tmp_path / "cache"))


def tagged(path, level, dtype, tags, band=0, hole=None):
    stored = np.full((3, 3), level, dtype)
    stored[0, 0] = level if hole is None else hole
    with rasterio.open(write(path, stored), "r+") as file:
        file.update_tags(band, **tags)


@pytest.mark.parametrize("band", [0, 1])
@pytest.mark.parametrize(
    ("name", "level", "dtype", "tags", "entry", "expected"),
    [
        ("a", 15000, "uint16", LST, {}, 300),
        ("a", 15000, "uint16", LST, {"scale": 0.02}, 300),
        ("a", 15000, "uint16", LST, {"scale": 1}, 15000),
        ("a", 15000, "uint16", LST, {"offset": -273}, 27),
        ("a", 200, "int16", SHIFTED, {}, 25),
        ("MOD04", 200, "int16", SHIFTED, {"offset": -0.5}, 19.5),
        ("MOD13Q1", 5000, "int16", {"scale_factor": "10000"}, {}, 0.5),
        ("a", 15000, "float32", LST | {"valid_range": "7500, 65535"}, {}, 300),
        ("a", 0.5, "float32", {"scale_factor": "0.0001", "valid_range": "-2000, 10000"}, {}, 0.5),
        ("a", 25, "float32", SHIFTED, {"scale": 1, "offset": 0}, 25),
    ],
)
def test_scale_tags(tmp_path, band, name, level, dtype, tags, entry, expected):
    tagged(tmp_path / f"{name}.tif", level, dtype, tags | {"_FillValue": "7777"}, band, hole=7777)
    assert values(tmp_path, MIDDLE, PATCH | entry) == pytest.approx([expected])


@pytest.mark.parametrize(
    ("name", "dtype", "tags", "entry", "key"),
    [
        ("a", "float32", LST, {}, "`scale: 1`"),
        ("a", "int16", {"scale_factor": "10000"}, {}, "`scale: 0.0001`"),
        ("MOD04", "int16", SHIFTED, {}, "`offset: -0.5`"),
        ("a", "int16", SHIFTED | {"calibrated_nt": "5"}, {}, "`offset: -0.5`"),
        ("a", "int16", SHIFTED, {"scale": 1}, "`offset`"),
    ],
)
def test_tags_in_doubt_ask_for_a_key(tmp_path, name, dtype, tags, entry, key):
    tagged(tmp_path / f"{name}.tif", 300, dtype, tags)
    assert key in refusal(tmp_path, MIDDLE, entry).hint


@pytest.mark.parametrize("value", ["b1 * 0.02", "0.02 * b1 - 273", "b1 / 50"])
def test_a_value_that_applies_the_tags_factor_again_is_refused(tmp_path, value):
    tagged(tmp_path / "a.tif", 15000, "uint16", LST)
    assert "already has" in refusal(tmp_path, MIDDLE, None, {"v": direct(value)}).message
    assert values(tmp_path, MIDDLE, {"scale": 1}, value)[0] in (pytest.approx(300), pytest.approx(27))
    assert values(tmp_path, MIDDLE, None, "b1 * 0.5") == pytest.approx([150])


def test_a_scale_that_is_also_a_tag_applies_once(tmp_path):
    with rasterio.open(
        write(tmp_path / "a.tif", np.full((3, 3), 15000, "uint16"), scales=[0.02]), "r+"
    ) as file:
        file.update_tags(**LST)
    assert values(tmp_path, MIDDLE) == pytest.approx([300])


@pytest.mark.parametrize("rescaled", ["", "<ScaleRatio>0.02</ScaleRatio>"])
def test_a_vrt_has_the_tags_of_its_source(tmp_path, rescaled):
    tagged(tmp_path / "a.tif", 15000, "uint16", LST)
    (tmp_path / "a.vrt").write_text(
        '<VRTDataset rasterXSize="3" rasterYSize="3"><SRS>EPSG:32636</SRS>'
        '<GeoTransform>480000,30,0,120000,0,-30</GeoTransform><VRTRasterBand dataType="UInt16" band="1">'
        f"<ComplexSource><SourceFilename>a.tif</SourceFilename><SourceBand>1</SourceBand>{rescaled}"
        "</ComplexSource></VRTRasterBand></VRTDataset>"
    )
    assert values(tmp_path, MIDDLE, {"scenes": "a.vrt"}) == pytest.approx([300])


def auxiliary(path, band="", whole=""):
    text = f'<PAMDataset>{whole}<PAMRasterBand band="1">{band}</PAMRasterBand></PAMDataset>'
    path.with_name(f"{path.name}.aux.xml").write_text(text)


def test_chips_heed_tags_and_sidecars(tmp_path):
    paths = [tmp_path / f"{number}.tif" for number in ROWS["id"]]
    for path, level in zip(paths, (100, 200), strict=True):
        tagged(path, level, "int16", SHIFTED | {"_FillValue": "7"}, hole=7)
    assert values(tmp_path, ROWS, CHIPS) == pytest.approx([15, 25])
    for path in paths:
        auxiliary(path, "<NoDataValue>7</NoDataValue><Scale>0.5</Scale><Offset>1</Offset>")
    assert values(tmp_path, ROWS, CHIPS) == pytest.approx([51, 101])
    auxiliary(paths[1], "<NoDataValue>7</NoDataValue><Scale>0.2</Scale><Offset>1</Offset>")
    assert "differ in their scales" in refusal(tmp_path, ROWS, CHIPS).message
    auxiliary(paths[1], "<Scale>")
    assert "`1.tif` cannot be read" in refusal(tmp_path, ROWS, CHIPS).message


def test_a_mask_beside_a_chip(tmp_path):
    for number in ROWS["id"]:
        write(tmp_path / f"{number}.tif", np.array([[1, 3], [5, 7]], "int16"))
    assert values(tmp_path, ROWS, CHIPS).tolist() == [4, 4]
    write(tmp_path / "1.tif.msk", np.array([[255, 255], [0, 0]], "uint8"))
    assert values(tmp_path, ROWS, CHIPS).tolist() == [4, 2]


@pytest.mark.parametrize("sidecar", ["aux.xml", "ovr"])
@pytest.mark.parametrize(("table", "entry"), [(ROWS[:1], CHIPS), (MIDDLE, {})])
def test_a_sidecar_makes_no_request(tmp_path, monkeypatch, table, entry, sidecar):
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "2")
    path = write(tmp_path / "0.tif", np.full((3, 3), 4, "int16"))
    with serving(tmp_path) as server:
        address = f"/vsicurl/{server.url}/other.tif"
        if sidecar == "ovr":
            (tmp_path / "0.tif.ovr").write_text(
                '<VRTDataset rasterXSize="1" rasterYSize="1"><VRTRasterBand dataType="Int16" band="1" '
                f'subClass="VRTRawRasterBand"><SourceFilename>{address}</SourceFilename></VRTRasterBand></VRTDataset>'
            )
        else:
            auxiliary(
                path,
                whole=f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{address}</MDI></Metadata>',
            )
        assert values(tmp_path, table, entry).tolist() == [4]
    assert not server.requests


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_collar_of_zeros_gives_way(tmp_path, names):
    whole = np.arange(10, dtype="float32")[None].repeat(3, axis=0)
    whole[:, 4] = 0
    west, east = whole[:, :8].copy(), whole[:, 2:].copy()
    west[:, 5:], east[:, :3] = 0, 0
    write(tmp_path / f"{names[0]}.tif", west)
    write(tmp_path / f"{names[1]}.tif", east, shifted(0, 2))
    assert values(tmp_path, centres(*((1, column) for column in range(10)))).tolist() == whole[1].tolist()


def bounded(folder, lon, lat, lon_edges, lat_edges):
    array = np.arange(len(lat) * len(lon), dtype=float).reshape(len(lat), -1)
    edges = {"lon_bnds": (("lon", "n"), lon_edges), "lat_bnds": (("lat", "n"), lat_edges)}
    axes = {name: (name, own, {"bounds": f"{name}_bnds"}) for name, own in (("lon", lon), ("lat", lat))}
    xr.Dataset({"v": (("lat", "lon"), array), **edges}, axes).to_netcdf(folder / "a.nc")


@pytest.mark.parametrize("place", [0, 0.5, 1])
def test_bounds_place_the_cells(tmp_path, place):
    west, south = np.arange(-2.0, 2), np.arange(3.0)
    bounded(
        tmp_path, (west + place) % 360, south + place, np.c_[west, west + 1] % 360, np.c_[south, south + 1]
    )
    table = pd.DataFrame({"x": [-0.9, -0.1, 1.9], "y": [1.1, 1.9, 0.1]})
    assert values(tmp_path, table, {"scenes": "a.nc"}, crs="EPSG:4326").tolist() == [5, 5, 3]


def test_bounds_cut_at_the_poles_and_stale_bounds(tmp_path):
    lon, lat = np.arange(0.0, 360, 45), np.arange(-90.0, 91, 45)
    around, table = np.array([-22.5, 22.5]), pd.DataFrame({"x": [22.0], "y": [-22.0]})
    bounded(tmp_path, lon, lat, lon[:, None] + around, (lat[:, None] + around).clip(-90, 90))
    assert values(tmp_path, table, {"scenes": "a.nc"}, crs="EPSG:4326").tolist() == [16]
    bounded(tmp_path, lon, lat, lon[:, None] + around + 90, lat[:, None] + around)
    assert "outside its bounds" in refusal(tmp_path, table, {"scenes": "a.nc"}, crs="EPSG:4326").message


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (("t_20100101T0000", "t_20100101T0600"), "NetCDF"),
        (("MOD11A1_A2010001", "MYD11A1_A2010001"), "satellites"),
    ],
)
def test_two_files_of_one_day(tmp_path, names, words):
    for level, name in enumerate(names, 1):
        write(tmp_path / f"{name}.tif", np.full((3, 3), level, "int16"))
    found = refusal(tmp_path, MIDDLE, {"composite": "max"})
    assert "2010-01-01" in found.message and words in found.hint
    assert values(tmp_path, MIDDLE, {"composite": "max", "dates": "none"}).tolist() == [2]


@pytest.mark.parametrize(("step", "years"), [(8, [2011]), (10, [2010, 2011])])
def test_a_series_that_restarts_ends_with_its_year(tmp_path, step, years):
    for year in years:
        for day in range(0, 365, step):
            name = f"et_{date(year, 1, 1) + timedelta(day)}.tif"
            write(tmp_path / name, np.full((3, 3), min(step, 365 - day), "int16"))
    window = {"start": years[0], "end": 2011}
    assert values(tmp_path, MIDDLE, {"composite": "sum", "window": window}).tolist() == [365 * len(years)]
