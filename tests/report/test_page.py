import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import studyspec as ss
from studyspec.cli.app import app
from studyspec.report import wording
from tests.measurement.places import villages
from tests.report.examples import Page, run

HOSTILE = '<script>alert(1)</script><img src=x onerror="a">&amp;$x$ {{7*7}}'


@pytest.fixture(scope="module")
def result():
    return run(analysis={"reference": {"estimate": 0.5, "source": "the simulation"}})


def test_it_opens_with_the_answer_and_follows_the_protocol(result):
    page, main = Page(result.to_html()), result["main"].to_model()
    steps = [f"step-{step}" for step in range(1, 9)]
    assert list(page.parts) == [
        "head",
        "answer",
        "findings",
        *steps,
        "assumptions",
        "deviations",
        "methods",
        "appendix",
        "reproduce",
    ]
    assert (
        f"aid raised y by {wording.estimate(main)} index points (95% interval {wording.bounds(main)})"
        in page["answer"]
    )
    for comparison in main.comparisons.values():
        assert wording.bounds(comparison, main) in page["answer"]
    assert "reference, 0.5" in page["answer"]
    assert "f(endline)" in page["step-2"]
    assert re.search("aid starts 2011 endline imagery 2015", page["step-5"])
    assert "untestable Nothing beyond A0 and A1 causes both aid and y." in page["assumptions"]
    assert "was not registered" in page["deviations"]


def test_every_citation_is_listed_and_every_listed_work_is_cited(result):
    methods = Page(result.to_html())["methods"]
    listed = set(re.findall(r"(\w+(?: al\.)?) \((\d{4})\)\.", methods))
    assert listed == set(re.findall(r"(\w+(?: al\.)?) (\d{4})[);]", methods))
    assert len(listed) >= 4


@pytest.mark.parametrize(
    ("formula", "keys", "expected"),
    [
        (
            "wealth ~ A1",
            {},
            r"each further unit of A1 lowered wealth by [01]\.\d+ \(95% interval 0\.\d+ to 1",
        ),
        ("rich ~ A0", {}, "raised the probability of rich by 0.[23]"),
        ("wealth ~ A0 + A0:aid", {}, "further terms in A0, so this one is not its whole effect"),
        ("wealth ~ A3", {}, "do not show whether each further unit of A3 raised or lowered wealth"),
        (
            "log(income) ~ A0",
            {},
            r"raised income by [01]\.\d+ log points, or 1\d\d\.\d%.* \(95% interval .{12,16} log points\)",
        ),
        ("log(income) ~ A3", {}, r"is (−0\.\d+ log points, or −|0\.\d+ log points, or \d)"),
        ("rich ~ A0", {"family": "logit"}, "raised the log-odds of rich by"),
    ],
)
def test_the_sentence_fits_the_scale_and_the_evidence(formula, keys, expected):
    table = villages().assign(income=lambda rows: np.exp(rows.wealth), rich=lambda rows: rows.wealth > 0)
    assert re.search(expected, Page(ss.fit(formula, data=table, **keys).to_html())["answer"])


def test_a_weak_instrument_does_not_open_with_a_confident_answer():
    rng = np.random.default_rng(0)
    offer, hidden = rng.normal(size=(2, 400))
    table = pd.DataFrame({"offer": offer, "aid": 0.05 * offer + hidden})
    result = ss.fit("wealth ~ 1 | aid ~ offer", data=table.assign(wealth=hidden + rng.normal(0, 0.1, 400)))
    assert result.tidy().conf_low.item() > 0  # although the true effect is zero
    assert Page(result.to_html())["answer"].startswith("The data do not show whether")


def test_the_ledger_tells_waived_from_doubtful():
    table = villages(600)
    table["predicted"] += table.aid
    nodes = {"y": {"indirect": {"predictions": "predicted", "labels": "survey"}}}
    page = Page(
        run(table, nodes=nodes, waive={"labels-in-training": "Trained in another country."}).to_html()
    )
    assert (
        "waived The model behind y never saw its labels. Trained in another country." in page["assumptions"]
    )
    assert "Trained in another country." in page["findings"]
    assert "labels-in-training, which the authors waived" in page["answer"]
    assert "differential-error" not in page["answer"]  # it is corrected for


def test_a_withheld_analysis_shows_why_and_no_estimate():
    page = Page(run(analysis={"formula": "y ~ aid"}).to_html())
    assert "No estimate is given for main: the study fails open-backdoor." in page["answer"]
    assert "Nothing was estimated" in page["step-8"]
    assert "Eligible 600" in page["step-6"]


def test_a_blind_report_does_not_depend_on_the_outcome():
    table = villages(600)
    other = table.assign(survey=-3 * table.survey, predicted=table.A3)
    first, second = (Page(run(rows, blind=True).to_html()) for rows in (table, other))
    assert "This run was blind" in first["answer"]
    assert all(first[section] == second[section] for section in first.parts if section != "reproduce")


def test_the_sample_flow_adds_up():
    table = villages(600)
    table.loc[:9, "A0"] = np.nan
    flow = Page(run(table, analysis={"where": "village < 500"}).to_html())["step-6"]
    assert (
        "In the table 600 Left out: outside village < 500 −100 Left out: missing A0 −10 Analysed 490" in flow
    )


def test_the_study_s_text_stays_text():
    table = villages(600).rename(columns={"aid": HOSTILE}).assign(region=lambda rows: rows.region + HOSTILE)
    source = {"predictions": "predicted", "labels": "survey", "regions": "region"}
    result = run(
        table,
        name=HOSTILE,
        question=HOSTILE,
        dag=[f"y ~ `{HOSTILE}`"],
        nodes={"y": {"units": HOSTILE, "indirect": source}},
        imagery={HOSTILE: {"window": {"start": 2015, "end": 2015}}},
        analyses={HOSTILE: {"formula": f"y ~ `{HOSTILE}`", "reference": {"estimate": 0, "source": HOSTILE}}},
        waive={"labels-in-training": HOSTILE},
    )
    for html in (result.to_html(), result._repr_html_(), result.study._repr_svg_()):
        page = Page(html)
        assert not {"script", "img"} & set(page.tags)
        assert not [name for name, _ in page.attributes if name.startswith("on")]
        assert HOSTILE in "".join(page.parts.values())


def test_no_coordinate_is_in_the_report(result):
    html, table = result.to_html(), villages(600)
    assert "Each cell is" in html
    numbers = set(re.findall(r"\d+\.\d{4}", html))
    assert (
        len(numbers & {f"{value:.9f}"[:-5] for value in [*table.lon, *table.lat]}) <= 1
    )  # one may match by chance


def test_it_stays_small_at_a_million_units():
    table = villages(1_000_000, labelled=0.05)
    html = run(table, analyses={}, dag=[]).to_html()
    assert "Each cell is" in html
    assert len(html.encode()) < 500_000


def test_a_reference_with_an_interval_is_drawn_as_a_row():
    reference = {"estimate": 0.5, "conf_low": 0.25, "conf_high": 0.75, "source": "a paper"}
    page = Page(ss.fit("wealth ~ aid", villages(), reference=reference).to_html())
    assert "Reference 0.500 (0.250 to 0.750)" in page["answer"]


@pytest.mark.parametrize("log", ["log", "np.log", "ln"])
def test_every_spelling_of_a_logged_outcome_is_in_log_points(log):
    table = pd.DataFrame({"d": [0, 1] * 20, "y": [1, 2, 2, 4] * 10})
    assert (
        "raised y by 0.69 log points, or 100.0%" in Page(ss.fit(f"{log}(y) ~ d", table).to_html())["answer"]
    )


def test_the_terminal_has_the_rings_and_the_interval_for_a_weak_instrument(tmp_path):
    lon, lat, z, hidden, noise = np.random.default_rng(0).normal(size=(5, 400))
    table = pd.DataFrame(
        {"lon": lon / 10, "lat": lat / 10, "z": z, "dose": 0.15 * z + hidden, "y": hidden + noise}
    )
    table.assign(d=(z > 1.5) * 1).to_csv(tmp_path / "rows.csv")
    (tmp_path / "study.yaml").write_text(
        "studyspec: 1\nname: lines\ndata: {table: rows.csv, location: {x: lon, y: lat}}\n"
        "waive: {weak-instrument: A test.}\n"
        "analyses: {near: {formula: y ~ d, spillover: {rings: 2 km}}, weak: {formula: y ~ 1 | dose ~ z}}\n"
    )
    printed = CliRunner().invoke(app, ["run", str(tmp_path)]).output
    assert "controls at 0 to 2 km" in printed and printed.count("weak-instrument robust") == 1
