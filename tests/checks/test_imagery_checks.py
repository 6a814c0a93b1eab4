"""The variants of the imagery and data checks that their pages' examples do not reach."""

# ruff: noqa: E501 (a study on one line keeps each table of cases readable)

import numpy as np
import pytest
import shapely

import studyspec as ss
from studyspec.checks.imagery._shared_ground import describe_patches, describe_polygons
from studyspec.checks.imagery.displacement_exceeds_patch import chance_outside
from studyspec.pipeline.review import check_study
from studyspec.stats.sphere import EARTH_RADIUS
from tests.checks.villages import villages, write_scene, write_study

LOCATED = "data: {location: {x: lon, y: lat}}\n"
FEATURES = "{indirect: {features: ['A*'], imagery: early}}"
PREDICTED = "{indirect: {predictions: predicted, labels: survey, held_out: true, imagery: late}}"
STARTS = "table['start'] = np.where(table.aid == 1, np.where(table.village < 390, 2013, 2010), np.nan)"


@pytest.fixture
def verdict(tmp_path):
    """A check's severities on a study, `not evaluated`, or `passed`. Without code no data are opened."""

    def judge(check, fragment, code=None):
        review = check_study(ss.load(write_study(tmp_path, fragment, code or "")), no_data=code is None)
        assert not [item for item in review.findings if item.check.startswith("invalid")], review.findings
        judge.findings = [item for item in review.findings if item.check == check]
        skipped = any(item.check == check for item in review.not_evaluated)
        return " ".join(item.severity for item in judge.findings) or (
            "not evaluated" if skipped else "passed"
        )

    return judge


def control_study(entry, when, node=FEATURES, analysis="formula: wealth ~ aid + land"):
    nodes = f"nodes: {{land: {node}, aid: {{when: {when}}}}}"
    return f"imagery: {{early: {entry}}}\n{nodes}\nanalyses: {{main: {{{analysis}}}}}"


@pytest.mark.parametrize(
    ("window", "when", "code", "expected"),
    [
        ("{end: 2011-02-28}", "2011-03-01", None, "passed"),
        ("{end: 2011-03-01}", "2011-03-01", None, "error"),
        ("{end: 2011-02-28}", "2011", None, "error"),
        ("{end: 2010}", "2011", None, "passed"),
        ("{end: 2010}", "null", None, "not evaluated"),
        ("null", "2011", "", "not evaluated"),
        ("{before: aid, length: 2 y}", "start", None, "passed"),
        ("{after: aid, length: 2 y}", "start", None, "error"),
        ("{end: 2011}", "start", None, "not evaluated"),
        ("{end: 2011}", "start", STARTS, "error"),
        ("{end: 2009}", "start", STARTS, "passed"),
    ],
)
def test_post_treatment_imagery(verdict, window, when, code, expected):
    assert verdict("post-treatment-imagery", control_study(f"{{window: {window}}}", when), code) == expected


def test_only_units_in_the_analysis_are_judged_and_they_are_counted(verdict):
    entry = "{window: {end: 2011}}"
    verdict(
        "post-treatment-imagery",
        control_study(entry, "start"),
        STARTS + "; table.loc[390:, ['aid', 'start']] = 1, 2010",
    )
    assert verdict.findings[0].details["units"] == 10
    narrowed = control_study(entry, "start", analysis="formula: wealth ~ aid + land, where: village < 390")
    assert verdict("post-treatment-imagery", narrowed, STARTS) == "passed"


def test_a_direct_control_is_a_warning_unless_the_treatment_causes_it(verdict):
    study = control_study("{scenes: a.tif, window: {end: 2012}}", 2011, "{direct: {imagery: early}}")
    assert verdict("post-treatment-imagery", study) == "warning"
    assert verdict("post-treatment-imagery", study + "\ndag: [wealth ~ aid, land ~ aid]") == "error"


@pytest.mark.parametrize(
    "node",
    [
        "{direct: {imagery: early, weights: people}}",
        "{indirect: {imagery: early, encoder: mean, weights: people}}",
    ],
)
@pytest.mark.parametrize(
    ("window", "expected"),
    [("{end: 2010}", "passed"), ("{end: 2015}", "warning"), ("{after: aid, length: 1 y}", "warning")],
)
def test_the_weights_of_a_control_are_dated_too(verdict, node, window, expected):
    entries = (
        f"{{scenes: a.tif, patch: 2 km, window: {{end: 2010}}}}, people: {{scenes: b.tif, window: {window}}}"
    )
    assert verdict("post-treatment-imagery", LOCATED + control_study(entries, 2011, node)) == expected
    assert all("`land` is weighted by `people`" in item.message for item in verdict.findings)


def test_moderators_are_judged_as_controls_are(verdict):
    analysis = "formula: wealth ~ aid, estimand: ate, heterogeneity: {by: [land]}"
    assert (
        verdict("post-treatment-imagery", control_study("{window: {end: 2012}}", 2011, FEATURES, analysis))
        == "error"
    )
    assert "moderator" in verdict.findings[0].message


@pytest.mark.parametrize(("scenes", "expected"), [("2009*", "passed"), ("*", "error")])
def test_without_a_window_the_scenes_give_the_dates(verdict, scenes, expected):
    entry = f"{{scenes: 'scenes/{scenes}.tif', bands: [red, nir], patch: 4 px}}"
    study = LOCATED + control_study(entry, 2011, "{indirect: {imagery: early, encoder: summary}}")
    assert verdict("post-treatment-imagery", study) == "not evaluated"
    assert verdict("post-treatment-imagery", study, "") == expected


@pytest.mark.parametrize(
    ("window", "expected"), [("{end: 2010}", "passed"), ("{end: 2011}", "error"), ("period", "error")]
)
def test_a_panel_takes_its_dates_from_the_treatment(verdict, window, expected):
    study = "data: {unit: village, time: year}\n" + control_study(f"{{window: {window}}}", "null")
    assert (
        verdict("post-treatment-imagery", study, "table = panel.assign(A0=rng.normal(size=640))") == expected
    )


@pytest.mark.parametrize(
    ("window", "when", "code", "expected"),
    [
        ("{end: 2011-06}", "2011", None, "passed"),
        ("{before: aid, length: 1 y}", "2011", None, "error"),
        ("{end: 2012}", "start", STARTS, "error"),
        ("{end: 2014}", "start", STARTS, "passed"),
    ],
)
def test_outcome_before_treatment(verdict, window, when, code, expected):
    nodes = f"nodes: {{wealth: {PREDICTED}, aid: {{when: {when}}}}}"
    study = f"imagery: {{late: {{window: {window}}}}}\n{nodes}\nanalyses: {{main: {{formula: wealth ~ aid}}}}"
    assert verdict("outcome-before-treatment", study, code) == expected


ALL, BOTH = "scenes: 'scenes/*.tif', bands: [red, nir]", "sensor: landsat-c2-l2"


@pytest.mark.parametrize(
    ("early", "late", "value", "code", "expected"),
    [
        (ALL, ALL, "nir", None, "warning"),
        (ALL, ALL, "red", None, "passed"),
        (ALL, "scenes: 'other/*.tif'", "nir", None, "passed"),
        (ALL, "scenes: './scenes/2015-06-01.tif'", "nir", None, "warning"),
        (f"{ALL}, window: {{end: 2012}}", f"{ALL}, window: {{start: 2011}}", "nir", "", "passed"),
        (f"{ALL}, window: {{end: 2015}}", f"{ALL}, window: {{start: 2011}}", "nir", "", "warning"),
        (
            f"{ALL}, window: {{start: 2009, end: 2012}}",
            f"{ALL}, window: {{start: 2011, end: 2015}}",
            "nir",
            "",
            "passed",
        ),
        (
            "scenes: 'scenes/*15*.tif', bands: [red, nir]",
            "scenes: 'scenes/2*.tif', bands: [red, nir]",
            "nir",
            "",
            "warning",
        ),
        (
            f"{ALL}, season: {{start: 11-01, end: 02-29}}",
            f"{ALL}, season: {{start: 05-01, end: 08-31}}",
            "nir",
            None,
            "passed",
        ),
    ],
)
def test_shared_pixels_of_direct_nodes(verdict, early, late, value, code, expected):
    nodes = f"{{land: {{direct: {{imagery: early, value: {value}}}}}, green: {{direct: {{imagery: late, value: nir}}}}}}"
    study = f"imagery: {{early: {{{early}}}, late: {{{late}}}}}\nnodes: {nodes}\n{LOCATED}"
    assert (
        verdict("shared-pixels", study + "analyses: {main: {formula: green ~ aid + land}}", code) == expected
    )


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        (
            f"{BOTH}, window: {{start: 2014, end: 2015}}",
            f"{BOTH}, window: {{start: 2015, end: 2016}}",
            "error",
        ),
        (
            f"{BOTH}, window: {{start: 2014, end: 2014}}",
            f"{BOTH}, window: {{start: 2015, end: 2016}}",
            "passed",
        ),
        (
            f"{BOTH}, window: {{before: aid, length: 1 y}}",
            f"{BOTH}, window: {{after: aid, length: 1 y}}",
            "passed",
        ),
        (f"{BOTH}, window: {{end: 2015}}", "sensor: viirs-dnb, window: {end: 2015}", "passed"),
        ("window: {end: 2015}", "window: {end: 2015}", "not evaluated"),
    ],
)
def test_shared_pixels_of_imagery_processed_elsewhere(verdict, early, late, expected):
    study = f"imagery: {{early: {{{early}}}, late: {{{late}}}}}\nnodes: {{land: {FEATURES}, wealth: {PREDICTED}}}\n"
    assert verdict("shared-pixels", study + "analyses: {main: {formula: wealth ~ aid + land}}") == expected


def test_an_embedding_brings_its_own_training_date(verdict):
    entry = "{sensor: alphaearth, window: {start: 2017, end: 2017}}"
    assert verdict("encoder-leakage", control_study(entry, 2019)) == "warning"
    assert verdict("encoder-leakage", control_study("{}", 2019)) == "not evaluated"
    dated = "{indirect: {features: ['A*'], trained_until: 2011}}"
    assert verdict("encoder-leakage", control_study("{}", 2012, dated)) == "passed"
    assert verdict("encoder-leakage", control_study("{}", "start", dated), STARTS) == "warning"


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("sensor: sentinel-2-l2a, window: {start: 2015, end: 2019}", "warning"),
        ("sensor: sentinel-2-l2a, window: {end: 2019}", "passed"),
        ("sensor: dmsp-ols, window: {start: 2015}", "error"),
        ("sensor: landsat-c2-l2, resolution: 10 m", "error"),
        ("sensor: landsat-c2-l2, resolution: 90 m, bands: [red, nir]", "passed"),
        ("sensor: landsat-c2-l2, bands: [red, rededge1]", "error"),
        ("sensor: landsat-c2-l2, window: {start: 2015, end: 2015}, slices: 12", "passed"),
        ("sensor: landsat-c2-l2, window: {start: 2015, end: 2015}, slices: 120", "error"),
        ("sensor: landsat-c2-l2, window: {start: 2015-06-01, end: 2015-06-01}", "passed"),
    ],
)
def test_sensor_unavailable(verdict, entry, expected):
    assert verdict("sensor-unavailable", f"imagery: {{any: {{{entry}}}}}") == expected


def test_a_panels_periods_meet_the_mission_and_its_breaks(verdict):
    study = "data: {unit: village, time: year}\nimagery: {each: {sensor: %s, window: period}}"
    assert verdict("sensor-unavailable", study % "viirs-dnb") == "not evaluated"
    assert verdict("sensor-unavailable", study % "viirs-dnb", "table = panel") == "error"
    assert verdict("sensor-break", study % "landsat-c2-l2") == "not evaluated"
    assert verdict("sensor-break", study % "landsat-c2-l2", "table = panel") == "warning"
    assert verdict("sensor-break", study % "landsat-c2-l2", "table = panel[panel.year < 2013]") == "passed"


def test_one_sensor_after_another_is_a_break_only_for_the_same_quantity(verdict):
    study = "imagery: {a: {sensor: %s, window: {start: 2011, end: 2011}}, b: {sensor: viirs-dnb, window: {start: 2015, end: 2015}}}"
    assert verdict("sensor-break", study % "dmsp-ols") == "warning"
    assert verdict("sensor-break", study % "chirps") == "passed"


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("", "warning"),
        ("bands: [radiance]", "warning"),
        ("bands: [npp]", "passed"),
        ("resolution: 0.5 m", "passed"),
    ],
)
def test_imagery_that_cannot_be_from_a_sensor_does_not_lengthen_its_period(verdict, other, expected):
    study = "imagery: {a: {sensor: viirs-dnb, window: {start: 2014, end: 2014}}, b: {window: {start: 2018, end: 2018}, %s}}"
    assert verdict("sensor-break", study % other) == expected


def test_only_what_differs_is_called_a_mix(verdict):
    assert verdict("source-mismatch", "imagery: {a: {resolution: 30 m}, b: {resolution: 1 km}}") == "note"
    assert verdict.findings[0].message == "the imagery mixes 2 resolutions (30 m, 1 km)"


@pytest.mark.parametrize(("other", "expected"), [("", "passed"), (", w: {direct: {imagery: b}}", "note")])
def test_a_raster_that_only_weighs_is_no_mix(verdict, other, expected):
    study = "imagery: {a: {resolution: 30 m}, b: {resolution: 1 km}, c: {resolution: 30 m}}\n"
    study += f"nodes: {{v: {{direct: {{imagery: a, weights: b}}}}{other}}}"
    assert verdict("source-mismatch", study) == expected


@pytest.mark.parametrize(
    ("arms", "advice"), [("table.lon < 30.1", "buffer: 2 km"), ("table.aid", "a `scale`")]
)
def test_a_buffer_is_advised_only_if_it_leaves_controls(verdict, arms, advice):
    study = "nodes: {aid: {scale: 2 km}}\nanalyses: {main: {formula: wealth ~ aid}}"
    assert verdict("spillover", LOCATED + study, f"table['aid'] = ({arms}) * 1") == "warning"
    assert advice in verdict.findings[0].hint


@pytest.mark.parametrize("side", [1000, 6720, 8000, 9900, 11_000])
def test_the_chance_of_leaving_the_patch_matches_a_simulation(side):
    distance, angle = np.random.default_rng(0).uniform(0, [[5000], [2 * np.pi]], (2, 400_000))
    outside = distance * np.maximum(np.abs(np.cos(angle)), np.abs(np.sin(angle))) > side / 2
    assert chance_outside(side, 5000) == pytest.approx(outside.mean(), abs=0.002)


@pytest.mark.parametrize(
    ("location", "code", "words"),
    [
        ("{x: lon, y: lat}", "table[['lon', 'lat']] *= 1e5", "not degrees"),
        ("{x: a, y: b}", "table['a'], table['b'] = table.lat, table.lon + 70", "swapped"),
        ("{x: lat, y: lon}", "", "swapped"),
        ("{x: lon, y: lat, crs: 'EPSG:32636'}", "", "look like degrees"),
    ],
)
def test_suspect_coordinates(verdict, location, code, words):
    assert verdict("suspect-coordinates", f"data: {{location: {location}}}", code) == "error"
    assert words in verdict.findings[0].message


def test_overlap_of_patches_agrees_with_shapely():
    rng = np.random.default_rng(0)
    xy, arm = rng.uniform(0, 20_000, (300, 2)), rng.integers(2, size=300)
    lonlat = np.degrees(xy / EARTH_RADIUS)
    squares = shapely.buffer(shapely.points(xy), 500, cap_style="square")
    cores = shapely.buffer(shapely.points(xy), 500 * 0.993, cap_style="square")  # less is only touching
    own, other = shapely.STRtree(cores).query(cores, "overlaps")
    figures = describe_patches(lonlat, 1000, arm, np.random.default_rng(0))
    assert (figures["pairs"], figures["pairs_across_arms"]) == (
        len(own) / 2,
        (arm[own] != arm[other]).sum() / 2,
    )
    assert figures["overlapping"] == len(set(own))
    clear = figures["side_without_overlap"]
    assert clear == pytest.approx(np.abs(xy[own] - xy[other]).max(axis=1).min(), rel=0.01)
    assert describe_patches(lonlat, clear, arm, np.random.default_rng(0)) is None
    assert describe_polygons(squares, arm)["largest_share"] == pytest.approx(
        figures["largest_share"], rel=1e-3
    )
    assert describe_polygons(shapely.box(np.arange(5), 0, np.arange(5) + 1, 1), None) is None


@pytest.mark.parametrize(
    ("bands", "expected"), [("[swir16, swir22]", "passed"), ("[swir16, red]", "warning")]
)
def test_a_patch_in_pixels_is_as_wide_as_its_finest_band_makes_it(verdict, bands, expected):
    study = f"""data: {{location: {{x: lon, y: lat, displacement: 600 m}}}}
imagery: {{early: {{sensor: sentinel-2-l2a, bands: {bands}, patch: 64 px}}}}
nodes: {{land: {FEATURES}}}"""
    assert verdict("displacement-exceeds-patch", study) == expected


def test_what_the_pixels_show_withdraws_what_the_sensor_suggested(verdict):
    study = """data: {location: {x: lon, y: lat, displacement: 200 m}}
imagery: {late: {scenes: scenes/2015-06-01.tif, sensor: sentinel-2-l2a, bands: [red, nir], mask: 'false', patch: 4 px}}
nodes: {green: {direct: {imagery: late, value: nir}}}"""
    assert verdict("displacement-exceeds-patch", study) == "warning"
    assert verdict("displacement-exceeds-patch", study, "") == "passed"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("rain.tif", "height.tif", "note"),
        ("2009/*.tif", "2015/*.tif", "passed"),
        ("early.tif, bands: [red]", "late.tif, bands: [red]", "passed"),
        ("all.tif, bands: [red]", "all.tif, bands: [red, nir]", "passed"),
    ],
)
def test_rasters_without_a_sensor_are_told_apart(verdict, first, second, expected):
    assert (
        verdict("source-mismatch", f"imagery: {{a: {{scenes: {first}}}, b: {{scenes: {second}}}}}")
        == expected
    )


@pytest.mark.parametrize("formula", ["wealth ~ dose", "wealth ~ 1 | rainfall ~ dose"])
@pytest.mark.parametrize(("reached", "expected"), [(2, "warning"), (10, "passed")])
def test_a_dose_or_an_instrument_in_few_clusters(verdict, formula, reached, expected):
    study = f"analyses: {{main: {{formula: '{formula}', dependence: {{cluster: district}}}}}}"
    assert (
        verdict("few-clusters", study, f"table['dose'] = table.A0 * (table.district < {reached})") == expected
    )


def test_an_unused_column_of_lists_is_no_grouping():
    table = villages(np.random.default_rng(0)).assign(embedding=[[1.0, 2.0]] * 400)
    assert ss.fit("wealth ~ aid", data=table).tidy().n.item() == 400


def test_the_overlap_of_clumps_is_estimated_closely(monkeypatch):
    rng = np.random.default_rng(0)
    lonlat = np.repeat([[180, 60], [0, 0]], 3000, axis=0) + rng.normal(0, 0.02, (6000, 2))
    lonlat, arm = (np.r_[lonlat, lonlat[:50]] + 180) % 360 - 180, rng.integers(2, size=6050)
    exact = describe_patches(lonlat, 1000, arm, rng)
    monkeypatch.setattr("studyspec.checks.imagery._shared_ground._MOST_PAIRS", exact["pairs"] * 0.8)
    rough = describe_patches(lonlat, 1000, arm, rng)
    assert rough.pop("pairs_estimated") and rough.pop("by_side") == exact.pop("by_side")
    assert rough["overlapping"] == exact["overlapping"] and rough == pytest.approx(exact, rel=0.06)


@pytest.mark.parametrize("patch", ["", ", patch: 5 m"])
def test_points_in_one_pixel_overlap_and_near_ones_in_two_do_not(verdict, patch):
    study = f"""{LOCATED}imagery: {{late: {{scenes: scenes/2015-06-01.tif, bands: [red, nir]{patch}}}}}
nodes: {{green: {{direct: {{imagery: late, value: nir}}}}}}
analyses: {{main: {{formula: green ~ aid}}}}"""
    code = "table.loc[:2, ['lon', 'lat', 'aid']] = [[30.0011, 1.0015, 0], [%s, 1.0015, 1], [%s, 1.0015, 1]]"
    assert verdict("patch-overlap", study, code % (30.0009, 30.0021)) == "passed"
    assert verdict("patch-overlap", study, code % (30.0015, 30.0019)) == "warning"
    assert (
        "3 of 400 units share pixels of `late`, in 3 pairs (1 within an arm, 2 across"
        in verdict.findings[0].message
    )


@pytest.mark.parametrize("patch", ["", ", patch: 2 km"])
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("wealth ~ aid + rain", "passed"),
        ("wealth ~ aid + wet", "passed"),
        ("wealth ~ aid, where: rain > 0", "passed"),
        ("I(wealth - wet) ~ aid + rain", "warning"),
        ("wealth ~ rain", "warning"),
        ("wealth ~ 1 | aid ~ rain", "warning"),
    ],
)
def test_units_may_share_the_pixels_of_a_direct_control(verdict, patch, formula, expected):
    study = f"""data: {{location: {{x: lon, y: lat}}, derive: {{wet: rain * 2}}}}
imagery: {{weather: {{scenes: scenes/2009-06-01.tif, bands: [red, nir]{patch}}}}}
nodes: {{rain: {{direct: {{imagery: weather, value: nir}}}}}}
analyses: {{main: {{formula: {formula}}}}}"""
    code = "table.loc[:2, ['lon', 'lat']] = 30.0015, 1.0015"
    assert verdict("patch-overlap", study, code) == expected


def test_a_panel_does_not_overlap_itself_and_described_imagery_counts(verdict):
    study = "data: {unit: village, time: year, location: {x: lon, y: lat}}\nnodes: {land: %s}\nimagery: {early: {patch: %s}}"
    code = "table = panel.assign(A0=1.0)"
    assert verdict("patch-overlap", study % (FEATURES, "1 km"), code) == "passed"
    assert verdict("patch-overlap", study % (FEATURES, "2 km"), code) == "warning"
    assert verdict("patch-overlap", study % (FEATURES, "64 px"), code) == "not evaluated"


@pytest.mark.parametrize(
    ("arms", "expected"), [("table.lon < 30.1", "warning"), ("rng.random(400) < 0.5", "passed")]
)
def test_cloud_over_one_arm(tmp_path, arms, expected):
    fragment = """
imagery: {late: {scenes: scenes/2015-06-01.tif, bands: [red, nir], patch: 6 px}}
nodes: {green: {direct: {imagery: late, value: nir}}}
analyses: {main: {formula: green ~ aid}}
"""
    study = write_study(tmp_path, LOCATED + fragment, f"table['aid'] = ({arms}) * 1")
    pixels = np.random.default_rng(0).random((2, 240, 240))
    pixels[:, ::3, :100] = -1
    write_scene(tmp_path / "scenes/2015-06-01.tif", pixels)
    found = [item.severity for item in ss.check(study) if item.check == "differential-missingness"]
    assert (found or ["passed"]) == [expected]


def test_polygons_that_overlap_or_are_smaller_than_a_pixel(tmp_path):
    import geopandas

    fragment = "imagery: {late: {scenes: scenes/2015-06-01.tif, bands: [red, nir]}}\n"
    study = write_study(tmp_path, fragment + "nodes: {green: {direct: {imagery: late, value: nir}}}")
    west = 30.05 + 0.02 * np.arange(5)

    def checks(side):
        frame = geopandas.GeoDataFrame(
            {"id": range(5)}, geometry=shapely.box(west, 1.1, west + side, 1.1 + side), crs=4326
        )
        return {item.check for item in ss.check(study, data=frame)}

    assert (checks(0.02), checks(0.03), checks(0.0005)) == (
        set(),
        {"patch-overlap"},
        {"resolution-too-coarse"},
    )


def test_missingness_behind_a_derived_column(verdict):
    study = "data: {location: {x: lon, y: lat}, derive: {twice: green * 2}}\n"
    study += "imagery: {late: {scenes: scenes/2015-06-01.tif, bands: [red, nir]}}\n"
    study += "nodes: {green: {direct: {imagery: late, value: nir}}}\n"
    study += "analyses: {main: {formula: twice ~ aid}}"
    code = "table.loc[(table.aid == 1) & (table.village < 200), 'lon'] += 1"
    assert verdict("differential-missingness", study, code) == "warning"


def test_missingness_by_period(verdict):
    study = "data: {unit: village, time: year}\nnodes: {land: {indirect: {features: [A0]}}}\nanalyses: {main: {formula: wealth ~ aid + land}}"
    code = "table = panel.assign(A0=np.where(rng.random(640) < np.where(panel.year == 2009, %s, 0.2), np.nan, rng.random(640)))"
    assert verdict("differential-missingness", study, code % 0.2) == "passed"
    assert verdict("differential-missingness", study, code % 0.7) == "warning"
    assert "in 2009" in verdict.findings[0].message
