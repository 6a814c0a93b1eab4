"""The key `reshape`: patterns such as `yield_{year}`, each for the columns of a wide table that become one."""

import re
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from studyspec.spec.base import Codes, Model, Name, one_or_many
from studyspec.spec.period_words import PERIOD

_BRACES = re.compile(r"\{([^{}]+)\}")
_EXAMPLE = '`{yield: "yield_{year}"}`'
_Patterns = Name | list[Name] | dict[Name, Name]


def stub(pattern: str) -> str:
    """What is left without the braces: `yield_kg` of `yield_{year}_kg`."""
    return "_".join(filter(None, (part.strip("_-. ") for part in _BRACES.split(pattern)[::2])))


@lru_cache(maxsize=256)
def _compiled(pattern: str, inside: str) -> re.Pattern[str]:
    first, *rest = map(re.escape, _BRACES.split(pattern)[::2])
    return re.compile(f"{first}(?P<inside>{inside}){'(?P=inside)'.join(rest)}", re.IGNORECASE)


def in_braces(pattern: str, column: str, inside: str = ".+") -> str | None:
    """The part of a column's name that the braces stand for, if the name fits and that part matches ``inside``."""
    found = _compiled(pattern, inside).fullmatch(column)
    return found["inside"] if found else None


def _by_name(given: Any) -> Any:
    patterns = list(given.values()) if isinstance(given, dict) else one_or_many(given)
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise ValueError(f"a pattern is text.\nPut it in quotes, as in {_EXAMPLE}.")
    if isinstance(given, dict):
        return given
    names = list(map(stub, patterns))
    for name, pattern in zip(names, patterns, strict=True):
        if not name or names.count(name) > 1:
            raise ValueError(
                f"`{pattern}` does not give its new column a name of its own.\n"
                f'Write `{{name: "{pattern}"}}`, with a name of your choice.'
            )
    return dict(zip(names, patterns, strict=True))


class Reshape(Model):
    """Make a wide table long: each of its rows becomes one row for each period."""

    columns: Annotated[dict[Name, Name], BeforeValidator(_by_name, json_schema_input_type=_Patterns)] = Field(
        description='Each new column with the pattern of the columns that it is made from: `{yield: "yield_{year}"}`, '
        'or just `["yield_{year}"]`. The braces name the new column of periods.',
    )
    values: Codes = Field(
        (), description="What the braces stand for, such as `[maize, beans]`. By default any period."
    )
    balanced: bool = Field(
        True, description="Whether every pattern must have a column for every period. If not, gaps are blank."
    )

    @field_validator("columns")
    @classmethod
    def _one_name_in_braces(cls, columns: dict[str, str]) -> dict[str, str]:
        for pattern in columns.values() or [""]:
            if not _BRACES.search(pattern):
                raise ValueError(
                    f"`{pattern}` has no braces to show where the period stands.\n"
                    f"For `yield_2010` and `yield_2011`, write {_EXAMPLE}."
                )
        names = sorted({name for pattern in columns.values() for name in _BRACES.findall(pattern)})
        if len(names) > 1:
            raise ValueError(
                f"the braces hold both `{names[0]}` and `{names[1]}`.\n"
                "Use one name in every pattern. One pair of braces takes a whole period, such as `2010_03`."
            )
        if names[0] in columns:
            raise ValueError(f"`{names[0]}` names both a new column and the periods")
        return columns

    @property
    def index(self) -> str:
        """The name of the new column that holds what the braces stand for."""
        return str(_BRACES.findall(next(iter(self.columns.values())))[0])

    @property
    def is_over_time(self) -> bool:
        return all(re.fullmatch(PERIOD, value, re.IGNORECASE) for value in self.values)

    def fits(self, column: str) -> dict[str, str]:
        """Each new column whose pattern fits this name, with what its braces stand for there."""
        inside = "|".join(map(re.escape, self.values)) or PERIOD
        found = {name: in_braces(pattern, column, inside) for name, pattern in self.columns.items()}
        return {name: value for name, value in found.items() if value}


def spelled_out(given: Any) -> Any:
    """Let the patterns alone stand for `{columns: ...}`."""
    whole = isinstance(given, dict) and given.keys() & Reshape.model_fields.keys()
    return given if whole or given is None or isinstance(given, Reshape) else {"columns": given}


WideColumns = Annotated[
    Reshape | None, BeforeValidator(spelled_out, json_schema_input_type=_Patterns | Reshape | None)
]
