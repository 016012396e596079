"""A document as HTML: a page that stands alone, or a fragment for a notebook."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import replace
from html import escape
from importlib.resources import files
from itertools import count

from regcv.report.document import (
    Bullets,
    Code,
    Column,
    Document,
    Element,
    Facts,
    Figure,
    Heading,
    Paragraph,
    Table,
)
from regcv.report.formats.images import image
from regcv.report.formats.layout import fit_columns

_TABLE_WIDTH = 84  # characters across a printed page, where nothing can scroll

_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<main class="regcv">
<h1>{title}</h1>
{body}
</main>
</body>
</html>
"""

# The classes stop MathJax, old and new, from typesetting a name such as $x$.
_FRAGMENT = """\
<div class="regcv tex2jax_ignore mathjax_ignore">
<style>
{style}</style>
<h3>{title}</h3>
{body}
</div>
"""


def to_html_page(document: Document) -> str:
    """The document as one page, with its styles and figures inside it."""
    return _PAGE.format(
        title=escape(document.title),
        style=_style("elements.css") + _style("page.css"),
        body="\n".join(_element(element, "h2") for element in document.elements),
    )


def to_html_fragment(document: Document) -> str:
    """The document without its figures, in the colours of the notebook around it."""
    elements = [element for element in document.elements if not isinstance(element, Figure)]
    return _FRAGMENT.format(
        title=escape(document.title),
        style=_style("elements.css"),
        body="\n".join(_element(element, "h4") for element in elements),
    )


def _style(name: str) -> str:
    return files("regcv.report.formats").joinpath(name).read_text(encoding="utf-8")


def _element(element: Element, heading: str) -> str:
    match element:
        case Heading(text):
            return _text(heading, text)
        case Paragraph(text, lead):
            return _text("p", text, ' class="finding"' * lead)
        case Facts(pairs):
            return _nest("dl", (_text("dt", name) + _text("dd", value) for name, value in pairs))
        case Bullets(items):
            return _nest("ul", (_text("li", item) for item in items)) if items else ""
        case Code(text):
            return f"<pre>{_text('code', text)}</pre>"
        case Table():
            return _table(element)
        case Figure(_, caption):
            source = "data:image/svg+xml;base64," + b64encode(image(element, "svg")).decode()
            picture = f'<img alt="{escape(caption)}" src="{source}">'
            return _nest("figure", [picture, _text("figcaption", caption)])


def _table(table: Table) -> str:
    parts = [_text("figcaption", table.caption)] if table.caption else []
    for fitted in fit_columns(table.columns, _TABLE_WIDTH):
        columns = [column for column, _ in fitted]
        if table.centred:  # centred cells need no padding
            columns = [replace(c, cells=[cell.strip() for cell in c.cells]) for c in columns]
        parts.append(_nest("div", [_columns(columns, table.rules)], ' class="wide"'))
    if table.note:
        parts.append(_text("p", table.note, ' class="note"'))
    brief = len(table.columns[0].cells) <= 15  # worth keeping on one printed page
    classes = "tabular" + " brief" * brief + " centred" * table.centred
    return _nest("figure", parts, f' class="{classes}"')


def _columns(columns: list[Column], rules: Sequence[int]) -> str:
    header = _nest("tr", (_text("th", c.header, _class(c)) for c in columns))
    rows = zip(*map(_cells, columns), strict=True)
    openings = ('<tr class="ruled">' if i in rules else "<tr>" for i in count())
    body = _nest(
        "tbody", (f"{tr}{''.join(row)}</tr>" for tr, row in zip(openings, rows, strict=False))
    )
    return _nest("table", [_nest("thead", [header]), body])


def _cells(column: Column) -> list[str]:
    texts = map(_digit_blanks, column.cells) if column.numeric else column.cells
    attributes = _class(column)
    return [_text("td", text, attributes) for text in texts]


def _class(column: Column) -> str:
    if column.numeric:
        return ' class="number"'
    return ' class="prose"' if any(len(cell) > 40 for cell in column.cells) else ""


def _digit_blanks(cell: str) -> str:
    """Replace trailing blanks by spaces as wide as the point and digits that they stand for."""
    digits = cell.rstrip()
    blanks = "\N{FIGURE SPACE}" * (len(cell) - len(digits))
    return digits + (
        "\N{PUNCTUATION SPACE}" + blanks[1:] if blanks and "." not in digits else blanks
    )


def _text(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{escape(text)}</{tag}>"


def _nest(tag: str, children: Iterable[str], attributes: str = "") -> str:
    return "\n".join([f"<{tag}{attributes}>", *children, f"</{tag}>"])
