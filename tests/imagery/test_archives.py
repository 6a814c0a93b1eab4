"""Named archives, against a stand-in that serves simulated files under the providers' names."""

from itertools import count
from threading import Barrier

import numpy as np
import pandas as pd
import pytest
from rasterio.transform import Affine

from studyspec.errors import StudyError, StudyspecError
from studyspec.imagery.archives import planetary_computer
from studyspec.imagery.archives.patterns import tile_names
from studyspec.imagery.sources import remote
from studyspec.imagery.sources.remote_files import bytes_of, forget_pieces, open_remote, remote_folder
from studyspec.spec.archives import archives
from studyspec.spec.imagery import Imagery
from studyspec.spec.validation import validate
from tests.imagery.rasters import centres, direct, noise, read, refusal, values, write
from tests.imagery.stand_in import standing_in

WGS84 = "EPSG:4326"
HANSEN = "GFC-2023-v1.11/Hansen_GFC-2023-v1.11_{}_{}.tif"
LOGIN = b"<!DOCTYPE html><html><body>Sign in</body></html>"


def points(*places, **columns):
    return pd.DataFrame(places, columns=["x", "y"]).assign(**columns)


def tile(provider, name, value, west, north, degrees=10, dtype="uint8", **options):
    image = np.full((20, 20), value, dtype) if np.isscalar(value) else value
    grid = Affine(degrees / image.shape[-1], 0, west, 0, -degrees / image.shape[-1], north)
    return write(provider.folder / name, image, grid, WGS84, **options)


def entry(provider, archive, version=None, scenes=(), **keys):
    return {
        "scenes": {"archive": archive, "version": version, "endpoint": provider.url, **dict(scenes)},
        **keys,
    }


def hansen(provider, name, cover, west, north, **options):
    for layer, value in {"treecover2000": cover, "lossyear": 0, "datamask": 1}.items():
        value = value if np.isscalar(cover) or not np.isscalar(value) else np.full_like(cover, value)
        tile(provider, HANSEN.format(layer, name), value, west, north, **options)
    return entry(provider, "hansen-gfc", "2023-v1.11")


@pytest.mark.parametrize(
    ("archive", "box", "names"),
    [
        ("hansen-gfc", [-0.1, -0.1, 0.1, 0.1], ["00N_010W", "00N_000E", "10N_010W", "10N_000E"]),
        ("hansen-gfc", [-60, -20, -50, -10], ["10S_060W"]),
        ("esa-worldcover", [87.5, 27.5, 88, 28], ["N27E087"]),
        ("esa-worldcover", [-1, -1, -0.5, -0.5], ["S03W003"]),
        ("copernicus-dem", [6.2, 0.2, 6.3, 0.3], ["Copernicus_DSM_COG_10_N00_00_E006_00_DEM"]),
        ("jrc-tmf", [-55, -5, -54, -4], ["lat=N0&lon=W60"]),
    ],
)
def test_tiles_are_named_as_their_providers_name_them(archive, box, names):
    assert tile_names(archives()[archive].layout.tiles, [box]) == names


def test_a_patch_on_the_corner_of_four_tiles_takes_from_each(tmp_path, provider):
    corners = {"10N_010W": (-10, 10), "10N_000E": (0, 10), "00N_010W": (-10, 0), "00N_000E": (0, 0)}
    for cover, (name, corner) in zip((10, 20, 30, 60), corners.items(), strict=True):
        scenes = hansen(provider, name, cover, *corner)
    assert values(tmp_path, points((0, 0)), scenes | {"patch": "200 km"}, crs=WGS84) == pytest.approx(
        [30], 1e-3
    )


FILES = [
    ("esa-worldcover", None, "v200/2021/map/ESA_WorldCover_10m_2021_v200_S06W063_Map.tif"),
    ("esa-worldcover", "2020-v100", "v100/2020/map/ESA_WorldCover_10m_2020_v100_S06W063_Map.tif"),
    ("copernicus-dem", None, "{0}/{0}.tif".format("Copernicus_DSM_COG_10_S04_00_W061_00_DEM")),
    ("chirps", 2.0, "CHIRPS-2.0/global_monthly/cogs/chirps-v2.0.2020.07.cog"),
    ("chirps", None, "CHIRPS/v3.0/monthly/global/cogs/chirps-v3.0.2020.07.cog"),
    ("worldpop", None, "Global_2000_2020/2020/0_Mosaicked/ppp_2020_1km_Aggregated.tif"),
    (
        "worldpop-100m",
        None,
        "Global_2015_2030/R2025A/2020/BRA/v1/100m/constrained/bra_pop_2020_CN_100m_R2025A_v1.tif",
    ),
    ("mapbiomas", 9, "collection_9/lclu/coverage/brasil_coverage_2020.tif"),
    ("jrc-tmf", None, "download.py?type=tile&dataset=DeforestationYear&lat=N0&lon=W70"),
    ("jrc-tmf-annual", None, "download.py?type=tile&dataset=AnnualChange_2020&lat=N0&lon=W70"),
]


@pytest.mark.parametrize(("archive", "version", "name"), FILES)
def test_each_archive_of_files_is_read_also_offline(tmp_path, provider, archive, version, name):
    tile(provider, "made.tif", 40, -61, -3, 1)
    (provider.folder / name).parent.mkdir(parents=True, exist_ok=True)
    (provider.folder / "made.tif").rename(provider.folder / name)
    provider.by_range = not archive.startswith("jrc")
    when = "2020-07" if archive == "chirps" else 2021 if "v200" in name else 2020
    countries = {"countries": "bra"} if "100m" in archive else {}
    scenes = entry(provider, archive, version, countries, window={"start": when, "end": when})
    assert values(tmp_path, points((-60.5, -3.5)), scenes, crs=WGS84) == [40]
    provider.stop()
    assert values(tmp_path, points((-60.45, -3.55)), scenes, crs=WGS84) == [40]


def test_alphaearth_takes_its_year_from_the_index_and_its_rows_run_northward(tmp_path, provider):
    stored, rows = (noise(64, 8, 8) // 2).astype("int8"), []
    for year, west in ((2019, 32), (2020, 32), (2020, 80)):
        name = f"v1/annual/{year}/36N/x2017{west}-0000000000-0000000000.tiff"
        rows.append((f"s3://bucket/tge-labs/aef/{name}", year, west, 1, west + 1, 2))
    bounds = [f"wgs84_{side}" for side in ("west", "south", "east", "north")]
    grid = Affine(10, 0, 480_000, 0, 10, 120_000)
    write(provider.folder / rows[1][0].partition("aef/")[2], stored, grid, nodata=-128)
    pd.DataFrame(rows, columns=["path", "year", *bounds]).to_parquet(
        provider.folder / "v1/annual/aef_index.parquet"
    )
    scenes = entry(provider, "alphaearth", window={"start": 2020, "end": 2020})
    found = values(tmp_path, centres((1, 5), grid=grid), scenes, "A07")
    assert found == pytest.approx([(stored[7, 1, 5] / 127.5) ** 2])


def test_open_sea_is_no_failure_but_a_lost_layer_or_a_refusal_is(tmp_path, provider):
    scenes, table = hansen(provider, "10N_030E", 50, 30, 10), points((35, 5), (55, 5))
    provider.fault = lambda request: (403,) if "050E" in request.path else None
    with pytest.raises(StudyspecError, match="HTTP 403"):
        read(tmp_path, table, scenes, crs=WGS84)
    provider.fault = lambda request: None
    np.testing.assert_equal(values(tmp_path, table, scenes, crs=WGS84), [50, np.nan])
    assert "no file for any unit" in refusal(tmp_path, table[1:], scenes, crs=WGS84).message
    lone = tile(provider, HANSEN.format("lossyear", "10N_050E"), 0, 50, 10)
    with pytest.raises(StudyspecError, match=r"treecover2000_10N_050E\.tif: HTTP 404"):
        read(tmp_path, table, scenes, crs=WGS84)
    for path in lone.parent.iterdir():
        path.unlink()
    with pytest.raises(StudyspecError, match="it was there before"):
        read(tmp_path, table, scenes, crs=WGS84)


def test_a_month_that_is_not_there_stops_the_run(tmp_path, provider):
    tile(provider, FILES[4][2], 40, -61, -3, 1)
    scenes, table = (
        entry(provider, "chirps", window={"start": "2020-07", "end": "2020-08"}),
        points((-60.5, -3.5)),
    )
    with pytest.raises(StudyspecError, match=r"2020\.08\.cog: HTTP 404"):
        read(tmp_path, table, scenes, crs=WGS84)
    assert "needs a `window`" in refusal(tmp_path, table, entry(provider, "chirps"), crs=WGS84).message


def test_years_after_a_version_are_not_years_without_loss(tmp_path, provider):
    scenes, table = (
        hansen(provider, "10N_030E", 50, 30, 10),
        points((35, 5), (35, 5), id=1, year=[2023, 2024]),
    )
    nodes = {"v": direct("lossyear == year - 2000")}
    assert (
        "ends in 2023" in refusal(tmp_path, table, scenes, nodes, crs=WGS84, unit="id", time="year").message
    )


@pytest.mark.parametrize("first_byte", [0, 100_000])
def test_a_login_page_is_no_raster_and_is_not_kept(tmp_path, provider, first_byte):
    scenes, table = (
        hansen(provider, "10N_030E", cover := noise(512, 512, dtype="uint8"), 30, 10),
        points((30, 0.01)),
    )
    table["x"] += 0.01
    provider.fault = lambda request: (200, LOGIN) if request.start >= first_byte else None
    with pytest.raises(StudyspecError, match="such as a login page"):
        read(tmp_path, table, scenes, crs=WGS84)
    provider.fault = lambda request: None
    assert values(tmp_path, table, scenes, crs=WGS84) == [cover[511, 0]]


@pytest.mark.parametrize("reply", [LOGIN, b'{"error": "log in"}', "Connexion demandée\r\n".encode()])
def test_a_message_sent_as_a_success_does_not_spoil_the_cache(tmp_path, provider, reply):
    scenes, table = hansen(provider, "10N_030E", 50, 30, 10), points((35, 5))
    assert values(tmp_path, table, scenes, crs=WGS84) == [50]
    provider.fault = lambda request: (200, reply)
    with pytest.raises(StudyspecError, match="such as a login page"):
        read(tmp_path, table, scenes, crs=WGS84)
    provider.stop()
    assert values(tmp_path, table, scenes, "2 * treecover2000", crs=WGS84) == [100]


def test_a_file_of_another_format_is_refused_by_its_own_name(tmp_path, provider):
    provider.fault = lambda request: (200, bytes(100))
    with pytest.raises(StudyspecError, match=r"a\.tif: 'the file' not recognized"):
        read(tmp_path, centres((1, 1)), {"scenes": f"{provider.url}/a.tif"})


def test_an_ascii_grid_is_the_one_text_that_is_a_raster(tmp_path, provider):
    provider.folder.mkdir()
    (provider.folder / "a").write_bytes(
        grid := b"NCOLS 1\nnrows 1\nxllcorner 1\nyllcorner 1\ncellsize 1\n0\n"
    )
    assert open_remote(f"{provider.url}/a").size == len(grid)


def test_damaged_pieces_are_fetched_again_and_a_changing_file_is_never_mixed(tmp_path, provider):
    provider.folder.mkdir()
    (provider.folder / "a").write_bytes(content := noise(100_000).tobytes())
    file, rng = open_remote(f"{provider.url}/a"), np.random.default_rng(0)
    for _ in range(2):
        for start, end in np.sort(rng.integers(0, len(content), (20, 2))).tolist():
            end = min(end, start + 9000)
            assert bytes_of(file).read(start, end, 1) == content[start:end]
        for piece in remote_folder().glob("*/*/*"):
            piece.write_bytes(bytes(piece.stat().st_size))
        forget_pieces()
    (provider.folder / "a").write_bytes(content[::-1])
    with pytest.raises(StudyspecError, match="has changed on its server"):
        bytes_of(file).read(0, len(content))


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, provider):
    (tmp_path / "studyspec_cache").write_text("not a folder")
    assert values(tmp_path, points((35, 5)), hansen(provider, "10N_030E", 50, 30, 10), crs=WGS84) == [50]


@pytest.fixture
def landsat(provider):
    for day in range(1, 7):
        files = {band: f"{day}/{band}.tif" for band in ("red", "qa_pixel")}
        write(provider.folder / files["red"], np.full((200, 200), 10_000 + 1000 * day, "uint16"))
        write(provider.folder / files["qa_pixel"], np.full((200, 200), 21824, "uint16"))
        provider.add_item(f"s{day}", "landsat-c2-l2", f"2010-01-0{day}", files)
    return entry(provider, "landsat", composite="mean"), pytest.approx([13_500 * 2.75e-5 - 0.2])


def test_tokens_are_renewed_when_refused_and_reach_no_file(tmp_path, provider, landsat):
    provider.uses_of_a_token, asked = 17, count()
    provider.fault = lambda request: (429,) if "/token/" in request.path and next(asked) < 6 else None
    result = read(tmp_path, centres((150, 150)), landsat[0], {"v": direct("red")})
    assert result.values["v"] == landsat[1] and 2 <= len(provider.tokens) <= 3
    assert any(path.endswith("/token/landsateuwest/landsat-c2") for path, *_ in provider.requests)
    kept = [path.read_bytes() for path in (tmp_path / "studyspec_cache").rglob("*") if path.is_file()]
    assert "secret" not in str(result.coverage["s"].scenes) and not any(b"secret" in each for each in kept)


def test_no_band_is_fetched_under_cloud(tmp_path, provider, landsat):
    write(provider.folder / "6/qa_pixel.tif", np.full((200, 200), 22280, "uint16"))
    assert values(tmp_path, centres((150, 150)), landsat[0], "red") == pytest.approx([13_000 * 2.75e-5 - 0.2])
    fetched = {path for path, start, _ in provider.requests if start}
    assert "/5/red.tif" in fetched and "/6/red.tif" not in fetched


def test_a_file_on_azure_is_signed_with_its_own_container_until_the_token_expires(provider, monkeypatch):
    provider.uses_of_a_token = 9
    monkeypatch.setenv("PC_SDK_SAS_URL", f"{provider.url}/api/sas/v1/token")
    sign, url = planetary_computer.PlanetaryComputer().sign, "https://account.blob.core.windows.net/box/a.tif"
    assert sign(url, {})[0] == sign(url, {})[0] == f"{url}?sp=rl&sig=secret0"
    now = planetary_computer.time.time()
    monkeypatch.setattr(planetary_computer.time, "time", lambda: now + 3570)
    assert sign(url, {})[0].endswith("secret1") and provider.requests[0][0].endswith("/account/box")
    assert sign("https://example.org/a.tif", {})[0] == "https://example.org/a.tif"


@pytest.mark.parametrize(("added", "blocks"), [(0, 2), (1000, 6)])
def test_few_blocks_are_fetched_to_settle_the_sentinel_2_offset(tmp_path, provider, added, blocks):
    red = noise(2048, 2048) + 300 + added
    write(provider.folder / "red.tif", red, tiled=True)
    write(provider.folder / "scl.tif", np.full(red.shape, 4, "uint8"), tiled=True, compress="deflate")
    files, facts = {"red": "red.tif", "scl": "scl.tif"}, {"s2:processing_baseline": "05.00"}
    provider.add_item("a", "sentinel-2-l2a", "2023-01-01", files, **facts)
    found = values(tmp_path, centres((2000, 2000)), entry(provider, "sentinel-2"), "red")
    assert found == pytest.approx([(red[2000, 2000] - added) / 1e4])
    assert provider.sent // (2 * 256**2) == blocks


def test_hls_takes_the_matched_infrared_of_both_satellites(tmp_path, provider):
    for kind, bands in {"L30": {"B05": 1000}, "S30": {"B05": 9, "B08": 9, "B8A": 3000}}.items():
        for band, value in (bands | {"Fmask": 64}).items():
            write(provider.folder / f"{kind}{band}.tif", np.full((4, 4), value, "int16"))
        files = {band: f"{kind}{band}.tif" for band in (*bands, "Fmask")}
        provider.add_item(f"HLS.{kind}.T36NVG", f"hls2-{kind.lower()}", f"2021-07-0{len(bands)}", files)
    assert values(tmp_path, centres((1, 1)), entry(provider, "hls"), "nir") == pytest.approx([0.2])


def test_the_headers_in_cloud_storage_are_asked_for_all_at_once(tmp_path, provider):
    for day in range(1, 10):
        files = {band: f"{day}{band}.tif" for band in ("red", "qa_pixel")}
        write(provider.folder / files["red"], np.full((4, 4), 10_000, "uint16"))
        write(provider.folder / files["qa_pixel"], np.full((4, 4), 21824, "uint16"))
        provider.add_item(f"s{day}", "landsat-c2-l2", f"2010-01-0{day}", files)
    together = Barrier(18, timeout=30)

    def wait_for_the_others(request):
        if request.path.endswith(".tif"):
            together.wait()

    provider.fault = wait_for_the_others
    found = values(tmp_path, centres((1, 1)), entry(provider, "landsat-c2-l2"), "red")
    assert found == pytest.approx([0.075]) and provider.busiest == 18


@pytest.mark.parametrize(("side", "requests", "blocks"), [(64, 1, 3), (128, 2, 2)])
def test_only_a_small_block_is_fetched_to_save_a_request(tmp_path, provider, side, requests, blocks):
    write(provider.folder / "a.tif", image := noise(512, 1024), tiled=True, blockxsize=side, blockysize=side)
    table = centres((400, 511), (400, 512 + side))
    found = values(tmp_path, table, {"scenes": f"{provider.url}/a.tif"})
    assert found.tolist() == [image[400, 511], image[400, 512 + side]]
    assert len(provider.requests) == 1 + requests and provider.sent == 2**14 + blocks * 2 * side**2


def test_a_provider_gets_no_more_connections_than_it_allows(tmp_path, provider):
    for month in range(1, 13):
        tile(provider, FILES[4][2].replace("07", f"{month:02}"), month, -61, -3, 1, "float32")
    provider.delay, asked = 0.02, count()
    provider.fault = lambda request: (429, b"", {"Retry-After": "0"}) if next(asked) < 8 else None
    scenes = entry(provider, "chirps", window={"start": 2020, "end": 2020}, composite="sum")
    assert values(tmp_path, points((-60.5, -3.5)), scenes, crs=WGS84) == [78]
    assert provider.busiest <= 4


def test_a_mirror_gets_nothing_from_netrc_and_its_own_login_follows_no_redirect(tmp_path, provider):
    (tmp_path / "netrc").write_text("default login someone password dummy\n")
    scenes = hansen(provider, "10N_030E", 50, 30, 10)
    with standing_in(provider.folder) as other:
        provider.fault = lambda request: (302, b"", {"Location": other.url + request.path})
        assert values(tmp_path, points((35, 5)), scenes, crs=WGS84) == [50]
        assert not any("Authorization" in headers for *_, headers in provider.requests)
        scenes["scenes"]["endpoint"] = provider.url.replace("://", "://me:dummy@")
        assert values(tmp_path, points((35, 5)), scenes, crs=WGS84) == [50]
        assert "Authorization" in provider.requests[-1][2]
        assert other.requests and not any("Authorization" in headers for *_, headers in other.requests)


@pytest.mark.parametrize(
    ("scheme", "variable"), [("s3", "AWS_ENDPOINT_URL"), ("gs", "STORAGE_EMULATOR_HOST")]
)
def test_public_buckets_are_read_without_keys(tmp_path, provider, monkeypatch, scheme, variable):
    monkeypatch.setenv(variable, provider.url)
    write(provider.folder / "bucket/some key/a.tif", image := noise(9, 9))
    provider.add_item("a", "c", "2010-01-01", {"red": (address := f"{scheme}://bucket/some key/a.tif")})
    for scenes in (address, {"stac": provider.url, "collection": "c"}):
        assert values(tmp_path, centres((2, 3)), {"scenes": scenes}) == [image[2, 3]]
    assert not any("Authorization" in headers for *_, headers in provider.requests)


def test_the_addresses_of_buckets(monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "STORAGE_EMULATOR_HOST"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(remote, "_regions", {})
    assert remote.on_http("gs://a/b.tif") == "https://storage.googleapis.com/a/b.tif"
    assert remote.on_http("s3://a.b/c+d.tif") == "https://s3.amazonaws.com/a.b/c%2Bd.tif"
    assert remote.note_region("s3://a/b", "af-south-1") and not remote.note_region("s3://a/b", "example.org/")
    assert remote.on_http("s3://a/b.tif") == "https://a.s3.af-south-1.amazonaws.com/b.tif"
    assert remote.follow("s3://a/b/c.json", "../d.tif", "s3://a/b/c.json") == "s3://a/d.tif"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"scenes": {"archive": "hansen-gfx"}}, "Did you mean `hansen-gfc`?"),
        ({"scenes": {"archive": "hansen-gfc", "version": 2023}}, "no version `2023`"),
        ({"scenes": {"archive": "hansen-gfc", "endpoint": "/data"}}, "starts with `https://`"),
        ({"scenes": {"archive": "hansen-gfc", "token": "x"}}, "unknown key `scenes.token`"),
        ({"scenes": {"archive": "hansen-gfc"}, "sensor": "chirps"}, "Leave out `sensor`"),
        ({"scenes": {"archive": "worldpop-100m"}}, "countries: [UGA, KEN]"),
        ({"scenes": {"stac": "https://example.org", "max_cloud": 200}}, "less than or equal to 100"),
    ],
)
def test_an_entry_that_makes_no_sense_gets_one_message(keys, words):
    with pytest.raises(StudyError) as error:
        validate(Imagery, keys)
    assert words in str(error.value) and len(error.value.findings) == 1


def test_archives_are_listed_and_probed(provider, cli, tmp_path):
    code, said = cli("archives")
    assert code == 0 and all(f"{name}: " in said and own.licence in said for name, own in archives().items())
    tile(provider, FILES[0][2], 40, -61, -3, 1)
    code, said = cli("archives", "worldcover", "mapbiomas", "--probe", "--endpoint", provider.url)
    assert code == 1 and "ok     esa-worldcover: 1 scene; read a pixel" in said and "FAILED mapbiomas" in said
    assert not (tmp_path / "studyspec_cache").exists()


@pytest.mark.parametrize(
    ("sensor", "band"),
    [
        ("hansen-gfc", "lossyear"),
        ("hansen-gfc", "treecover2000"),
        ("jrc-tmf", "deforestation_year"),
        ("viirs-dnb", "radiance"),
        ("dmsp-ols", "lights"),
        ("chirps", "precipitation"),
    ],
)
def test_zero_is_no_loss_light_or_rain_though_a_file_calls_it_missing(tmp_path, sensor, band):
    write(tmp_path / "a.tif", np.tile(np.uint8([5, 0, 0, 0]), (12, 3)), nodata=0)
    scenes = {"sensor": sensor, "bands": [band], "resolution": "30 m", "patch": "4 px"}
    assert values(tmp_path, centres((5.5, 5.5)), scenes, f"{band} == 5") == [0.25]
    assert values(tmp_path, centres((5.5, 5.5)), scenes | {"nodata": 0}, f"{band} == 5") == [1]
