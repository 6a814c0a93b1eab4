"""The causal graph as a study file states it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, product
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BeforeValidator

from studyspec.errors import invalid_study
from studyspec.spec.base import one_or_many
from studyspec.spec.dagitty import MAX_ARROWS, TOO_MANY_ARROWS, is_dagitty, read_dagitty
from studyspec.spec.syntax import Chain, Tree, Variable, parse, show, split

Pairs = Iterable[tuple[str, str]]


@dataclass(frozen=True)
class Dag:
    """Everything is sorted, so that equal graphs are equal values. It may have cycles: a check finds them."""

    nodes: tuple[str, ...]
    directed: tuple[tuple[str, str], ...]
    """(cause, effect) pairs."""
    bidirected: tuple[tuple[str, str], ...] = ()
    """Pairs with a hidden common cause."""
    latent: tuple[str, ...] = ()


def make_dag(
    directed: Pairs, bidirected: Pairs = (), latent: Iterable[str] = (), nodes: Iterable[str] = ()
) -> Dag:
    arrows, hidden = set(directed), {(min(pair), max(pair)) for pair in bidirected}
    names = {*nodes, *(name for pair in arrows | hidden for name in pair)}
    return Dag(
        tuple(sorted(names)), tuple(sorted(arrows)), tuple(sorted(hidden)), tuple(sorted(names & {*latent}))
    )


class _Statement(NamedTuple):
    """Its pairs are lazy, so that too many are refused before they are made."""

    directed: Pairs = ()
    bidirected: Pairs = ()
    latent: Iterable[str] = ()
    nodes: Iterable[str] = ()


def _read(text: str) -> _Statement:
    """From `effect ~ cause + cause`, `a ~~ b`, a lone name, or dagitty's text."""
    if is_dagitty(text):
        return _Statement(**vars(read_dagitty(text)))
    match tree := parse(text):
        case Chain((left, right), ("~",)):
            return _Statement(directed=product(_names(right), _names(left)))
        case Chain((left, right), ("~~",)):
            return _Statement(bidirected=product(_names(left), _names(right)), nodes=_names(left))
    return _Statement(nodes=_names(tree))


def _names(tree: Tree) -> list[str]:
    names = []
    for part in split(tree, "+"):
        if not isinstance(part, Variable) or part.name == ".":
            raise ValueError(
                f"`{show(part)}` is not a node's name.\nWrite `effect ~ cause + cause` or `a ~~ b`."
            )
        names.append(part.name)
    return names


def combine(statements: Iterable[str], latent: Iterable[str] = ()) -> Dag:
    parts = [_read(statement) for statement in dict.fromkeys(statements)]
    directed = list(islice((pair for part in parts for pair in part.directed), MAX_ARROWS + 1))
    bidirected = list(islice((pair for part in parts for pair in part.bidirected), MAX_ARROWS + 1))
    if len(directed) + len(bidirected) > MAX_ARROWS:
        raise invalid_study(TOO_MANY_ARROWS, "Let one node stand for a set of columns.", ("dag",))
    return make_dag(
        directed,
        [(a, b) for a, b in bidirected if a != b],
        (*latent, *(node for part in parts for node in part.latent)),
        (node for part in parts for node in part.nodes),
    )


def _checked(text: str) -> str:
    if ("->" in text or "<-" in text) and not is_dagitty(text):
        raise ValueError("an arrow is written `effect ~ cause`")
    _read(text)
    return text


Statement = Annotated[str, AfterValidator(_checked)]
Statements = Annotated[
    tuple[Statement, ...], BeforeValidator(one_or_many, json_schema_input_type=str | list[str])
]
