"""The methods and data that a run used, as BibTeX."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from studyspec.addresses import public_text, public_value
from studyspec.methods import all_parts
from studyspec.report.content import Content
from studyspec.report.latex import latex
from studyspec.report.page import all_cited, gather
from studyspec.spec.claims import Citation
from studyspec.wording import unused_name

_ARTICLE = re.compile(r"(?P<journal>\D+?) (?P<volume>\d+)(?:\((?P<number>[\w–-]+)\))?")


@dataclass(frozen=True)
class Reference:
    kind: str
    fields: Mapping[str, str]
    """In LaTeX."""
    text: str
    """As a list of references prints it."""


def references(content: Content) -> dict[str, Reference]:
    """By citation key, such as `callaway2021`."""
    found: dict[str, Reference] = {}
    for stem, reference in _each(content):
        stem = re.sub(r"[^a-z0-9-]", "", unicodedata.normalize("NFKD", stem).lower())
        found[unused_name(stem, found)] = reference
    return found


def _each(content: Content) -> Iterator[tuple[str, Reference]]:
    for work in all_cited(content, gather(content, all_parts())):
        yield re.split(r",| and | et al", work.authors)[0] + str(work.year), _work(work)
    for name, terms in content.plan.study.sources.items():
        if terms.citation:
            title, text = public_value(name), public_text(terms.citation)
            licence = f"Licence: {terms.licence}" if terms.licence else ""
            fields = {"key": title, "howpublished": text, "note": licence}
            stem = "data-" + re.sub(r"\W+", "-", title.rpartition("/")[2].partition(".")[0])
            shown = f"Data: {text.rstrip('.')}. {licence}".strip()
            yield stem, Reference("misc", {key: _field(value) for key, value in fields.items()}, shown)
    version = f"Version {content.results.provenance.packages.get('studyspec', '')}"
    title = "studyspec: causal studies that use satellite imagery"
    fields = {"key": "studyspec", "title": f"{{{title}}}", "note": version}
    yield "studyspec", Reference("misc", fields, f"{title}. {version}.")


def _work(work: Citation) -> Reference:
    names = re.split(r",? and |, ", work.authors.replace(" et al.", " and others"))
    authors = " and ".join(name if name == "others" else f"{{{_field(name)}}}" for name in names)
    fields = {"author": authors, "year": str(work.year), "title": f"{{{_field(work.title)}}}"}
    article = _ARTICLE.fullmatch(work.venue)
    venue = article.groupdict("") if article else {"howpublished": work.venue}
    fields |= {key: _field(value) for key, value in venue.items()}
    text = " ".join(part if part.endswith("?") else f"{part}." for part in (work.title, work.venue) if part)
    return Reference("article" if article else "misc", fields, f"{work.authors} ({work.year}). {text}")


def _field(text: str) -> str:
    """BibTeX counts braces, even escaped ones."""
    return latex(text).replace(r"\{", r"\textbraceleft{}").replace(r"\}", r"\textbraceright{}")


def bibtex(found: Mapping[str, Reference]) -> str:
    entries = []
    for key, reference in found.items():
        fields = "".join(f"  {name} = {{{value}}},\n" for name, value in reference.fields.items() if value)
        entries.append(f"@{reference.kind}{{{key},\n{fields}}}\n")
    return "\n".join(entries)
