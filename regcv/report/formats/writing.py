"""Write a document, and the figures beside it, in the format that a path's suffix names."""

import os
import re
from hashlib import sha256
from pathlib import Path
from typing import Literal

from regcv.files import destination, write_text
from regcv.report.document import Document, Figure
from regcv.report.formats.html import to_html_page
from regcv.report.formats.images import image
from regcv.report.formats.latex import to_latex
from regcv.report.formats.markdown import to_markdown


def write(document: Document, path: str | os.PathLike[str]) -> Path:
    """Write ``document`` as .html, .md or .tex, and return where it is.

    No existing file is touched until every new one is complete on disk.
    """
    target = destination(path)
    images: dict[str, bytes] = {}
    match target.suffix.lower():
        case ".html":
            text = to_html_page(document)
        case ".md":
            images = _images(document, target.stem, "png")
            text = to_markdown(document, list(images))
        case _:
            images = _images(document, target.stem, "pdf")
            text = to_latex(document, list(images))
    return write_text(text, target, images)


def _images(document: Document, stem: str, kind: Literal["png", "pdf"]) -> dict[str, bytes]:
    safe = re.sub(r"[^A-Za-z0-9_-]+", "-", stem).strip("-")[:60]
    if safe != stem:  # "a b" and "a&b" must not share their figures
        safe = f"{safe or 'report'}-{sha256(os.fsencode(stem)).hexdigest()[:6]}"
    figures = [element for element in document.elements if isinstance(element, Figure)]
    return {f"{safe}-figure-{i}.{kind}": image(f, kind) for i, f in enumerate(figures, start=1)}
