"""Arithmetic on a labelled column such as 1 `Yes`, 2 `No`, whose number is 1 or 0 and not its code.

`income * elec`, `1 - elec` and `elec + water` are written for 1 and 0, but `2 - elec` for the codes. They are told
apart by reading the expression both ways on made-up rows, so the verdict does not depend on the data.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from studyspec.data.value_labels import Label, has_labels
from studyspec.data.values import is_binary_word, parse_numbers
from studyspec.errors import StudyError, invalid_data
from studyspec.findings import KeyPath
from studyspec.spec.syntax import (
    COMPARISONS,
    Call,
    Chain,
    Constant,
    Tree,
    Variable,
    show,
    variables,
    walk,
)

Answers = Mapping[str, tuple[Label, Label]]
"""The labels for 0 and for 1, by column."""
Reader = Callable[[Tree, pd.DataFrame, bool], np.ndarray]
"""An expression on some rows; if the flag is set, with each labelled column as its codes."""


def refuse_arithmetic_on_codes(tree: Tree, table: pd.DataFrame, read: Reader, at: KeyPath) -> None:
    answers = {name: pair for name in variables(tree) if name in table and (pair := _answers(table[name]))}
    for part in walk(tree) if answers else ():
        if not (own := {name: answers[name] for name in variables(part) if name in answers}):
            continue
        if _fills_with_a_code(part, own) or _suits_the_codes(part, own, table, read):
            name, (no, yes) = next(iter(own.items()))
            raise invalid_data(
                f"`{name}` is {yes.code:g} for `{yes}` and {no.code:g} for `{no}`, "
                f"so its number in `{show(part)}` is not clear",
                f"As a number it is 1 for `{yes}` and 0 for `{no}`, but this looks written for its codes.\n"
                f'Write it with `({show(Variable(name))} == "{yes}")` or `({show(Variable(name))} == "{no}")`, '
                "which are 1 or 0.",
                at,
            )


def _answers(values: pd.Series) -> tuple[Label, Label] | None:
    """The labels for 0 and for 1, where those are not their codes."""
    if not has_labels(values):
        return None
    words = [label for label in values.cat.categories if is_binary_word(label)]
    by_number = dict(zip(parse_numbers(pd.Series(words, dtype=str)), words, strict=True))
    if len(by_number) < 2 or all(label.code == number for number, label in by_number.items()):
        return None
    return by_number[0], by_number[1]


def _fills_with_a_code(part: Tree, answers: Answers) -> bool:
    """Such as `coalesce(elec, 2)`, which would put a code among the ones and zeros."""
    if not isinstance(part, Call) or part.function not in ("coalesce", "ifelse"):
        return False
    choices = part.arguments[1:] if part.function == "ifelse" else part.arguments
    return any(
        label.code != number and Constant(label.code) in choices
        for name, pair in answers.items()
        if Variable(name) in choices
        for number, label in enumerate(pair)
    )


def _suits_the_codes(part: Tree, answers: Answers, table: pd.DataFrame, read: Reader) -> bool:
    """Whether a step with a plain number makes sense of the codes, and gives something else for 1 and 0."""
    if not isinstance(part, Chain) or all(map(variables, part.operands)):
        return False
    if shifts := part.operators[0] in ("+", "-"):  # the terms of other columns have no say
        terms = (term if set(variables(term)) <= answers.keys() else Constant(0.0) for term in part.operands)
        part = Chain(tuple(terms), part.operators)
    elif not {*COMPARISONS, "%", "//"} & {*part.operators} or not set(variables(part)) <= answers.keys():
        return False
    # From no in every column to yes in every column, one column at a time.
    rows = pd.DataFrame(
        {
            name: pd.Categorical([no] * (place + 1) + [yes] * (len(answers) - place), dtype=table[name].dtype)
            for place, (name, (no, yes)) in enumerate(answers.items())
        }
    )
    with suppress(StudyError):  # a fault of another kind is reported on the real rows
        coded, meant = read(part, rows, True), read(part, rows, False)
        if np.array_equal(coded, meant, equal_nan=True):
            return False
        if shifts:  # a shift that is meant for the codes brings them to zero, or nearer to it than 1 and 0
            return bool(coded.min() <= 0 < coded.max() or np.abs(coded).max() < np.abs(meant).max())
        return bool(coded.min() < coded.max())
    return False
