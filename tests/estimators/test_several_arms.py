import numpy as np
import pandas as pd
import pyfixest as pf
import pytest

import studyspec as ss
from studyspec.errors import StudyError

pytestmark = pytest.mark.filterwarnings("ignore:::pyfixest")
STRATIFIED = {"strategy": "randomized", "assignment": {"strata": "s", "draws": 99}}


def main(formula, data, **keys):
    return ss.fit(formula, data, **keys).to_dict()["analyses"]["main"]


@pytest.fixture(scope="module")
def trial():
    """The arms' shares and their effects both differ by stratum."""
    rng, n = np.random.default_rng(0), 900
    table = pd.DataFrame({"s": rng.integers(2, size=n), "x": rng.standard_normal(n)})
    table["k"] = np.where(table.s, rng.choice(3, n, p=[0.2, 0.2, 0.6]), rng.choice(3, n, p=[0.4, 0.4, 0.2]))
    table["arm"] = np.array(["none", "cash", "seed"])[table.k]
    effect = (table.k == 1) * (0.3 + table.x) + (table.k == 2) * 2 * table.s
    return table.assign(y=effect + table.s + table.x + rng.standard_normal(n))


def test_a_regression_has_every_arm_each_pair_and_the_joint_tests(trial):
    found, theirs = main("y ~ C(k) + x", trial), pf.feols("y ~ C(k) + x", trial, vcov="HC2")
    assert list(found["terms"]) == ["C(k)[1]", "C(k)[2]"]
    assert found["estimate"] == found["terms"]["C(k)[1]"]["estimate"]
    own = [index for index, name in enumerate(theirs.coef().index) if name.startswith("C(k)")]
    slopes, covariance = theirs.coef().to_numpy()[own], theirs._vcov[np.ix_(own, own)] * 896 / 900
    for contrast, weights in zip(
        found["arms"]["contrasts"], np.array([[1, 0], [0, 1], [-1, 1]]), strict=True
    ):
        assert contrast["estimate"] == pytest.approx(weights @ slopes)
        assert contrast["std_error"] == pytest.approx(np.sqrt(weights @ covariance @ weights))
    assert found["arms"]["joint"]["equal_effects"] == found["arms"]["contrasts"][2]["p_value"]
    null = main("x ~ C(k)", trial)["arms"]["joint"]["no_effect"]
    wald = pf.feols("x ~ C(k)", trial, vcov="HC2").wald_test(R=np.eye(3)[1:], distribution="chi2")
    assert null == pytest.approx(wald["pvalue"], abs=0.005)


def test_every_arm_is_averaged_over_the_same_strata(trial):
    means = trial.groupby(["s", "arm"]).y.mean().unstack().T @ trial.s.value_counts(normalize=True)
    found = main('y ~ C(arm, ref="none")', trial, **STRATIFIED)
    assert found["estimator"] == "lin" and found["arms"]["reference"] == "none"
    for contrast in found["arms"]["contrasts"]:
        assert contrast["estimate"] == pytest.approx(means[contrast["arm"]] - means[contrast["against"]])
    assert list(found["experiment"]["arms"]) == list(found["terms"]) == ["C(arm)[cash]", "C(arm)[seed]"]
    assert found["experiment"]["arms"]["C(arm)[seed]"]["randomization"]["p_value"] == 0.01


def test_two_arms_agree_with_the_estimator_of_two(trial):
    two = trial[trial.k < 2]
    named, plain = (main(f"y ~ {term} + x", two, **STRATIFIED) for term in ('C(arm, ref="none")', "k"))
    for key in ("estimate", "std_error", "df"):
        assert named[key] == pytest.approx(plain[key])


def test_an_interaction_keeps_each_arm(trial):
    found = main("y ~ C(k) + C(k):x + x", trial)["terms"]
    theirs = pf.feols("y ~ C(k) * x", trial).coef()
    assert sorted(term["estimate"] for term in found.values()) == pytest.approx(
        sorted(theirs[theirs.index.str.contains("k")])
    )


def test_a_predicted_outcome_is_corrected_in_every_arm(trial):
    rng = np.random.default_rng(1)
    table = trial.assign(seen=trial.y.where(rng.random(900) < 0.4), guess=trial.y - 2 * (trial.k == 2))
    table["guess"] += rng.normal(0, 0.3, 900)
    formula = "f(guess, labels=seen, held_out=True) ~ C(k)"
    found, truth = (main(each, table, **STRATIFIED)["arms"]["contrasts"] for each in (formula, "y ~ C(k)"))
    assert [each["estimate"] for each in found] == pytest.approx(
        [each["estimate"] for each in truth], abs=0.1
    )
    with pytest.raises(StudyError, match=r"no labels for the arm `C\(k\)\[2\]`"):
        ss.fit(formula, table.assign(seen=table.seen.where(table.k < 2)), **STRATIFIED)


def test_the_checks_look_at_every_arm(trial):
    table = trial.assign(village=np.where(trial.k == 2, -1, trial.index // 5))
    with pytest.raises(StudyError, match=r"few-clusters.*C\(k\)\[2\]"):
        ss.fit("y ~ C(k)", table, dependence={"cluster": "village"})
    for apart in (0, 12):
        findings = ss.fit("y ~ C(k) + far", trial.assign(far=trial.x + apart * (trial.k == 2))).findings
        assert ("positivity" in [finding.check for finding in findings]) == bool(apart)


@pytest.mark.parametrize(
    ("formula", "keys", "message"),
    [
        ("y ~ C(arm) + x", {"estimator": "aipw"}, "`aipw` compares 0 with 1"),
        ("y ~ C(arm) + x", {"heterogeneity": {"by": "x"}}, "compares 0 with 1"),
        ('y ~ C(arm, ref="nil")', {}, "It holds cash, none, seed"),
        ("y ~ C(x)", {}, "too many for arms"),
        (
            "y ~ C(k)",
            {"strategy": "randomized", "assignment": {"probability": 0.3}},
            "cannot describe 3 arms",
        ),
        ("y ~ C(k)", {"strategy": "randomized", "assignment": {"clusters": "s"}}, "has both arms"),
    ],
)
def test_what_cannot_serve_several_arms_is_refused(trial, formula, keys, message):
    with pytest.raises(StudyError, match=message):
        ss.fit(formula, trial, **keys)


@pytest.mark.parametrize("keys", [STRATIFIED, {"assignment": STRATIFIED["assignment"]}])
def test_an_offer_gives_the_ratio_of_its_stratified_effects(trial, keys):
    table = trial.assign(offer=(trial.k == 2) * 1)
    table["took"] = table.offer * (table.x > -0.5)
    means = table.groupby(["offer", "s"])[["y", "took"]].mean()
    effects = table.s.value_counts(normalize=True) @ (means.loc[1] - means.loc[0])
    result = ss.fit("y ~ 1 | took ~ offer", table, **keys)
    found = result.to_dict()["analyses"]["main"]
    assert (found["strategy"], found["estimand"]) == ("iv", "late")
    assert found["estimate"] == pytest.approx(effects["y"] / effects["took"])
    assert found["experiment"]["intention_to_treat"]["estimate"] == pytest.approx(effects["y"])
    assert "chance alone" not in result.to_html().lower()


@pytest.mark.parametrize("keys", [{}, STRATIFIED, {"dependence": {"cluster": "village"}}])
@pytest.mark.parametrize("controls", ["", " + x"])
def test_a_pair_is_what_the_other_reference_gives(trial, keys, controls):
    table = trial[:90].assign(village=np.arange(90) // 6)
    pair = main(f"y ~ C(k){controls}", table, **keys)["arms"]["contrasts"][2]
    term = main(f"y ~ C(k, ref=1){controls}", table, **keys)["terms"]["C(k)[2]"]
    for key in ("estimate", "std_error", "conf_low"):
        assert pair[key] == pytest.approx(term[key], rel=1e-9)
