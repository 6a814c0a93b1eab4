"""What a name is made from, through `derive` and the nodes that rename a column."""

from collections.abc import Collection, Mapping

from studyspec.spec.expression import ONSETS, parse_expression, split_rows
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import COMPARISONS, Call, Chain, Prefix, Tree, Variable, calls, variables, walk

Definitions = Mapping[str, Tree]


def definitions(plan: Plan) -> Definitions:
    renamed = {name: Variable(node.column) for name, node in plan.nodes.items() if node.column}
    return renamed | {name: _values(parse_expression(text)) for name, text in plan.study.data.derive.items()}


def _values(tree: Tree) -> Tree:
    """Without the conditions that pick a statistic's rows: `scale(x, d == 0)` holds nothing of a row's own `d`."""
    match tree:
        case Call(function, _, keywords):
            return Call(function, tuple(map(_values, split_rows(tree)[0])), keywords)
        case Chain(operands, operators):
            return Chain(tuple(map(_values, operands)), operators)
        case Prefix(operator, operand):
            return Prefix(operator, _values(operand))
    return tree


def ingredients(name: str, defined: Definitions) -> set[str]:
    """The name itself, and every name that it is made from through any chain."""
    found, pending = set[str](), [name]
    while pending:
        if (other := pending.pop()) not in found:
            found.add(other)
            pending += variables(defined[other]) if other in defined else ()
    return found


def rebuilt_from(names: Collection[str], defined: Definitions) -> set[str]:
    """The names, and those that are arithmetic on them alone, as `log(y)` is on `y`.

    A comparison does not count: `lossyear > 10` and `lossyear <= 10` read one column, and tell of different years.
    """
    found = set(names)
    formulas = {
        name: set(variables(tree))
        for name, tree in defined.items()
        if not calls([tree], "bit", "missing", *ONSETS)
        and not any(isinstance(part, Chain) and part.operators[0] in COMPARISONS for part in walk(tree))
    }
    while more := {name for name, used in formulas.items() if used and used <= found} - found:
        found |= more
    return found
