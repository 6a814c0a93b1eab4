"""Archives that need a login, with dummy keys. Each provider's own address is pointed at a stand-in."""

import hashlib
import hmac
import re
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import h5py
import numpy as np
import pandas as pd
import pytest
import rasterio

from studyspec.errors import StudyspecError
from studyspec.imagery.archives import logins
from studyspec.imagery.sources import aws, remote
from studyspec.spec.archives import archives
from tests.imagery.rasters import GRID, UTM, centres, noise, read, values, write
from tests.imagery.stand_in import standing_in

POINT = centres((5, 5))


@pytest.fixture
def at_home(provider, monkeypatch):
    """Gives an entry whose archive has the stand-in as its own address."""
    aws._keys.cache_clear()
    logins._token_or_fault.cache_clear()
    for name in ("EARTHDATA_TOKEN", "EARTHDATA_USERNAME", "AWS_PROFILE", "AWS_ENDPOINT_URL_S3", aws.CONSENT):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(remote, "_regions", {})
    monkeypatch.setattr(logins, "EARTHDATA_HOSTS", re.compile(re.escape(provider.url)))
    monkeypatch.setattr(logins, "COPERNICUS_S3", provider.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", provider.url)

    def entry(name, **keys):
        monkeypatch.setitem(archives(), name, replace(archives()[name], address=provider.url))
        return {"scenes": {"archive": name}, **keys}

    yield entry
    aws._keys.cache_clear()


def logins_seen(server):
    return {headers["Authorization"] for *_, headers in server.requests if "Authorization" in headers}


def add_hls(provider, server):
    for band, value in {"B04": 2000, "Fmask": 64}.items():
        write(provider.folder / f"{band}.tif", np.full((9, 9), value, "int16"))
    files = {band: f"{server.url}/{band}.tif" for band in ("B04", "Fmask")}
    provider.add_item("HLS.S30.T36NVG", "HLSS30_2.0", "2021-07-01", files)


def test_an_earthdata_token_follows_no_redirect_and_goes_to_no_mirror(
    tmp_path, provider, at_home, monkeypatch
):
    monkeypatch.setenv("EARTHDATA_TOKEN", "dummy-token")
    entry = at_home("hls-earthdata")
    add_hls(provider, provider)
    with standing_in(provider.folder) as store:

        def gate(request):
            if request.path.endswith(".tif"):
                known = request.headers.get("Authorization") == "Bearer dummy-token"
                return (303, b"", {"Location": store.url + request.path}) if known else (401,)

        provider.fault = gate
        assert values(tmp_path, POINT, entry, "red") == pytest.approx([0.2])
        assert store.requests and not logins_seen(store)
        provider.requests.clear()
        with pytest.raises(StudyspecError, match="HTTP 401"):
            values(tmp_path, POINT, {"scenes": entry["scenes"] | {"endpoint": provider.url}}, "red")
        assert not logins_seen(provider)
        provider.items.clear()
        add_hls(provider, store)
        assert values(tmp_path, POINT, entry, "red") == pytest.approx([0.2]) and not logins_seen(store)
    monkeypatch.setenv("EARTHDATA_TOKEN", "expired")
    provider.items.clear()
    add_hls(provider, provider)
    with pytest.raises(StudyspecError, match="token may have expired"):
        values(tmp_path, POINT, entry, "red")


def test_only_nasas_own_hosts_are_sent_the_token(monkeypatch):
    monkeypatch.setenv("EARTHDATA_TOKEN", "dummy-token")
    host = "data.lpdaac.earthdatacloud.nasa.gov"
    assert logins.Earthdata().sign(f"https://{host}/a.tif", {})[1] == {"Authorization": "Bearer dummy-token"}
    for other in (f"http://{host}", f"https://{host}.example.org", f"https://{host}@example.org"):
        assert logins.Earthdata().sign(f"{other}/a.tif", {})[1] == {}


@pytest.mark.parametrize("accepted", [True, False])
def test_earthaccess_turns_a_netrc_into_a_token_once(tmp_path, provider, at_home, monkeypatch, accepted):
    earthaccess = pytest.importorskip("earthaccess")
    set_system = earthaccess.Auth._set_earthdata_system

    def on_loopback(auth, system):
        set_system(auth, system)
        auth.EDL_FIND_OR_CREATE_TOKEN_URL = f"{provider.url}/token"

    monkeypatch.setattr(earthaccess.Auth, "_set_earthdata_system", on_loopback)
    (tmp_path / "netrc").write_text("machine urs.earthdata.nasa.gov login someone password dummy\n")
    reply = (200, {"access_token": "dummy-token", "expiration_date": "never"}) if accepted else (401,)
    provider.fault = lambda request: reply if request.path == "/token" else None
    add_hls(provider, provider)
    if accepted:
        assert values(tmp_path, POINT, at_home("hls-earthdata"), "red") == pytest.approx([0.2])
        assert logins_seen(provider) == {"Bearer dummy-token"}
    else:
        with pytest.raises(StudyspecError, match="refused your user name or password"):
            values(tmp_path, POINT, at_home("hls-earthdata"), "red")
    assert [path for path, *_ in provider.requests].count("/token") == 1


@pytest.mark.parametrize(("stored", "scale", "fill"), [("uint16", 0.1, 65535), ("float32", 1, -999.9)])
def test_black_marble_is_placed_scaled_and_read_offline(
    tmp_path, provider, at_home, monkeypatch, stored, scale, fill
):
    monkeypatch.setenv("EARTHDATA_TOKEN", "dummy-token")
    image, names = (
        noise(600, 600, dtype=stored),
        [f"VNP46A4.A2020001.h21v08.002.{made}.h5" for made in (2024, 2025)],
    )
    image[0, 0] = fill
    provider.folder.mkdir()
    with h5py.File(provider.folder / names[1], "w") as file:
        path = "HDFEOS/GRIDS/VIIRS_Grid_DNB_2d/Data Fields/NearNadir_Composite_Snow_Free"
        layer = file.create_dataset(path, data=image, chunks=(60, 60))
        layer.attrs.update({"scale_factor": np.float32([scale]), "_FillValue": np.array([fill], stored)})

    def listing(request):
        if "/details" in request.path:
            name = names[int(parse_qs(urlsplit(request.path).query)["page"][0]) - 1]
            links = [f"{provider.url}/{own}" for own in (name, "VNP46A4.A2020001.h21v09.001.2026.h5")]
            return 200, {"content": [{"downloadsLink": link} for link in links], "n_pages": 2}

    table = pd.DataFrame({"x": [30.001, 32.508], "y": [9.999, 1.492]})
    entry = at_home("black-marble", window={"start": 2020, "end": 2020})
    provider.fault = lambda request: (500,) if request.start > 300_000 else listing(request)
    with pytest.raises(StudyspecError, match="HTTP 500"):
        values(tmp_path, table, entry, crs="EPSG:4326")
    provider.fault, expected = listing, np.array([np.nan, image[510, 150] * scale])
    np.testing.assert_allclose(values(tmp_path, table, entry, crs="EPSG:4326"), expected, rtol=1e-6)
    provider.stop()
    monkeypatch.delenv("EARTHDATA_TOKEN")
    monkeypatch.setattr(logins, "_token_or_fault", lambda: StudyspecError("no login"))
    np.testing.assert_allclose(
        values(tmp_path, table, entry, "radiance * 2", crs="EPSG:4326"), 2 * expected, rtol=1e-6
    )


def signed_with(request, secret):
    """Whether a request bears AWS's Signature Version 4, worked out here from its specification."""
    found = re.search(
        r"Credential=[^/]+/(\S+), SignedHeaders=(\S+), Signature=(\w+)",
        request.headers.get("Authorization", ""),
    )
    if not found:
        return False
    scope, names, signature = found.groups()
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(["GET", request.path, "", headers, names, request.headers["x-amz-content-sha256"]])
    text = [
        "AWS4-HMAC-SHA256",
        request.headers["x-amz-date"],
        scope,
        hashlib.sha256(canonical.encode()).hexdigest(),
    ]
    key = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), "\n".join(text)):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature


def test_nothing_is_bought_without_consent(tmp_path, provider, at_home, monkeypatch):
    for band, value in {"red": 20_000, "qa_pixel": 21824}.items():
        write(provider.folder / f"usgs-landsat/{band}.tif", np.full((9, 9), value, "uint16"))
    files = {band: f"s3://usgs-landsat/{band}.tif" for band in ("red", "qa_pixel")}
    provider.add_item("a", "landsat-c2-l2", "2010-01-01", files)
    (tmp_path / "netrc").write_text("default login someone password dummy\n")

    def bucket(request):
        if request.path.endswith(".tif"):
            if not (signed_with(request, "dummy-secret") and request.headers["x-amz-request-payer"]):
                return (403,)
            if "/us-west-2/" not in request.headers["Authorization"]:
                return 400, b"", {"x-amz-bucket-region": "us-west-2"}

    provider.fault, entry = bucket, at_home("landsat-usgs")
    monkeypatch.setenv(aws.CONSENT, "another-bucket")
    for scenes in (entry, {"scenes": files["red"]}):
        with pytest.raises(StudyspecError, match="STUDYSPEC_REQUESTER_PAYS=usgs-landsat"):
            values(tmp_path, POINT, scenes, "red")
    assert not any("AWS4" in login for login in logins_seen(provider))
    monkeypatch.setenv(aws.CONSENT, "another-bucket,usgs-landsat")
    assert values(tmp_path, POINT, entry, "red") == pytest.approx([0.35])
    assert values(tmp_path, POINT, {"scenes": files["red"]}) == [20_000]
    monkeypatch.delenv(aws.CONSENT)
    assert values(tmp_path, POINT, entry, "2 * red") == pytest.approx([0.7])  # from the cache


def test_copernicus_takes_its_own_keys_and_the_finest_band(tmp_path, provider, at_home):
    (provider.folder / "eodata").mkdir(parents=True)
    layout = {"driver": "JP2OpenJPEG", "width": 32, "height": 32, "count": 1, "crs": UTM, "transform": GRID}
    bands = {"B04_20m": 9000, "B04_10m": 3000, "SCL_20m": 4}
    for key, value in bands.items():
        path = provider.folder / f"eodata/{key}.jp2"
        with rasterio.open(path, "w", dtype="uint16", quality=100, reversible="YES", **layout) as file:
            file.write(np.full((1, 32, 32), value, "uint16"))
    for day in range(1, 9):
        files = {key: f"s3://eodata/{key}.jp2" for key in bands}
        provider.add_item(
            f"s{day}", "sentinel-2-l2a", f"2023-01-0{day}", files, **{"processing:version": "05.09"}
        )
        for key, asset in provider.items[-1]["assets"].items():
            asset["alternate"] = {"https": {"href": f"{provider.url}/odata"}}
            asset["bands"] = [{"eo:common_name": "red"}] if "B04" in key else []
    provider.fault = lambda request: (
        (403,) if ".jp2" in request.path and not signed_with(request, "dummy-cdse") else None
    )
    entry = at_home("sentinel-2-cdse")
    with pytest.raises(StudyspecError, match=r"no keys under `\[cdse\]`"):
        read(tmp_path, POINT, entry)
    assert not logins_seen(provider)
    keys = "[cdse]\naws_access_key_id = dummy\naws_secret_access_key = dummy-cdse\n"
    (tmp_path / "aws_shared_credentials_file").write_text(keys)
    assert values(tmp_path, POINT, entry, "red") == pytest.approx([0.2]) and provider.busiest <= 4
