"""What every model of the results has in common."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    RootModel,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)
from pydantic_core import to_jsonable_python

Value = TypeVar("Value")


def _native(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


Real = Annotated[
    float,
    BeforeValidator(lambda value: math.nan if value is None else value, json_schema_input_type=float | None),
    PlainSerializer(_finite, return_type=float | None),
]
"""A float that may be NaN or infinite. JSON has neither, and holds null."""

Floats = Annotated[tuple[Real, ...], BeforeValidator(_native)]


def _array_as_list(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"`results.json` cannot hold a {type(value).__name__}.")
    return value.tolist()


def _jsonable(value: Any) -> Any:
    return to_jsonable_python(value, inf_nan_mode="null", fallback=_array_as_list)


Json = Annotated[JsonValue, BeforeValidator(_jsonable)]
"""A value whose shape is not ours to fix, such as a piece of the study file."""


class Record(BaseModel):
    """Frozen. A field that was never set is left out of `results.json`; one that was set to None is null."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _without_numpy(cls, fields: Any) -> Any:
        return {key: _native(value) for key, value in fields.items()} if isinstance(fields, dict) else fields


class Entry(Record):
    """What a method adds to the results, under its ``key``."""

    key: ClassVar[str]

    def restated(self, estimate: float, p_value: float) -> dict[str, float]:
        """The figures that this diagnostic puts in place of those of the analysis's own interval, by their names."""
        return {}


class RootEntry(RootModel[Value], Generic[Value]):
    """An entry that is a list or a mapping, in ``root``."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    key: ClassVar[str]


AnyEntry = Entry | RootEntry[Any]
Entries = Mapping[str, AnyEntry]
Wanted = TypeVar("Wanted", bound=AnyEntry)


def _only_entries(entries: Any) -> Any:
    if others := [key for key, entry in entries.items() if not isinstance(entry, Entry | RootEntry)]:
        raise TypeError(f"`{others[0]}` is not an `Entry`, so `results.json` cannot hold it.")
    return entries


HeldEntries = Annotated[Mapping[str, Any], AfterValidator(_only_entries)]
"""Entries as a record's field. Each is written by its own model, which this package does not know."""


class Extensible(Record):
    """A record that methods add entries to. In JSON, they lie beside its own fields."""

    entries: HeldEntries = Field(default_factory=dict)

    @model_serializer(mode="wrap")
    def _flattened(self, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # A return annotation would replace the record's fields in its JSON Schema.
        fields = dump(self)
        entries = fields.pop("entries", {})
        return fields | entries


def keyed(*entries: "AnyEntry | None") -> "dict[str, AnyEntry]":
    """Entries by their keys. None is skipped."""
    return {entry.key: entry for entry in entries if entry is not None}


def find(entries: Entries, model: type[Wanted]) -> Wanted | None:
    """The entry of this model, if there is one."""
    entry = entries.get(model.key)
    return entry if isinstance(entry, model) else None


def as_json(record: BaseModel) -> Any:
    """As `results.json` holds it."""
    return record.model_dump(mode="json", exclude_unset=True)
