"""The whole of `results.json`."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator

from studyspec.addresses import public_values
from studyspec.findings import Severity
from studyspec.results.analysis import AnalysisResult
from studyspec.results.measurements import MeasuredNode
from studyspec.results.record import Entry, Extensible, Json, Real, Record, RootEntry


class JoinSummary(Record):
    """How a further table was joined to the study's."""

    table: str
    matched: int
    """Rows of the study that found a partner."""
    unmatched: int
    unused: int
    """Rows of the joined table that no row of the study asked for."""


class SampleSummary(Record):
    """The table, before any analysis leaves rows out."""

    rows: int
    units: int
    joins: tuple[JoinSummary, ...]


class ReportedFinding(Record):
    """What a check said."""

    check: str
    severity: Severity
    message: str
    hint: str
    line: int | None
    """In the study file."""
    analysis: str | None
    """Null if it concerns a node or the whole study."""
    node: str | None
    waived: str | None
    """The authors' reason, if they waived it."""
    details: dict[str, Json] = Field(default_factory=dict)
    """The numbers behind the message. Each check has its own keys."""


class SkippedCheck(Record):
    """A check that applies to the study but lacked what it needs. It has not passed."""

    check: str
    why: str


class HashedInput(Record):
    """A file that the results depend on."""

    name: str
    """Its path relative to the study file, or the public form of its URL or absolute path."""
    sha256: str


class Provenance(Record):
    """What the results were made from."""

    created: str
    """In ISO 8601, in UTC."""
    seed: int
    study: dict[str, Json]
    """The study file; `study.schema.json` describes it."""
    plan: dict[str, Json]
    """What the study file meant, with every default filled in."""
    inputs: tuple[HashedInput, ...]
    table_sha256: str
    """Of the joined table's values, whatever the order of its rows and columns."""
    scenes: dict[str, tuple[dict[str, Json], ...]]
    """For each imagery, the scenes that were read."""
    python: str
    packages: dict[str, str]
    """The version of each loaded library that can change a number."""
    study_folder: str | None = None
    """The way from the results folder to the study's. Only saved results have it."""
    folders: dict[str, str] = Field(default_factory=dict)
    """The way from the results folder to each folder that the study names by an absolute path."""
    files: tuple[str, ...] = ()
    """The other files that the run wrote. Only saved results have it."""


class PlanChange(Record):
    """One difference from the registered plan."""

    at: str
    """Its place in the plan, with dots between the keys."""
    old: Json
    new: Json
    """Null on either side means that it is absent there."""
    description: str


class PlanAmendment(Record):
    """A change of plan that the authors recorded."""

    date: str
    results_seen: bool | None
    """Null where that is not known."""
    reason: str | None
    changes: tuple[PlanChange, ...]
    sha256: str


class RunsRecorded(Record):
    """What the ledger of runs held once this run was in it."""

    since: str
    begins: Literal["registration", "upgrade", "loss"] | None
    """With the lock; later, for a lock of a release that kept no ledger; or after the first was lost."""
    runs: int
    """The unblinded ones, with this one."""
    specifications: int
    """The distinct analyses and variants that gave an estimate in any of them."""
    in_this_run: int
    sha256: str | None
    """Of this run's line; null if it could not be written."""


class RegistrationStanding(Record):
    """When the study was registered, and how it has changed since."""

    date: str
    results_seen: bool | None
    """Whether results had been seen when it was registered; null where that is not known."""
    sha256: str
    amendments: tuple[PlanAmendment, ...]
    unamended: tuple[PlanChange, ...]
    """Deviations that no amendment records."""
    ledger: RunsRecorded | None = None
    """Null for a blind run."""
    periods: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """For each analysis of a panel, the periods whose outcomes existed when it was registered."""


class VariantRun(Record):
    """An analysis under one variant of the study."""

    variant: str
    analysis: str
    changes: dict[str, Json]
    """The keys of the study file that the variant sets, and their values."""

    _public = field_validator("changes")(public_values)


class VariantEstimate(VariantRun):
    """A variant that gave an estimate. Where its instrument is weak, its interval spans the Anderson-Rubin set."""

    estimator: str
    estimand: str
    n: int
    estimate: Real
    std_error: Real
    conf_low: Real
    conf_high: Real
    p_value: Real

    @classmethod
    def of(cls, result: AnalysisResult, *, variant: str, analysis: str, changes: dict[str, Any]) -> Self:
        figures = {name: getattr(result, name) for name in cls.model_fields.keys() - VariantRun.model_fields}
        for entry in result.diagnostics.values():
            figures |= entry.restated(result.estimate, result.p_value) if isinstance(entry, Entry) else {}
        return cls(variant=variant, analysis=analysis, changes=changes, **figures)


class VariantWithheld(VariantRun):
    """A variant that gave none."""

    withheld: tuple[str, ...]
    """The checks that raised an error."""


class Variants(RootEntry[tuple[VariantEstimate | VariantWithheld, ...]]):
    """As the step that runs them hands them on."""

    key = "variants"


class Results(Extensible):
    """Everything that one run of a study found."""

    studyspec: Literal[1]
    """The version of this format."""
    name: str
    blind: bool
    """Whether the run read no outcome, and so estimated nothing."""
    analyses: dict[str, AnalysisResult]
    """Those that were not withheld."""
    withheld: dict[str, tuple[str, ...]]
    """For each analysis without an estimate, the checks that raised an error."""
    sample: SampleSummary
    measurements: dict[str, MeasuredNode]
    """How each predicted node was predicted, and how well."""
    findings: tuple[ReportedFinding, ...]
    not_evaluated: tuple[SkippedCheck, ...]
    provenance: Provenance
    registration: RegistrationStanding | None = None
    variants: tuple[VariantEstimate | VariantWithheld, ...] = ()
