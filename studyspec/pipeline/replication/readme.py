"""The `README.md` of a replication package."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from studyspec.addresses import public, public_text
from studyspec.pipeline.replication.packed import PINNED, Packed
from studyspec.pipeline.replication.sharing import Item
from studyspec.registration.markdown import markdown_code, markdown_table, markdown_text
from studyspec.spec.archives.choice import FromArchive
from studyspec.spec.imagery import Search
from studyspec.spec.sources import Terms
from studyspec.spec.study import BaseStudy
from studyspec.wording import counted

_CONTENTS = {
    "study.yaml": "the study",
    "study.lock.json": "the registered plan and its amendments",
    "preregistration.md": "the same in words",
    "study.ledger.jsonl": "a line for each unblinded run",
    "results/report.html": "the report",
    "results/results.json": "every number in it",
}


def source_rows(
    study: BaseStudy, items: Sequence[Item], sources: Mapping[str, Terms]
) -> list[tuple[str, Terms, str]]:
    """Each source with its terms, and whether the package holds it. The scenes of one imagery are one source."""
    groups: dict[tuple[str, str | None], list[Item]] = {}
    for item in (item for item in items if not item.goes_with):
        name = item.source or (str(item.at[1]) if item.at[0] == "imagery" else item.name)
        groups.setdefault((public(name), item.why_not), []).append(item)
    rows = []
    for (name, why_not), own in groups.items():
        url = own[0].pinned and own[0].pinned.url if len(own) == 1 else None
        terms = own[0].terms.model_copy(update={"access": own[0].terms.access or url})
        rows.append((name, terms, f"no: {why_not}" if why_not else f"yes, {counted(len(own), 'file')}"))
    for name, entry in study.imagery.items():
        remote = [each.stac if isinstance(each, Search) else each for each in entry.named_scenes]
        if entry.scenes and all(item.at[:3] != ("imagery", name, "scenes") for item in items):
            terms = sources.get(name, Terms())
            if isinstance(entry.scenes, FromArchive):
                terms = entry.scenes.terms.model_copy(update=terms.model_dump(exclude_none=True))
            access = terms.access or next((each for each in remote if isinstance(each, str)), None)
            rows.append(
                (name, terms.model_copy(update={"access": access}), "no: it is read over the network")
            )
    return rows


def readme(
    stored: Mapping[str, Any],
    rows: Sequence[tuple[str, Terms, str]],
    packed: Packed,
    paths: Sequence[str],
    *,
    home: str,
    from_frame: bool,
) -> str:
    """``home`` is the study's folder in the package, with its slash."""
    record = stored["provenance"]
    has_pinned = any(path.startswith(f"{home}{PINNED}/") for path in paths)
    blocks = [
        f"# Replication package: {markdown_text(stored['name'])}",
        markdown_text(record["study"].get("question") or ""),
        f"The results were made on {record['created'][:10]}, with studyspec {record['packages'].get('studyspec')} "
        f"and Python {record['python']}.",
        markdown_table(
            ["File", "Holds"],
            [
                *((f"`{home}{name}`", text) for name, text in _CONTENTS.items() if home + name in paths),
                ("`requirements.txt`", "the version of every library"),
                ("`SHA256SUMS`", "the hash of every other file"),
            ],
        ),
        "## To verify the results",
        "In this folder, with that version of Python:",
        "```\npython -m venv .venv\n. .venv/bin/activate\npip install -r requirements.txt\n"
        + (
            f'python\n>>> import studyspec as ss\n>>> ss.verify("{home}results", data=frame)\n```'
            if from_frame
            else f"studyspec verify {home}results\n```"
        ),
        "That reruns the study, and compares its numbers, tables and report with those here.",
        f"For `studyspec run`, set `STUDYSPEC_DATA` to the folder `{home}{PINNED}`." if has_pinned else "",
        "## Data sources",
        markdown_table(
            ["Source", "Licence", "Citation", "Access", "In this package"],
            (
                (
                    markdown_code(name),
                    *(
                        public_text(getattr(terms, key) or "not stated")
                        for key in ("licence", "citation", "access")
                    ),
                    held,
                )
                for name, terms, held in rows
            ),
        ),
        *_left_out(packed, home),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _left_out(packed: Packed, home: str) -> Iterator[str]:
    for title, files, text in (
        ("Files to supply", packed.inputs, "The study cannot be rerun until each is at its path."),
        ("Results that are left out", packed.results, "A rerun makes them again."),
    ):
        if files:
            yield f"## {title}\n\n{text}"
            yield markdown_table(
                ["Path", "Why", "SHA-256"],
                ((markdown_code(home + file.path), file.why, f"`{file.sha256}`") for file in files),
            )
    if packed.results:
        yield "Any pictures of image patches in the report are blanked, since they show where units are."
