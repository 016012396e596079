"""What a report says, apart from how any format shows it.

Every string is plain text. The renderers escape it, so no block can carry markup.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Heading:
    """The start of a section."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    """Running text. The ``lead`` paragraph is the finding, and is set apart."""

    text: str
    lead: bool = False


@dataclass(frozen=True)
class Facts:
    """Lines of a label and its value."""

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True, eq=False)
class Tabular:
    """The first ``max_rows`` rows of a frame, with its index as the first column."""

    frame: pd.DataFrame
    caption: str = ""
    max_rows: int | None = 30


@dataclass(frozen=True)
class Bullets:
    """An unordered list."""

    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    """Source code, with its line breaks and indentation."""

    text: str


@dataclass(frozen=True)
class Figure:
    """A plot. ``draw`` is called only by the formats that show it."""

    draw: Callable[[Axes], object]
    caption: str


Block = Heading | Paragraph | Facts | Tabular | Bullets | Code | Figure


@dataclass(frozen=True)
class Document:
    """A title and the blocks under it, in reading order."""

    title: str
    blocks: Sequence[Block]
