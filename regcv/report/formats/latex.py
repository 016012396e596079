r"""A document, or one table, as LaTeX for ``\input``.

It uses standard environments only, and needs no package but booktabs and graphicx. Nothing in a
document floats, so its elements keep their order. A table that is too wide or too long for a page
continues in further ``tabular`` environments.
"""

import re
from collections.abc import Iterator, Sequence

from regcv.errors import RegcvError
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
from regcv.report.formats.latex_text import OTHER_SCRIPTS, escape, filled, verbatim
from regcv.report.formats.layout import FittedColumns, display_width, fit_columns, wrap

_TABLE_WIDTH = 72  # characters of small type across the text of a standard article
_PAPER_TABLE_WIDTH = 100  # the same with narrow margins; an author will not want it split sooner
_SHORT_CELL = 20  # characters; a paragraph column is not worth it for less
_TABLE_LINES = 40  # lines of small type that fit on a page, with a caption and a note


def to_latex(document: Document, images: Sequence[str]) -> str:
    """The document, with its figures read from the files named in ``images``."""
    names = iter(images)
    parts = [_element(element, names) for element in document.elements]
    title = filled(rf"\section*{{{escape(document.title)}}}")
    # Formulas cannot be hyphenated, so justified lines would run into the margin.
    body = [r"\begin{flushleft}", title, *filter(None, parts), r"\end{flushleft}"]
    return _with_header("booktabs,graphicx", "\n\n".join(body))


def to_latex_float(table: Table, label: str | None = None) -> str:
    r"""A table for a paper: a ``table`` environment that ``\ref{label}`` can refer to."""
    if label is not None and not (isinstance(label, str) and re.fullmatch(r"[\w:./+-]+", label)):
        raise RegcvError(
            f'label must be a key such as "tab:wages", of letters, digits and : . / + - _, '
            f"not {label!r}."
        )
    floats = []
    tabulars = _tabulars(table, _PAPER_TABLE_WIDTH)
    for i, tabular in enumerate(tabulars):
        lines = [r"\centering"]
        if i == 0 and (table.caption or label):  # a label refers to the number of its caption
            lines.append(filled(rf"\caption{{{escape(table.caption)}}}"))
            lines += [rf"\label{{{label}}}"] if label else []
            lines.append(r"\medskip")
        lines += [r"\small", tabular, *(_note(table) if i == len(tabulars) - 1 else [])]
        floats.append(_environment("table", "[htbp]", lines))
    return _with_header("booktabs", "\n\n".join(floats))


def _with_header(packages: str, body: str) -> str:
    scripts = [OTHER_SCRIPTS] if r"\regcvchar" in body else []
    return "\n".join([rf"% Needs \usepackage{{{packages}}}.", *scripts, body, ""])


def _element(element: Element, images: Iterator[str]) -> str:
    match element:
        case Heading(text):
            return filled(rf"\subsection*{{{escape(text)}}}")
        case Paragraph(text, lead):
            return filled(rf"\textbf{{{escape(text)}}}" if lead else escape(text))
        case Facts(pairs):
            names = [escape(name).replace("]", "{]}") for name, _ in pairs]
            items = [
                rf"\item[{n}] {escape(text)}" for n, (_, text) in zip(names, pairs, strict=True)
            ]
            return _list("description", items)
        case Bullets(texts):
            return _list("itemize", [rf"\item {escape(text)}" for text in texts])
        case Code(text):
            code = _environment("verbatim", "", [verbatim(text)])
            return _environment("footnotesize", "", [code])
        case Table():
            tabulars = [[tabular] for tabular in _tabulars(element, _TABLE_WIDTH)]
            if element.caption:
                tabulars[0].insert(0, filled(rf"\textbf{{{escape(element.caption)}}}\par\medskip"))
            tabulars[-1] += _note(element)
            return "\n\n".join(_unbroken([r"\small", *lines]) for lines in tabulars)
        case Figure(_, caption):
            picture = rf"\includegraphics[width=0.75\linewidth]{{{next(images)}}}\par"
            return _unbroken([picture, filled(rf"\small {escape(caption)}")])


def _environment(name: str, options: str, lines: Sequence[str]) -> str:
    return "\n".join([rf"\begin{{{name}}}{options}", *lines, rf"\end{{{name}}}"])


def _list(name: str, items: Sequence[str]) -> str:
    return _environment(name, r"\itemsep=0pt", [filled(item) for item in items]) if items else ""


def _unbroken(lines: Sequence[str]) -> str:
    """Centre a table or figure, and keep it on one page with its caption."""
    box = _environment("minipage", r"{\linewidth}\centering", lines)
    return _environment("center", "", [box])


def _note(table: Table) -> list[str]:
    if not table.note:
        return []
    text = filled(rf"\footnotesize {escape(table.note)}")
    return [r"\par\smallskip", _environment("minipage", r"{0.9\linewidth}\centering", [text])]


def _tabulars(table: Table, width: int) -> list[str]:
    parts = fit_columns(table.columns, width)
    return [_tabular(table, part, rows) for part in parts for rows in _pages(table, part)]


def _pages(table: Table, columns: FittedColumns) -> list[list[int]]:
    """The rows on each page. A row without a name, such as standard errors, starts no page."""
    pages: list[list[int]] = [[]]
    used = 0
    for i, name in enumerate(columns[0][0].cells):
        if table.centred and len(columns) > 1 and not any(c.cells[i] for c, _ in columns[1:]):
            continue  # a coefficient of none of the models in this part
        height = max(len(wrap(column.cells[i], width)) for column, width in columns)
        if used and name and used + height > _TABLE_LINES:
            pages.append([])
            used = 0
        used += height
        pages[-1].append(i)
    return pages


def _tabular(table: Table, columns: FittedColumns, rows: Sequence[int]) -> str:
    sides = [("c" if table.centred else "r") if column.numeric else "l" for column, _ in columns]
    sources = [
        [_header(column, width, side), *(_cell(column, i) for i in rows)]
        for (column, width), side in zip(columns, sides, strict=True)
    ]
    # Cells are padded so that the ampersands line up in an editor.
    padded = [[cell.ljust(min(max(map(len, cells)), 30)) for cell in cells] for cells in sources]
    header, *body = (" & ".join(cells) + r" \\" for cells in zip(*padded, strict=True))
    lines = [r"\toprule", header, r"\midrule"]
    for i, line in zip(rows, body, strict=True):
        lines += [r"\midrule", line] if i in table.rules and i != rows[0] else [line]
    specification = "".join(
        rf"p{{{0.9 * width / _TABLE_WIDTH:.2f}\linewidth}}"
        if any(display_width(cell) > max(width, _SHORT_CELL) for cell in column.cells)
        else side
        for (column, width), side in zip(columns, sides, strict=True)
    )
    return _environment("tabular", f"{{{specification}}}", [*lines, r"\bottomrule"])


def _header(column: Column, width: int, side: str) -> str:
    first, *others = map(escape, wrap(column.header, width))
    lines = r"\\".join([first, *others])
    return rf"\shortstack[{side}]{{{lines}}}" if others else first


def _cell(column: Column, row: int) -> str:
    source = escape(column.cells[row])
    if not column.numeric:
        return source
    source = re.sub(r"(?<=\d)e([-+]\d+)", lambda m: rf"$\times 10^{{{int(m[1])}}}$", source)
    return re.sub(r"^-(?=\d|inf)", "$-$", source)
