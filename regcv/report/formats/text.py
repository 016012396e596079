"""A document as plain text, 80 columns wide."""

from collections.abc import Sequence
from itertools import zip_longest

from regcv.report.document import (
    Bullets,
    Code,
    Document,
    Element,
    Facts,
    Figure,
    Heading,
    Paragraph,
    Table,
)
from regcv.report.formats.layout import GAP, FittedColumns, display_width, fit_columns, wrap

WIDTH = 80


def to_text(document: Document) -> str:
    """The document without its figures, for a terminal or an email."""
    parts = ["\n".join(line.rstrip() for line in _lines(e)) for e in document.elements]
    return "\n".join([*wrap(document.title, WIDTH), "=" * WIDTH, "\n\n".join(filter(None, parts))])


def _lines(element: Element) -> list[str]:
    match element:
        case Heading(text):
            lines = wrap(text, WIDTH)
            return [*lines, "-" * max(map(display_width, lines))]
        case Paragraph(text):
            return wrap(text, WIDTH)
        case Facts(pairs):
            left = min(max((display_width(name) for name, _ in pairs), default=0), WIDTH // 2)
            layout = [(left, False), (WIDTH - left - GAP, False)]
            return [line for pair in pairs for line in _row(pair, layout)]
        case Bullets(items):
            return [line for item in items for line in _hanging("- ", item, "  ")]
        case Code(text):
            # Not wrapped: a break inside a string literal would stop it from running.
            return [f"    {line}" for line in text.splitlines()]
        case Table():
            return _table(element)
        case Figure():
            return []


def _hanging(first: str, text: str, rest: str) -> list[str]:
    return [(rest if i else first) + line for i, line in enumerate(wrap(text, WIDTH - len(first)))]


def _table(table: Table) -> list[str]:
    lines = wrap(table.caption, WIDTH) if table.caption else []
    for i, columns in enumerate(fit_columns(table.columns, WIDTH)):
        lines += [""] * (i > 0) + _columns(columns, table.rules)
    return lines + wrap(table.note, WIDTH) if table.note else lines


def _columns(columns: FittedColumns, rules: Sequence[int]) -> list[str]:
    layout = [(width, column.numeric) for column, width in columns]
    headers = [wrap(column.header, width) for column, width in columns]
    depth = max(map(len, headers))
    lines = _row(["\n" * (depth - len(header)) + "\n".join(header) for header in headers], layout)
    rule = (" " * GAP).join("-" * width for _, width in columns)
    lines.append(rule)
    for i, row in enumerate(zip(*(column.cells for column, _ in columns), strict=True)):
        lines += [rule] * (i in rules) + _row(row, layout)
    return lines


def _row(cells: Sequence[str], layout: Sequence[tuple[int, bool]]) -> list[str]:
    """Set cells side by side. ``layout`` gives each one's width, and whether it is flush right."""
    stacks = [
        [
            _pad(line, width, right)
            for line in (cell.split("\n") if right else wrap(cell, width))  # numbers keep blanks
        ]
        for cell, (width, right) in zip(cells, layout, strict=True)
    ]
    return [
        (" " * GAP).join(part or " " * width for part, (width, _) in zip(line, layout, strict=True))
        for line in zip_longest(*stacks)
    ]


def _pad(line: str, width: int, right: bool) -> str:
    blanks = " " * (width - display_width(line))
    return blanks + line if right else line + blanks
