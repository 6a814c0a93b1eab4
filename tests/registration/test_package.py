"""A replication package verifies elsewhere, and holds nothing that may not be shared."""

import hashlib
import io
import shutil
import subprocess
import sys
import zipfile

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio

import studyspec as ss

DRAWS = np.random.default_rng(0).uniform(size=(3, 40))
ROWS = pd.DataFrame({"hh": range(40), "t": [0, 1] * 20, "y": DRAWS[0]})
PLACES = pd.DataFrame({"hh": range(40), "lon": (30 + DRAWS[1]).round(5), "lat": (1 + DRAWS[2]).round(5)})
MAIN = "analyses: {main: {formula: y ~ t, strategy: randomized}}\n"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.delenv("STUDYSPEC_DATA", raising=False)
    (home := tmp_path / "mine/study").mkdir(parents=True)
    ROWS.to_csv(home / "rows.csv", index=False)
    PLACES.to_csv(home / "gps.csv", index=False)
    return home


def run(home, text, register=False):
    (home / "study.yaml").write_text(f"studyspec: 1\nname: trial\n{MAIN}{text}\n")
    if register:
        ss.register(home)
    assert list(ss.run(home, out=home / "results")) == ["main"]


def add(home, text):
    with (home / "study.yaml").open("a") as file:
        file.write(text)


def unpacked(home):
    """On a machine without the authors' folder."""
    out = home.parents[1] / "package.zip"
    done = ss.package(home / "results", out)
    home.parent.rename(home.parent.with_name("gone"))
    shutil.unpack_archive(out, there := out.with_name("there"))
    return done, there


def everything(there):
    return b"".join(
        path.read_bytes() for path in there.rglob("*") if path.is_file() and path.suffix != ".whl"
    )


def test_an_open_study_verifies_elsewhere(home, cli):
    run(home, "data: {table: rows.csv}  # the survey", register=True)
    add(home, "sources: {rows.csv: {licence: CC-BY-4.0, citation: A <b>simulated</b> survey}}\n")
    assert not [item for item in ss.check(home) if item.check == "deviation"]
    done, there = unpacked(home)
    assert not done.left_out and not done.notes and cli("verify", there / "results")[0] == 0
    assert {"study.lock.json", "study.ledger.jsonl", "rows.csv", "results/units.parquet"} <= {*done.files}
    assert "gps.csv" not in done.files and "# the survey" in (there / "study.yaml").read_text()
    assert "| CC-BY-4.0 | A \\<b\\>simulated" in (there / "README.md").read_text()
    *_, wheel = sorted(
        requirements := (there / "requirements.txt").read_text().split(), key=lambda line: "==" not in line
    )
    assert f"numpy=={np.__version__}" in requirements and "://" not in "".join(requirements)
    assert (
        "studyspec/report/layout/page.html"
        in zipfile.ZipFile(io.BytesIO((there / wheel).read_bytes())).namelist()
    )
    assert list(ss.run(there)) == ["main"]


@pytest.mark.parametrize("location", [", location: {x: lon, y: lat}", ""])
def test_coordinates_stay_out_until_they_are_supplied(home, cli, location):
    run(home, f"data: {{table: rows.csv, unit: hh, join: [{{table: gps.csv, by: hh}}]{location}}}")
    gps = (home / "gps.csv").read_bytes()
    done, there = unpacked(home)
    assert [file.path for file in done.left_out] == ["gps.csv", "results/units.parquet"]
    assert not any(str(value).encode() in everything(there) for value in PLACES.lon)
    code, printed = cli("verify", there / "results")
    digest = hashlib.sha256(gps).hexdigest()
    assert code == 1 and "`gps.csv` was left out" in printed and digest in printed
    assert digest in (there / "README.md").read_text()
    (there / "gps.csv").write_bytes(gps + b"\n")
    assert "is not the file that was left out" in cli("verify", there / "results")[1]
    (there / "gps.csv").write_bytes(gps)
    assert cli("verify", there / "results")[0] == 0


def test_the_study_decides_and_a_misspelt_source_is_refused(home):
    run(home, "data: {table: rows.csv, unit: hh, join: [{table: gps.csv, by: hh}]}")
    add(home, "sources: {row.csv: {restricted: true}, gps.csv: {restricted: false}}\n")
    with pytest.raises(ss.StudyspecError, match=r"Did you mean `rows\.csv`"):
        ss.package(home / "results", home / "a.zip")
    (home / "study.yaml").write_text((home / "study.yaml").read_text().replace("row.csv", "rows.csv"))
    files = ss.package(home / "results", home / "a.zip").files
    assert "gps.csv" in files and not {"rows.csv", "results/units.parquet"} & {*files}


def test_a_shapefile_of_points_and_chips_cut_around_them_stay_out(home):
    geopandas.GeoDataFrame(ROWS, geometry=geopandas.points_from_xy(PLACES.lon, PLACES.lat), crs=4326).to_file(
        home / "rows.shp"
    )
    for hh, lon, lat in PLACES.itertuples(index=False):
        corner = rasterio.Affine(1e-3, 0, lon - 1.5e-3, 0, -1e-3, lat + 1.5e-3)
        with rasterio.open(home / f"chip{hh}.tif", "w", "GTiff", 3, 3, 1, 4326, corner, "uint8") as chip:
            chip.write(np.full((1, 3, 3), 1 + hh, "uint8"))
    run(
        home,
        "data: {table: rows.shp}\nimagery: {s: {scenes: 'chip*.tif', dates: none}}\nnodes: {v: {direct: {imagery: s}}}",
    )
    done = ss.package(home / "results", home / "a.zip")
    assert not [name for name in done.files if name.startswith(("rows", "chip"))]
    assert {"rows.shp", "rows.dbf", "rows.shx", "chip7.tif"} <= {file.path for file in done.left_out}


@pytest.mark.parametrize("way", ["above", "absolute", "pinned"])
def test_data_outside_the_folder_come_along(home, cli, monkeypatch, way):
    (data := home.with_name("data")).mkdir()
    digest = hashlib.sha256((home / "rows.csv").rename(data / "rows.csv").read_bytes()).hexdigest()
    tables = {
        "above": "../data/rows.csv",
        "absolute": data / "rows.csv",
        "pinned": f"{{name: rows.csv, sha256: '{digest}'}}",
    }
    monkeypatch.setenv("STUDYSPEC_DATA", str(data))
    run(home, f"data: {{table: {tables[way]}}}")
    _, there = unpacked(home)
    assert cli("verify", next(there.rglob("results")))[0] == 0 and str(
        home.parent
    ).encode() not in everything(there)


def test_what_would_not_verify_or_would_leak_is_refused(home, cli):
    def refused(words, out="a.zip"):
        code, printed = cli("package", home / "results", "--out", home / out)
        return code == 2 and words in printed and not (home / "a.zip").exists()

    quoted = f"question: What of {PLACES.lat[3]}, {PLACES.lon[3]}?"
    run(home, f"data: {{table: rows.csv, join: [{{table: gps.csv, by: hh}}]}}\n{quoted}")
    assert refused("quotes the coordinates")
    run(home, "data: {table: rows.csv}")
    (home / "other.zip").write_text("Mine.")
    assert refused("was not written by", "other.zip")
    (home / "results/estimates.tex").write_text("9")
    assert refused("estimates.tex has changed")
    ROWS[1:].to_csv(home / "rows.csv", index=False)
    assert refused("`rows.csv` is missing, or has changed")


def test_the_packed_software_alone_verifies_a_study_that_needs_an_extra(home):
    xarray = pytest.importorskip("xarray")
    run(home, "data: {table: rows.csv}")
    _, there = unpacked(home)
    assert f"xarray=={xarray.__version__}" in (there / "requirements.txt").read_text().split()
    shutil.unpack_archive(next(there.glob("software/*.whl")), there / "installed", "zip")
    command = [sys.executable, "-m", "studyspec", "verify", there / "results"]
    done = subprocess.run(command, cwd=there / "installed", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
