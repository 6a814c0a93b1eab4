"""What a join makes of several rows, such as `sum(age < 15)`."""

from typing import Annotated

from studyspec.spec.base import parsed_by
from studyspec.spec.expression import parse_expression
from studyspec.spec.syntax import Call, Tree, Variable, parse, show


def parse_aggregate(text: str) -> tuple[str, Tree | None]:
    """The function and its argument, which `count()` lacks."""
    match parse(text):
        case Call("count", ()):
            return "count", None
        case Call("count", (argument,)) if not isinstance(argument, Variable):
            raise ValueError(
                "`count` takes a column, or nothing.\nTo count a condition, write `sum(age < 15)`."
            )
        case Call("count" | "sum" | "mean" | "min" | "max" as function, (argument,)):
            return function, parse_expression(show(argument))
    raise ValueError(
        f"`{text}` is not `count()`, or `count`, `sum`, `mean`, `min` or `max` of one expression"
    )


Aggregate = Annotated[str, parsed_by(parse_aggregate)]
