import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.errors import StudyError
from studyspec.measurement.erasure import erase
from validation.erasure import estimate


def test_erased_features_are_the_residuals_of_a_regression_about_their_mean():
    rng = np.random.default_rng(0)
    age, caste = pd.Series(rng.normal(1e6, 10, 200)), pd.Series(rng.choice(list("abc"), 200))
    features = (rng.normal(size=(200, 5)) + np.outer(age - 1e6 + 4 * (caste == "a"), range(5))).astype(
        np.float32
    )
    features[0] = np.nan
    known = pd.get_dummies(caste).assign(age=age - 1e6).to_numpy(float)[1:]
    residuals = features[1:] - known @ np.linalg.lstsq(known, features[1:])[0]
    erased = erase(features, [age, caste])
    assert np.isnan(erased[0]).all() and erased.dtype == np.float32
    np.testing.assert_allclose(erased[1:], residuals + features[1:].mean(axis=0), atol=1e-3)


def test_a_constant_or_missing_value_erases_nothing():
    features = np.random.default_rng(0).normal(size=(6, 2))
    np.testing.assert_allclose(erase(features, [pd.Series([0.1] * 6)]), features)
    np.testing.assert_allclose(erase(features, [pd.Series([np.nan, 1, 2, 3, 4, 5])])[0], features[0])


def test_erasing_the_treatment_gives_back_the_unadjusted_estimate():
    def effects(randomized, trace, erased, seed=0):
        return estimate(np.random.default_rng(seed), randomized, trace, erased, None, size=3000)[:2]

    assert effects(True, True, None)[1] < 0.5
    assert effects(True, True, "d")[1] == pytest.approx(1, abs=0.12)
    assert effects(False, False, None)[1] == pytest.approx(1, abs=0.1)
    # One sample's standard error is about 0.1.
    unadjusted, adjusted = np.mean([effects(False, False, "d", seed) for seed in range(6)], axis=0)
    assert unadjusted > 1.6 and adjusted == pytest.approx(unadjusted, abs=0.1)


@pytest.mark.parametrize(
    "keys",
    [
        {"formula": "y ~ d + land"},
        {"formula": "y ~ d", "heterogeneity": {"by": "land"}},
    ],
)
def test_erasing_the_treatment_is_refused_in_an_experiment_too(keys):
    nodes = {"land": {"indirect": {"features": "A*", "erase": "d"}}}
    study = {"studyspec": 1, "name": "trial", "data": {"table": "table.csv"}, "nodes": nodes}
    study = ss.Study.model_validate(study | {"analyses": {"main": {"strategy": "randomized", **keys}}})
    assert [finding.check for finding in ss.check(study, no_data=True) if finding.blocks] == [
        "erased-confounding"
    ]


def test_an_unobserved_node_cannot_be_erased():
    with pytest.raises(StudyError, match="not observed"):
        ss.fit('y ~ d + f("A*", erase=other) + f("B*", name=other)', pd.DataFrame({"y": [1]}))
