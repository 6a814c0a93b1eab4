"""The report: one HTML file that runs no script and asks for no other file."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from studyspec.report import appendix, markup, wording
from studyspec.report.answer import answers
from studyspec.report.assumptions import all_assumptions
from studyspec.report.blocks import Citation, Context, Parts, Section, Step
from studyspec.report.content import Content
from studyspec.report.findings import merged_findings
from studyspec.report.sections import design, estimates, imagery, models, provenance, sample, variants
from studyspec.report.sections import registration as registration_section
from studyspec.spec.yaml_file import write_yaml
from studyspec.wording import listed

if TYPE_CHECKING:
    from jinja2 import Template

_STEPS = {
    Step.QUESTION: ("Question", ""),
    Step.GRAPH: ("Causal graph", "The study declares no graph."),
    Step.IDENTIFICATION: ("Identification", "There is no effect to identify."),
    Step.MEASUREMENT: ("Measures", ""),
    Step.IMAGERY: ("Imagery and timing", "The study describes no imagery."),
    Step.DATA: ("Sample", ""),
    Step.MODELS: ("Prediction models", "No node was predicted."),
    Step.ESTIMATION: ("Estimates", "Nothing was estimated."),
}
"""Each step's title, and what to say if it has no section."""

Sections = Mapping[str | None, Sequence[Section]]
"""For each analysis, and under None for the study."""


def render(content: Content, parts: Parts) -> str:
    sections = gather(content, parts)
    registered = content.results.registration
    registration = [registration_section.section(registered)] if registered else []
    whole = {**sections, None: [*sections[None], *registration]}
    citations = _alphabetical(_cited(sections))
    return _template().render(
        study=content.plan.study,
        study_text=write_yaml(content.results.provenance.study),
        results=content.results,
        answers=answers(content, {name: [*own, *registration] for name, own in sections.items()}),
        steps=[(step.value, *_STEPS[step], _parts(step, sections, content)) for step in Step],
        findings=merged_findings(content),
        assumptions=all_assumptions(content, sections),
        registration=registration,
        methods=_methods(whole),
        citations=citations,
        further_citations=[work for work in all_cited(content, sections) if work not in citations],
        appendix=[
            (appendix.as_html(each.title), names, appendix.as_html(each.text))
            for each, names in appendix.appendix(content)
        ],
        provenance=provenance.blocks(content),
    )


def gather(content: Content, parts: Parts) -> Sections:
    own = [section for part in (design, imagery, sample, models) for section in part.sections(content)]
    for key, value in content.results.entries.items():
        own += parts[key].sections(value, Context(content))
    own += variants.sections(content)
    entries = content.results.analyses
    estimated = sorted(entries, key=lambda name: entries[name].role != "primary")
    return {None: own} | {name: list(estimates.sections(Context(content, name), parts)) for name in estimated}


def all_cited(content: Content, sections: Sections) -> list[Citation]:
    """The works of the methods paragraph and of the appendix."""
    quoted = (work for excerpt, _ in appendix.appendix(content) for work in excerpt.citations)
    return _alphabetical([*quoted, *_cited(sections)])


def _cited(sections: Sections) -> list[Citation]:
    return [work for own in sections.values() for section in own for work in section.citations]


def _alphabetical(works: Sequence[Citation]) -> list[Citation]:
    """Each work once, as it was last written."""
    return sorted({work.title.casefold(): work for work in works}.values(), key=str)


def _parts(step: Step, sections: Sections, content: Content) -> list[tuple[str | None, bool, list[Section]]]:
    """A step's sections for the study and for each analysis: its name if there are several, and whether to fold
    its diagnostics away, as for an analysis that is not primary. The study's own estimates follow the analyses'.
    """
    several, parts = len(sections) > 2, []
    for name in sorted(sections, key=lambda name: (name is None) == (step == Step.ESTIMATION)):
        if own := [section for section in sections[name] if section.step == step and any(section.blocks)]:
            lesser = name is not None and content.results.analyses[name].role != "primary"
            parts.append((name if several else None, several and lesser and step == Step.ESTIMATION, own))
    return parts


def _methods(sections: Sections) -> list[str]:
    """A paragraph for the study, and one for each analysis unless there is only one."""
    paragraphs = [
        " ".join(
            dict.fromkeys(part.methods for part in sorted(own, key=lambda part: part.step) if part.methods)
        )
        for own in sections.values()
    ]
    return paragraphs if len(paragraphs) > 2 else [" ".join(paragraphs)]


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("studyspec.report", "layout"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "prose": markup.prose,
        "blocks": markup.blocks,
        "figure": markup.figure,
        "sentence": wording.sentence,
        "names": listed,
    }
    return environment.get_template("page.html")
