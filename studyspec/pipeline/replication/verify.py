"""Rerunning a results folder's study, and saying what differs."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from pydantic import ValidationError

from studyspec.addresses import HIDDEN_FOLDER, map_texts, public_value
from studyspec.data.files import also_pinned_in, sha256
from studyspec.errors import StudyError, StudyspecError
from studyspec.findings import Finding
from studyspec.pipeline.output import RESULTS, listed_files, recorded_hashes
from studyspec.pipeline.replication.packed import PINNED, Packed, read_packed
from studyspec.pipeline.replication.stored import read_stored, stored_study
from studyspec.pipeline.replication.verify_files import (
    FRAMES,
    TEXT,
    are_close,
    file_differences,
    is_comparable,
    side,
    unsupported_numbers,
)
from studyspec.pipeline.result import Result, with_results
from studyspec.pipeline.run import run_study
from studyspec.registration.changes import brief, changes
from studyspec.registration.meaning import public_meaning
from studyspec.results.study import RegistrationStanding, ReportedFinding
from studyspec.spec.study import BaseStudy
from studyspec.wording import listed

_ANY_FOLDER = "<folder>"
_WHERE = (
    "results hold no absolute path: name the data's folder with `--data`, or the study file with `--study`"
)
_CREDENTIALS = (
    "Results hold no password or token. If one is needed, name a study file that has it with `--study`."
)


@dataclass(frozen=True)
class Verdict:
    """What a rerun found. It is true where nothing differs."""

    differences: list[str]
    """In the results, their files or the inputs. Any one fails the verification."""
    context: list[str]
    """What may explain or size a difference but is none, such as a library's version."""
    added: list[str] = field(default_factory=list)
    """What this release reports, and the one that made the results did not. It is no difference."""
    compared: list[str] = field(default_factory=list)
    """The files that were compared with the rerun."""

    def __bool__(self) -> bool:
        return not self.differences


def verify(
    folder: Path,
    data_folder: Path | None = None,
    given: pd.DataFrame | None = None,
    *,
    learner: Any = None,
    addresses: BaseStudy | None = None,
) -> Verdict:
    """Rerun the study that is stored in the results, whatever has become of its file. Nothing is written.

    ``addresses`` is a study with the credentials and absolute paths that the results leave out.
    """
    stored = read_stored(folder)
    old = stored["provenance"]
    study = stored_study(stored, folder, data_folder, learner, addresses)
    deviations = [item for item in stored.get("findings", ()) if item["check"] == "deviation"]
    packed = read_packed(folder)
    if packed and (lacking := list(packed.to_supply(study.folder))):
        return Verdict(
            lacking, ["nothing was rerun. The paths start from the folder that holds `study.yaml`"]
        )
    try:
        with also_pinned_in(study.folder / PINNED):
            result = run_study(
                study,
                given,
                blind=bool(stored.get("blind")),
                known=[Finding(**item) for item in deviations],
                periods=(stored.get("registration") or {}).get("periods"),
            )
    except StudyError as error:
        return Verdict(
            [f"the study no longer runs: {item.message}" for item in error.findings if item.blocks],
            [_WHERE] if HIDDEN_FOLDER.search(str(old)) else [],
        )
    except StudyspecError as error:
        if "://" not in str(old["study"]):
            raise
        raise StudyspecError(f"{error}\n{_CREDENTIALS}") from None
    return _verdict(folder, stored, result)


def _verdict(folder: Path, whole: dict[str, Any], result: Result) -> Verdict:
    stored, fresh = _portable(whole), _portable(json.loads(json.dumps(result.to_dict())))
    old, new = stored["provenance"], fresh["provenance"]
    earlier = "files" not in old or old.get("packages", {}).get("studyspec") != new["packages"]["studyspec"]
    aliases = _name_what_ran(stored, fresh) if earlier else []
    verdict = Verdict([], [], compared=[RESULTS])
    verdict.differences.extend(
        [
            *_nothing_compared(stored, result),
            *_inputs(old, new),
            *(
                f"the plan resolves otherwise: {change}"
                for change in changes(public_meaning(old.get("plan", {})), public_meaning(new["plan"]))
            ),
            *_compare(_comparable(stored), _comparable(fresh), (), verdict.added if earlier else None),
        ]
    )
    versions = {name: (was, new["packages"].get(name, was)) for name, was in old.get("packages", {}).items()}
    versions["Python"] = (old.get("python"), new["python"])
    verdict.context.extend(
        f"{name} was {was} and is now {now}" for name, (was, now) in versions.items() if was != now
    )
    verdict.context.extend(
        f"`{name}` was withheld for {listed(checks)}, so it has no estimate to compare"
        for name, checks in stored.get("withheld", {}).items()
    )
    verdict.context.extend(aliases)
    if stored.get("blind"):
        verdict.context.append("the run was blind, so only its design is compared")
    with TemporaryDirectory() as again:
        _with_stored_standing(result, whole).save(again)
        _compare_files(folder, Path(again), whole, earlier, verdict)
    if verdict.differences:
        verdict.context.extend(_movements(stored.get("analyses", {}), fresh["analyses"]))
    return verdict


def _nothing_compared(stored: dict[str, Any], result: Result) -> Iterator[str]:
    study = result.study
    if stored.get("analyses") or (stored.get("design") or {}).get("analyses"):
        return
    if study.analyses:
        yield "nothing was verified: the results hold no estimate, since every analysis was withheld"
    elif not (study.dag or any(node.measure or node.vector for node in study.nodes.values())):
        yield "nothing was verified: the study estimates and measures nothing"


def _with_stored_standing(result: Result, stored: dict[str, Any]) -> Result:
    """With the stored findings and registration, which need the study's file and lock, so that the reports match."""
    keys: dict[str, Any] = {}
    with suppress(ValidationError, KeyError):  # of another release, whose report is compared otherwise
        keys["findings"] = tuple(map(ReportedFinding.model_validate, stored["findings"]))
        keys["registration"] = RegistrationStanding.model_validate(stored["registration"])
    return with_results(result, **keys)


def _compare_files(
    folder: Path, again: Path, stored: dict[str, Any], earlier: bool, verdict: Verdict
) -> None:
    """Every file that either run lists. One that cannot be compared by its content is held to its recorded hash."""
    fresh, hashes = listed_files(again), recorded_hashes(folder)
    names = {*stored["provenance"].get("files", ()), *listed_files(folder)}
    omitted = {file.path.removeprefix("results/") for file in (read_packed(folder) or Packed()).results}
    unchanged, partly = [], []
    for name in sorted((names | fresh) - {RESULTS}):
        old, new = folder / name, again / name
        if not old.is_file():
            if name in omitted:
                verdict.context.append(f"{name} was left out of the package, so it is not compared")
            elif earlier and name not in names:
                verdict.added.append(f"the file {name}")
            else:
                verdict.differences.append(f"{name} is missing")
        elif name not in fresh and not earlier:
            verdict.differences.append(f"{name} is only in the stored results")
        elif name in fresh and is_comparable(old) and not (earlier and old.suffix in TEXT):
            verdict.differences.extend(file_differences(name, old, new, verdict.added if earlier else None))
            verdict.compared.append(name)
        elif name in hashes and old.suffix not in FRAMES:
            if hashes[name] == sha256(old):
                unchanged.append(name)
            else:
                verdict.differences.append(f"{name} has changed since the run wrote it")
        elif old.suffix in TEXT and (name == "report.html" or name.startswith("estimates.")):
            verdict.differences.extend(unsupported_numbers(name, old, stored))
            partly.append(name)
        else:
            verdict.context.append(f"{name} is not compared: no hash of it was recorded")
    if unchanged:
        verdict.context.append(
            f"unchanged since the run, but not compared with the rerun: {listed(unchanged, 99)}"
        )
    if partly:
        verdict.context.append(
            f"another release laid out {listed(partly, 99)}, so only their estimates are checked, against {RESULTS}"
        )


def _portable(results: dict[str, Any]) -> dict[str, Any]:
    """With public addresses, and all hidden folders alike: the data may have moved, and their hashes are compared."""
    return map_texts(lambda text: HIDDEN_FOLDER.sub(_ANY_FOLDER, public_value(text)), results)


def _name_what_ran(stored: dict[str, Any], fresh: dict[str, Any]) -> list[str]:
    """Results may name an estimator as their plan does. Give each the name of the one that it stood for."""
    notes = []
    for name, entry in stored.get("analyses", {}).items():
        was, ran = entry.get("estimator"), fresh["analyses"].get(name, entry).get("estimator")
        if ran != was == fresh["provenance"]["plan"]["analyses"].get(name, {}).get("estimator"):
            entry["estimator"] = ran
            notes.append(f"`{name}` was stored under the name `{was}`, which stands for `{ran}`")
    return notes


def _movements(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    """Whether the differences matter: another release may change many numbers, each in its sixth digit."""
    for name in filter(new.__contains__, old):
        pairs = [(old[name].get(key), new[name][key]) for key in ("estimate", "conf_low", "conf_high")]
        if (error := old[name].get("std_error")) and None not in chain(*pairs):
            moved = max(abs(was - now) for was, now in pairs) / error
            size = f"up to {moved:.2g}" if moved >= 0.001 else "under 0.001"
            yield f"the estimate and interval of `{name}` move by {size} standard errors"


def _inputs(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    before, after = (
        [(file["name"], file["sha256"]) for file in side.get("inputs", ())] for side in (old, new)
    )
    was, now = _unmatched(before, after), _unmatched(after, before)
    for name in dict.fromkeys((*was, *now)):
        if name not in now or name not in was:
            yield f"the input `{name}` is {'no longer read' if name in was else 'new'}"
        elif was[name] != now[name]:
            yield f"the input `{name}` has changed: its SHA-256 was {was[name][:12]} and is {now[name][:12]}"
    if not before and old.get("table_sha256") != new["table_sha256"]:
        yield "the table has other values"


def _unmatched(files: list[tuple[str, str]], others: list[tuple[str, str]]) -> dict[str, str]:
    """The hashes, by name, that the other side lacks. A hidden folder matches any folder."""
    same = set(others)
    anywhere = {(Path(name).name, sha256) for name, sha256 in others}
    hidden = {(Path(name).name, sha256) for name, sha256 in others if name.startswith(_ANY_FOLDER)}
    return {
        name: sha256
        for name, sha256 in files
        if (name, sha256) not in same
        and (Path(name).name, sha256) not in (anywhere if name.startswith(_ANY_FOLDER) else hidden)
    }


def _comparable(results: dict[str, Any]) -> dict[str, Any]:
    """Without what belongs to the moment of the run: its provenance, the lock, and the study file's lines."""
    kept = {
        key: value
        for key, value in results.items()
        if key not in ("provenance", "registration", "not_evaluated")
    }
    kept["findings"] = {
        ", ".join(filter(None, (item["check"], item["analysis"], item["node"]))): item["severity"]
        for item in sorted(results.get("findings", ()), key=lambda item: item["severity"])
        if item["check"] not in ("deviation", "unused-waiver")
    }
    return kept


def _compare(old: Any, new: Any, at: tuple[object, ...], added: list[str] | None) -> Iterator[str]:
    """With ``added``, the keys that only the rerun has go there, unless they are a whole analysis or withhold one."""
    place = ".".join(map(str, at))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in dict.fromkeys((*old, *new)):
            if key in old and key in new:
                yield from _compare(old[key], new[key], (*at, key), added)
            elif added is not None and key in new and at not in (("analyses",), ("withheld",)):
                added.append(f"`{'.'.join(map(str, (*at, key)))}`")
            else:
                yield f"`{'.'.join(map(str, (*at, key)))}` is only in {side(key in old)}"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _compare(*pair, (*at, index), added)
    elif isinstance(old, int | float) and isinstance(new, float):
        if not are_close(old, new):
            yield f"`{place}` was {old:.10g} and is {new:.10g}"
    elif old != new:
        yield f"`{place}` was {brief(old):.200} and is {brief(new):.200}"
