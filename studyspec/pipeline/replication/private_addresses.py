"""Finding again, for a rerun, what the results leave out of a study's addresses: credentials and absolute folders."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from studyspec.addresses import (
    HIDDEN_FOLDER,
    hidden_folder,
    map_texts,
    public_value,
    split_folder,
    texts_in,
    way_to,
)
from studyspec.errors import StudyError
from studyspec.spec.study import BaseStudy
from studyspec.spec.yaml_file import MAX_BYTES, read_yaml


def ways_back(study: BaseStudy, results: Path) -> dict[str, Any]:
    """The keys of the provenance by which `verify` finds the data from a results folder."""
    results, own = results.resolve(), study.folder.resolve()
    paths = (text for text in _texts(study) if HIDDEN_FOLDER.match(public_value(text)))
    folders = sorted({split_folder(path)[0] for path in paths})
    ways = {hidden_folder(each): way for each in folders if (way := way_to(Path(each).resolve(), results))}
    return {"study_folder": way_to(own, results) or hidden_folder(own), **({"folders": ways} if ways else {})}


def study_folder(provenance: Mapping[str, Any], results: Path) -> Path:
    """Where the study's paths start. A hidden folder is looked for around the working one."""
    way, here = provenance.get("study_folder", ".."), Path.cwd()
    if not HIDDEN_FOLDER.fullmatch(way):
        return results.resolve() / way
    return next((folder for folder in _around(here) if hidden_folder(folder) == way), here)


def _around(here: Path) -> Iterator[Path]:
    yield from (here, *here.parents)
    yield from here.glob("*/")
    yield from here.glob("*/*/")


def restored(provenance: Mapping[str, Any], results: Path, data: Path, study: BaseStudy | None) -> Any:
    """The stored study with its addresses whole, as ``study`` or a study file in ``data`` has them.

    An address is replaced only by one of the same public form, so a credential goes to no other server.
    """
    written = _texts(study) if study else _texts_of_study_files(data)
    whole = {shown: text for text in written if (shown := public_value(text)) != text}

    def restore(text: str) -> str:
        if not (hidden := HIDDEN_FOLDER.match(text)):
            return whole.get(text, text)
        if text in whole and Path(split_folder(whole[text])[0]).is_dir():
            return whole[text]
        way = provenance.get("folders", {}).get(hidden[0])
        folder = results.resolve() / way if way else data
        rest = text[hidden.end() + 1 :]
        there = (folder / rest).exists() or any(folder.glob(rest or "*"))
        return f"{(folder if there else data).resolve().as_posix()}/{rest}"

    return map_texts(restore, provenance["study"])


def _texts(study: BaseStudy) -> Iterator[str]:
    return texts_in(study.model_dump(mode="json", exclude_unset=True))


def _texts_of_study_files(folder: Path) -> Iterator[str]:
    """`study.yaml` comes last, and so prevails."""
    for path in sorted(folder.glob("*.y*ml"), key=lambda path: (path.name == "study.yaml", path)):
        with suppress(OSError, UnicodeDecodeError, StudyError):
            if path.stat().st_size <= MAX_BYTES:
                data = read_yaml(path.read_text(encoding="utf-8-sig"))[0]
                yield from texts_in(data if isinstance(data, dict) and "studyspec" in data else None)
