"""Small pieces of wording that tables, captions and paragraphs share."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime

from regcv.report.digits import number

_PYTHON = re.compile(r"\b[a-z_]+=(?!=)|\w\(\)|\b(cv_[a-z]+|double_lasso|result\.\w|worst_rows)")


def label(value: object) -> str:
    """A name, level or date as text. Whole numbers get no separators, as they may be years."""
    if isinstance(value, tuple):
        return ", ".join(label(part) for part in value if part is not None)
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def clipped(text: str, most: int) -> str:
    """Cut a long text at a space near ``most`` characters, and say how much is left out."""
    if len(text) <= most + 30:  # the remark would be longer than what it replaces
        return text
    kept = text[:most].rpartition(" ")[0] or text[:most]
    return f"{kept} ... ({len(text) - len(kept):,} more characters)"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def percent(share: float) -> str:
    value = 100 * share
    return f"{value:.2g}%" if 0 < abs(value) < 0.05 else f"{value:,.1f}%"


def span(low: float, high: float) -> str:
    return f"{number(low)} to {number(high)}"


def joined(items: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def sentences(parts: Iterable[str]) -> str:
    """Join sentences into a paragraph, skipping those that are empty."""
    return " ".join(filter(None, parts))


def without_advice(text: str) -> str:
    """A note or an error message without its advice about Python, for a referee to read.

    Throughout regcv, a message says what happened in its first sentence, which is always kept.
    A later sentence is taken for advice if it names an argument, a call or a result's attribute.
    """
    first, *later = re.split(r"(?<=\.) (?=[A-Z]|\w+[(=])", text)
    return " ".join([first, *(sentence for sentence in later if not _PYTHON.search(sentence))])
