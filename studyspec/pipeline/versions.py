"""The meaning of one version of a study: a file, a lock, a results folder or a git revision."""

import json
import subprocess
from pathlib import Path
from typing import Any

from studyspec.errors import StudyspecError
from studyspec.pipeline.loading import load_study, parse_study, study_file
from studyspec.pipeline.plan import make_plan
from studyspec.registration.lock import parse_lock
from studyspec.registration.meaning import meaning, public_meaning
from studyspec.spec.study import BaseStudy


def version_meaning(
    version: BaseStudy | str, other: BaseStudy | str, *, original: bool = False
) -> dict[str, Any]:
    """``version`` is a study, a path, `REVISION:PATH`, or a bare revision of the file that ``other`` names.

    A lock stands for its last amendment, or with ``original`` for the first registration.
    """
    if isinstance(version, BaseStudy):
        return meaning(make_plan(version))
    path = Path(version)
    if path.exists():
        path = _file_in(path)
        return _of_json(path.read_bytes(), path, original) if path.suffix == ".json" else _of_file(path)
    revision, _, name = version.partition(":")
    path = Path(name) if name else _path_of(other)
    content = _from_git(revision, study_file(path), version)
    if path.suffix == ".json":
        return _of_json(content, Path(version), original)
    return meaning(make_plan(parse_study(content.decode("utf-8-sig", errors="replace"))))


def _file_in(path: Path) -> Path:
    results = path / "results.json"
    return results if results.is_file() and not study_file(path).exists() else study_file(path)


def _path_of(version: BaseStudy | str) -> Path:
    if isinstance(version, BaseStudy):
        return version.source.path or Path("study.yaml")
    return Path(version if Path(version).exists() else version.partition(":")[2] or "study.yaml")


def _of_file(path: Path) -> dict[str, Any]:
    return meaning(make_plan(load_study(path)))


def _of_json(content: bytes, path: Path, original: bool) -> dict[str, Any]:
    """A lock, a `results.json`, or a study written as JSON."""
    try:
        data = json.loads(content)
    except ValueError:
        data = None
    if isinstance(data, dict) and isinstance(data.get("provenance"), dict) and "plan" in data["provenance"]:
        return public_meaning(data["provenance"]["plan"])
    if isinstance(data, dict) and "data" in data:
        return meaning(make_plan(parse_study(json.dumps(data))))
    lock = parse_lock(content, str(path))
    return public_meaning((lock.registration if original else lock.current).plan)


def _from_git(revision: str, path: Path, version: str) -> bytes:
    """As with git itself, a path that is not found from here is taken from the top of the repository."""
    folder, name = (path.parent, f"./{path.name}") if path.parent.is_dir() else (Path(), path.as_posix())
    for where, spelled in ((folder, name), (Path(), path.as_posix())):
        command = ["git", "-C", str(where), "cat-file", "--end-of-options", "blob", f"{revision}:{spelled}"]
        try:
            shown = subprocess.run(command, capture_output=True, check=False)
        except FileNotFoundError:
            break
        if shown.returncode == 0:
            return shown.stdout
    raise StudyspecError(f"`{version}` is neither a file nor a git revision of {path}.")
