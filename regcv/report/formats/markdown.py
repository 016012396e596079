"""A document as CommonMark with pipe tables."""

import re
from collections.abc import Iterator, Sequence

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
from regcv.report.formats.layout import display_width

# What CommonMark, GitHub, MyST or pandoc would read as markup, or would turn into a curly
# quote, a dash, an ellipsis or an emoji.
_MARKUP = re.compile(
    r"""[\\`*_\[\]<>|$~^&#{}@"'] | ([-,])(?=\1) | (?<=-)- | \.(?=\.) | :(?=\w+:) | ^[-+=:%]""",
    re.VERBOSE,
)


def to_markdown(document: Document, images: Sequence[str]) -> str:
    """The document, with its figures linked to the files named in ``images``."""
    names = iter(images)
    parts = [f"# {_escape(document.title)}", *(_element(b, names) for b in document.elements)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _element(element: Element, images: Iterator[str]) -> str:
    match element:
        case Heading(text):
            return f"## {_escape(text)}"
        case Paragraph(text, lead):
            return f"> **{_escape(text)}**" if lead else _escape(text)
        case Facts(pairs):
            # The marker differs from that of Bullets, so that adjacent lists do not merge.
            return "\n".join(f"* **{_escape(name)}:** {_escape(value)}" for name, value in pairs)
        case Bullets(items):
            return "\n".join(f"- {_escape(item)}" for item in items)
        case Code(text):
            fence = "``" + max(re.findall("`+", text), default="`")
            return f"{fence}python\n{text}\n{fence}"
        case Table():
            rows = zip(*map(_column, element.columns), strict=True)
            body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
            caption = element.caption and f"**{_escape(element.caption)}**"
            return "\n\n".join(filter(None, [caption, body, _escape(element.note)]))
        case Figure(_, caption):
            return f"![{_escape(caption)}]({next(images)})\n\n{_escape(caption)}"


def _column(column: Column) -> list[str]:
    """A column's header, rule and cells, padded so that the source reads as a table too."""
    blanks = [cell[len(cell.rstrip()) :] if column.numeric else "" for cell in column.cells]
    cells = [_escape_cell(cell) + b for cell, b in zip(column.cells, blanks, strict=True)]
    texts = [_escape(column.header), *cells]
    width = max(3, *map(display_width, texts))
    blanks = [" " * (width - display_width(text)) for text in texts]
    header, *body = (b + t if column.numeric else t + b for t, b in zip(texts, blanks, strict=True))
    dashes = "-" * (width - 1)
    return [header, f"{dashes}:" if column.numeric else f":{dashes}", *body]


def _escape_cell(cell: str) -> str:
    return cell.strip() if re.fullmatch(r"-?[\d,.]+ *", cell) else _escape(cell)


def _escape(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", text.strip())
    text = re.sub(r"^(\d+)([.)])(?=\s|$)", r"\1\\\2", text)  # "1. " would open a list
    return "<br>".join(text.splitlines())
