"""Formulas: `y ~ treatment + controls | fixed effects | treatment ~ instruments`."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from studyspec.spec.base import parsed_by
from studyspec.spec.expression import FUNCTIONS, STATISTICS, allow
from studyspec.spec.syntax import (
    INDEX,
    Call,
    Chain,
    Constant,
    Prefix,
    Tree,
    Variable,
    calls,
    children,
    parse,
    show,
    split,
    variables,
    walk,
)

MAX_TERMS = 2000
_MOST_PRODUCTS = 5_000_000
"""Formulaic multiplies a power out in full, before it merges the terms that are equal."""
DOT = Variable(".")
CATEGORICAL = ("C", "factor", "as.factor")
BASES = {"poly": 1, "bs": 3, "cr": 2}
"""Functions that make several columns of one, with the fewest that each can make. The second argument is how many."""
WHOLE_COLUMN = {name: (count, count) for name, count in STATISTICS.items()} | {"lag": (1, 2)}
"""Functions whose value in one row depends on other rows."""
_OPERATORS = ("+", "-", "*", "/", ":", "^")


@dataclass(frozen=True)
class Declaration:
    """A node declared in place by `g(...)` or `f(...)`."""

    name: str
    call: Call


@dataclass(frozen=True)
class Formula:
    """The parts of a formula. Each `g()` and `f()` is replaced by the name of the node that it declares."""

    outcome: Tree
    treatment: Tree
    controls: tuple[Tree, ...] = ()
    removed: tuple[Tree, ...] = ()
    """Terms after a minus sign."""
    dot: bool = False
    fixed_effects: tuple[tuple[str, ...], ...] = ()
    """Each effect's columns: `a^b` is one effect for every pair."""
    instruments: tuple[Tree, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    endogenous: tuple[Tree, ...] = ()
    """The terms besides the treatment that the instruments stand in for."""
    slopes: tuple[tuple[str, str], ...] = ()
    """Of each `unit[year]`, the fixed effect and the column that has a slope in each of its groups."""

    @property
    def right(self) -> tuple[Tree, ...]:
        """Every term but the outcome."""
        sloped = (Variable(name) for _, name in self.slopes)
        return (self.treatment, *self.endogenous, *self.controls, *sloped, *self.instruments)

    @property
    def assigned(self) -> Tree:
        """What was assigned, whoever then took the treatment: the first instrument, or else the treatment."""
        return self.instruments[0] if self.instruments else self.treatment

    @property
    def offsets(self) -> tuple[Tree, ...]:
        """The controls whose coefficient is one."""
        return tuple(calls(self.controls, "offset"))

    @property
    def spelled_slopes(self) -> list[str]:
        return [f"{show(Variable(group))}[{show(Variable(name))}]" for group, name in self.slopes]

    @property
    def grouped_by(self) -> tuple[str, ...]:
        """The columns of the fixed effects."""
        return tuple(dict.fromkeys(name for effect in self.fixed_effects for name in effect))

    @property
    def categories(self) -> set[str]:
        """What it takes as groups even if they hold numbers: its fixed effects, and any name in `C()`."""
        inner = (call.arguments[0] for call in calls(self.controls, "i", *CATEGORICAL))
        return {*self.grouped_by, *(term.name for term in inner if isinstance(term, Variable))}

    @property
    def names(self) -> tuple[str, ...]:
        """Every node or column that it uses."""
        return tuple(dict.fromkeys((*variables(self.outcome, *self.right), *self.grouped_by)))

    def __str__(self) -> str:
        """One spelling, whatever the order in which the controls were written."""
        first = [] if self.instruments else [show(self.treatment, 6)]
        terms = first + (["."] if self.dot else []) + sorted(show(term, 6) for term in self.controls)
        text = f"{show(self.outcome)} ~ {' + '.join(terms) or 1}"
        text += "".join(sorted(f" - {show(term, 6)}" for term in self.removed))
        if self.fixed_effects:
            effects = (
                "^".join(sorted(show(Variable(name)) for name in effect)) for effect in self.fixed_effects
            )
            text += f" | {' + '.join(sorted([*effects, *self.spelled_slopes]))}"
        if self.instruments:
            others = "".join(sorted(f" + {show(term, 6)}" for term in self.endogenous))
            instruments = " + ".join(sorted(show(term, 6) for term in self.instruments))
            text += f" | {show(self.treatment)}{others} ~ {instruments}"
        return text


@lru_cache(maxsize=256)
def parse_formula(text: str) -> Formula:
    """Raises ValueError for anything but allowed terms in their places."""
    declared: list[Declaration] = []
    sides = split(_name_declarations(parse(text), declared), "~")
    if len(sides) not in (2, 3):
        raise ValueError("a formula has the form `outcome ~ treatment + controls | fixed effects`")
    parts = list(split(sides[1], "|"))
    instruments: list[Tree] = []
    endogenous: list[Tree] = []
    if len(sides) == 3:
        if len(parts) == 1:
            raise ValueError("instruments follow a bar: `outcome ~ controls | treatment ~ instruments`")
        (treatment, *endogenous), instruments = dict.fromkeys(split(parts.pop(), "+")), _terms(sides[2])[0]
        if not instruments or DOT in instruments:
            raise ValueError("name at least one instrument after the second `~`")
    if len(parts) > 2:
        raise ValueError("too many `|` parts: join fixed effects with `+`")
    terms, removed = _terms(parts[0])
    if not instruments:
        if not terms or terms[0] == DOT:
            raise ValueError("the first term after `~` must be the treatment, as in `y ~ treatment + .`")
        treatment = terms[0]
    _allow_single(sides[0], "outcome")
    _allow_single(treatment, "treatment")
    if treatment in removed or treatment in instruments:
        raise ValueError(f"the treatment `{show(treatment)}` cannot also be removed or be an instrument")
    for term in endogenous:
        _allow_single(term, "endogenous term")
        if term in (*terms, *instruments):
            raise ValueError(
                f"`{show(term)}` is instrumented, so it cannot also be a control or an instrument"
            )
    controls = tuple(dict.fromkeys(term for term in terms if term not in (DOT, treatment, *removed)))
    if calls((*removed, *instruments), "offset"):
        raise ValueError("`offset()` belongs among the controls")
    if sum(_allow_whole_term(term) for term in (*controls, *removed, *instruments)) > MAX_TERMS:
        raise ValueError(f"it expands to more than {MAX_TERMS:,} terms")
    if both := [term for term in instruments if term in controls]:
        raise ValueError(f"`{show(both[0])}` cannot be both a control and an instrument")
    right = (treatment, *endogenous, *controls, *instruments)
    if set(unlagged(sides[0])) <= {name for term in right for name in unlagged(term)}:
        raise ValueError(f"the outcome `{show(sides[0])}` is on both sides")
    effects, slopes = _fixed_effects(parts[1]) if len(parts) == 2 else ((), ())
    return Formula(
        sides[0],
        treatment,
        controls,
        tuple(removed),
        DOT in terms,
        effects,
        tuple(instruments),
        tuple(declared),
        tuple(endogenous),
        slopes,
    )


def unlagged(tree: Tree) -> tuple[str, ...]:
    """The names that a term reads in the row's own period."""
    names = [part.name for part in walk(tree) if isinstance(part, Variable)]
    lagged = [name for call in calls([tree], "lag") for name in variables(call)]
    return tuple(name for name in names if names.count(name) > lagged.count(name))


def _name_declarations(tree: Tree, declared: list[Declaration]) -> Tree:
    match tree:
        case Call("f" | "g" as function, arguments, keywords):
            source = word(arguments[0]) if arguments else None
            given = dict(keywords).get("name")
            name = word(given) if given else f"{function}_{source}"
            if not isinstance(source, str) or not isinstance(name, str):
                raise ValueError(f"`{function}()` starts with the name of imagery or of a column")
            declared.append(Declaration(name, tree))
            return Variable(name)
        case Call(function, arguments, keywords):
            return Call(function, tuple(_name_declarations(part, declared) for part in arguments), keywords)
        case Prefix(operator, operand):
            return Prefix(operator, _name_declarations(operand, declared))
        case Chain(operands, operators):
            return Chain(tuple(_name_declarations(part, declared) for part in operands), operators)
    return tree


def word(tree: Tree) -> object:
    """An argument of `f()` or `g()` as the value that a study file would hold."""
    match tree:
        case Variable(name):
            return name
        case Constant(value):
            return value
        case Call("c", items):
            return [word(item) for item in items]
    raise ValueError(f"expected a name, a number or a quoted text, not `{show(tree)}`")


def _terms(tree: Tree) -> tuple[list[Tree], list[Tree]]:
    """The added and the removed terms of a sum."""
    signs = ("+", *tree.operators) if len(operands := split(tree, "+", "-")) > 1 else ("+",)  # type: ignore[union-attr]
    added: list[Tree] = []
    removed: list[Tree] = []
    for sign, term in zip(signs, operands, strict=True):
        if (sign, term) in (("+", Constant(0)), ("-", Constant(1)), ("+", Prefix("-", Constant(1)))):
            raise ValueError("every model has an intercept: remove the `0` or `-1`")
        if term != Constant(1):
            (added if sign == "+" else removed).append(term)
    return added, removed


def _allow_single(tree: Tree, role: str) -> None:
    """The outcome and the treatment are each one column."""
    if role == "treatment" and isinstance(tree, Call) and tree.function in CATEGORICAL and tree.keywords:
        if [key for key, _ in tree.keywords] != ["ref"] or variables(tree.keywords[0][1]):
            raise ValueError('name the reference arm by a number or a quoted text: `C(arm, ref="control")`')
        tree = Call(tree.function, tree.arguments)
    if len(factors := split(tree, "*")) > 1 and role == "treatment":
        a, b = show(factors[0]), show(factors[1])
        raise ValueError(
            f"`{show(tree)}` stands for several terms, so it cannot be the treatment.\n"
            f"Write the one that you want first: `{a}:{b} + {a} + {b}` for the interaction, "
            f"or `{a} + {b} + {a}:{b}` for `{a}` where `{b}` is zero."
        )
    for factor in split(tree, ":"):
        if isinstance(factor, Chain | Prefix) or not variables(factor):
            raise ValueError(
                f"the {role} must be one variable, not `{show(tree)}`.\n"
                f"For arithmetic, write `I({show(tree)})`. "
                + (
                    "For several, write `c(a, b) ~`."
                    if role == "outcome"
                    else "For several arms, write `C(arm)`."
                )
            )
        if isinstance(factor, Call) and factor.function == "i":
            raise ValueError(
                f"`{show(factor)}` stands for several columns, so it cannot be the {role}.\n"
                "Write the one that you want first, as in `I(treated * (year == 2012)) + i(year, treated, ref=2010)`, "
                "and add `coefficients: true`. For an event study, `strategy: did` needs neither."
            )
        if isinstance(factor, Call) and factor.function in BASES:
            raise ValueError(
                f"`{show(factor)}` stands for several columns, so it cannot be the {role}.\n"
                "Write the one that you want first, and the others after it, as in `dose + I(dose^2)`."
            )
        _allow_term(factor)


def _allow_whole_term(tree: Tree) -> float:
    """As ``_allow_term``, with the functions that cannot be part of an interaction."""
    match tree:
        case Call("offset", (value,), ()):
            return _allow_value(value)
        case Call("i"):
            group, sloped, _ = by_level(tree)
            return _allow_value(group) * (_allow_value(sloped) if sloped else 1)
    return _allow_term(tree)


def by_level(call: Call) -> tuple[Tree, Tree | None, tuple[Tree, ...]]:
    """Of fixest's `i(group, value, ref)`: the group, any value, and the levels that get no column."""
    given = dict(zip(("group", "var", "ref"), call.arguments, strict=False)) | dict(call.keywords)
    ref = given.get("ref", Call("c", ()))
    levels = ref.arguments if isinstance(ref, Call) and ref.function == "c" else (ref,)
    repeated = len(given) < len(call.arguments) + len(call.keywords)
    if not call.arguments or repeated or given.keys() - {"group", "var", "ref"} or variables(ref):
        raise ValueError(
            'write `i(group)`, `i(group, x)` or `i(group, x, ref=2010)`; a text level is `ref="north"`'
        )
    for level in levels:
        allow(level, {})
    return given["group"], given.get("var"), levels


def _allow_term(tree: Tree) -> float:
    """Check a term, and return an upper bound on the number of terms that it expands to."""
    match tree:
        case Chain((base, power), ("^",)):
            if not isinstance(base, Chain):
                raise ValueError(
                    f"in a formula `{show(tree)}` is just `{show(base)}`.\nWrite `I({show(tree)})`."
                )
            order, count = _small_number(power), int(min(_allow_term(base), MAX_TERMS))
            terms = sum(math.comb(count, size) for size in range(1, order + 1))
            if terms <= MAX_TERMS and count**order > _MOST_PRODUCTS:
                raise ValueError(
                    f"the power in `{show(tree)}` is too high to expand.\nFor every interaction, write `a*b*c`."
                )
            return terms
        case Chain(operands, operators) if operators[0] in _OPERATORS and set(operators) <= set(_OPERATORS):
            count_so_far = _allow_term(operands[0])
            for operator, size in zip(operators, map(_allow_term, operands[1:]), strict=True):
                crossed = {"*": count_so_far * size + count_so_far + size, ":": count_so_far * size}
                count_so_far = min(crossed.get(operator, count_so_far + size), MAX_TERMS + 1)
            return count_so_far
        case Call(function, (column,), ()) if function in CATEGORICAL:
            return _allow_value(column)
        case Call(function, (column, *rest), keywords) if function in BASES:
            if len(rest) + len(keywords) != 1 or any(key not in ("df", "degree") for key, _ in keywords):
                raise ValueError(f"write `{function}(x, 4)`, with the number of columns second")
            if (size := basis_size(tree)) < BASES[function]:
                raise ValueError(f"`{function}()` makes at least {BASES[function]} columns, not {size}")
            return _allow_value(column) * size
        case Call("i" | "offset" as function):
            example = "i(year, x)" if function == "i" else "offset(log(area))"
            raise ValueError(f"`{function}()` is a control of its own, as in `y ~ treatment + {example}`")
        case Variable() | Call():
            return _allow_value(tree)
    raise ValueError(
        f"`{show(tree)}` is not a term.\nFor arithmetic or a comparison, write `I({show(tree)})`."
    )


def _allow_value(tree: Tree) -> int:
    allow(tree, {**FUNCTIONS, **WHOLE_COLUMN})
    if not variables(tree):
        raise ValueError(f"`{show(tree)}` is a constant, so it cannot be a term")
    for call in calls([tree], "lag"):
        lag_order(call)
    return 1


def as_category(term: Tree) -> Tree | None:
    """The `x` of `C(x)`; None for any other term."""
    return term.arguments[0] if isinstance(term, Call) and term.function in CATEGORICAL else None


def basis_size(call: Call) -> int:
    return _small_number(call.keywords[0][1] if call.keywords else call.arguments[1])


def lag_order(call: Call) -> int:
    return _small_number(call.arguments[1]) if len(call.arguments) > 1 else 1


def _small_number(tree: Tree) -> int:
    if isinstance(tree, Constant) and isinstance(tree.value, float) and tree.value in range(1, 51):
        return int(tree.value)
    raise ValueError(f"expected a whole number from 1 to 50, not `{show(tree)}`")


def _fixed_effects(tree: Tree) -> tuple[tuple[tuple[str, ...], ...], tuple[tuple[str, str], ...]]:
    """The columns of each effect, and the varying slopes."""
    effects: list[Tree] = []
    slopes: set[tuple[str, str]] = set()
    for effect in split(tree, "+"):
        if isinstance(effect, Call) and effect.function == INDEX:
            effect, inside = effect.arguments
            names = children(inside)
            if not names or not all(isinstance(name, Variable) and name != DOT for name in names):
                raise ValueError("varying slopes are of columns, as in `unit[year]` or `unit[year, rain]`")
            slopes |= {(variables(effect)[0], name) for name in variables(inside)}
        if effect not in (Constant(0), Constant(1)):
            effects.append(effect)
    for effect in effects:
        for part in walk(effect):
            crossing = isinstance(part, Chain) and part.operators[0] in "^:"
            if not crossing and (not isinstance(part, Variable) or part == DOT):
                raise ValueError(
                    f"a fixed effect is a column, or columns joined by `^`, not `{show(effect)}`"
                )
    return tuple(dict.fromkeys(tuple(sorted(variables(effect))) for effect in effects)), tuple(sorted(slopes))


FormulaText = Annotated[str, parsed_by(parse_formula)]


def outcome_lags(formula: Formula, *terms: Tree) -> list[Tree]:
    """The lags of the formula's outcome in these terms."""
    return [lag for lag in calls(terms, "lag") if set(variables(lag)) & set(variables(formula.outcome))]


def is_interaction(formula: Formula) -> bool:
    """Whether the treatment is written as `group:after`, the textbook two-by-two regression."""
    return len(split(formula.treatment, ":")) > 1
