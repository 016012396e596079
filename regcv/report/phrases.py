"""Small pieces of wording that tables, captions and paragraphs share."""

from datetime import datetime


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
