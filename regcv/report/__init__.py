"""Summaries, tables, plots and reports."""

from regcv.report.digits import number, pvalue
from regcv.report.document import (
    Bullets,
    Code,
    Document,
    Facts,
    Figure,
    Heading,
    Paragraph,
)
from regcv.report.document import Element as Block
from regcv.report.formats.files import destination, write
from regcv.report.formats.html import to_html_fragment
from regcv.report.formats.text import to_text
from regcv.report.phrases import clipped
from regcv.report.tables import from_frame as Tabular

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
