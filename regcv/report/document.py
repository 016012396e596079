"""The elements of a summary or report, apart from how any format shows them.

Every string is plain text. Each writer in `formats` escapes it, so a user's name for a column or
a model can never become markup.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Heading:
    """The title of a section."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    """Running text. With ``lead=True`` it is the main finding, which formats set apart."""

    text: str
    lead: bool = False


@dataclass(frozen=True)
class Facts:
    """A list of (label, value) pairs, such as ("Rows", "51")."""

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Column:
    """One column of a table, already formatted.

    The cells of a numeric column end in as many blanks as it takes to line up their decimal
    points when they are set flush right.
    """

    header: str
    cells: Sequence[str]
    numeric: bool = False


@dataclass(frozen=True)
class Table:
    """A table whose first column names the rows. `regcv.report.tables` builds one from a frame.

    ``note`` is printed under the table. ``rules`` holds the positions of the rows that have a
    horizontal line above them. ``centred`` asks LaTeX to centre the numeric columns, as journals
    do in a regression table.
    """

    columns: Sequence[Column]
    caption: str = ""
    note: str = ""
    rules: Sequence[int] = ()
    centred: bool = False


@dataclass(frozen=True)
class Bullets:
    """An unordered list."""

    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    """Python source, whose line breaks and indentation are kept."""

    text: str


@dataclass(frozen=True)
class Figure:
    """A plot. ``draw`` is called with an empty Axes, and only by the formats that show plots."""

    draw: Callable[[Axes], object]
    caption: str


Element = Heading | Paragraph | Facts | Table | Bullets | Code | Figure


@dataclass(frozen=True)
class Document:
    """A title and the elements under it, in reading order."""

    title: str
    elements: Sequence[Element]
