"""Text, HTML, Markdown, LaTeX and plots, made from plain blocks and arrays."""

from regcv.report.digits import number, pvalue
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
from regcv.report.files import destination, write
from regcv.report.grid import clipped
from regcv.report.html import to_html_fragment
from regcv.report.text import to_text

__all__ = [
    "Block",
    "Bullets",
    "Code",
    "Document",
    "Facts",
    "Figure",
    "Heading",
    "Paragraph",
    "Tabular",
    "clipped",
    "destination",
    "number",
    "pvalue",
    "to_html_fragment",
    "to_text",
    "write",
]
