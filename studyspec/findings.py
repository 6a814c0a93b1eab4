"""What a check says about a study."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from studyspec.addresses import map_texts, public_text

Severity = Literal["error", "warning", "note"]

KeyPath = tuple[str | int, ...]
"""A place in the study file, such as ``("imagery", "baseline", "window")``."""

AnyFinding = TypeVar("AnyFinding", bound=Any)
"""A `Finding`, or its record in the results."""


@dataclass(frozen=True)
class Finding:
    """One problem with a study.

    ``message`` says what was seen, with its numbers. ``hint`` says why it matters and then what to do, one
    statement a line. A finding without ``analysis`` concerns the whole study.
    """

    check: str
    severity: Severity
    message: str
    hint: str = ""
    at: KeyPath = ()
    line: int | None = None
    analysis: str | None = None
    node: str | None = None
    waived: str | None = None
    details: dict[str, Any] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        """Findings are published with the results, and may quote a library's error."""
        for key in ("message", "hint", "details"):
            object.__setattr__(self, key, map_texts(public_text, getattr(self, key)))

    @property
    def blocks(self) -> bool:
        """Whether this is an error that no waiver excuses."""
        return self.severity == "error" and self.waived is None

    def to_dict(self) -> dict[str, Any]:
        keys = ("check", "severity", "message", "hint", "line", "analysis", "node", "waived")
        return {key: getattr(self, key) for key in keys} | ({"details": self.details} if self.details else {})

    def __str__(self) -> str:
        place = f" (line {self.line})" if self.line else ""
        hints = "".join(f"\n  = {hint}" for hint in self.hint.splitlines())
        return f"{self.severity}[{self.check}]: {self.message}{place}{hints}"


def once_each(findings: Iterable[AnyFinding]) -> list[tuple[AnyFinding, list[str]]]:
    """Each finding once, with the analyses that it was raised for."""
    merged: dict[tuple[object, ...], tuple[AnyFinding, list[str]]] = {}
    for finding in findings:
        same = (finding.check, finding.severity, finding.message, finding.hint, finding.waived)
        place = None if finding.analysis else finding.line
        _, analyses = merged.setdefault((*same, place), (finding, []))
        if finding.analysis and finding.analysis not in analyses:
            analyses.append(finding.analysis)
    return list(merged.values())


@dataclass(frozen=True)
class NotEvaluated:
    """A check that applies to the study but lacked what it needs. It has not passed."""

    check: str
    why: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "why", public_text(self.why))

    def to_dict(self) -> dict[str, str]:
        return {"check": self.check, "why": self.why}
