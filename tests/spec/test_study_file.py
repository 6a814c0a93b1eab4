import json
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import studyspec as ss
from studyspec.pipeline.loading import parse_study
from studyspec.pipeline.plan import make_plan
from studyspec.pipeline.reference_page import reference_text
from studyspec.pipeline.schema import schema_text
from studyspec.spec.quantities import format_distance, parse_distance, parse_period, parse_side, parse_span
from studyspec.spec.yaml_file import read_yaml, write_yaml
from validation import fuzz

ROOT = Path(__file__).parents[2]
HEAD = "studyspec: 1\nname: s\ndata: {table: t.csv}\n"
MANY = " + ".join(f"x{number}" for number in range(230))
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def findings(text, tmp_path):
    (tmp_path / "study.yaml").write_text(text, encoding="utf-8")
    return [finding for finding in ss.check(tmp_path, no_data=True) if finding.blocks]


@pytest.mark.parametrize(
    ("body", "line", "said"),
    [
        ("analysis: {}", 4, "Did you mean `analyses`"),
        ("analyses:\n  main:\n    fromula: y ~ d", 6, "Did you mean `formula`"),
        ("analyses:\n  main:\n    formula: y ~ d\n    strategy: backdor", 7, "Did you mean `backdoor`"),
        (
            "analyses:\n  main:\n    formula: y ~ d\n    dependence: {clusters: g}",
            7,
            "Did you mean `cluster`",
        ),
        ("analyses:\n  main:\n    formula: y ~ d\n    dependence: {conley: 20}", 7, "a number and a unit"),
        ("analyses:\n  main:\n    formula: y ~ d\n    level: 95", 7, "less than 1"),
        ("analyses:\n  main: {formula: y ~ d + .}", 5, "no `dag`"),
        ("dag: [y ~ d + rain]\nanalyses:\n  main: {formula: y ~ d + rian}", 6, "Did you mean `rain`"),
        ("nodes:\n  x: {direct: {imagery: base}}", 5, "no imagery `base`"),
        ("nodes:\n  x: {when: 2011-13-01}", 5, "not a date"),
        ("nodes:\n  x: {when: 2011.10}", 5, "January or October"),
        ("imagery:\n  a:\n    window: {start: 2011, end: 2011.10}", 6, "January or October"),
        ("nodes:\n  x: {column: a, latent: true}", 5, "cannot have both"),
        ("imagery:\n  a: {bands: [r, n], mask: r > 1, n}", 5, "put quotes"),
        ("imagery:\n  a:\n    scenes: *.tif", 6, "quotes"),
        ("imagery:\n  a:\n    patch: 100000 px", 6, "at most 4096"),
        ("imagery:\n  a:\n    mask: open('f')", 6, "not allowed"),
        ("name: again", 4, "also on line 2"),
        ("nodes:\n\tx: {}", 5, "not tabs"),
        ("analyses:\n  main:\n    formula: “y ~ d”", 6, "curly quotes"),
        ("question: !!python/object/apply:os.getcwd []", 4, "tags"),
        ("question: !!str x", 4, "tags"),
        ("seed:\u00a01\nquestion: why", 5, "Line 4 has a no-break space"),
        ("nodes:", 4, "`nodes` is empty"),
        ("seed: true", 4, "not `true`"),
        ("waive: {spillover: }", 4, "needs a reason"),
        ("question: " + "[" * 600 + "]" * 600, 4, "nested"),
        ("question: &a [*a]", 4, "aliases"),
        ("analyses:\n  main: {formula: y ~ d + (a + b + c)^50}", 5, "too high to expand"),
        pytest.param(f"dag: {MANY} ~ {MANY}", 4, "50,000 arrows", id="arrows"),
        pytest.param(
            f"dag: dag {{{{{MANY}}} -> {{{MANY}}}}}".replace("+", ""), 4, "50,000 arrows", id="dagitty"
        ),
    ],
)
def test_a_fault_is_named_with_its_line(body, line, said, tmp_path):
    first = findings(f"{HEAD}{body}\n", tmp_path)[0]
    assert (first.check, first.line) == ("invalid-study", line)
    assert said in f"{first.message} {first.hint}"


def test_aliases_cannot_expand_without_bound(tmp_path):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    assert "aliases" in findings(HEAD + "a0: &a0 [x]\n" + "\n".join(levels), tmp_path)[0].message


@pytest.mark.parametrize(
    "text", ["", "just words", "- a\n- b", "%YAML 1.1\n---\n" + HEAD, HEAD + "#" * 1_000_001]
)
def test_what_is_not_a_study_is_refused(text, tmp_path):
    assert [finding.check for finding in findings(text, tmp_path)] == ["invalid-study"]


def test_yaml_traps_keep_their_meaning():
    study = parse_study(
        "\ufeffstudyspec: 1\r\nname: no\r\nseed: 1e3\r\ndata: {table: my data/t.csv, unit: NO}\r\n"
        "imagery:\r\n  a: &a {resolution: 30m, patch: 2KM}\r\n  b: {<<: *a, patch: 64px}\r\n"
    )
    assert (study.name, study.seed, study.data.unit, study.data.table) == ("no", 1000, "NO", "my data/t.csv")
    assert (study.imagery["b"].resolution, str(study.imagery["b"].patch)) == (30, "64 px")


def test_a_date_in_a_formula_may_be_a_number():
    formula = 'y ~ d + f("A*", name=a, when=20110301, trained_until=2009)'
    node = make_plan(parse_study(f"{HEAD}analyses: {{main: {{formula: '{formula}'}}}}")).nodes["a"]
    assert (str(node.when), str(node.indirect.trained_until)) == ("2011-03-01", "2009")


def test_equal_quantities_are_equal():
    assert parse_distance("1.1 km") == parse_distance("1100m")
    assert parse_side("2 km") == parse_side("2000 metres") != parse_side("2000 px")
    assert parse_span(20100615) == parse_span("2010/6/15")
    assert parse_period("1.5 y") == parse_period("18 months")
    assert [str(day) for day in vars(parse_span(2012)).values()] == ["2012-01-01", "2012-12-31"]
    assert str(parse_period("1 y").shift(parse_span("2012-02-29").first, -1)) == "2011-02-28"


@seeded
@given(st.integers(1, 10**8), st.sampled_from(["m", "km", "cm"]))
def test_a_distance_parses_back(hundredths, unit):
    metres = parse_distance(f"{hundredths / 10} {unit}")
    assert parse_distance(format_distance(metres)) == metres


texts = st.text(st.characters(exclude_categories=["Cs", "Cc", "Zl", "Zp"])) | st.sampled_from(
    ["no", "1e3", "2010-01-01", "“a”"]
)


@seeded
@given(
    st.recursive(
        texts | st.integers() | st.booleans(), lambda v: st.lists(v) | st.dictionaries(texts, v), max_leaves=6
    )
)
def test_yaml_round_trip(value):
    assert read_yaml(write_yaml({"key": value}))[0] == {"key": value}


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("studies/**/*.yaml")), ids=lambda path: str(path.relative_to(ROOT))
)
def test_every_study_fits_the_schema_and_survives_a_round_trip(path):
    jsonschema.validate(read_yaml(path.read_text(encoding="utf-8"))[0], json.loads(schema_text()))
    study = ss.load(path)
    assert parse_study(study.to_yaml()) == study
    assert [finding for finding in ss.check(study, no_data=True) if finding.blocks] == []


def test_generated_files_are_current():
    assert (ROOT / "schemas/study.schema.json").read_text(encoding="utf-8") == schema_text(), (
        "run `make generated`"
    )
    assert (ROOT / "docs/study-file.md").read_text(encoding="utf-8") == reference_text(), (
        "run `make generated`"
    )


def test_every_key_has_a_description():
    schema = json.loads(schema_text())
    for name, model in {"Study": schema, **schema["$defs"]}.items():
        assert [
            f"{name}.{key}"
            for key, field in model.get("properties", {}).items()
            if "description" not in field
        ] == []


def test_mutated_studies_give_findings_and_never_a_traceback():
    assert not fuzz.main(150, seed=1)
