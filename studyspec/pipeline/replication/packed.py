"""`package.json`, in the results folder of a replication package: what was left out of it."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from studyspec.data.files import is_under_data_folder, sha256
from studyspec.errors import StudyspecError

PACKED = "package.json"
PINNED = "pinned"
"""Beside the study: the files that it names by their content."""


class LeftOut(BaseModel, frozen=True):
    """A file that a package lists but does not hold."""

    path: str
    """Where it belongs, from the study's folder."""
    sha256: str
    why: str


class Packed(BaseModel, frozen=True):
    inputs: tuple[LeftOut, ...] = ()
    results: tuple[LeftOut, ...] = ()

    def to_supply(self, study_folder: Path) -> Iterator[str]:
        for file in self.inputs:
            if file.path.startswith(f"{PINNED}/") and is_under_data_folder(file.sha256, Path(file.path).name):
                continue
            if not (path := study_folder / file.path).is_file():
                yield f"`{file.path}` was left out of the package ({file.why}): supply it, with SHA-256 {file.sha256}"
            elif sha256(path) != file.sha256:
                yield f"`{file.path}` is not the file that was left out: supply the one with SHA-256 {file.sha256}"


def read_packed(results: Path) -> Packed | None:
    """None for results that are not those of a package."""
    path = results / PACKED
    try:
        return Packed.model_validate_json(path.read_bytes()) if path.is_file() else None
    except ValidationError:
        raise StudyspecError(f"{path} is damaged, or was not written by `studyspec package`.") from None
