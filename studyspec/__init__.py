"""Declare, check, register and run causal studies that use satellite imagery."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from studyspec.errors import StudyError, StudyspecError
from studyspec.findings import Finding

if TYPE_CHECKING:
    from studyspec.api.one_analysis import fit
    from studyspec.api.records import diff, package, register, verify
    from studyspec.api.studies import check, load, run, sample, simulate
    from studyspec.api.tables import table
    from studyspec.extensions.sampling.choice import LabelChoice
    from studyspec.extensions.simulation.results import Simulated
    from studyspec.pipeline.fitted import FittedAnalysis
    from studyspec.pipeline.paper.figures import PaperFigure
    from studyspec.pipeline.paper.layout import PaperTable
    from studyspec.pipeline.register import Registered
    from studyspec.pipeline.replication.package import Packaged
    from studyspec.pipeline.replication.verify import Verdict
    from studyspec.pipeline.result import Result
    from studyspec.pipeline.results_format import read_results
    from studyspec.pipeline.study import Study
    from studyspec.registration.changes import Change
    from studyspec.results.study import Results

__version__ = "0.4.0"
__all__ = [
    "Change",
    "Finding",
    "FittedAnalysis",
    "LabelChoice",
    "Packaged",
    "PaperFigure",
    "PaperTable",
    "Registered",
    "Result",
    "Results",
    "Simulated",
    "Study",
    "StudyError",
    "StudyspecError",
    "Verdict",
    "check",
    "diff",
    "fit",
    "load",
    "package",
    "read_results",
    "register",
    "run",
    "sample",
    "simulate",
    "table",
    "verify",
]

_HOME = {
    **dict.fromkeys(("check", "load", "run", "sample", "simulate"), "api.studies"),
    **dict.fromkeys(("diff", "package", "register", "verify"), "api.records"),
    "fit": "api.one_analysis",
    "table": "api.tables",
    "read_results": "pipeline.results_format",
    "Change": "registration.changes",
    "FittedAnalysis": "pipeline.fitted",
    "LabelChoice": "extensions.sampling.choice",
    "Packaged": "pipeline.replication.package",
    "PaperFigure": "pipeline.paper.figures",
    "PaperTable": "pipeline.paper.layout",
    "Registered": "pipeline.register",
    "Result": "pipeline.result",
    "Results": "results.study",
    "Simulated": "extensions.simulation.results",
    "Study": "pipeline.study",
    "Verdict": "pipeline.replication.verify",
}


def __getattr__(name: str) -> Any:
    """Import each name when it is first used, so that the command line starts at once."""
    if name not in _HOME:
        raise AttributeError(f"module 'studyspec' has no attribute {name!r}")
    return getattr(import_module(f"studyspec.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*__all__, "__version__"})
