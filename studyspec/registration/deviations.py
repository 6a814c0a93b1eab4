"""How a study stands against its registration."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from studyspec.addresses import map_texts, public_text
from studyspec.analysis.arms import has_arms
from studyspec.findings import Finding, NotEvaluated
from studyspec.registration.changes import Change, Placed, changes
from studyspec.registration.doses import method_changes
from studyspec.registration.ledger import LEDGER, DamagedLedger, Ledger, read_ledger
from studyspec.registration.lock import DamagedLock, Lock, lock_of, sound_lock
from studyspec.registration.meaning import meaning, public_meaning
from studyspec.spec.plan import Plan

if TYPE_CHECKING:
    import pandas as pd

    from studyspec.analysis.build import AnalysisDesign
    from studyspec.results.study import RunsRecorded


def unamended(
    plan: Plan, lock: Lock, ledger: Ledger, *, inputs: bool, given: "pd.DataFrame | None" = None
) -> list[Placed]:
    """Each change since the lock's last entry. ``inputs`` opens the registered and the pinned files too."""
    found = [(change.at, change) for change in changes(public_meaning(lock.current.plan), meaning(plan))]
    pins = ledger.pins(lock.current)
    if inputs and (pins.inputs or pins.encoders):
        from studyspec.registration.inputs import input_changes

        found += input_changes(plan, pins, given)
    return found


def ledger_fault(error: DamagedLedger) -> Finding:
    hint = (
        "It says which data earlier runs read, and how many specifications were run.\n"
        'Restore it from version control or a copy, or record its loss with `studyspec register --amend "REASON"`.'
    )
    return Finding("deviation", "error", str(error), hint, ("name",))


def _ledger_missing() -> Finding:
    hint = (
        "Data that earlier runs pinned cannot be compared. Restore it from version control or a copy.\n"
        "Otherwise the next run begins a new one, and every report says that the first was lost."
    )
    return Finding("deviation", "warning", f"{LEDGER} is missing from beside the lock", hint, ("name",))


def deviations(plan: Plan, *, inputs: bool, given: "pd.DataFrame | None" = None) -> Iterator[Finding]:
    """The findings of the check `deviation`, but for those of ``method_deviations``."""
    try:
        lock = lock_of(plan.study)
    except DamagedLock as error:
        hint = "The study cannot be compared with its registration.\nRestore the lock from version control or a copy."
        yield Finding("deviation", "error", str(error), hint, ("name",))
        return
    if lock:
        try:
            ledger = read_ledger(plan.study, lock)
            if lock.current.ledger and not ledger.lines:
                yield _ledger_missing()
        except DamagedLedger as error:
            ledger = Ledger()
            yield ledger_fault(error)
        undecided = [change for _, _, found in method_changes(plan, lock.current) for change in found]
        found = unamended(plan, lock, ledger, inputs=inputs, given=given)
        yield from as_findings(plan, lock, (item for item in found if item[1] not in undecided))


def method_deviations(
    plan: Plan, designs: Mapping[str, "AnalysisDesign"]
) -> Iterator[Finding | NotEvaluated]:
    """Those that depend on whether a treatment is a dose, which only its analysis's design shows."""
    lock = sound_lock(plan.study)
    for name, binary, found in method_changes(plan, lock.current) if lock else ():
        if name not in designs:
            kind = "binary" if binary else "a dose"
            yield NotEvaluated("deviation", f"if the treatment is {kind}, {found[0]}; that needs the data")
        elif lock and has_arms(designs[name]) == binary:
            yield from as_findings(plan, lock, ((change.at, change) for change in found))


def as_findings(plan: Plan, lock: Lock, found: Iterable[Placed]) -> Iterator[Finding]:
    """A change inside one analysis concerns only that analysis."""
    for at, change in found:
        inside = at[0] == "analyses" and len(at) > 1 and at[1] in plan.analyses
        since = f"the {'amendment' if lock.amendments else 'registration'} of {lock.current.date[:10]}"
        if change.at[0] in ("inputs", "scenes") and not _is_registered(lock, change):
            since = "a run read it"
        yield Finding(
            "deviation",
            "error",
            f"since {since}, {change}",
            "Readers rely on the study being the one that was registered.\n"
            'Undo the change, or record it with `studyspec register --amend "REASON"`.',
            at,
            analysis=str(at[1]) if inside else None,
            details=change.to_dict(),
        )


def _is_registered(lock: Lock, change: Change) -> bool:
    """Whether the data that changed are those of the lock, and not those that a run pinned since."""
    registered = lock.current.inputs.values() if change.at[0] == "inputs" else ()
    return any(each.sha256.startswith(str(change.old).removeprefix("sha256 ")) for each in registered)


def standing(
    plan: Plan, findings: Sequence[Finding], runs: "RunsRecorded | None" = None
) -> dict[str, Any] | None:
    """The entry `registration` of `results.json`; None for a study that is not registered."""
    if (lock := sound_lock(plan.study)) is None:
        return None
    shown = {"date", "reason", "changes", "sha256"}
    return {
        **lock.registration.model_dump(include=shown - {"reason", "changes"}),
        "results_seen": lock.registration.seen,
        "amendments": [
            map_texts(public_text, entry.model_dump(include=shown)) | {"results_seen": entry.seen}
            for entry in lock.amendments
        ],
        "unamended": [item.details for item in findings if item.check == "deviation" and item.details],
        "ledger": runs,
        "periods": {
            name: sorted(analysis.registered_periods)
            for name, analysis in plan.analyses.items()
            if analysis.registered_periods is not None
        },
    }
