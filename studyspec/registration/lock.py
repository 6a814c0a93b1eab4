"""`study.lock.json`: the registered plan, and each amendment to it. Entries are only ever appended."""

import hashlib
import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from studyspec import __version__
from studyspec.errors import StudyspecError
from studyspec.spec.study import BaseStudy

LOCK = "study.lock.json"
FORMAT = 1


class DamagedLock(StudyspecError):
    """The lock is not as `register` wrote it."""


class Stored(BaseModel):
    # Keys that a later release adds are kept, since the hashes cover them.
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)


class Input(Stored):
    sha256: str
    columns: dict[str, dict[str, str]] = {}
    """For a table: a hash of each column's values in each period, so that new ones can be told from changed ones."""


class Scenes(Stored):
    """The scenes that one entry of `imagery` read."""

    rows: int
    """How many rows the study had."""
    dates: dict[str, str]
    hashes: dict[str, str]
    """Of each scene's date and the names of its files."""


class Entry(Stored):
    """The study as it was registered, or as one amendment left it."""

    date: str
    software: str
    results_seen: bool | None
    """None where that is not known. Read it through ``seen``."""
    reason: str | None = None
    changes: list[dict[str, Any]] = []
    plan: dict[str, Any]
    inputs: dict[str, Input] = {}
    encoders: dict[str, str] = {}
    """For each node with a pretrained encoder, a hash of its weights."""
    dose_estimands: dict[str, str] = {}
    """The plan takes each treatment to be binary. This is what `aipw` and `dml` analyses estimate if it is a dose."""
    scenes: dict[str, Scenes] = {}
    ledger: str | None = None
    """The hash of the ledger's last line."""
    sha256: str = ""
    """Of this entry and the hash of the one before."""

    @property
    def seen(self) -> bool | None:
        """An entry without a ledger says False wherever it found no results, which shows nothing."""
        return self.results_seen if self.ledger else self.results_seen or None


class Lock(Stored):
    format: int
    study_file: str
    registration: Entry
    amendments: list[Entry]

    @property
    def entries(self) -> list[Entry]:
        return [self.registration, *self.amendments]

    @property
    def current(self) -> Entry:
        return self.entries[-1]


def _hash(entry: Entry, previous: str) -> str:
    content = json.dumps(entry.model_dump(exclude={"sha256"}, exclude_unset=True), sort_keys=True)
    return hashlib.sha256((previous + content).encode()).hexdigest()


def with_entry(lock: Lock | None, study_file: str, **content: Any) -> Lock:
    """A new lock, or this one with an amendment dated now."""
    entry = Entry(date=datetime.now(UTC).isoformat(timespec="seconds"), software=__version__, **content)
    entry = entry.model_copy(update={"sha256": _hash(entry, lock.current.sha256 if lock else "")})
    if lock is None:
        return Lock(format=FORMAT, study_file=study_file, registration=entry, amendments=[])
    return lock.model_copy(update={"study_file": study_file, "amendments": [*lock.amendments, entry]})


def parse_lock(content: bytes, name: str) -> Lock:
    try:
        data = json.loads(content)
        if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
            raise StudyspecError(
                f"{name} has format {data['format']}, from a newer studyspec. Upgrade to read it."
            )
        lock = Lock.model_validate(data)
    except (ValueError, ValidationError, RecursionError):
        raise DamagedLock(f"{name} is damaged, or is not a lock") from None
    previous = ""
    for entry in lock.entries:
        if entry.sha256 != (previous := _hash(entry, previous)):
            raise DamagedLock(f"{name} was edited: its entry of {entry.date} no longer has its hash")
    return lock


def read_lock(folder: Path) -> Lock | None:
    path = folder / LOCK
    return parse_lock(path.read_bytes(), LOCK) if path.exists() else None


def lock_of(study: BaseStudy) -> Lock | None:
    """The lock beside a study's file, unless it registers another study of the same folder."""
    path = study.source.path
    if path is None or (lock := read_lock(study.folder)) is None:
        return None
    renamed = not (study.folder / lock.study_file).exists()
    return (
        lock
        if renamed or lock.study_file == path.name or lock.current.plan.get("name") == study.name
        else None
    )


def sound_lock(study: BaseStudy) -> Lock | None:
    """None also for a damaged one, which the check `deviation` reports."""
    with suppress(DamagedLock):
        return lock_of(study)
    return None


def lock_text(lock: Lock) -> str:
    return json.dumps(lock.model_dump(exclude_unset=True), indent=2, ensure_ascii=False) + "\n"
