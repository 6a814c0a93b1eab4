"""Expressions over pixels and table rows: what they may contain."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from studyspec.errors import did_you_mean
from studyspec.spec.base import parsed_by
from studyspec.spec.syntax import (
    COMPARISONS,
    Call,
    Chain,
    Constant,
    Prefix,
    Tree,
    Variable,
    parse,
    show,
    variables,
)

_ONE = ("I", "abs", "sqrt", "exp", "log", "log1p", "log2", "log10", "asinh", "sin", "cos", "floor", "ceil")
TERRAIN = ("slope", "aspect")
"""Functions of an elevation model, which only the `value` of a direct node can have."""
DAILY = ("degree_days", "days_between")
"""Functions of one day's least and greatest temperature."""
FUNCTIONS: Mapping[str, tuple[int, int]] = dict.fromkeys((*_ONE, "missing", "year", "excel_date"), (1, 1)) | {
    **dict.fromkeys(TERRAIN, (1, 1)),
    **dict.fromkeys(DAILY, (3, 4)),
    "round": (1, 2),
    "bit": (2, 2),
    "clip": (3, 3),
    "ifelse": (3, 3),
    **dict.fromkeys(("min", "max", "mean", "coalesce"), (2, 1000)),
}
"""Each function, with its least and greatest number of arguments. All but TERRAIN work value by value."""
ONSETS = ("since", "after")
"""Functions of a column of periods and one of start dates, which only `derive` can have."""
STATISTICS = dict.fromkeys(("scale", "center", "median", "sd"), 1) | {"quantile": 2, "winsorize": 3}
"""Functions of a whole column, with their number of arguments. One more, a condition, picks the rows to go by."""
_OVER_ROWS = {name: (count, count + 1) for name, count in STATISTICS.items()}
_OVER_ROWS |= {"index": (3, 1000), "mean": (1, 1000)}

SYNONYMS = {"is.na": "missing", "isna": "missing", "isnan": "missing", "where": "ifelse", "ln": "log"}
SYNONYMS |= {
    "pmin": "min",
    "pmax": "max",
    "minimum": "min",
    "maximum": "max",
    "arcsinh": "asinh",
    "ceiling": "ceil",
    "winsorise": "winsorize",
    "centre": "center",
}


def function_name(call: Call) -> str:
    """The function that a call means, whether written as in R or as in NumPy."""
    name = call.function.removeprefix("np.")
    return SYNONYMS.get(name, name)


def onset_hint(period: str | None = None, start: str = "opened", name: str = "treated") -> str:
    """How to make a treatment from a column of dates."""
    own = ", ".join(show(Variable(each)) for each in (period or "month", start))
    return (
        f'To make a 0/1 treatment from start dates, add `derive: {{{name}: "since({own})"}}` under `data`.\n'
        f"It is 1 from the period that holds the date, and 0 where that is blank. `after({own})` is 1 from the next."
    )


def split_rows(call: Call) -> tuple[tuple[Tree, ...], Tree | None]:
    """The arguments of a call, and apart from them the condition that picks a statistic's rows."""
    name, arguments = function_name(call), call.arguments
    picks = name == "index" or len(arguments) > STATISTICS.get(name, len(arguments))
    return (arguments[:-1], arguments[-1]) if picks else (arguments, None)


def is_condition(tree: Tree) -> bool:
    if isinstance(tree, Chain):
        return tree.operators[0] in (*COMPARISONS, "&", "|")
    return isinstance(tree, Prefix) and tree.operator == "!"


def _allow_statistic(call: Call) -> None:
    (column, *rest), rows = split_rows(call)
    if rows and not is_condition(rows):
        raise ValueError(
            f"the last argument of `{show(call)}` must be a condition.\n"
            "It picks the rows to go by, such as `treated == 0`."
        )
    if not all(map(variables, (column, *rest) if call.function == "index" else (column,))):
        raise ValueError(f"`{show(call)}` needs a column, not a constant")
    if function_name(call) in ("quantile", "winsorize"):
        shares = [part.value for part in rest if isinstance(part, Constant) and isinstance(part.value, float)]
        if len(shares) < len(rest) or shares != sorted(set(shares)) or shares[-1] > 1:
            raise ValueError(f"`{show(call)}` takes rising shares from 0 to 1, such as 0.01 and 0.99")


def is_statistic(call: Call) -> bool:
    """Whether its value in one row depends on the other rows."""
    name = function_name(call)
    return name in _OVER_ROWS and (name != "mean" or len(call.arguments) == 1)


def allow(tree: Tree, functions: Mapping[str, tuple[int, int]] = FUNCTIONS) -> None:
    """Raise ValueError unless the tree holds only arithmetic, comparisons, logic and these functions."""
    match tree:
        case Variable("."):
            raise ValueError("`.` can only stand alone, as a term of a formula")
        case Call("[]"):
            raise ValueError(
                f"`{show(tree)}` is not allowed here: brackets follow only a fixed effect, for its slopes"
            )
        case Call(function, arguments, keywords):
            if (name := function_name(tree)) not in functions:
                hint = (
                    did_you_mean(function, functions) or f"The functions are: {', '.join(sorted(functions))}."
                )
                if name in (*ONSETS, "month", "quarter", "day"):
                    hint = onset_hint()
                raise ValueError(f"`{function}()` is not allowed here.\n{hint}")
            least, most = functions[name]
            if keywords or not least <= len(arguments) <= most:
                wanted = least if least == most else f"{least} or more" if most > 9 else f"{least} or {most}"
                raise ValueError(f"`{function}()` takes {wanted} unnamed argument{'s' if most > 1 else ''}")
            if is_statistic(tree):
                _allow_statistic(tree)
            elif name == "mean" and list(map(is_condition, arguments)) == [False, True]:
                value, condition = map(show, arguments)
                raise ValueError(
                    f"`{show(tree)}` would average a value with a condition in each row.\n"
                    f"For that, write `({condition}) * 1`. For the mean over the rows that meet it, write "
                    f"`{value} - center({value}, {condition})`."
                )
            for argument in arguments:
                allow(argument, functions)
        case Chain(operands, operators):
            if operators[0] in ("~", "~~", ":"):
                raise ValueError(f"`{operators[0]}` cannot be used in `{show(tree)}`")
            if operators[0] in COMPARISONS and not variables(tree):
                raise ValueError(
                    f"`{show(tree)}` compares two constants.\n"
                    "Comparisons bind before `&` and `|`, as in R. To test bits, write `(qa & 8) != 0`."
                )
            for operator, operand in zip(("", *operators), operands, strict=True):
                for part in members(operand) if operator.endswith("in") else (operand,):
                    allow(part, functions)
        case Constant() | Variable():
            pass
        case _:
            allow(tree.operand, functions)


def members(tree: Tree) -> tuple[Tree, ...]:
    """The items on the right of `in`."""
    items = tree.arguments if isinstance(tree, Call) and tree.function == "c" else (tree,)
    if names := variables(*items):
        raise ValueError(f'`in` takes a list of numbers or quoted texts, such as `["{names[0]}"]`')
    return items


def parse_expression(text: str) -> Tree:
    tree = parse(text)
    allow(tree, {**FUNCTIONS, **_OVER_ROWS, **dict.fromkeys(ONSETS, (2, 2))})
    return tree


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


Expression = Annotated[str, BeforeValidator(_as_text), parsed_by(parse_expression)]
"""The text of an allowed expression, as the user wrote it."""
