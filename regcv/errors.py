"""The one error and the one warning that regcv raises."""

import inspect
import warnings
from collections.abc import Iterable
from pathlib import Path


class RegcvError(ValueError):
    """Bad input. The message gives the problem, where it is, and the remedy."""


class RegcvWarning(UserWarning):
    """Something that changes how a result should be read. It is also in ``result.notes``."""


def warn(notes: Iterable[str]) -> None:
    """Raise each note as a RegcvWarning that points at the user's own line."""
    for note in notes:
        package, frame, level = Path(__file__).parent, inspect.currentframe(), 1
        while frame is not None and Path(frame.f_code.co_filename).is_relative_to(package):
            frame, level = frame.f_back, level + 1
        warnings.warn(note, RegcvWarning, stacklevel=level)
