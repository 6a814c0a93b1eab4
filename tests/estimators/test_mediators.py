import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.errors import StudyError

FRONT_DOOR = ["m ~ d", "y ~ m", "d ~~ y"]


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 5000
    hidden, x = rng.standard_normal((2, n))
    table = pd.DataFrame({"x": x, "d": (hidden + rng.standard_normal(n) > 0.7) * 1.0})
    table["m"] = 2 * table.d + rng.standard_normal(n)
    table["k"] = 0.5 * table.m + x + rng.standard_normal(n)
    return table.assign(
        y=0.5 * table.m + 2 * hidden + rng.standard_normal(n),
        bent=table.m * (1 + hidden) + rng.standard_normal(n),
        total=table.d + 0.5 * table.m + table.k + x + rng.standard_normal(n),
    )


def main(formula, data, **keys):
    return ss.fit(formula, data=data, **keys).to_dict()["analyses"]["main"]


def holds(found, truth):
    return abs(found["estimate"] - truth) < 3 * found["std_error"]


def test_the_front_door_equals_dowhys(table):
    with warnings.catch_warnings(action="ignore"):
        from dowhy import CausalModel

        graph = nx.DiGraph([("d", "m"), ("m", "y"), ("u", "d"), ("u", "y")])
        model = CausalModel(table[["d", "m", "y"]], "d", "y", graph=graph)
        theirs = model.estimate_effect(model.identify_effect(), "frontdoor.two_stage_regression").value
    found = main("y ~ d", table, dag=FRONT_DOOR, strategy="frontdoor", estimand="coefficient")
    assert found["estimate"] == pytest.approx(theirs)
    assert holds(found, 1) and not holds(main("y ~ d", table), 1)


def test_the_front_door_ate_lets_the_confounder_change_the_mediators_effect(table):
    assert holds(main("bent ~ d", table, strategy="frontdoor", mediators="m"), 2)


def test_path_coefficients_use_the_single_door(table):
    dag = [*FRONT_DOOR, "k ~ m + x", "k ~~ x"]
    result = ss.fit("y ~ d", data=table, dag=dag, strategy="frontdoor")
    arrows = {(row["from"], row["to"]): row for row in result.to_dict()["analyses"]["main"]["paths"]}
    assert holds(arrows["d", "m"], 2) and holds(arrows["m", "k"], 0.5)
    assert holds(arrows["m", "y"], 0.5) and arrows["m", "y"]["adjusted_for"] == ["d"]
    assert "estimate" not in arrows["x", "k"]
    assert "Path coefficients" in result.to_html()


def test_a_mediator_has_path_coefficients_without_a_dag(table):
    implied = main("y ~ d", table, strategy="frontdoor", mediators="m")["paths"]
    assert implied == main("y ~ d", table, strategy="frontdoor", dag=FRONT_DOOR)["paths"]
    assert holds(implied[0], 2) and holds(implied[1], 0.5)


def test_mediation_splits_the_total(table):
    dag = ["m ~ d", "k ~ m + x", "total ~ d + m + k + x"]
    found = main("total ~ d + x", table, dag=dag, mediators=["m", "k"])
    terms = found["terms"]
    assert terms["direct"]["estimate"] + terms["indirect"]["estimate"] == pytest.approx(found["estimate"])
    for name, truth in {"direct": 1, "indirect": 2, "through m": 1, "through k": 1}.items():
        assert holds(terms[name], truth)
    with pytest.raises(StudyError, match="confounded-mediator"):
        main("total ~ d + x", table, dag=dag, mediators="k")


def test_the_indirect_effect_has_sobels_standard_error(table):
    indirect = main("total ~ d", table, mediators="m")["terms"]["indirect"]
    first, second = main("m ~ d", table), main("total ~ m + d", table)
    sobel = np.hypot(first["estimate"] * second["std_error"], second["estimate"] * first["std_error"])
    assert indirect["estimate"] == pytest.approx(first["estimate"] * second["estimate"])
    assert indirect["std_error"] == pytest.approx(sobel, rel=0.03)
