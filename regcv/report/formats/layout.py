"""Break lines and fit tables into a given width, without breaking a name across lines."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from regcv.report.document import Column

GAP = 2  # characters between columns
_LONGEST_UNWRAPPED = 40  # characters; a shorter cell may be a name with spaces in it

# A word, with any brackets that follow it directly, as in ``I(x ** 2)`` or ``C(g)[T.New York]``.
# Brackets that follow a space belong to the prose, and a line may break inside them.
_BRACKETS = r"[(\[](?:[^()\[\]]|[(\[](?:[^()\[\]]|[(\[][^()\[\]]*[)\]])*[)\]])*[)\]]"
_P_VALUE = r"\bp [=<] (?=\d)"  # which is also kept on one line
_WORD = re.compile(rf" *(?:{_P_VALUE}|(?<=[\w)\]]){_BRACKETS}|[^ ])+")

FittedColumns = list[tuple[Column, int]]  # columns that fit side by side, each with its width


def display_width(text: str) -> int:
    """The terminal columns that a line takes: two for a CJK character, none for an accent."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text
    )


def wrap(text: str, width: int) -> list[str]:
    """Break ``text`` into lines of at most ``width`` columns, keeping its own line breaks."""
    lines = []
    for paragraph in text.expandtabs(4).splitlines():
        line = ""
        for word in unbreakable(paragraph, width):
            if line and display_width(line + word) > width:
                lines.append(line)
                line, word = "", word.lstrip()
            line += word
        lines.append(line)
    return lines or [""]


def unbreakable(line: str, width: int) -> Iterator[str]:
    """Split a line where it may break. Each piece starts with the spaces that precede it.

    Only a word wider than ``width`` is split further: at its inner spaces, then after the
    operators of a formula, and as a last resort anywhere.
    """

    def split(word: str, patterns: Sequence[str]) -> Iterator[str]:
        if not patterns or display_width(word.lstrip()) <= width:
            yield word
        else:
            for part in re.findall(patterns[0], word):
                yield from split(part, patterns[1:])

    for word in _WORD.findall(line):
        yield from split(word, [r" *[^ ]+", r"[^+~*:,]+[+~*:,]*|[+~*:,]+", r" *."])


def fit_columns(columns: Sequence[Column], width: int) -> list[FittedColumns]:
    """Fit a table into ``width`` characters.

    Headers are wrapped first, and then long text. Columns that still do not fit continue in
    further parts, each of which repeats the first column.
    """
    full = [_widest([c.header, *c.cells]) for c in columns]
    wrapped_header = [_widest([*_words(c.header, width), *c.cells]) for c in columns]
    least = [_least_width(column, width) for column in columns]
    parts: list[list[int]] = [[0]]
    for j in range(1, len(columns)):
        if len(parts[-1]) > 1 and sum(least[k] + GAP for k in parts[-1]) + least[j] > width:
            parts.append([0])
        parts[-1].append(j)

    # A name too long to stand beside even one other column has to be broken after all.
    last_resort = [w if c.numeric else min(w, 20) for c, w in zip(columns, least, strict=True)]
    fitted = []
    for part in parts:
        given = {j: full[j] for j in part}
        for floor in (wrapped_header, least, last_resort):
            while sum(given.values()) + GAP * (len(part) - 1) > width:
                slack, j = max((given[j] - floor[j], j) for j in part)
                if slack <= 0:
                    break
                given[j] -= 1
        fitted.append([(columns[j], given[j]) for j in part])
    return fitted


def _least_width(column: Column, width: int) -> int:
    """The narrowest that a column can be without breaking a name or a number."""
    pieces = _words(column.header, width)
    for cell in column.cells:
        whole = column.numeric or len(cell) <= _LONGEST_UNWRAPPED
        pieces += [cell] if whole else [" " * 24, *_words(cell, width)]
    return _widest(pieces)


def _words(text: str, width: int) -> list[str]:
    return [
        word.strip() for line in text.splitlines() for word in unbreakable(line, width // 2 + 20)
    ]


def _widest(texts: Sequence[str]) -> int:
    return max((display_width(line) for text in texts for line in text.splitlines()), default=0)
