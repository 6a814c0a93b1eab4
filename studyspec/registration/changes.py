"""The differences between two meanings."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from studyspec.findings import KeyPath

_NAMED_PARTS = ("analyses", "nodes", "imagery", "waive", "families")


@dataclass(frozen=True)
class Change:
    """None on either side means that it is absent there."""

    at: KeyPath
    old: Any
    new: Any

    @property
    def place(self) -> str:
        return ".".join(map(str, self.at))

    def to_dict(self) -> dict[str, Any]:
        return {"at": self.place, "old": self.old, "new": self.new, "description": str(self)}

    def __str__(self) -> str:
        old, new = self.old, self.new
        if (
            isinstance(old, list)
            and isinstance(new, list)
            and sorted(map(brief, old)) != sorted(map(brief, new))
        ):
            gained = [item for item in new if item not in old]
            lost = [item for item in old if item not in new]
            if parts := [f"{verb} {brief(own)}" for verb, own in (("gains", gained), ("loses", lost)) if own]:
                return f"`{self.place}` {' and '.join(parts)}"
        if old is None:
            return f"`{self.place}` is added: {brief(new)}"
        if new is None:
            return f"`{self.place}` is removed; it was {brief(old)}"
        return f"`{self.place}` changes from {brief(old)} to {brief(new)}"


Placed = tuple[KeyPath, Change]
"""A change, with its place in the study file."""


def brief(value: Any) -> str:
    """A value on one line, without the keys that are empty or hold their defaults."""
    if isinstance(value, dict):
        quiet = getattr(value, "defaulted", ())
        said = (
            f"{key}: {brief(item)}" for key, item in value.items() if not _empty(item) and key not in quiet
        )
        return f"{{{', '.join(said)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(brief, value))}]"
    return value if isinstance(value, str) else json.dumps(value)


def _empty(value: Any) -> bool:
    return value is None or value is False or value in ("", [], {})


def changes(old: Any, new: Any, at: KeyPath = ()) -> Iterator[Change]:
    """A key that only one side's release knows is no change while it holds its default, or is empty."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in dict.fromkeys((*new, *old)):
            if key in old and key in new:
                yield from changes(old[key], new[key], (*at, key))
                continue
            side = old if key in old else new
            named = len(at) == 1 and at[0] in _NAMED_PARTS
            unset = key in side.defaulted if hasattr(side, "defaulted") else _empty(side[key]) and not named
            if not unset:
                yield Change((*at, key), old.get(key), new.get(key))
    elif _are_records(old) and _are_records(new) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from changes(*pair, (*at, index))
    elif old != new:
        yield Change(at, old, new)


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
