"""dagitty's text format (Textor et al. 2016), read and written."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import pairwise

_START = re.compile(r"\s*(?:strict\s+)?(dag|digraph|pdag|mag|pag|graph)\s*(?:\w+\s*)?\{")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|<->|->|<-|--|-?[\w.]+|\S')
_BARE = re.compile(r"[A-Za-z0-9_.]+")
_ARROWS = ("->", "<-", "<->")
MAX_NESTING = 20
MAX_ARROWS = 50_000
TOO_MANY_ARROWS = f"the graph has more than {MAX_ARROWS:,} arrows"


@dataclass
class Parts:
    """What a text declares."""

    directed: list[tuple[str, str]] = field(default_factory=list)
    bidirected: list[tuple[str, str]] = field(default_factory=list)
    latent: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)


def is_dagitty(text: str) -> bool:
    return _START.match(text) is not None


def read_dagitty(text: str) -> Parts:
    """Of the attributes only `latent` counts, since formulas give the roles. Raises ValueError."""
    start = _START.match(text)
    if not start or start[1] not in ("dag", "digraph"):
        raise ValueError("only dagitty's `dag { ... }` can be read: every edge needs its direction")
    tokens = ["", *reversed(_TOKEN.findall(text[start.end() :]))]
    parts = Parts()
    _group(tokens, parts, 0)
    if tokens[-1]:
        raise ValueError(f"`{tokens[-1]}` follows the closing brace of the dagitty graph")
    return parts


def _group(tokens: list[str], parts: Parts, depth: int) -> list[str]:
    """Read statements from the stack up to a closing brace, and return the nodes in them."""
    if depth > MAX_NESTING:
        raise ValueError(f"the dagitty graph is nested more than {MAX_NESTING} deep")
    names: list[str] = []
    while tokens[-1] != "}":
        if tokens[-1] in (";", ","):
            tokens.pop()
        elif len(tokens) > 3 and tokens[-2] == "=":
            del tokens[-3:]
        else:
            names += _chain(tokens, parts, depth)
    tokens.pop()
    return names


def _chain(tokens: list[str], parts: Parts, depth: int) -> list[str]:
    if tokens[-1] in ("graph", "node", "edge") and tokens[-2:-1] == ["["]:  # settings of the drawing
        tokens.pop()
        _attributes(tokens)
        return []
    names = list(left := _end(tokens, parts, depth))
    _mark(names, _attributes(tokens), parts)
    while tokens[-1] in _ARROWS:
        arrow = tokens.pop()
        right = _end(tokens, parts, depth)
        if len(parts.directed) + len(parts.bidirected) + len(left) * len(right) > MAX_ARROWS:
            raise ValueError(TOO_MANY_ARROWS)
        pairs = [(b, a) if arrow == "<-" else (a, b) for a in left for b in right]
        if arrow == "<->":
            parts.bidirected += [(a, b) for a, b in pairs if a != b]
        else:
            parts.directed += pairs
        names += right
        left = right
        _attributes(tokens)  # these are the edge's, not its last node's
    return names


def _end(tokens: list[str], parts: Parts, depth: int) -> list[str]:
    """One end of an edge: a name or a group in braces."""
    token = tokens.pop()
    names = _group(tokens, parts, depth + 1) if token == "{" else [_name(token)]
    parts.nodes += names
    return names


def _attributes(tokens: list[str]) -> set[str]:
    """The keys in any `[key, key=value]` that come next. As in dagitty, a value is never a flag."""
    keys = set()
    while tokens[-1] == "[":
        if "]" not in tokens:
            raise ValueError("a `[` in the dagitty graph is never closed")
        keys |= {token.strip('"') for before, token in pairwise(iter(tokens.pop, "]")) if before != "="}
    return keys


def _mark(names: list[str], attributes: set[str], parts: Parts) -> None:
    if names and attributes & {"selected", "s"}:
        raise ValueError(
            f"`{names[0]}` is marked `selected`, which a study file states otherwise.\n"
            "Remove the mark, and select the rows with `where`."
        )
    if attributes & {"latent", "unobserved", "l", "u"}:
        parts.latent += names


def _name(token: str) -> str:
    if not token:
        raise ValueError("the dagitty graph ends before its closing brace")
    name = re.sub(r"\\(.)", r"\1", token[1:-1]) if len(token) > 2 and token[0] == '"' else None
    if name is None and not re.fullmatch(r"[\w.]+", token):
        raise ValueError(
            f"expected a node's name in the dagitty graph, not `{token}`.\nIts edges are `->`, `<-` and `<->`."
        )
    if "`" in (name := name or token) or name == ".":
        raise ValueError(f"{token} cannot be a node's name")
    return name


def write_dagitty(parts: Parts, exposures: Collection[str] = (), outcomes: Collection[str] = ()) -> str:
    roles: dict[str, Collection[str]] = {"exposure": exposures, "outcome": outcomes, "latent": parts.latent}
    lines = [_node(name, (role for role, names in roles.items() if name in names)) for name in parts.nodes]
    lines += [f"{_quoted(cause)} -> {_quoted(effect)}" for cause, effect in parts.directed]
    lines += [f"{_quoted(a)} <-> {_quoted(b)}" for a, b in parts.bidirected]
    return "\n".join(["dag {", *lines, "}", ""])


def _node(name: str, roles: Iterable[str]) -> str:
    listed = ",".join(roles)
    return f"{_quoted(name)} [{listed}]" if listed else _quoted(name)


def _quoted(name: str) -> str:
    return name if _BARE.fullmatch(name) else '"' + re.sub(r'(["\\])', r"\\\1", name) + '"'
