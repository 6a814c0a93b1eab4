"""Each unit gets its own simulated chip, whole, whatever holds it."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from PIL import Image
from rasterio.transform import Affine

import studyspec as ss
from studyspec.measurement.measure import measure
from studyspec.registration.inputs import record_inputs
from tests.imagery.rasters import (
    MOSAIKS,
    centres,
    direct,
    noise,
    patches,
    prepare,
    read,
    refusal,
    shifted,
    values,
    write,
)

CHIPS = noise(7, 3, 10, 12, dtype="uint8")
ORDER = [5, 0, 6, 5, 2]
TABLE = pd.DataFrame({"id": ORDER})
TIFFS = {"scenes": {"chips": "{id}.tif"}}
SAVE = {
    "tif": write,
    "png": lambda path, chip: Image.fromarray(np.moveaxis(chip, 0, 2)).save(path),
    "npy": lambda path, chip: np.save(path, np.moveaxis(chip, 0, 2)),
    "npz": np.savez,
}


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("STUDYSPEC_CACHE", str(tmp_path / "cache"))


def save(folder, chips=CHIPS, kind="tif"):
    """As GeoTIFFs, they all lie on the same ground."""
    for number, chip in enumerate(chips):
        SAVE[kind](folder / f"{number}.{kind}", chip)


@pytest.mark.parametrize("kind", SAVE)
def test_an_encoder_sees_the_whole_chip(tmp_path, kind):
    save(tmp_path, kind=kind)
    found = patches(tmp_path, TABLE, {"scenes": {"chips": f"{{id}}.{kind}"}})
    np.testing.assert_array_equal(found[:, 0], CHIPS[ORDER])


@pytest.mark.parametrize("form", ["keys", "names", "positions"])
def test_one_file_of_arrays(tmp_path, form):
    if form == "positions":
        np.save(name := tmp_path / "all.npy", CHIPS)
    else:
        named = {str(number): chip for number, chip in enumerate(CHIPS)}
        arrays = {"chips": CHIPS[::-1], "id": np.arange(7)[::-1]} if form == "keys" else named
        np.savez(name := tmp_path / "all.npz", **arrays)
    found = values(tmp_path, TABLE, {"scenes": {"chips": name.name, "by": "id"}}, "b2")
    np.testing.assert_allclose(found, CHIPS[ORDER, 1].mean(axis=(1, 2)))


def test_chips_of_several_sizes_in_several_tiles(tmp_path):
    chips = [noise(150 + number % 3, 140 + number % 2, seed=number) for number in range(30)]
    save(tmp_path, chips)
    nodes = {"v": direct(reduce="sum"), "a": direct("s > 100", "area"), "f": MOSAIKS}
    found = read(tmp_path, pd.DataFrame({"id": range(30)}), TIFFS, nodes)
    np.testing.assert_allclose(found.values["v"], [chip.sum() for chip in chips])
    np.testing.assert_allclose(found.values["a"], [(chip > 100).sum() * 0.09 for chip in chips], rtol=1e-5)
    assert np.isfinite(found.features["f"]).all() and (found.coverage["s"].usable == 1).all()


@pytest.mark.parametrize(
    ("patch", "part", "usable"), [("120 m", np.s_[3:7, 4:8], 1), ("40 px", np.s_[:, :], 0.075)]
)
def test_a_patch_is_the_middle_and_never_reaches_a_neighbour(tmp_path, patch, part, usable):
    save(tmp_path)
    found = read(tmp_path, TABLE, TIFFS | {"patch": patch}, {"v": direct("red")})
    np.testing.assert_allclose(found.values["v"], [chip[0][part].mean() for chip in CHIPS[ORDER]])
    np.testing.assert_allclose(found.coverage["s"].usable, usable)


def test_patches_of_pixels_do_not_join_across_chips(tmp_path):
    save(tmp_path, np.ones((7, 3, 3), "uint16"))
    nodes = {"v": direct("s > 0", min_patch="1 ha")}
    assert read(tmp_path, TABLE, TIFFS, nodes).values["v"].tolist() == [0] * 5


def test_transparent_pixels_and_fill_values_are_unusable(tmp_path):
    picture = np.full((2, 2, 4), 200, "uint8")
    picture[0, 0] = 9, 9, 9, 0
    Image.fromarray(picture).save(tmp_path / "1.png")
    write(tmp_path / "1.tif", np.array([[7, 200]], "uint16"), nodata=7)
    for kind in ("png", "tif"):
        entry = {"scenes": {"chips": f"{{id}}.{kind}"}}
        assert values(tmp_path, pd.DataFrame({"id": [1]}), entry, "red").tolist() == [200]


def test_a_chip_for_each_period_with_padded_names(tmp_path):
    table = pd.DataFrame({"id": [1, 1, 2, 2], "year": [2010, 2011] * 2})
    for level, (unit, year) in enumerate(table.values[:3]):
        write(tmp_path / f"{year}/{unit:03}.tif", np.full((2, 2), level, "uint16"))
    entry = {"scenes": {"chips": "{year}/{id:03}.tif"}, "window": "period"}
    found = read(tmp_path, table, entry, unit="id", time="year")
    np.testing.assert_array_equal(found.values["v"], [0, 1, 2, np.nan])
    assert str(found.coverage["s"].last[1]) == "2011-12-31"


def test_a_changed_chip_changes_the_values_and_the_lock(tmp_path):
    locks = []
    for level in (1, 2):
        write(tmp_path / "0.tif", np.full((2, 2), level, "uint16"))
        assert values(tmp_path, TABLE, TIFFS)[1] == level
        locks.append(record_inputs(prepare(tmp_path, TABLE, TIFFS)[0])["0.tif"])
    assert locks[0] != locks[1]


def test_refusals(tmp_path):
    def said(entry=TIFFS, node=None):
        return refusal(tmp_path, TABLE, entry, {"v": node or direct("b1")}).message

    assert "no chip for any row, such as `5.tif`" in said()
    save(tmp_path, CHIPS.astype("uint16"))
    write(tmp_path / "2.tif", noise(2, 10, 12))
    assert "number of bands: 3 in `0.tif`, and 2 in `2.tif`" in said()
    write(tmp_path / "2.tif", noise(3, 10, 12), Affine(10, 0, 480_000, 0, -10, 120_000))
    assert "pixels of `2.tif`" in said(node=direct("b1 > 9", "area"))
    (tmp_path / "2.tif").write_bytes(b"<html>")
    assert "`2.tif` cannot be read" in said()
    save(tmp_path, kind="npy")
    arrays = {"scenes": {"chips": "{id}.npy"}}
    assert "how large a pixel is" in said(arrays, direct("b1 > 9", "area"))
    np.save(tmp_path / "2.npy", np.array([{}]), allow_pickle=True)
    assert "`2.npy` cannot be read" in said(arrays)
    np.save(tmp_path / "all.npy", CHIPS[:6])
    table, entry = pd.DataFrame({"id": [1, 6]}), {"scenes": {"chips": "all.npy", "by": "id"}}
    assert "counted from 0" in refusal(tmp_path, table, entry).message


def run(table, scenes, analysis, nodes, **keys):
    data = {"location": {"x": "lon", "y": "lat"}} if "lon" in table else {}
    imagery, analyses = {"s": {"scenes": scenes}}, {"main": analysis}
    study = ss.Study(studyspec=1, name="a", data=data, imagery=imagery, nodes=nodes, analyses=analyses)
    return ss.run(study, data=table, **keys)


def test_units_that_share_a_chip_are_one_cluster(tmp_path):
    np.save(tmp_path / "all.npy", noise(60, 4, 4))
    table = pd.DataFrame({"id": np.arange(310) // 5}).eval("aid = id % 2")
    scenes, nodes = {"chips": str(tmp_path / "all.npy"), "by": "id"}, {"v": direct()}
    found, declared = (
        run(table, scenes, {"formula": "v ~ aid", **keys}, nodes, out=tmp_path / "out")
        for keys in ({}, {"dependence": {"cluster": "id"}})
    )
    assert found["main"].std_error == pytest.approx(declared["main"].std_error)
    assert any("10 of 310 rows have no chip" in finding.message for finding in found.findings)


def test_units_that_share_a_chip_are_held_out_together(tmp_path):
    """Each chip's label is noise, which a model could only repeat from the chip's other units."""
    np.save(tmp_path / "all.npy", noise(40, 6, 6))
    table = pd.DataFrame({"id": np.arange(200) // 5, "y": np.random.default_rng(0).normal(size=40).repeat(5)})
    node = {"imagery": "s", "encoder": {"mosaiks": {"features": 128}}, "labels": "y", "model": "ridge"}
    entry = {"scenes": {"chips": "all.npy", "by": "id"}}
    found = measure(*prepare(tmp_path, table, entry, {"f": {"indirect": node}})).predictions["f"].values
    assert np.corrcoef(found, table.y)[0, 1] < 0.4


def test_many_small_files_on_a_map_are_read_in_small_tiles(tmp_path):
    corners = [(60 * row, 60 * column) for row in range(5) for column in range(5)]
    for level, corner in enumerate(corners):
        write(tmp_path / f"{chr(97 + level)}.tif", np.full((20, 20), level, "uint16"), shifted(*corner))
    found = values(tmp_path, centres(*np.add(corners, 15)), {"patch": "9 px"})
    assert found.tolist() == list(range(25))


def test_the_landsat_chips_of_uganda_run_as_they_are():
    folder = Path(os.environ.get("STUDYSPEC_DATA", "")) / "uganda-yop"
    if not folder.is_dir():
        pytest.skip("needs uganda-yop under $STUDYSPEC_DATA")
    table, stored = pd.read_csv(folder / "units.csv"), np.load(folder / "chips64.npz")
    found = values(folder, table[["key"]], {"scenes": {"chips": "chips64.npz", "by": "key"}}, "b1")
    means = pd.Series(stored["chips"][:, 0].mean(axis=(1, 2)), stored["key"])
    np.testing.assert_allclose(found, table.key.map(means))


def test_a_value_outside_the_valid_range_is_missing(tmp_path):
    save(tmp_path, [np.array([[10, 30, 249, 254]], "uint8")])
    with rasterio.open(tmp_path / "0.tif", "r+") as file:
        file.update_tags(valid_range="0, 100")
    assert values(tmp_path, pd.DataFrame({"id": [0]}), TIFFS) == [20]
