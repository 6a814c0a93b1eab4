"""Registering, deviating and amending."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from html import escape
from itertools import count

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import studyspec as ss
from studyspec.pipeline.register import register
from tests.checks.villages import write_study

ANALYSES = (
    "analyses:\n  main: {formula: wealth ~ aid + rainfall}\n  raw: {formula: wealth ~ aid, role: secondary}\n"
)


@pytest.fixture
def study(tmp_path):
    return write_study(tmp_path, "data: {unit: village}\n" + ANALYSES)


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def deviations(study, **options):
    return [finding for finding in ss.check(study, **options) if finding.check == "deviation"]


def lock_of(study):
    return json.loads(study.with_name("study.lock.json").read_text())


def test_before_the_data_exist(study, cli):
    table = study.with_name("table.csv").rename(study.with_name("later"))
    assert cli("register", study)[0] == 0
    registration = lock_of(study)["registration"]
    assert registration["inputs"] == {} and registration["results_seen"] is False
    assert registration["plan"]["analyses"]["main"]["estimator"] == "regression"
    page = study.with_name("preregistration.md").read_text()
    assert registration["sha256"] in page and "third party" in page and "wealth ~ aid + rainfall" in page
    table.rename(study.with_name("table.csv"))
    assert ss.run(study).to_dict()["registration"]["unamended"] == []


def test_a_deviation_withholds_its_analysis_until_it_is_amended(study, cli):
    cli("register", study)
    first, page = lock_of(study), study.with_name("preregistration.md").read_text()
    replace(study, "aid + rainfall", "aid + rainfall + lat")
    (finding,) = deviations(study, no_data=True)
    assert "gains [lat]" in finding.message and "lat" in study.read_text().splitlines()[finding.line - 1]
    assert cli("register", study)[0] == 1 and lock_of(study) == first
    assert cli("run", study)[0] == 1
    results = json.loads((study.parent / "results/results.json").read_text())
    assert list(results["analyses"]) == ["raw"] and results["withheld"] == {"main": ["deviation"]}
    assert cli("verify", study.parent / "results")[0] == 0

    assert cli("register", study, "--amend", "A <b>reviewer</b> asked.")[0] == 0
    (amendment,) = lock_of(study)["amendments"]
    assert lock_of(study)["registration"] == first["registration"]
    assert amendment["results_seen"] and amendment["date"] and len(amendment["changes"]) == 1
    assert study.with_name("preregistration.md").read_text().startswith(page)
    assert cli("run", study)[0] == 0
    report = (study.parent / "results/report.html").read_text()
    assert (
        "A &lt;b&gt;reviewer&lt;/b&gt; asked." in report and "amended after results had been seen" in report
    )


@pytest.mark.parametrize(
    ("formula", "added", "deviates"),
    [
        ("wealth ~ rainfall + lat, estimand: ate", "estimator: dml", False),
        ("wealth ~ aid + lat, estimand: ate", "estimator: dml", True),
        ("wealth ~ rainfall + land", "estimator: dml", False),
        ("wealth ~ aid + land", "estimator: dml", True),
        ("wealth ~ rainfall + land", "estimand: ate", True),
        ("wealth ~ aid + land", "estimand: ate", False),
    ],
)
def test_a_default_that_is_spelled_out_is_judged_by_the_treatment(tmp_path, cli, formula, added, deviates):
    fragment = "nodes: {land: {indirect: {features: ['A*']}}}\nanalyses: {main: {formula: %s}}"
    study = write_study(tmp_path, fragment % formula)
    cli("register", study)
    write_study(tmp_path, fragment % f"{formula}, {added}")
    code, printed = cli("check", study, "--no-data")
    assert code == 0 and "deviation" in printed
    assert bool(deviations(study)) == bool(ss.run(study).to_dict()["withheld"]) == deviates
    assert cli("register", study, "--amend", "Why.")[0] == 0 and not deviations(study)


def test_pixels_of_coarse_bands_are_not_those_of_the_finest(tmp_path, cli):
    study = write_study(tmp_path, "imagery: {all: {sensor: sentinel-2-l2a, bands: [swir16], patch: 64 px}}")
    cli("register", study)
    replace(study, "64 px", "64 px\n    resolution: 10 m")
    assert deviations(study, no_data=True)


def test_a_blind_run_is_not_seeing_results(study, cli):
    cli("register", study)
    assert cli("run", study, "--blind")[0] == 0
    replace(study, "aid + rainfall", "aid + lat")
    cli("register", study, "--amend", "Poor balance.")
    replace(study, "aid + lat", "aid + lon")
    cli("register", study, "--amend", "A colleague ran it.", "--results-seen")
    assert [entry["results_seen"] for entry in lock_of(study)["amendments"]] == [None, True]


def test_outcomes_and_periods_may_arrive_but_values_may_not_change(tmp_path, cli):
    fragment = "data: {unit: village, time: year}\nanalyses: {main: {formula: wealth ~ aid | village + year}}"
    study = write_study(tmp_path, fragment, "table = panel")
    path = tmp_path / "table.csv"
    full = pd.read_csv(path)
    early = full[full.year < 2013].drop(columns="wealth")
    early.assign(rainfall=early.rainfall.where(early.year < 2011)).to_csv(path, index=False)
    cli("register", study)
    full.sample(frac=1, random_state=0).to_csv(path, index=False)
    assert not deviations(study) and not deviations(study, data=full)
    tampered = full.assign(aid=full.aid.mask(full.index == 0, 1))
    assert "`aid`" in deviations(study, data=tampered)[0].message
    for table in (tampered, full[full.village > 0]):
        table.to_csv(path, index=False)
        assert "`aid`" in deviations(study)[0].message and not deviations(study, no_data=True)
    cli("register", study, "--amend", "A village was misplaced.")
    assert not deviations(study)


def test_new_scenes_may_arrive_but_registered_ones_must_stay(tmp_path, cli):
    study = write_study(tmp_path, "imagery: {all: {scenes: 'scenes/*.tif'}}")
    first, second = sorted((tmp_path / "scenes").iterdir())
    later = second.rename(tmp_path / "later")
    cli("register", study)
    later.rename(second)
    assert not deviations(study)
    first.write_bytes(second.read_bytes())
    assert "2009-06-01.tif` changes" in deviations(study)[0].message
    first.unlink()
    assert "2009-06-01.tif` is removed" in deviations(study)[0].message


def test_the_rasters_in_a_table_of_scenes_are_registered(tmp_path, cli):
    study = write_study(tmp_path, "imagery: {all: {scenes: scenes/list.csv}}")
    (tmp_path / "scenes/list.csv").write_text("path,date\n2009-06-01.tif,2009-06-01\n")
    cli("register", study)
    assert list(lock_of(study)["registration"]["inputs"]) == [
        "scenes/2009-06-01.tif",
        "scenes/list.csv",
        "table.csv",
    ]


def test_the_weights_of_a_pretrained_encoder_are_registered(tmp_path, cli):
    node = "nodes: {land: {indirect: {imagery: all, encoder: {pretrained: {model: model}}}}}"
    study = write_study(tmp_path, f"imagery: {{all: {{scenes: x.tif, patch: 8 px}}}}\n{node}")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text('{"model_type": "vit"}')
    (tmp_path / "model/model.safetensors").write_bytes(b"first")
    assert cli("register", study)[0] == 0
    (tmp_path / "model/model.safetensors").write_bytes(b"second")
    assert "`encoders.land` changes" in deviations(study)[0].message


def test_the_preregistration_can_hold_a_blind_simulation(tmp_path, cli):
    fragment = (
        "analyses: {main: {formula: wealth ~ aid + rainfall, simulation: {runs: 20, sd: 2, effect: 3}}}"
    )
    study = write_study(tmp_path, fragment, "del table['wealth']")
    assert cli("register", study, "--simulate")[0] == 0
    assert "| main | 20 | 2 | 3 |" in study.with_name("preregistration.md").read_text()


def test_a_study_with_an_error_is_not_registered(study, cli):
    replace(study, "wealth ~ aid + rainfall", "f(predicted) ~ aid")
    code, printed = cli("register", study)
    assert code == 1 and "uncorrected-prediction" in printed
    assert not study.with_name("study.lock.json").exists()


@pytest.mark.parametrize(
    "damage", [lambda text: text[:50], lambda text: text.replace('"seed": 0', '"seed": 1')]
)
def test_a_damaged_lock_is_a_deviation_and_is_left_alone(study, cli, damage):
    cli("register", study)
    lock = study.with_name("study.lock.json")
    lock.write_text(text := damage(lock.read_text()))
    assert deviations(study, no_data=True)[0].blocks
    assert cli("register", study)[0] == cli("register", study, "--amend", "Oops.")[0] == 2
    assert lock.read_text() == text


def test_what_register_refuses(study, cli):
    assert "nothing to amend" in cli("register", study, "--amend", "Why not.")[1]
    page = study.with_name("preregistration.md")
    page.write_text("My own notes.")
    assert cli("register", study)[0] == 2 and page.read_text() == "My own notes."
    page.unlink()
    cli("register", study)
    first = lock_of(study)
    assert cli("register", study)[0] == cli("register", study, "--amend", "Nothing.")[0] == 0
    assert cli("register", study, "--amend", " ")[0] == 2
    other = study.with_name("other.yaml")
    other.write_text(study.read_text().replace("name: example", "name: other"))
    assert cli("register", other)[0] == 2 and not deviations(other) and lock_of(study) == first
    replace(study.with_name("study.lock.json"), '"format": 1', '"format": 2')
    code, printed = cli("check", study)
    assert code == 2 and "newer studyspec" in printed


def beside(study):
    return {path.name: path.read_bytes() for path in study.parent.iterdir()}


def failing(work, fault, call):
    calls = count(1)

    def stand_in(*arguments):
        if next(calls) == call:
            raise fault
        return work(*arguments)

    return stand_in


@pytest.mark.parametrize("call", [1, 2])
@pytest.mark.parametrize("amend", [(), ("--amend", "Why.")])
def test_a_full_disk_changes_no_file(study, cli, monkeypatch, amend, call):
    if amend:
        cli("register", study)
        replace(study, "aid + rainfall", "aid + lat")
    before = beside(study)
    monkeypatch.setattr("os.fsync", failing(os.fsync, OSError(28, "No space left on device"), call))
    assert cli("register", study, *amend)[0] == 2 and beside(study) == before


@pytest.mark.parametrize("amend", [(), ("--amend", "Why.")])
def test_registering_again_completes_what_was_interrupted(study, cli, monkeypatch, amend):
    page = study.with_name("preregistration.md")
    if amend:
        cli("register", study)
        page.write_bytes(notes := page.read_bytes() + "Notes from Côte d'Ivoire.\r\n".encode("latin-1"))
        replace(study, "aid + rainfall", "aid + lat")
    monkeypatch.setattr("os.replace", failing(os.replace, KeyboardInterrupt(), 2 if amend else 3))
    assert cli("register", study, *amend)[0] != 0
    lock = lock_of(study)
    study.with_name(f".preregistration.md.{os.getpid()}.unfinished").write_text("Left by a kill.")
    assert cli("register", study, *amend)[0] == 0 and lock_of(study) == lock
    assert page.read_bytes().count([lock["registration"], *lock["amendments"]][-1]["sha256"].encode()) == 1
    assert len(beside(study)) == 5 and (not amend or page.read_bytes().startswith(notes))


def test_of_several_commands_at_once_one_writes(study):
    with ThreadPoolExecutor(4) as pool:
        for reason, done in ((None, "registered"), ("Why.", "amended")):
            outcomes = pool.map(register, [ss.load(study)] * 4, [reason] * 4)
            assert sorted(each.outcome for each in outcomes) == [done, *["unchanged"] * 3]
            replace(study, "secondary" if reason else "rainfall", "exploratory" if reason else "lat")
    assert study.with_name("preregistration.md").read_text().count("## Amendment") == 1


def test_a_page_outlives_its_lock(study, cli):
    cli("register", study)
    study.with_name("study.lock.json").unlink()
    before = beside(study)
    assert cli("register", study)[0] == 2 and beside(study) == before


@pytest.mark.parametrize(
    "text", ["```<img src=x>`", "~~~ $x$ &amp; [a](b) | *c*", "- a", "1. a", "---", "# a"]
)
def test_the_study_s_text_stays_text_in_the_preregistration(tmp_path, cli, text):
    formula = "wealth ~ aid | district"
    study = write_study(tmp_path, f"question: '{text}'\nanalyses: {{'{text}': {{formula: '{formula}'}}}}")
    assert cli("register", study)[0] == 0
    page = MarkdownIt().enable("table").render(study.with_name("preregistration.md").read_text())
    assert f"<p>{escape(text)}</p>" in page and f"<code>{formula}</code>" in page and "<img" not in page


@pytest.mark.parametrize(("adjust", "theirs"), [("holm", "holm"), ("benjamini-hochberg", "fdr_bh")])
def test_families_agree_with_statsmodels_and_count_withheld_analyses(tmp_path, adjust, theirs):
    multitest = pytest.importorskip("statsmodels.stats.multitest")
    outcomes = {"a": "wealth", "b": "A0", "c": "A1", "d": "survey", "e": "f(predicted)"}
    analyses = "".join(f"  {name}: {{formula: {outcome} ~ aid}}\n" for name, outcome in outcomes.items())
    family = f"families: {{all: {{analyses: [a, b, c, d, e], adjust: {adjust}}}}}"
    result = ss.run(write_study(tmp_path, f"analyses:\n{analyses}{family}"))
    rows = result.to_dict()["families"]["all"]["analyses"]
    expected = multitest.multipletests([*result.tidy().p_value, 1], method=theirs)[1]
    assert [rows[name]["p_adjusted"] for name in "abcd"] == pytest.approx(expected[:4])
    assert rows["e"]["p_adjusted"] is None and "Multiple comparisons" in result.to_html()


@pytest.mark.parametrize(
    ("outcome", "arrived", "seen"), [("end_roof", 0, False), ("end_roof", 1, None), ("roof", 0, None)]
)
def test_a_prefix_names_only_the_columns_of_its_own_table(tmp_path, outcome, arrived, seen):
    table = pd.DataFrame({"id": range(4), "cash": [0, 1] * 2, "roof": range(4)})
    for name in ["baseline", "endline"][: arrived + 1]:
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    (study := tmp_path / "study.yaml").write_text(
        "studyspec: 1\nname: cash\n"
        "data: {table: baseline.csv, unit: id, join: [{table: endline.csv, by: id, columns: roof, prefix: end_}]}\n"
        f"analyses:\n  main: {{formula: {outcome} ~ cash, strategy: randomized}}\n"
    )
    ss.register(study)
    assert lock_of(study)["registration"].get("results_seen") is seen
