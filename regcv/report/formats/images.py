"""A figure as the bytes of an image file, drawn without pyplot."""

import threading
import warnings
from io import BytesIO
from typing import Literal

from regcv.report.document import Figure

SIZE = (5.4, 3.7)  # inches: small enough for its text to be legible on a phone

_UNDATED: dict[str, dict[str, None]] = {
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
    "png": {},
}

# matplotlib's settings belong to the whole process. If two threads changed them at once, the
# second would restore the first one's changes in place of the user's own settings.
_DRAWING = threading.Lock()


def image(figure: Figure, kind: Literal["svg", "pdf", "png"]) -> bytes:
    """Draw a figure in matplotlib's default style, so that every run gives the same bytes."""
    import matplotlib.figure
    import matplotlib.style

    # SVG text is left to the browser, which has fonts for every script. Journals refuse
    # the Type 3 fonts that a PDF would have by default.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "regcv", "pdf.fonttype": 42}
    buffer = BytesIO()
    with _DRAWING, matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        canvas = matplotlib.figure.Figure(figsize=SIZE, layout="constrained")
        figure.draw(canvas.add_subplot())
        canvas.savefig(buffer, format=kind, dpi=170, metadata=_UNDATED[kind])
    return buffer.getvalue()
