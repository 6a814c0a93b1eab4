"""A replication package: a results folder with its study, its registration, its software and its data."""

import hashlib
import json
import os
import posixpath
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from studyspec.addresses import HIDDEN_FOLDER, map_texts, public, public_text, public_values, texts_in
from studyspec.data.coordinates import coordinate_columns
from studyspec.data.files import sha256
from studyspec.errors import StudyError, StudyspecError
from studyspec.pipeline.loading import load_study
from studyspec.pipeline.output import MANIFEST, RESULTS, listed_files, manifest_text, recorded_hashes
from studyspec.pipeline.paper.files import shows_units
from studyspec.pipeline.replication.environment import own_wheel, pinned_versions
from studyspec.pipeline.replication.packed import PACKED, PINNED, LeftOut, Packed
from studyspec.pipeline.replication.readme import readme, source_rows
from studyspec.pipeline.replication.sharing import Item, Places, decide
from studyspec.pipeline.replication.stored import read_stored, stored_study
from studyspec.registration.ledger import LEDGER, read_ledger
from studyspec.registration.lock import LOCK, read_lock
from studyspec.registration.preregistration import PREREGISTRATION
from studyspec.spec.sources import Terms
from studyspec.spec.study import BaseStudy
from studyspec.spec.yaml_file import write_yaml

Files = dict[str, Path | bytes]
"""By their paths from the study's folder."""

_SUMMARIES = (".html", ".tex", ".md", ".bib", ".txt", ".docx", ".pdf", ".svg", ".png")
_PICTURE = re.compile(r"data:image/(?:png|jpeg|webp);base64,[\w+/=]+")


@dataclass(frozen=True)
class Packaged:
    """What `package` wrote."""

    path: Path
    files: list[str]
    """The paths in the archive."""
    left_out: list[LeftOut]
    """Each with its ``path``, ``sha256`` and ``why``."""
    notes: list[str]
    """What the authors should still see to, such as a licence that is not stated."""


def package(
    folder: Path, out: Path, data_folder: Path | None = None, study_file: BaseStudy | None = None
) -> Packaged:
    """Nothing is rerun. Raises StudyspecError if an input or a result is not as the run left it."""
    stored = read_stored(folder)
    if out.suffix.lower() != ".zip":
        raise StudyspecError(f"A package is a zip archive, so {out} should end in `.zip`.")
    if stored.get("withheld") and not stored.get("analyses"):
        raise StudyspecError(f"{folder} holds no estimate to replicate: every analysis was withheld.")
    study = stored_study(stored, folder, data_folder, addresses=study_file)
    study_file = study_file or _file_of(study)
    # The terms are often written down only after the run. A restriction is lifted by the key that set it.
    sources = {key: terms for key, terms in study.sources.items() if terms.restricted or not study_file}
    sources |= study_file.sources if study_file else {}
    items, places = decide(study, sources)
    paths = {item.path: _place(item, stored, study) for item in items}
    _require_as_read(stored, items)
    from_frame = (study.data.grid is None and study.data.table is None) or _given_a_frame(stored, study)
    held_back = from_frame or any(item.why_not for item in items)
    results, omitted = _results(folder, stored, study, held_back)
    packed = Packed(
        inputs=[
            LeftOut(path=paths[item.path], sha256=sha256(item.path), why=item.why_not)
            for item in items
            if item.why_not
        ],
        results=omitted,
    )
    record = stored["provenance"]
    written = map_texts(_unhidden, record["study"]) | public_values(_terms(sources))
    files: Files = {"study.yaml": _study_text(written, study_file), **_registration(stored, study), **results}
    files[f"results/{PACKED}"] = packed.model_dump_json(indent=2).encode()
    _require_no_place(files, places)
    for item in (item for item in items if not item.why_not):
        if files.setdefault(paths[item.path], item.path) != item.path and not item.pinned:
            raise StudyspecError(
                f"The input `{item.name}` has the name of another file of the package. Rename it."
            )
    # A study that reads `../data` lies that much deeper.
    home = "study/" * max(path.split("/").count("..") for path in ("", *paths.values()))
    files = {posixpath.normpath(home + name): content for name, content in files.items()}
    rows = source_rows(study, items, sources)
    if from_frame:
        rows.append(("data", sources.get("data", Terms()), "no: a data frame was passed in from Python"))
    own = {"README.md": readme(stored, rows, packed, [*files], home=home, from_frame=from_frame).encode()}
    own |= _software(record["packages"])
    if taken := own.keys() & files.keys():
        raise StudyspecError(
            f"The input `{min(taken)}` has the name of another file of the package. Rename it."
        )
    files |= own
    files["SHA256SUMS"] = "".join(f"{_hash(files[name])}  {name}\n" for name in sorted(files)).encode()
    if any(out.resolve() == item.path.resolve() for item in items):
        raise StudyspecError(f"{out} is one of the study's inputs. Choose another name.")
    _write(out, files)
    notes = [
        f"`{name}` has no licence: state it under `sources`" for name, terms, _ in rows if not terms.licence
    ]
    if from_frame:
        notes.append("the data frame is not in the package: save it, name it as `data.table`, and run again")
    if (made := record["packages"].get("studyspec")) != version("studyspec"):
        notes.append(
            f"studyspec {made} made the results, and is not in the package: run the study again to include it"
        )
    return Packaged(out, sorted(files), [*packed.inputs, *packed.results], notes)


def _file_of(study: BaseStudy) -> BaseStudy | None:
    """The study file of this name in its folder. A `study.yaml` that cannot be read may restrict a file."""
    unsure = None
    for path in sorted(study.folder.glob("*.y*ml"), key=lambda path: (path.name != "study.yaml", path)):
        try:
            if (found := load_study(path)).name == study.name:
                return found
            if path.name == "study.yaml" and any(terms.restricted for terms in found.sources.values()):
                unsure = path
        except StudyError as error:
            if path.name == "study.yaml":
                raise StudyspecError(
                    f"{path} is invalid, so its `sources` cannot be read:\n{error}"
                ) from None
    if unsure:
        raise StudyspecError(
            f"{unsure} restricts some data, but is not named `{study.name}`. Name the study file with `--study`."
        )
    return None


def _terms(sources: Mapping[str, Terms]) -> dict[str, Any]:
    written = {_unhidden(public(key)): terms.model_dump(exclude_none=True) for key, terms in sources.items()}
    return {"sources": written} if written else {}


def _study_text(written: dict[str, Any], study_file: BaseStudy | None) -> bytes:
    """The authors' own file, with its comments, if it says the same and holds no private address."""
    text = study_file.source.text if study_file else ""
    same = study_file and study_file.model_dump(mode="json", exclude_unset=True) == written
    return (text if text and same and public_text(text) == text else write_yaml(written)).encode()


def _unhidden(text: str) -> str:
    """Each folder that the study names by an absolute path has one in the package."""
    return (
        HIDDEN_FOLDER.sub(lambda found: f"data/{found[0][-9:-1]}", text)
        if HIDDEN_FOLDER.match(text)
        else text
    )


def _place(item: Item, stored: Mapping[str, Any], study: BaseStudy) -> str:
    """Where the package's study looks for a file."""
    if item.pinned:
        return f"{PINNED}/{item.pinned.sha256[:12]}/{item.name}"
    shown, whole = stored["provenance"]["study"], study.model_dump(mode="json", exclude_unset=True)
    for hidden, rest in (
        each.split("/", 1) for each in texts_in(shown) if HIDDEN_FOLDER.match(each) and "/" in each
    ):
        for root in (each.removesuffix(rest) for each in texts_in(whole) if each.endswith(f"/{rest}")):
            named = Path(root).is_absolute() and item.path.is_relative_to(root)
            if named and (
                item.path.with_name(Path(item.goes_with or item.name).name).match(rest) or "**" in rest
            ):
                return f"{_unhidden(hidden)}/{item.path.relative_to(root).as_posix()}"
    return _unhidden(item.name)


def _given_a_frame(stored: Mapping[str, Any], study: BaseStudy) -> bool:
    """A run that was given one does not list `data.table` among its inputs."""
    table, read = study.data.table, stored["provenance"]["inputs"]
    name = posixpath.basename(public(table)) if isinstance(table, str) else None
    return bool(name) and all(posixpath.basename(file["name"]) != name for file in read)


def _require_as_read(stored: Mapping[str, Any], items: list[Item]) -> None:
    hashes = {sha256(item.path) for item in items}
    targets = (entry.get("transport") or {} for entry in stored["analyses"].values())
    for file in (
        *stored["provenance"]["inputs"],
        *(file for each in targets for file in each.get("inputs", ())),
    ):
        if file["sha256"] not in hashes:
            raise StudyspecError(
                f"The input `{file['name']}` is missing, or has changed since the run, so the package would not "
                "verify. Restore it, name its folder with `--data`, or run the study again."
            )


def _results(
    folder: Path, stored: dict[str, Any], study: BaseStudy, held_back: bool
) -> tuple[Files, list[LeftOut]]:
    """Where an input is held back, so is every file that has a row for each unit."""
    record, hashes = stored["provenance"], recorded_hashes(folder)
    files: Files = {}
    omitted = []
    for name in sorted({*record.get("files", ()), *listed_files(folder)} - {RESULTS}):
        if not (path := folder / name).resolve().is_relative_to(folder.resolve()) or not path.is_file():
            raise StudyspecError(f"{path} is missing from the results. Run the study again.")
        if held_back and not _is_summary(path, stored, study):
            why = "it may have values for each unit, from data that are left out"
            omitted.append(LeftOut(path=f"results/{name}", sha256=sha256(path), why=why))
        elif held_back and path.suffix in (".html", ".svg"):
            files[name] = _PICTURE.sub("data:,", path.read_text(encoding="utf-8")).encode()
        else:
            files[name] = path
    for name, digest in hashes.items():
        if (folder / name).is_file() and sha256(folder / name) != digest:
            raise StudyspecError(f"{folder / name} has changed since the run wrote it. Run the study again.")
    hidden = {found[0] for text in texts_in(record["study"]) if (found := HIDDEN_FOLDER.match(text))}
    ways = {"study_folder": "..", "folders": {each: f"../{_unhidden(each)}" for each in sorted(hidden)}}
    moved = stored | {"provenance": record | {key: way for key, way in ways.items() if way}}
    files[RESULTS] = (json.dumps(moved, indent=2, ensure_ascii=False) + "\n").encode()
    files[MANIFEST] = manifest_text({name: _hash(content) for name, content in files.items()}).encode()
    return {f"results/{name}": content for name, content in files.items()}, omitted


def _is_summary(path: Path, stored: Mapping[str, Any], study: BaseStudy) -> bool:
    """A format that is not known to hold summaries is taken to hold rows."""
    if shows_units(path.name):
        return False
    if path.suffix != ".csv" or path.name.startswith("table-"):
        return path.suffix in (*_SUMMARIES, ".csv")
    with suppress(ValueError):
        table = pd.read_csv(path)
        sizes = [stored["sample"]["units"], *(entry["n"] for entry in stored["analyses"].values())]
        keyed = study.data.unit in table.columns or coordinate_columns(list(table.columns))
        return not keyed and (len(table) < min(sizes) or path.name == "estimates.csv")
    return False


def _registration(stored: Mapping[str, Any], study: BaseStudy) -> Files:
    if not (standing := stored.get("registration")):
        return {}
    lock = read_lock(study.folder)
    if lock is None or lock.registration.sha256 != standing["sha256"]:
        raise StudyspecError(
            f"The {LOCK} of these results is not in the study's folder. Restore it, or pass `--data`."
        )
    line = (standing.get("ledger") or {}).get("sha256")
    recorded = {each.sha256 for each in read_ledger(study, lock).lines}
    if line and line not in recorded:
        raise StudyspecError(
            f"{LEDGER} lacks the run that made these results. Restore it, or run the study again."
        )
    return {name: path for name in (LOCK, PREREGISTRATION, LEDGER) if (path := study.folder / name).is_file()}


def _require_no_place(files: Files, places: Places) -> None:
    """The last guard, as where scenes are named after their coordinates."""
    for name, content in files.items() if places.pairs else ():
        text = (content.read_bytes() if isinstance(content, Path) else content).decode(errors="ignore")
        if places.are_in(re.sub(r"<[^>]*>", " ", text) if name.endswith((".html", ".svg")) else text):
            raise StudyspecError(
                f"{name} quotes the coordinates of a unit, from a file that is left out. Take them out of the study "
                "and its files' names; or if they may be shared, give that file `restricted: false` under `sources`."
            )


def _software(used: Mapping[str, str]) -> dict[str, bytes]:
    versions, files = pinned_versions(used), {}
    lines = {name: f"{name}=={each}" for name, each in versions.items()}
    if used.get("studyspec") == version("studyspec"):
        name, wheel = own_wheel()
        files[f"software/{name}"], lines["studyspec"] = wheel, f"./software/{name}"
    return files | {"requirements.txt": "".join(f"{line}\n" for line in lines.values()).encode()}


def _hash(content: Path | bytes) -> str:
    return sha256(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()


def _write(out: Path, files: Files) -> None:
    """Only an earlier package is replaced, and only by a whole one."""
    if out.exists() and not any(name.endswith(f"results/{PACKED}") for name in _names(out)):
        raise StudyspecError(
            f"{out} was not written by `studyspec package`. Move it, or choose another name."
        )
    unfinished = out.with_name(f".{out.name}.{os.getpid()}.unfinished")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(unfinished, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for name, content in sorted(files.items()):
                if isinstance(content, Path):
                    archive.write(content, name)
                else:
                    archive.writestr(name, content)
                archive.filelist[-1].external_attr = 0o100644 << 16  # readable, whoever unpacks it
        unfinished.replace(out)
    except OSError as error:
        raise StudyspecError(f"Cannot write {out}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            unfinished.unlink()


def _names(path: Path) -> Iterator[str]:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        yield from archive.namelist()
