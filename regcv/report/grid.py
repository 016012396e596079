"""A table as columns of strings, which every format lays out in its own way."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from regcv.report.digits import number, numbers
from regcv.report.document import Tabular

GAP = 2  # characters between columns
_NARROWEST_TEXT = 24
_LONGEST_CELL = 600  # characters; a row cannot run over the end of a page


@dataclass(frozen=True)
class Column:
    """A header and its cells. Numeric cells end in the blanks that line up their points."""

    header: str
    cells: Sequence[str]
    numeric: bool


@dataclass(frozen=True)
class Grid:
    """The columns of a table, index first, and a sentence on the rows left out, if any."""

    columns: Sequence[Column]
    note: str


Panel = list[tuple[Column, int]]  # columns that fit side by side, each with its width


def grid(table: Tabular) -> Grid:
    """Format the rows of ``table`` that are shown."""
    frame = table.frame.iloc[: table.max_rows]
    columns = [_index_column(frame.index)]
    columns += [_column(label(name), list(values)) for name, values in frame.items()]
    hidden = len(table.frame) - len(frame)
    note = f"{hidden:,} more {'row' if hidden == 1 else 'rows'} not shown." if hidden else ""
    return Grid(columns, note)


def label(value: object) -> str:
    """A name, level or date as text. Whole numbers take no separators: they may be years."""
    if isinstance(value, tuple):
        return ", ".join(label(part) for part in value if part is not None)
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _index_column(index: pd.Index) -> Column:
    header = label(tuple(index.names))
    if index.dtype.kind == "f" and any(len(str(x)) > 10 for x in index):  # computed, as penalties
        return _column(header, list(index))
    return Column(header, [_clip(label(value)) for value in index], numeric=False)


def _column(header: str, values: list[Any]) -> Column:
    present = {i: x for i, x in enumerate(values) if pd.isna(x) is not True}
    shown = list(present.values())
    if all(map(_is_number, shown)):
        whole = all(isinstance(x, Integral) for x in shown)
        texts = [number(x) for x in shown] if whole else numbers(shown)
    else:
        texts = [_cell(x) for x in shown]
    by_row = dict(zip(present, texts, strict=True))
    cells = [by_row.get(i, "") for i in range(len(values))]
    # Strings from number() and pvalue() line up as numbers do.
    numeric = all(re.fullmatch(r"(< )?[-+]?(\d[\d,.]*(e[-+]\d+)?%?|inf)|", c) for c in cells)
    return Column(header, _align_points(cells) if numeric else cells, numeric)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return number(value) if _is_number(value) else _clip(label(value))


def clipped(text: str, most: int, grace: int = 0) -> str:
    """The first `most` characters and a count of the rest, if that is more than `grace`."""
    hidden = len(text) - most
    return f"{text[:most]} … ({hidden:,} more characters)" if hidden > grace else text


def _clip(text: str) -> str:
    return clipped(text, _LONGEST_CELL, grace=30)


def _align_points(cells: list[str]) -> list[str]:
    tails = [len(cell) - cell.index(".") if "." in cell else 0 for cell in cells]
    longest = max(tails, default=0)
    return [cell and cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]


def padding(cell: str) -> tuple[str, str]:
    """A numeric cell's digits, and the point and zeros that its trailing blanks stand for."""
    digits = cell.rstrip()
    missing = "0" * (len(cell) - len(digits))
    return digits, "." + missing[1:] if missing and "." not in digits else missing


def display_width(text: str) -> int:
    """Terminal columns that one line takes: two for a CJK character, none for an accent."""
    return sum(
        2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text
    )


def wrap(text: str, width: int) -> list[str]:
    """Lines of at most ``width`` columns, keeping the line breaks that ``text`` has."""
    lines = []
    for line in text.splitlines():
        for room in range(max(width, 1), 0, -1):  # textwrap counts characters, not columns
            pieces = textwrap.wrap(line, room, break_on_hyphens=False) or [""]
            if max(map(display_width, pieces)) <= width:
                break
        lines += pieces
    return lines or [""]


def panels(columns: Sequence[Column], width: int) -> list[Panel]:
    """Fit columns into ``width`` characters.

    Headers wrap first, then long text. What is still too wide continues in further
    panels, each of which repeats the index.
    """
    widths = [_widest([c.header, *c.cells]) for c in columns]
    tight = [_widest([*c.header.split(), *c.cells]) for c in columns]
    least = [
        max(_widest(c.cells) if c.numeric else 0, min(w, _NARROWEST_TEXT))
        for c, w in zip(columns, tight, strict=True)
    ]
    groups: list[list[int]] = [[0]]
    for j in range(1, len(columns)):
        if len(groups[-1]) > 1 and sum(least[k] + GAP for k in groups[-1]) + least[j] > width:
            groups.append([0])
        groups[-1].append(j)

    fitted = []
    for group in groups:
        given = {j: widths[j] for j in group}
        for floor in (tight, least):
            while sum(given.values()) + GAP * (len(group) - 1) > width:
                slack, j = max((given[j] - floor[j], j) for j in group)
                if slack <= 0:
                    break
                given[j] -= 1
        fitted.append([(columns[j], given[j]) for j in group])
    return fitted


def _widest(texts: Sequence[str]) -> int:
    return max((display_width(line) for text in texts for line in text.splitlines()), default=0)
