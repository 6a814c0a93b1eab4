"""Earth Engine, on a stand-in. Its real client has a dummy login, and gets its tokens from the stand-in."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path

import ee
import numpy as np
import pandas as pd
import pytest
from pyproj import Transformer
from rasterio.transform import Affine

from studyspec.errors import StudyError, StudyspecError
from studyspec.imagery.archives import logins
from studyspec.imagery.archives.earth_engine import asset_name
from studyspec.imagery.archives.earth_engine_pixels import expression
from studyspec.imagery.sources import aws
from studyspec.spec.archives import archives
from studyspec.spec.imagery import Imagery
from studyspec.spec.validation import validate
from tests.imagery.engine_stand_in import SPHERE, Engine
from tests.imagery.rasters import GRID, UTM, centres, direct, noise, patches, read, refusal, values
from tests.imagery.stand_in import standing_in

S2, L8, OWN = "COPERNICUS/S2_SR_HARMONIZED", "LANDSAT/LC08/C02/T1_L2", "SOMEONE/MAPS"
POINT, TWO = centres((5, 5)), centres((5, 5), (6, 6))


def full(value, dtype="uint16", side=16):
    return np.ma.array(np.full((side, side), value, dtype))


def hidden(image, *pixels):
    for pixel in pixels:
        image[pixel] = np.ma.masked
    return image


@pytest.fixture
def engine(provider, tmp_path, monkeypatch):
    """The stand-in is Earth Engine's own address, and the user has logged in and agreed to the charges."""
    provider.fault = own = Engine()
    own.project, login = "my-project", tmp_path / "home/.config/earthengine/credentials"
    login.parent.mkdir(parents=True)
    login.write_text(json.dumps({"refresh_token": "dummy-refresh", "project": own.project}))
    settings = {"HOME": "home", "CLOUDSDK_CONFIG": "gcloud", "GOOGLE_APPLICATION_CREDENTIALS": "none.json"}
    for name, path in settings.items():
        monkeypatch.setenv(name, str(tmp_path / path))
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv(aws.CONSENT, "earth-engine:my-project")
    monkeypatch.setattr(ee.oauth, "TOKEN_URI", f"{provider.url}/token")
    monkeypatch.setitem(archives(), "earth-engine", replace(archives()["earth-engine"], address=provider.url))
    logins._google_login.cache_clear()
    yield own
    logins._google_login.cache_clear()


def entry(collection, scenes=(), **keys):
    return {"scenes": {"archive": "earth-engine", "collection": collection, **dict(scenes)}, **keys}


def test_requests_are_spelled_as_the_client_spells_them(monkeypatch):
    """The client ships the signatures of the server's functions."""
    listed = json.loads((Path(ee.__file__).parent / "tests/algorithms.json").read_text())
    signatures = ee._cloud_api_utils.convert_algorithms(listed)

    def call(name, **arguments):
        required = {own["name"] for own in signatures[name]["args"] if not own.get("optional")}
        assert required <= arguments.keys() <= {own["name"] for own in signatures[name]["args"]}
        return ee.ComputedObject(ee.ApiFunction(name, signatures[name]), arguments)

    chosen = call("Image.select", input=call("Image.load", id="A/B"), bandSelectors=["B4", "B8"])
    shown = call("Image.gt", image1=call("Image.mask", image=chosen), image2=call("Image.constant", value=0))
    assert expression("A/B", ["B4", "B8"]) == ee.serializer.encode(
        call("Image.addBands", dstImg=chosen, srcImg=shown)
    )
    for name in (L8, "users/someone/a", "projects/JRC/TMF/v1_2023/a", "projects/sat-io/assets/a/b"):
        assert asset_name(name) == ee._cloud_api_utils.convert_asset_id_to_asset_name(name)


def test_only_the_blocks_under_units_are_asked_for_once_each(tmp_path, engine):
    image, other = noise(1000, 900), noise(1000, 900, seed=1)
    engine.add(OWN, {"Height": image, "unused": other})
    table = centres((255, 255), (998, 898))
    found = patches(tmp_path, table, entry(OWN, patch="3 px", bands=["height"]))
    np.testing.assert_array_equal(found[:, 0, 0], [image[254:257, 254:257], image[997:, 897:]])
    assert values(tmp_path, table, entry(OWN), "Height").tolist() == [image[255, 255], image[998, 898]]
    corners = [(0, 0), (0, 256), (256, 0), (256, 256), (768, 768)]
    assert sorted(engine.blocks) == [(OWN, "Height", *corner) for corner in corners]
    damaged = next((tmp_path / "studyspec_cache/remote").glob("*/*/0-0-0"))
    damaged.write_bytes(damaged.read_bytes()[:-9])
    assert values(tmp_path, table, entry(OWN), "Height + 1")[0] == image[255, 255] + 1


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "float32"])
def test_a_masked_pixel_is_missing_in_its_own_band_and_zero_is_data(tmp_path, engine, dtype):
    top = 255 if dtype == "uint8" else 100
    engine.add(OWN, {"a": hidden(full(0, dtype), (5, 5)), "b": hidden(full(top, dtype), (6, 6))})
    for keys in ({}, {"nodata": 7}, {"classes": ["a", "b"]}):
        found = read(tmp_path, TWO, entry(OWN, **keys), {"u": direct("a == 0"), "v": direct(f"b == {top}")})
        np.testing.assert_array_equal([found.values["u"], found.values["v"]], [[np.nan, 1], [1, np.nan]])


def test_hansens_masked_loss_is_no_loss_and_later_years_are_refused(tmp_path, engine):
    name = "UMD/hansen/global_forest_change_2023_v1_11"
    bands = {"treecover2000": full(80, "uint8"), "lossyear": hidden(full(21, "uint8"), (5, 5))}
    engine.add(name, bands | {"datamask": full(1, "uint8")}, "2000-01-01", "2023-12-31")
    panel = pd.concat([TWO.assign(cell=[1, 2], year=year) for year in (2021, 2022)], ignore_index=True)
    standing, keys = "lossyear == 0 | lossyear >= year - 2000", {"unit": "cell", "time": "year"}
    assert values(tmp_path, panel, entry(name), standing, **keys).tolist() == [1, 1, 1, 0]
    later = refusal(tmp_path, panel.assign(year=panel.year + 2), entry(name), {"v": direct(standing)}, **keys)
    assert "ends in 2023" in later.message


def test_harmonised_sentinel_2_has_no_offset_however_bright_its_plants(tmp_path, engine):
    fine, coarse = Affine(10, 0, GRID.c, 0, -10, GRID.f), Affine(20, 0, GRID.c, 0, -20, GRID.f)
    for name in (S2, "COPERNICUS/S2_SR"):
        for day, red, kind, cloud in ((1, 1500, 4, 5), (2, 9000, 9, 5), (3, 1700, 4, 60)):
            bands = {"B4": full(red, side=32), "SCL": full(kind, "uint8")}
            facts = {"CLOUDY_PIXEL_PERCENTAGE": cloud, "PROCESSING_BASELINE": "05.09"}
            engine.add(
                f"{name}/{day}", bands, f"2023-07-0{day}T08:00:00", grid=fine, grids={"SCL": coarse}, **facts
            )
    assert values(tmp_path, POINT, entry(S2), "red") == pytest.approx([0.16])
    assert values(tmp_path, POINT, entry(S2, {"max_cloud": 20}), "red") == pytest.approx([0.15])
    assert values(tmp_path, POINT, entry(S2, window={"start": "2023-07-03"}), "red") == pytest.approx([0.17])
    assert values(tmp_path, POINT, entry("COPERNICUS/S2_SR"), "red") == pytest.approx([0.06])


def test_each_landsat_has_its_own_numbering(tmp_path, engine):
    l7, clear = "LANDSAT/LE07/C02/T1_L2", {"QA_PIXEL": full(21824)}
    engine.add(f"{l7}/LE07_171060_20140101", {"SR_B3": full(10_000), "SR_B4": full(1), **clear}, "2014-01-01")
    engine.add(f"{L8}/LC08_171060_20140109", {"SR_B3": full(1), "SR_B4": full(20_000), **clear}, "2014-01-09")
    far = Affine(30, 0, 700_000, 0, -30, 900_000)
    engine.add(f"{L8}/LC08_100100_20140109", {"SR_B4": full(1), **clear}, "2014-01-09", grid=far)
    assert values(tmp_path, POINT, entry(L8), "red") == pytest.approx([0.35])
    assert values(tmp_path, POINT, entry([l7, L8]), "red") == pytest.approx([(0.075 + 0.35) / 2])


@pytest.mark.parametrize(
    ("collection", "bands", "value", "expected"),
    [
        ("NASA/HLS/HLSL30/v002", {"B5": full(0.3, "float64"), "Fmask": full(64, "uint8")}, "nir", 0.3),
        ("NASA/HLS/HLSS30/v002", {"B8A": full(0.3, "float64"), "Fmask": full(2, "uint8")}, "nir", np.nan),
        ("MODIS/061/MOD09A1", {"sur_refl_b01": full(900, "int16"), "StateQA": full(8)}, "red", 0.09),
        ("NOAA/VIIRS/DNB/ANNUAL_V21", {"average_masked": full(2.5, "float32")}, "radiance", 2.5),
        (
            "NOAA/VIIRS/DNB/MONTHLY_V1/VCMSLCFG",
            {"avg_rad": full(0, "f4"), "cf_cvg": full(0)},
            "radiance",
            np.nan,
        ),
        ("ESA/WorldCover/v200", {"Map": full(40, "uint8")}, "landcover == 40", 1),
        ("COPERNICUS/DEM/GLO30", {"DEM": full(812.5, "float32")}, "elevation", 812.5),
        ("UCSB-CHG/CHIRPS/DAILY", {"precipitation": full(3, "float32")}, "rainfall", 3),
    ],
)
def test_a_known_collection_brings_its_sensor(tmp_path, engine, collection, bands, value, expected):
    engine.add(f"{collection}/a", bands, "2021-01-01")
    np.testing.assert_allclose(values(tmp_path, POINT, entry(collection), value), expected, rtol=1e-6)


def test_modis_lies_on_its_sphere(tmp_path, engine):
    x, y = Transformer.from_crs(4326, SPHERE, always_xy=True).transform(10, 45)
    grid, image = Affine(231.656, 0, x - 1274, 0, -231.656, y + 1274), noise(16, 16, dtype="int16")
    bands = {"NDVI": image, "sur_refl_b02": image + 1, "SummaryQA": full(0, "int8")}
    engine.add("MODIS/061/MOD13Q1/2020_01_01", bands, "2020-01-01", "2020-01-17", "SR-ORG:6974", grid)
    table = pd.DataFrame({"x": [10.0], "y": [45.0]})
    found = values(tmp_path, table, entry("MODIS/061/MOD13Q1"), "ndvi + nir", crs="EPSG:4326")
    assert found == pytest.approx([(2 * image[5, 5] + 1) / 1e4])


def test_embeddings_are_not_decoded_twice_and_come_in_small_blocks(tmp_path, engine, provider):
    name, north = "GOOGLE/SATELLITE_EMBEDDING/V1/ANNUAL", Affine(10, 0, GRID.c, 0, 10, GRID.f)
    image = np.random.default_rng(0).uniform(-1, 1, (64, 100, 100))
    engine.add(
        f"{name}/a", {f"A{i:02}": own for i, own in enumerate(image)}, "2020-01-01", "2021-01-01", grid=north
    )
    found = patches(tmp_path, centres((70, 3), grid=north), entry(name, window={"start": 2020, "end": 2020}))
    np.testing.assert_allclose(found.ravel(), image[:, 70, 3], rtol=1e-6)
    assert {block[2:] for block in engine.blocks} == {(64, 0)}
    assert sum("computePixels" in path for path, *_ in provider.requests) == 1


def test_hours_are_summed_and_months_without_an_end_are_months(tmp_path, engine):
    for hour in range(0, 24, 3):
        engine.add(f"{OWN}/{hour}", {"rain": full(hour, "float32")}, f"2020-05-02T{hour:02}:00:00")
    day = {"start": "2020-05-02", "end": "2020-05-02"}
    assert values(tmp_path, POINT, entry(OWN, window=day, composite="sum"), "rain") == [84]
    for month in (1, 2, 3):
        engine.add(f"MONTHLY/{month}", {"rain": full(month, "float32")}, f"2020-0{month}-01")
    window = {"start": "2020-01-01", "end": "2020-03-15"}
    assert values(tmp_path, POINT, entry("MONTHLY", window=window, composite="max"), "rain") == [2]
    assert values(tmp_path, POINT, entry("MONTHLY", window={"start": "2020-01", "end": "2020-01"})) == [1]
    for model in "ab":
        engine.add(f"MODELS/{model}", {"rain": full(1, "float32")}, "2020-05-02")
    assert "same ground at the same time" in refusal(tmp_path, POINT, entry("MODELS")).message


@pytest.mark.parametrize(("hour", "first"), [(6, 2), (12, 2), (18, 1)])
def test_a_day_that_starts_at_another_hour_is_one_day(tmp_path, engine, hour, first):
    for day in range(1, 8):
        ends = (f"2020-05-0{own}T{hour:02}:00:00" for own in (day, day + 1))
        engine.add(f"{OWN}/{day}", {"rain": full(day, "float32")}, *ends)
    window = {"start": "2020-05-02", "end": "2020-05-04"}
    for composite, expected in {"sum": 3 * first + 3, "mean": first + 1}.items():
        assert values(tmp_path, POINT, entry(OWN, window=window, composite=composite)) == [expected]


def test_bytes_may_be_land_cover_and_are_not_averaged(tmp_path, engine):
    stripes = np.tile(np.uint8([10, 90]), (16, 8))
    engine.add(OWN, {"cover": stripes, "other": stripes, "height": stripes.astype("uint16")})
    assert values(tmp_path, POINT, entry(OWN, resolution="60 m"), "cover == 10") == [0.5]
    assert values(tmp_path, POINT, entry(OWN, resolution="60 m"), "cover == 50") == [0]
    assert values(tmp_path, POINT, entry(OWN, resolution="60 m"), "height") == [50]


def test_what_a_run_reads_from_the_cache_is_not_pruned_as_unused(tmp_path, engine, provider, cli):
    engine.add(OWN, {"a": full(3)})
    assert values(tmp_path, POINT, entry(OWN)) == [3]
    provider.stop()
    for path in (tmp_path / "studyspec_cache").rglob("*"):
        os.utime(path, (0, 0))
    assert values(tmp_path, POINT, entry(OWN)) == [3]
    assert cli("cache", "earth-engine", "--prune", "--older-than", 30)[0] == 0
    assert values(tmp_path, POINT, entry(OWN), "2 * a") == [6]


def test_nothing_is_asked_without_a_login_a_project_and_consent(tmp_path, engine, provider, monkeypatch):
    engine.add(OWN, {"a": full(3)})
    login = tmp_path / "home/.config/earthengine/credentials"
    whole = login.read_text()
    monkeypatch.setenv(aws.CONSENT, "my-project,earth-engine:another")
    for text, words in {
        "{}": "earthengine authenticate",
        '{"refresh_token": "dummy-refresh"}': "earthengine set_project",
        whole: "STUDYSPEC_REQUESTER_PAYS=earth-engine:my-project",
    }.items():
        login.write_text(text)
        with pytest.raises(StudyspecError, match=words):
            values(tmp_path, POINT, entry(OWN))
    assert {path for path, *_ in provider.requests} == {"/token"}
    monkeypatch.setenv(aws.CONSENT, "earth-engine:my-project")
    with pytest.raises(StudyspecError, match="Asset 'NO/SUCH' does not exist"):
        values(tmp_path, POINT, entry("NO/SUCH"))


def test_the_login_goes_to_no_mirror_and_follows_no_redirect(tmp_path, engine, provider):
    with standing_in(provider.folder) as other:
        other.fault = mirror = Engine()
        mirror.add(OWN, {"a": full(3)})
        assert values(tmp_path, POINT, entry(OWN, {"endpoint": other.url})) == [3] and not provider.requests

        def moved(request):
            place = other.url + request.path.replace("my-project", "earthengine-legacy")
            return engine(request) if request.path == "/token" else (307, b"", {"Location": place})

        provider.fault, mirror.images[OWN]["updateTime"] = moved, "2025-01-01T00:00:00Z"
        assert values(tmp_path, POINT, entry(OWN)) == [3] and len(mirror.blocks) == 2
        assert not re.search("dummy|my-project", str(other.requests))


STUDY = f"""\
studyspec: 1
name: aid-and-greenness
data: {{table: villages.csv, location: {{x: x, y: y, crs: "{UTM}"}}}}
imagery:
  after: {{scenes: {{archive: earth-engine, collection: {L8}}}, patch: 90 m, window: {{start: 2015, end: 2015}}}}
dag: [red ~ aid]
nodes:
  aid: {{when: 2011-03-01}}
  red: {{direct: {{imagery: after, value: red}}}}
analyses:
  main: {{formula: red ~ aid}}
"""


def test_a_study_is_sized_fetched_in_two_goes_pinned_and_run_offline(
    tmp_path, engine, provider, cli, monkeypatch
):
    rng, study = np.random.default_rng(0), tmp_path / "study.yaml"
    for month in (1, 2, 3):
        bands = {
            "SR_B4": noise(512, 768, seed=month) + 9000,
            "QA_PIXEL": np.full((512, 768), 21824, "uint16"),
        }
        engine.add(f"{L8}/LC08_171060_20150{month}05", bands, f"2015-0{month}-05T08:00:00")
    centres(*rng.integers(5, 500, (80, 2)), aid=rng.integers(0, 2, 80)).to_csv(tmp_path / "villages.csv")
    study.write_text(STUDY)
    code, said = cli("check", study)
    assert code == 0 and "will download 4.72 MB for `after`" in said and not engine.blocks, said
    engine.uses, engine.tokens, busy = 8, dict.fromkeys(engine.tokens, 2), iter([(429,)] * 3)
    provider.fault = lambda request: (
        next(busy, None) or ((500,) if b"20150205" in request.body else engine(request))
    )
    assert cli("fetch", study)[0] == 2 and engine.blocks
    provider.fault, engine.uses = engine, 1000
    assert cli("fetch", study)[0] == 0 and len(engine.blocks) == len(set(engine.blocks)) == 24
    provider.stopped = True
    monkeypatch.delenv(aws.CONSENT)
    assert "earth-engine" in cli("cache")[1] and cli("cache", "measurements", "--prune")[0] == 0
    assert cli("register", study)[0] == 0
    code, said = cli("run", study)
    assert code == 0 and cli("verify", tmp_path / "results")[0] == 0, said
    report = (tmp_path / "results/report.html").read_text()
    assert all(words in report for words in (L8, "Planetary-scale", "Landsat Collection 2", "public domain"))
    for path in (
        *tmp_path.glob("results/*.*"),
        *tmp_path.glob("study.*"),
        *tmp_path.glob("studyspec_cache/**/a*"),
    ):
        assert path.is_dir() or not re.search(b"dummy-|my-project", path.read_bytes()), path
    provider.stopped = False
    monkeypatch.setenv(aws.CONSENT, "earth-engine:my-project")
    engine.images[f"{L8}/LC08_171060_20150205"]["updateTime"] = "2025-01-01T00:00:00Z"
    assert "LC08_171060_20150205" in cli("run", study)[1]


def test_it_is_probed_only_by_name(engine, cli):
    manaus = Affine(0.01, 0, -60.1, 0, -0.01, -3)
    bands = {name: full(4) for name in ("B2", "B3", "B4", "B8", "SCL")}
    engine.add(f"{S2}/a", bands, "2021-07-05T14:00:00", crs="EPSG:4326", grid=manaus)
    code, said = cli("archives", "earth-engine", "--probe")
    assert code == 0 and "ok     earth-engine: 1 scene; read a pixel" in said


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"scenes": {"archive": "earth-engine"}}, "needs a `collection`"),
        ({"scenes": {"archive": "chirps", "collection": L8}}, "takes no `collection`"),
        (entry("A/../B"), "is not an identifier"),
        (entry([L8, S2]), "different sensors"),
        (entry(L8, {"project": "mine"}), "unknown key `scenes.project`"),
        (entry(L8, sensor="chirps"), "Leave out `sensor`"),
        (entry(L8, nodata="none"), "Leave out `nodata: none`"),
    ],
)
def test_an_entry_that_makes_no_sense_gets_one_message(keys, words):
    with pytest.raises(StudyError) as error:
        validate(Imagery, keys)
    assert words in str(error.value) and len(error.value.findings) == 1
