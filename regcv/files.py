"""Writing files so that a failure leaves the old ones whole."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from regcv.errors import RegcvError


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


def _replace(folder: Path, contents: dict[str, bytes]) -> None:
    # The files are first written in the same folder, because a rename is atomic only within one
    # file system.
    with TemporaryDirectory(dir=folder, prefix=".regcv-") as staging:
        for name, content in contents.items():
            Path(staging, name).write_bytes(content)
            if (folder / name).exists():  # a private file stays private
                shutil.copymode(folder / name, Path(staging, name))
        for name in contents:
            Path(staging, name).replace(folder / name)
