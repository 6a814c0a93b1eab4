"""Values as Markdown in which they stay text, for the preregistration and a package's README."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from studyspec.registration.changes import brief
from studyspec.wording import as_markdown


def markdown_text(value: object) -> str:
    """Users' text stays text: it can start no link, tag, list, heading or formula. `Names` keep their code type."""
    parts = re.split(r"(?<!`)(`[^`]+`)(?!`)", " ".join(str(value).split()))
    parts[::2] = map(as_markdown, parts[::2])
    return re.sub(r"^(\d+(?=[.)] )|(?=[-+]))", r"\1\\", "".join(parts))


def markdown_code(value: Any) -> str:
    return "`" + " ".join(brief(value).replace("`", "'").split()) + "`"


def _cell(value: object) -> str:
    """Only in a table must a bar be escaped even in code type."""
    return re.sub(r"(?<!\\)\|", r"\\|", markdown_text(value))


def markdown_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    lines = ["| " + " | ".join(map(_cell, row)) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines]) if lines else ""
