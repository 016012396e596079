r"""A document as a LaTeX fragment for ``\input``.

It needs booktabs and graphicx alone, and changes nothing outside its own group. Nothing
floats, so the blocks keep their order. A wide table continues in further panels and a long
one in further pieces, between which a page may end.
"""

from collections.abc import Iterator, Sequence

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
from regcv.report.grid import Column, Panel, display_width, grid, padding, panels, wrap
from regcv.report.latex_text import CHARACTER_MACRO, escape

_TABLE_WIDTH = 78  # characters of small type across a page
_TABLE_LINES = 36  # lines of a table that surely fit on a page

_OPENING = rf"""% Needs \usepackage{{booktabs,graphicx}}. Load lmodern too, for sharper type.
% To print scripts that pdflatex lacks, use LuaLaTeX and \newcommand{{\regcvchar}}[2]{{#1}}.
\begingroup
\ifdefined\Umathcode\else\def\encodingdefault{{T1}}\normalfont\fi
\setlength{{\parindent}}{{0pt}}\setlength{{\parskip}}{{0.6em}}\setlength{{\emergencystretch}}{{3em}}
{CHARACTER_MACRO}
\def\regcvfit#1{{\resizebox{{\ifdim\width>\linewidth\linewidth\else\width\fi}}{{!}}{{#1}}}}"""


def to_latex(document: Document, images: Sequence[str]) -> str:
    """The document, with its figures read from the files named in ``images``."""
    names = iter(images)
    title = rf"\section*{{\raggedright {escape(document.title)}}}"
    parts = [_OPENING, title, *(_block(block, names) for block in document.blocks), r"\endgroup"]
    return "\n\n".join(filter(None, parts)) + "\n"


def _block(block: Block, images: Iterator[str]) -> str:
    match block:
        case Heading(text):
            return rf"\subsection*{{\raggedright {escape(text)}}}"
        case Paragraph(text, lead):
            return rf"{{\bfseries {escape(text)}\par}}" if lead else escape(text)
        case Facts(pairs):
            return _facts(pairs) if pairs else ""
        case Bullets(items):
            lines = [rf"\item {escape(item)}" for item in items]
            return _environment("itemize", r"\raggedright", lines) if lines else ""
        case Code(text):
            lines = [rf"\hangindent=2em\mbox{{}}{escape(line)}\par" for line in text.splitlines()]
            return _environment("flushleft", r"\small\ttfamily\setlength{\parskip}{0pt}", lines)
        case Tabular():
            return _table(block)
        case Figure(_, caption):
            picture = rf"\includegraphics[width=0.75\linewidth]{{{next(images)}}}\par"
            lines = [picture, rf"\small {escape(caption)}"]
            return _environment("minipage", r"{\linewidth}\centering", lines) + r"\medskip"


def _environment(name: str, opening: str, lines: Sequence[str]) -> str:
    return "\n".join([rf"\begin{{{name}}}{opening}", *lines, rf"\end{{{name}}}"])


def _facts(pairs: Sequence[tuple[str, str]]) -> str:
    """A list, not a table: a formula of a thousand terms must run over the page."""
    width = min(0.5 * max(display_width(name) for name, _ in pairs) + 1, 14)
    layout = (
        rf"{{}}{{\labelwidth={width}em \labelsep=1em \leftmargin={width + 1}em"
        r" \itemsep=0pt \parsep=0pt \topsep=0pt \def\makelabel#1{#1\hfil}}\raggedright"
    )
    return _environment(
        "list", layout, [rf"\item[\emph{{{escape(name)}}}] {escape(text)}" for name, text in pairs]
    )


def _table(table: Tabular) -> str:
    cells = grid(table)
    pieces = [piece for panel in panels(cells.columns, _TABLE_WIDTH) for piece in _tabulars(panel)]
    if table.caption:
        pieces[0] = rf"\textbf{{{escape(table.caption)}}}\par\smallskip" + "\n" + pieces[0]
    if cells.note:
        pieces[-1] += rf"\par\smallskip\emph{{{cells.note}}}"
    opening = r"{\linewidth}\small\raggedright"
    return "\n\n".join(_environment("minipage", opening, [piece]) + r"\medskip" for piece in pieces)


def _tabulars(panel: Panel) -> Iterator[str]:
    alignment = "".join("r" if column.numeric else "l" for column, _ in panel)
    header = " & ".join(_header(column, width) for column, width in panel) + r" \\"
    pieces: list[list[str]] = [[]]
    used = 0
    for i in range(len(panel[0][0].cells)):
        height = max(len(wrap(column.cells[i], width)) for column, width in panel)
        if used and used + height > _TABLE_LINES:
            pieces.append([])
            used = 0
        used += height
        row = (_number(c.cells[i]) if c.numeric else _text(c.cells[i], w) for c, w in panel)
        pieces[-1].append(" & ".join(row) + r" \\")
    for rows in pieces:
        lines = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        yield r"\regcvfit{" + _environment("tabular", f"{{{alignment}}}", lines) + "}"


def _header(column: Column, width: int) -> str:
    return _stack(wrap(column.header, width), "b", "r" if column.numeric else "l")


def _text(cell: str, width: int) -> str:
    return _stack(wrap(cell, width), "t", "l")


def _stack(lines: list[str], anchor: str, side: str) -> str:
    body = r" \\ ".join(map(escape, lines))
    if len(lines) == 1:
        return body
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{body}\end{{tabular}}"


def _number(cell: str) -> str:
    digits, missing = padding(cell)
    text = "$-$" + escape(digits[1:]) if digits.startswith("-") else escape(digits)
    return rf"{text}\phantom{{{missing}}}" if missing else text
