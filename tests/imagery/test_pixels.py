"""Missing pixels, radiometry and composites."""

import json
import warnings

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely

from studyspec.imagery.pixels.composite_kernels import median
from studyspec.imagery.sources.interface import OpenRasters
from tests.imagery.rasters import (
    GRID,
    MOSAIKS,
    UTM,
    centres,
    direct,
    noise,
    patches,
    read,
    refusal,
    values,
    write,
)

NDVI = "(nir - red) / (nir + red)"
MIDDLE = centres((4, 4))


def flat(*levels, dtype="uint16"):
    return np.array(levels, dtype)[:, None, None] * np.ones((9, 9), dtype)


@pytest.mark.parametrize("dates", [*range(1, 14), 31, 64, 100])
def test_the_sorting_network_gives_the_median(dates):
    rng = np.random.default_rng(dates)
    stack = rng.normal(size=(dates, 700)).astype(np.float32)
    stack[rng.random(stack.shape) < rng.random(700)] = np.nan
    median(stack, np.nan, None, found := np.empty(700, np.float32))
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_array_equal(found, np.nanmedian(stack, axis=0))


@pytest.mark.parametrize("composite", ["median", "mean", "variance", "min", "max", "sum", "stack"])
def test_composites_are_of_the_usable_dates_in_physical_units(tmp_path, composite):
    stored, clouds = noise(5, 2, 9, 9), np.random.default_rng(1).random((5, 1, 9, 9)) < 0.3
    stored[0, 0, :3] = 0
    for day in range(5):
        image = np.concatenate([stored[day], clouds[day]])
        write(tmp_path / f"2010-01-0{day + 1}.tif", image, nodata=0, scales=[0.5, 2, 1], offsets=[-3, 0, 0])
    physical = np.where(clouds | (stored == 0), np.nan, stored * [[[0.5]], [[2]]] + [[[-3]], [[0]]])
    summaries = {"variance": np.nanvar, "sum": np.sum, "stack": lambda values, axis: values}
    with warnings.catch_warnings(action="ignore"):
        expected = (summaries.get(composite) or getattr(np, f"nan{composite}"))(physical, axis=0)
    if composite == "variance":
        expected[np.isfinite(physical).sum(axis=0) < 2] = np.nan
    entry = {"bands": ["red", "nir", "qa"], "mask": "qa == 1", "patch": "9 px", "composite": composite}
    np.testing.assert_allclose(patches(tmp_path, MIDDLE, entry)[0], expected.reshape(-1, 2, 9, 9), rtol=1e-6)
    difference = np.nanmean(expected[..., 0, :, :] - expected[..., 1, :, :])
    if composite in ("variance", "min", "max"):
        with warnings.catch_warnings(action="ignore"):
            each = physical[:, 0] - physical[:, 1]
            by_pixel = (summaries.get(composite) or getattr(np, f"nan{composite}"))(each, axis=0)
        difference = by_pixel[np.isfinite(each).sum(axis=0) > (composite == "variance")].mean()
    assert values(tmp_path, MIDDLE, entry, "red - nir")[0] == pytest.approx(difference, rel=1e-6)


def test_the_least_cloudy_date_is_chosen_at_each_unit(tmp_path):
    first, second = np.full((2, 40, 40), 1, "uint16"), np.full((2, 40, 40), 2, "uint16")
    first[1], first[1, :10, :10] = 0, 1
    second[1], second[1, :10, :10], second[1, 30, 30] = 1, 0, 0
    write(tmp_path / "2010-01-01.tif", first)
    write(tmp_path / "2010-02-01.tif", second)
    entry = {"bands": ["red", "qa"], "mask": "qa == 1", "patch": "5 px", "composite": "least-cloudy"}
    table = centres((4, 4), (30, 30))
    assert values(tmp_path, table, entry).tolist() == [2, 1]
    assert values(tmp_path, table, entry | {"patch": "100 m"}).tolist() == [2, 1]
    assert patches(tmp_path, table, entry).mean(axis=(1, 2, 3, 4)).tolist() == [2, 1]


def test_zero_is_data_and_fill_values_are_not(tmp_path):
    image = np.zeros((9, 9), "float32")
    image[0], image[1], image[2], image[3, :3] = -3.4e38, np.nan, np.inf, 18
    write(tmp_path / "a.tif", image, nodata=-3.4e38)
    result = read(tmp_path, MIDDLE, {"patch": "9 px"})
    assert (result.values["v"][0], result.coverage["s"].usable[0]) == (1, 6 / 9)
    assert np.isnan(values(tmp_path, MIDDLE, {"patch": "9 px", "min_usable": 0.7})[0])


def test_the_study_can_override_nodata_scale_and_offset(tmp_path):
    write(tmp_path / "a.tif", flat(0), nodata=0, scales=[7])
    assert np.isnan(values(tmp_path, MIDDLE)[0])
    assert values(tmp_path, MIDDLE, {"nodata": "none", "scale": 2, "offset": 5})[0] == 5


def test_a_files_own_mask_and_alpha_band_hide_pixels(tmp_path):
    with rasterio.open(write(tmp_path / "mask" / "a.tif", flat(5)), "r+") as file:
        file.write_mask(np.arange(81).reshape(9, 9) >= 27)
    assert read(tmp_path / "mask", MIDDLE, {"patch": "9 px"}).coverage["s"].usable[0] == 6 / 9
    image = flat(5, 5, 5, 255, dtype="uint8")
    image[3, :3] = 0
    write(tmp_path / "a.tif", image)  # GDAL calls the fourth of four bands of bytes alpha
    for bands, usable in (["red", "green", "blue"], 6 / 9), (["red", "green", "blue", "nir"], 1):
        result = read(tmp_path, MIDDLE, {"patch": "9 px", "bands": bands}, {"v": direct("red")})
        assert result.coverage["s"].usable[0] == usable


def test_large_whole_numbers_stay_exact_and_classes_stay_classes(tmp_path):
    for day, code in ((1, 2**24 + 1), (2, 2**24 + 3)):
        write(tmp_path / f"2010-01-0{day}.tif", flat(code, dtype="uint32"))
    assert values(tmp_path, MIDDLE)[0] == 2**24 + 2
    assert values(tmp_path, MIDDLE, {"classes": ["s"]})[0] == 2**24 + 1


def test_a_band_that_the_mask_tests_is_still_scaled_and_averaged(tmp_path):
    for day, red in ((1, 1000), (2, 2000)):
        write(tmp_path / f"2010-01-0{day}.tif", flat(red, 4500, 2))
    entry = {"bands": ["red", "nir", "qa"], "mask": "red == 0 | qa == 1"}
    assert values(tmp_path, MIDDLE, entry, "red")[0] == 1500
    assert values(tmp_path, MIDDLE, entry, "ifelse(red != 0, nir / red, 0)")[0] == 3
    entry["scale"] = 1e-4
    assert values(tmp_path, MIDDLE, entry, "(nir - red) / (nir + red)")[0] == pytest.approx(0.5)
    assert values(tmp_path, MIDDLE, entry, "qa == 2")[0] == 1


def test_a_lone_band_may_be_its_own_mask(tmp_path):
    write(tmp_path / "a.tif", image := noise(9, 9))
    entry = {"bands": ["rain"], "mask": "rain > 200", "scale": 2, "patch": "9 px"}
    assert values(tmp_path, MIDDLE, entry)[0] == pytest.approx(2 * image[image <= 200].mean())


def test_another_nodes_value_never_chooses_an_encoders_bands(tmp_path):
    for seed, band in enumerate(("red", "nir", "blue")):
        write(tmp_path / f"2010_{band}.tif", noise(9, 9, seed=seed))
    nodes = {"v": direct("nir - red"), "f": MOSAIKS}
    assert "`2010_blue.tif` is none of" in refusal(tmp_path, MIDDLE, {"patch": "9 px"}, nodes).message


@pytest.mark.parametrize("names", [("l_2010_B3", "l_2010_B4"), ("green", "blue")])
def test_files_named_as_different_bands_are_not_composited_as_dates(tmp_path, names):
    for level, name in enumerate(names):
        write(tmp_path / f"{name}.tif", flat(level))
    assert "the same ground" in refusal(tmp_path, MIDDLE, {}, {"v": direct("red")}).message


def test_a_band_may_run_into_the_date_in_a_name(tmp_path):
    for name, level in {"red_2010": 1, "RED2011": 3, "nir2011": 50}.items():
        write(tmp_path / f"{name}.tif", flat(level))
    assert values(tmp_path, MIDDLE, {}, "red")[0] == 2


def test_text_in_an_expression_and_a_folder_of_scenes_are_refused(tmp_path):
    write(tmp_path / "scenes" / "a.tif", flat(1))
    assert "is text" in refusal(tmp_path, MIDDLE, {}, {"v": direct('ifelse(b1 > 3, "a", "b")')}).message
    assert "is text" in refusal(tmp_path, MIDDLE, {"mask": 'qa == "cloud"'}).message
    assert "scenes/*.tif" in refusal(tmp_path, MIDDLE, {"scenes": "scenes"}).hint


@pytest.mark.parametrize("own", [0, -0.1, 0.05])
def test_a_sentinel_2_files_own_offset_comes_before_its_date(tmp_path, own):
    write(tmp_path / "20230101.tif", flat(1200, 3000), scales=[1e-4] * 2, offsets=[own] * 2)
    entry = {"bands": ["red", "nir"], "sensor": "sentinel-2-l2a"}
    assert values(tmp_path, MIDDLE, entry, "nir")[0] == pytest.approx(0.3 + own)


def test_encoders_never_see_the_masks_bands(tmp_path):
    write(tmp_path / "a.tif", noise(3, 9, 9))
    result = read(
        tmp_path, MIDDLE, {"bands": ["a", "qa", "b"], "mask": "qa > 240", "patch": "9 px"}, {"f": MOSAIKS}
    )
    assert result.examples["s"].bands == ("a", "b")
    assert result.examples["s"].patches[0].shape == (2, 9, 9)


def test_a_footprint_is_left_out_with_its_buffer(tmp_path):
    image = np.zeros((41, 41), "uint16")
    image[:, 19:22] = 100
    write(tmp_path / "a.tif", image)
    x = GRID.c + 30 * 20.5
    road = gpd.GeoSeries([shapely.LineString([(x, GRID.f + 999), (x, GRID.f - 9999)])], crs=UTM)
    road.to_crs(4326).to_file(tmp_path / "road.gpkg")
    result = read(
        tmp_path, centres((20, 20)), {"patch": "21 px", "footprint": {"table": "road.gpkg", "buffer": "40 m"}}
    )
    assert (result.values["v"][0], result.coverage["s"].usable[0]) == (0, 18 / 21)
    assert "road.gpkg" in [file.name for file in result.inputs]


def test_landsat_bands_are_numbered_by_satellite_and_scaled(tmp_path):
    def stored(reflectance):
        return flat(round((reflectance + 0.2) / 2.75e-5))

    for scene, red, nir in (
        ("LT05_L2SP_171060_20100615_20200823_02_T1", 3, 4),
        ("LC08_L2SP_171060_20140615_20200911_02_T1", 4, 5),
    ):
        for number in (3, 4, 5):
            write(tmp_path / f"{scene}_SR_B{number}.tif", stored({red: 0.1, nir: 0.3}.get(number, 0.9)))
        write(tmp_path / f"{scene}_QA_PIXEL.tif", flat(21824))
        write(tmp_path / f"{scene}_ST_QA.tif", flat(255))
    for year in (2010, 2014):
        entry = {"sensor": "landsat-c2-l2", "window": {"start": year, "end": year}}
        assert values(tmp_path, MIDDLE, entry, NDVI)[0] == pytest.approx(0.5, abs=1e-4)
    for path in tmp_path.glob("*QA*"):
        path.unlink()
    assert "masks clouds" in refusal(tmp_path, MIDDLE, entry, {"v": direct(NDVI)}).message
    assert values(tmp_path, MIDDLE, entry | {"mask": False}, "nir08")[0] == pytest.approx(0.3, abs=1e-4)


@pytest.mark.parametrize(
    ("baseline", "flag", "added", "scl"),
    [
        ("05.00", False, 1000, 4),  # an old scene, reprocessed
        ("05.00", True, 0, 4),  # the offset is stated, and already applied
        ("05.00", False, 0, 4),  # the flag is wrong
        ("05.00", True, 1000, 4),  # the flag is wrong the other way
        ("02.14", None, 0, 4),
        ("05.00", None, 1000, 5),  # no plants to tell by
    ],
)
def test_the_sentinel_2_offset_is_applied_exactly_once(tmp_path, baseline, flag, added, scl):
    assets = {}
    for band, level in (("red", 700 + added), ("nir", 2300 + added), ("scl", scl)):
        write(tmp_path / f"{band}.tif", flat(level))
        stated = {"scale": 1e-4, "offset": -0.1} if band != "scl" else {}
        assets[band] = {"href": f"{band}.tif", "raster:bands": [stated]}
    facts = {"datetime": "2019-06-01T10:00:00Z", "s2:processing_baseline": baseline}
    item = {"id": "a", "properties": facts | {"earthsearch:boa_offset_applied": flag}, "assets": assets}
    (tmp_path / "a.json").write_text(json.dumps(item))
    for entry in ({"sensor": "sentinel-2-l2a"}, {}):
        assert values(tmp_path, MIDDLE, entry | {"scenes": "a.json"}, NDVI)[0] == pytest.approx(
            0.5333, abs=1e-4
        )
    overridden = values(tmp_path, MIDDLE, {"scenes": "a.json", "offset": 0.5}, "red")
    assert overridden[0] == pytest.approx(0.57 + added / 1e4)


def test_alphaearth_is_decoded_before_it_is_averaged(tmp_path):
    stored = np.random.default_rng(0).integers(-128, 128, (64, 9, 9)).astype("int8")
    stored[3, 0] = -128
    write(tmp_path / "2020.tif", stored, descriptions=[f"A{axis:02}" for axis in range(64)])
    kept = stored[3][stored[3] != -128]
    found = values(tmp_path, MIDDLE, {"sensor": "alphaearth", "patch": "9 px"}, "A03")
    assert found[0] == pytest.approx(np.mean(np.sign(kept) * (kept / 127.5) ** 2), abs=1e-6)


@pytest.mark.parametrize(
    ("sensor", "files", "value", "expected"),
    [
        ("viirs", {"npp_20140101-20140131.avg_rade9h": 0, "npp_20140101-20140131.cf_cvg": 3}, None, 0),
        ("viirs", {"npp_20140101-20140131.avg_rade9h": 0, "npp_20140101-20140131.cf_cvg": 0}, None, np.nan),
        ("viirs", {"lights-2014": 4}, None, 4),
        ("hansen", {"GFC-2023_lossyear_00N": 0, "GFC-2023_datamask_00N": 1}, "lossyear > 0", 0),
        ("hansen", {"GFC-2023_lossyear_00N": 0, "GFC-2023_datamask_00N": 2}, "lossyear > 0", np.nan),
        ("chirps", {"chirps-v2.0.2014.01": -9999, "chirps-v2.0.2014.02": 8}, None, 8),
        ("sentinel-1", {"S1A_20140101_vv": 3, "S1A_20140101_vh": 2}, "vv / vh", 1.5),
        (
            "modis",
            {"MOD.A2014017_250m_16_days_NDVI": 5000, "MOD.A2014017_250m_16_days_pixel_reliability": 0},
            "ndvi",
            0.5,
        ),
    ],
)
def test_presets_read_files_as_their_providers_name_them(tmp_path, sensor, files, value, expected):
    for name, level in files.items():
        write(tmp_path / f"{name}.tif", flat(level, dtype="int16"), scales=[1e4] if "NDVI" in name else None)
    entry = {"sensor": sensor, "window": {"start": 2014, "end": "2014-02" if sensor == "chirps" else 2014}}
    np.testing.assert_allclose(values(tmp_path, MIDDLE, entry, value), expected)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "int32", "float32"])
@pytest.mark.parametrize(("nodata", "scale"), [("none", 1), ("none", 0.5), (0, 2.75e-5), (100_000, 1)])
def test_the_median_is_the_same_however_values_are_stored(tmp_path, dtype, nodata, scale):
    """A type's extremes are data where the study says so, and a byte's largest value is data in a picture."""
    rng, limits = np.random.default_rng(0), np.iinfo(dtype if dtype[-2:] != "32" else "int16")
    stored = rng.choice([limits.min, 0, 1, 7, 100, limits.max], (4, 2, 9, 9)).astype(dtype)
    stored[:, 1] = stored[:, 1].clip(max=100)
    clouds = rng.random((4, 1, 9, 9)) < 0.3
    for day in range(4):
        write(tmp_path / f"2010-01-0{day + 1}.tif", np.concatenate([stored[day], clouds[day]]))
    entry = {"bands": ["a", "b", "qa"], "mask": "qa == 1", "patch": "9 px", "scale": scale, "offset": -0.2}
    found = patches(tmp_path, MIDDLE, entry | {"nodata": nodata})[0, 0]
    fills = [] if nodata == "none" else [nodata, -128, -32768, 65535, *[32767] * (dtype == "int16")]
    with warnings.catch_warnings(action="ignore"):
        expected = np.nanmedian(
            np.where(clouds | np.isin(stored, fills), np.nan, stored * scale - 0.2), axis=0
        )
    rounding = 2 * np.finfo(np.float32).eps * np.nanmax(np.abs(expected))
    np.testing.assert_allclose(found, expected, rtol=0, atol=rounding)


def test_a_negative_scale_turns_the_order_of_dates(tmp_path):
    for year, level in enumerate((1, 2, 3, 4), 2010):
        write(tmp_path / f"{year}.tif", flat(level), scales=[-1])
    assert values(tmp_path, MIDDLE) == [-2.5]
    assert values(tmp_path, MIDDLE, {"bands": ["v"], "classes": ["v"]}) == [-3]


def test_bands_under_cloud_are_not_decoded(tmp_path, monkeypatch):
    for year, cloudy in ((2010, 0), (2011, 1), (2012, 0)):
        write(tmp_path / f"{year}_red.tif", flat(year))
        write(tmp_path / f"{year}_qa.tif", flat(cloudy))
    decoded, original = [], OpenRasters.read
    monkeypatch.setattr(
        OpenRasters,
        "read",
        lambda self, raster, *rest: decoded.append(raster.name) or original(self, raster, *rest),
    )
    entry = {"bands": ["red", "qa"], "mask": "qa == 1"}
    assert values(tmp_path, MIDDLE, entry | {"composite": "max"}, "red") == [2012]
    assert "2011_qa.tif" in decoded and "2011_red.tif" not in decoded
    assert np.isnan(values(tmp_path, MIDDLE, entry | {"composite": "sum"}, "red"))


@pytest.mark.parametrize(
    ("sensor", "as_stored"),
    [("landsat-c2-l2", lambda x: (x + 0.2) / 2.75e-5), ("sentinel-2-l2a", lambda x: x * 1e4)],
)
def test_a_floating_point_export_is_scaled_only_if_it_still_needs_it(tmp_path, sensor, as_stored):
    reflectance = np.random.default_rng(0).uniform([[[0.02]], [[0.2]]], [[[0.07]], [[0.4]]], (2, 600, 600))
    reflectance[:, 100:] = np.nan  # the ground lies far from the file's centre
    entry = {"sensor": sensor, "bands": ["red", "nir"], "mask": "false", "patch": "5 px"}
    for stored in (reflectance, as_stored(reflectance)):
        write(tmp_path / "median_2023.tif", stored.astype("float32"))
        np.testing.assert_allclose(
            patches(tmp_path, MIDDLE, entry)[0, 0], reflectance[:, 2:7, 2:7], atol=1e-6
        )


def test_floating_point_landsat_in_unknown_units_is_refused_until_the_study_scales_it(tmp_path):
    write(tmp_path / "2015.tif", flat(500, 3000, dtype="float32"))
    entry = {"sensor": "landsat-c2-l2", "bands": ["red", "nir"]}
    assert "near 500" in refusal(tmp_path, MIDDLE, entry, {"v": direct("red")}).message
    assert values(tmp_path, MIDDLE, entry | {"scale": 1e-4}, "red") == pytest.approx([0.05])
