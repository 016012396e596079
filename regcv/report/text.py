"""A document as plain text, 80 columns wide."""

from collections.abc import Sequence
from itertools import zip_longest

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
from regcv.report.grid import GAP, Panel, display_width, grid, panels, wrap

WIDTH = 80


def to_text(document: Document) -> str:
    """The document without its figures, for a terminal or an email."""
    parts = [[*wrap(document.title, WIDTH), "=" * WIDTH], *map(_lines, document.blocks)]
    return "\n\n".join("\n".join(line.rstrip() for line in part) for part in parts if part)


def _lines(block: Block) -> list[str]:
    match block:
        case Heading(text):
            lines = wrap(text, WIDTH)
            return [*lines, "-" * max(map(display_width, lines))]
        case Paragraph(text, lead=True):
            return _hanging("| ", text, "| ")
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
        case Tabular():
            return _table(block)
        case Figure():
            return []


def _hanging(first: str, text: str, rest: str) -> list[str]:
    return [(rest if i else first) + line for i, line in enumerate(wrap(text, WIDTH - len(first)))]


def _table(table: Tabular) -> list[str]:
    cells = grid(table)
    lines = wrap(table.caption, WIDTH) if table.caption else []
    for i, panel in enumerate(panels(cells.columns, WIDTH)):
        lines += [""] * (i > 0) + _panel(panel)
    return [*lines, cells.note] if cells.note else lines


def _panel(panel: Panel) -> list[str]:
    layout = [(width, column.numeric) for column, width in panel]
    headers = [wrap(column.header, width) for column, width in panel]
    depth = max(map(len, headers))
    lines = _row(["\n" * (depth - len(header)) + "\n".join(header) for header in headers], layout)
    lines.append((" " * GAP).join("-" * width for _, width in panel))
    for row in zip(*(column.cells for column, _ in panel), strict=True):
        lines += _row(row, layout)
    return lines


def _row(cells: Sequence[str], layout: Sequence[tuple[int, bool]]) -> list[str]:
    """Cells side by side, each in its (width, flush right) of ``layout``."""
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
