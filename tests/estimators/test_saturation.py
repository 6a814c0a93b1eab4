import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.errors import StudyError

DESIGN = {"clusters": "village", "saturation": "share", "draws": 99}


def main(table, assignment=DESIGN, **keys):
    return ss.fit("y ~ d", table, strategy="randomized", assignment=assignment, **keys).to_dict()["analyses"][
        "main"
    ]


@pytest.fixture(scope="module")
def table():
    """Larger villages are richer, and rounding gives them other treated shares."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(4, 12, 90)
    village = np.repeat(range(90), sizes)
    table = pd.DataFrame(
        {"village": village, "size": sizes[village], "share": np.array([0, 0.3, 0.7])[village % 3]}
    )
    table["d"] = (table.groupby("village").cumcount() < table.share * table["size"]) * 1
    return table.assign(y=table.d + 2 * table.share + table["size"] + rng.standard_normal(len(table)))


def test_the_effects_are_differences_of_the_clusters_means(table):
    cells = table.groupby(["share", "d", "village"])[["y", "size"]].mean()
    mean = (cells.y * cells["size"]).groupby(["share", "d"]).sum() / cells["size"].groupby(
        ["share", "d"]
    ).sum()
    overall, found = table.groupby("share").y.mean(), main(table)
    expected = {}
    for share in (0.3, 0.7):
        expected[f"direct[{share}]"] = mean[share, 1] - mean[share, 0]
        expected[f"spillover[{share}]"] = mean[share, 0] - mean[0, 0]
        expected[f"total[{share}]"] = mean[share, 1] - mean[0, 0]
        expected[f"overall[{share}]"] = overall[share] - overall[0]
    assert {name: term["estimate"] for name, term in found["terms"].items()} == pytest.approx(expected)
    direct = [expected["direct[0.3]"], expected["direct[0.7]"]]
    assert found["estimate"] == pytest.approx(np.average(direct, weights=table.groupby("share").size()[1:]))
    assert found["conf_low"] < 1 < found["conf_high"] and found["method"]["clusters_by"] == ["village"]
    assert found["experiment"]["randomization"]["blocks"] == 60


def test_what_is_no_two_stage_design_is_refused(table):
    for changed, keys, message in [
        (table.assign(share=table.d), {}, "differs between the rows"),
        (table.assign(share=table.village / 90), {}, "as they were assigned"),
        (table, {"estimator": "lin"}, "need each other"),
        (table, {"assignment": {"saturation": "share"}}, "needs `clusters`"),
    ]:
        with pytest.raises(StudyError, match=message):
            main(changed, **keys)


def test_the_error_of_a_direct_effect_does_not_depend_on_the_units_of_a_control():
    rng, village = np.random.default_rng(0), np.arange(900) // 15
    table = pd.DataFrame({"village": village, "share": village % 3 * 0.4, "x": rng.normal(size=900)})
    table["d"] = (rng.random(900) < table.share) * 1
    table["y"] = 3 * table.d * table.x + rng.normal(size=900)
    keys = {
        "strategy": "randomized",
        "assignment": {"clusters": "village", "saturation": "share", "draws": 99},
    }
    errors = [
        ss.fit("y ~ d + x", table.assign(x=table.x * unit), **keys)["main"].std_error for unit in (1, 3, 1e9)
    ]
    assert errors == pytest.approx([errors[0]] * 3, rel=1e-9)
