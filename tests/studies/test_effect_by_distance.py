from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from pyproj import Proj
from rasterio import Affine

import studyspec as ss
from studyspec.errors import StudyError


def test_uganda_payments_gives_the_published_curve(real_data):
    main = ss.run(Path(__file__).parents[2] / "studies" / "uganda-payments" / "study.yaml")["main"]
    published = pd.read_csv(real_data / "uganda-pes" / "published_curve.csv")
    assert main.estimate == pytest.approx(published.effect[0], abs=5e-5)
    assert main.std_error == pytest.approx(published.conley_se[0], rel=0.05)
    # The published distances are in UTM zone 15.
    assert 1000 / Proj(proj="utm", zone=15).get_factors(31.2, 1.3).parallel_scale == pytest.approx(560, abs=5)
    np.testing.assert_allclose(main.frame("by_distance.rings").estimate, published.effect[1:16], atol=3e-4)


def planted(folder, formula="I(2 * ground) ~ d", clouded=0, **keys):
    """Treatment adds 1 within 500 m of a site, and takes 1 from there to 1 km. Sites are 4 km apart."""
    rng, (row, column) = np.random.default_rng(0), np.indices((480, 480))
    table = pd.DataFrame({"d": rng.permutation(36) % 2, "other": rng.random(36)})
    table["x"], table["y"] = 502_000 + 4000 * (table.index % 6), 98_000 - 4000 * (table.index // 6)
    distance = 50 * np.hypot(row % 80 - 39.5, column % 80 - 39.5)
    pixels = table.d.to_numpy()[row // 80 * 6 + column // 80] * np.select(
        [distance < 500, distance < 1000], [1, -1]
    )
    hidden = np.isin(row // 80 * 6 + column // 80, table.index[table.d == 1][:clouded])
    grid = {
        "crs": "EPSG:32636",
        "transform": Affine(50, 0, 500_000, 0, -50, 100_000),
        "width": 480,
        "height": 480,
    }
    with rasterio.open(folder / "ground.tif", "w", count=1, dtype="float32", **grid) as file:
        file.write(np.where(hidden, np.nan, pixels + rng.normal(0, 0.1, pixels.shape)), 1)
    return ss.fit(
        formula,
        table,
        strategy="randomized",
        location={"x": "x", "y": "y", "crs": "EPSG:32636"},
        imagery={"map": {"scenes": str(folder / "ground.tif"), "patch": "200 m"}},
        nodes={"ground": {"direct": {"imagery": "map"}}},
        by_distance={"step": "500 m", "to": "1.4 km"},
        **keys,
    )


def test_rings_around_points_find_a_planted_curve(tmp_path):
    result = planted(tmp_path, "net ~ d", derive={"net": "2 * ground"}, dependence={"conley": "1 km"})
    rings = result["main"].frame("by_distance.rings")
    assert list(rings.to_m) == [500, 1000, 1400]
    assert list(rings.estimate) == pytest.approx(
        [2, -2, 0], abs=0.12
    )  # pixels on an edge count in both rings


def test_sites_under_cloud_are_attrition(tmp_path):
    result = planted(tmp_path, clouded=9, dependence="independent")
    attrition = result["main"].diagnostics["experiment"].attrition
    assert (attrition.treated.lost, attrition.untreated.lost) == (9, 0)
    assert attrition.lee_bounds.conf_low < 2 < attrition.lee_bounds.conf_high
    assert "differential-attrition" in [finding.check for finding in result.findings]
    assert "does not change another" not in result.to_html()


def test_a_column_has_no_value_in_a_ring(tmp_path):
    with pytest.raises(StudyError, match="`other` is no `direct` node"):
        planted(tmp_path, "I(ground / other) ~ d")


def test_a_predicted_outcome_is_sent_to_rings_that_have_labels():
    keys = {"location": {"x": "x", "y": "y"}, "by_distance": {"step": "1 km", "to": "2 km"}}
    nodes = {"lost": {"indirect": {"predictions": "mapped", "labels": "seen", "held_out": True}}}
    with pytest.raises(StudyError, match=r"(?s)cannot correct `lost`.*spillover: \{rings"):
        ss.fit("lost ~ d", pd.DataFrame(columns=["d", "x", "y", "mapped", "seen"]), nodes=nodes, **keys)


def test_a_sites_own_exposure_is_not_taken_for_a_rings(tmp_path):
    with pytest.raises(StudyError, match="not a ring's"):
        planted(tmp_path, "I(exp(ground)) ~ d + offset(log(other))", family="poisson")
