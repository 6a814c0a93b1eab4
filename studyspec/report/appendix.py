"""The methods appendix: those sections of the manual that describe what ran.

A section offers itself with a comment under its heading, such as ``<!-- appendix: strategy=did estimator=hazard -->``.
It is quoted for an analysis that has one of the listed values of every key, as far as the next heading or
``<!-- end -->``. Its examples and its tables of keys are left out. The works that it cites are in `references.md`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from studyspec.report.blocks import Citation, Context
from studyspec.report.content import Content
from studyspec.report.latex import fitted, latex

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

_PACKAGE = Path(__file__).parents[1]
MANUAL = _PACKAGE / "manual" if (_PACKAGE / "manual").is_dir() else _PACKAGE.parent / "docs"
"""A wheel carries the pages, and a clone has them beside the package."""
_SECTION = re.compile(
    r"^#+ (.+)\n+((?:<!-- appendix: .+ -->\n)+)((?s:.*?))(?=^#+ |^<!-- end -->|\Z)", re.MULTILINE
)
_EXAMPLES = re.compile(r"^```(?:yaml|python|sh)\n(?s:.*?)^```\n|^\| Key\b.*\n(?:\|.*\n)+", re.MULTILINE)
_WORK = re.compile(r"^- (.+?) \((\d{4})\)\. (.+?[.?])(?: (.+)\.)?$", re.MULTILINE)
_ORDER = (
    "strategy",
    "estimator",
    "controls",
    "procedure",
    "learner",
    "correction",
    "variance",
    "entry",
    "rule",
)
"""Sections stand by the last of their keys in this list."""


@dataclass(frozen=True)
class Excerpt:
    title: str
    text: str
    """Both are Markdown, with equations between dollar signs."""
    wanted_by: tuple[Mapping[str, set[str]], ...]

    @property
    def rank(self) -> int:
        return max(map(_ORDER.index, self.wanted_by[0]))

    @cached_property
    def citations(self) -> list[Citation]:
        text = " ".join(self.text.split())
        return [work for work in bibliography() if re.search(cited_as(work), text)]


@cache
def bibliography() -> list[Citation]:
    return [
        Citation(authors, int(year), title.removesuffix("."), venue.replace("*", ""))
        for authors, year, title, venue in _WORK.findall((MANUAL / "references.md").read_text("utf-8"))
    ]


def cited_as(work: Citation) -> str:
    """A pattern for `Lin 2013` and `Lin's (2013)`. Four authors or more may also be the first `et al.`."""
    first, *others = re.split(", | and ", work.authors)
    names = [work.authors, f"{first} et al."] if len(others) >= 3 else [work.authors]
    return rf"\b(?:{'|'.join(map(re.escape, names))})(?:'s)? \(?{work.year}"


@cache
def excerpts() -> tuple[Excerpt, ...]:
    found = []
    for page in sorted(MANUAL.glob("*.md")):
        whole = _EXAMPLES.sub("", page.read_text("utf-8"))
        topic = whole.partition("\n")[0].removeprefix("# ")
        for title, comments, text in _SECTION.findall(whole):
            terms = ([term.split("=") for term in line.split()[2:-1]] for line in comments.splitlines())
            wanted_by = tuple({key: set(values.split(",")) for key, values in line} for line in terms)
            found.append(Excerpt(title if topic.startswith(title) else f"{topic}: {title}", text, wanted_by))
    return tuple(found)


def _facts(content: Content, name: str) -> dict[str, set[str | None]]:
    result = content.results.analyses[name]
    return {
        "strategy": {result.strategy},
        "estimator": {result.estimator},
        **{
            key: {getattr(result.diagnostics.get("cross_fitting"), key, None)}
            for key in ("procedure", "learner")
        },
        "controls": {"some" if Context(content, name).has_covariates else "none"},
        "correction": {getattr(result.diagnostics.get("correction"), "method", None)},
        "variance": {result.method.name.replace(" ", "-")},
        "entry": {*result.diagnostics, *result.entries},
        "rule": {each.rule for each in result.adjustments},
    }


def appendix(content: Content) -> list[tuple[Excerpt, list[str]]]:
    """Each section that is needed, with the analyses that need it. Of one rank, the first analysis's come first."""
    facts = {name: _facts(content, name) for name in content.results.analyses}
    needed = []
    for excerpt in excerpts():
        if names := [
            name
            for name, own in facts.items()
            if any(all(own[key] & values for key, values in terms.items()) for terms in excerpt.wanted_by)
        ]:
            needed.append((excerpt, names))
    return sorted(needed, key=lambda each: (each[0].rank, list(facts).index(each[1][0])))


def _tree(text: str) -> "SyntaxTreeNode":
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode
    from mdit_py_plugins.dollarmath import dollarmath_plugin

    parser = (
        MarkdownIt("commonmark", {"html": False}).enable("table").use(dollarmath_plugin, allow_space=False)
    )
    return SyntaxTreeNode(parser.parse(text))


@cache
def as_html(text: str) -> Markup:
    """With equations as MathML. Links become their text, since the report stands alone."""
    return Markup(_html(_tree(text)))


def _html(node: "SyntaxTreeNode") -> str:
    from latex2mathml.converter import convert

    inner = "".join(map(_html, node.children))
    match node.type:
        case "text":
            return escape(node.content)
        case "softbreak":
            return " "
        case "code_inline":
            return f"<code>{escape(node.content)}</code>"
        case "math_inline" | "math_block":
            formula = convert(node.content, display=node.type.removeprefix("math_"), xmlns="")
            return formula if node.type == "math_inline" else f'<div class="scroll">{formula}</div>'
        case "root" | "inline" | "link":
            return inner
    element = inner if node.hidden else f"<{node.tag}>{inner}</{node.tag}>"
    return f'<div class="table scroll">{element}</div>' if node.type == "table" else element


def as_latex(text: str) -> str:
    return _latex(_tree(text))


def _latex(node: "SyntaxTreeNode") -> str:
    parts = [_latex(child) for child in node.children]
    inner = "".join(parts)
    match node.type:
        case "text":
            return " ".join(map(latex, node.content.split(" ")))
        case "softbreak":
            return " "
        case "code_inline":
            code = latex(node.content).replace(r"\_", r"\_\allowbreak{}")
            return rf"\texttt{{{code}}}"
        case "math_inline":
            return f"${node.content}$"
        case "math_block":
            return "\\[ " + fitted(rf"$\displaystyle {node.content.strip()}$") + " \\]\n"
        case "strong" | "em":
            return rf"\{'textbf' if node.type == 'strong' else 'emph'}{{{inner}}}"
        case "paragraph":
            return inner if node.hidden else f"{inner}\n\n"
        case "list_item":
            return f"\\item {inner}\n"
        case "bullet_list" | "ordered_list":
            kind = "itemize" if node.type == "bullet_list" else "enumerate"
            return f"\\begin{{{kind}}}\n{inner}\\end{{{kind}}}\n"
        case "tr":
            return " & ".join(parts) + " \\\\\n"
        case "table":
            return _table(node, parts)
    return inner


def _table(node: "SyntaxTreeNode", parts: list[str]) -> str:
    """Each column's share of the line follows the root of its longest cell."""
    rows = [row.children for group in node.children for row in group.children]
    sizes = [max(len(_latex(cell)) for cell in column) ** 0.5 for column in zip(*rows, strict=True)]
    columns = "".join(
        rf">{{\raggedright\arraybackslash}}p{{\dimexpr{size / sum(sizes) - 5e-4:.3f}\linewidth-2\tabcolsep}}"
        for size in sizes
    )
    body = "\\midrule\n".join(parts)
    return (
        f"{{\\small\\begin{{longtable}}{{{columns}}}\n\\toprule\n{body}\\bottomrule\n\\end{{longtable}}}}\n"
    )
