"""A map that is read here is corrected exactly as its values would be in a column."""

import numpy as np
import pytest

import studyspec as ss
from studyspec.errors import StudyError
from tests.imagery.rasters import UTM, centres, write

RATES = {"misclassification": {"false_positive": 0.08, "false_negative": 0.2}}


@pytest.fixture
def fit(tmp_path):
    rng, side = np.random.default_rng(0), 30
    d = rng.integers(2, size=side**2)
    truth = rng.uniform(0.1, 0.6, len(d)) + 0.2 * d
    mapped = (0.08 + 0.72 * truth + rng.normal(0, 0.02, len(d))).astype("float32")
    drone, second = np.where(rng.random(len(d)) < 0.4, truth + rng.normal(0, 0.08, (2, len(d))), np.nan)
    table = centres(*np.ndindex(side, side), d=d, mapped=mapped.astype(float), drone=drone, second=second)
    table["zone"] = np.arange(len(d)) % 6
    imagery = {"s": {"scenes": str(write(tmp_path / "a.tif", mapped.reshape(side, side)))}}

    def fit(nodes, correction="calibration"):
        keys = {"location": {"x": "x", "y": "y", "crs": UTM}, "dependence": "independent"}
        return ss.fit("v ~ d", table, imagery=imagery, nodes=nodes, correction=correction, **keys)

    return fit


@pytest.mark.parametrize(
    "keys",
    [
        RATES,
        {"slope": {"estimate": 0.72, "std_error": 0.02}},
        {"labels": "drone", "label_variance": 0.08**2},
        {"labels": "drone", "label_instrument": "second", "regions": "zone"},
    ],
)
def test_a_direct_node_takes_what_is_known_of_its_error(fit, keys):
    result = fit({"v": {"direct": {"imagery": "s", **keys}}})
    column = fit({"v": {"indirect": {"predictions": "mapped", "held_out": True, **keys}}})["main"]
    found = result["main"]
    assert (found.estimate, *found.confint()) == pytest.approx((column.estimate, *column.confint()), rel=1e-9)
    assert found.estimate == pytest.approx(0.2, abs=0.025)
    assert "calibration" in result.to_html()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"label_variance": 0}, "needs `labels`"),
        (RATES | {"labels": "drone"}, "only one of"),
        (RATES | {"reduce": "area"}, "reduce: mean"),
    ],
)
def test_keys_that_would_be_ignored_are_refused(fit, keys, said):
    with pytest.raises(StudyError, match=said):
        fit({"v": {"direct": {"imagery": "s", **keys}}})


def test_stated_rates_are_never_left_unused(fit):
    with pytest.raises(StudyError, match="uses its stated error"):
        fit({"v": {"direct": {"imagery": "s", **RATES}}}, correction=None)


def test_predictions_that_name_a_direct_node_are_told_where_the_keys_go(fit):
    with pytest.raises(StudyError, match="under the `direct` of `m`"):
        fit({"m": {"direct": {"imagery": "s"}}, "v": {"indirect": {"predictions": "m", **RATES}}})
