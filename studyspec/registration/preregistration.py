"""`preregistration.md`: a plan in words, under the headings of a secondary-data preregistration."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from studyspec.analysis.roles import outcomes
from studyspec.findings import Finding
from studyspec.registration.lock import LOCK, Entry
from studyspec.registration.markdown import markdown_code, markdown_table, markdown_text
from studyspec.registration.meaning import Keys, meaning
from studyspec.spec.data import Data
from studyspec.spec.estimator_choice import default_estimator, settle_method
from studyspec.spec.plan import AnalysisPlan, Plan
from studyspec.wording import listed

if TYPE_CHECKING:
    from studyspec.extensions.simulation.results import SimulatedAnalysis

PREREGISTRATION = "preregistration.md"

_KINDS = {
    "column": "a table column",
    "latent": "unobserved",
    "direct": "read off the pixels",
    "proxy": "image features stand in for it",
    "predicted": "predicted by a model",
}
_IN_WORDS = ("formula", "role", "strategy", "estimand", "estimator", "correction")
_WITH_OWN_SECTION = (
    "studyspec",
    "name",
    "question",
    "seed",
    "data",
    "imagery",
    "dag",
    "nodes",
    "analyses",
    "waive",
)


def _settings(keys: Mapping[str, Any], without: Sequence[str] = ()) -> str:
    """The keys that the user chose. The lock spells out the defaults."""
    quiet = (*without, *getattr(keys, "defaulted", ()))
    return "; ".join(
        f"{key} {markdown_code(value)}"
        for key, value in keys.items()
        if key not in quiet and value is not None
    )


def preregistration(
    plan: Plan,
    entry: Entry,
    findings: Sequence[Finding],
    simulated: "Mapping[str, SimulatedAnalysis] | None" = None,
) -> str:
    """``simulated`` is the `analyses` of `studyspec simulate`."""
    keys = meaning(plan)
    blocks = [
        "<!-- Written by `studyspec register`. -->",
        f"# Preregistration: {markdown_text(plan.study.name)}",
        f"Registered on {entry.date} with studyspec {entry.software}. `{LOCK}` holds this plan with every default "
        f"spelled out, under the SHA-256 `{entry.sha256}`.",
        "**A hash shows what was planned, not when.** It needs a third party to date it: deposit this page and the "
        "lock with a registry such as OSF before you see any outcome.",
        *_study_information(plan),
        *_data(keys, entry),
        *_variables(plan, keys),
        "## Knowledge of the data",
        {
            True: "Results of this study had been seen before it was registered.",
            False: "No outcome was among the study's data when it was registered, so it could give no result.",
            None: "An outcome's data may have existed when the study was registered, so whether results had been seen "
            "is not known. None were declared, or found beside it.",
        }[entry.seen],
        "*Add any earlier work of yours with these data, and what you know of the outcome from it.*",
        *_analyses(plan, keys, simulated),
        *_checks(findings),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _study_information(plan: Plan) -> Iterator[str]:
    yield "## Study information\n\n### Research question"
    yield markdown_text(plan.study.question) if plan.study.question else "*State the question.*"
    yield "### Hypotheses"
    yield (
        "\n".join(
            "- "
            + markdown_text(
                f"{name} ({analysis.spec.role}): the {analysis.target.term} of "
                f"`{analysis.treatment}` on {listed(outcomes(analysis))} is not zero."
            )
            for name, analysis in plan.analyses.items()
        )
        or "None: the study measures its nodes and estimates no effect."
    )


def _data(keys: Keys, entry: Entry) -> Iterator[str]:
    yield "## Data description\n\n### Tables"
    yield (
        markdown_table(["Key", "Value"], _chosen(keys["data"]))
        or "The table is passed in when the study is run."
    )
    if keys["imagery"]:
        yield "### Imagery"
        yield markdown_table(
            ["Name", "Source and shaping"],
            ((name, _settings(item)) for name, item in keys["imagery"].items()),
        )
    yield "### Availability"
    yield (
        markdown_table(["File that existed at registration", "SHA-256"], _hashes(entry))
        or "No input file existed yet."
    )
    yield (
        "Files, columns and periods that arrive later are part of the plan. "
        "The first run that reads them pins them. A change to a registered or pinned value is a deviation."
    )


def _chosen(keys: Keys) -> Iterator[tuple[str, str]]:
    return ((key, markdown_code(value)) for key, value in keys.items() if key not in keys.defaulted)


def _hashes(entry: Entry, most: int = 30) -> Iterator[tuple[str, str]]:
    yield from (
        (markdown_code(name), markdown_code(file.sha256)) for name, file in list(entry.inputs.items())[:most]
    )
    if len(entry.inputs) > most:
        yield f"{len(entry.inputs) - most:,} more", "in the lock"
    yield from (
        (f"the encoder weights of `{name}`", markdown_code(digest)) for name, digest in entry.encoders.items()
    )


def _variables(plan: Plan, keys: Keys) -> Iterator[str]:
    yield "## Variables\n\n### Measurement"
    yield markdown_table(
        ["Node", "Kind", "Settings"],
        (
            (
                markdown_code(name),
                "read off a vector layer" if node.vector else _KINDS[node.kind],
                _settings(keys["nodes"].get(name, {})),
            )
            for name, node in plan.nodes.items()
        ),
    )
    yield "### Causal graph"
    if plan.dag:
        yield "\n".join(f"- {markdown_code(edge)}" for edge in keys["dag"])
    else:
        yield "None is declared. Each formula implies one, in which every control causes treatment and outcome."
    yield "### Inclusion, exclusion and missing data"
    where = keys["data"]["where"]
    yield (f"Rows are kept where {markdown_code(where)}. " if where else "") + (
        "An analysis leaves out each row that lacks a value it needs, or has no usable pixels, and reports the "
        "reason. A missing label excludes no row."
    )


def _analyses(plan: Plan, keys: Keys, simulated: "Mapping[str, SimulatedAnalysis] | None") -> Iterator[str]:
    yield "## Analyses"
    for name, analysis in plan.analyses.items():
        yield f"### Statistical model: {markdown_text(name)}"
        yield "\n".join(
            f"- **{label}:** {markdown_text(text)}"
            for label, text in _model(analysis, plan.study.data, keys["analyses"][name])
            if text
        )
    yield "### Inference criteria"
    yield "Tests are two-sided, at one minus each interval's level."
    yield f"Every random draw derives from the seed {plan.study.seed}."
    for name, family in plan.study.families.items():
        yield markdown_text(
            f"In the family `{name}`, the p-values of {listed(family.analyses, 99)} are adjusted by `{family.adjust}`."
        )
    if not plan.study.families and len(plan.analyses) > 1:
        yield "No family is declared, so no p-value is adjusted for multiple comparisons."
    if further := _settings(keys, (*_WITH_OWN_SECTION, "families")):
        yield f"### Further analyses\n\n{markdown_text(further)}"
    yield from _power(simulated)


def _power(simulated: "Mapping[str, SimulatedAnalysis] | None") -> Iterator[str]:
    yield "### Statistical power"
    if not simulated:
        yield "*Add the bias, coverage, power and smallest detectable effect that `studyspec simulate` prints.*"
        return
    yield "On simulated outcomes with a planted effect, and with the study's assumptions true. No outcome was read."
    rows = []
    for name, row in simulated.items():
        figures = (row.assumptions.sd, row.effect, row.bias, row.coverage, row.power, row.mde)
        rows.append([name, row.runs, *("none" if value is None else f"{value:.3g}" for value in figures)])
    header = [
        "Analysis",
        "Runs",
        "Assumed SD",
        "Effect",
        "Bias",
        "Coverage",
        "Power",
        "Detectable at 80% power",
    ]
    yield markdown_table(header, rows)


def _model(analysis: AnalysisPlan, data: Data, keys: Keys) -> Iterator[tuple[str, str]]:
    spec = analysis.spec
    yield "Role", spec.role
    yield "Formula", markdown_code(str(replace(analysis.formula, dot=False)))
    yield "Adjusted for", listed(analysis.conditioned_on, 999) or "nothing"
    assumed = " ".join(assumption.statement for assumption in analysis.strategy.assumptions(analysis))
    yield "Identification", f"`{analysis.strategy}`. {assumed}"
    yield "Estimator", _estimator(analysis, data)
    if analysis.correction:
        yield (
            "Prediction error",
            f"corrected by `{analysis.correction}`, with the labels of {listed(analysis.corrected)}",
        )
    yield "Interval", f"{spec.level * 100:g}%, with dependence {markdown_code(keys['dependence'])}"
    yield "Further settings", _settings(keys, (*_IN_WORDS, "level", "dependence"))


def _estimator(analysis: AnalysisPlan, data: Data) -> str:
    """The one that will run, which may depend on whether the treatment turns out to be 0 or 1."""
    binary = settle_method(analysis, True).estimator.name
    dose = analysis.spec.estimator or default_estimator(analysis, False)
    if (amend := analysis.strategy.for_staggered) and (
        other := amend(data, analysis).estimator.name
    ) != binary:
        return f"`{binary}`, or `{other}` if the treatment starts at several times"
    return f"`{binary}`" if dose == binary else f"`{binary}`, or `{dose}` if the treatment is not binary"


def _checks(findings: Sequence[Finding]) -> Iterator[str]:
    yield "### Known limitations"
    rows = dict.fromkeys((item.check, item.message, item.waived or "") for item in findings)
    yield (
        markdown_table(["Check", "Finding", "Waived because"], rows)
        or "The checks that need no data found nothing."
    )
    yield "If a check finds an error when the study is run, the analysis is withheld. A new waiver is an amendment."


def amendment(entry: Entry, number: int) -> str:
    """The section that is appended for an amendment."""
    seen = {
        True: "Results had been seen.",
        False: "Results had not been seen: no outcome was among the study's data.",
        None: "Whether results had been seen is not known.",
    }[entry.seen]
    changed = "\n".join(f"- {markdown_text(change['description'])}" for change in entry.changes)
    blocks = [
        f"\n## Amendment {number}, {entry.date}",
        f"Reason: {markdown_text(entry.reason)}",
        f"{seen} The SHA-256 is now `{entry.sha256}`.",
        changed or "The plan is unchanged; the hashes of the inputs were recorded anew.",
    ]
    return "\n\n".join(blocks) + "\n"
