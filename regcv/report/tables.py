"""Format a DataFrame as a `Table`, which every writer can then lay out."""

import re
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from regcv.report.digits import number, numbers
from regcv.report.document import Column, Table
from regcv.report.phrases import clipped, label

_LONGEST_CELL = 600  # characters; LaTeX cannot continue a row on the next page
_NUMBER = re.compile(r"(< )?[-+]?(\d[\d,.]*(e[-+]\d+)?%?|inf)|omitted|")


def from_frame(frame: pd.DataFrame, caption: str = "", max_rows: int | None = 30) -> Table:
    """The first ``max_rows`` rows of ``frame``, with its index as the first column.

    Missing values are left blank, and a note counts the rows that are not shown.
    """
    shown = frame.iloc[:max_rows]
    names = [clipped(label(name), _LONGEST_CELL) for name in shown.index]
    columns = [Column(label(tuple(shown.index.names)), names)]
    columns += [_column(label(name), list(values)) for name, values in shown.items()]
    hidden = len(frame) - len(shown)
    note = f"{hidden:,} more {'row' if hidden == 1 else 'rows'} not shown." if hidden else ""
    return Table(columns, caption, note)


def aligned(cells: Sequence[str]) -> list[str]:
    """Pad numbers with trailing blanks so that their decimal points line up when flush right."""
    tails = [len(found[0]) if (found := re.search(r"\..*|\)$", cell)) else 0 for cell in cells]
    longest = max(tails, default=0)
    return [
        cell + " " * (longest - tail) if re.search(r"\d", cell) else cell
        for cell, tail in zip(cells, tails, strict=True)
    ]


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
    # A caller may have formatted the numbers already, as with p-values and percentages.
    numeric = all(map(_NUMBER.fullmatch, cells))
    return Column(header, aligned(cells) if numeric else cells, numeric)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return number(value) if _is_number(value) else clipped(label(value), _LONGEST_CELL)
