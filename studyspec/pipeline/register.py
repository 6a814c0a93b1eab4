"""Registering a study, and amending its registration."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from studyspec.addresses import public_text
from studyspec.checks.review import Review
from studyspec.errors import StudyspecError
from studyspec.extensions.simulation.settings import Curves
from studyspec.findings import Finding
from studyspec.methods import all_checks
from studyspec.pipeline.output import RESULTS, exclusively, holds_estimates
from studyspec.pipeline.review import review_study
from studyspec.registration.changes import Change
from studyspec.registration.deviations import as_findings, ledger_fault, unamended
from studyspec.registration.doses import dose_estimands, method_changes
from studyspec.registration.inputs import FRAME, record_encoders, record_inputs
from studyspec.registration.knowledge import outcomes_awaited
from studyspec.registration.ledger import LEDGER, DamagedLedger, Ledger, read_ledger
from studyspec.registration.lock import LOCK, DamagedLock, Lock, lock_of, lock_text, with_entry
from studyspec.registration.meaning import meaning
from studyspec.registration.pins import still_pinned
from studyspec.registration.preregistration import PREREGISTRATION, amendment, preregistration
from studyspec.spec.plan import Plan
from studyspec.spec.study import BaseStudy

if TYPE_CHECKING:
    import pandas as pd

    from studyspec.extensions.simulation.results import SimulatedAnalysis


@dataclass(frozen=True)
class Registered:
    """What `register` did: the lock as it now stands, and the findings that need no data."""

    lock: Lock
    outcome: Literal["registered", "amended", "unchanged"]
    findings: list[Finding]


def register(
    study: BaseStudy,
    reason: str | None = None,
    *,
    results_seen: bool = False,
    simulate: bool = False,
    given: "pd.DataFrame | None" = None,
) -> Registered:
    """Write the lock, the preregistration and the ledger beside the study; with a ``reason``, append an amendment.

    Raises StudyError, and writes nothing, on an unwaived error or a change without a reason.
    """
    if study.source.path is None:
        raise StudyspecError("Only a study file can be registered. Save `study.to_yaml()` first.")
    if reason is not None and not reason.strip():
        raise StudyspecError("An amendment needs a reason.")
    review = Review(study, all_checks())
    with review.collecting():
        plan = review_study(review)
    review.require_no_error()
    page = study.folder / PREREGISTRATION
    with exclusively(study.folder / LOCK):
        old = _existing_lock(study, amending=reason is not None)
        if simulate and old and (old.amendments or reason or page.exists()):
            raise StudyspecError("`--simulate` goes with the first registration. Use `studyspec simulate`.")
        ledger, damage, files = Ledger(), None, dict[Path, bytes]()
        try:
            ledger = read_ledger(study, old)
        except DamagedLedger as error:
            damage = error
            if old is None:
                raise StudyspecError(f"{error}. Restore it; or to start afresh, move it.") from None
        if old and reason is None:
            review.add([ledger_fault(damage)] if damage else [])
            review.add(as_findings(plan, old, unamended(plan, old, ledger, inputs=True, given=given)))
            review.require_no_error()
            lock = old
        else:
            seen = results_seen or bool(ledger.specifications) or _has_results(study)
            begun = ledger.begun(old)
            lost = [Change(("ledger",), str(damage), "a new ledger")] if damage else []
            lock = _recorded(plan, old, begun, reason, seen, given, lost)
            if damage:
                kept = study.folder / f"study.ledger.damaged-{len(lock.amendments)}.jsonl"
                files[kept] = (study.folder / LEDGER).read_bytes()
            if begun is not ledger and lock is not old:
                files[study.folder / LEDGER] = begun.encoded()
        # The page follows the lock, and catches up with it here if a kill came between the two.
        before = page.read_bytes() if page.exists() else b""
        if not before and not lock.amendments:
            simulated = _simulated(study) if simulate else None
            added = preregistration(plan, lock.current, review.findings, simulated)
        else:
            numbered = enumerate(lock.amendments, 1)
            added = "".join(
                amendment(entry, n) for n, entry in numbered if entry.sha256.encode() not in before
            )
        files |= {} if lock is old else {study.folder / LOCK: lock_text(lock).encode()}
        _write_whole(files | ({page: before + added.encode()} if added else {}))
    outcome: Literal["registered", "amended"] = "amended" if lock.amendments else "registered"
    return Registered(lock, outcome if added else "unchanged", review.findings)


def _recorded(
    plan: Plan,
    lock: Lock | None,
    ledger: Ledger,
    reason: str | None,
    seen: bool,
    given: "pd.DataFrame | None",
    changed: list[Change],
) -> Lock:
    """A new lock, or this one with an amendment; itself if there is nothing to record."""
    assert plan.study.source.path is not None
    inputs = record_inputs(plan) | (record_inputs(plan, given) if given is not None else {})
    content: dict[str, Any] = {
        "plan": meaning(plan),
        "encoders": record_encoders(plan),
        "dose_estimands": dose_estimands(plan),
        "ledger": ledger.head,
    }
    if lock and reason:
        changed = changed + [change for _, change in unamended(plan, lock, ledger, inputs=True, given=given)]
        changed += [found[0] for _, binary, found in method_changes(plan, lock.current) if not binary]
        listed = [change.to_dict() for change in changed]
        pins, last = ledger.pins(lock.current), ledger.lines[-1]
        scenes, frame = still_pinned(pins.scenes, changed), pins.inputs.get(FRAME)
        if any(change.at[0] == "inputs" and "other values" in str(change.new) for change in changed):
            frame = None if plan.study.data.table else frame
        if last.lock == lock.current.sha256:  # the last run may have brought data that only a run can see
            listed += [each for each in last.changes if all(each["at"] != own["at"] for own in listed)]
            scenes, frame = scenes | last.refused.scenes, last.refused.inputs.get(FRAME, frame)
        inputs = ({FRAME: frame} if frame else {}) | inputs
        if not listed and inputs == lock.current.inputs:
            return lock
        content |= {"reason": public_text(reason.strip()), "changes": listed, "scenes": scenes}
    earlier = [entry.seen for entry in lock.entries] if lock else []
    # Results are known to be unseen only while no outcome has ever been there to compute them from.
    unseen = (
        None not in earlier and ledger.lines[0].begins == "registration" and outcomes_awaited(plan, inputs)
    )
    known = True if seen or any(earlier) else False if unseen and given is None else None
    return with_entry(lock, plan.study.source.path.name, results_seen=known, inputs=inputs, **content)


def _simulated(study: BaseStudy) -> "Mapping[str, SimulatedAnalysis]":
    """Blind, so that registering never reads an outcome."""
    from studyspec.pipeline.simulate import simulate_study

    return simulate_study(study, blind=True, settings={"curves": Curves(labels=())}).analyses


def _write_whole(files: Mapping[Path, bytes]) -> None:
    """All are on the disk before the first replaces its file, so after any fault each is the old or the new."""
    unfinished = {path: path.with_name(f".{path.name}.{os.getpid()}.unfinished") for path in files}
    try:
        for path, content in files.items():
            for stale in path.parent.glob(f".{path.name}.*.unfinished"):  # left by a kill
                stale.unlink()
            with unfinished[path].open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path in files:
            unfinished[path].replace(path)
    except OSError as error:
        raise StudyspecError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        for leftover in unfinished.values():
            leftover.unlink(missing_ok=True)


def _existing_lock(study: BaseStudy, amending: bool) -> Lock | None:
    """Refuses where going on would destroy a file."""
    try:
        lock = lock_of(study)
    except DamagedLock as error:
        raise StudyspecError(
            f"{error}. Restore it from version control or a copy; it was left as it is."
        ) from None
    if lock:
        return lock
    if (study.folder / LOCK).exists():
        raise StudyspecError(
            f"{LOCK} registers another study of this folder. Give this one a folder of its own."
        )
    if amending:
        raise StudyspecError(
            "The study is not registered, so there is nothing to amend. Leave out `--amend`."
        )
    if (page := study.folder / PREREGISTRATION).exists():
        raise StudyspecError(
            f"{page} has no {LOCK} beside it. Restore the lock; or to start afresh, move the page."
        )
    return None


def _has_results(study: BaseStudy) -> bool:
    """Whether a folder beside the study holds an estimate of it."""
    beside = (path.parent for path in study.folder.glob(f"*/{RESULTS}"))
    return holds_estimates(study.folder / "results") or any(
        holds_estimates(folder, study.name) for folder in (study.folder, *beside)
    )
