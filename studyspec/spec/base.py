"""What every part of a study file has in common."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints


class Model(BaseModel):
    """Frozen, and strict about unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
        hide_input_in_errors=True,  # it may be an address with a password
    )

    def section(self, model: "type[Kind]") -> "Kind | None":
        """The value of the key that holds this model, such as an analysis's `did`; None if it is not set."""
        return next((value for value in vars(self).values() if isinstance(value, model)), None)

    def canonical(self) -> dict[str, Any]:
        """New values for the keys that have several spellings, so that a lock does not tell those apart."""
        return {}


Kind = TypeVar("Kind", bound=Model)


class Settings(Model):
    """A section that a method adds to an analysis or a study. It says which columns it needs."""

    needs_arms: ClassVar[bool] = False
    """Whether it is refused for a treatment that is not 0 or 1."""
    several_arms: ClassVar[bool] = False
    """Whether it serves a treatment such as `C(arm)`, with more than two levels."""
    needs_locations: ClassVar[bool] = False
    """Whether a row without a location is left out."""

    @property
    def named(self) -> tuple[str, ...]:
        """The columns and nodes that every row needs. A row that lacks one is left out."""
        return ()

    @property
    def moderators(self) -> tuple[str, ...]:
        """The nodes that it lets the effect vary by."""
        return ()

    @property
    def trims(self) -> bool:
        """Whether it leaves out the rows that have no counterpart in the other arm."""
        return False

    @property
    def allows_spillover(self) -> bool:
        """Whether it defines the effect so that one unit's treatment may reach another."""
        return False

    @property
    def held(self) -> tuple[str, ...]:
        """The nodes that it holds fixed, as a control is."""
        return ()


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not `{str(value).lower()}`")
    return value


def one_or_many(value: Any) -> Any:
    """Let a single item stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    """For a text that must parse, and is kept as it was written."""

    def checked(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(checked)


def true_for_defaults(value: Any) -> Any:
    """Let `true` stand for a section with its default settings, and `false` for none."""
    return ({} if value else None) if isinstance(value, bool) else value


def _as_texts(value: Any) -> Any:
    return [code if isinstance(code, str | dict | list | None) else str(code) for code in one_or_many(value)]


Name = Annotated[str, StringConstraints(min_length=1)]
Names = Annotated[tuple[Name, ...], BeforeValidator(one_or_many, json_schema_input_type=Name | list[Name])]
Codes = Annotated[
    tuple[Name, ...], BeforeValidator(_as_texts, json_schema_input_type=Name | float | list[Name | float])
]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Numbers = Annotated[
    tuple[Number, ...],
    BeforeValidator(one_or_many, json_schema_input_type=float | list[float]),
    Field(min_length=1),
]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_boolean)]
Whole = Annotated[int, Field(ge=0), BeforeValidator(_not_boolean)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_not_boolean)]
Level = Annotated[float, Field(gt=0, lt=1)]
