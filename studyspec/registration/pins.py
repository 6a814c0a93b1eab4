"""What a run pins, and how its data differ from what an earlier run pinned."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from studyspec.addresses import public_value, public_values
from studyspec.registration.changes import Change, Placed
from studyspec.registration.lock import Entry, Scenes
from studyspec.spec.plan import Plan
from studyspec.wording import counted, listed

FOR_ANALYSIS = " for the analysis "
"""Joins an entry of `imagery` and an analysis, to name the scenes that only a step of that analysis reads."""


def record_scenes(scenes: Sequence[Mapping[str, Any]], rows: int) -> Scenes:
    """``scenes`` are those that one entry of `imagery` read. Local files are also pinned by their bytes, and an
    archive's by their fingerprints.
    """
    described = {
        public_value(scene["name"]): [
            scene.get("date", ""),
            public_values(scene["files"]),
            *scene.get("fingerprints", ()),
        ]
        for scene in scenes
    }
    return Scenes(
        rows=rows,
        dates={name: date for name, (date, *_) in described.items()},
        hashes={
            name: hashlib.sha256(json.dumps(each).encode()).hexdigest()[:16]
            for name, each in described.items()
        },
    )


def scene_changes(plan: Plan, pins: Entry, read: Mapping[str, Scenes]) -> Iterator[Placed]:
    """A new scene is no change if it comes with new rows, or shows a later period."""
    for name, now in read.items():
        if (was := pins.scenes.get(name)) is None:
            continue
        entry = name.partition(FOR_ANALYSIS)[0]
        by_period = plan.study.imagery[entry].window == "period"
        last = max(was.dates.values(), default="")
        shared = was.hashes.keys() & now.hashes.keys()
        found = {
            "without": was.hashes.keys() - shared,
            "with other files for": {scene for scene in shared if was.hashes[scene] != now.hashes[scene]},
            "with the new": {
                scene
                for scene in now.hashes.keys() - shared
                if now.rows <= was.rows and not (by_period and now.dates[scene] > last)
            },
        }
        if said := [f"{words} {listed(sorted(scenes))}" for words, scenes in found.items() if scenes]:
            before, after = (counted(len(each.hashes), "scene") for each in (was, now))
            yield ("imagery", entry, "scenes"), Change(("scenes", name), before, ", ".join([after, *said]))


def still_pinned(scenes: Mapping[str, Scenes], changed: Sequence[Change]) -> dict[str, Scenes]:
    """Those that an amendment leaves alone. The next run pins the others anew."""
    if any(change.at[0] in ("data", "nodes", "inputs") for change in changed):
        return {}
    amended = {item.at[:2] for item in changed}
    return {
        name: each
        for name, each in scenes.items()
        if amended.isdisjoint(zip(("imagery", "analyses"), name.split(FOR_ANALYSIS, 1), strict=False))
    }
