"""Placebo outcomes and dates, and the variants of a study."""

import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec import templates
from studyspec.errors import StudyError
from validation import panel_worlds as worlds

DID = {**worlds.PANEL, "strategy": "did"}


@pytest.fixture
def panel():
    return worlds.staggered(np.random.default_rng(0), units=800, periods=8, starts=(5, 6), confounding=1.0)


@pytest.fixture
def villages(panel):
    """`earlier` is the outcome before treatment, and `x` confounds."""
    rng = np.random.default_rng(1)
    table = panel[panel.period == 7][["d", "x"]].reset_index(drop=True)
    return table.assign(earlier=table.x + rng.normal(size=800), y=table.d + table.x + rng.normal(size=800))


def checks(result):
    return {finding.check for finding in result.findings}


def test_a_placebo_outcome_is_the_same_analysis_on_that_outcome(villages):
    keys = {"robustness": {"placebo_outcomes": "earlier"}}
    confounded, adjusted = (ss.fit(formula, villages, **keys) for formula in ("y ~ d", "y ~ d + x"))
    assert "failed-placebo" in checks(confounded) - checks(adjusted)
    (placebo,) = adjusted.to_dict()["analyses"]["main"]["placebos"]
    assert placebo["conf_low"] == pytest.approx(ss.fit("earlier ~ d + x", villages).tidy().conf_low[0])
    assert "Placebos" in adjusted.to_html()


def test_a_control_is_not_adjusted_for_in_its_own_placebo(villages):
    result = ss.fit("y ~ d + x + earlier", villages, robustness={"placebo_outcomes": "earlier"})
    (placebo,) = result.to_dict()["analyses"]["main"]["placebos"]
    assert placebo["estimate"] == pytest.approx(ss.fit("earlier ~ d + x", villages).tidy().estimate[0])


def test_a_placebo_date_sees_only_untreated_periods(panel):
    keys = DID | {"robustness": {"placebo_dates": [2, 7]}}
    result = ss.fit("y ~ d", panel, **keys)
    early, late = result.to_dict()["analyses"]["main"]["placebos"]
    pretended = panel[panel.period < 5].assign(d=lambda rows: (rows.start > 0) & (rows.period >= 2))
    assert early["estimate"] == pytest.approx(ss.fit("y ~ d", pretended, **DID).tidy().estimate[0])
    assert early["conf_low"] > 0 and late == {"date": 7, "withheld": "no treatment starts after it"}
    steady = ss.fit("y ~ d", panel, robustness={"placebo_outcomes": "x"}, **DID).to_dict()["analyses"]["main"]
    assert "could not fail" in steady["placebos"][0]["withheld"]
    adjusted = ss.fit("y ~ d + x", panel, **keys).to_dict()["analyses"]["main"]["placebos"][0]
    assert adjusted["conf_low"] < 0 < adjusted["conf_high"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"robustness": {"placebo_outcomes": "earlyer"}}, "no column `earlyer`"),
        ({"robustness": {"placebo_outcomes": "y"}}, "part of the effect"),
        ({"robustness": {"placebo_outcomes": "x"}, "dag": ["y ~ d", "x ~ y"]}, "causes it"),
        ({"robustness": {"placebo_dates": 2001}}, "placebo dates need"),
    ],
)
def test_a_placebo_that_cannot_be_one_is_refused(villages, keys, words):
    with pytest.raises(StudyError, match=words):
        ss.fit("y ~ d", villages, **keys)


def study_with(variants, **keys):
    analyses = {"main": {"formula": "y ~ d + x"}, "other": {"formula": "earlier ~ d + x"}}
    written = {"studyspec": 1, "name": "variants", "data": {}, "analyses": analyses, "variants": variants}
    return ss.Study.model_validate(written | keys)


def test_each_variant_equals_the_study_written_that_way(villages):
    variants = {
        "grid": {
            "analyses.main.where": {"each": ["x > -1", "x > 0"]},
            "analyses.main.level": {"each": [0.9, 0.99]},
        },
        "rescaled": {"data.derive.double": "2 * x", "nodes.x.column": "double"},
    }
    result = ss.run(study_with(variants), data=villages)
    entries = {(entry["variant"], entry["analysis"]): entry for entry in result.to_dict()["variants"]}
    assert len(entries) == 4 + 2
    alone = ss.fit("y ~ d + x", villages, where="x > 0", level=0.9).tidy()
    assert entries["grid (x > 0, 0.9)", "main"]["conf_low"] == pytest.approx(alone.conf_low[0])
    assert entries["rescaled", "other"]["estimate"] == pytest.approx(result.tidy().estimate[1])
    assert "specification curve" in result.to_html()


def test_a_variant_with_a_weak_instrument_has_the_anderson_rubin_interval():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 4)), columns=["strong", "weak", "noise", "hidden"])
    table["d"] = table.strong + 0.25 * table.weak + table.hidden
    table["y"] = table.d + table.hidden + rng.normal(size=400)
    variants = {name: {"analyses.main.formula": f"y ~ 1 | d ~ {name}"} for name in ("strong", "noise")}
    written = {"studyspec": 1, "name": "iv", "analyses": {"main": {"formula": "y ~ 1 | d ~ weak"}}}
    variants["same"] = {"seed": 3}
    result = ss.run(ss.Study.model_validate(written | {"data": {}, "variants": variants}), data=table)
    ends = {each["variant"]: (each["conf_low"], each["conf_high"]) for each in result.to_dict()["variants"]}
    assert ends["same"] == pytest.approx(result["main"].diagnostics["first_stage"].anderson_rubin[0])
    assert ends["same"] != pytest.approx(result["main"].confint(), abs=0.05)
    assert ends["strong"] == pytest.approx(ss.fit("y ~ 1 | d ~ strong", table)["main"].confint())
    assert ends["noise"] == (None, None)
    printed = ss.table(result, "variants").to_frame().set_index("row").conf_low
    assert printed["same"] == printed["As written"] == ends["same"][0]
    assert "1 lie above zero" in result.to_html()


def test_a_variant_that_fails_a_check_is_withheld_alone(villages):
    study = study_with(
        {"bare": {"analyses.main.formula": "y ~ d"}}, dag=["y ~ d + x", "d ~ x", "earlier ~ x"]
    )
    (warning,) = [finding for finding in ss.check(study, no_data=True) if finding.check == "open-backdoor"]
    assert warning.severity == "warning" and warning.message.startswith("the variant `bare` is withheld")
    results = ss.run(study, data=villages).to_dict()
    assert results["variants"][0]["withheld"] == ["open-backdoor"]
    assert set(results["analyses"]) == {"main", "other"}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"analyses.main.levle": 0.9}, "unknown key"),
        ({"analyses.mian.formula": "y ~ d"}, "no analysis `mian`"),
        ({"analyses.main.estimator": "callaway-santanna"}, "does not serve"),
        ({"dag.3": "y ~ d"}, "dag"),
        ({"seed": {"each": list(range(300))}}, "at most 200"),
    ],
)
def test_a_misspelt_variant_is_an_invalid_study(villages, changes, words):
    study = study_with({"wrong": changes})
    (fault,) = [finding for finding in ss.check(study, no_data=True) if finding.blocks]
    assert fault.check == "invalid-study" and words in fault.message
    with pytest.raises(StudyError, match=words):
        ss.run(study, data=villages)


def test_variants_read_only_the_imagery_that_they_change(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDYSPEC_CACHE", str(tmp_path / "cache"))
    # The hashes of the scenes would join the cache once the files are a few seconds old.
    monkeypatch.setattr("studyspec.imagery.cache.SETTLED", np.inf)
    written = ss.load(templates.write(tmp_path / "study")).model_dump(mode="json", exclude_unset=True)
    written["nodes"] = {name: written["nodes"][name] for name in ("aid", "forest")}
    written |= {"dag": [], "analyses": {"main": {"formula": "survey_wealth ~ aid + forest"}}}
    monkeypatch.chdir(tmp_path / "study")

    def cached_after(variants):
        results = ss.run(ss.Study.model_validate(written | {"variants": variants})).to_dict()
        return results, len([path for path in (tmp_path / "cache").rglob("*") if path.is_file()])

    plain, files = cached_after({})
    assert cached_after({"cutoff": {"analyses.main.dependence": {"conley": "5 km"}}})[1] == files > 0
    late = {"imagery.baseline.window.end": "2015-12-31", "nodes.forest.direct.reduce": "max"}
    results, more = cached_after(
        {"patch": {"imagery.baseline.patch": {"each": ["4 px", "16 px"]}}, "late": late}
    )
    small, same, _ = results["variants"]
    assert small["estimate"] != same["estimate"] == plain["analyses"]["main"]["estimate"] and more > files
    assert any(
        "variant `late`" in item["message"]
        for item in results["findings"]
        if item["check"] == "post-treatment-imagery"
    )


def test_a_placebo_does_not_use_up_the_outcomes_amount_at_risk():
    rng, (unit, period) = np.random.default_rng(0), np.divmod(np.arange(2000), 10)
    table = pd.DataFrame({"unit": unit, "period": period, "d": unit % 2 * (period >= 4)})
    table = table.assign(forest=1000 - 940 * (unit % 2), y=rng.poisson(2, 2000), rain=rng.uniform(4, 6, 2000))
    keys = {"unit": "unit", "time": "period", "strategy": "did"}
    result = ss.fit(
        "y ~ d", table, did={"at_risk": "forest"}, robustness={"placebo_outcomes": "rain"}, **keys
    )
    (placebo,) = result.to_dict()["analyses"]["main"]["placebos"]
    assert placebo["estimate"] == pytest.approx(ss.fit("rain ~ d", table, **keys).tidy().estimate[0])
    assert "failed-placebo" not in checks(result)
