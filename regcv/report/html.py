"""A document as HTML: a page that stands alone, or a fragment for a notebook."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from importlib.resources import files

from regcv.report.document import (
    Block,
    Bullets,
    Code,
    Document,
    Facts,
    Figure,
    Heading,
    Paragraph,
    Tabular,
)
from regcv.report.grid import Column, grid, padding, panels
from regcv.report.images import image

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
    """One file that needs no other, and no network."""
    return _PAGE.format(
        title=escape(document.title),
        style=_style("blocks.css") + _style("page.css"),
        body="\n".join(_block(block, "h2") for block in document.blocks),
    )


def to_html_fragment(document: Document) -> str:
    """The document without its figures, in the colours of the notebook around it."""
    blocks = [block for block in document.blocks if not isinstance(block, Figure)]
    return _FRAGMENT.format(
        title=escape(document.title),
        style=_style("blocks.css"),
        body="\n".join(_block(block, "h4") for block in blocks),
    )


def _style(name: str) -> str:
    return files("regcv.report").joinpath(name).read_text(encoding="utf-8")


def _block(block: Block, heading: str) -> str:
    match block:
        case Heading(text):
            return _text(heading, text)
        case Paragraph(text, lead):
            return _text("p", text, ' class="finding"' * lead)
        case Facts(pairs):
            return _nest("dl", (_text("dt", name) + _text("dd", value) for name, value in pairs))
        case Bullets(items):
            return _nest("ul", (_text("li", item) for item in items))
        case Code(text):
            return f"<pre>{_text('code', text)}</pre>"
        case Tabular():
            return _table(block)
        case Figure(_, caption):
            source = "data:image/svg+xml;base64," + b64encode(image(block, "svg")).decode()
            picture = f'<img alt="{escape(caption)}" src="{source}">'
            return _nest("figure", [picture, _text("figcaption", caption)])


def _table(table: Tabular) -> str:
    cells = grid(table)
    parts = [_text("figcaption", table.caption)] if table.caption else []
    for panel in panels(cells.columns, _TABLE_WIDTH):
        parts.append(_nest("div", [_panel([column for column, _ in panel])], ' class="wide"'))
    if cells.note:
        parts.append(_text("p", cells.note, ' class="omitted"'))
    brief = len(cells.columns[0].cells) <= 15  # worth keeping on one printed page
    return _nest("figure", parts, ' class="tabular brief"' if brief else ' class="tabular"')


def _panel(columns: list[Column]) -> str:
    header = _nest("tr", (_text("th", c.header, _class(c)) for c in columns))
    rows = zip(*map(_cells, columns), strict=True)
    body = _nest("tbody", (f"<tr>{''.join(row)}</tr>" for row in rows))
    return _nest("table", [_nest("thead", [header]), body])


def _cells(column: Column) -> list[str]:
    texts = map(_digit_blanks, column.cells) if column.numeric else column.cells
    attributes = _class(column)
    return [_text("td", text, attributes) for text in texts]


def _class(column: Column) -> str:
    if column.numeric:
        return ' class="number"'
    return ' class="prose"' if any(len(cell) > 24 for cell in column.cells) else ""


def _digit_blanks(cell: str) -> str:
    """Pad with blanks as wide as the point and the digits they stand for."""
    digits, missing = padding(cell)
    return digits + missing.replace("0", "\N{FIGURE SPACE}").replace(".", "\N{PUNCTUATION SPACE}")


def _text(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{escape(text)}</{tag}>"


def _nest(tag: str, children: Iterable[str], attributes: str = "") -> str:
    return "\n".join([f"<{tag}{attributes}>", *children, f"</{tag}>"])
