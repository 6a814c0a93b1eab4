"""What a method says of itself: what it estimates, what it assumes, and whom it cites."""

from dataclasses import dataclass
from typing import Literal

from studyspec.spec.analysis import Estimand


@dataclass(frozen=True)
class Assumption:
    """One that the report lists. A finding of its ``check`` makes it doubtful, and a waiver of that check waived."""

    statement: str
    status: Literal["tested", "untestable", "doubtful", "not tested", "waived"]
    evidence: str = ""
    check: str | None = None


@dataclass(frozen=True)
class Citation:
    """Cited in a sentence as ``f"({citation})"``."""

    authors: str
    """Surnames, such as `Callaway and Sant'Anna` or `Rolf et al.`."""
    year: int
    title: str
    venue: str = ""

    def __str__(self) -> str:
        return f"{self.authors} {self.year}"


@dataclass(frozen=True)
class Target:
    """An estimand in words."""

    term: str
    """Its technical name, for the preregistration."""
    meaning: str
    whom: str = ""
    """What follows `raised the outcome by 0.5`."""


TARGETS: dict[Estimand, Target] = {
    "coefficient": Target("regression coefficient", "the treatment's coefficient"),
    "ate": Target("average treatment effect", "the average effect over all units", "on average"),
    "att": Target("average effect on the treated", "the average effect on the treated", "among the treated"),
    "late": Target("local average treatment effect", "a local average effect"),
}


def counterfactual(statement: str) -> Assumption:
    """An identifying assumption about outcomes that are never observed."""
    return Assumption(statement, "untestable", "What would have happened without it is never seen.")
