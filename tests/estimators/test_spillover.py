"""Rings, the buffer and the spatial lag model, against spreg and simulated neighbourhoods."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from libpysal.weights import KNN, DistanceBand, Queen
from spreg import GM_Lag

import studyspec as ss
from studyspec.errors import StudyError
from studyspec.estimators.spatial_lag import model as spatial_lag
from studyspec.stats.sphere import on_sphere
from validation import panel_worlds as worlds
from validation.worlds import PREDICTED, with_prediction

RINGS = {"rings": ["2 km", "3 km"]}


def main(formula, table, **keys):
    return ss.fit(formula, table, **worlds.PLACES | keys).to_dict()["analyses"]["main"]


def covers(entry, truth):
    """Within three standard errors. The coverage matrix measures the intervals themselves."""
    return abs(entry["estimate"] - truth) < 3 * entry["std_error"]


@pytest.fixture(scope="module")
def villages():
    return worlds.spillovers(np.random.default_rng(0), 3000)


@pytest.mark.parametrize("keys", [{"strategy": "randomized"}, {"estimator": "aipw"}])
def test_rings_separate_the_direct_effect_from_the_spillover(villages, keys):
    found = main("y ~ d", villages, spillover=RINGS, **keys)
    near, beyond = found["spillover"]["rings"]
    assert covers(found, 1) and covers(near, 0.5) and covers(beyond, 0) and near["conf_low"] > 0
    assert found["excluded"]["untreated within 3 km of a treated unit"] == near["units"] + beyond["units"]
    assert not covers(main("y ~ d", villages, **keys), 1)


def test_a_buffer_allows_for_near_controls_being_in_crowded_places(villages):
    result = ss.fit("y ~ d", villages, spillover={"buffer": "2 km"}, **worlds.PLACES)
    assert covers(result.tidy().iloc[0], 1)
    unadjusted = main("y ~ d", villages[result.units.main_excluded.isna()])
    assert unadjusted["estimate"] > result.tidy().estimate[0] + 0.05


def test_the_report_names_the_neighbour_counts_and_no_treatment_is_taken_for_them(villages):
    keys = {"spillover": {"buffer": "2 km"}, **worlds.PLACES}
    result = ss.fit("y ~ km + km:lat", villages.assign(km=villages.d), **keys)
    found = result.to_dict()["analyses"]["main"]
    assert found["estimate"] == pytest.approx(main("y ~ d + d:lat", villages, **keys)["estimate"])
    assert list(found["terms"]) == ["km:lat"]
    assert "the number of other places within" in result.to_html()


def test_a_treated_unit_that_is_filtered_out_still_spills_over(villages):
    table = villages.assign(y=villages.y.where((villages.d == 0) | (villages.index % 2 == 0)))
    counts = [main("y ~ d", each, spillover={"buffer": "2 km"})["spillover"] for each in (table, villages)]
    assert counts[0] == counts[1]


def test_units_without_an_outcome_are_in_no_count(villages):
    found = main("y ~ d", villages.assign(y=villages.y.where(villages.index % 2 == 0)), spillover=RINGS)
    counts, treated = found["spillover"], villages.d[::2].sum()
    assert counts["far_units"] == found["n"] - treated
    assert counts["near_units"] == found["excluded"]["untreated within 3 km of a treated unit"]
    assert [ring["units"] + counts["far_units"] for ring in counts["rings"]] == [
        ring["n"] for ring in counts["rings"]
    ]


def test_rings_are_corrected_for_a_predicted_outcome(villages):
    table = with_prediction(np.random.default_rng(1), villages, share=0.4)
    result = ss.fit(f"{PREDICTED} ~ d", table, spillover={"rings": "2 km"}, **worlds.PLACES)
    (ring,) = result.to_dict()["analyses"]["main"]["spillover"]["rings"]
    assert covers(ring, 0.5) and not covers(ring, 0.3)
    assert "Spillovers" in result.to_html()


@pytest.mark.parametrize("strategy", ["did", "synthetic-control"])
def test_in_a_panel_a_ring_starts_with_its_treated_neighbour(strategy):
    """Units come in pairs 1 km apart, and the pairs are far from each other."""
    table = worlds.staggered(np.random.default_rng(2), units=600, treated=100)
    pair, second = table.unit % 300, table.unit // 300
    table = table.assign(lon=pair % 20 + 0.009 * second, lat=1 + pair // 20)
    table["y"] += 2 * second * table.groupby([pair, "period"]).d.transform("max")
    found = main("y ~ d", table, strategy=strategy, spillover={"rings": "2 km"}, **worlds.PANEL)
    (ring,) = found["spillover"]["rings"]
    assert (ring["units"], found["n"]) == (100, 500 * 6)
    assert abs(ring["estimate"] - 2) < 0.7 and abs(found["estimate"] - worlds.treated_mean(table)) < 0.7


def test_with_an_instrument_the_buffer_follows_the_assignment(villages):
    takes = np.random.default_rng(3).random(len(villages)) < 0.7
    table = villages.assign(z=villages.d, took=villages.d * takes)
    buffer = {"spillover": {"buffer": "2 km"}}
    assert main("y ~ 1 | took ~ z", table, **buffer)["n"] == main("y ~ d", table, **buffer)["n"]


def _polygons(table):
    cells = [shapely.box(x / 20, y / 20, (x + 1) / 20, (y + 1) / 20) for x in range(20) for y in range(20)]
    return gpd.GeoDataFrame(table.drop(columns=["lon", "lat"]), geometry=cells, crs="EPSG:4326")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rule", [{"nearest": 6}, {"within": "15 km"}, {"contiguity": True}])
def test_the_spatial_lag_equals_spreg(rule):
    table = worlds.spatial_lag(np.random.default_rng(4), 400)[0]
    points = on_sphere(table[["lon", "lat"]].to_numpy())
    if "contiguity" in rule:
        table = _polygons(table)
        weights = Queen.from_dataframe(table, use_index=False)
    else:
        weights = KNN(points, 6) if "nearest" in rule else DistanceBand(points, 15_000)
    weights.transform = "r"
    y, x = table[["y"]].to_numpy(), table[["d", "x"]].to_numpy()
    theirs = GM_Lag(y, x, w=weights, w_lags=2, robust="white", spat_diag=False, spat_impacts=None)
    location = None if "contiguity" in rule else worlds.PLACES["location"]
    found = main("y ~ d + x", table, neighbours=rule, dependence="independent", location=location)
    terms, (beta, rho) = found["terms"], theirs.betas[[1, 3], 0]
    assert (terms["coefficient"]["estimate"], terms["rho"]["estimate"]) == pytest.approx((beta, rho))
    assert terms["rho"]["std_error"] == pytest.approx(theirs.std_err[3], rel=0.03)
    spread = np.linalg.inv(np.eye(400) - rho * weights.full()[0])
    assert found["estimate"] == pytest.approx(beta * np.trace(spread) / 400)
    assert terms["total"]["estimate"] == pytest.approx(beta * spread.sum() / 400)
    slopes = np.array([1 / (1 - rho), beta / (1 - rho) ** 2])
    assert terms["total"]["std_error"] == pytest.approx(
        np.sqrt(slopes @ theirs.vm[1::2, 1::2] @ slopes), rel=0.03
    )


def test_the_traces_of_a_large_map_are_estimated_closely(monkeypatch):
    table, direct, total = worlds.spatial_lag(np.random.default_rng(5), 900, rho=0.6)
    exact = main("y ~ d + x", table, neighbours={"nearest": 6})
    monkeypatch.setattr(spatial_lag, "_EXACT_ROWS", 0)
    result = ss.fit("y ~ d + x", table, neighbours={"nearest": 6}, **worlds.PLACES)
    assert abs(result.tidy().estimate[0] - exact["estimate"]) < 0.05 * exact["std_error"]
    assert covers(exact, direct) and covers(exact["terms"]["spillover"], total - direct)
    assert "Direct and spillover effects" in result.to_html()


@pytest.mark.parametrize(
    ("formula", "keys", "words"),
    [
        ("y ~ d", {"spillover": RINGS, "location": None}, "where the rows are"),
        ("y ~ lon", {"spillover": RINGS}, "not 0 or 1"),
        ("y ~ d", {"spillover": {"buffer": "500 km"}}, "in all"),
        ("y ~ 1 | lon ~ d", {"spillover": RINGS}, "only a `buffer`"),
        ("y ~ d", {"spillover": {}}, "give `buffer`"),
        ("y ~ d", {"estimator": "spatial-lag"}, "needs `neighbours`"),
        ("y ~ d", {"neighbours": {"contiguity": True}}, "needs polygons"),
        ("y ~ d", {"neighbours": {"within": "1 m"}}, "no unit has a neighbour"),
        ("y ~ d", {"neighbours": {"nearest": 4}, "spillover": RINGS}, "near controls"),
        ("f(y, labels=y, held_out=True) ~ d", {"neighbours": {"nearest": 4}}, "cannot correct"),
    ],
)
def test_what_cannot_be_estimated_is_refused_with_the_reason(villages, formula, keys, words):
    with pytest.raises(StudyError, match=words):
        main(formula, villages[:300], **keys)
