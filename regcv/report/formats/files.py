"""Write a document, and the figures beside it, in the format that a path's suffix names."""

import os
import re
import shutil
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from regcv.errors import RegcvError
from regcv.report.document import Document, Figure
from regcv.report.formats.html import to_html_page
from regcv.report.formats.images import image
from regcv.report.formats.latex import to_latex
from regcv.report.formats.markdown import to_markdown


def destination(
    path: str | os.PathLike[str], suffixes: Sequence[str] = (".html", ".md", ".tex")
) -> Path:
    """Check that ``path`` ends in one of ``suffixes`` and that its folder exists."""
    if not isinstance(path, str | os.PathLike):
        raise RegcvError(f'Give a path such as "results{suffixes[0]}", not {path!r}.')
    target = Path(path).expanduser()
    if target.suffix.lower() not in suffixes:
        endings = " or ".join(", ".join(suffixes).rsplit(", ", 1))
        raise RegcvError(f"The name {target.name!r} does not give a format. End it with {endings}.")
    if not target.parent.is_dir():
        raise RegcvError(f"There is no folder '{target.parent}'. Create it, or choose another.")
    if target.is_dir():
        raise RegcvError(f"'{target}' is a folder. Give the file another name.")
    return target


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


def write_text(text: str, target: Path, beside: dict[str, bytes] | None = None) -> Path:
    """Write ``text`` to ``target``, and the files of ``beside``, by name, in the same folder."""
    contents = (beside or {}) | {target.name: text.encode(errors="backslashreplace")}
    try:
        _replace(target.parent, contents)
    except OSError as error:
        raise RegcvError(
            f"The file could not be written to '{target}': {error.strerror}. Choose another path."
        ) from error
    return target


def _images(document: Document, stem: str, kind: Literal["png", "pdf"]) -> dict[str, bytes]:
    safe = re.sub(r"[^A-Za-z0-9_-]+", "-", stem).strip("-")[:60]
    if safe != stem:  # "a b" and "a&b" must not share their figures
        safe = f"{safe or 'report'}-{sha256(os.fsencode(stem)).hexdigest()[:6]}"
    figures = [element for element in document.elements if isinstance(element, Figure)]
    return {f"{safe}-figure-{i}.{kind}": image(f, kind) for i, f in enumerate(figures, start=1)}


def _replace(folder: Path, contents: dict[str, bytes]) -> None:
    # The files are first written in the same folder, because a rename is atomic only within one
    # file system.
    with TemporaryDirectory(dir=folder, prefix=".regcv-") as staging:
        for name, content in contents.items():
            Path(staging, name).write_bytes(content)
            if (folder / name).exists():  # a private report stays private
                shutil.copymode(folder / name, Path(staging, name))
        for name in contents:
            Path(staging, name).replace(folder / name)
